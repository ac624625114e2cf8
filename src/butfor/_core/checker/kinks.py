"""Rewrites a network, on one variant of a box, over its columns and its *kinks* alone.

A kink is a ReLU whose input takes both signs. Its input is a *form*: a weighted sum of the columns
and the earlier kinks, to within two constants. A *bound* replaces each kink by a line, and is kept
in a numbered slot. The chord above a kink is often far too high, so a table tells how much less
will do. The forms' own rounding is covered as the checker's always is, by each unit's `error`.
"""

import math

from butfor._core.checker.job import MOST_KINKS, TRIAL, CheckerJob
from butfor._core.checker.lines import ABOVE, BELOW, write_columns
from butfor._core.checker.tables import (
    add_scaled,
    combine,
    lowest,
    meet,
    moments,
    shift,
    slice_count,
)
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.views import fill
from butfor._core.space.schema import Floats

LEAD = MOST_KINKS  # the row of the form to bound


@step
def find_kinks(job: CheckerJob) -> bool:
    """Write each kink's form and table. Return False if there are none, or too many."""
    circuit, units, kinks, count = job.circuit, job.units, job.kinks, 0
    for unit in range(len(circuit.bias)):
        if units.is_kink[unit]:
            if count == MOST_KINKS:
                return False
            kinks.unit[count], count = unit, count + 1
    kinks.total[0] = count
    for kink in range(count):
        unit = kinks.unit[kink]
        write_form(job, unit, kink)
        kinks.depth[kink] = 0
        for earlier in range(kink):
            if kinks.forms[kink, len(circuit.features) + earlier] != 0:
                kinks.depth[kink] = max(kinks.depth[kink], kinks.depth[earlier] + 1)
        _tabulate_kink(job, kink)
        job.bounds.lower[TRIAL, kink], job.bounds.side[TRIAL, kink] = units.slopes[unit, BELOW], 0
    return count > 0


@step
def write_form(job: CheckerJob, target: int, row: int) -> None:
    """Replace every unit but the kinks in a unit's weighted sum. Their two lines are parallel."""
    circuit, units, kinks, multipliers = job.circuit, job.units, job.kinks, job.units.multipliers
    columns, low, high = len(circuit.features), 0.0, 0.0
    fill(multipliers, 0.0)
    for unit in range(target, columns - 1, -1):
        factor = 1.0
        if unit < target:
            if units.is_kink[unit]:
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
    for kink in range(min(row, kinks.total[0])):
        kinks.forms[row, columns + kink] = multipliers[kinks.unit[kink]]
    kinks.constants[row, 0], kinks.constants[row, 1] = low, -high


@step
def _tabulate_kink(job: CheckerJob, kink: int) -> None:
    """Write a table below slope * z - max(z, leak * z), for the slope of the chord.

    That is the lesser of (slope - leak) * z and (1 - slope) * -z.
    """
    kinks, slices, unit = job.kinks, job.slices, job.kinks.unit[kink]
    table, other, slope = kinks.tables[kink], job.scratch[2], job.units.slopes[unit, ABOVE]
    for sign in (1.0, -1.0):
        substitute(job, kink, sign)
        tabulate(job, TRIAL, kink, table if sign > 0 else other, True)
    finite = not math.isnan(lowest(table, slices) + lowest(other, slices))
    combine(table, max(slope - job.circuit.leak[unit], 0.0), table, 0.0, slices)
    combine(other, max(1 - slope, 0.0), other, 0.0, slices)
    meet(table, other, job.scratch[3], slices)
    loss, gap = -moments(table, slices)[0], job.units.shifts[unit, ABOVE]
    kinks.loss[kink] = loss if finite and loss < gap else gap


@step
def upper_slope(job: CheckerJob, kink: int) -> float:
    """On one side of a kink, the arm of that side is exact."""
    unit, side = job.kinks.unit[kink], job.bounds.side[TRIAL, kink]
    arm = 1.0 if side > 0 else job.circuit.leak[unit]
    return float(arm if side else job.units.slopes[unit, ABOVE])


@step
def substitute(job: CheckerJob, row: int, sign: float) -> None:
    """Bound `sign` times a form from below, by the lines of TRIAL, and leave the result there."""
    kinks, bounds, columns = job.kinks, job.bounds, len(job.circuit.features)
    multipliers, count = bounds.multipliers[TRIAL], min(row, kinks.total[0])
    for place in range(columns + count):
        multipliers[place] = sign * kinks.forms[row, place]
    constant = kinks.constants[row, int(sign < 0)]
    for kink in range(count - 1, -1, -1):
        factor = multipliers[columns + kink]
        factor *= bounds.lower[TRIAL, kink] if factor > 0 else upper_slope(job, kink)
        if factor != 0:
            constant += abs(factor) * kinks.constants[kink, int(factor < 0)]
            add_scaled(multipliers, 0, kinks.forms[kink], 0, columns + kink, factor)
    bounds.constant[TRIAL] = constant


@step
def owed(job: CheckerJob, slot: int, kink: int) -> float:
    """Return how many times a bound must still pay for the height of a kink's chord."""
    multiplier = job.bounds.multipliers[slot, len(job.circuit.features) + kink]
    return 0.0 if multiplier > 0 or job.bounds.side[slot, kink] else float(-multiplier)


@step
def tabulate(job: CheckerJob, slot: int, count: int, table: Floats, by_tables: bool) -> None:
    """Write a bound over `count` kinks as a table, paying for their chords."""
    kinks, constant = job.kinks, job.bounds.constant[slot]
    write_columns(job, job.bounds.multipliers[slot], table)
    for kink in range(count):
        times, gap = owed(job, slot, kink), job.units.shifts[kinks.unit[kink], ABOVE]
        if times != 0 and by_tables and kinks.loss[kink] < gap:
            add_scaled(table, 0, kinks.tables[kink], 0, slice_count(job.slices), times)
        else:
            constant -= times * gap
    shift(table, job.slices, constant)
