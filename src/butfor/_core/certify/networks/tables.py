"""Tables: a constant plus one function of each axis, given at its knots and linear between.

Such a sum can be counted. Tables live in numbered slots of one array.
"""

import math
from typing import NamedTuple

from butfor._core.certify.kernels import inline, inner
from butfor._core.certify.lanes import WIDTH, at, filled, larger, smaller, total
from butfor._core.certify.networks.grid import *
from butfor._core.space.schema import Floats

# The columns of Tables.totals. FLOOR is the least value in the box. MEAN and DEVIATION only guide.
CONSTANT, FLOOR, MEAN, DEVIATION = range(4)
# The rows of Tables.ranges, which hold one value for each axis.
LEAST, SPAN = range(2)

_ROUNDING = 2.0**-40  # of a few float64 operations on each axis, relative to their magnitudes


class Tables(NamedTuple):
    values: Floats  # (slots, knots, axes)
    totals: Floats  # (slots, 4)
    ranges: Floats  # (2, axes): those of the difference in the last `meet`


@inline
def z_score(tables: Tables, slot: int) -> float:
    """Tell how many standard deviations the mean is above 0. The more, the more is certified."""
    if tables.totals[slot, FLOOR] > 0:
        return math.inf
    return float(tables.totals[slot, MEAN] / tables.totals[slot, DEVIATION])


@inner
def tabulate(grid: Grid, shape: Shape, tables: Tables, slot: int, form: Floats, scale: float) -> None:
    """Write `scale` times a form, given as one vector of rows. It still needs a `summarize`."""
    for start in range(0, shape.width, WIDTH):
        slopes = form[at(start)] * scale
        for knot in range(shape.knots):
            tables.values[slot, knot, at(start)] = slopes * grid.knots[T, knot, at(start)]
    for axis in range(shape.axes if shape.rows > shape.axes + 1 else 0):
        first = grid.axes[FIRST_ROW, axis]
        if first:
            last = grid.axes[KNOT_COUNT, axis] - 1
            for knot in range(shape.knots):
                tables.values[slot, knot, axis] = form[first + min(knot, last)] * scale
    tables.totals[slot, CONSTANT] = form[shape.axes] * scale


@inline
def add_table(shape: Shape, tables: Tables, slot: int, other: int, scale: float) -> None:
    for knot in range(shape.knots):
        for start in range(0, shape.width, WIDTH):
            tables.values[slot, knot, at(start)] += tables.values[other, knot, at(start)] * scale
    tables.totals[slot, CONSTANT] += tables.totals[other, CONSTANT] * scale


@inline
def copy_table(shape: Shape, tables: Tables, slot: int, other: int) -> None:
    for knot in range(shape.knots):
        for start in range(0, shape.width, WIDTH):
            tables.values[slot, knot, at(start)] = tables.values[other, knot, at(start)]
    for column in range(4):
        tables.totals[slot, column] = tables.totals[other, column]


@inner
def summarize(grid: Grid, shape: Shape, tables: Tables, slot: int) -> None:
    floors, means, variances = filled(0.0), filled(0.0), filled(0.0)
    for start in range(0, shape.width, WIDTH):
        least, mean, square = filled(math.inf), filled(0.0), filled(0.0)
        for knot in range(shape.knots):
            value = tables.values[slot, knot, at(start)]
            weighted = value * grid.knots[CHANCE, knot, at(start)]
            least, mean, square = smaller(least, value), mean + weighted, square + weighted * value
        floors, means = floors + least - abs(least) * _ROUNDING, means + mean
        variances += abs(square - mean * mean)
    constant = tables.totals[slot, CONSTANT]
    tables.totals[slot, FLOOR] = constant + total(floors)
    tables.totals[slot, MEAN] = constant + total(means)
    tables.totals[slot, DEVIATION] = math.sqrt(total(variances) + 1e-200)


@inner
def meet(grid: Grid, shape: Shape, tables: Tables, slot: int, first: int, second: int, scale: float) -> None:
    """Write a table that is at most the table `first`, and at most `scale` times `second`.

    On each axis it is the lesser of the first and the shifted second. Any shifts are sound if the
    constant makes up for their sum. These put the crossing at the same fraction of every axis.
    """
    values, ranges = tables.values, tables.ranges
    lows, spans, sizes = filled(0.0), filled(0.0), filled(0.0)
    for start in range(0, shape.width, WIDTH):
        least, most = filled(math.inf), filled(-math.inf)
        for knot in range(shape.knots):
            difference = values[first, knot, at(start)] - values[second, knot, at(start)] * scale
            least, most = smaller(least, difference), larger(most, difference)
        ranges[LEAST, at(start)], ranges[SPAN, at(start)] = least, most - least
        lows, spans = lows + least, spans + (most - least)
        sizes += abs(least) + abs(most) + abs(values[first, 0, at(start)])
    constant = tables.totals[first, CONSTANT]
    low, span = constant - tables.totals[second, CONSTANT] * scale + total(lows), total(spans)
    fraction = min(max(-low / (span + 1e-300), 0.0), 1.0)
    for start in range(0, shape.width, WIDTH):
        shift = ranges[LEAST, at(start)] + ranges[SPAN, at(start)] * fraction
        for knot in range(shape.knots):
            shifted = values[second, knot, at(start)] * scale + shift
            values[slot, knot, at(start)] = smaller(values[first, knot, at(start)], shifted)
    rounding = (abs(constant) + abs(low) + total(sizes)) * _ROUNDING
    tables.totals[slot, CONSTANT] = constant - max(low + span * fraction, 0.0) - rounding
    summarize(grid, shape, tables, slot)


@inner
def meet_signs(grid: Grid, shape: Shape, tables: Tables, slot: int, other: int, spare: int, knobs: Floats) -> None:
    """Make `slot` a table that is positive only where it and `other` both were.

    Only signs matter, so the safer table may be scaled up, which moves the loss away from the
    boundary of the other. The slots `spare` and the next are overwritten.
    """
    if tables.totals[other, FLOOR] > 0:
        return
    if tables.totals[slot, FLOOR] > 0:
        copy_table(shape, tables, slot, other)
        return
    weak, safe = (slot, other) if z_score(tables, slot) < z_score(tables, other) else (other, slot)
    ratio = tables.totals[weak, DEVIATION] / tables.totals[safe, DEVIATION]
    scale = ratio * knobs[5] if 1e-6 < ratio < 1e6 else 1.0
    best, trial = spare, spare + 1
    meet(grid, shape, tables, best, weak, safe, 1.0 if knobs[6] else scale)
    if knobs[6]:
        scale /= knobs[4]
    for step in range(int(knobs[3])):
        scale *= knobs[4]
        meet(grid, shape, tables, trial, weak, safe, scale)
        if z_score(tables, trial) > z_score(tables, best):
            best, trial = trial, best
        elif step > 0 or not knobs[6]:
            break
    copy_table(shape, tables, slot, best)


@inner
def pin_protected(grid: Grid, shape: Shape, tables: Tables, slot: int, best: bool) -> None:
    """Fix each protected axis at the knot where the table is greatest, or least."""
    for axis in range(shape.free, shape.axes):
        chosen = tables.values[slot, 0, axis]
        for knot in range(shape.knots):
            value = tables.values[slot, knot, axis]
            chosen = max(chosen, value) if best else min(chosen, value)
            tables.values[slot, knot, axis] = 0.0
        tables.totals[slot, CONSTANT] += chosen
    summarize(grid, shape, tables, slot)
