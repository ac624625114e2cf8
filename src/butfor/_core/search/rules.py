"""Finds a few short rules for where witnesses concentrate, in one or more samples at once.

A rule must do well in every sample. With the domain and the table as the two, it then has a high
rate among possible people and also speaks of real ones. Rules only say where to look: their rates
are measured afresh.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from butfor._core.runtime.budget import Budget
from butfor._core.search.estimate import Sample
from butfor._core.space.clauses import Clause
from butfor._core.space.population import bin_of
from butfor._core.space.schema import Feature, Floats, Indices, Mask, Rows
from butfor._core.space.variants import Variants

FEWEST_WITNESSES = 15  # in a sample, for it to say anything

_MOST_RULES, _MOST_CLAUSES, _MOST_LISTED = 3, 4, 4
_KEPT_WITNESSES, _KEPT_OTHERS = 2_000, 8_000  # of a sample; weights make up for the rest
_BINS = 24
# A rule's merit is its witnesses over its people to this power: 0 asks for size, 1 for rate.
_PURITY = 0.8
_PADDING = 0.003  # of a sample, added to the people of each rule
_WORTH_A_STEP, _WORTH_A_CLAUSE = 0.015, 0.06  # gains in the logarithm of merit
_LEAST_LIFT = 1.5  # a rule's rate over that of its whole sample
_LEAST_COVER = 0.04  # its share of the witnesses


@dataclass(frozen=True, eq=False)
class _Binned:
    """One feature of the pooled samples. The last bin is for a missing value."""

    index: int
    feature: Feature
    starts: Floats
    merged: Indices  # the bin that stands for each bin
    bins: Indices  # (people,)

    def clause(self, kept: Mask) -> Clause:
        kept = kept[self.merged]
        places, missing = np.flatnonzero(kept[:-1]), bool(kept[-1])
        if self.feature.values:
            return Clause(self.index, self.feature, members=tuple(places.tolist()), missing=missing)
        edges = np.append(self.starts, np.inf).tolist()
        start, stop = (edges[places[0]], edges[places[-1] + 1]) if len(places) else (0.0, 0.0)
        return Clause(self.index, self.feature, start, stop, missing=missing)

    @cached_property
    def _ranges(self) -> Mask:
        size = len(self.merged)
        first, last = np.triu_indices(size - 1)
        ranges = (first[:, None] <= np.arange(size)) & (np.arange(size) <= last[:, None])
        return np.vstack([ranges, np.eye(size, dtype=bool)[size - self.feature.missing :]])

    def choices(self, counts: Floats) -> Mask:
        """Return the sets of bins worth trying, given (samples, 2, bins) witnesses and people."""
        size = len(self.merged)
        if not self.feature.values:
            return self._ranges
        shares = counts / (counts.sum(axis=2, keepdims=True) + 1e-9)
        own = np.unique(self.merged[: size - 1 + self.feature.missing])
        lift = (shares[:, 0, own].sum(axis=0) + 0.01) / (shares[:, 1, own].sum(axis=0) + 0.01)
        rank = np.full(size, size)
        rank[own[np.argsort(-lift, kind="stable")]] = np.arange(len(own))
        sizes = np.arange(1, len(own))
        return rank < sizes[np.minimum(sizes, len(own) - sizes) <= _MOST_LISTED, None]


def find_rules(
    variants: Variants, samples: Sequence[Sample], budget: Budget, seed: int
) -> list[tuple[Clause, ...]]:
    """Return rules, the best first. Each is judged on the witnesses that those before it miss."""
    samples = [sample for sample in samples if sample.flipped.sum() >= FEWEST_WITNESSES]
    if not samples:
        return []
    rows, flipped, source, weights = _pool(samples, np.random.default_rng(seed))
    features = list(_bin_features(variants, rows, flipped))
    # Which count each person adds to: their sample's witnesses, or its other people.
    group = 2 * source + ~flipped
    rules: list[tuple[Clause, ...]] = []
    whole = _count(group, weights, len(samples))[..., 0]
    while len(rules) < _MOST_RULES:
        chosen = _Grower(group, weights, len(samples)).grow(features, budget)
        inside = _inside(chosen, len(rows))
        witnesses, people = _count(group, weights * inside, len(samples))[..., 0].T
        lifted = witnesses * whole[:, 1] >= _LEAST_LIFT * people * whole[:, 0]
        enough = witnesses >= np.maximum(_LEAST_COVER * whole[:, 0], FEWEST_WITNESSES / 3)
        if not chosen or not (lifted & enough).any():
            break
        in_order = sorted(chosen.items(), key=lambda item: item[0].index)
        rules.append(tuple(own.clause(kept) for own, kept in in_order))
        weights = weights * ~(inside & flipped)
    return rules


def _pool(
    samples: Sequence[Sample], rng: np.random.Generator
) -> tuple[Rows, Mask, Indices, Floats]:
    parts = []
    for number, sample in enumerate(samples):
        for kind, most in ((sample.flipped, _KEPT_WITNESSES), (~sample.flipped, _KEPT_OTHERS)):
            kept = rng.permutation(np.flatnonzero(kind))[:most]
            weights = np.full(len(kept), kind.sum() / max(1, len(kept)))
            parts.append(
                (sample.rows[kept], sample.flipped[kept], np.full(len(kept), number), weights)
            )
    rows, flipped, source, weights = map(np.concatenate, zip(*parts, strict=True))
    return rows, flipped, source, weights


def _bin_features(variants: Variants, rows: Rows, flipped: Mask) -> Iterator[_Binned]:
    for index, feature in enumerate(variants.schema.features):
        unnamable = "`" in feature.name or not feature.name.isprintable()
        if index in variants.protected or unnamable:
            continue
        starts = _bin_starts(feature, rows[flipped, index])
        merged = np.arange(len(starts) + 1)
        if index in variants.links:
            # Values that turn into each other stay together, so a rule holds all of one's variants.
            merged[:-1] = variants.links[index].min(axis=0)
        yield _Binned(index, feature, starts, merged, merged[bin_of(starts, rows[:, index])])


def _bin_starts(feature: Feature, codes: Floats) -> Floats:
    """Cut a number among the witnesses' own values, at numbers that are easy to read."""
    if (feature.size or np.inf) <= 2 * _BINS or feature.values:
        return np.arange(feature.low, feature.high + 1)
    known = np.sort(codes[~np.isnan(codes)])
    cuts = np.append(known[:: max(1, len(known) // _BINS)], known[-1:] + feature.discrete)
    cuts = np.append(cuts, np.linspace(feature.low, feature.high, 11))
    size = max(abs(feature.low), abs(feature.high))
    digits = 2 + max(0, int(np.ceil(np.log10(size / (feature.high - feature.low)) - 0.5)))
    cuts = np.array([float(f"{cut:.{digits}g}") for cut in cuts])
    if feature.discrete:
        cuts = np.append(np.ceil(cuts), feature.low + 1)
    return np.union1d([feature.low], cuts[(feature.low < cuts) & (cuts < feature.high)])


class _Grower:
    """Grows one rule: adds the best clause or improves one, then drops those that add little."""

    def __init__(self, group: Indices, weights: Floats, samples: int) -> None:
        self._group, self._weights, self._samples = group, weights, samples
        self._padding = 20 + _PADDING * _count(group, weights, samples)[:, 1]

    def grow(self, features: list[_Binned], budget: Budget) -> dict[_Binned, Mask]:
        chosen: dict[_Binned, Mask] = {}
        while features and not budget.spent:
            inside = self._members(chosen)
            options = {
                own: self._best(own, self._members(chosen, own) if own in chosen else inside)
                for own in (features if len(chosen) < _MOST_CLAUSES else chosen)
            }
            best = max(options, key=lambda own: options[own][0])
            if options[best][0] < self._merit_of(inside) + _WORTH_A_STEP:
                break
            chosen[best] = options[best][1]
        while chosen:
            without = {own: self._merit_of(self._members(chosen, own)) for own in chosen}
            idlest = max(without, key=without.__getitem__)
            if without[idlest] < self._merit_of(self._members(chosen)) - _WORTH_A_CLAUSE:
                break
            del chosen[idlest]
        return chosen

    def _members(self, chosen: dict[_Binned, Mask], without: _Binned | None = None) -> Indices:
        kept = {own: bins for own, bins in chosen.items() if own is not without}
        return np.flatnonzero(_inside(kept, len(self._group)))

    def _best(self, own: _Binned, inside: Indices) -> tuple[float, Mask]:
        group, weights, size = self._group[inside], self._weights[inside], len(own.merged)
        counts = _count(group, weights, self._samples, own.bins[inside], size)
        if not len(choices := own.choices(counts)):
            return -np.inf, np.ones(size, bool)
        # An open end is easier to read, and of equal choices the widest claims least.
        open_ends = 0 if own.feature.values else choices[:, [0, -2]].sum(axis=1)
        merits = self._merits(counts @ choices.T)
        top = np.argmax(merits + _WORTH_A_STEP * open_ends + 1e-12 * choices.sum(axis=1))
        return float(merits[top]), choices[top]

    def _merit_of(self, inside: Indices) -> float:
        counts = _count(self._group[inside], self._weights[inside], self._samples)
        return float(self._merits(counts)[0])

    def _merits(self, counts: Floats) -> Floats:
        """Score each choice. Some people are added to it, so that a handful proves little."""
        merits = np.log(counts[:, 0] + 0.5) - _PURITY * np.log(counts[:, 1] + self._padding)
        return np.asarray(merits.mean(axis=0))


def _inside(chosen: dict[_Binned, Mask], people: int) -> Mask:
    inside = np.ones(people, bool)
    for own, kept in chosen.items():
        inside &= kept[own.bins]
    return inside


def _count(
    group: Indices, weights: Floats, samples: int, bins: Indices | int = 0, size: int = 1
) -> Floats:
    """Return (samples, 2, bins): the witnesses, and all people."""
    counts = np.bincount(group * size + bins, weights, 2 * samples * size)
    return counts.astype(np.float64).reshape(samples, 2, size).cumsum(axis=1)
