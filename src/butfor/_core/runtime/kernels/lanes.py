"""Eight numbers at a time, for kernels whose loops are too short for the compiler to vectorize.

`view[row, at(start)]` reads or writes eight neighbors in a view of float64. In plain Python that is
a slice, so such a kernel is ordinary NumPy code. Compiled, it is one vector register, or several on
a processor with narrower ones. `across` does the same for 32 neighbors in a view of int16.
Only a `fast_kernel` fuses a product with a sum.
"""

import inspect
import operator
from collections.abc import Callable
from itertools import product
from typing import Any, TypeVar

import numba
import numpy as np
import numpy.typing as npt
from llvmlite import ir
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 8
Lanes = npt.NDArray[np.float64]  # exactly WIDTH; they take + - * / and abs, also with a number
BREADTH = 4 * WIDTH
Shorts = npt.NDArray[np.int16]  # exactly BREADTH; they take +, `larger` and `smaller`
_Either = TypeVar("_Either", Lanes, Shorts)


def at(start: int) -> slice:
    return slice(start, start + WIDTH)


def across(start: int) -> slice:
    return slice(start, start + BREADTH)


def filled(value: float) -> Lanes:
    return np.full(WIDTH, value)


def lane_numbers(first: int) -> Lanes:
    return np.arange(float(first), first + WIDTH)


def larger(a: _Either, b: _Either | float) -> _Either:
    return np.maximum(a, b)


def smaller(a: _Either, b: _Either | float) -> _Either:
    return np.minimum(a, b)


def if_positive(test: Lanes, then: Lanes | float, otherwise: Lanes | float) -> Lanes:
    return np.where(test > 0, then, otherwise)


def root(a: Lanes) -> Lanes:
    return np.sqrt(a)


def total(a: Lanes) -> float:
    while len(a) > 1:
        a = np.add(*np.split(a, 2))
    return float(a[0])


def least(a: Lanes) -> float:
    return float(a.min())


def greatest(a: Lanes) -> float:
    return float(a.max())


def padded(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


def lowest_one(bits: int) -> int:
    """Return the place of the lowest bit that is set, which a processor finds in one step."""
    return int(bits & -bits).bit_length() - 1


# The rest teaches Numba the functions above.

types: Any = numba.types  # its stubs lack most of it
VECTOR, _INDEX = ir.VectorType(ir.DoubleType(), WIDTH), ir.IntType(32)


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"{count} lanes of {dtype}")


class BlockType(types.Type):  # type: ignore[misc]
    """What `at` and `across` return: the first place of some lanes."""

    def __init__(self, lanes: LanesType) -> None:
        self.lanes = lanes
        super().__init__(f"block of {lanes}")


def _lanes_model(known: Any, kind: LanesType) -> Any:
    number = known.lookup(kind.dtype).get_value_type()
    return models.PrimitiveModel(known, kind, ir.VectorType(number, kind.count))


_LANES, _SHORTS = LanesType(types.float64, WIDTH), LanesType(types.int16, BREADTH)
register_model(LanesType)(_lanes_model)
register_model(BlockType)(lambda known, kind: models.PrimitiveModel(known, kind, ir.IntType(64)))


