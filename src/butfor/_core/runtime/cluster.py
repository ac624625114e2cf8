"""A Dask cluster behind the executor seam."""

import asyncio
import functools
import hashlib
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent import futures
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np
from threadpoolctl import threadpool_limits

import butfor
from butfor._core.errors import InputError, option
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.extras import require

Done = TypeVar("Done")

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1.0
_MOST_SILENT_SECONDS = 15.0  # up to a thousand workers each report to the scheduler within 6
_REMEMBERED = 32
_SENT_EACH_TIME = (np.ndarray, int, float, str, bytes, tuple, list, type(None), Budget)


@contextmanager
def connect(address: str, budget: Budget) -> Iterator[tuple["Cluster", int]]:
    """Yield an executor on the scheduler's workers, and the number of their threads."""
    distributed = require("distributed", extra="dask", purpose=f"{option('scheduler')}")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
            client.run(_prepare_worker, _build())
        except (TimeoutError, distributed.TimeoutError) as error:
            raise InputError(f"{address}: the scheduler has no worker.") from error
        except ImportError as error:
            raise InputError(f"{address}: a worker lacks butfor ({error}).") from error
        except (AttributeError, TypeError) as error:  # it has no such function
            raise _other_build(_build(), "another") from error
        with Cluster(client, (CancelledError, distributed.KilledWorker), budget) as cluster:
            yield cluster, sum(client.nthreads().values())


@functools.cache
def _build() -> str:
    """Name the version, and digest its source, which gives the boxes in a job their meaning."""
    digest = hashlib.sha256()
    for path in sorted(Path(butfor.__file__).parent.rglob("*.py"), key=lambda path: path.parts):
        digest.update(path.read_text("utf-8").encode())
    return f"{butfor.__version__} (source {digest.hexdigest()[:12]})"


def _other_build(ours: str, theirs: str) -> InputError:
    return InputError(
        f"This is butfor {ours}, but a worker of {option('scheduler')} has {theirs}. "
        "Install the same on each, and start the workers again."
    )


@functools.cache
def _prepare_worker(build: str) -> None:
    if build != _build():
        raise _other_build(build, _build())
    threadpool_limits(1, user_api="blas")


def _run(build: str, job: Callable[..., Done], /, *args: Any, **kwargs: Any) -> Done:
    _prepare_worker(build)  # one may have joined since the start
    return job(*args, **kwargs)


class Cluster(Executor):
    """Runs jobs on Dask's workers, or here while those are lost. Each job gives one result.

    An argument that recurs, such as a model, is sent once. It goes as a task, not as scattered
    data, so the scheduler can make it again if a worker dies, and rerun that worker's jobs.
    """

    def __init__(
        self, client: Any, lost_errors: tuple[type[BaseException], ...], budget: Budget
    ) -> None:
        self.ran_here, self.lost_errors = False, lost_errors
        self._client, self._budget, self._workers = client, budget, 1
        self._seen: OrderedDict[int, tuple[object, Any]] = OrderedDict()
        self._heard, self._closed = time.monotonic(), threading.Event()
        threading.Thread(target=self._listen, daemon=True).start()

    def submit(self, fn: Callable[..., Done], /, *args: Any, **kwargs: Any) -> Future[Done]:
        remote: Future[Done] = Future()
        if self.is_lost:
            remote.cancel()
        else:
            job = functools.partial(_run, _build(), fn, **kwargs)
            task = self._client.submit(job, *map(self._shared, args), key=f"job-{uuid4()}")
            # Dask's own executor logs a traceback if a result comes just as its job is canceled.
            remote = asyncio.run_coroutine_threadsafe(_fetch(task), self._client.loop.asyncio_loop)
        return _Job(self, remote, functools.partial(fn, *args, **kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._closed.set()

    @property
    def is_lost(self) -> bool:
        """Whether there is no worker, or one of them or the scheduler has fallen silent.

        The less time is left, the sooner silence counts. More workers report less often.
        """
        usual = 2 * _POLL_SECONDS + math.sqrt(self._workers) / 2
        patience = min(max(usual, self._budget.remaining / 2), _MOST_SILENT_SECONDS)
        return self._client.status != "running" or time.monotonic() > self._heard + patience

    def _listen(self) -> None:
        """Keep the time by which every worker had last reported, by our own clock."""
        reports: dict[tuple[str, float], float] = {}
        while not self._closed.wait(_POLL_SECONDS):
            with suppress(Exception):  # any failure is silence
                workers = self._client.sync(self._client.scheduler.identity)["workers"]
                latest = [(address, worker["last_seen"]) for address, worker in workers.items()]
                reports = {report: reports.get(report, time.monotonic()) for report in latest}
                self._heard = min(reports.values(), default=-math.inf)
                self._workers = len(workers)

    def _shared(self, argument: object) -> object:
        if isinstance(argument, _SENT_EACH_TIME):
            return argument
        # The entry holds the argument itself too, so that its id cannot pass to another object.
        known, remote = self._seen.pop(id(argument), (None, None))
        if known is not None and (remote is None or remote.cancelled()):
            remote = self._client.submit(_same, argument, pure=False)
        self._seen[id(argument)] = (argument, remote)
        if len(self._seen) > _REMEMBERED:
            self._seen.popitem(last=False)
        return argument if remote is None else remote


class _Job(Future[Done]):
    """Offers `result` and `cancel`. Whoever waits for a job that is lost does it instead."""

    def __init__(self, cluster: Cluster, remote: Future[Done], here: Callable[[], Done]) -> None:
        super().__init__()
        self._cluster, self._remote, self._here = cluster, remote, here

    def cancel(self) -> bool:
        return self._remote.cancel()

    def result(self, timeout: float | None = None) -> Done:
        waiting = Budget(timeout)
        while not (self._remote.done() or self._cluster.is_lost):
            if waiting.spent:
                raise TimeoutError
            futures.wait([self._remote], min(waiting.remaining, _POLL_SECONDS))
        if not self._remote.cancel():
            with suppress(*self._cluster.lost_errors):
                return self._remote.result()
        self._cluster.ran_here = True
        return self._here()


async def _fetch(task: Any) -> Any:
    """Wait for a task's result. Canceling the wait lets go of the task, and Dask then drops it."""
    return await task


def _same(argument: object) -> object:
    return argument
