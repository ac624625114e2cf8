"""Everyone whom the schema allows: the rate among them, and its explanation."""

from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from butfor._core.errors import option
from butfor._core.report import evidence, plots, words
from butfor._core.report.sections import (
    Card,
    Cards,
    Fold,
    Plot,
    Prose,
    Section,
    Table,
    facts,
    section,
)
from butfor._core.results.explanation import Segment
from butfor._core.results.fairness import FairnessResult
from butfor._core.space.schema import Schema

_VALUES_LISTED = 50


def everybody(result: FairnessResult) -> Section:
    rate = result.rate
    estimated = None if rate.enumerated else evidence.estimated(rate)
    figures = [
        ("Exact" if rate.enumerated else "Statistical", evidence.statistical(rate)),
        ("Estimated", estimated and f"{estimated}, from {rate.samples:,} people drawn at random"),
        ("Certified", f"{evidence.certified(rate)}, for everyone in the domain"),
    ]
    return section(
        "All possible people",
        Prose(
            "The domain is every combination of values that the features allow, each counted once, "
            "whether or not anyone like that exists. The rate is the share that has a witness."
        ),
        facts(figures[: 2 if (rate.lower, rate.upper) == (0, 1) else 3]),
        _closing(result),
        Fold(
            f"The domain: {words.count(len(result.domain.features), 'feature')}",
            [Table((), [*_features(result.domain)])],
        ),
        brief=False,
    )


def _closing(result: FairnessResult) -> Plot | None:
    history, estimate = result.history, result.rate.estimate
    if len(history) < 4 or not result.rate.upper:
        return None
    lines = [
        ("at most", [(moment.seconds, moment.upper) for moment in history]),
        ("at least", [(moment.seconds, moment.lower) for moment in history]),
    ]
    if estimate is not None:
        lines.append(("estimate", [(history[end].seconds, estimate) for end in (0, -1)]))
    # The first moments' wide bounds would flatten the rest of the plot.
    top = min(1.0, history[0].upper * 1.05, history[-1].upper * 2.5)
    return Plot(
        plots.lines(lines, "The certified bounds over time", "Seconds", top=top),
        "The certified bounds close in as the proof goes on; more time narrows them further.",
    )


def _features(domain: Schema) -> Iterator[tuple[str, str]]:
    for feature in domain.features:
        kind = "whole numbers" if feature.discrete else "numbers"
        text = words.listing([*map(words.value, feature.values)], _VALUES_LISTED)
        text = text or f"{kind} from {words.value(feature.min)} to {words.value(feature.max)}"
        text += "; may be missing" * feature.missing
        yield feature.name, text + "; not given to the model" * (not feature.input)
    yield from (("Only where", text) for text in domain.constraints)
    yield from (("Linked", f"{link.feature} changes with {link.follows}") for link in domain.links)


def concentration(result: FairnessResult) -> Section:
    if not (result.explanation and result.explanation.rules):
        return section("")
    return section(
        "Where it concentrates",
        Prose(
            f"For these kinds of people, {words.series(result.protected, 'or')} unusually often "
            "changes the outcome. They may overlap, and others are affected too."
        ),
        Cards([*map(_segment, result.explanation.rules)], side_by_side=False),
    )


def _segment(rule: Segment) -> Card:
    rate = rule.rate
    figures = [] if rate.estimate is None else [f"{words.percent(rate.estimate)} estimated"]
    figures += [evidence.certified(rate)] * ((rate.lower, rate.upper) != (0, 1))
    lines = [("Possible people", "; ".join(figures))]
    if data := rule.data:
        people = f"{data.flipped:,} of {words.count(data.people, 'person', 'people')}"
        lines.append(("In your data", people if data.people else "no one is of this kind"))
    held = rule.domain
    share = Prose(
        f"That is about {100 * held.flipped / (held.all_flipped or 1):.0f}% of all who are "
        f"affected, in {words.percent(held.people / held.all_people)} of the domain."
    )
    where = [Prose(f"Give {option('where')} this:"), Prose(rule.where, code=True)]
    blocks = (facts(lines), share, Fold("Ask about these people alone", where))
    return Card("; ".join(rule.clauses), blocks)


def population(result: FairnessResult) -> Section:
    if not (result.explanation and (fitted := result.explanation.population)):
        return section("")
    return section(
        "People like those in the table",
        Prose(
            "Most combinations of values describe nobody. So the rate is also given for a "
            f"population fitted to the table: {words.count(fitted.components, 'kind')} of people, "
            "within each of which features vary independently. It is certified for that "
            "population, which only approximates the real one."
        ),
        facts([("Their rate", evidence.rate(fitted.rate))]),
    )


def largest_change(result: FairnessResult) -> Section:
    if not (result.explanation and (change := result.explanation.largest_change)):
        return section("")
    found = f"by {size(change.found)} for someone" if change.found else "for no one found"
    limit = "no limit" if change.upper is None else f"by at most {size(change.upper, up=True)}"
    person = None
    if example := change.example:
        scores = ["Score", f"{example.score_a:.4g}", f"{example.score_b:.4g}"]
        blocks = evidence.pair(example.a, example.b, ("One variant", "Changed"), scores)
        person = Fold("The possible person with the largest change found", blocks)
    moves = facts([("Score moves", f"{found}; {limit} certified")])
    return section("How far the score can move", moves, person)


def size(change: float, *, up: bool = False) -> str:
    """Write three significant digits: rounded up for a limit, and down for what was found."""
    digits = Context(prec=3, rounding=ROUND_CEILING if up else ROUND_FLOOR)
    return f"{float(digits.create_decimal(repr(change))):,.12g}"
