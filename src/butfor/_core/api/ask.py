"""Question a program or a model: did it, would it, might it?"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

from butfor._core.errors import InputError
from butfor._core.programs.scalar import Plain, Scalar
from butfor._core.programs.subject import RESULT, Subject
from butfor._core.query.answer import Answer, Shown, Values
from butfor._core.query.case import Case, Question
from butfor._core.query.hearing import Hearing, Posed
from butfor._core.query.subjects import Source
from butfor._core.results.provenance import record
from butfor._core.results.result import Frozen, Result
from butfor._core.runtime.budget import Budget, interruptible
from butfor._core.runtime.files import StrPath, read_toml, validate, write_atomically
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.smt.smtlib_writer import to_smtlib

__all__ = ["AskResult", "Question", "Subject", "ask"]

SECONDS_FOR_A_QUESTION = 30.0


class InputSummary(Frozen):
    """One input of a subject: all that a form needs in order to ask for it."""

    name: str
    kind: Literal["bool", "int", "float", "label"]
    type: str  # as the subject's language spells it
    min: int | float | None
    max: int | float | None
    values: tuple[Shown, ...]  # all that it can be, if it is an enum or a category
    required: bool
    initial: Shown  # of one that is not required


class CaseSummary(Frozen):
    file: str | None
    title: str
    subject: str
    inputs: tuple[InputSummary, ...]
    results: tuple[Shown, ...]  # all that `result` can be, where that is known
    facts: Values
    names: dict[str, str]  # display names
    labels: dict[str, dict[str, str]]  # for each input or output, a label for a value as text
    files: dict[str, str | None]  # the SHA-256 of each file that it uses
    notes: tuple[str, ...]
    toml: str  # a case file that asks the same questions


class AskResult(Result):
    """The answers, in the order of asking, and the cases that they belong to."""

    task: ClassVar[str] = "ask"

    answers: tuple[Answer, ...]
    cases: tuple[CaseSummary, ...]

    @property
    def unexpected(self) -> tuple[Answer, ...]:
        """The answers that differ from what their questions expect."""
        return tuple(each for each in self.answers if each.expect not in (None, each.answer))

    def __getitem__(self, name: str) -> Answer:
        return {each.name: each for each in reversed(self.answers)}[name]


def ask(
    subject: object,
    questions: Question | Iterable[Question | Mapping[str, Any]] | None = None,
    *,
    entry: str | None = None,
    facts: Mapping[str, Any] | None = None,
    schema: object = None,
    names: Mapping[str, str] | None = None,
    labels: Mapping[str, Any] | None = None,
    seconds: float | None = None,
    smtlib: StrPath | None = None,
    trust: bool = False,
    untrusted: bool = False,
    progress: OnProgress = silent,
) -> AskResult:
    """Answer questions about one decision of a program or a model.

    `subject` is a case file or a folder of them, whose questions `questions` replaces and whose
    facts `facts` amends. Or it is the subject itself: C or C++ files, or a Python file, with
    `entry`; a Python function; a model with `schema`; an SMT-LIB file; or a `Subject`.

    `seconds` is for all the questions, compiling aside; without it, each has 30. `smtlib` is a
    folder for the formulas. `trust` allows a pickle. `untrusted` refuses any subject that would run
    outside the sandbox (Python, a pickle, a service), and any file outside the case's folder.
    """
    is_case = isinstance(subject, str | os.PathLike) and _holds_cases(Path(subject), schema)
    provenance = record(
        {"case" if is_case else "model": subject, "schema": schema, "seconds": seconds}
    )
    given = {"entry": entry, "names": names, "labels": labels}
    changes: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if questions is not None:
        changes["questions"] = [questions] if isinstance(questions, Question) else list(questions)
    budget, posed, summaries = Budget(seconds), list[tuple[Posed, str | None]](), []
    with interruptible(budget):
        # Every case is checked before any is answered, so that bad input costs no waiting.
        for file, content, live in _cases(subject, schema):
            origin = file or "ask"
            folder = Path(file).parent if file else Path()
            if untrusted and not file and live is None:  # the first source's folder confines it
                paths = [Path(each).absolute() for each in content["subject"]]
                folder, content = paths[0].parent, {**content, "subject": list(map(str, paths))}
            case = _amended(validate(Case, {**content, **changes}, origin), facts, origin)
            source = Source(origin, folder, live, schema, trust, not untrusted, untrusted)
            hearing = Hearing(case, source, budget, progress)
            posed += [(each, file) for each in hearing.posed()]
            summaries.append(_summary(file, case, hearing))
        answers = []
        for index, (question, file) in enumerate(posed):
            progress(Progress(f"Asking: {question.question.name}", index, len(posed)))
            # Most questions need far less than an even share, so each may take about two.
            share = min(1.0, 2 / (len(posed) - index + 1))
            own = (
                budget.portion(at_most=SECONDS_FOR_A_QUESTION)
                if seconds is None
                else budget.portion(share)
            )
            answers.append(question.answer(own).model_copy(update={"case": file}))
    if smtlib is not None:
        _save_formulas(Path(smtlib), [question for question, _ in posed], answers)
    return AskResult(answers=tuple(answers), cases=tuple(summaries), provenance=provenance)


def _holds_cases(path: Path, schema: object) -> bool:
    return path.suffix.lower() == ".toml" or (path.is_dir() and not schema)


def _cases(subject: Any, schema: object) -> list[tuple[str | None, dict[str, Any], object]]:
    """Return the file, the content and the live subject of each case."""
    described = {"schema": os.fspath(schema)} if isinstance(schema, str | os.PathLike) else {}
    if isinstance(subject, list | tuple):
        return [(None, {"subject": list(map(os.fspath, subject))}, None)]
    if not isinstance(subject, str | os.PathLike):
        name = getattr(subject, "__name__", type(subject).__name__)
        return [(None, {"subject": name, **described}, subject)]
    path = Path(subject)
    if path.is_dir() and not schema:
        # Schemas and project files are TOML too.
        read = ((file, read_toml(file)) for file in sorted(path.rglob("*.toml")))
        found = [
            (str(file), each, None) for file, each in read if {"subject", "questions"} & each.keys()
        ]
        if not found:
            raise InputError(f"{path}: holds no case file: none of its .toml files has a subject.")
        return list(found)
    if path.suffix.lower() == ".toml":
        return [(str(path), read_toml(path), None)]
    return [(None, {"subject": [os.fspath(subject)], **described}, None)]


def _amended(case: Case, facts: Mapping[str, Any] | None, origin: str) -> Case:
    if facts is None:
        return case
    given = validate(Case, {"subject": case.subject, "facts": facts}, origin).facts
    return case.model_copy(update={"facts": {**case.facts, **given}})


def _summary(file: str | None, case: Case, hearing: Hearing) -> CaseSummary:
    inputs = hearing.subject.inputs
    return CaseSummary(
        file=file,
        title=case.title,
        subject=hearing.subject.name,
        inputs=tuple(
            InputSummary(
                name=name,
                kind=each.type.kind,
                type=each.type.name,
                min=None if each.type.closed else each.type.low,
                max=None if each.type.closed else each.type.high,
                values=_values(each.type),
                required=each.initial is None,
                initial=None if each.initial is None else each.type.plain(each.initial),
            )
            for name, each in inputs.items()
        ),
        results=_values((hearing.subject.outputs or {}).get(RESULT), with_truths=True),
        facts={name: inputs[name].type.plain(code) for name, code in hearing.facts.items()},
        names=case.names,
        labels={name: dict(table) for name, table in hearing.vocabulary.labels.items()},
        files=hearing.files,
        notes=hearing.subject.notes,
        toml=case.to_toml(),
    )


def _values(scalar: Scalar | None, *, with_truths: bool = False) -> tuple[Plain, ...]:
    if scalar and scalar.closed:
        return tuple(scalar.plain(scalar.at(code)) for code in scalar.labels)
    return (False, True) if scalar and scalar.kind == "bool" and with_truths else ()


def _save_formulas(folder: Path, posed: Sequence[Posed], answers: Sequence[Answer]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}.") from error
    for number, (question, answer) in enumerate(zip(posed, answers, strict=True), 1):
        stem = re.sub(r"[^a-z0-9]+", "-", answer.name.lower()).strip("-")[:60]
        for step, (meaning, formula) in enumerate(question.inquiry.record.formulas, 1):
            comments = (answer.question, f"Answer: {answer.answer}", f"Satisfiable if {meaning}.")
            write_atomically(
                folder / f"{number:02}-{stem}-{step}.smt2", to_smtlib([formula], comments)
            )
