"""The model file. docs/reference/model-files.md describes it."""

from typing import Any

from harmonium._devices import Device, moved
from harmonium._distributed.ranks import present
from harmonium._io import container
from harmonium._io.container import FilePath
from harmonium._models.base import Model, checked, unpacked


def save(model: Model, path: FilePath) -> None:
    """Write a model to one safetensors file. Any at ``path`` is replaced whole, or not at all."""
    checked(model, networks=True)
    if present().rank == 0:  # as it always is, but in a command that ranks share
        container.write(path, {"model": model.description()}, model.tensors() | model.carried())


def load(path: FilePath, *, device: Device = None) -> Any:
    """Return the model or fine-tuned network in a file or a checkpoint. No code in it is run.

    It is put on ``device``, by default the CPU, wherever it was when it was saved.
    """
    header, tensors = container.read(path)
    return moved(unpacked(header["model"], tensors), device)
