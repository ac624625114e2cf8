"""Beyond the bare rate: who is affected, how many of a realistic population, and by how much."""

from butfor._core.fairness.explaining.certifier import Certifier
from butfor._core.fairness.explaining.largest_change import LargestChange, study_change
from butfor._core.fairness.explaining.population import Population, study_population
from butfor._core.fairness.explaining.who import Rule, study_rules
from butfor._core.loading.vetting import Vetted
from butfor._core.results.result import Frozen
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.progress import OnProgress, Progress, silent

_BOXES = 20_000  # where neither seconds nor boxes are given


class Explanation(Frozen):
    """docs/explain.md describes each field. A part that does not apply is empty."""

    rules: tuple[Rule, ...] = ()
    population: Population | None = None
    largest_change: LargestChange | None = None
    notes: tuple[str, ...] = ()


def explain(
    subject: Vetted,
    budget: Budget,
    workers: Workers,
    *,
    seed: int,
    boxes: int | None = None,
    fair: bool = False,
    progress: OnProgress = silent,
) -> Explanation:
    """Explain a model that is not noisy, within the budget, and in about so many `boxes` in all.

    If it is known to be `fair`, there is only the size of the change to tell. A service is not
    called, since each part takes many thousands of calls.
    """
    if budget.spent or subject.ignores(subject.variants) or subject.model.remote:
        return Explanation()
    if boxes is None and not budget.timed:
        boxes = _BOXES
    each = None if boxes is None else boxes // (1 if fair else 3)
    certifier = Certifier(subject, workers, progress)
    progress(Progress("Bounding the change in score"))
    change = study_change(subject, certifier, budget.portion(1 if fair else 0.25), seed, each)
    if fair:
        return Explanation(largest_change=change, notes=certifier.notes)
    progress(Progress("Finding who is affected"))
    rules = study_rules(subject, certifier, budget.portion(0.55 if subject.data else 1), seed, each)
    progress(Progress("Weighing by the population"))
    population = study_population(subject, certifier, budget, seed, each)
    return Explanation(
        rules=rules, population=population, largest_change=change, notes=certifier.notes
    )
