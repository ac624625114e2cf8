"""Finding witnesses fast in a model whose scores can be read.

Witnesses lie on the decision boundary, where the protected features matter most. So each round
draws individuals, bisects between those who are decided differently, and moves the most promising
ones downhill. Rounds grow, so that an easy model costs milliseconds.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice

import numpy as np

from butfor._core.graph.decision import Tolerance
from butfor._core.graph.logits import Logits
from butfor._core.graph.model import GraphModel
from butfor._core.graph.witness import Pair, nearest_pair
from butfor._core.runtime.budget import Budget
from butfor._core.space import sampling
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Floats, Indices, Mask, Rows
from butfor._core.space.variants import Variants

_FIRST_ROUND, _LARGEST_ROUND = 2**14, 2**20  # numbers sent to the model in one batch
_HALVINGS = 20
_STEPS = 12
_MOVES = 24  # tried from each individual in each step


def find_witnesses(
    model: GraphModel,
    relation: Variants | Relation,
    budget: Budget,
    *,
    seed: int = 0,
    rows: Rows | None = None,
    count: int = 1,
    rounds: int | None = None,
) -> list[Pair]:
    """Return up to `count` witnesses of different individuals, in the order found.

    `rows` are real individuals, which are tried first and mixed into the draws. The search stops
    at the end of the budget or after `rounds` rounds; until then it depends on the seed alone.
    """
    related = Relation(relation) if isinstance(relation, Variants) else relation
    descent = _Descent(Probe(model, related), np.random.default_rng(seed), rows)
    found: dict[bytes, Pair] = {}
    for tried in descent.run(rounds):
        for index in islice(np.flatnonzero(tried.broken), 4 * count):
            row = tried.rows[index]
            individual = related.variants.expand(row[None])[0, 0].tobytes()
            pair = nearest_pair(related, row, tried.outcomes[index], model.rule.gap)
            found.setdefault(individual, pair)
            if len(found) == count:
                return list(found.values())
        if budget.spent:
            break
    return list(found.values())


@dataclass(frozen=True, eq=False)
class Tried:
    """Individuals, and how near each came to having a witness."""

    rows: Rows
    outcomes: Floats  # (rows, shifts, variants); NaN for nobody
    broken: Mask
    side: Floats  # the outcome of one variant
    distance: Floats  # from the boundary, in units of the protected features' effect


class Probe:
    """Runs the model on all the relatives of individuals."""

    def __init__(self, model: GraphModel, relation: Relation) -> None:
        self.model, self.relation = model, relation
        self.logits = Logits.of(model.graph, model.rule)
        self.cost = len(relation.shifts) * len(relation.variants) * len(model.schema.features)

    @property
    def batch(self) -> int:
        """How many individuals to try at once, so that memory stays small."""
        return max(1, _LARGEST_ROUND // self.cost)

    def __call__(self, rows: Rows) -> Tried:
        expanded = self.relation.expand(rows)
        shape = expanded.shape[:-1]
        logits = self.logits.graph.evaluate(expanded.reshape(-1, rows.shape[1]))
        self.model.log.rows += len(logits)
        admitted = self.relation.variants.admits(expanded)
        outcomes = np.where(admitted, self.logits.decide(logits).reshape(shape), np.nan)
        side = np.fmax.reduce(outcomes[:, 0], axis=1)
        merits = self.logits.merits(logits).reshape(*shape, self.logits.weights.shape[1])
        with np.errstate(all="ignore"):
            distance = self._distance(np.where(admitted, self._leads(merits, side), np.nan))
        broken = self.relation.broken(outcomes, self.model.rule.gap)
        return Tried(rows, outcomes, broken, side, np.where(np.isnan(distance), np.inf, distance))

    def _leads(self, merits: Floats, side: Floats) -> Floats:
        """Return by how much one class leads the others: the favorable one, or each row's own."""
        one_way = self.relation.one_way
        if merits.shape[-1] == 2:
            sign = -1 if one_way and one_way.favorable == 0 else 1
            return sign * (merits[..., 1] - merits[..., 0])
        chosen = np.full(len(side), one_way.favorable) if one_way else side
        own = chosen[:, None, None, None] == np.arange(merits.shape[-1])
        best_other = np.where(own, -np.inf, merits).max(axis=-1)
        return np.asarray(np.where(own, merits, 0).sum(axis=-1) - best_other)

    def _distance(self, leads: Floats) -> Floats:
        by_variant = np.ascontiguousarray(leads.T)  # reducing along a short last axis is slow
        near = by_variant[self.relation.sources][:, :1] if self.relation.one_way else by_variant
        high = np.fmax.reduce(near, axis=(0, 1))
        low = np.fmin.reduce(by_variant[self.relation.targets], axis=(0, 1))
        if isinstance(self.model.rule, Tolerance):
            return np.asarray(low - high)
        return np.asarray(np.maximum(-high, low) / (np.maximum(high - low, 0) + 1e-9))


