"""The loop of `auto`: refit the surrogate, share out the calls, propose individuals, test them.

Each source of individuals gets calls by what it has lately gained. A witness gains more if it
starts from a real row, or falls in an empty cell of the most influential features. One that is in
the same tenth of every feature as an earlier witness gains little.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
from scipy.special import expit

from butfor._core.graph.decision import Tolerance
from butfor._core.search.auto.coverage import Coverage
from butfor._core.search.auto.halfway import halfway
from butfor._core.search.auto.knots import Knots
from butfor._core.search.auto.steering import Steering
from butfor._core.search.auto.training import TrainingSet
from butfor._core.search.tester import Tester
from butfor._core.space import sampling
from butfor._core.space.schema import Floats, Indices, Mask, Rows

_SMALLEST_ROUND, _LARGEST_ROUND = 96, 800  # calls
_GROWTH = 0.15  # a round's calls, as a share of all before it
_UNIFORM_SHARE = 0.04  # of the calls, for the rate
_LEAST_SHARE = 0.02  # that each source gets, however it has done
_FADING = 0.7  # of a source's record, from round to round
_CANDIDATES = 6  # for each test
_HALVINGS = 12
# What a witness is worth, against 1 for a plain one:
_BELIEVABLE, _NOVEL, _COPY = 12.0, 80.0, 0.1


@dataclass
class _Source:
    """One way to propose individuals, and what it has lately returned for its calls."""

    name: str
    spend: Callable[["_Source", int], None]
    worth: float = 1.0  # of one of its witnesses, novelty aside
    gained: float = 0.0
    calls: float = 0.0

    @property
    def promise(self) -> float:
        """The gain for each call, with a little hope for a source that is untried."""
        return (self.gained + 0.2 * self.worth) / (self.calls + 20)


class Rounds:
    def __init__(self, tester: Tester) -> None:
        self._tester, self._oracle, self._rng = tester, tester.oracle, tester.rng
        self._variants, self._real = tester.variants, tester.rows
        self._by_score = isinstance(tester.model.rule, Tolerance)
        self._knots = Knots(tester.schema, tester.rows)
        self._coverage = Coverage(tester.variants, self._knots)
        self._training = TrainingSet(tester, self._knots)
        self._steering: Steering | None = None
        self._witnesses = np.empty((0, len(tester.schema.features)))
        self._uniform_credit = 0.0
        self._scattered = _Source("scattered", self._scatter)
        self._bisected = _Source("bisected", self._bisect)
        self._near = _Source("near a real row", self._near_real_rows, _BELIEVABLE)
        self._far = _Source("across the domain", self._across_domain)
        self._related = _Source("from a witness", self._from_witnesses)

    def play(self) -> None:
        """Play one round. Rounds start small, since early answers teach the most."""
        size = int(np.clip(self._oracle.used * _GROWTH, _SMALLEST_ROUND, _LARGEST_ROUND))
        self._learn()
        sources = self._sources()
        shares = np.array([source.promise for source in sources])
        shares = np.maximum(shares / shares.sum(), _LEAST_SHARE)
        for source, share in zip(sources, shares / shares.sum(), strict=True):
            used = self._oracle.used
            source.gained *= _FADING
            source.spend(source, max(2, int(size * share)))
            source.calls = source.calls * _FADING + max(self._oracle.used - used, size * share)
        self._uniform_credit += size * _UNIFORM_SHARE / len(self._variants)
        count, self._uniform_credit = divmod(self._uniform_credit, 1)
        self._tester.sample(int(count))

    def _sources(self) -> list[_Source]:
        if self._steering is None:
            return [self._scattered]
        return [
            *([self._near] if len(self._real) else []),
            self._far,
            *([self._related] if len(self._witnesses) else []),
            *([] if self._by_score else [self._bisected]),
            self._scattered,
        ]

    def _learn(self) -> None:
        new = [find.row for find in self._tester.finds[len(self._witnesses) :]]
        self._witnesses = np.vstack([self._witnesses, *new])
        if steering := self._training.refit():
            self._steering = steering
            recent = self._pick(self._oracle.rows[-4 * _LARGEST_ROUND :], 256)
            steering.reconsider(recent)
            self._coverage.focus(steering.influence(recent))

    def _scatter(self, source: _Source, calls: int) -> None:
        """Test real rows and draws as they come, for what the surrogate cannot foresee."""
        if self._steering is None and self._oracle.used:
            # All answers so far are alike. Any row can show another, with no second variant.
            alone = self._draw(calls * 3 // 4)
            self._oracle.decide(alone[self._variants.admits(alone)])
            calls -= len(alone)
        rows = self._draw(calls // 2)
        if len(self._real):
            rows[::2] = self._pick(self._real, len(rows[::2]))
        count = len(self._variants)
        first = self._rng.integers(count, size=len(rows))
        second = (first + self._rng.integers(1, count, len(rows))) % count
        self._test(rows, source, np.column_stack([first, second]))

    def _bisect(self, source: _Source, calls: int) -> None:
        """Close in on the model's own boundary between answers that differ, and test there."""
        assert self._steering
        rows, outcomes = self._oracle.rows, self._oracle.outcomes
        sides = self._rng.permutation(np.unique(outcomes))[:2]
        count = int(calls / (_HALVINGS + 2) + self._rng.random())
        if len(sides) < 2 or not count:
            return
        here, there = (rows[self._pick(np.flatnonzero(outcomes == s), count)] for s in sides)
        for _ in range(_HALVINGS):
            middle = halfway(self._tester.schema, here, there, self._rng)
            admitted = self._variants.admits(middle)
            same = np.zeros(count, dtype=bool)
            same[admitted] = self._oracle.decide(middle[admitted]) == sides[0]
            here[same], there[admitted & ~same] = middle[same], middle[admitted & ~same]
        ends = np.concatenate([here, there])
        self._test(ends, source, self._steering.forecast(ends).among)

    def _near_real_rows(self, source: _Source, calls: int) -> None:
        """Take real rows that seem near the boundary, and change as little as it takes."""
        assert self._steering
        count = calls // 2 * _CANDIDATES
        rows = self._pick(self._real, 2 * count)
        level = self._steering.surrogate.level(self._knots.encode(rows))
        rows = rows[np.argsort(np.abs(level), kind="stable")[:count]]
        self._propose(rows, source, calls)

    def _across_domain(self, source: _Source, calls: int) -> None:
        rows = self._draw(calls // 2 * _CANDIDATES)
        held = np.zeros(rows.shape, dtype=bool)
        held[:, self._coverage.leading] = self._rng.random((len(rows), 1)) < 0.4
        self._propose(rows, source, calls, held=held)

    def _from_witnesses(self, source: _Source, calls: int) -> None:
        """Give a witness some features of another person, then restore its level with the rest.

        The surrogate errs alike on both, so the goal lies between the witness's level and zero.
        """
        assert self._steering
        count = calls // 2 * _CANDIDATES
        parents = self._pick(self._witnesses, count)
        donors = sampling.uniform(self._tester.schema, count, self._rng)
        if len(self._real):
            donors[::2] = self._pick(self._real, len(donors[::2]))
        taken = self._rng.random(parents.shape) < self._rng.uniform(0.15, 0.5, (count, 1))
        goals = np.nan_to_num(self._steering.forecast(parents).middle) / 2
        self._propose(np.where(taken, donors, parents), source, calls, goals, taken)

    def _propose(
        self,
        rows: Rows,
        source: _Source,
        calls: int,
        goals: Floats | None = None,
        held: Mask | None = None,
    ) -> None:
        """Steer candidates to the boundary, and test those that promise the most."""
        assert self._steering
        own = source is self._near
        goals = np.zeros(len(rows)) if goals is None else goals
        if not self._by_score:
            held = np.zeros(rows.shape, dtype=bool) if held is None else held
            rows = self._steering.steer(rows, goals, held, own=own)
        forecast = self._steering.forecast(rows, own=own)
        if self._by_score:
            chance = expit(forecast.high - forecast.low - self._training.gap)
        else:
            chance = expit(forecast.high - goals) - expit(forecast.low - goals)
        value = np.nan_to_num(chance) * self._value(rows, source)
        order = np.argsort(-value, kind="stable")
        order = order[self._tester.is_new(rows[order])][: calls // 2]
        self._test(rows[order], source, forecast.among[order])

    def _test(self, rows: Rows, source: _Source, among: Indices) -> None:
        """Test two variants of each row that is new, and has two that are somebody."""
        two = among[:, 0] != among[:, 1]
        for which in among.T:
            two &= self._variants.admits(self._variants.one(rows, which))
        two &= self._tester.is_new(rows)
        found = self._tester.check(rows[two], source.name, among[two])
        source.gained += self._value(rows[two][found], source).sum()
        self._coverage.add(rows[two], found)

    def _value(self, rows: Rows, source: _Source) -> Floats:
        value = source.worth + _NOVEL * self._coverage.novelty(rows)
        return value * np.where(self._coverage.is_copy(rows), _COPY, 1)

    def _draw(self, count: int) -> Rows:
        """Draw uniform rows, corners and real rows, whole or mixed feature by feature."""
        schema, rng = self._tester.schema, self._rng
        rows = sampling.uniform(schema, count, rng)
        others = [sampling.corners(schema, count, rng)]
        if len(self._real):
            others.append(self._pick(self._real, count))
        for other in others:
            share = rng.choice([0.0, 0.0, 0.0, 0.5, 0.9], (count, 1))
            rows = np.where(rng.random(rows.shape) < share, other, rows)
        return rows

    def _pick(self, items: npt.NDArray[Any], count: int) -> npt.NDArray[Any]:
        return items[self._rng.integers(len(items), size=count)]
