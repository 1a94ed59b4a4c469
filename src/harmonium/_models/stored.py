"""The parts of which a model is stored: a description in JSON, and tensors by name."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from torch import Tensor

from harmonium._data.schema import Column, Schema
from harmonium._data.target_sequence import TargetSequence
from harmonium._units.description import described, from_description

Description = dict[str, Any]
Tensors = dict[str, Tensor]


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    start = f"{prefix}/"
    return {name[len(start) :]: x for name, x in tensors.items() if name.startswith(start)}


def outline_of(schemas: Sequence[Schema]) -> dict[str, Any]:
    outline = {"layers": [described(s.units) for s in schemas], "columns": schemas[0].names}
    target = {"target": asdict(schemas[0].target)} if schemas[0].target else {}
    coding = [[asdict(column) for column in schema.coding or ()] for schema in schemas]
    return outline | target | ({"coding": coding} if any(coding) else {})


def schemas_in(description: Mapping[str, Any]) -> list[Schema]:
    schemas = [Schema(from_description(layer)) for layer in description["layers"]]
    for layer, stored in enumerate(description.get("coding", ())):
        columns = (Column(**column) for column in stored)
        coding = tuple(replace(c, labels=c.labels and tuple(c.labels)) for c in columns)
        schemas[layer] = replace(schemas[layer], coding=coding or None)
    names = description["columns"]
    target = TargetSequence(**description["target"]) if "target" in description else None
    return [replace(schemas[0], names=names and tuple(names), target=target), *schemas[1:]]
