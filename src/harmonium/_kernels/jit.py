"""How kernels are compiled and cached."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_njit: Any = numba.njit
_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:12]


def part(function: Function) -> Function:
    """Compile a function that only other kernels call. It must not create or return an array.

    It counts no references: each count is an atomic operation on memory that threads share.
    """
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast("Function", _njit(error_model="numpy", _nrt=False, **options)(function))


def kernel(function: Function) -> Function:
    """Compile a serial function that releases the GIL, and cache it between processes."""
    # Numba names cache files after the function, and misses edits to helpers in other files.
    function.__qualname__ += f"_{_SOURCES}"
    options = {"no_cfunc_wrapper": True, "_nrt": True}  # or it would inherit that from a part
    compiled: Any = _njit(nogil=True, error_model="numpy", **options)(function)
    with contextlib.suppress(RuntimeError):  # raised where no cache directory is writable
        compiled.enable_caching()
    return cast("Function", compiled)
