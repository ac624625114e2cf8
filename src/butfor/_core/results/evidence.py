"""The parts that audit, prove and search share: witnesses, counts and rates."""

from collections.abc import Sequence
from typing import Literal

from butfor._core.results.result import Frozen
from butfor._core.space.schema import Value

Verdict = Literal["unfair", "fair", "unknown"]
Proof = Literal["structure", "bounds", "integer program", "solver", "paths"]
Individual = dict[str, Value | None]


class Witness(Frozen):
    """Two variants of one individual that get different decisions: a counterexample."""

    a: Individual
    """One variant, with every feature in the schema's own values."""
    b: Individual
    """The other variant."""
    decision_a: Value
    """The decision for `a` or, under a tolerance, its score."""
    decision_b: Value
    """The decision for `b`."""
    row: int | None = None
    """The individual's row in the table, counted from 1; null if the person is made up."""


def verdict_of(witnesses: Sequence[Witness], proof: Proof | None) -> Verdict:
    """The one rule for the verdict. A replayed witness has the last word."""
    return "unfair" if witnesses else "fair" if proof else "unknown"


class Rate(Frozen):
    """The share of the domain that has a witness, under the uniform measure."""

    lower: float = 0.0
    """A certified lower bound; 0 where nothing is certified."""
    upper: float = 1.0
    """A certified upper bound; 1 where nothing is certified."""
    estimate: float | None = None
    """The share in a random sample, moved inside the certified bounds."""
    interval: tuple[float, float] | None = None
    """The estimate's exact 95% confidence interval, cut to the certified bounds."""
    samples: int = 0
    """How many people were drawn."""
    found: int | None = None
    """How many of them have a witness."""


class Snapshot(Frozen):
    """The certified bounds after some seconds of branch and bound."""

    seconds: float
    """The time since branch and bound began."""
    lower: float
    """The lower bound by then."""
    upper: float
    """The upper bound by then."""


class SkippedRows(Frozen):
    """Rows of the table that were left out for one cause."""

    cause: str
    """Why they were left out."""
    rows: int
    """How many they are."""
    first_row: int
    """The first of them, counted from 1."""
    example: str | None = None
    """Its cell that does not fit."""
    by_request: bool = False
    """Whether the question is not about them, as under `where`. Others leave gates undecided."""


class DataCheck(Frozen):
    """How many rows of the table have a witness."""

    rows: int
    """How many rows were checked."""
    flipped: int | None
    """How many of them have a witness; null for a noisy model, whose flips mean nothing."""
    unchecked: int = 0
    """How many usable rows were not reached in time."""
    unread: bool = False
    """Whether a streamed table goes on past those, for an unknown number of rows."""
    skipped: tuple[SkippedRows, ...] = ()
    """The rows that were left out, by cause."""

    @property
    def missed(self) -> int:
        """The rows that the question is about and the figures are not, unread ones aside."""
        return self.unchecked + sum(skip.rows for skip in self.skipped if not skip.by_request)


class Unvaried(Frozen):
    """An input that kept its value, although a protected feature can act through it."""

    feature: str
    """The input's name."""
    kind: Literal["derived", "text", "identifier"]
    """`derived`: a protected feature settles it. `text`: it is free text, which can name a person.
    `identifier`: it tells the rows apart, and the model's answer depends on it."""
    source: str | None = None
    """The protected feature that settles it."""
