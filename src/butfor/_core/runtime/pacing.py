"""Cutting work into batches, so that a budget is kept however slow the work turns out to be."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers

Done = TypeVar("Done")

_FIRST_CALLS = 15
_LONGEST_BATCH_SECONDS = 2.0  # which is how long Ctrl-C may have to wait


def paced(total: int, largest: int, budget: Budget, calls_each: int = 1) -> Iterator[slice]:
    """Yield slices that cover `total` items, until the budget is spent.

    They grow up to `largest`, unless at the speed so far one would use much of the time left.
    Without a time limit they do not depend on the clock, and so neither does the result.
    """
    begun, start, size = budget.elapsed, 0, min(1 + _FIRST_CALLS // calls_each, largest)
    while start < total and not budget.spent:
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
    if workers is None:
        yield from (job(*given) for given in arguments)
        return
    running: deque[Future[Done]] = deque()
    for given in arguments:
        running.append(workers.executor.submit(job, *given))
        if len(running) >= workers.count:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()
