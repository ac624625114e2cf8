"""Python's operators and containers, on values that may vary."""

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from butfor._core.errors import UnsupportedError
from butfor._core.programs import numbers
from butfor._core.programs.exploration import MAX_TURNS, UNBOUNDED_LOOP, is_time_to_check
from butfor._core.programs.numbers import Number, number
from butfor._core.programs.python.flow import Flow
from butfor._core.programs.python.values import (
    UNSET,
    Fields,
    Formatted,
    Guarded,
    Items,
    Lazy,
    OtherText,
    Value,
    as_number,
    concrete,
    flag,
    is_concrete,
    is_number,
    is_users,
    kind_of,
    merge,
    options,
    settled,
)
from butfor._core.programs.subject import Cause
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import FALSE, TRUE, Term

NATIVE = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "//": operator.floordiv, "%": operator.mod, "**": operator.pow, "&": operator.and_,
    "|": operator.or_, "^": operator.xor, "<<": operator.lshift, ">>": operator.rshift,
    "==": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip


class VaryingRange:
    """A `range` whose ends vary."""

    def __init__(self, start: Value, stop: Value, step: int) -> None:
        self.start, self.stop, self.step = start, stop, step


def truth(flow: Flow, value: Value) -> Term:
    def of(each: Value) -> Value:
        if isinstance(each, Number):
            return Number(numbers.truth(each))
        if isinstance(each, OtherText) or (isinstance(each, Lazy) and each.is_iterator):
            return True  # the empty text is always listed, and an iterator is true even when spent
        if isinstance(each, Items | Lazy) or (isinstance(each, Fields) and each.kind is dict):
            with flow.in_any_order():
                return flag(f.any_of(guard for guard, _ in iterate(flow, each)))
        if isinstance(each, Fields) and not any(
            hasattr(each.kind, n) for n in ("__bool__", "__len__")
        ):
            return True
        return bool(each) if isinstance(each, tuple) else flow.natively(bool, _real(each))

    return flow.exploration.settled(as_number(flow.over(of, value)).term)


def _real(value: Value) -> Any:
    if isinstance(value, VaryingRange):
        raise UnsupportedError("a range that varies can only be looped over")
    return concrete(value)


def binary(flow: Flow, name: str, left: Value, right: Value) -> Value:
    def of(a: Value, b: Value) -> Value:
        if is_number(a) and is_number(b) and not (is_concrete(a) and is_concrete(b)):
            return settled(_arithmetic(flow, name, as_number(a), as_number(b)))
        if name == "+" and isinstance(a, Items) and isinstance(b, Items):
            return Items(a.entries + b.entries, flow.guard)
        if name == "+" and type(a) is type(b) is tuple:
            return a + b
        if name == "*" and isinstance(a, Items) and isinstance(b, int):
            return Items(a.entries * b, flow.guard)
        if kind_of(a) is str and name in "+%" and not (is_concrete(a) and is_concrete(b)):
            return Formatted()
        if (a is None or b is None) and is_number(a if b is None else b):
            flow.throw(TypeError)
        return flow.natively(NATIVE[name], _real(a), _real(b))

    return flow.over(of, left, right)


def _arithmetic(flow: Flow, name: str, a: Number, b: Number) -> Number:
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
    return result


def is_finite(a: Number) -> Term:
    return numbers.compare("<", numbers.unary("abs", a), number(math.inf)) if a.is_float else TRUE


def is_nan(a: Number) -> Term:
    return f.apply("fp.isNaN", a.term) if a.is_float else FALSE


