"""Shallow trees evaluated by bit masks (QuickScorer, by Lucchese and others).

A feature's codes fall into *cells*, within which no tree tells them apart. Each cell has a bit for
every leaf, which is set unless a split on that feature leads away from the leaf. So the AND of a
row's cells leaves one bit for each tree. That skips the encoding, however wide. The variants of
an individual share all but the last AND.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import numpy.typing as npt

from butfor._core.errors import UnsupportedError
from butfor._core.graph.encoding import Encoding, encodings, stretches
from butfor._core.graph.graph import Graph, Input, Node, Tensor
from butfor._core.graph.leaves import LANES, SLOTS, add_leaves, aligned
from butfor._core.graph.trees import LEAF, TreeEnsemble
from butfor._core.space.schema import Feature, Floats, Indices, Rows, Schema
from butfor._core.space.variants import Variants

Words = npt.NDArray[np.uint64]

_BITS = 64  # leaves in a word; a larger tree has several, all but one of which end up empty
_MERGED_WORDS = 2**15  # in the table of features that are looked up as one
_LISTED_CODES = 2**21  # of all features together; the cells of others are searched for
# Past these, a walk down the trees is quicker than the masks, or than making them.
_LOOKUPS_FOR_A_LEVEL, _MOST_TESTS, _MOST_WORDS = 32, 2**25, 2**22


@dataclass(frozen=True, eq=False)
class _Axis:
    """The cells of one feature. The last is for a missing value."""

    index: int
    feature: Feature
    starts: Floats  # the first code of each of the others
    masks: Words  # (cells, words)
    listed: Tensor | None  # the cell of each whole number in the feature's range

    def cells(self, codes: Floats) -> Tensor | None:
        """Return None if some code is outside the domain, which the cells do not cover."""
        low, least, gaps = self.feature.low, codes.min(), None
        if np.isnan(least):
            codes = np.where(gaps := np.isnan(codes), low, codes)
            least = codes.min()
        if least < low or codes.max() > self.feature.high:
            return None
        if self.feature.discrete and ((whole := codes.astype(np.intp)) != codes).any():
            return None
        if self.feature.values:
            cells = whole
        elif self.listed is None:
            cells = np.searchsorted(self.starts, codes, side="right") - 1
        else:
            cells = self.listed.take(whole - int(low))
        if gaps is not None:
            cells[gaps] = len(self.starts)
        return cells


@dataclass(frozen=True, eq=False)
class _Layout:
    """One table of masks for a set of variants, and where in it each feature's cells are."""

    table: Words
    merged: list[tuple[int, list[_Axis]]]  # the start of each few features, combined, that stay
    # For each feature that changes, its start and its cell in each kind of variant. That of a
    # linked feature also depends on the row's own cell.
    changed: list[tuple[int, _Axis, Indices]]
    kinds: Indices  # (variants,): those that the trees cannot tell apart are of one kind


