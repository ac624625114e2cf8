"""What a Python variable can hold in a symbolic run.

Whatever is immutable and the same on every run is just itself. A number that varies is a `Number`,
and anything else that varies is a `Choice`. Lists, dicts and objects are the run's own copies.
"""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

from butfor._core.errors import UnsupportedError
from butfor._core.programs import numbers
from butfor._core.programs.numbers import Number
from butfor._core.runtime.script import is_users_file
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import BOOL, FALSE, TRUE, Term

Value = Any
Guarded = tuple[Term, Value]

UNSET = object()  # in a variable, before it is assigned


@dataclass(frozen=True, eq=False)
class Choice:
    """One of several values of different kinds. Exactly one of the conditions holds."""

    options: tuple[Guarded, ...]


@dataclass(eq=False)
class Items:
    """A list. Each item is there where its condition holds, as after an `append` under an `if`."""

    entries: list[Guarded]
    born: Term = TRUE  # the runs that made it


@dataclass(eq=False)
class Fields:
    """A dict, or the attributes of an instance of `kind`. An absent entry is `UNSET`."""

    kind: type
    entries: dict[Any, Value]
    born: Term = TRUE
    in_order: bool = True  # whether its keys were added in this order on every run
    additions: int = 0  # how often some run has added a key


@dataclass(eq=False)
class Lazy:
    """An iterator, or a view of a dict. Its items are made only as they are asked for.

    Each step of `pull` happens on the runs that are at the reader then. An iterator remembers on
    which runs an item was taken, so that a second reader gets only the rest.
    """

    kind: type
    pull: Callable[[], Iterator[Guarded]]
    table: Fields | None = None  # of a view

    @property
    def is_iterator(self) -> bool:
        return issubclass(self.kind, Iterator)


class Formatted:
    """Text that was made from a varied value. It can be printed or raised, and nothing more."""


@dataclass(frozen=True)
class OtherText(Formatted):
    """Any text but those listed. All that is known is that it equals none of them."""

    listed: frozenset[str]


def options(value: Value) -> tuple[Guarded, ...]:
    return value.options if isinstance(value, Choice) else ((TRUE, value),)


def kind_of(value: Value) -> type:
    """Return the Python type of what is not a choice."""
    if isinstance(value, Number):
        return float if value.is_float else bool if value.term.sort == BOOL else int
    if isinstance(value, Fields | Lazy):
        return value.kind
    return (
        list if isinstance(value, Items) else str if isinstance(value, Formatted) else type(value)
    )


def is_number(value: Value) -> bool:
    return isinstance(value, Number | int | float)


def as_number(value: Value) -> Number:
    if isinstance(value, Number):
        return value
    return numbers.number(
        next(kind(value) for kind in (bool, int, float) if isinstance(value, kind))
    )


def settled(number: Number) -> Value:
    return number.value if number.term.is_constant else number


def flag(condition: Term) -> Value:
    return settled(Number(condition))


def merge(test: Term, then: Value, otherwise: Value) -> Value:
    """Return the value that is `then` where `test` holds, and else `otherwise`."""
    if then is otherwise or test.is_constant:
        return otherwise if test is FALSE else then
    if _are_alike(then, otherwise):
        if type(then) is tuple:
            return tuple(merge(test, *pair) for pair in zip(then, otherwise, strict=True))
        if is_number(then):
            return settled(numbers.choose(test, as_number(then), as_number(otherwise)))
        return then
    joined = [(f.both(test, guard), value) for guard, value in options(then)]
    for guard, value in options(otherwise):
        guard = f.both(f.negate(test), guard)
        twin = next((i for i, (_, known) in enumerate(joined) if _are_alike(known, value)), None)
        if twin is None:
            joined.append((guard, value))
        else:
            joined[twin] = f.either(joined[twin][0], guard), merge(guard, value, joined[twin][1])
    kept = tuple(option for option in joined if option[0] is not FALSE)
    return Choice(kept) if len(kept) > 1 else kept[0][1]


def merge_all(cases: Iterable[Guarded]) -> Value:
    """Return the value of the first case that holds, or else that of the last."""
    *others, (_, result) = cases
    for test, value in reversed(others):
        result = merge(test, value, result)
    return result


def _are_alike(a: Value, b: Value) -> bool:
    """Tell whether two values merge into one that is no choice."""
    kind = kind_of(a)
    if a is b or kind is not kind_of(b):
        return a is b
    if kind is tuple:
        return len(a) == len(b)
    return kind in (bool, int, float) or (type(a) is str and a == b)


def is_users(thing: Any) -> bool:
    """Tell whether a function or class comes from the user's own files."""
    if str(getattr(thing, "__module__", "")).startswith("butfor."):
        return False
    try:
        file = inspect.getfile(thing)
    except (TypeError, OSError):  # built in, or a class that was typed at a prompt
        return getattr(thing, "__module__", None) == "__main__"
    return is_users_file(file)


def attributes(instance: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(instance) and not hasattr(instance, "__dict__"):
        return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}
    return dict(getattr(instance, "__dict__", {}))


class Copies:
    """Makes the run's own copy of each mutable object, once, so that two names for it stay one."""

    def __init__(self) -> None:
        self._made: dict[int, tuple[Any, Value]] = {}
        self._copies: set[Items | Fields] = set()

    def __contains__(self, value: Items | Fields) -> bool:
        return value in self._copies

    def of(self, thing: Any) -> Value:
        kind = type(thing)
        if kind is tuple:
            return tuple(map(self.of, thing))
        is_instance = not isinstance(thing, type | Enum | tuple) and is_users(kind)
        if kind not in (list, dict) and not is_instance:
            return thing
        if id(thing) not in self._made:
            copy: Any = Items([]) if kind is list else Fields(kind, {})
            self._made[id(thing)] = thing, copy
            self._copies.add(copy)
            if kind is list:
                copy.entries += [(TRUE, self.of(item)) for item in thing]
            else:
                entries = thing if isinstance(thing, dict) else attributes(thing)
                copy.entries |= {key: self.of(entry) for key, entry in entries.items()}
        return self._made[id(thing)][1]


def concrete(value: Value) -> Any:
    """Return a value as real Python, or refuse one that varies."""
    if isinstance(value, tuple) and type(value) is tuple:
        return tuple(map(concrete, value))
    if isinstance(value, Items) and all(guard is TRUE for guard, _ in value.entries):
        return [concrete(entry) for _, entry in value.entries]
    if isinstance(value, Fields) and value.kind is dict and value.in_order:
        return {key: concrete(entry) for key, entry in value.entries.items() if entry is not UNSET}
    if isinstance(value, Iterator):
        raise UnsupportedError("an iterator from outside cannot be followed")
    if isinstance(value, Number | Choice | Items | Fields | Formatted | Lazy):
        raise UnsupportedError("this cannot be followed on a value that varies")
    return value


def is_concrete(value: Value) -> bool:
    try:
        concrete(value)
    except UnsupportedError:
        return False
    return True
