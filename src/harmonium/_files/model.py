"""The model file. docs/file-format.md describes it."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import torch

from harmonium._files import container
from harmonium._files.container import FilePath, Tensors, prefixed, under
from harmonium._models.bm import BM
from harmonium._models.dbm import DBM
from harmonium._models.dbn import DBN, Model, checked
from harmonium._models.machine import Machine
from harmonium._models.rbm import RBM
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


def packed(model: Model) -> tuple[dict[str, Any], Tensors]:
    if isinstance(model, DBN):
        parts = [packed(rbm) for rbm in model.rbms]
        tensors: Tensors = {}
        for index, (_, own) in enumerate(parts):
            tensors |= prefixed(f"rbm{index}", own)
        return {"class": "DBN", "rbms": [description for description, _ in parts]}, tensors
    if foreign := [units for units in model.layers if type(units) not in _KINDS.values()]:
        raise TypeError(f"A model file holds only the built-in units, not {foreign[0]!r}.")
    description = {
        "class": next(kind.__name__ for kind in (RBM, BM, DBM) if isinstance(model, kind)),
        "layers": [{"kind": type(units).__name__, **asdict(units)} for units in model.layers],
        "columns": model.columns,
        "initialised": not model._untouched,
    }
    return description, machine_tensors(model)


def _unpacked(description: Mapping[str, Any], tensors: Tensors) -> Machine:
    visible, *hidden = (_KINDS[layer.pop("kind")](**layer) for layer in description["layers"])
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


def save(model: Model, path: FilePath) -> None:
    """Write a model to one safetensors file. A file at ``path`` is replaced whole, or not at all."""
    checked(model)
    description, tensors = packed(model)
    container.write(path, {"model": description}, tensors)


def load(path: FilePath) -> Any:
    """Return the RBM, BM, DBM or DBN in a model file or a checkpoint. No code in it is run."""
    header, tensors = container.read(path)
    description = header["model"]
    if description["class"] != "DBN":
        return _unpacked(description, tensors)
    parts = enumerate(description["rbms"])
    rbms: list[Any] = [_unpacked(part, under(f"rbm{index}", tensors)) for index, part in parts]
    return DBN.from_rbms(rbms)
