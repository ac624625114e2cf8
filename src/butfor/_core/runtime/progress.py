"""What a running task tells whoever is watching."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Progress:
    """One update: the stage in plain words, and the counts or certified bounds where it has any."""

    stage: str
    """What is being done."""
    done: int | None = None
    """How many of its items are done."""
    total: int | None = None
    """How many there are."""
    lower: float | None = None
    """The certified lower bound on the rate so far."""
    upper: float | None = None
    """The certified upper bound."""
    so_far: Callable[[], Any] | None = field(default=None, repr=False, compare=False)
    """Makes the result of an audit or a proof as it stands. A later stage can take parts back."""


OnProgress = Callable[[Progress], None]


def silent(_: Progress) -> None:
    """Take an update and show nothing."""
