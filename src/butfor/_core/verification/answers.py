"""Checks the report of `ask`: its cases against their files, its scenarios, and its answers."""

import math
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from butfor._core.errors import InputError, abridge
from butfor._core.loading.case import CaseSource, find_cases
from butfor._core.programs.subject import RESULT, Behavior
from butfor._core.query.encoding import Encoding
from butfor._core.query.query import Query
from butfor._core.query.runs import Runs
from butfor._core.query.search import evidence
from butfor._core.query.session import Session
from butfor._core.results.ask import Answer, AskResult, CaseSummary, Region, Values, shares_of
from butfor._core.results.case import Case
from butfor._core.results.verify import Check
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.files import is_address, validate
from butfor._core.smt.evaluation import Plan, Point
from butfor._core.smt.terms import TRUE
from butfor._core.verification import check
from butfor._core.verification.request import Request

_WORKED_OUT = {
    "answers": (
        "name", "kind", "answer", "question", "description", "expect", "facts", "case", "conflict",
        "scenario", "changed", "outputs", "findings", "input", "regions", "boundaries", "forcing",
        "proved", "row",
    ),
    "shares": ("name", "case", "rows", "yes", "no", "unknown", "vacuous"),
    "cases": ("file", "title", "subject", "facts", "names", "labels", "files", "toml"),
}  # fmt: skip
_NOT_CHECKED = {
    "answers": (
        "reason", "notes", "nearest", "replayed", "paths", "seconds", "executing_seconds",
        "solving_seconds", "runs",
    ),
    "cases": ("inputs", "results", "notes"),
}  # fmt: skip

_MAX_SECONDS_TO_REPLAY = 30
_PROVED = ("answer", "conflict", "input", "regions", "boundaries", "forcing")
_REPLACEABLE = frozenset(("entry", "facts", "labels", "names", "questions", "target"))


class _Options(BaseModel):
    replaced: frozenset[str] | None = None  # the first release did not record it


# The first check accounts for the fields, and the others are named for cases and questions.
judged, pending = (partial(make, fields="") for make in (check.judged, check.pending))


def _paths(fields: Mapping[str, tuple[str, ...]]) -> str:
    return ", ".join(f"{part}.{name}" for part, names in fields.items() for name in names)


def check_answers(request: Request, claims: AskResult) -> Iterator[Check]:
    if "case" in request.document["provenance"]["inputs"] and "case" not in request.inputs.found:
        yield check.pending("answers, cases", "cannot be checked without the case")
        return
    files, listed = _case_files(request), [summary.file for summary in claims.cases]
    faults = [f"the report has {abridge(listed)}, and not {abridge(files)}"] * (
        listed != list(files)
    )
    faults += [f"{x.name!r} belongs to none" for x in claims.answers if x.case not in listed]
    faults += ["the shares are not those of the answers"] * (
        claims.shares != shares_of(claims.answers)
    )
    yield check.judged("cases", faults, "are all there", _paths(_WORKED_OUT).replace(",", ""))
    for summary in claims.cases if not faults else ():
        answers = [answer for answer in claims.answers if answer.case == summary.file]
        yield from _check_case(request, summary, files[summary.file], answers)
    yield check.unchecked(_paths(_NOT_CHECKED), "describe the work, and are not worked out again")
    yield check.unchecked("faults that are not among the findings", "are not looked for", "")


def _case_files(request: Request) -> dict[str | None, Path | None]:
    """Return where each case file now is, by the name that the report must have for it."""
    recorded = request.document["provenance"]["inputs"]
    if "case" not in request.inputs.found:
        return {None: None} if "model" in recorded else {}
    place = Path(str(request.inputs.found["case"]))
    was = Path(recorded.get("case", {}).get("path") or "")
    found = (Path(file) for file, _, _ in find_cases(place, None) if file)
    return {str(was / file.relative_to(place)): file for file in found}


