"""Finds tables that are all positive only where a head is, by branching on unstable units.

One linear bound across a kink proves little. But at any point a ReLU is off or on, and there 0 or
z is an upper line with no gap. So at each point some leaf of the branches is a valid bound, and the
head is positive wherever all the leaves are.
"""

import math

from butfor._core.certify.networks.backward import search_slopes
from butfor._core.certify.networks.job import AT_HAND, BY_RULES, NODES, NetworkJob, Shape
from butfor._core.certify.networks.pools import OF_COPY, add_member
from butfor._core.certify.networks.symbols import tabulate_column
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import WIDTH, at, filled

_ASCENTS = 2
_LEAST_COST = 0.02  # in standard deviations: a unit that loses less is not worth a first branch
_LEAST_PROMISE = -2.7  # a leaf below this leaves next to nothing to count, whatever the others do
_HOPELESS = -9.0  # z-scores below this all count as equally weak
_HALF = WIDTH // 2


@step
def bound_head(job: NetworkJob, shape: Shape, by_sign: bool) -> None:
    """Add to the copy's pool a table below the head, or, `by_sign`, tables that imply its sign."""
    passes, branches = job.passes, job.branches
    search_slopes(job, shape, job.network.last, BY_RULES, _ASCENTS)
    _make_leaf(job, 0, BY_RULES, WIDTH)
    nodes = 1
    while by_sign and nodes < NODES:
        parent = _most_urgent_leaf(job, nodes)
        if parent < 0:
            break
        start = BY_RULES + (nodes + 1) * WIDTH
        _fix_unit(job, branches.promising[parent], start)
        search_slopes(job, shape, job.network.last, start, _ASCENTS)
        _make_leaf(job, nodes, start, _HALF)
        _make_leaf(job, nodes + 1, start + _HALF, _HALF)
        branches.child[parent], nodes = nodes, nodes + 2
    if not by_sign:  # then the loss matters even if the bound is positive
        branches.best[0], passes.z_score[BY_RULES] = BY_RULES, 0.0
    _blame_axes(job, shape, nodes)
    for node in range(nodes):
        column = branches.best[node]
        if branches.child[node] == 0 and not (by_sign and passes.floor[column] > 0):
            tabulate_column(job, shape, job.network.last, column, AT_HAND)
            add_member(job, OF_COPY, AT_HAND)


@step
def _blame_axes(job: NetworkJob, shape: Shape, nodes: int) -> None:
    """Add to the branching scores what the leaves' lines lose, the weakest leaf counting most.

    The three kinds are the gaps of all upper lines, the mean loss of those that no branch has
    fixed, and the gaps beside the lower lines.
    """
    symbols, branches, z_scores = job.symbols, job.branches, job.passes.z_score
    weakest, weights = _weakest(job, nodes), 0.0
    if weakest == math.inf:
        return
    for node in range(nodes):
        if branches.child[node] == 0:
            weights += math.exp(weakest - z_scores[branches.best[node]])
    scores, steepness = job.branching_scores, 1 / (1 + math.exp(min(abs(weakest), -_HOPELESS)))
    for node in range(nodes):
        column = branches.best[node]
        weight = math.exp(weakest - z_scores[column]) / weights
        relative = weight * steepness / job.passes.deviation[column]
        for symbol in range(symbols.before[job.network.last] if branches.child[node] == 0 else 0):
            multiplier, gap = symbols.targets[shape.rows + symbol, column], symbols.gap[symbol]
            owed = max(-multiplier, 0.0)
            left = owed * symbols.relaxed[symbol, column] * symbols.mean_gap[symbol]
            for start in range(0, shape.axes, WIDTH):
                causes = symbols.causes[symbol, at(start)]
                scores[0, at(start)] += causes * (owed * gap * weight)
                scores[1, at(start)] += causes * (left * relative)
                scores[2, at(start)] += causes * (max(multiplier, 0.0) * gap * relative)


@step
def _weakest(job: NetworkJob, nodes: int) -> float:
    """Return the least z-score of a leaf."""
    weakest = math.inf
    for node in range(nodes):
        if job.branches.child[node] == 0:
            weakest = min(weakest, job.passes.z_score[job.branches.best[node]])
    return weakest


@step
def _make_leaf(job: NetworkJob, node: int, start: int, count: int) -> None:
    """Choose among `count` columns, and the same ones in the pass that improved on them."""
    passes, best, promising = job.passes, start, start
    for first in (start, start + WIDTH):
        for column in range(first, first + count):
            best = column if passes.z_score[column] > passes.z_score[best] else best
            promising = column if passes.promise[column] > passes.promise[promising] else promising
    job.branches.best[node], job.branches.promising[node] = best, promising
    job.branches.child[node] = 0


@step
def _most_urgent_leaf(job: NetworkJob, nodes: int) -> int:
    """Return the leaf to branch on, or -1 if none is worth it.

    That is the one whose costliest unit loses most, less so the more it leads the weakest. The more
    nodes there are, the less of the box a branch can mend.
    """
    passes, branches, chosen = job.passes, job.branches, -1
    weakest, most = _weakest(job, nodes), _LEAST_COST * math.sqrt(nodes)
    for node in range(nodes):
        if branches.child[node]:
            continue
        if passes.promise[branches.promising[node]] < _LEAST_PROMISE:
            return -1
        lead = passes.z_score[branches.best[node]] - max(weakest, _HOPELESS)
        urgency = passes.cost[branches.promising[node]] / (1 + 4 * max(lead, 0.0))
        if urgency > most:
            chosen, most = node, urgency
    return chosen


@step
def _fix_unit(job: NetworkJob, source: int, start: int) -> None:
    """Draw the lines of both branches on the costliest unit of the column `source`.

    The first four columns from `start` have it off, and the next four on. In each four, the middle
    two keep their parent's lower slopes, and the others try the rules afresh.
    """
    symbols, own, fixed = job.symbols, at(start), int(job.passes.costliest[source])
    lower = symbols.lower
    for symbol in range(symbols.before[job.network.last]):
        symbols.upper[symbol, own] = filled(symbols.upper[symbol, source])
        symbols.relaxed[symbol, own] = filled(symbols.relaxed[symbol, source])
        lower[symbol, own] = lower[symbol, at(BY_RULES)]
        for lane in (1, 2, _HALF + 1, _HALF + 2):
            lower[symbol, start + lane] = lower[symbol, source]
    for lane in range(WIDTH):
        symbols.upper[fixed, start + lane] = lane // _HALF
    symbols.relaxed[fixed, own] = filled(0.0)
