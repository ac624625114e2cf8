"""Finds tables that are all positive only where a lead is, by taking both sides of a few kinks.

Everybody is on one side of each kink, and so in one leaf of the branches, whose bound holds for
them. Which kinks are taken, and which trials are kept, are only choices.
"""

import math

from butfor._core.checker.job import CheckerJob
from butfor._core.checker.network_arrays import NODES
from butfor._core.checker.networks.advice import blame_bound
from butfor._core.checker.networks.bundles import LOW
from butfor._core.checker.networks.kinks import tabulate, write_form
from butfor._core.checker.networks.pools import AT_HAND, add_member
from butfor._core.checker.networks.slopes import ascend, keep_bound, try_slopes
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import WIDTH, at, filled

_STEPS, _LEARNING_RATE, _DECAY = 2, 2.0, 0.7
_BOLDNESS = 3.0  # one trial in four takes so much longer steps
_LEAST_COST = 0.03  # in standard deviations: a kink that loses less is not worth a branch
_HOPELESS = -9.0  # z-scores below this all count as equally weak
_HALF = WIDTH // 2


@step
def bound_lead(job: CheckerJob, lead: int) -> bool:
    """Add the leaves to the pool at hand, and tell whether all are finite.

    Under a tolerance there is one leaf, which lies below the lead.
    """
    nodes, kinks, trials, made, table = job.nodes, job.kinks, job.trials, 1, job.bundles.spare[0]
    write_form(job, lead, kinks.total[0])
    for kink in range(kinks.total[0]):
        trials.lower[kink, at(0)], trials.side[kink, at(0)] = kinks.rules[kink, at(0)], filled(0.0)
    _search(job, 0, WIDTH)
    while math.isnan(job.circuit.gap) and made < NODES:
        parent = _most_urgent_leaf(job, made)
        if parent < 0:
            break
        _take_sides(job, parent)
        _search(job, made, _HALF)
        nodes.child[parent], made = made, made + 2
    weakest = _weakest(job, made)
    for node in range(made):
        if nodes.child[node]:
            continue
        tabulate(job, node, kinks.total[0], table, nodes.merit[node] < math.inf)
        if math.isnan(table[LOW]):
            return False
        add_member(job, AT_HAND, table)
        if nodes.merit[node] < math.inf:
            ahead = 1 + (nodes.merit[node] - weakest) / 2
            blame_bound(job, node, 1 / (ahead * ahead * ahead))
    return True


@step
def _take_sides(job: CheckerJob, parent: int) -> None:
    """Put the costliest kink off in four trials, and on in four.

    The middle two of each four keep the parent's lower slopes, and the others start afresh.
    """
    nodes, trials = job.nodes, job.trials
    for kink in range(job.kinks.total[0]):
        trials.side[kink, at(0)] = filled(nodes.side[parent, kink])
        trials.lower[kink, at(0)] = job.kinks.rules[kink, at(0)]
        for lane in (1, 2, _HALF + 1, _HALF + 2):
            trials.lower[kink, lane] = nodes.lower[parent, kink]
    for lane in range(WIDTH):
        trials.side[nodes.costliest[parent], lane] = -1.0 if lane < _HALF else 1.0


@step
def _search(job: CheckerJob, first: int, lanes: int) -> None:
    """Improve the trials, and let each node from `first` on keep the best of so many lanes."""
    for lane in range(WIDTH):
        job.trials.rates[lane] = _LEARNING_RATE * (_BOLDNESS if lane % 4 == 2 else 1.0)
    for done in range(_STEPS + 1):
        if done:
            ascend(job)
            job.trials.rates[at(0)] = job.trials.rates[at(0)] * _DECAY
        try_slopes(job, job.kinks.total[0], 1.0)
        for part in range(WIDTH // lanes):
            _keep_best(job, first + part, part * lanes, (part + 1) * lanes, done == 0)


@step
def _keep_best(job: CheckerJob, node: int, start: int, stop: int, fresh: bool) -> None:
    nodes, trials, count, best, promising = job.nodes, job.trials, job.kinks.total[0], start, start
    merits = trials.z_score if math.isnan(job.circuit.gap) else trials.mean
    for lane in range(start, stop):
        best = lane if merits[lane] > merits[best] else best
        promising = lane if trials.promise[lane] > trials.promise[promising] else promising
    if fresh or merits[best] > nodes.merit[node]:
        nodes.merit[node], nodes.child[node] = merits[best], 0
        keep_bound(job, node, best, count)
    if fresh or trials.promise[promising] > nodes.promise[node]:
        nodes.promise[node], nodes.cost[node] = trials.promise[promising], trials.cost[promising]
        nodes.costliest[node] = int(trials.costliest[promising])
        for kink in range(count):
            nodes.lower[node, kink] = trials.lower[kink, promising]
            nodes.side[node, kink] = trials.side[kink, promising]


@step
def _weakest(job: CheckerJob, made: int) -> float:
    weakest = math.inf
    for node in range(made):
        if not job.nodes.child[node]:
            weakest = min(weakest, job.nodes.merit[node])
    return weakest


@step
def _most_urgent_leaf(job: CheckerJob, made: int) -> int:
    """Return the leaf whose costliest kink loses most, favoring the weak, or else -1."""
    nodes, weakest, chosen, most = job.nodes, max(_weakest(job, made), _HOPELESS), -1, _LEAST_COST
    for node in range(made):
        urgency = nodes.cost[node] / (1 + 2 * max(nodes.merit[node] - weakest, 0.0))
        if not nodes.child[node] and urgency > most:
            chosen, most = node, urgency
    return chosen
