"""Numbers as people write them: 1,234.5 and 1.234,5 and (12) and $40."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from butfor._core.space.schema import Floats
from butfor._core.space.tables.spelling import fold

DecimalMark = Literal[".", ","] | None  # None if the table does not show which it uses

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_MARK = {
    mark: re.compile(rf"[+-]?([1-9]\d{{0,2}}([{group} ']\d{{3}})+|\d*)(\{mark}\d+)?(e[+-]?\d+)?")
    for mark, group in ((".", ","), (",", "."))
}
_CURRENCY = re.compile(r"[$€£¥₹] ?| ?[$€£¥₹]$")
_UNIT = re.compile(r"(?<=\d) ?([^\W\d]+)$")
_CELLS_TO_JUDGE = 2_000


class AmbiguousNumberError(ValueError):
    """A cell such as 1.234, in a table that does not show its decimal mark."""


def decimal_mark(columns: Iterable[npt.NDArray[Any]]) -> DecimalMark:
    """Find a table's decimal mark from the cells that can be read in only one way."""
    votes = {".": 0, ",": 0}
    for column in columns:
        for cell in column[:_CELLS_TO_JUDGE].tolist():
            if isinstance(cell, str) and ("." in cell or "," in cell):
                fits = [
                    mark for mark in votes if _WITH_MARK[mark].fullmatch(_tidy(cell.rstrip("%")))
                ]
                if len(fits) == 1:
                    votes[fits[0]] += 1
    if votes[","] > votes["."]:
        return ","
    return "." if votes["."] else None


def is_number(cell: object) -> bool:
    """Tell whether a cell is a number under either decimal mark."""
    return any(not math.isnan(_number(cell, mark, False)) for mark in (".", ","))


def has_percents(cells: npt.NDArray[Any]) -> bool:
    return cells.dtype == object and any(isinstance(c, str) and "%" in c for c in cells.tolist())


def to_numbers(
    cells: npt.NDArray[Any],
    mark: DecimalMark,
    *,
    whole: bool = False,
    units: bool = False,
    points: bool = False,
) -> Floats:
    """Read cells as numbers, with NaN for any that is not one.

    `whole` says that the column holds integers, which settles what 1.234 means. `units` allows
    one unit, the same throughout, after the numbers. 45% is 0.45 or, with `points`, 45.
    """
    if cells.dtype != object:
        return cells.astype(np.float64)
    if mark == ".":
        try:
            return cells.astype(np.float64)
        except (ValueError, OverflowError):
            pass
    listed = cells.tolist()
    if points:
        listed = [cell.replace("%", "") if isinstance(cell, str) else cell for cell in listed]
    if units:
        texts = [fold(cell) for cell in listed if isinstance(cell, str)]
        if len({unit[1] for text in texts if (unit := _UNIT.search(text))}) == 1:
            listed = [_UNIT.sub("", fold(c)) if isinstance(c, str) else c for c in listed]
    return np.array([_number(cell, mark, whole) for cell in listed], dtype=np.float64)


def _tidy(cell: str) -> str:
    text = _CURRENCY.sub("", fold(cell))
    if text.startswith("(") and text.endswith(")"):
        return "-" + text[1:-1]
    return "-" + text[:-1] if text.endswith("-") else text


def _number(cell: object, mark: DecimalMark, whole: bool) -> float:
    if not isinstance(cell, str):
        return float(cell) if isinstance(cell, int | float) else math.nan
    text = _tidy(cell)
    if text.count("%") == 1 and text.endswith("%"):  # in decimal, so that 1.1% is 0.011 exactly
        return float(Decimal(repr(_number(text[:-1], mark, False))) / 100)
    if text in ("true", "false"):
        return float(text == "true")
    if mark is None and _EITHER_WAY.fullmatch(text):
        if not whole:
            raise AmbiguousNumberError(cell)
        return float(re.sub(r"[.,]", "", text))
    if re.search(r"\d", text.partition("e")[0]) and _WITH_MARK[mark or "."].fullmatch(text):
        return float(re.sub(r"[. ']" if mark == "," else r"[, ']", "", text).replace(",", "."))
    return float(text) if _PLAIN.fullmatch(text) else math.nan
