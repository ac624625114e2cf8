"""The change of fewest features that a tree ensemble approves, by branch and bound on cells."""

from itertools import combinations
from math import comb

import numpy as np

from butfor._core.graph.graph import Tensor
from butfor._core.graph.trees import LEAF
from butfor._core.reasons.forest import MISSING, Forest
from butfor._core.reasons.moves import Moves
from butfor._core.runtime.kernels import kernel, step
from butfor._core.space.schema import Floats, Indices, Rows

_MOST_BOXES = 20_000  # for one person and one number of features
_BOXES_TO_CHEAPEN = 400  # after a first change is found
_DEEPEST, _ROOM_FOR_NODES = 512, 2**19  # for the boxes that wait
REFUSED, UNDECIDED, APPROVED = range(3)


def search_trees(forest: Forest, moves: Moves, rows: Rows) -> tuple[Rows, Floats]:
    """Return a change for each row (the row itself if none is found), and a proved least size.

    Sets of one feature are tried, then of two, and so on. The size is infinite where no change
    at all is approved. Constraints are not looked at, so the size holds under them too.
    """
    changed, least = rows.copy(), np.ones(len(rows))
    pending, count = np.arange(len(rows)), len(moves.movable)
    for size in range(1, count + 1):
        if not len(pending) or comb(count, size) > _MOST_BOXES:
            break
        subsets = np.array(list(combinations(moves.movable, size)))
        found, outcomes = _try(forest, moves, rows[pending], subsets, _BOXES_TO_CHEAPEN)
        changed[pending] = found
        least[pending] += (outcomes == REFUSED) & (least[pending] == size)
        pending = pending[outcomes != APPROVED]
        if size == 3:
            # One box with every feature free may spare the larger sets. It holds no missing value.
            whole = pending[~np.isnan(rows[pending][:, moves.movable]).any(axis=1)]
            outcomes = _try(forest, moves, rows[whole], moves.movable[None], 0)[1]
            least[whole[outcomes == REFUSED]] = np.inf
            pending = pending[np.isfinite(least[pending])]
    return changed, np.where(least > count, np.inf, least)


def _try(
    forest: Forest, moves: Moves, rows: Rows, subsets: Indices, patience: int
) -> tuple[Rows, Indices]:
    starts = np.cumsum([0, *map(len, forest.firsts)])
    firsts, lasts = np.concatenate(forest.firsts), np.concatenate(forest.lasts)
    found, outcomes = rows.copy(), np.zeros(len(rows), np.intp)
    own, low, high = (forest.cells(codes) for codes in (rows, *moves.ranges(rows)))
    _search(
        forest.nodes, forest.turns, forest.base, forest.error, starts, firsts, lasts, moves.spread,
        rows, own, low, high, subsets, patience, found, outcomes,
    )  # fmt: skip
    return found, outcomes


