"""Finds the cases that `ask` is given, and opens the subject of each, whatever it is written in."""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from butfor._core.errors import InputError, option
from butfor._core.loading.log import Log
from butfor._core.loading.mentions import mentions
from butfor._core.programs.c import flags
from butfor._core.programs.c.compiler import Build
from butfor._core.programs.naming import is_compiled
from butfor._core.programs.subject import Mention, Subject
from butfor._core.results.case import Case
from butfor._core.results.provenance import describe
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.files import is_address, read_text, read_toml
from butfor._core.runtime.progress import OnProgress
from butfor._core.runtime.script import Script

_ROWS_TO_PROBE = 100
_OF_C = ("standard", "flags", "compile_commands", "setup")
_NAMES_CODE = re.compile(r"(.*\.[\w+]+):([\w:.<>]+)", re.DOTALL)


def holds_cases(subject: object, schema: object) -> bool:
    path = Path(subject) if isinstance(subject, str | os.PathLike) else None
    return bool(path and (path.suffix.lower() == ".toml" or (path.is_dir() and not schema)))


def find_cases(subject: Any, schema: object) -> list[tuple[str | None, dict[str, Any], object]]:
    """Return the file, the content and the live subject of each case."""
    described = {"schema": os.fspath(schema)} if isinstance(schema, str | os.PathLike) else {}
    if isinstance(subject, list | tuple):
        return [(None, {"subject": list(map(os.fspath, subject))}, None)]
    if not isinstance(subject, str | os.PathLike):
        name = getattr(subject, "__name__", type(subject).__name__)
        return [(None, {"subject": name, **described}, subject)]
    if not holds_cases(subject, schema):
        return [(None, {"subject": [os.fspath(subject)], **described}, None)]
    if not (path := Path(subject)).is_dir():
        return [(str(path), read_toml(path), None)]
    # Schemas and project files are TOML too.
    read = {str(file): read_toml(file) for file in sorted(path.rglob("*.toml"))}
    if found := [file for file, keys in read.items() if "subject" in keys or "questions" in keys]:
        return [(file, read[file], None) for file in found]
    raise InputError(f"{path}: holds no case file: none of its .toml files has a subject.")


