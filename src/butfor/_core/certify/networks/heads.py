"""Finds a table that is positive only where a head is, branching on a few unstable units.

One linear bound across a kink proves little. But at any point a ReLU is off or on, and there 0 or
z is an upper line with no gap. So at each point some leaf of the branches is a valid bound, and the
head is positive wherever all the leaves are.
"""

import math
from typing import NamedTuple

import numpy as np

from butfor._core.certify.kernels import inline, inner
from butfor._core.certify.lanes import WIDTH, aligned, at, filled, if_positive, total
from butfor._core.certify.networks.axes import Integers, integers
from butfor._core.certify.networks.backward import BY_RULES, Symbols
from butfor._core.certify.networks.grid import Grid, Shape
from butfor._core.certify.networks.slopes import Passes, search_slopes
from butfor._core.certify.networks.tables import (
    SPARE,
    Tables,
    add_table,
    copy_table,
    fill_table,
    meet,
    meet_signs,
    summarize,
    tabulate,
    z_score,
)
from butfor._core.certify.networks.units import Units
from butfor._core.space.schema import Floats

_BRANCHINGS = 8
_LEAST_COST = 0.005  # in deviations: a unit that costs less is not worth a branch
_HOPELESS = 9.0  # z-scores below minus this all count as equally weak
_NODES, _HALF = 2 * _BRANCHINGS + 1, WIDTH // 2
COLUMNS = (BY_RULES + 2 * WIDTH * (1 + _BRANCHINGS)) | WIDTH
# Slots of the tables: one for each node, and then the caller's. The symbols count from the end.
ROOT_SLOT, FIRST_FREE_SLOT = SPARE + 2, SPARE + 2 + _NODES


class Tree(NamedTuple):
    column: Integers  # (nodes,): of its best bound
    guide: Integers  # the column that promises most once it is branched on
    child: Integers  # the branch with its costliest unit off, or 0; the next has it on
    is_on: Floats  # (8,): 1 in the columns of a pass that go to the second child
    inherits: Floats  # (8,): 1 in those that start from the parent's lower slopes
    form: Floats  # (1, rows): room
    causes: Floats  # (symbols, axes): the share of its input's range that each axis causes
    blame: Floats  # (axes,): how much of the bounds' error each axis causes


def empty_tree(units: int, rows: int, axes: int) -> Tree:
    return Tree(
        column=integers(_NODES),
        guide=integers(_NODES),
        child=integers(_NODES),
        is_on=np.repeat([0.0, 1.0], _HALF),
        inherits=np.tile([0.0, 1.0, 0.0, 0.0], 2),
        form=aligned(1, rows),
        causes=aligned(units, axes),
        blame=aligned(axes),
    )


@inline
def _slot_of(tables: Tables, symbol: int) -> int:
    return len(tables.values) - 1 - symbol


@inner
def tabulate_symbols(
    grid: Grid,
    shape: Shape,
    units: Units,
    symbols: Symbols,
    passes: Passes,
    tables: Tables,
    tree: Tree,
    count: int,
) -> None:
    """Give each ReLU a table below chord * z - relu(z), which is often far above -gap.

    That function is the lesser of chord * z and (1 - chord) * -z, and the unit's envelopes lie
    below z and -z.
    """
    for symbol in range(count):
        unit, chord = symbols.unit[symbol], symbols.upper[symbol, BY_RULES]
        slot = _slot_of(tables, symbol)
        tabulate(grid, shape, tables, SPARE, units.envelopes, 2 * unit, chord)
        tabulate(grid, shape, tables, SPARE + 1, units.envelopes, 2 * unit + 1, 1 - chord)
        meet(grid, shape, tables, slot, SPARE, SPARE + 1, 1.0)
        pays = symbols.step[symbol] > 0 and -tables.mean[slot] < symbols.gap[symbol]
        passes.typical_gap[symbol] = -tables.mean[slot] if pays else symbols.gap[symbol]
        spans = filled(1e-300)
        for start in range(0, shape.axes, WIDTH):
            spans += tables.span[at(start)]
        for start in range(0, shape.axes, WIDTH):
            tree.causes[symbol, at(start)] = tables.span[at(start)] * (1 / total(spans))


