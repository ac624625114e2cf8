"""The one place that decides where parallel work runs."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from butfor._core.errors import InputError
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.cluster import Cluster, connect


@dataclass(frozen=True)
class Workers:
    """An executor, and how many jobs it runs at once.

    A job is a module-level function of picklable arguments that returns its result and changes
    nothing else, so that it does not matter where it runs.
    """

    executor: Executor
    count: int

    @property
    def job_seconds(self) -> tuple[float, float]:
        """The range for a job's length. Each takes some milliseconds of a cluster's scheduler."""
        return (0.3, 3.0) if isinstance(self.executor, Cluster) else (0.03, 0.3)

    @property
    def notes(self) -> tuple[str, ...]:
        lost = isinstance(self.executor, Cluster) and self.executor.ran_here
        return ("The cluster's workers were lost, so some of the work was done here.",) * lost

    @property
    def is_single(self) -> bool:
        """Whether it is one thread here, whose work the caller may as well do itself."""
        return self.count == 1 and isinstance(self.executor, ThreadPoolExecutor)


def available_cores() -> int:
    """Count the cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def open_workers(
    count: int | None = None, scheduler: str | None = None, budget: Budget | None = None
) -> Iterator[Workers]:
    """Start workers, one for each core by default, or join those of a Dask scheduler.

    Local ones are threads: the hot loops (Numba, BLAS) release the GIL, and threads start at once
    and share one copy of the model. BLAS is held to one thread, so `count` is the cores in use.
    """
    if count is not None and count < 1:
        raise InputError(f"workers must be at least 1, not {count}.")
    if scheduler is not None:
        with connect(scheduler, budget or Budget()) as (cluster, threads):
            # Twice as many jobs as threads, so that a worker does not wait on the network.
            yield Workers(cluster, count or 2 * threads)
        return
    count = count or available_cores()
    with threadpool_limits(1, user_api="blas"), ThreadPoolExecutor(count) as executor:
        yield Workers(executor, count)
