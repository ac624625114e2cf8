"""A population fitted to a table: a mixture of measures, each a product over features.

Within one of them, features are independent. Mixing several captures how features go together.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from butfor._core.runtime.budget import Budget
from butfor._core.space.boxes import after
from butfor._core.space.measure import Marginal, Measure
from butfor._core.space.schema import Feature, Floats, Indices, Rows, Schema

_MOST_COMPONENTS = 12
_ROWS_FOR_A_COMPONENT = 100
_MOST_CELLS = 200_000  # rows times features that are fitted; the rest are left out at random
_BINS = 16
_STEPS = 60
_PRIOR_ROWS = 1.0  # each component also holds this much of the whole table's histogram


@dataclass(frozen=True, eq=False)
class Mixture:
    """Components whose histograms of a feature all have the same bins."""

    weights: Floats  # they add up to 1
    components: tuple[Measure, ...]

    def draw(self, count: int, rng: np.random.Generator) -> Rows:
        chosen = rng.choice(len(self.weights), count, p=self.weights)
        columns = []
        for marginal, ladder in zip(self.components[0].marginals, self._ladders, strict=True):
            starts, widths = marginal.starts, marginal.ends - marginal.starts
            rungs = np.searchsorted(ladder[:-1], chosen + rng.random(count), side="right")
            bins = rungs % (len(starts) + 1)
            codes = np.append(starts, np.nan)[bins] + np.append(widths, 0)[bins] * rng.random(count)
            codes = np.floor(codes) if marginal.feature.discrete else codes
            lasts = np.append(-after(marginal.feature, -marginal.ends), np.nan)
            columns.append(np.minimum(codes, lasts[bins]))
        return np.column_stack(columns)

    @cached_property
    def _ladders(self) -> list[Floats]:
        """For each feature, running totals of the bins' shares, from k to k + 1 for component k."""
        ladders = []
        for marginals in zip(*(component.marginals for component in self.components), strict=True):
            totals = np.array([[*own.shares, own.missing] for own in marginals]).cumsum(axis=1)
            ladders.append((totals / totals[:, -1:] + np.arange(len(totals))[:, None]).ravel())
        return ladders


def fit_mixture(schema: Schema, rows: Rows, budget: Budget, seed: int) -> Mixture:
    """Fit by expectation and maximization, on histograms. Out of time, the fit is only rougher."""
    from scipy import sparse  # slow to import

    rng = np.random.default_rng(seed)
    rows = rows[rng.permutation(len(rows))[: max(1000, _MOST_CELLS // rows.shape[1])]]
    starts = [_bin_starts(f, codes) for f, codes in zip(schema.features, rows.T, strict=True)]
    offsets = np.cumsum([0, *(len(own) + 1 for own in starts)])
    bins = np.column_stack([bin_of(own, codes) for own, codes in zip(starts, rows.T, strict=True)])
    layout = (bins + offsets[:-1]).ravel(), np.arange(0, bins.size + 1, rows.shape[1])
    table = sparse.csr_array((np.ones(bins.size), *layout), shape=(len(rows), offsets[-1]))
    prior = _PRIOR_ROWS * table.mean(axis=0)[:, None]
    count = int(np.clip(len(rows) // _ROWS_FOR_A_COMPONENT, 1, _MOST_COMPONENTS))
    # Each row starts nearest to the few rows, drawn at random, with which it shares most values.
    likeness = table @ table[rng.choice(len(rows), count, replace=False)].T.toarray()
    for _ in range(_STEPS):
        belonging = np.exp(likeness - likeness.max(axis=1, keepdims=True))
        belonging /= belonging.sum(axis=1, keepdims=True)
        sizes = belonging.sum(axis=0)
        shares = (table.T @ belonging + prior) / (sizes + _PRIOR_ROWS)  # (bins, components)
        if budget.spent:
            break
        likeness = table @ np.log(shares + 1e-300) + np.log(sizes + 1e-300)
    kept = np.argsort(-sizes)[: max(1, int((sizes >= 1).sum()))]

    def measure(own: Floats) -> Measure:
        parts = zip(schema.features, starts, np.split(own, offsets[1:-1]), strict=True)
        return Measure(tuple(Marginal(f, at, part[:-1], float(part[-1])) for f, at, part in parts))

    return Mixture(sizes[kept] / sizes[kept].sum(), tuple(measure(shares[:, k]) for k in kept))


def bin_of(starts: Floats, codes: Floats) -> Indices:
    """Return each code's bin, given where each starts. A missing value has one after the last."""
    return np.where(np.isnan(codes), len(starts), np.searchsorted(starts, codes, side="right") - 1)


def _bin_starts(feature: Feature, codes: Floats) -> Floats:
    """Give a common value, such as no capital gain, its own bin, and cut the rest at quantiles."""
    if feature.values:
        return np.arange(float(len(feature.values)))
    values, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
    common = (counts * 2 * _BINS >= len(codes)) & (counts > 1)
    common |= feature.discrete and len(values) <= 2 * _BINS
    rest = values[~common].repeat(counts[~common])
    cuts = [values[common], after(feature, values[common]), after(feature, rest[-1:])]
    cuts.append(rest[:: max(1, len(rest) // _BINS)])
    starts = np.unique(np.concatenate([[feature.low], *cuts]))
    return starts[starts <= feature.high]
