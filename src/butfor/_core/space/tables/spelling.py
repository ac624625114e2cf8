"""When two spellings mean the same name or value."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from butfor._core.space.schema import Value

NONE = "<None>"  # the value that stands for Python's None, where a column holds NaN as well
# What stands for no value. Among texts, "None" and "NA" do so only where they are not listed.
NO_TEXT = frozenset(["", "?"])
NO_VALUE = NO_TEXT | {"na", "n/a", "#n/a", "nan", "<na>", "null", "none", "<none>"}
NO_NUMBER = NO_VALUE | {"-", ".", "missing", "unknown"}

_PUNCTUATION = str.maketrans("‘’“”–—−", "''\"\"---")
_BOOLEANS = ("false", "true", "f", "t", "no", "yes", "n", "y", "0", "1")
_TRUTHS = {"true": 1.0, "false": 0.0}


def fold(text: str) -> str:
    """Drop what typing and copying change: letter case, spaces, and look-alike characters."""
    if text.isascii():
        return " ".join(text.split()).lower()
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


def truth(value: object) -> bool | None:
    """Read a value as a Boolean, in any of the ways that databases and people write one."""
    text = fold(str(value))
    return _BOOLEANS.index(text) % 2 == 1 if text in _BOOLEANS else None


def resembles(value: Value, other: Value) -> bool:
    """Tell whether a word may be another, shortened or mistyped: "M" or "Mael" for "Male"."""
    word, whole = fold(str(value)), fold(str(other))
    if not word or word[0] != whole[:1] or any(map(str.isdigit, word + whole)):
        return False
    shortened = len(word) <= 3 and whole.startswith(word.removesuffix("."))
    return shortened or (
        abs(len(word) - len(whole)) <= 1 and SequenceMatcher(None, word, whole).ratio() >= 0.75
    )


def one_word_twice(values: Sequence[Value]) -> tuple[str, str] | None:
    """Find "male" beside "Male" or, among values that are mostly words, "M" beside "Male"."""
    texts = [value for value in values if isinstance(value, str) and fold(value).isalpha()]
    letters = [text for text in texts if len(fold(text)) == 1]
    words: dict[str, str] = {}
    for text in (text for text in texts if len(fold(text)) > 1):
        if words.setdefault(fold(text), text) != text:
            return words[fold(text)], text
    spelled = [word for key, word in words.items() if key not in NO_NUMBER]
    pairs = ((letter, word) for letter in letters for word in spelled if resembles(letter, word))
    return next(pairs, None) if len(letters) <= len(spelled) else None


class Matcher:
    """Finds a value among known ones: exactly, or else by a spelling that fits only one."""

    def __init__(self, known: Sequence[Value]) -> None:
        self._exact: dict[object, int] = {str(v).strip(): i for i, v in enumerate(known)}
        self._exact.pop("", None)
        self._exact |= {value: index for index, value in enumerate(known)}
        self._loose: dict[str | float, int | None] = {}
        for index, value in enumerate(known):
            key = value_key(value)
            self._loose[key] = None if key in self._loose else index

    def index(self, value: object) -> int | None:
        if value in self._exact:
            return self._exact[value]
        if is_gap(value, frozenset([""])):
            return None
        if isinstance(value, str) and value.strip() in self._exact:
            return self._exact[value.strip()]
        return self._loose.get(value_key(value))


def other_spellings(values: Sequence[Any]) -> Iterator[list[Any]]:
    """Yield the values in each likely other spelling that changes every one of them."""
    texts = [str(value).strip() for value in values]
    spellings: list[list[Any]] = [
        [change(text) for text in texts] for change in (str, str.lower, str.title, str.upper)
    ]
    if all(text.isdecimal() for text in texts):
        spellings += [[*map(int, texts)], [text.zfill(2) for text in texts]]
    else:
        spellings += [[f" {text}" for text in texts], [*map(truth, texts)]]
    seen = [list(values)]
    for other in spellings:
        changed = all(a != b for a, b in zip(values, other, strict=True))
        if changed and other not in seen and len(set(other) - {None}) == len(values):
            seen.append(other)
            yield other
