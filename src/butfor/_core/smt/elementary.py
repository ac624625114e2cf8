"""The functions of math.h and of Python's math as calls: exact at a point, and bounded on a range.

A bound is this machine's own result at the ends of a monotone stretch, widened by `ULPS`. So a
proof assumes that each library is within half of that of the true value; they claim 1 or 2.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from butfor._core.graph.rounding import LIBRARY_ULPS
from butfor._core.smt.order import position, value_at
from butfor._core.smt.ranges import ANY_FLOAT, ONLY_NAN, hull, is_single
from butfor._core.smt.semantics import rounded
from butfor._core.smt.terms import FLOAT64, Interval, Sort

ULPS = 2 * LIBRARY_ULPS

_Bound = Callable[..., Interval]
_INF = math.inf


@dataclass(frozen=True)
class Elementary:
    """One function of `BOUNDS`, as some library computes it."""

    name: str
    sort: Sort
    compute: Callable[..., float]

    def evaluate(self, rows: Sequence[Sequence[Any]]) -> list[float]:
        return [self.compute(*row) for row in rows]

    def bound(self, rows: Sequence[Sequence[Interval]]) -> list[Interval]:
        return [self._bound(row) for row in rows]

    def _bound(self, arguments: Sequence[Interval]) -> Interval:
        if all(is_single(argument, self.sort) for argument in arguments):
            value = self.compute(*(argument.low for argument in arguments))
            return ONLY_NAN if value != value else Interval(value, value)
        nan = any(argument.nan for argument in arguments)
        if nan and self.name in ("pow", "hypot"):  # pow(1, NaN) and hypot(inf, NaN) are numbers
            return ANY_FLOAT
        if ONLY_NAN in arguments:
            return ONLY_NAN
        with np.errstate(all="ignore"):
            found = BOUNDS[self.name](*arguments)
        if found == ONLY_NAN:
            return found
        wide = widened(found, self.sort)
        least, most = _LIMITS.get(self.name, (-_INF, _INF))
        return Interval(max(wide.low, least), min(wide.high, most), nan or found.nan)


def widened(limits: Interval, sort: Sort = FLOAT64) -> Interval:
    """Return a range of floats of one sort, with `ULPS` more of them at each end."""
    low, high = (position(rounded(float(end), sort.width), sort) for end in limits[:2])
    low, high = max(low - ULPS, position(-_INF, sort)), min(high + ULPS, position(_INF, sort))
    return Interval(value_at(low, sort), value_at(high, sort), limits.nan)


def _spanning(values: Sequence[Any], nan: bool = False) -> Interval:
    return ANY_FLOAT if any(map(math.isnan, values)) else Interval(min(values), max(values), nan)


def _monotone(function: Callable[[float], Any], least: float = -_INF, most: float = _INF) -> _Bound:
    def bound(x: Interval) -> Interval:
        if x.high < least or x.low > most:
            return ONLY_NAN
        ends = [function(max(x.low, least)), function(min(x.high, most))]
        return _spanning(ends, x.low < least or x.high > most)

    return bound


def _size(x: Interval) -> Interval:
    return Interval(max(x.low, -x.high, 0.0), max(x.high, -x.low))


def _reaches(x: Interval, phase: float, period: float) -> bool:
    """Tell whether a range may hold phase + k * period, erring toward yes."""
    if max(-x.low, x.high) > 1e6:
        return True
    return bool(math.floor((x.high - phase) / period + 1e-9) >= (x.low - phase) / period - 1e-9)


def _wave(function: Callable[[float], float], crest: float) -> _Bound:
    def bound(x: Interval) -> Interval:
        if max(-x.low, x.high) == _INF:
            return Interval(-1.0, 1.0, True)
        values = [function(x.low), function(x.high)]
        turns = ((1.0, crest), (-1.0, crest + math.pi))
        return _spanning(values + [top for top, phase in turns if _reaches(x, phase, math.tau)])

    return bound


def _tangent(x: Interval) -> Interval:
    return ANY_FLOAT if _reaches(x, math.pi / 2, math.pi) else _monotone(math.tan)(x)


def _power(x: Interval, y: Interval) -> Interval:
    if x.low > 0:  # monotone in each argument, so the extremes are at corners
        return _spanning([np.power(a, b) for a in x[:2] for b in y[:2]])
    if y.low == y.high and 0 < y.low < _INF:
        if y.low % 1 and x.low < 0:
            return Interval(0.0, _INF, True)
        base = x if y.low % 2 == 1 else _size(x)
        return _spanning([np.power(a, y.low) for a in base[:2]])
    return ANY_FLOAT


def _angle(y: Interval, x: Interval) -> Interval:
    if x.low <= 0 and y.low <= 0 <= y.high:  # the origin, or the jump from pi to -pi
        return Interval(-math.pi, math.pi)
    return _spanning([math.atan2(a, b) for a in y[:2] for b in x[:2]])


def _remainder(x: Interval, y: Interval) -> Interval:
    divisor = _size(y)
    if divisor.low == 0 or _size(x).high == _INF:
        return ANY_FLOAT
    if y.low == y.high and (x.low >= 0 or x.high <= 0) and x.high - x.low < divisor.low / 2:
        first, last = math.fmod(x.low, y.low), math.fmod(x.high, y.low)
        if first <= last:  # no multiple of the divisor lies between the ends
            return Interval(first, last)
    return hull(Interval(0.0, 0.0), Interval(max(x.low, -divisor.high), min(x.high, divisor.high)))


BOUNDS: dict[str, _Bound] = {
    "sin": _wave(math.sin, math.pi / 2),
    "cos": _wave(math.cos, 0.0),
    "tan": _tangent,
    "asin": _monotone(math.asin, -1.0, 1.0),
    "acos": _monotone(math.acos, -1.0, 1.0),
    "atan": _monotone(math.atan),
    "atan2": _angle,
    "sinh": _monotone(np.sinh),
    "cosh": lambda x: _monotone(np.cosh)(_size(x)),
    "tanh": _monotone(math.tanh),
    "asinh": _monotone(math.asinh),
    "acosh": _monotone(math.acosh, 1.0),
    "atanh": _monotone(np.arctanh, -1.0, 1.0),
    "exp": _monotone(np.exp),
    "exp2": _monotone(np.exp2),
    "expm1": _monotone(np.expm1),
    "log": _monotone(np.log, 0.0),
    "log2": _monotone(np.log2, 0.0),
    "log10": _monotone(np.log10, 0.0),
    "log1p": _monotone(np.log1p, -1.0),
    "cbrt": _monotone(math.cbrt),
    "erf": _monotone(math.erf),
    "erfc": _monotone(math.erfc),
    "pow": _power,
    "hypot": lambda x, y: Interval(*map(np.hypot, _size(x)[:2], _size(y)[:2])),
    "fmod": _remainder,
}
_LIMITS = {
    **dict.fromkeys(("sin", "cos", "tanh", "erf"), (-1.0, 1.0)),
    **dict.fromkeys(("exp", "exp2", "hypot", "acos", "erfc"), (0.0, _INF)),
}
