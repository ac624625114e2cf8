"""Checks a report of reasons: decides the table again, and replays and proves each change."""

import math
from collections.abc import Iterator

import numpy as np

from butfor._core.errors import InputError
from butfor._core.reasons.applicants import Applicants, Options
from butfor._core.reasons.explaining import rank, seek_changes, summary, with_change
from butfor._core.results.reasons import Reason, ReasonsResult, Refusal
from butfor._core.results.verify import Check
from butfor._core.verification.check import faults_in, judged, pending, unchecked
from butfor._core.verification.request import Request

_CHANGES = "people.change people.before people.cost"
_PROOFS = "people.fewest people.impossible"


def check_reasons(request: Request, report: ReasonsResult) -> Iterator[Check]:
    yield unchecked("model, origin, notes, seconds, searched", "tell of the run, not of the model")
    sources = {role: request.inputs.need(role) for role in ("model", "data")}
    assert report.provenance is not None
    if "schema" in report.provenance.inputs:
        sources["schema"] = request.inputs.need("schema")
    # Nothing is sampled anew, so the work is that of the report, and only Ctrl-C ends it.
    context = request.context.within(request.budget.limited())
    applicants = Applicants.load(
        sources, request.options(Options), request.trust, context, report.provenance.seed or 0
    )
    people, refused = report.people, applicants.refused
    if [person.row for person in people] != refused.numbers[: len(people)].tolist():
        yield judged(
            "people", ["are not the rows that the model refuses"], "", " ".join(request.document)
        )
        return
    yield request.same(
        "figures", summary(applicants, people, report.searched), "follow from the table and people"
    )
    again = list(zip(people, rank(applicants, context), strict=False))
    faults = [f"row {p.row:,} has others" for p, q in again if not _alike(p.reasons, q.reasons)]
    fields = "people.row people.reasons"
    if len(again) < len(people) and not faults:
        yield pending("reasons", "were not all worked out", fields)
    else:
        yield judged("reasons", faults, f"are those of all {len(people):,} refusals", fields)
    faults = list(_faults_of_changes(applicants, people))
    yield judged("changes", faults, "are allowed, and are approved as printed", _CHANGES)

    claims = [at for at, person in enumerate(people) if _claimed_size(person) > 1]
    found = [least for _, least in seek_changes(applicants, refused.rows[claims], context)]
    faults = [
        f"row {person.row:,} is marked wrongly"
        for person in people
        if (size := len(person.change or ())) < 2 and person.fewest != size
    ]
    faults += [
        f"that of row {people[at].row:,} was not found again"
        for at, least in zip(claims, found, strict=False)
        if least < _claimed_size(people[at])
    ]
    if len(found) < len(claims) and not faults:
        yield pending("proofs", "were not all worked out", _PROOFS)
    else:
        yield judged("proofs", faults, "that no smaller change exists were found again", _PROOFS)


def _claimed_size(person: Refusal) -> float:
    return math.inf if person.impossible else len(person.change or ()) * person.fewest


def _alike(stated: tuple[Reason, ...], actual: tuple[Reason, ...]) -> bool:
    """Allow for a network's sums, which another machine may round otherwise."""
    slack, measured = 1e-4 * max((r.points for r in actual), default=0), {"points", "error"}
    return len(stated) == len(actual) and all(
        a.model_dump(exclude=measured) == b.model_dump(exclude=measured)
        and abs(a.points - b.points) + abs((a.error or 0) - (b.error or 0)) <= slack
        for a, b in zip(stated, actual, strict=True)
    )


def _faults_of_changes(applicants: Applicants, people: tuple[Refusal, ...]) -> Iterator[str]:
    schema, rows = applicants.schema, applicants.refused.rows[: len(people)]
    changed = rows.copy()
    for person, row, new in zip(people, rows, changed, strict=True):
        try:
            for name, value in (person.change or {}).items():
                new[schema.index(name)] = schema[name].code(value)
        except InputError as error:
            yield f"row {person.row:,}: {error}"
        fields = {"change", "before", "cost"}
        actual = with_change(applicants, Refusal(row=person.row, reasons=()), row, new)
        stated = person.model_dump(include=fields)
        yield from faults_in(stated, actual.model_dump(include=fields), f"row {person.row:,}")
    chosen = np.flatnonzero([bool(person.change) for person in people])
    allowed = applicants.moves.allows(rows[chosen], changed[chosen])
    yield from (f"row {people[at].row:,} may not change so" for at in chosen[~allowed])
    approved = applicants.margin.replays(changed[chosen])
    yield from (f"row {people[at].row:,} is still refused" for at in chosen[~approved])
