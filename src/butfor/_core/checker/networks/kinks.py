"""Rewrites a network, on one variant of a box, over its columns and its *kinks* alone.

A kink is a ReLU whose input z takes both signs. That input is a *form*: a weighted sum of the
columns and the earlier kinks, to within two constants. A line above a kink is often far too high,
so a table tells how much less will do. The forms' own rounding is covered as the checker's always
is, by each unit's `error`.
"""

import math

from butfor._core.checker.job import CheckerJob
from butfor._core.checker.lines import ABOVE, BELOW
from butfor._core.checker.network_arrays import MOST_KINKS
from butfor._core.checker.networks.bundles import (
    CONSTANT,
    DEVIATION,
    LOW,
    MEAN,
    length,
    meet,
    summarize,
)
from butfor._core.checker.networks.digits import write_sum
from butfor._core.checker.networks.slopes import keep_bound, try_slopes
from butfor._core.checker.tables import add_scaled
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import WIDTH, at, filled
from butfor._core.runtime.kernels.views import fill
from butfor._core.space.schema import Floats


@step
def find_kinks(job: CheckerJob) -> None:
    """Write each kink's form and table. Any beyond the limit lie between two parallel lines."""
    circuit, units, kinks, count, deepest = job.circuit, job.units, job.kinks, 0, 0
    for unit in range(len(circuit.bias)):
        if units.is_kink[unit] and count == MOST_KINKS:
            units.is_kink[unit], units.slopes[unit, BELOW] = False, units.slopes[unit, ABOVE]
        elif units.is_kink[unit]:
            kinks.unit[count], count = unit, count + 1
    kinks.total[0] = count
    for kink in range(count):
        write_form(job, kinks.unit[kink], kink)
        deepest = max(deepest, kinks.depth[kink])
    for kink in range(count):
        _guess_slopes(job, kink, deepest)
        _tabulate_kink(job, kink)
        job.trials.lower[kink, at(0)] = kinks.rules[kink, at(0)]
        job.trials.side[kink, at(0)] = filled(0.0)


@step
def write_form(job: CheckerJob, target: int, row: int) -> None:
    """Replace every unit but the kinks in a unit's weighted sum. Their two lines are parallel."""
    circuit, units, kinks, multipliers = job.circuit, job.units, job.kinks, job.units.multipliers
    columns, low, high = len(circuit.features), 0.0, 0.0
    fill(multipliers, 0.0)
    for unit in range(target, columns - 1, -1):
        factor = 1.0
        if unit < target:
            if units.is_kink[unit] or multipliers[unit] == 0:
                continue
            a = multipliers[unit] * units.shifts[unit, BELOW]
            b = multipliers[unit] * units.shifts[unit, ABOVE]
            low, high = low + min(a, b), high + max(a, b)
            factor = multipliers[unit] * units.slopes[unit, BELOW]
        if factor != 0:
            middle, error = factor * circuit.bias[unit], abs(factor) * units.error[unit]
            low, high, first = low + (middle - error), high + (middle + error), circuit.first[unit]
            count = circuit.stop[unit] - first
            add_scaled(multipliers, first, circuit.weights, circuit.offsets[unit], count, factor)
    for column in range(columns):
        kinks.forms[row, column] = multipliers[column]
    kinks.reads[row], kinks.depth[row] = columns, 0
    for kink in range(row):
        kinks.forms[row, columns + kink] = multipliers[kinks.unit[kink]]
        if multipliers[kinks.unit[kink]] != 0:
            kinks.reads[row] = columns + kink + 1
            kinks.depth[row] = max(kinks.depth[row], kinks.depth[kink] + 1)
    kinks.constants[row, 0], kinks.constants[row, 1] = low, -high


@step
def _guess_slopes(job: CheckerJob, kink: int, deepest: int) -> None:
    """Go by z in the middle of the box, with a step and with a ramp.

    Beside a plateau a flat line is better. So each is also tried flat in the deepest kinks, in all
    but the first, and in all.
    """
    kinks, unit, depth = job.kinks, job.kinks.unit[kink], job.kinks.depth[kink]
    low, high, center = job.units.sums[unit, 0], job.units.sums[unit, 1], job.units.sums[unit, 2]
    leak, kinks.per_range[kink] = job.circuit.leak[unit], 1 / (high - low)
    kinks.urgency[kink] = 1 + 3 * depth / max(deepest, 1)  # fixing a late one drops what feeds it
    for lane in range(WIDTH):
        slope = 0.5 + 4 * center / (high - low) if lane >= WIDTH // 2 else 1.0 * (center > 0)
        is_flat = (False, depth == deepest, depth > 0, True)[lane % 4]
        kinks.rules[kink, lane] = min(slope, 1.0) if slope > leak and not is_flat else leak