@kernel
def _search(
    nodes: Tensor, turns: Indices, base: float, error: float, starts: Indices,
    firsts: Floats, lasts: Floats, spread: Floats, rows: Rows, own: Indices, lows: Indices,
    highs: Indices, subsets: Indices, patience: int, found: Rows, outcomes: Indices,
) -> None:  # fmt: skip
    """For each row, search the box of each subset (subsets, size), nearer halves first.

    `own`, `lows` and `highs` are cells (rows, features). An outcome is REFUSED only if every box
    was bounded below `-error`. The cheapest change that is met goes to `found`.

    A waiting box keeps its own copy of the trees, cut down to the splits that part it. The copies
    lie in `kept`, in the order of the stack, and two halves of a box share one.
    """
    width, size = rows.shape[1], subsets.shape[1]
    low, high = np.empty(width, np.intp), np.empty(width, np.intp)
    boxes, nearest = np.empty((_DEEPEST, 2, size), np.intp), np.empty(size)
    spans, constants = np.empty((_DEEPEST, 2), np.intp), np.empty(_DEEPEST)
    kept = np.empty(3 * len(nodes) + _ROOM_FOR_NODES, nodes.dtype)
    walk, scores = np.empty((len(nodes) + 1, 2), np.intp), np.empty((3, width))
    for at in range(len(nodes)):
        kept[at] = nodes[at]
    for row in range(len(rows)):
        cheapest, allowance = np.inf, _MOST_BOXES
        for free in subsets:
            for index in range(width):
                low[index] = high[index] = own[row, index]
            for at, index in enumerate(free):
                boxes[0, 0, at], boxes[0, 1, at] = lows[row, index], highs[row, index]
            spans[0, 0], spans[0, 1], constants[0], waiting = 0, len(nodes), base, 1
            while waiting:
                waiting -= 1
                cost = 0.0
                for at, index in enumerate(free):
                    low[index], high[index] = boxes[waiting, 0, at], boxes[waiting, 1, at]
                    first = firsts[starts[index] + low[index]]
                    last, code = lasts[starts[index] + high[index]], rows[row, index]
                    nearest[at] = first if np.isnan(code) else min(max(code, first), last)
                    distance = abs(nearest[at] - code) / spread[index]
                    cost += 1.0 * (nearest[at] != code) if np.isnan(distance) else distance
                if cost >= cheapest:
                    continue
                start, end = spans[waiting, 0], spans[waiting, 1]
                if allowance <= 0 or waiting + 2 > _DEEPEST or 2 * end - start > len(kept):
                    outcomes[row] = max(outcomes[row], UNDECIDED)
                    break
                allowance -= 1
                settled, least, most, new_end = _prune(
                    kept, start, end, turns, low, high, walk, scores
                )
                constant = constants[waiting] + settled
                if constant + most < -error:
                    continue
                if constant + least > error:
                    if outcomes[row] != APPROVED:
                        allowance = patience
                    outcomes[row], cheapest = APPROVED, cost
                    for index in range(width):
                        found[row, index] = rows[row, index]
                    for at, index in enumerate(free):
                        found[row, index] = nearest[at]
                    continue
                if new_end == end:  # one margin, which rounding alone decides
                    outcomes[row] = max(outcomes[row], UNDECIDED)
                    continue
                chosen = 0
                for at, index in enumerate(free):
                    if scores[0, index] > scores[0, free[chosen]]:
                        chosen = at
                cut = int(scores[2, free[chosen]])
                lower = waiting + int(own[row, free[chosen]] < cut)  # the nearer goes on top
                for at in range(size):
                    for side in range(2):
                        boxes[waiting + 1, side, at] = boxes[waiting, side, at]
                boxes[lower, 1, chosen], boxes[2 * waiting + 1 - lower, 0, chosen] = cut - 1, cut
                for half in (waiting, waiting + 1):
                    spans[half, 0], spans[half, 1], constants[half] = end, new_end, constant
                waiting += 2


@step
def _prune(
    kept: Tensor, start: int, end: int, turns: Indices, low: Indices, high: Indices, walk: Indices,
    scores: Floats,
) -> tuple[float, float, float, int]:  # fmt: skip
    """Copy the trees in kept[start:end] to the places after them, with only what a box reaches.

    Return the sum of the trees that have one value there, which are dropped; the least and the
    greatest sum of the others; and the end of the copy. Each tree's range counts toward its first
    split: `scores` gets for each feature the sum of those ranges, the widest, and that one's cut.
    """
    scores[:] = 0.0
    settled = total_least = total_most = 0.0
    root, fresh = start, end
    while root < end:
        least, most, cut = np.inf, -np.inf, 0
        source, top, target, fresh, waiting = root, fresh, fresh, fresh + 1, 0
        while True:
            node = kept[source]
            if node.left == LEAF:
                kept[target] = node
                least, most = min(least, node.value), max(most, node.value)
                if not waiting:
                    break
                waiting -= 1
                source, target = walk[waiting, 0], walk[waiting, 1]
                continue
            first, last = low[node.feature], high[node.feature]
            place = node.first_turn
            while turns[place] <= first:
                place += 1
            if turns[place] > last:
                turned = (place - node.first_turn) & 1
                right = node.missing_right if first == MISSING else node.first_right ^ turned
                source = node.left + right
                continue
            cut = cut or turns[place]
            kept[target] = node
            kept[target].left = fresh
            walk[waiting, 0], walk[waiting, 1] = node.left + 1, fresh + 1
            source, target, fresh, waiting = node.left, fresh, fresh + 2, waiting + 1
        root = kept[root].next_root
        if most == least:
            settled, fresh = settled + most, top
            continue
        kept[top].next_root, blamed = fresh, kept[top].feature
        total_least, total_most = total_least + least, total_most + most
        scores[0, blamed] += most - least
        if most - least > scores[1, blamed]:
            scores[1, blamed], scores[2, blamed] = most - least, cut
    return settled, total_least, total_most, fresh
