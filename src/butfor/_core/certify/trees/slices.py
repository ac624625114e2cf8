"""From the tables of a group of boxes to the sums of one box, on its slices."""

import math

from butfor._core.certify.trees.cells import TICKS_IN_ALL
from butfor._core.certify.trees.job import TreeJob
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import at, filled
from butfor._core.space.schema import Floats


@step
def clear(rows: Floats) -> None:
    for place in range(len(rows)):
        rows[place, at(0)] = filled(0.0)


@step
def add_up(rises: Floats, shared: Floats) -> None:
    """Turn the rises of two tables into the heights of their sum. Each axis ends at zero again."""
    height, lanes = filled(0.0), at(0)
    for slot in range(len(rises)):
        rises[slot, lanes] = height = height + (rises[slot, lanes] + shared[slot, lanes])


@step
def cut_slices(job: TreeJob, lane: int) -> tuple[float, float]:
    """Fill in `terms` and `slots`.

    Return the box's mass, and the most that a true share can be, as a multiple of one in ticks.
    """
    offsets, weights, sums, edges = job.axes.offsets, job.axes.weights, job.sums, job.edges
    starts, chances, slots = job.terms.starts, job.terms.chances, job.slots
    mass, excess, count = 1.0, 1.0, 0
    for axis in range(len(offsets) - 2):
        starts[axis], whole, weight, parted = count, 0.0, 0.0, True
        for slot in range(offsets[axis], offsets[axis + 1] - 1):
            parted |= edges[slot, lane] > 0
            if sums[slot + 1, lane] != sums[slot, lane]:
                count, weight = count + parted, weight * (not parted) + weights[slot]
                chances[count - 1], slots[count - 1] = weight, slot
                whole, parted = whole + weights[slot], False
        for place in range(starts[axis], count):
            chances[place] = chances[place] / whole if whole else 1 / (count - starts[axis])
        ticks = sums[offsets[axis + 1] - 1, lane]
        mass, excess = mass * whole, excess * ticks / (TICKS_IN_ALL * whole) if whole else math.inf
    starts[len(offsets) - 2] = count
    return mass, excess


@step
def collect(job: TreeJob, table: Floats, lane: int, constant: float, row: Floats) -> None:
    """Write one lane of a table as a sum, in which each feature's first slice has zero."""
    starts, slots, features = job.terms.starts, job.slots, len(job.axes.loose) - 1
    for feature in range(features):
        first = table[slots[starts[feature]], lane]
        for place in range(starts[feature], starts[feature + 1]):
            row[place] = table[slots[place], lane] - first
        constant += first
    row[starts[features]] = constant + table[len(table) - 1, lane]
