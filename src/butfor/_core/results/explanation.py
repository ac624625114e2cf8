"""Beyond the bare rate: who is affected, how many of a realistic population, and by how much."""

from butfor._core.results.evidence import Individual, Rate
from butfor._core.results.result import Frozen


class Covered(Frozen):
    """What a rule holds of some people who were checked: those in the table, or a sample."""

    people: int
    """How many of them the rule holds."""
    flipped: int
    """How many of those have a witness."""
    all_people: int
    """How many were checked, inside the rule or not."""
    all_flipped: int
    """How many of all have a witness."""


class Segment(Frozen):
    """A rule: a part of the domain in which many have a witness.

    Up to three rules, of up to four clauses each, are found in a uniform sample and the table
    together. Each is chosen for the witnesses that the earlier ones miss. Rules may overlap, need
    not cover every witness, and never name a protected feature. A sample with fewer than 15
    witnesses is not used, so very rare discrimination gets no rule.
    """

    clauses: tuple[str, ...]
    """The conditions in words, which all hold at once."""
    where: str
    """The same as an expression, for `where`."""
    rate: Rate
    """The rate within the rule, under the uniform measure."""
    domain: Covered
    """Its share of the uniform sample in which it was found."""
    data: Covered | None
    """Its share of the table. The counts are exact, but the rule was chosen to make them high."""


class Population(Frozen):
    """A mixture of up to 12 components that is fitted to the table.

    Within a component the features are independent, and each follows a histogram. The bounds are
    certified for that mixture, and not for the world. To judge the fit, compare the estimate with
    the share of the table's own rows that have a witness.
    """

    rate: Rate
    """The share of that population that has a witness."""
    components: int
    """How many components the mixture has."""


class Example(Frozen):
    """Two variants of one individual, with their scores."""

    a: Individual
    """One variant."""
    b: Individual
    """The other variant."""
    score_a: float
    """The score of `a`."""
    score_b: float
    """The score of `b`."""


class LargestChange(Frozen):
    """The most that the score differs between two variants of anyone in the domain.

    The score is the second class's probability, a regression's value, or the margin of a model that
    gives no probability. A model with more than two classes, or with no score, has no such figure.
    """

    found: float
    """The largest change that was found."""
    upper: float | None
    """A certified limit on it; null if there is none."""
    example: Example | None
    """The pair that shows `found`."""


class Explanation(Frozen):
    """Who is affected, how many of a realistic population, and by how much.

    A part that does not apply, or that there was no time for, is empty. An opaque model gets only
    estimates. A service, a noisy model, and a question with `epsilon` or `one_way` get nothing.
    """

    rules: tuple[Segment, ...] = ()
    """Where witnesses concentrate."""
    population: Population | None = None
    """The rate among people like those in the table."""
    largest_change: LargestChange | None = None
    """How far the protected features can move the score."""
    notes: tuple[str, ...] = ()
    """Why a part is not certified."""
