"""The heavy part of a single flip: how it changes the log partition function of a hidden layer."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from harmonium._backends.cpu.kernels import flip_changes as kernels
from harmonium._backends.cpu.kernels.products import aligned_zeros
from harmonium._backends.cpu.kernels.threads import share
from harmonium._backends.cpu.kernels.vector import LANES
from harmonium._data.rows import CHUNK_CELLS
from harmonium._units.base import Units

# The kernel multiplies exponentials in float32, which ends near exp(±87).
_RANGE = 80
_LARGEST_WEIGHT = 30
_LARGEST_FIELD = _RANGE - _LARGEST_WEIGHT  # no such weight moves a unit whose field is past this


class Response(Protocol):
    """One hidden layer, with fields a, when each vᵢ in turn flips, and so changes by sᵢ."""

    def changes(self) -> Tensor:
        """Return Σⱼ log Z(aⱼ + sᵢWᵢⱼ) - log Z(aⱼ), for each row and each visible unit."""

    def flipped_sums(self, slopes: Tensor) -> tuple[Tensor, Tensor]:
        """Return Σᵢ gₙᵢ p'ₙᵢⱼ and Σₙ sₙᵢ gₙᵢ p'ₙᵢⱼ, for slopes g and the means p' after a flip."""


def response(
    layers: tuple[Units, Units], W: Tensor, signs: Tensor, field: Tensor, backend: str
) -> Response:
    if backend == "numba" and all(units.kernel == "bernoulli" for units in layers):
        largest = float(np.abs(W.numpy()).max(initial=1))
        if largest <= _LARGEST_WEIGHT:
            return _NumbaResponse(W, signs < 0, field, int(_RANGE / largest))
    return _TorchResponse(layers[1], W, signs, field)


class _TorchResponse:
    def __init__(self, units: Units, W: Tensor, signs: Tensor, field: Tensor) -> None:
        self._units, self._W, self._signs, self._field = units, W, signs, field

    def _flipped(self) -> Iterator[tuple[slice, Tensor]]:
        """Yield a few rows at a time, and their fields after each flip: (rows, flips, hidden)."""
        step = max(1, CHUNK_CELLS // max(1, self._W.numel()))
        for first in range(0, len(self._field), step):
            rows = slice(first, first + step)
            yield rows, self._field[rows, None].addcmul(self._signs[rows, :, None], self._W)

    def changes(self) -> Tensor:
        out, before = torch.empty_like(self._signs), self._units.log_partition(self._field)
        for rows, fields in self._flipped():
            out[rows] = self._units.log_partition(fields).sub_(before[rows, None]).sum(2)
        return out

    def flipped_sums(self, slopes: Tensor) -> tuple[Tensor, Tensor]:
        by_row, by_unit = torch.empty_like(self._field), torch.zeros_like(self._W)
        for rows, fields in self._flipped():
            terms = self._units.mean(fields).mul_(slopes[rows, :, None])
            by_row[rows] = terms.sum(1)
            by_unit += terms.mul_(self._signs[rows, :, None]).sum(0)
        return by_row, by_unit


class _NumbaResponse:
    def __init__(self, W: Tensor, v: Tensor, field: Tensor, run: int) -> None:
        (rows, visible), self._hidden, self._run = v.shape, W.shape[1], run
        self._pitch, real = -(-self._hidden // LANES) * LANES, slice(self._hidden)
        p, q = aligned_zeros(rows, self._pitch), aligned_zeros(rows, self._pitch)
        p[:, real] = np.exp(field.numpy().clip(-_LARGEST_FIELD, _LARGEST_FIELD))
        np.reciprocal(1 + p, out=q)
        p *= q
        factors = aligned_zeros(visible, 2, self._pitch)
        np.exp(W.numpy(), out=factors[:, 0, real])
        np.reciprocal(factors[:, 0, real], out=factors[:, 1, real])
        self._terms = kernels.Terms(v.numpy().astype(np.uint8, order="C"), p, q, factors)
        self._work = rows * visible * self._pitch / LANES

    def changes(self) -> Tensor:
        out = np.empty(self._terms.v.shape, np.float32)
        rest = self._terms, self._run
        share(lambda first, last: kernels.changes(out, first, last, *rest), len(out), self._work)
        return torch.from_numpy(out)

    def flipped_sums(self, slopes: Tensor) -> tuple[Tensor, Tensor]:
        by_row, by_unit = (aligned_zeros(n, self._pitch) for n in slopes.shape)
        rest = self._terms, np.ascontiguousarray(slopes.numpy())
        # Threads share out the hidden units, so that no sum depends on how many threads there are.
        share(
            lambda first, last: kernels.flipped_sums(by_row, by_unit, first, last, *rest),
            self._pitch // LANES,
            self._work,
        )
        real = slice(self._hidden)
        return torch.from_numpy(by_row[:, real]), torch.from_numpy(by_unit[:, real])
