"""The built-in functions and methods that can be followed on values that vary."""

import bisect
import builtins
import decimal
import fractions
import logging
import math
import sys
from collections.abc import Callable, Iterable
from functools import partial, reduce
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
    Items,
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


def is_pure(function: Any) -> bool:
    """Tell whether a function from outside may be called for real, on arguments that are fixed."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, _IMMUTABLE) or owner is math:
        return True
    return any(function is each for each in _PURE)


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
    given = [Number(numbers.double(_number(flow, each))) for each in values]
    if len(given) != (2 if name in ("pow", "hypot", "atan2", "fmod") else 1):
        raise UnsupportedError(f"this use of math.{name} cannot be followed")
    terms = [each.term for each in given]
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
    for there, each in op.iterate(flow, values[0] if len(values) == 1 else values):

        def better(known: Value, each: Value = each) -> Value:
            return (
                each if known is UNSET else merge(op.compare(flow, name, each, known), each, known)
            )

        for _, chosen in flow.under(there, partial(flow.over, better, best)):
            best = merge(there, chosen, best)
    return op.required(flow, flow.over(lambda x: default if x is UNSET else x, best), ValueError)


def _sum(flow: Flow, values: Value, start: Value = 0) -> Value:
    entries = list(op.iterate(flow, values))
    floats = sum(any(kind_of(x) is float for _, x in options(each)) for _, each in entries)
    if sys.version_info >= (3, 12) and floats and len(entries) > 2:
        return _compensated_sum(flow, entries, start)
    for there, each in entries:
        for _, total in flow.under(there, partial(op.binary, flow, "+", start, each)):
            start = merge(there, total, start)
    return start


def _compensated_sum(flow: Flow, entries: list[tuple[Term, Value]], start: Value) -> Value:
    """Add floats as Python does from 3.12 on, keeping what each addition rounds away."""
    if any(kind_of(each) is not float for _, each in entries) or not is_number(start):
        raise UnsupportedError("a sum of both integers and floats cannot be followed")
    total, lost = Number(numbers.double(as_number(start))), number(0.0)
    for there, each in entries:
        x = as_number(each)
        after = numbers.binary("+", total, x)
        larger = numbers.compare(">=", numbers.unary("abs", total), numbers.unary("abs", x))
        big, small = numbers.choose(larger, total, x), numbers.choose(larger, x, total)
        error = numbers.binary("+", numbers.binary("-", big, after), small)
        lost = numbers.choose(there, numbers.binary("+", lost, error), lost)
        total = numbers.choose(there, after, total)
    useful = f.both(numbers.truth(lost), op.is_finite(lost))
    result = settled(numbers.choose(useful, numbers.binary("+", total, lost), total))
    return merge(f.any_of(there for there, _ in entries), result, start)


def _any(flow: Flow, values: Value, wanted: bool = True) -> Term:
    found = FALSE
    for there, each in op.iterate(flow, values):
        holds = op.truth(flow, each)
        found = f.either(found, f.both(there, holds if wanted else f.negate(holds)))
    return found


def _fixed_items(flow: Flow, value: Value) -> list[Value]:
    entries = list(op.iterate(flow, value))
    if any(there is not TRUE for there, _ in entries):
        raise UnsupportedError("a sequence whose length varies cannot be followed here")
    return [each for _, each in entries]


def _listed(flow: Flow, values: Iterable[Value]) -> Items:
    return Items([(TRUE, each) for each in values], flow.guard)


def _enumerate(flow: Flow, values: Value, start: Value = 0) -> Items:
    entries = []
    for there, each in op.iterate(flow, values):
        entries.append((there, (start, each)))
        start = op.binary(flow, "+", start, flag(there))
    return Items(entries, flow.guard)


def _zip(flow: Flow, *values: Value, strict: bool = False) -> Items:
    columns = [_fixed_items(flow, each) for each in values]
    flow.throw(ValueError, TRUE if strict and len(set(map(len, columns))) > 1 else FALSE)
    return _listed(flow, zip(*columns, strict=False))


def _range(flow: Flow, *ends: Value) -> op.Span:
    if any(not issubclass(kind_of(each), int) for each in ends):
        flow.throw(TypeError)
    start, stop, step = (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3]
    flow.throw(ValueError, FALSE if concrete(step) else TRUE)
    return op.Span(start, stop, step)


def _sorted(flow: Flow, values: Value, *, reverse: bool = False) -> Items:
    items = _fixed_items(flow, values)
    nan = f.any_of(op.is_nan(_number(flow, each)) for each in items)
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
    all: lambda flow, values: flag(f.negate(_any(flow, values, False))),
    any: lambda flow, values: flag(_any(flow, values)),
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
    reversed: lambda flow, values: Items(list(op.iterate(flow, values))[::-1], flow.guard),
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
    since = flow.since(items.born)
    items.entries += [(f.both(since, there), each) for there, each in op.iterate(flow, more)]


def _get(flow: Flow, table: Fields, key: Value, default: Value = None) -> Value:
    return flow.over(lambda x: default if x is UNSET else x, op.look_up(flow, table, key))


def _entries(pick: Callable[[Any, Value], Value], flow: Flow, table: Fields) -> Items:
    entries = []
    for key, value in table.entries.items():
        present = [(guard, each) for guard, each in options(value) if each is not UNSET]
        entries += [(op.is_set(value), pick(key, merge_all(present)))] if present else []
    return Items(entries, flow.guard)


METHODS: dict[tuple[type, str], Rule] = {
    (list, "append"): lambda flow, items, x: _extend(flow, items, (x,)),
    (list, "extend"): _extend,
    (list, "copy"): RULES[list],
    (dict, "get"): _get,
    (dict, "keys"): partial(_entries, lambda key, _: key),
    (dict, "values"): partial(_entries, lambda _, value: value),
    (dict, "items"): partial(_entries, lambda key, value: (key, value)),
}
