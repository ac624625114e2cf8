"""Evaluates a dense layer on a very wide one-hot encoding without making its columns.

What a category adds to each unit is worked out once for each of its values. That is the layer's
own sum in another order, for which every bound allows.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from butfor._core.graph.columnwise import Lookup
from butfor._core.graph.dense import Dense
from butfor._core.graph.encoding import Encoding, encodings
from butfor._core.graph.graph import Builder, Graph, Operation, Tensor
from butfor._core.space.schema import Schema

_WIDE = 256  # columns of one feature


@dataclass(frozen=True, eq=False)
class FoldedDense(Operation):
    """A dense layer that reads the rows themselves."""

    wide: dict[int, Lookup]  # by feature
    narrow: tuple[Encoding, ...]
    rest: Dense  # on the narrow columns

    def apply(self, *inputs: Tensor) -> Tensor:
        (rows,) = inputs
        columns = np.empty((len(self.narrow), len(rows)), self.rest.weights.dtype)
        for cells, column in zip(columns, self.narrow, strict=True):
            cells[:] = column(rows[:, column.feature])
        total = self.rest.apply(columns.T)
        for feature, lookup in self.wide.items():
            total += lookup.apply(rows[:, [feature]])
        return total


def folded(graph: Graph, schema: Schema) -> Graph:
    """Return a graph that is only for evaluating: this one, unless it has such a layer."""
    if max(node.shape[0] for node in graph.nodes if node.shape) < _WIDE:
        return graph
    prefix, builder = encodings(graph), Builder(graph.nodes[0].shape, graph.nodes[0].dtype)
    builder.nodes = list(graph.nodes)
    for place, node in enumerate(graph.nodes):
        if not (isinstance(dense := node.operation, Dense) and node.inputs[0] in prefix):
            continue
        columns, weights = prefix[node.inputs[0]], dense.weights.astype(node.dtype)
        owners = np.array([column.feature for column in columns])
        counts = Counter(c.feature for c in columns if c.steps and isinstance(c.steps[0], Lookup))
        wide = {}
        for feature, count in counts.items():
            codes, own = len(schema.features[feature].values), np.flatnonzero(owners == feature)
            if codes and count == len(own) >= _WIDE:
                table, every = (
                    np.zeros((codes + 1, node.shape[0]), node.dtype),
                    np.arange(codes + 1.0),
                )
                every[-1] = np.nan
                for part in np.array_split(own, len(own) // _WIDE):
                    table += np.array([columns[at](every) for at in part]).T @ weights[part]
                wide[feature] = Lookup(table)
        if wide and len(rest := np.flatnonzero(~np.isin(owners, list(wide)))) < _WIDE * len(wide):
            narrow = tuple(columns[at] for at in rest)
            layer = FoldedDense(wide, narrow, Dense(weights[rest], dense.bias))
            builder.nodes[place] = replace(node, operation=layer, inputs=(Builder.INPUT,))
    return builder.finish(len(graph.nodes) - 1)
