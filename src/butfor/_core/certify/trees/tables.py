"""A sum of one table for each feature that lies below some trees, throughout a box.

Give each branch a *level*: its leaf's value, or the level of its likelier, *heavy* child. A tree is
then exactly the root's level plus, for each *light* branch, its *jump* (its level less its
sibling's) for whoever comes that way. Coming that way means passing a set for each of several
features:

- a jump down is charged to all who pass the narrowest of those sets;
- a jump up is granted to all, and taken back once for each set missed; or not granted at all.

Where it loses less on average, a subtree is made *flat*, at its least leaf. A test of the variant
costs nothing, since each lane takes its own way there.

Values are whole numbers, small enough that every sum here is exact in float64.
"""

import math

from butfor._core.certify.trees.cells import TICKS
from butfor._core.certify.trees.job import TreeJob
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import (
    WIDTH,
    at,
    filled,
    if_positive,
    larger,
    smaller,
    total,
)

# What `plans` holds for a branch. _LOWEST is its least leaf, and _MEAN the mean over the box of
# what the jumps below it add. _COUNTS is 1 in the lanes that come to it, if no flat subtree does.
_LEVEL, _LOWEST, _MEAN, _COUNTS = range(4)
# Once the plan is made, two places are free: for what the branch's set is charged, and for the
# jumps that are granted below it.
_CHARGE, _GRANTED = _LOWEST, _MEAN


@step
def trace_ways(job: TreeJob, trees: int, forks: int) -> None:
    """Fill in `ways` for the branches of so many trees, and mark the `edges` of their tests."""
    nodes, runs, ways, edges = job.forest.nodes, job.forest.runs, job.ways, job.edges
    records, parents, axes = job.branches.records, job.branches.forks, len(job.axes.loose)
    for root in range(axes, axes + trees):
        way = ways[root]
        way.fork, way.narrowest, way.least, way.second, way.misses = -1, root, 1.0, 1.0, 0.0
    for fork in range(forks):
        parent, node = ways[parents[fork, 0]], nodes[records[parents[fork, 0]].node]
        edges[node.first] = edges[node.stop] = 1
        for run in range(node.more, node.end):
            edges[runs[run, 0]] = edges[runs[run, 1]] = 1
        whole, before = 1 / records[node.axis].ticks, 1 / records[parents[fork, 1]].ticks
        first, of_feature = axes + trees + 2 * fork, node.axis != axes - 1
        for side in range(2):
            way, ticks = ways[first + side], records[first + side].ticks
            chance = ticks * whole if of_feature else 2.0
            way.fork, way.share = fork, ticks * before
            way.missed = records[first + 1 - side].ticks * whole * of_feature
            way.misses = parent.misses + way.missed
            way.least = min(parent.least, chance)
            way.second = min(parent.second, max(parent.least, chance))
            narrower = chance <= parent.least
            way.narrowest = parent.narrowest + narrower * (first + side - parent.narrowest)
        job.stakes[fork] = 0.0


@step
def set_origins(job: TreeJob, score: int, trees: int, forks: int) -> None:
    """Count each leaf from a typical one under the first test of the variant on its way.

    Any such choice leaves the differences between an individual's variants as they were.
    """
    records, parents, ways = job.branches.records, job.branches.forks, job.ways
    first = len(job.axes.loose) + trees
    for here in range(first - trees, first + 2 * forks):
        ways[here].origin = job.scores.floors[score, records[here].node, 0]
    for fork in range(forks - 1, -1, -1):
        child = first + 2 * fork
        ways[parents[fork, 0]].origin = ways[child + (ways[child].share < 0.5)].origin
    for here in range(first, first + 2 * forks):
        if records[here].under:
            ways[here].origin = ways[parents[ways[here].fork, 0]].origin


