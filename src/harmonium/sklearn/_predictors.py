"""The classifier and the regressor: a deep model of the rows, fine-tuned on their targets."""

from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from harmonium._data.rows import Array
from harmonium._errors import real, whole
from harmonium._models.dbn import DBN
from harmonium._models.mlp import Dropout
from harmonium._training.methods.base import Method
from harmonium._verbs.fine_tune import fine_tune
from harmonium.sklearn._base import Hidden, Kinds, TableEstimator


class _FineTuned(TableEstimator):
    _families = ("dbn", "dbm")

    def __init__(
        self,
        hidden: Hidden = (128, 64),
        *,
        family: str = "dbn",
        kinds: Kinds = None,
        method: Method | None = None,
        steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        epochs: int | None = None,
        tuning_rate: float | None = None,
        dropout: Dropout | None = None,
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
        self.epochs = epochs
        self.tuning_rate = tuning_rate
        self.dropout = dropout

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "predictor_")

    def _targets(self, table: Array, y: Array, dtype: Any) -> NDArray[Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        targets: NDArray[Any] = check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
        check_consistent_length(table, targets)
        return targets

    def _fit_network(self, table: Array, y: NDArray[Any], task: str) -> None:
        if self.epochs is not None:  # before pretraining has taken its time
            whole("epochs", self.epochs)
        if self.tuning_rate is not None:
            real("tuning_rate", self.tuning_rate, positive=True)
        self._fit_model(table)
        predictor = fine_tune(
            cast("DBN", self.model_),
            table,
            y,
            task=task,
            epochs=self.epochs,
            learning_rate=self.tuning_rate,
            dropout=self.dropout,
            seed=self._seed,
            progress=False,
        )
        self.predictor_ = predictor.double()  # so that rounding does not depend on a row's batch


class BoltzmannClassifier(ClassifierMixin, _FineTuned):  # type: ignore[misc]
    """A DBN or a DBM of the rows, fine-tuned to predict their classes.

    Parameters
    ----------
    hidden : list of int, default (128, 64)
        The hidden layers, from the bottom up.
    family : {"dbn", "dbm"}
    kinds : str or dict, optional
        As for `harmonium.units_for`. Numbers other than 0 and 1, or ±1, are real by default, but
        for grey images within [0, 1].
    method, steps, batch_size, learning_rate
        Of pretraining, as for `harmonium.fit`.
    epochs, tuning_rate, dropout
        As ``epochs``, ``learning_rate`` and ``dropout`` of `harmonium.fine_tune`, which holds out
        a tenth of the rows to choose the epoch.
    random_state : int, RandomState or None

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    predictor_ : Predictor
    model_ : DBN or DBM
        The generative model, as it was before fine-tuning.
    units_ : list of units
        Print it to see how each column was read.
    history_ : History
        Of pretraining.

    Examples
    --------
    >>> from harmonium.sklearn import BoltzmannClassifier
    >>> X, y = [[0, 0, 1], [1, 1, 0]] * 10, ["left", "right"] * 10
    >>> classifier = BoltzmannClassifier([8], steps=50, epochs=20, random_state=0).fit(X, y)
    >>> classifier.predict([[1, 1, 0]]).tolist()
    ['right']
    """

    def fit(self, X: Array, y: Array) -> Self:
        """Pretrain on ``X``, then fine-tune on the labels ``y``."""
        table = self._table(X, reset=True)
        labels = column_or_1d(self._targets(table, y, None), warn=True)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes[0]}. Give rows of two or more.")
        self._fit_network(table, codes, "classification")
        self.classes_ = classes
        return self

    def predict_proba(self, X: Array) -> NDArray[np.float64]:
        """Return the probability of each of ``classes_``, with shape (n_samples, n_classes)."""
        table = self._conformed(self._table(X))
        return np.asarray(self.predictor_.predict_proba(table))

    def predict(self, X: Array) -> NDArray[Any]:
        """Return the likeliest class of each row."""
        codes = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[codes])


class BoltzmannRegressor(RegressorMixin, _FineTuned):  # type: ignore[misc]
    """A DBN or a DBM of the rows, fine-tuned to predict one quantity or several.

    Parameters
    ----------
    hidden, family, kinds, method, steps, batch_size, learning_rate
        As for `BoltzmannClassifier`.
    epochs, tuning_rate, dropout, random_state
        Likewise.

    Attributes
    ----------
    predictor_, model_, units_, history_
        As for `BoltzmannClassifier`.

    Examples
    --------
    >>> from harmonium.sklearn import BoltzmannRegressor
    >>> X, y = [[0, 0, 1], [1, 1, 0]] * 10, [100.0, 300.0] * 10
    >>> regressor = BoltzmannRegressor([8], steps=50, epochs=60, random_state=0).fit(X, y)
    >>> regressor.predict([[1, 1, 0]]).round(-2)
    array([300.])
    """

    def fit(self, X: Array, y: Array) -> Self:
        """Pretrain on ``X``, then fine-tune on ``y``, which may be on any scale."""
        table = self._table(X, reset=True)
        self._fit_network(table, self._targets(table, y, np.float64), "regression")
        return self

    def predict(self, X: Array) -> NDArray[np.float64]:
        """Return the quantities of each row, in the units and the shape of ``y``."""
        table = self._conformed(self._table(X))
        return np.asarray(self.predictor_.predict(table))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
