"""The arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from typer import Argument, Option

import harmonium as hm
from harmonium._cli.console import swap_rates

SAMPLERS = {"gibbs": "Gibbs", "tempering": "ParallelTempering"}
SamplerName: TypeAlias = Literal[tuple(SAMPLERS)]  # type: ignore[valid-type]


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

Ignore = Annotated[
    list[str] | None,
    option("Leave out a column, such as an id. May be repeated.", metavar="COLUMN"),
]

Progress = Annotated[bool | None, option("By default a terminal shows a bar.")]
Resume = Annotated[bool, option("Go on with a run of this same command that stopped.", "--resume")]
Checkpoint = Annotated[
    Path | None, file("By default OUTPUT.checkpoint, which is removed when the run is over.")
]


@dataclass
class Reading:
    header: Annotated[
        bool | None,
        option(
            "Whether there is a row of column names. By default that is judged from the rows.",
            "--header/--no-header",
        ),
    ] = None
    encoding: Annotated[
        str | None, option("For text that is not UTF-8, such as cp1252 or utf-16.", metavar="NAME")
    ] = None
    sheet: Annotated[
        str | None, option("The sheet of an .xlsx file that has several.", metavar="NAME")
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None,
        option("The decimal mark, where a number such as 1,234 has two readings."),
    ] = None


@dataclass
class Weighting:
    weights: Annotated[
        str | None, option("The weight that each row has in training.", metavar="COLUMN|FILE")
    ] = None
    identity: Annotated[
        float | None,
        option("Sequences at least this alike share their weight: 0.8.", metavar="SHARE"),
    ] = None
    sequence_weights: Annotated[
        bool | None, option("Whether an alignment is weighted so. By default it is.")
    ] = None


@dataclass
class Chains:
    seed: Seed = None
    backend: Backend = "auto"
    device: Device = "cpu"
    sweeps: Annotated[
        int | None, count("How long chains run. By default pilot chains measure that.", least=0)
    ] = None
    sampler: Annotated[
        SamplerName | None, option("By default Gibbs, or tempering if Gibbs does not mix.")
    ] = None
    temperatures: Annotated[int | None, count("Temper with this many temperatures.", least=2)] = (
        None
    )

    @cached_property
    def settings(self) -> dict[str, Any]:
        sampler = sampler_for(self.sampler, self.temperatures)
        return chosen(seed=self.seed, backend=self.backend, sweeps=self.sweeps, sampler=sampler)

    @property
    def swap_rates(self) -> str | None:
        return swap_rates(self.settings.get("sampler"))


@dataclass
class JudgedChains(Chains):
    sampler: Annotated[SamplerName | None, option("The sampler to judge: gibbs.")] = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Return a command for Typer. A parameter that is a dataclass has an option for each field."""
    flat: list[inspect.Parameter] = []
    groups: dict[str, Any] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        own = [parameter]
        if is_dataclass(parameter.annotation):
            group = groups[name] = parameter.annotation
            own = [*inspect.signature(group).parameters.values()]  # type: ignore[arg-type]
        flat += [each.replace(kind=each.KEYWORD_ONLY) for each in own]

    @wraps(command)
    def flattened(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    flattened.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    flattened.__annotations__ = {each.name: each.annotation for each in flat}
    return flattened


def chosen(**options: Any) -> dict[str, Any]:
    """Return the options that were given, so that the defaults stay the library's own."""
    return {name: value for name, value in options.items() if value is not None}


def refuse(reason: str, **options: object) -> None:
    """Stop if one of these options was given, since it would have no effect."""
    for name in chosen(**options):
        raise ValueError(f"--{name.replace('_', '-')} {reason}. Leave it out.")


def sampler_for(name: str | None, temperatures: int | None) -> Any:
    if name in (None, "tempering"):
        return hm.ParallelTempering(temperatures) if name or temperatures else None
    refuse("is for --sampler tempering", temperatures=temperatures)
    return getattr(hm, SAMPLERS[name])()
