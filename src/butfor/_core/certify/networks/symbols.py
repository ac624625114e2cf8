"""Gives each unstable ReLU a table for what its upper line loses, and makes tables of bounds."""

import math

from butfor._core.certify.networks.backward import run_pass, search_slopes
from butfor._core.certify.networks.job import BY_RULES, SPARE, NetworkJob, Shape
from butfor._core.certify.networks.tables import add_tables, meet, tabulate
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import WIDTH, at, filled, total
from butfor._core.space.schema import Floats

_OF_HEAD = 1e-3  # where bounds are exact, the axes that move the head most are the important ones
_LAST_LAYER_URGENCY = 4.0  # beside the first: fixing a late unit also drops what feeds it
_SOFTNESS = 2.0  # in standard deviations: how far above 0 a bound on a unit's input still matters


@step
def weigh_axes(job: NetworkJob, shape: Shape, first_copy: bool) -> None:
    """Find each axis's share of each symbol's variance, and by the first copy its importance."""
    symbols, form = job.symbols, job.branches.form
    if first_copy:
        run_pass(job, shape, job.network.last, BY_RULES)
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
    """Bound each ReLU's input by tables, which use those of the ReLUs before it."""
    symbols, last = job.symbols, job.network.last
    for layer in range(last):
        urgency = _LAST_LAYER_URGENCY ** (layer / max(last - 1, 1))
        for symbol in range(symbols.before[layer], symbols.before[layer + 1]):
            symbols.mean_gap[symbol], symbols.urgency[symbol] = symbols.gap[symbol], urgency
            if not job.network.layers.smooth[layer]:
                for side in range(2):
                    _tabulate_input(job, shape, layer, symbols.unit[symbol], side)
                _tabulate_symbol(job, symbol)


@step
def _tabulate_input(job: NetworkJob, shape: Shape, layer: int, unit: int, side: int) -> None:
    """Write in a spare slot a table below z, or on side 1 below -z, with the least part under 0."""
    passes, best, most = job.passes, BY_RULES, -math.inf
    for row in range(shape.rows + job.symbols.before[layer]):
        passes.head[row] = job.symbols.forms[row, unit] * (1 - 2 * side)
    search_slopes(job, shape, layer, BY_RULES, 0)
    for column in range(BY_RULES, BY_RULES + WIDTH):
        z = min(passes.z_score[column], 1e3)
        merit = (z - math.sqrt(z * z + _SOFTNESS * _SOFTNESS)) * passes.deviation[column]
        if merit > most:
            best, most = column, merit
    tabulate_column(job, shape, layer, best, SPARE + side)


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
    upper = chord = high / (high - low + 1e-300)
    if low < 0 < high:
        upper = (chord + min(max(0.5 + 0.4 * lead, 0.0), 1.0)) / 2
    else:
        symbols.lower[symbol, at(BY_RULES)] = filled(chord)
    meet(job.bundles, tables, slot, SPARE, upper, SPARE + 1, 1 - upper)
    pays = -tables.mean[slot] < -chord * low
    upper = upper if pays else chord
    symbols.gap[symbol] = max(-upper * low, (1 - upper) * high)
    symbols.mean_gap[symbol] = -tables.mean[slot] if pays else symbols.gap[symbol]
    symbols.upper[symbol, at(BY_RULES)] = filled(upper)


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
