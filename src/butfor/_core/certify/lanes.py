"""Eight numbers at a time, for kernels whose loops are too short for the compiler to vectorize.

`array[row, at(start)]` reads or writes eight neighbors of a C-ordered float64 array. In plain
Python that is a slice, so such a kernel is ordinary NumPy code. Compiled, it is one vector
register, or several on a processor with narrower ones. No index may be negative.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import (
    lower_builtin,
    models,
    register_model,
    type_callable,
)

from butfor._core.space.schema import Floats

WIDTH = 8
Lanes = Floats  # exactly WIDTH numbers; they take + - * / and abs, also with a plain number


def at(start: int) -> slice:
    return slice(start, start + WIDTH)


def filled(value: float) -> Lanes:
    return np.full(WIDTH, value)


def larger(a: Lanes, b: Lanes | float) -> Lanes:
    return np.maximum(a, b)


def smaller(a: Lanes, b: Lanes | float) -> Lanes:
    return np.minimum(a, b)


def if_positive(test: Lanes, then: Lanes | float, otherwise: Lanes | float) -> Lanes:
    return np.where(test > 0, then, otherwise)


def root(a: Lanes) -> Lanes:
    return np.sqrt(a)


def total(a: Lanes) -> float:
    return float(a.sum())


def padded(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


def aligned(*shape: int) -> Floats:
    """Return zeros whose first eight numbers lie in one cache line."""
    size = int(np.prod(shape))
    room = np.zeros(size + WIDTH)
    skip = -room.ctypes.data // room.itemsize % WIDTH
    return room[skip : skip + size].reshape(shape)


# The rest teaches Numba the functions above.

VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_LanesType: Any = type("_LanesType", (types.Type,), {"__module__": __name__})
_BlockType: Any = type("_BlockType", (types.Type,), {"__module__": __name__})
LANES, BLOCK = _LanesType("lanes"), _BlockType("block of lanes")
register_model(_LanesType)(lambda known, kind: models.PrimitiveModel(known, kind, VECTOR))
register_model(_BlockType)(lambda known, kind: models.PrimitiveModel(known, kind, cgutils.intp_t))


def _define(function: Any, arity: int, emit: Callable[..., Any], result: Any = LANES) -> None:
    """Compile `function` as `emit` of vectors, to which plain numbers are widened."""

    def result_of(*given: Any) -> Any:
        numbers = all(kind == LANES or isinstance(kind, types.Number) for kind in given)
        return result if numbers and (LANES in given or function is filled) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = []
        for kind, value in zip(signature.args, values, strict=True):
            if kind != LANES:
                number = context.cast(builder, value, kind, types.float64)
                one = builder.insert_element(VECTOR(None), number, cgutils.int32_t(0))
                value = builder.shuffle_vector(
                    one, one, ir.VectorType(cgutils.int32_t, WIDTH)(None)
                )
            vectors.append(value)
        return emit(builder, *vectors)

    typers = (
        lambda a: result_of(a),
        lambda a, b: result_of(a, b),
        lambda a, b, c: result_of(a, b, c),
    )
    type_callable(function)(lambda _: typers[arity - 1])
    for kinds in product((_LanesType, types.Number), repeat=arity):
        if _LanesType in kinds or function is filled:
            lower_builtin(function, *kinds)(lower)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


def _call(builder: Any, name: str, *values: Any, flags: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, values, fastmath=flags)


def _total(builder: Any, a: Any) -> Any:
    return _call(builder, "vector.reduce.fadd", ir.DoubleType()(-0.0), a, flags=("reassoc",))


def _pick(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


for _name, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    _define(getattr(operator, _name), 2, _arithmetic(_instruction))
    _define(getattr(operator, f"i{_name}"), 2, _arithmetic(_instruction))
_define(operator.neg, 1, lambda builder, a: builder.fneg(a))
_define(abs, 1, lambda builder, a: _call(builder, "fabs", a))
_define(root, 1, lambda builder, a: _call(builder, "sqrt", a))
_define(filled, 1, lambda _, a: a)
_define(larger, 2, lambda builder, a, b: _pick(builder, a, b, a, b))
_define(smaller, 2, lambda builder, a, b: _pick(builder, b, a, a, b))
_define(if_positive, 3, lambda builder, test, a, b: _pick(builder, test, VECTOR(None), a, b))
_define(total, 1, _total, types.float64)
type_callable(at)(lambda _: lambda start: BLOCK)
lower_builtin(at, types.Integer)(
    lambda context, builder, signature, values: context.cast(
        builder, values[0], signature.args[0], types.intp
    )
)
