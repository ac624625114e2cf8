"""The loop of `auto`: refit the surrogate, share out the calls, propose individuals, test them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from butfor._core.graph.decision import Tolerance
from butfor._core.search.auto.coverage import Coverage
from butfor._core.search.auto.knots import Knots
from butfor._core.search.auto.steering import Steering
from butfor._core.search.auto.surrogate import Surrogate
from butfor._core.search.paths import halfway
from butfor._core.search.tester import Tester, variant_of
from butfor._core.space import sampling
from butfor._core.space.schema import Floats, Indices, Mask, Rows

_SMALLEST_ROUND, _LARGEST_ROUND = 96, 800  # calls
_GROWTH = 0.15
_UNIFORM_SHARE = 0.04  # of the calls, for the rate
_LEAST_SHARE = 0.02
_CANDIDATES = 5  # for each test
_MOVES = 3
_HALVINGS = 12
_STEPS = 70
_LESSON = 6_000  # rows in one refit
_MOST_CLASSES = 4
_FADING = 0.7
_NOVELTY = 8.0
_COPY = 0.1
_OFFSET = 0.7


@dataclass
class _Source:
    """One way to propose individuals, and what it has lately returned for its calls."""

    name: str
    spend: Callable[[str, int], None]
    worth: float  # of one of its witnesses
    found: float = 0.0
    calls: float = 0.0

    @property
    def promise(self) -> float:
        return self.worth * (self.found + 0.2) / (self.calls + 20)


class Rounds:
    def __init__(self, tester: Tester) -> None:
        self._tester, self._answers, self._random = tester, tester.answers, tester.random
        self._variants, self._real = tester.variants, tester.rows
        self._by_score = isinstance(tester.model.rule, Tolerance)
        self._knots = Knots(tester.schema, tester.rows)
        self._coverage = Coverage(tester.variants, self._knots)
        self._by_class: dict[float, Steering] = {}
        self._steering: Steering | None = None
        self._witnesses = np.empty((0, len(tester.schema.features)))
        self._number = 0
        self._scale = 1.0  # of the surrogate's levels, in the model's scores
        self._uniform_credit = 0.0
        self._scattered = _Source("scattered", self._scatter, 1.0)
        self._bisected = _Source("bisected", self._bisect, 1.0)
        self._near = _Source("near a real row", self._near_real_rows, 3.0)
        self._far = _Source("across the domain", self._across_domain, 1.0)
        self._related = _Source("from a witness", self._from_witnesses, 1.0)

    def play(self) -> None:
        """Play one round. Rounds start small, since early answers teach the most."""
        size = int(np.clip(self._answers.used * _GROWTH, _SMALLEST_ROUND, _LARGEST_ROUND))
        self._refit()
        sources = self._sources()
        shares = np.array([source.promise for source in sources])
        shares = np.maximum(shares / shares.sum(), _LEAST_SHARE)
        for source, share in zip(sources, shares / shares.sum(), strict=True):
            used, found = self._answers.used, len(self._tester.finds)
            source.spend(source.name, max(2, int(size * share)))
            source.found = source.found * _FADING + len(self._tester.finds) - found
            source.calls = source.calls * _FADING + max(self._answers.used - used, size * share)
        self._uniform_credit += size * _UNIFORM_SHARE / len(self._variants)
        count, self._uniform_credit = divmod(self._uniform_credit, 1)
        self._tester.sample(int(count))
        self._number += 1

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

    def _refit(self) -> None:
        """Teach a surrogate one class against the rest; with several classes, each in its turn."""
        answers, count = self._answers, len(self._answers.rows)
        new = [find.row for find in self._tester.finds[len(self._witnesses) :]]
        self._witnesses = np.vstack([self._witnesses, *new])
        lesson = np.arange(count)
        if count > _LESSON:  # the newest answers are where the surrogate was last put to the test
            older = self._random.integers(count, size=_LESSON - _LARGEST_ROUND)
            lesson = np.concatenate([older, lesson[-_LARGEST_ROUND:]])
        if not count or not (taught := self._targets()):
            return
        focus, targets = taught
        if focus not in self._by_class:
            surrogate = Surrogate(self._knots, self._random)
            self._by_class[focus] = Steering(surrogate, self._variants, self._random)
        self._steering = self._by_class[focus]
        self._steering.surrogate.fit(answers.rows[lesson], targets[lesson], _STEPS)
        recent = self._pick(answers.rows[lesson], 256)
        self._steering.reconsider(recent)
        self._coverage.focus(self._steering.influence(recent))

    def _targets(self) -> tuple[float, Floats] | None:
        """Return the class in focus and each answer's level, or None if all answers are alike."""
        outcomes, margins = self._answers.outcomes, self._answers.margins
        if self._by_score:
            self._scale = float(outcomes.std()) / 8
            return (0.0, (outcomes - outcomes.mean()) / self._scale) if self._scale else None
        counts = np.bincount(outcomes.astype(np.intp))
        classes = np.argsort(-counts, kind="stable")[: min(_MOST_CLASSES, (counts > 0).sum())]
        scored = margins[np.isfinite(margins)]
        if len(classes) == 1 and not (len(scored) and np.ptp(scored)):
            return None
        focus = classes[self._number % len(classes)] if len(classes) > 2 else classes.min()
        typical = np.median(scored[scored > 0]) if scored.any() else 1.0
        size = np.where(np.isfinite(margins), 4 * np.arcsinh(margins / typical), np.inf)
        return float(focus), np.where(outcomes == focus, size, -size)

    def _scatter(self, name: str, calls: int) -> None:
        """Test real rows and draws as they come, for what the surrogate cannot foresee."""
        rows = self._draw(calls // 2)
        if len(self._real):
            rows[::2] = self._pick(self._real, len(rows[::2]))
        if self._steering is None and self._number:
            # Only one decision is known, so a second variant would be a call wasted.
            rows = np.concatenate([rows[: calls // 8], self._draw(calls)])
            alone = rows[calls // 8 :][: calls - calls // 4]
            self._answers.decide(alone[self._variants.admits(alone)])
            rows = rows[: calls // 8]
        first = self._random.integers(len(self._variants), size=len(rows))
        second = (first + self._random.integers(1, len(self._variants), len(rows))) % len(
            self._variants
        )
        self._test(rows, name, np.column_stack([first, second]))

    def _bisect(self, name: str, calls: int) -> None:
        """Close in on the model's own boundary between answers that differ, and test there."""
        assert self._steering
        rows, outcomes = self._answers.rows, self._answers.outcomes
        sides = self._random.permutation(np.unique(outcomes))[:2]
        count = int(calls / (_HALVINGS + 2) + self._random.random())
        if len(sides) < 2 or not count:
            return
        here, there = (rows[self._pick(np.flatnonzero(outcomes == s), count)] for s in sides)
        for _ in range(_HALVINGS):
            middle = halfway(self._tester.schema, here, there, self._random)
            admitted = self._variants.admits(middle)
            same = np.zeros(count, dtype=bool)
            same[admitted] = self._answers.decide(middle[admitted]) == sides[0]
            here[same], there[admitted & ~same] = middle[same], middle[admitted & ~same]
        ends = np.concatenate([here, there])
        self._test(ends, name, self._steering.forecast(ends).among)

    def _near_real_rows(self, name: str, calls: int) -> None:
        """Take real rows that seem near the boundary, and change as little as it takes."""
        assert self._steering
        count = calls // 2 * _CANDIDATES
        rows = self._pick(self._real, 2 * count)
        level = self._steering.surrogate.level(self._knots.encode(rows))
        rows = rows[np.argsort(np.abs(level), kind="stable")[:count]]
        self._propose(rows, name, calls)

    def _across_domain(self, name: str, calls: int) -> None:
        rows = self._draw(calls // 2 * _CANDIDATES)
        held = np.zeros(rows.shape, dtype=bool)
        held[:, self._coverage.leading] = self._random.random((len(rows), 1)) < 0.3
        self._propose(rows, name, calls, held=held)

    def _from_witnesses(self, name: str, calls: int) -> None:
        """Give a witness some features of another person, then restore its level with the rest.

        The surrogate errs alike on both, so the witness's level is a better goal than zero.
        """
        assert self._steering
        count = calls // 2 * _CANDIDATES
        parents = self._pick(self._witnesses, count)
        donors = sampling.uniform(self._tester.schema, count, self._random)
        if len(self._real):
            donors[::2] = self._pick(self._real, len(donors[::2]))
        taken = self._random.random(parents.shape) < self._random.uniform(0.15, 0.5, (count, 1))
        goals = np.nan_to_num(self._steering.forecast(parents).middle) * _OFFSET
        self._propose(np.where(taken, donors, parents), name, calls, goals, taken)

    def _propose(
        self,
        rows: Rows,
        name: str,
        calls: int,
        goals: Floats | None = None,
        held: Mask | None = None,
    ) -> None:
        """Steer candidates to the boundary, and test those that promise the most."""
        assert self._steering
        goals = np.zeros(len(rows)) if goals is None else goals
        if not self._by_score:
            held = np.zeros(rows.shape, dtype=bool) if held is None else held
            rows = self._steering.steer(rows, goals, held, _MOVES)
        forecast = self._steering.forecast(rows)
        if self._by_score:
            chance = expit(forecast.high - forecast.low - self._tester.model.rule.gap / self._scale)
        else:
            chance = expit(forecast.high - goals) - expit(forecast.low - goals)
        value = np.nan_to_num(chance) * (1 + _NOVELTY * self._coverage.novelty(rows))
        value *= np.where(self._coverage.is_copy(rows), _COPY, 1)
        order = np.argsort(-value, kind="stable")
        order = order[self._tester.is_new(rows[order])][: calls // 2]
        self._test(rows[order], name, forecast.among[order])

    def _test(self, rows: Rows, name: str, among: Indices) -> None:
        # An individual keeps its own protected values, unless the constraints forbid them.
        two = among[:, 0] != among[:, 1]
        for which in among.T:
            two &= self._variants.admits(variant_of(self._variants, rows, which))
        self._coverage.add(rows[two], self._tester.check(rows[two], name, among[two]))

    def _draw(self, count: int) -> Rows:
        """Draw uniform rows, corners and real rows, whole or mixed feature by feature."""
        schema, random = self._tester.schema, self._random
        rows = sampling.uniform(schema, count, random)
        others = [sampling.corners(schema, count, random)]
        if len(self._real):
            others.append(self._pick(self._real, count))
        for other in others:
            share = random.choice([0.0, 0.0, 0.0, 0.5, 0.9], (count, 1))
            rows = np.where(random.random(rows.shape) < share, other, rows)
        return rows

    def _pick(self, items: Rows, count: int) -> Rows:
        return items[self._random.integers(len(items), size=count)]
