"""The dual network: two copies of a model that share the inputs on which a pair agrees."""

from dataclasses import dataclass

import numpy as np

from butfor._core.graph.columnwise import Select
from butfor._core.graph.graph import Builder, Graph, Operation, Tensor
from butfor._core.graph.logits import Logits
from butfor._core.graph.model import GraphModel
from butfor._core.graph.warps import unwarped
from butfor._core.graph.witness import Pair
from butfor._core.space.pairs import PairSpace
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Floats, Mask, Rows


@dataclass(frozen=True, eq=False)
class Disagreement(Operation):
    """From the logits of `a` and of `b`: 1 if their decisions break the relation, else 0."""

    logits: Logits
    relation: Relation

    def apply(self, *inputs: Tensor) -> Tensor:
        loss = self.relation.loss(*map(self.logits.decide, inputs))
        return (loss > self.logits.rule.gap).astype(np.float64)[:, None]


@dataclass(frozen=True, eq=False)
class Dual:
    """A model is fair exactly if `graph` gives 0 on every pair row that `pairs` admits."""

    pairs: PairSpace
    logits: Logits  # of one copy
    graph: Graph

    @classmethod
    def of(cls, model: GraphModel, relation: Relation) -> "Dual":
        pairs, logits = PairSpace(relation), Logits.of(*unwarped(model.graph, model.rule))
        builder = Builder((len(pairs.origins),))
        copies = [
            builder.include(logits.graph, builder.add(Select(columns), builder.INPUT, name))
            for name, columns in (("a", pairs.a), ("b", pairs.b))
        ]
        output = builder.add(Disagreement(logits, relation), copies, "disagreement")
        return cls(pairs, logits, builder.finish(output))

    def disagrees(self, pair_rows: Rows) -> Mask:
        """Tell which pair rows are witnesses."""
        return (self.graph.evaluate(pair_rows)[:, 0] > 0) & self.pairs.admits(pair_rows)

    def witness(self, pair_rows: Rows) -> Pair | None:
        """Return the first witness among pair rows that also shows in a batch of its own.

        That is how it will be replayed, and the order of a sum can depend on the batch's size.
        """
        for pair in map(self.pair, pair_rows[self.disagrees(pair_rows)]):
            logits = self.logits.graph.evaluate(np.array([pair.a, pair.b]))
            if self.graph.output.operation.apply(logits[:1], logits[1:]).all():
                return pair
        return None

    def pair(self, pair_row: Floats) -> Pair:
        return Pair(pair_row[list(self.pairs.a)], pair_row[list(self.pairs.b)])
