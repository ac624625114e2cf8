"""The wording of what audit, prove and search share: verdicts, rates, rows and witnesses."""

from collections.abc import Sequence

from rich.console import RenderableType

from butfor._core.fairness.evidence import DataCheck, Rate, Verdict, Witness
from butfor._core.fairness.rates import Moment
from butfor._core.report import layout, words

STYLES: dict[Verdict, str] = {"unfair": "bold red", "fair": "bold green", "unknown": "bold yellow"}
NOISY = (
    "The model is noisy: it gave one row different answers. So flips are not counted, and "
    "a pair is a witness only if it differed in each of many tries."
)


def answer(verdict: Verdict, protected: Sequence[str], what: str = "the decision") -> str:
    changing = f"changing only {words.series(protected, 'or')}"
    return {
        "unfair": f"Unfair: {changing} changes {what}.",
        "fair": f"Fair: {changing} never changes {what}.",
        "unknown": f"Unknown: no one was found for whom {changing} changes {what}, "
        "but that is not proved.",
    }[verdict]


def flipped(data: DataCheck) -> str:
    people = words.count(data.rows, "person", "people")
    if not data.rows:
        return "no row was checked"
    if data.flipped is None:
        return f"{people}; flips are not counted, since the model is noisy"
    share = f" ({words.percent(data.flipped / data.rows)})" if data.flipped else ""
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
        rest = "rest of the table" if data.unread else f"last {words.count(data.unchecked, 'row')}"
        sentences.append(f"The {rest} could not be checked in time. Give more --seconds.")
    return sentences


def estimated(rate: Rate) -> str | None:
    if rate.estimate is None or rate.interval is None:
        return None
    low, high = words.percent(rate.interval[0], "down"), words.percent(rate.interval[1], "up")
    return f"{words.percent(rate.estimate)} estimated (95% interval {low} to {high})"


def certified(rate: Rate) -> str:
    if (rate.lower, rate.upper) == (0, 1):
        return "nothing certified"
    lower, upper = words.percent(rate.lower, "down"), words.percent(rate.upper, "up")
    if lower == upper:
        return f"{upper} certified"
    return f"between {lower} and {upper} certified" if rate.lower else f"at most {upper} certified"


def rate(measured: Rate) -> str:
    return "; ".join(filter(None, (estimated(measured), certified(measured))))


def witnesses(
    found: Sequence[Witness], label: str | None = None, most: int = 3
) -> RenderableType | None:
    """List witnesses, a line each. `label` names what is decided."""
    return layout.facts(
        (
            f"Row {witness.row:,}" if witness.row else "Made up",
            words.change(witness.a, witness.b),
            f"{words.value(label or 'decision')}: "
            f"{words.value(witness.decision_a)} → {words.value(witness.decision_b)}",
        )
        for witness in found[:most]
    )


def closing(history: Sequence[Moment], final: Rate) -> list[tuple[str, list[tuple[float, float]]]]:
    """Return the lines of the plot of bounds over time."""
    lines = [
        ("at most", [(moment.seconds, moment.upper) for moment in history]),
        ("at least", [(moment.seconds, moment.lower) for moment in history]),
    ]
    if final.estimate is not None:
        lines.append(("estimate", [(history[end].seconds, final.estimate) for end in (0, -1)]))
    return lines


def plot_top(history: Sequence[Moment]) -> float:
    """Cut off the first moments' wide bounds, which would flatten the rest of the plot."""
    return min(1.0, history[0].upper * 1.05, history[-1].upper * 2.5)
