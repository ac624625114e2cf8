"""The stages that put made-up people to the model: a sample of the domain, or all of it."""

from collections.abc import Callable

from butfor._core.fairness.findings import Findings
from butfor._core.fairness.provers import BranchAndBound
from butfor._core.fairness.rates import is_tight
from butfor._core.loading.problem import Problem
from butfor._core.results.evidence import OpenBoxes
from butfor._core.runtime.context import Context
from butfor._core.runtime.progress import Progress
from butfor._core.search.estimate import Estimate, enumerate_rate, estimate_rate
from butfor._core.space.measure import Measure
from butfor._core.space.sampling import within_boxes

_CALLS = 8_000_000
_CALLS_TO_A_SERVICE = 4_000  # for the estimate, since each may be paid for
_CALLS_TO_ENUMERATE = 1_000_000
_PEOPLE_TO_TIGHTEN = 10**9  # more than any rate needs, unless the constraints admit few
_FEWEST_CALLS = 200_000  # to an open model, which cost next to nothing and show a rare rate better
_MOST_OPEN_SHARE, _MOST_OPEN_BOXES = 0.25, 50_000  # past these, sampling them gains too little
_MOST_OPEN_VALUES = 2**23  # each box lists the values of every category


def sample(findings: Findings, context: Context) -> None:
    """Unless the user gave a budget to spend, this ends once the question is answered."""
    problem, options = findings.problem, findings.options
    fewest = problem.model.is_open * _FEWEST_CALLS // len(problem.relation)

    def enough(estimate: Estimate) -> bool:
        settled = findings.witnesses or estimate.found
        return bool(settled) and estimate.samples >= fewest and is_tight(estimate, options.risk)

    findings.estimate = sample_rate(
        problem,
        context,
        enough=enough if options.brief else lambda estimate: False,
        earlier=findings.estimate,
    )


def enumerate_domain(findings: Findings, context: Context) -> None:
    findings.estimate = count_everybody(findings.problem, context)


def count_everybody(problem: Problem, context: Context) -> Estimate:
    most = min(_CALLS_TO_ENUMERATE, _most_calls(problem, context)) // len(problem.relation)
    return enumerate_rate(problem.model, problem.relation, context.budget, most=most)


def tighten(findings: Findings, context: Context) -> None:
    """Go on with the sample until the rate is known to half a point."""
    findings.estimate = sample_rate(
        findings.problem,
        context,
        calls=_PEOPLE_TO_TIGHTEN * len(findings.problem.relation),
        enough=lambda estimate: is_tight(estimate, findings.options.risk),
        earlier=findings.estimate,
    )


def sample_rate(
    problem: Problem,
    context: Context,
    *,
    calls: int | None = None,
    enough: Callable[[Estimate], bool] = lambda estimate: False,
    earlier: Estimate | None = None,
) -> Estimate:
    if not problem.depends_on_protected:
        return Estimate()
    context.progress(Progress("Sampling the domain"))
    if calls is None or problem.model.remote:
        calls = min(calls or _CALLS, _most_calls(problem, context))
    return estimate_rate(
        problem.model,
        problem.relation,
        context.budget,
        seed=context.seed,
        most=max(1, calls // len(problem.relation)),
        workers=context.workers,
        earlier=earlier,
        enough=enough,
    )


def _most_calls(problem: Problem, context: Context) -> int:
    if problem.model.remote:
        return _CALLS_TO_A_SERVICE
    return _CALLS if context.budget.timed else _CALLS // 4


def sample_open_boxes(findings: Findings, context: Context) -> None:
    """Sample only what branch and bound has left open, if that is a small part of the domain.

    A draw there is worth 1 / share draws from the whole.
    """
    problem, outcome = findings.problem, findings.outcomes.get(BranchAndBound)
    if outcome is None or outcome.state is None:
        return
    values = 1 + sum(len(feature.values) for feature in problem.model.schema.features)
    most = min(_MOST_OPEN_BOXES, _MOST_OPEN_VALUES // values)
    if (found := outcome.state.partition.undecided(most)) is None:
        return
    boxes, settled, admitted = found
    masses = Measure.uniform(problem.model.schema).mass(boxes)
    if not 0 < (share := float(masses.sum()) / admitted) <= _MOST_OPEN_SHARE:
        return
    context.progress(Progress("Sampling what is not yet certified"))
    estimate = estimate_rate(
        problem.model,
        problem.relation,
        context.budget,
        seed=context.seed + 1,
        most=_most_calls(problem, context) // len(problem.relation),
        draw=within_boxes(boxes, masses),
        workers=context.workers,
    )
    # Those whom the constraints do not admit are in `share`, and count as having no witness.
    findings.open_boxes = OpenBoxes(
        share=share, settled=settled, samples=estimate.drawn, found=estimate.found
    )
