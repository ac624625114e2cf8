"""Rules that turn scores into decisions. They stand apart from the graph that scores.

An *outcome* is a decision as a float: the index of a class or, under `Tolerance`, the score
itself. Two outcomes differ when they are more than the rule's `gap` apart.

Some libraries decide before their last sigmoid or softmax, and others after it. That matters where
the curve rounds two logits to one probability: the sigmoid of 1e-17 is exactly one half. A rule
with `on_logits` decides before it.
"""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from butfor._core.graph.graph import Graph, Tensor
from butfor._core.space.schema import Floats


@dataclass(frozen=True)
class Threshold:
    """Class 1 where the last score is above `cut`, or also at it if `inclusive`."""

    cut: float = 0.5
    inclusive: bool = False
    on_logits: bool = field(default=False, repr=False)  # stored journals are named by the repr
    gap: ClassVar[float] = 0.0

    def decide(self, scores: Tensor) -> Floats:
        score = scores[:, -1].astype(np.float64)
        return (score >= self.cut if self.inclusive else score > self.cut).astype(np.float64)


@dataclass(frozen=True)
class Argmax:
    """The class with the greatest score; the first of them in a tie."""

    on_logits: bool = field(default=False, repr=False)  # stored journals are named by the repr
    gap: ClassVar[float] = 0.0

    def decide(self, scores: Tensor) -> Floats:
        return np.asarray(scores.argmax(axis=1), dtype=np.float64)


@dataclass(frozen=True)
class Tolerance:
    """No classes: the last score is the outcome, and may move by up to `gap`."""

    gap: float
    on_logits: ClassVar[bool] = False

    def decide(self, scores: Tensor) -> Floats:
        return scores[:, -1].astype(np.float64)


Rule = Threshold | Argmax | Tolerance


def logit(probability: float) -> float:
    """Invert the sigmoid. At or beyond its ends, the result is infinite."""
    if not 0 < probability < 1:
        return math.copysign(math.inf, probability - 0.5)
    return math.log(probability / (1 - probability))


def where_decided(graph: Graph, rule: Rule) -> tuple[Graph, Rule]:
    """Return the part of a graph whose output the library decides on, and its rule there."""
    if not rule.on_logits:
        return graph, rule
    if isinstance(rule, Threshold):
        return graph.before_output, Threshold(logit(rule.cut), rule.inclusive)
    return graph.before_output, Argmax()
