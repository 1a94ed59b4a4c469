"""The model protocol, and the one place where a model refuses what it cannot do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import torch
from torch import Tensor, nn

from harmonium._data.results import as_table
from harmonium._data.rows import Array, Rows
from harmonium._data.schema import Label, Schema
from harmonium._data.sites import Sites, sites_of, titled, with_target
from harmonium._data.table import some
from harmonium._data.units_for import TableUnits
from harmonium._errors import refusal
from harmonium._models.stored import Description, Tensors
from harmonium._units.base import Units

if TYPE_CHECKING:
    from harmonium._models.machine import Machine

FAMILIES: dict[str, type["Model"]] = {}  # by the name that files give them


class Model(nn.Module, ABC):
    """Layers of units over a user's columns.

    A generative model is a stack of `machines`. The top one is undirected, and each below it gives
    a directed layer. An RBM, a BM and a DBM are stacks of one. A network has none.
    """

    family: ClassVar[str]
    is_stack: ClassVar[bool] = False  # whether it is built of machines, and not one itself
    pretrains: ClassVar[bool] = False  # whether a stack of RBMs can give it its start

    def __init_subclass__(cls, family: str | None = None) -> None:
        if family is not None:
            cls.family, FAMILIES[family] = family, cls

    @property
    @abstractmethod
    def machines(self) -> Sequence["Machine"]:
        """From the bottom up."""

    @property
    def directed(self) -> Sequence["Machine"]:
        return self.machines[:-1]

    @property
    def schemas(self) -> list[Schema]:
        """Those of the layers, the visible one first."""
        return [self.machines[0].schema, *(s for each in self.machines for s in each.schemas[1:])]

    @property
    def schema(self) -> Schema:
        return self.schemas[0]

    @property
    def layers(self) -> tuple[Units, ...]:
        """The visible layer, then the hidden ones."""
        return tuple(schema.units for schema in self.schemas)

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The names of the visible units, if the model was fitted to named columns."""
        return self.schema.names

    @property
    def labels(self) -> tuple[tuple[Label, ...] | None, ...]:
        """For each column, the values that it can take, or None if it is real-valued.

        Examples
        --------
        >>> import harmonium as hm
        >>> hm.RBM([hm.Spin(1), hm.Gaussian(1)], 4).labels
        ((-1, 1), None)
        """
        each = zip(self.schema.columns, self.layers[0].sites, strict=True)
        return tuple(column.labels or site.levels or None for column, site in each)

    @property
    def sites(self) -> Sites | None:
        """The sites, if the columns are an alignment's. Assign those of a `Dataset` to renumber.

        They have ``labels`` such as C33, and the ``numbers`` and ``letters`` of the ``target``.

        Examples
        --------
        >>> import harmonium as hm, pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = (path := pathlib.Path(folder, "a.fasta")).write_text(">a/7-8\\nA-C\\n>b\\nGGC")
        ...     hm.BM(hm.Dataset(path).units).sites.labels
        ('A7', 'col2', 'C8')
        """
        return sites_of(self.schema)

    @sites.setter
    def sites(self, sites: Sites) -> None:
        self.machines[0].schema = with_target(replace(self.schema, target=None), sites.target)

    @property
    def visible_units(self) -> TableUnits:
        """The visible layer as `units_for` gives it: print it, or build another model on it.

        >>> import harmonium as hm
        >>> print(hm.RBM(hm.Spin(8), 4).visible_units)
        0 … 7 (8)  spin: -1, 1
        """
        units, schema = TableUnits(self.layers[0].blocks), titled(self.schema)
        units.schema, units.left_out = self.schema, {}
        readings = (
            str(site.name) + (f": {some(labels)}" if labels else ": whole numbers" * x.whole)
            for site, labels, x in zip(schema.units.sites, self.labels, schema.columns, strict=True)
        )
        names = schema.names or map(str, range(schema.units.n))
        units.readings = list(zip(names, readings, strict=True))
        return units

    def labelled(self, v: Array) -> Array:
        """Return visible rows from `trajectory`, in which words are codes, as `sample` would.

        >>> import harmonium as hm
        >>> hm.BM(hm.units_for([["no"], ["yes"]])).labelled([[1.0]])[0].tolist()
        ['yes']
        """
        coding = tuple(
            x
            if any(isinstance(label, str) for label in x.labels or ())
            else replace(x, labels=None)
            for x in self.schema.columns
        )
        return as_table(torch.as_tensor(v), replace(self.schema, coding=coding))

    @property
    def like(self) -> Tensor:
        """A tensor with the dtype and the device of the parameters."""
        return next(self.parameters()).detach()

    def encode(self, X: Array, **allowed: Any) -> Rows:
        """Return a user's rows, checked against the visible layer."""
        return Rows(X, self.schema, **allowed)

    @abstractmethod
    def description(self) -> Description: ...

    @abstractmethod
    def tensors(self) -> Tensors:
        """Return its own tensors, under the names that they have in a file."""

    def carried(self) -> Tensors:
        """Return what a file holds beside those, to help samplers and estimators."""
        return {}

    @classmethod
    @abstractmethod
    def from_stored(cls, description: Description, tensors: Tensors) -> Self: ...

    @torch.no_grad()
    def fill(self, tensors: Tensors) -> None:
        """Overwrite its `tensors`."""
        for name, target in self.tensors().items():
            target.copy_(tensors[name])

    def _has_no_energy(self, *_arguments: Any) -> Any:
        raise TypeError(
            f"A {self.family} has directed layers, so it has no energy, free energy or Gibbs "
            "conditionals. Ask an RBM, such as one of a DBN's rbms, or a BM or DBM."
        )

    energy: Any = _has_no_energy
    free_energy: Any = _has_no_energy
    conditional_mean: Any = _has_no_energy


def unpacked(description: Description, tensors: Tensors) -> Model:
    return FAMILIES[description["class"]].from_stored(description, tensors)


def _is_finite(values: Tensor) -> bool:
    # isfinite would take more memory than the values do.
    return not values.numel() or all(extreme.isfinite() for extreme in values.detach().aminmax())


def checked(model: object, *, networks: bool = False) -> Model:
    """Return a sound model or, for a stack of one, the machine that it is."""
    if not isinstance(model, Model) or not (networks or model.machines):
        remedy = " Open the file with hm.load." if isinstance(model, str) else ""
        raise TypeError(f"model must be an RBM, BM, DBM or DBN, not {model!r:.80}.{remedy}")
    if not all(_is_finite(values) for values in model.parameters()):
        raise ValueError("The model has NaN or infinite parameters. Load or fit it again.")
    return model.machines[0] if len(model.machines) == 1 else model


def undirected(
    model: object, job: str, remedy: str = "Train a DBM or an RBM for this."
) -> "Machine":
    """Return the model, if it has the energy function that ``job`` needs."""
    if (found := checked(model)).directed:
        reason = "A DBN's lower layers are directed, and passing up and down through them does not"
        problem = job + f" needs an undirected model. {reason} follow its distribution."
        raise refusal(problem, remedy, TypeError)
    return cast("Machine", found)
