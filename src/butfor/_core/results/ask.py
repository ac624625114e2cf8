"""The answers of `ask`, as plain data."""

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, get_args

from pydantic import Field, PlainSerializer

from butfor._core.results.case import Kind, Verdict
from butfor._core.results.result import Frozen, Result, renderer

if TYPE_CHECKING:
    import pandas as pd

Plain = bool | int | float | str | None


def _for_json(value: Plain) -> Plain:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


Shown = Annotated[Plain, PlainSerializer(_for_json, when_used="json")]
Values = dict[str, Shown]


class Finding(Frozen):
    """A crash or undefined behavior, with an input on which it happened when it was replayed."""

    kind: Literal["crash", "undefined behavior"]
    """Whether the subject ended the run itself, or did what C leaves undefined."""
    reason: str
    """What happened."""
    place: str | None
    """The file and line, where they are known."""
    scenario: Values
    """The value of each input."""


class Region(Frozen):
    """A stretch of one input, both ends included, over which the decision stays the same."""

    low: Shown
    """Its first value."""
    high: Shown
    """Its last value."""
    decision: Shown
    """The outcome's truth, or else the result."""
    stops: str | None = None
    """Why there is no decision here, if there is none."""


class Answer(Frozen):
    """The answer to one question."""

    name: str = ""
    """The question's name."""
    kind: Kind = "did"
    """The question's kind."""
    answer: Verdict
    """Yes and no are proved, or shown by a scenario. Vacuous means that no scenario is assumed."""
    proved: bool | None = None
    """False if nothing is certain, as with `unknown`. Any `regions` then come from a search."""
    row: int | None = None
    """The row of a table of facts that was asked about, from 1."""
    question: str = ""
    """The question, read back in plain words."""
    description: str = ""
    """The question's description."""
    expect: Verdict | None = None
    """The answer that the question expects."""
    facts: Values = Field(default_factory=dict)
    """The facts of the row and of the question itself, in the place of the case's."""
    case: str | None = None
    """The file that asked it."""
    reason: str | None = None
    """Why it is unknown or vacuous."""
    conflict: tuple[str, ...] = ()
    """The assumptions and facts that cannot all hold."""

    scenario: Values | None = None
    """The witness, the counterexample, or the logged run."""
    changed: Values = Field(default_factory=dict)
    """The logged value of each input that differs in the scenario."""
    outputs: Values = Field(default_factory=dict)
    """What the subject gave when the scenario was replayed."""
    replayed: str | None = None
    """What it was replayed on."""
    nearest: bool | None = None
    """Whether no scenario is closer to the facts: finite if any is, then with the fewest inputs
    changed, then with the least relative change, to within 2% for several inputs. False if the 3
    seconds for that search ran out."""
    findings: tuple[Finding, ...] = ()
    """Crashes and undefined behavior that the question's scenarios reach."""

    input: str | None = None
    """The input of a boundary question."""
    regions: tuple[Region, ...] = ()
    """Its stretches, in order. With unknown, they are those found so far."""
    boundaries: tuple[Shown, ...] = ()
    """The first value of each region after the first."""
    forcing: Values | None = None
    """The facts that a why question has shown to be needed."""
    notes: tuple[str, ...] = ()
    """What else a reader should know."""

    runs: int = 0
    """How many scenarios were run one by one, where formulas gave no answer."""
    paths: int = 0
    """How many paths through the subject the formulas cover."""
    seconds: float = 0.0
    """The time taken."""
    executing_seconds: float = 0.0
    """The part of it that went into making formulas."""
    solving_seconds: float = 0.0
    """The rest of it."""


class InputSummary(Frozen):
    """One input of a subject: all that a form needs in order to ask for it."""

    name: str
    """Its name in facts and expressions."""
    kind: Literal["bool", "int", "float", "label"]
    """The kind of value that it holds."""
    type: str
    """Its type, as the subject's language spells it."""
    min: int | float | None
    """Its least value, if it has one."""
    max: int | float | None
    """Its greatest value, if it has one."""
    values: tuple[Shown, ...]
    """All that it can be, if it is an enum or a category."""
    required: bool
    """Whether it must be a fact or be varied."""
    initial: Shown
    """The value of one that is not required."""


class CaseSummary(Frozen):
    """One case, and its subject."""

    file: str | None
    """The case file, if there is one."""
    title: str
    """The case's title."""
    subject: str
    """What was questioned."""
    inputs: tuple[InputSummary, ...]
    """The subject's inputs."""
    results: tuple[Shown, ...]
    """All that `result` can be, where that is known."""
    facts: Values
    """What was logged, rounded to each input's type."""
    names: dict[str, str]
    """The words to show for inputs and outputs."""
    labels: dict[str, dict[str, str]]
    """For each input or output, the words to show for its values."""
    files: dict[str, str | None]
    """The SHA-256 of each file that the case uses."""
    notes: tuple[str, ...]
    """What else a reader should know about the subject."""
    toml: str
    """A case file that asks the same questions."""


class AnswerShares(Frozen):
    """How one question was answered over the rows of a table of facts."""

    name: str
    """The question's name."""
    case: str | None
    """The file that asked it."""
    rows: int
    """How many rows were asked about."""
    yes: float
    """The share of them with the answer yes."""
    no: float
    """The share with no."""
    unknown: float
    """The share with unknown."""
    vacuous: float
    """The share with vacuous."""


class AskResult(Result):
    """The answers, in the order of asking, and the cases that they belong to."""

    task: ClassVar[str] = "ask"

    answers: tuple[Answer, ...]
    """One for each question."""
    cases: tuple[CaseSummary, ...]
    """One for each case."""
    shares: tuple[AnswerShares, ...] = ()
    """One for each question that was asked of many rows."""

    def to_frame(self) -> "pd.DataFrame":
        """Return a line for each answer, with what its scenario changes."""
        import pandas as pd

        return pd.DataFrame(renderer("ask").lines(self))

    def to_csv(self) -> str:
        """Return the same table, in which no cell can be taken for a formula."""
        return str(renderer("ask").as_csv(self))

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


def by_question(answers: Iterable[Answer]) -> list[list[Answer]]:
    """Group answers: those for the rows of one question follow one another, from row 1."""
    groups: list[list[Answer]] = []
    for answer in answers:
        groups += [[]] * (answer.row in (None, 1) or not groups)
        groups[-1].append(answer)
    return groups


def shares_of(answers: Iterable[Answer]) -> tuple[AnswerShares, ...]:
    return tuple(
        AnswerShares(
            name=group[0].name,
            case=group[0].case,
            rows=len(group),
            **{x: sum(one.answer == x for one in group) / len(group) for x in get_args(Verdict)},
        )
        for group in by_question(answers)
        if group[0].row
    )


def label_of(labels: Mapping[str, str], value: Plain) -> str | None:
    """Look a value up in one table of `CaseSummary.labels`."""
    keys = (str(value).lower(), str(int(value))) if isinstance(value, bool) else (str(value),)
    return next((labels[key] for key in keys if key in labels), None)
