"""How hot loops are compiled with Numba, and kept on disk.

A *kernel* is a compiled function that Python calls, and a *step* is one that kernels call. Both
are plain Python too, which is how they run under `NUMBA_DISABLE_JIT=1`. `views` hands a kernel its
arrays, and `lanes` lets it work on eight numbers at a time.
"""

import functools
import gc
import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

from butfor._core.runtime.budget import Budget
from butfor._core.runtime.progress import OnProgress, Progress

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, fastmath: set[str] | bool = False) -> Function:
    """Compile on first use, to run without the interpreter's lock. Its steps take its options.

    Nothing is reordered or fused, so every processor gets the same bits.
    """
    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)
    # Numba keys its cache on its own version, the processor's features and the kernel's own file.
    # It would miss an edit to a step or a constant elsewhere, and a stale bound could be unsound.
    # So the name under which the kernel is stored holds a digest of the rest.
    function.__qualname__ += "_" + _digest(function.__module__)
    compiler = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=fastmath)
    return cast(Function, compiler(function))


def fast_kernel(function: Function) -> Function:
    """Make a kernel whose sums may be reordered and fused. Infinity and NaN work as usual."""
    return kernel(function, {"reassoc", "contract", "nsz"})


def step(function: Function) -> Function:
    """Let kernels call a function.

    Numba optimizes a step again with each caller above it, so a deep chain of calls is slow to
    compile. Do not get round that with `inline="always"`: it miscompiled the certifier.
    """
    # Both options only skip work: a wrapper for C callers, and rewrites of array expressions.
    return cast(Function, register_jitable(no_cfunc_wrapper=True, no_rewrites=True)(function))


@contextmanager
def compiling(what: str, budget: Budget, progress: OnProgress) -> Iterator[None]:
    """Stop the clock for the first call of some kernels, and say so if they are not on disk."""

    class Announcer(event.Listener):  # type: ignore[misc]
        announced = False

        def on_start(self, _: object) -> None:
            if not self.announced:
                self.announced = True
                progress(Progress(f"Compiling {what}, once for this installation"))

        def on_end(self, _: object) -> None:
            pass

    collecting = gc.isenabled()
    gc.disable()  # the compiler makes millions of objects, and the collector would keep sweeping
    try:
        with budget.paused(), event.install_listener("numba:compile", Announcer()):
            yield
    finally:
        if collecting:
            gc.enable()


def _digest(module: str) -> str:
    """Digest a module's source, and that of all of ours that it imports, directly or not."""
    projects, sources, pending = ("butfor", module.partition(".")[0]), {}, [module]
    while pending:
        name = pending.pop()
        if name not in sources and name.partition(".")[0] in projects and find_spec(name):
            sources[name], imported = _source(name)
            pending += imported
    parts = [np.__version__, *(sources[name] for name in sorted(sources))]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


@functools.cache
def _source(name: str) -> tuple[str, list[str]]:
    """Return a module's text and what it imports. A package stands for all the files in it."""
    spec: Any = find_spec(name)
    file = Path(spec.origin)
    files = sorted(file.parent.glob("*.py")) if file.stem == "__init__" else [file]
    text = "\0".join(path.read_text("utf-8") for path in files)
    imported = re.findall(r"^(?:from|import) ([\w.]+)", text, re.MULTILINE)
    return text, [resolve_name(other, spec.parent) for other in imported]