@inner
def bound_head(
    grid: Grid,
    shape: Shape,
    symbols: Symbols,
    passes: Passes,
    tables: Tables,
    tree: Tree,
    layer: int,
    by_sign: bool,
) -> None:
    """Leave in ROOT_SLOT a table that lies below the head, or, `by_sign`, only implies its sign."""
    count = symbols.before[layer]
    search_slopes(grid, shape, symbols, passes, layer, BY_RULES)
    _choose_columns(passes, tree, 0, BY_RULES, WIDTH)
    column = tree.column[0] if by_sign else BY_RULES
    for symbol in range(count):
        cost = max(-symbols.targets[shape.rows + symbol, column], 0.0) * symbols.gap[symbol]
        for start in range(0, shape.axes, WIDTH):
            tree.blame[at(start)] += tree.causes[symbol, at(start)] * cost
    if not by_sign:
        _tabulate_column(grid, shape, symbols, passes, tables, tree, count, column, ROOT_SLOT)
        return
    nodes = 1
    while nodes < _NODES:
        parent = _most_urgent_leaf(passes, tree, nodes)
        if parent < 0:
            break
        start = BY_RULES + (nodes + 1) * WIDTH
        _fix_unit(symbols, passes, tree, count, tree.guide[parent], start)
        search_slopes(grid, shape, symbols, passes, layer, start)
        _choose_columns(passes, tree, nodes, start, _HALF)
        _choose_columns(passes, tree, nodes + 1, start + _HALF, _HALF)
        tree.child[parent], nodes = nodes, nodes + 2
    # From the leaves up, each node gets the better of its own bound and its children's, merged.
    for node in range(nodes - 1, -1, -1):
        slot, merged, column = ROOT_SLOT + node, ROOT_SLOT + tree.child[node], tree.column[node]
        if passes.floor[column] > 0:
            fill_table(shape, tables, slot, 1.0)
            continue
        is_leaf = tree.child[node] == 0
        if not is_leaf:
            meet_signs(grid, shape, tables, merged, merged + 1)
        if is_leaf or z_score(tables, merged) < passes.z_score[column]:
            _tabulate_column(grid, shape, symbols, passes, tables, tree, count, column, slot)
            if is_leaf or z_score(tables, merged) < z_score(tables, slot):
                continue
        copy_table(shape, tables, slot, merged)


@inner
def _choose_columns(passes: Passes, tree: Tree, node: int, start: int, count: int) -> None:
    """Make a leaf of `count` columns, and of the same ones in the pass that improved on them."""
    best = guide = start
    for first in (start, start + WIDTH):
        for column in range(first, first + count):
            best = column if passes.z_score[column] > passes.z_score[best] else best
            guide = column if passes.hope[column] > passes.hope[guide] else guide
    tree.column[node], tree.guide[node], tree.child[node] = best, guide, 0


@inline
def _most_urgent_leaf(passes: Passes, tree: Tree, nodes: int) -> int:
    """Return the leaf with the costliest unit, favoring weak leaves, or -1 if none is worth it."""
    weakest, chosen, most = math.inf, -1, _LEAST_COST
    for node in range(nodes):
        if tree.child[node] == 0:
            weakest = min(weakest, passes.z_score[tree.column[node]])
    for node in range(nodes):
        lead = passes.z_score[tree.column[node]] - max(weakest, -_HOPELESS)
        urgency = passes.cost[tree.guide[node]] / (1 + max(lead, 0.0))
        if tree.child[node] == 0 and urgency > most:
            chosen, most = node, urgency
    return chosen


@inline
def _fix_unit(
    symbols: Symbols, passes: Passes, tree: Tree, count: int, source: int, start: int
) -> None:
    """Draw the lines of both branches on the costliest unit of the column `source`.

    Each branch tries its parent's lower slopes, and three of the rules afresh.
    """
    own, fixed = at(start), int(passes.costliest[source])
    for symbol in range(count):
        symbols.upper[symbol, own] = filled(symbols.upper[symbol, source])
        symbols.relaxed[symbol, own] = filled(symbols.relaxed[symbol, source])
        inherited, rules = symbols.lower[symbol, source], symbols.lower[symbol, at(BY_RULES)]
        symbols.lower[symbol, own] = if_positive(tree.inherits[at(0)], inherited, rules)
    symbols.upper[fixed, own], symbols.relaxed[fixed, own] = tree.is_on[at(0)], filled(0.0)


@inner
def _tabulate_column(
    grid: Grid,
    shape: Shape,
    symbols: Symbols,
    passes: Passes,
    tables: Tables,
    tree: Tree,
    count: int,
    column: int,
    slot: int,
) -> None:
    """Write a bound as a table, paying for each upper line with its symbol's table or its gap."""
    for row in range(shape.rows):
        tree.form[0, row] = symbols.targets[row, column]
    tabulate(grid, shape, tables, slot, tree.form, 0, 1.0)
    for symbol in range(count):
        owed = -symbols.targets[shape.rows + symbol, column] * symbols.relaxed[symbol, column]
        if owed > 0 and passes.typical_gap[symbol] < symbols.gap[symbol]:
            add_table(shape, tables, slot, _slot_of(tables, symbol), owed)
        elif owed > 0:
            tables.constant[slot] -= owed * symbols.gap[symbol]
    summarize(grid, shape, tables, slot)
