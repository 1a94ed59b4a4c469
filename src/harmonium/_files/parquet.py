"""Parquet files, in and out."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from harmonium._files.grid import ROW_NAMES, Grid
from harmonium._ranks import ALONE, Ranks

_BLOCK_CELLS = 1 << 20


def _covering(dataset: Any, span: slice) -> tuple[Any, int]:
    """Return the row groups that hold a run of rows, and how many rows come before it in them."""
    files, firsts, at = [], [], 0
    for file in dataset.get_fragments():
        wanted = []
        for group in file.row_groups:
            if span.start < at + group.num_rows and at < span.stop:
                wanted.append(group.id)
                firsts.append(at)
            at += group.num_rows
        files += [file.subset(row_group_ids=wanted)] if wanted else []
    layout = dataset.schema, dataset.format, dataset.filesystem
    return pyarrow.dataset.FileSystemDataset(files, *layout), span.start - firsts[0]


def read_parquet(path: Path, ranks: Ranks = ALONE) -> Grid:
    """Return the columns of a file, or of a folder of them, to be read a few at a time.

    Each of several ranks gets its share of the rows, if there are enough for all.
    """
    path.stat()  # Arrow's own error would not say what is wrong
    dataset = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
    names, rows = dataset.schema.names, dataset.count_rows()
    if not (names and rows):
        raise ValueError("there are no rows. Give a file with one row for each case.")
    index = [name for name in names if name in ROW_NAMES][: len(names) > 1]
    names = index + [name for name in names if name not in index]
    # pandas notes evenly spaced row names, and does not store them.
    notes = (dataset.schema.pandas_metadata or {}).get("index_columns", ())
    spans = [np.arange(x["start"], x["stop"], x["step"]) for x in notes if isinstance(x, dict)]
    shared = rows >= ranks.size > 1
    own = ranks.share(rows) if shared else slice(0, rows)
    dataset, skipped = _covering(dataset, own) if shared else (dataset, 0)
    spaced = [pa.chunked_array([x[own]]) for x in spans if len(x) == rows and x[-1] != rows - 1]
    step = max(1, _BLOCK_CELLS // rows)

    def columns() -> Iterator[pa.ChunkedArray]:
        yield from spaced
        for start in range(0, len(names), step):
            fields = {name: pyarrow.dataset.field(name) for name in names[start : start + step]}
            table = dataset.to_table(fields, use_threads=False)
            yield from table.slice(skipped, own.stop - own.start).columns

    return Grid([""] * len(index + spaced) + names[len(index) :], columns(), shared=shared)


def write_parquet(file: IO[bytes], frame: pd.DataFrame) -> None:
    frame = frame.set_axis(list(map(str, frame.columns)), axis=1)
    for name, cells in frame.items():
        mixed = cells.dtype == object and pd.api.types.infer_dtype(cells).startswith("mixed")
        if mixed and any(isinstance(cell, str) for cell in cells):  # a column has one type
            frame[name] = cells.map(str, na_action="ignore")
    frame.to_parquet(file)
