"""Matrix Market files."""

import io
from pathlib import Path
from typing import Any

import scipy.io
from scipy import sparse

from harmonium._io.compression import creating
from harmonium._io.formats import Format, Source, Table, register
from harmonium._io.formats.arrays import as_sparse, checked
from harmonium._io.limits import check_shape


def read(source: Source) -> Table:
    with source.open() as file:
        content = file.read()
    rows, columns, entries, *_ = scipy.io.mminfo(io.BytesIO(content))
    check_shape(rows, columns, 8 * (rows + entries) / max(1, rows * columns))
    matrix = checked(scipy.io.mmread(io.BytesIO(content)))
    return sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix


def write(table: Any, path: Path) -> None:
    content = io.BytesIO()  # SciPy's writer does not pass on the errors of a file
    scipy.io.mmwrite(content, as_sparse(table, path))
    with creating(path) as file:
        file.write(content.getbuffer())


register(Format("Matrix Market", (".mtx",), rb"%%MatrixMarket", read, write, named_columns=False))
