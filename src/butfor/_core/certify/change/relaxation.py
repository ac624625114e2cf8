"""A bound on a diagram's greatest value in a box, by Lagrangian relaxation.

Each node may take either side of its test, whatever the others do, but pays a *price* for it. The
person is chosen apart from the nodes, one feature at a time, and is paid the price of every side
that their values allow. Where nodes and person agree, nobody pays more than is paid out. So with
any prices of at least zero, the best of the nodes plus the best of the person is an upper bound.
Subgradient steps raise the price of a side that a node takes against the person, and lower others.
"""

import math
from typing import NamedTuple

import numpy as np

from butfor._core.certify.change.diagram import FIRST_NODE, NODE, SUM, ZERO, join
from butfor._core.certify.trees.cells import START, STOP, WORD_BITS, WORDS, Sets
from butfor._core.certify.trees.forest import Records
from butfor._core.runtime.kernels import kernel, step
from butfor._core.runtime.kernels.lanes import lowest_one
from butfor._core.runtime.kernels.views import allocate, fill, floats, integers
from butfor._core.space.schema import Floats, Indices

_STEP, _SHRINK, _MOMENTUM = 0.3, 0.95, 0.7
_CANDIDATES = 24  # for a cut, on each axis
_OPEN = 2  # a test that the box does not settle; else its side is 0 or 1


class Tests(NamedTuple):
    """The forest's tests after a row for SUM, and then those of the second variant."""

    sets: Sets  # (tests, places)
    firsts: Indices  # (axes + 1,): each axis's first test
    ordered: Indices  # (axes,): how many of its cells are
    cells: Indices  # (axes,)


class Relaxation(NamedTuple):
    tests: Tests
    box: Sets = integers("axes", "places")
    nodes: Records = floats("nodes", dtype=NODE)  # what is left of the diagram in the box
    person: Indices = integers("axes")  # the cells of the best one found
    # The workspace. By node:
    values: Floats = floats("nodes")
    places: Indices = integers("nodes", dtype=np.int32)
    visits: Indices = integers("nodes", dtype=np.uint8)  # 1 if nodes come there, 2 if the person
    # By test:
    parts: Sets = integers("tests", 2, "places")  # the box's cells on each side
    sides: Indices = integers("tests", dtype=np.uint8)
    payouts: Floats = floats("tests")  # for passing it, less that for failing
    stakes: Floats = floats("tests", 2)  # what taking each side has been worth to the nodes
    used: Indices = integers("tests")  # those that nodes ask, by axis
    first_used: Indices = integers("starts")
    # By cell of one axis, and by axis:
    rises: Floats = floats("cells")
    chosen: Indices = integers("axes")


def make_relaxation(tests: Tests, nodes: int) -> Relaxation:
    return allocate(
        Relaxation(tests),
        axes=len(tests.cells), starts=len(tests.firsts), places=tests.sets.shape[1], nodes=nodes,
        tests=len(tests.sets), cells=tests.cells.max(initial=0) + 1,
    )  # fmt: skip


@kernel
def tighten(
    job: Relaxation, given: Records, root: int, gain: float, enough: float, steps: int
) -> tuple[int, int, float, float, float, int]:
    """Cut a diagram down to the box, and move its prices until the bound is under `enough`.

    Return the end of its nodes, its root and gain, the bound, the best person's value, and the
    test to cut the box by, which is SUM if none is open.
    """
    _settle_tests(job)
    end, root, gain = _cut_down(job, given, root, gain)
    upper, best, last, pace = math.inf, -math.inf, math.inf, _STEP
    move = 0.0
    for _ in range(steps):
        paid, size = _price_nodes(job, end, move)
        bound = gain + job.values[root] + paid + _choose_person(job)
        # No partial sum is over twice `size`, and each node and cell adds a few roundings.
        bound += (size + abs(gain)) * (end + len(job.rises) * len(job.box)) * 2.0**-48
        value, length = _follow(job, end, root)
        if gain + value > best:
            best = gain + value
            for axis in range(len(job.person)):
                job.person[axis] = job.chosen[axis]
        upper, pace, last = min(upper, bound), pace * (_SHRINK if bound > last else 1.0), bound
        if upper <= max(best, enough) or end == FIRST_NODE:
            break
        move = pace * (upper - max(best, enough)) / max(length, 1e-3)
    return end, root, gain, upper, best, _choose_test(job)