def _define(function: Any, emit: Callable[..., Any], result: Any = None) -> None:
    """Compile `function` as `emit(builder, *vectors)`. A plain number fills a whole vector."""
    arity = len(inspect.signature(emit).parameters) - 1

    def lanes_of(given: Any) -> Any:
        kinds = {kind for kind in given if not isinstance(kind, types.Number)}
        kinds |= {_LANES} if function in (filled, lane_numbers) else set()
        return kinds.pop() if kinds in ({_LANES}, {_SHORTS}) else None

    def result_of(*given: Any) -> Any:
        return lanes_of(given) and (result or lanes_of(given))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors, lanes = [], lanes_of(signature.args)
        for kind, value in zip(signature.args, values, strict=True):
            if kind != lanes:
                number = context.cast(builder, value, kind, lanes.dtype)
                one = builder.insert_element(context.get_value_type(lanes)(None), number, _INDEX(0))
                value = builder.shuffle_vector(one, one, ir.VectorType(_INDEX, lanes.count)(None))
            vectors.append(value)
        answer = emit(builder, *vectors)
        if context.fastmath and getattr(answer, "opname", "") in ("fadd", "fsub", "fmul", "fdiv"):
            answer.flags.append("contract")  # which also keeps Numba from allowing more
        return answer

    typers = (
        lambda a: result_of(a),
        lambda a, b: result_of(a, b),
        lambda a, b, c: result_of(a, b, c),
    )
    type_callable(function)(lambda _: typers[arity - 1])
    for kinds in product((LanesType, types.Number), repeat=arity):
        if LanesType in kinds or function in (filled, lane_numbers):
            lower_builtin(function, *kinds)(lower)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, "f" * (a.type == VECTOR) + instruction)(a, b)

    return emit


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    function = builder.module.declare_intrinsic(f"llvm.{name}.v{WIDTH}f64", fnty=kind)
    return builder.call(function, values)


def _total(builder: Any, a: Any) -> Any:
    while half := a.type.count // 2:
        masks = (ir.VectorType(_INDEX, half)([*range(n, n + half)]) for n in (0, half))
        a = builder.fadd(*(builder.shuffle_vector(a, a, mask) for mask in masks))
    return builder.extract_element(a, _INDEX(0))


def _extreme(name: str) -> Callable[..., Any]:
    """Without the promise that there is no NaN, each comparison would take three instructions."""

    def emit(builder: Any, a: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [VECTOR])
        function = builder.module.declare_intrinsic(f"llvm.vector.reduce.{name}.v8f64", fnty=kind)
        return builder.call(function, [a], fastmath=("nnan",))

    return emit


def _pick(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    compare = builder.fcmp_ordered if a.type == VECTOR else builder.icmp_signed
    return builder.select(compare(">", a, b), then, otherwise)


def _padded(builder: Any, count: Any) -> Any:
    return builder.and_(builder.add(count, count.type(WIDTH - 1)), count.type(-WIDTH))


def _define_on_integer(function: Any, emit: Callable[..., Any], result: Any) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, context.cast(builder, values[0], signature.args[0], types.int64))

    type_callable(function)(lambda _: lambda integer: result)
    lower_builtin(function, types.Integer)(lower)


for _name, _instruction in ("add", "add"), ("sub", "sub"), ("mul", "mul"), ("truediv", "div"):
    _define(getattr(operator, _name), _arithmetic(_instruction))
    _define(getattr(operator, f"i{_name}"), _arithmetic(_instruction))
_define(operator.neg, lambda builder, a: builder.fneg(a))
_define(abs, lambda builder, a: _call(builder, "fabs", a))
_define(root, lambda builder, a: _call(builder, "sqrt", a))
_define(filled, lambda _, a: a)
_define(lane_numbers, lambda builder, a: builder.fadd(a, VECTOR([*map(float, range(WIDTH))])))
_define(larger, lambda builder, a, b: _pick(builder, a, b, a, b))
_define(smaller, lambda builder, a, b: _pick(builder, b, a, a, b))
_define(if_positive, lambda builder, test, a, b: _pick(builder, test, VECTOR(None), a, b))
_define(total, _total, types.float64)
_define(least, _extreme("fmin"), types.float64)
_define(greatest, _extreme("fmax"), types.float64)
_define_on_integer(at, lambda _, start: start, BlockType(_LANES))
_define_on_integer(across, lambda _, start: start, BlockType(_SHORTS))
_define_on_integer(padded, _padded, types.int64)
_define_on_integer(lowest_one, lambda builder, n: builder.cttz(n, ir.IntType(1)(0)), types.int64)