def _check_case(
    request: Request, summary: CaseSummary, file: Path | None, answers: list[Answer]
) -> Iterator[Check]:
    try:
        case = validate(Case, tomllib.loads(summary.toml), request.origin)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{request.origin}: holds a case that is not valid TOML.") from error
    if file:
        yield (against := _check_against_file(request, case, file))
        if against.outcome == "failed":
            return
    source = _source(request, summary, case, file)
    if "log" in (request.options(_Options).replaced or ()):
        source = replace(source, table=_rows(case, answers))
        yield check.unchecked(
            "the table of facts", "was given by the caller, and is the report's", ""
        )
    if absent := _absent(source, summary):
        yield pending(summary.subject, f"cannot be run without {abridge(absent)}")
        return
    session = Session(case, request.origin, *source.open(request.budget, request.progress))
    again = session.summary(summary.file, source.hashes(session.subject, summary.files))
    changed = [name for name, digest in summary.files.items() if again.files.get(name) != digest]
    faults = [f"{name} has changed" for name in changed]
    faults += _differences(again, summary, ("title", "facts", "names", "labels"))
    if _bare(again.subject) != _bare(summary.subject):
        faults.append(f"is {again.subject}")
    yield judged(summary.subject, faults, "has the recorded hashes, facts and words")
    if unhashed := again.files.keys() - summary.files.keys():
        yield pending(summary.subject, f"uses {abridge(sorted(unhashed))}, with no recorded hash")
    if len(answers) != len(session.queries):
        yield judged("answers", [f"are {len(answers)}, to {len(session.queries)} questions"], "")
        return
    for query, answer in zip(session.queries, answers, strict=True):
        yield _check_answer(session, query, answer, request.budget)
        if answer.answer == "unknown" and answer.regions:
            why = "is not proved, and was run only at the ends of its regions"
            yield check.unchecked(f"the search for {answer.name!r}", why, "")


def _rows(case: Case, answers: list[Answer]) -> list[dict[str, Any]]:
    rows: dict[int | None, dict[str, Any]] = {}
    for answer in answers:  # where a question has its own fact, another may show the row's
        own = {name for x in case.questions if x.name in ("", answer.name) for name in x.facts}
        row = rows.setdefault(answer.row, dict(answer.facts))
        row |= {name: value for name, value in answer.facts.items() if name not in own}
    return list(rows.values())


def _bare(name: str) -> str:
    """A model is named by its path, which changes when its folder moves."""
    return re.split(r"[/\\]", name)[-1]


def _check_against_file(request: Request, case: Case, file: Path) -> Check:
    ((_, content, _),) = find_cases(file, None)
    written = validate(Case, content, file)
    differing = {
        k for k in Case.model_fields if repr(getattr(case, k)) != repr(getattr(written, k))
    }
    replaced, claim = request.options(_Options).replaced, f"the case in {file.name}"
    if strange := differing - _REPLACEABLE.intersection(
        _REPLACEABLE if replaced is None else replaced
    ):
        return judged(claim, [f"differs from the report's in {abridge(sorted(strange))}"], "")
    if not differing:
        return judged(claim, [], "is the report's")
    if replaced is None:
        return pending(claim, f"differs from the report's in {abridge(sorted(differing))}")
    why = f"has other {abridge(sorted(differing))}; the report says that its caller gave those"
    return check.unchecked(claim, why, "")


def _source(request: Request, summary: CaseSummary, case: Case, file: Path | None) -> CaseSource:
    first, model = Path(case.subject[0]), request.inputs.found.get("model")
    folder = file.parent if file else first.parent if first.name in summary.files else Path()
    live = None if file or isinstance(model, str | Path) else model
    schema, native = request.inputs.found.get("schema"), request.trust or live is not None
    return CaseSource(case, request.origin, folder, live, schema, request.trust, native)


