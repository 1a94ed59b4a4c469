"""The model that the flags of ``harmonium train`` describe."""

from typing import Any

import harmonium as hm
from harmonium._cli.kinds import hidden_layers


def sizes_in(flag: str, text: str | None) -> list[int]:
    parts = [] if text is None else text.split(",")
    if not all(part.strip().isdecimal() for part in parts):
        raise ValueError(f"{flag} must be numbers of units, as in 500 or 500,1000, not {text!r}.")
    return [int(part) for part in parts]


def new(
    family: str, visible: Any, sizes: list[int], hidden_kind: str | None, graph: dict[str, Any]
) -> Any:
    depth = {"bm": 0, "rbm": 1, "auto": 1}.get(family, 2)
    if len(sizes) > 1 and depth < 2:
        raise ValueError(
            f"--hidden lists {len(sizes)} layers, but --model {family} has one. "
            "Give one size, or --model dbm or dbn."
        )
    usual = min(500, max(16, 2 * visible.schema.units.n))
    hidden = hidden_layers(sizes or [usual] * depth, hidden_kind)
    if depth == 2:
        return (hm.DBM if family == "dbm" else hm.DBN)(visible, hidden)
    return hm.BM(visible, *hidden, **graph) if family == "bm" else hm.RBM(visible, *hidden)


def grown(model: Any, layers: list[Any]) -> Any:
    if layers and isinstance(model, hm.RBM):
        model = hm.DBN.from_rbms([model])
    if layers and not isinstance(model, hm.DBN):
        raise ValueError(
            f"--add-layer is for an RBM or a DBN, and --from holds a {type(model).__name__}. "
            "Train a deeper model afresh."
        )
    for layer in layers:
        model.add_layer(layer)
    return model


def graph_in(table: Any, names: list[str]) -> Any:
    """Return a graph as an array, in the order of the data's columns if it has their names."""
    if hasattr(table, "toarray"):
        return table.toarray()
    own = list(getattr(table, "columns", ()))
    if not (names and own and len(own) == len(table)):
        return table
    if absent := [name for name in names if name not in own]:
        raise ValueError(f"--mask has no column {absent[0]!r}. Give it the data's names, or none.")
    order = [*names, *(name for name in own if name not in set(names))]
    return (table if set(table.index) == set(own) else table.set_axis(own)).loc[order, order]
