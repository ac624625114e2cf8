"""The actions of a questioning: open a case, read a question back, and ask it."""

from typing import Any

import tomli_w

import butfor
from butfor._core.api import lending
from butfor._core.results.ask import AskResult
from butfor._core.runtime.files import write_atomically
from butfor._core.web.actions.context import ActionContext, Arguments
from butfor._core.web.actions.transcript import extend_transcript
from butfor._core.web.workspace import Record

_SAMPLE = "lender-case.toml"


class Source(Arguments):
    file: str  # a case file, or the subject itself
    entry: str | None = None
    schema_file: str | None = None

    def ask(
        self, context: ActionContext, questions: list[dict[str, Any]] | None, **more: Any
    ) -> AskResult:
        return butfor.ask(
            context.file(self.file),
            questions,
            entry=self.entry,
            schema=context.optional(self.schema_file),
            trust=context.trust,
            untrusted=not context.trust,
            progress=context.progress,
            **more,
        )


class Asked(Source):
    question: dict[str, Any] | None = None  # None for the case file's own questions


def sample(context: ActionContext, given: Arguments) -> Record:
    lending.write_lender(context.folder, seed=0)
    case = {"format": 1, "title": "An applicant", "subject": lending.MODEL}
    case |= {"schema": lending.SCHEMA, "log": lending.TABLE, "row": 7}
    write_atomically(context.folder / _SAMPLE, tomli_w.dumps(case))
    return {"file": _SAMPLE}


def open_case(context: ActionContext, given: Source) -> Record:
    return {
        "source": given.model_dump(),
        "case": given.ask(context, []).cases[0].model_dump(mode="json"),
    }


def read_back(context: ActionContext, given: Asked) -> str:
    """Word a question, with no time to answer it."""
    return given.ask(context, [given.question or {}], seconds=0).answers[0].question


def ask(context: ActionContext, given: Asked) -> Record:
    questions = None if given.question is None else [given.question]
    return extend_transcript(context, given.ask(context, questions))


ACTIONS = {"sample": sample, "open": open_case, "read_back": read_back, "ask": ask}
