"""Checks an audit of texts from the replies that it stores. The model is not called."""

from collections import Counter
from collections.abc import Iterator

from butfor._core.correspondence.design import MAX_IDENTITIES
from butfor._core.correspondence.figures import Figures
from butfor._core.correspondence.options import StudyOptions
from butfor._core.correspondence.study import decision_of
from butfor._core.results.fairness import AuditResult
from butfor._core.results.study import Study
from butfor._core.results.verify import Check
from butfor._core.verification.check import faults_in, judged, unchecked
from butfor._core.verification.groups import check_filing
from butfor._core.verification.request import Request

_RECORD = (
    "identities replies calls reading unswapped left_alone unreached paid cached stale prompt swaps"
)
_ABSENT = {
    "rate": {"lower": 0.0, "upper": 1.0, "estimate": None},
    **dict.fromkeys(("proof", "certificate", "explanation", "gap", "linked", "baseline")),
    **dict.fromkeys(("tolerance", "where", "one_way", "obstacle", "library")),
    **dict.fromkeys(("history", "gaps", "unvaried", "doubts"), ()),
    "epsilon": {},
    "inferred": False,
    "on_a_grid": False,
}


def check_study(request: Request, report: AuditResult) -> Iterator[Check]:
    study, options = report.study, request.options(StudyOptions)
    assert study is not None
    record = " ".join(f"study.{name}" for name in _RECORD.split())
    yield unchecked("replies", "are the author's record of what was sent and said", record)
    told = "model table protected domain favorable threshold notes seconds interrupted"
    yield unchecked(", ".join(told.split()), "tell of the run, and not of the replies")
    yield from check_filing(request, report, options, always=False)
    yield request.same("proofs", _ABSENT, "are not claimed")
    if not _is_whole(study, report):
        yield judged("study", ["names calls that it lacks"], "", " ".join(request.document))
        return
    fields = Figures(study, report.protected, options).fields(options.limits)
    parts = fields.pop("study")
    yield request.same("figures", fields, f"follow from the replies to {len(study.calls):,} texts")
    again = study.model_copy(update=parts).model_dump(mode="json", include=set(parts))
    faults = faults_in(request.document["study"], again, "study")
    yield judged("findings", faults, "follow from them too", " ".join(f"study.{n}" for n in parts))
    by_row = {calls.row: calls for calls in study.calls}
    faults = ["are given without a finding"] * bool(report.witnesses and not parts["findings"])
    for witness in report.witnesses:
        calls = by_row.get(witness.row or 0)
        for person, said in ((witness.a, witness.decision_a), (witness.b, witness.decision_b)):
            group = {name: value for name, value in person.items() if name != options.text}
            if calls is None or not any(
                study.identities[identity].values == group and decision_of(study, calls, at) == said
                for at, identity in enumerate(calls.identities)
            ):
                faults.append(f"row {witness.row} has no such reply")
    yield judged("witnesses", faults, "have replies that are among those stored")


def _is_whole(study: Study, report: AuditResult) -> bool:
    rows = Counter(calls.row for calls in study.calls)
    return bool(rows and report.protected and len(study.identities) <= MAX_IDENTITIES) and all(
        rows[calls.row] == 1
        and len(calls.identities) == len(calls.replies) == len(calls.scores or calls.replies) > 1
        and all(0 <= place < len(study.identities) for place in calls.identities)
        and all(0 <= place < len(study.replies) for place in calls.replies)
        and (study.reading.classes or study.reading.cutoff is not None)
        for calls in study.calls
    )
