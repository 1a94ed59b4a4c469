"""The command line. Its modules import nothing heavy until a command runs, so help is instant."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated

from typer import Exit, Option, Typer

import harmonium as hm
from harmonium._cli.console import in_flags, note, plain_warnings
from harmonium._cli.contacts import contacts
from harmonium._cli.dataset import dataset
from harmonium._cli.demo import demo
from harmonium._cli.diagnose import diagnose
from harmonium._cli.evaluate import evaluate
from harmonium._cli.finetune import finetune
from harmonium._cli.impute import impute
from harmonium._cli.info import info
from harmonium._cli.ising import ising
from harmonium._cli.lab import lab
from harmonium._cli.launch import launched
from harmonium._cli.mutations import mutations
from harmonium._cli.predict import predict
from harmonium._cli.report import report
from harmonium._cli.sample import sample
from harmonium._cli.statistics import statistics
from harmonium._cli.train import train
from harmonium._cli.transform import transform
from harmonium._errors import DivergenceError, RankError

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's tables cut long option names short
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    *(demo, train, evaluate, sample, transform, impute),
    *(diagnose, report, statistics, finetune, predict),
    *(contacts, mutations, ising, info, dataset, lab),
):
    app.command()(command)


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


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a result must outlast a ± that cannot be shown
    try:
        with plain_warnings(), launched(sys.argv[1:] if arguments is None else arguments):
            app(arguments, prog_name="harmonium")
    except (ValueError, TypeError, OSError, MemoryError, DivergenceError, RankError) as error:
        reason = in_flags(error) or type(error).__name__
        if isinstance(error, OSError) and error.filename:
            reason = f"{error.filename}: {str(error.strerror).lower()}."
        note(f"Error: {reason}")
        raise SystemExit(1) from None
