"""The built-in functions and methods that can be followed on values that vary."""

import bisect
import builtins
import decimal
import fractions
import logging
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from itertools import takewhile
from typing import Any

from butfor._core.errors import UnsupportedError
from butfor._core.programs import numbers
from butfor._core.programs.floats import from_math
from butfor._core.programs.numbers import Number, number
from butfor._core.programs.python import operators as op
from butfor._core.programs.python.flow import Flow
from butfor._core.programs.python.values import (
    UNSET,
    Fields,
    Formatted,
    Guarded,
    Items,
    Lazy,
    Value,
    as_number,
    concrete,
    flag,
    is_number,
    kind_of,
    merge,
    merge_all,
    options,
    settled,
)
from butfor._core.programs.subject import Cause
from butfor._core.smt import formulas as f
from butfor._core.smt.elementary import BOUNDS
from butfor._core.smt.terms import FALSE, TRUE, Term

Rule = Callable[..., Value]  # takes the flow, and then the call's arguments, none of them a choice

_PURE_NAMES = (
    "abs bin bool chr complex divmod float format frozenset hex int issubclass len max min ord pow "
    "range repr round set slice sorted str sum"
)
_PURE = {getattr(builtins, name) for name in _PURE_NAMES.split()} | {
    decimal.Decimal,
    fractions.Fraction,
    logging.getLogger,
}
_IMMUTABLE = (str, bytes, int, float, tuple, frozenset, range, decimal.Decimal, fractions.Fraction)


def reads_all(function: Any) -> bool:
    """Tell whether a function takes every item of its first argument before it does anything."""
    is_join = getattr(function, "__name__", "") in ("join", "fsum", "prod") and is_pure(function)
    return is_join or is_blind_to_order(function)


def is_blind_to_order(function: Any) -> bool:
    return any(function is known for known in (frozenset, max, min, set, sorted, sum))


