"""Python's operators and containers, on values that may vary."""

import math
import operator
from collections.abc import Callable, Iterator
from enum import Enum
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.programs import numbers
from butfor._core.programs.exploration import MAX_TURNS, UNBOUNDED_LOOP, is_time_to_check
from butfor._core.programs.floats import from_numpy
from butfor._core.programs.numbers import Number, number
from butfor._core.programs.python.flow import Flow
from butfor._core.programs.python.values import (
    UNSET,
    Array,
    Fields,
    Formatted,
    Guarded,
    Items,
    Lazy,
    Opaque,
    OtherText,
    Value,
    as_number,
    concrete,
    flag,
    in_numpy,
    is_concrete,
    is_number,
    is_table,
    is_users,
    kind_of,
    merge,
    merge_apart,
    options,
    settled,
)
from butfor._core.programs.python.watch import SET_ORDER, is_shuffled
from butfor._core.programs.subject import Cause
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import BOOL, FALSE, TRUE, Term

NATIVE = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "//": operator.floordiv, "%": operator.mod, "**": operator.pow, "&": operator.and_,
    "|": operator.or_, "^": operator.xor, "<<": operator.lshift, ">>": operator.rshift,
    "==": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "!=": operator.ne,
}  # fmt: skip


class VaryingRange(Opaque):
    """A `range` whose ends vary."""

    def __init__(self, start: Value, stop: Value, step: int) -> None:
        self.start, self.stop, self.step = start, stop, step


def truth(flow: Flow, value: Value) -> Term:
    def of(each: Value) -> Value:
        if isinstance(each, Number):
            return Number(numbers.truth(each))
        if isinstance(each, OtherText) or (isinstance(each, Lazy) and each.is_iterator):
            return True  # the empty text is always listed, and an iterator is true even when spent
        if isinstance(each, Items | Lazy) or is_table(each):
            with flow.in_any_order():
                return flag(f.any_of(guard for guard, _ in iterate(flow, each)))
        if isinstance(each, Fields) and not any(
            hasattr(each.kind, n) for n in ("__bool__", "__len__")
        ):
            return True
        return bool(each) if isinstance(each, tuple) else flow.natively(bool, each)

    return flow.exploration.settled(as_number(flow.over(of, value)).term)


def binary(flow: Flow, name: str, left: Value, right: Value) -> Value:
    def of(a: Value, b: Value) -> Value:
        if is_concrete(a) and is_concrete(b) and not isinstance(a, Items):
            return flow.natively(NATIVE[name], a, b)
        if is_number(a) and is_number(b):
            is_numpys = _is_numpys(a) or _is_numpys(b)
            return (_as_numpy if is_numpys else _arithmetic)(flow, name, as_number(a), as_number(b))
        if np.ndarray in (kind_of(a), kind_of(b)) and name != "**":
            return elementwise(flow, partial(binary, flow, name), a, b)
        if name == "+" and isinstance(a, Items) and isinstance(b, Items):
            return Items(a.entries + b.entries, flow.here)
        if name == "+" and type(a) is type(b) is tuple:
            return a + b
        if name == "*" and isinstance(a, Items) and isinstance(b, int):
            return Items(a.entries * b, flow.here)
        if kind_of(a) is str and (name == "%" or (name == "+" and kind_of(b) is str)):
            return text_of(flow, NATIVE[name], a, b)
        if (a is None or b is None) and is_number(a if b is None else b):
            flow.throw(TypeError)
        return flow.natively(NATIVE[name], a, b)

    return flow.over(of, left, right)


def text_of(flow: Flow, function: Any, /, *given: Value, **named: Value) -> Formatted:
    """Make a text from values that vary. It is tried on the worst of their kinds, which must do."""

    def worst(value: Value) -> Any:
        if isinstance(value, Number):
            return kind_of(value)(math.nan if value.is_float else -1)
        if isinstance(value, Items | tuple):
            parts = (x for _, x in value.entries) if isinstance(value, Items) else value
            found = [
                worst(x)
                for part in parts
                for _, x in options(part)[: 1 if type(value) is tuple else None]
            ]
            return found if isinstance(value, Items) else tuple(found)
        is_error = isinstance(value, Fields) and issubclass(value.kind, BaseException)
        return "" if isinstance(value, Formatted) or is_error else concrete(value)

    if function is operator.mod and isinstance(given[0], Formatted):
        raise UnsupportedError("a format that varies cannot be followed")
    real = list(map(worst, given)), {key: worst(value) for key, value in named.items()}
    try:
        function(*real[0], **real[1])
    except Exception:
        raise UnsupportedError("this text cannot be made of every value") from None
    return Formatted()


