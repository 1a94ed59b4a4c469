"""The model file. docs/file-format.md describes it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch

from harmonium._data.targets import Targets
from harmonium._files import container
from harmonium._files.container import FilePath, Tensors, prefixed, under
from harmonium._models.bm import BM
from harmonium._models.dbm import DBM
from harmonium._models.dbn import DBN, Model, checked
from harmonium._models.machine import Machine
from harmonium._models.mlp import FeedForward
from harmonium._models.predictor import Curve, Predictor
from harmonium._models.rbm import RBM
from harmonium._units.base import Units
from harmonium._units.bernoulli import Bernoulli

_KINDS = {"Bernoulli": Bernoulli}


def machine_tensors(model: Machine) -> Tensors:
    """Return a machine's own tensors, under the names that they have in a file."""
    tensors = {f"bias/{layer}": bias for layer, bias in enumerate(model._biases)}
    tensors |= {f"weight/{pair[0]}_{pair[1]}": model._weight(pair) for pair in model._pairs}
    if isinstance(model, BM) and model._mask is not None:
        tensors["mask"] = model._mask
    return tensors | {"moments": model._moments}


@torch.no_grad()
def fill(model: Machine, tensors: Tensors) -> None:
    for name, target in machine_tensors(model).items():
        target.copy_(tensors[name])


def _described(layers: Sequence[Units]) -> list[dict[str, Any]]:
    if foreign := [units for units in layers if type(units) not in _KINDS.values()]:
        raise TypeError(f"A model file holds only the built-in units, not {foreign[0]!r}.")
    return [{"kind": type(units).__name__, **asdict(units)} for units in layers]


def _layers(description: Mapping[str, Any]) -> list[Units]:
    return [_KINDS[layer.pop("kind")](**layer) for layer in description["layers"]]


def _network_tensors(network: FeedForward) -> Tensors:
    tensors = {} if network.dbm is None else prefixed("dbm", machine_tensors(network.dbm))
    own = network.state_dict().items()
    return tensors | {name.replace(".", "/"): x for name, x in own if not name.startswith("dbm.")}


def packed(model: Model | Predictor) -> tuple[dict[str, Any], Tensors]:
    if isinstance(model, Predictor):
        return {
            "class": "Predictor",
            "layers": _described(model.network.layers),
            "columns": model.columns,
            "dropout": model.network.dropout,
            "targets": asdict(model._targets),
            "history": asdict(model.history),
        }, _network_tensors(model.network)
    if isinstance(model, DBN):
        parts = [packed(rbm) for rbm in model.rbms]
        tensors: Tensors = {}
        for index, (_, own) in enumerate(parts):
            tensors |= prefixed(f"rbm{index}", own)
        return {"class": "DBN", "rbms": [description for description, _ in parts]}, tensors
    description = {
        "class": next(kind.__name__ for kind in (RBM, BM, DBM) if isinstance(model, kind)),
        "layers": _described(model.layers),
        "columns": model.columns,
        "initialised": not model._untouched,
    }
    return description, machine_tensors(model)


def _unpacked(description: Mapping[str, Any], tensors: Tensors) -> Machine:
    visible, *hidden = _layers(description)
    model: Machine
    if description["class"] == "BM":
        model = BM(
            visible,
            *hidden,
            visible_couplings="weight/0_0" in tensors,
            hidden_couplings="weight/1_1" in tensors,
            mask=tensors.get("mask"),
        )
    else:
        model = DBM(visible, hidden) if description["class"] == "DBM" else RBM(visible, *hidden)
    fill(model.to(tensors["bias/0"].dtype), tensors)
    model.columns = description["columns"] and tuple(description["columns"])
    model._given = description["initialised"]
    return model


@torch.no_grad()
def _predictor(description: Mapping[str, Any], tensors: Tensors) -> Predictor:
    (visible, *hidden), targets = _layers(description), Targets(**description["targets"])
    model = DBM(visible, hidden) if "down/0/weight" in tensors else DBN(visible, hidden)
    model.to(tensors["output/bias"].dtype)
    network = model.to_mlp(targets.width, dropout=description["dropout"])
    for name, target in _network_tensors(network).items():
        target.copy_(tensors[name])
    network.columns = description["columns"] and tuple(description["columns"])
    return Predictor(network, targets, Curve(**description["history"]))


def save(model: Model | Predictor, path: FilePath) -> None:
    """Write a model to one safetensors file. Any at ``path`` is replaced whole, or not at all."""
    if not isinstance(model, Predictor):
        checked(model)
    description, tensors = packed(model)
    container.write(path, {"model": description}, tensors)


def load(path: FilePath) -> Any:
    """Return the model or fine-tuned network in a file or a checkpoint. No code in it is run."""
    header, tensors = container.read(path)
    description = header["model"]
    if description["class"] == "Predictor":
        return _predictor(description, tensors)
    if description["class"] != "DBN":
        return _unpacked(description, tensors)
    parts = enumerate(description["rbms"])
    rbms: list[Any] = [_unpacked(part, under(f"rbm{index}", tensors)) for index, part in parts]
    return DBN.from_rbms(rbms)
