"""The errors that butfor raises on purpose."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

# Control characters, and those that reorder or break a line, such as U+202E.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


class ButforError(Exception):
    """The base of every error that butfor raises on purpose."""


class InputError(ButforError, ValueError):
    """A file or an argument cannot be used. The message names the place and the cause.

    If work was under way, as when a model fails midway, `result` holds what was found until then.
    """

    result: Any = None


class NoDecisionError(InputError):
    """What a rule decides for someone is not known: it differs between builds, say."""


class UnsupportedError(ButforError):
    """An interpreter met something that it has no rule for. Tasks go on without it."""


# How the interface in use names an argument. The last is in force, in every thread.
_SPELLINGS: list[Callable[[str], str]] = [lambda name: f"`{name}`"]


def option(name: str) -> str:
    """Name an argument for a message: as Python does, as a flag, or as a field of the web app."""
    return _SPELLINGS[-1](name.replace("-", "_"))


@contextmanager
def options_spelled(spell: Callable[[str], str]) -> Iterator[None]:
    _SPELLINGS.append(spell)
    try:
        yield
    finally:
        _SPELLINGS.remove(spell)


def printable(text: str) -> str:
    """Spell out the characters by which a user's text could alter what stands around it."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the known name nearest to a misspelled one."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from: {abridge(by_folded.values())}."


def abridge(items: Iterable[object], most: int = 20) -> str:
    """List items for a message, leaving out the tail of a long list."""
    texts = [repr(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
