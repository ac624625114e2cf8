"""Backward substitution, as in CROWN: bounds forms over symbols by forms over the box alone.

Stable units are already substituted, so a pass never visits them. One *pass* works on eight
columns, each with its own form and its own lines.
"""

import math

from butfor._core.certify.networks.grid import extent, moments, tilt
from butfor._core.certify.networks.job import NetworkJob, Shape, Symbols
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import (
    WIDTH,
    Lanes,
    at,
    filled,
    if_positive,
    larger,
    root,
    smaller,
)
from butfor._core.space.schema import Floats, Indices

_LEARNING_RATE = 2.0  # a lower slope moves by this for an input as large as the unit's whole range
_BOLDNESS = 3.0  # one column in four takes so much longer steps
_DECAY = 0.7
_OF_GAP_VARIANCE = 0.3  # the variance of a symbol's table, over the square of its mean
_FARTHEST = 5.0  # standard deviations from the mean at which to look for a bound's zero
# The share of the upper lines' loss that branching is expected to win back. Beside a plateau, the
# flat bound often starts far behind a steep one, and yet is the only one that can prove the box.
_WON_BACK = 0.7


@step
def add_products(
    out: Floats, start: int, rows: int, symbols: Symbols, units: Indices, first: int, stop: int
) -> None:
    """Add to eight columns of `out` the forms of units[first:stop], times factors[first:stop]."""
    forms, factors = symbols.forms, symbols.factors
    for row in range(0, rows - 3, 4):  # four sums at a time keep the multipliers busy
        a, b = out[row, at(start)], out[row + 1, at(start)]
        c, d = out[row + 2, at(start)], out[row + 3, at(start)]
        for index in range(first, stop):
            unit, factor = units[index], factors[index, at(0)]
            a, b = a + factor * forms[row, unit], b + factor * forms[row + 1, unit]
            c, d = c + factor * forms[row + 2, unit], d + factor * forms[row + 3, unit]
        out[row, at(start)], out[row + 1, at(start)] = a, b
        out[row + 2, at(start)], out[row + 3, at(start)] = c, d
    for row in range(rows & -4, rows):
        a = out[row, at(start)]
        for index in range(first, stop):
            a = a + factors[index, at(0)] * forms[row, units[index]]
        out[row, at(start)] = a


@step
def substitute(symbols: Symbols, shape: Shape, layer: int, start: int) -> Lanes:
    """Replace each symbol before `layer` by one of its lines, in eight targets.

    Afterwards the rows of the box, plus the result, lie below what the targets were. The row of
    each symbol is left holding its multiplier.
    """
    targets, loss = symbols.targets, filled(0.0)
    for earlier in range(layer - 1, -1, -1):
        first, stop = symbols.before[earlier], symbols.before[earlier + 1]
        for symbol in range(first, stop):
            multiplier = targets[shape.rows + symbol, at(start)]
            # A positive multiplier keeps the order, and so takes the lower line.
            lower, upper = symbols.lower[symbol, at(start)], symbols.upper[symbol, at(start)]
            symbols.factors[symbol, at(0)] = multiplier * if_positive(multiplier, lower, upper)
            gap = symbols.relaxed[symbol, at(start)] * symbols.gap[symbol]
            loss += smaller(multiplier, 0.0) * gap
        if stop > first:
            add_products(targets, start, shape.rows + first, symbols, symbols.unit, first, stop)
    return loss


@step
def search_slopes(job: NetworkJob, shape: Shape, layer: int, start: int, ascents: int) -> None:
    """Run and judge a pass at column `start`, and after it one with better lower slopes."""
    for lane in range(WIDTH):
        job.passes.rates[lane] = _LEARNING_RATE * (_BOLDNESS if lane % 4 == 2 else 1.0)
    for done in range(ascents + 1):
        first = start + WIDTH * (done > 0)
        run_pass(job, shape, layer, first)
        _judge(job, shape, layer, first)
        if done < ascents:
            _improve_slopes(job, shape, layer, first, start + WIDTH)
            job.passes.rates[at(0)] *= _DECAY


@step
def run_pass(job: NetworkJob, shape: Shape, layer: int, start: int) -> None:
    """Bound the head with the lines of eight columns, and find their floors."""
    grid, symbols, passes = job.grid, job.symbols, job.passes
    for row in range(shape.rows + symbols.before[layer]):
        symbols.targets[row, at(start)] = filled(passes.head[row])
    loss = substitute(symbols, shape, layer, start)
    passes.floor[at(start)] = extent(grid, shape, symbols.targets, start)[0] + loss


@step
def _judge(job: NetworkJob, shape: Shape, layer: int, start: int) -> None:
    """Estimate what eight bounds would certify, without making their tables."""
    grid, symbols, passes = job.grid, job.symbols, job.passes
    own, costs, most, costliest = at(start), filled(0.0), filled(0.0), filled(0.0)
    squares = filled(0.0)
    for symbol in range(symbols.before[layer]):
        owed = larger(-symbols.targets[shape.rows + symbol, own], 0.0)
        cost = owed * symbols.relaxed[symbol, own] * symbols.mean_gap[symbol]
        costs, squares = costs + cost, squares + cost * cost
        if symbols.per_range[symbol]:
            cost = cost * symbols.urgency[symbol]
            most, costliest = larger(most, cost), if_positive(cost - most, symbol, costliest)
    mean, variance = moments(grid, shape, symbols.targets, start)
    passes.deviation[own] = root(variance + squares * _OF_GAP_VARIANCE)
    scale = 1.0 / passes.deviation[own]
    passes.z_score[own] = if_positive(passes.floor[own], math.inf, (mean - costs) * scale)
    passes.promise[own] = passes.z_score[own] + costs * scale * _WON_BACK
    passes.costliest[own], passes.cost[own] = costliest, most * scale


@step
def _improve_slopes(job: NetworkJob, shape: Shape, layer: int, start: int, target: int) -> None:
    """Give eight `target` columns the lines of these, after one step of gradient ascent.

    The count changes most where a bound is near 0, so the gradient is taken at its likeliest zero.
    There, the bound rises with a unit's lower slope if the unit's input z is positive.
    """
    grid, symbols, passes = job.grid, job.symbols, job.passes
    own, following, points, forms = at(start), at(target), passes.points, symbols.forms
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
            above = upper * z + relaxed * symbols.mean_gap[symbol]
            points[row, at(0)] = if_positive(symbols.targets[row, own], lower * z, above)
            moved = lower + z * symbols.per_range[symbol] * passes.rates[at(0)]
            symbols.lower[symbol, following] = larger(smaller(moved, 1.0), 0.0)
            symbols.upper[symbol, following], symbols.relaxed[symbol, following] = upper, relaxed
