"""The models that a visitor can open."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import harmonium as hm
from harmonium._models.dbn import Model

UPLOAD_LIMIT = 64_000_000  # bytes


class Opened(NamedTuple):
    name: str
    model: Model


def uploaded(name: str, content: bytes) -> Opened:
    with TemporaryDirectory() as folder:
        path = Path(folder, "upload")
        path.write_bytes(content)
        try:
            model = hm.load(path)
        except ValueError as error:
            raise ValueError(str(error).replace(str(path), name)) from None
    if isinstance(model, hm.Predictor):
        raise ValueError(
            f"{name} is a fine-tuned network, which only predicts. Open the model it came from."
        )
    return Opened(name, model)
