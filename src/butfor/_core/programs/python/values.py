"""What a Python variable can hold in a symbolic run.

Whatever is immutable and the same on every run is just itself. A number that varies is a `Number`,
and anything else that varies is a `Choice`. Lists, dicts and objects are the run's own copies.
"""

import dataclasses
import inspect
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.programs import numbers
from butfor._core.programs.numbers import Number
from butfor._core.runtime.script import is_users_file
from butfor._core.smt import formulas as f
from butfor._core.smt.ranges import Ranges
from butfor._core.smt.terms import BOOL, FALSE, TRUE, Term, walk

Value = Any
Guarded = tuple[Term, Value]

UNSET = object()  # in a variable, before it is assigned
MAX_SPLIT = 400  # values of a number, for each of which a library is called

_IN_NUMPY = {bool: np.bool_, int: np.int64, float: np.float64}


class NumPyNumber(Number):
    """One of NumPy's scalars, which computes otherwise than Python's: 1 / 0 is infinite."""


@dataclass(frozen=True, eq=False)
class Array:
    """One of NumPy's, of one dimension. Writing to it is not followed."""

    items: tuple[Value, ...]


@dataclass(frozen=True)
class Known:
    """Something to call that exists only in the run: a bound method, or a local function."""

    function: Callable[..., Value]


