"""The shares of a box that surely have no witness, and surely have one, by counting."""

import math

import numpy as np

from butfor._core.certify.counting import share_positive
from butfor._core.certify.curves import Curve
from butfor._core.certify.trees.job import MOST_BINS, TreeJob
from butfor._core.runtime.kernels import step
from butfor._core.space.schema import Floats

# Bins are this many times as fine as the bounds' mean loss, within these limits.
_FINENESS, _FEWEST_BINS = 400, 256
_FIRST, _SECOND, _LEAD = range(3)  # the spare sums
# For each feature of an envelope: its level, its term's next value and greatest, and the chance
# that the term is at most the level. After so many turns, levels rise straight to the top.
_LEVEL, _NEXT, _TOP, _CHANCE = range(4)
_FINE_TURNS = 100


@step
def class_shares(job: TreeJob, variants: int) -> tuple[float, float]:
    """Return the fair and the unfair share, where a lead of more than the error decides."""
    floors, error = job.floors, job.scores.error
    rivals, row = len(floors) - 1, job.spare[_FIRST]
    fair = unfair = loss = 0.0
    for score in range(len(floors)):
        loss += _loss(job, score)
    for winner in range(len(floors)):
        # The variant that most clearly wins, and the one that most clearly loses, with its rival.
        best = worst = worst_rival = 0
        best_lead = worst_lag = -math.inf
        for variant in range(variants):
            least_lead, behind = math.inf, _mean(job, floors[winner, 1, variant])
            for other in range(rivals):
                rival, lead = other + (other >= winner), job.leads[variant * rivals + other]
                _join(job, floors[winner, 0, variant], floors[rival, 1, variant], -error, lead)
                least_lead = min(least_lead, _mean(job, lead))
                lag = _mean(job, floors[rival, 0, variant]) + behind
                if lag > worst_lag:
                    worst, worst_rival, worst_lag = variant, rival, lag
            if least_lead > best_lead:
                best, best_lead = variant, least_lead
        _envelope(job, job.leads, 0, variants * rivals, row)
        always = _count(job, row, loss)
        if always == 1:
            return 1.0, 0.0
        fair += always
        # With two classes, one winning here and losing there is the other's doing the reverse.
        if best_lead + worst_lag > 0 and (rivals > 1 or winner == 1):
            _envelope(job, job.leads, best * rivals, (best + 1) * rivals, row)
            wins = _count(job, row, loss)
            _join(job, floors[worst_rival, 0, worst], floors[winner, 1, worst], -error, row)
            loses = _count(job, row, loss)
            unfair = max(unfair, 1.0 if min(wins, loses) == 1 else wins + loses - 1 - 1e-12)
    return min(fair, 1 - 1e-12), unfair


@step
def tolerance_shares(job: TreeJob, variants: int) -> tuple[float, float]:
    """Return the shares whose change is surely within the tolerance, and surely past it.

    Score 0 is the one that `set_floors` makes relative, and score 1 is the score itself.
    """
    floors, scores, row, other = job.floors, job.scores, job.spare[_FIRST], job.spare[_SECOND]
    error, unit, loss = scores.error, scores.unit, _loss(job, 0)
    low = high = math.inf
    for variant in range(variants):
        low = min(low, _least(job, floors[1, 0, variant]))
        high = min(high, _least(job, floors[1, 1, variant]))
    low, high = (low - error) * unit, (error - high) * unit
    safe, sure = _distances_for_gap(scores.curve, scores.curve_error, low, high, scores.gap)
    if safe == math.inf:
        return 1.0, 0.0
    _envelope(job, floors[0, 0], 0, variants, row)
    _envelope(job, floors[0, 1], 0, variants, other)
    _join(job, row, other, safe / unit - 2 * error, row)
    fair = _count(job, row, loss)
    if fair == 1 or sure == math.inf:
        return fair, 0.0
    top = _extreme(job, floors[0, 0], 0, variants, 1.0)
    bottom = _extreme(job, floors[0, 1], 0, variants, 1.0)
    _join(job, floors[0, 0, top], floors[0, 1, bottom], -2 * error - sure / unit, row)
    return fair, _count(job, row, loss)


@step
def _distances_for_gap(
    curve: int, curve_error: float, low: float, high: float, gap: float
) -> tuple[float, float]:
    """Return how far apart two scores from `low` to `high` must be to differ by `gap` on the curve.

    Under the first distance they never do, and over the second they always do. The distance that
    a gap takes is convex in where the gap starts: greatest at an end, least where it is steepest.
    """
    if curve == Curve.NONE:
        return gap * (1 - 1e-14), gap * (1 + 1e-14)
    sigmoid = curve == Curve.SIGMOID
    bottom, top = np.exp(low), np.exp(high)
    if sigmoid:
        bottom, top = 1 / (1 + np.exp(-low)), 1 / (1 + np.exp(-high))
    error = (2 * curve_error + 1e-14) * max(top, 1.0)
    narrow, wide = gap - error, gap + error
    if top - bottom <= narrow:
        return math.inf, math.inf
    steepest = max(bottom, min(top - narrow, (1 - narrow) / 2 if sigmoid else top))
    safe = _distance(sigmoid, steepest, steepest + narrow) if narrow > 0 else -1.0
    if top - bottom <= wide:
        return safe, math.inf
    return safe, max(_distance(sigmoid, bottom, bottom + wide), _distance(sigmoid, top - wide, top))


