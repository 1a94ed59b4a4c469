"""``hm.check_output``."""

import os
from pathlib import Path
from typing import NamedTuple

from harmonium._distributed.ranks import present
from harmonium._errors import one_of
from harmonium._io.atomic import check_writable
from harmonium._io.compression import suffixes
from harmonium._io.formats import FilePath, by_name, source_of
from harmonium._io.reading import is_table
from harmonium._io.writing import check_table_output
from harmonium._models.base import Model


class Output(NamedTuple):
    keeps_names: bool
    written_here: bool


def check_output(
    path: FilePath, *inputs: FilePath | None, holds: str | tuple[Model, int] = "table"
) -> Output:
    """Refuse, before any long work, a file that cannot be written or is one of the ``inputs``.

    Parameters
    ----------
    holds : {"table", "arrays", "model", "anything"}, or a model and a number of its rows

    Returns
    -------
    named tuple
        ``keeps_names``: whether the format has a place for names and words. ``written_here``:
        false on the ranks that the command line keeps from writing, where nothing is checked.

    Examples
    --------
    >>> import harmonium as hm
    >>> hm.check_output("rows.csv", "rows.csv")
    Traceback (most recent call last):
    ValueError: Writing rows.csv would replace rows.csv. Choose another name.
    """
    form = by_name(path := Path(path))
    output = Output(not form or form.named_columns, present().rank == 0)
    if not output.written_here:
        return output
    for other in (source_of(name)[0] for name in inputs if name is not None):
        # Path.exists would raise for text too long to be the name of a file.
        both = path.exists() and os.path.exists(other)  # noqa: PTH110
        if path.samefile(other) if both else os.path.realpath(path) == os.path.realpath(other):
            raise ValueError(f"Writing {path} would replace {other}. Choose another name.")
    if isinstance(holds, tuple):
        check_table_output(path, (holds[1], holds[0].layers[0].n), holds[0])
        return output
    one_of("holds", holds, ("table", "arrays", "model", "anything"))
    if holds == "arrays" and suffixes(path)[0] != ".npz":
        raise ValueError(f"{path} is to hold several arrays. End its name in .npz.")
    if holds == "table" and check_table_output(path).name == "alignment":
        raise ValueError(
            f"{path} is the name of an alignment, but this is a table. End it in .csv."
        )
    check_writable(path)
    if holds == "model" and is_table(path):
        raise ValueError(f"{path} is the name of a table. End a model's name in .safetensors.")
    return output
