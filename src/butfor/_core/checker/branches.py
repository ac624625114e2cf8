"""Finds a table that is positive only where a lead is, by taking both sides of a few kinks.

Everybody is on one side of each kink, and so in one leaf of the branches, whose bound holds for
them. The lead is therefore positive wherever all the leaves are. Any lower slope from the leak to 1
is sound, so the rest of this file only makes choices. Its constants are part of format 2.
"""

import math

from butfor._core.checker.advice import score_bound
from butfor._core.checker.job import NODES, TRIAL, CheckerJob
from butfor._core.checker.kinks import LEAD, owed, substitute, tabulate, upper_slope, write_form
from butfor._core.checker.lines import ABOVE, BELOW
from butfor._core.checker.tables import combine, lowest, meet_signs, z_score
from butfor._core.runtime.kernels import step
from butfor._core.space.schema import Floats

_INHERITED, _BY_CENTER, _FLAT_IF_DEEP, _FLAT = range(4)  # the rules for a first lower slope
_STEPS, _LEARNING_RATE = 2, 3.0
_FARTHEST = 5.0  # standard deviations from the mean at which to look for a bound's zero
_WON_BACK = 0.7  # the share of the chords' loss that branching is expected to remove
_LEAST_COST = 0.03  # in standard deviations: a kink that loses less is not worth a branch


@step
def bound_lead(job: CheckerJob, lead: int, table: Floats) -> None:
    """A node has two slots: 2 * node for its best bound, and the next for the one to branch on."""
    bounds, slices, count, nodes = job.bounds, job.slices, job.kinks.total[0], 1
    write_form(job, lead, LEAD)
    for kink in range(count):
        bounds.side[TRIAL, kink] = 0
    _search(job, 0, -1)
    while nodes < NODES:
        parent = _most_urgent_leaf(job, nodes)
        if parent < 0:
            break
        source, bounds.child[parent] = 2 * parent + 1, nodes
        for side in (-1, 1):
            _copy(job, TRIAL, source)
            bounds.side[TRIAL, bounds.costliest[source]] = side
            _search(job, nodes, source)
            nodes += 1
    weakest = _weakest(job, nodes)
    for node in range(nodes - 1, -1, -1):
        own, child, z = bounds.tables[node], bounds.child[node], bounds.z_score[2 * node]
        tabulate(job, 2 * node, count, own, z < math.inf)
        if child:
            merged = bounds.tables[child]
            meet_signs(merged, bounds.tables[child + 1], job.scratch[3], slices)
            if z_score(merged, slices) > z_score(own, slices):
                combine(own, 0.0, merged, 1.0, slices)
        elif z < math.inf:
            ahead = 1 + (z - weakest)
            score_bound(job, 2 * node, 1 / (ahead * ahead))
        if node == 0 or math.isnan(lowest(own, slices)):  # the caller takes NaN to prove nothing
            combine(table, 0.0, own, 1.0, slices)
            return


@step
def _weakest(job: CheckerJob, nodes: int) -> float:
    weakest = math.inf
    for node in range(nodes):
        if not job.bounds.child[node]:
            weakest = min(weakest, job.bounds.z_score[2 * node])
    return weakest


@step
def _most_urgent_leaf(job: CheckerJob, nodes: int) -> int:
    """Return the leaf whose costliest kink loses most, favoring the weak, or else -1."""
    bounds, weakest, chosen, most = job.bounds, max(_weakest(job, nodes), -9.0), -1, _LEAST_COST
    for node in range(nodes):
        urgency = bounds.cost[2 * node + 1] / (1 + 2 * max(bounds.z_score[2 * node] - weakest, 0.0))
        if not bounds.child[node] and bounds.z_score[2 * node] < math.inf and urgency > most:
            chosen, most = node, urgency
    return chosen


