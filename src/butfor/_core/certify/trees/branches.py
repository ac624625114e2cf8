"""What is left of a tree in a group of boxes: its *branches*, between the tests left open.

The first branches stand for the boxes' own axes, and the next is the root. After it, each two are
the children of one *fork*: a branch that ends at a test which is open in some lane.
"""

from butfor._core.certify.trees.cells import START, STOP, WORD_BITS, WORDS, Sets
from butfor._core.certify.trees.job import (
    AXIS,
    GOES_ON,
    HEAVY,
    LEAST,
    LEAST_REACH,
    MISSED,
    NARROWEST,
    OPEN,
    REACH,
    SECOND,
    SHARE,
    STAKE,
    SURE,
    TICKS,
    TreeJob,
)
from butfor._core.graph.trees import LEAF
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import (
    WIDTH,
    Lanes,
    at,
    filled,
    if_positive,
    larger,
    smaller,
    total,
)


@step
def weigh_group(job: TreeJob, first: int, stop: int) -> int:
    """Put some boxes in the lanes, and the last in any to spare. Return how many variants."""
    axes, sums, ticks, rows = job.axes, job.sums, job.axes.ticks, job.rows
    for axis in range(len(axes.loose)):
        origin, loose, end = axes.offsets[axis], axes.loose[axis], axes.offsets[axis + 1] - 1
        for lane in range(WIDTH):
            cells: Sets = job.boxes[min(first + lane, stop - 1), axis]
            rows[axis, LEAST + lane], rows[axis, SECOND + lane] = cells[START], cells[STOP]
            slot = loose
            for word in range(WORDS, len(cells)):
                bits = cells[word]
                for _ in range(min(WORD_BITS, end - slot)):
                    sums[slot + 1, lane] = ticks[slot] * (bits & 1)
                    slot, bits = slot + 1, bits >> 1
        start, after, passed = rows[axis, at(LEAST)], rows[axis, at(SECOND)], filled(0.0)
        for slot in range(origin, end):
            if slot < loose:
                cell = slot - origin
                own = if_positive(smaller(cell + 1 - start, after - cell), ticks[slot], 0.0)
            else:
                own = sums[slot + 1, at(0)]
            sums[slot + 1, at(0)] = passed = passed + own
        rows[axis, at(TICKS)], rows[axis, at(SHARE)] = passed, 1 / passed
        job.stands_for[axis] = axis
    count = 0
    for slot in range(axes.loose[len(axes.loose) - 1], len(ticks) - 1):
        if sums[slot + 1, 0] != sums[slot, 0]:
            job.variants[count], count = slot, count + 1
    return count


@step
def unfold(job: TreeJob, tree: int) -> tuple[int, bool]:
    """Write a tree's branches. Return how many forks there are, and whether one is the variant's.

    Where a fork's test is not open in a lane, that lane passes through it unchanged. So a box
    gets the same numbers whatever the others in its group are.
    """
    nodes, runs, sums, rows, links = (
        job.forest.nodes,
        job.forest.runs,
        job.sums,
        job.rows,
        job.links,
    )
    stands_for, stack, edges, lanes = job.stands_for, job.listed, job.edges, at(0)
    root, ones, zeros = len(job.axes.loose), filled(1.0), filled(0.0)
    links[root].entry, links[root].parent, links[root].under = job.forest.starts[tree], 0, 0
    rows[root, at(REACH)] = rows[root, at(LEAST)] = rows[root, at(SECOND)] = ones
    rows[root, at(SURE)], rows[root, at(AXIS)] = ones, -ones
    stack[0], waiting, count, asked = root, 1, 0, False
    while waiting:
        waiting -= 1
        here = stack[waiting]
        link, own = links[here], rows[here]
        goes_on, place = if_positive(own[at(REACH)] - LEAST_REACH, ones, zeros), link.entry
        own[at(GOES_ON)] = goes_on
        if nodes[place].asks > link.under:
            job.exposed[lanes] += own[at(REACH)] * (1 - goes_on)
        while nodes[place].left != LEAF:
            node = nodes[place]
            known, passing = (
                stands_for[node.above],
                sums[node.stop, lanes] - sums[node.first, lanes],
            )
            for run in range(node.more, node.end):
                passing += sums[runs[run, 1], lanes] - sums[runs[run, 0], lanes]
            passing, failing = passing * goes_on, (rows[known, at(TICKS)] - passing) * goes_on
            some_pass, some_fail = total(passing) > 0, total(failing) > 0
            if some_pass != some_fail:
                place = node.left + some_fail
                stands_for[place] = known
                continue
            if some_pass:
                child, fork, of_variant = (
                    root + 1 + 2 * count,
                    job.forks[count],
                    node.axis == root - 1,
                )
                fork.branch, fork.known, fork.of_variant = here, max(known, root), of_variant
                for side in range(2):
                    below, stands_for[node.left + side] = links[child + side], child + side
                    below.entry, below.parent = node.left + side, here
                    below.under, stack[waiting + side] = link.under | of_variant, child + side
                waiting, count, asked = waiting + 2, count + 1, asked | of_variant
                if of_variant and not link.under:
                    job.exposed[lanes] += own[at(REACH)] * goes_on
                is_open = _fork(job, here, child, node.axis, passing, failing)
                edges[node.first, lanes] += is_open
                edges[node.stop, lanes] += is_open
                for run in range(node.more, node.end):
                    edges[runs[run, 0], lanes] += is_open
                    edges[runs[run, 1], lanes] += is_open
            break
        link.node = place
    return count, asked


@step
def _fork(job: TreeJob, here: int, child: int, axis: int, passing: Lanes, failing: Lanes) -> Lanes:
    """Fill in the rows of a fork and its children. Return its lanes of OPEN."""
    rows, of_feature = job.rows, axis != len(job.axes.loose) - 1
    own, per_tick, before = rows[here], rows[axis, at(SHARE)], larger(passing + failing, 1.0)
    is_open = smaller(smaller(passing, failing), 1.0 * of_feature)
    least, second, sure = own[at(LEAST)], own[at(SECOND)], own[at(SURE)]
    for side in range(2):
        ticks, others, row = (
            failing if side else passing,
            passing if side else failing,
            rows[child + side],
        )
        chance, missed = if_positive(is_open, ticks * per_tick, 2.0), others * per_tick * is_open
        row[at(TICKS)], row[at(SHARE)] = ticks, ticks / before
        row[at(REACH)] = own[at(REACH)] * (row[at(SHARE)] if of_feature else own[at(GOES_ON)])
        row[at(LEAST)], row[at(SECOND)] = (
            smaller(least, chance),
            smaller(second, larger(least, chance)),
        )
        row[at(AXIS)] = if_positive(chance - least, own[at(AXIS)], axis)
        row[at(NARROWEST)] = if_positive(chance - least, 0.0, filled(1.0))
        row[at(MISSED)], row[at(SURE)] = missed, sure - missed
    own[at(HEAVY)], own[at(OPEN)] = passing - failing + 0.5, is_open
    own[at(STAKE)] = filled(0.0)
    return is_open
