"""Tables: functions on a box that are a sum over its features, and how to count with them.

Each feature of the box is cut into a few *slices* of cells. A table has a number for each slice,
and its value for a person is the sum of the numbers of the slices that the person lies in.
"""

import math
from typing import NamedTuple

from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import WIDTH
from butfor._core.runtime.kernels.lanes import at as block
from butfor._core.runtime.kernels.views import floats, integers
from butfor._core.space.schema import Floats, Indices

# Relative to a table's magnitudes: far above the float64 rounding of a few sums of them.
ROUNDING = 2.0**-38
SHARE_ERROR = 1e-9  # likewise, for a sum of products of shares


class Slices(NamedTuple):
    """The slices of one box, and the workspace of its tables."""

    starts: Indices = integers("starts")  # feature j has the slices starts[j] to starts[j + 1]
    shares: Floats = floats("slices")  # those of a feature add up to 1
    own: Indices = integers(2, "slices")  # each slice's first cell, and the one after its last
    seen: Indices = integers(2, "slices")  # the same for the variant at hand
    low: Floats = floats("features")  # the extremes of the table last given to `lowest`
    high: Floats = floats("features")
    bins: Floats = floats(2, "bins")
    # The workspace of `counting`:
    levels: Floats = floats("features", 3)
    histograms: Floats = floats(2, "room")
    binned: Floats = floats("room")  # all 0 between features
    steps: Indices = integers("room")


@step
def add_scaled(out: Floats, start: int, source: Floats, first: int, count: int, by: float) -> None:
    """Do out[start:][:count] += by * source[first:][:count], with the same bits everywhere."""
    whole = count & -WIDTH
    for place in range(0, whole, WIDTH):
        own = block(start + place)
        out[own] = out[own] + source[block(first + place)] * by
    for place in range(whole, count):
        out[start + place] += by * source[first + place]


@step
def slice_count(slices: Slices) -> int:
    return int(slices.starts[len(slices.low)])


@step
def lowest(table: Floats, slices: Slices) -> float:
    """Return a number below the table on the whole box; NaN if the table is not finite."""
    total = size = 0.0
    for feature in range(len(slices.low)):
        low = high = table[slices.starts[feature]]
        for at in range(slices.starts[feature], slices.starts[feature + 1]):
            low, high = min(low, table[at]), max(high, table[at])
            size += abs(table[at])
        slices.low[feature], slices.high[feature] = low, high
        total += low
    return total - ROUNDING * size if size < 1e200 else math.nan


@step
def shift(table: Floats, slices: Slices, constant: float) -> None:
    for at in range(slices.starts[1]):
        table[at] += constant


@step
def combine(table: Floats, kept: float, other: Floats, added: float, slices: Slices) -> None:
    """Make `table` the sum of `kept` times itself and `added` times `other`."""
    for at in range(slice_count(slices)):
        table[at] = (kept * table[at] if kept else 0.0) + added * other[at]


@step
def moments(table: Floats, slices: Slices) -> tuple[float, float]:
    """Return the table's mean and standard deviation. They guide choices, and prove nothing."""
    total = variance = 0.0
    for feature in range(len(slices.low)):
        base, mean, square = table[slices.starts[feature]], 0.0, 0.0
        for at in range(slices.starts[feature], slices.starts[feature + 1]):
            mean += slices.shares[at] * (table[at] - base)
            square += slices.shares[at] * (table[at] - base) * (table[at] - base)
        total, variance = total + base + mean, variance + max(square - mean * mean, 0.0)
    return total, math.sqrt(variance) + 1e-9 * abs(total) + 1e-150


@step
def z_score(table: Floats, slices: Slices) -> float:
    """Tell how many standard deviations the mean is above 0. The more, the more is shown."""
    mean, deviation = moments(table, slices)
    return math.inf if lowest(table, slices) > 0 else mean / deviation


@step
def meet(table: Floats, other: Floats, spare: Floats, slices: Slices) -> None:
    """Lower `table` until it is nowhere above `other` either.

    For any offsets s, the sum over features of min(table, other + s) is at most `table`, and at
    most `other` plus the sum of s. The offsets chosen here add up to about 0 where the two cross.
    """
    combine(spare, 0.0, table, 1.0, slices)
    combine(spare, 1.0, other, -1.0, slices)
    least, span = lowest(spare, slices), 1e-300
    for feature in range(len(slices.low)):
        span += slices.high[feature] - slices.low[feature]
    part, added, size = min(max(-least / span, 0.0), 1.0), 0.0, 0.0
    for feature in range(len(slices.low)):
        offset = slices.low[feature] + part * (slices.high[feature] - slices.low[feature])
        added += offset
        for at in range(slices.starts[feature], slices.starts[feature + 1]):
            size += abs(table[at]) + abs(other[at])
            table[at] = min(table[at], other[at] + offset)
    shift(table, slices, -max(added, 0.0) - ROUNDING * size)


@step
def meet_signs(table: Floats, other: Floats, spare: Floats, slices: Slices) -> None:
    """Lower `table` until it is positive only where `other` is too."""
    if lowest(other, slices) > 0:
        return
    if lowest(table, slices) > 0:
        combine(table, 0.0, other, 1.0, slices)
        return
    # A positive factor keeps the signs, and tables of like variance lose less when they meet.
    factor = moments(other, slices)[1] / moments(table, slices)[1]
    combine(table, min(max(factor, 1 / 64), 64.0), other, 0.0, slices)
    meet(table, other, spare, slices)


@step
def share_positive(table: Floats, slices: Slices, count: int) -> float:
    """Return a lower bound on the share of the box where the table is positive.

    It is 1 only if that is so for everybody. What each slice adds to its feature's least is
    rounded down to whole bins, `count` of which make up what the table lacks at its lowest. One
    convolution for each feature then gives the share that adds no more than `count` bins.
    """
    lack = -lowest(table, slices)
    if not lack > 0:
        return 1.0 if lack < 0 else 0.0
    span = 0.0
    for feature in range(len(slices.low)):
        span += slices.high[feature] - slices.low[feature]
    if span <= lack:
        return 0.0
    before, after, used = slices.bins[0], slices.bins[1], 1
    before[0] = 1.0
    for feature in range(len(slices.low)):
        low = slices.low[feature]
        most = int(min((slices.high[feature] - low) / lack * count, count + 1.0))
        if most == 0:
            continue
        reached = min(used + most, count + 1)
        for place in range(reached):
            after[place] = 0.0
        for at in range(slices.starts[feature], slices.starts[feature + 1]):
            added = int(min((table[at] - low) / lack * count, count + 1.0))
            add_scaled(after, added, before, 0, min(used, count + 1 - added), slices.shares[at])
        before, after, used = after, before, reached
    short = SHARE_ERROR
    for place in range(used):
        short += before[place]
    return max(1.0 - short, 0.0)
