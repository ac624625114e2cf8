"""What a long task works with: its time, its workers and its checkpoint."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from butfor._core.errors import InputError
from butfor._core.results.provenance import question
from butfor._core.results.result import Provenance
from butfor._core.runtime.budget import Budget, interruptible
from butfor._core.runtime.checkpoint import Checkpoint, open_checkpoint
from butfor._core.runtime.executor import Workers, open_workers
from butfor._core.runtime.files import StrPath


@dataclass(frozen=True, eq=False)
class Effort:
    budget: Budget
    workers: Workers
    checkpoint: Checkpoint
    boxes: int | None  # a budget in counts for branch and bound


@contextmanager
def open_effort(
    provenance: Provenance,
    *,
    seconds: float | None,
    boxes: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    checkpoint: StrPath | None = None,
    resume: bool = False,
) -> Iterator[Effort]:
    """Start the workers and then the clock, which the first Ctrl-C stops."""
    if boxes is not None and boxes < 0:
        raise InputError(f"boxes must be zero or more, not {boxes}.")
    with open_workers(workers, scheduler) as pool:
        budget = Budget(seconds)
        asked = question(provenance)
        with interruptible(budget), open_checkpoint(checkpoint, asked, resume, budget) as kept:
            yield Effort(budget, pool, kept, boxes)
