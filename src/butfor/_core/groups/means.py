"""Each group's mean score, and its standardized difference from the reference's."""

import math
from dataclasses import dataclass

from scipy.special import stdtr, stdtrit

from butfor._core.groups.tally import Split
from butfor._core.results.groups import Standardized

_ROUNDING = 1e-13  # of the mean square: a variance below this is that of equal scores


@dataclass(frozen=True)
class Mean:
    value: float
    variance: float | None  # of the sample; None for one person
    size: float  # the effective one

    @property
    def deviation(self) -> float | None:
        return None if self.variance is None else math.sqrt(self.variance)


def means(split: Split) -> list[Mean | None]:
    sums = (
        split.sum(split.decided, name).tolist() for name in ("scored", "score", "score_squared")
    )
    return list(map(_mean, *sums, split.worth.tolist()))


def _mean(rows: float, total: float, squared: float, worth: float) -> Mean | None:
    if not rows:
        return None
    size, spread = rows * worth, squared / rows - (total / rows) ** 2
    spread *= spread > _ROUNDING * squared / rows
    return Mean(total / rows, abs(spread) * size / (size - 1) if size > 1.001 else None, size)


def standardized(own: Mean, reference: Mean, deviation: float) -> Standardized:
    """`deviation` is that of all rows. The interval and the test are Welch's."""
    scale, difference = 100 / deviation, own.value - reference.value
    if own is reference:
        return Standardized(smd=0.0, interval=(0.0, 0.0), p_value=1.0)
    if own.variance is None or reference.variance is None or not own.variance + reference.variance:
        return Standardized(smd=scale * difference, interval=None, p_value=None)
    one, other = own.variance / own.size, reference.variance / reference.size
    freedom = (one + other) ** 2 / (one**2 / (own.size - 1) + other**2 / (reference.size - 1))
    error = math.sqrt(one + other)
    reach = float(stdtrit(freedom, 0.975)) * error
    return Standardized(
        smd=scale * difference,
        interval=(scale * (difference - reach), scale * (difference + reach)),
        p_value=float(2 * stdtr(freedom, -abs(difference) / error)),
    )
