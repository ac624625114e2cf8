"""The wording of what audit, prove and search share: verdicts, rates, rows and witnesses."""

from collections.abc import Sequence

from butfor._core.errors import option
from butfor._core.report import gates, words
from butfor._core.report.sections import Block, Card, Cards, Fold, Table, Tone
from butfor._core.results.evidence import DataCheck, Individual, Rate, Witness
from butfor._core.results.fairness import FairnessResult

_WITNESSES_OPEN = 4
_NEGLIGIBLE = 1e-3  # a lower bound under this share of the upper one is left out
NOISY = (
    "The model is noisy: it gave one row different answers. So flips are not counted, and "
    "a pair is a witness only if it differed in each of many tries."
)


def answer(result: FairnessResult) -> str:
    """State the verdict with its scope. A gate that did not pass comes before a proof."""
    if result.one_way:
        change = f"joining the group {words.value(result.one_way)}"
        lost = f"loses the decision {words.value(result.favorable)}"
        effect = lost if result.tolerance is None else "lowers the score"
    else:
        change = (
            f"changing {'' if result.epsilon else 'only '}{words.series(result.protected, 'or')}"
        )
        effect = "changes the " + ("decision" if result.tolerance is None else "score")
    if result.epsilon:
        moves = (f"{name} by up to {words.value(reach)}" for name, reach in result.epsilon.items())
        change += f", while moving {words.series(moves)},"
    if result.tolerance:
        effect += f" by more than {result.tolerance:g}"
    if result.where:
        effect += f", where {words.value(result.where)}"
    if result.verdict == "unfair":
        return f"Unfair: {change} {effect}."
    if result.verdict == "fair" and result.inferred and result.proof != "structure":
        effect += ", within the ranges of the table's values"
    if (
        result.verdict == "fair"
        and result.data
        and (missed := result.data.missed - result.data.unchecked)
    ):
        effect += f", in a domain that leaves out {words.count(missed, 'row')} of the table"
    if result.unvaried:
        names = words.series(unvaried.feature for unvaried in result.unvaried)
        effect += f", while {names} {'stay' if result.unvaried[1:] else 'stays'} the same"
    word, claim = "Fair", f"{change} never {effect}"
    if result.verdict == "unknown":
        word, claim = (
            "Unknown",
            f"no one was found for whom {change} {effect}, but that is not proved",
        )
    if lead := gates.lead(getattr(result, "gates", ())):
        return f"{lead} {word}{' only in that' if result.proof else ':'} {claim}."
    return f"{word}: {claim}."


def tone(result: FairnessResult) -> Tone:
    """Name the headline's color, which is green only where nothing below speaks against it."""
    if result.verdict == "unfair" or result.status == 1:
        return "bad"
    doubted = result.status or result.unvaried or (result.data and result.data.missed)
    return "unknown" if doubted or result.verdict == "unknown" else "good"


def flipped(data: DataCheck, one_way: str | None = None) -> str:
    people = words.count(data.rows, "person", "people")
    people += f" with {words.value(one_way)}" if one_way else ""
    if not data.rows:
        return "no row was checked"
    if data.flipped is None:
        return f"{people}; flips are not counted, since the model is noisy"
    share = f" ({words.percent(data.flipped / data.rows)})" if data.flipped else ""
    if data.interval:
        share += f", a random part of the table (95% interval {_range(*data.interval)})"
    return f"{data.flipped:,} of {people}{share}"


def left_out(data: DataCheck) -> list[str]:
    """Account for each row of the table that was not checked."""
    sentences = [
        f"Left out: {words.count(skipped.rows, 'row')} where {words.value(skipped.cause)} "
        f"(the first is row {skipped.first_row:,}"
        + (")." if skipped.example is None else f", with {skipped.example!r}).")
        for skipped in data.skipped
    ]
    if data.unchecked or data.unread:
        which = "last" if data.seed is None else "other"
        rest = (
            "rest of the table" if data.unread else f"{which} {words.count(data.unchecked, 'row')}"
        )
        sentences.append(f"The {rest} could not be checked in time. Give more {option('seconds')}.")
    return sentences


