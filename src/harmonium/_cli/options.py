"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

READING = "Reading tables"

Model = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Data = Annotated[
    Path, Argument(metavar="DATA", help="One row for each case: .npy, .npz or delimited text.")
]
TableOutput = Annotated[
    Path,
    Option("--output", "-o", metavar="FILE", help=".csv, .tsv, .txt (or gzipped), .npy or .npz."),
]
Seed = Annotated[int | None, Option(min=0, metavar="N", help="Makes the result repeatable.")]
Backend = Annotated[
    Literal["auto", "numba", "torch"], Option(help="The CPU kernels, or plain PyTorch.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]

Key = Annotated[
    str | None,
    Option(metavar="NAME", help="The array to take from a .npz file.", rich_help_panel=READING),
]
Header = Annotated[
    bool | None,
    Option(
        "--header/--no-header",
        help="Whether text has a line of column names. By default that is detected.",
        rich_help_panel=READING,
    ),
]
Encoding = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="For text that is not UTF-8, such as cp1252 or utf-16.",
        rich_help_panel=READING,
    ),
]


def chosen(**options: Any) -> dict[str, Any]:
    """Return the options that were given, so that the defaults stay the library's own."""
    return {name: value for name, value in options.items() if value is not None}
