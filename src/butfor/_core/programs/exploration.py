"""What every symbolic interpreter keeps while it runs: what can happen, and what went wrong."""

from collections.abc import Iterator
from contextlib import contextmanager

from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.bisection import stated_ranges
from butfor._core.smt.ranges import NO, YES, Ranges
from butfor._core.smt.solver import Solution, solve
from butfor._core.smt.terms import FALSE, TRUE, Term

MAX_TURNS = 1024  # of a loop whose end depends on a varied input
MAX_DEPTH = 600  # of calls

OUT_OF_TIME = "the time ran out here"
LONG_LOOP = "this loop was still running when the time ran out"
UNBOUNDED_LOOP = f"this loop can run more than {MAX_TURNS:,} times"
ENDLESS_LOOP = "this loop never ends"
DEEP_CALLS = f"calls can nest more than {MAX_DEPTH} deep"

_SHORT_LOOP = 64
_CHECK_SECONDS = 1.0


class Exploration:
    """The assumptions of one question. Any doubt about a path counts as "it can be taken"."""

    def __init__(self, assumed: Term, budget: Budget) -> None:
        self.budget = budget
        self.ranges = Ranges(stated_ranges(assumed))
        self._going = [assumed]
        self._for_long_loops = budget.portion(0.7)

    def settled(self, condition: Term) -> Term:
        """Return a constant in the place of a condition that the stated ranges decide."""
        if condition.is_constant:
            return condition
        found = self.ranges[condition]
        return TRUE if found == YES else FALSE if found == NO else condition

    def exclude(self, condition: Term) -> None:
        """Note that runs have stopped where a condition holds."""
        self._going.append(f.negate(condition))

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """Forget afterwards which runs have stopped meanwhile."""
        count = len(self._going)
        try:
            yield
        finally:
            del self._going[count:]

    def example(self, condition: Term) -> Solution:
        """Look for a run that is still going, and on which a condition holds."""
        budget = self.budget.portion(0.2, at_most=_CHECK_SECONDS)
        return solve(f.both(*self._going, condition), budget)

    def possible(self, condition: Term) -> bool:
        return self.example(condition).status != "unsat"

    def must_leave(self, turns: int, forks: int) -> str | None:
        """Say why a loop must be given up, after so many turns, of which `forks` lost some runs.

        Long loops go first when time is short, so that the runs that are past them can finish.
        """
        if self.budget.spent or (turns > _SHORT_LOOP and self._for_long_loops.spent):
            return LONG_LOOP
        return UNBOUNDED_LOOP if forks > MAX_TURNS else None


def is_time_to_check(count: int) -> bool:
    """Ask a solver whether a loop can go on only at 4, 8, 16...: extra turns cost less."""
    return count >= 4 and count & (count - 1) == 0