def compare(flow: Flow, name: str, left: Value, right: Value) -> Term:
    if name in ("!=", "is not", "not in"):
        return f.negate(
            compare(flow, {"!=": "==", "is not": "is", "not in": "in"}[name], left, right)
        )

    def of(a: Value, b: Value) -> Value:
        if name == "in":
            return flag(_contains(flow, b, a))
        if name == "is" and not (kind_of(a) is kind_of(b) is bool):
            if kind_of(a) is kind_of(b) and isinstance(a, Number) | isinstance(b, Number):
                raise UnsupportedError("`is` between numbers cannot be followed")
            return a is b
        if is_number(a) and is_number(b):
            return flag(numbers.compare("==" if name == "is" else name, as_number(a), as_number(b)))
        for one, other in ((a, b), (b, a)):
            if (
                name == "=="
                and isinstance(one, OtherText)
                and type(other) is str
                and other in one.listed
            ):
                return False
        if is_concrete(a) and is_concrete(b):
            return flag(truth(flow, flow.natively(NATIVE[name], _real(a), _real(b))))
        if any(operand is None or type(operand) is str for operand in (a, b)) and any(
            map(is_number, (a, b))
        ):
            return False if name == "==" else flow.throw(TypeError)
        if name == "==" and type(a) is type(b) is tuple:
            pairs = (_same_item(flow, x, y) for x, y in zip(a, b, strict=False))
            return len(a) == len(b) and flag(f.all_of(pairs))
        if name == "==" and (a is None or b is None):
            return False
        raise UnsupportedError(f"{name} between these types cannot be followed")

    return flow.exploration.settled(as_number(flow.over(of, left, right)).term)


def _contains(flow: Flow, container: Value, item: Value) -> Term:
    if isinstance(container, range) and container.step == 1 and kind_of(item) is int:
        return f.both(
            compare(flow, ">=", item, container.start), compare(flow, "<", item, container.stop)
        )
    if is_concrete(container) and is_concrete(item):
        return truth(flow, flow.natively(operator.contains, _real(container), _real(item)))
    if kind_of(container) is str:
        raise UnsupportedError("text that varies cannot be searched")
    return exists(flow, container, partial(_same_item, flow, item))


def _same_item(flow: Flow, a: Value, b: Value) -> Term:
    """Compare as containers do, for which one NaN is equal to itself and to no other."""
    if a is b and not isinstance(a, Formatted):
        return TRUE
    nans = (
        f.any_of(f.both(g, is_nan(as_number(x))) for g, x in options(side) if kind_of(x) is float)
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
    if values is None or is_number(values):
        flow.throw(TypeError)
    born, taken, ended = flow.guard, dict[int, Term](), FALSE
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
    if len(options(value)) > 1:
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
    elif isinstance(value, tuple | range):
        yield from ((TRUE, flow.copies.of(operand)) for operand in value)
    else:
        is_shuffled = isinstance(value, set | frozenset) and not all(map(is_number, value))
        if is_shuffled and flow.order_matters and len(value) > 1:
            flow.give_up(Cause.UNMODELED, "it loops over a set, whose order differs between runs")
        yield from flow.natively(list, concrete(value)).entries


def _count(flow: Flow, span: VaryingRange) -> Iterator[Guarded]:
    for turn in range(MAX_TURNS + 1):
        index = binary(flow, "+", span.start, turn * span.step)
        inside = compare(flow, "<" if span.step > 0 else ">", index, span.stop)
        doubtful = is_time_to_check(turn) and inside is not TRUE
        if inside is FALSE or (
            doubtful and not flow.exploration.possible(f.both(flow.guard, inside))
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
    if isinstance(value, Lazy) and value.is_iterator:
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
    if not issubclass(kind_of(key), int):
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
        # A defaultdict would be changed for real, and on every run.
        hooks = ("__getitem__", "__missing__")
        if (hasattr(kind, "default_factory") and not (is_concrete(part) and part in whole)) or any(
            is_users(base) and name in vars(base) for base in kind.__mro__ for name in hooks
        ):
            raise UnsupportedError(f"an item of a {kind.__name__} cannot be followed")
        if isinstance(part, slice) and isinstance(whole, Items | tuple):
            if isinstance(whole, tuple):
                return whole[part]
            if all(there is TRUE for there, _ in whole.entries):
                return Items(whole.entries[part], flow.guard)
        if isinstance(part, slice) or not (
            isinstance(whole, Items | Fields | tuple) or kind_of(whole) in (str, range)
        ):
            return flow.natively(operator.getitem, _real(whole), _real(part))
        return required(flow, look_up(flow, whole, part), KeyError if is_dict else IndexError)

    return flow.over(of, container, key)


def set_item(flow: Flow, container: Value, key: Value, value: Value) -> None:
    def of(whole: Value, part: Value) -> None:
        if not (isinstance(whole, Items) or kind_of(whole) is dict) or isinstance(part, slice):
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

    flow.over(of, container, key)
