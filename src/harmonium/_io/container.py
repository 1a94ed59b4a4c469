"""The envelope of model files and checkpoints: safetensors, with a version and a checksum."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from harmonium._errors import file_at, refusal, say
from harmonium._io.atomic import replacing
from harmonium._models.stored import Tensors

FORMAT = 2
_KEY = "harmonium"  # one key, as safetensors writes several in a random order

FilePath = str | os.PathLike[str]


def _digest(header: Mapping[str, Any], tensors: Tensors) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        array = tensor.numpy()
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).view("u1").data)
    return digest.hexdigest()


def write(path: FilePath, header: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
    header = {"format": FORMAT, **header}
    # safetensors refuses tensors that share memory.
    copies = {
        name: x.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, x in tensors.items()
    }
    text = json.dumps({**header, "sha256": _digest(header, copies)}, sort_keys=True)
    with replacing(path) as temporary:
        try:
            save_file(copies, temporary, {_KEY: text})
        except SafetensorError as error:
            raise OSError(f"Cannot write {os.fspath(path)}: {error}") from error


def read(path: FilePath) -> tuple[dict[str, Any], Tensors]:
    name = file_at(os.fspath(path))
    Path(path).open("rb").close()  # for Python's own errors, which name the file
    damaged = refusal(name + " is damaged: its checksum is wrong.", "Restore it from a copy.")
    try:
        with safe_open(os.fspath(path), "pt") as file:
            text = (file.metadata() or {}).get(_KEY)
            if text is None:
                raise refusal(
                    name + " is a safetensors file, but not a Harmonium model.",
                    "Read its arrays with safetensors, and give them to from_parameters.",
                )
            header = json.loads(text)
            if header["format"] > FORMAT:
                versions = f"{header['format']}, and this Harmonium reads up to {FORMAT}"
                raise refusal(name + f" has format version {versions}.", "Upgrade Harmonium.")
            # The tensors are views of the mapped file, which may be replaced or cut later.
            tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
            if header.pop("sha256") != _digest(header, tensors):
                raise damaged
    except SafetensorError as error:
        raise refusal(
            name + f" is not a Harmonium model, or it was cut off ({error}).",
            say("Give a file that `harmonium train`{ or hm.save} wrote, or copy it again."),
        ) from None
    except (json.JSONDecodeError, KeyError, TypeError):
        raise damaged from None
    return header, tensors
