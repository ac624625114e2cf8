"""The change of fewest features that a tree ensemble approves, by branch and bound on cells."""

from itertools import combinations
from math import comb

import numpy as np

from butfor._core.graph.trees import LEAF
from butfor._core.reasons.forest import MISSING, Forest
from butfor._core.reasons.moves import Moves
from butfor._core.runtime.kernels import kernel, step
from butfor._core.space.schema import Floats, Indices, Mask, Rows

Nodes = tuple[Indices, Indices, Indices, Mask, Mask, Indices, Indices, Floats]

_MOST_BOXES = 20_000  # for one person and one number of features
_BOXES_TO_CHEAPEN = 400  # after a first change is found
_DEEPEST = 512  # boxes that wait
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
        if size == 2:
            # One box with every feature free may spare the larger sets. It holds no missing value.
            whole = pending[~np.isnan(rows[pending][:, moves.movable]).any(axis=1)]
            outcomes = _try(forest, moves, rows[whole], moves.movable[None], 0)[1]
            least[whole[outcomes == REFUSED]] = np.inf
            pending = pending[np.isfinite(least[pending])]
    return changed, np.where(least > count, np.inf, least)


def _try(
    forest: Forest, moves: Moves, rows: Rows, subsets: Indices, patience: int
) -> tuple[Rows, Indices]:
    nodes = (
        forest.roots, forest.left, forest.feature, forest.first_left, forest.missing_left,
        forest.turn_starts, forest.turns, forest.value,
    )  # fmt: skip
    starts = np.cumsum([0, *map(len, forest.firsts)])
    found, outcomes = rows.copy(), np.zeros(len(rows), np.intp)
    own, low, high = (forest.cells(codes) for codes in (rows, *moves.ranges(rows)))
    _search(
        nodes, forest.base, forest.error, forest.depth, starts, np.concatenate(forest.firsts),
        np.concatenate(forest.lasts), moves.spread, rows, own, low, high, subsets, patience, found,
        outcomes,
    )  # fmt: skip
    return found, outcomes


@kernel
def _search(
    nodes: Nodes, base: float, error: float, depth: int, starts: Indices, firsts: Floats,
    lasts: Floats, spread: Floats, rows: Rows, own: Indices, lows: Indices, highs: Indices,
    subsets: Indices, patience: int, found: Rows, outcomes: Indices,
) -> None:  # fmt: skip
    """For each row, search the box of each subset (subsets, size), nearer halves first.

    `own`, `lows` and `highs` are cells (rows, features). An outcome is REFUSED only if every box
    was bounded below `-error`. The cheapest change that is met goes to `found`.
    """
    width, size = rows.shape[1], subsets.shape[1]
    low, high = np.empty(width, np.intp), np.empty(width, np.intp)
    boxes, nearest = np.empty((_DEEPEST, 2, size), np.intp), np.empty(size)
    walk, scores = np.empty(depth + 2, np.intp), np.empty((3, width))
    for row in range(len(rows)):
        cheapest, allowance = np.inf, _MOST_BOXES
        for free in subsets:
            for index in range(width):
                low[index] = high[index] = own[row, index]
            for at, index in enumerate(free):
                boxes[0, 0, at], boxes[0, 1, at] = lows[row, index], highs[row, index]
            waiting = 1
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
                if allowance <= 0 or waiting + 2 > _DEEPEST:
                    outcomes[row] = max(outcomes[row], UNDECIDED)
                    break
                allowance -= 1
                least, most = _bound(nodes, low, high, walk, scores)
                if base + most < -error:
                    continue
                if base + least > error:
                    if outcomes[row] != APPROVED:
                        allowance = patience
                    outcomes[row], cheapest = APPROVED, cost
                    for index in range(width):
                        found[row, index] = rows[row, index]
                    for at, index in enumerate(free):
                        found[row, index] = nearest[at]
                    continue
                chosen = 0
                for at, index in enumerate(free):
                    if scores[0, index] > scores[0, free[chosen]]:
                        chosen = at
                if scores[0, free[chosen]] == 0:  # one margin, which rounding alone decides
                    outcomes[row] = max(outcomes[row], UNDECIDED)
                    continue
                cut = int(scores[2, free[chosen]])
                lower = waiting + int(own[row, free[chosen]] < cut)  # the nearer goes on top
                for at in range(size):
                    for end in range(2):
                        boxes[waiting + 1, end, at] = boxes[waiting, end, at]
                boxes[lower, 1, chosen], boxes[2 * waiting + 1 - lower, 0, chosen] = cut - 1, cut
                waiting += 2


@step
def _bound(
    nodes: Nodes, low: Indices, high: Indices, walk: Indices, scores: Floats
) -> tuple[float, float]:
    """Return the least and the greatest sum of leaves in a box, and fill in branching scores.

    Each tree's range counts toward the first split that cuts the box. For each feature, `scores`
    gets the sum of those ranges, the widest of them, and the cell at which that one cuts.
    """
    roots, left, feature, first_left, missing_left, turn_starts, turns, value = nodes
    scores[:] = 0.0
    total_least = total_most = 0.0
    for root in roots:
        least, most, blamed, cut = np.inf, -np.inf, -1, 0
        node, waiting = root, 0
        while True:
            if left[node] == LEAF:
                least, most = min(least, value[node]), max(most, value[node])
                if not waiting:
                    break
                waiting -= 1
                node = walk[waiting]
                continue
            index = feature[node]
            goes_left = missing_left[node] if low[index] == MISSING else first_left[node]
            for place in range(turn_starts[node], turn_starts[node + 1]):
                if turns[place] > high[index]:
                    break
                if turns[place] > low[index]:
                    if blamed < 0:
                        blamed, cut = index, turns[place]
                    walk[waiting] = left[node] + goes_left
                    waiting += 1
                    break
                goes_left = not goes_left
            node = left[node] + 1 - goes_left
        total_least, total_most = total_least + least, total_most + most
        if most > least:
            scores[0, blamed] += most - least
            if most - least > scores[1, blamed]:
                scores[1, blamed], scores[2, blamed] = most - least, cut
    return total_least, total_most