@step
def _settle_tests(job: Relaxation) -> None:
    tests, parts = job.tests, job.parts
    job.sides[SUM] = _OPEN
    for axis in range(len(job.box)):
        cells = job.box[axis]
        for test in range(tests.firsts[axis], tests.firsts[axis + 1]):
            inside, out = parts[test, 0], parts[test, 1]
            cut = min(max(cells[START], tests.sets[test, STOP]), cells[STOP])
            inside[START], inside[STOP], out[START], out[STOP] = cells[START], cut, cut, cells[STOP]
            passing, failing = cut - cells[START], cells[STOP] - cut
            for word in range(WORDS, len(cells)):
                inside[word] = cells[word] & tests.sets[test, word]
                out[word] = cells[word] ^ inside[word]
                passing, failing = passing | inside[word], failing | out[word]
            job.sides[test] = _OPEN if passing != 0 and failing != 0 else int(failing != 0)


@step
def _cut_down(job: Relaxation, given: Records, root: int, gain: float) -> tuple[int, int, float]:
    """Copy the nodes that the box leaves open, and list their tests."""
    visits, places, gains, end = job.visits, job.places, job.values, FIRST_NODE
    fill(job.payouts, 0.0)
    for here in range(root + 1):
        visits[here] = here == root
    for here in range(root, FIRST_NODE - 1, -1):
        node = given[here]
        for side in range(2):
            visits[node.child[side]] |= visits[here] & (job.sides[node.test] != 1 - side)
    places[ZERO], gains[ZERO] = ZERO, 0.0
    for here in range(FIRST_NODE, root + 1):
        if not visits[here]:
            continue
        node = given[here]
        side, a, b = job.sides[node.test], node.child[0], node.child[1]
        if side != _OPEN:
            child = node.child[side]
            places[here], gains[here] = places[child], gains[child] + node.gain[side]
            continue
        places[here], gains[here], after = join(
            job.nodes,
            end,
            node.test,
            places[a],
            gains[a] + node.gain[0],
            places[b],
            gains[b] + node.gain[1],
        )
        if after > end:
            copy, job.payouts[node.test] = job.nodes[end], 1.0
            for part in range(2):
                copy.price[part], copy.drift[part] = node.price[part], node.drift[part]
        end = after
    count = 0
    for axis in range(len(job.box)):
        for test in range(job.tests.firsts[axis], job.tests.firsts[axis + 1]):
            job.used[count], job.stakes[test, 0], job.stakes[test, 1] = test, 0.0, 0.0
            count += job.payouts[test] > 0
        job.first_used[axis + 1] = count
    return end, int(places[root]), gain + gains[root]


@step
def _price_nodes(job: Relaxation, end: int, move: float) -> tuple[float, float]:
    """Move the prices along their drifts, and find the best that each node can do.

    Return what is paid to a person who fails every test, and the sum of all terms' sizes.
    """
    values, payouts, paid, size = job.values, job.payouts, 0.0, 0.0
    fill(payouts, 0.0)
    for here in range(FIRST_NODE, end):
        node = job.nodes[here]
        node.price[0] = max(node.price[0] + move * node.drift[0], 0.0)
        node.price[1] = max(node.price[1] + move * node.drift[1], 0.0)
        first, second = np.float64(node.price[0]), np.float64(node.price[1])
        a = values[node.child[0]] + (node.gain[0] - first)
        b = values[node.child[1]] + (node.gain[1] - second)
        values[here] = a + b if node.test == SUM else max(a, b)
        payouts[node.test] += first - second
        paid += second
        size += (first + second) + (abs(node.gain[0]) + abs(node.gain[1]))
    return paid, size


