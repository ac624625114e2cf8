"""All that the checker's kernel reads and writes."""

from typing import NamedTuple

from butfor._core.checker.certificate import Advice, Cells
from butfor._core.checker.charges import Branches, CellSets
from butfor._core.checker.circuit import Circuit
from butfor._core.checker.forest import TreeTests, Walk
from butfor._core.checker.tables import Slices
from butfor._core.runtime.kernels.views import floats, integers
from butfor._core.space.schema import Floats, Indices, Mask

MOST_KINKS, NODES = 128, 25  # part of format 2
TRIAL = 2 * NODES  # the slot of the bound at hand; each node of the branches has two more


class CellTable(NamedTuple):
    places: Indices  # (features + 1,): where each feature's cells start in `weights`
    weights: Floats
    slices: Indices  # (features,): the most that a box has; 1 for a protected feature
    changed: Mask  # (features,): those in which variants differ
    offsets: Indices  # (features,): where a changed feature's slices start in `moves`
    moves: Cells  # (variants, ...): the cell that a variant has in place of a slice's first


class UnitBounds(NamedTuple):
    """What holds for each unit throughout the box, as the model computes it in floats."""

    low: Floats = floats("units")  # bounds on its value
    high: Floats = floats("units")
    error: Floats = floats("units")  # how far rounding can move its weighted sum
    slopes: Floats = floats("units", 3)  # lines in that sum, by BELOW, ABOVE and FLAT
    shifts: Floats = floats("units", 3)
    columns: Floats = floats("columns", 2, "widest")  # the least and greatest on each slice
    multipliers: Floats = floats("units")  # of the last `table_below`
    center: Floats = floats("units")  # its value in the middle of the box, to choose a line
    variance: Floats = floats("columns")  # likewise
    is_kink: Mask = floats("units", dtype=bool)  # a ReLU whose input takes both signs
    moved: Floats = floats("units", "features")  # how far each feature moves it; only advice


class Kinks(NamedTuple):
    """The network over its columns and its kinks. The last form is that of a lead."""

    total: Indices = integers(1)
    unit: Indices = integers(MOST_KINKS)
    depth: Indices = integers(MOST_KINKS)  # the most kinks on a path to it
    forms: Floats = floats(MOST_KINKS + 1, "places")  # a weight for each column, then each kink
    constants: Floats = floats(MOST_KINKS + 1, 2)  # sum >= form + the first; -sum >= -form + second
    tables: Floats = floats(MOST_KINKS, "slices")  # each below its chord's slope * z - its value
    loss: Floats = floats(MOST_KINKS)  # minus that table's mean; the chord's shift if it is unused


class LeadBounds(NamedTuple):
    """Bounds on a lead, by slot, and the tree of branches, by node."""

    lower: Floats = floats(TRIAL + 1, MOST_KINKS)  # the slope of the line below each kink
    side: Indices = integers(TRIAL + 1, MOST_KINKS)  # the sign taken for its input, or 0 for both
    multipliers: Floats = floats(TRIAL + 1, "places")
    constant: Floats = floats(TRIAL + 1)
    tables: Floats = floats(NODES, "slices")
    child: Indices = integers(NODES)  # the first of two, or 0
    # These only guide choices:
    z_score: Floats = floats(TRIAL + 1)  # its mean over its standard deviation
    promise: Floats = floats(TRIAL + 1)  # the z-score that branching is expected to reach
    costliest: Indices = integers(TRIAL + 1)  # the kink whose chord loses most
    cost: Floats = floats(TRIAL + 1)  # that loss, in standard deviations
    deviation: Floats = floats(1)  # of TRIAL
    point: Floats = floats("places")


class BranchingScores(NamedTuple):
    """How much of the bounds' slack comes from each feature, and from each test of a tree."""

    features: Floats = floats("features")
    tests: Floats = floats("tests")
    chances: Floats = floats("nodes")  # of reaching each node, if each open test were a coin
    passing: Floats = floats("slices")  # the share of a feature's earlier slices that pass a test
    gains: Floats = floats("slices")  # of a cut after each slice


class CheckerJob(NamedTuple):
    format: int  # of the certificate, which says what method to follow
    domain: CellTable
    circuit: Circuit
    forest: TreeTests
    sets: CellSets  # empty unless the trees are bounded by `charges`
    first: Cells  # (boxes, features)
    stop: Cells
    advice: Advice  # (boxes, any width): not to be trusted
    surely: Mask  # (boxes, variants): the variant is somebody throughout the box
    maybe: Mask
    # The results:
    shares: Floats = floats("boxes", 2)  # bounds on the share that has a witness
    cuts: Indices = integers("boxes", 2)  # advice: a feature, and the cell to cut before
    # The workspace:
    slices: Slices = Slices()
    walk: Walk = Walk()
    branches: Branches = Branches()
    units: UnitBounds = UnitBounds()
    kinks: Kinks = Kinks()
    bounds: LeadBounds = LeadBounds()
    branching: BranchingScores = BranchingScores()
    scratch: Floats = floats(4, "slices")
    every: Floats = floats("outcomes", "slices")  # positive only where all variants have it
    some: Floats = floats("outcomes", "slices")  # and where one that is somebody does
    merits: Floats = floats("outcomes")
    may_differ: Mask = floats("units", dtype=bool)  # between variants
