"""Python's operations on floats as terms, with calls for those that solvers lack."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.smt import formulas as f
from butfor._core.smt.elementary import Elementary
from butfor._core.smt.ranges import ANY_FLOAT
from butfor._core.smt.terms import FLOAT64, Interval, Term, constant


@dataclass(frozen=True)
class Ratio:
    """The quotient of two integers of some width, rounded once."""

    width: int
    name: str = "ratio"

    def evaluate(self, rows: Sequence[Sequence[Any]]) -> list[float]:
        signed = (
            [value - (value >> self.width - 1 << self.width) for value in row] for row in rows
        )
        return [_ratio(*row) for row in signed]

    def bound(self, rows: Sequence[Sequence[Interval]]) -> list[Interval]:
        def of(a: Interval, b: Interval) -> Interval:
            ends = [_ratio(x, y) for x in a[:2] for y in b[:2]]
            return ANY_FLOAT if b.low <= 0 <= b.high else Interval(min(ends), max(ends))

        return [of(*row) for row in rows]


def _ratio(a: int, b: int) -> float:
    return a / b if b else math.copysign(math.inf, a) if a else math.nan


@dataclass(frozen=True)
class Rounding:
    """`round` to some decimal places. It is monotone, as it rounds the exact value."""

    digits: int
    name: str = "round"

    def evaluate(self, rows: Sequence[Sequence[Any]]) -> list[float]:
        return [self._round(x) for (x,) in rows]

    def bound(self, rows: Sequence[Sequence[Interval]]) -> list[Interval]:
        return [Interval(self._round(x.low), self._round(x.high), x.nan) for (x,) in rows]

    def _round(self, x: float) -> float:
        try:
            return round(x, self.digits)
        except OverflowError:
            return math.copysign(math.inf, x)


@dataclass(frozen=True, eq=False)
class Monotone:
    """A library's function that rises with each float or, where `falling` says so, falls."""

    compute: Callable[[list[float]], Any]
    falling: tuple[bool, ...]
    name: str = "library"

    def evaluate(self, rows: Sequence[Sequence[Any]]) -> list[float]:
        return [self._at(list(row)) for row in rows]

    def bound(self, rows: Sequence[Sequence[Interval]]) -> list[Interval]:
        def of(row: Sequence[Interval]) -> Interval:
            pairs = list(zip(row, self.falling, strict=True))
            low, high = (self._at([x[end ^ falls] for x, falls in pairs]) for end in (0, 1))
            if not low <= high or any(x.low > x.high for x in row):
                return ANY_FLOAT
            # Between infinite ends there may be a NaN: inf - inf, or 0 * inf.
            ends = (low, high, *(end for x in row for end in x[:2]))
            return Interval(low, high, any(x.nan for x in row) or any(map(math.isinf, ends)))

        return [of(row) for row in rows]

    def _at(self, values: list[float]) -> float:
        try:
            with np.errstate(all="ignore"):
                return float(self.compute(values))
        except (ValueError, OverflowError):  # where the caller has stopped the run
            return math.nan


def from_numpy(name: str, *arguments: Term) -> Term:
    """Call a function of `elementary.BOUNDS` as NumPy computes it, which may differ from C."""
    return f.call(_of_numpy(name), FLOAT64, *arguments)


@cache
def _of_numpy(name: str) -> Elementary:
    function: Any = np.float64.__pow__ if name == "pow" else getattr(np, name)

    def compute(*values: float) -> float:
        with np.errstate(all="ignore"):
            return float(function(*map(np.float64, values)))

    return Elementary(name, FLOAT64, compute)


def from_math(name: str, *arguments: Term) -> Term:
    """Call a function of `elementary.BOUNDS` as Python computes it, with C's NaN for errors."""
    if name not in _FROM_MATH:
        function, loose = getattr(math, name), getattr(np, _IN_NUMPY.get(name, name), None)

        def compute(*values: float) -> float:
            try:
                return float(function(*values))
            except (ValueError, OverflowError):
                assert loose
                with np.errstate(all="ignore"):
                    return float(loose(*values))

        _FROM_MATH[name] = Elementary(name, FLOAT64, compute)
    return f.call(_FROM_MATH[name], FLOAT64, *arguments)


_FROM_MATH: dict[str, Elementary] = {}
_IN_NUMPY = {
    "pow": "power",
    **{name: f"arc{name[1:]}" for name in ("asin", "acos", "acosh", "atanh")},
}


def on_floats(name: str, x: Term, y: Term) -> Term:
    if name in ("+", "-", "*", "/"):
        return f.apply({"+": "fp.add", "-": "fp.sub", "*": "fp.mul", "/": "fp.div"}[name], x, y)
    if name == "**":
        return from_math("pow", x, y)
    if name not in ("//", "%"):
        raise UnsupportedError(f"{name} needs whole numbers")
    # As CPython does it: C's remainder, moved to the divisor's side of zero.
    zero, one, half = (constant(value, FLOAT64) for value in (0.0, 1.0, 0.5))
    rest, below = from_math("fmod", x, y), f.apply("fp.lt", y, zero)
    exact = f.apply("fp.eq", rest, zero)
    adjusts = f.both(f.negate(exact), f.negate(f.equal(below, f.apply("fp.lt", rest, zero))))
    if name == "%":
        signed_zero = f.ite(below, constant(-0.0, FLOAT64), zero)
        return f.ite(exact, signed_zero, f.ite(adjusts, f.apply("fp.add", rest, y), rest))
    times = f.apply("fp.div", f.apply("fp.sub", x, rest), y)
    times = f.ite(adjusts, f.apply("fp.sub", times, one), times)
    floor = f.apply("fp.roundToIntegral", times, detail="RTN")
    nearer = f.apply("fp.lt", half, f.apply("fp.sub", times, floor))
    snapped = f.ite(nearer, f.apply("fp.add", floor, one), floor)
    return f.ite(
        f.apply("fp.eq", times, zero), f.apply("fp.mul", zero, f.apply("fp.div", x, y)), snapped
    )
