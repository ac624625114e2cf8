"""How large the jobs of branch and bound are, and how many are away at once.

Long jobs cost less to send, and short ones keep the order best first. So they grow with the run.
"""

from collections.abc import Sequence

from butfor._core.certify.subtrees import Size, Subtrees
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers

_SHORTEST_STEP, _LONGEST_STEP = 0.03, 0.2  # in seconds; each also has a fixed cost
_SHARE_OF_RUN = 1 / 5  # the longest job, beside the time or the boxes so far

_FEWEST_BOXES, _MOST_BOXES, _COUNTED_STEP = 16, 2**15, 128
_JOBS_IN_ALL, _MOST_AWAY = 64, 256  # at least so many jobs share a budget in boxes


class TimedJobs:
    """Each job ends by the clock, and starts from as many boxes as it has time to split."""

    def __init__(self, budget: Budget, workers: Workers) -> None:
        self._budget, self._begun, self._workers = budget, budget.elapsed, workers
        self._speed = 0.0  # boxes split in a second

    def next_size(self, bounded: int, away: Sequence[float]) -> Size | None:
        if len(away) > self._workers.count:
            return None
        seconds = (self._budget.elapsed - self._begun) * _SHARE_OF_RUN
        shortest, longest = self._workers.job_seconds
        seconds = max(shortest, min(seconds, longest))
        spans = seconds, min(max(seconds / 3, _SHORTEST_STEP), _LONGEST_STEP)
        parents, step = (1 + int(self._speed * span) for span in spans)
        return Size(parents, step, seconds=seconds)

    def record(self, done: Subtrees) -> None:
        if done.seconds:
            self._speed = done.split / done.seconds


class CountedJobs:
    """Sizes depend on neither the clock nor the workers, and so the result does not."""

    def __init__(self, boxes: int) -> None:
        self._boxes = boxes

    def next_size(self, bounded: int, away: Sequence[float]) -> Size | None:
        """`away` has the boxes that each job under way may bound."""
        promised = bounded + sum(away)
        if promised >= self._boxes or len(away) >= _MOST_AWAY or promised > 3 * bounded:
            return None
        boxes = min(promised * _SHARE_OF_RUN, self._boxes / _JOBS_IN_ALL, _MOST_BOXES)
        boxes = int(min(max(boxes, _FEWEST_BOXES), self._boxes - promised))
        return Size((boxes + 1) // 2, _COUNTED_STEP, boxes)

    def record(self, done: Subtrees) -> None:
        pass
