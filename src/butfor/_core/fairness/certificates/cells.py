"""Chooses the grid of a certificate. A poor choice makes its bounds wide, and never wrong."""

from collections import defaultdict

import numpy as np

from butfor._core.certify.regions import Regions
from butfor._core.graph.encoding import Encoding, encodings, stretches
from butfor._core.graph.graph import Graph
from butfor._core.graph.trees import LEAF, TreeEnsemble, below
from butfor._core.space.measure import Measure
from butfor._core.space.schema import Feature, Floats
from butfor._core.space.variants import Variants

_CELLS = 1024  # of a number, for each reason to cut it
_FEW_FEATURES = 64  # with no more, a number that a network reads can afford eight times the cells
_TO_BE_EXACT = 4  # an integer may have so many times more, if each is then a single value


def constraint_edges(variants: Variants) -> list[Floats]:
    """Return, for each feature, codes at which a constraint's answer may change."""
    boxes = Regions.of(variants, Measure.uniform(variants.schema)).boxes
    edges = []
    for index, feature in enumerate(variants.schema.features):
        high = boxes.high[:, index]
        after = high + 1 if feature.discrete else np.nextafter(high, np.inf)
        codes = np.unique([boxes.low[:, index], after])
        edges.append(_thinned(codes[(feature.low < codes) & (codes <= feature.high)]))
    return edges


def choose_starts(graph: Graph, variants: Variants, edges: list[Floats]) -> list[Floats]:
    """Return the first code of each cell of each feature."""
    prefix = encodings(graph)
    tested: dict[int, dict[Encoding, Floats]] = defaultdict(dict)
    read: dict[int, dict[Encoding, Floats]] = defaultdict(dict)
    for position, node in enumerate(graph.nodes):
        if isinstance(trees := node.operation, TreeEnsemble) and node.inputs[0] in prefix:
            for place in trees.columns:
                column = prefix[node.inputs[0]][place]
                tested[column.feature][column] = _thresholds(trees, place)
        elif position not in prefix or node is graph.output:
            for given in (position,) if position in prefix else node.inputs:
                for column in prefix.get(given, ()):
                    read[column.feature][column] = np.empty(0)
    starts = []
    cells = _CELLS * (8 if len(variants.schema.features) <= _FEW_FEATURES else 1)
    for index, feature in enumerate(variants.schema.features):
        columns = {**read[index], **tested[index]}
        looked_up = {column: own for column, own in columns.items() if not column.monotone}
        even = _even(feature, cells) if read[index] or index in variants.protected else np.empty(0)
        parts = stretches(feature, looked_up), _thinned(stretches(feature, tested[index]))
        starts.append(np.unique(np.concatenate([*parts, even, edges[index]])))
    return starts


def _thresholds(trees: TreeEnsemble, column: int) -> Floats:
    nodes = (trees.left != LEAF) & (trees.feature == column)
    codes = 8 * int(np.diff(trees.set_starts)[nodes].max())
    around_zero = [below(-trees.zero), trees.zero] if trees.zero_missing[nodes].any() else []
    between_codes = [-1.0, *below(np.arange(1, min(codes, _CELLS) + 1))] if codes else []
    return np.unique(np.concatenate([trees.threshold[nodes], around_zero, between_codes]))


def _even(feature: Feature, cells: int) -> Floats:
    """Return the starts of cells of one width. The last of an integer's may be narrower."""
    if feature.discrete and (size := feature.size):
        step = 1 if size <= _TO_BE_EXACT * cells else -(-size // cells)
        return np.arange(feature.low, feature.high + 1, step)
    return np.linspace(feature.low, feature.high, cells, endpoint=False)


def _thinned(codes: Floats) -> Floats:
    return codes[:: 1 + len(codes) // _CELLS]
