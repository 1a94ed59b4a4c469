"""The command line. Its modules import nothing heavy until a command runs, so help is instant."""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from itertools import pairwise
from typing import Annotated

from typer import Exit, Option, Typer

import harmonium as hm
from harmonium._cli.console import in_flags, note, plain_warnings
from harmonium._cli.options import with_groups
from harmonium._distributed.launch import launched
from harmonium._errors import DivergenceError, RankError

COMMANDS = (
    *("demo", "train", "evaluate", "sample", "transform", "impute"),
    *("diagnose", "report", "statistics", "finetune", "predict"),
    *("contacts", "mutations", "ising", "info", "dataset", "lab"),
)

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's tables cut long option names short
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for name in COMMANDS:
    app.command()(with_groups(getattr(import_module(f"{__name__}.commands.{name}"), name)))


def _version(asked: bool) -> None:
    if asked:
        print(f"harmonium {hm.__version__}")
        raise Exit


@app.callback()
def _harmonium(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Train, score and sample Boltzmann machines."""


@contextmanager
def _launched(arguments: Sequence[str]) -> Iterator[None]:
    """Under torchrun, let the ranks share a command that has chains or rows to share."""
    command, *words = [word for text in arguments for word in text.split("=", 1)] or [""]
    single = "--every" in words or ("--method", "pseudo") in pairwise(words)
    shared = command in ("train", "evaluate", "sample") and not single
    with launched(f"harmonium {command}", shared) as several:
        if several and ("--model", "auto") in pairwise(words):
            raise ValueError("--model auto runs in one process. Start it without torchrun.")
        yield


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a result must outlast a ± that cannot be shown
    try:
        with plain_warnings(), _launched(sys.argv[1:] if arguments is None else arguments):
            app(arguments, prog_name="harmonium")
    except (ValueError, TypeError, OSError, MemoryError, DivergenceError, RankError) as error:
        reason = in_flags(error) or type(error).__name__
        if isinstance(error, OSError) and error.filename:
            reason = f"{error.filename}: {str(error.strerror).lower()}."
        note(f"Error: {reason}")
        raise SystemExit(1) from None
