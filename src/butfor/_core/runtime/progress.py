"""What a running task tells whoever is watching."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """One update: the stage in plain words, and the counts or certified bounds where it has any."""

    stage: str
    done: int | None = None
    total: int | None = None
    lower: float | None = None
    upper: float | None = None


OnProgress = Callable[[Progress], None]


def silent(_: Progress) -> None:
    """Take an update and show nothing."""
