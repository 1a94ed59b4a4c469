"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import harmonium as hm


def option(help: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=help, **settings)


def count(help: str, *names: str, least: int = 1) -> Any:
    return option(help, *names, metavar="N", min=least)


def file(help: str, *names: str) -> Any:
    return option(help, *names, metavar="FILE")


Model = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Data = Annotated[
    Path,
    Argument(metavar="DATA", help="Text, .parquet, .xlsx, .npy, .npz or an alignment."),
]
TableOutput = Annotated[
    Path, file(".csv, .tsv, .txt (or compressed), .parquet, .xlsx, .npy or .npz.", "--output", "-o")
]
RowsOutput = Annotated[
    Path,
    file(
        ".csv, .tsv, .txt (or compressed), .parquet, .xlsx, .npy, .npz or .fasta.", "--output", "-o"
    ),
]
Seed = Annotated[int | None, count("Makes the result repeatable.", least=0)]
Backend = Annotated[
    Literal["auto", "numba", "torch", "triton"],
    option("The CPU kernels, plain PyTorch, or the GPU kernels."),
]
Device = Annotated[
    str, option("cpu, cuda, cuda:N, mps, or auto for the best that there is.", metavar="NAME")
]
Json = Annotated[bool, option("Print one JSON object.", "--json")]

Header = Annotated[
    bool | None,
    option(
        "Whether there is a row of column names. By default that is judged from the rows.",
        "--header/--no-header",
    ),
]
Encoding = Annotated[
    str | None,
    option("For text that is not UTF-8, such as cp1252 or utf-16.", metavar="NAME"),
]
Sheet = Annotated[
    str | None, option("The sheet of an .xlsx file that has several.", metavar="NAME")
]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    option("The decimal mark, where a number such as 1,234 has two readings."),
]
Ignore = Annotated[
    list[str] | None,
    option("Leave out a column, such as an id. May be repeated.", metavar="COLUMN"),
]

Weights = Annotated[
    str | None, option("The weight that each row has in training.", metavar="COLUMN|FILE")
]
Identity = Annotated[
    float | None, option("Sequences at least this alike share their weight: 0.8.", metavar="SHARE")
]
SequenceWeights = Annotated[
    bool | None, option("Whether an alignment is weighted so. By default it is.")
]

Progress = Annotated[bool | None, option("By default a terminal shows a bar.")]
Resume = Annotated[bool, option("Go on with a run of this same command that stopped.", "--resume")]
Checkpoint = Annotated[
    Path | None, file("By default OUTPUT.checkpoint, which is removed when the run is over.")
]

Sweeps = Annotated[
    int | None,
    count("How long chains run. By default pilot chains measure that.", least=0),
]
Sampler = Annotated[
    Literal["gibbs", "tempering"] | None,
    option("By default Gibbs, or tempering if Gibbs does not mix."),
]
Temperatures = Annotated[int | None, count("Temper with this many temperatures.", least=2)]


def chosen(**options: Any) -> dict[str, Any]:
    """Return the options that were given, so that the defaults stay the library's own."""
    return {name: value for name, value in options.items() if value is not None}


def refuse(reason: str, **options: object) -> None:
    """Stop if one of these options was given, since it would have no effect."""
    for name in chosen(**options):
        raise ValueError(f"--{name.replace('_', '-')} {reason}. Leave it out.")


def sampler_for(
    name: str | None, temperatures: int | None
) -> "hm.Gibbs | hm.ParallelTempering | None":
    if name == "gibbs":
        refuse("is for --sampler tempering", temperatures=temperatures)
        return hm.Gibbs()
    return hm.ParallelTempering(temperatures) if name or temperatures else None
