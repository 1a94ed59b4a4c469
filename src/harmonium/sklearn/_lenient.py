"""Rows for `BernoulliRBM`, which takes any finite numbers, as the class that it replaces does."""

import warnings

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from harmonium._data.rows import Array, Rows
from harmonium._data.schema import Schema
from harmonium._errors import ReliabilityWarning
from harmonium._units.bernoulli import Bernoulli

ROUNDING = 1e-6  # by which a scaler may overshoot


def warn_of_range(X: Array) -> None:
    entries = X.data if scipy.sparse.issparse(X) else X
    if entries.min(initial=0) >= -ROUNDING and entries.max(initial=0) <= 1 + ROUNDING:
        return
    warnings.warn(
        f"X has values from {X.min():g} to {X.max():g}, but Bernoulli units take values from 0 to "
        "1. They are used as they are, which gives a poor model. Scale them with "
        "MinMaxScaler(clip=True), or use BoltzmannTransformer, which has real-valued units.",
        ReliabilityWarning,
        stacklevel=4,
    )


class LenientRows(Rows):
    """Values outside [0, 1] enter the energy as they are."""

    def __init__(self, X: Array) -> None:
        self.has_strays = False
        super().__init__(X, Schema(Bernoulli(X.shape[1])))

    def _check_values(self, chunk: slice, fractions: bool, missing: bool) -> None:
        x = self._entries(chunk)
        self.has_fractions |= bool(((x != 0) & (x != 1)).any())
        self.has_strays |= bool(x.min(initial=0) < 0 or x.max(initial=0) > 1)

    def drawn(self, v: Tensor, random: np.random.Generator) -> Tensor:
        draws = super().drawn(v, random)
        if not self.has_strays:
            return draws
        x = v.numpy()
        return torch.from_numpy(np.where((x < 0) | (x > 1), x, draws.numpy()))
