"""Opens the subject that a case names, whatever it is written in."""

import inspect
from collections.abc import Mapping
from pathlib import Path

from butfor._core.errors import InputError
from butfor._core.programs.c.compiler import C_SUFFIXES, CPP_SUFFIXES, Build
from butfor._core.programs.subject import Subject
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.files import read_text
from butfor._core.runtime.progress import OnProgress
from butfor._core.tasks.questions.case import Case


def is_compiled(path: Path) -> bool:
    return path.suffix.lower() in C_SUFFIXES | CPP_SUFFIXES


def open_subject(
    case: Case,
    folder: Path,
    named: Mapping[str, object],
    budget: Budget,
    progress: OnProgress,
    *,
    live: object = None,
    schema: object = None,
    trust: bool = False,
    untrusted: bool = False,
) -> Subject:
    """Open the files of a case or, if it is given, a `live` object in their place.

    `named` has every name in the case, each with its fact or None.
    """
    if isinstance(live, Subject):
        return live
    first, schema = (
        folder / case.subject[0],
        schema or (case.schema_file and folder / case.schema_file),
    )
    if live is None and is_compiled(first):
        from butfor._core.programs.c.subject import CSubject

        if strangers := [name for name in case.subject if not is_compiled(Path(name))]:
            raise InputError(f"{strangers[0]}: is not a C or C++ file, as {first.name} is.")
        sources, include = (
            tuple(folder / n for n in each) for each in (case.subject, case.include)
        )
        return CSubject(
            Build(sources, _entry(case, first), include, case.define), named, budget, progress
        )
    if len(case.subject) > 1:
        raise InputError(f"{first}: only a C or C++ subject can have several files.")
    if live is None and first.suffix == ".smt2":
        return Subject.from_smtlib(read_text(first), first.name)
    is_python = live is None and (first.suffix == ".py" or ".py:" in first.name)
    is_service = "://" in case.subject[0]
    if untrusted and (is_python or is_service):
        raise InputError(f"{case.subject[0]}: would run outside the sandbox, which needs --trust.")
    with budget.paused():
        if (is_python or inspect.isroutine(live)) and not schema:
            from butfor._core.programs.python.subject import PythonSubject, find_function

            return PythonSubject(live or find_function(first, _entry(case, first)), named)
        from butfor._core.tasks.questions.model import ModelSubject

        if not schema:
            raise InputError(
                f"{case.subject[0]}: a model needs a schema, which lists its features."
            )
        source = (
            case.subject[0]
            if is_service
            else f"{first}:{case.entry}"
            if first.suffix == ".py"
            else first
        )
        return ModelSubject(
            source if live is None else live, schema, case.threshold, trust and not untrusted
        )


def _entry(case: Case, path: Path) -> str:
    if not case.entry:
        raise InputError(f'{path}: name the function to question, as in entry = "decide".')
    return case.entry
