"""New leaves or weights for a model that was read, as each format's writer takes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import numpy.typing as npt

from butfor._core.graph.trees import LEAF, tree_levels
from butfor._core.space.schema import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class NewTree:
    """What is left of a tree, level by level. A right child comes directly after its left."""

    nodes: Indices  # each node's number in the library's own tree
    left: Indices  # LEAF at a leaf
    value: Floats  # at the leaves, as the reader's graph has them

    @property
    def split(self) -> Mask:
        return np.asarray(self.left != LEAF)

    @property
    def right(self) -> Indices:
        return np.where(self.split, self.left + 1, LEAF)

    @cached_property
    def levels(self) -> list[Indices]:
        return tree_levels(self.left, self.right)

    def summed(self, at_leaves: npt.ArrayLike) -> Floats:
        """Give each split the sum of its leaves. Shapley values rely on counts that add up."""
        sums = np.array(at_leaves, np.float64)
        for level in reversed(self.levels):
            splits = level[self.left[level] != LEAF]
            sums[splits] = sums[self.left[splits]] + sums[self.left[splits] + 1]
        return sums

    def means(self, weights: npt.ArrayLike) -> Floats:
        """Return the values, and at each split the weighted mean of its leaves."""
        positive = np.maximum(np.asarray(weights, np.float64), 1e-12)
        means = self.summed(positive * self.value) / self.summed(positive)
        return np.where(self.split, means, self.value)


@dataclass(frozen=True, eq=False)
class TreeEdit:
    """An entry for each node of one tree, in the order that `TreeEnsemble` gives them."""

    stand_in: Indices  # the node itself or, for a split that is removed, the one in its place
    value: Floats

    def applied(
        self, left: npt.ArrayLike, right: npt.ArrayLike, swapped: npt.ArrayLike = False
    ) -> NewTree:
        """Edit a tree in its library's numbering. The reader `swapped` some nodes' children."""
        left, right = np.asarray(left, np.intp), np.asarray(right, np.intp)
        as_read = np.where(swapped, right, left), np.where(swapped, left, right)
        order = np.concatenate(tree_levels(*as_read))
        stand_in, value = np.full(len(left), LEAF), np.zeros(len(left))
        stand_in[order], value[order] = order[self.stand_in], self.value
        levels = [stand_in[:1]]
        while (splits := levels[-1][left[levels[-1]] >= 0]).size:
            levels.append(stand_in[np.column_stack([left[splits], right[splits]]).ravel()])
        nodes = np.concatenate(levels)
        split = left[nodes] >= 0
        return NewTree(nodes, np.where(split, 2 * np.cumsum(split) - 1, LEAF), value[nodes])


@dataclass(frozen=True, eq=False)
class LinearEdit:
    weights: Floats
    bias_change: float


# Of trees, an edit for each that predicts. Those past the best round are left out of the file.
Edit = Sequence[TreeEdit] | LinearEdit
