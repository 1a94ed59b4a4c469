"""Sampling from the equilibrium that a model carries: chains start in its modes."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from harmonium._backends.base import Engine
from harmonium._errors import doubt, say
from harmonium._models.energy import States
from harmonium._models.equilibrium import Equilibrium
from harmonium._models.machine import Machine
from harmonium._sampling.base import Sampler, State
from harmonium._sampling.mixing import FORGOTTEN, Mixing, forgetting, measure
from harmonium._sampling.moves.modes import ModeJump
from harmonium._sampling.plan import Plan
from harmonium._sampling.starts import MISPLACED, completed

_GROUPS, _EACH = 16, 16  # of pilot chains
_CAP = 1024  # sweeps
_JUMP_EVERY = 16  # sweeps
_CROWDED = 0.1  # the share of a row's variance that two rows from one start may have in common


class CarriedPlan(Plan):
    """Its chains need only forget where in a mode they began. Clamped ones also jump."""

    def __init__(
        self,
        engine: Engine,
        moments: States | None,
        found: Equilibrium,
        given: Tensor | None,
        generator: torch.Generator,
    ) -> None:
        self._found = found
        super().__init__(engine, moments, None, given, generator)

    def _states_in(self, modes: Tensor, given: Tensor | None) -> list[Tensor]:
        v = self._found.states_in(modes, self.generator).to(self.engine.energy.like)
        return completed(
            self.engine, v if given is None else v.where(given.isnan(), given), self.generator
        )

    def _first_states(self, n: int, given: Tensor | None, start: Tensor | None) -> list[Tensor]:
        return self._states_in(self._found.modes_for(n, given, self.generator), given)

    def pilot(self) -> State:
        """Start groups of chains, each with one clamp and in one mode."""
        given = self._given
        given = None if given is None else given[torch.arange(_GROUPS) % len(given)]
        modes = self._found.modes_for(_GROUPS, given, self.generator).repeat_interleave(_EACH)
        given = None if given is None else given.repeat_interleave(_EACH, 0)
        return self._init(self._states_in(modes, given), given, self._tuning)

    def step(self, state: State, sweeps: int) -> None:
        if state.clamp is None or sweeps < _JUMP_EVERY:
            return super().step(state, sweeps)
        state.modes = self._found.sharp
        for left in range(sweeps, 0, -_JUMP_EVERY):
            ModeJump().move(state, 1, self.generator, None)
            super().step(state, min(left, _JUMP_EVERY))
        return None

    def mixing(self) -> tuple[Mixing, float]:
        """Measure the mixing within modes. Whether it is enough was judged with their shares."""
        known = self._found.measures
        found = measure(self.sampler, self.pilot(), _GROUPS, int(known.sweeps), self.generator)
        return replace(found, mixed=known.misplaced <= MISPLACED and known.memory <= _CROWDED), 1.0

    def burn_in(self, stacklevel: int = 4, rows: int = 0) -> int:
        known, problem = self._found.measures, ""
        remedy = say("Try more {sweeps}, or train with a larger {l2:l2 penalty}.")
        sweeps = max(2 * _JUMP_EVERY, int(known.sweeps))
        if self._given is not None:
            groups, pilot = torch.arange(_GROUPS).repeat_interleave(_EACH), self.pilot()
            step = partial(self.sampler.step, pilot, generator=self.generator)
            lag, memory = forgetting(step, pilot, groups, _CAP)
            sweeps = max(8 * _JUMP_EVERY, lag * (1 + (memory <= FORGOTTEN)))
            if memory > _CROWDED:
                problem = f"Clamped chains had not mixed within a mode after {lag:,} sweeps"
        elif known.memory > _CROWDED and 4 * rows > len(self._found.states):
            problem = (
                f"Chains start at the {len(self._found.states):,} states that the model carries, "
                f"and had not mixed after {sweeps:,} sweeps, so some rows will resemble each other"
            )
        if known.misplaced > MISPLACED:
            problem = (
                "Training ended out of equilibrium, so the modes may appear in the wrong shares"
            )
            remedy = say("Train for more {steps}, or with a larger {l2:l2 penalty}.")
        if problem:
            doubt(problem + ".", remedy, stacklevel)
        return sweeps


def plan_for(
    machine: Machine,
    engine: Engine,
    sampler: Sampler | None,
    given: Tensor | None,
    generator: torch.Generator,
    start: Tensor | None = None,
    *,
    fresh: bool = False,
) -> Plan:
    """Return the plan for a model. Only default chains start at what it carries."""
    found = None if fresh or sampler is not None or start is not None else machine.equilibrium
    if found is not None and found.has_modes:
        return CarriedPlan(engine, machine.known_moments(), found, given, generator)
    return Plan(engine, machine.known_moments(), sampler, given, generator, start)
