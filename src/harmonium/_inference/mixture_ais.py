"""AIS from a mixture, so that each mode is reached from a base of its own.

From one base, chains freeze into whichever mode forms first, and the others are never weighed. Here
a chain carries a component k beside its state x, and anneals p(x, k) ∝ αₖ qₖ(x)^(1 - β) p*(x)^β.
It redraws k as it goes. At β = 1 that has come loose from x, so the weights are those of plain AIS.
"""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from harmonium._backends.base import Engine
from harmonium._distributed.ranks import ALONE, Ranks
from harmonium._inference.ais import Annealer, Schedule
from harmonium._models.energy import States
from harmonium._models.mixture import Mixture, chosen
from harmonium._sampling.base import State
from harmonium._sampling.starts import independent

_PIECE = 4  # temperatures between two draws of the components, or more on a long schedule
_MOST_PIECES = 32  # in one segment of a schedule


class Components(State):
    """Chains with the component that each has now, and the one that it had first."""

    def __init__(self, engine: Engine, states: States, base: States, components: Tensor) -> None:
        super().__init__(engine, states, None, base)
        self.components = self.first = components


@dataclass(frozen=True)
class MixtureAnnealer(Annealer):
    """Its ``base`` holds the fields of all the ``modes``. It takes no clamp."""

    modes: Mixture = field(kw_only=True)

    def even(self, steps: int) -> Schedule:
        # The components come loose within the last hundredths of β, where the weights spread most.
        schedule = Schedule.even(steps)
        return replace(schedule, knots=1 - (1 - schedule.knots) ** 2)

    def _log_base(self, v: Tensor | None) -> Tensor:
        return self.modes.shares.new_zeros(())

    def _fields(self, components: Tensor) -> list[Tensor]:
        return [fields[components] for fields in self.base]

    def _components(self, count: int) -> Tensor:
        """Give each component its share of the chains, in random order."""
        generator, device = self.generator, self.generator.device
        places = torch.randperm(count, generator=generator, device=device).cpu().double()
        places += torch.rand((), generator=generator, device=device).cpu()
        return torch.searchsorted(self.modes.shares.cumsum(0)[:-1], places / count)

    def _started(self, count: int) -> State:
        base = self._fields(components := self._components(count))
        states = independent(self.engine.energy, base, count, self.generator)
        return Components(self.engine, states, base, components)

    def _melting(self, states: States) -> State:
        components = self._components(len(states[0]))
        return Components(self.engine, states, self._fields(components), components)

    def _anneal(self, state: State, betas: Tensor) -> Tensor:
        assert isinstance(state, Components)
        modes, steps = self.modes, len(betas) - 1
        total = torch.zeros(len(state.components), dtype=torch.float64)
        length = max(_PIECE, steps // _MOST_PIECES)
        for first in range(0, steps, length):
            piece = betas[first : first + length + 1]
            total += super()._anneal(state, piece).cpu()
            total += (piece[-1] - piece[0]) * modes.log_partitions[state.components]
            odds = modes.shares.log() + (1 - piece[-1]) * modes.log_densities(state.states)
            if not (components := chosen(odds, self.generator)).equal(state.components):
                state.components = components
                state.rebase(self._fields(components))
        return total


def annealer_from(
    engine: Engine,
    modes: Mixture,
    generator: torch.Generator,
    progress: bool | None = False,
    ranks: Ranks = ALONE,
) -> Annealer:
    base = [fields.to(engine.energy.like) for fields in modes.fields]
    if len(modes) == 1:
        return Annealer(engine, [fields[0] for fields in base], generator, progress, ranks)
    return MixtureAnnealer(engine, base, generator, progress, ranks, modes=modes)
