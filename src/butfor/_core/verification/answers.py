"""Checks the report of `ask`: the hashes of its files, its scenarios, and its answers."""

import tomllib
from collections.abc import Iterator
from pathlib import Path

from butfor._core.api.ask import CaseSummary
from butfor._core.errors import InputError
from butfor._core.query.answer import Answer
from butfor._core.query.case import Case
from butfor._core.query.hearing import Hearing, Posed
from butfor._core.query.subjects import Source
from butfor._core.results.result import Frozen
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.files import validate
from butfor._core.verification.check import Check, judged, unchecked
from butfor._core.verification.request import Request


class _Claims(Frozen):
    answers: tuple[Answer, ...]
    cases: tuple[CaseSummary, ...]


def check_answers(request: Request) -> Iterator[Check]:
    claims = request.read(_Claims)
    for summary in claims.cases:
        try:
            content = tomllib.loads(summary.toml)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{request.origin}: holds a case that is not valid TOML.") from error
        case, source = validate(Case, content, request.origin), _source(request, summary)
        hearing = Hearing(case, source, request.budget, request.progress)
        changed = [
            name for name, digest in summary.files.items() if hearing.files.get(name) != digest
        ]
        yield judged(
            summary.subject, [f"{name} has changed" for name in changed], "has the recorded hashes"
        )
        answers, posed = (
            [each for each in claims.answers if each.case == summary.file],
            hearing.posed(),
        )
        if len(answers) != len(posed):
            yield judged("answers", [f"are {len(answers)}, to {len(posed)} questions"], "")
            continue
        for question, answer in zip(posed, answers, strict=True):
            yield _check(question, answer, request.budget)


def _source(request: Request, summary: CaseSummary) -> Source:
    """Find the folder to which a case's paths are relative, wherever it has moved."""
    found, recorded = request.inputs.found, request.document["provenance"]["inputs"]
    folder, live = Path(), None
    if summary.file is not None:
        place, was = Path(str(request.inputs.need("case"))), Path(recorded["case"]["path"] or "")
        file = Path(summary.file)
        folder = (
            place / file.relative_to(was) if place.is_dir() and file.is_relative_to(was) else place
        ).parent
    elif not isinstance(model := request.inputs.need("model"), str | Path):
        live = model
    native = request.trust or live is not None
    return Source(request.origin, folder, live, found.get("schema"), request.trust, native)


def _check(question: Posed, claimed: Answer, budget: Budget) -> Check:
    claim = f"answer to {claimed.name!r}"
    with budget.paused():  # a replay is not part of the time for new proofs
        faults = question.replay(claimed)
    if faults:
        return judged(claim, faults, "")
    if claimed.scenario is not None and claimed.kind in ("did", "would", "might"):
        return judged(claim, [], f"{claimed.answer}: its scenario was replayed")
    if claimed.answer == "unknown":
        return judged(claim, [], "unknown claims nothing")
    again = question.answer(budget.portion(0.5))
    if again.answer == "unknown":
        return unchecked(claim, f"was not reached again: {again.reason}")
    fields = ("answer", "boundaries", "forcing")
    then, now = (each.model_dump(mode="json", include=set(fields)) for each in (claimed, again))
    faults = [f"{key} is {now[key]}, not {then[key]}" for key in fields if now[key] != then[key]]
    return judged(claim, faults, f"{claimed.answer} was reached again")
