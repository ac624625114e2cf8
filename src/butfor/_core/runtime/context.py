"""What a long task works with: its time, its workers, its seed and its checkpoint."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from butfor._core.runtime.budget import Budget, interruptible
from butfor._core.runtime.checkpoint import Checkpoint, open_checkpoint
from butfor._core.runtime.executor import Workers, open_workers
from butfor._core.runtime.files import StrPath
from butfor._core.runtime.progress import OnProgress, silent
from butfor._core.runtime.watch import watching


@dataclass(frozen=True, eq=False)
class Context:
    budget: Budget
    workers: Workers
    seed: int = 0
    boxes: int | None = None  # a budget in counts for branch and bound
    progress: OnProgress = silent
    checkpoint: Checkpoint = field(default_factory=Checkpoint)

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.checkpoint.notes, *self.workers.notes)

    def within(self, budget: Budget) -> "Context":
        return replace(self, budget=budget)


@contextmanager
def open_context(
    question: str = "",
    *,
    seconds: float | None,
    boxes: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    checkpoint: StrPath | None = None,
    resume: bool = False,
    progress: OnProgress = silent,
) -> Iterator[Context]:
    """Start the workers and then the clock, which the first Ctrl-C stops.

    `question` is a fingerprint of what was asked, under which checkpoints are kept.
    """
    budget = Budget(seconds)
    with ExitStack() as stack:
        with budget.paused():
            pool = stack.enter_context(open_workers(workers, scheduler, budget))
        with (
            interruptible(budget),
            watching(budget, progress),
            open_checkpoint(checkpoint, question, resume, budget) as kept,
        ):
            yield Context(budget, pool, seed, boxes, progress, kept)
