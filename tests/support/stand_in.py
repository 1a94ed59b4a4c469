"""A stand-in for a GPU. It computes on the CPU, but is as strict as the device of its name.

It refuses tensors of two devices in one operation, a generator of the wrong device, ``numpy()``
and, as "mps", float64. It also lists each operation at which the host would wait for the device.
It says nothing of speed, of rounding, or of operators that a real device lacks.
"""

import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from harmonium import _devices

CPU = torch.device("cpu")
_READS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "equal", "allclose"}
_SIZED_BY_VALUES = {"nonzero", "unique", "unique_consecutive", "masked_select", "linalg_svd"}
_ANY_DEVICES = {"_has_compatible_shallow_copy_type", "__set__", "expand_as", "view_as"}
_Generator = torch.Generator


def _tensors(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)


def _there(x):
    return getattr(x.untyped_storage(), "stood_in", False)


class _DeviceGenerator(_Generator):
    """Its state has another length than a CPU generator's, as a GPU's has."""

    device = None

    def get_state(self):
        return torch.cat([super().get_state(), torch.zeros(16, dtype=torch.uint8)])

    def set_state(self, state):
        return super().set_state(state[:-16].clone())


class StandIn(TorchFunctionMode):
    def __init__(self, name):
        super().__init__()
        self.device, self.waits, self.largest = torch.device(name, 0), Counter(), 0
        self.memory = 1 << 40  # bytes that one tensor may have

    def _is_ours(self, device):
        device = torch.device(device)
        assert device.type in {"cpu", "meta", self.device.type}, device
        return device.type == self.device.type

    def generator(self, device="cpu"):
        if not self._is_ours(device):
            return _Generator()
        generator = _DeviceGenerator()
        generator.device = self.device
        return generator

    def _wait(self, why):
        frame = sys._getframe()
        while frame.f_back and "harmonium" not in frame.f_globals["__name__"]:
            frame = frame.f_back
        self.waits[f"{why} in {frame.f_code.co_name}"] += 1

    def _placed(self, result):
        for x in _tensors(result):
            if self.device.type == "mps" and x.dtype == torch.float64:
                raise TypeError("The MPS framework doesn't support float64.")
            if x.untyped_storage().nbytes() > self.memory:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            x.untyped_storage().stood_in = True
        return result

    def _leave(self, x, dtype):
        self._wait("a copy to the host")
        if self.device.type == "mps" and dtype == torch.float64:
            raise TypeError("A tensor must leave MPS before it becomes float64.")

    def _to(self, x, *arguments, copy=False, non_blocking=False, **keywords):
        there, dtype = _there(x), keywords.pop("dtype", None) or x.dtype
        for argument in (*arguments, keywords.pop("device", None)):
            if isinstance(argument, Tensor):
                there, dtype = _there(argument), argument.dtype
            elif isinstance(argument, torch.dtype):
                dtype = argument
            elif isinstance(argument, str | torch.device):
                there = self._is_ours(argument)
        if _there(x) and not there:
            self._leave(x, dtype)
        elif there and not _there(x):
            if not non_blocking:
                self._wait("a blocking copy to the device")
            self.largest = max(self.largest, x.numel())
        result = x.to(dtype, copy=copy or there != _there(x), **keywords)
        return self._placed(result) if there else result

    def _indexed(self, x, index):
        for part in index if isinstance(index, tuple) else [index]:
            if isinstance(part, Tensor) and _there(part):
                if not _there(x):
                    raise RuntimeError("A tensor on the CPU is indexed by one on the device.")
                if part.dtype == torch.bool:
                    self._wait("a mask as an index")
            elif _there(x) and isinstance(part, Tensor | np.ndarray | list) and np.ndim(part):
                self._wait("an index from the host")

    def __torch_function__(self, function, _types, arguments=(), keywords=None):
        keywords, name = dict(keywords or {}), function.__name__
        x = arguments[0] if arguments else None
        there = isinstance(x, Tensor) and _there(x)
        if name == "__get__" and there:
            kind = function.__self__.__name__
            if kind == "device":
                return self.device
            if kind in {"is_cpu", "is_cuda", "is_mps"}:
                return kind == f"is_{self.device.type}"
        if name in {"to", "cpu"}:
            return self._to(*arguments, *["cpu"] * (name == "cpu"), **keywords)
        if name == "pin_memory":
            assert not there
            return x.clone()
        if name in {"numpy", "__array__"} and there:
            raise TypeError(f"can't convert {self.device} device type tensor to numpy.")
        if name == "_parse_to" and there:  # Module.to(tensor)
            return self.device, x.dtype, False, None
        if name in _ANY_DEVICES or name == "_parse_to":
            return function(*arguments, **keywords)

        operands = [*_tensors([arguments, [*keywords.values()]])]
        if name in {"__getitem__", "__setitem__"}:
            self._indexed(x, arguments[1])
            operands = [x, *_tensors(arguments[2:])]
            listed = any(index.dtype != torch.bool for index in _tensors(arguments[1]))
            if name == "__setitem__" and there and listed and len(operands) == 1:
                self._wait("a number, copied to be assigned")
        if name in {"copy_", "__setitem__"} and len({*map(_there, operands)}) > 1:
            sliced = name == "copy_" or not [*_tensors(arguments[1])]
            if sliced or operands[1].ndim == 0:
                self._wait("a blocking copy") if there else self._leave(operands[1], x.dtype)
                return function(*arguments, **keywords)
        there = any(map(_there, operands))
        if there and any(t.ndim and not _there(t) for t in operands):
            raise RuntimeError(f"{name} expected all tensors to be on the same device.")
        if there and name.endswith("_") and name[-2] != "_" and not _there(operands[0]):
            raise RuntimeError(f"{name} writes to the CPU from the device.")
        if keywords.get("device") is not None:
            there = self._is_ours(keywords["device"])
            keywords["device"] = "cpu" if there else keywords["device"]
        if (generator := keywords.get("generator")) and there != (generator.device != CPU):
            raise RuntimeError(f"{name} got a generator of another device.")
        if there and name in {*_READS, *_SIZED_BY_VALUES, "new_tensor", "tensor", "as_tensor"}:
            self._wait(name)
        result = function(*arguments, **keywords)
        return self._placed(result) if there else result


@contextmanager
def standing_in(name, count=1):
    """Make a "cuda" or "mps" device appear, and yield it."""
    device = StandIn(name)

    class Generator(_Generator):
        def __new__(cls, *arguments, **keywords):
            return device.generator(*arguments, **keywords)

    patches = {
        "torch.Generator": Generator,
        "torch.cuda.is_available": lambda: name == "cuda",
        "torch.cuda.device_count": lambda: count,
        "torch.cuda.current_device": lambda: 0,
        "torch.backends.mps.is_available": lambda: name == "mps",
    }
    with ExitStack() as stack:
        stack.callback(_devices._constant.cache_clear)
        for target, value in patches.items():
            stack.enter_context(mock.patch(target, value))
        yield stack.enter_context(device)
