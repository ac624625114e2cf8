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


class OpenBoxes(Frozen):
    """A second sample, from the boxes that branch and bound had not decided at some point."""

    share: float
    """The share of the domain that those boxes hold."""
    settled: tuple[float, float]
    """Certified bounds on what all other boxes add to the rate."""
    samples: int
    """How many people were drawn from the open boxes."""
    found: int
    """How many of them have a witness."""


class Statistical(Frozen):
    """Bounds that samples give, cut to the certified ones. They hold whenever the run stopped."""

    lower: float
    """The lower bound."""
    upper: float
    """The upper bound. It is the certified one if only a grid of relatives was tried."""
    risk: float
    """The greatest chance that the true rate is outside these bounds."""
    open_boxes: OpenBoxes | None = None
    """The sample of the open boxes, if they were few enough to gain by one."""


class Rate(Frozen):
    """The share of the domain that has a witness, under the uniform measure."""

    lower: float = 0.0
    """A certified lower bound; 0 where nothing is certified."""
    upper: float = 1.0
    """A certified upper bound; 1 where nothing is certified."""
    statistical: Statistical | None = None
    """Bounds that fail with a stated chance; null for a noisy model, a search or a rule."""
    estimate: float | None = None
    """The share in a random sample, moved inside the certified and the statistical bounds."""
    interval: tuple[float, float] | None = None
    """The estimate's 95% confidence interval (Clopper-Pearson), cut to the certified bounds."""
    samples: int = 0
    """How many people were drawn."""
    found: int | None = None
    """How many of them have a witness."""
    enumerated: bool = False
    """Whether those people are the whole domain, so that the estimate is an exact count."""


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
    seed: int | None = None
    """If some rows are unchecked, the seed of the random order in which rows were taken."""
    interval: tuple[float, float] | None = None
    """If so, a 95% confidence interval for the share of all usable rows that have a witness."""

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