class Record(dict[str, Any]):
    """An argument whose type is not stated, so that both x.age and x["age"] must work."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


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
    factory: Value = None  # of a defaultdict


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


class Opaque:
    """What exists only in a symbolic run, and so cannot be given to a library."""


@dataclass(eq=False)
class Coroutine(Opaque):
    """A call that is made when it is awaited. With nothing to wait for, it runs to its end."""

    call: Callable[[], Value] | None

    def finish(self) -> Value:
        call, self.call = self.call, None
        if call is None:
            raise UnsupportedError("a coroutine that is awaited twice cannot be followed")
        return call()


class Formatted:
    """Text that was made from a varied value. It can be printed or raised, and nothing more."""


@dataclass(frozen=True, eq=False)
class Numeral(Formatted):
    """A number that varies, written with so many decimals or, with None, in full."""

    number: Number
    digits: int | None


@dataclass(frozen=True)
class OtherText(Formatted):
    """Any text but those listed. All that is known is that it equals none of them."""

    listed: frozenset[str]


def options(value: Value) -> tuple[Guarded, ...]:
    return value.options if isinstance(value, Choice) else ((TRUE, value),)


def kind_of(value: Value) -> type:
    """Return the Python type of what is not a choice."""
    if isinstance(value, Number):
        kind = float if value.is_float else bool if value.term.sort == BOOL else int
        return _IN_NUMPY[kind] if isinstance(value, NumPyNumber) else kind
    if isinstance(value, Fields | Lazy):
        return value.kind
    kinds = {Items: list, Array: np.ndarray}
    return str if isinstance(value, Formatted) else kinds.get(type(value), type(value))


def is_number(value: Value) -> bool:
    return isinstance(value, Number | int | float | np.int64 | np.bool_)


def is_table(value: Value) -> bool:
    """Tell whether a value is a dict, of a kind that does nothing of its own."""
    return isinstance(value, Fields) and value.kind in (dict, defaultdict, Record)


def in_numpy(number: Number) -> Value:
    return settled(NumPyNumber(number.term, number.low, number.high))


def as_number(value: Value) -> Number:
    if isinstance(value, Number):
        return value
    value = value.item() if isinstance(value, np.generic) else value
    return numbers.number(
        next(kind(value) for kind in (bool, int, float) if isinstance(value, kind))
    )


def settled(number: Number) -> Value:
    return kind_of(number)(number.value) if number.term.is_constant else number


def picks(number: Number, ranges: Ranges) -> list[Guarded] | None:
    """Return each value of a number with its condition, if it has only a few."""
    term, kind = number.term, kind_of(number)
    if 1 < term.choices <= MAX_SPLIT:
        leaves = [x for x in walk([term]) if x.is_constant and x.sort == term.sort]
        return [(f.equal(term, leaf), kind(Number(leaf).value)) for leaf in leaves]
    low, high = max(number.low, ranges[term].low), min(number.high, ranges[term].high)
    if number.is_float or high - low >= MAX_SPLIT:
        return None
    values = range(int(low), int(high) + 1)
    return [(numbers.compare("==", number, numbers.number(x)), kind(x)) for x in values]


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
            picked = numbers.choose(test, as_number(then), as_number(otherwise))
            return (in_numpy if kind_of(then) in _IN_NUMPY.values() else settled)(picked)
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


def merge_apart(cases: Sequence[Guarded]) -> Value:
    """Do as `merge_all` where only one case holds on any run, in time that suits many."""
    if len(cases) <= 2:
        return merge_all(cases)
    groups: dict[Hashable, list[Guarded]] = {}
    for test, value in cases:
        for guard, option in options(value):
            groups.setdefault(_likeness(option), []).append((f.both(test, guard), option))
    kept = tuple((f.any_of(g for g, _ in group), merge_all(group)) for group in groups.values())
    return Choice(kept) if len(kept) > 1 else kept[0][1]


def _are_alike(a: Value, b: Value) -> bool:
    return a is b or _likeness(a) == _likeness(b)


def _likeness(value: Value) -> Hashable:
    """Return what two values share if they merge into one that is no choice."""
    kind = kind_of(value)
    if kind in _IN_NUMPY or kind in _IN_NUMPY.values():
        return kind
    if kind is tuple:
        return kind, len(value)
    return (kind, repr(value)) if type(value) in (str, Decimal, date) else id(value)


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
        self._lent: set[int] = set()
        self._written: dict[Items | Fields, bool] = {}  # of each copy

    def write(self, value: Items | Fields) -> bool:
        """Note a write, and tell whether it is to a copy."""
        if is_copy := value in self._written:
            self._written[value] = True
        return is_copy

    def check(self, thing: object) -> None:
        """Refuse a real object for a library if the run has changed its own copy of it."""
        is_copied = id(thing) in self._made and id(thing) not in self._lent
        if is_copied and self._written[self._made[id(thing)][1]]:
            raise UnsupportedError("is given an object that the run has changed")

    def lend(self, thing: Any, value: Value) -> Any:
        """Note a real object that stands for a value: a library may well give it back."""
        self._made[id(thing)] = thing, value
        self._lent.add(id(thing))
        return thing

    def of(self, thing: Any) -> Value:
        kind = type(thing)
        if kind is tuple:
            return tuple(map(self.of, thing))
        is_instance = not isinstance(thing, type | Enum | tuple) and is_users(kind)
        if kind not in (list, dict, defaultdict) and not is_instance:
            return thing
        if id(thing) not in self._made:
            copy: Any = Items([]) if kind is list else Fields(kind, {})
            self._made[id(thing)], self._written[copy] = (thing, copy), False
            if kind is list:
                copy.entries += [(TRUE, self.of(item)) for item in thing]
            else:
                entries = thing if isinstance(thing, dict) else attributes(thing)
                copy.entries |= {key: self.of(entry) for key, entry in entries.items()}
                copy.factory = thing.default_factory if kind is defaultdict else None
        return self._made[id(thing)][1]


def concrete(value: Value, copies: Copies | None = None) -> Any:
    """Return a value as real Python, or refuse one that varies."""
    if type(value) is tuple:
        return tuple(concrete(item, copies) for item in value)
    if isinstance(value, Array):
        return np.array(concrete(value.items))
    if isinstance(value, Items) and all(guard is TRUE for guard, _ in value.entries):
        real: Any = [concrete(entry, copies) for _, entry in value.entries]
    elif is_table(value) and value.in_order and not value.factory:
        pairs = value.entries.items()
        real = value.kind({key: concrete(x, copies) for key, x in pairs if x is not UNSET})
    elif isinstance(value, Iterator):
        raise UnsupportedError("an iterator from outside cannot be followed")
    elif isinstance(value, Number | Choice | Items | Fields | Formatted | Lazy | Known | Opaque):
        raise UnsupportedError("this cannot be followed on a value that varies")
    else:
        return value
    return copies.lend(real, value) if copies else real


def is_concrete(value: Value) -> bool:
    try:
        concrete(value)
    except UnsupportedError:
        return False
    return True
