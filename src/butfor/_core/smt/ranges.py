"""What each operator does to ranges of values. A rule may say too much, and never too little.

Rounding to nearest is monotone, so a float operation that is monotone on the reals is bounded by
its own results at the ends of its operands' ranges, with no margin.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

from butfor._core.smt.order import range_of, whole_span
from butfor._core.smt.semantics import Rule, rule, signed
from butfor._core.smt.terms import Interval, Sort, Term

NO, YES, MAYBE = Interval(0, 0), Interval(1, 1), Interval(0, 1)
ONLY_NAN = Interval(math.inf, -math.inf, True)
ANY_FLOAT = Interval(-math.inf, math.inf, True)

RangeRule = Callable[..., Interval]


@cache
def anything(sort: Sort) -> Interval:
    return range_of(whole_span(sort), sort)


def exactly(value: Any, sort: Sort) -> Interval:
    if value != value:
        return ONLY_NAN
    number = signed(value, sort.width) if sort.kind == "bits" else value
    return Interval(number, number)


def hull(a: Interval, b: Interval) -> Interval:
    return Interval(min(a.low, b.low), max(a.high, b.high), a.nan or b.nan)


def is_single(given: Interval, sort: Sort) -> bool:
    """Tell whether a range holds one value. One at a float's zero holds two."""
    return bool(given.low == given.high and not given.nan and (sort.kind != "float" or given.low))


def only_value(given: Interval, sort: Sort) -> Any:
    return given.low % (1 << sort.width) if sort.kind == "bits" else given.low


def range_rule(term: Term) -> RangeRule:
    """Return the function from the ranges of a term's operands to its own."""
    if term.operator == "call":
        return lambda *operands: term.detail.bound([operands])[0]
    sorts = tuple(operand.sort for operand in term.operands)
    return _LOGIC.get(term.operator) or _rule(term.operator, term.sort, sorts, term.detail)


class Ranges:
    """The range of any term, given those of the variables. It remembers what it has worked out."""

    def __init__(self, variables: Mapping[Term, Interval]) -> None:
        self._known = dict(variables)

    def __getitem__(self, root: Term) -> Interval:
        known, stack = self._known, [root]
        while stack:
            term = stack.pop()
            if term in known:
                continue
            if missing := [operand for operand in term.operands if operand not in known]:
                stack += [term, *missing]
            elif term.operands:
                known[term] = range_rule(term)(*(known[operand] for operand in term.operands))
            else:
                sort = term.sort
                known[term] = exactly(term.detail, sort) if term.is_constant else anything(sort)
        return known[root]


def _negated(a: Interval) -> Interval:
    return Interval(1 - a.high, 1 - a.low)


def _picked(test: Interval, a: Interval, b: Interval) -> Interval:
    return a if test.low else hull(a, b) if test.high else b


_LOGIC: dict[str, RangeRule] = {
    "not": _negated,
    "and": lambda *parts: NO if NO in parts else MAYBE if MAYBE in parts else YES,
    "or": lambda *parts: YES if YES in parts else MAYBE if MAYBE in parts else NO,
    "ite": _picked,
}


@cache
def _rule(name: str, result: Sort, sorts: tuple[Sort, ...], detail: Any) -> RangeRule:
    source = sorts[-1]
    exact = rule(name, result, source, detail)
    if "float" in (result.kind, source.kind):
        loose = _float_rules(exact, result, source).get(name)
    else:
        loose = _bit_rules(result, source, detail).get(name)

    def bound(*operands: Interval) -> Interval:
        if all(map(is_single, operands, sorts)):
            return exactly(exact(*map(only_value, operands, sorts)), result)
        return loose(*operands) if loose else anything(result)

    return bound


def _truth(surely: Any, possibly: Any) -> Interval:
    return YES if surely else MAYBE if possibly else NO


def _overlap(a: Interval, b: Interval) -> bool:
    return bool(max(a.low, b.low) <= min(a.high, b.high))


