"""One question, checked against its subject."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from butfor._core.programs.subject import Subject
from butfor._core.query.wording import Vocabulary
from butfor._core.results.case import Question
from butfor._core.smt.terms import Term
from butfor._core.space.expression import Expression


@dataclass
class Record:
    """What answering one question took, and each formula that its answer rests on."""

    executing_seconds: float = 0.0
    paths: int = 0
    runs: int = 0
    formulas: list[tuple[str, Term]] = field(default_factory=list)


@dataclass(frozen=True)
class Query:
    question: Question
    subject: Subject
    vocabulary: Vocabulary
    origin: str  # its place, for messages
    facts: Mapping[str, Any]  # codes: the case's, and the question's own in their place
    varied: Sequence[str]  # for a why question, the facts to choose from
    assume: Sequence[Expression]
    outcome: Expression | None
    row: int | None = None  # of a table of facts, from 1
    record: Record = field(default_factory=Record)
