"""The density estimator."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from harmonium._backends.choice import generator_for
from harmonium._data.rows import Array
from harmonium._distributed.ranks import alone
from harmonium._errors import ReliabilityWarning, real
from harmonium._inference.estimate import Estimate
from harmonium._inference.likelihood import Effort, Scorer, knowing
from harmonium._models.base import undirected
from harmonium._models.machine import Machine
from harmonium._training.methods.base import Method
from harmonium._verbs.sample import sample
from harmonium.sklearn._base import Hidden, Kinds, TableEstimator, seed_from


class _Scorer(Scorer):
    """Takes log Z as ``known``, if it is, so that each call of a score need not anneal again."""

    def __init__(self, model: Machine, effort: Effort, seed: int, known: Estimate | None) -> None:
        generator = generator_for(seed, model.like.device)
        energy, moments, found = model.as_energy(), model.known_moments(), model.equilibrium
        super().__init__(energy, moments, effort, "auto", generator, False, **knowing(found))
        self._known = known

    def log_partition(self, method: str) -> Estimate:
        return super().log_partition(method) if self._known is None else self._known

    def warn(self) -> None:
        for doubt in self.doubts:
            warnings.warn(doubt, ReliabilityWarning, stacklevel=3)


class BoltzmannDensity(DensityMixin, TableEstimator):  # type: ignore[misc]
    """The joint distribution of a table's columns: binary, categorical and real, with gaps.

    `fit` finds log Z once, exactly or by AIS, so scoring is quick and repeatable.

    Parameters
    ----------
    hidden : int or list of int, default 64
        Hidden units; for a DBM, those of each layer.
    family : {"rbm", "bm", "dbm"}
        "bm" is an RBM whose visible units are also coupled to each other.
    kinds : str or dict, optional
        As for `harmonium.units_for`. Numbers other than 0 and 1, or ±1, are real by default.
    method, steps, batch_size, learning_rate
        As for `harmonium.fit`.
    precision : float, optional
        The standard error of log Z to reach, as for `harmonium.log_partition`.
    random_state : int, RandomState or None

    Attributes
    ----------
    model_ : RBM, BM or DBM
    log_partition_ : Estimate
        log Z. Every score shares its error.
    units_ : list of units
        Print it to see how each column was read.
    history_ : History

    Examples
    --------
    >>> from harmonium.sklearn import BoltzmannDensity
    >>> X = [[0, 0, 1, 1], [1, 1, 0, 0]] * 50
    >>> density = BoltzmannDensity(4, steps=200, random_state=0).fit(X)
    >>> round(density.score(X))  # log ½ at best
    -1
    """

    _families = ("rbm", "bm", "dbm")
    _fractions = False

    def __init__(
        self,
        hidden: Hidden = 64,
        *,
        family: str = "rbm",
        kinds: Kinds = None,
        method: Method | None = None,
        steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        precision: float | None = None,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            hidden,
            family=family,
            kinds=kinds,
            method=method,
            steps=steps,
            batch_size=batch_size,
            learning_rate=learning_rate,
            random_state=random_state,
        )
        self.precision = precision

    def fit(self, X: Array, y: object = None) -> Self:
        """Train the model, and find its log Z."""
        if self.precision is not None:
            real("precision", self.precision, positive=True)
        self._fit_model(table := self._table(X, reset=True))
        model = undirected(self.model_, "A density")
        scorer = _Scorer(model, Effort(precision=self.precision), self._seed, None)
        log_z = scorer.log_partition("auto")
        scorer.cross_check(model.encode(table, fractions=True, missing=True), log_z)
        scorer.warn()
        self._log_z = replace(log_z, reliable=not scorer.doubts)  # of the energy's standard form
        constant = model.offset() + model.log_volume()
        self.log_partition_ = replace(self._log_z, value=log_z.value + constant)
        return self

    def score_samples(self, X: Array) -> NDArray[np.float64]:
        """Return the log-likelihood of each row in nats; for a DBM, its mean-field lower bound.

        Real columns have a density, in their own units. Missing cells are summed out. A row with a
        label that the model lacks gets NaN, with a warning.
        """
        table = self._conformed(self._table(X))
        model = undirected(self.model_, "A density")
        scorer = _Scorer(model, Effort(), self._seed, self._log_z)
        rows = model.encode(table, missing=True)
        if (unread := rows.unread()).all():
            return np.full(len(rows), np.nan)
        found = scorer.log_likelihood(rows.readable(), "bound", cross_check=False)
        scorer.warn()
        return np.asarray(found._among(unread).per_row)

    def score(self, X: Array, y: object = None) -> float:
        """Return the mean of `score_samples` over the rows that have one, in nats per row."""
        return float(pd.Series(self.score_samples(X)).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """Draw rows: a data frame if the columns have names or text labels, and else an array.

        Without a ``random_state``, each call gives new rows.
        """
        check_is_fitted(self)
        with alone():
            return sample(self.model_, n_samples, seed=seed_from(random_state), progress=False)
