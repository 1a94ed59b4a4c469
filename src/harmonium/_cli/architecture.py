"""The options of ``harmonium train`` that say which model to train."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import harmonium as hm
from harmonium._cli.console import naming
from harmonium._cli.files import load_model
from harmonium._cli.options import Reading, chosen, file, option, refuse


@dataclass
class Architecture:
    model: Annotated[
        Literal["rbm", "bm", "dbm", "dbn", "auto"] | None,
        option("By default rbm. auto searches among RBMs and BMs, for some minutes."),
    ] = None
    effort: Annotated[float | None, option("Multiplies the time of --model auto: 1.")] = None
    hidden: Annotated[
        str | None,
        option(
            "Units in each hidden layer, as in 500,1000. By default twice the columns, from 16 to "
            "500; a deep model has two such layers, and a BM none.",
            metavar="SIZES",
        ),
    ] = None
    hidden_kind: Annotated[
        str | None,
        option(
            "binary (the default), spin, real, categorical:STATES or binomial:TRIALS; or one for "
            "each layer.",
            metavar="KINDS",
        ),
    ] = None
    visible_couplings: Annotated[bool | None, option("Whether a BM has R. By default it does.")] = (
        None
    )
    hidden_couplings: Annotated[bool | None, option("Whether a BM has S. By default it does.")] = (
        None
    )
    mask: Annotated[
        Path | None, file("A BM's graph: a square table, 1 where units are coupled.")
    ] = None
    pretrain: Annotated[bool, option("Start a DBM from a stack of RBMs.", "--pretrain")] = False
    stored: Annotated[Path | None, file("Go on training a stored model.", "--from")] = None
    add_layers: Annotated[
        str | None,
        option(
            "Put layers on the RBM or DBN in --from, and train only those.",
            "--add-layer",
            metavar="SIZES",
        ),
    ] = None

    def __post_init__(self) -> None:
        self._graph = chosen(
            visible_couplings=self.visible_couplings, hidden_couplings=self.hidden_couplings
        )
        if self.stored:
            settled = chosen(model=self.model, hidden=self.hidden, mask=self.mask)
            refuse("is settled by the model in --from", **settled, **self._graph)
        else:
            refuse("needs a model in --from", add_layer=self.add_layers)
        if self.model != "bm":
            refuse("is for --model bm", **self._graph, mask=self.mask)
        if self.model != "auto":
            refuse("is for --model auto", effort=self.effort)
        flag, text = ("--add-layer", self.add_layers) if self.stored else ("--hidden", self.hidden)
        sizes = [] if text is None else text.split(",")
        if not all(size.strip().isdecimal() for size in sizes):
            raise ValueError(
                f"{flag} must be numbers of units, as in 500 or 500,1000, not {text!r}."
            )
        self._sizes = list(map(int, sizes))
        if not sizes and (self.stored or self.model == "bm"):
            refuse("needs new hidden units", hidden_kind=self.hidden_kind)

    def new(self, visible: Any, reading: Reading) -> Any:
        family = self.model or "rbm"
        depth = {"bm": 0, "rbm": 1, "auto": 1}.get(family, 2)
        if len(self._sizes) > 1 and depth < 2:
            raise ValueError(
                f"--hidden lists {len(self._sizes)} layers, but --model {family} has one. "
                "Give one size, or --model dbm or dbn."
            )
        usual = min(500, max(16, 2 * sum(units.n for units in visible)))
        hidden = self._layers(self._sizes or [usual] * depth)
        if depth == 2:
            return (hm.DBM if family == "dbm" else hm.DBN)(visible, hidden)
        if family != "bm":
            return hm.RBM(visible, *hidden)
        mask: Any = self.mask and hm.read_table(self.mask, **vars(reading))
        mask = _ordered(mask, list(hm.RBM(visible, 0).columns or ()))
        with naming(mask=self.mask):
            return hm.BM(visible, *hidden, **self._graph, mask=mask)

    def grown(self, path: Path) -> Any:
        """Return a stored model, with the layers that were asked for on top."""
        model, layers = load_model(path), self._layers(self._sizes)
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

    def _layers(self, sizes: list[int]) -> list[Any]:
        kinds = (self.hidden_kind or "binary").lower().replace(" ", "").split(",")
        if len(kinds) not in (1, len(sizes)):
            raise ValueError(
                f"--hidden-kind lists {len(kinds)} kinds for {len(sizes)} hidden "
                f"layer{'s' * (len(sizes) != 1)}. Give one for all, or one for each."
            )
        parts = {word: f"{word.upper()} in --hidden-kind" for word in ("states", "trials")}
        with naming(kind="--hidden-kind", **parts):
            return list(map(hm.units_named, kinds * len(sizes), sizes))


def _ordered(table: Any, names: list[str]) -> Any:
    """Return a graph, in the order of the data's columns if it has their names."""
    own = list(getattr(table, "columns", ()))
    if not (names and own and len(own) == len(table)):
        return table
    if absent := [name for name in names if name not in own]:
        raise ValueError(f"--mask has no column {absent[0]!r}. Give it the data's names, or none.")
    order = [*names, *(name for name in own if name not in set(names))]
    return (table if set(table.index) == set(own) else table.set_axis(own)).loc[order, order]
