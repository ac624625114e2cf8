"""What a repair for fairness starts from: a dense classifier, and labeled rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from butfor._core.graph.decision import Rule
from butfor._core.graph.dense import Dense
from butfor._core.graph.graph import Graph
from butfor._core.space import sampling
from butfor._core.space.schema import Floats, Indices, Mask, Rows
from butfor._core.space.variants import Variants

_ROWS_FOR_ACCURACY = 30_000


@dataclass(frozen=True, eq=False)
class LabeledRows:
    rows: Rows
    labels: Indices  # the right outcome of each

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: slice | Mask | Indices) -> "LabeledRows":
        return LabeledRows(self.rows[chosen], self.labels[chosen])

    def draw(self, count: int, rng: np.random.Generator) -> "LabeledRows":
        return self[rng.integers(len(self), size=count)]

    def accuracy(self, graph: Graph, rule: Rule) -> float:
        return float((rule.decide(graph.evaluate(self.rows)) == self.labels).mean())


def dense_layers(graph: Graph) -> dict[int, Dense]:
    return {p: n.operation for p, n in enumerate(graph.nodes) if isinstance(n.operation, Dense)}


def with_layers(graph: Graph, layers: Mapping[int, Dense]) -> Graph:
    nodes = enumerate(graph.nodes)
    return Graph(tuple(replace(n, operation=layers[p]) if p in layers else n for p, n in nodes))


@dataclass(frozen=True, eq=False)
class Tuning:
    graph: Graph
    rule: Rule
    variants: Variants
    tuning: LabeledRows
    checking: LabeledRows  # never tuned on
    max_loss: float  # of accuracy, as a share of the rows

    def accuracies(self, graph: Graph) -> Floats:
        parts = self.tuning[:_ROWS_FOR_ACCURACY], self.checking[:_ROWS_FOR_ACCURACY]
        return np.array([part.accuracy(graph, self.rule) for part in parts])

    def open_weights(self) -> dict[int, Mask]:
        """Mark each dense node's weights that do not read a protected or linked feature.

        With every dense layer silenced, only a column that comes straight from one differs between
        variants. A column that this sample misses only makes the proof from structure fail.
        """
        graph, variants = self.graph, self.variants
        layers = dense_layers(graph)
        silenced = {
            p: Dense(np.zeros_like(d.weights), np.ones_like(d.bias)) for p, d in layers.items()
        }
        count = max(2, 4096 // len(variants))
        expanded = variants.expand(
            sampling.uniform(variants.schema, count, np.random.default_rng(0))
        )
        trace = with_layers(graph, silenced).trace(expanded.reshape(-1, expanded.shape[-1]))
        marks = {}
        for position, layer in layers.items():
            inputs = trace[graph.nodes[position].inputs[0]]
            inputs = inputs.reshape(count, len(variants), -1, len(layer.weights))
            steady = (inputs == inputs[:, :1]).all(axis=(0, 1, 2))
            marks[position] = np.repeat(steady[:, None], len(layer.bias), axis=1)
        return marks
