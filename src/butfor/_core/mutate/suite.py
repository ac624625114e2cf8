"""The tests of a network, and what it takes to pass one."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from butfor._core.graph.decision import Argmax, Rule, Threshold, Tolerance
from butfor._core.graph.graph import Graph, Tensor
from butfor._core.space.schema import Floats, Indices, Mask


@dataclass(frozen=True)
class NearestWhole:
    """The class is the single output, rounded to a whole number."""

    gap: ClassVar[float] = 0.0


@dataclass(frozen=True)
class Sign:
    """Each output gives the class 1 if it is above zero, as a logit does, and else `low`."""

    low: float = 0.0
    gap: ClassVar[float] = 0.0


Reading = Rule | NearestWhole | Sign


def every(flags: Mask) -> Mask:
    """Tell which rows are true throughout. NumPy is slow to reduce an axis of length one."""
    flat = flags.reshape(len(flags), math.prod(flags.shape[1:]))
    return flat[:, 0] if flat.shape[1] == 1 else np.asarray(flat.all(axis=1))


def read_outcomes(reading: Reading, scores: Tensor) -> Floats:
    """Return outcomes of shape (rows, answers). A score that is NaN gives no class, but NaN.

    A class is read along the last axis, so a network that labels each step has several answers.
    """
    match reading:
        case Argmax():
            outcomes = np.where(np.isnan(np.einsum("...k->...", scores)), np.nan, scores.argmax(-1))
        case Threshold():
            flat = scores.reshape(-1, scores.shape[-1])
            outcomes = np.where(np.isnan(flat[:, -1]), np.nan, reading.decide(flat))
        case NearestWhole():
            outcomes = np.rint(scores)
        case Sign(low):
            outcomes = np.where(np.isnan(scores), np.nan, np.where(scores > 0, 1, low))
        case Tolerance():
            outcomes = scores
    return np.asarray(outcomes, np.float64).reshape(len(scores), -1)


@dataclass(frozen=True, eq=False)
class Suite:
    """Tests, with the outcomes that the original network gives them.

    A test is one row, or two variants of one individual: its *copies*. It passes if its copies
    get the same outcome, and that is the expected one. NaN in `expected` accepts any outcome.
    """

    inputs: Tensor  # (tests, copies, *shape)
    expected: Floats  # (tests, answers)
    reading: Reading
    outcomes: Floats  # (tests, copies, answers)

    @classmethod
    def of(cls, graph: Graph, inputs: Tensor, expected: Floats, reading: Reading) -> "Suite":
        rows = inputs.reshape(-1, *inputs.shape[2:])
        outcomes = read_outcomes(reading, graph.evaluate(rows)).reshape(*inputs.shape[:2], -1)
        return cls(inputs, expected, reading, outcomes)

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, tests: slice | Mask | Indices) -> "Suite":
        return replace(
            self,
            inputs=self.inputs[tests],
            expected=self.expected[tests],
            outcomes=self.outcomes[tests],
        )

    def run_on(self, graph: Graph) -> "Suite":
        """Return the same tests, with another network as the original."""
        return Suite.of(graph, self.inputs, self.expected, self.reading)

    @property
    def copies(self) -> int:
        return int(self.inputs.shape[1])

    @property
    def rows(self) -> Tensor:
        """The network's inputs, (tests * copies, *shape), with each test's copies together."""
        return self.inputs.reshape(-1, *self.inputs.shape[2:])

    @property
    def passing(self) -> Mask:
        return self._pass(self.outcomes, self.expected)

    @property
    def losses(self) -> Floats:
        return self.losses_of(self.outcomes[:, 0], self.expected)

    def losses_of(self, outcomes: Floats, expected: Floats) -> Floats:
        """Return each test's mean squared error or, for classes, its share of wrong answers."""
        if not isinstance(self.reading, Tolerance):
            return np.asarray((outcomes != expected).mean(axis=1))
        with np.errstate(all="ignore"):
            squares = np.square(outcomes - expected).mean(axis=1)
        return np.where(np.isnan(squares), np.inf, squares)

    @property
    def loss_of_guessing(self) -> float:
        """The mean loss of the best answer that is the same for every test."""
        if isinstance(self.reading, Tolerance):
            return float(self.expected.var(axis=0).mean())
        commonest = [np.unique(own, return_counts=True)[1].max() for own in self.expected.T]
        return 1 - float(np.mean(commonest)) / len(self)

    def judge(self, scores: Tensor, tests: Indices) -> tuple[Mask, Mask]:
        """Tell which of `tests` pass with a mutant's scores, and which have a changed outcome."""
        before, expected = self.outcomes.take(tests, axis=0), self.expected.take(tests, axis=0)
        after = read_outcomes(self.reading, scores).reshape(before.shape)
        same = self._agree(after, before) | (np.isnan(after) & np.isnan(before))
        return self._pass(after, expected), ~every(same)

    def _pass(self, outcomes: Floats, expected: Floats) -> Mask:
        right = self._agree(outcomes[:, 0], expected)
        if self.copies > 1:
            right |= np.isnan(expected)
            right &= self._agree(outcomes[:, 0], outcomes[:, 1])
        return every(right)

    def _agree(self, a: Floats, b: Floats) -> Mask:
        if not self.reading.gap:
            return np.asarray(a == b)
        with np.errstate(invalid="ignore"):
            return np.asarray((a == b) | (np.abs(a - b) <= self.reading.gap))
