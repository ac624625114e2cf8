"""Of the scenarios in which a formula holds, the nearest to the facts.

In order: finite if any is; then with the fewest inputs changed; then with the greatest change
least, each taken as a share of the logged value, or of 1 if that is more; then with each input as
close as the others allow. An input that was not logged is drawn toward zero.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import Any

from butfor._core.programs.trials import Axis
from butfor._core.query.scan import Scan
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.evaluation import Plan, Point
from butfor._core.smt.order import Positions
from butfor._core.smt.satisfy import satisfy
from butfor._core.smt.semantics import rounded
from butfor._core.smt.terms import FALSE, TRUE, Term, constant

_MOST_SUBSETS = 40  # of one size, to try one by one; past that, a solver counts the changes
_MOST_RIVALS = 6  # subsets of the least size, whose nearest scenarios are compared
_PRECISION = 1.02  # of the greatest change, where several inputs move together
_USUAL_CHANGE = 1.0
_SLACK = 1e-4


class Nearest:
    """One search. `sure` says afterwards whether every step of it was decided in time."""

    def __init__(self, formula: Term, axes: Sequence[Axis], budget: Budget) -> None:
        self._formula, self._axes, self._budget = formula, axes, budget
        self.sure = True

    def find(self, start: Point) -> Point:
        point = self._finite(dict(start))
        # Whatever else the formula reads, such as uninitialized memory, stays as it was found.
        inputs = {axis.variable for axis in self._axes}
        self._formula = _fixed(self._formula, {v: x for v, x in point.items() if v not in inputs})
        rivals = [self._approach(rival) for rival in self._fewest(point)]
        return min(
            rivals, key=lambda each: sorted((distance(a, each) for a in self._axes), reverse=True)
        )

    def _try(self, formula: Term, point: Point) -> Point | None:
        solution = satisfy(formula, self._budget.portion(0.5))
        self.sure &= solution.status != "unknown"
        return {**point, **solution.values} if solution.status == "sat" else None

    def _finite(self, point: Point) -> Point:
        wishes = [_is_finite(axis) for axis in self._axes if axis.type.kind == "float"]
        for wish in [f.all_of(wishes), *wishes]:
            better = (
                point if Plan(wish).at(point) else self._try(f.both(self._formula, wish), point)
            )
            if better is not None:
                point, self._formula = better, f.both(self._formula, wish)
                if wish is f.all_of(wishes):
                    break
        return point

    def _fewest(self, point: Point) -> list[Point]:
        """Return scenarios that change as few inputs as can be, each a different set of them."""
        logged = [axis for axis in self._axes if axis.fact is not None]
        point = self._restored(point, logged)
        for size in range(len(logged) + 1):
            if math.comb(len(logged), size) > _MOST_SUBSETS or self._budget.spent:
                return [self._counted(point, logged)]
            found = list(self._of_size(size, point, logged))
            if found or size == len(_changed(logged, point)):
                return found or [point]
        raise AssertionError("a scenario changes at most every input")

    def _of_size(self, size: int, point: Point, logged: list[Axis]) -> Iterator[Point]:
        count = 0
        for free in combinations(logged, size):
            kept = {axis.variable: axis.fact for axis in logged if axis not in free}
            if list(free) == _changed(logged, point):
                found: Point | None = point
            elif count >= _MOST_RIVALS or self._budget.spent:
                self.sure = False
                continue
            else:
                found = self._try(_fixed(self._formula, kept), {**point, **kept})
            if found is not None:
                count += 1
                yield found

    def _counted(self, point: Point, logged: list[Axis]) -> Point:
        while count := len(_changed(logged, point)):
            fewer = _at_most([f.negate(axis.as_logged) for axis in logged], count - 1)
            if (better := self._try(f.both(self._formula, fewer), point)) is None:
                break
            point = self._restored(better, logged)
        return point

    def _restored(self, point: Point, logged: list[Axis]) -> Point:
        plan = Plan(self._formula)
        for axis in _changed(logged, point):
            if not self._budget.spent and plan.at(trial := {**point, axis.variable: axis.fact}):
                point = trial
        return point

    def _approach(self, point: Point) -> Point:
        changed = _changed(self._axes, point)
        free = [axis for axis in self._axes if axis.fact is None or axis in changed]
        moving = [axis for axis in free if _has_distance(axis, point)]
        still = {axis.variable: point[axis.variable] for axis in self._axes if axis not in moving}
        formula = _fixed(self._formula, still)
        point = self._each_alone(formula, moving, point)
        if len(moving) > 1:
            point = self._each_alone(formula, moving, self._together(formula, moving, point))
        return point

    def _together(self, formula: Term, axes: list[Axis], point: Point) -> Point:
        def greatest(point: Point) -> float:
            return max(distance(axis, point) for axis in axes)

        too_near, reach, first = 0.0, greatest(point), True
        while reach > too_near * _PRECISION and reach > 1e-12 and not self._budget.spent:
            if too_near < _USUAL_CHANGE < reach / 2:  # a solver's own choice is often absurdly far
                trial = _USUAL_CHANGE
            elif first:  # the point is often the best already, which one search just inside shows
                trial = reach / _PRECISION
            else:
                trial = math.sqrt(max(too_near, reach * 1e-3)) * math.sqrt(reach)
            box = (a.type.between(a.variable, *_window(a, trial * _scale(a))) for a in axes)
            if (better := self._try(f.both(*box, formula), point)) is None:
                too_near = trial * (1 + 1e-9)
            else:
                point, reach = better, min(trial, greatest(better))
            first = False
        return point

    def _each_alone(self, formula: Term, axes: list[Axis], point: Point) -> Point:
        for axis in sorted(axes, key=lambda axis: -distance(axis, point)):
            if self._budget.spent:
                self.sure = False
                break
            others = {a.variable: point[a.variable] for a in axes if a is not axis}
            scan, scalar = Scan(_fixed(formula, others), axis, _SLACK), axis.type
            home, best = anchor(axis), scalar.position(point[axis.variable])
            found = scan.first(home, best, self._budget.portion(0.5), best)
            assert found.position is not None
            point = {**point, axis.variable: scalar.at(found.position)}
            # The other side of the fact, as far out as this one.
            far = _window(axis, distance(axis, point) * _scale(axis))[found.position < home]
            other = scan.first(home, far, self._budget.portion(0.5))
            self.sure &= found.sure and other.sure
            if other.position is not None:
                rival = {**point, axis.variable: scalar.at(other.position)}
                point = min(point, rival, key=lambda each: distance(axis, each))
        return point


def distance(axis: Axis, point: Point) -> float:
    """Return how far an input is from its fact, as a share of the fact."""
    if not _has_distance(axis, point):
        return float(bool(_changed([axis], point)))
    here = _number(axis, axis.type.position(point[axis.variable]))
    return float(abs(here / 2 - _number(axis, anchor(axis)) / 2) / _scale(axis) * 2)


def further(axes: Sequence[Axis], point: Point, share: float) -> Point:
    """Move the floats that differ from their facts a little further from them."""
    moved = dict(point)
    for axis in _changed(axes, point):
        if axis.type.kind == "float" and _has_distance(axis, point):
            value: Any = point[axis.variable]
            away = value + share * (value - _number(axis, anchor(axis)))
            moved[axis.variable] = rounded(away, axis.type.sort.width)
    return moved


def _changed(axes: Sequence[Axis], point: Point) -> list[Axis]:
    logged = (axis for axis in axes if axis.fact is not None)
    return [a for a in logged if a.type.position(point[a.variable]) != a.type.position(a.fact)]


def _fixed(formula: Term, values: Point) -> Term:
    constants = {rival: constant(value, rival.sort) for rival, value in values.items()}
    return f.substitute([formula], constants)[0] if values else formula


def _is_finite(axis: Axis) -> Term:
    finite = f.apply("fp.lt", f.apply("fp.abs", axis.variable), constant(math.inf, axis.type.sort))
    return (
        finite
        if axis.fact is None or math.isfinite(axis.fact)
        else f.either(finite, axis.as_logged)
    )


def _has_distance(axis: Axis, point: Point) -> bool:
    value = axis.type.plain(point[axis.variable])
    ordered = axis.type.kind in ("int", "float") or axis.fact is None
    return ordered and value is not None and (not isinstance(value, float) or math.isfinite(value))


def _number(axis: Axis, position: int) -> Any:
    return axis.type.at(position) if axis.type.kind == "float" else position


def anchor(axis: Axis) -> int:
    low, high = axis.type.span
    usable = axis.fact is not None and _has_distance(axis, {axis.variable: axis.fact})
    return axis.type.position(axis.fact) if usable else min(max(0, low), high)


def _scale(axis: Axis) -> float:
    return float(max(abs(_number(axis, anchor(axis))), 1))


def _window(axis: Axis, reach: float) -> Positions:
    """Return the positions that are at most so far from the fact."""
    scalar, center = axis.type, _number(axis, anchor(axis))
    if scalar.kind == "float":
        low, high = (
            scalar.position(rounded(center + r, scalar.sort.width)) for r in (-reach, reach)
        )
    else:
        low, high = (center + sign * int(reach * (1 + 1e-12)) for sign in (-1, 1))
    return max(low, scalar.span[0]), min(high, scalar.span[1])


def _at_most(conditions: Sequence[Term], limit: int) -> Term:
    reached = [TRUE] + [FALSE] * (limit + 1)  # whether at least so many have held so far
    for condition in conditions:
        reached[1:] = [f.either(now, f.both(condition, less)) for less, now in pairwise(reached)]
    return f.negate(reached[-1])