def _absent(source: CaseSource, summary: CaseSummary) -> list[str]:
    """Return the files that the report has a hash of and that are gone, or else a live subject."""
    if source.live is None and not summary.files and not is_address(source.case.subject[0]):
        return [] if summary.file else ["the subject, which was no file"]
    return [name for name in summary.files if not os.path.isfile(source.folder / name)]  # noqa: PTH113


def _differences(now: BaseModel, then: BaseModel, fields: tuple[str, ...]) -> list[str]:
    new, old = (part.model_dump(mode="json", include=set(fields)) for part in (now, then))
    return [f"{key} is {new[key]}, not {old[key]}" for key in fields if new[key] != old[key]]


def _check_answer(session: Session, query: Query, claimed: Answer, budget: Budget) -> Check:
    """What is due follows from the question, and never from what the answer says of itself."""
    claim = f"answer to {claimed.name!r}" + f", row {query.row}" * bool(query.row)
    kind = query.question.kind
    with budget.paused():  # a replay is not part of the time for new proofs
        faults = [*_misstated(session, query, claimed), *_not_replayed(query, claimed)]
    blank = Answer(answer=claimed.answer, input=query.varied[0] if kind == "boundary" else None)
    is_shown = kind == "did" or {"might": "yes", "would": "no"}.get(kind) == claimed.answer
    is_partial = claimed.answer == "unknown" and kind == "why"
    if claimed.answer == "unknown" and kind == "boundary":
        with budget.paused():
            faults += _not_bisected(query, claimed)
    if claimed.answer != "vacuous" and (is_shown or claimed.answer == "unknown"):
        own = ("regions", "boundaries") if kind == "boundary" else ("forcing",) * (kind == "why")
        given = blank.model_copy(update={"input": claimed.input and blank.input})
        faults += _differences(given, claimed, tuple(key for key in _PROVED if key not in own))
        if faults or not (is_partial and any(getattr(claimed, key) for key in own)):
            said = (
                "claims nothing" if claimed.answer == "unknown" else "has a scenario that repeats"
            )
            return judged(claim, faults, f"{claimed.answer} {said}")
    if faults:
        return judged(claim, faults, "")
    again = session.answer(query, budget.portion(0.5))
    if is_partial:
        again = again.model_copy(update={"answer": "unknown"})
    faults = _differences(again, claimed, _PROVED)
    if faults and again.answer == "unknown":
        return pending(claim, f"was not reached again: {again.reason or faults[0]}")
    return judged(claim, faults, f"{claimed.answer} was reached again")


def _misstated(session: Session, query: Query, claimed: Answer) -> list[str]:
    restated = session.restated(query)
    # A transcript of the web app numbers each question by itself, and expects what was answered.
    if all(re.fullmatch(r"question \d+", name) for name in (restated["name"], claimed.name)):
        del restated["name"]
    if claimed.expect is None and restated["expect"] == claimed.answer:
        del restated["expect"]
    faults = _differences(claimed.model_copy(update=restated), claimed, tuple(restated))
    if claimed.proved not in (None, claimed.answer != "unknown"):
        faults.append(f"proved cannot be {claimed.proved} with {claimed.answer}")
    is_open = claimed.answer in ("unknown", "vacuous")
    if is_open != bool(claimed.reason) and (is_open or query.question.kind != "why"):
        faults.append(
            f"a reason does not go with {claimed.answer}" if claimed.reason else "it has no reason"
        )
    return faults


