"""The rate, from a random sample or, in a small domain, from everybody."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from butfor._core.graph.model import Model
from butfor._core.graph.witness import Pair, batch_size, nearest_pair, relatives_of
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.pacing import in_order, paced
from butfor._core.space import sampling
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Mask, Rows

Draw = Callable[[int, np.random.Generator], Rows]

_PAIRS_KEPT, _FLIPS_KEPT = 10, 2_000
_NUMBERS_KEPT = 2**20
_QUICK_BATCH = 2**14  # people, for an open model: so few that the last batch wastes little


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Rows
    flipped: Mask


@dataclass(frozen=True, eq=False)
class Estimate:
    samples: int = 0  # individuals who met the constraints
    found: int = 0  # those of them with a witness
    pairs: tuple[Pair, ...] = ()  # the first few witnesses
    enumerated: bool = False  # they are the whole domain, each counted once
    drawn: int = 0  # constraints aside
    kept: tuple[Sample, ...] = ()  # the first of them, for explanations
    flips: tuple[Rows, ...] = ()  # the first with a witness, to ask a black box about again

    @property
    def share(self) -> float | None:
        return self.found / self.samples if self.samples else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The Clopper-Pearson 95% confidence interval."""
        if not self.samples:
            return None
        if self.enumerated:
            return self.found / self.samples, self.found / self.samples
        from scipy.special import betaincinv  # slow to import

        found, others = self.found, self.samples - self.found
        return (
            float(betaincinv(found, others + 1, 0.025)) if found else 0.0,
            float(betaincinv(found + 1, others, 0.975)) if others else 1.0,
        )

    def __add__(self, more: "Estimate") -> "Estimate":
        return Estimate(
            self.samples + more.samples,
            self.found + more.found,
            (*self.pairs, *more.pairs)[:_PAIRS_KEPT],
            drawn=self.drawn + more.drawn,
            kept=self.kept + more.kept,
            flips=self.flips + more.flips * (self.found < _FLIPS_KEPT),
        )


def estimate_rate(
    model: Model,
    relation: Relation,
    budget: Budget,
    *,
    seed: int,
    most: int,
    draw: Draw | None = None,
    workers: Workers | None = None,
    earlier: Estimate | None = None,
    enough: Callable[[Estimate], bool] = lambda estimate: False,
) -> Estimate:
    """Check individuals from `draw`, which is uniform by default, until they are `enough`.

    It adds to an `earlier` sample from the same `draw`, up to `most` in all.
    """
    draw = draw or partial(sampling.uniform_by_column, model.schema)
    total = earlier or Estimate()
    if enough(total):
        return total
    start, largest = total.drawn, _largest_batch(model, relation)
    jobs = (
        (
            model,
            relation,
            draw,
            batch.stop - batch.start,
            (seed, start + batch.start),
            _PAIRS_KEPT - len(total.pairs),
        )
        for batch in paced(most - start, largest, budget, len(relation), model.log.cost)
    )
    with budget.ending_on_error():
        for part in in_order(_sample, jobs, workers if model.is_open else None):
            if enough(total := total + part):
                break
    return total


def enumerate_rate(model: Model, relation: Relation, budget: Budget, *, most: int) -> Estimate:
    """Check everybody, if that takes no more than `most` sets of relatives, and fits the budget.

    Otherwise nothing is counted, since the first part of a list is no fair sample.
    """
    variants, schema, cost = relation.variants, model.schema, model.log.cost
    # Relatives do not depend on one's own protected values, so one set serves all who share it.
    free = [index for index in range(len(schema.features)) if index not in variants.protected]
    count = math.prod(
        (schema.features[i].size or math.inf) + schema.features[i].missing for i in free
    )
    if count > most or not variants.complete:
        return Estimate()
    total, count, own_values = Estimate(), int(count), replace(variants, links={})
    with budget.ending_on_error():
        for batch in paced(count, _largest_batch(model, relation), budget, len(relation), cost):
            if (
                cost.is_known
                and cost.row * (count - batch.start) * len(relation) > budget.remaining
            ):
                break
            rows = sampling.listed(schema, free, np.arange(batch.start, batch.stop))
            people = own_values.admits(own_values.expand(rows)).sum(axis=1)
            part = _check(model, relation, rows[people > 0], _PAIRS_KEPT - len(total.pairs))
            found = int(people[people > 0][part.kept[0].flipped].sum())
            total += replace(part, samples=int(people.sum()), found=found, kept=())
            if batch.stop == count and total.samples:
                return replace(total, enumerated=True)
    return Estimate(pairs=total.pairs)


def flips_again(model: Model, relation: Relation, estimate: Estimate, budget: Budget) -> bool:
    """Tell whether those who had a witness still have one, at a twentieth of the sample's cost.

    Noise that is too rare to show in ordinary rows can still be a large part of what was counted.
    """
    if not estimate.flips:
        return True
    rows = np.concatenate(estimate.flips)[: min(_FLIPS_KEPT, estimate.samples // 20)]
    return all(
        _check(model, relation, rows[batch], 0).found == batch.stop - batch.start
        for batch in paced(len(rows), batch_size(relation), budget, len(relation), model.log.cost)
    )


def _largest_batch(model: Model, relation: Relation) -> int:
    return min(batch_size(relation), _QUICK_BATCH) if model.is_open else batch_size(relation)


def _sample(
    model: Model, relation: Relation, draw: Draw, count: int, seed: tuple[int, int], pairs: int
) -> Estimate:
    rows = draw(count, np.random.default_rng(seed))
    if relation.variants.constraints:
        rows = rows[relation.variants.admits(rows)]
    part = _check(model, relation, rows, pairs)
    early = seed[1] * len(model.schema.features) < _NUMBERS_KEPT
    return replace(part, drawn=count, kept=part.kept if early else ())


def _check(model: Model, relation: Relation, rows: Rows, most_pairs: int) -> Estimate:
    outcomes = relatives_of(model, relation, rows)
    flipped = relation.broken(outcomes, model.rule.gap)
    pairs = (
        nearest_pair(relation, rows[index], outcomes[index], model.rule.gap)
        for index in np.flatnonzero(flipped)[:most_pairs]
    )
    flips = () if model.is_open or not flipped.any() else (rows[flipped][:_FLIPS_KEPT],)
    kept = (Sample(rows, flipped),)
    return Estimate(len(rows), int(flipped.sum()), tuple(pairs), kept=kept, flips=flips)
