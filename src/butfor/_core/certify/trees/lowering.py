"""Restates an ensemble's splits as tests of cells, with the variants as one more axis."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from butfor._core.certify.regions import Regions
from butfor._core.certify.trees.cells import (
    STOP,
    WORD_BITS,
    WORDS,
    Axes,
    Sets,
    TreeCells,
    lay_out,
    pack,
)
from butfor._core.certify.trees.forest import SPLIT, Forest, plant
from butfor._core.certify.trees.head import Scores, in_units, read_head
from butfor._core.errors import UnsupportedError
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.encoding import Encoding, encodings, stretches
from butfor._core.graph.model import GraphModel
from butfor._core.graph.trees import LEAF, TreeEnsemble
from butfor._core.space.boxes import Boxes, after
from butfor._core.space.measure import Measure
from butfor._core.space.schema import Floats, Indices, Mask, Schema
from butfor._core.space.variants import Variants

MAX_LOOSE_CELLS = 4096  # on one axis


@dataclass(frozen=True, eq=False)
class LoweredTrees:
    schema: Schema
    cells: list[TreeCells]
    axes: Axes
    forest: Forest
    scores: Scores
    regions: Sets  # (regions, axes, places)
    kinds: Indices  # (variants,): the cell of each on the last axis


def lower_trees(
    model: GraphModel, variants: Variants, regions: Regions, measure: Measure
) -> LoweredTrees:
    """Restate a model with a tree ensemble on cells, or raise UnsupportedError."""
    graph, prefix = model.graph, encodings(model.graph)
    position, node = next(
        (place, node)
        for place, node in enumerate(graph.nodes)
        if isinstance(node.operation, TreeEnsemble)
    )
    trees = node.operation
    assert isinstance(trees, TreeEnsemble)
    if node.inputs[0] not in prefix:
        mixing = next(other for place, other in enumerate(graph.nodes) if place not in prefix)
        raise UnsupportedError(f"{mixing.source!r} mixes columns before the trees")
    head = read_head(graph, position, model.rule)
    lowering = _Lowering(trees, prefix[node.inputs[0]], variants, regions.boxes)
    kinds = int(lowering.kinds.max()) + 1
    axes = lay_out(lowering.cells, measure.marginals, kinds)
    forest = lowering.forest(axes)
    gap = model.rule.gap if isinstance(model.rule, Tolerance) else -1.0
    scores = in_units(trees, head, forest, gap)
    compared = np.zeros((kinds, len(regions)), bool)
    np.logical_or.at(compared, lowering.kinds, regions.variants.T)
    sets = [own.sets_of(regions.boxes, j, lowering.words) for j, own in enumerate(lowering.cells)]
    sets.append(np.pad(pack(compared.T, lowering.words), ((0, 0), (WORDS, 0))))
    return LoweredTrees(
        model.schema, lowering.cells, axes, forest, scores, np.stack(sets, axis=1), lowering.kinds
    )


@dataclass(frozen=True, eq=False)
class _Column:
    """One input of the ensemble, and the nodes that split on it."""

    encoding: Encoding
    nodes: Indices
    distinct: Indices  # one node for each way of splitting
    which: Indices  # (nodes,): its place in `distinct`


class _Lowering:
    """Makes the cells and the forest. Variants that no tree tells apart become one *kind*."""

    def __init__(
        self, trees: TreeEnsemble, inputs: tuple[Encoding, ...], variants: Variants, regions: Boxes
    ) -> None:
        self._trees, self._variants = trees, variants
        self._columns = _columns_by_feature(trees, inputs)
        self.cells = [self._cells(index, regions) for index in range(len(variants.schema.features))]
        places = [
            np.searchsorted(self.cells[feature].codes, codes, side="right")
            for feature, codes in zip(variants.protected, variants.combinations.T, strict=True)
        ]
        _, self._examples, kinds = np.unique(
            np.column_stack(places), axis=0, return_index=True, return_inverse=True
        )
        self.kinds: Indices = kinds.ravel()  # of each variant
        widest = max(len(self._examples), *(cells.loose for cells in self.cells))
        if widest > MAX_LOOSE_CELLS:
            raise UnsupportedError(
                f"the trees tell apart {widest:,} unordered values or variants, and the limit is "
                f"{MAX_LOOSE_CELLS:,}"
            )
        self.words = math.ceil(widest / WORD_BITS)

    def _cells(self, index: int, regions: Boxes) -> TreeCells:
        feature, columns = self._variants.schema.features[index], self._columns[index]
        edges: dict[Encoding, Floats] = {}
        for column in columns:  # two columns may share an encoding
            earlier = edges.get(column.encoding, np.empty(0))
            edges[column.encoding] = np.union1d(earlier, self._trees.edges(column.distinct))
        some = regions.low[:, index] <= regions.high[:, index]
        ends = np.append(regions.low[some, index], after(feature, regions.high[some, index]))
        starts = np.union1d(stretches(feature, edges), ends[ends <= feature.high])
        in_order = index not in self._variants.links and all(
            _cuts_once(self._trees, column.distinct, column.encoding(starts)) for column in columns
        )
        return TreeCells(feature, starts, in_order)

    def forest(self, axes: Axes) -> Forest:
        trees, variants = self._trees, self._variants
        self._nodes = np.zeros(len(trees.left), SPLIT)
        self._nodes["test"] = LEAF
        self._tests: list[Sets] = [np.empty((0, 1 + WORDS + self.words), np.int64)]
        self._test_count = 0
        for index, columns in list(self._columns.items()):
            for column in columns:
                if index in variants.protected:
                    codes = variants.combinations[self._examples, variants.protected.index(index)]
                    self._on_loose_cells(column, column.nodes, len(self.cells), codes)
                elif index in variants.links:
                    self._on_linked_cells(column, index)
                elif self.cells[index].in_order:
                    self._on_ordered_cells(column, index)
                else:
                    self._on_loose_cells(column, column.nodes, index, self.cells[index].codes)
        tests, renamed = np.unique(np.concatenate(self._tests), axis=0, return_inverse=True)
        nodes, split = self._nodes, self._nodes["test"] != LEAF
        nodes["test"][split] = renamed.ravel()[nodes["test"][split]]
        nodes["axis"][split] = tests[nodes["test"][split], 0]
        # Under a link, a split becomes one test of the value, some of the variant, and itself.
        depth = int(trees.depths.max()) * (1 + len(self._examples) if variants.links else 1)
        return plant(nodes, trees.roots[:-1], tests, axes, depth)

    def _goes_left(self, column: _Column, codes: Floats) -> Mask:
        return self._trees.goes_left(column.distinct[:, None], column.encoding(codes)[None])

    def _on_ordered_cells(self, column: _Column, axis: int) -> None:
        cells = self.cells[axis]
        values = column.encoding(cells.starts).astype(np.float64)
        falls = _direction(values) < 0
        lefts = np.searchsorted(np.sort(values), self._trees.threshold[column.distinct], "right")
        loose = self._goes_left(column, cells.codes[cells.ordered :]) ^ falls
        tests = self._add_tests(axis, loose, len(values) - lefts if falls else lefts)
        left = self._trees.left[column.nodes]
        self._set(column.nodes, tests[column.which], left + falls, left + (not falls))

    def _on_loose_cells(self, column: _Column, places: Indices, axis: int, codes: Floats) -> None:
        lefts = self._goes_left(column, codes)
        swapped = 2 * lefts.sum(axis=1) > len(codes)  # the smaller side is quicker to weigh
        tests = self._add_tests(axis, lefts ^ swapped[:, None])
        left, swapped = self._trees.left[column.nodes], swapped[column.which]
        self._set(places, tests[column.which], left + swapped, left + ~swapped)

    def _on_linked_cells(self, column: _Column, axis: int) -> None:
        """Ask first whether the link moves the value, and then which variant it is."""
        codes = self.cells[axis].codes
        tables, groups = np.unique(
            self._variants.links[axis][self._examples], axis=0, return_inverse=True
        )
        tables = np.column_stack([tables, np.tile(codes[tables.shape[1] :], (len(tables), 1))])
        unchanged = self._more_nodes(len(column.nodes))
        self._on_loose_cells(column, unchanged, axis, tables[0])
        changed = unchanged
        for group in range(1, len(tables)):
            own, chooser = (self._more_nodes(len(column.nodes)) for _ in range(2))
            self._on_loose_cells(column, own, axis, tables[group])
            in_group = self._add_tests(len(self.cells), groups.reshape(1, -1) == group)
            self._set(chooser, in_group, own, changed)
            changed = chooser
        moved = (np.nan_to_num(tables) != np.nan_to_num(tables[0])).any(axis=0, keepdims=True)
        self._set(column.nodes, self._add_tests(axis, moved), changed, unchanged)
        lefts = np.array([self._goes_left(column, table) for table in tables])
        alike = (lefts == lefts[0]).all(axis=(0, 2))[column.which]
        self._nodes[column.nodes[alike]] = self._nodes[unchanged[alike]]

    def _add_tests(self, axis: int, loose: Mask, stops: Indices | int = 0) -> Indices:
        tests = np.zeros((len(loose), 1 + WORDS + self.words), np.int64)  # the axis, then a set
        tests[:, 0], tests[:, 1 + STOP] = axis, stops
        tests[:, 1 + WORDS :] = pack(loose, self.words)
        self._tests.append(tests)
        self._test_count += len(tests)
        return np.arange(self._test_count - len(tests), self._test_count)

    def _more_nodes(self, count: int) -> Indices:
        self._nodes = np.concatenate([self._nodes, np.zeros(count, SPLIT)])
        return np.arange(len(self._nodes) - count, len(self._nodes))

    def _set(self, places: Indices, tests: Indices, inside: Indices, out: Indices) -> None:
        for field, entries in (("test", tests), ("inside", inside), ("out", out)):
            self._nodes[field][places] = entries


def _columns_by_feature(
    trees: TreeEnsemble, inputs: tuple[Encoding, ...]
) -> dict[int, list[_Column]]:
    splits = np.flatnonzero(trees.left != LEAF)
    splits = splits[np.argsort(trees.feature[splits], kind="stable")]
    ends = np.searchsorted(trees.feature[splits], trees.columns, side="right")
    categorical, columns = trees.categorical, defaultdict(list)
    for column, nodes in zip(trees.columns, np.split(splits, ends), strict=False):
        _, way = np.unique(trees.threshold[nodes], return_inverse=True)
        way = 4 * way + 2 * trees.zero_missing[nodes] + trees.missing_left[nodes]
        way = np.where(categorical[nodes], -1 - nodes, way)
        _, first, which = np.unique(way, return_index=True, return_inverse=True)
        columns[inputs[column].feature].append(_Column(inputs[column], nodes, nodes[first], which))
    return columns


def _cuts_once(trees: TreeEnsemble, nodes: Indices, values: Floats) -> bool:
    """Tell whether a column's values are in order, and thresholds alone decide their way."""
    listed = trees.set_starts[nodes + 1] > trees.set_starts[nodes]
    zeros = trees.zero_missing[nodes].any() and (np.abs(values.astype(float)) <= trees.zero).any()
    return not (listed.any() or zeros) and _direction(values) != 0


def _direction(values: Floats) -> int:
    """Return 1 if values never fall, else -1 if they never rise, else 0, as with any NaN."""
    if np.isnan(values).any():
        return 0
    return 1 if (values[:-1] <= values[1:]).all() else -int((values[:-1] >= values[1:]).all())
