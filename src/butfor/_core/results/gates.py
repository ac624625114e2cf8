"""Limits that can fail a build, and an audit beside an earlier one."""

from collections.abc import Sequence
from typing import Literal

from butfor._core.results.evidence import DataCheck, Rate, Verdict
from butfor._core.results.groups import Count, Grouping, Terms
from butfor._core.results.result import Frozen
from butfor._core.space.schema import Value

GateOutcome = Literal["passed", "failed", "undecided"]
Trend = Literal["better", "worse", "same", "unclear"]


class NamedGroup(Frozen):
    """A group that stands behind a gate's figure."""

    name: str
    """The group's values."""
    rows: Count
    """How many people are in it."""
    figure: float
    """Its own value of the figure that the gate limits."""
    against: "NamedGroup | None" = None
    """For a ratio or a gap, the group of the same grouping that fares best."""
    measure: Literal["wrongly_refused", "wrongly_approved", "weighted", "linear"] | None = None
    """The error rate, or the estimate from probabilities, that the figure is of."""


class Gate(Frozen):
    """A limit, and the range in which the figure that it limits is known to lie."""

    name: str
    """The gate's flag, such as `min-ratio`."""
    limit: float
    """The limit that was asked for."""
    lower: float
    """The least that the figure can be, whatever was left out or not checked."""
    upper: float
    """The most that it can be."""
    outcome: GateOutcome
    """`passed` or `failed` only if that holds for the whole range; else `undecided`."""
    groups: tuple[NamedGroup, ...] = ()
    """The groups that break the limit or, if none does, the nearest. A ratio's lowest is first."""
    reasons: tuple[str, ...] = ()
    """What keeps an undecided gate from being decided."""


def exit_status(gates: Sequence[Gate]) -> int:
    """Return 1 if a gate failed, else 3 if one is undecided, else 0."""
    outcomes = {gate.outcome for gate in gates}
    return 1 if "failed" in outcomes else 3 if "undecided" in outcomes else 0


class Baseline(Frozen):
    """What a later audit is compared with: an audit's question and totals, and no person's row."""

    format: Literal[1] = 1
    """The version of this format."""
    command: Literal["baseline"] = "baseline"
    """Tells the file from a report."""
    model: str
    """The model's name."""
    verdict: Verdict
    """The audit's verdict."""
    protected: tuple[str, ...]
    """The protected features."""
    where: str | None
    """The condition on who counts."""
    epsilon: dict[str, float]
    """How far other features could move."""
    one_way: str | None
    """The group that must not lose."""
    favorable: Value | tuple[Value, ...] | None
    """The favorable decision, or several."""
    threshold: float | None
    """The threshold, if it was not the model's own."""
    tolerance: float | None
    """How far the score could move."""
    domain_sha256: str
    """The hash of the domain, whose values can be people's own."""
    data_sha256: str | None
    """The hash of the table."""
    data: DataCheck | None
    """The table's counts, without the cells of rows that were left out."""
    rate: Rate
    """The rate over the domain."""
    groupings: tuple[Grouping, ...]
    """Each group's figures."""
    terms: Terms | None = None
    """What they rest on."""


class Change(Frozen):
    """One figure, then and now."""

    figure: Literal["flipped", "ratio", "rate"]
    """The share of rows with a witness, an approval ratio, or the rate in the domain."""
    features: tuple[str, ...] = ()
    """The grouping, for a ratio or for one group's figure."""
    before: float
    """The baseline's value."""
    after: float
    """This audit's value."""
    trend: Trend
    """`unclear` where the change is within what is not known, or the two are not comparable."""
    worse_by: tuple[float, float]
    """What is known of how much worse it got; negative is better."""


class GroupChange(Change):
    """One group's approval ratio, against the most approved group that is not small."""

    name: str
    """The group's values."""
    rows: Count
    """How many people are in it now."""


class Comparison(Frozen):
    """An audit beside its baseline."""

    model: str
    """The baseline's model."""
    verdict: Verdict
    """The baseline's verdict."""
    changes: tuple[Change, ...]
    """The figures of the whole table and of the domain."""
    groups: tuple[GroupChange, ...] = ()
    """Each group's figure."""
    approval: tuple[float, float] | None = None
    """The share of everyone who is approved, before and after."""
    accuracy: tuple[float, float] | None = None
    """The share who are approved just if their label is favorable, before and after."""
    changed_at_least: Count | None = None
    """On the same table, the fewest changed decisions that can give these totals."""
    obstacles: tuple[str, ...] = ()
    """What changed in the question, or could not be compared. With any, `max-worse` cannot pass."""
    notes: tuple[str, ...] = ()
    """What else may have moved the figures."""
    earlier: Baseline | None = None
    """The baseline itself, from which `verify` works the comparison out again."""
