"""Cutting work into batches, so that a budget is kept however slow the work turns out to be."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers

Done = TypeVar("Done")

_FIRST_CALLS = 15
_LONGEST_BATCH_SECONDS = 2.0  # which is how long Ctrl-C may have to wait
_SHORT_BATCH_SECONDS = 0.1
_GROWTH = 8  # of a batch over the largest that was timed


@dataclass(eq=False)
class Cost:
    """What a call to a black box takes: `call` seconds, and `row` more for each row.

    They are the line through the smallest batch so far, and the latest of the large ones.
    """

    _small: tuple[int, float] = (0, 0.0)  # rows and seconds
    _large: tuple[int, float] = (0, 0.0)

    def __bool__(self) -> bool:
        return self._large[0] > 0

    def record(self, rows: int, seconds: float) -> None:
        fewest, least = self._small if self else (rows, seconds)
        self._small = min(fewest, rows), min(least, seconds)  # fewer rows never cost more
        if 2 * rows >= self._large[0]:
            self._large = rows, seconds

    @property
    def is_known(self) -> bool:
        """Whether the batches have differed enough to tell the two apart."""
        return bool(self) and self._large[0] >= 2 * self._small[0]

    @property
    def row(self) -> float:
        (few, short), (many, long) = self._small if self.is_known else (0, 0.0), self._large
        return (long - short) / max(1, many - few)

    @property
    def call(self) -> float:
        return max(0.0, self._large[1] - self.row * self._large[0])

    def seconds(self, rows: int) -> float:
        return self.call + self.row * rows

    def batch(self, remaining: float) -> int:
        """Return how many rows to send next: enough to be worth the call, if there is time."""
        rows, seconds = self._large
        spent_on_rows = max(self.call, min(remaining / 4, _LONGEST_BATCH_SECONDS))
        size = min(spent_on_rows, max(remaining - self.call, self.call / 4)) / max(self.row, 1e-9)
        if self.is_known:  # past this, a longer batch saves little, and may be more than is needed
            size = min(size, max(_SHORT_BATCH_SECONDS, 20 * self.call) / max(self.row, 1e-9))
        elif 2 * seconds < remaining:
            size = max(size, 2 * rows)
        return int(min(size, _GROWTH * rows))


def paced(
    total: int, largest: int, budget: Budget, calls_each: int = 1, cost: Cost | None = None
) -> Iterator[slice]:
    """Yield slices that cover `total` items, until the budget is spent.

    They grow up to `largest`, unless one would use much of the time left, going by the `cost` that
    the work records, or else by its speed so far. Without a time limit they do not depend on the
    clock, and so neither does the result.
    """
    begun, start, size = budget.elapsed, 0, min(1 + _FIRST_CALLS // calls_each, largest)
    while start < total and not budget.spent:
        if cost and budget.timed:
            size = max(1, min(cost.batch(budget.remaining) // calls_each, largest))
        stop = min(start + size, total)
        yield slice(start, stop)
        start = stop
        speed = start / max(budget.elapsed - begun, 1e-9)
        affordable = speed * min(budget.remaining / 4, _LONGEST_BATCH_SECONDS)
        size = max(1, int(min(4 * size, largest, affordable if budget.timed else largest)))


def in_order(
    job: Callable[..., Done], arguments: Iterable[tuple[Any, ...]], workers: Workers | None
) -> Iterator[Done]:
    """Run jobs on the workers, or in this thread, taking arguments only as workers come free."""
    if workers is None or workers.is_single:
        yield from (job(*given) for given in arguments)
        return
    running: deque[Future[Done]] = deque()
    for given in arguments:
        running.append(workers.executor.submit(job, *given))
        if len(running) >= workers.count:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()
