"""Question a program or a model: did it, would it, might it?"""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from butfor._core.errors import InputError
from butfor._core.loading.case import CaseSource, find_cases, holds_cases
from butfor._core.programs.subject import Subject
from butfor._core.query.query import Query
from butfor._core.query.session import Session
from butfor._core.results.ask import Answer, AskResult, shares_of
from butfor._core.results.case import Case, Question
from butfor._core.results.provenance import record
from butfor._core.runtime.budget import Budget, interruptible
from butfor._core.runtime.files import StrPath, validate, write_atomically
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.settings import documented
from butfor._core.smt.smtlib_writer import to_smtlib

__all__ = ["AskResult", "Question", "Subject", "ask"]

SECONDS_FOR_A_QUESTION = 30.0
SECONDS_FOR_A_ROW = 5.0


@documented
def ask(
    subject: object,
    questions: Question | Iterable[Question | Mapping[str, Any]] | None = None,
    *,
    entry: str | None = None,
    facts: object = None,
    schema: object = None,
    names: Mapping[str, str] | None = None,
    labels: Mapping[str, Any] | None = None,
    target: Literal["lp64", "ilp32"] | None = None,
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

    `names` and `labels` give words for inputs and their values, and `target` is the data model of
    C and C++. `seconds` is for all the questions, compiling aside; without it, each has 30.
    `smtlib` is a folder for the formulas, and `progress` is told of each step.

    `trust` allows a pickle, and the Python, command or URL that a case file names. `untrusted`
    refuses those however they are named, and any file outside the case's folder.
    """
    given = {"entry": entry, "names": names, "labels": labels, "target": target}
    changes: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if questions is not None:
        changes["questions"] = [questions] if isinstance(questions, Question) else list(questions)
    is_table = isinstance(facts, list | tuple) or hasattr(facts, "columns")
    table, facts = (facts, None) if is_table else (None, facts)
    added = validate(Case, {"subject": "", "facts": {} if facts is None else facts}, "ask").facts
    role = "case" if holds_cases(subject, schema) else "model"
    replaced = sorted(
        [*changes, *["facts"] * bool(added), *["log"] * is_table]
    )  # by which `verify` knows the case
    provenance = record({role: subject, "schema": schema, "seconds": seconds, "replaced": replaced})
    budget, asked, opened = Budget(seconds), list[tuple[Session, Query, str | None]](), []
    with interruptible(budget):
        # Every case is checked before any is answered, so that bad input costs no waiting.
        for file, content, live in find_cases(subject, schema):
            origin, folder = file or "ask", Path(file).parent if file else Path()
            if untrusted and not file and live is None:  # the first source's folder confines it
                paths = [Path(name).absolute() for name in content["subject"]]
                folder, content = paths[0].parent, {**content, "subject": list(map(str, paths))}
            case = validate(Case, {**content, **changes}, origin)
            case = case.model_copy(update={"facts": case.facts | added})
            # A subject that the caller names is their own choice. One in a file is its author's.
            native = not untrusted and (trust or not file)
            source = CaseSource(case, origin, folder, live, schema, trust, native, untrusted, table)
            session = Session(case, origin, *source.open(budget, progress))
            asked += [(session, query, file) for query in session.queries]
            opened.append((session, file, source))
        answers = []
        for index, (session, query, file) in enumerate(asked):
            progress(Progress(f"Asking: {query.question.name}", index, len(asked)))
            # Most questions need far less than an even share, so each may take about two.
            share = min(1.0, 2 / (len(asked) - index + 1))
            usual = SECONDS_FOR_A_ROW if query.row else SECONDS_FOR_A_QUESTION
            own = budget.portion(share) if budget.timed else budget.limited(usual)
            answers.append(session.answer(query, own).model_copy(update={"case": file}))
    if smtlib is not None:
        _save_formulas(Path(smtlib), [query for _, query, _ in asked], answers)
    # Last, as the files that a Python subject reads are known only once it has run.
    cases = tuple(one.summary(file, source.hashes(one.subject)) for one, file, source in opened)
    return AskResult(
        answers=tuple(answers), cases=cases, shares=shares_of(answers), provenance=provenance
    )


def _save_formulas(folder: Path, queries: Sequence[Query], answers: Sequence[Answer]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}.") from error
    for number, (query, answer) in enumerate(zip(queries, answers, strict=True), 1):
        stem = re.sub(r"[^a-z0-9]+", "-", answer.name.lower()).strip("-")[:60]
        for step, (meaning, formula) in enumerate(query.record.formulas, 1):
            comments = (answer.question, f"Answer: {answer.answer}", f"Satisfiable if {meaning}.")
            write_atomically(
                folder / f"{number:02}-{stem}-{step}.smt2", to_smtlib([formula], comments)
            )
