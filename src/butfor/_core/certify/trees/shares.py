"""The shares of a box that surely have no witness, and surely have one, by counting.

A *sum* is a row with a value for each listed cell of the box and then a constant. Feature j has
the places from starts[j] up to starts[j + 1], and the last entry of `starts` is the constant's.
`floors` has shape (scores, 2, variants, places): sums below each score, and below its negative.
"""

import math

import numpy as np

from butfor._core.certify.counting import share_positive
from butfor._core.certify.trees.cells import Sets
from butfor._core.certify.trees.head import Curve
from butfor._core.certify.trees.inner import allocating, inner
from butfor._core.space.schema import Floats

# Bins are this many times as fine as the bounds' mean loss, within these limits.
_FINENESS, _FEWEST_BINS, _MOST_BINS = 100, 128, 2048


@allocating
def class_shares(
    floors: Floats, shares: Floats, starts: Sets, error: float, loss: float
) -> tuple[float, float]:
    """Return the fair and the unfair share, where a lead of more than `error` decides."""
    classes, _, variants, places = floors.shape
    leads = np.empty((variants * (classes - 1), places))
    means = np.empty((classes, 2, variants))
    for score in range(classes):
        for side in range(2):
            for variant in range(variants):
                means[score, side, variant] = _mean(floors[score, side, variant], shares)
    fair = unfair = 0.0
    for winner in range(classes):
        # The variant that most clearly wins, and the one that most clearly loses, with its rival.
        best = worst = worst_rival = 0
        best_lead = worst_lag = -np.inf
        for variant in range(variants):
            lead = np.inf
            for other in range(classes - 1):
                rival = other + (other >= winner)
                row = leads[variant * (classes - 1) + other]
                _join(floors[winner, 0, variant], floors[rival, 1, variant], -error, row)
                lead = min(lead, means[winner, 0, variant] + means[rival, 1, variant])
                lag = means[rival, 0, variant] + means[winner, 1, variant]
                if lag > worst_lag:
                    worst, worst_rival, worst_lag = variant, rival, lag
            if lead > best_lead:
                best, best_lead = variant, lead
        always = _count(_envelope(leads, shares, starts), shares, starts, loss)
        if always == 1:
            return 1.0, 0.0
        fair += always
        if best_lead + worst_lag > 0 and (classes > 2 or winner == 1):
            own = leads[best * (classes - 1) : (best + 1) * (classes - 1)]
            wins = _count(_envelope(own, shares, starts), shares, starts, loss)
            _join(floors[worst_rival, 0, worst], floors[winner, 1, worst], -error, leads[0])
            unfair = max(unfair, _both(wins, _count(leads[0], shares, starts, loss)))
    return min(fair, 1 - 1e-12), unfair


@allocating
def score_ranges(
    floors: Floats, shares: Floats, starts: Sets, error: float
) -> tuple[Floats, float, float]:
    """Return a sum below minus the variants' spread, and the least and greatest score.

    Score 0 is the one that `plan` makes relative, and score 1 is the score itself.
    """
    closeness = np.empty(floors.shape[3])
    lowest, highest = (
        _envelope(floors[0, 0], shares, starts),
        _envelope(floors[0, 1], shares, starts),
    )
    _join(lowest, highest, -2 * error, closeness)
    low = high = np.inf
    for variant in range(floors.shape[2]):
        low = min(low, least(floors[1, 0, variant], starts))
        high = min(high, least(floors[1, 1, variant], starts))
    return closeness, low - error, error - high


@allocating
def tolerance_shares(
    floors: Floats, closeness: Floats, shares: Floats, starts: Sets, error: float, loss: float,
    safe: float, sure: float,
) -> tuple[float, float]:  # fmt: skip
    """Return the shares in which the variants' spread is under `safe`, and over `sure`."""
    if safe == np.inf:
        return 1.0, 0.0
    row = closeness.copy()
    row[-1] += safe
    fair = _count(row, shares, starts, loss)
    if fair == 1 or sure == np.inf:
        return fair, 0.0
    top = bottom = 0
    for variant in range(floors.shape[2]):
        if _mean(floors[0, 0, variant], shares) > _mean(floors[0, 0, top], shares):
            top = variant
        if _mean(floors[0, 1, variant], shares) > _mean(floors[0, 1, bottom], shares):
            bottom = variant
    _join(floors[0, 0, top], floors[0, 1, bottom], -2 * error - sure, row)
    return fair, _count(row, shares, starts, loss)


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
        return np.inf, np.inf
    steepest = max(bottom, min(top - narrow, (1 - narrow) / 2 if sigmoid else top))
    safe = _distance(sigmoid, steepest, steepest + narrow) if narrow > 0 else -1.0
    if top - bottom <= wide:
        return safe, np.inf
    return safe, max(_distance(sigmoid, bottom, bottom + wide), _distance(sigmoid, top - wide, top))


