"""The actions of a questioning: open a subject, read a question back, and ask it."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import butfor
from butfor._core.errors import InputError
from butfor._core.loading.case import CaseSource
from butfor._core.programs.naming import is_compiled
from butfor._core.query.session import Session
from butfor._core.results.ask import AskResult
from butfor._core.results.case import Case, Question
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.files import is_address, read_text, read_toml, validate, write_atomically
from butfor._core.web.actions.context import ActionContext, Arguments
from butfor._core.web.actions.questions import Entered, QuestionForm
from butfor._core.web.forms import Record, read_form
from butfor._core.web.kinds.jobs import ASK


class Form(Arguments):
    form: Record

    def values(self, context: ActionContext) -> Record:
        fields = [
            replace(one, required=one.required and one.type != "question") for one in ASK.fields
        ]
        return read_form(fields, self.form, context.files).values


class _Opened:
    """The user's case file, or one that is written for their program or model."""

    def __init__(self, context: ActionContext, given: Record) -> None:
        self.context, self.is_ours = context, not given["subject"].lower().endswith(".toml")
        self.file = (
            context.write("case.toml", _case(given).to_toml()) if self.is_ours else given["subject"]
        )
        self.case = validate(Case, read_toml(self.file), self.file)
        if is_address(self.case.subject[0]):
            raise InputError(f"{self.file}: names a service or a command, which an upload cannot.")

    def form(self) -> QuestionForm:
        case, trust = self.case.model_copy(update={"questions": ()}), self.context.trust
        source = CaseSource(
            case, self.file, Path(self.file).parent, trust=trust, native=trust, confined=not trust
        )
        subject, rows = source.open(Budget(), self.context.progress)
        summary = Session(case, self.file, subject, rows).summary(None, {})
        return QuestionForm(subject, summary, rows[0].keys() if len(rows) > 1 else ())

    def ask(self, question: Question | None, seconds: float | None = None) -> AskResult:
        questions = None if question is None else (question,)
        if self.is_ours:
            case, questions = self.case.model_copy(update={"questions": questions}), None
            write_atomically(self.file, case.to_toml())
        trust, progress = self.context.trust, self.context.progress
        try:
            return butfor.ask(
                self.file,
                questions,
                seconds=seconds,
                trust=trust,
                untrusted=not trust,
                progress=progress,
            )
        except InputError as error:  # the form's question has no place in a file
            place = rf"^{re.escape(self.file)}: question 1 \(Run \d+\)"
            raise InputError(re.sub(place, "The question", str(error))) from error


def _case(given: Record) -> Case:
    """A program in C or C++ is all of its sources, but for those that another includes."""
    subject, folders = [given["subject"]], set[str]()
    if is_compiled(Path(subject[0])):
        code = [path for path in map(Path, given["files"]) if is_compiled(path)]
        text = "\n".join(map(read_text, code))
        included = {Path(name).name for name in re.findall(r'#\s*include\s*"([^"]+)"', text)}
        headers = [path for path in code if path.suffix.lower().startswith(".h")]
        subject += [x.as_posix() for x in code if x not in headers and x.name not in included]
        folders = {folder.as_posix() for header in headers for folder in header.parents[:-1]}
    return Case(
        subject=tuple(dict.fromkeys(subject)),
        include=tuple(sorted(folders)),
        entry=given.get("entry"),
        schema_file=given.get("schema_file"),
    )


def open_subject(context: ActionContext, given: Form) -> Record:
    opened = _Opened(context, given.values(context))
    described = opened.form().describe()
    if not described["results"]:  # the code states no type, so the logged run suggests one
        with suppress(InputError):
            logged = opened.ask(Question(kind="did", outcome="True")).answers[0]
            kinds: dict[type, str] = {bool: "truth", str: "text", int: "number", float: "number"}
            described["reading"] = kinds.get(type(logged.outputs.get("result")))
    return described


def _question(opened: _Opened, given: Record) -> Question:
    entered = validate(Entered, given.get("question", {}), "The question")
    return opened.form().question(entered, f"Run {opened.context.number}")


def _in_words(result: AskResult) -> str:
    return " ".join(filter(None, (result.answers[0].question, result.answers[0].description)))


def read_back(context: ActionContext, given: Form) -> str:
    """Word a question, with no time to answer it."""
    opened = _Opened(context, values := given.values(context))
    return _in_words(opened.ask(_question(opened, values), seconds=0))


def ask(context: ActionContext, given: Record) -> Record:
    opened, is_own = _Opened(context, given), "question" not in given
    result = opened.ask(None if is_own else _question(opened, given))
    if not result.answers:
        raise InputError(f"{opened.file}: has no question of its own.")
    program = [context.files, *map(given.get, ("subject", "entry", "schema_file"))]
    return context.publish(result) | {
        "asked": [] if is_own else [{"label": "Question", "text": _in_words(result)}],
        "subject": result.cases[0].subject,
        "case": hashlib.sha256(json.dumps(program, sort_keys=True).encode()).hexdigest()[:8],
    }
