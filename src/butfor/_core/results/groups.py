"""How each protected group fares."""

import re
from typing import Literal

from pydantic import Field

from butfor._core.results.result import Frozen

Count = int | float  # of people: whole, unless weights or probabilities have fractions
Interval = tuple[float, float]

SMALL_GROUP = 30
FOUR_FIFTHS = 0.8
_SAYS_LITTLE = re.compile(r"\d|^(.|yes|no|true|false|other|missing|unknown|any)$", re.IGNORECASE)


def ratio_of(some: Count, rows: Count, other_some: Count, other_rows: Count) -> float:
    """Return one share over another, in one division, so that exactly 0.8 is never below 0.8."""
    above, below = some * other_rows, other_some * rows
    return above / below if isinstance(above + below, int) else round(above / below, 12)


class Share(Frozen):
    """A share, with what it is a share of."""

    share: float
    """`count` over `of`."""
    count: Count
    """The numerator."""
    of: Count
    """The denominator."""
    interval: Interval
    """Wilson's 95% interval."""


class Rated(Frozen):
    """One more rate of a group, beside the same rate of the reference."""

    approval: float
    """The rate."""
    interval: Interval | None = None
    """Its 95% interval."""
    ratio: float | None = None
    """The rate over the reference's."""
    ratio_interval: Interval | None = None
    """The 95% interval of `ratio`."""
    difference: float | None = None
    """The rate less the reference's."""
    p_value: float | None = None
    """The two-sided p-value of that difference."""


class Estimated(Rated):
    """A rate that is estimated from the probabilities of belonging to each group."""

    leeway: float = 0.0
    """How far the rows without a decision could move the rate, at most."""


class Errors(Frozen):
    """A group's decisions against its labels. A share of nobody is null."""

    unlabeled: Count
    """How many have a decision and no label, and so are in none of these shares."""
    base_rate: Share | None
    """The share whose label is favorable."""
    wrongly_refused: Share | None
    """The false negative rate."""
    wrongly_approved: Share | None
    """The false positive rate."""
    precision: Share | None
    """The share whose label is favorable, of those approved."""
    accuracy: Share | None
    """The share who are approved just if their label is favorable."""


class Auc(Frozen):
    """The chance that someone with a favorable label has a better score than someone without."""

    value: float
    """The area under the ROC curve, in which a tie counts half."""
    interval: Interval
    """DeLong's 95% interval, on the logit scale."""
    favorable: Count
    """How many have a favorable label."""
    unfavorable: Count
    """How many have another."""


class Band(Frozen):
    """A group's labeled people whose scores lie in one fifth of everyone's."""

    up_to: float
    """The highest score in the band."""
    mean_score: float
    """Their mean score."""
    favorable: Share
    """The share whose label is favorable."""


class Standardized(Frozen):
    """A group's mean score against the reference's."""

    smd: float
    """The standardized mean difference: 100 times the difference, over `Group.deviation` of all."""
    interval: Interval | None
    """Its 95% interval, by Welch's method."""
    p_value: float | None
    """The two-sided p-value of Welch's t-test."""


class Paired(Frozen):
    """A group against the reference, on the same texts."""

    difference: float
    """The mean over the texts of the group's mean less the reference's."""
    interval: Interval
    """Its 95% interval, with both the texts and the names taken as samples."""
    p_value: float
    """The two-sided p-value of the same t-test."""
    texts: int
    """How many texts both groups have an outcome for."""


class Within(Frozen):
    """A group against the reference, like with like, by Mantel and Haenszel's method."""

    odds_ratio: float | None
    """The group's odds of the favorable decision over the reference's; null if unbounded."""
    interval: Interval | None
    """Robins, Breslow and Greenland's 95% interval."""
    ratio: float | None
    """The same for rates in place of odds."""
    statistic: float | None
    """The chi-square statistic, with the continuity correction."""
    p_value: float | None
    """Its p-value."""
    strata: int
    """How many values of the column both groups have."""
    rows: Count
    """How many of the group have one of those."""
    reverses: bool
    """Whether the gap has the other sign than it has overall."""


class Changed(Frozen):
    """A group's decisions beside those of an earlier version, for people who have both."""

    changed: Share
    """The share whose decision is another one now."""
    gained: Count
    """How many are approved now, and were not."""
    lost: Count
    """How many were approved, and are not now."""
    approval_before: float
    """The share that was approved."""
    accuracy_before: Share | None
    """The earlier version's accuracy, of those who have a label too."""
    accuracy_after: Share | None
    """This version's, of the same people."""


