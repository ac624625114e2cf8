"""Runs the many small certifications of an explanation, within one budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.fairness.provers import Outcome
from butfor._core.fairness.rates import rate_of
from butfor._core.graph.model import GraphModel
from butfor._core.loading.problem import Problem
from butfor._core.results.evidence import Rate
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.progress import OnProgress, Progress
from butfor._core.search.estimate import Estimate
from butfor._core.space.measure import Measure
from butfor._core.space.variants import Variants

if TYPE_CHECKING:
    from butfor._core.certify.rate import Bounds, Refinement

Made = TypeVar("Made")

_RATES = "The rates of rules and of the population are"
_NEGLIGIBLE, _VACUOUS = 1e-3, 0.99
_FEWEST_SAMPLES = 200


@dataclass(frozen=True, eq=False)
class Question:
    """A rate to bound, and how much of the effort it deserves."""

    variants: Variants
    measure: Measure
    weight: float = 1.0


def telling_rate(lower: float, upper: float, estimate: Estimate, complete: bool) -> Rate:
    """Make one record, without a figure that says next to nothing, as after too little time."""
    certified = Outcome(lower * (lower > _NEGLIGIBLE * upper), upper if upper < _VACUOUS else 1.0)
    estimate = estimate if estimate.samples >= _FEWEST_SAMPLES else Estimate()
    return rate_of(certified, estimate, complete=complete)


class Certifier:
    """Starts no certification that there is no time to set up, and remembers what was refused."""

    def __init__(
        self, problem: Problem, workers: Workers, progress: OnProgress, *, idle: bool = False
    ) -> None:
        """An `idle` one certifies nothing, and so needs no compiler."""
        self.workers, self._progress = workers, progress
        self._model = problem.model.opened() if problem.model.is_open and not idle else None
        self._setup_seconds = 0.0
        self._refusals: dict[str, str] = {}

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(
            f"{what} not certified, because {why}." for what, why in self._refusals.items()
        )

    def on_progress(self, update: Progress) -> None:
        """Pass on only what is not a bound, which a watcher would take for the whole rate's."""
        if update.upper is None:
            self._progress(update)

    def set_up(self, what: str, budget: Budget, make: Callable[[GraphModel], Made]) -> Made | None:
        """Return what `make` makes of the model, unless that is refused or would take too long."""
        if self._model is None or what in self._refusals:
            return None
        if budget.remaining <= 1.5 * self._setup_seconds:
            return None
        begun = budget.elapsed
        try:
            return make(self._model)
        except UnsupportedError as error:
            self._refusals[what] = str(error).rstrip(".")
            return None
        finally:
            self._setup_seconds = budget.elapsed - begun

    def bound_rates(
        self, questions: Sequence[Question], budget: Budget, boxes: int | None
    ) -> "list[Bounds | None]":
        """Answer each question in turn, with its share of what the earlier ones left."""
        weights = np.sqrt([question.weight for question in questions])
        found = []
        for place, question in enumerate(questions):
            share = weights[place] / weights[place:].sum()
            own = None if boxes is None else int(boxes * weights[place] / weights.sum())
            portion = budget.portion(share)
            refinement = self.set_up(_RATES, budget, partial(self._refinement, question, budget))
            found.append(
                refinement.run(portion, self.workers, max_boxes=own) if refinement else None
            )
        return found

    def _refinement(self, question: Question, budget: Budget, model: GraphModel) -> "Refinement":
        with budget.paused():  # importing Numba is start-up
            from butfor._core.certify.rate import Refinement

        return Refinement(
            model, question.variants, budget, progress=self.on_progress, measure=question.measure
        )
