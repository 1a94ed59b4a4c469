"""Giving a model's modes the shares that they have in the data.

Chains that cannot cross between modes say nothing of their shares, which drift by tens of nats.
So the shares are measured by annealing, and corrected by a `tilt`.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from harmonium._backends.base import Engine
from harmonium._errors import advice, say
from harmonium._inference import exact
from harmonium._inference.survey import Weighing, labels_of, scouted, weighed
from harmonium._models.energy import Pair, States
from harmonium._models.equilibrium import Equilibrium, Measures, packed, row_bytes
from harmonium._models.mixture import Mixture
from harmonium._sampling.base import State
from harmonium._sampling.defaults import default_move
from harmonium._sampling.mixing import forgetting
from harmonium._sampling.modes import outlying
from harmonium._sampling.starts import MISPLACED
from harmonium._training.data import TrainingData
from harmonium._training.tilt import tilt

LEAST_WORK = 200_000  # sweeps of one chain; a shorter run would take less time than its survey
_ROWS, _SCOUTS, _STATES, _CELLS = 16_384, 1024, 2048, 1 << 24
_ROUGH = 128  # temperatures
_ROUNDS, _REFINEMENTS = 4, 4  # of annealing and tilting; of the last tilt, by reweighting
FAR = 1.0  # nats by which the shares are out, on average, where chains have stopped crossing
_ROOM, _LEAST_ROOM = 1.6, 1 << 19  # what a model carries: times its parameters; bytes
_SPREAD, _PRECISION = 0.25, 0.015  # aims: the log weights' variance in a mode; log Z's error
_ONE_MODE, _MODES = 0.15, 0.5  # shares of the training's sweeps: for log Z alone; with the modes
_ENOUGH = 2_000_000  # sweeps that a short run may spend on the modes, up to twice its own
_LEAST_ESS = 0.25  # of the chains
_MOST_SWEEPS = 512
_SMALL, _MOST_DROPPED = 0.002, 0.05  # shares: of an empty mode that is dropped; of all that are


class Balance:
    """One look at the modes of an engine, whose parameters it may change.

    ``work`` is the number of sweeps that training takes, and sets the effort.
    """

    def __init__(
        self,
        engine: Engine,
        masks: Mapping[Pair, Tensor],
        data: TrainingData,
        moments: States,
        work: int,
        generator: torch.Generator,
    ) -> None:
        self._engine, self._moments, self._work, self._generator = engine, moments, work, generator
        self._masks = masks
        energy, slots = engine.energy, sum(engine.energy.sizes)
        self._most_chains = max(64, _CELLS // slots // 4)
        count = min(_ROWS, 4 * self._most_chains)
        count = count if data.weights is not None or data.lifts else min(count, len(data.rows))
        self._rows = data.drawn(
            data.some(count, energy.like, generator), energy.layers[0], generator
        )
        self._outlying = outlying(self._rows)
        self._worth = min(count, len(data.rows))
        parameters = slots + sum(W.numel() for W in energy.weights.values())
        self._room = max(_LEAST_ROOM, _ROOM * 4 * parameters)

    def _chains(self, most: int, share: float) -> int:
        return min(most, self._most_chains, max(256, int(self._work * share)))

    def look(self, *, roughly: bool = False) -> Mixture:
        """Find the modes. Their shares are those of the data, and half a row more."""
        generator, energy = self._generator, self._engine.energy
        order = torch.randperm(len(self._rows), generator=generator, device=generator.device)
        v = self._rows[
            order[torch.arange(self._chains(_SCOUTS // (1 + 3 * roughly), 1 / 4000)) % len(order)]
        ]
        v = torch.cat([v, self._outlying])
        most = max(2, int(self._room / 2 / (4 * sum(energy.sizes))))
        self._cells, self._scouts = scouted(self._engine, v, self._moments, most, generator)
        counts = labels_of(self._cells, self._rows).bincount(minlength=len(self._cells))
        self._counts = counts.double() * self._worth / len(self._rows)
        self._wanted = (self._counts + 0.01) / (self._counts + 0.01).sum()
        return replace(self._cells, shares=(self._counts + 0.5) / (self._counts + 0.5).sum())

    def _gaps(self, found: Weighing) -> tuple[Tensor, Tensor]:
        """Return by how many nats each mode is too heavy, and the part of that which is sure."""
        gaps = (found.log_shares - self._wanted.log()).nan_to_num(neginf=0)
        gaps = gaps.where((gaps > 0) | (self._counts >= 0.5), 0)  # an empty mode is never too light
        return gaps, gaps * (1 - (found.errors / gaps).square()).nan_to_num(0, 0, 0).clamp(min=0)

    def _tilt(self, found: Weighing, refinements: int = 0) -> Weighing:
        seen = self._cells, self._scouts.states, found
        return tilt(self._engine, self._masks, *seen, self._gaps(found)[1], refinements)

    def _weighed(self, chains: int, steps: int, pilot: Weighing | None = None) -> Weighing:
        return weighed(self._engine, self._cells, chains, steps, self._generator, pilot)

    def _gap(self, found: Weighing) -> float:
        return float(self._wanted @ self._gaps(found)[1].abs())

    def correct(self) -> tuple[Mixture, float]:
        """Put gross errors right. Return the modes, and by how much a share was out on average."""
        if len(self.look(roughly=True)) == 1:
            return self._cells, 0.0
        gap = self._gap(found := self._weighed(256, _ROUGH))
        if gap > FAR:
            self._tilt(found)
        return self._cells, gap

    def settle(self) -> Equilibrium | None:
        """Put the shares right, and return what a model should carry, if anything."""
        for left in reversed(range(_ROUNDS)):
            if len(self.look()) == 1:
                return self._of_one_mode()
            pilot = self._weighed(self._chains(512, 1 / 4000), _ROUGH)
            if not (left and self._gap(pilot) > FAR):
                break
            self._tilt(pilot)
        chains = min(self._most_chains, _STATES // (1 + (self._work < _ENOUGH / 4)))
        budget = max(_MODES * self._work, min(_ENOUGH, 2 * self._work))
        found, steps = pilot, _ROUGH * pilot.spread / _SPREAD
        while True:
            steps = max(_ROUGH, int(min(steps, budget / chains)))
            found = self._weighed(chains, steps, found)
            gaps, sure = self._gaps(found)
            found = self._tilt(found, _REFINEMENTS) if sure.any() else found
            budget -= steps * chains
            # Rare heavy weights, or a large tilt, leave few chains that count.
            if found.ess > _LEAST_ESS * chains or budget < steps * chains:
                break
            steps *= 2
        shares = (found.log_shares - (gaps - sure)).softmax(0)  # less the error of measuring them
        chance = 2 * (self._wanted / self._worth).sqrt()
        wrong = ((shares - self._wanted).abs() - chance).clamp(min=0).sum() / 2
        return self._carried(found, shares, float(wrong + found.share_errors.norm()))

    def _of_one_mode(self) -> Equilibrium | None:
        """Measure log Z, unless that is easy to do exactly or dear to do well."""
        if exact.cost(self._engine.energy) <= exact.QUICK:
            return None
        pilot = self._weighed(chains := self._chains(512, 1 / 4000), _ROUGH)
        steps = max(_ROUGH, _ROUGH * pilot.spread / min(_SPREAD, chains * _PRECISION**2))
        if steps * chains > 2 * _ONE_MODE * self._work:
            return None
        found = self._weighed(chains, int(min(steps, _ONE_MODE * self._work / chains)), pilot)
        nothing = torch.zeros(0, dtype=torch.int64)
        return Equilibrium(self._cells, nothing, nothing, _measures(found, 0, 0, 0))

    def _carried(self, found: Weighing, shares: Tensor, misplaced: float) -> Equilibrium | None:
        units, generator = self._engine.energy.layers[0], self._generator
        # The mean of a mode that holds a row or two would give them away.
        kept = (self._counts > 2.5) | ((self._counts < 0.5) & (shares > _SMALL))
        if shares[~kept].sum() > _MOST_DROPPED:
            return None
        count = max(64, int(self._room / 2 / row_bytes(units)))
        index = kept[found.labels].nonzero()[:count, 0]
        labels, order = found.labels[index].sort(stable=True)
        states = [x[index[order]] for x in found.run.ended.states]
        stride = -(-len(labels) // 512)
        state = State(self._engine, [x[::stride] for x in states], None)
        step = partial(default_move(self._engine.energy).step, state, generator=generator)
        lag = forgetting(step, state, labels[::stride], _MOST_SWEEPS)
        counts = labels.bincount(minlength=len(kept))
        modes = replace(self._cells, shares=shares).only(counts > 0)
        measures = _measures(found, *lag, misplaced + float(shares[counts == 0].sum()))
        return Equilibrium(modes, packed(units, states[0]), counts[counts > 0], measures)


def _measures(found: Weighing, sweeps: int, memory: float, misplaced: float) -> Measures:
    work = len(found.labels) * found.schedule.steps
    return Measures(found.log_z, found.stderr, found.ess, work, sweeps, memory, misplaced)


def doubts(found: Equilibrium | None) -> list[str]:
    if found is None or found.measures.misplaced <= MISPLACED:
        return []
    problem = (
        "Training ended out of equilibrium: chains do not cross between the model's modes, and "
        f"about {found.measures.misplaced:.0%} of its probability may lie in the wrong ones."
    )
    return [advice(problem, say("Train for more {steps}, or with a larger {l2:l2 penalty}."))]
