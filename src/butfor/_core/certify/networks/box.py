"""Bounds one box: its fair share, its unfair share, and the feature to split next.

The variants are covered by *copies*. A protected feature at level k is cut into 2 ** k parts, and
a copy is one part of each. At level 0 it is an axis like any other, so one copy covers them all.
"""

import math
from typing import NamedTuple

from butfor._core.certify.bounder import Status
from butfor._core.certify.kernels import inline, inner
from butfor._core.certify.lanes import WIDTH, at, filled
from butfor._core.certify.networks.axes import Integers
from butfor._core.certify.networks.backward import *
from butfor._core.certify.networks.forward import *
from butfor._core.certify.networks.grid import *
from butfor._core.certify.networks.heads import *
from butfor._core.certify.networks.margin import margin_of
from butfor._core.certify.networks.problem import *
from butfor._core.certify.networks.shares import *
from butfor._core.certify.networks.tables import *
from butfor._core.space.schema import Floats

OPEN, FAIR, UNFAIR, STUCK = (int(status) for status in Status)
# Slots of the tables. Then each outcome has one that is positive only where EVERY variant has
# that outcome, and one that is positive only where SOME variant has it.
_OUTCOME, _PINNED, FIRST_OUTCOME_SLOT = range(FIRST_FREE_SLOT, FIRST_FREE_SLOT + 3)
_EVERY, _SOME = range(2)


class Room(NamedTuple):
    """Everything that bounding a box writes."""

    grid: Grid
    units: Units
    symbols: Symbols
    tables: Tables
    tree: Tree
    steps: Steps
    copy: Integers  # (2, features): the box, with the protected features narrowed to one copy
    margins: Floats  # (units,)
    gradient: Floats  # (2, units)


@inline
def _slot(outcome: int, kind: int) -> int:
    return FIRST_OUTCOME_SLOT + 2 * outcome + kind


@inner
def bound_box(
    network: Network, domain: Domain, question: Question, room: Room, box: Integers, region: int
) -> tuple[int, float, float, int]:
    """Return the status, the shares proved fair and unfair, and the feature to split or -1."""
    grid, tables, knobs = room.grid, room.tables, network.knobs
    shape = choose_axes(domain, box, grid)
    copies = 1
    for feature in range(box.shape[1]):
        room.copy[0, feature], room.copy[1, feature] = box[0, feature], box[1, feature]
        copies *= min(1 << box[2, feature], box[1, feature] - box[0, feature] + 1)
    for start in range(0, shape.width, WIDTH):
        room.tree.blame[at(start)] = filled(0.0)
    first, deaf, blurred = True, True, True
    for index in range(copies):
        if not _choose_copy(domain, box, region, index, room.copy):
            continue
        for axis in range(0 if first else shape.free, shape.axes):
            feature = grid.axes[FEATURE, axis]
            place_knots(domain, grid, shape, axis, room.copy[0, feature], room.copy[1, feature])
        reduce_network(network, domain, room.copy, grid, shape, room.units, room.symbols)
        scores = network.layers[len(network.layers) - 1]
        for score in range(scores[START], scores[STOP]):
            deaf &= room.units.facts[INPUT_HEARS, score] == 0
        if deaf and copies == 1:
            # No live unit that hears a changed feature reaches the scores, so every variant
            # gets the very same scores, rounding and all.
            return FAIR, 1.0, 0.0, -1
        blurred &= _bound_copy(network, question, room, shape, first)
        first = False
    if first:
        return FAIR, 1.0, 0.0, -1
    fair, unfair = _count(question, room, shape, knobs)
    if fair == 1 or unfair == 1:
        return FAIR if fair == 1 else UNFAIR, fair, unfair, -1
    feature = -1 if blurred else _choose_split(question, room, shape, box, knobs)
    return STUCK if feature < 0 else OPEN, fair, unfair, feature


