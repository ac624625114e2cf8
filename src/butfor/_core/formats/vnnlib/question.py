"""The existence of a witness as a VNN-LIB 1.0 property of the exported dual network.

That language has real numbers and closed inequalities only. So whole numbers are listed where
they are few, and a side of the threshold that excludes a tie begins a small step away from it.
"""

import math
from collections.abc import Iterator
from itertools import permutations, product

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.graph.decision import Argmax, Threshold
from butfor._core.graph.dual import Dual
from butfor._core.space.boxes import Boxes
from butfor._core.space.requirements import (
    All,
    AtLeast,
    Opaque,
    Requirement,
    Some,
    Within,
    narrowed,
    requirements,
)

MAX_CASES = 4096  # that listing whole numbers, or one constraint, may multiply out to
STEP = 1e-4

Cases = list[list[str]]  # an `or` of `and`s of inequalities


def vnnlib_file(dual: Dual) -> str:
    pairs = dual.pairs
    box = narrowed(Boxes.domain(pairs.schema), pairs.constraints)
    if box is None:
        raise UnsupportedError("the constraints leave no pair")
    outputs = dual.logits.graph.output.shape[0] if isinstance(dual.logits.rule, Argmax) else 1
    listed = _listed(dual, box)
    lines = [
        "; A witness for butfor: two variants, a and b, that are decided differently.",
        "; unsat: none exists, in exact arithmetic, past ties at the threshold.",
        "; sat: the input is a witness if it is whole where marked so.",
        "",
    ]
    for column, origin in enumerate(pairs.origins):
        whose = "of b" if column != origin else "of a" if pairs.b[origin] != origin else "of both"
        whole = ", whole" if pairs.schema.features[column].discrete else ""
        lines.append(f"; X_{column}: {pairs.relation.schema.names[origin]!a} {whose}{whole}")
    lines += ["", *(f"(declare-const X_{column} Real)" for column in range(len(pairs.origins)))]
    lines += [*(f"(declare-const Y_{output} Real)" for output in range(2 * outputs)), ""]
    for column, (low, high) in enumerate(zip(box.low[0], box.high[0], strict=True)):
        lines += _asserted([_between(column, low, high)])
        if column in listed:
            lines += _asserted([_between(column, x, x) for x in np.arange(low, high + 1)])
    for required in requirements(pairs.constraints, box):
        lines += _asserted(_cases(required))
    return "\n".join([*lines, "", *_asserted(list(_disagreements(dual, outputs))), ""])


def _listed(dual: Dual, box: Boxes) -> set[int]:
    """Choose the columns whose values are listed: protected ones first, then the smallest."""
    pairs, sizes = dual.pairs, box.high[0] - box.low[0] + 1
    protected = np.isin(pairs.origins, pairs.relation.variants.changed)
    listed, cases = set(), 1.0
    for column in np.lexsort((sizes, ~protected)).tolist():
        if pairs.schema.features[column].discrete and 1 < sizes[column] <= MAX_CASES / cases:
            listed.add(column)
            cases *= sizes[column]
    return listed


def _cases(required: Requirement) -> Cases:
    match required:
        case Within(column, intervals):
            return [_between(column, low, high) for low, high in intervals]
        case AtLeast(weights, bound):
            return [[_at_least({f"X_{j}": w for j, w in enumerate(weights) if w}, bound)]]
        case Some(parts):
            return [case for part in parts for case in _cases(part)]
        case All(parts):
            each = [_cases(part) for part in parts]
            if math.prod(map(len, each)) > MAX_CASES:
                raise UnsupportedError(f"a constraint has more than {MAX_CASES:,} cases")
            return [[part for case in chosen for part in case] for chosen in product(*each)]
        case Opaque(text):
            raise UnsupportedError(f"{text!r} is not linear")


def _disagreements(dual: Dual, outputs: int) -> Iterator[list[str]]:
    rule, one_way = dual.logits.rule, dual.pairs.relation.one_way
    favorable = None if one_way is None else 1 if one_way.favorable is None else one_way.favorable

    def decided(first: int, outcome: int) -> list[str]:
        if isinstance(rule, Threshold):
            level, tie = dual.logits.level(rule.cut), outcome == rule.inclusive
            if outcome:
                return [f"(>= Y_{first} {_number(level if tie else level + STEP)})"]
            return [f"(<= Y_{first} {_number(level if tie else level - STEP)})"]
        return [
            _at_least(
                {f"Y_{first + outcome}": 1, f"Y_{first + other}": -1}, STEP * (other < outcome)
            )
            for other in range(outputs)
            if other != outcome
        ]

    if not isinstance(rule, Threshold | Argmax):
        yield [_at_least({"Y_0": 1, "Y_1": -1}, rule.gap + STEP)]
        return
    for a, b in permutations(range(max(outputs, 2)), 2):
        if a > b if favorable is None else a == favorable:  # a and b can swap, if not one-way
            yield decided(0, a) + decided(outputs, b)


def _between(column: int, low: float, high: float) -> list[str]:
    return [f"(>= X_{column} {_number(low)})", f"(<= X_{column} {_number(high)})"]


def _at_least(weights: dict[str, float], bound: float) -> str:
    terms = [f"(* {_number(weight)} {name})" for name, weight in (weights or {"X_0": 0}).items()]
    total = terms[0] if len(terms) == 1 else f"(+ {' '.join(terms)})"
    return f"(>= {total} {_number(bound)})"


def _asserted(cases: Cases) -> list[str]:
    if len(cases) == 1:
        return [f"(assert {part})" for part in cases[0]]
    return ["(assert (or", *(f"  (and {' '.join(case)})" for case in cases), "))"]


def _number(value: float) -> str:
    if not math.isfinite(value):
        raise UnsupportedError("the threshold or a constraint has no finite value")
    return np.format_float_positional(float(value) + 0.0, trim="0")
