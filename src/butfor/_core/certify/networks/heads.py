"""Finds a table that is positive only where a head is, branching on a few unstable units."""

import math
from typing import NamedTuple

from butfor._core.certify.kernels import inline, inner
from butfor._core.certify.lanes import WIDTH, at, filled, total, larger, smaller
from butfor._core.certify.networks.axes import Integers
from butfor._core.certify.networks.backward import *
from butfor._core.certify.networks.forward import *
from butfor._core.certify.networks.grid import *
from butfor._core.certify.networks.problem import *
from butfor._core.certify.networks.tables import *
from butfor._core.space.schema import Floats

MOST_BRANCHINGS = 24
NODES = 2 * MOST_BRANCHINGS + 1
# Slots of the tables: two spares, then one for each node. Later ones belong to the caller, and
# the last ones to the symbols, counted from the end.
SPARE, FIRST_NODE, FIRST_FREE_SLOT = 0, 2, 2 + NODES
# The columns of Tree.links and of Tree.merits.
PARENT, SYMBOL, CHILD = range(3)
Z_SCORE, URGENCY = range(2)
_HALF = WIDTH // 2


class Tree(NamedTuple):
    """Branches of one head. An odd node takes its parent's SYMBOL as off, the next as on."""

    head: Floats  # (rows,): the form to bound
    forms: Floats  # (nodes, rows): after substitution, with the negative multipliers still to pay
    links: Integers  # (nodes, 3)
    merits: Floats  # (nodes, 2)
    results: Floats  # (3, 8): the floor, z-score and deviation of each lane of the last pass
    shares: Floats  # (symbols, axes): how much of its input's range each axis gives a symbol
    blame: Floats  # (axes,): how much of the error each axis causes


@inline
def _slot_of(tables: Tables, symbol: int) -> int:
    return len(tables.totals) - 1 - symbol


@inner
def tabulate_symbols(network: Network, grid: Grid, shape: Shape, units: Units, symbols: Symbols, tables: Tables, tree: Tree) -> None:
    """Give each symbol a table below UPPER * z - relu(z), which is far tighter than -GAP.

    That function is the lesser of UPPER * z and (1 - UPPER) * -z, and the envelopes lie below
    z and -z.
    """
    for symbol in range(symbols.before[len(network.layers) - 1]):
        unit, slope = symbols.units[symbol], symbols.lines[symbol, UPPER, 0]
        slot = _slot_of(tables, symbol)
        tabulate(grid, shape, tables, SPARE, units.envelopes[unit, 0], slope)
        tabulate(grid, shape, tables, SPARE + 1, units.envelopes[unit, 1], 1 - slope)
        meet(grid, shape, tables, slot, SPARE, SPARE + 1, 1.0)
        if slope > 0 and -tables.totals[slot, MEAN] * network.knobs[7] < symbols.lines[symbol, GAP, 0]:
            symbols.lines[symbol, TYPICAL_GAP, at(0)] = filled(-tables.totals[slot, MEAN])
        whole = 1e-300
        for start in range(0, shape.width, WIDTH):
            span = tables.ranges[SPAN, at(start)]
            if network.knobs[8] == 1: span = span * span
            if network.knobs[8] == 2: span = span * root(span)
            tree.shares[symbol, at(start)] = span
            whole += total(span)
        for start in range(0, shape.width, WIDTH):
            tree.shares[symbol, at(start)] *= 1 / whole


@inner
def run_pass(grid: Grid, shape: Shape, symbols: Symbols, tree: Tree, layer: int) -> float:
    """Bound the head under each rule for the lower slopes, and return the best floor."""
    for row in range(shape.rows + symbols.before[layer]):
        symbols.targets[row, at(0)] = filled(tree.head[row])
    loss, typical_loss = substitute(symbols, shape, layer, LOWER_BY_RULES)
    mean, deviation = spread(grid, shape, symbols.targets, 0)
    tree.results[0, at(0)] = extent(grid, shape, symbols.targets, 0)[0] + loss
    tree.results[1, at(0)] = (mean + typical_loss) / deviation
    tree.results[2, at(0)] = deviation
    floor = -math.inf
    for lane in range(WIDTH):
        floor = max(floor, tree.results[0, lane])
    return floor


@inner
def _keep(shape: Shape, symbols: Symbols, tree: Tree, count: int, node: int, first_lane: int, knobs: Floats) -> None:
    """Store the best of four lanes as a node, with the symbol that costs it most."""
    best, merit = first_lane, -math.inf
    for lane in range(first_lane, first_lane + _HALF):
        own = math.inf if tree.results[0, lane] > 0 else tree.results[1, lane]
        if own > merit:
            best, merit = lane, own
    for row in range(shape.rows):
        tree.forms[node, row] = symbols.targets[row, best]
    chosen, worst = 0, 0.0
    for symbol in range(count):
        gap = symbols.lines[symbol, TYPICAL_GAP, best]
        owed = max(-symbols.targets[shape.rows + symbol, best], 0.0) * (gap > 0)
        tree.forms[node, shape.rows + symbol] = owed
        gap = gap if knobs[9] else symbols.lines[symbol, GAP, best]
        cost = owed * gap * (symbols.lines[symbol, UPPER, best] > 0)
        chosen, worst = symbol if cost > worst else chosen, max(cost, worst)
    tree.links[node, SYMBOL], tree.links[node, CHILD] = chosen, 0
    tree.merits[node, Z_SCORE] = merit
    urgency = worst / tree.results[2, best]
    if knobs[10]:
        urgency *= math.exp(-knobs[10] * min(max(merit, 0.0), 20.0))
    tree.merits[node, URGENCY] = 0.0 if merit == math.inf else urgency