def estimated(rate: Rate) -> str | None:
    if rate.estimate is None or rate.interval is None:
        return None
    return f"{words.percent(rate.estimate)} estimated (95% interval {_range(*rate.interval)})"


def _range(lower: float, upper: float) -> str:
    return f"{words.percent(lower, 'down')} to {words.percent(upper, 'up')}"


def statistical(rate: Rate) -> str | None:
    """State what the samples bound, if that is more than is certified."""
    bound = rate.statistical
    if bound is None or (bound.lower, bound.upper) == (rate.lower, rate.upper):
        return None
    lower, upper = words.percent(bound.lower, "down"), words.percent(bound.upper, "up")
    if rate.enumerated:
        share = "exactly" if bound.lower == bound.upper else "at least"
        counted = f"counted: {rate.found or 0:,} of all {rate.samples:,} possible people"
        return f"{share} {words.percent(bound.lower)}, {counted}"
    span = f"between {lower} and {upper}"
    if bound.upper == 1 or bound.lower < _NEGLIGIBLE * bound.upper:
        span = f"at least {lower}" if bound.upper == 1 else f"at most {upper}"
    risk = "1 in a billion" if bound.risk == 1e-9 else f"{bound.risk:g}"
    return f"{span}, statistically (risk {risk})"


def certified(rate: Rate) -> str:
    if (rate.lower, rate.upper) == (0, 1):
        return "nothing certified"
    lower, upper = words.percent(rate.lower, "down"), words.percent(rate.upper, "up")
    if lower == upper:
        return f"{upper} certified"
    return f"between {lower} and {upper} certified" if rate.lower else f"at most {upper} certified"


def rate(measured: Rate) -> str:
    return "; ".join(rate_lines(measured))


def rate_lines(measured: Rate) -> list[str]:
    """Put the tightest true statement first."""
    sampled, sure = statistical(measured), certified(measured)
    if sampled is None:
        parts = [sure, estimated(measured)]
        return [*filter(None, parts if measured.statistical else reversed(parts))]
    if measured.estimate is None or measured.enumerated:
        return [sampled, sure]
    return [sampled, f"{words.percent(measured.estimate)} estimated; {sure}"]


def witnesses(result: FairnessResult, found: Sequence[Witness], brief: int = 3) -> list[Block]:
    cards = [card(result, witness) for witness in found]
    first, rest = Cards(cards[:_WITNESSES_OPEN], brief), cards[_WITNESSES_OPEN:]
    return [first, *[Fold(words.count(len(rest), "more example"), [Cards(rest)])] * bool(rest)]


def card(result: FairnessResult, witness: Witness, title: str | None = None) -> Card:
    title = title or (f"Row {witness.row:,}" if witness.row else "Made up")
    sides = ("One variant", "Changed")
    if witness.row:
        sides = ("Changed", "As recorded") if result.one_way else ("As recorded", "Changed")
    a, b = words.value(witness.decision_a), words.value(witness.decision_b)
    decided = f"{result.domain.decision.label or 'decision'}: {a} → {b}"
    line = (title, words.change(witness.a, witness.b), decided)
    return Card(title, pair(witness.a, witness.b, sides, ["Decision", a, b]), line)


def pair(a: Individual, b: Individual, sides: Sequence[str], outcome: Sequence[str]) -> list[Block]:
    """Show two variants side by side: what changed first, and the rest on request."""
    changed = [
        [name, words.value(a[name]), words.value(b[name])] for name in a if a[name] != b[name]
    ]
    same = [(name, words.value(a[name])) for name in a if a[name] == b[name]]
    rest = Fold(f"All else is the same ({words.count(len(same), 'feature')})", [Table((), same)])
    table = Table(["", *sides], [*changed, outcome], marked=range(len(changed)))
    return [table, *[rest] * bool(same)]
