"""Calling a service politely: a rate limit, and retries that back off."""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import tenacity

from butfor._core.errors import InputError
from butfor._core.formats.services.service import Settings

Answer = TypeVar("Answer")

MAX_WAIT_SECONDS = 120.0
# Jitter keeps audits that failed together from coming back together.
_BACKOFF = tenacity.wait_exponential(0.4, max=30) + tenacity.wait_random(0, 0.1)


class TransientError(Exception):
    """A failure that may be gone at the next attempt."""

    def __init__(self, cause: str, wait: float | None = None) -> None:
        super().__init__(cause)
        self.wait = wait  # in seconds, if the service named one


class RetryPolicy:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._next_start, self._lock = time.monotonic(), threading.Lock()

    def pace(self) -> None:
        """Wait until the rate limit allows another request."""
        with self._lock:
            if (early := self._next_start - time.monotonic()) > 0:
                time.sleep(early)
            self._next_start = time.monotonic() + 1 / self._settings.rate

    def call(self, attempt: Callable[[], Answer]) -> Answer:
        """Make one attempt as often as the settings allow, or raise InputError."""
        attempts = self._settings.retries + 1
        try:
            return tenacity.Retrying(
                sleep=time.sleep,
                stop=tenacity.stop_after_attempt(attempts),
                wait=_wait,
                retry=tenacity.retry_if_exception_type(TransientError),
                reraise=True,
            )(attempt)
        except TransientError as error:
            raise InputError(f"after {attempts} attempt(s), {error}") from None


def _wait(state: Any) -> float:
    error = state.outcome.exception()
    if (error.wait or 0) > MAX_WAIT_SECONDS:
        raise InputError(
            f"asks for a pause of {error.wait:,.0f} s, and the limit is "
            f"{MAX_WAIT_SECONDS:.0f}. It {error}"
        )
    return _BACKOFF(state) if error.wait is None else float(error.wait)
