"""How the certifier's hot loops are compiled."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import compiler
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

types: Any = numba.types  # its stubs lack most of it
Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED = ("counting", "kernels", "lanes", "references")
_ARITHMETIC: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and run without the interpreter's lock.

    Sums may be reordered and fused, so that they run on vectors; every margin holds for any
    order. Infinities and NaN keep their meaning.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, **_ARITHMETIC)(function))


def inner(function: Function) -> Function:
    """Mark a step that only other kernels call, by position, and that allocates nothing."""
    return _step(function, forceinline=False)


def inline(function: Function) -> Function:
    """Mark a short `inner` step to be compiled into each of its callers."""
    return _step(function, forceinline=True)


def _step(function: Function, *, forceinline: bool) -> Function:
    """Let kernels call a function, which stays plain Python for everyone else.

    With `numba.njit`, each step would be optimized and turned into machine code again for every
    caller above it, and for each constant that it is given. Here that happens once, at the entry.
    """

    @functools.cache
    def translated(kinds: tuple[Any, ...]) -> Any:
        flags, context = compiler.Flags(), cpu_target.target_context
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.forceinline, flags.nrt, flags.no_rewrites = forceinline, False, True
        flags.error_model, flags.fastmath = "numpy", _ARITHMETIC["fastmath"]
        library = context.codegen().create_library(function.__name__)
        library._optimize_functions = library._optimize_final_module = lambda *_: None
        library._finalize_final_module = lambda: setattr(library, "_finalized", True)
        return compiler.compile_extra(
            cpu_target.typing_context, context, function, kinds, None, flags, {}, library
        )

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, kinds: tuple[Any, ...], _: object) -> Any:
            return translated(tuple(map(types.unliteral, kinds))).signature

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        step = translated(signature.args)
        context.add_linking_libs([step.library])
        return context.call_internal(builder, step.fndesc, signature, values)

    infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(call)
    return function


def entry(function: Function) -> Function:
    """Compile a kernel that calls into other files of its package.

    Numba's cache watches only a function's own file, and a stale bound could be unsound. So the
    name under which it is stored holds a digest of every file that it may draw on.
    """
    own, here = Path(function.__code__.co_filename).parent, Path(__file__).parent
    sources = [*sorted(own.glob("*.py")), *(here / f"{name}.py" for name in _SHARED)]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    function.__qualname__ = function.__name__ = f"{function.__name__}_{digest[:12]}"
    return cast(Function, numba.njit(cache=True, nogil=True, _nrt=False, **_ARITHMETIC)(function))


def is_cached(function: Any) -> bool:
    """Tell whether a kernel is loaded, or was stored after its source last changed."""
    if function.signatures:
        return True
    source = Path(function.py_func.__code__.co_filename)
    stored = Path(function.stats.cache_path).glob(f"{source.stem}.{function.__name__}-*.nbi")
    return any(index.stat().st_mtime >= source.stat().st_mtime for index in stored)
