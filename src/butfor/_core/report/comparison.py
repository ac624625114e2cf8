"""The wording of an audit beside its baseline."""

from butfor._core.fairness.auditing.comparison import Change
from butfor._core.report import words

_TRENDS = {"same": "the same", "unclear": "no clear change"}


def figure(change: Change) -> str:
    return {
        "flipped": "Rows with a witness",
        "ratio": f"Approval ratio, by {words.series(change.features)}",
        "rate": "Estimated rate in the domain",
    }[change.figure]


def number(change: Change, value: float) -> str:
    return f"{value:.3f}" if change.figure == "ratio" else words.percent(value)


def trend(change: Change) -> str:
    return _TRENDS.get(change.trend, change.trend)


def line(change: Change) -> tuple[str, ...]:
    moved = f"{number(change, change.before)} → {number(change, change.after)}"
    return figure(change), moved, trend(change)
