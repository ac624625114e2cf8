"""The audit: does the model decide otherwise but for a protected feature, for whom, how often?"""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import ClassVar

from butfor._core.errors import InputError
from butfor._core.fairness.attesting.notary import Notary
from butfor._core.fairness.auditing import comparison
from butfor._core.fairness.auditing.caveats import assumptions, doubts, narrow_proof
from butfor._core.fairness.auditing.comparison import Comparison
from butfor._core.fairness.auditing.gap import Gap, study_gap
from butfor._core.fairness.auditing.gates import Gate, Limits
from butfor._core.fairness.auditing.linked import Linked, study_links
from butfor._core.fairness.effort import Effort, open_effort
from butfor._core.fairness.evidence import DataCheck, Rate, Verdict, Witness, replay
from butfor._core.fairness.explaining.explain import Explanation, explain
from butfor._core.fairness.groups import Grouping
from butfor._core.fairness.noise import confirm
from butfor._core.fairness.people import WITNESSES_SHOWN, People, check_people
from butfor._core.fairness.rates import (
    Certified,
    Moment,
    Proof,
    certify_rate,
    combine,
    sample_rate,
)
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.model import GraphModel
from butfor._core.graph.witness import Pair
from butfor._core.loading.subject import load
from butfor._core.loading.vetting import Vetted, confirm_for_proof, vet
from butfor._core.results.provenance import record
from butfor._core.results.result import Result, Source
from butfor._core.results.stored import read_report
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.files import StrPath
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.search import descent
from butfor._core.search.estimate import Estimate
from butfor._core.space.schema import Schema, Value
from butfor._core.space.schema_file import SchemaSource
from butfor._core.space.tables import TableSource

_SECONDS = 10.0
_SECONDS_TO_EXPLAIN = 0.8  # in less, too little is learned
_SEARCH_CALLS = 20_000


class AuditResult(Result):
    """What `audit` found. docs/audit.md describes each field."""

    task: ClassVar[str] = "audit"

    verdict: Verdict
    protected: tuple[str, ...]
    data: DataCheck | None
    rate: Rate
    witnesses: tuple[Witness, ...]
    groupings: tuple[Grouping, ...] = ()
    gap: Gap | None = None
    linked: Linked | None = None
    explanation: Explanation | None = None
    baseline: Comparison | None = None
    gates: tuple[Gate, ...] = ()
    proof: Proof | None = None
    obstacle: str | None = None  # why nothing is certified
    history: tuple[Moment, ...] = ()
    certificate: Source | None = None
    noisy: bool = False
    model: str
    table: str | None
    library: str | None  # on which witnesses were replayed, if not the graph or the model itself
    favorable: Value | None
    tolerance: float | None
    where: str | None
    domain: Schema
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...]
    seconds: float
    interrupted: bool


