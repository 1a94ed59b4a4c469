"""Opening a user's model and rows."""

import os
from pathlib import Path
from typing import Any

import harmonium as hm
from harmonium._cli.console import naming
from harmonium._cli.options import Reading


def is_file(text: str) -> bool:
    """Return whether an option names a file that exists, or a part of one as in FILE.npz:NAME."""
    # Path.is_file would raise for text too long to be the name of a file.
    return any(map(os.path.isfile, (text, text.rpartition(":")[0])))


def load_model(path: Path, device: str | None = None) -> Any:
    """Return the RBM, BM, DBM or DBN in a file."""
    if isinstance(model := hm.load(path, device=device), hm.Predictor):
        raise ValueError(
            f"{path} is a fine-tuned network, which only predicts. Give the model that it came "
            "from, or use `harmonium predict`."
        )
    return model


def read(path: Path, model: Any, reading: Reading, **settings: Any) -> "hm.Dataset":
    with naming(X=path):
        return hm.Dataset(path, model, **vars(reading), **settings)


def rows(path: Path | None, model: Any, reading: Reading, shared: bool = False) -> Any:
    return None if path is None else read(path, model, reading, shared=shared).X
