"""The errors that butfor raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class ButforError(Exception):
    """The base of every error that butfor raises on purpose."""


class InputError(ButforError, ValueError):
    """A file or an argument cannot be used. The message names the place and the cause."""


class UnsupportedError(ButforError):
    """An interpreter met something that it has no rule for. Tasks go on without it."""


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
