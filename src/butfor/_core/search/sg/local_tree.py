"""The path that SG borrows from a decision tree fitted to samples labelled by the model."""

from dataclasses import dataclass, replace

import numpy as np

from butfor._core.space import sampling
from butfor._core.space.schema import Feature, Floats, Indices, Mask, Rows, Schema

_POOL = 1_024  # values of each feature, from which samples are drawn


@dataclass(frozen=True)
class Predicate:
    """`feature == value` for a category, else `feature <= value`; or the opposite of that.

    A missing value is taken as infinity.
    """

    feature: int
    value: float
    equality: bool
    holds: bool
    confidence: float  # the share of the node's samples that follow this branch

    @property
    def key(self) -> tuple[int, float, bool]:
        return self.feature, self.value, self.holds

    def negated(self) -> "Predicate":
        return replace(self, holds=not self.holds, confidence=1 - self.confidence)

    def accepts(self, values: Floats) -> Mask:
        values = np.where(np.isnan(values), np.inf, values)
        return np.asarray(
            (values == self.value if self.equality else values <= self.value) == self.holds
        )


class Sampler:
    """Samples as LIME does for tables: each feature by itself, as often as the data has it.

    A number's quartile is drawn first, then a normal value within it. Without data, it is uniform.
    """

    def __init__(self, schema: Schema, real: Rows, rng: np.random.Generator) -> None:
        self._schema = schema
        pools = sampling.uniform(schema, _POOL, rng).T
        if len(real):
            pools = np.array(
                [_pool(*column, rng) for column in zip(schema.features, real.T, strict=True)]
            )
        self._pools = np.ascontiguousarray(pools).ravel()
        self._starts = np.arange(len(pools)) * _POOL

    def draw(self, count: int, rng: np.random.Generator) -> Indices:
        """Return samples as places in the pools, with shape (count, features)."""
        places = rng.integers(_POOL, size=(count, len(self._starts)), dtype=np.uint16)
        return np.asarray(places + self._starts)

    def rows(self, places: Indices) -> Rows:
        return self._pools.take(places)

    def path(
        self, row: Floats, outcome: int, places: Indices, outcomes: Indices
    ) -> list[Predicate]:
        """Return the path of `row` through an unpruned CART tree, fitted to it and the samples.

        A split depends only on its own node, so only the branch that `row` takes is grown.
        """
        pools = np.column_stack([self._pools.reshape(-1, _POOL), row])
        values, ranks, feature_of = _ranked(np.where(np.isnan(pools), np.inf, pools))
        nodes = np.vstack([ranks[:, -1], ranks[:, :-1].ravel().take(places)])
        labels = np.unique(np.append(outcome, outcomes), return_inverse=True)[1]
        is_category = np.array([bool(feature.values) for feature in self._schema.features])
        path = []
        while split := _best_split(nodes, labels, feature_of, is_category):
            rank, following = split
            feature = int(feature_of[rank])
            equality = bool(is_category[feature])
            sides = nodes[:, feature] == rank if equality else nodes[:, feature] <= rank
            stay = sides == sides[0]
            value = values[rank]
            if not equality and np.isfinite(values[following]):
                value = value / 2 + values[following] / 2
                value = np.floor(value) if self._schema.features[feature].discrete else value
            path.append(
                Predicate(feature, float(value), equality, bool(sides[0]), float(stay.mean()))
            )
            nodes, labels = nodes.compress(stay, axis=0), labels[stay]
        return path


def _pool(feature: Feature, column: Floats, rng: np.random.Generator) -> Floats:
    drawn = rng.choice(column, _POOL)
    known = column[~np.isnan(column)]
    if feature.values or not len(known):
        return drawn
    cuts = np.unique(np.quantile(known, [0.25, 0.5, 0.75]))
    quartiles, drawn_in = np.searchsorted(cuts, known), np.searchsorted(cuts, drawn)
    for quartile in np.unique(quartiles):
        members, chosen = known[quartiles == quartile], (drawn_in == quartile) & ~np.isnan(drawn)
        normal = rng.normal(members.mean(), members.std(), chosen.sum())
        drawn[chosen] = np.clip(normal, members.min(), members.max())
    return np.round(drawn) if feature.discrete else drawn


def _ranked(pools: Floats) -> tuple[Floats, Indices, Indices]:
    """Number the distinct values of all features in one series, rising within each feature.

    Returns the value of each rank, the rank of each entry of `pools`, and the feature of each rank.
    """
    order = pools.argsort(axis=1)
    rising = np.take_along_axis(pools, order, axis=1)
    first = np.ones(pools.shape, dtype=bool)
    first[:, 1:] = rising[:, 1:] != rising[:, :-1]
    ranks = np.empty(pools.shape, dtype=np.intp)
    np.put_along_axis(ranks, order, first.cumsum().reshape(pools.shape) - 1, axis=1)
    return rising[first], ranks, np.nonzero(first)[0]


def _best_split(
    nodes: Indices, labels: Indices, feature_of: Indices, is_category: Mask
) -> tuple[int, int] | None:
    """Return the rank to split at by Gini impurity, and the next rank that the node holds.

    `nodes` is (samples, features) of ranks. There is no split of a pure node, or of equal samples.
    """
    totals = np.bincount(labels)
    if totals.max() == len(labels):
        return None
    keys = nodes + (labels * len(feature_of))[:, None]
    counts = np.bincount(keys.ravel(), minlength=len(totals) * len(feature_of))
    counts = counts.reshape(len(totals), -1)
    held = np.flatnonzero(counts.any(axis=0))
    counts, features = counts[:, held], feature_of[held]
    # Each feature counts every sample once, so a running sum starts anew at multiples of `totals`.
    below = counts.cumsum(axis=1) - totals[:, None] * features
    left = np.where(is_category[features], counts, below)
    right = totals[:, None] - left
    if not (possible := right.any(axis=0)).any():
        return None
    purity = (left**2).sum(axis=0) / left.sum(axis=0)
    purity += (right**2).sum(axis=0) / np.maximum(right.sum(axis=0), 1)
    best = int(np.where(possible, purity, -1).argmax())
    return int(held[best]), int(held[min(best + 1, len(held) - 1)])