class Group(Frozen):
    """The rows of the table that share a value, or a band, of each feature of a grouping."""

    values: dict[str, str]
    """The group's value of each feature."""
    rows: Count
    """How many people in it have a decision: the sum of their weights."""
    small: bool
    """Whether it has under 30 rows, which is too few for its figures to say much."""
    flipped: Count | None
    """How many have a witness; null for a noisy model, or for none."""
    decisions: dict[str, Count] = Field(default_factory=dict)
    """How many got each decision."""
    mean_score: float | None = None
    """The mean score: of a log's column, or under a tolerance."""
    lose: Count | None = None
    """How many are refused, but would be approved with other protected values."""
    gain: Count | None = None
    """How many are approved, but could be refused."""
    approval: float | None = None
    """The share with a favorable decision or score; null where it is unclear which that is."""
    interval: Interval | None = None
    """The 95% interval of `approval`."""
    wrongly_refused: float | None = None
    """The share refused, of those whose label is favorable: the false negative rate."""
    wrongly_approved: float | None = None
    """The share approved, of those whose label is not: the false positive rate."""
    selected: Count | None = None
    """How many have a favorable decision or score."""
    undecided: Count = 0
    """How many more are in the group, with an empty decision. They are in no rate."""
    left_out: Literal["unknown", "small", "undecided"] | None = None
    """Why it has no ratio: it is unknown, is under `min_group`, or has nobody with a decision."""
    reference: bool = False
    """Whether it is the group with which the others are compared."""
    ratio: float | None = None
    """The impact ratio: `approval` over the reference's."""
    ratio_interval: Interval | None = None
    """The 95% interval of `ratio`."""
    flagged: bool = False
    """Whether `ratio`, or that of the `linear` estimate, is below 0.80."""
    difference: float | None = None
    """`approval` less the reference's."""
    shortfall: float | None = None
    """How many more would be approved at the reference's rate; negative if fewer."""
    z: float | None = None
    """The difference in pooled standard errors."""
    p_value: float | None = None
    """The two-sided p-value of the difference, not adjusted for the number of groups."""
    test: Literal["z", "fisher", "robust z", "paired"] | None = None
    """The test that gave `p_value`."""
    p_holm: float | None = None
    """`p_value`, adjusted for the number of groups by Holm's method."""
    classes: dict[str, Rated] = Field(default_factory=dict)
    """With over two classes, the share in each, against the named or else the highest group."""
    deviation: float | None = None
    """The standard deviation of the scores."""
    standardized: Standardized | None = None
    """`mean_score` against the reference's."""
    above_median: Share | None = None
    """The share whose score is strictly above the whole table's median."""
    errors: Errors | None = None
    """The decisions against the labels."""
    auc: Auc | None = None
    """How well the score ranks people by their labels."""
    calibration: tuple[Band, ...] = ()
    """The labels in each band of the score."""
    within: Within | None = None
    """The comparison within the values of another column."""
    weighted: Estimated | None = None
    """From probabilities: each person counts toward each group by theirs. It is `approval`."""
    linear: Estimated | None = None
    """From probabilities: the regression of the decision on them. It can leave 0 to 1."""
    previous: Changed | None = None
    """What changed since an earlier version's decisions."""
    paired: Paired | None = None
    """For texts, `approval` against the reference's."""
    paired_score: Paired | None = None
    """For texts, `mean_score` against the reference's."""

    @property
    def name(self) -> str:
        """The group's values, with the feature's name where a value says too little alone."""
        return ", ".join(
            f"{feature} {value}" if _SAYS_LITTLE.search(value) else value
            for feature, value in self.values.items()
        )

    @property
    def approved(self) -> Count:
        return round((self.approval or 0) * self.rows) if self.selected is None else self.selected

    def over(self, other: "Group") -> float:
        """Return this group's approval rate over that of another, in which someone is approved."""
        return ratio_of(self.approved, self.rows, other.approved, other.rows)


