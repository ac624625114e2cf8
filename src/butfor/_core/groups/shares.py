"""How sure a share is, a ratio of two shares, or a difference among several.

`scipy.stats` takes most of a second to import, and a millisecond for each of what may be thousands
of groups. So the usual cases are worked out here, and are tested against it.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri

from butfor._core.results.groups import SMALL_GROUP, Count, Interval, Rated, Share, ratio_of

Pair = tuple[float, float]  # how many, out of how many

_ERROR = 0.05
Z = float(ndtri(1 - _ERROR / 2))
_LEAST_EXPECTED = 5  # below this in any cell, the chi-square test is not to be trusted
_MOST_TABLES = 10_000  # that the exact test lists
_MOST_DEALT = 10**9  # the limit of NumPy's hypergeometric draws


class Counted(NamedTuple):
    """Some of a group's people."""

    some: Count
    of: Count
    worth: float = 1  # of one person as evidence: other than 1 only where weights are no counts

    @property
    def evidence(self) -> Pair:
        return self.some * self.worth, self.of * self.worth

    @property
    def rate(self) -> float:
        return self.some / self.of

    @property
    def share(self) -> Share | None:
        if not self.of:
            return None
        interval = share_interval(self.evidence)
        return Share(share=self.rate, count=self.some, of=self.of, interval=interval)


def share_interval(count: Pair, error: float = _ERROR) -> Interval:
    """Return Wilson's interval, which stays sensible for few people, and at 0% and 100%."""
    some, total = count
    z = float(ndtri(1 - error / 2))
    middle = (some + z**2 / 2) / (total + z**2)
    half = z * math.sqrt(max(0.0, some * (total - some)) / total + z**2 / 4) / (total + z**2)
    return middle - half if some > 0 else 0.0, middle + half if some < total else 1.0


def ratio_interval(low: Pair, high: Pair, groups: int = 2) -> Interval:
    """Return a 95% interval for the ratio of two shares, which are the extremes of `groups`.

    It recovers each share's variance from its Wilson limits (Donner and Zou's MOVER). Picking the
    extremes exaggerates a gap, so the error is divided among all the pairs that could be picked.
    """
    error = _ERROR / math.comb(groups, 2)
    p, q = low[0] / low[1], high[0] / high[1]
    p_low, p_high = share_interval(low, error)
    q_low, q_high = share_interval(high, error)

    def limit(p_end: float, q_end: float) -> Interval:
        """Solve (p - r q)^2 = (p - p_end)^2 + r^2 (q - q_end)^2 for r."""
        square, constant = q_end * (2 * q - q_end), p_end * (2 * p - p_end)
        far = p * q + math.sqrt(max(0.0, (p * q) ** 2 - square * constant))
        return (constant / far if far and constant > 0 else 0.0, far / square if square else 0.0)

    return limit(p_low, q_high)[0], limit(p_high, q_low)[1]


def two_sided(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))


def pooled_z(one: Pair, other: Pair) -> float:
    pooled = (one[0] + other[0]) / (one[1] + other[1])
    variance = pooled * (1 - pooled) * (1 / one[1] + 1 / other[1])
    return (one[0] / one[1] - other[0] / other[1]) / math.sqrt(variance) if variance > 0 else 0.0


@lru_cache(maxsize=2**14)  # small groups have the same counts again and again
def fisher(one: Pair, other: Pair) -> float:
    """Sum the chances of all tables with these margins that are no likelier than this one."""
    (a, b), (c, d) = ((round(some), round(total - some)) for some, total in (one, other))
    if min(a, d) + min(b, c) > _MOST_TABLES:
        from scipy.stats import fisher_exact

        return float(fisher_exact([[a, b], [c, d]]).pvalue)
    # Each table's chance over that of the one before, as a and d grow, and b and c shrink.
    shift = np.arange(-min(a, d), min(b, c), dtype=float)
    steps = np.log((b - shift) * (c - shift) / ((a + shift + 1) * (d + shift + 1)))
    logs = np.append(0, np.cumsum(steps))
    chances = np.exp(logs - logs.max())
    return float(chances[logs <= logs[min(a, d)] + 1e-9].sum() / chances.sum())


def test_for(one: Pair, other: Pair) -> Literal["z", "fisher"]:
    """Choose the exact test if a group is small, or if a cell is, or is expected to be."""
    pooled, fewest = (one[0] + other[0]) / (one[1] + other[1]), min(one[1], other[1])
    cells = one[0], one[1] - one[0], other[0], other[1] - other[0]
    sparse = min(*cells, fewest * min(pooled, 1 - pooled)) < _LEAST_EXPECTED
    return "fisher" if sparse or fewest < SMALL_GROUP else "z"


def significance(one: Pair, other: Pair) -> float:
    return (
        fisher(one, other) if test_for(one, other) == "fisher" else two_sided(pooled_z(one, other))
    )


def against(own: Counted, reference: Counted | None) -> Rated:
    """Return a rate beside the reference's. It is the reference if it is that very object."""
    rate, interval = own.rate, share_interval(own.evidence)
    if reference is None:
        return Rated(approval=rate, interval=interval)
    ratio = ends = None
    if reference.some:
        ratio = ratio_of(own.some, own.of, reference.some, reference.of)
        ends = (1.0, 1.0) if own is reference else ratio_interval(own.evidence, reference.evidence)
    return Rated(
        approval=rate,
        interval=interval,
        ratio=ratio,
        ratio_interval=ends,
        difference=rate - reference.rate,
        p_value=1.0 if own is reference else significance(own.evidence, reference.evidence),
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values for their number."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(1.0, np.maximum.accumulate(scaled))
    return list(adjusted.tolist())


def p_value(counts: Sequence[Pair]) -> float:
    """Return the chance of shares this far apart, were they the same in every group."""
    table = np.array([(round(some), round(total - some)) for some, total in counts])
    table = table[table.any(axis=1)]
    if len(table) < 2 or not table.any(axis=0).all():
        return 1.0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0) / table.sum())

    def statistic(tables: np.ndarray) -> np.ndarray:
        return np.asarray(((tables - expected) ** 2 / expected).sum(axis=(-2, -1)))

    if expected.min() >= _LEAST_EXPECTED or table.sum() >= _MOST_DEALT:
        return float(chdtrc(len(table) - 1, statistic(table)))
    totals, draws = table.sum(axis=1), max(100, min(20_000, 2_000_000 // len(table)))
    dealt = np.random.default_rng(0).multivariate_hypergeometric(totals, table[:, 0].sum(), draws)
    as_far = statistic(np.stack([dealt, totals - dealt], axis=-1)) >= statistic(table) - 1e-9
    return float((as_far.sum() + 1) / (draws + 1))
