"""An ensemble at two variants of one person, as a diagram of tests and sums.

The second variant has an axis of its own, after the first's. A *term* is the place of a node and
a constant that is added to it. Nodes come after their children, and may share them.
"""

from typing import NamedTuple

import numpy as np

from butfor._core.certify.trees.forest import Forest, Records
from butfor._core.graph.trees import LEAF
from butfor._core.runtime.kernels import kernel, step
from butfor._core.runtime.kernels.views import allocate, floats, integers, packed
from butfor._core.space.schema import Floats, Indices

ZERO, FIRST_NODE = 0, 1  # the first place holds no node, and is worth zero
SUM = 0  # in place of a test: the node adds its two terms
DIFFERENCE, FIRST, SECOND = range(3)  # the first's score less the second's, +first, and -second

_NODE = [
    ("gain", "f8", 2),  # the constant of each term
    ("child", "i4", 2),  # for those who pass the test, and those who do not
    ("price", "f4", 2),  # see `relaxation`
    ("drift", "f4", 2),
    ("test", "i8"),  # 1 more than its place in the forest's tests, which the second's follow
]
NODE = np.dtype((np.record, _NODE))


class Diagram(NamedTuple):
    nodes: Records
    root: int
    gain: float


class _Merging(NamedTuple):
    forest: Forest
    leaves: Floats  # by node of the forest
    wanted: Indices  # likewise: whether the score of each variant alone is needed from there
    nodes: Records = floats("nodes", dtype=NODE)
    places: Indices = integers("sources", 3)  # the terms of each node of the forest
    gains: Floats = floats("sources", 3)


def merge_copies(forest: Forest, leaves: Floats, *, scores: bool) -> list[Diagram]:
    """Return the DIFFERENCE of the sums of leaves, and with `scores` also FIRST and SECOND."""
    splits = forest.nodes["left"] != LEAF
    asking = np.count_nonzero(splits & (forest.nodes["axis"] == len(forest.first_tests) - 2))
    most = FIRST_NODE + 3 * (np.count_nonzero(splits) + len(forest.starts)) + 4 * asking
    blank = _Merging(forest, leaves, np.full(len(leaves), scores, np.int8))
    job = allocate(blank, nodes=int(most), sources=len(leaves))
    nodes = job.nodes[: _merge(packed(job))]
    parts = (DIFFERENCE, FIRST, SECOND) if scores else (DIFFERENCE,)
    return [Diagram(nodes, int(job.places[0, part]), float(job.gains[0, part])) for part in parts]


@kernel
def _merge(job: _Merging) -> int:
    """Write the nodes, and return where they end. The first terms are those of the whole."""
    forest, nodes, places, gains = job.forest, job.nodes, job.places, job.gains
    variant, end = len(forest.first_tests) - 2, FIRST_NODE
    twin = forest.first_tests[variant + 1] - forest.first_tests[variant]
    for here in range(forest.starts[0], len(places)):
        node = forest.nodes[here]
        if node.left != LEAF and (job.wanted[here] or node.axis == variant):
            job.wanted[node.left] = job.wanted[node.left + 1] = 1
    for here in range(len(places) - 1, forest.starts[0] - 1, -1):
        node = forest.nodes[here]
        if node.left == LEAF:
            gains[here, FIRST], gains[here, SECOND] = job.leaves[here], -job.leaves[here]
            continue
        a, b, test, asks = node.left, node.left + 1, node.test + 1, node.axis == variant
        for part in range(1 + 2 * job.wanted[here]):
            first, gain, second, other = (
                places[a, part],
                gains[a, part],
                places[b, part],
                gains[b, part],
            )
            if asks and part == DIFFERENCE:  # the variants go on together, or each in its own copy
                apart, more, end = join(
                    nodes,
                    end,
                    SUM,
                    places[a, FIRST],
                    gains[a, FIRST],
                    places[b, SECOND],
                    gains[b, SECOND],
                )
                first, gain, end = join(nodes, end, test + twin, first, gain, apart, more)
                apart, more, end = join(
                    nodes,
                    end,
                    SUM,
                    places[b, FIRST],
                    gains[b, FIRST],
                    places[a, SECOND],
                    gains[a, SECOND],
                )
                second, other, end = join(nodes, end, test + twin, apart, more, second, other)
            own = test + twin * (asks and part == SECOND)
            places[here, part], gains[here, part], end = join(
                nodes, end, own, first, gain, second, other
            )
    for tree in range(len(forest.starts) - 1):
        root = forest.starts[tree]
        for part in range(1 + 2 * job.wanted[root]):
            places[0, part], gains[0, part], end = join(
                nodes,
                end,
                SUM,
                places[0, part],
                gains[0, part],
                places[root, part],
                gains[root, part],
            )
    return end


@step
def join(
    nodes: Records, end: int, test: int, first: int, gain: float, second: int, other: float
) -> tuple[int, float, int]:
    """Return the term that tests or adds two terms, and where the nodes then end."""
    if test == SUM and min(first, second) == ZERO:
        return max(first, second), gain + other, end
    if test != SUM and max(first, second) == ZERO and gain == other:
        return ZERO, gain, end
    node = nodes[end]
    node.test, node.child[0], node.child[1], node.gain[0], node.gain[1] = (
        test,
        first,
        second,
        gain,
        other,
    )
    return end, 0.0, end + 1