def _is_numpys(value: Value) -> bool:
    return issubclass(kind_of(value), np.generic)


def exact_as_float(flow: Flow, a: Number) -> Number:
    """Stop the runs on which an integer that NumPy gets might be rounded, or wrap around."""
    if not a.is_float:
        huge = numbers.compare(">", numbers.unary("abs", a), number(2**53))
        flow.stop(Cause.LIMIT, "NumPy computes with an integer past 2^53", huge)
    return a if a.is_float or a.term.sort == BOOL else numbers.bounded(a, -(2**53), 2**53)


def _as_numpy(flow: Flow, name: str, a: Number, b: Number) -> Value:
    a, b = exact_as_float(flow, a), exact_as_float(flow, b)
    is_real, are_truths = a.is_float or b.is_float, a.term.sort == b.term.sort == BOOL
    if name == "**" and is_real:
        return in_numpy(Number(from_numpy("pow", numbers.double(a), numbers.double(b))))
    if name == "/" and not are_truths:
        return in_numpy(numbers.binary(name, Number(numbers.double(a)), b))
    if name not in (("&", "|", "^") if are_truths else ("+", "-", "*", "//", "%")):
        raise UnsupportedError(f"{name} between these types of NumPy's cannot be followed")
    if name in ("//", "%"):
        flow.stop(Cause.LIMIT, "NumPy divides by zero", f.negate(numbers.truth(b)))
    return in_numpy(exact_as_float(flow, numbers.binary(name, a, b)))


def elementwise(flow: Flow, action: Callable[..., Value], *values: Value) -> Value:
    """Do something with numbers, or with each item of arrays of one length."""
    arrays = {i: fixed_items(flow, x) for i, x in enumerate(values) if kind_of(x) is np.ndarray}
    if not arrays:
        return action(*values)
    rest = (x for i, x in enumerate(values) if i not in arrays and x is not None)
    items = (item for array in arrays.values() for item in array)
    lengths = {len(array) for array in arrays.values()}
    if len(lengths) > 1 or not all(map(is_number, (*rest, *items))):
        raise UnsupportedError("arrays of these shapes cannot be followed")
    rows = (
        [arrays[i][at] if i in arrays else x for i, x in enumerate(values)]
        for at in range(*lengths)
    )
    return Array(tuple(action(*row) for row in rows))


def fixed_items(flow: Flow, value: Value) -> list[Value]:
    entries = list(iterate(flow, value))
    if any(there is not TRUE for there, _ in entries):
        raise UnsupportedError("a sequence whose length varies cannot be followed here")
    return [entry for _, entry in entries]


def _arithmetic(flow: Flow, name: str, a: Number, b: Number) -> Value:
    zero = number(0)
    if name in ("&", "|", "^", "<<", ">>") and (a.is_float or b.is_float):
        flow.throw(TypeError)
    if name in ("/", "//", "%"):
        flow.throw(ZeroDivisionError, numbers.compare("==", b, zero))
    if name in ("<<", ">>") and not b.is_float:
        flow.throw(ValueError, numbers.compare("<", b, zero))
    result = numbers.binary(name, a, b)
    if name == "**" and result.is_float:
        finite = f.both(is_finite(a), is_finite(b))
        pole = f.both(numbers.compare("==", a, zero), numbers.compare("<", b, zero), finite)
        flow.throw(ZeroDivisionError, pole)
        flow.stop(Cause.LIMIT, "a power is a complex number", f.both(finite, is_nan(result)))
        flow.throw(OverflowError, f.both(finite, f.negate(is_finite(result))))
    return settled(result)


def is_finite(a: Number) -> Term:
    return numbers.compare("<", numbers.unary("abs", a), number(math.inf)) if a.is_float else TRUE


def is_nan(a: Number) -> Term:
    return f.apply("fp.isNaN", a.term) if a.is_float else FALSE


def compare(flow: Flow, name: str, left: Value, right: Value) -> Term:
    return truth(flow, comparison(flow, name, left, right))


