"""A sum of one table for each feature that lies below some trees, throughout a box.

A tree is bounded by a constant and a *charge*, of at most zero, on the set of each branch. Whoever
comes to a leaf is in every set on its way, and the charges on that way bring the constant down to
the leaf. Being in other sets only lowers the bound, and the choices below keep that small.

Give each branch a *level*: its leaf's value, or the level of one child. The other child then has a
*jump*, which is its level less its sibling's.

- A jump down is *pending* until it comes to the narrowest set on its way, which is charged with it.
- A jump up is *granted* to all, and charged back to the set of each sibling on its way.

A person takes one side of a fork, so only the greater of the two sides' amounts is passed up.
A test of the variant costs nothing, since each variant has tables of its own.

Values are whole numbers, small enough that every sum here is exact in float64.
"""

from butfor._core.certify.trees.job import (
    CHARGE,
    FLOOR,
    GOES_ON,
    HEAVY,
    LEAST,
    LEVEL,
    NARROWEST,
    OPEN,
    ORIGIN,
    PENDING,
    REACH,
    STAKE,
    SURE,
    TOP,
    TreeJob,
)
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import Lanes, at, filled, if_positive, larger, smaller
from butfor._core.space.schema import Floats


@step
def set_origins(job: TreeJob, score: int, forks: int) -> None:
    """Count each leaf from a typical one under the first test of the variant on its way.

    Any such choice leaves the differences between an individual's variants as they were.
    """
    rows, links, floors, root = job.rows, job.links, job.scores.floors[score], len(job.axes.loose)
    for here in range(root, root + 1 + 2 * forks):
        ends = floors[links[here].node, 0], floors[links[here].entry, 0]
        rows[here, at(ORIGIN)] = if_positive(rows[here, at(GOES_ON)], ends[0], ends[1])
    for fork in range(forks - 1, -1, -1):
        own, child = rows[job.forks[fork].branch], root + 1 + 2 * fork
        typical = if_positive(own[at(HEAVY)], rows[child, at(ORIGIN)], rows[child + 1, at(ORIGIN)])
        own[at(ORIGIN)] = if_positive(own[at(GOES_ON)], typical, own[at(ORIGIN)])
    for here in range(root + 1, root + 1 + 2 * forks):
        if links[here].under:
            rows[here, at(ORIGIN)] = rows[links[here].parent, at(ORIGIN)]


@step
def set_floors(job: TreeJob, score: int, side: int, relative: bool, forks: int) -> None:
    """Make each branch a leaf, for a score or, on `side` 1, its negative.

    If `relative`, leaves count from their origins, and as zero where all variants reach one leaf.
    """
    rows, links, floors, root = job.rows, job.links, job.scores.floors[score], len(job.axes.loose)
    for here in range(root, root + 1 + 2 * forks):
        own, link = rows[here], links[here]
        floor = if_positive(own[at(GOES_ON)], floors[link.node, side], floors[link.entry, side])
        if relative:
            floor -= (1 - 2 * side) * own[at(ORIGIN)]
            if not link.under:
                floor *= (1 - own[at(GOES_ON)]) * job.forest.nodes[link.entry].asks
        own[at(FLOOR)] = own[at(LEVEL)] = own[at(TOP)] = floor
        own[at(PENDING)] = own[at(CHARGE)] = filled(0.0)


@step
def list_forks(job: TreeJob, variant: int, forks: int) -> int:
    """List the forks that the variant at a slot comes to, and return how many."""
    links, runs, root, count = job.links, job.forest.runs, len(job.axes.loose), 0
    links[root].reached = 1
    for number in range(forks):
        fork, child = job.forks[number], root + 1 + 2 * number
        reached = links[child].reached = links[child + 1].reached = links[fork.branch].reached
        job.listed[count], count = number, count + reached
        if fork.of_variant:
            node = job.forest.nodes[links[fork.branch].node]
            passes = node.first <= variant < node.stop
            for run in range(node.more, node.end):
                passes |= runs[run, 0] <= variant < runs[run, 1]
            links[child + passes].reached = 0
    return count


@step
def add_charges(job: TreeJob, listed: int, weight: float, rises: Floats) -> None:
    """Add a bound on the listed forks to a table's rises, and their jumps to the stakes.

    A branch's *top* is its level, with what is pending and granted there. Whoever comes to it
    reaches at least that, plus the charges below it.
    """
    rows, forks, order, links = job.rows, job.forks, job.listed, job.links
    nodes, runs, root, lanes = job.forest.nodes, job.forest.runs, len(job.axes.loose), at(0)
    zeros = filled(0.0)
    for place in range(listed - 1, -1, -1):
        fork, child = forks[order[place]], root + 1 + 2 * order[place]
        own, a, b = rows[fork.branch], rows[child], rows[child + 1]
        if fork.of_variant:
            taken = a if links[child].reached else b
            level, pending, top = taken[at(LEVEL)], taken[at(PENDING)], taken[at(TOP)]
        else:
            is_open, lead = own[at(OPEN)], b[at(LEVEL)] - a[at(LEVEL)]
            # The jump goes to the child where it would lose less, taken by itself.
            if_a = if_positive(lead, a[at(LEAST)], larger(a[at(SURE)], 0.0))
            if_b = if_positive(lead, larger(b[at(SURE)], 0.0), b[at(LEAST)])
            b_jumps = if_positive(is_open, lead * (if_a + if_b - own[at(REACH)]), own[at(HEAVY)])
            level = if_positive(b_jumps, a[at(LEVEL)], b[at(LEVEL)])
            jump_a, jump_b = (a[at(LEVEL)] - level) * is_open, (b[at(LEVEL)] - level) * is_open
            own[at(STAKE)] += abs(jump_a + jump_b) * weight
            (pending_a, up_a), (pending_b, up_b) = _passed_up(a, jump_a), _passed_up(b, jump_b)
            pending = smaller(pending_a, pending_b)
            top = level + pending + larger(larger(up_a, up_b), 0.0)
            # These charges make the bound hold, whatever the top is. The cells outside the test
            # are all those that it cuts, less the ones inside.
            outside = b[at(CHARGE)] + smaller(b[at(TOP)] - top, 0.0) * is_open
            rise = a[at(CHARGE)] + smaller(a[at(TOP)] - top, 0.0) * is_open - outside
            a[at(CHARGE)] = b[at(CHARGE)] = zeros
            rows[fork.known, at(CHARGE)] += outside
            node = nodes[links[fork.branch].node]
            rises[node.first, lanes] += rise
            rises[node.stop, lanes] -= rise
            for run in range(node.more, node.end):
                rises[runs[run, 0], lanes] += rise
                rises[runs[run, 1], lanes] -= rise
        own[at(LEVEL)] = if_positive(own[at(GOES_ON)], level, own[at(FLOOR)])
        own[at(TOP)], own[at(PENDING)] = if_positive(own[at(GOES_ON)], top, own[at(FLOOR)]), pending
    rises[len(rises) - 1, lanes] += rows[root, at(TOP)] + rows[root, at(CHARGE)]
    rows[root, at(CHARGE)] = zeros


@step
def _passed_up(child: Floats, jump: Lanes) -> tuple[Lanes, Lanes]:
    """Return what stays pending above a child, and what is granted for it.

    A jump up is not granted where charging it back would cost more than it gains.
    """
    down = child[at(PENDING)] + smaller(jump, 0.0)
    due, granted = (
        down * child[at(NARROWEST)],
        child[at(TOP)] - child[at(LEVEL)] - child[at(PENDING)],
    )
    return down - due, granted + due + if_positive(child[at(SURE)], larger(jump, 0.0), 0.0)
