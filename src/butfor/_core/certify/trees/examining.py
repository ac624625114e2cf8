"""The kernels that Python calls: all that is done to a box, from its cells to its next cut."""

from typing import NamedTuple

import numpy as np

from butfor._core.certify.counting import ROOM_ROWS, room_needed
from butfor._core.certify.kernels import entry, inner
from butfor._core.certify.lanes import aligned
from butfor._core.certify.trees.branches import BRANCH, list_cells, unfold
from butfor._core.certify.trees.cells import Axes, Sets
from butfor._core.certify.trees.forest import Forest, Records
from butfor._core.certify.trees.scores import Scores
from butfor._core.certify.trees.shares import (
    MOST_BINS,
    SPARE_SUMS,
    Sheet,
    class_shares,
    score_ranges,
    spreads_for_gap,
    tolerance_shares,
)
from butfor._core.certify.trees.splitting import choose_test, cut
from butfor._core.certify.trees.tables import add_steps, collect, plan, set_origins
from butfor._core.space.schema import Floats, Mask

# What is found out about a box. `low`, `high` and `spread` are set under a tolerance only.
FINDING = np.dtype(
    [
        ("test", int),
        *((name, float) for name in ("mass", "fair", "unfair", "low", "high", "spread")),
    ]
)


class Room(NamedTuple):
    """Scratch space for one call. `tables` and `blame` are zero between boxes."""

    slots: Sets
    starts: Sets
    chances: Floats
    sets: Sets
    branches: Records
    tables: Floats  # (scores, 2, 1 + variants, slots)
    floors: Floats  # (scores, 2, variants, places)
    blame: Floats
    blamed: Sets
    passing: Floats


def make_room(forest: Forest, axes: Axes, scores: Scores) -> tuple[Room, Sheet]:
    size, count, tests = len(axes.weights), len(scores.offsets), len(forest.tests)
    variants, branches = size - axes.loose[-1], len(axes.loose) + forest.capacity
    room = Room(
        slots=np.empty(size, np.int64),
        starts=np.empty(len(axes.offsets), np.int64),
        chances=np.empty(size),
        sets=np.empty((branches, forest.tests.shape[1]), np.int64),
        branches=np.empty(branches, BRANCH),
        tables=np.zeros((count, 2, 1 + variants, size)),
        floors=np.empty((count, 2, variants, size)),
        blame=np.zeros(tests),
        blamed=np.empty(tests, np.int64),
        passing=np.empty(tests),
    )
    return room, Sheet(
        starts=room.starts[:-1],
        shares=np.empty(size),
        spare=np.empty((SPARE_SUMS, size)),
        leads=np.empty((variants * (count - 1), size)),
        counts=aligned(ROOM_ROWS, room_needed(size, MOST_BINS)),
    )


@entry
def cut_boxes(parts: Sets, axes: Sets, tests: Sets, unbroken: Mask) -> None:
    """Make each two copies of a box its two parts, given its test and that test's axis."""
    for box in range(len(axes)):
        axis = axes[box]
        cut(parts[2 * box, axis], parts[2 * box + 1, axis], tests[box], unbroken[axis])


@entry
def examine_boxes(
    boxes: Sets, forest: Forest, axes: Axes, scores: Scores, room: Room, sheet: Sheet,
    findings: Records,
) -> None:  # fmt: skip
    """Fill in a FINDING for each of the boxes, which have shape (boxes, axes, places)."""
    slots, starts, offsets, loose = room.slots, room.starts, axes.offsets, axes.loose
    for number in range(len(boxes)):
        box, finding = boxes[number], findings[number]
        finding.mass = list_cells(box, axes, slots, starts, sheet.shares, room.chances)
        exposed, loss = _tabulate(box, forest, axes, scores, room)
        variants = starts[-1] - starts[-2]
        for score in range(len(scores.offsets)):
            for side in range(2):
                tables, floors = room.tables[score, side], room.floors[score, side, :variants]
                tables[0, offsets[-2]] += (1 - 2 * side) * scores.offsets[score]
                collect(tables, box, slots, starts, offsets, loose, floors)
        finding.test = choose_test(
            box, forest, axes, room.chances, room.blame, room.blamed, room.passing
        )
        # Whoever comes to no test of the variant reaches the same leaves as every variant.
        if exposed == 0 or variants < 2:
            finding.fair = 1.0
            continue
        error, unit = scores.error, scores.unit
        if scores.gap < 0:
            fair, unfair = class_shares(room.floors, variants, sheet, error, loss)
        else:
            low, high, spread = score_ranges(room.floors, variants, sheet, error)
            finding.low, finding.high, finding.spread = low * unit, high * unit, spread * unit
            safe, sure = spreads_for_gap(
                scores.curve, scores.curve_error, finding.low, finding.high, scores.gap
            )
            fair, unfair = tolerance_shares(
                room.floors, variants, sheet, error, loss, safe / unit, sure / unit
            )
        finding.fair, finding.unfair = max(fair, 1 - exposed - 1e-12), unfair


@inner
def _tabulate(
    box: Sets, forest: Forest, axes: Axes, scores: Scores, room: Room
) -> tuple[float, float]:
    """Add every tree to `tables`. Return the share exposed to the variant, and the mean loss."""
    root, nodes, offsets, loose = len(box), forest.nodes, axes.offsets, axes.loose
    chances, sets, branches = room.chances, room.sets, room.branches
    tables, blame = room.tables, room.blame
    for axis in range(root):
        branches[axis].chance = 1.0
        for place in range(box.shape[1]):
            sets[axis, place] = box[axis, place]
    exposed = loss = 0.0
    for tree in range(len(forest.roots)):
        node = forest.roots[tree]
        end, share = unfold(node, nodes, forest.tests, offsets, loose, chances, sets, branches)
        exposed += share
        for score in range(len(scores.offsets)):
            relative = scores.gap >= 0 and score == 0
            if not scores.used[tree, score] or (relative and share == 0):
                continue
            if relative:
                set_origins(scores.floors[score], branches, root, end)
            for side in range(2):
                loss += plan(scores.floors[score], side, relative, nodes, branches, root, end)
                add_steps(tables[score, side], blame, nodes, offsets, loose, sets, branches, end)
    return exposed, loss