def comparison(flow: Flow, name: str, left: Value, right: Value) -> Value:
    """Return what a comparison gives, which with NumPy is not a plain truth."""
    if name in ("is not", "not in"):
        return flag(f.negate(compare(flow, name.replace("not", "").strip(), left, right)))

    def of(a: Value, b: Value) -> Value:
        if name == "in":
            return flag(_contains(flow, b, a))
        if name == "is" and not (kind_of(a) is kind_of(b) and kind_of(a) in (bool, np.bool_)):
            if (
                kind_of(a) is kind_of(b)
                and (is_number(a) or kind_of(a) in (str, tuple))
                and not isinstance(a, Enum)
            ):
                raise UnsupportedError("`is` between numbers or texts cannot be followed")
            return a is b
        if is_number(a) and is_number(b):
            x, y, is_numpys = as_number(a), as_number(b), _is_numpys(a) or _is_numpys(b)
            if is_numpys and x.is_float != y.is_float:
                x, y = exact_as_float(flow, x), exact_as_float(flow, y)
            holds = flow.exploration.settled(numbers.compare("==" if name == "is" else name, x, y))
            return in_numpy(Number(holds)) if is_numpys and name != "is" else flag(holds)
        if is_concrete(a) and is_concrete(b):
            return flow.natively(NATIVE[name], a, b)
        if np.ndarray in (kind_of(a), kind_of(b)):
            return elementwise(flow, partial(comparison, flow, name), a, b)
        if type(a) is type(b) is tuple:
            return flag(_in_order(flow, name, a, b))
        for one, other in ((a, b), (b, a)):
            is_other = isinstance(one, OtherText) and type(other) is str and other in one.listed
            is_unlike = other is None and not is_users(kind_of(one))
            is_unlike |= is_number(one) and (kind_of(other) is str or _is_bare_enum(other))
            is_unlike |= isinstance(one, Formatted) and _is_bare_enum(other)
            if name in ("==", "!=") and (is_other or is_unlike):
                return name == "!="
            if is_unlike and not _is_numpys(one):
                flow.throw(TypeError)
        return flow.natively(NATIVE[name], a, b)

    return flow.over(of, left, right)


def _is_bare_enum(value: Value) -> bool:
    kind: Any = type(value)
    plain: Any = object
    return isinstance(value, Enum) and kind.__eq__ is plain.__eq__ and kind.__lt__ is plain.__lt__


def _in_order(flow: Flow, name: str, a: tuple[Value, ...], b: tuple[Value, ...]) -> Term:
    """Compare two tuples by their first items that differ."""
    if not (a and b):
        return TRUE if NATIVE[name](len(a), len(b)) else FALSE
    same = _same_item(flow, a[0], b[0])
    cases = [
        (same, lambda: flag(_in_order(flow, name, a[1:], b[1:]))),
        (
            f.negate(same),
            lambda: name == "!=" if name in ("==", "!=") else flag(compare(flow, name, a[0], b[0])),
        ),
    ]
    return as_number(flow.among(cases, lambda action: action())).term


def _contains(flow: Flow, container: Value, item: Value) -> Term:
    if isinstance(container, range) and container.step == 1 and kind_of(item) is int:
        return f.both(
            compare(flow, ">=", item, container.start), compare(flow, "<", item, container.stop)
        )
    if is_concrete(container) and is_concrete(item):
        return truth(flow, flow.natively(operator.contains, container, item))
    if kind_of(container) is str:
        raise UnsupportedError("text that varies cannot be searched")
    return exists(flow, container, partial(_same_item, flow, item))


def _same_item(flow: Flow, a: Value, b: Value) -> Term:
    """Compare as containers do, for which one NaN is equal to itself and to no other."""
    if a is b and not isinstance(a, Formatted):
        return TRUE
    nans = (
        f.any_of(
            f.both(g, is_nan(as_number(x)))
            for g, x in options(side)
            if issubclass(kind_of(x), float)
        )
        for side in (a, b)
    )
    flow.stop(Cause.LIMIT, "two NaNs in containers may be one object", f.all_of(nans))
    return compare(flow, "==", a, b)


def exists(flow: Flow, values: Value, holds: Callable[[Value], Term]) -> Term:
    """Say that some item passes a test. Those after the first that does are never asked for."""
    found = list[Term]()
    is_lazy = any(isinstance(one, Lazy) for _, one in options(values))
    with flow.in_any_order():
        for there, value in pull(
            flow, values, lambda: f.negate(f.any_of(found if is_lazy else ()))
        ):
            for _, test in flow.under(there, partial(holds, value)):
                found.append(f.both(there, test))
    return f.any_of(found)


def pull(flow: Flow, values: Value, wanted: Callable[[], Term]) -> Iterator[Guarded]:
    """Do as `iterate`, but ask for each item only on the runs where it is still wanted."""
    items = iterate(flow, values)
    while (found := flow.under(wanted(), lambda: next(items, None))) and found[0][1]:
        yield found[0][1]


