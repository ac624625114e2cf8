"""Scenarios to run one by one: in the place of formulas, and to check formulas before a proof."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, product
from random import Random
from typing import Any

from butfor._core.programs.scalar import ABSENT, Scalar, Typed
from butfor._core.programs.subject import FAULTS, Behavior, Cause, Subject
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.bisection import conjuncts, spans
from butfor._core.smt.evaluation import Plan, Point
from butfor._core.smt.order import Positions, range_of
from butfor._core.smt.ranges import NO, YES
from butfor._core.smt.semantics import rounded, signed
from butfor._core.smt.terms import TRUE, Term, constant, variables_in, walk

_MOST_HALVINGS = 3000  # to find the few values that a wide input is assumed to have
_CHECKS = 24
_CHECK_SECONDS = 2.0  # past its budget if need be, as a proof that is not checked is none


@dataclass(frozen=True)
class Axis:
    """A varied input, and its logged code if it has one."""

    name: str
    type: Scalar
    variable: Term
    fact: Any = None

    @property
    def as_logged(self) -> Term:
        return f.equal(self.variable, constant(self.fact, self.type.sort))


class Domain:
    """The scenarios of a question. `size` is at least their count, or infinite past `most`."""

    def __init__(self, axes: Sequence[Axis], assumed: Term, most: int) -> None:
        self._axes, self._assumed, self._stretches = axes, assumed, list[list[Positions]]()
        self.size: float = 1
        for axis, limits in zip(axes, _limits(axes, assumed), strict=True):
            found = _allowed(axis, assumed, limits, most // max(1, int(self.size)))
            if found is None:
                self.size = math.inf
                return
            self._stretches.append(found)
            self.size *= sum(high - low + 1 for low, high in found)

    def points(self) -> list[Point] | None:
        if self.size == math.inf:
            return None
        columns = (
            [axis.type.at(place) for low, high in stretches for place in range(low, high + 1)]
            for axis, stretches in zip(self._axes, self._stretches, strict=True)
        )
        variables, plan = [axis.variable for axis in self._axes], Plan(self._assumed)
        points: list[Point] = [dict(zip(variables, row, strict=True)) for row in product(*columns)]
        rows = [[point[variable] for variable in plan.variables] for point in points]
        return list(compress(points, plan.evaluate(rows)))


def _allowed(axis: Axis, assumed: Term, limits: Positions, most: int) -> list[Positions] | None:
    """Return stretches that hold every assumed value of one input, unless there are too many."""
    own = (part for part in conjuncts(assumed) if variables_in(part) == [axis.variable])
    plan, scalar = Plan(f.all_of(own), axis.variable), axis.type
    found, waiting, size = list[Positions](), [limits] * (limits[0] <= limits[1]), 0
    for _ in range(_MOST_HALVINGS):
        if not waiting or size > most:
            break
        low, high = waiting.pop()
        span = (low, high)
        if scalar.kind == "int":  # formulas read it as signed
            span = (
                signed(scalar.at(low), scalar.sort.width),
                signed(scalar.at(high), scalar.sort.width),
            )
        (holds,) = plan.bound([[range_of(span, scalar.sort)]]) if span[0] <= span[1] else [None]
        if holds == YES or (holds != NO and high - low < (2 if scalar.kind == "float" else 16)):
            found.append((low, high))
            size += high - low + 1
        elif holds != NO:
            waiting += [((low + high) // 2 + 1, high), (low, (low + high) // 2)]
    found += reversed(waiting)
    return found if sum(high - low + 1 for low, high in found) <= most else None


def some_points(
    axes: Sequence[Axis], assumed: Term, start: Point, behavior: Behavior, count: int = _CHECKS
) -> list[Point]:
    """Return scenarios that meet the assumptions, as `start` does. The logged one comes first.

    Each comes from an earlier one by changing some inputs, which finds more of them than fresh
    draws where the assumptions are narrow. Half of the new values lie beside the constants of the
    program, where its branches are, or of the assumptions.
    """
    rng, allowed = Random(0), Plan(assumed).at
    logged = {axis.variable: axis.fact for axis in axes if axis.fact is not None}
    points = [point for point in ({**start, **logged}, start) if allowed(point)]
    numbers = [
        signed(term.detail, term.sort.width) if term.sort.kind == "bits" else term.detail
        for term in walk([assumed, *behavior.terms])
        if term.is_constant
    ]
    pairs = list(zip(axes, _limits(axes, assumed), strict=True))
    most = min(count, math.prod(high - low + 1 for _, (low, high) in pairs))
    seen = {tuple(point[axis.variable] for axis in axes) for point in points}
    for _ in range(12 * count if points else 0):
        if len(seen) >= most:
            break
        point = dict(rng.choice(points))
        for axis, limits in rng.sample(pairs, rng.choice([1, rng.randint(1, len(pairs))])):
            near = rng.choice(numbers) if numbers and rng.random() < 0.5 else None
            point[axis.variable] = axis.type.at(drawn(axis, limits, rng, near))
        if (key := tuple(point[axis.variable] for axis in axes)) not in seen and allowed(point):
            points.append(point)
            seen.add(key)
    return points


def _limits(axes: Sequence[Axis], assumed: Term) -> list[Positions]:
    """Return each input's positions. A stated span counts in the signed order, as solvers do."""
    found, stated = [], spans(assumed)
    for axis in axes:
        (low, high), span = axis.type.span, stated.get(axis.variable)
        if span and (axis.type.kind != "int" or axis.type.signed or span[0] >= 0):
            low, high = max(low, span[0]), min(high, span[1])
        found.append((low, high))
    return found