@inner
def _choose_copy(domain: Domain, box: Integers, region: int, index: int, copy: Integers) -> bool:
    """Narrow `copy` to its parts, and tell whether its first variant is somebody.

    A region in which some variants are nobody starts at full level, with one in each copy.
    """
    variant = 0
    for feature in domain.protected:
        low, count = box[0, feature], box[1, feature] - box[0, feature] + 1
        parts = min(1 << box[2, feature], count)
        index, part = index // parts, index % parts
        copy[0, feature] = low + part * count // parts
        copy[1, feature] = low + (part + 1) * count // parts - 1
        positions = domain.pieces[domain.features[feature, END_PIECE] - 1, LAST] + 1
        variant = variant * positions + copy[0, feature]
    return bool(domain.admitted[region, variant])


@inner
def _load_head(question: Question, room: Room, rows: int, one: int, head: int) -> float:
    """Write a head's form, less its rounding margin, and return its floor by intervals."""
    plus, minus = question.heads[head, PLUS], question.heads[head, MINUS]
    for row in range(rows):
        room.tree.head[row] = room.symbols.forms[row, plus] - room.symbols.forms[row, minus]
    offset = question.offsets[head] - room.margins[plus] - room.margins[minus]
    room.tree.head[one] += offset
    return float(room.units.facts[LOW, plus] - room.units.facts[HIGH, minus] + offset)


@inner
def _bound_copy(network: Network, question: Question, room: Room, shape: Shape, first: bool) -> bool:
    """Fold one copy into each outcome's tables. Tell if splitting can do nothing more for it."""
    grid, symbols, tables, tree, facts = room.grid, room.symbols, room.tables, room.tree, room.units.facts
    last, by_sign, knobs = len(network.layers) - 1, question.tolerance < 0, network.knobs
    rows, each = shape.rows + symbols.before[last], len(question.heads) // question.outcomes
    blurred = True
    for score in range(network.layers[last, START], network.layers[last, START] + question.scores + 1):
        room.margins[score] = margin_of(network, room.units, score, room.gradient) if facts[INPUT_DRIFT, score] > 0 else 0.0
        blurred &= facts[HIGH, score] - facts[LOW, score] <= room.margins[score] / 64 + 2.5 * facts[INPUT_DRIFT, score] * network.own_rounding
    sure = -1
    for outcome in range(question.outcomes if by_sign else 0):
        holds = True
        for head in range(outcome * each, (outcome + 1) * each):
            plus, minus = question.heads[head, PLUS], question.heads[head, MINUS]
            holds = holds and facts[CENTER, plus] - facts[CENTER, minus] + question.offsets[head] > 0
            holds = holds and (_load_head(question, room, rows, shape.axes, head) > 0 or run_pass(grid, shape, symbols, tree, last) > 0)
        sure = outcome if holds else sure
    if sure < 0:
        tabulate_symbols(network, grid, shape, room.units, symbols, tables, tree)
    for outcome in range(question.outcomes):
        for head in range(outcome * each, (outcome + 1) * each if sure < 0 else 0):
            _load_head(question, room, rows, shape.axes, head)
            bound_head(network, grid, shape, symbols, tables, tree, int(knobs[14]) if by_sign else 0)
            if head == outcome * each:
                copy_table(shape, tables, _OUTCOME, FIRST_NODE)
            else:
                meet_signs(grid, shape, tables, _OUTCOME, FIRST_NODE, SPARE, knobs)
        if sure >= 0:
            tabulate(grid, shape, tables, _OUTCOME, tree.head, 0.0)
            tables.totals[_OUTCOME, CONSTANT] = 1.0 if outcome == sure else -1.0
        every, some = _slot(outcome, _EVERY), _slot(outcome, _SOME)
        copy_table(shape, tables, _PINNED, _OUTCOME)
        pin_protected(grid, shape, tables, _PINNED, True)
        pin_protected(grid, shape, tables, _OUTCOME, False)
        better = z_score(tables, _PINNED) > z_score(tables, some) if by_sign else tables.totals[_PINNED, MEAN] > tables.totals[some, MEAN]
        if first or better:
            copy_table(shape, tables, some, _PINNED)
        if first:
            copy_table(shape, tables, every, _OUTCOME)
        elif by_sign:
            meet_signs(grid, shape, tables, every, _OUTCOME, SPARE, knobs)
        else:
            meet(grid, shape, tables, every, every, _OUTCOME, 1.0)
    return blurred


