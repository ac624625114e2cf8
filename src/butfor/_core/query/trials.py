"""Scenarios to run one by one, where formulas have not settled a question."""

import math
import random
from collections.abc import Iterator
from itertools import product

from butfor._core.query.nearest import distance
from butfor._core.query.setting import Axis, Setting
from butfor._core.smt.bisection import spans
from butfor._core.smt.evaluation import Plan, Point
from butfor._core.smt.order import Span
from butfor._core.smt.semantics import rounded

MAX_TRIED_IN_FULL = 4096

_DRAWS = 300


def trial_points(setting: Setting) -> tuple[list[Point], bool]:
    """Return scenarios that meet the assumptions, nearest first, and whether they are all."""
    stated = spans(setting.assumed)
    limits = [_span(axis, stated.get(axis.variable)) for axis in setting.axes]
    complete = math.prod(high - low + 1 for low, high in limits) <= MAX_TRIED_IN_FULL
    if complete:
        rows = list(product(*(range(low, high + 1) for low, high in limits)))
    else:
        draws = random.Random(0)
        rows = list(
            zip(
                *(_drawn(*pair, draws) for pair in zip(setting.axes, limits, strict=True)),
                strict=True,
            )
        )
    points: list[Point] = [
        {axis.variable: axis.type.at(place) for axis, place in zip(setting.axes, row, strict=True)}
        for row in dict.fromkeys(rows)
    ]

    def farness(point: Point) -> tuple[int, list[float]]:
        gaps = sorted((distance(axis, point) for axis in setting.axes), reverse=True)
        return len(setting.changed(point)), gaps

    return sorted(filter(Plan(setting.assumed).at, points), key=farness), complete and not any(
        axis.type.sampled for axis in setting.axes
    )


def _span(axis: Axis, stated: Span | None) -> Span:
    """Return an input's positions. A stated span counts in the signed order, as solvers do."""
    low, high = axis.type.span
    if stated and (axis.type.kind != "int" or axis.type.signed or stated[0] >= 0):
        return max(low, stated[0]), min(high, stated[1])
    return low, high


def _drawn(axis: Axis, limits: Span, draws: random.Random) -> Iterator[int]:
    scalar, (low, high) = axis.type, limits
    home = 0 if axis.fact is None else scalar.position(axis.fact)
    for _ in range(_DRAWS):
        near = home + draws.choice((-1, 1)) * int(2 ** draws.uniform(0, scalar.sort.width))
        choices = [low, high, home, near, near, draws.randint(low, high)]
        if scalar.kind == "float" and math.isfinite(scalar.at(high) - scalar.at(low)):
            value = rounded(draws.uniform(scalar.at(low), scalar.at(high)), scalar.sort.width)
            choices += [scalar.position(value)] * 4
        yield min(max(draws.choice(choices), low), high)
