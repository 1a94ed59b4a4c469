"""The model file. docs/file-format.md describes it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from harmonium._data.schema import Column, Schema
from harmonium._data.target_sequence import TargetSequence
from harmonium._data.targets import Targets
from harmonium._devices import Device, moved
from harmonium._files import container
from harmonium._files.container import FilePath, Tensors, prefixed, under
from harmonium._models.bm import BM
from harmonium._models.couplings.sparse import Graph
from harmonium._models.dbm import DBM
from harmonium._models.dbn import DBN, Model, checked
from harmonium._models.filling import Filler
from harmonium._models.machine import Machine
from harmonium._models.mlp import FeedForward
from harmonium._models.predictor import Curve, Predictor
from harmonium._models.rbm import RBM
from harmonium._units.description import described, from_description


def machine_tensors(model: Machine) -> Tensors:
    """Return a machine's own tensors, under the names that they have in a file."""
    tensors = {f"bias/{layer}": bias for layer, bias in enumerate(model._biases)}
    tensors |= {f"weight/{pair[0]}_{pair[1]}": model._weight(pair) for pair in model._pairs}
    if isinstance(model, BM) and model._mask is not None:
        tensors["mask"] = model._mask
    tensors |= {f"edges/{i}_{j}": torch.from_numpy(g.edges) for (i, j), g in model.graphs.items()}
    return tensors | {"moments": model._moments}


@torch.no_grad()
def fill(model: Machine, tensors: Tensors) -> None:
    for name, target in machine_tensors(model).items():
        target.copy_(tensors[name])


def _outline(schemas: Sequence[Schema]) -> dict[str, Any]:
    outline = {"layers": [described(s.units) for s in schemas], "columns": schemas[0].names}
    target = {"target": asdict(schemas[0].target)} if schemas[0].target else {}
    coding = [[asdict(column) for column in schema.coding or ()] for schema in schemas]
    return outline | target | ({"coding": coding} if any(coding) else {})


def _schemas(description: Mapping[str, Any]) -> list[Schema]:
    schemas = [Schema(from_description(layer)) for layer in description["layers"]]
    for layer, stored in enumerate(description.get("coding", ())):
        columns = (Column(**column) for column in stored)
        coding = tuple(replace(c, labels=c.labels and tuple(c.labels)) for c in columns)
        schemas[layer] = replace(schemas[layer], coding=coding or None)
    names = description["columns"]
    target = TargetSequence(**description["target"]) if "target" in description else None
    return [replace(schemas[0], names=names and tuple(names), target=target), *schemas[1:]]


def _network_tensors(network: FeedForward) -> Tensors:
    tensors = {} if network.dbm is None else prefixed("dbm", machine_tensors(network.dbm))
    if network.filler is not None:
        tensors |= prefixed("filler", dict(network.filler.named_buffers()))
    own = network.state_dict().items()
    return tensors | {name.replace(".", "/"): x for name, x in own if not name.startswith("dbm.")}


def packed(model: Model | Predictor) -> tuple[dict[str, Any], Tensors]:
    if isinstance(model, Predictor):
        return {
            "class": "Predictor",
            **_outline([model.network._schema, *map(Schema, model.network.layers[1:])]),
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
        **_outline(model._schemas),
        "initialised": not model._untouched,
    }
    return description, machine_tensors(model)


def _machine(description: Mapping[str, Any], tensors: Tensors) -> Machine:
    schemas = _schemas(description)
    visible, *hidden = (schema.units for schema in schemas)
    model: Machine
    if description["class"] == "BM":
        mask = tensors.get("mask")
        if (edges := tensors.get("edges/0_0")) is not None:
            mask = Graph(edges.numpy(), visible.n).matrix(np.ones(edges.shape[1], bool))
        model = BM(
            visible,
            *hidden,
            visible_couplings="weight/0_0" in tensors,
            hidden_couplings="weight/1_1" in tensors,
            mask=mask,
        )
    else:
        model = DBM(visible, hidden) if description["class"] == "DBM" else RBM(visible, *hidden)
    fill(model.to(tensors["bias/0"].dtype), tensors)
    model._schemas = schemas
    model._given = description["initialised"]
    return model


@torch.no_grad()
def _predictor(description: Mapping[str, Any], tensors: Tensors) -> Predictor:
    schemas, targets = _schemas(description), Targets(**description["targets"])
    visible, *hidden = (schema.units for schema in schemas)
    model = DBM(visible, hidden) if "down/0/weight" in tensors else DBN(visible, hidden)
    model.to(tensors["output/bias"].dtype)
    network = model.to_mlp(targets.width, dropout=description["dropout"])
    for name, target in _network_tensors(network).items():
        target.copy_(tensors[name])
    if stored := under("filler", tensors):
        network.filler = Filler(**stored)
    network._schema = schemas[0]
    return Predictor(network, targets, Curve(**description["history"]))


def save(model: Model | Predictor, path: FilePath) -> None:
    """Write a model to one safetensors file. Any at ``path`` is replaced whole, or not at all."""
    if not isinstance(model, Predictor):
        checked(model)
    description, tensors = packed(model)
    container.write(path, {"model": description}, tensors)


def load(path: FilePath, *, device: Device = None) -> Any:
    """Return the model or fine-tuned network in a file or a checkpoint. No code in it is run.

    It is put on ``device``, by default the CPU, wherever it was when it was saved.
    """
    return moved(unpacked(*container.read(path)), device)


def unpacked(header: Mapping[str, Any], tensors: Tensors) -> Any:
    description = header["model"]
    if description["class"] == "Predictor":
        return _predictor(description, tensors)
    if description["class"] != "DBN":
        return _machine(description, tensors)
    parts = enumerate(description["rbms"])
    rbms: list[Any] = [_machine(part, under(f"rbm{index}", tensors)) for index, part in parts]
    return DBN.from_rbms(rbms)
