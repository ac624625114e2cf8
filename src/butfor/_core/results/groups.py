"""How each protected group fares."""

import re

from pydantic import Field

from butfor._core.results.result import Frozen

SMALL_GROUP = 30
_SAYS_LITTLE = re.compile(r"\d|^(.|yes|no|true|false|other|missing|any)$", re.IGNORECASE)


class Group(Frozen):
    """The rows of the table that share a value, or a band, of each feature of a grouping."""

    values: dict[str, str]
    """The group's value of each feature."""
    rows: int
    """How many people are in it."""
    small: bool
    """Whether it has under 30 rows, which is too few for its figures to say much."""
    flipped: int | None
    """How many have a witness; null for a noisy model."""
    decisions: dict[str, int] = Field(default_factory=dict)
    """How many got each decision."""
    mean_score: float | None = None
    """The mean score, under a tolerance, where there are no decisions."""
    lose: int | None = None
    """How many are refused, but would be approved with other protected values."""
    gain: int | None = None
    """How many are approved, but could be refused."""
    approval: float | None = None
    """The share with the favorable decision; null where it is unclear which that is."""
    interval: tuple[float, float] | None = None
    """The 95% interval of `approval`."""
    wrongly_refused: float | None = None
    """The share refused, of those whose label is favorable: the false negative rate."""
    wrongly_approved: float | None = None
    """The share approved, of those whose label is not: the false positive rate."""

    @property
    def name(self) -> str:
        """The group's values, with the feature's name where a value says too little alone."""
        return ", ".join(
            f"{feature} {value}" if _SAYS_LITTLE.search(value) else value
            for feature, value in self.values.items()
        )

    @property
    def approved(self) -> int:
        return round((self.approval or 0) * self.rows)


class Grouping(Frozen):
    """The groups of one protected feature, or the intersections of all of them."""

    features: tuple[str, ...]
    """The features whose values make the groups."""
    groups: tuple[Group, ...]
    """The groups, the least approved first."""
    ratio: float | None = None
    """The lowest approval rate over the highest: the disparate impact ratio."""
    interval: tuple[float, float] | None = None
    """The 95% interval of `ratio`."""
    p_value: float | None = None
    """The chance of approval rates this far apart, were they all the same."""

    @property
    def sizable(self) -> tuple[Group, ...]:
        """The groups that are not small or, if that leaves nothing to compare, all of them."""
        groups = tuple(group for group in self.groups if not group.small)
        return groups if len(groups) > 1 else self.groups


class Proxy(Frozen):
    """What one feature adds to the gap. The parts of all features sum to the gap."""

    feature: str
    """The feature's name."""
    part: float
    """Its Shapley value, in the gap's own unit; negative where it narrows the gap."""
    error: float
    """The standard error of `part`."""
    association: float
    """How well the feature tells the two groups apart: Cramér's V, from 0 to 1."""


class AtThreshold(Frozen):
    """The two groups' approval rates, were the threshold here."""

    threshold: float
    """A cut on the score."""
    low: float
    """The less approved group's rate."""
    high: float
    """The more approved group's rate."""


class Gap(Frozen):
    """The gap between the least and the most approved group."""

    low: str
    """The least approved group."""
    high: str
    """The most approved group."""
    size: float
    """The difference of their approval rates or, under a tolerance, of their mean scores."""
    proxies: tuple[Proxy, ...]
    """Each feature's part in the gap, the largest first."""
    threshold: float | None = None
    """The threshold in use."""
    curve: tuple[AtThreshold, ...] = ()
    """The approval rates at other thresholds."""