def audit(
    model: object,
    *,
    protected: str | Sequence[str],
    data: TableSource | None = None,
    schema: SchemaSource | None = None,
    label: str | None = None,
    favorable: Value | None = None,
    threshold: float | None = None,
    tolerance: float | None = None,
    bands: Mapping[str, Sequence[float]] | None = None,
    where: str | None = None,
    max_flipped: float | None = None,
    max_rate: float | None = None,
    min_ratio: float | None = None,
    baseline: "StrPath | AuditResult | None" = None,
    max_worse: float | None = None,
    certificate: StrPath | None = None,
    seconds: float | None = None,
    boxes: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    checkpoint: StrPath | None = None,
    resume: bool = False,
    trust: bool = False,
    progress: OnProgress = silent,
) -> AuditResult:
    """Find out whether, for whom and how often changing only `protected` changes the decision.

    `model` is a path, a URL, "file.py:name", a fitted estimator or a function of a DataFrame.
    Give `data` (a path or a DataFrame), a `schema`, or both. The work ends after `seconds`, or at
    Ctrl-C, with what is known by then. The default is 10, after one pass over a table that is
    large enough to be streamed. With `boxes` and no `seconds`, only counts limit the work, and
    the result depends on the seed alone. `certificate` names a file for a proof of the bounds,
    which `verify` checks; they are then wider. Bad input raises `InputError`.
    """
    provenance = record(locals())
    notary = Notary.of(certificate, (model, data, schema, baseline))
    earlier = None if baseline is None else read_report(baseline, AuditResult)
    if earlier is None and max_worse is not None:
        raise InputError("--max-worse needs an earlier report to compare with. Give --baseline.")
    progress(Progress("Reading the model and the table"))
    subject = load(
        model,
        protected=protected,
        data=data,
        schema=schema,
        label=label,
        favorable=favorable,
        threshold=threshold,
        tolerance=tolerance,
        bands=bands,
        where=where,
        trust=trust,
        stream=True,
    )
    limits = Limits(max_flipped, max_rate, min_ratio, max_worse)
    limits.check(subject)
    if earlier is not None:
        comparison.check_comparable(earlier, subject.variants.names, where)
    with open_effort(
        provenance,
        seconds=_SECONDS if seconds is None and boxes is None else seconds,
        boxes=boxes,
        workers=workers,
        scheduler=scheduler,
        checkpoint=checkpoint,
        resume=resume,
    ) as effort:
        vetted = vet(subject, effort.budget, seed, progress)
        people = _people(vetted, effort, progress, patient=seconds is None)
        if people and people.sample is not None:
            vetted = replace(vetted, data=people.sample or None, stream=None)
        result = _conclude(vetted, people, limits, notary, effort, seed, progress)
    result = result.model_copy(update={"provenance": provenance})
    return result if earlier is None else _beside(earlier, result, max_worse)


def _people(subject: Vetted, effort: Effort, progress: OnProgress, patient: bool) -> People | None:
    if subject.data is None:
        return None
    untimed = patient and subject.stream and not subject.model.remote
    with effort.budget.paused() if untimed else nullcontext():
        budget = effort.budget.limited() if untimed else effort.budget.portion(0.9)
        return check_people(subject, budget, effort.workers, progress, None, effort.checkpoint)


def _beside(earlier: AuditResult, result: AuditResult, max_worse: float | None) -> AuditResult:
    compared = comparison.compare(earlier, result)
    gates = [] if max_worse is None else [comparison.gate(compared, result.verdict, max_worse)]
    return result.model_copy(update={"baseline": compared, "gates": (*result.gates, *gates)})


