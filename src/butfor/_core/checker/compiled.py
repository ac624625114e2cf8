"""How the checker's loops are compiled.

Nothing is reordered or fused, and no BLAS is called, so every processor gets the same bits. A claim
that held where it was written therefore holds where it is checked.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def step(function: Function) -> Function:
    """Compile a function that only compiled code calls, and that allocates nothing."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def cached(function: Callable[..., None]) -> Any:
    """Compile a function that Python calls. An edit to any file here renews its cache."""
    texts = (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    function.__qualname__ += "_" + hashlib.sha256(b"".join(texts)).hexdigest()[:12]
    return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)


def is_stored(kernel: Any) -> bool:
    """Tell whether a `cached` function was compiled before, so that its first call is quick."""
    return any(Path(kernel.stats.cache_path).glob(f"*.{kernel.py_func.__qualname__}-*.nbi"))
