"""Choosing a sampler and a burn-in from measured mixing, and starting chains accordingly."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from harmonium._backends.base import Engine
from harmonium._errors import doubt, more_than, say
from harmonium._models.energy import States
from harmonium._sampling.base import Sampler, State, Target, require_sampler
from harmonium._sampling.defaults import default_sampler
from harmonium._sampling.mixing import R_HAT_LIMIT, Mixing, measure
from harmonium._sampling.starts import broadened, completed, dispersed, fitted_base, independent

_CAP, _REPLICATED_CAP = 8192, 2048  # sweeps of a pilot
PILOT_CLAMPS = 16  # the pilot tries at most this many different clamps
_PILOT_CHAINS = 64
_CELLS = 1 << 22  # units, over all chains, that run together
_CUDA_CELLS = 1 << 25


class Plan:
    """A sampler for one model.

    ``given`` holds a few of its clamps, with NaN in the free cells; ``start``, a few of its starts.
    """

    def __init__(
        self,
        engine: Engine,
        moments: States | None,
        sampler: Sampler | None,
        given: Tensor | None,
        generator: torch.Generator,
        start: Tensor | None = None,
    ) -> None:
        require_sampler(sampler)
        self.engine, self.generator = engine, generator
        self._moments, self._given, self._chosen = moments, given, sampler is not None
        self._start, self._groups = start, 1 if given is None else len(given)
        self._use(sampler or default_sampler(engine.energy))

    def _use(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self._tuning = sampler.tune(self._pilot, self.generator)

    @cached_property
    def _base(self) -> list[Tensor]:
        return fitted_base(self.engine, self._moments, self.generator)

    def _init(self, states: list[Tensor], given: Tensor | None, tuning: object) -> State:
        clamp = None
        if given is not None:
            clamp = ~given.isnan()
            states = [torch.where(clamp, given, states[0]), *states[1:]]
        target = Target(self.engine, clamp, lambda: broadened(self.engine.energy, self._base))
        return self.sampler.init(target, states, tuning)

    def _first_states(self, n: int, given: Tensor | None, start: Tensor | None) -> list[Tensor]:
        energy = self.engine.energy
        if start is not None:
            v = start.to(energy.like).expand(n, -1)
            v = v if given is None else torch.where(given.isnan(), v, given)
            return completed(self.engine, v, self.generator)
        if self._moments is None:
            return dispersed(energy, n, self.generator)
        return independent(energy, self._base, n, self.generator)

    def _pilot(self, tuning: object) -> State:
        each = max(8, _PILOT_CHAINS // self._groups)
        n, given, start = each * self._groups, self._given, self._start
        given = None if given is None else given.repeat_interleave(each, 0)
        start = None if start is None else start[torch.arange(n) * len(start) // n]
        # Some chains start as the real ones will, which may be in a trap that no others find.
        states = dispersed(self.engine.energy, n, self.generator)
        for x, real in zip(states, self._first_states(n, given, start), strict=True):
            x[::4] = real[::4]
        return self._init(states, given, tuning)

    def pilot(self) -> State:
        """Start a few chains, far apart."""
        return self._pilot(self._tuning)

    def step(self, state: State, sweeps: int) -> None:
        self.sampler.step(state, sweeps, self.generator)

    def mixing(self) -> tuple[Mixing, float]:
        """Measure the present sampler, and return the share of its chains that were renewed too."""
        pilot, cap = self.pilot(), _CAP if self.replicas == 1 else _REPLICATED_CAP
        return measure(self.sampler, pilot, self._groups, cap, self.generator), pilot.renewed

    def burn_in(self, stacklevel: int = 4, rows: int = 0) -> int:
        """Return enough sweeps for so many rows. A default sampler that fails gives way."""
        mixing, renewed = self.mixing()
        tried, remedy = self.sampler.title, say("{sampler=hm.ParallelTempering()}")
        if not mixing.mixed and not self._chosen:
            first = self.sampler, self._tuning
            self._use(default_sampler(self.engine.energy, stuck=True))
            second, renewed = self.mixing()
            if renewed >= 0.5:
                mixing = second
            else:
                self.sampler, self._tuning = first
                tried, remedy = f"{tried} (tempering did no better)", say("more {sweeps}")
        if self.replicas > 1:
            tried = self.sampler.title
            remedy = say("more {sweeps}, or {}", more_than(self.replicas, "temperatures"))
        if not mixing.mixed:
            evidence = f"split R-hat {mixing.r_hat:.3g}"
            if mixing.r_hat < R_HAT_LIMIT:
                evidence = "too few replicas have crossed the ladder"
            doubt(
                f"{tried} had not mixed after {mixing.sweeps:,} sweeps ({evidence}), so the modes "
                "may appear in the wrong shares.",
                say("Try {}, or train with a larger {l2:l2 penalty}.", remedy),
                stacklevel,
            )
        return mixing.sweeps

    @property
    def replicas(self) -> int:
        """How many chains run for each one that is reported."""
        return self.sampler.replicas(self._tuning)

    def chunks(self, n: int, each: int = 1, first: int = 0) -> Iterator[slice]:
        """Cut rows ``first`` to ``n``, of ``each`` chains, into pieces that fit in memory."""
        cells = _CUDA_CELLS if self.engine.energy.like.is_cuda else _CELLS
        step = max(1, cells // (each * self.replicas * (sum(self.engine.energy.sizes) + 32)))
        return (slice(at, min(at + step, n)) for at in range(first, n, step))

    def start(self, n: int, given: Tensor | None, start: Tensor | None) -> State:
        """Start ``n`` chains. ``given`` and ``start`` have one row, or ``n``."""
        given = None if given is None else given.to(self.engine.energy.like)
        return self._init(self._first_states(n, given, start), given, self._tuning)
