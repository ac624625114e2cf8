"""The one pipeline: a problem and a plan go in, and a result comes out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from butfor._core.errors import NoDecisionError, UnsupportedError
from butfor._core.fairness.findings import Findings
from butfor._core.fairness.options import Options
from butfor._core.fairness.provers import WITHIN_ROUNDING, Outcome, Prover
from butfor._core.fairness.replay import WITNESSES_SHOWN, confirm
from butfor._core.graph.decision import Tolerance
from butfor._core.loading.problem import Problem
from butfor._core.results.evidence import verdict_of
from butfor._core.results.fairness import FairnessResult
from butfor._core.results.result import Provenance
from butfor._core.runtime.context import Context
from butfor._core.runtime.progress import Progress
from butfor._core.runtime.watch import HungCallError

Kind = TypeVar("Kind", bound=FairnessResult)
Step = Callable[[Findings, Context], None]
Plan = Sequence["Stage"]


@dataclass(frozen=True)
class Stage:
    """One row of a plan: what to do, with how much of the time that is left, and when."""

    work: "Step | Prover | tuple[Stage, ...]"
    share: float = 1.0
    when: Sequence[Callable[[Findings], object]] = ()  # all must hold
    at_most: float = math.inf  # seconds
    at_least: float = 0.0  # with fewer seconds than this, it is not worth starting
    always: bool = False  # even after Ctrl-C, since it only puts on record what was found
    until: Callable[[Findings, Progress], bool] | None = None  # an update that ends it early


def run(problem: Problem, plan: Plan, context: Context, options: Options | None = None) -> Findings:
    findings = Findings(problem, options or Options())
    _run_stages(plan, findings, context)
    return findings


def answer(
    problem: Problem,
    plan: Plan,
    context: Context,
    options: Options,
    kind: type[Kind],
    provenance: Provenance,
) -> Kind:
    """Run a plan and return its result. If the model fails midway, the error carries that."""
    errors = context.budget.keep_errors()
    findings = Findings(problem, options)

    def so_far() -> Kind:
        return kind(**_fields(findings, context), provenance=provenance)

    def progress(update: Progress) -> None:
        context.progress(replace(update, so_far=so_far))

    _run_stages(plan, findings, replace(context, progress=progress))
    if errors and isinstance(errors[0], HungCallError):  # the time is up, which is no error
        findings.doubts.append(str(errors[0]))
        return so_far()
    if errors and isinstance(errors[0], NoDecisionError):  # no fault of the input, but no answer
        fields = _fields(findings, context) | {"obstacle": str(errors[0]).rstrip(".")}
        return kind(**fields | {"interrupted": False}, provenance=provenance)
    people, found = findings.people, findings.parts.get("search")
    if errors and not ((people and people.rows) or findings.estimate.samples or found):
        raise errors[0]
    result = so_far()
    if errors:
        errors[0].result = result
        raise errors[0]
    return result


def _run_stages(plan: Plan, findings: Findings, context: Context) -> None:
    for stage in plan:
        budget = context.budget
        if budget.timed:
            budget = budget.portion(stage.share, at_most=stage.at_most)
        wanted = stage.always or not (budget.cancelled or budget.remaining < stage.at_least)
        if not (wanted and all(holds(findings) for holds in stage.when)):
            continue
        own = context.within(budget)
        if stage.until:
            own = replace(own, progress=partial(_end_if, stage.until, findings, own))
        with budget.ending_on_error():
            if isinstance(stage.work, tuple):
                _run_stages(stage.work, findings, own)
            elif callable(stage.work):
                stage.work(findings, own)
            elif stage.work.supports(findings.problem):
                _attempt(stage.work, findings, own)


def _end_if(
    done: Callable[[Findings, Progress], bool], findings: Findings, own: Context, update: Progress
) -> None:
    own.progress(update)
    if done(findings, update):
        own.budget.end()


def _attempt(prover: Prover, findings: Findings, context: Context) -> None:
    earlier = findings.outcomes.get(type(prover), Outcome())
    if earlier.reason and earlier.state is None:
        return
    try:
        outcome = prover.run(findings.problem, context, earlier)
    except UnsupportedError as error:
        outcome = Outcome(reason=str(error).rstrip("."), programs=earlier.programs)
    if outcome.pairs and not findings.witnesses:
        found = [(pair, None) for pair in outcome.pairs[:WITNESSES_SHOWN]]
        findings.witnesses, noisy = confirm(findings.problem, found, False, context)
        findings.noisy |= noisy
        if not (findings.witnesses or findings.noisy):
            outcome = replace(outcome, reason=WITHIN_ROUNDING)
    findings.outcomes[type(prover)] = outcome


def question_fields(findings: Findings) -> dict[str, object]:
    """Return the fields of a result that say what was asked."""
    problem = findings.problem
    model, relation = problem.model, problem.relation
    return {
        "protected": problem.variants.names,
        "favorable": problem.favorable_names,
        "threshold": findings.options.threshold,
        "tolerance": model.rule.gap if isinstance(model.rule, Tolerance) else None,
        "where": problem.where,
        "epsilon": relation.reaches,
        "one_way": relation.one_way.condition.text if relation.one_way else None,
        "domain": model.schema,
        "inferred": problem.inferred,
        "on_a_grid": not relation.complete,
    }


def _fields(findings: Findings, context: Context) -> dict[str, Any]:
    problem, certified = findings.problem, findings.certified
    return {
        **question_fields(findings),
        "verdict": verdict_of(findings.witnesses, certified.proof),
        "data": findings.data,
        "flips": findings.flips,
        "rate": findings.rate,
        "witnesses": tuple(findings.witnesses),
        **findings.group_fields,
        "proof": certified.proof,
        "obstacle": certified.reason,
        "programs": sum(outcome.programs for outcome in findings.outcomes.values()),
        "history": certified.history,
        "noisy": findings.noisy,
        "model": problem.model.name,
        "table": None if problem.data is None else problem.data.origin,
        "library": library.name if (library := problem.model.library) else None,
        "unvaried": findings.unvaried,
        "doubts": tuple(findings.doubts),
        "notes": (*problem.notes, *findings.notes, *context.notes),
        "seconds": round(context.budget.elapsed, 3),
        "interrupted": context.budget.cancelled,
        **{name: part for name, part in findings.parts.items() if not name.startswith("_")},
    }
