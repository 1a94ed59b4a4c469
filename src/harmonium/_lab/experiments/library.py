"""The models that a visitor can open."""

import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import harmonium as hm
from harmonium._errors import File, rewording

Model = hm.RBM | hm.BM | hm.DBM | hm.DBN

UPLOAD_LIMIT = 64_000_000  # bytes
LIMIT = f"{UPLOAD_LIMIT // 10**6} MB"
TOO_LARGE = (
    f"That file is over {LIMIT}. Open a model of any size with: harmonium lab FILE. If it holds "
    "data, train a model first: harmonium train FILE -o model.safetensors"
)


class Opened(NamedTuple):
    name: str
    model: Model


def opened(path: Path, name: str) -> Opened:
    """Return the model in a file that the visitor knows as ``name``."""
    with path.open("rb") as file:
        # A safetensors file starts with the length of its header in 8 bytes, and then JSON.
        safetensors = file.read(9)[7:] == b"\0{"
    if not safetensors and not name.endswith(".safetensors"):
        argument = shlex.quote(f"./{name}" if name.startswith("-") else name)
        raise ValueError(
            f"{name} is not a Harmonium model. If it holds your data, train a model on it and "
            f"open that: harmonium train {argument} -o model.safetensors"
        )
    with rewording(lambda part: name if isinstance(part, File) else None):
        model = hm.load(path)
    if isinstance(model, hm.Predictor):
        raise ValueError(
            f"{name} is a fine-tuned network, which only predicts. Open the model it came from."
        )
    return Opened(Path(name).name, model)


def uploaded(name: str, content: bytes) -> Opened:
    if len(content) > UPLOAD_LIMIT:
        raise ValueError(TOO_LARGE)
    with TemporaryDirectory() as folder:
        path = Path(folder, "upload")
        path.write_bytes(content)
        return opened(path, name)
