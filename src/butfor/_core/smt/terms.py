"""Formulas as a shared, immutable graph of terms.

Equal terms are one object, so `is` compares them and a formula with 2^30 paths stays small. Build
them with `formulas`, which simplifies as it goes.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, Literal, NamedTuple, Protocol
from weakref import WeakValueDictionary

# A bit-vector's value is its unsigned reading.
Value = bool | int | float | Fraction


class Sort(NamedTuple):
    kind: Literal["bool", "bits", "float", "int", "real"]
    width: int = 0


BOOL = Sort("bool")
INT = Sort("int")
REAL = Sort("real")
FLOAT32 = Sort("float", 32)
FLOAT64 = Sort("float", 64)


def bits(width: int) -> Sort:
    return Sort("bits", width)


class Interval(NamedTuple):
    """Every value from `low` to `high`, and perhaps NaN.

    Bit-vectors are read as signed, and truth as 0 or 1. A range that touches zero holds both of
    its signs. In one that holds only NaN, `low` is above `high`.
    """

    low: Any
    high: Any
    nan: bool = False


class Function(Protocol):
    """A function that formulas can call and solvers cannot see into: a sine, or a whole model."""

    @property
    def name(self) -> str: ...

    def evaluate(self, rows: Sequence[Sequence[Any]]) -> Sequence[Value]:
        """Return the result for each row of arguments."""

    def bound(self, rows: Sequence[Sequence[Interval]]) -> Sequence[Interval]:
        """Return, for each row of ranges of the arguments, a range that holds every result."""


class Term:
    """An operator with its operands. `detail` is a constant's value, a name, or an index.

    `choices` counts the leaves of a term that only picks among constants, and is 0 for any other.
    """

    __slots__ = ("__weakref__", "choices", "detail", "operands", "operator", "sort")

    def __init__(self, operator: str, sort: Sort, operands: tuple["Term", ...], detail: Any):
        self.operator, self.sort, self.operands, self.detail = operator, sort, operands, detail
        self.choices: int = int(operator == "constant")
        if operator == "ite" and operands[1].choices and operands[2].choices:
            self.choices = operands[1].choices + operands[2].choices

    @property
    def is_constant(self) -> bool:
        return self.choices == 1

    def __repr__(self) -> str:
        return f"<{self.operator if self.operands else self.detail}: {self.sort.kind}>"


_TERMS: WeakValueDictionary[Hashable, Term] = WeakValueDictionary()


def node(operator: str, sort: Sort, operands: tuple[Term, ...] = (), detail: Any = None) -> Term:
    """Return the one term with this structure, as it stands."""
    # As dictionary keys, 0.0 equals -0.0 and NaN differs from itself; their texts do not.
    key = (operator, sort, operands, detail.hex() if type(detail) is float else detail)
    return _TERMS.get(key) or _TERMS.setdefault(key, Term(operator, sort, operands, detail))


def constant(value: Value, sort: Sort) -> Term:
    """Return a constant. An integer wraps to a bit-vector's width; a float must fit its sort."""
    match sort.kind:
        case "bits":
            value = int(value) & ((1 << sort.width) - 1)
        case "float":
            value = math.nan if value != value else float(value)
        case "bool":
            value = bool(value)
        case "int":
            value = int(value)
        case "real":
            value = Fraction(value)
    return node("constant", sort, (), value)


def variable(name: str, sort: Sort) -> Term:
    return node("variable", sort, (), name)


TRUE = constant(True, BOOL)
FALSE = constant(False, BOOL)


def walk(roots: Iterable[Term]) -> Iterator[Term]:
    """Yield each term under `roots` once, operands first."""
    seen: set[Term] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        term, ready = stack.pop()
        if ready:
            yield term
        elif term not in seen:
            seen.add(term)
            stack.append((term, True))
            stack.extend(
                (operand, False) for operand in reversed(term.operands) if operand not in seen
            )


def variables_in(*roots: Term) -> list[Term]:
    return [term for term in walk(roots) if term.operator == "variable"]
