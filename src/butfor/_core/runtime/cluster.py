"""A Dask cluster behind the executor seam."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from butfor._core.errors import InputError, option
from butfor._core.runtime.extras import require

Done = TypeVar("Done")

_CONNECT_SECONDS = 10
_REMEMBERED = 32
_SENT_EACH_TIME = (np.ndarray, int, float, str, bytes, tuple, list, type(None))


@contextmanager
def connect(address: str) -> Iterator[tuple[Executor, int]]:
    """Yield an executor on the scheduler's workers, and the number of their threads."""
    distributed = require("distributed", extra="dask", purpose=f"{option('scheduler')}")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
            client.run(_prepare_worker)
        except (TimeoutError, distributed.TimeoutError) as error:
            raise InputError(f"{address}: the scheduler has no worker.") from error
        except ImportError as error:
            raise InputError(f"{address}: a worker lacks butfor ({error}).") from error
        yield _Cluster(client), sum(client.nthreads().values())


def _prepare_worker() -> None:
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, user_api="blas")


class _Cluster(Executor):
    """Sends an argument that recurs, such as a model, once and not with every job.

    It goes as a task, not as scattered data, so the scheduler can make it again if a worker dies.
    Dask then reruns that worker's jobs, and each future still gives one result.
    """

    def __init__(self, client: Any) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)
        self._seen: OrderedDict[int, tuple[object, Any]] = OrderedDict()

    def submit(self, fn: Callable[..., Done], /, *args: Any, **kwargs: Any) -> Future[Done]:
        future: Future[Done] = self._executor.submit(fn, *map(self._shared, args), **kwargs)
        return future

    def _shared(self, argument: object) -> object:
        if isinstance(argument, _SENT_EACH_TIME):
            return argument
        # The entry holds the argument itself too, so that its id cannot pass to another object.
        known, remote = self._seen.pop(id(argument), (None, None))
        if known is not None and remote is None:
            remote = self._client.submit(_same, argument, pure=False)
        self._seen[id(argument)] = (argument, remote)
        if len(self._seen) > _REMEMBERED:
            self._seen.popitem(last=False)
        return argument if remote is None else remote


def _same(argument: object) -> object:
    return argument
