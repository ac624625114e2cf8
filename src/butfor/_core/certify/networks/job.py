"""All that the kernel reads and writes: the question, a batch of boxes, and its workspace.

A feature that varies in a box is an *axis*. A *form* is an affine function on the box. It has one
row for each axis, which is scaled to t in [-1, 1], and one for the number 1. An axis that spans
several lines is *bent*, and has an indicator row for each knot in place of its t.

A unit is *unstable* if its input takes both signs in the box, or if it is a tanh. Its output is a
*symbol*: an unknown with a row of its own, after the rows of the box. Every unit's input is exactly
a form over the box and the earlier symbols.
"""

from typing import NamedTuple

import numpy as np

from butfor._core.certify.counting import Terms, histogram_size
from butfor._core.certify.networks.domain import Domain
from butfor._core.certify.networks.network import Heads, PackedNetwork
from butfor._core.errors import UnsupportedError
from butfor._core.runtime.kernels.lanes import WIDTH, Shorts, padded
from butfor._core.runtime.kernels.views import allocate, floats, integers
from butfor._core.space.schema import Floats, Indices

MAX_WORKSPACE_NUMBERS = 2**26
MOST_BINS = 8192
BUNDLE_POINTS = (256, 256, 256, 256, 64, 64)  # the most that each bundle has
_BRANCHINGS = 24  # on unstable units, for one head in one box
NODES = 2 * _BRANCHINGS + 1
SPLITS = 3  # of one box, at most

# A backward pass works on eight columns. These are the first columns of three passes, named for
# their lower slopes. The branches of a head have the columns after them.
BY_RANGE, ALL_ZERO, BY_RULES = 0, WIDTH, 2 * WIDTH
# The slots of the tables: two spare ones, the table at hand, and then the members of each pool.
# Each symbol has one too, counted from the end.
SPARE, AT_HAND, MEMBERS = 0, 2, 3
_MOST_MEMBERS, _MEMBERS_IN_ALL = 64, 320


class Shape(NamedTuple):
    """How much of each array a box uses."""

    free: int  # the axes that come before the protected ones
    axes: int  # also the row of the number 1
    rows: int


class Grid(NamedTuple):
    """The *knots* of a box: a few positions on each axis, between which every form is linear."""

    axis_of: Indices = integers("axes")  # by feature; -1 for one that does not vary
    feature: Indices = integers("axes")
    knots: Indices = integers("axes")  # how many
    first_row: Indices = integers("axes")  # of the indicators; 0 unless the axis is bent
    even: Indices = integers("axes")  # 1 if it is free and lies in one piece
    mean: Floats = floats("axes")  # of t
    variance: Floats = floats("axes")
    t: Floats = floats("knots", "axes")  # an axis with few knots repeats its last
    chance: Floats = floats("knots", "axes")  # its weight in a mean; 0 for a repeat
    code: Floats = floats("knots", "axes")
    piece: Indices = integers("knots", "axes")
    owned: Indices = integers("knots", "axes")  # the positions from this knot up to the next
    share: Floats = floats("knots", "axes")  # of the axis's mass, in those positions


class Bundles(NamedTuple):
    """Where each bundle's points lie in a table. `bundles` tells what digits and bundles are.

    A bundle's first digit varies fastest. If its last is a protected axis, each knot of that has a
    *slice* of the points. A slice is padded with repeats of its first point, which have no chance.
    """

    total: Indices = integers(1)
    listed: Indices = integers(1)  # so many of the first list all their points
    # By bundle:
    starts: Indices = integers("digits")
    size: Indices = integers("digits")  # the points of one slice
    slices: Indices = integers("digits")
    first_digit: Indices = integers("digits")
    first_knot: Indices = integers("digits")  # by digit
    # By knot of a digit, as in `Grid`. There, a form gains its entry in `row` times t.
    row: Indices = integers("points")
    t: Floats = floats("points")
    owned: Indices = integers("points")
    share: Floats = floats("points")
    chance: Floats = floats("points")
    # By point:
    chances: Floats = floats("points")  # its weight in a mean
    shares: Floats = floats("points")  # the same in the first slice, as if there were no other
    # By axis, while bundles are tied:
    left: Indices = integers("axes")  # the product of the digits that are in none yet
    radix: Indices = integers("axes")  # how many values the next digit has
    merit: Floats = floats("axes")