@step
def plan(job: TreeJob, score: int, block: int, relative: bool, trees: int, forks: int) -> None:
    """Set the levels for one block of lanes, from the leaves up.

    If `relative`, leaves count from their origins, and as zero where all variants reach one leaf.
    """
    nodes, floors, plans, ways = job.forest.nodes, job.scores.floors[score], job.plans, job.ways
    records, parents, axes = job.branches.records, job.branches.forks, len(job.axes.loose)
    signs, lanes, zeros, ones = job.groves.signs[at(0)], at(0), filled(0.0), filled(1.0)
    for here in range(axes, axes + trees + 2 * forks):
        node = records[here].node
        level = if_positive(signs, floors[node, 0], floors[node, 1])
        if relative:
            level = (level - signs * ways[here].origin) * (records[here].under | nodes[node].asks)
        plans[here, _LEVEL, lanes] = plans[here, _LOWEST, lanes] = level
        plans[here, _MEAN, lanes], plans[here, _COUNTS, lanes] = zeros, ones
    for fork in range(forks - 1, -1, -1):
        here, first = parents[fork, 0], axes + trees + 2 * fork
        node, own, heavier = nodes[records[here].node], plans[here], ways[first].share < 0.5
        heavy, light, way = (
            plans[first + heavier],
            plans[first + 1 - heavier],
            ways[first + 1 - heavier],
        )
        jump = light[_LEVEL, lanes] - heavy[_LEVEL, lanes]
        job.stakes[fork] += total(abs(jump))
        if node.axis == axes - 1:
            passes = job.groves.passes[
                node.test - job.forest.first_tests[axes - 1], at(block * WIDTH)
            ]
            for part in range(_COUNTS):
                own[part, lanes] = if_positive(
                    passes, plans[first, part, lanes], plans[first + 1, part, lanes]
                )
            plans[first, _COUNTS, lanes], plans[first + 1, _COUNTS, lanes] = passes, 1 - passes
            continue
        mean = heavy[_MEAN, lanes] + light[_MEAN, lanes]
        mean += jump * if_positive(jump, max(1 - way.misses, 0.0), way.least)
        lowest = smaller(heavy[_LOWEST, lanes], light[_LOWEST, lanes])
        flat = (lowest - heavy[_LEVEL, lanes]) * records[here].reach - mean
        own[_LEVEL, lanes] = if_positive(flat, lowest, heavy[_LEVEL, lanes])
        own[_LOWEST, lanes], own[_MEAN, lanes] = lowest, if_positive(flat, zeros, mean)
        heavy[_COUNTS, lanes] = light[_COUNTS, lanes] = if_positive(flat, zeros, ones)


@step
def add_jumps(job: TreeJob, score: int, block: int, trees: int, forks: int) -> None:
    """Add the planned bounds to `rises`. The first slot of the variants' axis has the constant."""
    nodes, runs, plans, ways = job.forest.nodes, job.forest.runs, job.plans, job.ways
    records, parents, axes = job.branches.records, job.branches.forks, len(job.axes.loose)
    rises, lanes, zeros = job.rises[score, block], at(0), filled(0.0)
    for here in range(axes + trees):
        plans[here, _CHARGE, lanes] = plans[here, _GRANTED, lanes] = zeros
    for here in range(axes + trees, axes + trees + 2 * forks):
        plans[here, _COUNTS, lanes] *= plans[parents[ways[here].fork, 0], _COUNTS, lanes]
        plans[here, _CHARGE, lanes] = plans[here, _GRANTED, lanes] = zeros
    for fork in range(forks - 1, -1, -1):
        here, first = parents[fork, 0], axes + trees + 2 * fork
        node, inside, out = nodes[records[here].node], plans[first], plans[first + 1]
        if node.axis == axes - 1:
            plans[here, _GRANTED, lanes] = inside[_GRANTED, lanes] + out[_GRANTED, lanes]
            continue
        heavier = ways[first].share < 0.5
        heavy, light, way = (
            plans[first + heavier],
            plans[first + 1 - heavier],
            ways[first + 1 - heavier],
        )
        jump = (light[_LEVEL, lanes] - heavy[_LEVEL, lanes]) * light[_COUNTS, lanes]
        plans[way.narrowest, _CHARGE, lanes] += smaller(jump, zeros)
        light[_GRANTED, lanes] += larger(jump, zeros) * (1.0 * (way.misses < 1))
        plans[here, _GRANTED, lanes] = inside[_GRANTED, lanes] + out[_GRANTED, lanes]
        # The siblings on a branch's way hold each cell that misses a feature's set, once. So each
        # child takes back what was granted under the other.
        outside = out[_CHARGE, lanes] - inside[_GRANTED, lanes]
        rise = inside[_CHARGE, lanes] - out[_GRANTED, lanes] - outside
        # The cells outside the test are all those that it cuts, less the ones inside.
        plans[parents[fork, 1], _CHARGE, lanes] += outside
        rises[node.first, lanes] += rise
        rises[node.stop, lanes] -= rise
        for run in range(node.more, node.end):
            rises[runs[run, 0], lanes] += rise
            rises[runs[run, 1], lanes] -= rise
    constant = rises[job.axes.offsets[axes - 1], lanes]
    for here in range(axes + trees):
        constant += plans[here, _CHARGE, lanes]
    for here in range(axes, axes + trees):
        constant += plans[here, _LEVEL, lanes] + plans[here, _GRANTED, lanes]
    rises[job.axes.offsets[axes - 1], lanes] = constant


