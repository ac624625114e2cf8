"""Counts the points of a box at which a table is positive."""

from typing import NamedTuple

from butfor._core.certify.counting import count_positive
from butfor._core.certify.kernels import inner
from butfor._core.certify.networks.axes import Integers
from butfor._core.certify.networks.grid import *
from butfor._core.certify.networks.tables import *
from butfor._core.space.schema import Floats

MOST_BINS = 8192


class Steps(NamedTuple):
    """Room for a table as step functions, and for counting them."""

    values: Floats
    weights: Floats
    starts: Integers
    room: Floats


@inner
def share_of(grid: Grid, shape: Shape, tables: Tables, slot: int, steps: Steps, bins: int) -> float:
    """Return a lower bound on the share of the box where a table, with no protected axis, is > 0.

    The positions between two knots are taken in runs that rise by about one bin, each at its
    least value.
    """
    if tables.totals[slot, FLOOR] > 0:
        return 1.0
    values, count = tables.values[slot], 0
    per_bin = bins / (8 * tables.totals[slot, DEVIATION])
    room = len(steps.values) - shape.free * shape.knots
    for axis in range(shape.free):
        steps.starts[axis] = count
        for knot in range(grid.axes[KNOT_COUNT, axis]):
            value, owned = values[knot, axis], grid.knots[OWNED, knot, axis]
            share = grid.knots[OWNED_SHARE, knot, axis]
            if owned == 1:
                steps.values[count], steps.weights[count] = value, share
                count += 1
                continue
            rise = (values[knot + 1, axis] - value) / owned
            value, rise = min(value, value + rise * (owned - 1)), abs(rise)
            runs = int(min(owned, 1 + min(rise * owned * per_bin, room)))
            room -= runs - 1
            length, share, done = owned / runs, share / owned, 0.0
            for run in range(runs):
                upto = owned if run + 1 == runs else float(int((run + 1) * length))
                steps.values[count], steps.weights[count] = value + rise * done, share * (upto - done)
                count, done = count + 1, upto
    steps.starts[shape.free] = count
    starts, constant = steps.starts[: shape.free + 1], tables.totals[slot, CONSTANT]
    return count_positive(constant, steps.values, steps.weights, starts, bins, steps.room)
