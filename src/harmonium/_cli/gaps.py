"""A table with missing cells, written back with nothing changed but those."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harmonium._cli import columns, files
from harmonium._files.compression import suffixes
from harmonium._files.tables import format_of, source_of, write_table


class Gaps:
    """``rows`` are a model's columns of a file, of which ``count`` cells are missing."""

    def __init__(self, model: Any, reader: files.Reader, path: Path, output: Path) -> None:
        self._output, self._format = output, format_of(output)
        alike = format_of(source_of(path)[0]) == self._format
        self._contents = reader.contents(path, model, original=alike)
        table = self._contents.table
        self.rows = files.columns_for(model, table, path)
        self._missing = np.unpackbits(
            model._rows(self.rows, missing=True).gaps(), axis=1, count=self.rows.shape[1]
        ).view(bool)
        self.count = int(self._missing.sum())
        self._places: Any = range(table.shape[1])
        if isinstance(self.rows, pd.DataFrame) and model.columns:
            titles = columns.titles(table)
            if {*model.columns} <= {*titles}:
                self._places = pd.Index(titles).get_indexer(pd.Index(model.columns))
        # Only .csv leaves the delimiter open; the others name theirs.
        own = suffixes(output)[0] in (".csv", suffixes(path)[0]) and self._contents.delimiter
        self._delimiter = None if suffixes(output)[0] == ".csv" and own in (" ", "\t") else own

    def write(self, tables: list[Any], whole_columns: bool) -> None:
        """Write completed ``rows``, one table below another."""
        if self._format == "array":  # without names, only the model's columns have a meaning
            frame = pd.concat(map(pd.DataFrame, tables))
            numeric = all(isinstance(x, np.dtype) and x.kind in "iuf" for x in frame.dtypes)
            write_table(self._output, files.compact(frame.to_numpy()) if numeric else frame)
            return
        frames = [self._merged(pd.DataFrame(table), whole_columns) for table in tables]
        frame = pd.concat(frames, ignore_index=isinstance(frames[0].index, pd.RangeIndex))
        write_table(self._output, frame, self._delimiter or None, self._contents.decimal)

    def _merged(self, filled: pd.DataFrame, whole_columns: bool) -> pd.DataFrame:
        original, table = self._contents.original, self._contents.table
        if hasattr(table, "toarray") or self._format == "alignment":
            return filled
        frame = pd.DataFrame(table if original is None else original).copy()
        for j in np.flatnonzero(self._missing.any(0)).tolist():
            cells, new = frame.iloc[:, self._places[j]], filled.iloc[:, j].array
            if cells.dtype == object and not whole_columns:
                new = np.where(self._missing[:, j], np.asarray(new, object), cells.to_numpy())
            frame.isetitem(self._places[j], new)
        if original is None and self._format == "parquet":  # gaps had made floats of whole numbers
            return frame.convert_dtypes()
        return frame
