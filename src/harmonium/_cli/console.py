"""What the commands print. Results go to standard output, and all else to standard error."""

import json
import math
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import harmonium as hm

# The library's remedies, as they are typed on the command line.
_FLAGS = {
    r"sampler=hm\.ParallelTempering\(\)": "--sampler tempering",
    r"\b(decimal|encoding)='([^']+)'": r"--\1 \2",
    r"\bsheet= ": "--sheet ",
    r"\bheader=True": "--header",
    r"\bheader=False": "--no-header",
    r"Give valid= to fit": "Give --valid to train",
    r"hm\.PCD and a larger k": "--method pcd and a larger --k",
    r"\(hm\.BM\)": "(--model bm)",
    r"Give task='classification', with one label for each row, or task='regression'": (
        "Give --task classification or --task regression"
    ),
    r"labels that y lacks(.*)give y some": r"labels that the training rows lack\1train on some",
    r"^pseudo_likelihood needs(.*)Use log_likelihood": r"--method pseudo needs\1Use --method auto",
    r"^fine_tune needs": "Fine-tuning needs",
    r"Lower (bits|size), or give n to": "Lower --size, or give -n to",
    r"Lower n or (bits|size)": "Lower -n or --size",
    r"^batch_size must": "--batch-size must",
    r"^bits must": "--size must",
    r"\bmethod '(\w+)'(,? or) '(\w+)'": r"--method \1\2 \3",
    r"\bmethod '(\w+)'": r"--method \1",
    r"device='cpu', or 'auto'": "--device cpu, or auto",
    r"Convert it with model\.float\(\), or use": "Use",
    r"\b(device|backend)='(\w+)'": r"--\1 \2",
    r"^device '([\w:]+)'": r"--device \1",
    r"^learning_rate must": "--learning-rate must",
    r"^(l1|l2|effort|precision|damping|dropout|method|device|chains) must": r"--\1 must",
    r"^Give temperatures or precision": "Give --temperatures or --precision",
    r"^pretrain is": "--pretrain is",
    r", but n is ": ", but -n is ",
    r"Lower the learning rate": "Lower --learning-rate",
    r"a larger l2 penalty": "a larger --l2",
    r"more than (\d+) temperatures\b": r"--temperatures above \1",
    r"\bmore (sweeps|chains|temperatures)\b": r"more --\1",
    r"load it and fit it, with another file as the checkpoint": "give it as --from",
    r" (Its only partition function is that of model\.rbms\[-1\]|Ask one of its rbms)\.": "",
    r"set (?:the column's|its) kind to '(\w+)' or '(\w+)'": r"give --kind COLUMN=\1 or =\2",
    r"set the column's kind to 'ignore' \(or 'real',": "give --kind COLUMN=ignore (or =real,",
    r"set the kind to 'binary'": "give --kind binary",
    r"Set the kinds of some": "Give some a --kind",
    r",? or let hm\.units_for\(X\) choose the units": ", or train a model on these rows",
    r"For 0 and 1, use 2 \* X - 1": "Write -1 for 0",
    r"For values of ±1, use .*": "Write 0 for -1, or train a model on these rows.",
    r"fill them in first \(impute\)": "fill them in first with `harmonium impute`",
    r"give alphabet='protein'": "train with --alphabet protein",
    r"Ask for the 'mode', or for 'draws'": "Give --fill mode or --fill draws",
    r"^(--(?:labels|valid-labels|weights) .*), but the model takes numbers there": (
        r"\1, which is not a plain number"
    ),
    r"^share must": "--holdout must",
    r"^identity must": "--identity must",
    r"split without groups": "leave out --group",
    r"Give the fields as h": "Give the fields with --fields",
    r"give J \+ J\.T": "add the matrix to its transpose",
    r"Use infer for its upward pass": "Leave out the options of mean field for its upward pass",
}


_files: dict[str, object] = {}  # that the library's arguments came from, within `naming`


def in_flags(message: str) -> str:
    for pattern, flag in _FLAGS.items():
        message = re.sub(pattern, flag, message)
    return message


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


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print each warning once, as one line, without the place in the source that raised it."""
    said: set[str] = set()

    def say(message: Warning | str, *_: object, **__: object) -> None:
        if (text := in_flags(_with_files(str(message), _files))) not in said:
            said.add(text)
            note(f"Warning: {text}")

    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = say
        yield


def _with_files(message: str, files: Mapping[str, object]) -> str:
    def named(argument: re.Match[str]) -> str:
        return str(files.get(re.sub(r"[][]", "", argument[0])) or argument[0])

    subject = r"^[\w\[\]]+(?= (has|lacks|must|holds|repeats|names|is ))"
    owner = r"(?<= of )[\w\[\]]+(?= (has|holds|seems|is|would|\(counting)\b)"
    return re.sub(f"{subject}|{owner}", named, message, count=1)


@contextmanager
def naming(**files: object) -> Iterator[None]:
    """Make an error or a warning about one of the library's arguments name its file."""
    outer = dict(_files)
    _files.update(files)
    try:
        yield
    except ValueError as error:
        if (message := _with_files(str(error), files)) != str(error):
            raise ValueError(message) from error
        raise
    finally:
        _files.clear()
        _files.update(outer)
