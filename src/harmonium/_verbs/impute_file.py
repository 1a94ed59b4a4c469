"""``hm.impute_file``."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from harmonium._data.columns.spelling import answers_beside, is_missing
from harmonium._data.table import some
from harmonium._io.atomic import check_writable
from harmonium._io.compression import suffixes
from harmonium._io.formats import Changes, FilePath, Format, by_name
from harmonium._io.numbers import narrowed
from harmonium._io.reading import Contents, columns_for, read, source_for
from harmonium._io.writing import check_table_output, headed, write_table
from harmonium._models.base import Model
from harmonium._verbs.impute import impute


def impute_file(
    model: Model,
    source: FilePath,
    path: FilePath,
    *,
    header: bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    **settings: Any,
) -> int:
    """Write a copy of a file in which the missing cells are filled in, and nothing else changes.

    If both names have one format, a workbook keeps its formulas, formats and other sheets, a
    Parquet file its types and metadata, and text every other byte. A warning names the missing
    cells that are left: those of columns that the model lacks, and those that hold a formula.

    Parameters
    ----------
    model : RBM, BM or DBM
    source : path
        Any file that `read_table` reads.
    path : path
        The file to write, which may be ``source`` itself.
    header, encoding, sheet, decimal
        As for `read_table`.
    **settings
        Those of `impute`. With ``output="draws"``, the tables are written one below another.

    Returns
    -------
    int
        How many cells were filled in, in each table.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import harmonium as hm
    >>> twins = hm.BM.from_parameters(R=[[0, 8], [0, 0]], b=[-4, -4])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "twins.csv")
    ...     _ = path.write_text("# 2024\\nann; bea\\n1; ?\\n0; 0\\n")
    ...     hm.impute_file(twins, path, path, seed=0), path.read_text()
    (1, '# 2024\\nann; bea\\n1; 1\\n0; 0\\n')
    """
    check_writable(path := Path(path))
    found = read(source_for(source, model, header, encoding, sheet, decimal))
    table, form = _frame(found.table), _output_format(found, path, model)
    rows = columns_for(model.schema, found.table, found.source.path)
    places = np.arange(table.shape[1])
    if isinstance(rows, pd.DataFrame) and not isinstance(rows.columns, pd.RangeIndex):
        places = table.columns.map(str).get_indexer(rows.columns)
    results = impute(model, rows, **settings)
    results = list(map(_frame, results if isinstance(results, list) else [results]))

    before = table.iloc[:, places]
    filled = [_filled(before, after) for after in results]
    count = int(filled[0].sum())
    if settings.get("output") == "probability":  # which replaces whole columns
        filled = [np.broadcast_to(mask.any(0), mask.shape) for mask in filled]
    copies = [_changes(after, mask, places) for after, mask in zip(results, filled, strict=True)]

    formulas = None
    if form is found.format and form.edit:
        formulas = form.edit(found.source, found.grid, copies, path)
    if formulas is None:
        # Where names are lost, only the model's columns have a meaning.
        whole = form.named_columns or not found.format.named_columns
        frames = [_merged(table, x, places, [*copies[0]]) if whole else x for x in results]
        if found.format.name == "alignment" != form.name:
            frames = [headed(frame, model) for frame in frames]
        _write(frames, found, form, path)
    elif formulas:
        warnings.warn(
            f"{found.source.path}: {formulas:,} of the cells to fill hold a formula, which was "
            "kept. Clear such a cell to have it filled in.",
            stacklevel=2,
        )
    _report_the_rest(table.drop(columns=table.columns[places]), found.source.path)
    return max(0, count - (formulas or 0))


def _output_format(found: Contents, path: Path, model: Any) -> Format:
    alike = suffixes(path)[0] == suffixes(found.source.path)[0]
    if alike and found.format.edit and by_name(path) in (None, found.format):
        return found.format  # also under a name that no new table gets, such as .hapt or .xlsm
    return check_table_output(path, (found.table.shape[0], model.layers[0].n), model)


def _frame(table: Any) -> pd.DataFrame:
    return pd.DataFrame(table.toarray() if sparse.issparse(table) else table, copy=False)


def _missing(frame: pd.DataFrame, among_words: bool) -> NDArray[np.bool_]:
    """Return which cells are missing. ``among_words``, "None" is a label beside other words."""
    missing = frame.isna().to_numpy(copy=True)
    for j in np.flatnonzero([dtype.kind == "O" for dtype in frame.dtypes]).tolist():
        cells = frame.iloc[:, j].to_numpy(object)
        texts = {cell for cell in cells if isinstance(cell, str)}
        answers = answers_beside(texts) if among_words else ()
        marks = {text for text in texts if is_missing(text, answers)}
        missing[:, j] |= [isinstance(cell, str) and cell in marks for cell in cells]
    return missing


def _filled(before: pd.DataFrame, after: pd.DataFrame) -> NDArray[np.bool_]:
    """Return which cells were missing and have changed. A label that was never seen has not."""
    filled = _missing(before, among_words=False) & after.notna().to_numpy()
    for j in np.flatnonzero((marked := filled & before.notna().to_numpy()).any(0)).tolist():
        old, new = (x.iloc[:, j].to_numpy(object)[marked[:, j]] for x in (before, after))
        filled[marked[:, j], j] = old != new
    return np.asarray(filled)


def _changes(after: pd.DataFrame, mask: NDArray[np.bool_], places: NDArray[Any]) -> Changes:
    changes = {}
    for j in np.flatnonzero(mask.any(0)).tolist():
        rows = np.flatnonzero(mask[:, j] & after.iloc[:, j].notna())
        changes[int(places[j])] = pd.Series(np.asarray(after.iloc[rows, j]), rows)
    return changes


def _merged(
    table: pd.DataFrame, after: pd.DataFrame, places: NDArray[Any], changed: list[int]
) -> pd.DataFrame:
    merged = table.copy()
    for j in np.flatnonzero(np.isin(places, changed)).tolist():
        merged.isetitem(places[j], after.iloc[:, j].array)
    return merged


def _write(frames: list[pd.DataFrame], found: Contents, form: Format, path: Path) -> None:
    frame = pd.concat(frames, ignore_index=isinstance(frames[0].index, pd.RangeIndex))
    table: Any = frame
    if form.named_columns:
        # Missing cells had made floats of whole numbers.
        table = frame.convert_dtypes() if form.name == "Parquet" else frame
    elif all(isinstance(x, np.dtype) and x.kind in "iuf" for x in frame.dtypes):
        table = frame.to_numpy(None if isinstance(found.table, pd.DataFrame) else found.table.dtype)
        table = narrowed(table) if found.format.named_columns else table
        table = sparse.csr_array(table) if sparse.issparse(found.table) else table
    write_table(table, path)


def _report_the_rest(others: pd.DataFrame, path: Path) -> None:
    counts = _missing(others, among_words=True).sum(0) if others.size else np.zeros(0, int)
    if total := int(counts.sum()):
        names = others.columns[counts > 0].tolist()
        warnings.warn(
            f"{path}: {total:,} missing cell{'s were' if total > 1 else ' was'} left, since the "
            f"model has no column{'s' * (len(names) > 1)} {some(names)}.",
            stacklevel=3,
        )
