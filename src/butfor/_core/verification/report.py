"""Checks a report, and accounts for each of its fields: worked out again, or listed as not."""

import json
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from butfor._core.errors import InputError, abridge
from butfor._core.results.ask import AskResult
from butfor._core.results.disparity import DisparityResult
from butfor._core.results.fairness import AuditResult, ProveResult
from butfor._core.results.reasons import ReasonsResult
from butfor._core.results.repair import LocateResult, RepairResult
from butfor._core.results.result import Provenance, Result, Source, checksums
from butfor._core.results.search import SearchResult
from butfor._core.results.stored import read_document
from butfor._core.results.verify import Check, VerifyResult
from butfor._core.runtime.context import Context
from butfor._core.runtime.files import StrPath, validate
from butfor._core.runtime.progress import Progress
from butfor._core.verification.answers import check_answers
from butfor._core.verification.check import judged, pending, unaccounted, unchecked
from butfor._core.verification.fairness import check_fairness
from butfor._core.verification.groups import check_disparity
from butfor._core.verification.inputs import find_inputs
from butfor._core.verification.reasons import check_reasons
from butfor._core.verification.request import Request
from butfor._core.verification.study import check_study

Checker = Callable[[Request, Any], Iterator[Check]]

UNKNOWN_FIELDS = "are unknown to this version of butfor"


def _hashes_only(fields: str) -> Checker:
    def check(request: Request, report: Result) -> Iterator[Check]:
        why = "hold nothing to replay; run the command again to compare"
        yield unchecked(", ".join(fields.split()), why)

    return check


def _check_audit(request: Request, report: AuditResult) -> Iterator[Check]:
    if report.study:
        return check_study(request, report)
    return chain(
        check_fairness(request, report), [request.same("study", {"study": None}, "is not claimed")]
    )


CHECKERS: dict[type[Result], Checker] = {
    AuditResult: _check_audit,
    ProveResult: check_fairness,
    SearchResult: check_fairness,
    DisparityResult: check_disparity,
    ReasonsResult: check_reasons,
    AskResult: check_answers,
    LocateResult: _hashes_only(
        "layers neurons changes tests mutants nonviable unselected unfinished formula protected "
        "model notes seconds findings longer_training"
    ),
    RepairResult: _hashes_only(
        "kind before after blind guided changes held_out protected favorable max_loss weights "
        "model origin notes seconds cut_short refit frontier gates findings"
    ),
}


def check_report(
    report: StrPath | Result, given: Mapping[str, object], trust: bool, context: Context
) -> VerifyResult:
    if isinstance(report, Result):
        origin, document, folder = "the result", json.loads(report.to_json()), Path()
    else:
        origin, document, folder = str(report), read_document(report), Path(report).parent
    if document.get("provenance") is None:
        raise InputError(f"{origin}: does not record its inputs, so it cannot be verified.")
    provenance = validate(Provenance, document["provenance"], f"{origin}: provenance")
    recorded = dict(provenance.inputs)
    if document.get("certificate") is not None:  # the report's output, and an input here
        recorded["certificate"] = validate(
            Source, document["certificate"], f"{origin}: certificate"
        )
    context.progress(Progress("Hashing the inputs"))
    with context.budget.paused():
        inputs = find_inputs(recorded, folder, given, trust, needed=not document.get("study"))
    checks = [_check_edits(document), *inputs.checks]
    try:
        checks.extend(_check_claims(Request(origin, document, inputs, trust, context)))
    except InputError as error:
        if all(check.outcome != "failed" for check in checks):
            raise
        rest = " ".join(unaccounted(document, checks))
        checks.append(pending("the rest", str(error), rest))  # the change is the finding
    checks.append(unchecked("provenance", "is the author's word, but for the hashes above"))
    if rest_of_fields := unaccounted(document, checks):
        checks.append(unchecked(", ".join(rest_of_fields), UNKNOWN_FIELDS))
    passed = not any(check.outcome == "failed" or check.due for check in checks)
    return VerifyResult(passed=passed, report=origin, checks=tuple(checks))


def _check_claims(request: Request) -> Iterator[Check]:
    """A report that is not what its command writes fails, since that would choose other checks."""
    command, fields = request.document["command"], " ".join(request.document)
    kind = next((kind for kind in CHECKERS if kind.task == command), None)
    if kind is None:
        yield judged("command", [f"is {command!r}, which writes no such report"], "", fields)
        return
    try:
        report = request.read(kind)
    except InputError as error:
        fault = str(error).removeprefix(f"{request.origin}: ").rstrip(".")
        yield judged("form", [f"is not that of a report of {command}: {fault}"], "", fields)
        return
    yield judged("form", [], f"is that of a report of {command}", "command format")
    yield from CHECKERS[kind](request, report)


def _check_edits(document: dict[str, Any]) -> Check:
    stated, actual = document.get("checksums"), checksums(document)
    if not isinstance(stated, dict):
        return judged("report", ["its checksums were removed"], "", "checksums")
    edited = [key for key in {**stated, **actual} if stated.get(key) != actual.get(key)]
    faults = [f"was edited in {abridge(edited)}"] if edited else []
    return judged("report", faults, "agrees with its checksums", "checksums")