@step
def _tabulate_kink(job: CheckerJob, kink: int) -> None:
    """Write a table below upper * z - max(z, leak * z), for any upper slope from the leak to 1.

    That is the lesser of (upper - leak) * z and (1 - upper) * -z. The slope chosen lies between
    that of the chord and the mean slope of the kink.
    """
    kinks, unit, table = job.kinks, job.kinks.unit[kink], job.kinks.tables[kink]
    plus, minus, leak = job.bundles.spare[0], job.bundles.spare[1], job.circuit.leak[unit]
    _tabulate_input(job, kink, 1.0, plus)
    _tabulate_input(job, kink, -1.0, minus)
    low, high = job.units.sums[unit, 0], job.units.sums[unit, 1]
    low = min(plus[LOW], 0.0) if plus[LOW] > low else low  # a NaN passes neither comparison
    high = max(-minus[LOW], 0.0) if -minus[LOW] < high else high
    chord = part = high / (high - low + 1e-300)
    lead = (plus[MEAN] - minus[MEAN]) / (plus[DEVIATION] + minus[DEVIATION])
    if low < 0 < high and not math.isnan(lead):
        part = (chord + min(max(0.5 + 0.4 * lead, 0.0), 1.0)) / 2
    if not low < 0 < high:
        kinks.rules[kink, at(0)] = filled(1.0 if high > 0 else leak)
    meet(job.bundles, table, plus, part * (1 - leak), minus, (1 - part) * (1 - leak))
    pays = not math.isnan(table[LOW]) and -table[MEAN] < -low * chord * (1 - leak)
    part = part if pays else chord
    kinks.upper[kink] = leak + part * (1 - leak)
    kinks.gap[kink] = max(-low * part, high * (1 - part)) * (1 - leak)
    kinks.loss[kink] = -table[MEAN] if pays else kinks.gap[kink]


@step
def _tabulate_input(job: CheckerJob, kink: int, sign: float, table: Floats) -> None:
    """Write the table below sign * z that has the least part below 0."""
    trials, best, most = job.trials, 0, -math.inf
    try_slopes(job, kink, sign)
    for lane in range(WIDTH):
        mean, deviation = trials.mean[lane], trials.deviation[lane]
        merit = mean - math.sqrt(mean * mean + 4 * deviation * deviation)
        if merit > most:
            best, most = lane, merit
    keep_bound(job, 0, best, kink)
    tabulate(job, 0, kink, table, True)


@step
def tabulate(job: CheckerJob, node: int, count: int, table: Floats, by_tables: bool) -> None:
    """Write a node's bound over `count` kinks as a table, paying for their upper lines."""
    kinks, nodes, owing = job.kinks, job.nodes, 0
    write_sum(job, nodes.multipliers[node], table)
    table[CONSTANT] += nodes.constant[node]
    for kink in range(count):
        times = nodes.owed[node, kink]
        if times != 0 and by_tables and kinks.loss[kink] < kinks.gap[kink]:
            kinks.owing[owing], kinks.times[owing], owing = kink, times, owing + 1
        else:
            table[CONSTANT] -= times * kinks.gap[kink]
    for place in range(0, length(job.bundles) if owing else 0, 4 * WIDTH):
        p, q, r, s = at(place), at(place + WIDTH), at(place + 2 * WIDTH), at(place + 3 * WIDTH)
        a, b, c, d = table[p], table[q], table[r], table[s]
        for index in range(owing):
            other, times = kinks.tables[kinks.owing[index]], kinks.times[index]
            a, b = a + other[p] * times, b + other[q] * times
            c, d = c + other[r] * times, d + other[s] * times
        table[p], table[q], table[r], table[s] = a, b, c, d
    summarize(job.bundles, table)
