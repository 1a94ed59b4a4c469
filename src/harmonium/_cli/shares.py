"""A table file under ``torchrun``: each rank reads a share of it, if its format allows that."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harmonium._cli.files import Reader
from harmonium._data.shares import Share
from harmonium._data.table import stacked
from harmonium._distributed.ranks import ALONE, Ranks, present
from harmonium._io import reading
from harmonium._io.reading import columns_for


@dataclass(frozen=True)
class Part:
    """The rows of a file that this rank has read. If it has read all, it is alone with them."""

    ranks: Ranks
    span: slice
    rows: int  # of the whole file

    def whole(self, cells: "pd.Series[Any]") -> "pd.Series[Any]":
        """Return the column of which these cells are this rank's."""
        return stacked(self.ranks.gathered(cells))

    def own(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return where those of some rows lie that this rank has."""
        start, stop, _ = self.span.indices(self.rows)
        return np.compress((rows >= start) & (rows < stop), rows - start)

    def offered(self, table: Any) -> Any:
        """Return some of this rank's rows, as the verbs take them."""
        return table if self.ranks.size == 1 else Share.of(table, self.ranks)


def read(reader: Reader, path: Path, model: Any, alphabet: str | None = None) -> tuple[Any, Part]:
    ranks = present()
    found = reading.read(
        reading.source_for(path, model, **asdict(reader), alphabet=alphabet, ranks=ranks)
    )
    table, ranks = found.table, ranks if found.grid.shared else ALONE
    frames, marks = zip(
        *ranks.gathered((isinstance(table, pd.DataFrame), found.grid.decimal)), strict=True
    )
    if len({*marks}) > 1:
        raise ValueError(f"Only some rows of {path} have decimal commas. Give --decimal comma.")
    if any(frames) and isinstance(table, np.ndarray):
        table = pd.DataFrame(table, copy=False)
    share = Share.of(table, ranks)
    return table, Part(ranks, share.span, share.shape[0])


def rows(reader: Reader, path: Path | None, model: Any) -> Any:
    """Return a model's columns of a table, as the verbs take them."""
    if path is None:
        return None
    table, part = read(reader, path, model)
    return part.offered(columns_for(model, table, path))


def outline(X: Any) -> Any:
    """Return what names the rows of a table as it does, if it is shared: a frame of no columns."""
    if not (isinstance(X, Share) and isinstance(X.table, pd.DataFrame)):
        return X
    first, *rest = indices = present().gathered(X.table.index)
    numbered = all(isinstance(index, pd.RangeIndex) for index in indices)
    return pd.DataFrame(index=pd.RangeIndex(X.shape[0]) if numbered else first.append(rest))