def iterator(flow: Flow, values: Value) -> Lazy:
    """Do as `iter`."""
    if isinstance(values, Lazy) and values.is_iterator:
        return values
    flow.throw(TypeError, f.any_of(g for g, x in options(values) if x is None or is_number(x)))
    if len(options(values)) > 1 and not all(isinstance(x, Items) for _, x in options(values)):
        values = flow.over(partial(iterator, flow), values)
        return Lazy(Iterator, lambda: iterate(flow, values))
    born, taken, ended = flow.here, dict[int, Term](), FALSE
    table = values.table if isinstance(values, Lazy) else values
    check_size = _watch_size(table) if isinstance(table, Fields) else lambda: None

    def rest() -> Iterator[Guarded]:
        nonlocal ended
        check_size()
        for index, (there, value) in enumerate(iterate(flow, values)):
            gone = f.either(taken.get(index, FALSE), ended)
            taken[index] = f.either(gone, flow.since(born))
            if gone is not TRUE:
                yield f.both(there, f.negate(gone)), value
        ended = f.either(ended, flow.since(born))

    return Lazy(Iterator, rest)


def keys_of(flow: Flow, table: Fields) -> Iterator[Any]:
    if flow.order_matters and not table.in_order:
        raise UnsupportedError("a dict whose order depends on a branch cannot be looped over")
    check_size = _watch_size(table)
    for key in list(table.entries):
        yield key
        check_size()


def _watch_size(table: Fields) -> Callable[[], None]:
    additions = table.additions

    def check() -> None:
        if table.additions != additions:
            raise UnsupportedError("a dict that grows while it is looped over cannot be followed")

    return check


def iterate(flow: Flow, value: Value) -> Iterator[Guarded]:
    """Yield each item, with the condition on which it is there."""
    lists = [option for _, option in options(value) if isinstance(option, Items)]
    if 1 < len(lists) == len(options(value)):  # in step, or a sum of many trees would multiply out
        for index in count():
            longer = [(g, x.entries[index]) for g, x in options(value) if index < len(x.entries)]
            if not longer:
                return
            there = f.any_of(f.both(guard, entry[0]) for guard, entry in longer)
            is_whole = len(longer) == len(lists) and all(x[0] is TRUE for _, x in longer)
            yield TRUE if is_whole else there, merge_apart([(g, x[1]) for g, x in longer])
    elif len(options(value)) > 1:
        for guard, option in options(value):
            entries = pull(flow, option, lambda: guard)  # noqa: B023
            yield from ((f.both(guard, there), item) for there, item in entries)
    elif isinstance(value, Lazy):
        yield from value.pull()
    elif isinstance(value, Items):
        yield from value.entries  # which a loop's body may add to, as in Python
    elif isinstance(value, Fields) and issubclass(value.kind, dict):
        yield from ((is_set(value.entries[key]), key) for key in keys_of(flow, value))
    elif isinstance(value, Fields) and issubclass(value.kind, tuple):
        yield from ((TRUE, entry) for entry in value.entries.values())
    elif isinstance(value, VaryingRange):
        yield from _count(flow, value)
    elif isinstance(value, Array):
        yield from ((TRUE, entry) for entry in value.items)
    elif isinstance(value, tuple | range):
        yield from ((TRUE, flow.copies.of(operand)) for operand in value)
    else:
        if is_shuffled(value) and flow.order_matters:
            flow.give_up(Cause.UNMODELED, str(SET_ORDER))
        is_a_set = isinstance(value, set | frozenset)
        yield from (flow.listed(list(value)) if is_a_set else flow.natively(list, value)).entries


def _count(flow: Flow, span: VaryingRange) -> Iterator[Guarded]:
    for turn in range(MAX_TURNS + 1):
        index = binary(flow, "+", span.start, turn * span.step)
        inside = compare(flow, "<" if span.step > 0 else ">", index, span.stop)
        doubtful = is_time_to_check(turn) and inside is not TRUE
        if inside is FALSE or (
            doubtful and not flow.exploration.possible(f.both(flow.here, inside))
        ):
            return
        if turn == MAX_TURNS:
            flow.stop(Cause.LIMIT, UNBOUNDED_LOOP, inside)
            return
        yield inside, index


def is_set(value: Value) -> Term:
    return f.negate(f.any_of(guard for guard, option in options(value) if option is UNSET))


