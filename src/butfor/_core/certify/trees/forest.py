"""The trees as the kernels read them: each node knows the cells that can come to it."""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from butfor._core.certify.trees.cells import (
    START,
    STOP,
    WORD_BITS,
    WORDS,
    Axes,
    Sets,
    lay_out,
    pack,
)
from butfor._core.graph.trees import LEAF
from butfor._core.runtime.kernels import kernel
from butfor._core.runtime.kernels.lanes import lowest_one
from butfor._core.runtime.kernels.views import allocate, floats, integers, packed
from butfor._core.space.schema import Floats, Indices, Mask

Records = npt.NDArray[Any]

# A split leads to `inside` for the cells in its test, else to `out`. A leaf's test is LEAF. The
# ensemble's own nodes keep their places, and under a link several ways can lead to one.
SPLIT = np.dtype((np.record, [(name, "i4") for name in ("test", "inside", "out", "axis")]))

_NODE = [
    "left",  # the child for the cells in its test, and the other is the next node; or LEAF
    "test",
    "axis",
    "above",  # the nearest node on its way, itself included, that a test of that axis led to
    "first",  # the slots from `first` up to `stop` come to the node and go left,
    "stop",
    "more",  # and so do those in `runs`, from `more` up to `end`
    "end",
    "asks",  # whether the variant is tested at the node or anywhere below it
    "source",  # the split that it stands for
]
_NODE_TYPE = np.dtype((np.record, [(name, "i4") for name in _NODE]))


class Forest(NamedTuple):
    """The first nodes stand for the whole of each axis, and are in no tree."""

    starts: Sets  # (trees + 1,): each tree's root, after which its other nodes follow
    nodes: Records
    runs: Sets  # (runs, 2): a first slot, and the one after the last
    tests: Sets  # (tests, places): sets that start at the first cell, grouped by axis
    first_tests: Sets  # (axes + 1,)
    depth: int


class _Planting(NamedTuple):
    splits: Records
    roots: Indices
    tests: Sets
    axes: Axes
    whole: Sets  # (axes, places)
    starts: Sets = integers("starts")
    nodes: Records = floats("nodes", dtype=_NODE_TYPE)
    runs: Sets = integers("runs", 2)
    # A *turn* is 2 * depth + side, counted from after the axes, which are the first turns.
    sets: Sets = integers("turns", "places")  # the cells of its axis that take the turn
    turns: Indices = integers("turns", 3)  # the node that it leads to, its split, and its axis
    way: Indices = integers("turns")  # the turn taken at each depth
    pending: Indices = integers("turns")


def plant(splits: Records, roots: Indices, tests: Sets, axes: Axes, depth: int) -> Forest:
    """Follow every way through the splits that somebody can take. A test starts with its axis."""
    count, sets = len(axes.loose), np.ascontiguousarray(tests[:, 1:])
    loose = axes.offsets[1:] - 1 - axes.loose
    words = pack(np.arange(loose.max()) < loose[:, None], sets.shape[1] - WORDS)
    whole = np.column_stack([np.zeros(count, np.int64), axes.loose - axes.offsets[:-1], words])
    blank = _Planting(splits, roots.astype(np.int64), sets, axes, whole)
    nodes, runs = count + len(splits), len(splits)
    while True:
        sizes = {"starts": len(roots) + 1, "turns": count + 2 * depth + 4, "places": sets.shape[1]}
        job = allocate(blank, nodes=nodes + 1, runs=runs + 1, **sizes)
        nodes, runs, deepest = _plant(packed(job))
        if nodes < len(job.nodes) and runs < len(job.runs):
            break
    first_tests = np.searchsorted(tests[:, 0], np.arange(count + 1)).astype(np.int64)
    forest = Forest(
        job.starts, job.nodes[:nodes], job.runs[:runs].copy(), sets, first_tests, deepest
    )
    asking = (forest.nodes["left"] != LEAF) & (forest.nodes["axis"] == count - 1)
    forest.nodes["asks"] = greatest_below(forest, asking)
    return forest


