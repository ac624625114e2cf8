"""WebAssembly's numeric instructions, on plain integers and on terms.

A *word* is an unsigned integer, or a bit-vector term. A float is held as its bits, as memory holds
it; `formulas` cancels the conversions between one float operation and the next. A NaN that was
computed or given stays a term, since machines differ in its bits.
"""

import math
import operator
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import NamedTuple

from butfor._core.smt import formulas as f
from butfor._core.smt.semantics import bits_of_float, float_of_bits, rounded, rule
from butfor._core.smt.terms import BOOL, Sort, Term, bits, constant

Word = int | Term
_Build = Callable[..., Term]


class Operator(NamedTuple):
    widths: tuple[int, ...]  # of its operands
    on_terms: _Build
    on_integers: Callable[..., Word] | None = None  # a shortcut for the commonest
    trap: _Build | None = None  # the condition on which it traps
    reads_bits: bool = False  # and not floats

    def apply(self, *operands: Word) -> Word:
        return lowered(self.on_terms(*map(lifted, operands, self.widths)))


@cache
def result_width(of: Operator) -> int:
    return of.on_terms(*(lifted(0, width) for width in of.widths)).sort.width


def lifted(word: Word, width: int) -> Term:
    return constant(word, bits(width)) if isinstance(word, int) else word


def lowered(term: Term) -> Word:
    word: Word = term.detail if term.is_constant else term
    return word


def flag(condition: Term, width: int = 32) -> Term:
    return f.ite(condition, constant(1, bits(width)), constant(0, bits(width)))


def is_zero(term: Term) -> Term:
    return f.equal(term, constant(0, term.sort))


def as_float(term: Term) -> Term:
    return f.apply("from_bits", term, sort=Sort("float", term.sort.width))


def as_bits(term: Term) -> Term:
    return f.apply("to_bits", term, sort=bits(term.sort.width))


def float_word(value: float, width: int) -> Word:
    if value == value:
        return bits_of_float(value, width)
    return as_bits(constant(value, Sort("float", width)))


def _bit(term: Term, index: int) -> Term:
    return f.negate(is_zero(f.extract(term, index, 1)))


def _integer_operators(width: int) -> tuple[list[Operator], list[Operator]]:
    """Return the comparisons and the arithmetic, each in the order of their opcodes."""
    sort, two = bits(width), (width, width)

    def number(value: int) -> Term:
        return constant(value, sort)

    def compare(name: str, *, swapped: bool = False, negated: bool = False) -> Operator:
        exact = operator.eq if name == "=" else rule(name, BOOL, sort)

        def on_terms(a: Term, b: Term) -> Term:
            holds = f.apply(name, b, a) if swapped else f.apply(name, a, b)
            return flag(f.negate(holds) if negated else holds)

        def on_integers(a: int, b: int) -> int:
            return int((exact(b, a) if swapped else exact(a, b)) != negated)

        return Operator(two, on_terms, on_integers)

    def plain(name: str) -> Operator:
        return Operator(two, partial(f.apply, name), rule(name, sort, sort))

    def divide(name: str) -> Operator:
        def trap(a: Term, b: Term) -> Term:
            overflows = f.both(f.equal(a, number(1 << width - 1)), f.equal(b, number(-1)))
            return f.either(is_zero(b), overflows) if name == "bvsdiv" else is_zero(b)

        return Operator(two, partial(f.apply, name), trap=trap)

    def moved(name: str, a: Term, b: Term) -> Term:
        return f.apply(name, a, f.apply("bvand", b, number(width - 1)))

    def shift(name: str) -> Operator:
        exact = rule(name, sort, sort)
        return Operator(two, partial(moved, name), lambda a, b: exact(a, b % width))

    def rotate(out: str, back: str) -> Operator:
        def on_terms(a: Term, b: Term) -> Term:
            return f.apply("bvor", moved(out, a, b), moved(back, a, f.apply("bvsub", number(0), b)))

        return Operator(two, on_terms)

    def zeros(order: range) -> _Build:
        def count(a: Term) -> Term:
            total = number(width)
            for skipped, index in reversed(list(enumerate(order))):
                total = f.ite(_bit(a, index), number(skipped), total)
            return total

        return count

    def ones(a: Term) -> Term:
        return reduce(partial(f.apply, "bvadd"), (flag(_bit(a, i), width) for i in range(width)))

    orders = ((False, False), (True, False), (True, True), (False, True))  # <, >, <=, >=
    comparisons = [
        Operator((width,), lambda a: flag(is_zero(a)), lambda a: int(not a)),
        compare("="),
        compare("=", negated=True),
        *(compare(n, swapped=s, negated=no) for s, no in orders for n in ("bvslt", "bvult")),
    ]
    arithmetic = [
        Operator((width,), zeros(range(width - 1, -1, -1)), lambda a: width - a.bit_length()),
        Operator((width,), zeros(range(width)), lambda a: (a & -a or 1 << width).bit_length() - 1),
        Operator((width,), ones, int.bit_count),
        *map(plain, ("bvadd", "bvsub", "bvmul")),
        *map(divide, ("bvsdiv", "bvudiv", "bvsrem", "bvurem")),
        *map(plain, ("bvand", "bvor", "bvxor")),
        *map(shift, ("bvshl", "bvashr", "bvlshr")),
        rotate("bvshl", "bvlshr"),
        rotate("bvlshr", "bvshl"),
    ]
    return (
        [one._replace(reads_bits=True) for one in comparisons],
        [one._replace(reads_bits=True) for one in arithmetic],
    )


