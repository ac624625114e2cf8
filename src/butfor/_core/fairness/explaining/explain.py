"""Beyond the bare rate: who is affected, how many of a realistic population, and by how much."""

from butfor._core.fairness.explaining.certifier import Certifier
from butfor._core.fairness.explaining.who import study_rules
from butfor._core.fairness.findings import Findings
from butfor._core.results.explanation import Explanation, Segment
from butfor._core.runtime.context import Context
from butfor._core.runtime.progress import Progress

_SHARE_OF_BOXES = 5  # one in so many, under a budget in boxes
_SHARE_FOR_THE_CHANGE, _SHARE_FOR_RULES = 0.25, 0.55  # the population has the rest


def explain_briefly(findings: Findings, context: Context) -> None:
    """Tell who is affected, from the people who have been checked already."""
    findings.parts["explanation"] = Explanation()
    if not findings.problem.model.remote:
        context.progress(Progress("Finding who is affected"))
        certifier = Certifier(findings.problem, context.workers, context.progress, idle=True)
        rules = study_rules(findings, certifier, context.budget, context.seed, None)
        findings.parts["explanation"] = Explanation(rules=rules)


def explain(findings: Findings, context: Context) -> None:
    """Of a model that is proved fair, there is only the size of the change to tell.

    A service is not called, since each part takes many thousands of calls.
    """
    problem, budget, seed, fair = findings.problem, context.budget, context.seed, findings.proved
    findings.parts["explanation"] = Explanation()
    if budget.spent or not problem.depends_on_protected or problem.model.remote:
        return
    with budget.paused():  # Numba and SciPy are slow to import
        from butfor._core.fairness.explaining.largest_change import study_change
        from butfor._core.fairness.explaining.population import study_population
    boxes = (
        None if context.boxes is None else context.boxes // _SHARE_OF_BOXES // (1 if fair else 3)
    )
    certifier = Certifier(problem, context.workers, context.progress)
    rules: tuple[Segment, ...] = ()
    population = None
    context.progress(Progress("Bounding the change in score"))
    within = budget.portion(1 if fair else _SHARE_FOR_THE_CHANGE)
    change = study_change(problem, certifier, within, seed, boxes)
    if not fair:
        context.progress(Progress("Finding who is affected"))
        within = budget.portion(_SHARE_FOR_RULES if problem.data else 1)
        rules = study_rules(findings, certifier, within, seed, boxes)
        context.progress(Progress("Weighing by the population"))
        population = study_population(problem, certifier, budget, seed, boxes)
    findings.parts["explanation"] = Explanation(
        rules=rules, population=population, largest_change=change, notes=certifier.notes
    )
