"""Greedy training, one RBM on top of another: for a DBN, and to give a DBM its start."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor

from harmonium._backends.base import Chains
from harmonium._backends.choice import engine_for
from harmonium._inference.directed import energies, log_likelihood
from harmonium._inference.likelihood import Scorer, knowing
from harmonium._models.base import Model
from harmonium._models.energy import Energy
from harmonium._models.machine import Machine
from harmonium._models.rbm import RBM
from harmonium._models.stored import under
from harmonium._sampling.starts import filled
from harmonium._training.checkpoint import assign
from harmonium._training.data import Lift, TrainingData
from harmonium._training.history import History
from harmonium._training.initialisation import sparse_field
from harmonium._training.loop import TrainingRun
from harmonium._training.methods.base import Gradient
from harmonium._training.monitor import clearly_below, quick_effort
from harmonium._training.settings import Options
from harmonium._units.base import Units
from harmonium._units.mixed import joined


def _upward(rbm: Machine, backend: str, missing: bool) -> Lift:
    """Return a function that draws a frozen RBM's hidden units, given its visible ones."""
    energy = rbm.as_energy()
    engine, moments = engine_for(energy, backend), rbm.known_moments() or energy.at_rest()
    kept: dict[int, Chains] = {}

    def lift(v: Tensor, generator: torch.Generator) -> Tensor:
        v = filled(engine, v, moments, generator) if missing else v
        if len(v) not in kept:
            kept.clear()
            kept[len(v)] = engine.chains([v, v.new_zeros(len(v), energy.sizes[1])], clamp=True)
        chains = kept[len(v)]
        chains.load([v, None])
        chains.sweep(1, generator)
        return chains.states[1].to(v)

    return lift


def _begins(units: Units, start: Units) -> bool:
    return units.sites[: start.n] == start.sites


@contextmanager
def _mirroring(lower: Machine | None, upper: Machine) -> Iterator[None]:
    """Start a new RBM as the one below turned upside down, if it has the units for that.

    The DBN then starts as the model that it was, and training raises a bound that starts tight
    (Hinton, Osindero and Teh 2006). The units to spare start at zero, where they change nothing.
    """
    mirrors = lower is not None and upper.is_new and _begins(upper.layers[1], lower.layers[0])
    if lower is not None and mirrors:
        (below, energy), n = energies([lower, upper]), lower.layers[0].width
        energy.weights[0, 1][:, :n] = below.weights[0, 1].T
        energy.biases[0][:] = below.biases[1]
        energy.biases[1][:] = sparse_field(energy.layers[1], energy.like)
        energy.biases[1][:n] = below.biases[0]
    try:
        yield
    finally:
        if mirrors and not upper.initialised:  # training failed, so the layer is still a new one
            upper.clear()


def _score(model: Model, data: TrainingData, history: History, seed: int) -> tuple[float, float]:
    """Return the whole DBN's score on the validation rows, and its standard error."""
    (bottom, *_, top), effort = energies(model.machines), quick_effort(history.settings["steps"])
    generator = torch.Generator(top.like.device).manual_seed(seed)
    rows, moments = data.validation_rows(bottom, generator), model.machines[-1].known_moments()
    known = knowing(model.machines[-1].equilibrium)
    scorer = Scorer(top, moments, effort, history.settings["backend"], generator, False, **known)
    found = log_likelihood(model, rows, "auto", scorer, effort, generator, False)
    return data.rows.ranks.first((found.value, found.stderr))


def _keep_the_better(model: Model, data: TrainingData, run: TrainingRun, history: History) -> None:
    """Go back to the DBN that was given if it was better, as it may be though every RBM gained."""
    given = deepcopy(model)
    for number, rbm in enumerate(given.machines):
        rbm.fill(under(str(number), run.start))
    if clearly_below(*(_score(each, data, history, run.seed) for each in (model, given))):
        assign(model, given)
        for stage in *history.stages, history:
            stage.best_step = 0


def train_dbn(model: Model, data: TrainingData, options: Options, run: TrainingRun) -> History:
    """Train the layers from the lowest new one upwards or, if none is new, all of them."""
    new = [index for index, rbm in enumerate(model.machines) if rbm.is_new]
    first = run.choice("first layer", min(new, default=0))
    lifted = data
    for index, rbm in enumerate(model.machines):
        if index >= first:
            with _mirroring(model.machines[index - 1] if index else None, rbm):
                history = run.train(rbm, lifted, options, f"Layer {index + 1}")
        lifted = lifted.through(_upward(rbm, options.backend, lifted.has_missing), fills=True)
    if run.start:
        _keep_the_better(model, data, run, history)
    return history


def _twice(v: Tensor, _generator: torch.Generator) -> Tensor:
    return torch.cat([v, v], 1)


def _tie(sizes: list[int], layer: int, gradient: Gradient) -> None:
    """Give both halves of one layer of an RBM their average."""
    vectors = [vector.split(sizes)[layer] for vector in (gradient.biases, gradient.means)]
    for values in [*vectors, *(g.movedim(layer, 0) for g in gradient.couplings.values())]:
        first, second = values.chunk(2)
        second.copy_(first.lerp_(second, 0.5))


def pretrain_dbm(model: Machine, data: TrainingData, options: Options, run: TrainingRun) -> None:
    """Start a DBM from a stack of RBMs (Salakhutdinov and Hinton 2009).

    Each inner layer of a DBM hears both of its neighbours, so each RBM must account for half of
    that layer's input. The two end RBMs hold their outer layer twice, with tied weights, and
    the DBM keeps one copy; the RBMs between them have their weights halved.
    """
    like, top = model.like, len(model.layers) - 1
    biases = [torch.zeros_like(bias) for bias in model.as_energy().biases]
    couplings, moments = {}, []
    # The joint training changes much of it again.
    steps = -(-options.settle(model.as_energy(), len(data.rows)).steps // 4)
    for lower in range(top):
        own = list(model.layers[lower : lower + 2])
        doubled = {0: 0, top - 1: 1}.get(lower)
        wide = [joined([units] * (1 + (side == doubled))) for side, units in enumerate(own)]
        rbm = RBM(*wide).to(like)
        tie = None if doubled is None else partial(_tie, [units.width for units in wide], doubled)
        data = data.through(_twice) if doubled == 0 else data
        run.train(rbm, data, options, f"Pretraining layer {lower + 1}", tie, steps)
        energy, means = rbm.as_energy(), rbm.known_moments()
        assert means is not None
        data = data.through(_upward(rbm, options.backend, data.has_missing), fills=True)
        W = energy.weights[0, 1][: own[0].width, : own[1].width]
        couplings[lower, lower + 1] = W / 2 if doubled is None else W
        for side, units in enumerate(own):
            bias = energy.biases[side][: units.width]
            biases[lower + side] += bias if side == doubled else bias / 2
            if side or not lower:
                moments.append(means[side][: units.width])
    model.adopt(Energy.of(model.layers, biases, couplings), torch.cat(moments))