class _Descent:
    def __init__(self, probe: Probe, rng: np.random.Generator, real: Rows | None) -> None:
        self.probe, self._rng, self._schema = probe, rng, probe.model.schema
        self._real = np.empty((0, len(self._schema.features))) if real is None else real
        features = self._schema.features
        self._low, self._high = np.array([(feature.low, feature.high) for feature in features]).T
        self._discrete = np.array([feature.discrete for feature in features])
        self._ordered = np.array([not feature.values for feature in features])

    def run(self, rounds: int | None) -> Iterator[Tried]:
        for start in range(0, len(self._real), self.probe.batch):
            yield self.probe(self._real[start : start + self.probe.batch])
        for number in islice(count(), rounds):
            size = max(4, min(_FIRST_ROUND << min(number, 20), _LARGEST_ROUND) // self.probe.cost)
            yield (drawn := self.probe(self._draw(size)))
            walkers = max(1, size // (2 * _MOVES))
            starts = [self._best(drawn, walkers)]
            for tried in self._bisect(drawn, max(1, size // 8)):
                yield tried
                starts[1:] = [self._best(tried, walkers)]
            yield from self._descend(self.probe(np.concatenate(starts)))

    def _draw(self, size: int) -> Rows:
        """Draw uniform rows, corners and real rows, whole or mixed feature by feature."""
        rows = sampling.uniform(self._schema, size, self._rng)
        others = [sampling.corners(self._schema, size, self._rng)]
        if len(self._real):
            others.append(self._real[self._rng.integers(len(self._real), size=size)])
        for other in others:
            share = self._rng.choice([0.0, 0.0, 0.5, 0.9, 1.0], (size, 1))
            rows = np.where(self._rng.random(rows.shape) < share, other, rows)
        return rows

    def _bisect(self, drawn: Tried, size: int) -> Iterator[Tried]:
        """Close in on the boundary between individuals who are decided differently."""
        somebody = np.flatnonzero(~np.isnan(drawn.side))
        if isinstance(self.probe.model.rule, Tolerance) or not len(somebody):
            return
        side = drawn.side[self._rng.choice(somebody)]
        alike = drawn.side[somebody] == side
        if alike.all():
            return
        here = drawn.rows[self._rng.choice(somebody[alike], size)]
        there = drawn.rows[self._rng.choice(somebody[~alike], size)]
        for _ in range(_HALVINGS):
            yield (middle := self.probe(self._between(here, there)))
            same = (middle.side == side)[:, None]
            here, there = np.where(same, middle.rows, here), np.where(same, there, middle.rows)

    def _between(self, here: Rows, there: Rows) -> Rows:
        middle = self._snap((here + there) / 2)
        either = np.where(self._rng.random(here.shape) < 0.5, here, there)
        return np.where(self._ordered & ~np.isnan(middle), middle, either)

    def _descend(self, current: Tried) -> Iterator[Tried]:
        """Move each individual to the best of some nearby ones, again and again."""
        rows, distance = current.rows, current.distance
        for _ in range(_STEPS):
            moves = self._coordinate_moves(rows)
            yield (tried := self.probe(moves.reshape(-1, rows.shape[1])))
            distances = tried.distance.reshape(len(rows), -1)
            best: Indices = distances.argmin(axis=1)
            better = distances.min(axis=1) <= distance  # a level move crosses a plateau
            rows = np.where(better[:, None], moves[np.arange(len(rows)), best], rows)
            distance = np.minimum(distance, distances.min(axis=1))

    def _coordinate_moves(self, rows: Rows) -> Rows:
        """Return (rows, moves, features), each with about two features nudged or drawn anew."""
        shape = (len(rows), _MOVES, rows.shape[1])
        fresh = sampling.uniform(self._schema, len(rows) * _MOVES, self._rng).reshape(shape)
        reach = (self._high - self._low) * 4.0 ** -self._rng.integers(0, 8, shape)
        reach = np.where(self._discrete, np.ceil(reach), reach)
        nudged = self._snap(rows[:, None] + reach * self._rng.choice([-1, 1], shape))
        anew = np.isnan(nudged) | (self._rng.random(shape) < 0.5)
        keys = self._rng.random(shape)
        moved = (keys < 1 / shape[2]) | (keys == keys.max(axis=2, keepdims=True))
        return np.where(moved, np.where(anew, fresh, nudged), rows[:, None])

    def _snap(self, rows: Rows) -> Rows:
        """Bring rows into the domain, rounding up or down at random."""
        whole = np.floor(rows) + (self._rng.random(rows.shape) < rows % 1)
        return np.clip(np.where(self._discrete, whole, rows), self._low, self._high)

    @staticmethod
    def _best(tried: Tried, size: int) -> Rows:
        return tried.rows[np.argsort(tried.distance, kind="stable")[:size]]
