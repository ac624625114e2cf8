"""A classifier's scores before its last sigmoid or softmax, which keep their slope and order."""

from dataclasses import dataclass

import numpy as np

from butfor._core.graph.activations import Activation
from butfor._core.graph.decision import Argmax, Rule, Threshold, Tolerance, logit, where_decided
from butfor._core.graph.graph import Graph, Tensor
from butfor._core.space.schema import Floats


@dataclass(frozen=True, eq=False)
class Logits:
    """`graph` gives the logits, and `squash` makes them the model's scores."""

    graph: Graph
    squash: Activation | None
    rule: Rule

    @classmethod
    def of(cls, graph: Graph, rule: Rule) -> "Logits":
        if rule.on_logits:
            graph, rule = where_decided(graph, rule)
            return cls(graph, None, rule)
        last = graph.output.operation
        if isinstance(last, Activation) and not isinstance(rule, Tolerance):
            odds = isinstance(rule, Argmax) or graph.output.shape == (2,)
            if last.function == "sigmoid" or (last.function == "softmax" and odds):
                return cls(graph.before_output, last, rule)
        return cls(graph, None, rule)

    def decide(self, logits: Tensor) -> Floats:
        with np.errstate(all="ignore"):
            return self.rule.decide(self.squash.apply(logits) if self.squash else logits)

    @property
    def weights(self) -> Floats:
        """The matrix (logits, outcomes) for which the greatest of `merits` is the decision."""
        width = self.graph.output.shape[0]
        if isinstance(self.rule, Argmax):
            return np.eye(width)
        weights = np.zeros((width, 2))
        weights[-1, 1] = 1
        if self.squash and self.squash.function == "softmax":
            weights[0, 1] = -1
        return weights

    def level(self, score: float) -> float:
        """Return where the second class's logit stands when its score is `score`."""
        return logit(score) if self.squash else score

    @property
    def offsets(self) -> Floats:
        offsets = np.zeros(self.weights.shape[1])
        if isinstance(self.rule, Threshold):
            offsets[1] = -self.level(self.rule.cut)
        return offsets

    def merits(self, logits: Tensor) -> Floats:
        """Return (rows, outcomes): up to rounding, the greatest in each row is its decision."""
        with np.errstate(all="ignore"):
            return np.asarray(logits @ self.weights + self.offsets)