@dataclass(frozen=True)
class CaseSource:
    """A case, where it comes from, and what it is allowed to do."""

    case: Case
    origin: str  # for messages
    folder: Path
    live: object = None  # in the place of the case's own subject
    schema: object = None  # likewise
    trust: bool = False  # to open a pickle
    native: bool = False  # to run Python or a command, or to call a service
    confined: bool = False  # to its folder
    table: object = None  # of facts, in the place of the case's log

    def open(self, budget: Budget, progress: OnProgress) -> tuple[Subject, list[dict[str, Any]]]:
        """Return the subject, and the codes of the facts in each row that is asked about."""
        case, log = self.case, None
        if self.table is not None:
            log = Log(self.table, None, "facts")
        elif case.log is not None:
            log = Log(path := self._path(case.log), case.row, str(path))
        elif case.row is not None:
            raise InputError(f"{self.origin}: has a row, but no log to take it from.")
        subject = self._subject(mentions(case, self.origin, log), budget, progress)
        return subject, log.facts(subject, case.facts) if log else []

    def hashes(self, subject: Subject, also: Iterable[str] = ()) -> dict[str, str | None]:
        """Return the hash of each file that the case uses, by its path from the case's folder."""
        case, folder = self.case, self.folder.resolve()
        names = (*case.subject, case.log, case.schema_file, case.compile_commands, *also)
        named = [folder / name for name in names if name]
        found = [path.resolve() for path in (*named, *subject.files) if os.path.isfile(path)]  # noqa: PTH113 - never raises
        return {Path(os.path.relpath(x, folder)).as_posix(): describe(x).sha256 for x in found}

    def _path(self, name: str) -> Path:
        path = self.folder / name
        if "\0" in name or (
            self.confined and not path.resolve().is_relative_to(self.folder.resolve())
        ):
            raise InputError(f"{self.origin}: {name!r} is not a path within the case's folder.")
        return path

    def _subject(
        self, named: Mapping[str, Mention], budget: Budget, progress: OnProgress
    ) -> Subject:
        case, live, name = self.case, self.live, self.case.subject[0]
        if isinstance(live, Subject):
            return live
        path = self._path(name)
        address = name if live is None and is_address(name) else None
        if live is None and not address and is_compiled(path):
            from butfor._core.programs.c.subject import CSubject

            return CSubject(self._build(), named, budget, progress)
        if len(case.subject) > 1:
            raise InputError(f"{self.origin}: only a C or C++ subject can have several files.")
        if strange := [key for key in _OF_C if getattr(case, key)]:
            raise InputError(f"{self.origin}: only a C or C++ subject can have `{strange[0]}`.")
        include = list(map(self._path, case.include))
        if live is None and not address and path.suffix == ".smt2":
            return Subject.from_smtlib(read_text(path), path.name)
        is_python = inspect.isroutine(live) or (
            live is None and not address and path.suffix == ".py"
        )
        code = _NAMES_CODE.fullmatch(str(path)) if live is None and not address else None
        if not self.native and (is_python or code or address or is_address(str(path))):
            what = "is a command or a service" if address else "is code"
            raise InputError(
                f"{self.origin}: its subject {what} that would run outside the sandbox. If you "
                f"trust it, give {option('trust')}."
            )
        schema = self.schema or (case.schema_file and self._path(case.schema_file))
        with budget.paused():  # imports are start-up
            if is_python and not schema:
                from butfor._core.programs.python.subject import PythonSubject

                if live:
                    return PythonSubject(live, named)
                return PythonSubject.from_file(path, self._entry(), named, self.folder, include)
            if live is None and not (schema or address or is_python or path.exists()):
                raise InputError(f"{path}: cannot be read: No such file.")
            if not schema:
                raise InputError(
                    f"{self.origin}: the subject is not C, C++ or Python, and a model needs a "
                    "schema."
                )
            if live is not None:
                return self._model(live, schema)
            file, entry = (
                (path, self._entry()) if is_python else code.groups() if code else ("", "")
            )
            if not (str(file).endswith(".py") and entry.isidentifier()):
                return self._model(address or (f"{file}:{entry}" if file else path), schema)
            script = Script(Path(file), self.folder, include)
            with script.active(keep=True):
                subject = self._model(script[entry], schema, script.active)
            subject.name, subject.files = f"{file}:{entry}", script.files
            return subject

    def _build(self) -> Build:
        case = self.case
        sources, include = (tuple(map(self._path, names)) for names in (case.subject, case.include))
        if strangers := [path for path in sources if not is_compiled(path)]:
            raise InputError(f"{strangers[0]}: is not a C or C++ file, as {sources[0].name} is.")
        within = self.folder if self.confined else None
        if case.standard and not re.fullmatch(r"(c|gnu)(\+\+)?\w\w", case.standard.lower()):
            raise InputError(f"{self.origin}: the standard must be such as c89, gnu11 or c++17.")
        own = [
            *[f"-std={case.standard}".lower()] * bool(case.standard),
            *flags.split(case.flags, self.origin),
        ]
        given = flags.applied(own, self.folder, case.target, self.origin)

        def flags_of(source: Path) -> tuple[str, ...]:
            if not case.compile_commands or source.suffix[1] == "h":
                return given
            words, folder = flags.recorded(database := self._path(case.compile_commands), source)
            words += ["-ffp-contract=off"] * ("-ffp-contract=off" in own)
            return *flags.applied(words, folder, case.target, str(database)), *given

        return Build(
            sources, self._entry(), include, case.define, within, case.target,
            {source.resolve(): flags_of(source) for source in sources}, case.setup,
        )  # fmt: skip

    def _entry(self) -> str:
        if not self.case.entry:
            raise InputError(
                f'{self.origin}: name the function to question, as in entry = "decide".'
            )
        return self.case.entry

    def _model(
        self,
        source: object,
        schema: Any,
        scope: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> Subject:
        from butfor._core.loading import load as loading
        from butfor._core.loading.checks import is_noisy
        from butfor._core.loading.problem import Problem
        from butfor._core.loading.vetting import confirm_for_proof, vet
        from butfor._core.programs.model import ModelSubject
        from butfor._core.space import sampling
        from butfor._core.space.relation import Relation
        from butfor._core.space.variants import Variants

        trust = self.trust and self.native
        loaded = loading.load_model(
            source, schema=schema, threshold=self.case.threshold, trust=trust
        )
        described = loaded.model.schema
        nobody_changes = Variants(described, (), np.empty((1, 0)), True, {}, ())
        unvaried = Problem(**vars(loaded), relation=Relation(nobody_changes))
        vetted = vet(unvaried, Budget(), 0)
        # A function names its classes only as it gives them, so this also meets most of those.
        rows = sampling.uniform(described, _ROWS_TO_PROBE, np.random.default_rng(0))
        return ModelSubject(
            vetted.model,
            library=library.name if (library := vetted.model.library) else None,
            obstacle=vetted.model.reason,
            notes=loaded.notes,
            noisy=is_noisy(vetted.model, rows, 0),
            confirm=partial(confirm_for_proof, vetted, Budget(), 0),
            scope=scope,
        )
