"""A fine-tuned network, which answers in the user's labels or units."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._data.rows import Array, Rows
from harmonium._data.schema import Schema
from harmonium._data.targets import Targets
from harmonium._devices import Device, placed, within_memory
from harmonium._errors import require_memory
from harmonium._models.base import Model
from harmonium._models.dbm import DBM
from harmonium._models.dbn import DBN
from harmonium._models.filling import Filler
from harmonium._models.machine import Machine
from harmonium._models.mlp import FeedForward
from harmonium._models.stored import Description, Tensors, outline_of, prefixed, schemas_in, under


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


class Predictor(Model, family="Predictor"):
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
        self.network, self.targets, self.history = network, targets, history
        self.eval()

    @property
    def classes(self) -> NDArray[Any] | None:
        """The sorted labels, in the order of the columns of `predict_proba`; None in regression."""
        return self.targets.classes

    @property
    def machines(self) -> Sequence[Machine]:
        return []

    @property
    def schemas(self) -> list[Schema]:
        return [self.network.schema, *map(Schema, self.network.layers[1:])]

    def description(self) -> Description:
        own = {"targets": asdict(self.targets), "history": asdict(self.history)}
        return {
            "class": self.family,
            **outline_of(self.schemas),
            "dropout": self.network.dropout,
        } | own

    def tensors(self) -> Tensors:
        network = self.network
        tensors = {} if network.dbm is None else prefixed("dbm", network.dbm.tensors())
        if network.filler is not None:
            tensors |= prefixed("filler", dict(network.filler.named_buffers()))
        own = network.state_dict().items()
        return tensors | {key.replace(".", "/"): x for key, x in own if not key.startswith("dbm.")}

    @classmethod
    def from_stored(cls, description: Description, tensors: Tensors) -> Self:
        schemas, targets = schemas_in(description), Targets(**description["targets"])
        visible, *hidden = (schema.units for schema in schemas)
        start = DBM(visible, hidden) if "down/0/weight" in tensors else DBN(visible, hidden)
        start.to(tensors["output/bias"].dtype)
        network = start.to_mlp(targets.width, dropout=description["dropout"])
        network.schema, model = schemas[0], cls(network, targets, Curve(**description["history"]))
        model.fill(tensors)
        if stored := under("filler", tensors):
            network.filler = Filler(**stored)
        return model

    @property
    def target_columns(self) -> tuple[str, ...] | None:
        """The names of the columns of ``y``, if it had any."""
        return None if self.targets.columns is None else tuple(self.targets.columns)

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
            return rows.give_back(values[:, 0] if self.targets.flat else values)
        labels = classes[outputs.argmax(1).cpu().numpy()]
        return rows.give_back(torch.from_numpy(labels)) if labels.dtype.kind in "biuf" else labels

    def predict_proba(self, X: Array, *, device: Device = None) -> Array:
        """Return the probability of each of `classes`, with shape (rows, classes)."""
        if self.targets.labels is None:
            raise TypeError("This network does regression, so it has no classes. Use predict.")
        rows, outputs = self._outputs(X, device)
        return rows.give_back(outputs.softmax(1))

    def _restored(self, outputs: Tensor) -> Tensor:
        mean, scale = self.targets.mean, self.targets.scale
        if mean is None:
            return outputs
        return outputs * outputs.new_tensor(scale) + outputs.new_tensor(mean)

    @torch.no_grad()
    @within_memory()
    def _outputs(self, X: Array, device: Device) -> tuple[Rows, Tensor]:
        network = placed(self.network, device)
        like, width = network.like, self.targets.width
        rows = self.encode(X, fractions=True, missing=True)
        require_memory(8 * len(rows) * width, "The predictions", "Give fewer rows at a time.")
        outputs = like.new_empty(len(rows), width)
        for chunk in rows.slices(width + sum(units.width for units in network.layers)):
            v = rows.take(chunk, like)
            v = network.filled(v) if rows.has_missing else v
            outputs[chunk] = network.run(v, network.marginals(v), drop=False)
        return rows, outputs