def _float_operators(width: int) -> tuple[list[Operator], list[Operator]]:
    """Return the comparisons and the arithmetic, each in the order of their opcodes."""
    sort, two, sign = Sort("float", width), (width, width), 1 << width - 1

    def compare(name: str, *, swapped: bool = False, negated: bool = False) -> Operator:
        def on_terms(*operands: Term) -> Term:
            holds = f.apply(name, *map(as_float, operands[::-1] if swapped else operands))
            return flag(f.negate(holds) if negated else holds)

        return Operator(two, on_terms)

    def compute(name: str, count: int, mode: str | None = None) -> Operator:
        exact = rule(name, sort, sort, mode)
        return Operator(
            (width,) * count,
            lambda *operands: as_bits(f.apply(name, *map(as_float, operands), detail=mode)),
            lambda *words: float_word(exact(*(float_of_bits(w, width) for w in words)), width),
        )

    def extreme(*, least: bool) -> Operator:
        def on_terms(a: Term, b: Term) -> Term:
            x, y = as_float(a), as_float(b)
            first = f.either(f.apply("fp.lt", x, y), f.both(f.apply("fp.eq", x, y), _negative(x)))
            picked = f.ite(first, x, y) if least else f.ite(first, y, x)
            nan = f.either(f.apply("fp.isNaN", x), f.apply("fp.isNaN", y))
            return as_bits(f.ite(nan, constant(math.nan, sort), picked))

        return Operator(two, on_terms)

    def copy_sign(a: Term, b: Term) -> Term:
        size, source = f.apply("fp.abs", as_float(a)), as_float(b)
        negative = f.ite(f.apply("fp.isNaN", source), _bit(b, width - 1), _negative(source))
        return as_bits(f.ite(negative, f.apply("fp.neg", size), size))

    comparisons = [
        compare("fp.eq"),
        compare("fp.eq", negated=True),
        *(compare(n, swapped=s) for n in ("fp.lt", "fp.leq") for s in (False, True)),
    ]
    arithmetic = [
        compute("fp.abs", 1)._replace(on_integers=lambda a: a & ~sign),
        compute("fp.neg", 1)._replace(on_integers=lambda a: a ^ sign),
        *(compute("fp.roundToIntegral", 1, mode) for mode in ("RTP", "RTN", "RTZ", "RNE")),
        compute("fp.sqrt", 1),
        *(compute(name, 2) for name in ("fp.add", "fp.sub", "fp.mul", "fp.div")),
        extreme(least=True),
        extreme(least=False),
        Operator(two, copy_sign, lambda a, b: a & ~sign | b & sign),
    ]
    return comparisons, arithmetic


def _negative(number: Term) -> Term:
    zero = constant(-0.0, number.sort)
    return f.either(f.apply("fp.lt", number, zero), f.equal(number, zero))


def _truncate(width: int, source: int, signed: bool) -> Operator:
    """Turn a float into an integer, with saturation."""
    low, limit = (-(1 << width - 1), 1 << width - 1) if signed else (0, 1 << width)

    def on_terms(a: Term) -> Term:
        x, sort = as_float(a), bits(width)
        whole = f.extract(f.apply("to_signed", x, sort=bits(width + (not signed))), 0, width)
        above = f.apply("fp.leq", constant(rounded(limit, source), x.sort), x)
        below = f.apply("fp.leq", x, constant(rounded(low, source), x.sort))
        return f.ite(above, constant(limit - 1, sort), f.ite(below, constant(low, sort), whole))

    return Operator((source,), on_terms)


def _to_float(width: int, source: int, signed: bool) -> Operator:
    def on_terms(a: Term) -> Term:
        whole = a if signed else f.resize(a, source + 1, signed=False)
        return as_bits(f.apply("from_signed", whole, sort=Sort("float", width)))

    return Operator((source,), on_terms)


def _convert(width: int, source: int) -> Operator:
    sort = Sort("float", width)
    return Operator((source,), lambda a: as_bits(f.apply("convert", as_float(a), sort=sort)))


def _extend(width: int, source: int, kept: int, signed: bool = True) -> Operator:
    return Operator(
        (source,), lambda a: f.resize(f.extract(a, 0, kept), width, signed=signed), reads_bits=True
    )


def _table() -> dict[int, Operator]:
    i32, i64 = _integer_operators(32), _integer_operators(64)
    f32, f64 = _float_operators(32), _float_operators(64)
    sources = [(source, signed) for source in (32, 64) for signed in (True, False)]
    runs = {
        0x45: [*i32[0], *i64[0], *f32[0], *f64[0], *i32[1], *i64[1], *f32[1], *f64[1]],
        0xA7: [_extend(32, 64, 32)],
        0xAC: [_extend(64, 32, 32), _extend(64, 32, 32, signed=False)],
        0xB2: [*(_to_float(32, *source) for source in sources), _convert(32, 64)],
        0xB7: [*(_to_float(64, *source) for source in sources), _convert(64, 32)],
        0xC0: [_extend(32, 32, 8), _extend(32, 32, 16), *(_extend(64, 64, n) for n in (8, 16, 32))],
        0xFC00: [_truncate(width, *source) for width in (32, 64) for source in sources],
    }
    return {code: operand for first, run in runs.items() for code, operand in enumerate(run, first)}


OPERATORS = _table()
REINTERPRETATIONS = range(0xBC, 0xC0)  # nothing to do, as floats are held as bits
