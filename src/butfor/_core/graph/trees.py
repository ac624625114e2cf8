"""A tree ensemble as one operation, in the one form to which every library's trees convert."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import numpy.typing as npt

from butfor._core.errors import InputError
from butfor._core.graph.graph import Operation, Tensor
from butfor._core.space.schema import Floats, Indices, Mask

MAX_CATEGORY = 2**24  # the greatest code in a categorical split
LEAF = -1

_NODE = np.dtype((np.record, [("threshold", "f8"), ("seen", "u4"), ("right", "u4")]))


@dataclass(frozen=True, eq=False, kw_only=True)
class Tree:
    """One tree, as a loader describes it: an entry for each node, with the root first.

    A row goes left where `x[feature] <= threshold`, compared in float64. At a node in `categories`
    it goes left where the whole part of `x[feature]` is in that set. A missing value follows
    `missing_left`. To express another rule, swap the children, or see `below`.
    """

    left: npt.ArrayLike  # negative at a leaf
    right: npt.ArrayLike
    feature: npt.ArrayLike
    threshold: npt.ArrayLike
    value: npt.ArrayLike  # (nodes,) or (nodes, width); read at leaves only
    missing_left: npt.ArrayLike = False  # one for all nodes, or one for each
    zero_missing: npt.ArrayLike = False  # likewise: whether zero counts as missing
    categories: Mapping[int, Collection[int]] = field(default_factory=dict)
    output: int = 0  # the first of the `width` outputs that it adds to


def below(thresholds: npt.ArrayLike) -> Floats:
    """Return thresholds t' for which `x <= t'` is `x < t`, whatever the precision of x."""
    return np.nextafter(np.asarray(thresholds, np.float64), -np.inf)


@dataclass(frozen=True, eq=False, kw_only=True)
class TreeEnsemble(Operation):
    """(base + the leaf of each tree, in order) / divisor, all in the precision of `value`.

    Make one with `of`. Each tree's nodes lie together, level by level, and the right child of a
    node comes directly after its left.
    """

    roots: Indices  # (trees + 1,): the last is the count of nodes
    depths: Indices  # (trees,)
    outputs: Indices  # (trees,)
    left: Indices  # (nodes,); LEAF at a leaf
    feature: Indices
    threshold: Floats
    missing_left: Mask
    zero_missing: Mask
    set_starts: Indices  # (nodes + 1,): each node's stretch of `sets`, empty unless categorical
    sets: npt.NDArray[np.uint8]  # one bit for each code
    value: Tensor  # (nodes, width)
    base: Tensor  # (outputs,)
    divisor: int
    zero: float
    # Where a loader rewrote the trees: those of the file, and the step that makes their columns.
    stored: tuple[Operation, Sequence[Tree]] | None = None

    @classmethod
    def of(
        cls,
        trees: Sequence[Tree],
        base: npt.ArrayLike = 0.0,
        *,
        dtype: npt.DTypeLike = np.float64,
        divisor: int = 1,
        zero: float = 0.0,
    ) -> "TreeEnsemble":
        """Check and flatten trees, or raise InputError.

        `base` is one number, or one for each output. `divisor` makes the sum a mean. Where zero
        counts as missing, so does any number within `zero` of it. A library that rounds its input
        needs a Cast before this step, and one that adds its base last needs an Arithmetic after.
        """
        flat = [_flatten(tree, number) for number, tree in enumerate(trees)]
        flat = flat or [_flatten(Tree(left=[-1], right=[-1], feature=0, threshold=0, value=[0]), 0)]
        roots = np.cumsum([0, *(len(tree.left) for tree in flat)])
        outputs = np.array([tree.output for tree in trees] or [0], np.intp)
        widths = {tree.value.shape[1] for tree in flat}
        start = np.asarray(base, dtype).ravel()
        count = max(outputs.max() + max(widths), len(start))
        if len(widths) > 1 or outputs.min() < 0 or len(start) not in (1, count):
            raise InputError("The trees and their base score disagree on the number of outputs.")

        def joined(name: str) -> Tensor:
            return np.concatenate([getattr(tree, name) for tree in flat])

        left = joined("left")
        return cls(
            roots=roots,
            depths=np.array([tree.depth for tree in flat]),
            outputs=outputs,
            left=np.where(left == LEAF, LEAF, left + np.repeat(roots[:-1], np.diff(roots))),
            feature=joined("feature"),
            threshold=joined("threshold"),
            missing_left=joined("missing_left"),
            zero_missing=joined("zero_missing"),
            set_starts=np.concatenate([[0], np.cumsum(joined("set_sizes"))]),
            sets=joined("sets"),
            value=joined("value").astype(dtype),
            base=np.resize(start, count),
            divisor=divisor,
            zero=zero,
        )

    @cached_property
    def columns(self) -> Indices:
        """The input columns that some node splits on."""
        return np.unique(self.feature[self.left != LEAF])

    @property
    def categorical(self) -> Mask:
        return np.diff(self.set_starts) > 0

    def goes_left(self, nodes: Indices, x: Tensor) -> Mask:
        """Tell, with broadcasting, whether each value of a node's own column goes left there."""
        x = np.asarray(x, np.float64)
        left = x <= self.threshold[nodes]
        if len(self.sets):
            start = self.set_starts[nodes]
            size = self.set_starts[nodes + 1] - start
            listed = (x > -1) & (x < 8 * size)
            code = np.where(listed, x, 0).astype(np.intp)
            bit = self.sets.take(start + code // 8, mode="clip") >> code % 8 & 1
            left = left | (listed & (size > 0) & (bit == 1))
        missing = np.isnan(x) | (self.zero_missing[nodes] & (np.abs(x) <= self.zero))
        return np.where(missing, self.missing_left[nodes], left)

    def edges(self, nodes: Indices) -> Floats:
        """Return the values of a column after which one of its nodes may go the other way."""
        edges = [self.threshold[nodes]]
        if self.zero_missing[nodes].any():
            edges.append(np.array([below(-self.zero), self.zero]))
        if longest := int((self.set_starts[nodes + 1] - self.set_starts[nodes]).max()):
            edges += [np.array([-1.0]), below(np.arange(1, 8 * longest + 1))]
        return np.unique(np.concatenate(edges))

    def probe(self, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        if x.ndim != 2 or self.columns.max(initial=-1) >= x.shape[1]:
            raise IndexError("a tree splits on a column that is not there")
        return np.tile(self.base, (len(x), 1))

    def apply(self, *inputs: Tensor) -> Tensor:
        from butfor._core.graph.walk import add_leaves

        totals = self.probe(*inputs)
        add_leaves(
            np.ascontiguousarray(inputs[0], np.float64), *self._layout, self.zero, self.set_starts,
            self.sets, self.roots, self.depths, self.outputs, self.value, totals,
        )  # fmt: skip
        return totals if self.divisor == 1 else totals / totals.dtype.type(self.divisor)

    @cached_property
    def _layout(self) -> tuple[Indices, Tensor]:
        """Return the views and nodes that `add_leaves` reads.

        A *view* is a column with its missing values replaced, so that a plain comparison sends
        them the right way: 4 * column + 2 * (zero is missing) + (missing goes left). A leaf leads
        to itself, since nothing is at or below its threshold of NaN.
        """
        split = self.left != LEAF
        key = 4 * self.feature + 2 * self.zero_missing + self.missing_left
        views = np.unique(key[split])
        nodes = np.zeros(len(key), _NODE)
        nodes["threshold"] = np.where(split, self.threshold, np.nan)
        nodes["seen"][split] = np.searchsorted(views, key[split])
        nodes["right"] = np.where(split, self.left + 1, np.arange(len(key)))
        return views, nodes


@dataclass(frozen=True, eq=False)
class _Flat:
    """One tree, laid out as in TreeEnsemble."""

    depth: int
    left: Indices
    feature: Indices
    threshold: Floats
    missing_left: Mask
    zero_missing: Mask
    set_sizes: Indices
    sets: npt.NDArray[np.uint8]
    value: Floats


def _flatten(tree: Tree, number: int) -> _Flat:
    try:
        left, right = np.asarray(tree.left, np.intp), np.asarray(tree.right, np.intp)
        levels = tree_levels(left, right)
        order = np.concatenate(levels)
        split = left[order] >= 0

        def at_splits(entries: npt.ArrayLike, dtype: type) -> Tensor:
            return np.where(split, np.broadcast_to(entries, left.shape)[order], 0).astype(dtype)

        feature = at_splits(tree.feature, np.intp)
        if feature.min() < 0:
            raise ValueError("a split has no feature")
        places = np.flatnonzero(split & np.isin(order, list(tree.categories)))
        sets = [_bits(tree.categories[node]) for node in order[places].tolist()]
        set_sizes = np.zeros(len(order), np.intp)
        set_sizes[places] = [len(bits) for bits in sets]
        value = np.asarray(tree.value, np.float64).reshape(len(left), -1)[order]
        return _Flat(
            depth=len(levels) - 1,
            left=np.where(split, 2 * np.cumsum(split) - 1, LEAF),
            feature=feature,
            threshold=_comparable(at_splits(tree.threshold, float), set_sizes > 0),
            missing_left=at_splits(tree.missing_left, bool),
            zero_missing=at_splits(tree.zero_missing, bool),
            set_sizes=set_sizes,
            sets=np.concatenate([np.empty(0, np.uint8), *sets]),
            value=np.where(split[:, None], 0.0, value),
        )
    except (ValueError, IndexError, TypeError, OverflowError) as error:
        raise InputError(f"Tree {number} is damaged: {error}.") from error


def tree_levels(left: Indices, right: Indices) -> list[Indices]:
    """Return the nodes that the root leads to, level by level, with siblings side by side."""
    levels, seen = [np.zeros(1, np.intp)], 1
    while (parents := levels[-1][left[levels[-1]] >= 0]).size:
        levels.append(np.column_stack([left[parents], right[parents]]).ravel())
        seen += len(levels[-1])
        if seen > len(left) or levels[-1].min() < 0:
            raise ValueError("its nodes do not form a tree")
    return levels


def _comparable(threshold: Floats, categorical: Mask) -> Floats:
    if np.isnan(threshold[~categorical]).any():
        raise ValueError("a threshold is NaN")
    return np.where(categorical, -np.inf, threshold)  # only a missing value, as -inf, passes this


def _bits(codes: Collection[int]) -> npt.NDArray[np.uint8]:
    listed = np.fromiter(codes, np.intp)
    if not 0 <= listed.min(initial=0) <= listed.max(initial=0) <= MAX_CATEGORY:
        raise ValueError(f"a category's code is outside 0 to {MAX_CATEGORY:,}")
    return np.packbits(np.bincount(listed, minlength=1) > 0, bitorder="little")
