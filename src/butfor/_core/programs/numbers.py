"""Python's arithmetic on terms, for expressions and for Python subjects.

An integer never overflows: it is a signed bit-vector as wide as its bounds need. Floats compute in
double precision. Nothing here raises for a zero divisor; a caller that cares asks first.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from butfor._core.errors import UnsupportedError
from butfor._core.programs.floats import Ratio, Rounding, on_floats
from butfor._core.programs.scalar import Typed
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import BOOL, FALSE, FLOAT64, TRUE, Term, bits, constant

MAX_BITS = 1024

_EXACT = 2**53  # up to here, every integer is a double
_SWAPPED = {">": "<", ">=": "<="}


@dataclass(frozen=True, eq=False)
class Number:
    """A truth value, an integer from `low` to `high`, or a float."""

    term: Term
    low: int = 0
    high: int = 1

    @property
    def is_float(self) -> bool:
        return self.term.sort.kind == "float"

    @property
    def value(self) -> Any:
        """The Python value of a constant."""
        code = self.term.detail
        is_negative = self.term.sort.kind == "bits" and code >> self.term.sort.width - 1
        return code - (1 << self.term.sort.width) if is_negative else code


def number(value: bool | int | float) -> Number:
    if isinstance(value, bool | float):
        return Number(constant(value, BOOL if isinstance(value, bool) else FLOAT64))
    return Number(constant(value, bits(_width(value, value))), value, value)


def number_of(typed: Typed) -> Number:
    """Read an input or an output that is not a label. A missing integer is NaN."""
    term, scalar = typed
    if scalar.kind != "int":
        return Number(term)
    if term.is_constant:
        return number(math.nan if typed.plain is None else scalar.position(term.detail))
    size = term.sort.width + (not scalar.signed)
    low = -(1 << size - 1) if scalar.signed else 0
    whole = Number(f.resize(term, size, signed=False), low, (1 << size - 1) - 1)
    if not scalar.missing:
        return whole
    return choose(compare(">", whole, number(scalar.high)), number(math.nan), whole)


def bounded(a: Number, low: int, high: int) -> Number:
    """Return an integer that is known to lie within tighter bounds, in fewer bits."""
    low, high = max(low, a.low), min(high, a.high)
    return Number(_bits(a, _width(low, high)), low, high) if low <= high else a


def truth(a: Number) -> Term:
    return a.term if a.term.sort == BOOL else compare("!=", a, number(0))


def double(a: Number) -> Term:
    if not a.is_float:
        return f.apply("from_signed", _bits(a, _width(a.low, a.high)), sort=FLOAT64)
    return a.term if a.term.sort == FLOAT64 else f.apply("convert", a.term, sort=FLOAT64)


def whole_part(a: Number, mode: str) -> Number:
    """Round a float to an integer. The result means nothing unless it fits in 64 bits."""
    term = f.apply("fp.roundToIntegral", double(a), detail=mode)
    return Number(f.apply("to_signed", term, sort=bits(64)), -(2**63), 2**63 - 1)


def is_whole(term: Term) -> Term:
    """Say that a finite float has no fraction. Most often its shape shows that."""
    if term.operator == "ite":
        return f.ite(term.operands[0], *map(is_whole, term.operands[1:]))
    if term.operator in ("fp.roundToIntegral", "from_signed"):
        return TRUE
    return f.apply("fp.eq", term, f.apply("fp.roundToIntegral", term, detail="RTZ"))


def choose(test: Term, a: Number, b: Number) -> Number:
    if a.term.sort == b.term.sort and (a.is_float or a.term.sort == BOOL):
        return Number(f.ite(test, a.term, b.term))
    if a.is_float or b.is_float:
        return Number(f.ite(test, double(a), double(b)))
    low, high = min(a.low, b.low), max(a.high, b.high)
    return Number(
        f.ite(test, *(_bits(operand, _width(low, high)) for operand in (a, b))), low, high
    )


def compare(name: str, a: Number, b: Number) -> Term:
    """Compare exactly, whatever the types. NaN fails every comparison but `!=`."""
    if name == "!=":
        return f.negate(compare("==", a, b))
    if name in _SWAPPED:
        return compare(_SWAPPED[name], b, a)
    if not (a.is_float or b.is_float):
        if name == "==" and a.term.sort == b.term.sort == BOOL:
            return f.equal(a.term, b.term)
        width = _width(min(a.low, b.low), max(a.high, b.high))
        x, y = _bits(a, width), _bits(b, width)
        if name == "==":
            return f.equal(x, y)
        return f.apply("bvslt", x, y) if name == "<" else f.negate(f.apply("bvslt", y, x))
    name_in_smt = {"==": "fp.eq", "<": "fp.lt", "<=": "fp.leq"}[name]
    if a.is_float and b.is_float:
        same = a.term.sort == b.term.sort
        return f.apply(name_in_smt, *((a.term, b.term) if same else (double(a), double(b))))
    real, whole = (a, b) if a.is_float else (b, a)
    if real.term.is_constant and math.isfinite(real.value):  # so that integers stay integers
        if name == "==" and real.value % 1:
            return FALSE
        edge = number((math.floor if (name == "<") == (real is a) else math.ceil)(real.value))
        return compare(name, edge, b) if real is a else compare(name, a, edge)
    as_doubles = f.apply(name_in_smt, double(a), double(b))
    if max(-whole.low, whole.high) <= _EXACT or real.term.is_constant:
        return as_doubles
    # Rounding the integer keeps the order, except that it can make a tie. Then the float is whole.
    size = _width(whole.low, whole.high) + 1
    tied = Number(
        f.apply("to_signed", double(real), sort=bits(size)),
        1 - (1 << size - 1),
        (1 << size - 1) - 1,
    )
    exact = compare(name, tied, b) if real is a else compare(name, a, tied)
    return f.ite(f.apply("fp.eq", double(a), double(b)), exact, as_doubles)


def unary(name: str, a: Number) -> Number:
    if a.is_float and name != "~":
        return Number(f.apply("fp.neg" if name == "neg" else "fp.abs", a.term))
    if name == "abs":
        size = choose(compare("<", a, number(0)), unary("neg", a), a)
        return bounded(size, 0, size.high)
    return binary("-", number(-1), a) if name == "~" else binary("-", number(0), a)


def binary(name: str, a: Number, b: Number) -> Number:
    if name in ("min", "max"):  # Python's: the first, unless the second is beyond it
        return choose(compare("<" if name == "min" else ">", b, a), b, a)
    if name == "/" and not (a.is_float or b.is_float):
        return _quotient(a, b)
    if name == "**" and not (a.is_float or b.is_float) and b.term.is_constant and b.value >= 0:
        _width(0, max(-a.low, a.high, 2) ** min(b.value, MAX_BITS))
        result = number(1)
        for _ in range(b.value):
            result = binary("*", result, a)
        return result
    if a.is_float or b.is_float or (name == "**" and b.high < 0):
        return Number(on_floats(name, double(a), double(b)))
    if name in ("&", "|", "^") and a.term.sort == b.term.sort == BOOL:
        connect: dict[str, Callable[..., Term]] = {"&": f.both, "|": f.either, "^": f.equal}
        return Number(connect[name](a.term, f.negate(b.term) if name == "^" else b.term))
    return _on_integers(name, a, b)


def _width(low: int, high: int) -> int:
    width = max(2, *((end if end >= 0 else ~end).bit_length() + 1 for end in (low, high)))
    if width > MAX_BITS:
        raise UnsupportedError(f"an integer can need more than {MAX_BITS:,} bits")
    return width


def _bits(a: Number, width: int) -> Term:
    if a.term.sort == BOOL:
        return f.ite(a.term, constant(1, bits(width)), constant(0, bits(width)))
    return f.resize(a.term, width, signed=True)


def _on_integers(name: str, a: Number, b: Number) -> Number:
    def result(operation: str, ends: Sequence[int], *more: int) -> Number:
        low, high = min(ends), max(ends)
        width = _width(min(low, *more, 0), max(high, *more, 0))
        term = f.apply(operation, _bits(a, width), _bits(b, width))
        return Number(f.resize(term, _width(low, high), signed=True), low, high)

    def corners(function: Callable[[int, int], int], ends: Sequence[int]) -> list[int]:
        return [function(x, y) for x in (a.low, a.high) for y in ends]

    operands = (a.low, a.high, b.low, b.high)
    if name in ("+", "-", "*"):  # these are right modulo any width that holds the result
        operation, function = _MODULAR[name]
        return result(operation, corners(function, (b.low, b.high)))
    if name in ("&", "|", "^"):
        top = 1 << _width(min(operands), max(operands)) - 1
        ends = (0 if min(operands) >= 0 else -top, top - 1)
        return result({"&": "bvand", "|": "bvor", "^": "bvxor"}[name], ends)
    if name in ("<<", ">>"):
        counts = (max(b.low, 0), max(0, min(b.high, MAX_BITS)))
        shifted = corners(operator.lshift if name == "<<" else operator.rshift, counts)
        return result("bvshl" if name == "<<" else "bvashr", shifted, *operands)
    if name not in ("//", "%"):
        raise UnsupportedError("an integer is raised to a power that varies")
    safe = choose(compare("==", b, number(0)), number(1), b) if b.low <= 0 <= b.high else b
    return _floored(name, a, safe)


def _floored(name: str, a: Number, b: Number) -> Number:
    """Divide by what is not zero. Solvers round toward zero, and Python down."""
    most = max(-a.low, a.high)
    reach = max(most, -b.low, b.high)
    x, y = (_bits(operand, _width(-reach, reach)) for operand in (a, b))
    rest = Number(f.apply("bvsrem", x, y), -reach, reach)
    signs_differ = f.negate(f.equal(compare("<", rest, number(0)), compare("<", b, number(0))))
    adjusts = Number(f.both(truth(rest), signs_differ) if min(a.low, b.low) < 0 else FALSE)
    if name == "%":
        moved = choose(adjusts.term, binary("+", rest, b), rest)
        return bounded(moved, min(b.low + 1, 0), max(b.high - 1, 0))
    quotient = binary("-", Number(f.apply("bvsdiv", x, y), -reach, reach), adjusts)
    return bounded(
        quotient, *((a.low // b.low, a.high // b.low) if b.low == b.high > 0 else (-most, most))
    )


_MODULAR = {
    "+": ("bvadd", operator.add),
    "-": ("bvsub", operator.sub),
    "*": ("bvmul", operator.mul),
}


def _quotient(a: Number, b: Number) -> Number:
    """Divide integers. Python rounds once, which differs from doubles' only past 2^53."""
    plain = f.apply("fp.div", double(a), double(b))
    large = [operand for operand in (a, b) if max(-operand.low, operand.high) > _EXACT]
    if not large:
        return Number(plain)
    small = f.all_of(compare("<=", unary("abs", operand), number(_EXACT)) for operand in large)
    width = _width(min(a.low, b.low), max(a.high, b.high))
    return Number(
        f.ite(small, plain, f.call(Ratio(width), FLOAT64, _bits(a, width), _bits(b, width)))
    )


def rounded_to(a: Number, digits: int) -> Number:
    """Round a float to decimal places, as `round` does."""
    if not digits:
        return Number(f.apply("fp.roundToIntegral", double(a), detail="RNE"))
    return Number(f.call(Rounding(digits), FLOAT64, double(a)))
