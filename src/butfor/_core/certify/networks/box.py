"""Bounds one box: its fair share, its unfair share, and the feature to split next.

The variants are covered by *copies*. A protected feature at level k is cut into 2 ** k parts, and
a copy is one part of each. At level 0 it is an axis like any other, so one copy covers them all.
"""

import math
from typing import NamedTuple

from butfor._core.certify.bounder import Status
from butfor._core.certify.counting import Steps
from butfor._core.certify.kernels import inline, inner
from butfor._core.certify.lanes import WIDTH, at, filled
from butfor._core.certify.networks.axes import Integers
from butfor._core.certify.networks.backward import BY_RULES, Symbols
from butfor._core.certify.networks.domain import HIGH, LEVEL, LOW, Domain
from butfor._core.certify.networks.forward import reduce_network
from butfor._core.certify.networks.grid import Grid, Shape, choose_axes, place_knots
from butfor._core.certify.networks.heads import (
    FIRST_FREE_SLOT,
    ROOT_SLOT,
    Tree,
    bound_head,
    tabulate_symbols,
)
from butfor._core.certify.networks.margin import margin_of
from butfor._core.certify.networks.network import Network
from butfor._core.certify.networks.question import Question
from butfor._core.certify.networks.shares import count_shares, every_slot, some_slot
from butfor._core.certify.networks.slopes import Passes, run_pass
from butfor._core.certify.networks.tables import (
    Tables,
    copy_table,
    fill_table,
    meet,
    meet_signs,
    pin_protected,
    z_score,
)
from butfor._core.certify.networks.units import Units
from butfor._core.space.schema import Floats

OPEN, FAIR, UNFAIR, STUCK = map(int, (Status.OPEN, Status.FAIR, Status.UNFAIR, Status.STUCK))
_WORST, _BEST = FIRST_FREE_SLOT, FIRST_FREE_SLOT + 1  # one outcome, at either end of a copy
_BLUR = 64  # splitting is futile once a score varies by this much less than its margin
_SPAN_BLAME = 1e-3  # breaks ties where bounds are exact, in favor of the axis that matters most


class Room(NamedTuple):
    """Everything that bounding a box writes."""

    box: Integers
    copy: Integers  # the box, with the protected features narrowed to one copy
    grid: Grid
    units: Units
    symbols: Symbols
    passes: Passes
    tables: Tables
    tree: Tree
    steps: Steps
    margins: Floats  # (units,)
    slopes: Floats  # (2, units)


@inner
def bound_box(
    network: Network, domain: Domain, question: Question, room: Room, region: int
) -> tuple[int, float, float, int]:
    """Return the status of `room.box`, its shares proved fair and unfair, and what to split."""
    box, copy, grid, layers = room.box, room.copy, room.grid, network.layers
    shape, copies = choose_axes(domain, box, grid), 1
    for feature in range(len(domain.free)):
        copy[LOW, feature], copy[HIGH, feature] = box[LOW, feature], box[HIGH, feature]
        copies *= _parts(box, feature)
    for start in range(0, shape.axes, WIDTH):
        room.tree.blame[at(start)] = filled(0.0)
    first, futile = True, True
    for index in range(copies):
        if not domain.admitted[region, _choose_copy(domain, box, index, copy)]:
            continue
        for axis in range(0 if first else shape.free, shape.axes):
            feature = grid.feature[axis]
            place_knots(domain, grid, shape, axis, copy[LOW, feature], copy[HIGH, feature])
        reduce_network(network, domain, copy, grid, shape, room.units, room.symbols)
        inputs, deaf, blurred = room.units.inputs, copies == 1, True
        for score in range(layers.start[network.last], layers.stop[network.last]):
            room.margins[score] = margin = margin_of(network, room.units, score, room.slopes)
            slack = 3 * inputs.drift[score] * network.own_rounding
            deaf &= inputs.hears[score] == 0
            blurred &= inputs.high[score] - inputs.low[score] - slack <= margin / _BLUR
        if deaf:
            # No changed feature reaches the scores through live units, so every variant gets the
            # very same scores, rounding and all.
            return FAIR, 1.0, 0.0, 0
        futile &= _bound_copy(network, question, room, shape, first) | blurred
        first = False
    if first:
        return FAIR, 1.0, 0.0, 0  # no variant is somebody
    fair, unfair = count_shares(question, grid, shape, room.tables, room.steps)
    if fair == 1 or unfair == 1:
        return FAIR if fair == 1 else UNFAIR, fair, unfair, 0
    if futile or shape.axes == 0:
        return STUCK, fair, unfair, 0
    return OPEN, fair, unfair, _choose_split(question, room, shape)


@inline
def _parts(box: Integers, feature: int) -> int:
    return int(min(1 << box[LEVEL, feature], box[HIGH, feature] - box[LOW, feature] + 1))