def is_pure(function: Any) -> bool:
    """Tell whether a function from outside may be called for real, on arguments that are fixed."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, _IMMUTABLE) or owner is math:
        return True
    if isinstance(owner, set):
        return hasattr(frozenset, function.__name__)
    return any(function is known for known in _PURE)


def _number(flow: Flow, value: Value) -> Number:
    if not is_number(value):
        raise UnsupportedError(f"a {kind_of(value).__name__} cannot be followed here")
    return as_number(value)


def _to_integer(mode: str, flow: Flow, value: Value) -> Value:
    x = _number(flow, value)
    if not x.is_float:
        return settled(numbers.binary("+", x, number(0)))
    flow.throw(ValueError, op.is_nan(x))
    flow.throw(OverflowError, f.negate(op.is_finite(x)))
    huge = numbers.compare(">=", numbers.unary("abs", x), number(2.0**62))
    flow.stop(Cause.LIMIT, "a float past 2^62 is made an integer", huge)
    whole = numbers.whole_part(x, mode)
    return settled(numbers.bounded(whole, *flow.exploration.ranges[whole.term][:2]))


def _round(flow: Flow, value: Value, ndigits: Value = None) -> Value:
    if ndigits is None or (not _number(flow, value).is_float and concrete(ndigits) >= 0):
        return _to_integer("RNE", flow, value)
    if not as_number(value).is_float:
        raise UnsupportedError("rounding an integer to tens cannot be followed")
    return settled(numbers.rounded_to(as_number(value), concrete(ndigits)))


def _math(name: str, flow: Flow, *values: Value) -> Value:
    given = [Number(numbers.double(_number(flow, value))) for value in values]
    if len(given) != (2 if name in ("pow", "hypot", "atan2", "fmod") else 1):
        raise UnsupportedError(f"this use of math.{name} cannot be followed")
    terms = [argument.term for argument in given]
    result = Number(f.apply("fp.sqrt", *terms) if name == "sqrt" else from_math(name, *terms))
    # Python raises where C makes a NaN or an infinity out of arguments that were none.
    flow.throw(ValueError, f.both(op.is_nan(result), *(f.negate(op.is_nan(x)) for x in given)))
    if name != "hypot":
        grows = name in ("exp", "exp2", "expm1", "sinh", "cosh", "pow")
        infinite = f.both(f.negate(op.is_finite(result)), *map(op.is_finite, given))
        flow.throw(OverflowError if grows else ValueError, infinite)
    return settled(result)


def _extreme(name: str, flow: Flow, *values: Value, default: Value = UNSET) -> Value:
    best = UNSET
    for there, item in op.iterate(flow, values[0] if len(values) == 1 else values):

        def better(known: Value, item: Value = item) -> Value:
            return (
                item if known is UNSET else merge(op.compare(flow, name, item, known), item, known)
            )

        for _, chosen in flow.under(there, partial(flow.over, better, best)):
            best = merge(there, chosen, best)
    return op.required(flow, flow.over(lambda x: default if x is UNSET else x, best), ValueError)


def _sum(flow: Flow, values: Value, start: Value = 0) -> Value:
    entries = list(op.iterate(flow, values))
    floats = sum(any(kind_of(x) is float for _, x in options(entry)) for _, entry in entries)
    if sys.version_info >= (3, 12) and floats and len(entries) > 2:
        return _compensated_sum(flow, entries, start)
    for there, entry in entries:
        for _, total in flow.under(there, partial(op.binary, flow, "+", start, entry)):
            start = merge(there, total, start)
    return start


def _compensated_sum(flow: Flow, entries: list[tuple[Term, Value]], start: Value) -> Value:
    """Add floats as Python does from 3.12 on, keeping what each addition rounds away."""
    if any(kind_of(entry) is not float for _, entry in entries) or not is_number(start):
        raise UnsupportedError("a sum of both integers and floats cannot be followed")
    total, lost = Number(numbers.double(as_number(start))), number(0.0)
    for there, entry in entries:
        x = as_number(entry)
        after = numbers.binary("+", total, x)
        larger = numbers.compare(">=", numbers.unary("abs", total), numbers.unary("abs", x))
        big, small = numbers.choose(larger, total, x), numbers.choose(larger, x, total)
        error = numbers.binary("+", numbers.binary("-", big, after), small)
        lost = numbers.choose(there, numbers.binary("+", lost, error), lost)
        total = numbers.choose(there, after, total)
    useful = f.both(numbers.truth(lost), op.is_finite(lost))
    result = settled(numbers.choose(useful, numbers.binary("+", total, lost), total))
    return merge(f.any_of(there for there, _ in entries), result, start)


def _fixed_items(flow: Flow, value: Value) -> list[Value]:
    entries = list(op.iterate(flow, value))
    if any(there is not TRUE for there, _ in entries):
        raise UnsupportedError("a sequence whose length varies cannot be followed here")
    return [entry for _, entry in entries]


def _listed(flow: Flow, values: Iterable[Value]) -> Items:
    return Items([(TRUE, value) for value in values], flow.guard)


def _enumerate(flow: Flow, values: Value, start: Value = 0) -> Lazy:
    source, born = op.iterator(flow, values), flow.guard

    def rest() -> Iterator[Guarded]:
        nonlocal start
        index = known = start
        for there, value in source.pull():
            index = index if start is known else start  # another reader has taken some meanwhile
            entry, index = (there, (index, value)), op.binary(flow, "+", index, flag(there))
            start = known = merge(flow.since(born), index, start)
            yield entry

    return Lazy(enumerate, rest)


def _zip(flow: Flow, *values: Value, strict: bool = False) -> Lazy:
    sources = [op.iterator(flow, one) for one in values]

    def following(column: Iterator[Guarded]) -> Value:
        there, value = next(column, (TRUE, UNSET))
        if there is not TRUE:
            raise UnsupportedError("a sequence whose length varies cannot be followed here")
        return value

    def rest() -> Iterator[Guarded]:
        columns = [source.pull() for source in sources]
        while columns:
            row = tuple(takewhile(lambda value: value is not UNSET, map(following, columns)))
            if len(row) < len(columns):
                if strict and (row or any(following(x) is not UNSET for x in columns[1:])):
                    flow.throw(ValueError)
                return
            yield TRUE, row

    return Lazy(zip, rest)


def _reversed(flow: Flow, values: Value) -> Lazy:
    if isinstance(values, set | frozenset) or (isinstance(values, Lazy) and values.is_iterator):
        flow.throw(TypeError)
    if isinstance(values, Lazy) or kind_of(values) is dict:
        raise UnsupportedError("a dict cannot be followed in reverse")
    # A list's items are read as they are by then, but its end is where it is now.
    entries = values.entries if isinstance(values, Items) else list(op.iterate(flow, values))
    places = range(len(entries))[::-1]
    return op.iterator(flow, Lazy(list, lambda: (entries[place] for place in places)))


def _range(flow: Flow, *ends: Value) -> op.VaryingRange:
    if any(not issubclass(kind_of(end), int) for end in ends):
        flow.throw(TypeError)
    start, stop, step = (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3]
    flow.throw(ValueError, FALSE if concrete(step) else TRUE)
    return op.VaryingRange(start, stop, step)


def _sorted(flow: Flow, values: Value, *, reverse: bool = False) -> Items:
    items = _fixed_items(flow, values)
    nan = f.any_of(op.is_nan(_number(flow, item)) for item in items)
    flow.stop(Cause.LIMIT, "NaN is sorted", nan)
    for end in range(1, len(items)):  # an insertion sort is stable, as Python's is
        for at in range(end, 0, -1):
            swap = op.compare(flow, ">" if reverse else "<", items[at], items[at - 1])
            items[at - 1 : at + 1] = merge(
                swap, (items[at], items[at - 1]), (items[at - 1], items[at])
            )
    return _listed(flow, items)


def _bisect(right: bool, flow: Flow, edges: Value, value: Value) -> Value:
    known = list(concrete(edges))
    if known != sorted(known):
        raise UnsupportedError("bisect needs a sorted list")
    passed = (
        f.negate(op.compare(flow, "<", value, edge))
        if right
        else op.compare(flow, "<", edge, value)
        for edge in known
    )
    return reduce(partial(op.binary, flow, "+"), map(flag, passed), 0)


def _text(flow: Flow, *_: Value) -> Formatted:
    return Formatted()


RULES: dict[Any, Rule] = {
    abs: lambda flow, x: settled(numbers.unary("abs", _number(flow, x))),
    all: lambda flow, values: flag(
        f.negate(op.exists(flow, values, lambda x: f.negate(op.truth(flow, x))))
    ),
    any: lambda flow, values: flag(op.exists(flow, values, partial(op.truth, flow))),
    bool: lambda flow, x: flag(op.truth(flow, x)),
    divmod: lambda flow, a, b: (op.binary(flow, "//", a, b), op.binary(flow, "%", a, b)),
    dict: lambda flow, **entries: Fields(dict, entries, flow.guard),
    enumerate: _enumerate,
    float: lambda flow, x: Number(numbers.double(_number(flow, x))),
    int: partial(_to_integer, "RTZ"),
    isinstance: lambda _, x, kinds: issubclass(kind_of(x), kinds),
    len: op.length,
    list: lambda flow, values=(): Items(list(op.iterate(flow, values)), flow.guard),
    max: partial(_extreme, ">"),
    min: partial(_extreme, "<"),
    pow: lambda flow, a, b: op.binary(flow, "**", a, b),
    print: lambda *_, **__: None,
    range: _range,
    reversed: _reversed,
    round: _round,
    sorted: _sorted,
    sum: _sum,
    tuple: lambda flow, values=(): tuple(_fixed_items(flow, values)),
    type: lambda _, x: kind_of(x),
    zip: _zip,
    **dict.fromkeys((str, repr, format), _text),
    bisect.bisect_left: partial(_bisect, False),
    bisect.bisect_right: partial(_bisect, True),
    math.ceil: partial(_to_integer, "RTP"),
    math.floor: partial(_to_integer, "RTN"),
    math.trunc: partial(_to_integer, "RTZ"),
    math.fabs: lambda flow, x: numbers.unary("abs", Number(numbers.double(_number(flow, x)))),
    math.isnan: lambda flow, x: flag(op.is_nan(_number(flow, x))),
    math.isfinite: lambda flow, x: flag(op.is_finite(_number(flow, x))),
    math.isinf: lambda flow, x: flag(
        f.negate(f.either(op.is_finite(x := _number(flow, x)), op.is_nan(x)))
    ),
    **{getattr(math, name): partial(_math, name) for name in (*BOUNDS, "sqrt")},
}


def _extend(flow: Flow, items: Items, more: Value) -> None:
    since = flow.change(items)
    items.entries += [(f.both(since, there), item) for there, item in op.iterate(flow, more)]


def _get(flow: Flow, table: Fields, key: Value, default: Value = None) -> Value:
    return flow.over(lambda x: default if x is UNSET else x, op.look_up(flow, table, key))


def _view(kind: type, pick: Callable[[Any, Value], Value], flow: Flow, table: Fields) -> Lazy:
    def entries() -> Iterator[Guarded]:
        for key in op.keys_of(flow, table):
            value = table.entries[key]
            if present := [(guard, one) for guard, one in options(value) if one is not UNSET]:
                yield op.is_set(value), pick(key, merge_all(present))

    return Lazy(kind, entries, table)


METHODS: dict[tuple[type, str], Rule] = {
    (list, "append"): lambda flow, items, x: _extend(flow, items, (x,)),
    (list, "extend"): _extend,
    (list, "copy"): RULES[list],
    (dict, "get"): _get,
    (dict, "keys"): partial(_view, type({}.keys()), lambda key, _: key),
    (dict, "values"): partial(_view, type({}.values()), lambda _, value: value),
    (dict, "items"): partial(_view, type({}.items()), lambda key, value: (key, value)),
}