class UnitInputs(NamedTuple):
    """The weighted sum that enters each unit. Ranges are those of exact arithmetic."""

    low: Floats = floats("units")
    high: Floats = floats("units")
    center: Floats = floats("units")  # its value at the box's mean, which only guides choices
    size: Floats = floats("units")  # the magnitudes of the bias and the columns, added up
    error: Floats = floats("units")  # how far floats, in any order, can be from the exact value
    own_error: Floats = floats("units")  # the part of that which the unit's own sum adds
    depends_on_protected: Floats = floats("units")  # 1 if it may, through live units
    margin: Floats = floats("units")  # for a score: a tighter bound on its error


class UnitOutputs(NamedTuple):
    """Each unit's output is slope * input + shift, plus its symbol if it is unstable."""

    slope: Floats = floats("units")
    shift: Floats = floats("units")
    relaxation: Floats = floats("units")  # the range of a tanh's symbol
    middle: Floats = floats("units")  # with `radius`, its range
    radius: Floats = floats("units")
    center: Floats = floats("units")
    size: Floats = floats("units")  # its greatest magnitude in floats; 0 unless it is *live*
    error: Floats = floats("units")
    depends_on_protected: Floats = floats("units")
    least_derivative: Floats = floats("units")  # on the input's range, widened by its error
    most_derivative: Floats = floats("units")


class UnitLists(NamedTuple):
    live: Indices = integers("units")
    sloped: Indices = integers("units")  # those whose slope is not 0
    unstable: Indices = integers("units")  # of one layer
    live_before: Indices = integers("layers")  # the length of the list before each layer
    sloped_before: Indices = integers("layers")


class Symbols(NamedTuple):
    """A symbol whose input is z lies between two lines: lower * z, and upper * z + gap."""

    forms: Floats = floats("rows", "units")  # the input of every unit
    envelopes: Floats = floats("units", 2, "box_rows")  # over the box alone: below z, and below -z
    before: Indices = integers("layers")  # how many symbols come before each layer
    unit: Indices = integers("units")
    top: Floats = floats("units")  # its value lies between 0 and this
    gap: Floats = floats("units")
    mean_gap: Floats = floats("units")  # what the upper line loses on average, as a table
    urgency: Floats = floats("units")  # its loss counts so many times, in choosing a branch
    causes: Floats = floats("units", "axes")  # the share of z's variance that each axis causes
    per_range: Floats = floats("units")  # 1 over the range of z; 0 for a tanh, whose lines are flat
    lower: Floats = floats("units", "columns")  # any slope from 0 to 1 is below a ReLU
    upper: Floats = floats("units", "columns")
    relaxed: Floats = floats("units", "columns")  # 1, or 0 in a branch that fixes the unit's sign
    targets: Floats = floats("rows", "columns")  # the forms that a pass bounds from below
    factors: Floats = floats("units", WIDTH)  # for `add_products`


class Passes(NamedTuple):
    """What the bound in each column is worth. A z-score is a mean over a standard deviation."""

    head: Floats = floats("rows")  # the form to bound
    floor: Floats = floats("columns")  # the bound's least value in the box
    z_score: Floats = floats("columns")  # about that of its table; infinite if the floor is above 0
    promise: Floats = floats("columns")  # the z-score that branching is expected to reach
    deviation: Floats = floats("columns")
    costliest: Floats = floats("columns")  # the ReLU whose upper line loses most
    cost: Floats = floats("columns")  # that loss, in standard deviations
    rates: Floats = floats(WIDTH)  # of gradient ascent, in each lane
    points: Floats = floats("rows", WIDTH)  # where each of eight bounds is likeliest to be 0


class Branches(NamedTuple):
    """The binary tree that branching on units makes, for one head."""

    best: Indices = integers(NODES)  # the node's column with the greatest z-score
    promising: Indices = integers(NODES)  # and that with the greatest promise
    child: Indices = integers(NODES)  # with the costliest unit off, or 0; the next node has it on
    form: Floats = floats("box_rows")  # one column of the targets


class Tables(NamedTuple):
    values: Floats = floats("slots", "points")
    constant: Floats = floats("slots")
    floor: Floats = floats("slots")  # no value in the box is less
    mean: Floats = floats("slots")  # with `deviation`, it only guides choices
    deviation: Floats = floats("slots")
    others: Indices = integers("slots")  # with `scales`, for `add_tables`
    scales: Floats = floats("slots")
    differences: Floats = floats("digits", 4)  # for `meet`: the least, span, mean and deviation


