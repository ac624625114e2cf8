"""Rewrites trees that ask about crossed columns as trees that ask about one column at a time.

Every prover takes those. A tree then first finds out how all its crossed splits come out, and a
copy of its other splits follows for each way.
"""

import math
from collections.abc import Sequence

import numpy as np

from butfor._core.graph.crossing import Cross
from butfor._core.graph.graph import Tensor
from butfor._core.graph.trees import Tree
from butfor._core.space.schema import Indices

# Of all trees together. Past these, unfolding takes seconds, and the result is slow to bound.
_MOST_CELLS, _MOST_NODES = 2**21, 2**19


def unfolded(trees: Sequence[Tree], cross: Cross, width: int) -> list[Tree] | None:
    """Return None if they would be too large. Columns from `width` on are the crossed ones."""
    sizes = {
        axis: size
        for axes, table in zip(cross.axes, cross.tables, strict=True)
        for axis, size in zip(axes, table.shape, strict=True)
    }
    read = [
        sorted(
            {a for c in np.unique(t.feature).tolist() if c >= width for a in cross.axes[c - width]}
        )
        for t in trees
    ]
    if sum(math.prod(map(sizes.__getitem__, axes)) for axes in read) > _MOST_CELLS:
        return None
    done, nodes = [], 0
    for tree, axes in zip(trees, read, strict=True):
        if axes:
            shape = {axis: sizes[axis] for axis in sorted(axes, key=sizes.__getitem__)}
            own = _unfold(tree, cross, width, shape)
            if own is None or (nodes := nodes + _reachable(own)) > _MOST_NODES:
                return None
            tree = own
        done.append(tree)
    return done


def _reachable(tree: Tree) -> int:
    left, right = np.asarray(tree.left), np.asarray(tree.right)
    count, level = 1, np.zeros(1, np.intp)
    while len(level := level[left[level] >= 0]):
        count, level = count + 2 * len(level), np.append(left[level], right[level])
    return count


def _unfold(tree: Tree, cross: Cross, width: int, shape: dict[int, int]) -> Tree | None:
    """`shape` gives the size of each axis that the tree's crossed columns have."""
    feature, left, right = (np.asarray(own) for own in (tree.feature, tree.left, tree.right))
    crossed = np.flatnonzero(feature >= width)
    asked = np.column_stack([feature[crossed], np.asarray(tree.threshold)[crossed]])
    tests, test_of = np.unique(asked, axis=0, return_inverse=True)
    grid = dict(zip(shape, np.indices(tuple(shape.values()), sparse=True), strict=True))
    passes = [
        cross.tables[at][tuple(grid[axis] for axis in cross.axes[at])] > border
        for at, border in zip((tests[:, 0] - width).astype(int), tests[:, 1], strict=True)
    ]
    cells = np.stack(np.broadcast_arrays(*passes), axis=-1).reshape(-1, len(tests))
    packed = np.packbits(cells, axis=1)
    _, firsts, ways = np.unique(packed.view(f"V{packed.shape[1]}"), True, True)
    top = _Top(ways.reshape(tuple(shape.values())), list(shape))
    ends = np.flatnonzero(np.array(top.left) < 0)
    if len(ends) * len(left) > _MOST_NODES:
        return None

    # In each copy, a crossed node stands for the node to which it leads, and so on.
    target = np.tile(np.arange(len(left)), (len(ends), 1))
    goes_right = cells[firsts[np.array(top.way)[ends]]][:, test_of.ravel()]
    target[:, crossed] = np.where(goes_right, right[crossed], left[crossed])
    while ((further := np.take_along_axis(target, target, axis=1)) != target).any():
        target = further
    target += len(top.left) + len(left) * np.arange(len(ends))[:, None]
    above = np.arange(len(top.left))
    above[ends] = target[:, 0]

    def children(tops: Indices, own: Indices) -> Indices:
        copies = np.where(own < 0, -1, target[:, own]).ravel()
        return np.append(np.where(np.array(top.left) < 0, -1, above[tops]), copies)

    def copied(own: object, tops: Sequence[int] | None = None) -> Tensor:
        entries = np.asarray(own)
        first = entries[np.zeros(len(above), np.intp)] if tops is None else tops
        return np.concatenate([first, *[entries] * len(ends)])

    return Tree(
        left=children(np.array(top.left), left),
        right=children(np.array(top.left) + 1, right),
        feature=copied(feature, top.axis),
        threshold=copied(tree.threshold),
        value=copied(tree.value),
        missing_left=copied(tree.missing_left),
        categories=top.sets,
    )


class _Top:
    """A tree that finds the entry of a table. A node's right child comes after its left."""

    def __init__(self, table: Indices, axes: list[int]) -> None:
        self.left: list[int] = []
        self.axis: list[int] = []
        self.way: list[int] = []  # at a leaf, the entry
        self.sets: dict[int, list[int]] = {}
        # What is left of the table at each node: a slice for each group of its first axis's codes.
        waiting = [(_groups(table), axes)]
        for node, (groups, left_over) in enumerate(waiting):  # which grows meanwhile
            while len(groups) == 1 and left_over[1:]:
                groups, left_over = _groups(groups[0][0]), left_over[1:]
            ends = len(groups) == 1 and node > 0  # the root must split, to keep its place
            self.left.append(-1 if ends else len(waiting))
            self.axis.append(left_over[0])
            self.way.append(int(groups[0][0]) if ends else 0)
            if not ends:
                half = (len(groups) + 1) // 2
                self.sets[node] = [code for _, codes in groups[:half] for code in codes]
                waiting += [(groups[:half], left_over), (groups[half:] or groups, left_over)]


def _groups(table: Indices) -> list[tuple[Indices, list[int]]]:
    """Return each distinct slice along the first axis, with the codes that have it."""
    found: dict[bytes, tuple[Indices, list[int]]] = {}
    for code, part in enumerate(table):
        found.setdefault(part.tobytes(), (part, []))[1].append(code)
    return [found[key] for key in sorted(found)]
