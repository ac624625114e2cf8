"""Opens the subject that a case names, whatever it is written in."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from butfor._core.errors import InputError
from butfor._core.formats.registry import reaches_out
from butfor._core.formats.services.service import is_address
from butfor._core.programs.c.compiler import Build, is_compiled
from butfor._core.programs.subject import Subject
from butfor._core.query.case import Case
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.files import read_text
from butfor._core.runtime.progress import OnProgress


@dataclass(frozen=True)
class Source:
    """Where a case comes from, and what it is allowed to do."""

    origin: str  # for messages
    folder: Path
    live: object = None  # in the place of the case's own subject
    schema: object = None  # likewise
    trust: bool = False  # to open a pickle
    native: bool = True  # to run Python, or call a service
    confined: bool = False  # to its folder

    def path(self, name: str) -> Path:
        path = self.folder / name
        if "\0" in name or (
            self.confined and not path.resolve().is_relative_to(self.folder.resolve())
        ):
            raise InputError(f"{self.origin}: {name!r} is not a path within the case's folder.")
        return path


def open_subject(
    case: Case, source: Source, named: Mapping[str, object], budget: Budget, progress: OnProgress
) -> Subject:
    """Open a subject. `named` has every name in the case, each with its fact or None."""
    live, name = source.live, case.subject[0]
    if isinstance(live, Subject):
        return live
    path = source.path(name)
    if live is None and is_compiled(path):
        from butfor._core.programs.c.subject import CSubject

        return CSubject(_build(case, source), named, budget, progress)
    if len(case.subject) > 1:
        raise InputError(f"{source.origin}: only a C or C++ subject can have several files.")
    if live is None and path.suffix == ".smt2":
        return Subject.from_smtlib(read_text(path), path.name)
    is_python = inspect.isroutine(live) or (live is None and path.suffix == ".py")
    if not source.native and (is_python or reaches_out(name) or reaches_out(str(path))):
        raise InputError(
            f"{source.origin}: its subject would run outside the sandbox, which needs --trust."
        )
    schema = source.schema or (case.schema_file and source.path(case.schema_file))
    with budget.paused():  # imports are start-up
        if is_python and not schema:
            from butfor._core.programs.python.subject import PythonSubject, find_function

            function, owner = (live, None) if live else find_function(path, _entry(case, source))
            return PythonSubject(function, named, owner)
        from butfor._core.query.model import ModelSubject

        if live is None:
            live = (
                name
                if is_address(name)
                else f"{path}:{_entry(case, source)}"
                if is_python
                else path
            )
            if isinstance(live, Path) and not (schema or live.exists()):
                raise InputError(f"{path}: cannot be read: No such file.")
        if not schema:
            raise InputError(
                f"{source.origin}: the subject is not C, C++ or Python, and a model needs a schema."
            )
        return ModelSubject(live, schema, case.threshold, source.trust and source.native)


def _build(case: Case, source: Source) -> Build:
    sources, include = (tuple(map(source.path, each)) for each in (case.subject, case.include))
    if strangers := [path for path in sources if not is_compiled(path)]:
        raise InputError(f"{strangers[0]}: is not a C or C++ file, as {sources[0].name} is.")
    within = source.folder if source.confined else None
    return Build(sources, _entry(case, source), include, case.define, within)


def _entry(case: Case, source: Source) -> str:
    if not case.entry:
        raise InputError(f'{source.origin}: name the function to question, as in entry = "decide".')
    return case.entry
