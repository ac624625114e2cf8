"""Looking for values at which a formula holds, by moving to where it comes closer to holding.

It proves nothing, but a threshold on a score of many inputs is met in a few steps.
"""

import math
from collections.abc import Sequence
from random import Random
from typing import Any

from butfor._core.runtime.budget import Budget
from butfor._core.smt.bisection import spans
from butfor._core.smt.evaluation import Plan
from butfor._core.smt.order import Positions, position, value_at, whole_span
from butfor._core.smt.semantics import rounded, signed
from butfor._core.smt.solver import Solution
from butfor._core.smt.terms import BOOL, Sort, Term

_MOVES = 48  # tried in each step
_PATIENCE = 4  # steps without a gain
_MOST_STEPS = 60
_FAR = 1e3  # more than the logarithm of any gap
_ORDERS = ("fp.lt", "fp.leq", "bvslt", "bvult")


def climb(formula: Term, plan: Plan, seed: int, budget: Budget) -> Solution:
    """Change one input at a time, and also try all the changes that helped together."""
    rng, limits, sorts = Random(seed), spans(formula), [x.sort for x in plan.variables]
    ranges = [limits.get(variable, whole_span(variable.sort)) for variable in plan.variables]
    best = [
        _moved(value_at(min(max(0, low), high), sort), (low, high), sort, rng)
        for (low, high), sort in zip(ranges, sorts, strict=True)
    ]
    (gap,), stalled = _gaps(formula, plan, [best]), 0
    for _ in range(_MOST_STEPS):
        if not gap or stalled == _PATIENCE or budget.spent:
            break
        axes = [rng.randrange(len(best)) for _ in range(_MOVES)]
        rows = [
            [*best[:i], _moved(best[i], ranges[i], sorts[i], rng), *best[i + 1 :]] for i in axes
        ]
        gaps, together = _gaps(formula, plan, rows), list(best)
        for at in sorted(range(_MOVES), key=gaps.__getitem__, reverse=True):
            if gaps[at] < gap:
                together[axes[at]] = rows[at][axes[at]]
        rows.append(together)
        gaps += _gaps(formula, plan, [together])
        stalled = 0 if min(gaps) < 0.99 * gap else stalled + 1
        if min(gaps) <= gap:
            gap, best = min(gaps), rows[gaps.index(min(gaps))]
    return (
        Solution("unknown")
        if gap
        else Solution("sat", dict(zip(plan.variables, best, strict=True)))
    )


def _moved(value: Any, span: Positions, sort: Sort, rng: Random) -> Any:
    """Return an end of a range, or a value a step of any size away."""
    low, high = span
    is_float = sort.kind == "float"
    here, first, last = (
        (value, value_at(low, sort), value_at(high, sort))
        if is_float
        else (position(value, sort), low, high)
    )
    if rng.random() < 0.25 or not abs(here) < 1e300:
        return value_at(rng.choice([low, high, min(max(0, low), high)]), sort)
    reach = last - first if last - first < 1e9 else 100 * max(abs(here), 1)
    there = here + rng.uniform(-1, 1) * (reach + 1 - is_float) * rng.choice([1, 1, 0.3, 0.1, 0.01])
    place = position(rounded(there, sort.width), sort) if is_float else round(there)
    return value_at(min(max(place, low), high), sort)


def _gaps(formula: Term, plan: Plan, rows: Sequence[Sequence[Any]]) -> list[float]:
    """Return how far each row is from making the formula true: 0 if it does."""
    columns = plan.every(rows)
    found: dict[Term, tuple[list[float], list[float]]] = {}  # from being false, and from being true
    for term in (term for term in plan.terms if term.sort == BOOL):
        if term.operator == "not":
            found[term] = found[term.operands[0]][::-1]
        elif term.operator in ("and", "or"):
            sides = (
                zip(*(found[part][side] for part in term.operands), strict=True) for side in (0, 1)
            )
            joins: tuple[Any, Any] = (min, sum) if term.operator == "and" else (sum, min)
            no, yes = ([join(row) for row in side] for join, side in zip(joins, sides, strict=True))
            found[term] = no, yes
        else:
            sizes = [1.0] * len(rows)
            if term.operator in (*_ORDERS, "fp.eq", "=") and term.operands[0].sort != BOOL:
                sort = term.operands[0].sort
                sizes = [
                    _apart(a, b, sort)
                    for a, b in zip(*map(columns.__getitem__, term.operands), strict=True)
                ]
            pairs = list(zip(sizes, columns[term], strict=True))
            found[term] = (
                [x * bool(holds) for x, holds in pairs],
                [x * (not holds) for x, holds in pairs],
            )
    return found[formula][1]


def _apart(a: Any, b: Any, sort: Sort) -> float:
    if sort.kind == "bits":
        a, b = signed(a, sort.width), signed(b, sort.width)
    return 1e-9 + math.log1p(abs(a - b)) if abs(a - b) < 1e300 else _FAR
