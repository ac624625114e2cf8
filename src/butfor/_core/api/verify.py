"""Checks someone's report against the model and the files that it names."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

from butfor._core.errors import InputError, abridge
from butfor._core.results.result import Provenance, Result, Source, checksums
from butfor._core.results.stored import read_document
from butfor._core.runtime.budget import Budget, interruptible
from butfor._core.runtime.executor import open_workers
from butfor._core.runtime.files import StrPath, validate
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.space.schema_file import SchemaSource
from butfor._core.space.tables import TableSource
from butfor._core.verification.answers import check_answers
from butfor._core.verification.check import Check, judged, unchecked
from butfor._core.verification.fairness import check_fairness
from butfor._core.verification.inputs import find_inputs
from butfor._core.verification.request import Request

_CHECKERS: dict[str, Callable[[Request], Iterator[Check]]] = {
    "ask": check_answers,
    "audit": check_fairness,
    "prove": check_fairness,
    "search": check_fairness,
}


class VerifyResult(Result):
    """What `verify` found."""

    task: ClassVar[str] = "verify"

    passed: bool  # no check failed; some may not have been possible
    report: str
    checks: tuple[Check, ...]


def verify(
    report: StrPath | Result,
    *,
    model: object = None,
    data: TableSource | None = None,
    schema: SchemaSource | None = None,
    case: StrPath | None = None,
    certificate: StrPath | None = None,
    seconds: float = 10.0,
    workers: int | None = None,
    trust: bool = False,
    progress: OnProgress = silent,
) -> VerifyResult:
    """Check a report's hashes, replay its evidence, and work out its figures again.

    Inputs are sought where the report says, unless they are given. Code that only the report names
    runs only with `trust`. `seconds` limits the new sample and a new proof, and no other check.
    """
    if isinstance(report, Result):
        origin, document, folder = "the result", json.loads(report.to_json()), Path()
    else:
        origin, document, folder = str(report), read_document(report), Path(report).parent
    if document.get("provenance") is None:
        raise InputError(f"{origin}: does not record its inputs, so it cannot be verified.")
    provenance = validate(Provenance, document["provenance"], f"{origin}: provenance")
    if document.get("certificate") is not None:  # the report's output, and an input here
        saved = validate(Source, document["certificate"], f"{origin}: certificate")
        provenance = provenance.model_copy(
            update={"inputs": {**provenance.inputs, "certificate": saved}}
        )
    progress(Progress("Hashing the inputs"))
    named = {
        "model": model,
        "data": data,
        "schema": schema,
        "case": case,
        "certificate": certificate,
    }
    given = {role: source for role, source in named.items() if source is not None}
    inputs = find_inputs(provenance, folder, given, trust)
    checks = [_check_edits(document), *inputs.checks]
    budget = Budget(seconds)
    with interruptible(budget), open_workers(workers) as pool:
        request = Request(origin, document, inputs, trust, budget, pool, progress)
        try:
            checks.extend(_CHECKERS.get(document["command"], _hashes_only)(request))
        except InputError as error:
            if all(check.outcome != "failed" for check in checks):
                raise
            checks.append(unchecked("the rest", str(error)))  # the change is the finding
    passed = all(check.outcome != "failed" for check in checks)
    return VerifyResult(passed=passed, report=origin, checks=tuple(checks))


def _check_edits(document: dict[str, Any]) -> Check:
    stated, actual = document.get("checksums"), checksums(document)
    if not isinstance(stated, dict):
        return judged("report", ["its checksums were removed"], "")
    edited = [key for key in {**stated, **actual} if stated.get(key) != actual.get(key)]
    faults = [f"was edited in {abridge(edited)}"] if edited else []
    return judged("report", faults, "agrees with its checksums")


def _hashes_only(request: Request) -> Iterator[Check]:
    yield unchecked("findings", "hold nothing to replay; run the command again to compare")