@inner
def _branch(grid: Grid, shape: Shape, symbols: Symbols, tree: Tree, layer: int, parent: int, child: int, knobs: Floats) -> None:
    """Bound both children in one pass.

    At any point, each unit is off or on, and there 0 or z is an upper line with no gap. So some
    leaf is a valid bound at each point.
    """
    lines, saved = symbols.lines, len(symbols.lines) - 1
    tree.links[parent, CHILD], tree.merits[parent, URGENCY] = child, 0.0
    tree.links[child, PARENT] = tree.links[child + 1, PARENT] = parent
    node = child
    while node:
        symbol = tree.links[tree.links[node, PARENT], SYMBOL]
        for line in range(UPPER, TYPICAL_GAP + 1):
            lines[saved, line, at(0)], lines[symbol, line, at(0)] = lines[symbol, line, at(0)] + 0.0, filled(0.0)
        lines[symbol, UPPER, at(0)] = filled(1.0 - node % 2) if node != child else tree.results[3, at(0)]
        node, saved = tree.links[node, PARENT], saved - 1
    run_pass(grid, shape, symbols, tree, layer)
    for side in range(2):
        _keep(shape, symbols, tree, symbols.before[layer], child + side, side * _HALF, knobs)
    node, saved = child, len(lines) - 1
    while node:
        node = tree.links[node, PARENT]
        for line in range(UPPER, TYPICAL_GAP + 1):
            lines[tree.links[node, SYMBOL], line, at(0)] = lines[saved, line, at(0)]
        saved -= 1


@inner
def _tabulate_node(grid: Grid, shape: Shape, symbols: Symbols, tables: Tables, tree: Tree, count: int, node: int) -> None:
    slot = FIRST_NODE + node
    tabulate(grid, shape, tables, slot, tree.forms[node], 1.0)
    for symbol in range(count):
        owed = tree.forms[node, shape.rows + symbol]
        if owed:
            gap = symbols.lines[symbol, GAP, 0]
            if symbols.lines[symbol, TYPICAL_GAP, 0] < gap:
                add_table(shape, tables, slot, _slot_of(tables, symbol), owed)
            else:
                tables.totals[slot, CONSTANT] -= owed * gap
    summarize(grid, shape, tables, slot)


@inner
def bound_head(network: Network, grid: Grid, shape: Shape, symbols: Symbols, tables: Tables, tree: Tree, branchings: int) -> None:
    """Leave in FIRST_NODE a table that is positive only where `tree.head` is.

    With no `branchings`, the table also lies below the head.
    """
    layer, knobs = len(network.layers) - 1, network.knobs
    count, nodes = symbols.before[layer], 1
    run_pass(grid, shape, symbols, tree, layer)
    if branchings == 0:
        tree.results[0, at(0)] = filled(0.0)
    _keep(shape, symbols, tree, count, 0, 0, knobs)
    for symbol in range(count):
        cost = tree.forms[0, shape.rows + symbol] * (symbols.lines[symbol, GAP, 0] * (1 - knobs[11]) + knobs[11] * symbols.lines[symbol, TYPICAL_GAP, 0])
        for start in range(0, shape.width, WIDTH):
            tree.blame[at(start)] += tree.shares[symbol, at(start)] * cost
    for _ in range(branchings):
        chosen = 0
        for node in range(nodes):
            chosen = node if tree.merits[node, URGENCY] > tree.merits[chosen, URGENCY] else chosen
        if tree.merits[chosen, URGENCY] < knobs[12]:
            break
        _branch(grid, shape, symbols, tree, layer, chosen, nodes, knobs)
        nodes += 2
    for node in range(nodes - 1, -1, -1):
        slot, child, merit = FIRST_NODE + node, tree.links[node, CHILD], tree.merits[node, Z_SCORE]
        if merit == math.inf:
            tabulate(grid, shape, tables, slot, tree.head, 0.0)
            tables.totals[slot, CONSTANT] = 1.0
            summarize(grid, shape, tables, slot)
            continue
        if child:
            meet_signs(grid, shape, tables, FIRST_NODE + child, FIRST_NODE + child + 1, SPARE, knobs)
        if child and z_score(tables, FIRST_NODE + child) > merit - knobs[13]:
            copy_table(shape, tables, slot, FIRST_NODE + child)
        else:
            _tabulate_node(grid, shape, symbols, tables, tree, count, node)