def _bit_rules(result: Sort, source: Sort, low_bit: int) -> dict[str, RangeRule]:
    width, top = result.width, anything(result)

    def wrapped(low: int, high: int) -> Interval:
        """Return integers as they come out modulo 2^width: one piece, or else anything."""
        shift = (low - top.low) >> width << width
        return Interval(low - shift, high - shift) if high - shift <= top.high else top

    def spanning(values: list[int]) -> Interval:
        return wrapped(min(values), max(values))

    def unsigned(a: Interval) -> Interval:
        size = 1 << source.width
        return (
            Interval(0, size - 1) if a.low < 0 <= a.high else Interval(a.low % size, a.high % size)
        )

    def less(a: Interval, b: Interval) -> Interval:
        return _truth(a.high < b.low, a.low < b.high)

    def shift(function: Rule, read: RangeRule = lambda a: a) -> RangeRule:
        def bound(a: Interval, b: Interval) -> Interval:
            if b.low < 0 or b.high >= width:
                return top
            return spanning([function(x, y) for x in read(a)[:2] for y in b[:2]])

        return bound

    def divide(a: Interval, b: Interval) -> Interval:
        if b.low <= 0:
            return top
        return spanning([x // y if x >= 0 else -(-x // y) for x in a[:2] for y in b[:2]])

    def remainder(a: Interval, b: Interval) -> Interval:
        if b.low <= 0:
            return top
        if b.low == b.high and a.low >= 0 and a.low // b.low == a.high // b.low:
            return wrapped(a.low % b.low, a.high % b.low)
        return wrapped(max(min(a.low, 0), 1 - b.high), min(max(a.high, 0), b.high - 1))

    def masked(a: Interval, b: Interval) -> Interval:
        limits = [operand.high for operand in (a, b) if operand.low >= 0]
        return Interval(0, min(limits)) if limits else top

    def joined(a: Interval, b: Interval) -> Interval:
        if a.low < 0 or b.low < 0:
            return top
        return Interval(0, (1 << max(a.high, b.high).bit_length()) - 1)

    return {
        "=": lambda a, b: _truth(False, _overlap(a, b)),
        "bvslt": less,
        "bvult": lambda a, b: less(unsigned(a), unsigned(b)),
        "bvadd": lambda a, b: wrapped(a.low + b.low, a.high + b.high),
        "bvsub": lambda a, b: wrapped(a.low - b.high, a.high - b.low),
        "bvmul": lambda a, b: spanning([x * y for x in a[:2] for y in b[:2]]),
        "bvsdiv": divide,
        "bvudiv": lambda a, b: divide(unsigned(a), unsigned(b)),
        "bvsrem": remainder,
        "bvurem": lambda a, b: remainder(unsigned(a), unsigned(b)),
        "bvand": masked,
        "bvor": joined,
        "bvxor": joined,
        "bvshl": shift(lambda x, y: x << y),
        "bvashr": shift(lambda x, y: x >> y),
        "bvlshr": shift(lambda x, y: x >> y, unsigned),
        "sign_extend": lambda a: a,
        "zero_extend": lambda a: wrapped(*unsigned(a)[:2]),
        "extract": lambda a: wrapped(a.low >> low_bit, a.high >> low_bit),
    }


def _float_rules(exact: Rule, result: Sort, source: Sort) -> dict[str, RangeRule]:
    def numbers(function: RangeRule, otherwise: Interval = ONLY_NAN) -> RangeRule:
        """Apply a rule only where each operand can be a number."""
        return lambda *parts: otherwise if ONLY_NAN in parts else function(*parts)

    def monotone(a: Interval) -> Interval:
        return Interval(exact(a.low), exact(a.high), a.nan)

    def corners(a: Interval, b: Interval, nan: bool = False) -> Interval:
        # A corner such as inf - inf is NaN, and then says nothing about the values near it.
        ends = [exact(x, y) for x in a[:2] for y in b[:2]]
        if any(map(math.isnan, ends)):
            return ANY_FLOAT
        return Interval(min(ends), max(ends), nan or a.nan or b.nan)

    def multiply(a: Interval, b: Interval) -> Interval:
        pairs: Iterable[tuple[Interval, Interval]] = ((a, b), (b, a))
        nan = any(x.low <= 0 <= x.high and math.inf in (-y.low, y.high) for x, y in pairs)
        return corners(a, b, nan)

    def root(a: Interval) -> Interval:
        if a.high < 0:
            return ONLY_NAN
        return Interval(exact(max(a.low, 0.0)), exact(a.high), a.nan or a.low < 0)

    def to_signed(a: Interval) -> Interval:
        limit = 1 << (result.width - 1)
        if not -limit <= a.low <= a.high < limit:
            return anything(result)
        return (
            hull(Interval(int(a.low), int(a.high)), NO)
            if a.nan
            else Interval(int(a.low), int(a.high))
        )

    def compare(a: Interval, b: Interval) -> Interval:
        return _truth(exact(a.high, b.low) and not (a.nan or b.nan), exact(a.low, b.high))

    def equal(a: Interval, b: Interval) -> Interval:
        return _truth(a.low == a.high == b.low == b.high and not (a.nan or b.nan), _overlap(a, b))

    return {
        "=": lambda a, b: _truth(a == b == ONLY_NAN, _overlap(a, b) or (a.nan and b.nan)),
        "fp.eq": equal,
        "fp.lt": numbers(compare, NO),
        "fp.leq": numbers(compare, NO),
        "fp.isNaN": lambda a: _truth(a == ONLY_NAN, a.nan),
        "fp.add": numbers(corners),
        "fp.sub": numbers(corners),
        "fp.mul": numbers(multiply),
        "fp.div": numbers(lambda a, b: ANY_FLOAT if b.low <= 0 <= b.high else corners(a, b)),
        "fp.sqrt": numbers(root),
        "fp.neg": lambda a: Interval(-a.high, -a.low, a.nan),
        "fp.abs": numbers(lambda a: Interval(max(a.low, -a.high, 0.0), max(a.high, -a.low), a.nan)),
        "fp.roundToIntegral": monotone,
        "convert": monotone,
        "from_signed": lambda a: Interval(*(exact(end % (1 << source.width)) for end in a[:2])),
        "to_signed": to_signed,
    }
