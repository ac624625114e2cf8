"""Rules that turn scores into decisions. They stand apart from the graph that scores.

An *outcome* is a decision as a float: the index of a class or, under `Tolerance`, the score
itself. Two outcomes differ when they are more than the rule's `gap` apart.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from butfor._core.graph.graph import Tensor
from butfor._core.space.schema import Floats


@dataclass(frozen=True)
class Threshold:
    """Class 1 where the last score is above `cut`, or also at it if `inclusive`."""

    cut: float = 0.5
    inclusive: bool = False
    gap: ClassVar[float] = 0.0

    def decide(self, scores: Tensor) -> Floats:
        score = scores[:, -1].astype(np.float64)
        return (score >= self.cut if self.inclusive else score > self.cut).astype(np.float64)


@dataclass(frozen=True)
class Argmax:
    """The class with the greatest score; the first of them in a tie."""

    gap: ClassVar[float] = 0.0

    def decide(self, scores: Tensor) -> Floats:
        return np.asarray(scores.argmax(axis=1), dtype=np.float64)


@dataclass(frozen=True)
class Tolerance:
    """No classes: the last score is the outcome, and may move by up to `gap`."""

    gap: float

    def decide(self, scores: Tensor) -> Floats:
        return scores[:, -1].astype(np.float64)


Rule = Threshold | Argmax | Tolerance