def drawn(axis: Axis, limits: Positions, rng: Random, near: float | None = None) -> int:
    """Draw a position: at an end, anywhere, or some way from the fact on the scale of its size."""
    scalar, (low, high) = axis.type, limits
    is_float, home = scalar.kind == "float", 0 if axis.fact is None else scalar.position(axis.fact)

    def place(value: float) -> int:
        return scalar.position(rounded(value, scalar.sort.width)) if is_float else round(value)

    first, last, fact = (scalar.at(x) if is_float else x for x in (low, high, home))
    far = home + rng.choice((-1, 1)) * int(2 ** rng.uniform(0, scalar.sort.width))
    choices = [low, high, home, far, rng.randint(low, max(low, high))]
    if abs(fact) < 1e300:
        moved = fact + rng.choice((-1, 1)) * max(abs(fact), 1) * 10 ** rng.uniform(-2, 2)
        choices += [place(float(f"{moved:.3g}") if is_float else moved)] * 3
    if is_float and math.isfinite(last - first):
        value = rng.uniform(first, last)
        choices += [place(value), place(value), place(float(f"{value:.2g}"))]
    if near is not None and abs(near) < 2**64 and low <= place(near) <= high:
        choices = [place(near) + step for step in (-1, 0, 1)]
    return min(max(rng.choice(choices), low), high)


def cross_check(
    subject: Subject,
    behavior: Behavior,
    points: Sequence[Point],
    run_at: Callable[[Point, Budget], Behavior],
    budget: Budget,
) -> tuple[str, Point | None] | None:
    """Run a subject for real, and return why its formulas prove nothing, if they do not.

    With the reason comes the scenario on which the two differ.
    """
    with budget.paused():
        if obstacle := subject.unconfirmed():
            return obstacle, None
    compared, budget = False, budget.limited(max(_CHECK_SECONDS, budget.remaining / 2))
    for point, expected in zip(points, _evaluated(behavior, points), strict=True):
        if compared and budget.elapsed > _CHECK_SECONDS:
            break
        if expected is None or (expected.stops and expected.stops[0].cause not in FAULTS):
            continue
        run = run_at(point, budget)
        if run.stops and run.stops[0].cause is Cause.LIMIT:
            continue
        if not _agree(expected, run, subject.tolerance):
            if expected.stops and expected.stops[0].cause is Cause.UNDEFINED:
                return f"{expected.stops[0]}, after which the program could do anything", point
            return f"its formula disagrees with a run of {subject.replayer}", point
        compared = True
    return None if compared else (f"its formula could not be checked on {subject.replayer}", None)


def _evaluated(behavior: Behavior, points: Sequence[Point]) -> Iterator[Behavior | None]:
    """Yield what the formulas say at each point, or None where uninitialized memory sways it."""
    plan = Plan(TRUE, *behavior.terms)
    fills = (0, -1) if points and set(plan.variables) - points[0].keys() else (0,)
    rows = [
        [point.get(term, constant(fill, term.sort).detail) for term in plan.variables]
        for point in points
        for fill in fills
    ]
    columns = plan.every(rows)

    def at(row: int) -> tuple[tuple[Any, ...], dict[str, Typed]]:
        stops = tuple(stop for stop in behavior.stops if columns[stop.condition][row])[:1]
        return stops, {
            name: Typed(constant(columns[term][row], term.sort), scalar)
            for name, (term, scalar) in behavior.outputs.items()
            if not stops
        }

    for row in range(0, len(rows), len(fills)):
        stops, outputs = at(row)
        yield Behavior(outputs, stops) if (stops, outputs) == at(row + len(fills) - 1) else None


def _agree(expected: Behavior, run: Behavior, tolerance: float) -> bool:
    if expected.stops or run.stops:
        return [stop.cause for stop in expected.stops] == [stop.cause for stop in run.stops[:1]]
    return are_same(expected.outputs, run.outputs, tolerance)


def are_same(expected: Mapping[str, Typed], found: Mapping[str, Typed], tolerance: float) -> bool:
    """A formula has one type for all runs: None may be NaN in it, and an enum's member its name."""

    def is_same(one: Typed, other: Typed) -> bool:
        a, b = (math.nan if value.plain is None else value.plain for value in (one, other))
        if tolerance and isinstance(a, float) and isinstance(b, float):
            a = b if math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance) else a
        is_named = isinstance(a, str) and isinstance(b, int) and other.type.labels.get(b) == a
        return a == b or (a != a and b != b) or is_named

    return all(is_same(value, found.get(name, ABSENT)) for name, value in expected.items())
