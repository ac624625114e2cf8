"""Real runs in the place of formulas: all of a small domain, which is a proof, or a search."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from butfor._core.programs.subject import FAULTS, Behavior, Cause, Stop
from butfor._core.programs.trials import Domain
from butfor._core.query.encoding import Encoding
from butfor._core.query.nearest import anchor, distance
from butfor._core.query.scan import Scan
from butfor._core.runtime.budget import Budget
from butfor._core.smt.evaluation import Plan, Point
from butfor._core.smt.semantics import rounded
from butfor._core.space.rounding import round_numbers

_LEAST_FOR_FORMULAS = 2.0  # seconds, however few the scenarios are
_LARGEST_BATCH = 1024
_MOST_CUT_SHORT = 3  # runs of one search


class Runs:
    """The runs of one question. After `every`, `is_whole` says whether they make a proof."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding, self._allowed = encoding, Plan(encoding.assumed).at
        self._cut_short, self._seconds = 0, list[float]()
        self.is_whole = False
        self.doubt: str | None = None
        self.stop: Stop | None = None  # at which a run could not go on

    @cached_property
    def _domain(self) -> Domain:
        encoding = self._encoding
        return Domain(encoding.axes, encoding.assumed, encoding.subject.most_runs)

    def for_formulas(self, budget: Budget) -> Budget:
        """Formulas come first, but get no longer than trying every scenario would take."""
        # A replay, which is watched or executed on terms, takes many times as long as a run.
        seconds = 20 * self._domain.size * min(self._seconds, default=1e-3)
        return budget.portion(0.75, at_most=max(_LEAST_FOR_FORMULAS, seconds))

    def can_go_on(self, budget: Budget) -> bool:
        return not budget.spent and self._cut_short < _MOST_CUT_SHORT

    def at(self, point: Point, budget: Budget) -> Behavior:
        own = budget.portion(0.25) if budget.remaining > 1 else budget.portion()
        run = self._encoding.run(point, own)
        self._seconds.append(own.elapsed)
        self._cut_short += any(stop.cause is Cause.LIMIT for stop in run.stops)
        self._encoding.query.record.runs += 1
        return run

    def some(self, points: Iterable[Point], budget: Budget) -> Iterator[tuple[Point, Behavior]]:
        for point in points:
            if not self.can_go_on(budget):
                return
            yield point, self.at(point, budget)

    def glance(self, points: Iterable[Point], budget: Budget) -> Iterator[tuple[Point, Behavior]]:
        """Do as `some`, in a time so short that to be cut off says nothing of the subject."""
        for point, run in self.some(points, budget):
            self._cut_short = 0
            yield point, run

    def every(self, budget: Budget, *, nearest_first: bool) -> Iterator[tuple[Point, Behavior]]:
        """Replay each scenario, while there is hope of a proof."""
        encoding, done, size = self._encoding, 0, 1
        if (points := self._domain.points()) is None or not self.can_go_on(budget):
            return
        if nearest_first:
            points.sort(key=self._farness)
        budget, is_whole = budget.portion(), True
        while batch := points[done : done + size]:
            # If the first run is too slow for a proof, it must leave time for a search.
            share = 0.9 if done else max(0.25, 0.9 / len(points))
            runs = encoding.replay_all(batch, budget.portion(share))
            encoding.query.record.runs = done = done + len(runs)
            for point, run in zip(batch, runs, strict=False):
                yield point, run
                self.doubt = self.doubt or run.doubt
                if run.stops and run.stops[0].cause not in FAULTS:
                    self.stop = run.stops[0]
                    return
                is_whole &= not any(
                    a.type.stands_for_many(point[a.variable]) for a in encoding.axes
                )
            needed = budget.elapsed / max(1, done) * (len(points) - done)
            is_hopeless = budget.elapsed > budget.remaining / 8 and needed > budget.remaining
            if self.doubt or not runs or is_hopeless:
                return
            size = min(4 * size, _LARGEST_BATCH)
        with budget.paused():
            self.doubt = encoding.subject.unconfirmed()
        self.is_whole = is_whole and not self.doubt

    def _farness(self, point: Point) -> tuple[int, list[float]]:
        gaps = sorted((distance(axis, point) for axis in self._encoding.axes), reverse=True)
        return sum(gap > 0 for gap in gaps), gaps

    def between(self, point: Point, index: int, one: int, other: int, budget: Budget) -> int | None:
        """Return a position of one input that is assumed and lies midway, if any lies between."""
        axis = self._encoding.axes[index]
        low, high = min(one, other) + 1, max(one, other) - 1
        if low > high:
            return None
        middle = (low + high) // 2
        ends = axis.type.at(low), axis.type.at(high)
        # Most floats lie near zero, so halving their count takes many runs to get anywhere.
        if axis.type.kind == "float" and 1e-9 < ends[1] - ends[0] < 1e15:
            half = rounded(ends[0] / 2 + ends[1] / 2, axis.type.sort.width)
            middle = min(max(axis.type.position(half), low), high)
        if self._allowed({**point, axis.variable: axis.type.at(middle)}):
            return middle
        if len(point) > 1:
            return None
        scan = Scan(self._encoding.assumed, axis)
        found = (scan.first(middle, end, budget.portion(0.1)).position for end in (high, low))
        return next((place for place in found if place is not None), None)

    def nearer(self, point: Point, works: Callable[[Point], bool], budget: Budget) -> Point:
        """Move a scenario toward the facts: put inputs back, and bisect those that must differ."""
        axes = self._encoding.axes

        def tried(axis_index: int, place: int) -> bool:
            nonlocal point
            axis = axes[axis_index]
            trial = {**point, axis.variable: axis.type.at(place)}
            is_new = trial != point and self.can_go_on(budget)
            if is_better := is_new and self._allowed(trial) and works(trial):
                point = trial
            return is_better

        for index, axis in enumerate(axes):
            tried(index, anchor(axis) if axis.fact is None else axis.type.position(axis.fact))
        for index, axis in enumerate(axes):
            false, true = anchor(axis), axis.type.position(point[axis.variable])
            while axis.type.kind in ("int", "float") and self.can_go_on(budget):
                if (middle := self.between(point, index, false, true, budget)) is None:
                    break
                false, true = (false, middle) if tried(index, middle) else (middle, true)
        return point

    def rounded(self, point: Point, works: Callable[[Point], bool], budget: Budget) -> Point:
        """Give each float that is not as logged the roundest value nearby that still works."""
        for axis in self._encoding.axes:
            scalar, value = axis.type, point[axis.variable]
            if scalar.kind != "float" or value != value or value == axis.fact:
                continue
            for number in round_numbers(float(str(scalar.plain(value))), scalar.at(anchor(axis))):
                trial = {**point, axis.variable: rounded(number, scalar.sort.width)}
                if trial == point or not self.can_go_on(budget):
                    break
                if self._allowed(trial) and works(trial):
                    point = trial
                    break
        return point
