"""Gives each unstable ReLU a table for what its upper line loses, and makes tables of bounds."""

import math

from butfor._core.certify.networks.backward import run_pass, substitute
from butfor._core.certify.networks.job import (
    ALL_ZERO,
    BY_RANGE,
    BY_RULES,
    ROOT,
    SPARE,
    NetworkJob,
    Shape,
)
from butfor._core.certify.networks.tables import add_tables, copy_table, meet, tabulate
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import WIDTH, at, filled, total
from butfor._core.space.schema import Floats

_OF_HEAD = 1e-3  # where bounds are exact, the axes that move the head most are the important ones
_DEEP = 2  # from this layer on, lower slopes of 0 are tried too
_LAST_LAYER_URGENCY = 3.0  # beside the first: fixing a late unit also drops what feeds it


@step
def weigh_axes(job: NetworkJob, shape: Shape, first_copy: bool) -> None:
    """Find each axis's share of each symbol's variance, and by the first copy its importance."""
    symbols, form = job.symbols, job.branches.form
    if first_copy:
        run_pass(job, shape, BY_RULES)
        for axis in range(shape.axes):
            job.importance[axis] = _OF_HEAD * math.sqrt(_variance(job, axis, job.passes.head))
    for symbol in range(symbols.before[job.network.last]):
        envelopes, whole = symbols.envelopes[symbols.unit[symbol]], 1e-300
        chord = symbols.upper[symbol, BY_RULES]
        for row in range(shape.rows):
            form[row] = envelopes[0, row] * chord - envelopes[1, row] * (1 - chord)
        for axis in range(shape.axes):
            symbols.causes[symbol, axis] = _variance(job, axis, form)
            whole += symbols.causes[symbol, axis]
        cost = total(abs(symbols.targets[shape.rows + symbol, at(BY_RULES)])) * symbols.gap[symbol]
        for axis in range(shape.axes):
            symbols.causes[symbol, axis] /= whole
            if first_copy:
                job.importance[axis] += cost * symbols.causes[symbol, axis]


@step
def _variance(job: NetworkJob, axis: int, form: Floats) -> float:
    grid, first = job.grid, job.grid.first_row[axis]
    mean, square = 0.0, form[axis] * form[axis] * grid.variance[axis]
    for knot in range(grid.knots[axis] if first else 0):
        mean += form[first + knot] * grid.chance[knot, axis]
        square += form[first + knot] * form[first + knot] * grid.chance[knot, axis]
    return float(abs(square - mean * mean))


@step
def tabulate_symbols(job: NetworkJob, shape: Shape) -> None:
    """Bound each ReLU's input by tables, which use those of the ReLUs before it.

    A pass takes four units, each with both signs.
    """
    symbols, last = job.symbols, job.network.last
    for layer in range(last):
        rows, stop = shape.rows + symbols.before[layer], symbols.before[layer + 1]
        urgency = _LAST_LAYER_URGENCY ** (layer / max(last - 1, 1))
        for symbol in range(symbols.before[layer], stop):
            symbols.mean_gap[symbol], symbols.urgency[symbol] = symbols.gap[symbol], urgency
            if job.network.layers.smooth[layer]:
                continue
            column = BY_RANGE + 2 * (symbol - symbols.before[layer]) % WIDTH
            if column == BY_RANGE:
                for lane in range(0, WIDTH, 2):
                    unit = symbols.unit[min(symbol + lane // 2, stop - 1)]
                    for row in range(rows):
                        symbols.targets[row, BY_RANGE + lane] = symbols.forms[row, unit]
                        symbols.targets[row, BY_RANGE + lane + 1] = -symbols.forms[row, unit]
                for row in range(rows):
                    symbols.targets[row, at(ALL_ZERO)] = symbols.targets[row, at(BY_RANGE)]
                substitute(symbols, shape, layer, BY_RANGE)
                if layer >= _DEEP:
                    substitute(symbols, shape, layer, ALL_ZERO)
            for side in range(2):
                tabulate_column(job, shape, layer, column + side, SPARE + side)
                if layer >= _DEEP:
                    tabulate_column(job, shape, layer, column - BY_RANGE + ALL_ZERO + side, ROOT)
                    if _near_floor(job, ROOT) > _near_floor(job, SPARE + side):
                        copy_table(job.bundles, job.tables, SPARE + side, ROOT)
            _tabulate_symbol(job, symbol)


@step
def _near_floor(job: NetworkJob, slot: int) -> float:
    return float(job.tables.mean[slot] - 2.5 * job.tables.deviation[slot])


@step
def _tabulate_symbol(job: NetworkJob, symbol: int) -> None:
    """Write a table below upper * z - relu(z), given tables below z and -z in the spare slots.

    That function is the lesser of upper * z and (1 - upper) * -z, and is often far above -gap.
    Any upper slope from 0 to 1 is sound. This one is between the chord's and the chance that z > 0.
    """
    symbols, tables, inputs = job.symbols, job.tables, job.inputs
    unit, slot = symbols.unit[symbol], len(tables.values) - 1 - symbol
    slack = inputs.error[unit] * job.network.own_rounding
    low = min(max(inputs.low[unit], tables.floor[SPARE] - slack), 0.0)
    high = max(min(inputs.high[unit], slack - tables.floor[SPARE + 1]), 0.0)
    lead = tables.mean[SPARE] - tables.mean[SPARE + 1]
    lead /= tables.deviation[SPARE] + tables.deviation[SPARE + 1]  # the z-score of z
    lower = upper = chord = high / (high - low + 1e-300)
    if low < 0 < high:
        lower = min(max(0.5 + 0.8 * lead, 0.0), 1.0)
        upper = (chord + min(max(0.5 + 0.4 * lead, 0.0), 1.0)) / 2
    meet(job.bundles, tables, slot, SPARE, upper, SPARE + 1, 1 - upper)
    pays = -tables.mean[slot] < -chord * low
    upper = upper if pays else chord
    symbols.gap[symbol] = max(-upper * low, (1 - upper) * high)
    symbols.mean_gap[symbol] = -tables.mean[slot] if pays else symbols.gap[symbol]
    for start in range(0, BY_RULES + WIDTH, WIDTH):
        symbols.upper[symbol, at(start)] = filled(upper)
    symbols.lower[symbol, at(BY_RANGE)] = filled(lower)


@step
def tabulate_column(job: NetworkJob, shape: Shape, layer: int, column: int, slot: int) -> None:
    """Write a bound as a table, paying for each upper line with its symbol's table or its gap."""
    symbols, tables, count = job.symbols, job.tables, 0
    for row in range(shape.rows):
        job.branches.form[row] = symbols.targets[row, column]
    tabulate(job.bundles, shape, tables, slot, job.branches.form)
    for symbol in range(symbols.before[layer]):
        owed = -symbols.targets[shape.rows + symbol, column] * symbols.relaxed[symbol, column]
        has_table = symbols.mean_gap[symbol] < symbols.gap[symbol]
        tables.others[count], tables.scales[count] = len(tables.values) - 1 - symbol, owed
        count += (owed > 0) & has_table
        tables.constant[slot] -= max(owed, 0.0) * symbols.gap[symbol] * (not has_table)
    add_tables(job.bundles, tables, slot, count)