@inner
def _choose_copy(domain: Domain, box: Integers, index: int, copy: Integers) -> int:
    """Narrow `copy` to its part of each protected feature, and return its first variant.

    That one speaks for all: a region in which some variants are nobody has a copy for each.
    """
    variant = 0
    for place in range(len(domain.protected)):
        feature = domain.protected[place]
        low, count = box[LOW, feature], box[HIGH, feature] - box[LOW, feature] + 1
        parts = _parts(box, feature)
        index, part = divmod(index, parts)
        copy[LOW, feature] = low + part * count // parts
        copy[HIGH, feature] = low + (part + 1) * count // parts - 1
        positions = domain.pieces.last[domain.first_piece[feature + 1] - 1] + 1
        variant = variant * positions + copy[LOW, feature]
    return variant


@inner
def _bound_copy(
    network: Network, question: Question, room: Room, shape: Shape, first: bool
) -> bool:
    """Fold one copy into each outcome's tables, and tell whether it has just one outcome."""
    grid, symbols, passes, tables = room.grid, room.symbols, room.passes, room.tables
    each, by_sign = len(question.plus) // question.outcomes, question.tolerance < 0
    sure = _sure_outcome(network, question, room, shape) if by_sign else -1
    if sure < 0:
        count = symbols.before[network.last]
        tabulate_symbols(grid, shape, room.units, symbols, passes, tables, room.tree, count)
    for outcome in range(question.outcomes):
        fill_table(shape, tables, _WORST, 1.0 if sure < 0 or outcome == sure else -1.0)
        for head in range(outcome * each, (outcome + 1) * each if sure < 0 else 0):
            _load_head(network, question, room, shape, head)
            bound_head(grid, shape, symbols, passes, tables, room.tree, network.last, by_sign)
            if by_sign:
                meet_signs(grid, shape, tables, _WORST, ROOT_SLOT)
            else:
                copy_table(shape, tables, _WORST, ROOT_SLOT)
        copy_table(shape, tables, _BEST, _WORST)
        pin_protected(grid, shape, tables, _BEST, True)
        pin_protected(grid, shape, tables, _WORST, False)
        every, some = every_slot(outcome), some_slot(outcome)
        likelier = z_score(tables, _BEST) > z_score(tables, some)
        if first or (likelier if by_sign else tables.mean[_BEST] > tables.mean[some]):
            copy_table(shape, tables, some, _BEST)
        if first:
            copy_table(shape, tables, every, _WORST)
        elif by_sign:
            meet_signs(grid, shape, tables, every, _WORST)
        else:
            meet(grid, shape, tables, every, every, _WORST, 1.0)
    return sure >= 0


@inner
def _load_head(network: Network, question: Question, room: Room, shape: Shape, head: int) -> float:
    """Write a head's form, less its rounding margin, and return its floor by intervals."""
    plus, minus, forms = question.plus[head], question.minus[head], room.symbols.forms
    for row in range(shape.rows + room.symbols.before[network.last]):
        room.passes.head[row] = forms[row, plus] - forms[row, minus]
    offset = question.offset[head] - room.margins[plus] - room.margins[minus]
    room.passes.head[shape.axes] += offset
    return float(room.units.inputs.low[plus] - room.units.inputs.high[minus] + offset)


@inner
def _sure_outcome(network: Network, question: Question, room: Room, shape: Shape) -> int:
    """Return the center's outcome if quick bounds give it to the whole copy, or else -1."""
    each, center = len(question.plus) // question.outcomes, room.units.inputs.center
    for outcome in range(question.outcomes):
        holds = True
        for head in range(outcome * each, (outcome + 1) * each):
            lead = center[question.plus[head]] - center[question.minus[head]]
            holds = holds and lead + question.offset[head] > 0
            if holds and _load_head(network, question, room, shape, head) <= 0:
                run_pass(room.grid, shape, room.symbols, room.passes, network.last, BY_RULES)
                holds = False
                for column in range(BY_RULES, BY_RULES + WIDTH):
                    holds |= room.passes.floor[column] > 0
        if holds:
            return outcome
    return -1


@inner
def _choose_split(question: Question, room: Room, shape: Shape) -> int:
    """Choose the feature whose halving takes away the most blame."""
    box, best, most = room.box, room.grid.feature[0], -1.0
    for axis in range(shape.axes):
        feature, blame = room.grid.feature[axis], room.tree.blame[axis]
        for outcome in range(question.outcomes):
            least, greatest = math.inf, -math.inf
            for knot in range(room.grid.knots[axis]):
                value = room.tables.values[every_slot(outcome), knot, axis]
                least, greatest = min(least, value), max(greatest, value)
            blame += _SPAN_BLAME * (greatest - least)
        # Halving two values leaves no range at all, and halving many leaves half.
        positions = ((box[HIGH, feature] - box[LOW, feature]) >> box[LEVEL, feature]) + 1
        blame *= positions / (positions - 1)
        if blame > most:
            best, most = feature, blame
    return int(best)
