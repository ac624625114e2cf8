"""Numbers and lists as a reader would write them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal
from typing import Literal

from butfor._core.errors import printable

_NUMBER = re.compile(r"[-–+]?(\d|$)|(over|<) \d")
_ROUNDING = {"down": ROUND_FLOOR, "up": ROUND_CEILING, "nearest": ROUND_HALF_EVEN}


def percent(share: float, rounding: Literal["down", "up", "nearest"] = "nearest") -> str:
    """Write a share with three significant digits. A certified bound is rounded outward."""
    if share == 0:
        return "0%"
    exact = Decimal(repr(float(share))) * 100
    step = Decimal(1).scaleb(exact.adjusted() - 2)
    rounded = exact.quantize(step, _ROUNDING[rounding]).normalize()
    if rounded == 100 and share < 1 and rounding == "nearest":
        return "over 99.9%"
    return f"{rounded:f}%"


def number(amount: float) -> str:
    """Write a count, which weights or probabilities can give a fraction."""
    return f"{amount:,.{int(abs(amount) < 100)}f}".removesuffix(".0")


def count(amount: float, singular: str, plural: str | None = None) -> str:
    return f"{number(amount)} {singular if amount == 1 else plural or singular + 's'}"


def beside(figure: float, limit: float, digits: int, kind: str = "f") -> str:
    """Write a figure with the digits that it takes to show on which side of a limit it lies."""
    for places in range(digits, 17):
        rounded = float(text := f"{figure:.{places}{kind}}")
        if (rounded < limit, rounded > limit) == (figure < limit, figure > limit) or (
            figure > limit == rounded and kind == "f"
        ):
            break
    return text


def ratio(figure: float, digits: int = 2) -> str:
    """Write an impact ratio, so that one below 0.80 never reads as 0.80."""
    return beside(figure, 0.8, digits)


def p_value(p: float | None) -> str:
    return "–" if p is None else "< 0.001" if p < 0.001 else beside(p, 0.05, 3)


def heading(text: str) -> str:
    return text[:1].upper() + text[1:]


def series(items: Iterable[object], conjunction: str = "and") -> str:
    """Join items as in a sentence: a, b and c."""
    *most, last = [value(item) for item in items] or [""]
    return f"{', '.join(most)} {conjunction} {last}" if most else last


def listing(items: Sequence[str], most: int, between: str = ", ") -> str:
    """Join items, leaving out the tail of a long list."""
    return between.join([*items[:most], *[f"and {len(items) - most:,} more"] * (len(items) > most)])


def subject(model: str, table: str | None) -> str:
    return f"Model {model}" + (f", on {table}" if table else "")


def are_numbers(cells: Iterable[str]) -> bool:
    return all(_NUMBER.match(cell) for cell in cells)


def value(item: object) -> str:
    """Write a name or value, with control characters spelled out so none reach a terminal."""
    if item is None:
        return "missing"
    if isinstance(item, float) and math.isfinite(item):
        return f"{item:.10g}"
    return printable(str(item))


def change(a: Mapping[str, object], b: Mapping[str, object]) -> str:
    """Write what differs between two individuals: sex: female → male."""
    return ", ".join(
        f"{value(name)}: {value(a[name])} → {value(b[name])}" for name in a if a[name] != b[name]
    )
