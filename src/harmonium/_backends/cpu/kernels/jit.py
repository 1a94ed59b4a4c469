"""How kernels are compiled and cached."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.registry import cpu_target

Function = TypeVar("Function", bound=Callable[..., Any])

_njit: Any = numba.njit

# The triple, processor and features that Numba compiles for. Its settings can make them differ from
# the host's. A cached kernel keeps the constants that it was compiled with, so each must follow
# from this target and the sources in this folder alone.
_TARGET: tuple[str, str, str] = cpu_target.target_context.codegen().magic_tuple()
FEATURES = frozenset(_TARGET[2].split(","))
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_CACHE_KEY = hashlib.sha256(repr(_TARGET).encode() + _SOURCES).hexdigest()[:12]


def part(function: Function) -> Function:
    """Compile a function that only other kernels call. It must not create or return an array.

    It counts no references: each count is an atomic operation on memory that threads share.
    """
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast("Function", _njit(error_model="numpy", _nrt=False, **options)(function))


def kernel(function: Function) -> Function:
    """Compile a serial function that releases the GIL, and cache it between processes."""
    # Numba names cache files after the function, and misses edits to helpers in other files.
    # It numbers the targets under one name, so two machines that compile at once could swap theirs.
    function.__qualname__ += f"_{_CACHE_KEY}"
    options = {"no_cfunc_wrapper": True, "_nrt": True}  # or it would inherit that from a part
    compiled: Any = _njit(nogil=True, error_model="numpy", **options)(function)
    with contextlib.suppress(RuntimeError):  # raised where no cache directory is writable
        compiled.enable_caching()
    return cast("Function", compiled)
