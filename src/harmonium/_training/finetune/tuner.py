"""Training a network on labelled rows: Adam with dropout, and early stopping."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.adamw import adamw

from harmonium._data.rows import CHUNK_CELLS, Rows
from harmonium._devices import wide
from harmonium._distributed.ranks import ALONE
from harmonium._distributed.streams import resume_stream, stream_of
from harmonium._errors import DivergenceError, real, refusal, whole
from harmonium._models.machine import Machine
from harmonium._models.mlp import Dropout, dropout_rates
from harmonium._models.predictor import Predictor
from harmonium._models.stored import Tensors, prefixed
from harmonium._training.finetune.examples import Examples, Index
from harmonium._training.monitor import LOWER
from harmonium._training.settings import SCHEDULES

Centre = tuple[Tensor, Tensor, Tensor]  # a matrix, the bias of its units, and its mean input

_PROBE = 256  # rows
_WARM_UP = 0.03  # of the run: Adam's first steps are all full-sized, and would undo pretraining
_SMOOTHING = 0.02
_DECAY = 0.01
_RUNAWAY = 10  # times the loss of a network that knows nothing


@dataclass(frozen=True)
class Settings:
    dropout: list[float]
    epochs: int
    patience: int
    batch_size: int
    learning_rate: float


def settle(
    sizes: Sequence[int],
    rows: int,
    classifies: bool,
    dropout: Dropout | None,
    epochs: int | None,
    patience: int | None,
    batch_size: int,
    learning_rate: float | None,
) -> Settings:
    """Check the settings, and choose those that are None."""
    if dropout is None:
        # A narrow layer has no units to spare, and noise biases a regression.
        full = [0.2, *[0.3] * (len(sizes) - 1)] if classifies else [0, *[0.1] * (len(sizes) - 1)]
        dropout = [round(rate * min(1, n / 500), 3) for rate, n in zip(full, sizes, strict=True)]
    batches = math.ceil(rows / whole("batch_size", batch_size))
    if epochs is None:
        epochs = math.ceil(min(max(2_000, 50 * batches), 50_000) / batches)
    if learning_rate is None:
        learning_rate = min(0.02, 0.1 / math.sqrt(sum(sizes)))
    return Settings(
        dropout=list(dropout_rates(dropout, len(sizes))),
        epochs=whole("epochs", epochs),
        patience=max(10, int(epochs) // 4) if patience is None else whole("patience", patience),
        batch_size=int(batch_size),
        learning_rate=real("learning_rate", learning_rate, positive=True),
    )


def column_means(rows: Rows, like: Tensor) -> Tensor:
    """Return the mean of each slot. A column that no row has is at rest."""
    units, means = rows.schema.units, rows.mean().to(like)
    return means.where(~means.isnan(), units.mean(units.rest(like)))


@torch.no_grad()
def starting_point(
    machines: Sequence[Machine], rows: Rows, generator: torch.Generator
) -> list[Machine]:
    """Replace untrained machines by ones with Glorot's random weights for sigmoids.

    Their biases cancel the average input, so that no unit starts saturated.
    """
    start = [deepcopy(machine) if machine.is_new else machine for machine in machines]
    for index, machine in enumerate(start):
        if machine.is_new:
            energy = machine.as_energy()
            for (lower, _), W in energy.weights.items():
                # Strong loops would give mean field many fixed points, and features that jump.
                gain = 1.5 if lower else 4
                W.normal_(0, gain * math.sqrt(2 / sum(W.shape)), generator=generator)
                W[torch.tensor(~machine.layers[lower].slots.coupled)] = 0
            means = energy.at_rest()
            means[0] = means[0] if index else column_means(rows, energy.like)
            for layer in energy.hidden:
                energy.biases[layer].sub_(energy.field(layer, means))
    return start


def _losses(outputs: Tensor, y: Tensor, smoothing: float = 0.0) -> Tensor:
    if y.is_floating_point():
        return (outputs - y).square().mean(1)
    return functional.cross_entropy(outputs, y, reduction="none", label_smoothing=smoothing)


class Tuner:
    """Trains a copy of a predictor's network, and hands it the weights of the best epoch."""

    def __init__(
        self,
        kept: Predictor,
        train: Examples,
        valid: Examples | None,
        settings: Settings,
        seed: int,
    ) -> None:
        self._kept, self._train, self._valid = kept, train, valid
        self._settings, self._seed = settings, seed
        self._network = deepcopy(kept.network)
        self._weights: list[Tensor] = [p for p in self._network.parameters() if p.requires_grad]
        like = self._network.like
        self._generator = torch.Generator(like.device).manual_seed(seed)
        self._memory = {
            "velocity": [torch.zeros_like(p) for p in self._weights],
            "square": [torch.zeros_like(p) for p in self._weights],
            "steps": [like.new_zeros((), dtype=torch.float32) for _ in self._weights],
        }
        # The loss of each validation row, in the epoch where their mean was least.
        self._least = like.new_full((0 if valid is None else len(valid.index),), torch.inf)

    @property
    def done(self) -> bool:
        history, settings = self._kept.history, self._settings
        return len(history.loss) >= min(settings.epochs, history.best_epoch + settings.patience)

    def epoch(self) -> None:
        history, targets = self._kept.history, self._kept.targets
        loss = self._descend(len(history.loss))
        if not loss <= _RUNAWAY * (math.log(targets.width) if targets.labels else 1):
            rate = self._settings.learning_rate
            raise refusal(
                f"Fine-tuning diverged in epoch {len(history.loss) + 1}: its loss is {loss:.3g}.",
                LOWER + f" from {rate:g} to {rate / 10:g} or less.",
                DivergenceError,
            )
        history.loss.append(loss)
        if self._valid is None or self._validate(self._valid):
            history.best_epoch = len(history.loss)
            self._kept.network.load_state_dict(self._network.state_dict())

    def _descend(self, epoch: int) -> float:
        """Pass over the training rows in batches of equal size, and return their mean loss."""
        settings, network, losses = self._settings, self._network, []
        order = np.random.default_rng([self._seed, epoch]).permutation(self._train.index)
        count = math.ceil(len(order) / settings.batch_size)
        centres = self._centres(order[:_PROBE])
        for step, index in enumerate(np.array_split(order, count), epoch * count):
            v, marginals, y = self._train.take(index, network)
            outputs = network.run(v, marginals, drop=True, generator=self._generator)
            loss = _losses(outputs, y, _SMOOTHING).mean()
            gradients = torch.autograd.grad(loss, self._weights)
            done = (step + 0.5) / (settings.epochs * count)
            share = min(1, done / _WARM_UP) * SCHEDULES["cosine"](done)
            self._step(gradients, centres, share * settings.learning_rate)
            if step % 256 == 0:  # a silent input's memory would decay into slow, denormal numbers
                for values in self._memory["velocity"]:
                    values.copy_(functional.hardshrink(values, 1e-20))
            losses.append(loss.detach())
        return sum(torch.stack(losses).tolist()) / count

    @torch.no_grad()
    def _centres(self, index: Index) -> list[Centre]:
        """Return each matrix with the mean of its input on some rows."""
        network, means = self._network, {}

        def record(linear: nn.Module, inputs: tuple[Tensor]) -> None:
            means[linear] = inputs[0].mean(0)

        linears = [*network.up, network.output, *network.down]
        with ExitStack() as hooks:
            for linear in linears:
                hooks.enter_context(linear.register_forward_pre_hook(record))
            network.run(*self._train.take(index, network)[:2], drop=False)
        owners = [*network.up, network.output, *network.up]
        return [
            (linear.get_parameter("weight"), owner.get_parameter("bias"), means[linear])
            for linear, owner in zip(linears, owners, strict=False)
        ]

    @torch.no_grad()
    def _step(self, gradients: Sequence[Tensor], centres: Sequence[Centre], rate: float) -> None:
        """Take Adam's step in the parameters of W (x - mean) + bias.

        Sigmoids are all positive, so without centring a unit's weights would move as one.
        """
        gradient = dict(zip(self._weights, gradients, strict=True))
        for W, bias, mean in centres:
            gradient[W].addr_(gradient[bias], mean, alpha=-1)
            bias.addmv_(W, mean)
        velocity, square, steps = self._memory.values()
        adamw(
            self._weights, list(gradients), velocity, square, [], steps, fused=True, amsgrad=False,
            beta1=0.9, beta2=0.999, lr=rate, weight_decay=_DECAY, eps=1e-8, maximize=False,
        )  # fmt: skip
        for W, bias, mean in centres:
            bias.addmv_(W, mean, alpha=-1)

    @torch.no_grad()
    def _validate(self, valid: Examples) -> bool:
        """Record the scores, and say whether to keep this epoch.

        The latest has the least noise, so it is kept unless an earlier one was clearly better.
        """
        network, history, targets = self._network, self._kept.history, self._kept.targets
        step = max(1, CHUNK_CELLS // (targets.width + sum(units.width for units in network.layers)))
        parts, plain, error = [], 0.0, 0.0
        for index in np.split(valid.index, range(step, len(valid.index), step)):
            v, marginals, y = valid.take(index, network)
            outputs = network.run(v, marginals, drop=False)
            # Judged on plain labels, an epoch would win for happening to be overconfident.
            parts.append(_losses(outputs, y, _SMOOTHING))
            plain += float(_losses(outputs, y).sum())
            if targets.labels:
                error += float((outputs.argmax(1) != y).sum())
            else:
                misses = wide(outputs - y)
                misses *= misses.new_tensor(targets.scale)
                error += float(misses.square().mean(1).sum())
        losses, error = torch.cat(parts), error / len(valid.index)
        history.valid_loss.append(plain / len(losses))
        history.valid_error.append(error if targets.labels else math.sqrt(error))
        if len(history.loss) == 1 or losses.mean() <= self._least.mean():
            self._least.copy_(losses)
        excess = losses - self._least
        return not (excess.mean() > excess.std(correction=0) / math.sqrt(len(excess)))

    def _state(self) -> Tensors:
        tensors = {"least": self._least}
        for name, values in {"weights": self._weights, **self._memory}.items():
            tensors |= {f"{name}/{index}": x.detach() for index, x in enumerate(values)}
        return tensors | prefixed("kept", self._kept.network.state_dict())

    def saved(self) -> Tensors:
        return self._state() | stream_of(self._generator, ALONE)

    def restore(self, tensors: Tensors) -> None:
        for name, target in self._state().items():
            target.copy_(tensors[name])
        resume_stream(self._generator, tensors, ALONE, self._seed, len(self._kept.history.loss))
