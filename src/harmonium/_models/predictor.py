"""A fine-tuned network, which answers in the user's labels or units."""

from dataclasses import dataclass, field
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from harmonium._data.rows import Array, Rows
from harmonium._data.targets import Targets
from harmonium._devices import Device, placed, within_memory
from harmonium._errors import require_memory
from harmonium._models.mlp import FeedForward


@dataclass
class Curve:
    """What `fine_tune` recorded. The lists have one entry for each epoch.

    Attributes
    ----------
    loss : list of float
        The mean loss of the epoch's batches, with dropout and smoothed labels.
    valid_loss : list of float
        The cross-entropy in nats per row, or the mean squared error as a share of the variance of
        ``y``; empty without validation rows.
    valid_error : list of float
        The share of wrong labels, or the root mean squared error in the units of ``y``.
    best_epoch : int
        The epoch whose weights were kept, counting from 1.
    settings : dict
        The settings that were used, defaults included.
    """

    loss: list[float] = field(default_factory=list)
    valid_loss: list[float] = field(default_factory=list)
    valid_error: list[float] = field(default_factory=list)
    best_epoch: int = 0
    settings: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        text = f"kept epoch {self.best_epoch:,} of {len(self.loss):,}"
        if self.valid_error:
            text += f", validation error {self.valid_error[self.best_epoch - 1]:.4g}"
        return f"<Curve: {text}>"


class Predictor(nn.Module):
    """A classifier or regressor, as `fine_tune` returns it.

    Attributes
    ----------
    network : Module
        What ``to_mlp`` gives, trained. Its outputs are logits or standardised quantities.
    history : Curve
        The learning curve.
    """

    def __init__(self, network: FeedForward, targets: Targets, history: Curve) -> None:
        super().__init__()
        self.network, self._targets, self.history = network, targets, history
        self.eval()

    @property
    def classes(self) -> NDArray[Any] | None:
        """The sorted labels, in the order of the columns of `predict_proba`; None in regression."""
        return self._targets.classes

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The names of the columns of ``X``, if it had any."""
        return self.network.columns

    @property
    def target_columns(self) -> tuple[str, ...] | None:
        """The names of the columns of ``y``, if it had any."""
        return None if self._targets.columns is None else tuple(self._targets.columns)

    def forward(self, v: Tensor) -> Tensor:
        """Map a tensor of rows to logits, or to quantities in the units of ``y``."""
        return self._restored(self.network(v))

    def predict(self, X: Array, *, device: Device = None) -> Array:
        """Return the likeliest label of each row, or its quantities, shaped like ``y``.

        A missing cell enters as its mean, given the rest of its row.
        """
        rows, outputs = self._outputs(X, device)
        if (classes := self.classes) is None:
            values = self._restored(outputs.cpu().double())
            return rows.give_back(values[:, 0] if self._targets.flat else values)
        labels = classes[outputs.argmax(1).cpu().numpy()]
        return rows.give_back(torch.from_numpy(labels)) if labels.dtype.kind in "biuf" else labels

    def predict_proba(self, X: Array, *, device: Device = None) -> Array:
        """Return the probability of each of `classes`, with shape (rows, classes)."""
        if self._targets.labels is None:
            raise TypeError("This network does regression, so it has no classes. Use predict.")
        rows, outputs = self._outputs(X, device)
        return rows.give_back(outputs.softmax(1))

    def _restored(self, outputs: Tensor) -> Tensor:
        mean, scale = self._targets.mean, self._targets.scale
        if mean is None:
            return outputs
        return outputs * outputs.new_tensor(scale) + outputs.new_tensor(mean)

    @torch.no_grad()
    @within_memory()
    def _outputs(self, X: Array, device: Device) -> tuple[Rows, Tensor]:
        network = placed(self.network, device)
        like, width = network._like, self._targets.width
        rows = Rows(X, network._schema, fractions=True, missing=True)
        require_memory(8 * len(rows) * width, "The predictions", "Give fewer rows at a time.")
        outputs = like.new_empty(len(rows), width)
        for chunk in rows.slices(width + sum(units.width for units in network.layers)):
            v = rows.take(chunk, like)
            v = network.filled(v) if rows.has_missing else v
            outputs[chunk] = network._pass(v, network._marginals(v), drop=False)
        return rows, outputs
