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
from butfor._core.smt.terms import Range, Sort, Term

NO, YES, MAYBE = Range(0, 0), Range(1, 1), Range(0, 1)
ONLY_NAN = Range(math.inf, -math.inf, True)
ANY_FLOAT = Range(-math.inf, math.inf, True)

RangeRule = Callable[..., Range]


@cache
def anything(sort: Sort) -> Range:
    return range_of(whole_span(sort), sort)


def exactly(value: Any, sort: Sort) -> Range:
    if value != value:
        return ONLY_NAN
    number = signed(value, sort.width) if sort.kind == "bits" else value
    return Range(number, number)


def hull(a: Range, b: Range) -> Range:
    return Range(min(a.low, b.low), max(a.high, b.high), a.nan or b.nan)


def is_single(given: Range, sort: Sort) -> bool:
    """Tell whether a range holds one value. One at a float's zero holds two."""
    return bool(given.low == given.high and not given.nan and (sort.kind != "float" or given.low))


def only_value(given: Range, sort: Sort) -> Any:
    return given.low % (1 << sort.width) if sort.kind == "bits" else given.low


def range_rule(term: Term) -> RangeRule:
    """Return the function from the ranges of a term's operands to its own."""
    if term.operator == "call":
        return lambda *operands: term.detail.bound([operands])[0]
    sorts = tuple(operand.sort for operand in term.operands)
    return _LOGIC.get(term.operator) or _rule(term.operator, term.sort, sorts, term.detail)


class Ranges:
    """The range of any term, given those of the variables. It remembers what it has worked out."""

    def __init__(self, variables: Mapping[Term, Range]) -> None:
        self._known = dict(variables)

    def __getitem__(self, root: Term) -> Range:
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


def _negated(a: Range) -> Range:
    return Range(1 - a.high, 1 - a.low)


def _picked(test: Range, a: Range, b: Range) -> Range:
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

    def bound(*operands: Range) -> Range:
        if all(map(is_single, operands, sorts)):
            return exactly(exact(*map(only_value, operands, sorts)), result)
        return loose(*operands) if loose else anything(result)

    return bound


def _truth(surely: Any, possibly: Any) -> Range:
    return YES if surely else MAYBE if possibly else NO


def _overlap(a: Range, b: Range) -> bool:
    return bool(max(a.low, b.low) <= min(a.high, b.high))


def _bit_rules(result: Sort, source: Sort, low_bit: int) -> dict[str, RangeRule]:
    width, top = result.width, anything(result)

    def wrapped(low: int, high: int) -> Range:
        """Return integers as they come out modulo 2^width: one piece, or else anything."""
        shift = (low - top.low) >> width << width
        return Range(low - shift, high - shift) if high - shift <= top.high else top

    def spanning(values: list[int]) -> Range:
        return wrapped(min(values), max(values))

    def unsigned(a: Range) -> Range:
        size = 1 << source.width
        return Range(0, size - 1) if a.low < 0 <= a.high else Range(a.low % size, a.high % size)

    def less(a: Range, b: Range) -> Range:
        return _truth(a.high < b.low, a.low < b.high)

    def shift(function: Rule, read: RangeRule = lambda a: a) -> RangeRule:
        def bound(a: Range, b: Range) -> Range:
            if b.low < 0 or b.high >= width:
                return top
            return spanning([function(x, y) for x in read(a)[:2] for y in b[:2]])

        return bound

    def divide(a: Range, b: Range) -> Range:
        if b.low <= 0:
            return top
        return spanning([x // y if x >= 0 else -(-x // y) for x in a[:2] for y in b[:2]])

    def remainder(a: Range, b: Range) -> Range:
        if b.low <= 0:
            return top
        if b.low == b.high and a.low >= 0 and a.low // b.low == a.high // b.low:
            return wrapped(a.low % b.low, a.high % b.low)
        return wrapped(max(min(a.low, 0), 1 - b.high), min(max(a.high, 0), b.high - 1))

    def masked(a: Range, b: Range) -> Range:
        limits = [each.high for each in (a, b) if each.low >= 0]
        return Range(0, min(limits)) if limits else top

    def joined(a: Range, b: Range) -> Range:
        if a.low < 0 or b.low < 0:
            return top
        return Range(0, (1 << max(a.high, b.high).bit_length()) - 1)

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
    def numbers(function: RangeRule, otherwise: Range = ONLY_NAN) -> RangeRule:
        """Apply a rule only where each operand can be a number."""
        return lambda *parts: otherwise if ONLY_NAN in parts else function(*parts)

    def monotone(a: Range) -> Range:
        return Range(exact(a.low), exact(a.high), a.nan)

    def corners(a: Range, b: Range, nan: bool = False) -> Range:
        # A corner such as inf - inf is NaN, and then says nothing about the values near it.
        ends = [exact(x, y) for x in a[:2] for y in b[:2]]
        if any(map(math.isnan, ends)):
            return ANY_FLOAT
        return Range(min(ends), max(ends), nan or a.nan or b.nan)

    def multiply(a: Range, b: Range) -> Range:
        pairs: Iterable[tuple[Range, Range]] = ((a, b), (b, a))
        nan = any(x.low <= 0 <= x.high and math.inf in (-y.low, y.high) for x, y in pairs)
        return corners(a, b, nan)

    def root(a: Range) -> Range:
        if a.high < 0:
            return ONLY_NAN
        return Range(exact(max(a.low, 0.0)), exact(a.high), a.nan or a.low < 0)

    def to_signed(a: Range) -> Range:
        limit = 1 << (result.width - 1)
        if not -limit <= a.low <= a.high < limit:
            return anything(result)
        return hull(Range(int(a.low), int(a.high)), NO) if a.nan else Range(int(a.low), int(a.high))

    def compare(a: Range, b: Range) -> Range:
        return _truth(exact(a.high, b.low) and not (a.nan or b.nan), exact(a.low, b.high))

    def equal(a: Range, b: Range) -> Range:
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
        "fp.neg": lambda a: Range(-a.high, -a.low, a.nan),
        "fp.abs": numbers(lambda a: Range(max(a.low, -a.high, 0.0), max(a.high, -a.low), a.nan)),
        "fp.roundToIntegral": monotone,
        "convert": monotone,
        "from_signed": lambda a: Range(*(exact(end % (1 << source.width)) for end in a[:2])),
        "to_signed": to_signed,
    }
