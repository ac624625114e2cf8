"""Audit, prove and search: each loads a problem, and runs its plan on it."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from butfor._core.errors import InputError, abridge, option
from butfor._core.fairness import baseline, plans
from butfor._core.fairness.exporting import export_paths
from butfor._core.fairness.gates import check_limits
from butfor._core.fairness.grouping import check_groups
from butfor._core.fairness.options import Options
from butfor._core.fairness.pipeline import answer
from butfor._core.groups.options import GroupOptions
from butfor._core.loading.load import load, related
from butfor._core.loading.problem import Problem
from butfor._core.loading.vetting import vet
from butfor._core.results.fairness import AuditResult, ProveResult
from butfor._core.results.provenance import question, record
from butfor._core.results.result import Provenance
from butfor._core.results.search import SearchResult
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.context import Context, open_context
from butfor._core.runtime.files import check_output, validate
from butfor._core.runtime.progress import Progress
from butfor._core.runtime.watch import watching
from butfor._core.space.pairs import PairSpace

_CALLS, _TESTS_OF_SG, _SECONDS_OF_A_SOLVER = 20_000, 1_000, 60.0
_SECONDS_TO_LOAD = 60.0


def audit(arguments: Mapping[str, Any]) -> AuditResult:
    options, provenance = _read(arguments)
    earlier = None if options.baseline is None else baseline.read_baseline(options.baseline)
    if earlier is None and options.max_worse is not None:
        raise InputError(
            f"{option('max_worse')} needs an earlier report to compare with. Give "
            f"{option('baseline')}."
        )
    if (options.seconds, options.boxes, options.certificate) == (None, None, None):
        options = replace(options, brief=True)
    problem = _load(options, stream=True)
    check_limits(options, problem)
    check_groups(problem, options.label is not None)
    with _open(options, provenance, plans.AUDIT_SECONDS) as context:
        problem = _pose(problem, options, context)
        if earlier is not None:
            baseline.check_comparable(earlier, problem)
        plan = plans.BRIEF_AUDIT if options.brief else plans.AUDIT
        result = answer(problem, plan, context, options, AuditResult, provenance)
    return result if earlier is None else baseline.beside(earlier, result, options.max_worse)


def prove(arguments: Mapping[str, Any]) -> ProveResult:
    options, provenance = _read(arguments)
    problem = _load(options, need_rows=False)
    with _open(options, provenance, plans.PROVE_SECONDS) as context:
        problem = _pose(problem, options, context)
        return answer(problem, plans.PROVE, context, options, ProveResult, provenance)


def search(arguments: Mapping[str, Any]) -> SearchResult:
    """The model is not compared with its library first: here the library gives every answer."""
    from butfor._core.fairness.searching.plan import SEARCH  # an audit need not wait for these
    from butfor._core.fairness.searching.strategy import strategy_name
    from butfor._core.search.strategies import strategy_named

    options, provenance = _read(arguments)
    strategy_named(name := strategy_name(options))
    problem = _load_for_search(options)
    by_solver = name in ("concolic", "dual")
    if by_solver and not problem.relation.plain:
        raise InputError(
            f"The strategy {name} takes no {option('epsilon')} or {option('one_way')}; prove does."
        )
    if (options.tests, options.calls, options.seconds) == (None, None, None):
        # SG's 1,000 tests are five million calls, which nobody should pay for unasked.
        by_tests = name == "sg" and not problem.model.remote
        budget: dict[str, Any] = {"tests": _TESTS_OF_SG} if by_tests else {"calls": _CALLS}
        options = replace(options, **{"seconds": _SECONDS_OF_A_SOLVER} if by_solver else budget)
    run = {"seed": options.seed, "workers": options.workers, "progress": options.progress}
    with open_context(seconds=options.seconds, **run) as context:  # type: ignore[arg-type]
        return answer(problem, SEARCH, context, options, SearchResult, provenance)


def _load(options: Options, **how: Any) -> Problem:
    """Loading is outside the budget, but it may call the model, and must not hang on that."""
    seconds = _SECONDS_TO_LOAD if options.seconds is None else options.seconds
    with watching(Budget(seconds), options.progress):
        return load(options.model, **options.for_loading, **how)


def _load_for_search(options: Options) -> Problem:
    if options.words is None:
        return _load(options)
    from butfor._core.fairness.searching.texts import load_texts

    if options.schema is not None or options.where is not None or options.epsilon:
        raise InputError(
            f"A model of text ({option('words')}) takes no {option('schema')}, {option('where')} "
            f"or {option('epsilon')}."
        )
    problem = load_texts(
        options.model,
        protected=options.protected,
        words=options.words,
        data=options.data,
        column=options.text,
        threshold=options.threshold,
        tolerance=options.tolerance,
        trust=options.trust,
    )
    return related(replace(problem, stated_favorable=options.favorable), None, options.one_way)


def _read(arguments: Mapping[str, Any]) -> tuple[Options, Provenance]:
    """Refuse, before any work is done, what cannot be counted or written."""
    provenance = record(arguments)
    others = {name: v for name, v in arguments.items() if name not in GroupOptions.model_fields}
    options = Options(**others, groups=validate(GroupOptions, provenance.options, "audit"))
    for name in ("boxes", "tests", "calls", "examples"):
        if (count := getattr(options, name)) is not None and not (count >= 0 and count % 1 == 0):
            raise InputError(f"{option(name)} must be a whole number, zero or more, not {count}.")
    if not (isinstance(options.risk, float) and 0 < options.risk < 1):
        raise InputError(f"{option('risk')} must be above 0 and below 1, not {options.risk!r}.")
    exported = () if options.export is None else export_paths(options.export, options.files)
    if options.certificate is not None:
        if options.epsilon or options.one_way:
            raise InputError(
                f"A certificate cannot be made with {option('epsilon')} or {option('one_way')}."
            )
        check_output(options.certificate, (*options.files, *exported))
    options.progress(Progress("Reading the model and the table"))
    return options, provenance


def _open(
    options: Options, provenance: Provenance, seconds: float
) -> AbstractContextManager[Context]:
    unlimited = options.seconds is None and options.boxes is None
    return open_context(
        question(provenance),
        seconds=seconds if unlimited else options.seconds,
        boxes=options.boxes,
        seed=options.seed,
        workers=options.workers,
        scheduler=options.scheduler,
        checkpoint=options.checkpoint,
        resume=bool(options.resume),
        progress=options.progress,
    )


def _pose(problem: Problem, options: Options, context: Context) -> Problem:
    problem = vet(problem, context.budget, context.seed, context.progress)
    _refuse_empty(problem, context.budget)
    return problem


def _refuse_empty(problem: Problem, budget: Budget) -> None:
    """Refuse a question about nobody, to which "fair" would be a misleading answer."""
    variants, constraints = problem.variants, problem.variants.constraints
    real = None if problem.data is None else variants.expand(problem.data.rows[:100])
    if not constraints or (real is not None and (variants.admits(real).sum(axis=1) > 1).any()):
        return
    with budget.paused():
        from butfor._core.certify.integer import has_pairs

    if not has_pairs(PairSpace(problem.relation), budget):
        texts = abridge(constraint.text for constraint in constraints)
        raise InputError(
            f"Nobody in the domain has two variants to compare that both meet {texts}."
        )
