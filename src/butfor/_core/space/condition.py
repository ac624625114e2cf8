"""Expressions over a schema's features, evaluated on rows: constraints and `--where`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from butfor._core.errors import InputError
from butfor._core.space.expression import (
    Apply,
    Constant,
    Name,
    Term,
    names_in,
    parse,
)
from butfor._core.space.schema import Feature, Mask, Rows, Schema

_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "//": np.floor_divide,
    "%": np.mod, "**": np.power, "min": np.minimum, "max": np.maximum, "==": np.equal,
    "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater,
    ">=": np.greater_equal, "and": np.logical_and, "or": np.logical_or,
}  # fmt: skip
_UNARY: dict[str, Callable[[Any], Any]] = {
    "neg": np.negative, "abs": np.abs, "not": np.logical_not, "missing": np.isnan,
    "isnan": np.isnan, "isinf": np.isinf, "isfinite": np.isfinite,
}  # fmt: skip


@dataclass(frozen=True)
class Condition:
    """An expression that is true or false of each individual.

    `term` speaks of codes only: every constant is a float, and a category appears only in
    `name == code` and `missing(name)`. `+` may have any number of operands. A missing value fails
    every comparison but `!=`.
    """

    schema: Schema
    text: str
    term: Term

    @classmethod
    def of(cls, schema: Schema, text: str, origin: str) -> "Condition":
        expression = parse(text, origin)
        try:
            return cls(schema, text, _to_codes(expression.term, schema))
        except (InputError, OverflowError) as error:
            raise expression.error(str(error)) from None

    @property
    def features(self) -> frozenset[int]:
        return frozenset(self.schema.index(name) for name in names_in(self.term))

    def holds(self, rows: Rows) -> Mask:
        """Evaluate on rows of shape (..., features)."""
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._evaluate(self.term, rows) != 0, rows.shape[:-1])

    def _evaluate(self, term: Term, rows: Rows) -> Any:
        if isinstance(term, Constant):
            return np.float64(term.value)
        if isinstance(term, Name):
            return rows[..., self.schema.index(term.path)]
        operands = [self._evaluate(operand, rows) for operand in term.operands]
        if term.operator == "if":
            return np.where(*operands)
        if term.operator in _UNARY:
            return np.asarray(_UNARY[term.operator](*operands), dtype=np.float64)
        return np.asarray(reduce(_BINARY[term.operator], operands), dtype=np.float64)


def _to_codes(term: Term, schema: Schema) -> Term:
    match term:
        case Constant(str(text)):
            raise InputError(f"the text {text!r} can only be compared with a category feature.")
        case Constant(value):
            return Constant(float(value))
        case Name(path):
            return _number(term, schema[path])
        case Apply("missing" | "isnan", (Name(path),)):
            schema.index(path)
            return term
        case Apply(
            "==" | "!=" as operator,
            (Name(path), Constant(value)) | (Constant(value), Name(path)),
        ) if schema[path].values:
            equal = Apply("==", (Name(path), Constant(schema[path].code(value))))
            return equal if operator == "==" else Apply("not", (equal,))
        case Apply(operator, operands):
            if operator not in (*_BINARY, *_UNARY, "if"):
                raise InputError(f"{operator} does not apply to features. Use and, or, not.")
            return Apply(operator, tuple(_to_codes(operand, schema) for operand in operands))


def _number(name: Name, feature: Feature) -> Term:
    """Return a feature's value as a number. A category of numbers is a sum over its codes."""
    if not feature.values:
        return name
    if any(isinstance(value, str) for value in feature.values):
        raise InputError(
            f"{name.path} is a category: compare it with a value in quotes, "
            f'as in {name.path} == "{feature.values[0]}".'
        )
    parts = tuple(
        Apply("*", (Apply("==", (name, Constant(float(code)))), Constant(float(value))))
        for code, value in enumerate(feature.values)
    )
    return Apply("if", (Apply("missing", (name,)), Constant(math.nan), Apply("+", parts)))
