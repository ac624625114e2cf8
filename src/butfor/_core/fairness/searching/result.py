"""What a search returns."""

from typing import ClassVar

from butfor._core.fairness.evidence import Rate, Verdict, Witness
from butfor._core.fairness.searching import exports
from butfor._core.results.result import Frozen, Result
from butfor._core.search.strategies import Ending
from butfor._core.space.schema import Schema, Value


class Nearest(Frozen):
    """The row of the table that is most like a witness's `a`."""

    row: int  # counted from 1
    distance: float  # in features changed, the protected ones aside
    differences: dict[str, Value | None]  # the row's own values, where they are not those of `a`


class FoundWitness(Witness):
    kind: int  # its place in `kinds`
    source: str  # the part of the strategy that proposed it
    nearest: Nearest | None = None
    example: bool = False  # moved toward its nearest row, and shown in the report
    replayed: bool = False


class Kind(Frozen):
    """Witnesses in which the same change has the same effect, and who meet the same conditions."""

    changes: dict[str, tuple[Value | None, Value | None]]  # a number: ("lower", "higher") or back
    decisions: tuple[Value, Value]  # a score: ("lower", "higher")
    conditions: tuple[str, ...]
    count: int


class Yield(Frozen):
    tests: int
    found: int


class Effort(Yield):
    """What was spent and found. `found` over `tests` rates the strategy, not the model."""

    calls: int  # rows sent to the model in this run, for whatever purpose
    reused: int  # answers taken from the journal
    calls_to_first: int | None
    strategy: str
    ending: Ending
    sources: dict[str, Yield]
    counts: dict[str, int]  # the strategy's own figures


class SearchResult(Result):
    """What `search` found. docs/search.md describes each field."""

    task: ClassVar[str] = "search"

    verdict: Verdict
    protected: tuple[str, ...]
    data: None = None  # a search checks only the rows that it chooses, so it has no share to give
    rate: Rate
    search: Effort
    kinds: tuple[Kind, ...]
    witnesses: tuple[FoundWitness, ...]
    noisy: bool
    model: str
    table: str | None
    text: str | None  # the feature that holds the text, for a model of text
    threshold: float | None
    tolerance: float | None
    where: str | None
    domain: Schema
    notes: tuple[str, ...]
    seconds: float

    def to_csv(self) -> str:
        """Return two lines for each witness, in which no cell can be taken for a formula."""
        return exports.as_csv(self)

    def to_pytest(self, model: str | None = None, *, trust: bool = False) -> str:
        """Return a test file that fails for each witness that a model still has.

        `model` names the model to test, unless the environment's BUTFOR_MODEL does.
        """
        return exports.as_pytest(self, model, trust)
