"""What is left of some trees in a box: their *branches*, between the tests that it leaves open."""

from typing import NamedTuple

import numpy as np

from butfor._core.certify.trees.cells import START, STOP, WORD_BITS, WORDS, Axes, Sets
from butfor._core.certify.trees.forest import Forest, Records
from butfor._core.graph.trees import LEAF
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import lowest_one
from butfor._core.runtime.kernels.views import floats, integers
from butfor._core.space.schema import Indices

_BRANCH = [
    ("node", np.int32),  # its first open test, or where it ends
    ("under", np.int32),  # whether an open test of the variant is on its way
    (
        "ticks",
        np.int64,
    ),  # of its set: the box's cells, on the axis of its last test, that get there
    ("reach", np.float64),  # the share of the box that passes all the features on its way
]


class Branches(NamedTuple):
    """The first branches stand for the box's own axes, and the next ones are the trees' roots.

    After those, each two are the children of one *fork*: a branch that ends at an open test.
    """

    sums: Sets = integers("values")  # by slot: the ticks of the box's earlier cells on the axis
    records: Records = floats("branches", dtype=np.dtype((np.record, _BRANCH)))
    forks: Indices = integers("branches", 2)  # each one, and the branch whose set its test cuts
    stands_for: Indices = integers("nodes", dtype=np.int32)  # the branch with that node's set
    queue: Indices = integers("visits", 2, dtype=np.int32)  # a node to visit, and its branch


def sizes_for(forest: Forest, axes: Axes, nodes: int) -> dict[str, int]:
    """Return what `allocate` needs to unfold trees with so many nodes at once."""
    return {
        "values": len(axes.ticks),
        "branches": len(axes.loose) + nodes + 2,
        "nodes": len(forest.nodes) + 2,
        "visits": nodes + 2,
    }


@step
def weigh_axis(axes: Axes, axis: int, cells: Sets, branches: Branches) -> None:
    """Make a set of cells the box's own on one axis."""
    sums, ticks, first, total = branches.sums, axes.ticks, axes.offsets[axis], 0
    start, stop = first + cells[START], first + cells[STOP]
    for slot in range(first, axes.loose[axis]):
        sums[slot] = total
        total += ticks[slot] * ((start <= slot) & (slot < stop))
    slot, end = axes.loose[axis], axes.offsets[axis + 1]
    for word in range(WORDS, len(cells)):
        bits = cells[word]
        for _ in range(min(WORD_BITS, end - slot)):
            sums[slot] = total
            total += ticks[slot] * (bits & 1)
            slot, bits = slot + 1, bits >> 1
    sums[end - 1] = branches.records[axis].ticks = total
    branches.stands_for[axis] = axis


@step
def unfold(
    forest: Forest, branches: Branches, first: int, stop: int, least_reach: float, whole: bool
) -> int:
    """Write the branches of the trees from `first` up to `stop`, and count the forks.

    A branch with less than `least_reach` ends early. So does, unless the trees are wanted `whole`,
    one at whose leaves all variants arrive together. The loop has no jump that depends on the box,
    since no processor could predict one: it writes what a fork needs, and keeps it if it is one.
    """
    nodes, runs, sums, records = forest.nodes, forest.runs, branches.sums, branches.records
    queue, stands_for, forks = branches.queue, branches.stands_for, branches.forks
    axes, spare = len(forest.first_tests) - 1, len(stands_for) - 2
    for at in range(stop - first):
        queue[at, 0], queue[at, 1] = forest.starts[first + at], axes + at
        records[axes + at].reach, records[axes + at].under = 1.0, 0
    at, end, count, child = 0, stop - first, 0, axes + stop - first
    while at < end:
        place, here = queue[at, 0], queue[at, 1]
        node, branch = nodes[place], records[here]
        left, reach, under, known = node.left, branch.reach, branch.under, stands_for[node.above]
        before, passing = records[known].ticks, sums[node.stop] - sums[node.first]
        for run in range(node.more, node.end):
            passing += sums[runs[run, 1]] - sums[runs[run, 0]]
        goes_on = (left != LEAF) & (reach >= least_reach) & ((whole | node.asks | under) != 0)
        parts = goes_on & (passing != 0) & (passing != before)
        of_variant = node.axis == axes - 1
        scale, inside, out = reach / before, records[child], records[child + 1]
        inside.ticks, out.ticks = passing, before - passing
        inside.reach = max(scale * passing, reach * of_variant)
        out.reach = max(scale * (before - passing), reach * of_variant)
        inside.under = out.under = under | of_variant
        branch.node, forks[count, 0], forks[count, 1] = place, here, known
        target = spare + goes_on * (left - spare)
        stands_for[target] = known + parts * (child - known)
        stands_for[target + 1] = known + parts * (child + 1 - known)
        queue[end, 0], queue[end, 1] = left + (passing == 0), here + parts * (child - here)
        queue[end + 1, 0], queue[end + 1, 1] = left + 1, child + 1
        at, end, count, child = at + 1, end + goes_on + parts, count + parts, child + 2 * parts
    return count


@step
def common_ticks(
    forest: Forest, axes: Axes, sums: Sets, axis: int, cells: Sets, first: int, second: int
) -> int:
    """Return the ticks of the box's cells on one axis that pass two tests."""
    tests = forest.tests
    total = sums[axes.offsets[axis] + min(tests[first, STOP], tests[second, STOP])]
    for word in range(WORDS, len(cells)):
        bits = cells[word] & tests[first, word] & tests[second, word]
        while bits:
            total += axes.ticks[axes.loose[axis] + (word - WORDS) * WORD_BITS + lowest_one(bits)]
            bits &= bits - 1
    return int(total)
