"""Passes that bound a head from below, and the search for good lower slopes in them."""

import math
from typing import NamedTuple

from butfor._core.certify.kernels import inline, inner
from butfor._core.certify.lanes import (
    WIDTH,
    aligned,
    at,
    filled,
    if_positive,
    larger,
    root,
    smaller,
)
from butfor._core.certify.networks.backward import Symbols, substitute
from butfor._core.certify.networks.grid import Grid, Shape, extent, moments, tilt
from butfor._core.space.schema import Floats

_STEP = 2.0  # a slope moves by this for an input as large as the unit's whole range
_FARTHEST = 3.0  # deviations from the mean at which to look for a bound's zero
# The share of the upper lines' cost that branching is expected to win back. Beside a plateau, the
# flat bound often starts far behind a steep one, and yet is the only one that can prove the box.
_HOPE = 0.8


class Passes(NamedTuple):
    head: Floats  # (rows,): the form to bound
    typical_gap: Floats  # (symbols,): the mean cost of its upper line, once that is a table
    # (columns,): what each bound is worth
    floor: Floats  # its least value in the box
    z_score: Floats  # about that of its table; infinite if the floor is above 0
    hope: Floats  # the z-score that branching may bring
    deviation: Floats
    costliest: Floats  # the ReLU whose upper line costs most
    cost: Floats  # in deviations
    points: Floats  # (rows, 8): room


def empty_passes(units: int, rows: int, columns: int) -> Passes:
    return Passes(
        head=aligned(rows),
        typical_gap=aligned(units),
        floor=aligned(columns),
        z_score=aligned(columns),
        hope=aligned(columns),
        deviation=aligned(columns),
        costliest=aligned(columns),
        cost=aligned(columns),
        points=aligned(rows, WIDTH),
    )


@inner
def search_slopes(
    grid: Grid, shape: Shape, symbols: Symbols, passes: Passes, layer: int, start: int
) -> None:
    """Run and judge a pass at column `start`, and after it a second with better lower slopes."""
    for first in (start, start + WIDTH):
        run_pass(grid, shape, symbols, passes, layer, first)
        _judge(grid, shape, symbols, passes, layer, first)
        if first == start:
            _step(grid, shape, symbols, passes, layer, start)


@inner
def run_pass(
    grid: Grid, shape: Shape, symbols: Symbols, passes: Passes, layer: int, start: int
) -> None:
    """Bound the head with the lines of eight columns, and find their floors."""
    for row in range(shape.rows + symbols.before[layer]):
        symbols.targets[row, at(start)] = filled(passes.head[row])
    loss = substitute(symbols, shape, layer, start)
    passes.floor[at(start)] = extent(grid, shape, symbols.targets, start)[0] + loss


@inline
def _judge(
    grid: Grid, shape: Shape, symbols: Symbols, passes: Passes, layer: int, start: int
) -> None:
    """Estimate what eight bounds would certify, without making their tables."""
    own, costs, most, costliest = at(start), filled(0.0), filled(0.0), filled(0.0)
    for symbol in range(symbols.before[layer]):
        owed = larger(-symbols.targets[shape.rows + symbol, own], 0.0)
        cost = owed * symbols.relaxed[symbol, own] * passes.typical_gap[symbol]
        costs += cost
        if symbols.step[symbol]:
            most, costliest = larger(most, cost), if_positive(cost - most, symbol, costliest)
    mean, variance = moments(grid, shape, symbols.targets, start)
    passes.deviation[own] = root(variance)
    scale = 1.0 / passes.deviation[own]
    passes.z_score[own] = if_positive(passes.floor[own], math.inf, (mean - costs) * scale)
    passes.hope[own] = passes.z_score[own] + costs * scale * _HOPE
    passes.costliest[own], passes.cost[own] = costliest, most * scale


@inline
def _step(
    grid: Grid, shape: Shape, symbols: Symbols, passes: Passes, layer: int, start: int
) -> None:
    """Give the next eight columns the lines of these, with each lower slope moved uphill.

    A bound matters most at its likeliest zero. There, it rises with a unit's lower slope if the
    unit's input is positive in the relaxed network.
    """
    own, following, points, forms = at(start), at(start + WIDTH), passes.points, symbols.forms
    pull = larger(smaller(passes.z_score[own], _FARTHEST), -_FARTHEST) / passes.deviation[own]
    tilt(grid, shape, symbols.targets, start, pull, points)
    for earlier in range(layer):
        rows = shape.rows + symbols.before[earlier]
        for symbol in range(symbols.before[earlier], symbols.before[earlier + 1]):
            unit = symbols.unit[symbol]
            z, more = points[0, at(0)] * (forms[0, unit] * (rows & 1)), filled(0.0)
            for row in range(rows & 1, rows, 2):  # two sums at a time
                z += points[row, at(0)] * forms[row, unit]
                more += points[row + 1, at(0)] * forms[row + 1, unit]
            z += more
            lower, upper = symbols.lower[symbol, own], symbols.upper[symbol, own]
            relaxed, row = symbols.relaxed[symbol, own], shape.rows + symbol
            above = upper * z + relaxed * passes.typical_gap[symbol]
            points[row, at(0)] = if_positive(symbols.targets[row, own], lower * z, above)
            moved = lower + z * (symbols.step[symbol] * _STEP)
            symbols.lower[symbol, following] = larger(smaller(moved, 1.0), 0.0)
            symbols.upper[symbol, following], symbols.relaxed[symbol, following] = upper, relaxed
