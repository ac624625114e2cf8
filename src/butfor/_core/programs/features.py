"""A schema's features as the inputs of a subject."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from butfor._core.programs import numbers
from butfor._core.programs.conditions import condition
from butfor._core.programs.scalar import Scalar, Typed
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import FLOAT64, Term, bits, constant
from butfor._core.space.expression import parse
from butfor._core.space.schema import Feature, Schema


def type_of(feature: Feature) -> Scalar:
    if feature.values:
        return Scalar.one_of([*feature.values, *[None] * feature.missing], "category")
    if not feature.discrete:
        return Scalar("float", FLOAT64, "real", feature.low, feature.high, missing=feature.missing)
    low, high = int(feature.low), int(feature.high)
    return Scalar(
        "int",
        bits(32 if max(-low, high) < 2**30 else 64),
        "integer",
        low,
        high,
        missing=feature.missing,
    )


def row_code(feature: Feature, term: Term) -> Term:
    """Return a feature's term as the float64 that a row holds for it."""
    scalar = type_of(feature)
    if feature.values:  # the code after the last value's means missing
        scalar = replace(scalar, kind="int", high=len(feature.values) - 1, missing=feature.missing)
    return numbers.double(numbers.number_of(Typed(term, scalar)))


def term_of(feature: Feature, code: float) -> Term:
    """Return a row's float64 as a constant of the feature's type."""
    scalar = type_of(feature)
    return constant(scalar.code(None) if math.isnan(code) else code, scalar.sort)


def meets(schema: Schema, terms: Mapping[str, Term], texts: Iterable[str]) -> dict[str, Term]:
    """Return each of some conditions on features, such as constraints, as a formula."""
    scope = {name: Typed(term, type_of(schema[name])) for name, term in terms.items()}
    return {text: condition(parse(text, "constraints"), scope) for text in texts}


def is_code(term: Term, code: int) -> Term:
    return f.equal(term, constant(code, term.sort))
