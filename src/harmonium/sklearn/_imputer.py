"""The imputer."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from harmonium._data.rows import Array
from harmonium._verbs.impute import impute
from harmonium.sklearn._base import TableEstimator
from harmonium.sklearn._columns import numeric


class BoltzmannImputer(OneToOneFeatureMixin, TransformerMixin, TableEstimator):  # type: ignore[misc]
    """Fills each missing cell with its likeliest value, or its mean if it is real.

    Parameters
    ----------
    hidden : int or list of int, default 64
        Hidden units; for a DBM, those of each layer.
    family : {"rbm", "bm", "dbm"}
        "bm" is an RBM whose visible units are also coupled to each other.
    kinds : str or dict, optional
        As for `harmonium.units_for`. Numbers other than 0 and 1, or ±1, are real by default, so
        give "categorical" for codes such as genotypes.
    method, steps, batch_size, learning_rate
        As for `harmonium.fit`.
    random_state : int, RandomState or None

    Attributes
    ----------
    model_ : RBM, BM or DBM
    units_ : list of units
        Print it to see how each column was read.
    history_ : History

    Examples
    --------
    >>> from harmonium.sklearn import BoltzmannImputer
    >>> imputer = BoltzmannImputer(4, steps=100, random_state=0).fit([[0, 0, 1], [1, 1, 0]] * 50)
    >>> imputer.transform([[1, float("nan"), 0]])
    array([[1., 1., 0.]])
    """

    _families = ("rbm", "bm", "dbm")
    _fractions = False

    def fit(self, X: Array, y: object = None) -> Self:
        """Train the model, on rows that may have gaps themselves."""
        self._fit_model(self._table(X, reset=True))
        return self

    def transform(self, X: Array) -> Array:
        """Return ``X`` with its gaps filled: an array, or a data frame if it holds labels.

        The values come from Markov chains, so they vary a little with the other rows of ``X``.
        """
        table = self._table(X)
        conformed = self._conformed(table)
        filled = impute(self.model_, conformed, seed=self._seed, progress=False)
        if numeric(table).all():
            cells, filled = (_floats(x) for x in (table, filled))
            return np.where(np.isnan(cells), filled.astype(cells.dtype), cells)
        if conformed is not table:  # the cells that were there come back as they were
            for place in np.flatnonzero(numeric(table)):
                cells = table.iloc[:, place]
                filled.isetitem(place, cells.mask(cells.isna(), filled.iloc[:, place].array).array)
        return filled

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _floats(table: Array) -> Array:
    if isinstance(table, pd.DataFrame):
        single = all(dtype == np.float32 for dtype in table.dtypes)
        return table.to_numpy(np.float32 if single else np.float64, na_value=np.nan)
    return table if table.dtype == np.float32 else table.astype(np.float64)
