"""The answers of `ask`, as plain data."""

import math
from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field, PlainSerializer

from butfor._core.results.case import Kind, Verdict
from butfor._core.results.result import Frozen, Result

Plain = bool | int | float | str | None


def _for_json(value: Plain) -> Plain:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


Shown = Annotated[Plain, PlainSerializer(_for_json, when_used="json")]
Values = dict[str, Shown]


class Finding(Frozen):
    """A crash or undefined behavior, with an input on which it happened when it was replayed."""

    kind: Literal["crash", "undefined behavior"]
    reason: str
    place: str | None
    scenario: Values


class Region(Frozen):
    """A stretch of one input, both ends included, over which the decision stays the same."""

    low: Shown
    high: Shown
    decision: Shown  # the outcome's truth, or else the result
    stops: str | None = None  # why there is no decision here


class Answer(Frozen):
    name: str = ""
    kind: Kind = "did"
    answer: Verdict
    question: str = ""  # read back in plain words
    description: str = ""
    expect: Verdict | None = None
    facts: Values = Field(default_factory=dict)  # its own, in the place of the case's
    case: str | None = None  # the file that asked it
    reason: str | None = None  # for unknown and vacuous
    conflict: tuple[str, ...] = ()  # the assumptions and facts that cannot all hold

    scenario: Values | None = None  # the witness, the counterexample, or the logged run
    changed: Values = Field(default_factory=dict)  # the logged value of each input that differs
    outputs: Values = Field(default_factory=dict)  # in the scenario, as it was replayed
    replayed: str | None = None  # on what
    nearest: bool | None = None  # whether no scenario is closer to the facts; None without one
    findings: tuple[Finding, ...] = ()

    input: str | None = None  # of a boundary question
    regions: tuple[Region, ...] = ()
    boundaries: tuple[Shown, ...] = ()  # the first value of each region after the first
    forcing: Values | None = None  # the facts that a why question has shown to be needed
    notes: tuple[str, ...] = ()

    paths: int = 0
    seconds: float = 0.0
    executing_seconds: float = 0.0
    solving_seconds: float = 0.0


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
        return tuple(
            answer for answer in self.answers if answer.expect not in (None, answer.answer)
        )

    @property
    def status(self) -> int:
        missed = {answer.answer for answer in self.unexpected}
        return 1 if missed - {"unknown"} else 3 if missed else 0

    def __getitem__(self, name: str) -> Answer:
        return {answer.name: answer for answer in reversed(self.answers)}[name]


def label_of(labels: Mapping[str, str], value: Plain) -> str | None:
    """Look a value up in one table of `CaseSummary.labels`."""
    keys = (str(value).lower(), str(int(value))) if isinstance(value, bool) else (str(value),)
    return next((labels[key] for key in keys if key in labels), None)
