"""What a fitted model carries of its own distribution, so that it need not be found again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from harmonium._models.mixture import SHARP, Mixture, chosen
from harmonium._units.base import Units


class Measures(NamedTuple):
    log_z: float  # of the energy in its standard form
    stderr: float
    ess: float
    work: float  # chains × temperatures
    sweeps: float  # after which a chain has forgotten where in its mode it began
    memory: float  # the share of a row's variance that is still remembered then
    misplaced: float  # the share of the probability that may lie in the wrong modes


def row_bytes(units: Units) -> int:
    if units.two_state.all():
        return -(-units.n // 8)
    return units.n * (1 if _fits_a_byte(units) else 4)


def _fits_a_byte(units: Units) -> bool:
    return all(x.is_finite and max(map(abs, x.levels), default=0) < 128 for x in units.blocks)


def packed(units: Units, v: Tensor) -> Tensor:
    """Return visible states in `row_bytes` each."""
    if units.two_state.all():
        return torch.from_numpy(np.packbits(v.cpu().numpy() == units.slots.high, 1))
    return units.values(v).cpu().to(torch.int8 if _fits_a_byte(units) else torch.float32)


def _unpacked(units: Units, rows: Tensor) -> Tensor:
    if units.two_state.all():
        bits = np.unpackbits(rows.numpy(), 1, units.n)
        return torch.from_numpy(np.where(bits, units.slots.high, units.slots.low))
    states: Tensor = units.statistics(rows.float())
    return states


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """A model's modes, their shares, and log Z. It holds for the parameters that have its digest.

    Where there are several modes, ``states`` holds some visible states of each, mode after mode.
    They were annealed from independent units, so they do not descend from any training row.
    """

    modes: Mixture
    states: Tensor
    counts: Tensor
    measures: Measures
    digest: int = 0

    @property
    def has_modes(self) -> bool:
        return len(self.modes) > 1

    @cached_property
    def sharp(self) -> Mixture:
        """The modes with little smoothing, to tell which of them some cells are from."""
        return replace(self.modes, smoothing=SHARP)

    def modes_for(self, n: int, given: Tensor | None, generator: torch.Generator) -> Tensor:
        """Draw a mode for each of ``n`` chains. ``given`` has one row of clamps, or ``n``."""
        odds = self.modes.shares.log() if given is None else self.sharp.odds(given)
        return chosen(odds.expand(n, -1), generator)

    def states_in(self, modes: Tensor, generator: torch.Generator) -> Tensor:
        """Draw a visible state from each of these modes, independently."""
        u = torch.rand(len(modes), generator=generator, device=generator.device).cpu().double()
        index = (self.counts.cumsum(0) - self.counts)[modes] + (u * self.counts[modes]).long()
        return _unpacked(self.modes.layers[0], self.states[index])

    def tensors(self) -> dict[str, Tensor]:
        measures = self.measures._asdict().items()
        return {
            "means": torch.cat(list(self.modes.means), 1).float(),
            "shares": self.modes.shares,
            "states": self.states,
            "counts": self.counts,
            **{name: torch.tensor(value, dtype=torch.float64) for name, value in measures},
        }

    @classmethod
    def from_stored(cls, layers: Sequence[Units], tensors: Mapping[str, Tensor]) -> "Equilibrium":
        means = tensors["means"].double().split([units.width for units in layers], 1)
        values: Any = (float(tensors[name]) for name in Measures._fields)
        modes = Mixture(layers, means, tensors["shares"])
        return cls(modes, tensors["states"], tensors["counts"], Measures(*values))
