"""What the estimators for tables share: checking a table, and fitting a model to it."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from harmonium._data.cells import as_frame, framed, has_text
from harmonium._data.rows import Array
from harmonium._data.schema import Schema
from harmonium._distributed.ranks import alone
from harmonium._errors import one_of, whole
from harmonium._models.base import Model
from harmonium._models.bm import BM
from harmonium._models.dbm import DBM
from harmonium._models.dbn import DBN
from harmonium._models.rbm import RBM
from harmonium._training.methods.base import Method
from harmonium._units.bernoulli import Bernoulli
from harmonium._verbs.fit import fit
from harmonium.sklearn._columns import conformed, numeric, units_of

Hidden = int | Sequence[int]
Kinds = str | Mapping[Any, str] | None


def seed_from(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(1 << 32, dtype=np.int64))


def _built(family: str, visible: Any, hidden: Any) -> Model:
    sizes = [whole("hidden", n, least=0) for n in (hidden if np.ndim(hidden) else [hidden])]
    if family == "rbm":
        return RBM(visible, hidden)
    if family == "bm":
        return BM(visible, hidden, hidden_couplings=False)
    return (DBN if family == "dbn" else DBM)(visible, sizes)


class TableEstimator(BaseEstimator):  # type: ignore[misc]
    _families: ClassVar[tuple[str, ...]]
    _fractions: ClassVar[bool] = True  # whether its verbs take probabilities for binary units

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
        random_state: Any = None,
    ) -> None:
        self.hidden = hidden
        self.family = family
        self.kinds = kinds
        self.method = method
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.random_state = random_state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _table(self, X: Array, reset: bool = False) -> Array:
        """Return a frame if there are names or labels, and else an array or a sparse matrix."""
        if not reset:
            check_is_fitted(self)
        if isinstance(X, np.ma.MaskedArray) or has_text(X):
            X = as_frame(X, "X")
        elif hasattr(X, "columns"):  # Arrow and Polars too
            X = framed(X, Schema(Bernoulli(len(X.columns))), "X")
        if isinstance(X, pd.DataFrame) and not numeric(X).all():
            return validate_data(self, X, reset=reset, skip_check_array=True)
        takes = get_tags(self).input_tags
        cells = validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr" if takes.sparse else False,
            ensure_all_finite="allow-nan" if takes.allow_nan else True,
        )
        return X if isinstance(X, pd.DataFrame) and isinstance(cells, np.ndarray) else cells

    def _conformed(self, table: Array) -> Array:
        return conformed(table, self.model_.schema, self._fractions)

    def _fit_model(self, table: Array) -> None:
        one_of("family", self.family, self._families)
        units, seed = units_of(table, self.kinds, self._fractions), seed_from(self.random_state)
        model = _built(self.family, units, self.hidden)
        with alone():  # a search may give each process other settings
            self.history_ = fit(
                model,
                table,
                method=self.method,
                steps=self.steps,
                batch_size=self.batch_size,
                learning_rate=self.learning_rate,
                seed=seed,
                progress=False,
            )
        self.model_, self.units_, self._seed = model, units, seed
