"""How sure a share is, a ratio of two shares, or a difference among several."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.stats import binomtest, chi2_contingency

Count = tuple[int, int]  # how many, out of how many

_ERROR = 0.05
_LEAST_EXPECTED = 5  # below this in any cell, the chi-square test is not to be trusted


def share_interval(count: Count, error: float = _ERROR) -> tuple[float, float]:
    """Return Wilson's interval, which stays sensible for few people, and at 0% and 100%."""
    some, total = count
    low, high = binomtest(some, total, some / total).proportion_ci(1 - error, "wilson")
    return float(low), float(high)


def ratio_interval(low: Count, high: Count, groups: int = 2) -> tuple[float, float]:
    """Return a 95% interval for the ratio of two shares, which are the extremes of `groups`.

    It recovers each share's variance from its Wilson limits (Donner and Zou's MOVER). Picking the
    extremes exaggerates a gap, so the error is divided among all the pairs that could be picked.
    """
    error = _ERROR / math.comb(groups, 2)
    p, q = low[0] / low[1], high[0] / high[1]
    p_low, p_high = share_interval(low, error)
    q_low, q_high = share_interval(high, error)

    def limit(p_end: float, q_end: float) -> tuple[float, float]:
        """Solve (p - r q)^2 = (p - p_end)^2 + r^2 (q - q_end)^2 for r."""
        square, constant = q_end * (2 * q - q_end), p_end * (2 * p - p_end)
        far = p * q + math.sqrt(max(0.0, (p * q) ** 2 - square * constant))
        return (constant / far if far and constant > 0 else 0.0, far / square if square else 0.0)

    return limit(p_low, q_high)[0], limit(p_high, q_low)[1]


def p_value(counts: Sequence[Count]) -> float:
    """Return the chance of shares this far apart, were they the same in every group."""
    table = np.array([(some, total - some) for some, total in counts])
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    if not expected.all():
        return 1.0

    def statistic(tables: np.ndarray) -> np.ndarray:
        return np.asarray(((tables - expected) ** 2 / expected).sum(axis=(-2, -1)))

    if expected.min() >= _LEAST_EXPECTED:
        return float(chi2_contingency(table, correction=False).pvalue)
    totals, draws = table.sum(axis=1), max(100, min(20_000, 2_000_000 // len(table)))
    dealt = np.random.default_rng(0).multivariate_hypergeometric(totals, table[:, 0].sum(), draws)
    as_far = statistic(np.stack([dealt, totals - dealt], axis=-1)) >= statistic(table) - 1e-9
    return float((as_far.sum() + 1) / (draws + 1))
