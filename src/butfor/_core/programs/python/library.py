"""The built-in functions and methods that can be followed on values that vary."""

import bisect
import math
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import takewhile
from typing import Any

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.programs import numbers
from butfor._core.programs.floats import from_math
from butfor._core.programs.numbers import Number, number
from butfor._core.programs.python import arrays
from butfor._core.programs.python import operators as op
from butfor._core.programs.python.flow import Flow
from butfor._core.programs.python.values import (
    UNSET,
    Fields,
    Formatted,
    Guarded,
    Items,
    Lazy,
    Numeral,
    Value,
    as_number,
    concrete,
    flag,
    is_number,
    is_table,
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
    x, digits = _number(flow, value), concrete(ndigits)
    if digits is not None and issubclass(kind_of(value), np.generic):
        return arrays.RULES[np.round](flow, value, digits)
    if digits is None or (not x.is_float and digits >= 0):
        return _to_integer("RNE", flow, value)
    if x.is_float:
        result = numbers.rounded_to(x, digits)
        if digits < 0:
            flow.throw(OverflowError, f.both(op.is_finite(x), f.negate(op.is_finite(result))))
        return settled(result)
    step, apply = 10**-digits, partial(op.binary, flow)  # a half goes to the even multiple
    odd = apply("%", apply("//", value, step), 2)
    return apply("*", apply("//", apply("+", apply("+", value, odd), step // 2 - 1), step), step)


def _float(flow: Flow, value: Value) -> Value:
    if not isinstance(value, Numeral):
        return settled(Number(numbers.double(_number(flow, value))))
    real = Number(numbers.double(value.number))
    return settled(real if value.digits is None else numbers.rounded_to(real, value.digits))


def _text(function: Any, flow: Flow, value: Value, *form: Value) -> Formatted:
    text = op.text_of(flow, function, value, *form)
    found = re.fullmatch(r"(?:\.(\d{1,2})f)?", concrete(form[0]) if form else "")
    if found and kind_of(value) in (int, float):
        return Numeral(value, int(found[1]) if found[1] else None)
    return text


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
        if name == "pow":
            flow.throw(ValueError, f.both(infinite, f.negate(numbers.truth(given[0]))))
        flow.throw(OverflowError if grows else ValueError, infinite)
    return settled(result)


def _extreme(
    name: str, flow: Flow, *values: Value, default: Value = UNSET, key: Value = None
) -> Value:
    best = UNSET  # with its key
    for there, item in op.iterate(flow, values[0] if len(values) == 1 else values):

        def better(item: Value = item, best: Value = best) -> Value:
            new = item, item if key is None else flow.call(key, item)
            return flow.over(
                lambda old: (
                    new if old is UNSET else merge(op.compare(flow, name, new[1], old[1]), new, old)
                ),
                best,
            )

        for _, chosen in flow.under(there, better):
            best = merge(there, chosen, best)
    return op.required(flow, flow.over(lambda x: default if x is UNSET else x[0], best), ValueError)


def _tighter(name: str, flow: Flow, *values: Value, **named: Value) -> Value:
    """Keep what `min` or `max` of integers says of the result's range, by which it may be split."""
    result = _extreme(name, flow, *values, **named)
    if named or not isinstance(result, Number) or any(kind_of(x) is not int for x in values):
        return result
    lows, highs = zip(*((x.low, x.high) for x in map(as_number, values)), strict=True)
    pick = min if name == "<" else max
    return settled(numbers.bounded(result, pick(lows), pick(highs)))


def _next(flow: Flow, values: Value, default: Value = UNSET) -> Value:
    if not (isinstance(values, Lazy) and values.is_iterator):
        raise UnsupportedError("an iterator from outside cannot be followed")
    found = list[Guarded]()
    found.extend(op.pull(flow, values, lambda: f.negate(f.any_of(there for there, _ in found))))
    result = merge_all([*found, (TRUE, default)])
    if not flow.catcher:  # within `map`, say, it would end a loop and not the run
        flow.stop(Cause.LIMIT, "it raises StopIteration", f.negate(op.is_set(result)))
    return op.required(flow, result, StopIteration)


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


def _enumerate(flow: Flow, values: Value, start: Value = 0) -> Lazy:
    source, born = op.iterator(flow, values), flow.here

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
    if isinstance(values, Lazy) or is_table(values):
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


def _sorted(flow: Flow, values: Value, *, key: Value = None, reverse: Value = False) -> Items:
    items = op.fixed_items(flow, values)
    pairs = [(item, item if key is None else flow.call(key, item)) for item in items]

    def has_nan(value: Value) -> Term:
        if type(value) is tuple:
            return f.any_of(map(has_nan, value))
        if len(options(value)) > 1:
            return f.any_of(f.both(guard, has_nan(x)) for guard, x in options(value))
        return FALSE if type(value) is str else op.is_nan(_number(flow, value))

    flow.stop(Cause.LIMIT, "NaN is sorted", f.any_of(has_nan(rank) for _, rank in pairs))
    with flow.catching(lambda _, runs: flow.stop(Cause.LIMIT, "these may have no order", runs)):
        for end in range(1, len(pairs)):  # an insertion sort is stable, as Python's is
            for at in range(end, 0, -1):
                low, high = pairs[at - 1 : at + 1]
                swap = op.compare(flow, ">" if concrete(reverse) else "<", high[1], low[1])
                pairs[at - 1 : at + 1] = merge(swap, (high, low), (low, high))
    return flow.listed([item for item, _ in pairs])


def _table(flow: Flow, entries: Value = (), /, **named: Value) -> Fields:
    _update(flow, table := Fields(dict, {}, flow.here), entries, **named)
    return table


def _update(flow: Flow, table: Fields, entries: Value = (), /, **named: Value) -> None:
    pairs = METHODS[dict, "items"](flow, entries) if is_table(entries) else entries
    if hasattr(pairs, "keys"):
        raise UnsupportedError(f"the items of a {kind_of(pairs).__name__} cannot be followed")
    for there, pair in [*op.iterate(flow, pairs), *((TRUE, pair) for pair in named.items())]:
        if type(pair) is not tuple or len(pair) != 2:
            raise UnsupportedError("these items of a dict cannot be followed")
        flow.under(there, partial(op.set_item, flow, table, *pair))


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


def _operator(name: str, flow: Flow, a: Value, b: Value) -> Value:
    return (op.comparison if name[0] in "=!" or name in ("<", "<=", ">", ">=") else op.binary)(
        flow, name, a, b
    )


# Their results exist only in the run, or they must see each item in turn. Others need no rule
# where their arguments are fixed.
ALWAYS = (
    all,
    any,
    defaultdict,
    dict,
    enumerate,
    iter,
    list,
    next,
    print,
    reversed,
    tuple,
    type,
    zip,
)

RULES: dict[Any, Rule] = {
    abs: lambda flow, x: (
        arrays.RULES[np.abs](flow, x)
        if issubclass(kind_of(x), np.generic | np.ndarray)
        else settled(numbers.unary("abs", _number(flow, x)))
    ),
    all: lambda flow, values: flag(
        f.negate(op.exists(flow, values, lambda x: f.negate(op.truth(flow, x))))
    ),
    any: lambda flow, values: flag(op.exists(flow, values, partial(op.truth, flow))),
    bool: lambda flow, x: flag(op.truth(flow, x)),
    divmod: lambda flow, a, b: (op.binary(flow, "//", a, b), op.binary(flow, "%", a, b)),
    defaultdict: lambda flow, factory: Fields(defaultdict, {}, flow.here, factory=factory),
    dict: _table,
    enumerate: _enumerate,
    float: _float,
    int: partial(_to_integer, "RTZ"),
    isinstance: lambda _, x, kinds: issubclass(kind_of(x), kinds),
    iter: op.iterator,
    len: op.length,
    list: lambda flow, values=(): Items(list(op.iterate(flow, values)), flow.here),
    max: partial(_tighter, ">"),
    min: partial(_tighter, "<"),
    next: _next,
    pow: lambda flow, a, b: op.binary(flow, "**", a, b),
    print: lambda *_, **__: None,
    range: _range,
    reversed: _reversed,
    round: _round,
    sorted: _sorted,
    sum: _sum,
    tuple: lambda flow, values=(): tuple(op.fixed_items(flow, values)),
    type: lambda _, x: kind_of(x),
    zip: _zip,
    **{function: partial(_text, function) for function in (str, repr, format)},
    **{function: partial(_operator, name) for name, function in op.NATIVE.items()},
    **arrays.RULES,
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


def _set_default(flow: Flow, table: Fields, key: Value, default: Value = None) -> Value:
    absent = f.negate(op.is_set(op.look_up(flow, table, key)))
    flow.under(absent, partial(op.set_item, flow, table, key, default))
    return op.item(flow, table, key)


def _sort(flow: Flow, items: Items, *, key: Value = None, reverse: Value = False) -> None:
    found, since = _sorted(flow, items, key=key, reverse=reverse), flow.change(items)
    pairs = zip(found.entries, items.entries, strict=True)
    items.entries[:] = [(TRUE, merge(since, new, old)) for (_, new), (_, old) in pairs]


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
    (list, "sort"): _sort,
    (dict, "copy"): lambda flow, table: replace(table, entries=dict(table.entries), born=flow.here),
    (dict, "get"): _get,
    (dict, "setdefault"): _set_default,
    (dict, "update"): _update,
    (dict, "keys"): partial(_view, type({}.keys()), lambda key, _: key),
    (dict, "values"): partial(_view, type({}.values()), lambda _, value: value),
    (dict, "items"): partial(_view, type({}.items()), lambda key, value: (key, value)),
}
