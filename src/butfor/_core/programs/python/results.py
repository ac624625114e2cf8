"""What a Python function gives back, as named terms with types."""

import dataclasses
import math
from dataclasses import replace
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Any

import numpy as np

from butfor._core.programs import numbers
from butfor._core.programs.python.signature import MAX_NESTING, enum_type
from butfor._core.programs.python.values import (
    UNSET,
    Array,
    Fields,
    Formatted,
    Guarded,
    Items,
    Known,
    Lazy,
    Opaque,
    Value,
    as_number,
    attributes,
    is_number,
    merge_apart,
    options,
)
from butfor._core.programs.scalar import ANY_NUMBER, Moment, Scalar, Typed
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import BOOL, TRUE, Term, constant


def outputs(
    name: str, value: Value, inexact: list[Term] | None = None, depth: int = 0
) -> dict[str, Typed]:
    """Spell out a value, real or symbolic. A part that no expression could read is left out.

    A part that only some runs have is None on the others. `inexact` gets the conditions on which a
    float stands for an integer that is too large for it, or is a NaN where NaN stands for None.
    """
    cases = [(guard, _unwrapped(case)) for guard, case in options(value)]
    if any(map(_is_unfit, (case for _, case in cases))):
        return {}
    parts = [_parts(case) for _, case in cases]
    if depth > MAX_NESTING or not any(parts):
        typed = _typed(cases)
        if typed and typed.type.kind == "float" and inexact is not None:
            reals = [(g, as_number(x)) for g, x in cases if x is not None]
            inexact += [f.both(g, _is_huge(x)) for g, x in reals if not x.is_float]
            inexact += [
                f.both(g, numbers.compare("!=", x, x)) for g, x in reals if typed.type.missing
            ]
        return {name: typed} if typed else {}
    found: dict[str, Typed] = {}
    for step in dict.fromkeys(step for part in parts for step in part):
        pairs = zip(cases, parts, strict=True)
        part = merge_apart([(guard, own.get(step)) for (guard, _), own in pairs])
        inner = f"{name}[{step}]" if isinstance(step, int) else f"{name}.{step}"
        found |= outputs(inner, part, inexact, depth + 1)
    return found


def _is_unfit(value: Value) -> bool:
    """Tell whether a value has no one form on all runs."""
    if isinstance(value, Items):
        return any(there is not TRUE for there, _ in value.entries)
    return isinstance(value, Formatted | Known | Lazy | Opaque)


def _is_huge(whole: numbers.Number) -> Term:
    return numbers.compare(">", numbers.unary("abs", whole), numbers.number(2**53))


def _parts(value: Any) -> dict[Any, Value]:
    if isinstance(value, Items):
        return {index: entry for index, (_, entry) in enumerate(value.entries)}
    if isinstance(value, Array):
        return dict(enumerate(value.items))
    if isinstance(value, Fields | dict):
        return dict(value.entries if isinstance(value, Fields) else value)
    if hasattr(value, "_asdict"):
        return dict(value._asdict())
    if hasattr(type(value), "iloc"):  # pandas
        return dict(value.to_dict())
    if isinstance(value, list | tuple | np.ndarray):
        return dict(enumerate(value))
    is_record = not isinstance(value, numbers.Number | Enum | type | date | str | int | float) and (
        dataclasses.is_dataclass(value) or hasattr(value, "__dict__")
    )
    return {**attributes(value)} if is_record else {}


def _unwrapped(value: Any) -> Value:
    """Return any kind of number as one of Python's, and a span of time in seconds."""
    if isinstance(value, Decimal | Fraction):
        return float(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if value is UNSET:
        return None
    return value.item() if getattr(value, "shape", None) == () else value


def _typed(cases: list[Guarded]) -> Typed | None:
    values = [case for _, case in cases]
    if isinstance(values[0], Enum) and all(type(value) is type(values[0]) for value in values):
        scalar, members = enum_type(type(values[0]))
        codes = {member: code for code, member in members.items()}
        return (
            _picked(cases, [codes[value] for value in values], scalar)
            if codes.keys() >= set(values)
            else None
        )
    if isinstance(values[0], date | time) and all(type(x) is type(values[0]) for x in values):
        moment = Moment.of(values[0])
        return _picked(cases, list(map(moment.code, values)), moment)
    if any(isinstance(value, numbers.Number) for value in values) or all(map(is_number, values)):
        if not all(value is None or is_number(value) for value in values):
            return None
        *others, (_, result) = (
            (guard, as_number(math.nan if case is None else case)) for guard, case in cases
        )
        for guard, other in others:
            result = numbers.choose(guard, other, result)
        return _from_number(result, missing=any(value is None for value in values))
    if len(values) == 1 and isinstance(values[0], set | frozenset):
        return _picked(
            cases,
            [0],
            Scalar.one_of([", ".join(sorted(map(str, values[0])))], "text", closed=False),
        )
    labels = [value.name if isinstance(value, Enum) else value for value in values]
    if not all(isinstance(label, str | int | float | None) for label in labels):
        return None
    return _picked(cases, list(range(len(labels))), Scalar.one_of(labels, "text", closed=False))


def _picked(cases: list[Guarded], codes: list[int], scalar: Scalar) -> Typed:
    term = constant(codes[-1], scalar.sort)
    for (guard, _), code in zip(cases[:-1], codes, strict=False):
        term = f.ite(guard, constant(code, scalar.sort), term)
    return Typed(term, scalar)


def _from_number(number: numbers.Number, *, missing: bool) -> Typed:
    sort = number.term.sort
    if sort == BOOL:
        return Typed(number.term, Scalar.boolean(ANY_NUMBER))
    if number.is_float:
        return Typed(number.term, replace(Scalar.floating(64, ANY_NUMBER), missing=missing))
    return Typed(number.term, Scalar.integer(sort.width, signed=True, name=ANY_NUMBER))
