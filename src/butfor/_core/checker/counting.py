"""Finer ways than those of `tables` to meet and count tables of many slices, from format 2 on."""

from butfor._core.checker.tables import ROUNDING, SHARE_ERROR, Slices, combine, lowest, shift
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import WIDTH, at, filled
from butfor._core.space.schema import Floats

# These are part of the format.
MOST_BINS = 2048
_TURNS = 100

_BLOCK = 4 * WIDTH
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
    turn = used = 0
    for feature in range(len(slices.low)):
        low, parts = slices.low[feature], (slices.starts[feature], slices.starts[feature + 1])
        most = int(min((slices.high[feature] - low) * per_bin, count + 1.0))
        if most:
            to_come -= most
            # The features to come ask about no earlier bin.
            bins = used, max(count - to_come, 0), min(used + most, count + 1)
            add_term(slices, turn, table, slices.shares, parts, low, per_bin, count, bins)
            used, turn = bins[2], 1 - turn
    return max(1.0 - slices.histograms[turn, ROOM // 2 + count] - SHARE_ERROR, 0.0)


@step
def add_term(
    slices: Slices,
    turn: int,
    table: Floats,
    shares: Floats,
    parts: tuple[int, int],
    low: float,
    per_bin: float,
    count: int,
    bins: tuple[int, int, int],
) -> None:
    """Convolve the histogram `turn` with what a range of `parts` adds to `low`, into the other.

    Bin i holds the chance that the terms so far add at most i bins. `bins` tells from where on
    that is 1, and which bins to write. To add more than `count` is all the same.
    """
    before, after, zero = slices.histograms[turn], slices.histograms[1 - turn], ROOM // 2
    binned, steps, distinct, (used, first, stop) = slices.binned, slices.steps, 0, bins
    for part in range(parts[0], parts[1]):
        steps[distinct] = added = int(min((table[part] - low) * per_bin, count + 1.0))
        distinct += (binned[added] == 0) & (shares[part] > 0)
        binned[added] += shares[part]
    for place in range(zero + used, zero + stop + _BLOCK, WIDTH):
        before[at(place)] = filled(1.0)
    for place in range(zero + first, zero + stop, _BLOCK):
        a, b, c, d = filled(0.0), filled(0.0), filled(0.0), filled(0.0)
        for index in range(distinct):
            source, share = place - steps[index], binned[steps[index]]
            a, b = a + before[at(source)] * share, b + before[at(source + WIDTH)] * share
            c = c + before[at(source + 2 * WIDTH)] * share
            d = d + before[at(source + 3 * WIDTH)] * share
        after[at(place)], after[at(place + WIDTH)] = a, b
        after[at(place + 2 * WIDTH)], after[at(place + 3 * WIDTH)] = c, d
    for index in range(distinct):
        binned[steps[index]] = 0.0
