"""Choosing a sampler and a burn-in from measured mixing, and starting chains accordingly."""

import math
import warnings
from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from harmonium._backends.base import Engine
from harmonium._errors import ReliabilityWarning, require_memory
from harmonium._models.energy import States
from harmonium._sampling.gibbs import Gibbs, Walk
from harmonium._sampling.mixing import R_HAT_LIMIT, Mixing, measure
from harmonium._sampling.starts import broadened, completed, dispersed, fitted_base, independent
from harmonium._sampling.tempering import Ladders, ParallelTempering, respaced

Sampler = Gibbs | ParallelTempering

GIBBS_CAP = 8192
TEMPERING_CAP = 2048
PILOT_CLAMPS = 16  # the pilot tries at most this many different clamps
_PILOT_CHAINS = 64
_MOST_TEMPERATURES = 64
_CELLS = 1 << 22  # units, over all chains, that run together
_CUDA_CELLS = 1 << 25


def checked(sampler: object) -> None:
    if sampler is not None and not isinstance(sampler, Sampler):
        raise TypeError(f"sampler must be hm.Gibbs() or hm.ParallelTempering(), not {sampler!r}.")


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
        checked(sampler)
        self.engine, self.generator = engine, generator
        self._moments, self._given, self._chosen = moments, given, sampler is not None
        self._start, self._groups = start, 1 if given is None else len(given)
        self._tempering: ParallelTempering | None = None
        if isinstance(sampler, ParallelTempering):
            self._temper(sampler)

    @cached_property
    def _base(self) -> list[Tensor]:
        return fitted_base(self.engine, self._moments, self.generator)

    def _walk(self, states: list[Tensor], given: Tensor | None) -> Walk:
        clamp = None
        if given is not None:
            clamp = ~given.isnan()
            states = [torch.where(clamp, given, states[0]), *states[1:]]
        if self._tempering is None:
            return Walk(self.engine, states, clamp)
        base = broadened(self.engine.energy, self._base)
        return Ladders(self.engine, states, clamp, base, self._betas, self._tempering)

    def _first_states(self, n: int, given: Tensor | None, start: Tensor | None) -> list[Tensor]:
        energy = self.engine.energy
        if start is not None:
            v = start.to(energy.like).expand(n, -1)
            v = v if given is None else torch.where(given.isnan(), v, given)
            return completed(self.engine, v, self.generator)
        if self._moments is None:
            return dispersed(energy, n, self.generator)
        return independent(energy, self._base, n, self.generator)

    def _pilot(self) -> Walk:
        each = max(8, _PILOT_CHAINS // self._groups)
        n, given, start = each * self._groups, self._given, self._start
        given = None if given is None else given.repeat_interleave(each, 0)
        start = None if start is None else start[torch.arange(n) * len(start) // n]
        # Some chains start as the real ones will, which may be in a trap that no others find.
        states = dispersed(self.engine.energy, n, self.generator)
        for x, real in zip(states, self._first_states(n, given, start), strict=True):
            x[::4] = real[::4]
        return self._walk(states, given)

    def _temper(self, sampler: ParallelTempering) -> None:
        """Tune a ladder on pilot chains. It then stays fixed, which keeps the sampler exact."""
        count = sampler.temperatures or 16
        size = 32 * _PILOT_CHAINS * count * sum(n + 16 for n in self.engine.energy.sizes)
        require_memory(size, f"A ladder of {count:,} temperatures", "Use fewer.")
        self._tempering, self._betas = sampler, torch.linspace(0, 1, count)
        for _ in range(3):
            pilot = self._pilot()
            assert isinstance(pilot, Ladders)
            for sweeps in 8, 16:
                pilot.advance(sweeps, self.generator)
                pilot.tune()
            pilot.advance(32, self.generator)
            rejected = 1.01 - pilot.swap_rates
            # Round trips are cheapest when about half of all swaps are rejected.
            enough = min(_MOST_TEMPERATURES, 2 + math.ceil(2.5 * float(rejected.sum())))
            self._betas = respaced(pilot.betas, rejected, sampler.temperatures or enough)

    def mixing(self) -> tuple[Mixing, float]:
        """Measure the present sampler, and return the share of its chains that were renewed too."""
        pilot, cap = self._pilot(), GIBBS_CAP if self._tempering is None else TEMPERING_CAP
        return measure(pilot, self._groups, cap, self.generator), pilot.renewed

    def burn_in(self, stacklevel: int = 4) -> int:
        """Return enough sweeps to mix; turn to tempering if Gibbs fails and was not asked for."""
        mixing, renewed = self.mixing()
        tried, remedy = "Gibbs sampling", "sampler=hm.ParallelTempering()"
        if not mixing.mixed and not self._chosen:
            self._temper(ParallelTempering())
            tempered, renewed = self.mixing()
            if renewed >= 0.5:
                mixing = tempered
            else:
                self._tempering = None
                tried, remedy = "Gibbs sampling (tempering did no better)", "more sweeps"
        if self._tempering is not None:
            tried = "Parallel tempering"
            remedy = f"more sweeps, or more than {self.replicas} temperatures"
        if not mixing.mixed:
            evidence = f"split R-hat {mixing.r_hat:.3g}"
            if mixing.r_hat < R_HAT_LIMIT:
                evidence = "too few replicas have crossed the ladder"
            warnings.warn(
                f"{tried} had not mixed after {mixing.sweeps:,} sweeps ({evidence}), so the modes "
                f"may appear in the wrong shares. Try {remedy}, or train with a larger l2 penalty.",
                ReliabilityWarning,
                stacklevel=stacklevel,
            )
        return mixing.sweeps

    @property
    def replicas(self) -> int:
        """How many chains run for each one that is reported."""
        return 1 if self._tempering is None else len(self._betas)

    def chunks(self, n: int, each: int = 1, first: int = 0) -> Iterator[slice]:
        """Cut rows ``first`` to ``n``, of ``each`` chains, into pieces that fit in memory."""
        cells = _CUDA_CELLS if self.engine.energy.like.is_cuda else _CELLS
        step = max(1, cells // (each * self.replicas * (sum(self.engine.energy.sizes) + 32)))
        return (slice(at, min(at + step, n)) for at in range(first, n, step))

    def start(self, n: int, given: Tensor | None, start: Tensor | None) -> Walk:
        """Start ``n`` chains. ``given`` and ``start`` have one row, or ``n``."""
        given = None if given is None else given.to(self.engine.energy.like)
        return self._walk(self._first_states(n, given, start), given)
