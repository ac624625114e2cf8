"""How the loops that only kernels call are compiled."""

from typing import cast

import numba

from butfor._core.certify.kernels import Function

# They need no wrapper for Python, which saves compiling, and are cached with their caller.
_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def inner(function: Function) -> Function:
    """For a loop that makes no array. It counts no references, which would halve its speed."""
    return cast(Function, numba.njit(_nrt=False, **_OPTIONS)(function))


def allocating(function: Function) -> Function:
    return cast(Function, numba.njit(_nrt=True, **_OPTIONS)(function))
