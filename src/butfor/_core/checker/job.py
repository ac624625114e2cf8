"""All that the checker's kernel reads and writes."""

from typing import NamedTuple

from butfor._core.checker.certificate import Cells, Holes
from butfor._core.checker.charges import Branches, CellSets
from butfor._core.checker.circuit import Circuit
from butfor._core.checker.forest import TreeTests, Walk
from butfor._core.checker.network_arrays import Bundles, Digits, Kinks, Nodes, Pools, Trials
from butfor._core.checker.tables import Slices
from butfor._core.runtime.kernels.views import floats, integers
from butfor._core.space.schema import Floats, Indices, Mask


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
    sums: Floats = floats("units", 3)  # the least, greatest and central value of its weighted sum
    causes: Floats = floats("units", "features")  # about each feature's part of that sum's variance
    moved: Floats = floats("features")
    shapes: Floats = floats("features")  # about the variance of a function of it whose range is 1


class BranchingScores(NamedTuple):
    """How much of the bounds' slack comes from each feature, and from each test of a tree."""

    features: Floats = floats("features")
    tests: Floats = floats("tests")
    chances: Floats = floats("nodes")  # of reaching each node, if each open test were a coin
    passing: Floats = floats("slices")  # the share of a feature's earlier slices that pass a test
    gains: Floats = floats("slices")  # of a cut after each slice


class CheckerJob(NamedTuple):
    domain: CellTable
    circuit: Circuit
    forest: TreeTests
    sets: CellSets  # empty unless the trees are bounded by `charges`
    first: Cells  # (boxes, features)
    stop: Cells
    holed: Mask  # (features,): those that a cut leaves holes in
    holes: Holes  # (boxes, features)
    surely: Mask  # (boxes, variants): the variant is somebody throughout the box
    maybe: Mask
    # The results:
    shares: Floats = floats("boxes", 2)  # bounds on the share that has a witness
    # Advice: a feature or -1, and the cell to cut before, or 0 for any. For a holed feature, it is
    # the bits of the cells on one side.
    cuts: Indices = integers("boxes", 2)
    # The workspace:
    slices: Slices = Slices()
    walk: Walk = Walk()
    branches: Branches = Branches()
    units: UnitBounds = UnitBounds()
    digits: Digits = Digits()
    bundles: Bundles = Bundles()
    kinks: Kinks = Kinks()
    trials: Trials = Trials()
    nodes: Nodes = Nodes()
    pools: Pools = Pools()
    branching: BranchingScores = BranchingScores()
    scratch: Floats = floats(4, "slices")
    every: Floats = floats("outcomes", "slices")  # positive only where all variants have it
    some: Floats = floats("outcomes", "slices")  # and where one that is somebody does
    merits: Floats = floats("outcomes")
    may_differ: Mask = floats("units", dtype=bool)  # between variants
