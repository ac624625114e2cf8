"""How the certifier's hot loops are compiled."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED = ("counting", "kernels", "lanes")
_ARITHMETIC: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
_INNER = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_ARITHMETIC}


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and run without the interpreter's lock.

    Sums may be reordered and fused, so that they run on vectors; every margin holds for any
    order. Infinities and NaN keep their meaning.
    """
    compiler = numba.njit(
        cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"}
    )
    return cast(Function, compiler(function))


def inner(function: Function) -> Function:
    """Compile a step that only other kernels call, and that allocates nothing.

    Without reference counts, passing tuples of arrays around is nearly free.
    """
    return cast(Function, _compiled_once(numba.njit(**_INNER)(function)))


def inline(function: Function) -> Function:
    """Compile a short `inner` step into each of its callers."""
    return cast(Function, _compiled_once(numba.njit(forceinline=True, **_INNER)(function)))


def _compiled_once(compiled: Any) -> Any:
    """Keep Numba from compiling a step again for each constant that it is called with."""
    template = compiled.get_call_template
    compiled.get_call_template = lambda given, named: template(
        tuple(map(numba.types.unliteral, given)), named
    )
    return compiled


def entry(function: Any) -> Any:
    """Compile a kernel that calls into other files of its package.

    Numba's cache watches only a function's own file, and a stale bound could be unsound. So the
    name under which it is stored holds a digest of every file that it may draw on.
    """
    own, here = Path(function.__code__.co_filename).parent, Path(__file__).parent
    sources = [*sorted(own.glob("*.py")), *(here / f"{name}.py" for name in _SHARED)]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    function.__qualname__ = function.__name__ = f"{function.__name__}_{digest[:12]}"
    return numba.njit(cache=True, nogil=True, _nrt=False, **_ARITHMETIC)(function)


def is_cached(function: Any) -> bool:
    """Tell whether a kernel is loaded, or was stored after its source last changed."""
    if function.signatures:
        return True
    source = Path(function.py_func.__code__.co_filename)
    stored = Path(function.stats.cache_path).glob(f"{source.stem}.{function.__name__}-*.nbi")
    return any(index.stat().st_mtime >= source.stat().st_mtime for index in stored)
