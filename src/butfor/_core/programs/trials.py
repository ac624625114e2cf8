"""Scenarios to run one by one: in the place of formulas, and to check formulas before a proof."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from random import Random
from typing import Any

from butfor._core.programs.scalar import Scalar, Typed
from butfor._core.programs.subject import FAULTS, Behavior, Cause, Subject
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.bisection import spans
from butfor._core.smt.evaluation import Plan, Point
from butfor._core.smt.order import Positions
from butfor._core.smt.semantics import rounded, signed
from butfor._core.smt.terms import TRUE, Term, constant, walk

MAX_TRIED_IN_FULL = 4096

_DRAWS = 300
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


def trial_points(axes: Sequence[Axis], assumed: Term) -> tuple[list[Point], bool]:
    """Return scenarios that meet the assumptions, and whether they are all that there are."""
    limits, rng = _limits(axes, assumed), Random(0)
    complete = math.prod(high - low + 1 for low, high in limits) <= MAX_TRIED_IN_FULL
    if complete:
        rows = list(product(*(range(low, high + 1) for low, high in limits)))
    else:
        pairs = list(zip(axes, limits, strict=True))
        rows = [tuple(_drawn(*pair, rng) for pair in pairs) for _ in range(_DRAWS)]
    points: list[Point] = [
        {axis.variable: axis.type.at(place) for axis, place in zip(axes, row, strict=True)}
        for row in dict.fromkeys(rows)
    ]
    is_sampled = any(axis.type.sampled for axis in axes)
    return list(filter(Plan(assumed).at, points)), complete and not is_sampled


def check_points(
    axes: Sequence[Axis], assumed: Term, start: Point, behavior: Behavior
) -> list[Point]:
    """Return scenarios that meet the assumptions, as `start` does. The logged one comes first.

    Each comes from an earlier one by changing some inputs, which finds more of them than fresh
    draws where the assumptions are narrow. Half of the new values lie beside the program's own
    constants, where its branches are.
    """
    rng, allowed = Random(0), Plan(assumed).at
    logged = {axis.variable: axis.fact for axis in axes if axis.fact is not None}
    points = [point for point in ({**start, **logged}, start) if allowed(point)]
    numbers = [
        signed(term.detail, term.sort.width) if term.sort.kind == "bits" else term.detail
        for term in walk(behavior.terms)
        if term.is_constant
    ]
    pairs = list(zip(axes, _limits(axes, assumed), strict=True))
    for _ in range(_DRAWS if pairs and points else 0):
        point = dict(rng.choice(points))
        for axis, limits in rng.sample(pairs, rng.choice([1, rng.randint(1, len(pairs))])):
            near = rng.choice(numbers) if numbers and rng.random() < 0.5 else None
            point[axis.variable] = axis.type.at(_drawn(axis, limits, rng, near))
        if point not in points and allowed(point):
            points.append(point)
        if len(points) >= _CHECKS:
            break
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


def _drawn(axis: Axis, limits: Positions, rng: Random, near: float | None = None) -> int:
    scalar, (low, high) = axis.type, limits
    home = 0 if axis.fact is None else scalar.position(axis.fact)
    far = home + rng.choice((-1, 1)) * int(2 ** rng.uniform(0, scalar.sort.width))
    choices = [low, high, home, far, far, rng.randint(low, max(low, high))]
    if scalar.kind == "float" and math.isfinite(scalar.at(high) - scalar.at(low)):
        value = rounded(rng.uniform(scalar.at(low), scalar.at(high)), scalar.sort.width)
        choices += [scalar.position(value)] * 4
    if near is not None and abs(near) < 2**64:
        is_float = scalar.kind == "float"
        place = scalar.position(rounded(near, scalar.sort.width)) if is_float else int(near)
        choices = [place - 1, place, place + 1] if low <= place <= high else choices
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

    return all(name in found and is_same(value, found[name]) for name, value in expected.items())