def empty_forest() -> Forest:
    """Return a forest without trees. Making one loads or builds the kernel that plants them."""
    none, tests = np.zeros(0, np.int64), np.zeros((0, 2 + WORDS), np.int64)
    return plant(np.zeros(0, SPLIT), none, tests, lay_out([], (), 1), 0)


@kernel
def _plant(job: _Planting) -> tuple[int, int, int]:
    """Return how many nodes and runs there are, and the depth. Write those that fit."""
    sets, turns, tests, axes = job.sets, job.turns, job.tests, len(job.whole)
    for axis in range(axes):
        turns[axis, 0], job.nodes[axis].left = axis, LEAF
        for place in range(sets.shape[1]):
            sets[axis, place] = job.whole[axis, place]
    nodes, runs, deepest = axes, 0, 0
    for tree in range(len(job.roots)):
        turns[axes, 0], turns[axes, 1], job.pending[0] = nodes, job.roots[tree], axes
        nodes, pending = nodes + 1, 1
        while pending:
            pending -= 1
            turn = job.pending[pending]
            depth, source = (turn - axes) // 2, turns[turn, 1]
            job.way[depth], deepest = turn, max(deepest, depth)
            node = job.nodes[min(turns[turn, 0], len(job.nodes) - 1)]
            inside, node.left = axes + 2 * depth + 2, LEAF
            while job.splits[source].test != LEAF and node.left == LEAF:
                split = job.splits[source]
                test, axis, level = split.test, split.axis, depth
                while level and turns[job.way[level], 2] != axis:
                    level -= 1
                known = job.way[level] if level else axis
                start, stop = sets[known, START], sets[known, STOP]
                cut = min(max(start, tests[test, STOP]), stop)
                sets[inside, START], sets[inside, STOP] = start, cut
                sets[inside + 1, START], sets[inside + 1, STOP] = cut, stop
                passing, failing = cut - start, stop - cut
                for word in range(WORDS, sets.shape[1]):
                    bits = sets[known, word] & tests[test, word]
                    sets[inside, word], sets[inside + 1, word] = bits, sets[known, word] ^ bits
                    passing, failing = passing | bits, failing | sets[inside + 1, word]
                if not (passing and failing):
                    source = split.inside if passing else split.out
                    continue
                node.left, node.test, node.axis, node.above = nodes, test, axis, turns[known, 0]
                node.first, node.stop = job.axes.offsets[axis] + start, job.axes.offsets[axis] + cut
                node.more, previous = runs, -2
                for word in range(WORDS, sets.shape[1]):
                    bits = sets[inside, word]
                    while bits:
                        slot = job.axes.loose[axis] + (word - WORDS) * WORD_BITS + lowest_one(bits)
                        bits &= bits - 1
                        if node.first == node.stop:
                            node.first = node.stop = slot
                        if node.stop == slot:
                            node.stop = slot + 1
                            continue
                        if slot != previous + 1:
                            job.runs[min(runs, len(job.runs) - 1), 0] = slot
                            runs += 1
                        job.runs[min(runs, len(job.runs)) - 1, 1], previous = slot + 1, slot
                node.end = runs
                for side in range(2):
                    turns[inside + side, 0], turns[inside + side, 2] = nodes + side, axis
                    turns[inside + side, 1] = split.out if side else split.inside
                    job.pending[pending + side] = inside + side
                nodes, pending = nodes + 2, pending + 2
            node.source = source
        job.starts[tree + 1] = nodes
    job.starts[0] = axes
    return nodes, runs, deepest


def greatest_below(forest: Forest, own: Floats | Mask) -> Floats:
    """Return, for each node, the greatest of `own`, of shape (nodes, ...), at it and below it."""
    left, roots = np.ascontiguousarray(forest.nodes["left"]), forest.starts[:-1]
    levels = [roots[left[roots] != LEAF]]
    while len(levels[-1]):
        children = (left[levels[-1], None] + np.arange(2)).ravel()
        levels.append(children[left[children] != LEAF])
    greatest = own.astype(np.float64)
    for level in reversed(levels):
        children = np.maximum(greatest[left[level]], greatest[left[level] + 1])
        greatest[level] = np.maximum(greatest[level], children)
    return greatest