def _conclude(
    subject: Vetted,
    people: People | None,
    limits: Limits,
    notary: Notary,
    effort: Effort,
    seed: int,
    progress: OnProgress,
) -> AuditResult:
    """Spend the rest of the budget: on witnesses, on the groups, and last on the proof."""
    model, opened_up = subject.model, isinstance(subject.model, GraphModel)
    budget, pool = effort.budget, effort.workers
    found: list[tuple[Pair, int | None]] = [*people.witnesses()] if people else []
    brief = opened_up and budget.timed
    for_sampling = budget.portion(0.2, at_most=2.0) if brief else budget.portion(0.4)
    estimate = sample_rate(subject, for_sampling, pool, seed, progress)
    made_up = estimate.pairs or (() if found else _search(subject, budget, seed, progress))
    found += [(pair, None) for pair in made_up[: WITNESSES_SHOWN - len(found)]]
    witnesses, noisy = confirm(subject, found, bool(people and people.flipped), budget, seed)
    doubted = doubts(subject, people, bool(witnesses), budget, seed)

    groupings = people.groupings(noisy) if people else ()
    linked = None if noisy else study_links(subject, budget.portion(0.5), pool, seed, progress)
    gap = _gap(subject, people, groupings, budget, seed, progress) if people else None
    explanation = _explain(subject, effort, seed, progress) if witnesses and not noisy else None

    notary.prepare(subject, budget, progress)
    notary.grow(effort)
    certified = certify_rate(
        subject, budget, pool, progress, max_boxes=effort.boxes, checkpoint=effort.checkpoint
    )
    witnesses = witnesses or replay(model, certified.pairs[:WITNESSES_SHOWN])
    if witnesses and certified.proof:  # what the model itself answers has the last word
        certified = Certified(obstacle="a witness replayed although the proof went through")
    if (certified.proof or notary.path) and (reason := confirm_for_proof(subject, budget, seed)):
        certified = Certified(obstacle=reason)
    certified = notary.sign(certified)
    rate = combine(certified, Estimate() if noisy else estimate)
    checked = people.summary(noisy) if people else None
    on_a_grid = not (subject.variants.complete or certified.proof)
    return AuditResult(
        verdict="unfair" if witnesses else "fair" if certified.proof else "unknown",
        protected=subject.variants.names,
        data=checked,
        rate=rate,
        witnesses=tuple(witnesses),
        groupings=groupings,
        gap=gap,
        linked=linked,
        explanation=explanation,
        gates=limits.judge(checked, rate, groupings, on_a_grid),
        proof=certified.proof,
        obstacle=certified.obstacle,
        history=certified.history,
        certificate=notary.saved,
        noisy=noisy,
        model=model.name,
        table=None if subject.data is None else subject.data.origin,
        library=subject.library,
        favorable=None if subject.favorable is None else model.classes[subject.favorable],
        tolerance=model.rule.gap if isinstance(model.rule, Tolerance) else None,
        where=subject.where,
        domain=model.schema,
        doubts=(*doubted, *narrow_proof(subject, certified.proof)),
        notes=(
            *subject.notes,
            *assumptions(subject, people),
            *effort.checkpoint.notes,
            *notary.notes,
        ),
        seconds=round(budget.elapsed, 3),
        interrupted=budget.cancelled,
    )


def _explain(
    subject: Vetted, effort: Effort, seed: int, progress: OnProgress
) -> Explanation | None:
    budget = effort.budget
    if budget.timed:
        share = 0.2 if isinstance(subject.model, GraphModel) else 0.9
        budget = budget.portion(share, at_most=3.0)
    if budget.remaining < _SECONDS_TO_EXPLAIN:
        return None
    boxes = None if effort.boxes is None else effort.boxes // 5
    return explain(subject, budget, effort.workers, seed=seed, boxes=boxes, progress=progress)


def _search(subject: Vetted, budget: Budget, seed: int, progress: OnProgress) -> Sequence[Pair]:
    """Seek a witness too rare for the table or the sample to hold one."""
    model, variants = subject.model, subject.variants
    if subject.ignores(variants) or budget.spent:
        return ()
    progress(Progress("Searching for a witness"))
    rows = None if subject.data is None else subject.data.rows[:10_000]
    if isinstance(model, GraphModel):
        brief = budget.portion(0.2)
        return descent.find_witnesses(model, variants, brief, seed=seed, rows=rows, rounds=8)
    from butfor._core.search import auto

    return auto.find_witnesses(
        model, variants, budget.portion(0.7), seed=seed, rows=rows, calls=_SEARCH_CALLS, count=3
    )


def _gap(
    subject: Vetted,
    people: People,
    groupings: Sequence[Grouping],
    budget: Budget,
    seed: int,
    progress: OnProgress,
) -> Gap | None:
    """Explain the widest gap. Where the model ignores the feature, that is the whole question."""
    ignored = subject.ignores(subject.variants)
    if not groupings or budget.spent or (subject.model.remote and not ignored):
        return None
    progress(Progress("Looking for proxies"))
    widest = min(groupings[: len(subject.variants.protected)], key=lambda each: each.ratio or 0)
    share = budget.portion(0.9 if ignored else 0.1)
    return study_gap(subject, widest, people.tally.partitions, share, seed)
