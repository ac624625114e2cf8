"""How the certifier's hot loops are compiled."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and run without the interpreter's lock.

    Sums may be reordered and fused, so that they run on vectors; every margin holds for any
    order. Infinities and NaN keep their meaning.
    """
    compiler = numba.njit(
        cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"}
    )
    return cast(Function, compiler(function))


def is_cached(function: Any) -> bool:
    """Tell whether a kernel is loaded, or was stored after its source last changed."""
    if function.signatures:
        return True
    source = Path(function.py_func.__code__.co_filename)
    stored = Path(function.stats.cache_path).glob(f"{source.stem}.{function.__name__}-*.nbi")
    return any(index.stat().st_mtime >= source.stat().st_mtime for index in stored)
