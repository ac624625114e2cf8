"""Who in a box meets the constraints, by interval arithmetic.

An interval is a pair (low, high) of arrays. NaN at both ends is exactly NaN, as a missing value
is. An interval with an infinite end may be anything, NaN included.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from butfor._core.checker.certificate import Cells
from butfor._core.checker.grid import Grid
from butfor._core.space.expression import Constant, Name, Term
from butfor._core.space.schema import Floats, Mask
from butfor._core.space.variants import Variants

Interval = tuple[Any, Any]
_Functions = dict[str, Callable[..., Any]]

# On finite numbers each is monotone in each operand, also as rounded, so its corners enclose it.
_MONOTONE: _Functions = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "min": np.minimum, "max": np.maximum,
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
    "neg": np.negative, "missing": np.isnan, "isnan": np.isnan, "isinf": np.isinf,
    "isfinite": np.isfinite,
}  # fmt: skip
_DIVISIONS: _Functions = {"/": np.divide, "//": np.floor_divide}  # likewise, away from a zero
_AT_POINTS: _Functions = {"%": np.mod, "**": np.power}


@dataclass(frozen=True, eq=False)
class Admission:
    least: Floats  # (boxes,): bounds on the share of the box that itself meets the constraints
    most: Floats
    surely: Mask  # (boxes, variants): the variant is somebody throughout the box
    maybe: Mask  # (boxes, variants): it may be somebody somewhere
    unsure: Mask  # (boxes, features): read by a constraint that the box leaves open


def admit(variants: Variants, grid: Grid, first: Cells, stop: Cells) -> Admission:
    everyone = np.ones((len(first), len(variants)), bool)
    unsure = np.zeros(first.shape, bool)
    if not variants.constraints:
        return Admission(np.ones(len(first)), np.ones(len(first)), everyone, everyone, unsure)
    names, chances = variants.schema.names, np.ones(len(variants))
    own = {
        name: _joined(axis.low[first[:, [j]]], axis.high[stop[:, [j]] - 1])
        for j, (name, axis) in enumerate(zip(names, grid, strict=True))
    }
    for index, codes in zip(variants.protected, variants.combinations.T, strict=True):
        own[names[index]] = codes, codes
        chances *= grid[index].weights[grid[index].cell_of(codes)]
    linked = dict(own)
    for index, table in variants.links.items():
        codes = np.vstack([table.T, np.full(len(variants), np.nan)])[first[:, index]]
        linked[names[index]] = _only(stop[:, [index]] - first[:, [index]] == 1, (codes, codes))

    def meet(intervals: Mapping[str, Interval]) -> tuple[Mask, Mask]:
        with np.errstate(all="ignore"):
            truths = [_truth(_evaluate(c.term, intervals)) for c in variants.constraints]
        surely = reduce(np.logical_and, (low for low, _ in truths), everyone)
        maybe = reduce(np.logical_and, (high for _, high in truths), everyone)
        for constraint, (low, _) in zip(variants.constraints, truths, strict=True):
            unsure[np.ix_((maybe & (low == 0)).any(axis=1), list(constraint.features))] = True
        return surely, maybe

    least, most = ((admitted * chances).cumsum(axis=1)[:, -1] for admitted in meet(own))
    return Admission(least, most, *meet(linked), unsure)


def _only(known: Any, interval: Interval) -> Interval:
    return np.where(known, interval[0], -np.inf), np.where(known, interval[1], np.inf)


def _joined(low: Floats, high: Floats) -> Interval:
    return _only(np.isnan(low) == np.isnan(high), (low, high))


def _truth(interval: Interval) -> Interval:
    """Return 1 or 0 for whether the interval is surely true, and whether it may be. NaN is true."""
    low, high = interval
    return 1.0 * ~((low <= 0) & (high >= 0)), 1.0 * ~((low == 0) & (high == 0))


def _evaluate(term: Term, intervals: Mapping[str, Interval]) -> Interval:
    if isinstance(term, Constant):
        return np.float64(term.value), np.float64(term.value)
    if isinstance(term, Name):
        return intervals[term.path]
    a, *rest = (_evaluate(operand, intervals) for operand in term.operands)
    match term.operator:
        case "if":
            (surely, maybe), (then, otherwise) = _truth(a), rest
            chosen = [np.where(surely, then[end], otherwise[end]) for end in (0, 1)]
            return _only(surely == maybe, (chosen[0], chosen[1]))
        case "not":
            return _not(_truth(a))
        case "abs":
            low, high = _apply("max", a, _apply("neg", a))
            return np.where(np.isfinite(high), np.maximum(low, 0), low), high
        case "neg" | "missing" | "isnan" | "isinf" | "isfinite":
            return _apply(term.operator, a)
    return reduce(partial(_binary, term.operator), rest, a)


def _not(truth: Interval) -> Interval:
    return 1 - truth[1], 1 - truth[0]


def _binary(operator: str, a: Interval, b: Interval) -> Interval:
    match operator:
        case "and" | "or":
            return _apply("min" if operator == "and" else "max", _truth(a), _truth(b))
        case "==":
            return _binary("and", _apply("<=", a, b), _apply(">=", a, b))
        case "!=":
            return _not(_binary("==", a, b))
    return _apply(operator, a, b)


def _apply(operator: str, *operands: Interval) -> Interval:
    function = {**_MONOTONE, **_DIVISIONS, **_AT_POINTS}[operator]
    a, b = operands[0], operands[-1]
    corners = [function(*(x, y)[: len(operands)]) for x in a for y in b]
    low, high = 1.0 * reduce(np.minimum, corners), 1.0 * reduce(np.maximum, corners)
    known = (operator not in _AT_POINTS) & _finite(a) & _finite(b) & _finite((low, high))
    if operator in _DIVISIONS:
        known = known & (_truth(b)[0] == 1)
    # An infinity is never exact: it may come from a zero, whose sign an interval does not keep.
    points = _point(a) & _point(b) & ~np.isinf(low)
    return _only(known | points, (low, high))


def _finite(interval: Interval) -> Any:
    return np.isfinite(interval[0]) & np.isfinite(interval[1])


def _point(interval: Interval) -> Any:
    return (interval[0] == interval[1]) | np.isnan(interval[0])
