"""Tables: a constant plus one function of each bundle, given at its points.

Such a sum can be counted. Tables live in numbered slots.
"""

import math

from butfor._core.certify.networks.job import Bundles, Shape, Tables
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import (
    WIDTH,
    at,
    filled,
    greatest,
    larger,
    least,
    padded,
    smaller,
    total,
)
from butfor._core.space.schema import Floats

_RESCALE, _MOST_LEAD = 0.12, 3.0  # the safer of two tables is scaled by exp(_RESCALE * its lead)
_ROUNDING = 2.0**-40  # of a few float64 operations on each bundle, relative to their magnitudes


@step
def z_score(tables: Tables, slot: int) -> float:
    """Tell how many standard deviations the mean is above 0. The more, the more is certified."""
    z = float(tables.mean[slot] / tables.deviation[slot])
    return math.inf if tables.floor[slot] > 0 else z


@step
def fill_table(bundles: Bundles, tables: Tables, slot: int, value: float) -> None:
    values = tables.values[slot]
    for start in range(0, bundles.starts[bundles.total[0]], WIDTH):
        values[at(start)] = filled(0.0)
    tables.constant[slot] = tables.floor[slot] = tables.mean[slot] = value
    tables.deviation[slot] = 1e-100


@step
def copy_table(bundles: Bundles, tables: Tables, slot: int, other: int) -> None:
    values, others = tables.values[slot], tables.values[other]
    for start in range(0, bundles.starts[bundles.total[0]], WIDTH):
        values[at(start)] = others[at(start)]
    tables.constant[slot], tables.floor[slot] = tables.constant[other], tables.floor[other]
    tables.mean[slot], tables.deviation[slot] = tables.mean[other], tables.deviation[other]


@step
def tabulate(bundles: Bundles, shape: Shape, tables: Tables, slot: int, form: Floats) -> None:
    """Write a form, as its rise from each bundle's first point. It still needs a `summarize`.

    Each digit repeats the points made so far, once for each knot. Blocks go from the last to the
    first, so whatever one writes past the end of a repeat is overwritten.
    """
    values, constant = tables.values[slot], form[shape.axes]
    for bundle in range(bundles.total[0]):
        start, size, made = bundles.starts[bundle], bundles.size[bundle], 1
        values[at(start)] = filled(0.0)
        for digit in range(bundles.first_digit[bundle], bundles.first_digit[bundle + 1]):
            first, stop = bundles.first_knot[digit], bundles.first_knot[digit + 1]
            base = form[bundles.row[first]] * bundles.t[first]
            constant += base
            made = padded(size) if made == size else made
            for block in range(start + padded(made) - WIDTH, start - 1, -WIDTH):
                earlier = values[at(block)] + 0.0
                for knot in range(first + 1, stop):
                    rise = form[bundles.row[knot]] * bundles.t[knot] - base
                    values[at(block + (knot - first) * made)] = earlier + rise
            made *= stop - first
            if made == size:
                values[at(start + size)] = filled(0.0)
    tables.constant[slot] = constant


@step
def add_tables(bundles: Bundles, tables: Tables, slot: int, count: int) -> None:
    """Add the first `count` of `tables.others`, each times its scale, and summarize the sum."""
    values = tables.values
    for start in range(0, bundles.starts[bundles.total[0]], 4 * WIDTH):
        a, b, c, d = at(start), at(start + WIDTH), at(start + 2 * WIDTH), at(start + 3 * WIDTH)
        p, q, r, s = values[slot, a], values[slot, b], values[slot, c], values[slot, d]
        for index in range(count):
            other, scale = values[tables.others[index]], tables.scales[index]
            p, q = p + other[a] * scale, q + other[b] * scale
            r, s = r + other[c] * scale, s + other[d] * scale
        values[slot, a], values[slot, b], values[slot, c], values[slot, d] = p, q, r, s
    for index in range(count):
        tables.constant[slot] += tables.constant[tables.others[index]] * tables.scales[index]
    summarize(bundles, tables, slot)


