"""What the surrogates are taught: every answer paid for, as a level or as a side."""

import numpy as np

from butfor._core.graph.decision import Tolerance
from butfor._core.search.auto.knots import Knots
from butfor._core.search.auto.steering import Steering
from butfor._core.search.auto.surrogate import Surrogate
from butfor._core.search.tester import Tester
from butfor._core.space.schema import Floats

_STEPS = 70
_ROWS, _NEWEST_ROWS = 6_000, 800  # in one refit
_MOST_CLASSES = 4
_FIRST_ANSWERS = 200  # set the scale of levels, which must not drift as the search closes in
_TYPICAL_LEVEL = 20.0


def influence(tester: Tester) -> Floats:
    """Estimate how much each feature matters to the model, from any strategy's answers."""
    training, rows = TrainingSet(tester, Knots(tester.schema, tester.rows)), tester.oracle.rows
    *_, steering = (training.refit() for _ in range(3))
    if steering is None:
        return np.ones(rows.shape[1])
    return steering.influence(rows[tester.rng.integers(len(rows), size=256)])


class TrainingSet:
    """Teaches one class against the rest; of several, each in turn to its own surrogate."""

    def __init__(self, tester: Tester, knots: Knots) -> None:
        self._tester, self._knots, self._rng = tester, knots, tester.rng
        self._by_score = isinstance(tester.model.rule, Tolerance)
        self._by_class: dict[int, Steering] = {}
        self._turn = 0
        self.gap = 0.0  # the model's tolerance, as a difference of levels

    def refit(self) -> Steering | None:
        """Return the surrogate whose turn it is, or None while all answers are alike."""
        rows = self._tester.oracle.rows
        if not len(rows) or not (taught := self._scores() if self._by_score else self._sides()):
            return None
        focus, targets = taught
        if focus not in self._by_class:
            surrogate = Surrogate(self._knots, self._rng)
            self._by_class[focus] = Steering(surrogate, self._tester.variants, self._rng)
        chosen = np.arange(len(rows))
        if len(rows) > _ROWS:  # the newest answers are where the surrogate was last put to the test
            older = self._rng.integers(len(rows), size=_ROWS - _NEWEST_ROWS)
            chosen = np.concatenate([older, chosen[-_NEWEST_ROWS:]])
        steering = self._by_class[focus]
        steering.surrogate.fit(rows[chosen], targets[chosen], _STEPS, sided=not self._by_score)
        self._turn += 1
        return steering

    def _scores(self) -> tuple[int, Floats] | None:
        scores = self._tester.oracle.outcomes
        scores = np.where(np.isfinite(scores), scores, 0)
        if not (unit := float(scores.std()) / _TYPICAL_LEVEL):
            return None
        self.gap = self._tester.model.rule.gap / unit
        return 0, (scores - scores.mean()) / unit

    def _sides(self) -> tuple[int, Floats] | None:
        outcomes, margins = self._tester.oracle.outcomes, self._tester.oracle.margins
        classes, counts = np.unique(outcomes, return_counts=True)
        scored = margins[np.isfinite(margins) & (margins > 0)]
        # Scores show the way to a class that has not been seen, unless they are all the same.
        graded = len(scored) and np.ptp(scored)
        if len(classes) == 1 and not graded:
            return None
        commonest = classes[np.argsort(-counts, kind="stable")[:_MOST_CLASSES]]
        focus = commonest[self._turn % len(commonest)] if len(classes) > 2 else classes[0]
        size = np.full(len(outcomes), np.inf)
        if graded:
            levels = _TYPICAL_LEVEL * np.arcsinh(margins / np.median(scored[:_FIRST_ANSWERS]))
            size = np.where(np.isfinite(levels), levels, np.inf)
        return int(focus), np.where(outcomes == focus, size, -size)
