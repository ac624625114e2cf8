"""An explanation in the terminal, and the sentences that its part of a page shares with that."""

from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from rich.console import RenderableType

from butfor._core.fairness.explaining.explain import Explanation
from butfor._core.fairness.explaining.largest_change import LargestChange
from butfor._core.fairness.explaining.who import Covered, Rule
from butfor._core.report import evidence, layout, words


def blocks(explanation: Explanation | None) -> list[RenderableType | None]:
    """Return blocks for `layout.page`. The notes are the caller's to show, with its own."""
    if explanation is None:
        return []
    return [layout.facts(facts(explanation)), layout.facts(_who(explanation))]


def facts(explanation: Explanation) -> Iterator[tuple[str, str]]:
    if population := explanation.population:
        yield "People like yours", evidence.rate(population.rate)
    if change := explanation.largest_change:
        yield "Score moves", largest_change(change)


def _who(explanation: Explanation) -> Iterator[tuple[str, str]]:
    for place, rule in enumerate(explanation.rules):
        yield "Above all" if place == 0 else "Also", clauses(rule)
        rate = rule.rate
        estimate = "" if rate.estimate is None else f"{words.percent(rate.estimate)} estimated, "
        rows = f"; {covered(rule.data)} in your data" if rule.data else ""
        yield "", f"  {estimate}{evidence.certified(rate)}{rows}"


def clauses(rule: Rule) -> str:
    return "; ".join(map(words.value, rule.clauses))


def covered(data: Covered) -> str:
    if not data.people:
        return "no one"
    return f"{data.flipped:,} of {words.count(data.people, 'person', 'people')}"


def largest_change(change: LargestChange) -> str:
    found = f"by {size(change.found)} for someone" if change.found else "for no one found"
    if change.upper is None:
        return f"{found}; no limit certified"
    return f"{found}; by at most {size(change.upper, up=True)} certified"


def size(change: float, *, up: bool = False) -> str:
    """Write three significant digits: rounded up for a limit, and down for what was found."""
    digits = Context(prec=3, rounding=ROUND_CEILING if up else ROUND_FLOOR)
    return f"{float(digits.create_decimal(repr(change))):,.12g}"
