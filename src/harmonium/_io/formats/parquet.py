"""Parquet files, and folders of them."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from harmonium._data.table import distinct
from harmonium._io.columns import is_text
from harmonium._io.compression import creating
from harmonium._io.formats import Changes, Format, Source, register
from harmonium._io.grid import ROW_NAMES, Grid
from harmonium._io.limits import check_shape
from harmonium._io.numbers import format_numbers

_BLOCK_CELLS = 1 << 20


def _dataset(source: Source, unit: str = "us") -> Any:
    """Open a file or a folder. In nanoseconds, INT96 dates after 2262 would wrap around."""
    form = ds.ParquetFileFormat(coerce_int96_timestamp_unit=unit)
    if not source.path.is_dir():
        with source.open() as file:
            if isinstance(file, io.BytesIO):
                part = form.make_fragment(pa.py_buffer(file.getvalue()))
                return ds.FileSystemDataset([part], part.physical_schema, form)
    return ds.dataset(source.path, format=form, partitioning="hive")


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
    return ds.FileSystemDataset(files, *layout), span.start - firsts[0]


def read(source: Source) -> Grid:
    """Return the columns, to be read a few at a time. Each rank gets its share of the rows."""
    dataset, ranks = _dataset(source), source.ranks
    schema, rows = dataset.schema, dataset.count_rows()
    if not (schema.names and rows):
        raise ValueError("there are no rows. Give a file with one row for each case.")
    shared = rows >= ranks.size > 1
    own = ranks.share(rows) if shared else slice(0, rows)
    check_shape(own.stop - own.start, len(schema), 1)
    dataset, skipped = _covering(dataset, own) if shared else (dataset, 0)

    def load(names: list[str]) -> list[pa.ChunkedArray]:
        table = dataset.to_table({name: ds.field(name) for name in names}, use_threads=False)
        return list(table.slice(skipped, own.stop - own.start).columns)

    notes = schema.pandas_metadata or {}
    stored = [x for x in notes.get("index_columns", ()) if isinstance(x, str)]
    index = [x for x in schema.names if x in (*ROW_NAMES, *stored) and x not in source.names]
    index = index if len(index) < len(schema) else []
    places = [j for j, name in enumerate(schema.names) if name not in index]
    names, row_names = np.array(schema.names, object)[places].tolist(), None
    if index:
        levels = pa.table(load(index), index).to_pandas().set_index(index).index
        row_names = levels.set_names([None if x in ROW_NAMES else x for x in index])
    # pandas notes evenly spaced row names, and does not store them.
    for x in notes.get("index_columns", ()):
        if isinstance(x, dict) and len(span := np.arange(x["start"], x["stop"], x["step"])) == rows:
            row_names = span[own] if span[-1] != rows - 1 else None
    declared = {x["name"] for x in notes.get("columns", ()) if x["pandas_type"] == "categorical"}

    def columns(step: int = max(1, _BLOCK_CELLS // rows)) -> Iterator[pa.ChunkedArray]:
        for some in (names[start : start + step] for start in range(0, len(names), step)):
            yield from map(_plain, load(some), (name in declared for name in some))

    return Grid(names, columns(), row_names, places=places, shared=shared)


def _plain(column: pa.ChunkedArray, categorical: bool) -> pa.ChunkedArray:
    """Return a column without what is only a way to store it."""
    if pa.types.is_dictionary(column.type):
        if not (categorical or column.type.ordered):
            return _plain(column.cast(column.type.value_type), False)
        cells = column.to_pandas()
        labels = cells.cat.categories.to_series()
        kept = distinct(labels, "A column").observed().codes >= 0
        return pa.chunked_array([pa.array(cells.cat.set_categories(labels[kept]))])
    if pa.types.is_decimal(column.type):
        # Through text, which gives the nearest float, and leaves long codes their digits.
        digits = column.cast(pa.string())
        return digits.cast(pa.float64()) if column.type.scale else digits
    return column


def write(table: Any, path: Path) -> None:
    frame = pd.DataFrame(table, copy=False)
    frame = frame.set_axis(list(map(str, frame.columns)), axis=1)
    for name, cells in frame.items():
        mixed = cells.dtype == object and pd.api.types.infer_dtype(cells).startswith("mixed")
        if mixed and any(isinstance(cell, str) for cell in cells):  # a column has one type
            frame[name] = cells.map(str, na_action="ignore")
    with creating(path) as file:
        pq.write_table(pa.Table.from_pandas(frame), file)


def edit(source: Source, grid: Grid, copies: Sequence[Changes], path: Path) -> int:
    """Keep the types, the metadata, the codecs and the size of the row groups."""
    dataset = _dataset(source)
    table, facts = dataset.to_table(), next(dataset.get_fragments()).metadata
    int96 = [x.path for x in facts.schema if x.physical_type == "INT96"]
    for name in {*int96} & {*table.column_names}:
        years = pc.year(table[name]).drop_null().to_numpy()
        if ((years > 1677) & (years < 2262)).all():  # so that no digit is lost
            exact = _dataset(source, "ns").to_table([name])
            table = table.set_column(table.column_names.index(name), exact.field(0), exact[0])
    tables = [_edited(table, grid, changes) for changes in copies]
    options: dict[str, Any] = {"use_deprecated_int96_timestamps": bool(int96)}
    if facts.num_row_groups and (group := facts.row_group(0)).num_rows:
        chunks = map(group.column, range(group.num_columns))
        codecs = {x.path_in_schema: x.compression.replace("UNCOMPRESSED", "NONE") for x in chunks}
        options |= {"compression": codecs, "row_group_size": group.num_rows}
    with creating(path) as file:
        pq.write_table(pa.concat_tables(tables, promote_options="permissive"), file, **options)
    return 0


def _edited(table: pa.Table, grid: Grid, changes: Changes) -> pa.Table:
    columns, fields, notes = table.columns, list(table.schema), table.schema.pandas_metadata
    metadata = table.schema.metadata
    for j, new in ((grid.places[j], new) for j, new in changes.items()):
        columns[j] = _replaced(columns[j].combine_chunks(), new, grid.decimal)
        if columns[j].type != fields[j].type:
            fields[j] = fields[j].with_type(columns[j].type)
            if notes:  # or pandas would turn it back
                name = fields[j].name
                notes["columns"] = [x for x in notes["columns"] if x["field_name"] != name]
                metadata[b"pandas"] = json.dumps(notes)
    return pa.table(columns, schema=pa.schema(fields, metadata))


def _replaced(column: pa.Array, new: "pd.Series[Any]", decimal: str) -> pa.Array:
    """Return a column with new cells: in its own type, unless that cannot hold them."""
    kind, cells = column.type, new.infer_objects().to_numpy()
    probabilities = column.null_count < len(column) == len(new) and cells.dtype.kind == "f"
    if probabilities or pa.types.is_null(kind):
        return pa.array(cells)
    if pa.types.is_dictionary(kind):
        plain = _replaced(column.dictionary_decode(), new, decimal)
        labels = pa.concat_arrays([column.dictionary.cast(plain.type), plain.drop_null()]).unique()
        codes = pc.index_in(plain, labels)
        with suppress(pa.ArrowInvalid):
            codes = codes.cast(kind.index_type)
        return pa.DictionaryArray.from_arrays(codes, labels, ordered=kind.ordered)
    if is_text(kind):
        cells = format_numbers(cells, decimal).astype(str)
    elif cells.dtype.kind == "f" and pa.types.is_decimal(kind):
        cells = np.char.mod(f"%.{kind.scale}f", cells)
    elif cells.dtype.kind == "f" and pa.types.is_integer(kind):
        cells = np.rint(cells).astype(np.int64)
    fresh = pa.array(cells)
    try:
        fresh = fresh.cast(kind)
    except pa.ArrowInvalid:
        wider = pa.float64() if pa.types.is_decimal(kind) else fresh.type
        column, fresh = column.cast(wider), fresh.cast(wider)
    order = np.arange(len(column))
    order[new.index] = len(column) + np.arange(len(new))
    return pa.concat_arrays([column, fresh]).take(order)


register(Format("Parquet", (".parquet", ".pq", ".parq"), rb"PAR1\x15", read, write, edit=edit))
