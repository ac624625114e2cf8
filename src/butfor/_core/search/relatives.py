"""Checks individuals against a relaxed or one-way relation, by calling the model alone."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from butfor._core.graph.model import Model
from butfor._core.graph.witness import Pair, simplest_pair
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.pacing import paced
from butfor._core.search.estimate import Estimate
from butfor._core.space import sampling
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Floats, Rows

_BATCH_NUMBERS = 2**21
_PAIRS_KEPT = 10


@dataclass(frozen=True, eq=False)
class Checked:
    rows: int  # from the first: all of them, unless the budget ran out
    found: int
    pairs: tuple[tuple[Pair, int], ...]  # the first few witnesses, each with the index of its row


def calls_for_one(relation: Relation) -> int:
    return len(relation.shifts) * len(relation.variants)


def check_relatives(model: Model, relation: Relation, rows: Rows, budget: Budget) -> Checked:
    """Count the rows whose individual has a witness among the relatives that are tried."""
    parts = paced(len(rows), _batch(relation), budget)
    return _check(model, relation, (rows[part] for part in parts))


def estimate_relatives(
    model: Model, relation: Relation, budget: Budget, *, seed: int, most: int
) -> Estimate:
    """Check up to `most` individuals drawn uniformly."""
    random = np.random.default_rng(seed)
    drawn = (
        sampling.uniform(model.schema, part.stop - part.start, random)
        for part in paced(most, _batch(relation), budget)
    )
    checked = _check(model, relation, (rows[relation.variants.admits(rows)] for rows in drawn))
    return Estimate(checked.rows, checked.found, tuple(pair for pair, _ in checked.pairs))


def _batch(relation: Relation) -> int:
    return max(1, _BATCH_NUMBERS // (calls_for_one(relation) * len(relation.schema.features)))


def _check(model: Model, relation: Relation, batches: Iterable[Rows]) -> Checked:
    done, found, gap = 0, 0, model.rule.gap
    pairs: list[tuple[Pair, int]] = []
    for rows in batches:
        expanded = relation.expand(rows)
        admitted = relation.variants.admits(expanded)
        outcomes = np.full(admitted.shape, np.nan)
        if admitted.any():
            outcomes[admitted] = model.decide(expanded[admitted])
        broken = np.flatnonzero(relation.broken(outcomes, gap))
        pairs += [
            (nearest_pair(relation, rows[index], outcomes[index], gap), done + int(index))
            for index in broken[: _PAIRS_KEPT - len(pairs)]
        ]
        done, found = done + len(rows), found + len(broken)
    return Checked(done, found, tuple(pairs))


def nearest_pair(relation: Relation, row: Floats, outcomes: Floats, gap: float) -> Pair:
    """Choose the witness to show for an individual who has one, from (shifts, variants)."""
    if relation.plain:
        return simplest_pair(relation.variants, row, outcomes[0], gap)
    expanded = relation.expand(row[None])[0]
    sources = np.flatnonzero(relation.sources)
    for source in sources[_apart(expanded[0, sources], row).argsort(kind="stable")]:
        partners = expanded[relation.partners(outcomes[None], int(source), gap)[0]]
        if len(partners):
            a = expanded[0, source]
            return Pair(a, partners[_apart(partners, a).argmin()])
    raise AssertionError("the individual has no witness")


def _apart(rows: Rows, row: Floats) -> Floats:
    """Count the features that differ, plus a fraction for how far."""
    gaps = np.nan_to_num(np.abs(rows - row))
    return np.asarray((gaps > 0).sum(axis=1) + gaps.sum(axis=1) / (gaps.sum() + 1))
