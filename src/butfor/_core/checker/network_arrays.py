"""The arrays that only models without trees need."""

from typing import NamedTuple

import numpy as np

from butfor._core.runtime.kernels.lanes import WIDTH, Shorts
from butfor._core.runtime.kernels.views import floats, integers
from butfor._core.space.schema import Floats, Indices, Mask

MOST_KINKS, NODES = 256, 33
BUNDLE_POINTS = (256, 256, 256, 256, 64, 64)  # the most that each has
SLICES = 32  # the most that a number, or one of its digits, has


class Digits(NamedTuple):
    """Independent parts of the features, each cut into slices."""

    # By feature. If it is even, its one column lies between two parallel lines in its cell.
    is_even: Mask = floats("features", dtype=bool)
    slope: Floats = floats("features")
    ends: Floats = floats("features", 2)  # of those lines, at the first cell
    left: Indices = integers("features")  # the product of its digits that are in no bundle yet
    importance: Floats = floats("features")
    rates: Floats = floats("features")  # of the table at hand, for each cell
    # By digit:
    feature: Indices = integers("digits")
    starts: Indices = integers("digits")
    # By slice of a digit:
    shares: Floats = floats("points")
    cells: Floats = floats(2, "points")  # the least and most that it adds, in an even feature


class Bundles(NamedTuple):
    total: Indices = integers(1)
    first_digit: Indices = integers("digits")
    starts: Indices = integers("digits")  # in a table, at whole blocks
    sizes: Indices = integers("digits")
    shares: Floats = floats("points")  # 0 for the padding, which repeats the first point
    terms: Floats = floats("digits", 4)  # of the table last given to `summarize`
    spare: Floats = floats(3, "points")


class Kinks(NamedTuple):
    """The network over its columns and its kinks. The form after theirs is that of a lead."""

    total: Indices = integers(1)
    unit: Indices = integers("kinks")
    depth: Indices = integers("kinks")  # the most kinks on a path to it
    forms: Floats = floats("kinks", "places")  # a weight for each column, then each kink
    reads: Indices = integers("kinks")  # the weights from this place on are 0
    constants: Floats = floats("kinks", 2)  # sum >= form + the first; -sum >= -form + the second
    upper: Floats = floats("kinks")  # it is below upper * z + gap
    gap: Floats = floats("kinks")
    tables: Floats = floats("kinks", "points")  # each below upper * z less its value
    loss: Floats = floats("kinks")  # minus that table's mean; the gap if it is unused
    owing: Indices = integers("kinks")  # those whose tables a bound adds,
    times: Floats = floats("kinks")  # and how many times
    # These only guide choices:
    rules: Floats = floats("kinks", WIDTH)  # first guesses at the slope of a line below it
    per_range: Floats = floats("kinks")
    urgency: Floats = floats("kinks")


class Trials(NamedTuple):
    """Eight bounds on one form."""

    lower: Floats = floats("kinks", WIDTH)  # the slope of the line below each kink
    side: Floats = floats("kinks", WIDTH)  # the sign taken for its input, or 0 for both
    multipliers: Floats = floats("places", WIDTH)
    owed: Floats = floats("kinks", WIDTH)  # how many times the kink's gap is still to be paid
    constant: Floats = floats(WIDTH)
    # These only guide choices:
    mean: Floats = floats(WIDTH)
    deviation: Floats = floats(WIDTH)
    z_score: Floats = floats(WIDTH)  # their ratio; infinite if the bound is positive throughout
    promise: Floats = floats(WIDTH)  # the z-score that branching is expected to reach
    costliest: Floats = floats(WIDTH)  # the kink whose upper line loses most
    cost: Floats = floats(WIDTH)  # that loss, in standard deviations
    rates: Floats = floats(WIDTH)
    point: Floats = floats("places", WIDTH)


class Nodes(NamedTuple):
    """The tree of branches. A node keeps its best bound, and the lines of its most promising."""

    child: Indices = integers(NODES)  # the first of two, or 0
    side: Floats = floats(NODES, "kinks")
    multipliers: Floats = floats(NODES, "places")
    owed: Floats = floats(NODES, "kinks")
    constant: Floats = floats(NODES)
    merit: Floats = floats(NODES)
    lower: Floats = floats(NODES, "kinks")
    promise: Floats = floats(NODES)
    costliest: Indices = integers(NODES)
    cost: Floats = floats(NODES)


class Pools(NamedTuple):
    tables: Floats = floats("pools", "members", "points")
    sizes: Indices = integers("pools")
    # For `pairs`:
    scales: Floats = floats("members")
    constants: Floats = floats("members")
    terms: Floats = floats("members", "digits", 2)
    rows: Shorts = floats(BUNDLE_POINTS[0], "members", dtype=np.int16)
    columns: Shorts = floats("members", BUNDLE_POINTS[1], dtype=np.int16)
    lacks: Shorts = floats(BUNDLE_POINTS[1], dtype=np.int16)
    failing: Floats = floats(2, BUNDLE_POINTS[0])
