"""NumPy on numbers that vary, and on short arrays of them. Its results keep NumPy's own types."""

import math
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.programs import numbers
from butfor._core.programs.floats import Monotone, from_numpy
from butfor._core.programs.numbers import Number, number
from butfor._core.programs.python import operators as op
from butfor._core.programs.python.flow import Flow
from butfor._core.programs.python.values import (
    Array,
    Items,
    Value,
    as_number,
    concrete,
    in_numpy,
    is_concrete,
    is_number,
    kind_of,
    merge,
    settled,
)
from butfor._core.programs.subject import Cause
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import FLOAT64, Term

_ROUNDINGS = {np.floor: "RTN", np.ceil: "RTP", np.trunc: "RTZ", np.rint: "RNE"}
_ELEMENTARY = ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tanh")


def _number(flow: Flow, value: Value) -> Number:
    if not is_number(value) or kind_of(value) in (bool, np.bool_):
        raise UnsupportedError(f"a {kind_of(value).__name__} cannot be followed here")
    return op.exact_as_float(flow, as_number(value))


def _real(flow: Flow, value: Value) -> Term:
    return numbers.double(_number(flow, value))


def _as_float(flow: Flow, value: Value) -> Value:
    is_truth = kind_of(value) in (bool, np.bool_)
    return in_numpy(Number(numbers.double(as_number(value)) if is_truth else _real(flow, value)))


def array(flow: Flow, values: Value, dtype: Any = None) -> Array:
    """Make an array of one dimension: of floats if any item is one, and else of integers."""
    items = op.fixed_items(flow, values)
    kinds = [kind_of(item) for item in items]
    if dtype not in (None, float, np.float64):
        raise UnsupportedError("an array of this type cannot be followed")
    if dtype or float in kinds or np.float64 in kinds:
        return Array(tuple(flow.over(partial(_as_float, flow), item) for item in items))
    return Array(tuple(in_numpy(_number(flow, item)) for item in items))


def _each(rule: Callable[..., Value]) -> Callable[..., Value]:
    """Let a rule for numbers take arrays too."""

    def applied(flow: Flow, *values: Value) -> Value:
        given = [array(flow, x) if isinstance(x, Items | tuple) else x for x in values]
        return op.elementwise(flow, partial(rule, flow), *given)

    return applied


def _extreme(name: str, flow: Flow, a: Value, b: Value) -> Value:
    x, y = _number(flow, a), _number(flow, b)
    return in_numpy(numbers.choose(f.either(numbers.compare(name, x, y), op.is_nan(x)), x, y))


def _clip(flow: Flow, value: Value, low: Value, high: Value) -> Value:
    value = value if low is None else _extreme(">=", flow, value, low)
    return value if high is None else _extreme("<=", flow, value, high)


def _where(flow: Flow, test: Value, a: Value, b: Value) -> Value:
    """For numbers NumPy gives an array of no dimensions, which computes as its one item does."""
    return in_numpy(numbers.choose(op.truth(flow, test), _number(flow, a), _number(flow, b)))


def _whole(mode: str, flow: Flow, value: Value) -> Value:
    if not _number(flow, value).is_float:
        raise UnsupportedError("releases of NumPy differ in the type of a rounded integer")
    return in_numpy(Number(f.apply("fp.roundToIntegral", _real(flow, value), detail=mode)))


def _round(flow: Flow, value: Value, decimals: Value = 0) -> Value:
    if not (digits := concrete(decimals)) or not _number(flow, value).is_float:
        return _whole("RNE", flow, value)
    return in_numpy(_monotone(flow, lambda xs: np.round(xs[0], digits), [value]))


def _monotone(
    flow: Flow,
    compute: Callable[[list[float]], Any],
    values: Sequence[Value],
    falling: Sequence[bool] = (),
) -> Number:
    """Leave the arithmetic to the library itself: rounding keeps the order, whatever its steps."""
    function = Monotone(compute, tuple(falling) or (False,) * len(values))
    terms = [flow.over(lambda x: Number(_real(flow, x)), value).term for value in values]
    return Number(f.call(function, FLOAT64, *terms))


def _reduced(function: Any, flow: Flow, values: Value) -> Value:
    items = array(flow, values).items
    if not items or (function is np.sum and kind_of(items[0]) is not np.float64):
        raise UnsupportedError(f"this use of {function.__name__} cannot be followed")
    return in_numpy(_monotone(flow, function, items))


def dot(flow: Flow, a: Value, b: Value) -> Value:
    """BLAS adds in an order of its own, so it is called for real. One side must be fixed."""
    weights, values = (a, b) if is_concrete(a) else (b, a)
    fixed, items = concrete(weights), array(flow, values).items
    kinds = {np.asarray(fixed).dtype.type, *map(kind_of, items)}
    if np.shape(fixed) != (len(items),) or not items or not kinds <= {np.float64, np.int64}:
        raise UnsupportedError("this product of arrays cannot be followed")
    if np.float64 not in kinds:
        products = (op.binary(flow, "*", *pair) for pair in zip(fixed, items, strict=True))
        return flow.call(sum, tuple(products))

    def compute(xs: list[float]) -> Any:
        return np.dot(fixed, xs) if weights is a else np.dot(xs, fixed)

    return in_numpy(_monotone(flow, compute, items, [weight < 0 for weight in fixed]))


def _exact_total(function: Any, flow: Flow, values: Value) -> Value:
    """Follow the sums and means of the standard library, which round only at the end."""
    items = op.fixed_items(flow, values)
    if not items or not {*map(kind_of, items)} <= {int, float}:
        raise UnsupportedError(f"this use of {function.__name__} cannot be followed")
    if function is statistics.mean and float not in map(kind_of, items):
        total, count = flow.call(sum, tuple(items)), len(items)
        whole, rest, ratio = (op.binary(flow, name, total, count) for name in ("//", "%", "/"))
        return merge(op.truth(flow, rest), ratio, whole)
    for item in items:
        small = numbers.compare("<", numbers.unary("abs", as_number(item)), number(1e300))
        flow.stop(Cause.LIMIT, f"{function.__name__} of a huge number or NaN", f.negate(small))
    return settled(_monotone(flow, function, items))


def _elementary(name: str, flow: Flow, *values: Value) -> Value:
    terms = [_real(flow, value) for value in values]
    return in_numpy(
        Number(f.apply("fp.sqrt", *terms) if name == "sqrt" else from_numpy(name, *terms))
    )


RULES: dict[Any, Callable[..., Value]] = {
    np.array: array,
    np.asarray: array,
    np.abs: _each(lambda flow, x: in_numpy(numbers.unary("abs", _number(flow, x)))),
    np.clip: _each(_clip),
    np.dot: dot,
    np.float64: _as_float,
    np.isfinite: _each(lambda flow, x: in_numpy(Number(op.is_finite(_number(flow, x))))),
    np.isnan: _each(lambda flow, x: in_numpy(Number(op.is_nan(_number(flow, x))))),
    np.maximum: _each(partial(_extreme, ">=")),
    np.minimum: _each(partial(_extreme, "<=")),
    np.round: _round,
    np.around: _round,
    np.where: _each(_where),
    **{function: partial(_reduced, function) for function in (np.mean, np.sum)},
    **{function: _each(partial(_whole, mode)) for function, mode in _ROUNDINGS.items()},
    **{getattr(np, name): _each(partial(_elementary, name)) for name in (*_ELEMENTARY, "sqrt")},
    **{x: partial(_exact_total, x) for x in (math.fsum, statistics.fmean, statistics.mean)},
}
