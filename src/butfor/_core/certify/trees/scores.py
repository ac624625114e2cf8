"""The head's scores at each leaf, as whole numbers, so that the bounder's own sums are exact."""

import math
from typing import NamedTuple

import numpy as np

from butfor._core.certify.trees.forest import Forest, greatest_below
from butfor._core.certify.trees.head import Head
from butfor._core.errors import UnsupportedError
from butfor._core.graph.trees import LEAF, TreeEnsemble
from butfor._core.space.schema import Floats, Mask


class Scores(NamedTuple):
    """The head's scores, counted in whole `unit`s."""

    floors: Floats  # (scores, nodes, 2): the least leaf under a node, and minus the greatest
    used: Mask  # (trees, scores): whether the tree adds to the score
    offsets: Floats  # (scores,)
    error: float
    unit: float
    gap: float  # the tolerance; negative for classes
    curve: int
    curve_error: float


def in_units(trees: TreeEnsemble, head: Head, forest: Forest, gap: float) -> Scores:
    values = np.zeros((len(head.offsets), len(forest.nodes)))
    outputs = trees.outputs.repeat(np.diff(trees.roots))
    for column, leaves in enumerate(trees.value.T):
        values[:, : len(leaves)] += head.weights[outputs + column].T * leaves
    largest = np.maximum.reduceat(np.abs(values), forest.roots, axis=1)
    # No step is over 4 times its tree's largest leaf. It is added once for each test on its way,
    # and at most 8 sums of steps are ever joined. So all stays under 2**53 units.
    additions = forest.capacity * (int(trees.depths.max()) + 2) * 3
    reach = 32 * (additions * largest.max(axis=0).sum() + np.abs(head.offsets).max() + head.error)
    if not reach < 1e300:
        raise UnsupportedError("the trees' leaves are too large")
    unit = 2.0 ** math.ceil(math.log2(max(reach, 1e-250)) - 53)
    # Each leaf and offset moves by at most half a unit, in each of the two scores compared.
    error = math.ceil(head.error / unit) + len(forest.roots) + 2.0
    values, offsets, used = np.rint(values / unit), np.rint(head.offsets / unit), largest.T > 0
    if gap >= 0:
        # The score twice: for the differences between variants, and for its place on the curve.
        values, offsets = values.repeat(2, axis=0), np.array([0.0, offsets[0]])
        used = used & [True, bool(head.curve)]
    leaves = forest.nodes["test"][:, None] == LEAF
    floors = np.zeros((*values.shape, 2))
    for score in np.flatnonzero(used.any(axis=0)):
        negated = np.where(leaves, values[score, :, None] * [-1, 1], -np.inf)
        floors[score] = -greatest_below(forest.nodes, forest.roots, negated)
    used = np.ascontiguousarray(used)
    return Scores(floors, used, offsets, error, unit, float(gap), int(head.curve), head.curve_error)