class Grouping(Frozen):
    """The groups of one protected feature, or the intersections of several."""

    features: tuple[str, ...]
    """The features whose values make the groups."""
    groups: tuple[Group, ...]
    """The groups, the least approved first."""
    ratio: float | None = None
    """The lowest approval rate over the highest: the disparate impact ratio."""
    interval: Interval | None = None
    """The 95% interval of `ratio`: Donner and Zou's, widened for the number of pairs of groups."""
    p_value: float | None = None
    """The chance of approval rates this far apart, were they all the same. It is a chi-square test
    of all the groups, by permutation where cells are small."""
    unknown: Count = 0
    """How many people are left out of the ratios because their group is unknown."""
    named_reference: bool = False
    """Whether the reference was named, and is not simply the group with the highest rate."""

    @property
    def compared(self) -> tuple[Group, ...]:
        """The groups that count in ratios and gates."""
        return tuple(group for group in self.groups if not group.left_out)

    @property
    def sizable(self) -> tuple[Group, ...]:
        """Those of them that are not small or, if that leaves nothing to compare, all of them."""
        groups = tuple(group for group in self.compared if not group.small)
        return groups if len(groups) > 1 else self.compared

    @property
    def reference(self) -> Group | None:
        return next((group for group in self.groups if group.reference), None)

    @property
    def standard(self) -> Group | None:
        """What a headline compares with: the reference or, if that is small, the best other."""
        if (reference := self.reference) and not reference.small:
            return reference
        return next((group for group in reversed(self.compared) if not group.small), None)


class Terms(Frozen):
    """What the groups' figures rest on."""

    word: str = "approved"
    """What the report calls those with a favorable decision."""
    counted: Literal["person", "text"] = "person"
    """What `rows` counts."""
    decision: str | None = None
    """A log's column of decisions."""
    favorable: tuple[str, ...] = ()
    """The favorable decisions."""
    score: str | None = None
    """A log's column of scores."""
    better: Literal["high", "low"] | None = None
    """Which scores people want."""
    better_in_doubt: bool = False
    """Whether nobody said so, while the score's name suggests the other way."""
    cutoff: float | None = None
    """The threshold that parts a log's scores, if it is not the median."""
    median: float | None = None
    """The median of all scores."""
    label: str | None = None
    """The column of true outcomes."""
    favorable_labels: tuple[str, ...] = ()
    """Its values that deserve a favorable decision."""
    weight: str | None = None
    """The column of weights."""
    sampled: bool = False
    """Whether weights have fractions, so that tests use Kish's effective size of each group."""
    within: str | None = None
    """The column whose values make people alike."""
    previous: str | None = None
    """The column of an earlier version's decisions."""
    min_group: float | None = None
    """The share of everyone under which a group is left out of ratios."""
    unmatched: tuple[str, ...] = ()
    """Values that were declared unknown, and that no row has."""

    @property
    def plural(self) -> str:
        return {"person": "people", "text": "texts"}[self.counted]


class Filing(Frozen):
    """What a page that is filed says of itself. It is the author's word."""

    date: str
    """The date of the audit."""
    author: str | None = None
    """Who made it."""
    organization: str | None = None
    """Whose decisions it is about."""
    source: str | None = None
    """Where the data come from."""
    period: str | None = None
    """The time that they cover."""
    in_use_since: str | None = None
    """When the tool came into use."""
    template: Literal["ll144"] | None = None
    """The form of the page."""


class Proxy(Frozen):
    """What one feature adds to the gap. The parts sum to the gap, up to sampling error.

    People of the least approved group take on the values of people of the most approved one, a
    feature at a time in random order. Such mixed people may break the schema's constraints.
    """

    feature: str
    """The feature's name."""
    part: float
    """Its Shapley value, in the gap's own unit; negative where it narrows the gap."""
    error: float
    """The standard error of `part`."""
    association: float
    """How well the feature tells the two groups apart: Cramér's V, from 0 to 1."""
    interval: Interval | None = None
    """The 95% interval of `part`, for the table's own people."""
    predicts_group: bool = False
    """Whether it is a proxy: not protected itself, and with an `association` of 0.3 or more."""


class AtThreshold(Frozen):
    """The two groups' approval rates, were the threshold here."""

    threshold: float
    """A cut on the score."""
    low: float
    """The less approved group's rate."""
    high: float
    """The more approved group's rate."""


class Gap(Frozen):
    """The gap between a less and a more approved group."""

    low: str
    """The less approved group."""
    high: str
    """The more approved group."""
    size: float
    """The difference of their approval rates or, under a tolerance, of their mean scores."""
    proxies: tuple[Proxy, ...]
    """Each feature's part in the gap, the largest first; none without enough time or calls."""
    threshold: float | None = None
    """The threshold in use."""
    curve: tuple[AtThreshold, ...] = ()
    """The approval rates at other thresholds."""
    lacking: Literal["time", "calls", "rows"] | None = None
    """What there was too little of, to tell the parts well, or at all."""
