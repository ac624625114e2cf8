"""Tables: a constant plus one function of each axis, given at its knots and linear between.

Such a sum can be counted. Tables live in numbered slots.
"""

import math

from butfor._core.certify.networks.grid import bent_axes
from butfor._core.certify.networks.job import (
    SPARE,
    Grid,
    Shape,
    Tables,
)
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import (
    WIDTH,
    at,
    filled,
    larger,
    smaller,
    total,
)
from butfor._core.space.schema import Floats

_RESCALE, _RESCALINGS = 1.7, 2
_ROUNDING = 2.0**-40  # of a few float64 operations on each axis, relative to their magnitudes


@step
def z_score(tables: Tables, slot: int) -> float:
    """Tell how many standard deviations the mean is above 0. The more, the more is certified."""
    z = float(tables.mean[slot] / tables.deviation[slot])
    return math.inf if tables.floor[slot] > 0 else z


@step
def fill_table(shape: Shape, tables: Tables, slot: int, value: float) -> None:
    for start in range(0, shape.axes, WIDTH):
        for knot in range(shape.knots):
            tables.values[slot, knot, at(start)] = filled(0.0)
    tables.constant[slot] = tables.floor[slot] = tables.mean[slot] = value
    tables.deviation[slot] = 1e-100


@step
def copy_table(shape: Shape, tables: Tables, slot: int, other: int) -> None:
    for start in range(0, shape.axes, WIDTH):
        for knot in range(shape.knots):
            tables.values[slot, knot, at(start)] = tables.values[other, knot, at(start)]
    tables.constant[slot], tables.floor[slot] = tables.constant[other], tables.floor[other]
    tables.mean[slot], tables.deviation[slot] = tables.mean[other], tables.deviation[other]


@step
def tabulate(
    grid: Grid, shape: Shape, tables: Tables, slot: int, form: Floats, scale: float
) -> None:
    """Write `scale` times a form. It still needs a `summarize`."""
    for start in range(0, shape.axes, WIDTH):
        slopes = form[at(start)] * scale  # past the last axis, t is 0
        for knot in range(shape.knots):
            tables.values[slot, knot, at(start)] = slopes * grid.t[knot, at(start)]
    for axis in range(bent_axes(shape)):
        for knot in range(shape.knots if grid.first_row[axis] else 0):
            row = grid.first_row[axis] + min(knot, grid.knots[axis] - 1)
            tables.values[slot, knot, axis] = form[row] * scale
    tables.constant[slot] = form[shape.axes] * scale


@step
def add_table(shape: Shape, tables: Tables, slot: int, other: int, scale: float) -> None:
    for start in range(0, shape.axes, WIDTH):
        for knot in range(shape.knots):
            tables.values[slot, knot, at(start)] += tables.values[other, knot, at(start)] * scale
    tables.constant[slot] += tables.constant[other] * scale


@step
def summarize(grid: Grid, shape: Shape, tables: Tables, slot: int) -> None:
    floors, means, variances = filled(0.0), filled(0.0), filled(0.0)
    for start in range(0, shape.axes, WIDTH):
        least, mean, square = filled(math.inf), filled(0.0), filled(0.0)
        for knot in range(shape.knots):
            value = tables.values[slot, knot, at(start)]
            weighted = value * grid.chance[knot, at(start)]
            least, mean, square = smaller(least, value), mean + weighted, square + weighted * value
        floors, means = floors + least - abs(least) * _ROUNDING, means + mean
        variances += abs(square - mean * mean)
    tables.floor[slot] = tables.constant[slot] + total(floors)
    tables.mean[slot] = tables.constant[slot] + total(means)
    tables.deviation[slot] = math.sqrt(total(variances) + 1e-200)


@step
def meet(
    grid: Grid, shape: Shape, tables: Tables, slot: int, first: int, second: int, scale: float
) -> None:
    """Write a table that is at most the table `first`, and at most `scale` times `second`.

    On each axis it is the lesser of the first and the shifted second. Any shifts are sound if the
    constant makes up for their sum. These put the crossing at the same fraction of every axis.
    """
    values, lows, spans, sizes = tables.values, filled(0.0), filled(0.0), filled(0.0)
    for start in range(0, shape.axes, WIDTH):
        least, most = filled(math.inf), filled(-math.inf)
        for knot in range(shape.knots):
            difference = values[first, knot, at(start)] - values[second, knot, at(start)] * scale
            least, most = smaller(least, difference), larger(most, difference)
        tables.least[at(start)], tables.span[at(start)] = least, most - least
        lows, spans = lows + least, spans + (most - least)
        sizes += abs(least) + abs(most) + abs(values[first, 0, at(start)])
    constant = tables.constant[first]
    low, span = constant - tables.constant[second] * scale + total(lows), total(spans)
    fraction = min(max(-low / (span + 1e-300), 0.0), 1.0)
    for start in range(0, shape.axes, WIDTH):
        shift = tables.least[at(start)] + tables.span[at(start)] * fraction
        for knot in range(shape.knots):
            shifted = values[second, knot, at(start)] * scale + shift
            values[slot, knot, at(start)] = smaller(values[first, knot, at(start)], shifted)
    rounding = (abs(constant) + abs(low) + total(sizes)) * _ROUNDING
    tables.constant[slot] = constant - max(low + span * fraction, 0.0) - rounding
    summarize(grid, shape, tables, slot)


@step
def meet_signs(grid: Grid, shape: Shape, tables: Tables, slot: int, other: int) -> None:
    """Make `slot` a table that is positive only where it and `other` both were.

    Only signs matter, so the safer table may be scaled up, which moves the loss away from the
    boundary of the weaker. Both spare slots are overwritten.
    """
    if tables.floor[other] > 0:
        return
    if tables.floor[slot] > 0:
        copy_table(shape, tables, slot, other)
        return
    weak, safe = (slot, other) if z_score(tables, slot) < z_score(tables, other) else (other, slot)
    scale = tables.deviation[weak] / tables.deviation[safe]
    scale = scale if 1e-6 < scale < 1e6 else 1.0
    best, trial = SPARE, SPARE + 1
    meet(grid, shape, tables, best, weak, safe, scale)
    for _ in range(_RESCALINGS):
        scale *= _RESCALE
        meet(grid, shape, tables, trial, weak, safe, scale)
        if z_score(tables, trial) <= z_score(tables, best):
            break
        best, trial = trial, best
    copy_table(shape, tables, slot, best)


@step
def pin_protected(grid: Grid, shape: Shape, tables: Tables, slot: int, greatest: bool) -> None:
    """Fix each protected axis at the knot where the table is greatest, or least."""
    for axis in range(shape.free, shape.axes):
        chosen = tables.values[slot, 0, axis]
        for knot in range(shape.knots):
            value = tables.values[slot, knot, axis]
            chosen = max(chosen, value) if greatest else min(chosen, value)
            tables.values[slot, knot, axis] = 0.0
        tables.constant[slot] += chosen
    summarize(grid, shape, tables, slot)
