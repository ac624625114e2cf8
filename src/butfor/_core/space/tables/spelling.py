"""When two spellings mean the same name or value."""

import math
import re
import unicodedata
from collections.abc import Sequence

from butfor._core.space.schema import Value

# What stands for no value in a column of numbers. In a column of text, "None" and "NA" are values.
NO_NUMBER = frozenset(
    ["", "?", "-", ".", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "missing", "unknown"]
)
NO_TEXT = frozenset(["", "?"])

_PUNCTUATION = str.maketrans("‘’“”–—−", "''\"\"---")
_TRUTHS = {"true": 1.0, "false": 0.0}


def fold(text: str) -> str:
    """Drop what typing and copying change: letter case, spaces, and look-alike characters."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_PUNCTUATION).split()).casefold()


def name_key(name: str) -> str:
    return re.sub(r"[\s_.\-]+", "", fold(name))


def is_gap(cell: object, tokens: frozenset[str] = NO_TEXT) -> bool:
    if isinstance(cell, str):
        return fold(cell) in tokens
    return isinstance(cell, float) and math.isnan(cell)


def value_key(value: object) -> str | float:
    """Return what all spellings of a value share: 1, "1.0" and "1"; "Male", " male" and "Male."."""
    text = fold(str(value))
    try:
        number = float(text)
    except ValueError:
        return _TRUTHS.get(text, text.removesuffix("."))
    return number if math.isfinite(number) else text


class Matcher:
    """Finds a value among known ones: exactly, or else by a spelling that fits only one."""

    def __init__(self, known: Sequence[Value]) -> None:
        self._exact: dict[object, int] = {str(v).strip(): i for i, v in enumerate(known)}
        self._exact |= {value: index for index, value in enumerate(known)}
        self._loose: dict[str | float, int | None] = {}
        for index, value in enumerate(known):
            key = value_key(value)
            self._loose[key] = None if key in self._loose else index

    def index(self, value: object) -> int | None:
        return self._exact[value] if value in self._exact else self._loose.get(value_key(value))
