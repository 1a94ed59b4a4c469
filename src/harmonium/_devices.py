"""Where a call runs, and how tensors get there."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from harmonium._errors import refusal, say, term

Device = str | torch.device | None
Module = TypeVar("Module", bound=nn.Module)

GPU_PASSES = 8  # of mean field between two looks at which rows have settled, as each look waits

_HOST = torch.device("cpu")
_CPU = say("Use {device='cpu'}, or {='auto'} for the best that there is.")


def _absent(name: str, fault: str, remedy: str = _CPU) -> Exception:
    return refusal(term("device", name, f"device {name!r}") + f" is absent: {fault}.", remedy)


def _cuda(index: int | None) -> torch.device:
    if not torch.cuda.is_available():
        if torch.backends.cuda.is_built():
            fault = "PyTorch finds no CUDA GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES"
        else:
            fault = "this PyTorch was built without CUDA. Install a build with CUDA to use a GPU"
        raise _absent("cuda", fault)
    count, local = torch.cuda.device_count(), os.environ.get("LOCAL_RANK")
    if index is not None:
        remedy = f"Use an index from 0 to {count - 1}."
    else:
        # A launcher may show each rank only the GPU that is its own.
        own = count == 1 and os.environ.get("LOCAL_WORLD_SIZE", "1") == "1"
        index = torch.cuda.current_device() if local is None or own else int(local)
        remedy = f"Each rank needs its own: give torchrun --nproc-per-node={count}."
    if index >= count:
        raise _absent(f"cuda:{index}", f"this machine has {count} GPU{'s' * (count > 1)}", remedy)
    return torch.device("cuda", index)


def device_for(device: Device, like: Tensor | None = None) -> torch.device:
    """Return the device that a user means for a tensor. None is the one that it is on."""
    if device is None:
        return torch.device("cpu") if like is None else like.device
    name, double = str(device), like is not None and like.dtype == torch.float64
    if name == "auto":
        apple = torch.backends.mps.is_available() and not double
        name = "cuda" if torch.cuda.is_available() else "mps" if apple else "cpu"
    if not (match := re.fullmatch(r"(cpu|mps)(?::0)?|cuda(?::(\d+))?", name)):
        choices = "'auto', 'cpu', 'cuda', 'cuda:N' or 'mps'"
        raise refusal(term("device") + f" must be {choices}, not {device!r:.60}.")
    if match[1] is None:
        return _cuda(None if match[2] is None else int(match[2]))
    if match[1] == "cpu":
        return torch.device("cpu")
    if not torch.backends.mps.is_available():
        raise _absent("mps", "it needs macOS and an Apple GPU")
    if double:
        raise refusal(
            say("{device='mps':device 'mps'} has no float64, and the model is in it."),
            say("{Convert it with model.float(), or use} {device='cpu'}."),
        )
    return torch.device("mps", 0)


@contextmanager
def within_memory() -> Iterator[None]:
    """Turn a device's running out of memory into a plain error."""
    try:
        yield
    except RuntimeError as error:
        # Only PyTorch's CUDA allocator has a class for it; the driver and MPS say it in words.
        if not (isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)):
            raise
        remedy = "Use fewer chains, a smaller batch or fewer units, end other jobs on it, or use "
        raise refusal(
            "The GPU is out of memory.", remedy + say("{device='cpu'}."), MemoryError
        ) from error


def moved(model: Module, device: Device) -> Module:
    """Move a model to a device, in place."""
    with within_memory():
        return model if device is None else model.to(device_for(device, next(model.parameters())))


def placed(model: Module, device: Device) -> Module:
    """Return the model if it is on this device, and otherwise a copy that is."""
    like = next(model.parameters())
    target = device_for(device, like)
    return model if target == like.device else deepcopy(model).to(target)


@contextmanager
def visiting(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Move a model to a device for a block, and then back."""
    if device == (home := next(model.parameters()).device):
        yield
        return
    try:
        model.to(device)
        yield
    finally:
        model.to(home)


def uploaded(x: Tensor, device: torch.device) -> Tensor:
    """Send a tensor from the host. From pinned memory, that does not wait for a CUDA GPU."""
    if device == _HOST:
        return x
    if device.type != "cuda":
        return x.to(device)
    return x.pin_memory().to(device, non_blocking=True)


def constant(array: NDArray[Any], device: torch.device) -> Tensor:
    """Return a small array, such as an index, as a tensor that a GPU is sent only once."""
    if device.type == "cpu":
        return torch.from_numpy(array)
    return _constant(array.tobytes(), array.dtype.str, device).view(array.shape)


@lru_cache(maxsize=256)
@torch.inference_mode(False)  # a later use may need gradients
def _constant(content: bytes, dtype: str, device: torch.device) -> Tensor:
    return uploaded(torch.from_numpy(np.frombuffer(content, dtype).copy()), device)


def precise(device: torch.device) -> torch.device:
    """Return where this device's work in float64 is done. Apple's GPUs leave it to the CPU."""
    return torch.device("cpu") if device.type == "mps" else device


def wide(x: Tensor) -> Tensor:
    """Return a tensor in float64."""
    return x.to(precise(x.device)).double()
