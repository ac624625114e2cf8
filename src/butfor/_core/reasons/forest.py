"""A tree ensemble's margin as splits on the raw features' cells.

A *cell* is a stretch of a feature's range within which no split tells values apart. A split is
held as the cells at which its direction *turns*, so one form serves numbers and categories.
"""

from dataclasses import dataclass

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.graph.encoding import Encoding, stretches
from butfor._core.graph.graph import Tensor
from butfor._core.graph.trees import LEAF, TreeEnsemble
from butfor._core.reasons.margin import Core
from butfor._core.space.boxes import last_codes
from butfor._core.space.schema import Floats, Indices, Mask, Rows, Schema

MISSING = -1  # in place of a cell
_NO_TURN = np.iinfo(np.intp).max  # ends each node's turns
_NODE = np.dtype(
    (
        np.record,
        [
            ("value", "f8"),
            ("left", "i4"),  # LEAF at a leaf; the right child comes next
            ("feature", "i4"),
            ("first_turn", "i8"),  # its place in `turns`
            ("next_root", "i4"),  # at a root: where the next tree starts
            ("first_right", "u2"),  # 1 if the first cell goes right
            ("missing_right", "u2"),
        ],
    )
)


@dataclass(frozen=True, eq=False)
class Forest:
    """The margin is `base` plus each tree's leaf, give or take `error`."""

    roots: Indices  # (trees,)
    nodes: Tensor
    turns: Indices
    base: float
    error: float
    depth: int
    firsts: tuple[Floats, ...]  # for each feature, the first code of each cell
    lasts: tuple[Floats, ...]

    @classmethod
    def of(cls, core: Core | None, schema: Schema) -> "Forest | None":
        if core is None or not isinstance(trees := core.step, TreeEnsemble):
            return None
        splits = np.flatnonzero(trees.left != LEAF)
        by_column = {c: splits[trees.feature[splits] == c] for c in trees.columns.tolist()}
        edges: list[dict[Encoding, Floats]] = [{} for _ in schema.features]
        for column, nodes in by_column.items():
            own, encoding = edges[core.columns[column].feature], core.columns[column]
            own[encoding] = np.union1d(own.get(encoding, []), trees.edges(nodes))
        try:
            firsts = tuple(map(stretches, schema.features, edges))
        except UnsupportedError:
            return None
        packed = np.zeros(len(trees.left), _NODE)
        turns = [np.column_stack([splits, np.full(len(splits), _NO_TURN)])]
        for column, nodes in by_column.items():
            encoding = core.columns[column]
            values = encoding(firsts[encoding.feature]).astype(np.float64)
            packed["feature"][nodes] = encoding.feature
            packed["first_right"][nodes] = ~trees.goes_left(nodes, values[:1])
            packed["missing_right"][nodes] = ~trees.goes_left(nodes, encoding(np.array([np.nan])))
            turns.append(_turns(trees, nodes, values))
        nodes, cells = np.concatenate(turns).T
        order = np.lexsort((cells, nodes))
        packed["first_turn"] = np.searchsorted(nodes[order], np.arange(len(packed)))
        packed["left"], packed["next_root"][trees.roots[:-1]] = trees.left, trees.roots[1:]
        weights = core.weights / trees.divisor
        outputs = np.repeat(trees.outputs, np.diff(trees.roots))
        weighted = trees.value * weights[outputs[:, None] + np.arange(trees.value.shape[1])]
        largest = np.maximum.reduceat(np.abs(weighted).sum(axis=1), trees.roots[:-1]).sum()
        size = largest + np.abs(trees.base) @ np.abs(weights) + abs(core.offset)
        packed["value"] = weighted.sum(axis=1)
        return cls(
            roots=trees.roots[:-1],
            nodes=packed,
            turns=cells[order],
            base=float(trees.base @ weights + core.offset),
            error=core.rounding_error(len(trees.depths), float(size)),
            depth=int(trees.depths.max()),
            firsts=firsts,
            lasts=tuple(map(last_codes, schema.features, firsts)),
        )

    def cells(self, rows: Rows) -> Indices:
        pairs = zip(self.firsts, rows.T, strict=True)
        found = np.column_stack([np.searchsorted(own, codes, "right") - 1 for own, codes in pairs])
        return np.where(np.isnan(rows), MISSING, found)

    def sides(self, node: int) -> Mask:
        """Tell for each cell of a node's feature, and last for missing, whether it goes left."""
        own = self.nodes[node]
        count = len(self.firsts[own.feature])
        turns, turned = self.turns[own.first_turn :][:count], np.zeros(count + 1, bool)
        turned[turns[: turns.argmax()]] = True
        sides: Mask = np.logical_xor.accumulate(turned) == own.first_right
        sides[MISSING] = not own.missing_right
        return sides


def _turns(trees: TreeEnsemble, nodes: Indices, values: Floats) -> Indices:
    """Return pairs of a node and a cell that goes the other way than the cell before."""
    special = trees.categorical[nodes].any() or trees.zero_missing[nodes].any()
    if not special and (values[1:] >= values[:-1]).all() and not np.isnan(values[0]):
        cells = np.searchsorted(values, trees.threshold[nodes], "right")
        return np.column_stack([nodes, cells])[(cells > 0) & (cells < len(values))]
    found = []
    for part in np.array_split(nodes, 1 + len(nodes) * len(values) // 2**20):
        places, cells = np.nonzero(np.diff(trees.goes_left(part[:, None], values), axis=1))
        found.append(np.column_stack([part[places], cells + 1]))
    return np.concatenate(found)