@step
def _distance(sigmoid: bool, first: float, second: float) -> float:
    if first <= 0 or (sigmoid and second >= 1):
        return math.inf
    return math.log(second / first * ((1 - first) / (1 - second) if sigmoid else 1.0))


@step
def _constant(job: TreeJob) -> int:
    """Return the place of a sum's constant, after the slices of the last feature."""
    return int(job.terms.starts[len(job.axes.loose) - 1])


@step
def _loss(job: TreeJob, score: int) -> float:
    """Return how far apart the two sides of a score are on average, for the first variant."""
    return max(-_mean(job, job.floors[score, 0, 0]) - _mean(job, job.floors[score, 1, 0]), 0.0)


@step
def _least(job: TreeJob, row: Floats) -> float:
    total = float(row[_constant(job)])
    for feature in range(len(job.axes.loose) - 1):
        total += _range(job, row, feature)[0]
    return total


@step
def _range(job: TreeJob, row: Floats, feature: int) -> tuple[float, float]:
    low = high = row[job.terms.starts[feature]]
    for place in range(job.terms.starts[feature], job.terms.starts[feature + 1]):
        low, high = min(low, row[place]), max(high, row[place])
    return low, high


@step
def _mean(job: TreeJob, row: Floats) -> float:
    total = float(row[_constant(job)])
    for place in range(_constant(job)):
        total += row[place] * job.terms.chances[place]
    return total


@step
def _extreme(job: TreeJob, rows: Floats, first: int, stop: int, sign: float) -> int:
    """Return which row has the greatest mean, or with a `sign` of -1, the least."""
    chosen, greatest = first, -math.inf
    for other in range(first, stop):
        mean = sign * _mean(job, rows[other])
        if mean > greatest:
            chosen, greatest = other, mean
    return chosen


@step
def _join(job: TreeJob, first: Floats, second: Floats, more: float, total: Floats) -> None:
    for place in range(_constant(job) + 1):
        total[place] = first[place] + second[place]
    total[_constant(job)] += more


@step
def _envelope(job: TreeJob, rows: Floats, first: int, stop: int, envelope: Floats) -> None:
    """Write one sum below rows[first:stop]: the lowest on average, less what others dip under it.

    Another row's lead over that one is a constant and a term for each feature. Give each feature
    a level, so that the levels and the constant add up to at least zero, and keep only what each
    term lacks of its level. That total is below both zero and the lead. It is greatest on average
    if each term is equally likely to lack anything, so the level with the least such chance rises.
    """
    starts, constant, lead = job.terms.starts, _constant(job), job.spare[_LEAD]
    lowest, levels, features = (
        rows[_extreme(job, rows, first, stop, -1.0)],
        job.levels,
        len(job.axes.loose) - 1,
    )
    for place in range(constant + 1):
        envelope[place] = lowest[place]
    for other in range(first, stop):
        for place in range(constant + 1):
            lead[place] = rows[other, place] - lowest[place]
        short = -_least(job, lead)
        if short <= 0:
            continue
        for feature in range(features):
            low, levels[feature, _TOP] = _range(job, lead, feature)
            _set_level(job, lead, feature, low)
        for turn in range(_FINE_TURNS + features):
            chosen = 0
            for feature in range(features):
                chosen = feature if levels[feature, _CHANCE] < levels[chosen, _CHANCE] else chosen
            level = levels[chosen, _LEVEL]
            rise = min(short, levels[chosen, _NEXT if turn < _FINE_TURNS else _TOP] - level)
            _set_level(job, lead, chosen, level + rise)
            short -= rise
            if short == 0:
                break
        envelope[constant] = min(envelope[constant], lowest[constant] - short)
        for feature in range(features):
            for place in range(starts[feature], starts[feature + 1]):
                envelope[place] = min(envelope[place], rows[other, place] - levels[feature, _LEVEL])


@step
def _set_level(job: TreeJob, lead: Floats, feature: int, level: float) -> None:
    own, chance = job.levels[feature], 0.0
    following = own[_TOP]
    for place in range(job.terms.starts[feature], job.terms.starts[feature + 1]):
        chance += job.terms.chances[place] * (lead[place] <= level)
        following = min(following, lead[place] if lead[place] > level else following)
    own[_LEVEL], own[_NEXT], own[_CHANCE] = level, following, chance + (level >= own[_TOP])


@step
def _count(job: TreeJob, row: Floats, loss: float) -> float:
    """Bound the share of the box where a sum is positive. It is 1 only if that is everywhere."""
    bins = int(min(max(_FINENESS * -_least(job, row) / (loss + 1), _FEWEST_BINS), MOST_BINS))
    return share_positive(row[_constant(job)], row, job.terms, len(job.axes.loose) - 1, bins)
