"""The values of a sort, numbered in order, so that any of them can be bisected.

Neighboring floats get neighboring numbers: -0 is -1, +0 is 0, and NaN comes after infinity.
"""

import math
from typing import Any

from butfor._core.smt.semantics import bits_of_float, float_of_bits, signed
from butfor._core.smt.terms import Interval, Sort, Value

Positions = tuple[int, int]  # the first and last position


def position(value: Any, sort: Sort) -> int:
    if sort.kind != "float":
        return signed(value, sort.width) if sort.kind == "bits" else int(value)
    if value != value:
        return position(math.inf, sort) + 1
    size = bits_of_float(abs(value), sort.width)
    return size if math.copysign(1.0, value) > 0 else -size - 1


def value_at(place: int, sort: Sort) -> Value:
    if sort.kind != "float":
        return place % (1 << sort.width) if sort.kind == "bits" else bool(place)
    return float_of_bits(place, sort.width) if place >= 0 else -float_of_bits(~place, sort.width)


def whole_span(sort: Sort) -> Positions:
    if sort.kind == "float":
        return position(-math.inf, sort), position(math.nan, sort)
    return (-(1 << sort.width - 1), (1 << sort.width - 1) - 1) if sort.kind == "bits" else (0, 1)


def range_of(span: Positions, sort: Sort) -> Interval:
    """Return a range that holds every value of a span."""
    if sort.kind != "float":
        return Interval(*span)
    low, high = (value_at(place, sort) for place in span)
    if low != low:
        return Interval(math.inf, -math.inf, True)
    return Interval(low, math.inf, True) if high != high else Interval(low, high)
