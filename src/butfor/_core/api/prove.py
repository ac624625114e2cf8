"""The complete decision: a replayed witness, a proof that there is none, or the bounds reached."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from butfor._core.errors import InputError
from butfor._core.fairness.attesting.notary import Notary
from butfor._core.fairness.effort import Effort, open_effort
from butfor._core.fairness.evidence import DataCheck, Rate, Verdict, Witness, replay
from butfor._core.fairness.explaining.explain import Explanation, explain
from butfor._core.fairness.noise import confirm
from butfor._core.fairness.people import WITNESSES_SHOWN, check_people
from butfor._core.fairness.proving.deciding import (
    WITHIN_ROUNDING,
    Decided,
    bound_related,
    decide,
    refuse_empty,
)
from butfor._core.fairness.proving.exporting import export_dual, export_paths
from butfor._core.fairness.proving.related import Found, check_related, relation_of, sample_related
from butfor._core.fairness.rates import Certified, Moment, Proof, combine
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.model import GraphModel
from butfor._core.loading.subject import load
from butfor._core.loading.vetting import Vetted, confirm_for_proof, vet
from butfor._core.programs.rule import RuleModel
from butfor._core.results.provenance import record
from butfor._core.results.result import Result, Source
from butfor._core.runtime.files import StrPath
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.search.estimate import Estimate
from butfor._core.space.relation import Epsilon, Relation
from butfor._core.space.schema import Schema, Value
from butfor._core.space.schema_file import SchemaSource
from butfor._core.space.tables import TableSource

_SECONDS = 30.0
_SECONDS_TO_EXPLAIN = 2.0  # with less left, all of it goes to the rate


class ProveResult(Result):
    """What `prove` found. docs/prove.md describes each field."""

    task: ClassVar[str] = "prove"

    verdict: Verdict
    protected: tuple[str, ...]
    data: DataCheck | None
    rate: Rate
    witnesses: tuple[Witness, ...]
    proof: Proof | None
    obstacle: str | None  # what stands in the way of a proof, or of bounds on the rate
    programs: int  # integer programs that were solved
    explanation: Explanation | None
    history: tuple[Moment, ...]
    noisy: bool
    model: str
    table: str | None
    library: str | None
    favorable: Value | None
    tolerance: float | None
    where: str | None
    epsilon: dict[str, float]
    one_way: str | None
    exported: tuple[str, ...] = ()
    certificate: Source | None = None
    domain: Schema
    notes: tuple[str, ...]
    seconds: float
    interrupted: bool


def prove(
    model: object,
    *,
    protected: str | Sequence[str],
    schema: SchemaSource | None = None,
    data: TableSource | None = None,
    label: str | None = None,
    favorable: Value | None = None,
    threshold: float | None = None,
    tolerance: float | None = None,
    where: str | None = None,
    epsilon: Epsilon | None = None,
    one_way: str | None = None,
    export: StrPath | None = None,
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
) -> ProveResult:
    """Decide whether changing only `protected` changes the decision of anyone in the domain.

    `where` narrows the domain. `epsilon`, such as {"month": 2}, lets the two also differ by that
    much. With `one_way`, such as "age >= 62", only a loss on joining that group counts. `export`
    names an .onnx file for the dual network, which gets a .vnnlib property beside it.
    `certificate` names a file for a proof of the bounds, or of "fair", which `verify` checks.

    A proof ends the work. After a witness, the rest of `seconds` (30 by default) goes to
    certifying the rate. With `boxes` and no `seconds`, the result depends on the seed alone.
    """
    provenance = record(locals())
    paths = None if export is None else export_paths(export, (model, data, schema))
    notary = Notary.of(certificate, (model, data, schema, *(paths or ())))
    progress(Progress("Reading the model"))
    subject = load(
        model,
        protected=protected,
        data=data,
        schema=schema,
        label=label,
        favorable=favorable,
        threshold=threshold,
        tolerance=tolerance,
        where=where,
        trust=trust,
        need_rows=False,
    )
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
        relation = relation_of(vetted, epsilon, one_way)
        if certificate is not None and not relation.plain:
            raise InputError("A certificate cannot be made with --epsilon or --one-way.")
        refuse_empty(relation, effort.budget)
        if paths:
            export_dual(vetted, relation, paths)
        result = _conclude(vetted, relation, notary, effort, seed, progress)
    exported = tuple(map(str, paths or ()))
    return result.model_copy(update={"provenance": provenance, "exported": exported})


def _conclude(
    subject: Vetted,
    relation: Relation,
    notary: Notary,
    effort: Effort,
    seed: int,
    progress: OnProgress,
) -> ProveResult:
    model, budget = subject.model, effort.budget
    checked, found = _check_table(subject, relation, effort, progress)
    estimate = _sample(subject, relation, effort, seed, progress)
    found += [(pair, None) for pair in estimate.pairs[: WITNESSES_SHOWN - len(found)]]
    witnesses, noisy = confirm(subject, found, bool(checked and checked.flipped), budget, seed)

    attesting = notary.prepare(subject, budget, progress)
    deciding = replace(effort, budget=budget.portion(0.5)) if attesting else effort
    decided = Decided() if witnesses else decide(subject, relation, deciding, seed, progress)
    if decided.pairs:
        found = [(pair, None) for pair in decided.pairs[:WITNESSES_SHOWN]]
        witnesses, now_noisy = confirm(subject, found, False, budget, seed)
        noisy |= now_noisy
    certified, explanation = decided.certified, None
    fair = not witnesses and bool(certified and certified.proof)

    if relation.plain and not noisy and (witnesses or fair):
        explanation = _explain(subject, effort, fair, seed, progress)
    notary.grow(effort, last=certified is not None)
    if certified is None:
        share = budget.portion(1 if relation.plain else 0.25)
        certified = bound_related(subject, relation, share, effort, progress)
    if not witnesses and (decided.pairs or certified.pairs) and not noisy:
        witnesses = replay(model, certified.pairs)
        certified = certified if witnesses else replace(certified, obstacle=WITHIN_ROUNDING)
    if witnesses and certified.proof:  # the library has the last word
        certified = Certified(obstacle="the model's own library disagrees with butfor's reading")
    if (certified.proof or notary.path) and (reason := confirm_for_proof(subject, budget, seed)):
        certified = Certified(obstacle=reason)
    certified = notary.sign(certified)
    return ProveResult(
        verdict="unfair" if witnesses else "fair" if certified.proof else "unknown",
        protected=subject.variants.names,
        data=checked.model_copy(update={"flipped": None}) if checked and noisy else checked,
        rate=combine(certified, Estimate() if noisy else estimate),
        witnesses=tuple(witnesses),
        proof=certified.proof,
        obstacle=certified.obstacle,
        programs=decided.programs,
        explanation=explanation,
        history=certified.history,
        certificate=notary.saved,
        noisy=noisy,
        model=model.name,
        table=None if subject.data is None else subject.data.origin,
        library=subject.library,
        favorable=None if subject.favorable is None else model.classes[subject.favorable],
        tolerance=model.rule.gap if isinstance(model.rule, Tolerance) else None,
        where=subject.where,
        epsilon={model.schema.names[index]: reach for index, reach in relation.epsilon.items()},
        one_way=relation.one_way.condition.text if relation.one_way else None,
        domain=model.schema,
        notes=(
            *subject.notes,
            *_assumptions(subject, relation, fair),
            *effort.checkpoint.notes,
            *notary.notes,
        ),
        seconds=round(budget.elapsed, 3),
        interrupted=budget.cancelled,
    )


def _check_table(
    subject: Vetted, relation: Relation, effort: Effort, progress: OnProgress
) -> tuple[DataCheck | None, Found]:
    if (data := subject.data) is None:
        return None, []
    budget = effort.budget.portion(0.5)
    if relation.plain:
        people = check_people(subject, budget, effort.workers, progress, None, effort.checkpoint)
        return people.summary(), [*people.witnesses()]
    return check_related(subject, data, relation, budget, progress)


def _sample(
    subject: Vetted, relation: Relation, effort: Effort, seed: int, progress: OnProgress
) -> Estimate:
    budget = effort.budget.portion(0.4)
    if isinstance(subject.model, GraphModel | RuleModel) and budget.timed:
        budget = effort.budget.portion(0.05, at_most=1.0)
    return sample_related(subject, relation, budget, effort.workers, seed, progress)


def _explain(
    subject: Vetted, effort: Effort, fair: bool, seed: int, progress: OnProgress
) -> Explanation | None:
    budget = effort.budget
    if budget.remaining < _SECONDS_TO_EXPLAIN:
        return None
    if budget.timed:
        share = 0.25 if isinstance(subject.model, GraphModel) else 0.9
        budget = budget.portion(share, at_most=0.5 if fair else 3.0 + 0.05 * budget.remaining)
    boxes = None if effort.boxes is None else effort.boxes // 5
    return explain(
        subject, budget, effort.workers, seed=seed, boxes=boxes, fair=fair, progress=progress
    )


def _assumptions(subject: Vetted, relation: Relation, fair: bool) -> list[str]:
    notes = []
    if subject.inferred:
        notes.append("The domain was inferred from the table. Give --schema to choose it.")
    if not fair and not (subject.variants.complete and relation.complete):
        notes.append(
            "There are too many relatives of each person to try them all, so a grid of them was "
            "tried for the counts and the estimate. The true figures can only be higher."
        )
    return notes
