"""What the commands print. Results go to standard output, and all else to standard error."""

import json
import logging
import math
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import harmonium as hm
from harmonium._errors import File, Row, Term, reworded, rewording

# An argument such as learning_rate is --learning-rate. These have other flags.
_FLAGS = {
    "X": "DATA",
    "bits": "--size",
    "groups": "--group",
    "kinds": "--kind",
    "n": "-n",
    "sample_weight": "--weights",
    "sequence": "SEQUENCE",
    "share": "--holdout",
    "y": "--labels",
}
# What stands in place of terms that are no arguments.
_PHRASES = {
    "fit": "`harmonium train`",
    "hm.fit": "`harmonium train`",
    "(impute)": "with `harmonium impute`",
    "fine_tune": "Fine-tuning",
    "log_likelihood": "`harmonium evaluate`",
    "Use log_likelihood.": "Use --method auto.",
    "pseudo_likelihood": "--method pseudo",
    "hm.BM": "--model bm",
    "hm.PCD": "--method pcd",
    "hm.PCD()": "--method pcd",
    "hm.RatioMatching()": "--method ratio-matching",
    "sampler=hm.ParallelTempering()": "--sampler tempering",
    "set the column's kind to 'categorical' or 'ignore'.": (
        "give --kind COLUMN=categorical or =ignore."
    ),
    "set the column's kind to 'ignore' (or 'real',": "give --kind COLUMN=ignore (or =real,",
    "set its kind to 'categorical' or 'real'": "give --kind COLUMN=categorical or =real",
    "set the kind to 'binary'": "give --kind binary",
    "Set the kinds of some.": "Give some a --kind.",
    "let hm.units_for(X) choose the units": "train a model on these rows",
    "Build the model on hm.units_for(X)": "Train a new model",
    "For 0 and 1, use 2 * X - 1": "Write -1 for 0",
    "For values of ±1, use (X + 1) / 2": "Write 0 for -1",
    "but the model takes numbers there": "which is not a plain number",
    "give alphabet='protein'": "train with --alphabet protein",
    "split without groups.": "leave out --group.",
    "y lacks": "the training rows lack",
    "give y some": "train on some",
    "y.argmax(1)": "the label of each",
    "Convert it with model.float(), or use": "Use",
    "as h": "with --fields",
    "give J + J.T": "add the matrix to its transpose",
    "Ask for the 'mode', or for 'draws'": "Give --fill mode or --fill draws",
    "Use infer": "Leave out the options of mean field",
    "load it and fit it, with another file as the checkpoint": "give it as --from",
    "rule of ranks": "Every rank must run the same command on the same files.",
    "Its only partition function is that of model.rbms[-1].": "",
    "Ask one of its rbms.": "",
    "Try mask != 0.": "",
    ", or give the column a pandas categorical dtype that lists one label for each state": "",
    " or hm.save": "",
    ", or use infer": "",
    ", such as X.iloc[0]": "",
    ", with one label for each row,": "",
}

_files: dict[str, object] = {}  # that the library's arguments came from, within `naming`


def _typed(term: Term) -> str | None:
    """Return a term as it is typed on the command line."""
    if isinstance(term, Row | File):
        return None
    name, value = term.name, term.value
    if value is None and _files.get(name):
        return str(_files[name])
    if (phrase := _PHRASES.get(term.words, _PHRASES.get(name))) is not None:
        return phrase
    if not name.isidentifier():
        return name or str(value)
    flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
    if isinstance(value, bool):
        return flag if value else f"--no-{flag[2:]}"
    return f"{flag} {value}" if value else flag


def in_flags(message: object) -> str:
    """Return an error, a warning or a remedy in the words of the command line."""
    return reworded(message, _typed).rstrip()


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def show(facts: Mapping[str, object]) -> None:
    """Print labels and values in two columns, never wrapped, so that they can be searched."""
    for label, fact in facts.items():
        if fact is not None:
            print(f"{label:<{max(map(len, facts))}}  {fact}")


def show_json(facts: Mapping[str, object]) -> None:
    print(json.dumps(_plain(facts), allow_nan=False))


def _plain(value: Any) -> Any:
    """Return what JSON can hold: it has no arrays of NumPy's, no NaN and no infinity."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def outline(model: "hm.RBM | hm.BM | hm.DBM | hm.DBN") -> str:
    return f"{type(model).__name__} {'-'.join(str(units.n) for units in model.layers)}"


def error_of(error: float, classes: bool) -> str:
    return f"{error:.2%} wrong" if classes else f"{error:.4g} (root mean square)"


def swap_rates(sampler: object) -> str | None:
    if not isinstance(sampler, hm.ParallelTempering) or not sampler.swap_rates:
        return None
    return " ".join(f"{rate:.2f}" for rate in sampler.swap_rates)


def _in_flags(record: logging.LogRecord) -> bool:
    record.msg = in_flags(record.msg)
    return True


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print each warning once, as one line, without the place in the source that raised it."""
    said: set[str] = set()

    def say(message: Warning | str, *_: object, **__: object) -> None:
        if (text := in_flags(message)) not in said:
            said.add(text)
            note(f"Warning: {text}")

    with warnings.catch_warnings(), ExitStack() as stack:
        (logger := logging.getLogger("harmonium")).addFilter(_in_flags)
        stack.callback(logger.removeFilter, _in_flags)
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = say
        yield


@contextmanager
def naming(**files: object) -> Iterator[None]:
    """Make an error or a warning about one of the library's arguments name its file."""
    outer = dict(_files)
    _files.update(files)
    try:
        with rewording(_typed):
            yield
    finally:
        _files.clear()
        _files.update(outer)
