"""The shares of a box that surely have no witness, and surely have one, by counting.

A *sum* is a row with a value for each listed cell of the box, and then a constant. `floors` has
shape (scores, 2, variants, places): sums below each score, and below its negative.
"""

import math
from typing import NamedTuple

import numpy as np

from butfor._core.certify.counting import count_positive
from butfor._core.certify.curves import Curve
from butfor._core.certify.kernels import inner
from butfor._core.certify.trees.cells import Sets
from butfor._core.space.schema import Floats

# Bins are this many times as fine as the bounds' mean loss, within these limits.
_FINENESS, _FEWEST_BINS, MOST_BINS = 400, 256, 4096
SPARE_SUMS = 3
_FIRST, _SECOND, _LEAD = range(SPARE_SUMS)


class Sheet(NamedTuple):
    """How a box's sums are laid out, and room to work on them."""

    starts: Sets  # (features + 1,): each feature's first place, and then the constant's
    shares: Floats  # (places,): each cell's share of its feature
    spare: Floats  # (SPARE_SUMS, places)
    leads: Floats  # (variants * (scores - 1), places)
    counts: Floats  # room for `count_positive`


@inner
def class_shares(
    floors: Floats, variants: int, sheet: Sheet, error: float, loss: float
) -> tuple[float, float]:
    """Return the fair and the unfair share, where a lead of more than `error` decides."""
    rivals, row = len(floors) - 1, sheet.spare[_FIRST]
    fair = unfair = 0.0
    for winner in range(len(floors)):
        # The variant that most clearly wins, and the one that most clearly loses, with its rival.
        best = worst = worst_rival = 0
        best_lead = worst_lag = -math.inf
        for variant in range(variants):
            least_lead, behind = math.inf, _mean(floors[winner, 1, variant], sheet)
            for other in range(rivals):
                rival, lead = other + (other >= winner), sheet.leads[variant * rivals + other]
                _join(floors[winner, 0, variant], floors[rival, 1, variant], -error, sheet, lead)
                least_lead = min(least_lead, _mean(lead, sheet))
                lag = _mean(floors[rival, 0, variant], sheet) + behind
                if lag > worst_lag:
                    worst, worst_rival, worst_lag = variant, rival, lag
            if least_lead > best_lead:
                best, best_lead = variant, least_lead
        _envelope(sheet.leads[: variants * rivals], sheet, row)
        always = _count(row, sheet, loss)
        if always == 1:
            return 1.0, 0.0
        fair += always
        # With two classes, one winning here and losing there is the other's doing the reverse.
        if best_lead + worst_lag > 0 and (rivals > 1 or winner == 1):
            _envelope(sheet.leads[best * rivals : (best + 1) * rivals], sheet, row)
            wins = _count(row, sheet, loss)
            _join(floors[worst_rival, 0, worst], floors[winner, 1, worst], -error, sheet, row)
            loses = _count(row, sheet, loss)
            unfair = max(unfair, 1.0 if min(wins, loses) == 1 else wins + loses - 1 - 1e-12)
    return min(fair, 1 - 1e-12), unfair


@inner
def score_ranges(
    floors: Floats, variants: int, sheet: Sheet, error: float
) -> tuple[float, float, float]:
    """Return bounds on the least score, the greatest, and the spread of anyone's variants.

    Score 0 is the one that `plan` makes relative, and score 1 is the score itself. The first spare
    sum is left below minus the spread.
    """
    closeness, other = sheet.spare[_FIRST], sheet.spare[_SECOND]
    _envelope(floors[0, 0, :variants], sheet, closeness)
    _envelope(floors[0, 1, :variants], sheet, other)
    _join(closeness, other, -2 * error, sheet, closeness)
    low = high = math.inf
    for variant in range(variants):
        low = min(low, _least(floors[1, 0, variant], sheet))
        high = min(high, _least(floors[1, 1, variant], sheet))
    return low - error, error - high, -_least(closeness, sheet)


@inner
def tolerance_shares(
    floors: Floats, variants: int, sheet: Sheet, error: float, loss: float, safe: float, sure: float
) -> tuple[float, float]:
    """After `score_ranges`, return the shares whose spread is under `safe`, and over `sure`."""
    if safe == math.inf:
        return 1.0, 0.0
    row = sheet.spare[_FIRST]
    row[sheet.starts[-1]] += safe
    fair = _count(row, sheet, loss)
    if fair == 1 or sure == math.inf:
        return fair, 0.0
    top = _extreme(floors[0, 0, :variants], sheet, 1.0)
    bottom = _extreme(floors[0, 1, :variants], sheet, 1.0)
    _join(floors[0, 0, top], floors[0, 1, bottom], -2 * error - sure, sheet, row)
    return fair, _count(row, sheet, loss)


