"""Models that might take the place of another, compared on the same held-out rows."""

from typing import Literal

from butfor._core.results.groups import Auc, Interval, Share
from butfor._core.results.result import Frozen
from butfor._core.space.schema import Link


class Alternative(Frozen):
    """One model of the frontier, on the held-out rows.

    Its cut-off is set on other rows, so that it approves as many there as the original does.
    """

    name: str
    """What it is called in the report."""
    kind: Literal["original", "repair", "candidate"]
    """Whether it is the model as it was, a repair of it, or one of `candidates`."""
    written: bool = False
    """Whether it is the model in `out`, whose figures then come from that file."""
    blind: bool
    """Whether its structure proves that it ignores the protected and linked features."""
    own_rate: bool = False
    """Whether it gives no scores, so that it could not be set to the original's approval rate."""
    approval: Share
    """The share approved or, where the favorable class is not known, given the second class."""
    ratio: float | None
    """The lowest impact ratio of any protected feature, or of their crossing."""
    ratio_interval: Interval | None
    """Its 95% interval."""
    accuracy: Share
    """The share of labeled rows that are decided as they are labeled."""
    gain: float
    """Its accuracy less the original's."""
    gain_interval: Interval
    """The 95% interval of `gain`, from the rows that just one of the two gets right."""
    auc: Auc | None
    """The area under its ROC curve."""


class StillLinked(Frozen):
    """Features that the written model reads, and that the table links to a protected one."""

    links: tuple[Link, ...]
    """The links, as a schema would declare them to have those features removed too."""
    before: int
    """How many held-out rows have a witness under the original, if these features change too."""
    after: int
    """How many have one under the written model."""


class Refit(Frozen):
    """What was done to trees or to a linear model."""

    parts: Literal["leaves", "weights"]
    """What was fitted again."""
    ignored: tuple[str, ...]
    """The protected features, and those that the schema links to them."""
    removed: int
    """How many splits or weights read those, and were taken out."""
    min_group: float
    """Groups under this share are not fitted for, and are left out of the frontier's ratios."""
    raised: bool
    """Whether the model was also moved toward equal approval rates."""
    rows: int
    """How many rows it was fitted and chosen on."""
    library: str
    """The library that the written file was compared with."""
    threshold: float | None = None
    """The threshold that was given, at which the file must be used too."""
    linked: StillLinked | None = None
    """The links that the table shows and the schema does not declare."""
    doubts: tuple[str, ...] = ()
    """What the reader must know before using the file."""
