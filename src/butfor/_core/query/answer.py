"""The answer to one question, as plain data."""

import math
from typing import Annotated, Literal

from pydantic import Field, PlainSerializer

from butfor._core.programs.scalar import Plain
from butfor._core.query.case import Kind, Verdict
from butfor._core.results.result import Frozen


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
    forcing: Values | None = None  # the facts that answer a why question
    notes: tuple[str, ...] = ()

    paths: int = 0
    seconds: float = 0.0
    executing_seconds: float = 0.0
    solving_seconds: float = 0.0