def required(flow: Flow, value: Value, exception: type[Exception]) -> Value:
    """Return a value on the runs where it is set. The others raise."""
    if value is not UNSET and is_set(value) is TRUE:
        return value
    return flow.over(lambda each: flow.throw(exception) if each is UNSET else each, value)


def length(flow: Flow, value: Value) -> Value:
    if isinstance(value, tuple | range | str):
        return len(value)
    if (isinstance(value, Lazy) and value.is_iterator) or is_number(value):
        flow.throw(TypeError)
    total: Value = 0
    with flow.in_any_order():
        for there, _ in iterate(flow, value):
            total = binary(flow, "+", total, flag(there))
    return total


def _places(flow: Flow, container: Value, key: Value) -> list[tuple[Term, Any, Value]]:
    """Return each entry that a key can mean: the condition, its own key or position, its value."""
    if isinstance(container, Fields) and issubclass(container.kind, dict):
        if is_concrete(key):
            return [(TRUE, concrete(key), container.entries.get(concrete(key), UNSET))]
        return [(compare(flow, "==", key, k), k, v) for k, v in container.entries.items()]
    if not issubclass(kind_of(key), int | np.integer):
        flow.throw(TypeError)
    if isinstance(container, Items | tuple) and isinstance(key, int):
        entries = (
            list(iterate(flow, container)) if isinstance(container, tuple) else container.entries
        )
        if all(there is TRUE for there, _ in entries) and -len(entries) <= key < len(entries):
            return [(TRUE, key, entries[key][1])]
    index = merge(compare(flow, "<", key, 0), binary(flow, "+", key, length(flow, container)), key)
    found, before = [], 0
    for position, (there, item) in enumerate(iterate(flow, container)):
        found.append((f.both(there, compare(flow, "==", index, before)), position, item))
        before = binary(flow, "+", before, flag(there))
    return found


def look_up(flow: Flow, container: Value, key: Value) -> Value:
    """Return an item, or `UNSET` where there is none."""
    result = UNSET
    for test, _, place in reversed(_places(flow, container, key)):
        result = merge(test, place, result)
    return result


def item(flow: Flow, container: Value, key: Value) -> Value:
    def of(whole: Value, part: Value) -> Value:
        kind = kind_of(whole)
        is_dict = issubclass(kind, dict)
        hooks = ("__getitem__", "__missing__")
        if any(is_users(base) and name in vars(base) for base in kind.__mro__ for name in hooks):
            raise UnsupportedError(f"an item of a {kind.__name__} cannot be followed")
        if isinstance(whole, Fields) and whole.factory is not None:
            absent = f.negate(is_set(look_up(flow, whole, part)))
            flow.under(absent, lambda: set_item(flow, whole, part, flow.call(whole.factory)))
        if isinstance(part, slice) and isinstance(whole, Items | tuple):
            if isinstance(whole, tuple):
                return whole[part]
            if all(there is TRUE for there, _ in whole.entries):
                return Items(whole.entries[part], flow.here)
        is_position = is_number(part) and kind_of(part) not in (bool, np.bool_)
        is_followed = is_table(whole) or isinstance(whole, Items | tuple) or kind in (str, range)
        is_followed |= isinstance(whole, Fields) and issubclass(kind, tuple)
        if isinstance(part, slice) or not (
            is_followed or (isinstance(whole, Array) and is_position)
        ):
            return flow.natively(operator.getitem, whole, part)
        return required(flow, look_up(flow, whole, part), KeyError if is_dict else IndexError)

    return flow.over(of, container, key)


def set_item(flow: Flow, container: Value, key: Value, value: Value) -> None:
    def of(whole: Value, part: Value) -> None:
        if not (isinstance(whole, Items) or is_table(whole)) or isinstance(part, slice):
            raise UnsupportedError("this assignment cannot be followed")
        places = _places(flow, whole, part)
        nowhere = f.negate(f.any_of(test for test, _, _ in places))
        if isinstance(whole, Items):
            flow.throw(IndexError, nowhere)
        else:
            flow.stop(Cause.LIMIT, "a key that varies is added to a dict", nowhere)
        for test, place, before in places:
            if isinstance(whole, Fields) and is_set(before) is not TRUE:  # some runs add it now
                whole.additions += 1
                if place in whole.entries:
                    whole.in_order &= place == next(reversed(whole.entries))
            after = merge(f.both(flow.change(whole), test), value, before)
            whole.entries[place] = (
                (whole.entries[place][0], after) if isinstance(whole, Items) else after
            )

    is_keyed = any(is_table(whole) for _, whole in options(container))
    flow.over(of, container, flow.split(key) if is_keyed else key)