class Pools(NamedTuple):
    """A *pool* is some tables, and stands for the points at which all of them are positive."""

    size: Indices = integers("pools")
    merit: Floats = floats("pools")  # of the copy that it was chosen from
    # The rest is for `pairs`, which counts a pool.
    scales: Floats = floats("members")
    moments: Floats = floats("members", "digits", 2)  # the mean and deviation of each bundle
    constants: Floats = floats("members")
    rows: Shorts = floats("rows_of_pairs", "members", dtype=np.int16)
    columns: Shorts = floats("members", "columns_of_pairs", dtype=np.int16)
    lacks: Shorts = floats("columns_of_pairs", dtype=np.int16)
    failing: Floats = floats(2, "rows_of_pairs")


class NetworkJob(NamedTuple):
    network: PackedNetwork
    domain: Domain
    heads: Heads
    boxes: Indices  # (boxes, 3, features)
    regions: Indices  # (boxes,)
    # The results for each box:
    mass: Floats = floats("boxes")
    fair: Floats = floats("boxes")  # the share proved so; 1 only if it holds of every point
    unfair: Floats = floats("boxes")
    splits: Indices = integers("boxes", "splits")  # 1 + each feature to halve next, and then zeros
    # The workspace:
    copy: Indices = integers(2, "axes")  # the box, with the protected features narrowed
    grid: Grid = Grid()
    bundles: Bundles = Bundles()
    importance: Floats = floats("axes")  # how much of the loss each would cause in no bundle
    sure: Indices = integers("outcomes")  # 1 if a copy has the outcome throughout
    inputs: UnitInputs = UnitInputs()
    outputs: UnitOutputs = UnitOutputs()
    lists: UnitLists = UnitLists()
    symbols: Symbols = Symbols()
    passes: Passes = Passes()
    branches: Branches = Branches()
    tables: Tables = Tables()
    pools: Pools = Pools()
    terms: Terms = Terms()
    term_values: Floats = floats("values")
    branching_scores: Floats = floats(3, "axes")  # what each axis causes of three kinds of loss
    derivatives: Floats = floats(2, "units")  # of a score by each unit: a middle and a radius


def make_job(
    network: PackedNetwork, domain: Domain, heads: Heads, boxes: Indices, regions: Indices
) -> NetworkJob:
    """Raise UnsupportedError if the workspace would be too large."""
    features, units, lines = len(domain.free), len(network.bias), domain.pieces.line
    bent = lines[domain.first_piece[:-1]] != lines[domain.first_piece[1:] - 1]
    axes, knots = padded(features), int(domain.most_knots.max())
    box_rows = padded(features + 1 + int(domain.most_knots[bent].sum()))
    # Room for the bundles, the first twice, for each axis alone, and for `add_tables` to overrun.
    alone = np.where(domain.is_protected, WIDTH, 1) * domain.most_knots + WIDTH
    points = padded(2 * sum(BUNDLE_POINTS) + int(alone.sum()) + 4 * WIDTH) | WIDTH
    digits = axes + 1 + sum(size.bit_length() for size in BUNDLE_POINTS)
    pools = 1 + 2 * heads.outcomes
    members = min(max(_MEMBERS_IN_ALL // pools, 1), _MOST_MEMBERS)
    rows, slots = box_rows + units, MEMBERS + pools * members + units
    if max(slots * points, rows * units) > MAX_WORKSPACE_NUMBERS:
        raise UnsupportedError("the features have too many values for a network of this size")
    values = points + 2 * MOST_BINS
    return allocate(
        NetworkJob(network, domain, heads, boxes, regions),
        boxes=len(boxes), layers=network.last + 2, units=units, axes=axes, knots=knots, rows=rows,
        box_rows=box_rows, slots=slots, columns=(BY_RULES + 2 * WIDTH * (1 + _BRANCHINGS)) | WIDTH,
        values=values, terms=digits, digits=digits, points=points, outcomes=heads.outcomes,
        bins=histogram_size(MOST_BINS), pools=pools, members=members,
        rows_of_pairs=BUNDLE_POINTS[0], columns_of_pairs=BUNDLE_POINTS[1], splits=SPLITS,
    )  # fmt: skip