@dataclass(frozen=True, eq=False)
class LeafMasks:
    """Gives, bit for bit, what a graph of column-wise steps and then one ensemble gives."""

    axes: list[_Axis]
    terms: tuple[Indices, Indices, Tensor]  # the words, ends and values that `add_leaves` takes
    divisor: int
    after: Graph  # from the ensemble's output to the score
    _layouts: dict[Variants | None, _Layout] = field(default_factory=dict)

    @classmethod
    def of(cls, graph: Graph, schema: Schema) -> "LeafMasks | None":
        """Return None for a graph of another shape, or for trees that are too large to gain."""
        places = [p for p, node in enumerate(graph.nodes) if type(node.operation) is TreeEnsemble]
        if len(places) != 1:
            return None
        node, rest = graph.nodes[place := places[0]], graph.nodes[place + 1 :]
        trees = node.operation
        assert isinstance(trees, TreeEnsemble)
        words = -(-(np.diff(trees.roots) + 1) // (2 * _BITS))
        if words.sum() > trees.depths.sum() or any(min(n.inputs) < place for n in rest):
            return None
        if node.dtype.itemsize < 4 or not (columns := encodings(graph).get(node.inputs[0])):
            return None
        features = {columns[column].feature for column in trees.columns.tolist()}
        if not 0 < words.sum() * len(features) <= _LOOKUPS_FOR_A_LEVEL * trees.depths.sum():
            return None
        first, stop = _leaf_ranges(trees, np.cumsum(words) - words)
        width = LANES * (int(words.sum()) // LANES + 1)  # so that the last word is always empty
        try:
            axes = list(_axes(trees, columns, schema, first, stop, width))
        except UnsupportedError:
            return None
        after = [Node(Input(), (), "input", node.shape, node.dtype)] + [
            Node(n.operation, tuple(i - place for i in n.inputs), n.source, n.shape, n.dtype)
            for n in rest
        ]
        return cls(axes, _terms(trees, words, first, width), trees.divisor, Graph(tuple(after)))

    def totals(self, rows: Rows, variants: Variants | None = None) -> Tensor | None:
        """Return the ensemble's output (rows, variants, outputs), or None outside the domain."""
        layout, cells = self._layout(variants), {}
        for axis in self.axes:
            if (found := axis.cells(np.ascontiguousarray(rows[:, axis.index]))) is None:
                return None
            cells[axis] = found
        shared = np.zeros((len(layout.merged), len(rows)), np.intp)
        for places, (start, axes) in zip(shared, layout.merged, strict=True):
            for axis in axes:
                places *= len(axis.masks)
                places += cells[axis]
            places += start
        own = np.empty((layout.kinds.max() + 1, len(layout.changed), len(rows)), np.intp)
        for lookup, (start, axis, moved) in enumerate(layout.changed):
            own[:, lookup] = (start + moved)[:, cells[axis] if moved.shape[1] > 1 else [0]]
        totals = add_leaves(layout.table, shared, own, *self.terms)[:, layout.kinds]
        return totals if self.divisor == 1 else totals / totals.dtype.type(self.divisor)

    def _layout(self, variants: Variants | None) -> _Layout:
        if layout := self._layouts.get(variants):
            return layout
        changed = [axis for axis in self.axes if variants and axis.index in variants.changed]
        groups: list[tuple[list[_Axis], Words]] = []
        for axis in sorted(self.axes, key=lambda axis: -len(axis.masks)):
            for place, (axes, masks) in enumerate([] if axis in changed else groups):
                if masks.size * len(axis.masks) <= _MERGED_WORDS:
                    both = (masks[:, None] & axis.masks).reshape(-1, masks.shape[1])
                    groups[place] = [*axes, axis], both
                    break
            else:
                groups += [([axis], axis.masks)] * (axis not in changed)
        parts = [~np.zeros_like(self.axes[0].masks[:1]), *(masks for _, masks in groups)]
        parts += [axis.masks for axis in changed]
        starts = iter(np.cumsum([len(part) for part in parts]).tolist())
        moved = [_cells_of(variants, axis) for axis in changed if variants]
        keys = np.hstack([np.zeros((len(variants or [0]), 1), np.intp), *moved])
        _, firsts, kinds = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        layout = _Layout(
            np.concatenate(parts, out=aligned((sum(map(len, parts)), parts[0].shape[1]))),
            [(next(starts), axes) for axes, _ in groups],
            [(next(starts), axis, own[firsts]) for axis, own in zip(changed, moved, strict=True)],
            kinds.ravel(),
        )
        return self._layouts.setdefault(variants, layout)


def _cells_of(variants: Variants, axis: _Axis) -> Indices:
    """Return (variants, 1) for a protected feature, and (variants, cells) for a linked one."""
    if axis.index in variants.links:
        gap = np.full(len(variants), len(axis.starts))
        return np.column_stack([variants.links[axis.index].astype(np.intp), gap])
    cells = axis.cells(variants.combinations[:, variants.protected.index(axis.index)])
    assert cells is not None
    return cells.astype(np.intp)[:, None]


def _terms(
    trees: TreeEnsemble, words: Indices, first: Indices, width: int
) -> tuple[Indices, Indices, Tensor]:
    """List what each output adds up: its base, under the empty word, and then its trees' words."""
    leaves, count, columns = trees.left == LEAF, int(words.sum()), trees.value.shape[1]
    values = np.zeros((count, columns, SLOTS), trees.value.dtype)
    values[first[leaves] // _BITS, :, first[leaves] % _BITS] = trees.value[leaves]
    values = np.vstack([np.repeat(trees.base[:, None], SLOTS, axis=1), values.reshape(-1, SLOTS)])
    own_words = np.append(np.full(len(trees.base), width - 1), np.arange(count).repeat(columns))
    outputs = np.repeat(trees.outputs, words)[:, None] + np.arange(columns)
    outputs = np.append(np.arange(len(trees.base)), outputs)
    order = np.argsort(outputs, kind="stable")
    return own_words[order], np.append(0, np.bincount(outputs).cumsum()), values[order]


def _leaf_ranges(trees: TreeEnsemble, first_words: Indices) -> tuple[Indices, Indices]:
    """Give the leaves their bits from left to right. Return the range of those below each node."""
    levels = [trees.roots[:-1][trees.left[trees.roots[:-1]] != LEAF]]
    while len(children := np.append(trees.left[levels[-1]], trees.left[levels[-1]] + 1)):
        levels.append(children[trees.left[children] != LEAF])
    sizes, first = np.ones(len(trees.left), np.intp), np.zeros(len(trees.left), np.intp)
    for level in reversed(levels):
        sizes[level] = sizes[trees.left[level]] + sizes[trees.left[level] + 1]
    first[trees.roots[:-1]] = first_words * _BITS
    for level in levels:
        left = trees.left[level]
        first[left], first[left + 1] = first[level], first[level] + sizes[left]
    return first, first + sizes


def _axes(
    trees: TreeEnsemble,
    columns: Sequence[Encoding],
    schema: Schema,
    first: Indices,
    stop: Indices,
    words: int,
) -> Iterator[_Axis]:
    splits = np.flatnonzero(trees.left != LEAF)
    splits = splits[np.argsort(trees.feature[splits], kind="stable")]
    by_feature: dict[int, dict[Encoding, Indices]] = {}
    for nodes in np.split(splits, np.flatnonzero(np.diff(trees.feature[splits])) + 1):
        column = columns[trees.feature[nodes[0]]]
        own = by_feature.setdefault(column.feature, {})
        own[column] = np.sort(np.append(own.get(column, nodes[:0]), nodes))
    roots, numbers = trees.roots[:-1], np.arange(words)
    root_of_word = roots[np.searchsorted(first[roots], numbers * _BITS, side="right") - 1]
    leaves = _bits(first[root_of_word], stop[root_of_word], numbers)
    tests = size = codes_listed = 0
    for index, own in by_feature.items():
        feature = schema.features[index]
        starts = stretches(feature, {column: trees.edges(nodes) for column, nodes in own.items()})
        tests += len(starts) * sum(map(len, own.values()))
        size += len(starts) * words
        if tests > _MOST_TESTS or size > _MOST_WORDS:
            raise UnsupportedError("the masks are too large")
        masks = np.tile(leaves, (len(starts) + 1, 1))
        for column, nodes in own.items():
            # One entry for each word that a node's leaves reach into, in the order of the words.
            spans = (stop[nodes] - 1) // _BITS - first[nodes] // _BITS + 1
            node = np.repeat(nodes, spans)
            word = (
                first[node] // _BITS + np.arange(len(node)) - (spans.cumsum() - spans).repeat(spans)
            )
            node, word = node[order := np.argsort(word)], word[order]
            left, right = (_bits(first[c], stop[c], word) for c in trees.left[node] + [[0], [1]])
            distinct, which = np.unique(column(np.append(starts, np.nan)), return_inverse=True)
            kept = np.where(trees.goes_left(node, distinct[:, None]), ~right, ~left)
            touched, places = np.unique(word, return_index=True)
            masks[:, touched] &= np.bitwise_and.reduceat(kept, places, axis=1)[which]
        listed = None
        if feature.discrete and codes_listed + (feature.size or 0) <= _LISTED_CODES:
            lengths = np.diff(np.append(starts - feature.low, feature.size or 0)).astype(np.intp)
            listed = np.arange(len(starts), dtype=np.min_scalar_type(len(starts))).repeat(lengths)
            codes_listed += len(listed)
        yield _Axis(index, feature, starts, masks, listed)


def _bits(first: Indices, stop: Indices, word: Indices) -> Words:
    """Return the part of each range of bits that lies in a word."""
    below = np.array([2**count - 1 for count in range(_BITS + 1)], np.uint64)
    return below.take(stop - word * _BITS, mode="clip") ^ below.take(
        first - word * _BITS, mode="clip"
    )