@inner
def spreads_for_gap(
    curve: int, curve_error: float, low: float, high: float, gap: float
) -> tuple[float, float]:
    """Return how far apart two scores from `low` to `high` must be to differ by `gap` on the curve.

    Under the first distance they never do, and over the second they always do. The distance that
    a gap takes is convex in where the gap starts: greatest at an end, least where it is steepest.
    """
    if curve == Curve.NONE:
        return gap * (1 - 1e-14), gap * (1 + 1e-14)
    sigmoid = curve == Curve.SIGMOID
    bottom, top = math.exp(low), math.exp(high)
    if sigmoid:
        bottom, top = 1 / (1 + math.exp(-low)), 1 / (1 + math.exp(-high))
    blur = (2 * curve_error + 1e-14) * top + 1e-30
    narrow, wide = gap - blur, gap + blur
    if top - bottom <= narrow:
        return math.inf, math.inf
    steepest = max(bottom, min(top - narrow, (1 - narrow) / 2 if sigmoid else top))
    safe = _distance(sigmoid, steepest, steepest + narrow) if narrow > 0 else -1.0
    if top - bottom <= wide:
        return safe, math.inf
    return safe, max(_distance(sigmoid, bottom, bottom + wide), _distance(sigmoid, top - wide, top))


@inner
def _distance(sigmoid: bool, first: float, second: float) -> float:
    if first <= 0 or (sigmoid and second >= 1):
        return math.inf
    return math.log(second / first * ((1 - first) / (1 - second) if sigmoid else 1.0))


@inner
def _least(row: Floats, sheet: Sheet) -> float:
    total = float(row[sheet.starts[-1]])
    for feature in range(len(sheet.starts) - 1):
        total += _range(row, sheet, feature)[0]
    return total


@inner
def _range(row: Floats, sheet: Sheet, feature: int) -> tuple[float, float]:
    low = high = row[sheet.starts[feature]]
    for value in row[sheet.starts[feature] : sheet.starts[feature + 1]]:
        low, high = min(low, value), max(high, value)
    return low, high


@inner
def _mean(row: Floats, sheet: Sheet) -> float:
    total = float(row[sheet.starts[-1]])
    for place in range(sheet.starts[-1]):
        total += row[place] * sheet.shares[place]
    return total


@inner
def _extreme(rows: Floats, sheet: Sheet, sign: float) -> int:
    """Return which row has the greatest mean, or with a `sign` of -1, the least."""
    chosen, greatest = 0, -math.inf
    for other in range(len(rows)):
        mean = sign * _mean(rows[other], sheet)
        if mean > greatest:
            chosen, greatest = other, mean
    return chosen


@inner
def _join(first: Floats, second: Floats, more: float, sheet: Sheet, total: Floats) -> None:
    for place in range(sheet.starts[-1] + 1):
        total[place] = first[place] + second[place]
    total[sheet.starts[-1]] += more


@inner
def _envelope(rows: Floats, sheet: Sheet, envelope: Floats) -> None:
    """Write one sum below all of `rows`: the lowest on average, less what others dip under it.

    Another row's lead over that one is its least lead plus a rise from each feature. A negative
    least lead is shared out among the features, and each keeps only what its rise leaves below
    zero. Their total is then below both zero and the lead.
    """
    starts, constant, lead = sheet.starts, sheet.starts[-1], sheet.spare[_LEAD]
    lowest = rows[_extreme(rows, sheet, -1.0)]
    for place in range(constant + 1):
        envelope[place] = lowest[place]
    for other in range(len(rows)):
        for place in range(constant + 1):
            lead[place] = rows[other, place] - lowest[place]
        dip, rises = lead[constant], 0.0
        for feature in range(len(starts) - 1):
            low, high = _range(lead, sheet, feature)
            dip, rises = dip + low, rises + high - low
        if dip >= 0:
            continue
        if rises == 0:
            envelope[constant] = min(envelope[constant], lowest[constant] + dip)
            continue
        for feature in range(len(starts) - 1):
            low, high = _range(lead, sheet, feature)
            # Rounded away from zero, so that the parts cover the dip and stay whole numbers.
            part = np.floor(dip * (high - low) / rises * (1 + 1e-14))
            for place in range(starts[feature], starts[feature + 1]):
                envelope[place] = min(envelope[place], rows[other, place] - low + part)


@inner
def _count(row: Floats, sheet: Sheet, loss: float) -> float:
    """Bound the share of the box where a sum is positive. It is 1 only if that is everywhere."""
    bins = int(min(max(_FINENESS * -_least(row, sheet) / (loss + 1), _FEWEST_BINS), MOST_BINS))
    constant = row[sheet.starts[-1]]
    return count_positive(constant, row, sheet.shares, sheet.starts, bins, sheet.counts)
