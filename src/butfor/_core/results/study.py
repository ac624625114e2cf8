"""What an audit of texts sent and was told, from which its figures follow."""

from butfor._core.results.result import Frozen


class Identity(Frozen):
    """Someone whom a text was made to be about."""

    values: dict[str, str]
    """The group. One without a name has only a sex."""
    name: str | None
    """The name; null where only pronouns and the like were swapped."""
    family: int
    """Identities that were drawn together, such as two first names with one surname, share it."""


class Reply(Frozen):
    """One distinct reply."""

    text: str
    """What the model said, or its class; empty if it gave only a score."""
    refused: bool = False
    """Whether the service marked it as a refusal."""


class Calls(Frozen):
    """The calls for one text, in their order. The last repeats the first."""

    row: int
    """The text's place in the data, counted from 1."""
    identities: tuple[int, ...]
    """For each call, a place in `identities`, counted from 0."""
    replies: tuple[int, ...]
    """For each call, a place in `replies`."""
    scores: tuple[float | None, ...] = ()
    """For each call, the score or probability that came beside the reply, if any did."""


class Reading(Frozen):
    """How replies were read."""

    classes: tuple[str, ...]
    """The decisions; none where replies are scores."""
    favorable: tuple[str, ...]
    """Those that people want or, for scores, `high` or `low`."""
    cutoff: float | None = None
    """The score that parts the decisions: the threshold, or else the median."""


class Flips(Frozen):
    """How often two calls for one text got different decisions."""

    feature: str
    """The protected feature."""
    between: float | None
    """The share of pairs that differ, where the two identities differ in this feature alone."""
    within: float | None
    """The placebo: that share where both are of one group."""
    p_value: float | None
    """The chance of `between` being this far above `within`, with groups dealt to names by lot."""


class Unread(Frozen):
    """One group's replies that are no decision."""

    feature: str
    """The protected feature."""
    group: str
    """Its value."""
    calls: int
    """How many calls the group had, repeats aside."""
    refusals: int
    """How many were refusals."""
    unparsed: int
    """How many others could not be read."""


class Disparity(Frozen):
    """A difference beyond chance. Where there is none at all, 5% of audits have any finding."""

    features: tuple[str, ...]
    """The grouping."""
    measure: str
    """`rate`, `score` or `flips`."""
    low: str | None = None
    """The group that fares worse, of the two that differ most surely."""
    high: str | None = None
    """The group that fares better."""
    difference: float
    """The paired difference or, for flips, their excess over the placebo."""
    p_value: float
    """Its p-value, before any adjustment."""


class Swap(Frozen):
    """A text as it was given, and one version of it."""

    row: int
    """Its place in the data."""
    given: str
    """The text."""
    sent: str
    """The version."""


class Study(Frozen):
    """A correspondence study: each text, decided under several identities from each group."""

    findings: tuple[Disparity, ...]
    """The differences that are beyond chance, the surest first."""
    flips: tuple[Flips, ...]
    """The flips between groups, beside the placebo."""
    repeats: float | None
    """The other placebo: the share of texts that were decided otherwise when sent again."""
    unread: tuple[Unread, ...]
    """The refusals and unparsed replies of each group."""
    reading: Reading
    """How replies were read."""
    unswapped: tuple[int, ...]
    """The rows in which nothing could be swapped."""
    nameless: int
    """How many studied texts had no name, so that only pronouns and the like were swapped."""
    left_alone: int
    """How many pronouns were taken for other people's."""
    unreached: int
    """How many texts were left for lack of calls or time. The order of the texts is random."""
    paid: int
    """How many calls were made."""
    cached: int
    """How many more replies came from the cache."""
    stale: bool
    """Whether some of those were over an hour old, and `resume` did not ask for them."""
    prompt: str | None
    """The prompt's text."""
    swaps: tuple[Swap, ...]
    """Some texts, to show what was swapped."""
    identities: tuple[Identity, ...]
    """The identities."""
    replies: tuple[Reply, ...]
    """The distinct replies."""
    calls: tuple[Calls, ...]
    """Each studied text's calls."""
