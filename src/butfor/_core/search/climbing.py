"""Seeks the individual whose score moves most, by changing a few features of the best so far."""

import numpy as np

from butfor._core.graph.change import Change, largest_of, spreads, variant_scores
from butfor._core.graph.model import Model
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.pacing import paced
from butfor._core.space import sampling
from butfor._core.space.schema import Rows, Schema
from butfor._core.space.variants import Variants

_CALLS = 300_000
_CALLS_A_ROUND = 4_000
_LEADERS = 64


def climb(model: Model, variants: Variants, starts: Rows, budget: Budget, seed: int) -> Change:
    """Return the largest change found. `starts`, which may be empty, are tried along the way."""
    rng, schema = np.random.default_rng(seed), model.schema
    leaders, scores = starts[:0], np.empty((0, len(variants)))
    families = np.empty(0, np.intp)
    for batch in paced(_CALLS // len(variants), max(4, _CALLS_A_ROUND // len(variants)), budget):
        count = batch.stop - batch.start
        rows = sampling.uniform(schema, count, rng)
        family = np.arange(batch.start, batch.stop)
        rows[::4] = sampling.corners(schema, len(rows[::4]), rng)
        if len(starts):
            rows[1::4] = starts[rng.integers(len(starts), size=len(rows[1::4]))]
        if len(leaders):
            followers = np.flatnonzero(rng.random(count) < 0.75)
            parents = (len(leaders) * rng.random(len(followers)) ** 2).astype(np.intp)
            rows[followers] = _moved(schema, leaders[parents], rows[followers], rng)
            family[followers] = families[parents]
        leaders, families = np.concatenate([leaders, rows]), np.append(families, family)
        scores = np.concatenate([scores, variant_scores(model, variants, rows)])
        # One leader for each family, or the first hill found would crowd out the rest.
        order = np.argsort(-spreads(scores), kind="stable")
        best = order[np.sort(np.unique(families[order], return_index=True)[1])[:_LEADERS]]
        leaders, families, scores = leaders[best], families[best], scores[best]
    return largest_of(variants, leaders, scores)


def _moved(schema: Schema, rows: Rows, targets: Rows, rng: np.random.Generator) -> Rows:
    """Move about two features of each row to their target's, or for a number, part of the way."""
    category = np.array([bool(feature.values) for feature in schema.features])
    whole = np.array([feature.discrete for feature in schema.features])
    between = rows + rng.random(rows.shape) ** 2 * (targets - rows)
    between = np.where(whole, np.rint(between), between)
    between = np.clip(between, np.minimum(rows, targets), np.maximum(rows, targets))
    jumps = category | np.isnan(between) | (rng.random(rows.shape) < 0.3)
    chosen = rng.random(rows.shape) < min(0.5, 2 / rows.shape[1])
    return np.where(chosen, np.where(jumps, targets, between), rows)
