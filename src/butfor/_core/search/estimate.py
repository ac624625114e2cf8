"""The rate, estimated from an unbiased sample."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import betaincinv

from butfor._core.graph.model import Model
from butfor._core.graph.witness import Pair, batch_size, decide_relatives, nearest_pair
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.pacing import in_order, paced
from butfor._core.space import sampling
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Rows

Draw = Callable[[int, np.random.Generator], Rows]

_PAIRS_KEPT = 10


@dataclass(frozen=True, eq=False)
class Estimate:
    samples: int = 0  # individuals who met the constraints
    found: int = 0  # those of them with a witness
    pairs: tuple[Pair, ...] = ()  # the first few witnesses

    @property
    def share(self) -> float | None:
        return self.found / self.samples if self.samples else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The exact (Clopper-Pearson) 95% confidence interval."""
        if not self.samples:
            return None
        found, others = self.found, self.samples - self.found
        return (
            float(betaincinv(found, others + 1, 0.025)) if found else 0.0,
            float(betaincinv(found + 1, others, 0.975)) if others else 1.0,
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
) -> Estimate:
    """Check up to `most` individuals from `draw`, which is uniform by default.

    When it stops never depends on what it found, so the share is unbiased.
    """
    draw = draw or partial(sampling.uniform, model.schema)
    jobs = (
        (model, relation, draw, batch.stop - batch.start, (seed, batch.start))
        for batch in paced(most, batch_size(relation), budget, len(relation))
    )
    total = Estimate()
    with budget.ending_on_error():
        for part in in_order(_sample, jobs, workers if model.is_open else None):
            pairs = (*total.pairs, *part.pairs)[:_PAIRS_KEPT]
            total = Estimate(total.samples + part.samples, total.found + part.found, pairs)
    return total


def _sample(
    model: Model, relation: Relation, draw: Draw, count: int, seed: tuple[int, int]
) -> Estimate:
    rows = draw(count, np.random.default_rng(seed))
    if relation.variants.constraints:
        rows = rows[relation.variants.admits(rows)]
    outcomes = decide_relatives(model.decide, relation, rows)
    found = np.flatnonzero(relation.broken(outcomes, model.rule.gap))
    pairs = (
        nearest_pair(relation, rows[index], outcomes[index], model.rule.gap)
        for index in found[:_PAIRS_KEPT]
    )
    return Estimate(len(rows), len(found), tuple(pairs))