@inline
def _normal(z: float) -> float:
    return 1 / (1 + math.exp(-1.7 * min(max(z, -20.0), 20.0)))


@inner
def _count(question: Question, room: Room, shape: Shape, knobs: Floats) -> tuple[float, float]:
    """Return the shares proved fair and unfair."""
    grid, tables, outcomes = room.grid, room.tables, question.outcomes
    if question.tolerance >= 0:
        # The heads are minus the score and the score, so their sum compares two variants.
        for kind in range(2):
            add_table(shape, tables, _slot(0, kind), _slot(1, kind), 1.0)
            tables.totals[_slot(0, kind), CONSTANT] += (1 - 2 * kind) * question.tolerance
            summarize(grid, shape, tables, _slot(0, kind))
        outcomes = 1
    # Two variants differ at least where the two likeliest outcomes must overlap.
    top, second, guess, steepness = -1, -1, 0.0, 0.0
    for outcome in range(outcomes):
        share = _normal(z_score(tables, _slot(outcome, _EVERY)))
        guess, steepness = guess + share, steepness + share * (1 - share)
        z = z_score(tables, _slot(outcome, _SOME))
        if top < 0 or z > z_score(tables, _slot(top, _SOME)):
            top, second = outcome, top
        elif second < 0 or z > z_score(tables, _slot(second, _SOME)):
            second = outcome
    overlap = _normal(z_score(tables, _slot(top, _SOME)))
    if second >= 0:
        overlap += _normal(z_score(tables, _slot(second, _SOME))) - 1
    # Bins are as fine as makes their loss small beside what the bounds leave open anyway.
    points = 4.0
    for axis in range(shape.free):
        points *= grid.axes[KNOT_COUNT, axis] if grid.knots[OWNED, grid.axes[KNOT_COUNT, axis] - 2, axis] == 1 else 64
    undecided = max(1 - guess - max(overlap, 0.0), 1e-9)
    bins = int(max(min(knobs[15] * steepness / undecided, points, knobs[17]), knobs[16]))
    fair, unfair = 0.0, 0.0
    for outcome in range(outcomes):
        if z_score(tables, _slot(outcome, _EVERY)) > -knobs[18]:
            fair += share_of(grid, shape, tables, _slot(outcome, _EVERY), room.steps, bins)
    if fair < 1 and overlap > -knobs[19] and (second >= 0 or question.tolerance >= 0):
        unfair = share_of(grid, shape, tables, _slot(top, _SOME), room.steps, bins)
        if second >= 0:
            unfair += share_of(grid, shape, tables, _slot(second, _SOME), room.steps, bins) - 1
    return fair, max(unfair, 0.0)


@inner
def _choose_split(question: Question, room: Room, shape: Shape, box: Integers, knobs: Floats) -> int:
    """Choose the axis with the most blame. Where bounds are exact, the widest in the tables."""
    best, most = -1, -1.0
    for axis in range(shape.axes):
        feature, span = room.grid.axes[FEATURE, axis], 0.0
        for slot in range(_slot(0, _EVERY), _slot(question.outcomes, _EVERY), 2):
            least, greatest = math.inf, -math.inf
            for knot in range(room.grid.axes[KNOT_COUNT, axis]):
                value = room.tables.values[slot, knot, axis]
                least, greatest = min(least, value), max(greatest, value)
            span += greatest - least
        count = ((box[1, feature] - box[0, feature]) >> box[2, feature]) + 1
        merit = (room.tree.blame[axis] + knobs[20] * span) * (count / (count - 1)) ** knobs[21]
        merit *= knobs[22] if axis >= shape.free else 1.0
        if merit > most:
            best, most = feature, merit
    return best
