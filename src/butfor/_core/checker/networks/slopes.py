"""Bounds a form from below by putting a line in place of each kink, in eight *trials* at once.

Only `_substitute` proves anything. Any lower slope from the leak to 1 is sound, and the rest of
this file chooses among them.
"""

import math

from butfor._core.checker.job import CheckerJob
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import at, filled, if_positive, larger, root, smaller

_ALL = 0  # the first lane
_FARTHEST = 5.0  # standard deviations from the mean at which to look for a bound's zero
_WON_BACK = 0.7  # the share of the upper lines' loss that branching is expected to remove
_OF_LOSS = 0.3  # the variance of a kink's table, over the square of its mean


@step
def try_slopes(job: CheckerJob, row: int, sign: float) -> None:
    """Bound `sign` times a form by the lines of the trials, and judge each."""
    _substitute(job, row, sign)
    _judge(job, row)


@step
def _substitute(job: CheckerJob, row: int, sign: float) -> None:
    kinks, trials, columns, own = job.kinks, job.trials, len(job.circuit.features), at(_ALL)
    multipliers, constant = trials.multipliers, filled(kinks.constants[row, int(sign < 0)])
    for place in range(columns + row):
        multipliers[place, own] = filled(sign * kinks.forms[row, place])
    for kink in range(row - 1, -1, -1):
        multiplier, side = multipliers[columns + kink, own], trials.side[kink, own]
        trials.owed[kink, own] = larger(-multiplier, 0.0) * (1.0 - abs(side))
        if columns + kink >= kinks.reads[row]:
            continue
        # On one side of a kink, the arm of that side is exact.
        arm = if_positive(side, 1.0, job.circuit.leak[kinks.unit[kink]])
        upper = if_positive(abs(side), arm, kinks.upper[kink])
        factor = multiplier * if_positive(multiplier, trials.lower[kink, own], upper)
        constant += factor * if_positive(
            factor, kinks.constants[kink, 0], -kinks.constants[kink, 1]
        )
        form = kinks.forms[kink]
        for place in range(kinks.reads[kink]):
            multipliers[place, own] = multipliers[place, own] + factor * form[place]
    trials.constant[own] = constant


@step
def _judge(job: CheckerJob, count: int) -> None:
    """Estimate what each bound is worth, without making its table."""
    trials, units, kinks, own = job.trials, job.units, job.kinks, at(_ALL)
    mean = floor = trials.constant[own]
    variance, losses, most, costliest = filled(1e-200), filled(0.0), filled(0.0), filled(0.0)
    for column in range(len(job.circuit.features)):
        factor = trials.multipliers[column, own]
        mean = mean + factor * units.center[column]
        floor = floor + smaller(factor * units.low[column], factor * units.high[column])
        variance = variance + factor * factor * units.variance[column]
    for kink in range(count):
        loss = trials.owed[kink, own] * kinks.loss[kink]
        floor = floor - trials.owed[kink, own] * kinks.gap[kink]
        losses, variance = losses + loss, variance + loss * loss * _OF_LOSS
        cost = loss * kinks.urgency[kink]
        most, costliest = larger(most, cost), if_positive(cost - most, kink, costliest)
    mean, deviation = mean - losses, root(variance)
    trials.mean[own], trials.deviation[own] = mean, deviation
    trials.z_score[own] = if_positive(floor, math.inf, mean / deviation)
    trials.promise[own] = trials.z_score[own] + losses * _WON_BACK / deviation
    trials.costliest[own], trials.cost[own] = costliest, most / deviation


@step
def ascend(job: CheckerJob) -> None:
    """Raise the lower slope of each kink that is on where the bound is likeliest to be 0."""
    trials, units, kinks, own = job.trials, job.units, job.kinks, at(_ALL)
    columns, point = len(job.circuit.features), trials.point
    pull = larger(smaller(trials.z_score[own], _FARTHEST), -_FARTHEST) / trials.deviation[own]
    pull = pull * (1.0 * math.isnan(job.circuit.gap))  # under a tolerance the whole box matters
    for column in range(columns):
        value = (
            units.center[column] - pull * trials.multipliers[column, own] * units.variance[column]
        )
        point[column, own] = smaller(larger(value, units.low[column]), units.high[column])
    for kink in range(kinks.total[0]):
        form, reads, lower = kinks.forms[kink], kinks.reads[kink], trials.lower[kink, own]
        z, more = point[0, own] * (form[0] * (reads % 2)), filled(kinks.constants[kink, 0])
        for place in range(reads % 2, reads, 2):  # two sums at a time
            z = z + point[place, own] * form[place]
            more = more + point[place + 1, own] * form[place + 1]
        z, side, leak = z + more, trials.side[kink, own], job.circuit.leak[kinks.unit[kink]]
        arm = z * if_positive(side, 1.0, leak)
        above = if_positive(abs(side), arm, z * kinks.upper[kink] + kinks.loss[kink])
        is_below = trials.multipliers[columns + kink, own]
        point[columns + kink, own] = if_positive(is_below, lower * z, above)
        moved = lower + z * kinks.per_range[kink] * trials.rates[own]
        trials.lower[kink, own] = if_positive(moved - leak, smaller(moved, 1.0), leak)


@step
def keep_bound(job: CheckerJob, node: int, lane: int, count: int) -> None:
    """Give a node the bound of one trial, over `count` kinks."""
    nodes, trials = job.nodes, job.trials
    for place in range(len(job.circuit.features) + count):
        nodes.multipliers[node, place] = trials.multipliers[place, lane]
    for kink in range(count):
        nodes.owed[node, kink] = trials.owed[kink, lane]
    nodes.constant[node] = trials.constant[lane]