@step
def _search(job: CheckerJob, node: int, parent: int) -> None:
    """Try lower slopes for the sides that TRIAL has, and fill in a node with the best."""
    bounds, kinks, best, fresh = job.bounds, job.kinks, 2 * node, True
    bounds.child[node] = 0
    for rule in range(_BY_CENTER if parent < 0 else _INHERITED, _FLAT + 1):
        if parent >= 0 and rule == _FLAT_IF_DEEP:
            continue
        for kink in range(kinks.total[0] if rule != _INHERITED else 0):
            unit, flat = kinks.unit[kink], rule + (kinks.depth[kink] > 0) >= _FLAT
            slope = job.circuit.leak[unit] if flat else job.units.slopes[unit, BELOW]
            bounds.lower[TRIAL, kink] = slope
        for done in range(1 + (_STEPS if parent < 0 or rule == _INHERITED else 0)):
            if done:
                _ascend(job, _LEARNING_RATE / done)
            substitute(job, LEAD, 1.0)
            _judge(job)
            if fresh or bounds.z_score[TRIAL] > bounds.z_score[best]:
                _copy(job, best, TRIAL)
            if fresh or bounds.promise[TRIAL] > bounds.promise[best + 1]:
                _copy(job, best + 1, TRIAL)
            fresh = False
            if bounds.z_score[best] == math.inf:
                return


@step
def _copy(job: CheckerJob, slot: int, other: int) -> None:
    bounds, count = job.bounds, job.kinks.total[0]
    for place in range(len(job.circuit.features) + count):
        bounds.multipliers[slot, place] = bounds.multipliers[other, place]
    for kink in range(count):
        bounds.lower[slot, kink] = bounds.lower[other, kink]
        bounds.side[slot, kink] = bounds.side[other, kink]
    bounds.constant[slot], bounds.cost[slot] = bounds.constant[other], bounds.cost[other]
    bounds.z_score[slot], bounds.promise[slot] = bounds.z_score[other], bounds.promise[other]
    bounds.costliest[slot] = bounds.costliest[other]


@step
def _judge(job: CheckerJob) -> None:
    """Estimate what the bound in TRIAL is worth, without making its table."""
    bounds, units, kinks = job.bounds, job.units, job.kinks
    mean = floor = bounds.constant[TRIAL]
    variance, losses, most = 1e-200, 0.0, 0.0
    for column in range(len(job.circuit.features)):
        factor = bounds.multipliers[TRIAL, column]
        mean += factor * units.center[column]
        floor += min(factor * units.low[column], factor * units.high[column])
        variance += factor * factor * units.variance[column]
    for kink in range(kinks.total[0]):
        times = owed(job, TRIAL, kink)
        floor -= times * units.shifts[kinks.unit[kink], ABOVE]
        losses += times * kinks.loss[kink]
        cost = times * kinks.loss[kink] * (1 + kinks.depth[kink])  # a late one drops what feeds it
        if cost > most:
            bounds.costliest[TRIAL], most = kink, cost
    deviation = bounds.deviation[0] = math.sqrt(variance)
    bounds.z_score[TRIAL] = math.inf if floor > 0 else (mean - losses) / deviation
    bounds.promise[TRIAL] = bounds.z_score[TRIAL] + _WON_BACK * losses / deviation
    bounds.cost[TRIAL] = most / deviation


@step
def _ascend(job: CheckerJob, rate: float) -> None:
    """Raise the lower slope of each kink that is on where the bound is likeliest to be 0."""
    bounds, units, kinks, columns = job.bounds, job.units, job.kinks, len(job.circuit.features)
    multipliers, point = bounds.multipliers[TRIAL], bounds.point
    pull = min(max(bounds.z_score[TRIAL], -_FARTHEST), _FARTHEST) / bounds.deviation[0]
    for column in range(columns):
        value = units.center[column] - pull * multipliers[column] * units.variance[column]
        point[column] = min(max(value, units.low[column]), units.high[column])
    for kink in range(kinks.total[0]):
        unit, lower = kinks.unit[kink], bounds.lower[TRIAL, kink]
        z = kinks.constants[kink, 0]
        for place in range(columns + kink):
            z += kinks.forms[kink, place] * point[place]
        above = upper_slope(job, kink) * z + kinks.loss[kink] * (bounds.side[TRIAL, kink] == 0)
        point[columns + kink] = lower * z if multipliers[columns + kink] > 0 else above
        lower += rate * z * units.slopes[unit, ABOVE] / units.high[unit]  # over about z's range
        bounds.lower[TRIAL, kink] = (
            min(lower, 1.0) if lower > job.circuit.leak[unit] else job.circuit.leak[unit]
        )
