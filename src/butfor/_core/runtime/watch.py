"""Notices a call to the user's model that does not return, names it, and ends it.

The call stays in the user's own thread, since a function may be bound to that. It is ended as
Ctrl-C would end it, which reaches Python code and any wait for a socket, a lock or a child.
"""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType
from typing import TypeVar

from butfor._core.errors import InputError
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.pacing import Cost
from butfor._core.runtime.progress import OnProgress, Progress

Answer = TypeVar("Answer")

# A call is late after these seconds, and after so many times what its rows should take. The first
# may have to load something.
_PATIENCE, _FIRST_PATIENCE, _TIMES_ITS_COST = 2.0, 10.0, 3
_AFTER_CTRL_C = 2.0  # seconds for a call that was under way
_POLL_SECONDS = 0.1
_MOST_HUNG = 2  # one may be due to its rows; after a second, the model is not called again


class HungCallError(InputError):
    """A call had not returned when the time was up."""


class _Abandoned(BaseException):
    """Raised inside a call. It is no Exception, so that the user's handlers let it pass."""


@dataclass(eq=False)
class _Call:
    name: str
    rows: int
    start: float
    patience: float
    named: bool = False


class _Watch:
    def __init__(self, budget: Budget, progress: OnProgress) -> None:
        self.call: _Call | None = None
        self.hung: list[HungCallError] = []
        self.signaled: _Call | None = None
        self.over = threading.Event()
        self.thread = threading.Thread(target=self._poll, daemon=True)
        self.can_signal = threading.current_thread() is threading.main_thread()
        self._budget, self._progress = budget, progress

    def _poll(self) -> None:
        cancelled = None
        while not self.over.wait(_POLL_SECONDS):
            now = time.monotonic()
            cancelled = cancelled or (now if self._budget.cancelled else None)
            if (call := self.call) is None:
                continue
            if (late := now > call.start + call.patience) and not call.named:
                call.named = True
                self._progress(Progress(f"Waiting for {call.name}, which has not yet answered"))
            unwanted = cancelled and call.start < cancelled < now - _AFTER_CTRL_C
            if self.can_signal and ((late and self._budget.spent) or unwanted):
                self.signaled = call
                if hasattr(signal, "pthread_kill"):
                    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
                else:
                    signal.raise_signal(signal.SIGINT)


_WATCH: ContextVar[_Watch | None] = ContextVar("watch", default=None)


@contextmanager
def watching(budget: Budget, progress: OnProgress) -> Iterator[None]:
    """End a call that is late once the budget is spent. The user's Ctrl-C works as before."""
    watch, previous = _Watch(budget, progress), signal.getsignal(signal.SIGINT)
    watch.can_signal &= previous is not None  # a handler in C could not be put back

    def on_interrupt(number: int, frame: FrameType | None) -> None:
        call, watch.signaled = watch.signaled, None
        if call is not None:
            if call is watch.call:
                raise _Abandoned
        elif callable(previous):
            previous(number, frame)
        elif previous == signal.SIG_DFL:  # else it is ignored, as in a shell's background job
            raise KeyboardInterrupt

    token = _WATCH.set(watch)
    if watch.can_signal:
        signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield
    finally:
        _WATCH.reset(token)
        watch.over.set()
        if watch.thread.ident:
            watch.thread.join()
        if watch.can_signal:
            signal.signal(signal.SIGINT, previous)


def watched(name: str, call: Callable[[], Answer], rows: int, cost: Cost) -> Answer:
    """Make a call, and record what it cost. It raises HungCallError if it had to be ended."""
    start = time.monotonic()
    if (watch := _WATCH.get()) is None:
        answer = call()
    elif len(watch.hung) >= _MOST_HUNG:
        raise watch.hung[-1]
    else:
        if watch.thread.ident is None:
            watch.thread.start()
        due = max(_PATIENCE, _TIMES_ITS_COST * cost.seconds(rows))
        try:
            try:
                watch.call = _Call(name, rows, start, due if cost else _FIRST_PATIENCE)
                answer = call()
            finally:
                watch.call = None
        except _Abandoned:
            watch.call, waited = None, time.monotonic() - start
            cause = f"had not answered a call of {rows:,} rows after {waited:.0f} s"
            watch.hung.append(HungCallError(f"{name}: {cause}, so that call was ended."))
            raise watch.hung[-1] from None
    cost.record(rows, time.monotonic() - start)
    return answer
