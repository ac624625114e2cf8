"""Checks the report of an audit, a proof or a search, by posing its problem again."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from butfor._core.errors import option
from butfor._core.fairness import baseline, caveats, plans, steps
from butfor._core.fairness.findings import Findings
from butfor._core.fairness.gates import gates_for
from butfor._core.fairness.grouping import unused_in
from butfor._core.fairness.options import Options
from butfor._core.fairness.pipeline import question_fields, run
from butfor._core.fairness.searching.recheck import recheck
from butfor._core.groups.options import GroupOptions
from butfor._core.loading.load import load
from butfor._core.loading.problem import Problem
from butfor._core.loading.vetting import confirm_for_proof, vet
from butfor._core.results.evidence import verdict_of
from butfor._core.results.fairness import AuditResult, FairnessResult
from butfor._core.results.result import Frozen
from butfor._core.results.search import SearchResult
from butfor._core.results.verify import Check
from butfor._core.search.confidence import RISK
from butfor._core.space.schema import Value
from butfor._core.verification import figures
from butfor._core.verification.bounds import check_bounds
from butfor._core.verification.check import faults_in, judged, pending, unchecked
from butfor._core.verification.groups import check_filing
from butfor._core.verification.request import Request
from butfor._core.verification.witnesses import (
    check_largest_change,
    check_rows_named,
    check_witnesses,
)

_BOUNDS = "rate.lower, rate.upper"
# What no check covers, by the reason. Only those that a report has are listed.
_NOT_CHECKED = {
    "tell of the run, and not of the model": "model table library obstacle history programs "
    "exported doubts notes seconds interrupted search.tests search.calls search.reused "
    "search.calls_to_first search.strategy search.ending search.sources search.counts",
    "come from samples and searches that depend on the clock": "gap gaps explanation.rules "
    "explanation.population explanation.notes kinds.changes kinds.decisions kinds.conditions "
    "witnesses.source witnesses.nearest witnesses.example witnesses.replayed",
}


class _Asked(Frozen):
    """The recorded options that bear on the findings."""

    protected: str | int | list[str | int]
    inputs: str | list[str] | None = None
    label: str | int | None = None
    favorable: Value | list[Value] | None = None
    threshold: float | None = None
    tolerance: float | None = None
    bands: dict[str, list[int | float]] | None = None
    where: str | None = None
    epsilon: str | dict[str, float] | None = None
    one_way: str | None = None
    words: object = None
    text: str = "text"
    max_flipped: float | None = None
    max_rate: float | None = None
    min_ratio: float | None = None
    max_error_gap: float | None = None
    max_worse: float | None = None
    risk: float = RISK


def check_fairness(request: Request, report: FairnessResult) -> Iterator[Check]:
    """Which checks are made follows from the model and the recorded options, not from findings."""
    asked, groups = request.options(_Asked).model_dump(), request.options(GroupOptions)
    options = Options(**asked, groups=groups, trust=request.trust)
    # To leave one of these out is to claim that nothing narrows the question.
    domain = {"constraints": [], "links": [], **request.document["domain"]}
    whole = {"epsilon": {}, "one_way": None, **request.document, "domain": domain}
    request = replace(request, document=whole)
    yield (consistent := _check_consistency(request, report))
    if isinstance(report, SearchResult):
        yield _check_tallies(request, report, options)
    if isinstance(report, SearchResult) and options.words is not None:
        yield from _check_texts(request, report, options)
    else:
        problem = _pose(request, report, options)
        yield from _check_findings(
            request, report, Findings(problem, options, witnesses=[*report.witnesses])
        )
        if report.verdict == "fair" and consistent.outcome == "confirmed":
            yield from _check_fair(request, report, problem)
        elif "certificate" in request.inputs.found and problem.relation.plain:
            yield from check_bounds(request, problem, report.rate)
        else:
            why = "were only tested on a sample; a certificate proves them"
            yield unchecked(_BOUNDS, why, "rate.lower rate.upper certificate")
    for why, fields in _NOT_CHECKED.items():
        if stated := [field for field in fields.split() if _has(request.document, field)]:
            yield unchecked(", ".join(stated), why)


def _has(document: object, field: str) -> bool:
    key, _, rest = field.partition(".")
    if isinstance(document, list):
        return any(_has(item, field) for item in document[:1])
    return (
        isinstance(document, dict) and key in document and (not rest or _has(document[key], rest))
    )


def _check_consistency(request: Request, report: FairnessResult) -> Check:
    """Check what needs no model: that the verdict follows from the evidence beside it."""
    proof, rate = report.proof, report.rate
    if "proof" not in request.document and report.verdict == "fair":
        proof = "paths"  # the first release's search did not name its proof
    follows = verdict_of(report.witnesses, proof)
    flips = (report.data and report.data.flipped) or rate.found or rate.estimate or report.witnesses
    faults = {
        f"is {report.verdict}, with {len(report.witnesses):,} witnesses": follows != report.verdict,
        "is proved, although somebody is decided otherwise": proof and (flips or rate.upper),
        "is not fair, although the rate is certified to be 0": not proof and not rate.upper,
    }
    listed = [fault for fault, holds in faults.items() if holds]
    return judged("verdict", listed, f"{report.verdict} fits the evidence listed", "verdict proof")


def _check_tallies(request: Request, report: SearchResult, options: Options) -> Check:
    counted = Counter(witness.kind for witness in report.witnesses)
    tallies = {
        "search": {"found": len(report.witnesses)},
        "kinds": [{"count": counted[kind]} for kind in range(max(counted, default=-1) + 1)],
        "text": None if options.words is None else options.text,
        "data": None,
    }
    check = request.same("tallies", tallies, "the counts are those of the witnesses listed")
    fields = ("search.found", "kinds.count", "witnesses.kind", "text", "data")
    return check.model_copy(update={"fields": fields})


def _check_texts(request: Request, report: SearchResult, options: Options) -> Iterator[Check]:
    rule = {"threshold": options.threshold, "tolerance": options.tolerance}
    yield request.same("question", {**rule, "where": None}, "is the one that was asked")
    pairs, model = [(w.a, w.b) for w in report.witnesses], request.inputs.need("model")
    again = recheck(model, pairs, text=options.text, trust=request.trust, **rule)  # type: ignore[arg-type]
    faults = [
        f"witness {number:,} is not decided as the report says"
        for number, (then, now) in enumerate(zip(report.witnesses, again, strict=True), start=1)
        if now is None
        or faults_in([then.decision_a, then.decision_b], [now.decision_a, now.decision_b], "")
    ]
    faults += ["no text can be proved fair"] * (report.verdict == "fair")
    confirmed = f"all {len(pairs):,} are decided as the report says"
    yield judged("witnesses", faults, confirmed, "witnesses.decision_a witnesses.decision_b")
    yield unchecked(
        "witnesses.a, witnesses.b, witnesses.row, protected, domain, rate, noisy, favorable, "
        "epsilon, one_way, inferred, on_a_grid, unvaried, explanation, certificate",
        "that each pair differs only in protected words is for a reader to see",
    )


def _pose(request: Request, report: FairnessResult, options: Options) -> Problem:
    """Load as the report did. Without its schema file or table, its own domain stands in."""
    found, recorded = request.inputs.found, request.document["provenance"]["inputs"]
    inferred = "schema" not in recorded and "data" in found
    arguments: dict[str, Any] = options.for_loading | {
        "data": found.get("data"),
        "schema": found.get("schema", None if inferred else report.domain),
        "label": options.label if "data" in found else None,
    }
    with request.budget.paused():
        model, stream = request.inputs.need("model"), isinstance(report, AuditResult)
        problem = load(model, **arguments, stream=stream, need_rows=bool(report.data))
        problem = vet(problem, request.budget, seed=0, progress=request.progress)
    return replace(problem, inferred="schema" not in recorded)


def _check_findings(
    request: Request, report: FairnessResult, findings: Findings
) -> Iterator[Check]:
    problem, recorded = findings.problem, request.document["provenance"]["inputs"]
    has_table = "data" in recorded or report.table is not None or report.data is not None
    with request.budget.paused():
        yield (noise := figures.check_noise(problem, report))
        findings.noisy = report.noisy and noise.outcome == "confirmed"
        yield check_witnesses("witnesses", problem, report.witnesses)
        yield check_rows_named("witnesses.row", problem, report.witnesses)
        yield from figures.check_table(request, report, findings, has_table)
        if isinstance(report, SearchResult):
            findings.parts["search"] = report.search  # a search spends no call on doubts
        caveats.find_unvaried(findings, request.context)
    if has_table and "data" not in request.inputs.found:
        findings.unvaried = report.unvaried
        yield pending("unvaried", "needs the table")
    else:
        yield request.same(
            "unvaried", {"unvaried": findings.unvaried}, "lists what the table shows"
        )
    asked = question_fields(findings)
    if problem.inferred or "schema" in request.inputs.found:
        origin = "the table" if problem.inferred else "the schema"
        yield request.same("domain", {"domain": asked.pop("domain")}, f"is that of {origin}")
    else:
        del asked["domain"]
        yield unchecked("domain", "is the author's own, with no schema file to compare")
    if not problem.model.classes or (not problem.favorables and findings.people is None):
        asked["favorable"] = report.favorable  # a black box names its classes only as it gives them
    yield request.same("question", asked, "is the one that was asked")
    yield figures.check_rate(request, "rate", problem, report.rate, findings.noisy)
    if (statistical := report.rate.statistical) and statistical.risk != findings.options.risk:
        yield judged("rate.statistical.risk", ["is not the one that was asked for"], "")
    yield from check_largest_change(request, problem, report.explanation)
    if isinstance(report, AuditResult):
        yield from check_filing(request, report, findings.options.groups, always=False)
        yield from _check_linked(request, report, findings)
        yield from _check_gates(request, report, findings)


def _check_linked(request: Request, report: AuditResult, findings: Findings) -> Iterator[Check]:
    if (linked := report.linked) is None:
        yield judged("linked", [], "claims nothing")
        return
    if findings.people is None:
        yield pending("linked", "needs the table")
        return
    links = steps.links_in(findings.problem)
    problem = steps.with_links(findings.problem, links)
    with request.budget.paused():
        people = figures.recount(request, problem, linked.data)
        actual = {"links": links, "data": people.summary(), "groupings": people.groupings()}
        check = request.same("linked", {"linked": actual}, "has the links and the counts shown")
        yield check.model_copy(update={"fields": tuple(f"linked.{key}" for key in actual)})
        yield check_witnesses("linked.witnesses", problem, linked.witnesses)
        yield check_rows_named("linked.witnesses.row", problem, linked.witnesses)
    yield figures.check_rate(request, "linked.rate", problem, linked.rate, noisy=False)
    bounds = [linked.rate.lower, linked.rate.upper]
    claim = "linked.rate.lower, linked.rate.upper"
    yield judged(claim, faults_in(bounds, [0.0, 1.0], "its bound"), "claim nothing")


def _check_gates(request: Request, report: AuditResult, findings: Findings) -> Iterator[Check]:
    """Judge each gate that was asked for, on the figures as they were worked out here."""
    problem, options = findings.problem, findings.options
    if findings.people:
        actual = {"data": findings.data, **findings.group_fields}
        report = report.model_copy(update=actual)
    unseen = {"unvaried": findings.unvaried, "on_a_grid": not problem.relation.complete}
    report = report.model_copy(update=unseen)
    misread = confirm_for_proof(problem, request.budget, 0) if options.limits else None
    gates = gates_for(
        options.limits,
        report.data,
        report.groupings,
        report.rate,
        unused=unused_in(problem, report.data, report.groupings),
        blind_spots=[caveats.describe_unvaried(feature) for feature in findings.unvaried],
        on_a_grid=not (problem.relation.complete or report.proof),
        misread=misread,
    )
    again = report.model_copy(update={"gates": gates, "baseline": None})
    earlier = report.baseline and report.baseline.earlier
    if earlier:
        again = baseline.beside(earlier, again, options.max_worse)
        compared = {"baseline": again.baseline}
        yield request.same("baseline", compared, "follows from the baseline that it holds")
        yield unchecked("baseline.earlier", "is another audit's, which can be verified by itself")
    elif report.baseline or options.max_worse is not None:
        yield pending("baseline, gates", "need the baseline's figures, which the report lacks")
        return
    else:
        yield judged("baseline", [], "claims nothing")
    stated = request.document.get("gates", [])
    faults = faults_in(stated, again.model_dump(mode="json", include={"gates"})["gates"], "gates")
    yield judged("gates", faults, "have the outcomes that follow from the figures")


def _check_fair(request: Request, report: FairnessResult, problem: Problem) -> Iterator[Check]:
    fields = "verdict proof rate.lower rate.upper certificate"
    if reason := confirm_for_proof(problem, request.budget, 0):
        yield judged("proof", [f"cannot hold, because {reason}"], "", fields)
        return
    if (report.proof == "structure") != (not problem.depends_on_protected) and report.proof not in (
        None,
        "paths",
    ):
        yield judged("proof", [f"is not by {report.proof}"], "", fields)
        return
    if "certificate" in request.inputs.found and problem.relation.plain:
        *checks, bounds = check_bounds(request, problem, report.rate)
        yield from (*checks, bounds)
        if bounds.outcome == "confirmed":
            yield judged("proof", [], "fair follows from the certificate", fields)
            return
    again = run(problem, plans.DECIDE, request.context, Options(seconds=request.budget.remaining))
    certified = again.certified
    if again.witnesses or certified.lower > 0:
        yield judged("proof", ["is of fair, but there is a witness"], "", fields)
    elif certified.proof:
        yield judged("proof", [], f"fair was proved again ({certified.proof})", fields)
        if certified.proof != report.proof:
            yield unchecked("proof", "names another method than the one that proved it here")
    elif certified.reason and report.proof != "solver":  # whose reason may be the time alone
        yield judged("proof", [f"cannot be made, because {certified.reason}"], "", fields)
    else:
        why = certified.reason or f"give more {option('seconds')}"
        yield pending("proof", f"fair was not proved again: {why}", fields)
