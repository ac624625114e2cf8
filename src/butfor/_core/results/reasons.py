"""What `reasons` returns."""

from typing import Any, ClassVar, Literal

import pandas as pd

from butfor._core.results.groups import Interval
from butfor._core.results.result import Frozen, Result, renderer
from butfor._core.space.schema import Value


class Reason(Frozen):
    """A feature on which a person falls short of the reference people."""

    feature: str
    """Its name in the table."""
    points: float
    """How much of the margin the person loses by it."""
    wording: str
    """The user's words for this reason, or else the feature's name."""
    value: Value | None
    """The person's value."""
    error: float | None = None
    """The standard error of sampled points."""
    automatic: bool = False
    """Whether that value alone got every approved person refused on whom it was tried."""
    protected: bool = False
    """Whether the feature is protected, or is linked to one that is."""


class Refusal(Frozen):
    """One refused row."""

    row: int
    """Its place among the table's rows, counted from 1."""
    reasons: tuple[Reason, ...]
    """The principal reasons, the greatest first: the `top` ones, any further one with at least 90%
    of the last one's points, and any that refuses automatically. One with under 1% of the first
    one's points is not principal."""
    change: dict[str, Value] | None = None
    """New values with which the model approved the person; null if none were found."""
    before: dict[str, Value | None] | None = None
    """The person's own values of those features."""
    fewest: bool = False
    """Whether it is proved that no change of fewer features is approved."""
    impossible: bool = False
    """Whether it is proved that no allowed change at all is approved."""
    cost: float | None = None
    """The size of the change: each number's move in standard deviations of the table, and 1 for
    each category or missing value."""


class Alarm(Frozen):
    """A protected feature that is among the reasons."""

    feature: str
    """Its name."""
    people: int
    """For how many people it is a reason."""
    first: int
    """For how many it is the first."""


class GroupCost(Frozen):
    """What it would take for one group's refused people to be approved."""

    feature: str
    """The protected feature."""
    group: str
    """Its value or band."""
    rows: int
    """How many of the table's rows are in the group."""
    refused: int
    """How many of them are refused."""
    changed: int
    """For how many a change was found."""
    features: float | None
    """The mean number of features in those changes."""
    cost: float | None
    """Their mean cost."""
    cost_interval: Interval | None
    """Student's 95% interval for that mean."""


class Ranking(Frozen):
    """How the reasons were ranked."""

    against: Literal["cutoff", "everyone"]
    """The reference people: the tenth of the approved who are nearest to the cutoff, and at least
    30 of them, or all rows."""
    people: int
    """How many reference people there are."""
    method: Literal["additive", "trees", "sampled"]
    """Points are Shapley values of the margin. They are exact for an additive model and for trees
    with up to 200,000 nodes, and are otherwise sampled from 256 orders of the features."""


class ReasonsResult(Result):
    """Why each refused row was refused, and what would have been approved."""

    task: ClassVar[str] = "reasons"

    alarms: tuple[Alarm, ...]
    """The protected features that are among someone's reasons."""
    rows: int
    """How many rows were decided."""
    left_out: tuple[str, ...]
    """The rows that could not be decided, by cause."""
    refused: int
    """How many rows were refused."""
    people: tuple[Refusal, ...]
    """The refused rows, in the table's order. Time or Ctrl-C can end the list early."""
    searched: int
    """For how many of them, from the first on, a change was sought."""
    groups: tuple[GroupCost, ...]
    """The cost of change for each group, among those people."""
    ranking: Ranking | None
    """How the reasons were ranked; null if nobody was refused."""
    favorable: tuple[Value, ...]
    """The decisions that count as approval."""
    protected: tuple[str, ...]
    """The protected features."""
    fixed: tuple[str, ...]
    """The features that the model reads, and that no change may touch."""
    model: str
    """The model's name."""
    origin: str
    """Where the rows come from."""
    notes: tuple[str, ...]
    """What was assumed."""
    seconds: float
    """The time that counted against the budget."""

    @property
    def status(self) -> int:
        """0, or 3 if some refused rows were not reached."""
        return 3 if self.searched < self.refused else 0

    def to_frame(self, index: "pd.Index[Any] | None" = None) -> pd.DataFrame:
        """Return the lines of `to_csv`. Give your table's `index` to have them under it."""
        header, *lines = renderer("reasons").lines(self)
        places = [person.row - 1 for person in self.people]
        return pd.DataFrame(lines, places if index is None else index[places], header)

    def to_csv(self) -> str:
        """Return a line for each refused row, with its reasons and its change."""
        return str(renderer("reasons").to_csv(self))