@step
def _choose_person(job: Relaxation) -> float:
    """Choose the cell of each axis that is paid most, and set each test's side by it."""
    rises, sets, total = job.rises, job.tests.sets, 0.0
    for axis in range(len(job.box)):
        cells, ordered, count = job.box[axis], job.tests.ordered[axis], job.tests.cells[axis]
        for cell in range(count + 1):
            rises[cell] = 0.0
        for place in range(job.first_used[axis], job.first_used[axis + 1]):
            test = job.used[place]
            payout = job.payouts[test]
            rises[0] += payout
            rises[sets[test, STOP]] -= payout
            for word in range(WORDS, len(cells)):
                bits, first = sets[test, word], ordered + (word - WORDS) * WORD_BITS
                starts, lasts = bits & ~(bits << 1), bits & ~(bits >> 1)
                while starts:
                    rises[first + lowest_one(starts)] += payout
                    rises[first + lowest_one(lasts) + 1] -= payout
                    starts, lasts = starts & (starts - 1), lasts & (lasts - 1)
        height, most, chosen = 0.0, -math.inf, 0
        for cell in range(count):
            height += rises[cell]
            if height > most and _holds(cells, ordered, cell):
                most, chosen = height, cell
        for place in range(job.first_used[axis], job.first_used[axis + 1]):
            job.sides[job.used[place]] = not _holds(sets[job.used[place]], ordered, chosen)
        job.chosen[axis], total = chosen, total + most
    return total


@step
def _holds(cells: Sets, ordered: int, cell: int) -> bool:
    if cell < ordered:
        return bool((cells[START] <= cell) & (cell < cells[STOP]))
    return bool(cells[WORDS + (cell - ordered) // WORD_BITS] >> (cell - ordered) % WORD_BITS & 1)


@step
def _follow(job: Relaxation, end: int, root: int) -> tuple[float, float]:
    """Take the nodes' ways and the person's. Return the person's value, and the drifts' square."""
    values, visits, value, length = job.values, job.visits, 0.0, 0.0
    for here in range(end):
        visits[here] = 0
    visits[root] = 3
    for here in range(end - 1, FIRST_NODE - 1, -1):
        node, visit = job.nodes[here], np.int64(visits[here])
        a, b, adds = node.child[0], node.child[1], np.int64(node.test == SUM)
        lead = (values[b] + node.gain[1] - node.price[1]) - (
            values[a] + node.gain[0] - node.price[0]
        )
        taken, allowed = np.int64(lead > 0), job.sides[node.test] & 1
        second = visit & (taken | 2 * allowed)
        first = visit ^ second
        to_first, to_second = first | visit * adds, second | visit * adds
        visits[a] |= to_first
        visits[b] |= to_second
        value += node.gain[0] * (to_first >> 1) + node.gain[1] * (to_second >> 1)
        job.stakes[node.test, taken] += (visit & 1) * (abs(lead) + node.price[taken])
        pull = (1 - _MOMENTUM) * (1 - adds)
        x = _MOMENTUM * node.drift[0] + pull * ((first & 1) + allowed - 1)
        y = _MOMENTUM * node.drift[1] + pull * ((second & 1) - allowed)
        # A price of zero cannot fall. Tiny drifts are dropped, since subnormal floats are slow.
        x *= (x > 1e-6) | ((x < -1e-6) & (node.price[0] > 0))
        y *= (y > 1e-6) | ((y < -1e-6) & (node.price[1] > 0))
        node.drift[0], node.drift[1], length = x, y, length + (x * x + y * y)
    return value, length


@step
def _choose_test(job: Relaxation) -> int:
    """Return the test whose two sides rule out most stakes: by their product, so both gain."""
    used, stakes, parts, best, most = job.used, job.stakes, job.parts, SUM, -1.0
    for axis in range(len(job.box)):
        first = stop = job.first_used[axis]
        for place in range(first, job.first_used[axis + 1]):
            test = used[place]
            best, used[stop] = test if best == SUM else best, test
            stop += stakes[test, 0] + stakes[test, 1] > 0
        for candidate in range(first, stop, 1 + (stop - first) // _CANDIDATES):
            test, inside, out = used[candidate], 0.0, 0.0
            for place in range(first, stop):
                other = used[place]
                for side in range(2):
                    inside += stakes[other, side] * _apart(parts[other, side], parts[test, 0])
                    out += stakes[other, side] * _apart(parts[other, side], parts[test, 1])
            merit = inside * out + 1e-6 * (inside + out) ** 2
            if merit > most:
                best, most = test, merit
    return int(best)


@step
def _apart(first: Sets, second: Sets) -> bool:
    common = max(min(first[STOP], second[STOP]) - max(first[START], second[START]), 0)
    for word in range(WORDS, len(first)):
        common |= first[word] & second[word]
    return bool(common == 0)
