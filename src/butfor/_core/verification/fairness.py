"""Checks the report of an audit, a proof or a search."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from butfor._core.fairness.auditing.linked import Linked
from butfor._core.fairness.effort import Effort
from butfor._core.fairness.evidence import DataCheck, Rate, Verdict, Witness, replay
from butfor._core.fairness.groups import Grouping
from butfor._core.fairness.proving.deciding import decide
from butfor._core.fairness.proving.related import relation_of
from butfor._core.fairness.rates import Certified, certify_rate
from butfor._core.graph.decision import Tolerance
from butfor._core.loading.subject import load
from butfor._core.loading.vetting import Vetted, vet
from butfor._core.results.result import Frozen
from butfor._core.runtime.checkpoint import Checkpoint
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Schema, Value
from butfor._core.verification import figures
from butfor._core.verification.bounds import BOUNDS, check_bounds
from butfor._core.verification.check import Check, judged, unchecked
from butfor._core.verification.request import Request
from butfor._core.verification.texts import check_texts
from butfor._core.verification.witnesses import as_related, as_variants, check_witnesses


class _Claims(Frozen):
    """The fields of those reports that can be checked."""

    verdict: Verdict
    protected: tuple[str, ...]
    domain: Schema
    witnesses: tuple[Witness, ...]
    rate: Rate
    data: DataCheck | None = None
    groupings: tuple[Grouping, ...] | None = None
    linked: Linked | None = None
    noisy: bool = False
    proof: str | None = None
    epsilon: dict[str, float] | None = None
    one_way: str | None = None
    where: str | None = None
    tolerance: float | None = None
    text: str | None = None  # of a search: the feature that holds a text


class _Asked(Frozen):
    label: str | None = None
    favorable: Value | None = None
    threshold: float | None = None
    tolerance: float | None = None
    bands: dict[str, list[int | float]] | None = None
    where: str | None = None


def check_fairness(request: Request) -> Iterator[Check]:
    claims, budget, workers = request.read(_Claims), request.budget, request.workers
    if claims.text is not None:
        yield from check_texts(request, claims.witnesses, claims.text)
        return
    subject = _load(request, claims)
    model, variants = subject.model, subject.variants
    relation = relation_of(subject, claims.epsilon, claims.one_way)
    if subject.inferred or "schema" in request.inputs.found:
        same = model.schema.model_dump_json() == claims.domain.model_dump_json()
        origin = "the table" if subject.inferred else "the schema"
        yield judged("domain", [] if same else [f"is not that of {origin}"], f"is that of {origin}")
    yield from _check_question(subject, claims)
    if claims.witnesses:
        yield check_witnesses("witnesses", model, claims.witnesses, as_related(model, relation))
        yield from figures.check_rows_named(subject, claims.witnesses)
    if (linked := claims.linked) and linked.witnesses:
        together = as_variants(variants.with_links(linked.links))
        yield check_witnesses("linked.witnesses", model, linked.witnesses, together)
    if claims.data is not None and not relation.plain:
        with budget.paused():
            yield figures.check_related_rows(subject, relation, claims.data, request.progress)
    elif claims.data is not None:
        with budget.paused():
            yield from figures.check_table(
                subject, claims.data, claims.groupings, budget.limited(), workers, request.progress
            )
    if not claims.noisy:
        sampling = budget.portion(0.3)
        yield figures.check_against_sample(
            subject, relation, claims.rate, sampling, workers, request.progress
        )
    proved = False
    if "certificate" in request.inputs.found and relation.plain:
        *checks, bounds = check_bounds(request, subject, claims.rate)
        yield from (*checks, bounds)
        proved = bounds.outcome == "confirmed" and claims.rate.upper == 0
    elif (claims.rate.lower, claims.rate.upper) != (0, 1) and claims.verdict != "fair":
        yield unchecked(BOUNDS, "were only tested on a sample; a certificate proves them")
    if proved and claims.verdict == "fair" and not claims.witnesses:
        yield judged("verdict", [], "fair follows from the certificate")
    else:
        yield _check_verdict(request, subject, relation, claims)


def _check_question(subject: Vetted, claims: _Claims) -> Iterator[Check]:
    """The checks go by the recorded options, so the report must show those, and no wider ones."""
    rule = subject.model.rule
    asked = {"where": subject.where, "tolerance": rule.gap if isinstance(rule, Tolerance) else None}
    for name, value in asked.items():
        if name in claims.model_fields_set and getattr(claims, name) != value:
            yield judged(name, [f"is {getattr(claims, name)!r}, but {value!r} was asked"], "")


def _load(request: Request, claims: _Claims) -> Vetted:
    """Load as the report did. Without its schema file or table, its own domain stands in."""
    found, recorded = request.inputs.found, request.document["provenance"]["inputs"]
    inferred = "schema" not in recorded and "data" in found
    arguments: dict[str, Any] = request.options(_Asked).model_dump() | {
        "data": found.get("data"),
        "schema": found.get("schema", None if inferred else claims.domain),
    }
    if "data" not in found:
        arguments["label"] = None
    model = request.inputs.need("model")
    arguments |= {"stream": not (claims.epsilon or claims.one_way), "need_rows": bool(claims.data)}
    subject = load(model, protected=claims.protected, trust=request.trust, **arguments)
    return vet(subject, request.budget, seed=0, progress=request.progress)


def _check_verdict(request: Request, subject: Vetted, relation: Relation, claims: _Claims) -> Check:
    if (claims.verdict == "unfair") != bool(claims.witnesses):
        fault = f"is {claims.verdict}, with {len(claims.witnesses):,} witnesses"
        return judged("verdict", [fault], "")
    if claims.verdict != "fair":
        return judged("verdict", [], f"{claims.verdict} follows from the witnesses listed")
    budget, workers, progress = request.budget, request.workers, request.progress
    if relation.plain and claims.proof in ("structure", "bounds"):
        again = certify_rate(subject, budget, workers, progress, until_witness=True)
    else:
        decided = decide(
            subject, relation, Effort(budget, workers, Checkpoint(), None), 0, progress
        )
        again = replace(decided.certified or Certified(), pairs=decided.pairs)
    if again.lower > 0 or replay(subject.model, again.pairs):
        return judged("verdict", ["is fair, but there is a witness"], "")
    if again.obstacle and claims.proof == "solver":  # whose obstacle may be the time alone
        return unchecked("verdict", f"fair was not proved again: {again.obstacle}")
    if again.obstacle:
        return judged("verdict", [f"is fair, but nothing is certified: {again.obstacle}"], "")
    if not again.proof:
        return unchecked("verdict", "fair was not proved again in time; give more --seconds")
    means = {"solver": "by a solver", "integer program": "by integer programs"}
    how = means.get(again.proof, f"from its {again.proof}")
    return judged("verdict", [], f"fair was proved again, {how}")
