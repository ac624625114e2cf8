"""What a Python function gives back, as named terms with types."""

import dataclasses
import math
from dataclasses import replace
from enum import Enum
from typing import Any

from butfor._core.programs import numbers
from butfor._core.programs.python.signature import MAX_NESTING, enum_type
from butfor._core.programs.python.values import (
    Fields,
    Guarded,
    Items,
    Value,
    as_number,
    attributes,
    is_number,
    kind_of,
    merge_all,
    options,
)
from butfor._core.programs.scalar import ANY_NUMBER, Scalar, Typed
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import BOOL, TRUE, Term, constant


def outputs(
    name: str, value: Value, inexact: list[Term] | None = None, depth: int = 0
) -> dict[str, Typed]:
    """Spell out a value, real or symbolic. A part that no expression could read is left out.

    `inexact` gets the conditions on which an integer is too large for the float that stands for it.
    """
    cases = options(value)
    parts = [_parts(case) for _, case in cases]
    if depth > MAX_NESTING or not any(parts):
        typed = _typed([(guard, _unwrapped(case)) for guard, case in cases])
        if typed and typed.type.kind == "float" and inexact is not None:
            inexact += [f.both(g, _is_huge(as_number(x))) for g, x in cases if kind_of(x) is int]
        return {name: typed} if typed else {}
    found: dict[str, Typed] = {}
    for step in parts[0]:
        if all(step in part for part in parts):
            part = merge_all(
                (guard, each[step]) for (guard, _), each in zip(cases, parts, strict=True)
            )
            found |= outputs(
                f"{name}[{step}]" if isinstance(step, int) else f"{name}.{step}",
                part,
                inexact,
                depth + 1,
            )
    return found


def _is_huge(whole: numbers.Number) -> Term:
    return numbers.compare(">", numbers.unary("abs", whole), numbers.number(2**53))


def _parts(value: Any) -> dict[Any, Value]:
    if isinstance(value, Items):
        fixed = all(there is TRUE for there, _ in value.entries)
        return {index: entry for index, (_, entry) in enumerate(value.entries) if fixed}
    if isinstance(value, Fields | dict):
        return dict(value.entries if isinstance(value, Fields) else value)
    if hasattr(value, "_asdict"):
        return dict(value._asdict())
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    is_record = not isinstance(value, numbers.Number | Enum | type) and (
        dataclasses.is_dataclass(value) or hasattr(value, "__dict__")
    )
    return {**attributes(value)} if is_record else {}


def _unwrapped(value: Any) -> Value:
    """Return one of NumPy's scalars as Python's."""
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
    if any(isinstance(value, numbers.Number) for value in values) or all(map(is_number, values)):
        if not all(value is None or is_number(value) for value in values):
            return None
        *others, (_, result) = (
            (guard, as_number(math.nan if case is None else case)) for guard, case in cases
        )
        for guard, other in others:
            result = numbers.choose(guard, other, result)
        return _from_number(result, missing=any(value is None for value in values))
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
