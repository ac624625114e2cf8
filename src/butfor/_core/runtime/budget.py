"""Time budgets, and Ctrl-C as a budget that ends early."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from butfor._core.errors import InputError


@dataclass
class _Clock:
    """What a budget shares with its portions: time that does not count, and cancellation."""

    excused: float = 0.0
    cancelled: threading.Event = field(default_factory=threading.Event)
    errors: list[InputError] | None = None  # None where an error ends the work at once

    def now(self) -> float:
        return time.monotonic() - self.excused


class Budget:
    """Wall-clock seconds that work may take. Engines poll `spent` and return what they have."""

    def __init__(self, seconds: float | None = None) -> None:
        if seconds is not None and not seconds >= 0:
            raise InputError(f"seconds must be zero or more, not {seconds}.")
        self._clock = _Clock()
        self._start = self._clock.now()
        self._seconds = math.inf if seconds is None else seconds

    def __reduce__(self) -> tuple[type["Budget"], tuple[float]]:
        """Travel to another machine as the time that is left, which runs on from its arrival."""
        return Budget, (self.remaining,)

    @property
    def elapsed(self) -> float:
        return self._clock.now() - self._start

    @property
    def remaining(self) -> float:
        return 0.0 if self.cancelled else max(0.0, self._seconds - self.elapsed)

    @property
    def timed(self) -> bool:
        """False if only counts end the work, whose result then depends on the seed alone."""
        return self._seconds < math.inf

    @property
    def spent(self) -> bool:
        return self.remaining <= 0

    @property
    def cancelled(self) -> bool:
        return self._clock.cancelled.is_set()

    def cancel(self) -> None:
        """End this budget, the one that it came from, and all their portions."""
        self._clock.cancelled.set()

    def end(self) -> None:
        """End this portion alone, since its work is done."""
        self._seconds = 0.0

    def keep_errors(self) -> list[InputError]:
        """Let an error end this budget as Ctrl-C does. The caller must raise what is listed."""
        if self._clock.errors is None:
            self._clock.errors = []
        return self._clock.errors

    @contextmanager
    def ending_on_error(self) -> Iterator[None]:
        """Run work whose results so far are worth having, should the model fail midway."""
        try:
            yield
        except InputError as error:
            if self._clock.errors is None:
                raise
            self._clock.errors.append(error)
            self.cancel()

    def portion(self, share: float = 1.0, *, at_most: float = math.inf) -> "Budget":
        """Return a budget for one stage: a share of the time that is left, capped in seconds."""
        return self.limited(min(self.remaining * share, at_most))

    def limited(self, seconds: float = math.inf) -> "Budget":
        """Return a budget of its own length, which shares only pauses and cancellation."""
        part = Budget(seconds)
        part._clock, part._start = self._clock, self._clock.now()
        return part

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock for work that is done once for each installation, such as compiling."""
        start = time.monotonic()
        try:
            yield
        finally:
            self._clock.excused += time.monotonic() - start


@contextmanager
def interruptible(budget: Budget) -> Iterator[None]:
    """Let the first Ctrl-C end the budget, which keeps the results so far. A second one raises."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def on_interrupt(*_: object) -> None:
        if budget.cancelled:
            raise KeyboardInterrupt
        budget.cancel()

    previous = signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
