"""What each operator means on plain values, as SMT-LIB defines it. Floats round to nearest."""

import math
import operator
import struct
from collections.abc import Callable
from ctypes import c_float
from fractions import Fraction
from functools import cache
from typing import Any

from butfor._core.smt.terms import Sort

Rule = Callable[..., Any]

QUIET_NAN = {32: 0x7FC00000, 64: 0x7FF8000000000000}
_FORMATS = {32: struct.Struct("<f"), 64: struct.Struct("<d")}
_ROUNDINGS: dict[str, Callable[[float], int]] = {
    "RTN": math.floor,
    "RTP": math.ceil,
    "RTZ": math.trunc,
    "RNE": round,
}


def signed(value: int, width: int) -> int:
    return value - (1 << width) if value >> (width - 1) else value


def float_of_bits(pattern: int, width: int) -> float:
    value: float = _FORMATS[width].unpack(pattern.to_bytes(width // 8, "little"))[0]
    return value


def bits_of_float(value: float, width: int) -> int:
    if value != value:
        return QUIET_NAN[width]
    return int.from_bytes(_FORMATS[width].pack(value), "little")


def rounded(value: float | int, width: int) -> float:
    """Round a double, or an integer of any size, to a float of this width."""
    if isinstance(value, int):
        if width == 32 and (extra := abs(value).bit_length() - 53) > 0:
            # A sticky last bit keeps the rounding to a double from deciding the one to a float.
            value = (value >> extra | bool(value % (1 << extra))) << extra
        try:
            value = float(value)
        except OverflowError:
            return math.inf if value > 0 else -math.inf
    return c_float(value).value if width == 32 else value


def _divide(a: float, b: float) -> float:
    if b:
        return a / b
    return math.nan if a == 0 or a != a else math.copysign(math.inf, a) * math.copysign(1.0, b)


def _same(a: Any, b: Any) -> bool:
    return bool(a.hex() == b.hex() if isinstance(a, float) else a == b)


def _toward_zero(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_SORTLESS: dict[str, Rule] = {
    "not": operator.not_,
    "and": lambda *operands: all(operands),
    "or": lambda *operands: any(operands),
    "ite": lambda test, then, otherwise: then if test else otherwise,
    "=": _same,
    "+": lambda *operands: sum(operands),
    "*": operator.mul,
    "<": operator.lt,
    "<=": operator.le,
    "to_real": Fraction,
    "fp.lt": operator.lt,
    "fp.leq": operator.le,
    "fp.eq": operator.eq,
    "fp.neg": operator.neg,
    "fp.abs": abs,
    "fp.isNaN": math.isnan,
}


@cache
def rule(name: str, result: Sort, operand: Sort, detail: Any = None) -> Rule:
    """Return the function behind an operator; `operand` is the sort of its last operand."""
    if name in _SORTLESS:
        return _SORTLESS[name]
    if "float" in (result.kind, operand.kind):
        return _float_rules(result.width, operand.width, detail)[name]
    return _bit_rules(result.width, operand.width, detail)[name]


def _bit_rules(width: int, source: int, low: int) -> dict[str, Rule]:
    mask, top = (1 << width) - 1, 1 << (source - 1)

    def divide(a: int, b: int) -> int:
        if not b:
            return 1 if a >= top else mask
        return _toward_zero(signed(a, width), signed(b, width)) & mask

    return {
        "bvadd": lambda a, b: (a + b) & mask,
        "bvsub": lambda a, b: (a - b) & mask,
        "bvmul": lambda a, b: (a * b) & mask,
        "bvudiv": lambda a, b: a // b if b else mask,
        "bvurem": lambda a, b: a % b if b else a,
        "bvsdiv": divide,
        "bvsrem": lambda a, b: (a - divide(a, b) * b) & mask,
        "bvand": operator.and_,
        "bvor": operator.or_,
        "bvxor": operator.xor,
        "bvshl": lambda a, b: (a << b) & mask if b < width else 0,
        "bvlshr": lambda a, b: a >> min(b, width),
        "bvashr": lambda a, b: (signed(a, width) >> min(b, width)) & mask,
        "bvult": operator.lt,
        "bvslt": lambda a, b: a ^ top < b ^ top,
        "extract": lambda a: (a >> low) & mask,
        "concat": lambda a, b: a << source | b,
        "zero_extend": lambda a: a,
        "sign_extend": lambda a: signed(a, source) & mask,
    }


def _float_rules(width: int, source: int, mode: str) -> dict[str, Rule]:
    def to_integral(a: float) -> float:
        return math.copysign(_ROUNDINGS[mode](a), a) if math.isfinite(a) else a

    def to_signed(a: float) -> int:
        limit = 1 << (width - 1)
        return int(a) % (2 * limit) if -limit <= a < limit else 0

    # A double has more than twice a float's digits, so for these five operations rounding to a
    # double first does not change the float.
    return {
        "fp.add": lambda a, b: rounded(a + b, width),
        "fp.sub": lambda a, b: rounded(a - b, width),
        "fp.mul": lambda a, b: rounded(a * b, width),
        "fp.div": lambda a, b: rounded(_divide(a, b), width),
        "fp.sqrt": lambda a: rounded(math.sqrt(a), width) if a >= 0 else math.nan,
        "fp.roundToIntegral": to_integral,
        "convert": lambda a: rounded(a, width),
        "from_signed": lambda a: rounded(signed(a, source), width),
        "to_signed": to_signed,
        "from_bits": lambda a: float_of_bits(a, width),
        "to_bits": lambda a: bits_of_float(a, width),
    }