@step
def cut_slices(job: TreeJob) -> tuple[float, float, int]:
    """Fill in `terms` and `marks`, and clear `edges`.

    Return the box's mass, the most by which a share in ticks is below the true one, as a factor,
    and the number of marks.
    """
    offsets, weights, sums, edges = job.axes.offsets, job.axes.weights, job.branches.sums, job.edges
    starts, chances, marks = job.terms.starts, job.terms.chances, job.marks
    mass, excess, slices, count = 1.0, 1.0, 0, 0
    for axis in range(len(offsets) - 2):
        starts[axis], whole, weight, ticks = slices, 0.0, 0.0, 0
        edges[offsets[axis + 1] - 1] = 1
        for slot in range(offsets[axis], offsets[axis + 1]):
            edge = edges[slot] != 0
            ends = edge & (sums[slot] != ticks)
            chances[slices] = weight
            slices, ticks = slices + ends, ticks + ends * (sums[slot] - ticks)
            marks[count, 0], marks[count, 1], edges[slot] = slot, slices, 0
            own = weights[slot] * (sums[slot + 1] != sums[slot])
            count, weight, whole = count + edge, weight * (not ends) + own, whole + own
        for place in range(starts[axis], slices):
            chances[place] = chances[place] / whole if whole else 1 / (slices - starts[axis])
        mass, excess = mass * whole, excess * ticks / (TICKS * whole) if whole else math.inf
    starts[len(offsets) - 2] = slices
    return mass, excess, count


@step
def collect(job: TreeJob, score: int, marked: int) -> int:
    """Write the sums of the box's variants to `floors`, clear `rises`, and return how many."""
    marks, heights, lanes, features = job.marks, job.heights, at(0), len(job.axes.loose) - 1
    slices, first, sums = job.terms.starts[features], job.axes.offsets[features], job.branches.sums
    signs, zeros, count = job.groves.signs[lanes], filled(0.0), 0
    for block in range(job.rises.shape[1]):
        rises, height = job.rises[score, block], filled(0.0)
        heights[0, lanes] = zeros
        for mark in range(marked):  # each table comes back to zero at the end of its axis
            height += rises[marks[mark, 0], lanes]
            rises[marks[mark, 0], lanes], heights[marks[mark, 1], lanes] = zeros, height
        heights[slices, lanes] = rises[first, lanes] + signs * job.scores.offsets[score]
        rises[first, lanes] = zeros
        for lane in range(0, min(WIDTH, 2 * job.floors.shape[2] - block * WIDTH), 2):
            slot = first + (block * WIDTH + lane) // 2
            if sums[slot + 1] != sums[slot]:
                below, above = job.floors[score, 0, count], job.floors[score, 1, count]
                for place in range(slices + 1):
                    below[place], above[place] = heights[place, lane], heights[place, lane + 1]
                count += 1
    return count
