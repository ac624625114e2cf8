"""Calls of libraries, which are made for real once they are shown to be repeatable and harmless."""

import contextvars
import decimal
import fractions
import io
import math
import operator
import re
from collections.abc import Callable, Iterator
from datetime import date, time, timedelta
from enum import Enum
from functools import partial
from itertools import islice
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.programs.exploration import MAX_TURNS, OUT_OF_TIME
from butfor._core.programs.python.pickled import Pickled
from butfor._core.programs.python.snapshot import shared_generators
from butfor._core.programs.python.watch import (
    RANDOM,
    SET_ORDER,
    Observer,
    OutOfTime,
    Refused,
    Watch,
    doubt_about,
    is_shuffled,
)
from butfor._core.runtime.budget import Budget

_IMMUTABLE = (
    str, bytes, int, float, complex, range, slice, type(None), decimal.Decimal, fractions.Fraction,
    date, time, timedelta, np.generic, Enum, type,
)  # fmt: skip
_BLIND_TO_ORDER = (bool, frozenset, isinstance, len, max, min, set, sorted, sum)
_PLAIN = (
    *_BLIND_TO_ORDER, abs, divmod, float, format, int, list, range, repr, round, str, tuple,
    decimal.Decimal, date, timedelta,
)  # fmt: skip
_OPERATOR_NAMES = "add sub mul truediv floordiv mod pow neg eq ne lt le gt ge contains getitem"
_OPERATORS = [getattr(operator, name) for name in _OPERATOR_NAMES.split()]
_NEVER = (delattr, eval, exec, globals, locals, setattr, vars, id, hash, decimal.getcontext)


class Drained(NamedTuple):
    """What an iterator from a library gives, if need be cut short."""

    items: list[Any]
    is_whole: bool


class Stream(NamedTuple):
    """All that a file holds. A library gets it as a file, anew for each call."""

    content: str | bytes

    def opened(self) -> Any:
        is_text = isinstance(self.content, str)
        return (io.StringIO if is_text else io.BytesIO)(self.content)  # type: ignore[arg-type]


def read_file(path: Any, mode: str, **named: Any) -> Any:
    with open(path, mode, **named) as file:  # noqa: PTH123 - as the user wrote it
        return file.read()


def is_blind_to_order(function: Any) -> bool:
    return any(function is known for known in _BLIND_TO_ORDER)


def vet(
    watch: Watch, budget: Budget, meet: Callable[[object], None], function: Any, *call: Any
) -> None:
    """Try a call on copies, and raise `Refused` or `UnsupportedError` unless it may be made.

    It is ended before it can write a file, reach the network or run the user's code. It must give
    the same twice, and leave its arguments and the settings of NumPy and `decimal` as they were.
    `meet` is shown each object that it is given.
    """
    given, named = call
    name = getattr(function, "__name__", type(function).__name__)
    owner, is_operator = getattr(function, "__self__", None), function is vars(operator).get(name)
    is_blind = is_operator or isinstance(owner, set | frozenset) or is_blind_to_order(function)
    if any(map(is_shuffled, given)) and (not is_blind or "key" in named):
        raise Refused(SET_ORDER)
    if doubt := doubt_about(
        function, asks_for_now=any(x in ("now", "today") for x in given if type(x) is str)
    ):
        raise Refused(doubt)
    if _is_harmless(function, owner, given, named):
        return
    if any(function is x for x in _NEVER) or re.match("set[_a-z]|register", name):
        raise UnsupportedError(f"it calls {name}, which cannot be followed")
    try:
        pickled = Pickled((function, given, named), meet)
        if pickled.content not in watch.vetted:
            _try(watch, budget, pickled)
            watch.vetted[pickled.content] = pickled  # which keeps alive the code that it refers to
    except OutOfTime:
        raise UnsupportedError(OUT_OF_TIME) from None
    except UnsupportedError as error:
        raise UnsupportedError(f"it calls {name}, which {error}") from None
    except Exception:
        raise UnsupportedError(f"it calls {name} with what cannot be copied") from None


def _is_harmless(function: Any, owner: Any, given: Any, named: Any) -> bool:
    """Tell the commonest calls, which need no trial."""
    if function is getattr:
        return isinstance(given[0], (*_IMMUTABLE, ModuleType, tuple, set, frozenset, re.Pattern))
    if function is isinstance:
        return True
    is_known = (
        owner is math
        or any(function is known for known in _PLAIN)
        or any(function is known for known in _OPERATORS)
        or type(owner) in (str, bytes, int, float, decimal.Decimal, fractions.Fraction, timedelta)
    )
    return is_known and _is_plain([*given, *named.values()])


def _is_plain(thing: Any) -> bool:
    if type(thing) in (list, tuple, set, frozenset, dict):
        return all(map(_is_plain, thing.items() if type(thing) is dict else thing))
    return isinstance(thing, _IMMUTABLE) and not isinstance(thing, type)  # a class may be called


def _try(watch: Watch, budget: Budget, call: Pickled) -> None:
    decimal.getcontext()  # which is made at its first use
    results, drawn = [], shared_generators()
    for _ in range(2):
        copy, context = call.copy(), contextvars.copy_context()
        before = Pickled(copy).content, dict(context)
        observer = Observer(watch, "call")
        try:
            result = observer.over(budget, partial(context.run, outcome, *copy))
        except (Exception, SystemExit) as error:
            result = type(error)
        if observer.doubts:  # the library has caught the refusal
            raise Refused(observer.doubts[0])
        if before != (Pickled(copy).content, dict(context)):
            raise UnsupportedError("changes what it is given")
        results.append(Pickled(result))
    if drawn != shared_generators():
        raise Refused(RANDOM)
    if results[0].content != results[1].content:
        raise UnsupportedError("gives another result each time")


def outcome(function: Any, given: Any, named: Any) -> Any:
    """Make a call. An iterator is read at once, as nothing may run later unwatched."""
    result = function(*(x.opened() if isinstance(x, Stream) else x for x in given), **named)
    if not isinstance(result, Iterator) or hasattr(result, "read"):
        return result
    items = list(islice(result, MAX_TURNS + 1))
    return Drained(items[:MAX_TURNS], len(items) <= MAX_TURNS)