def _not_replayed(query: Query, claimed: Answer) -> Iterator[str]:
    """Run the scenario and the findings of an answer, and say how they differ from it."""
    encoding, kind = Encoding(query), query.question.kind
    for finding in claimed.findings:
        _, run = _run(encoding, finding.scenario)
        ends = [(stop.cause.value, stop.place, stop.reason) for stop in run.stops[:1]]
        if ends != [(finding.kind, finding.place, finding.reason)]:
            yield f"the {finding.kind} at {finding.place} does not happen"
    decided = claimed.answer in ("yes", "no")
    shows = {"might": "yes", "would": "no", "did": claimed.answer}.get(kind)
    if claimed.scenario is None:
        if (
            (decided and (claimed.answer == shows or kind == "why"))
            or claimed.outputs
            or claimed.changed
        ):
            yield "its scenario is missing"
        return
    point, run = _run(encoding, claimed.scenario)
    if point is None or not all(stop.cause.value == "crash" for stop in run.stops):
        yield "its scenario is not one that the question allows, or gives no decision"
        return
    now = claimed.model_copy(update=evidence(encoding, point, run))
    yield from _differences(now, claimed, ("changed",))
    if not (run.varies or _are_close(now, claimed)):
        yield f"its scenario gives {now.outputs}, not {claimed.outputs}"
    if shows:
        holds = encoding.outcome(run, point) is TRUE
        if not decided or claimed.answer != shows or holds != (shows == "yes"):
            yield f"its scenario does not show that the answer is {claimed.answer}"


def _not_bisected(query: Query, claimed: Answer) -> Iterator[str]:
    """Check what a search claims: the decision at both ends of each region, and no gap between."""
    encoding, budget = Encoding(query), Budget(_MAX_SECONDS_TO_REPLAY)
    (axis,), regions = encoding.axes, claimed.model_dump(mode="json")["regions"]
    starts = [x["low"] for x in regions[1:] if x["low"] not in (None, "nan")]
    if starts != claimed.model_dump(mode="json")["boundaries"]:
        yield "its boundaries are not where its regions start"
    try:
        ends = [
            [axis.type.position(axis.type.code(x[k])) for k in ("low", "high")] for x in regions
        ]
    except InputError:
        yield "a region is outside the input's values"
        return
    runs, allowed = Runs(encoding), Plan(encoding.assumed).at
    for (_, last), (first, _) in pairwise(ends):
        point = {axis.variable: axis.type.at(last)}
        if last >= first or runs.between(point, 0, last, first, budget) is not None:
            yield "its regions do not follow one another"
    for region, pair in zip(regions, ends, strict=True):
        for point in ({axis.variable: axis.type.at(end)} for end in pair):
            if region["stops"] and claimed.proved is None:
                continue  # the first release told where its formulas stopped, which no run shows
            run = encoding.run(point, budget)
            decided = (
                None
                if run.stops
                else encoding.holds(run, point)
                if query.outcome
                else run.outputs[RESULT].plain
            )
            now = Region(
                low=0, high=0, decision=decided, stops=str(run.stops[0]) if run.stops else None
            )
            if (
                not allowed(point)
                or now.model_dump(mode="json", exclude={"low", "high"}).items() - region.items()
            ):
                yield f"the region from {region['low']} does not repeat at its ends"


def _run(encoding: Encoding, scenario: Values) -> tuple[Point | None, Behavior]:
    """Return a scenario's point and run, or nothing if the question does not allow it."""
    subject = encoding.subject
    try:
        codes = subject.coded(scenario, "")
    except InputError:
        return None, Behavior()
    given = {axis.variable: codes[axis.name] for axis in encoding.axes if axis.name in codes}
    point = {**encoding.unconstrained, **given}
    is_whole = _texts(encoding.scenario(point)) == _texts(subject.plain(codes))
    if not (is_whole and Plan(encoding.assumed).at(point)):
        return None, Behavior()
    return point, encoding.replay(point, Budget(_MAX_SECONDS_TO_REPLAY))


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    return {name: repr(value) for name, value in values.items()}  # so that NaN equals itself


def _are_close(now: Answer, then: Answer) -> bool:
    """A model's score may differ in its last digits on another machine."""
    new, old = (answer.model_dump(mode="json")["outputs"] for answer in (now, then))
    return new.keys() == old.keys() and all(
        math.isclose(value, old[name], rel_tol=1e-5)
        if isinstance(value, float) and isinstance(old[name], float)
        else value == old[name]
        for name, value in new.items()
    )