@step
def summarize(bundles: Bundles, tables: Tables, slot: int) -> None:
    values, chances = tables.values[slot], bundles.chances
    floor = mean = tables.constant[slot]
    variance = 1e-200
    for bundle in range(bundles.total[0]):
        lows, means, squares = filled(math.inf), filled(0.0), filled(0.0)
        for start in range(bundles.starts[bundle], bundles.starts[bundle + 1], WIDTH):
            value = values[at(start)]
            weighted = value * chances[at(start)]
            lows, means = smaller(lows, value), means + weighted
            squares += weighted * value
        low, own = least(lows), total(means)
        floor, mean = floor + low - abs(low) * _ROUNDING, mean + own
        variance += abs(total(squares) - own * own)
    tables.floor[slot], tables.mean[slot], tables.deviation[slot] = floor, mean, math.sqrt(variance)


@step
def bundle_moments(bundles: Bundles, values: Floats, bundle: int) -> tuple[float, float]:
    """Return the mean and the standard deviation of one term of a table."""
    means, squares = filled(0.0), filled(0.0)
    for start in range(bundles.starts[bundle], bundles.starts[bundle + 1], WIDTH):
        weighted = values[at(start)] * bundles.chances[at(start)]
        means, squares = means + weighted, squares + weighted * values[at(start)]
    mean = total(means)
    return mean, math.sqrt(abs(total(squares) - mean * mean))


@step
def meet(
    bundles: Bundles, tables: Tables, slot: int, first: int, a: float, second: int, b: float
) -> None:
    """Write a table that is at most `a` times the table `first`, and `b` times `second`.

    On each bundle it is the lesser of the first and the shifted second. Any shifts are sound if the
    constant makes up for their sum. To put the crossing at the same z-score in every bundle loses
    least on average. To put it at the same fraction of every range loses nothing if the two barely
    cross. These shifts go from one rule to the other.
    """
    values, firsts, seconds = tables.values[slot], tables.values[first], tables.values[second]
    constant, differences = tables.constant[first] * a, tables.differences
    low = mean = added = constant - tables.constant[second] * b
    span, deviation, size = 1e-300, 1e-100, abs(constant) + abs(added)
    for bundle in range(bundles.total[0]):
        lows, highs, means, squares = filled(math.inf), filled(-math.inf), filled(0.0), filled(0.0)
        for start in range(bundles.starts[bundle], bundles.starts[bundle + 1], WIDTH):
            difference = firsts[at(start)] * a - seconds[at(start)] * b
            weighted = difference * bundles.chances[at(start)]
            lows, highs = smaller(lows, difference), larger(highs, difference)
            means, squares = means + weighted, squares + weighted * difference
        own = differences[bundle]
        own[0], own[2] = least(lows), total(means)
        own[1], own[3] = greatest(highs) - own[0], math.sqrt(abs(total(squares) - own[2] * own[2]))
        low, span, mean, deviation = low + own[0], span + own[1], mean + own[2], deviation + own[3]
    fraction = min(max(-low / span, 0.0), 1.0)
    crossing = 4 * fraction * (1 - fraction)
    for bundle in range(bundles.total[0]):
        own = differences[bundle]
        shift = own[0] + own[1] * fraction
        shift += (own[2] - own[3] / deviation * mean - shift) * crossing
        added, size = added + shift, size + abs(shift) + own[1]
        for start in range(bundles.starts[bundle], bundles.starts[bundle + 1], WIDTH):
            values[at(start)] = smaller(firsts[at(start)] * a, seconds[at(start)] * b + shift)
    tables.constant[slot] = constant - max(added, 0.0) - size * _ROUNDING
    summarize(bundles, tables, slot)


@step
def meet_signs(bundles: Bundles, tables: Tables, slot: int, other: int) -> None:
    """Make `slot` a table that is positive only where it and `other` both were.

    Only signs matter, so the safer table may be scaled up, which moves the loss away from the
    boundary of the weaker.
    """
    if tables.floor[other] > 0:
        return
    if tables.floor[slot] > 0:
        copy_table(bundles, tables, slot, other)
        return
    weak, safe = (slot, other) if z_score(tables, slot) < z_score(tables, other) else (other, slot)
    lead = min(z_score(tables, safe) - z_score(tables, weak), _MOST_LEAD)
    scale = tables.deviation[weak] / tables.deviation[safe] * math.exp(_RESCALE * lead)
    meet(bundles, tables, slot, weak, 1.0, safe, scale if 1e-6 < scale < 1e6 else 1.0)
