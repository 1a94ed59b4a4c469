"""Running the command line within a test's process."""

import io
import shlex
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pytest

from harmonium._cli import main


class Result(NamedTuple):
    code: int
    out: str
    err: str


def attempt(line):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
        main(shlex.split(line))
    return Result(stop.value.code, out.getvalue(), err.getvalue())


def run(line):
    result = attempt(line)
    assert result.code == 0, result.err
    return result
