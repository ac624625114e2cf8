"""Finds a table that is positive only where a head is, branching on a few unstable units.

One linear bound across a kink proves little. But at any point a ReLU is off or on, and there 0 or
z is an upper line with no gap. So at each point some leaf of the branches is a valid bound, and the
head is positive wherever all the leaves are.
"""

import math

from butfor._core.certify.networks.backward import search_slopes
from butfor._core.certify.networks.job import BY_RULES, NODES, ROOT, SPARE, NetworkJob, Shape
from butfor._core.certify.networks.tables import (
    add_table,
    copy_table,
    fill_table,
    meet,
    meet_signs,
    summarize,
    tabulate,
    z_score,
)
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import WIDTH, at, filled, total

_LEAST_COST = 0.005  # in standard deviations: a unit that loses less is not worth a branch
_HOPELESS = -9.0  # z-scores below this all count as equally weak
_HALF = WIDTH // 2


@step
def tabulate_symbols(job: NetworkJob, shape: Shape) -> None:
    """Give each ReLU a table below chord * z - relu(z), which is often far above -gap.

    That function is the lesser of chord * z and (1 - chord) * -z, and the unit's envelopes lie
    below z and -z.
    """
    grid, symbols, tables = job.grid, job.symbols, job.tables
    for symbol in range(symbols.before[job.network.last]):
        envelopes, chord = symbols.envelopes[symbols.unit[symbol]], symbols.upper[symbol, BY_RULES]
        slot = len(tables.values) - 1 - symbol
        tabulate(grid, shape, tables, SPARE, envelopes[0], chord)
        tabulate(grid, shape, tables, SPARE + 1, envelopes[1], 1 - chord)
        meet(grid, shape, tables, slot, SPARE, SPARE + 1, 1.0)
        pays = symbols.per_range[symbol] > 0 and -tables.mean[slot] < symbols.gap[symbol]
        symbols.mean_gap[symbol] = -tables.mean[slot] if pays else symbols.gap[symbol]
        spans = filled(1e-300)
        for start in range(0, shape.axes, WIDTH):
            spans += tables.span[at(start)]
        for start in range(0, shape.axes, WIDTH):
            symbols.causes[symbol, at(start)] = tables.span[at(start)] * (1 / total(spans))


@step
def bound_head(job: NetworkJob, shape: Shape, by_sign: bool) -> None:
    """Leave in ROOT a table that lies below the head, or, `by_sign`, only implies its sign."""
    symbols, passes, tables, branches = job.symbols, job.passes, job.tables, job.branches
    search_slopes(job, shape, BY_RULES)
    _make_leaf(job, 0, BY_RULES, WIDTH)
    column = branches.best[0] if by_sign else BY_RULES
    for symbol in range(symbols.before[job.network.last]):
        cost = max(-symbols.targets[shape.rows + symbol, column], 0.0) * symbols.gap[symbol]
        for start in range(0, shape.axes, WIDTH):
            job.branching_scores[at(start)] += symbols.causes[symbol, at(start)] * cost
    if not by_sign:
        _tabulate_column(job, shape, column, ROOT)
        return
    nodes = 1
    while nodes < NODES:
        parent = _most_urgent_leaf(job, nodes)
        if parent < 0:
            break
        start = BY_RULES + (nodes + 1) * WIDTH
        _fix_unit(job, branches.promising[parent], start)
        search_slopes(job, shape, start)
        _make_leaf(job, nodes, start, _HALF)
        _make_leaf(job, nodes + 1, start + _HALF, _HALF)
        branches.child[parent], nodes = nodes, nodes + 2
    # From the leaves up, each node gets the better of its own bound and its children's, merged.
    for node in range(nodes - 1, -1, -1):
        slot, merged, column = ROOT + node, ROOT + branches.child[node], branches.best[node]
        if passes.floor[column] > 0:
            fill_table(shape, tables, slot, 1.0)
            continue
        is_leaf = branches.child[node] == 0
        if not is_leaf:
            meet_signs(job.grid, shape, tables, merged, merged + 1)
        if is_leaf or z_score(tables, merged) < passes.z_score[column]:
            _tabulate_column(job, shape, column, slot)
            if is_leaf or z_score(tables, merged) < z_score(tables, slot):
                continue
        copy_table(shape, tables, slot, merged)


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

    That is the one whose costliest unit loses most, divided by 1 + its lead over the weakest leaf.
    """
    passes, branches, weakest, chosen, most = job.passes, job.branches, math.inf, -1, _LEAST_COST
    for node in range(nodes):
        if branches.child[node] == 0:
            weakest = min(weakest, passes.z_score[branches.best[node]])
    for node in range(nodes):
        lead = passes.z_score[branches.best[node]] - max(weakest, _HOPELESS)
        urgency = passes.cost[branches.promising[node]] / (1 + max(lead, 0.0))
        if branches.child[node] == 0 and urgency > most:
            chosen, most = node, urgency
    return chosen


@step
def _fix_unit(job: NetworkJob, source: int, start: int) -> None:
    """Draw the lines of both branches on the costliest unit of the column `source`.

    The first four columns from `start` have it off, and the next four on. In each four, the second
    keeps its parent's lower slopes, and the others try the rules afresh.
    """
    symbols, own, fixed = job.symbols, at(start), int(job.passes.costliest[source])
    lower = symbols.lower
    for symbol in range(symbols.before[job.network.last]):
        symbols.upper[symbol, own] = filled(symbols.upper[symbol, source])
        symbols.relaxed[symbol, own] = filled(symbols.relaxed[symbol, source])
        lower[symbol, own] = lower[symbol, at(BY_RULES)]
        lower[symbol, start + 1] = lower[symbol, start + _HALF + 1] = lower[symbol, source]
    for lane in range(WIDTH):
        symbols.upper[fixed, start + lane] = lane // _HALF
    symbols.relaxed[fixed, own] = filled(0.0)


@step
def _tabulate_column(job: NetworkJob, shape: Shape, column: int, slot: int) -> None:
    """Write a bound as a table, paying for each upper line with its symbol's table or its gap."""
    symbols, tables = job.symbols, job.tables
    for row in range(shape.rows):
        job.branches.form[row] = symbols.targets[row, column]
    tabulate(job.grid, shape, tables, slot, job.branches.form, 1.0)
    for symbol in range(symbols.before[job.network.last]):
        owed = -symbols.targets[shape.rows + symbol, column] * symbols.relaxed[symbol, column]
        if owed > 0 and symbols.mean_gap[symbol] < symbols.gap[symbol]:
            add_table(shape, tables, slot, len(tables.values) - 1 - symbol, owed)
        elif owed > 0:
            tables.constant[slot] -= owed * symbols.gap[symbol]
    summarize(job.grid, shape, tables, slot)