@inner
def _distance(sigmoid: bool, first: float, second: float) -> float:
    if first <= 0 or (sigmoid and second >= 1):
        return np.inf
    return math.log(second / first * ((1 - first) / (1 - second) if sigmoid else 1.0))


@inner
def least(row: Floats, starts: Sets) -> float:
    total = float(row[-1])
    for feature in range(len(starts) - 1):
        total += _range(row, starts[feature], starts[feature + 1])[0]
    return total


@inner
def _range(row: Floats, start: int, stop: int) -> tuple[float, float]:
    low = high = row[start]
    for place in range(start + 1, stop):
        low, high = min(low, row[place]), max(high, row[place])
    return low, high


@inner
def _mean(row: Floats, shares: Floats) -> float:
    total = float(row[-1])
    for place in range(len(row) - 1):
        total += row[place] * shares[place]
    return total


@inner
def _join(first: Floats, second: Floats, more: float, total: Floats) -> None:
    for place in range(len(total)):
        total[place] = first[place] + second[place]
    total[-1] += more


@inner
def _both(first: float, second: float) -> float:
    """Bound the share in both of two sets. It is 1 only if each is the whole box."""
    return 1.0 if first == 1 and second == 1 else max(0.0, first + second - 1 - 1e-12)


@allocating
def _envelope(rows: Floats, shares: Floats, starts: Sets) -> Floats:
    """Return one sum below all of `rows`: the lowest on average, less what others dip under it.

    Another row's lead over that one is its least lead plus a rise from each feature. A negative
    least lead is shared out among the features, and each keeps only what its rise leaves below
    zero. Their total is then below both zero and the lead.
    """
    lowest, lowest_mean = 0, np.inf
    for other in range(len(rows)):
        mean = _mean(rows[other], shares)
        if mean < lowest_mean:
            lowest, lowest_mean = other, mean
    envelope, lead = rows[lowest].copy(), np.empty(rows.shape[1])
    for other in range(len(rows)):
        for place in range(len(lead)):
            lead[place] = rows[other, place] - rows[lowest, place]
        dip, rises = lead[-1], 0.0
        for feature in range(len(starts) - 1):
            low, high = _range(lead, starts[feature], starts[feature + 1])
            dip, rises = dip + low, rises + high - low
        if dip >= 0:
            continue
        if rises == 0:
            envelope[-1] = min(envelope[-1], rows[lowest, -1] + dip)
            continue
        for feature in range(len(starts) - 1):
            low, high = _range(lead, starts[feature], starts[feature + 1])
            # Rounded away from zero, so that the parts cover the dip and stay whole numbers.
            part = np.floor(dip * (high - low) / rises * (1 + 1e-14))
            for place in range(starts[feature], starts[feature + 1]):
                envelope[place] = min(envelope[place], rows[other, place] - low + part)
    return envelope


@allocating
def _count(row: Floats, shares: Floats, starts: Sets, loss: float) -> float:
    """Bound the share of the box where a sum is positive. It is 1 only if that is everywhere."""
    values, weights = np.empty(len(row)), np.empty(len(row))
    firsts = np.zeros(len(starts), np.int64)
    lowest = highest = row[-1]
    count = 0
    for feature in range(len(starts) - 1):
        low, high = _range(row, starts[feature], starts[feature + 1])
        lowest, highest = lowest + low, highest + high
        for place in range(starts[feature], starts[feature + 1]):
            if place == starts[feature] or row[place] != row[place - 1]:
                values[count], weights[count] = row[place], 0.0
                count += 1
            weights[count - 1] += shares[place]
        firsts[feature + 1] = count
    if highest <= 0:
        return 0.0
    bins = int(min(max(_FINENESS * -lowest / (loss + 1), _FEWEST_BINS), _MOST_BINS))
    return share_positive(row[-1], values[:count], weights[:count], firsts, bins)
