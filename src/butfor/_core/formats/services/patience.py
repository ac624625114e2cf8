"""Calling a service politely: a rate limit, and retries that back off."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from butfor._core.errors import InputError
from butfor._core.formats.services.service import Settings

Answer = TypeVar("Answer")

MAX_WAIT_SECONDS = 120.0
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30.0


class PassingError(Exception):
    """A failure that may be gone at the next attempt."""

    def __init__(self, cause: str, wait: float | None = None) -> None:
        super().__init__(cause)
        self.wait = wait  # in seconds, if the service named one


class Patience:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._next_start = time.monotonic()

    def call(self, attempt: Callable[[], Answer]) -> Answer:
        """Make one request, as often as the settings allow, or raise InputError."""
        failures, backoff = 0, _FIRST_WAIT_SECONDS
        while True:
            if (early := self._next_start - time.monotonic()) > 0:
                time.sleep(early)
            self._next_start = time.monotonic() + 1 / self._settings.rate
            try:
                return attempt()
            except PassingError as error:
                failures += 1
                if failures > self._settings.retries:
                    raise InputError(f"after {failures} attempt(s), {error}") from None
                if (error.wait or 0) > MAX_WAIT_SECONDS:
                    raise InputError(
                        f"asks for a pause of {error.wait:,.0f} s, and the limit is "
                        f"{MAX_WAIT_SECONDS:.0f}. It {error}"
                    ) from None
                # Jitter keeps audits that failed together from coming back together.
                wait = backoff * random.uniform(0.75, 1) if error.wait is None else error.wait
                self._next_start = max(self._next_start, time.monotonic() + wait)
                backoff = min(2 * backoff, _LONGEST_BACKOFF_SECONDS)
