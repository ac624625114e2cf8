"""What a condition can come to anywhere in a box, by interval arithmetic.

Rounding is monotone, so the rounded results at the corners enclose the rounded result within.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from butfor._core.space.expression import Constant, Name, Term
from butfor._core.space.schema import Floats, Mask

_ARITHMETIC = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "min": np.minimum,
    "max": np.maximum, "//": np.floor_divide, "%": np.mod, "**": np.power,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Interval:
    """The numbers from `low` to `high`, none if `low` is the greater, and NaN if `missing`."""

    low: Floats
    high: Floats
    missing: Mask

    @classmethod
    def exactly(cls, values: Floats) -> "Interval":
        gaps = np.isnan(values)
        return cls(np.where(gaps, np.inf, values), np.where(gaps, -np.inf, values), gaps)

    @classmethod
    def of_truth(cls, can_hold: Mask, can_fail: Mask) -> "Interval":
        return cls(np.where(can_fail, 0.0, 1.0), np.where(can_hold, 1.0, 0.0), np.array(False))

    @property
    def known(self) -> Mask:
        return self.low <= self.high

    @property
    def is_point(self) -> Mask:
        return np.asarray(~self.known | ((self.low == self.high) & ~self.missing))

    @property
    def point(self) -> Floats:
        return np.where(self.known, self.low, np.nan)

    @property
    def can_hold(self) -> Mask:
        return np.asarray(self.missing | (self.known & ((self.low != 0) | (self.high != 0))))

    @property
    def can_fail(self) -> Mask:
        return (self.low <= 0) & (self.high >= 0)


def truth(term: Term, intervals: Mapping[str, Interval]) -> tuple[Mask, Mask]:
    """Tell where a condition's term can be true, and where it can be false."""
    with np.errstate(all="ignore"):
        interval = _evaluate(term, intervals)
    return interval.can_hold, interval.can_fail


def _evaluate(term: Term, intervals: Mapping[str, Interval]) -> Interval:
    if isinstance(term, Constant):
        return Interval.exactly(np.array(float(term.value)))
    if isinstance(term, Name):
        return intervals[term.path]
    first, *rest = (_evaluate(operand, intervals) for operand in term.operands)
    if term.operator == "if":
        return _either(first.can_hold, rest[0], first.can_fail, rest[1])
    if not rest and term.operator not in ("+", "and", "or"):
        return _unary(term.operator, first)
    if not rest:
        return first
    return reduce(lambda a, b: _binary(term.operator, a, b), rest, first)


def _either(take_a: Mask, a: Interval, take_b: Mask, b: Interval) -> Interval:
    use_a, use_b = take_a & a.known, take_b & b.known
    return Interval(
        np.minimum(np.where(use_a, a.low, np.inf), np.where(use_b, b.low, np.inf)),
        np.maximum(np.where(use_a, a.high, -np.inf), np.where(use_b, b.high, -np.inf)),
        (take_a & a.missing) | (take_b & b.missing),
    )


def _unary(operator: str, a: Interval) -> Interval:
    infinite = a.known & (np.isinf(a.low) | np.isinf(a.high))
    finite = a.known & (a.low < np.inf) & (a.high > -np.inf)
    match operator:
        case "neg":
            return Interval(-a.high, -a.low, a.missing)
        case "abs":
            least = np.where(a.known, np.maximum(np.maximum(a.low, -a.high), 0), np.inf)
            return Interval(
                least, np.where(a.known, np.maximum(-a.low, a.high), -np.inf), a.missing
            )
        case "not":
            return Interval.of_truth(a.can_fail, a.can_hold)
        case "isinf":
            return Interval.of_truth(infinite, a.missing | finite)
        case "isfinite":
            return Interval.of_truth(finite, a.missing | infinite)
        case _:
            return Interval.of_truth(a.missing, a.known)


def _binary(operator: str, a: Interval, b: Interval) -> Interval:
    known, missing = a.known & b.known, a.missing | b.missing
    single = (a.low == a.high) & (b.low == b.high)
    match operator:
        case "and":
            return Interval.of_truth(a.can_hold & b.can_hold, a.can_fail | b.can_fail)
        case "or":
            return Interval.of_truth(a.can_hold | b.can_hold, a.can_fail & b.can_fail)
        case "<":
            return Interval.of_truth(known & (a.low < b.high), missing | (a.high >= b.low))
        case "<=":
            return Interval.of_truth(known & (a.low <= b.high), missing | (a.high > b.low))
        case ">" | ">=":
            return _binary(operator.replace(">", "<"), b, a)
        case "==":
            meet = known & (a.low <= b.high) & (b.low <= a.high)
            return Interval.of_truth(meet, missing | ~(single & meet))
        case "!=":
            return _unary("not", _binary("==", a, b))
    return _arithmetic(operator, a, b)


def _arithmetic(operator: str, a: Interval, b: Interval) -> Interval:
    apply = _ARITHMETIC[operator]
    pairs = product((a.low, a.high), (b.low, b.high))
    corners = np.array(np.broadcast_arrays(*(apply(x, y) for x, y in pairs)))
    # Where it is monotone in each operand, an operation has its extremes at the corners.
    monotone = np.isfinite(corners).all(axis=0) & (operator not in ("%", "**"))
    if operator in ("/", "//"):
        monotone &= ~b.can_fail
    unbounded = a.known & b.known & ~monotone | (operator == "**")  # even NaN ** 0 is a number
    low = np.where(unbounded, -np.inf, np.where(a.known & b.known, corners.min(axis=0), np.inf))
    high = np.where(unbounded, np.inf, np.where(a.known & b.known, corners.max(axis=0), -np.inf))
    exact, point = a.is_point & b.is_point, Interval.exactly(apply(a.point, b.point))
    return Interval(
        np.where(exact, point.low, low),
        np.where(exact, point.high, high),
        np.where(exact, point.missing, a.missing | b.missing | unbounded),
    )
