"""Like with like: each group against the reference within strata, by Mantel and Haenszel."""

import math

import numpy as np

from butfor._core.groups.shares import Z, two_sided
from butfor._core.groups.tally import NONE, Codes, Split, summed
from butfor._core.results.groups import Within
from butfor._core.space.schema import Floats, Mask


def within(split: Split, approved: Mask, reference: int) -> list[Within]:
    """Each stratum is a table of a, b (the group: approved, not) and c, d (the reference)."""
    tally = split.tally
    rows = tally["rows"] * split.worth[split.places] * (split.decided & (tally["stratum"] != NONE))
    keys = {"group": split.places, "stratum": tally["stratum"] + 1}
    cells = summed(keys, {"a": rows * approved, "b": rows * ~approved})
    group, stratum, a, b = (cells[name].to_numpy() for name in ("group", "stratum", "a", "b"))
    c, d = (np.bincount(stratum, own * (group == reference))[stratum] for own in (a, b))
    shared = (a + b > 0) & (c + d > 0)
    group, a, b, c, d = (column[shared] for column in (group, a, b, c, d))
    n = a + b + c + d

    def total(terms: Codes) -> Floats:
        return np.bincount(group, terms, len(split)).astype(float)

    r, s, p = a * d / n, b * c / n, (a + d) / n
    # The variance of `a` given the margins. Two people are the least, unless weights are fractions.
    spread = (
        (a + b) * (c + d) * (a + c) * (b + d) / (n**2 * np.maximum(n - 1, np.minimum(1, n / 2)))
    )
    terms = r, s, p * r, p * s + (1 - p) * r, (1 - p) * s, spread, a * (c + d) / n, c * (a + b) / n
    sums = np.column_stack([total(term) for term in terms]).tolist()
    strata, used = total(np.ones(len(n))), total(a + b) / split.worth
    overall = split.counted(approved, split.decided)
    top = overall[reference]
    return [
        _within(sums[place], own.some * top.of - top.some * own.of, int(strata[place]), count)
        for place, (own, count) in enumerate(zip(overall, split.as_counts(used), strict=True))
    ]


def _within(sums: list[float], overall: float, strata: int, rows: float) -> Within:
    r, s, pr, mixed, qs, variance, own, other = sums
    interval = statistic = None
    if r and s:
        error = math.sqrt((pr / r**2 + mixed / (r * s) + qs / s**2) / 2)
        reach = math.exp(min(Z * error, 300))
        interval = r / s / reach, r / s * reach
    if variance:  # r - s is the group's approvals less those expected
        statistic = max(0.0, abs(r - s) - 0.5) ** 2 / variance
    return Within(
        odds_ratio=r / s if s else None,
        interval=interval,
        ratio=own / other if other else None,
        statistic=statistic,
        p_value=None if statistic is None else two_sided(math.sqrt(statistic)),
        strata=strata,
        rows=rows,
        reverses=overall * (r - s) < 0 and not math.isclose(r, s),
    )
