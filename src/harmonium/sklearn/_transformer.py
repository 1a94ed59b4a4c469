"""The transformer."""

from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from harmonium._data.results import as_table
from harmonium._data.rows import Array, Rows
from harmonium._data.schema import Schema
from harmonium._models.base import Model
from harmonium._units.bernoulli import Bernoulli
from harmonium._verbs.infer import infer
from harmonium.sklearn._base import TableEstimator
from harmonium.sklearn._columns import plain_bits


def _visible_means(model: Model, features: Tensor) -> Tensor:
    """Pass means downwards. A DBM's visible layer hears only the first of its hidden ones."""
    x = features
    for machine in reversed(model.machines):
        energy = machine.as_energy()
        h = x[:, : energy.sizes[1]]
        x = energy.layers[0].mean(energy.field(0, [h, h]))
    return x


class BoltzmannTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, TableEstimator):  # type: ignore[misc]
    """Features of any table: the posterior means of the hidden units.

    A DBN gives those of its top layer, and a DBM those of all its layers, side by side.

    Parameters
    ----------
    hidden : int or list of int, default 64
        Hidden units; for a deep model, those of each layer from the bottom up.
    family : {"rbm", "dbn", "dbm"}
    kinds : str or dict, optional
        As for `harmonium.units_for`. Numbers other than 0 and 1, or ±1, are real by default, but
        for grey images within [0, 1].
    method, steps, batch_size, learning_rate
        As for `harmonium.fit`.
    random_state : int, RandomState or None

    Attributes
    ----------
    model_ : RBM, DBN or DBM
    units_ : list of units
        Print it to see how each column was read.
    history_ : History

    Examples
    --------
    >>> from harmonium.sklearn import BoltzmannTransformer
    >>> X = [[0, 0, 1, 1], [1, 1, 0, 0]] * 50
    >>> coder = BoltzmannTransformer(3, steps=100, random_state=0).fit(X)
    >>> coder.inverse_transform(coder.transform(X[:1])).round()
    array([[0., 0., 1., 1.]])
    """

    _families = ("rbm", "dbn", "dbm")

    def fit(self, X: Array, y: object = None) -> Self:
        """Train the model. The rows may have missing cells."""
        self._fit_model(self._table(X, reset=True))
        self.model_.double()  # so that rounding does not depend on a row's batch
        return self

    def transform(self, X: Array) -> NDArray[np.floating[Any]]:
        """Return the features of each row, which lie between 0 and 1."""
        table = self._conformed(self._table(X))
        single = getattr(table, "dtype", None) == np.float32
        means = infer(self.model_, table)[-1 if self.model_.is_stack else 0 :]
        return np.hstack(means, dtype=np.float32 if single else np.float64)

    def inverse_transform(self, X: Array) -> Array:
        """Return the rows that features stand for, in the columns' own units and labels.

        A column of 0 and 1 gets its probability, a real one its mean (rounded, if it held whole
        numbers), and any other its likeliest value. The result is a data frame if the columns
        have names or text labels, and else an array.
        """
        check_is_fitted(self)
        model, schema = self.model_, self.model_.schema
        rows = Rows(check_array(X), Schema(Bernoulli(self._n_features_out)), fractions=True)
        like, width = model.machines[0].like, sum(units.width for units in model.layers)
        grey = plain_bits(schema)
        slots = np.searchsorted(schema.units.slots.unit, np.flatnonzero(grey))
        values = like.new_empty(len(rows), schema.units.n)
        for chunk in rows.slices(width):
            means = _visible_means(model, rows.take(chunk, like))
            values[chunk] = schema.values(means)
            values[chunk, torch.from_numpy(grey)] = means[:, slots]
        return as_table(values, schema)

    @property
    def _n_features_out(self) -> int:
        return sum(units.n for units in self.model_.machines[-1].layers[1:])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
