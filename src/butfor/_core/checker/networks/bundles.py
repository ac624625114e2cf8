"""Tables whose terms are bundles. A *bundle* lists every combination of the slices of some digits.

Beside a kink, a few large terms lose much less than one for each feature. A table's first block
holds its constant and a summary of it, and the bundles follow.
"""

import math

from butfor._core.checker.network_arrays import Bundles
from butfor._core.checker.tables import ROUNDING
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import (
    WIDTH,
    at,
    filled,
    greatest,
    larger,
    least,
    smaller,
    total,
)
from butfor._core.space.schema import Floats

LOW, HIGH, MEAN, DEVIATION, CONSTANT = range(5)  # a term has the first four


@step
def length(bundles: Bundles) -> int:
    return int(bundles.starts[bundles.total[0]])


@step
def copy(bundles: Bundles, table: Floats, other: Floats) -> None:
    for place in range(0, length(bundles), WIDTH):
        table[at(place)] = other[at(place)]


@step
def summarize(bundles: Bundles, table: Floats) -> None:
    """Describe each term, and the whole. Nobody is below LOW, which is NaN if any number is."""
    low = high = mean = table[CONSTANT]
    size, variance = abs(low), 1e-200
    for bundle in range(bundles.total[0]):
        means, squares = filled(0.0), filled(0.0)
        lows = highs = table[at(bundles.starts[bundle])]
        for place in range(bundles.starts[bundle], bundles.starts[bundle + 1], WIDTH):
            values = table[at(place)]
            weighted = values * bundles.shares[at(place)]
            lows, highs = smaller(lows, values), larger(highs, values)
            means, squares = means + weighted, squares + weighted * values
        term = bundles.terms[bundle]
        term[LOW], term[HIGH], term[MEAN] = least(lows), greatest(highs), total(means)
        own = abs(total(squares) - term[MEAN] * term[MEAN])
        term[DEVIATION], variance = math.sqrt(own), variance + own
        low, high, mean = low + term[LOW], high + term[HIGH], mean + term[MEAN]
        size += abs(term[LOW]) + abs(term[HIGH])
    table[LOW] = low - ROUNDING * size if abs(mean) + size < 1e100 else math.nan
    table[HIGH], table[MEAN], table[DEVIATION] = high, mean, math.sqrt(variance)


@step
def z_score(table: Floats) -> float:
    return math.inf if table[LOW] > 0 else float(table[MEAN] / table[DEVIATION])


@step
def mix(bundles: Bundles, table: Floats, first: Floats, a: float, second: Floats, b: float) -> None:
    """Write a * first + b * second."""
    for place in range(WIDTH, length(bundles), WIDTH):
        table[at(place)] = first[at(place)] * a + second[at(place)] * b
    table[CONSTANT] = first[CONSTANT] * a + second[CONSTANT] * b
    summarize(bundles, table)


@step
def meet(
    bundles: Bundles, table: Floats, first: Floats, a: float, second: Floats, b: float
) -> None:
    """Write a table that is nowhere above a * first, nor above b * second.

    Any offsets will do, as in `tables.meet`. Where the two barely cross, the best lie at one
    fraction of each term's range. Where they cross in the middle, they lie at one z-score.
    """
    lead, constant = bundles.spare[2], first[CONSTANT] * a
    mix(bundles, lead, first, a, second, -b)
    finite = not math.isnan(lead[LOW] + first[LOW] + second[LOW])
    part, spread = min(max(-lead[LOW] / (lead[HIGH] - lead[LOW] + 1e-300), 0.0), 1.0), 1e-100
    for bundle in range(bundles.total[0]):
        spread += bundles.terms[bundle, DEVIATION]
    added, size = lead[CONSTANT], abs(constant) + abs(lead[CONSTANT])
    for bundle in range(bundles.total[0]):
        term = bundles.terms[bundle]
        offset = term[LOW] + part * (term[HIGH] - term[LOW])
        central = term[MEAN] - term[DEVIATION] / spread * lead[MEAN]
        offset += (central - offset) * 4 * part * (1 - part)
        added, size = added + offset, size + abs(offset) + term[HIGH] - term[LOW]
        for place in range(bundles.starts[bundle], bundles.starts[bundle + 1], WIDTH):
            table[at(place)] = smaller(first[at(place)] * a, second[at(place)] * b + offset)
    table[CONSTANT] = constant - max(added, 0.0) - ROUNDING * size if finite else math.nan
    summarize(bundles, table)
