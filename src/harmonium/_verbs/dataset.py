"""``hm.Dataset``."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harmonium._data.batches import in_proportion
from harmonium._data.columns.labels import quantities
from harmonium._data.rows import Rows
from harmonium._data.shares import Share, counting_from
from harmonium._data.sites import ranges, sites_in
from harmonium._data.split import held_out, taken
from harmonium._data.table import names_of, stacked
from harmonium._data.target_sequence import target_of
from harmonium._data.units_for import KINDS, shared_units
from harmonium._distributed.ranks import ALONE, together
from harmonium._errors import refusal, say, term
from harmonium._io.alignments import read_sequence
from harmonium._io.formats import FilePath, source_of
from harmonium._io.named_columns import labels_in, matches, place, titles
from harmonium._io.reading import columns_for, is_table, read_column, read_share
from harmonium._models.base import Model
from harmonium._verbs.sequence_weights import sequence_weights as by_identity

_IDENTITY = 0.8
_LONG = 1000  # rows for each column


class Dataset:
    """The rows of a file, made ready for a model as the command line does.

    Parameters
    ----------
    path : path
    model : RBM, BM, DBM, DBN or Predictor, optional
        Whose columns to take. Without one, they are those that `units_for` keeps.
    kinds : dict, optional
        Of some columns or sites, as for `units_for`. The key None stands for all the others.
    ignore : names of columns or sites
    weights, groups, labels : a column's name, or a file with a value for each row, optional
        Such a column is not modelled.
    holdout, seed : optional
        The share of the rows to set aside, as `split` does with ``groups``. The seed is 0.
    sequence_weights, identity : optional
        Whether an alignment without ``weights`` gets its `sequence_weights`. By default it does.
    target : str, optional
        The sequence that numbers the sites. By default the model's, or else the first.
    shared : bool
        In a process group, let each rank read only its share of a .npy or Parquet file. Every rank
        must make the call, and the rows then serve only `fit` and `log_likelihood`.
    **reading
        As for `read_table`.

    Attributes
    ----------
    X, valid
        The rows, and any that were held out. Those are repeated to match their weights.
    units : list of units
        As from `units_for`.
    weights, groups : a value for each row of ``X``, or None
    identity : float or None
        That by which the sequences are weighted.
    sites, notes
        An alignment's sites, as a model has them, and what was dropped from it.

    Examples
    --------
    >>> import harmonium as hm, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "pets.csv")
    ...     _ = path.write_text("pet,homes\\ncat,30\\ndog,45\\n")
    ...     data = hm.Dataset(path, weights="homes")
    >>> history = hm.fit(hm.RBM(data.units, 2), data.X, sample_weight=data.weights, steps=5)
    >>> print(data.units)
    pet    binary: 'cat', 'dog'
    homes  left out (as asked)
    """

    def __init__(
        self,
        path: FilePath,
        model: Model | None = None,
        *,
        kinds: Mapping[str | None, str] | None = None,
        ignore: Sequence[str] | None = None,
        weights: FilePath | None = None,
        groups: FilePath | None = None,
        labels: FilePath | None = None,
        holdout: float | None = None,
        seed: int | None = None,
        sequence_weights: bool | None = None,
        identity: float | None = None,
        target: str | None = None,
        shared: bool = False,
        **reading: Any,
    ) -> None:
        self._path, self._model, self._reading = path, model, reading
        self.valid: Any = None
        with together("hm.Dataset") if shared else nullcontext(ALONE) as ranks:
            self.X, self._ranks, form = read_share(path, model, ranks, **reading)
            self.identity = self._identity(form, weights, sequence_weights, identity, target)
            self._lengths = self._ranks.gathered(self.X.shape[0])
            self._number_sites(target)
            names = [ignore] if isinstance(ignore, str) else ignore or ()
            self._aside = [self._place(name, "ignore") for name in names]
            self.groups = self._column(groups, "groups")
            self._labels = self._column(labels, "labels")
            if weights is not None:
                self.weights = _weights(self._column(weights, "weights"), weights)
            self._schema = model.schema if model else self._choose_units(kinds or {})
            self.X = columns_for(self._schema, self._without_aside(), path)
            if holdout is not None:
                self._hold_out(holdout, seed or 0)
            self.X = self._offered(self.X)

    @cached_property
    def units(self) -> Any:
        return self._model and self._model.visible_units

    @cached_property
    def weights(self) -> Any:
        return None if self.identity is None else by_identity(self.X, self.identity)

    def labelled(self, task: str = "auto", like: Any = None) -> tuple[Any, Any, NDArray[np.bool_]]:
        """Return ``X`` and ``y`` for `fine_tune`, and which rows have a label and so are in them.

        Words are spelled ``like`` those of another ``y``, or a network's ``classes``.
        """
        if self._labels is None or self.valid is not None:
            raise refusal(say("This needs a dataset with {labels}, and without {holdout}."))
        y, known = labels_in(self._labels, task, like)
        if not known.any():
            raise refusal(say("{labels} holds no labels."), "Give some rows one.")
        return self.X if known.all() else taken(self.X, known.nonzero()[0]), y, known

    def by_row(self, values: Any, columns: Sequence[str]) -> Any:
        """Return results for the rows of ``X``. If it is a frame, so are they, with its index."""
        own = self.X.table if isinstance(self.X, Share) else self.X
        if not isinstance(own, pd.DataFrame):
            return values
        first, *rest = indices = self._ranks.gathered(own.index)
        numbered = rest and all(isinstance(index, pd.RangeIndex) for index in indices)
        return pd.DataFrame(values, None if numbered else first.append(rest), list(columns))

    def _identity(self, form: str, weights: Any, wanted: Any, identity: Any, target: Any) -> Any:
        unused = {"identity": identity, "sequence_weights": wanted or None}
        if form != "alignment":
            unused |= {"alphabet": self._reading.get("alphabet"), "target": target}
            reason = say("is for an alignment")
        elif weights is not None:
            reason = say("has no effect beside {weights}")
        elif wanted is False:
            reason = "has no effect beside " + term("sequence_weights", False)
        else:
            return _IDENTITY if identity is None else identity
        for name in (name for name, value in unused.items() if value is not None):
            raise refusal(say("{} {}.", term(name), reason), "Leave it out.")
        return None

    def _number_sites(self, name: str | None) -> None:
        stored = self._model.schema.target if self._model else None
        target = stored if name is None else read_sequence(source_of(self._path)[0], name)
        if target and target_of(self.X):
            self.X.attrs["target"] = asdict(target)
        self.sites, self.notes = sites_in(self.X), {}
        if self.sites and (target := self.sites.target):
            each = zip(target.numbers, target.aligned, strict=True)
            lost = ranges(number for number, sign in each if sign.islower() and number is not None)
            self.notes = {
                "Target": self.sites.summary(),
                "Dropped": self.X.attrs.get("dropped") or None,
                "No site for": f"the target's residues {lost}" if lost else None,
            }

    def _place(self, name: str, argument: str) -> int:
        if hasattr(self.X, "toarray") and argument != "kinds":
            problem = f"{self._path} is a sparse matrix, so "
            raise refusal(problem + term(argument) + " cannot pick a column of it.")
        return place(str(name), titles(self.X), argument, self._path, self.sites)

    def _column(self, source: FilePath | None, argument: str) -> Any:
        """Return a value for each row of the whole file."""
        if source is None:
            return None
        file = source_of(source)[0]
        if is_table(file) or file.is_file():
            return read_column(source, sum(self._lengths), **self._reading)
        name, own = os.fspath(source), self._model and self._model.columns
        if argument == "labels" and matches(name, list(own or ())):
            raise refusal(
                say("{labels} {} is one of the model's own columns, so the network ", name)
                + "would be given the answer.",
                say("Train the model with {}.", term("ignore", name)),
            )
        self._aside.append(self._place(name, argument))
        cells = pd.DataFrame(self.X, copy=False).iloc[:, self._aside[-1]]
        return stacked(self._ranks.gathered(cells))

    def _choose_units(self, kinds: Mapping[str | None, str]) -> Any:
        for kind in {*kinds.values()} - {*KINDS}:
            known = f"The kinds are {', '.join(KINDS)}."
            raise refusal(say("{kinds} cannot be {}.", repr(kind)), known)
        names = titles(self.X)
        asked = dict.fromkeys(names, kinds[None]) if None in kinds else {}
        asked |= {names[j]: "ignore" for j in self._aside}
        asked |= {names[self._place(x, "kinds")]: y for x, y in kinds.items() if x is not None}
        if "ignore" in asked.values() and isinstance(self.X, np.ndarray):
            self.X = pd.DataFrame(self.X, copy=False)
        self._aside = []  # as the units know which columns are theirs
        units = self.units = shared_units(self.X, asked, self._ranks)
        if self.sites:
            labels = dict(zip(names, self.sites.labels, strict=True))
            units.readings = [(labels[name], reading) for name, reading in units.readings]
            units.left_out = {labels[name]: reason for name, reason in units.left_out.items()}
        return units.schema

    def _without_aside(self) -> Any:
        """Return the table. A model that has no names takes all columns that are not aside."""
        if not self._aside:
            return self.X
        names, own = titles(self.X), {*(self._schema.names or ())}
        if own and (names_of(self.X) or own <= {*names}):
            if both := {names[j] for j in self._aside} & own:
                raise refusal(f"{min(both)!r} is one of the model's columns, so it must stay in.")
            return self.X
        rest = pd.DataFrame(self.X, copy=False).iloc[:, np.delete(range(len(names)), self._aside)]
        return rest if names_of(self.X) else rest.set_axis(pd.RangeIndex(rest.shape[1]), axis=1)

    def _hold_out(self, share: float, seed: int) -> None:
        start, stop = (sum(self._lengths[: self._ranks.rank + end]) for end in (0, 1))
        with counting_from(start):  # while a bad cell has the row that it has in the file
            Rows(self.X, self._schema, fractions=True, missing=True)
        chosen = held_out(sum(self._lengths), share, self.groups, seed)
        kept, held = np.flatnonzero(~chosen), np.flatnonzero(chosen)
        if self.groups is not None:
            if self.groups.is_unique:
                alike = say("No two rows are of the same {groups:group}, so it has no effect.")
                warnings.warn(alike, stacklevel=3)
            self.groups = self.groups.iloc[kept]
        weights = None
        if self.identity is not None:
            weights = by_identity(taken(self.X, held), self.identity)
        elif self.weights is not None:
            weights, self.weights = self.weights[held], self.weights[kept]
        if weights is not None and weights.any():
            held = held[in_proportion(weights / weights.max(), len(held))]
        own = (rows[(rows >= start) & (rows < stop)] - start for rows in (kept, held))
        self.X, valid = _divided(self.X, *own)
        self.valid = self._offered(valid)

    def _offered(self, table: Any) -> Any:
        return table if self._ranks.size == 1 else Share.of(table, self._ranks)


def _weights(cells: "pd.Series[Any]", source: FilePath) -> NDArray[Any]:
    weights = quantities(cells, where := say("{weights} {}", source))
    for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        raise refusal(where + f" has no weight of 0 or more in row {row + 1}.", "Write one there.")
    return weights


def _divided(X: Any, *parts: NDArray[np.intp]) -> list[Any]:
    """Return some parts of a table. A long frame is emptied, so that it is never held twice."""
    if not isinstance(X, pd.DataFrame) or len(X) < _LONG * X.shape[1]:
        return [taken(X, rows) for rows in parts]
    pieces: list[dict[Any, Any]] = [{} for _ in parts]
    for name in X.columns:
        cells = X.pop(name)
        for piece, rows in zip(pieces, parts, strict=True):
            piece[name] = cells.take(rows).reset_index(drop=True)
    return [pd.DataFrame(piece, copy=False) for piece in pieces]
