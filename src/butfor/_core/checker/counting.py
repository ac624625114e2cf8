"""Finer ways than those of `tables` to meet and count tables of many slices, from format 2 on."""

from butfor._core.checker.tables import ROUNDING, SHARE_ERROR, Slices, combine, lowest, shift
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import WIDTH, at, filled, larger
from butfor._core.space.schema import Floats

# These are part of the format.
MOST_BINS = 2048
_TURNS = 100

_BLOCK = 2 * WIDTH
ROOM = 2 * (MOST_BINS + 2 * _BLOCK)  # of a histogram, which starts in the middle, after zeros
_LEVEL, _NEXT, _CHANCE = range(3)


@step
def meet_evenly(table: Floats, other: Floats, spare: Floats, slices: Slices) -> None:
    """Lower `table` until it is nowhere above `other` either.

    For any levels s, the sum over features of min(table, other - s) is at most `table`, and at
    most `other` less the sum of s. It is greatest on average if each feature is equally likely to
    be lowered. So the level with the least such chance is raised, until they add up to 0.
    """
    combine(spare, 0.0, other, 1.0, slices)
    combine(spare, 1.0, table, -1.0, slices)
    short, levels, features = -lowest(spare, slices), slices.levels, len(slices.low)
    for feature in range(features):
        _set_level(spare, slices, feature, slices.low[feature])
    for turn in range(_TURNS + features):
        chosen = 0
        for feature in range(features):
            chosen = feature if levels[feature, _CHANCE] < levels[chosen, _CHANCE] else chosen
        if short <= 0 or levels[chosen, _CHANCE] > 1.5:
            break
        level, goal = levels[chosen, _LEVEL], levels[chosen, _NEXT]
        goal = min(level + short, goal if turn < _TURNS else slices.high[chosen])
        short = 0.0 if goal == level + short else short - (goal - level)
        _set_level(spare, slices, chosen, goal)
    total = size = 0.0
    for feature in range(features):
        level = levels[feature, _LEVEL]
        total += level
        for part in range(slices.starts[feature], slices.starts[feature + 1]):
            size += abs(table[part]) + abs(other[part])
            table[part] = min(table[part], other[part] - level)
    shift(table, slices, min(total, 0.0) - ROUNDING * size)


@step
def _set_level(lead: Floats, slices: Slices, feature: int, level: float) -> None:
    """Note the lead's next value, and its chance of being lower: 2 if the level is at the top."""
    following, chance = slices.high[feature], 0.0
    near = level + 1e-9 * (following - slices.low[feature])
    for part in range(slices.starts[feature], slices.starts[feature + 1]):
        chance += slices.shares[part] * (lead[part] <= near)
        following = min(following, lead[part] if lead[part] > near else following)
    own = slices.levels[feature]
    own[_LEVEL], own[_NEXT] = level, following
    own[_CHANCE] = chance if near < slices.high[feature] else 2.0


@step
def count_finely(table: Floats, slices: Slices, count: int) -> float:
    """Return what `share_positive` does, sooner: slices that add as many bins are taken at once."""
    lack = -lowest(table, slices)
    if not lack > 0:
        return 1.0 if lack < 0 else 0.0
    per_bin, to_come = count / max(lack, 1e-250), 0
    for feature in range(len(slices.low)):
        to_come += int(min((slices.high[feature] - slices.low[feature]) * per_bin, count + 1.0))
    if to_come <= count:
        return 0.0
    # Bin i holds the chance that the features so far add at most i bins. Past `used` it is 1.
    before, after, zero, used = slices.histograms[0], slices.histograms[1], ROOM // 2, 0
    binned, steps = slices.binned, slices.steps
    for feature in range(len(slices.low)):
        low, distinct = slices.low[feature], 0
        most = int(min((slices.high[feature] - low) * per_bin, count + 1.0))
        to_come -= most
        if most == 0:
            continue
        for part in range(slices.starts[feature], slices.starts[feature + 1]):
            steps[distinct] = added = int(min((table[part] - low) * per_bin, count + 1.0))
            distinct += (binned[added] == 0) & (slices.shares[part] > 0)
            binned[added] += slices.shares[part]
        reached = min(used + most, count + 1)
        for place in range(zero + used, zero + reached + _BLOCK, WIDTH):
            before[at(place)] = filled(1.0)
        # The features to come ask about no earlier bin.
        for place in range(zero + max(count - to_come, 0), zero + reached, _BLOCK):
            a, b = filled(0.0), filled(0.0)
            for index in range(distinct):
                source, share = place - steps[index], binned[steps[index]]
                # `larger` changes nothing, but keeps a processor from fusing the two operations.
                a += larger(before[at(source)] * share, 0.0)
                b += larger(before[at(source + WIDTH)] * share, 0.0)
            after[at(place)], after[at(place + WIDTH)] = a, b
        for index in range(distinct):
            binned[steps[index]] = 0.0
        before, after, used = after, before, reached
    return max(1.0 - before[zero + count] - SHARE_ERROR, 0.0)
