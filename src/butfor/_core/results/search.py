"""What a search returns."""

from typing import ClassVar, Literal

from butfor._core.results.evidence import Individual, Witness
from butfor._core.results.fairness import FairnessResult
from butfor._core.results.result import Frozen, renderer
from butfor._core.space.schema import Value

Limit = Literal["tests", "calls", "seconds", "interrupt", "memory", "witnesses"]
Ending = Limit | Literal["finished", "proved"]


class Nearest(Frozen):
    """The row of the table that is most like a witness's `a`, of at most 100,000 compared."""

    row: int
    """Its number, counted from 1."""
    distance: float
    """How many features differ, the protected ones aside. Another category counts 1, and a number
    counts the share of its range."""
    differences: Individual
    """The row's own values, where they are not those of `a`."""


class FoundWitness(Witness):
    """A witness, with how the search came by it."""

    kind: int
    """Its place in `kinds`, counted from 0."""
    source: str
    """The part of the strategy that proposed it. `auto` starts near a real row, across the domain,
    or from a witness, bisects between two rows that were decided differently, or scatters its tests
    for what it cannot foresee."""
    nearest: Nearest | None = None
    """The most similar row of the table."""
    example: bool = False
    """Whether it is shown in the report. Examples are taken from each kind in turn, and moved
    toward their nearest row for as long as they stay witnesses of their kind."""
    replayed: bool = False
    """Whether it was put to the model a second time, as the examples are. If one does not repeat,
    only those that did are listed, and none unless at least 8, and four in five, did."""


class Kind(Frozen):
    """Witnesses in which the same change has the same effect, and who meet the same conditions."""

    changes: dict[str, tuple[Value | None, Value | None]]
    """From what to what each protected feature goes; for a number, `lower` and `higher`."""
    decisions: tuple[Value, Value]
    """The decision before and after; for a score, `lower` and `higher`."""
    conditions: tuple[str, ...]
    """What else these witnesses have in common."""
    count: int
    """How many they are."""


class Yield(Frozen):
    """What one source of individuals gave."""

    tests: int
    """How many distinct individuals were checked."""
    found: int
    """How many of them have a witness. Over `tests`, it rates the strategy and not the model."""


class Spending(Yield):
    """What a search spent and found."""

    calls: int
    """How many rows were sent to the model in this run, for whatever purpose."""
    reused: int
    """How many answers came from an earlier run's journal."""
    calls_to_first: int | None
    """The calls that were used by the time of the first witness."""
    strategy: str
    """The strategy's name."""
    ending: Ending
    """Why the search stopped. Besides its budgets, it ends at 100,000 `witnesses`, and at 67
    million numbers in `memory`."""
    sources: dict[str, Yield]
    """The tests and witnesses of each part of the strategy."""
    counts: dict[str, int]
    """The strategy's own figures. For `concolic` and `dual` they are PyFair's: the queue after the
    first run, the inputs that were run, and the queries that were `sat`, `unsat` or `unknown`.
    Unlike PyFair, butfor solves paths as linear programs, takes the path nearest to a disagreement
    first, and counts a unit with the same input in both copies as one branch."""


class SearchResult(FairnessResult):
    """What `search` found."""

    task: ClassVar[str] = "search"

    witnesses: tuple[FoundWitness, ...]
    """Every witness that was found, the examples first."""
    search: Spending
    """What was spent and found."""
    kinds: tuple[Kind, ...]
    """The witnesses by which change has which effect, split further until there are six kinds."""
    text: str | None
    """The feature that holds the text, for a model of text."""

    def to_csv(self) -> str:
        """Return two lines for each witness, in which no cell can be taken for a formula."""
        return str(renderer("witnesses").as_csv(self))

    def to_pytest(self, model: str | None = None, *, trust: bool = False) -> str:
        """Return a test file that fails for each witness that a model still has.

        It tests up to 500 witnesses, taken from each kind in turn. `model` names the model to test,
        unless the environment's BUTFOR_MODEL does.
        """
        return str(renderer("witnesses").as_pytest(self, model, trust))
