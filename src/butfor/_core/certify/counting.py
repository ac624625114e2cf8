"""Counting the points of a box at which a sum over features is positive, by convolution."""

import math
from typing import NamedTuple

from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import (
    WIDTH,
    at,
    filled,
    padded,
)
from butfor._core.runtime.kernels.views import floats, integers
from butfor._core.space.schema import Floats, Indices

# Covers the float64 rounding of a count, and of where a value falls among the bins.
SLACK = 1e-11
_BLOCK = 4 * WIDTH


class Terms(NamedTuple):
    """Independent terms of a sum, and the workspace to count them.

    Term j has the places starts[j] to starts[j + 1], each with a value and a chance.
    """

    chances: Floats = floats("values")  # those of one term add up to 1
    starts: Indices = integers("terms")
    least: Floats = floats("terms")
    spans: Floats = floats("terms")
    shifts: Indices = integers("values")  # the bins that one term adds, and the chance of each
    weights: Floats = floats("values")
    binned: Floats = floats("bins")  # the same chances by bin; all 0 between terms
    histograms: Floats = floats(2, "bins")  # each after as many zeros as it is long


def histogram_size(bins: int) -> int:
    return 2 * padded(bins + 3 * _BLOCK)


@step
def share_positive(constant: float, values: Floats, terms: Terms, count: int, bins: int) -> float:
    """Return a lower bound on the share of points where constant + `count` terms is above 0.

    Every value is rounded down to a bin, except those of the widest term, so the loss is about
    count / (2 * bins) of the other terms' range. The result is 1 only if every point is positive.
    """
    chances, starts, spans, histograms = terms.chances, terms.starts, terms.spans, terms.histograms
    floor, whole, last = measure_terms(constant, values, terms, count)
    need = -floor  # a point fails if its terms rise above their least by no more than this
    if need < 0:
        return 1.0
    if not need < whole:
        return 0.0
    widest, spans[last] = spans[last], math.inf
    per_bin = bins / max(min(whole - widest, 2 * need), 1e-9 * widest, 1e-300)
    kept = int(min(need * per_bin, bins + 1.0)) + 2  # whoever passes these bins is positive
    current, used = cumulate(values, terms, count, per_bin, kept, need - whole)
    failing, least, zero = 0.0, terms.least[last], histograms.shape[1] // 2
    for place in range(starts[last], starts[last + 1]):
        index = (need - (values[place] - least)) * per_bin
        at_most = (
            histograms[current, zero + int(index)] if 0 <= index < used else 1.0 * (index >= 0)
        )
        failing += chances[place] * at_most
    return max(0.0, 1 - failing - SLACK)


@step
def measure_terms(
    constant: float, values: Floats, terms: Terms, count: int
) -> tuple[float, float, int]:
    """Fill in `least` and `spans`. Return a number below the sum, its span, and the widest term."""
    size, floor, whole, widest = abs(constant), constant, 0.0, 0
    for term in range(count):
        least, most = math.inf, -math.inf
        for place in range(terms.starts[term], terms.starts[term + 1]):
            least, most = min(least, values[place]), max(most, values[place])
        terms.least[term], terms.spans[term] = least, most - least
        size, floor, whole = size + abs(least) + abs(most), floor + least, whole + (most - least)
        widest = term if most - least > terms.spans[widest] else widest
    return floor - size * SLACK, whole, widest


@step
def cumulate(
    values: Floats, terms: Terms, count: int, per_bin: float, kept: int, lowest: float
) -> tuple[int, int]:
    """Convolve the terms whose spans are finite. Return which histogram has them, and its length.

    Its bin i holds the chance that they rise above their least by at most i whole bins. Past that
    length the chance is 1, unless the length is `kept`. Bins more than -`lowest` below the top are
    left out.
    """
    chances, starts, spans, histograms = terms.chances, terms.starts, terms.spans, terms.histograms
    zero, used, current = histograms.shape[1] // 2, 0, 0
    for _ in range(count):
        term, span = 0, math.inf  # the narrowest first, which keeps the histogram short
        for other in range(count):
            own = spans[other]
            term, span = other if own < span else term, min(own, span)
        spans[term], lowest = math.inf, lowest + span
        if not 1 <= span * per_bin < math.inf:
            continue
        shifts, least = 0, terms.least[term]
        for place in range(starts[term], starts[term + 1]):
            shift = int(min(kept, max(0.0, values[place] - least) * per_bin))
            terms.shifts[shifts] = shift  # always written, and kept only if it is new
            shifts += (terms.binned[shift] == 0) & (chances[place] > 0)
            terms.binned[shift] += chances[place]
        reach, running = min(kept, used + int(min(span * per_bin, kept))), 0.0
        for place in range(0 if used else reach):
            running += terms.binned[place]
            histograms[1 - current, zero + place] = running
        for place in range(shifts):
            terms.weights[place] = terms.binned[terms.shifts[place]]
            terms.binned[terms.shifts[place]] = 0.0
        # The terms to come cannot ask about a bin before this one.
        asked = int(max(lowest * per_bin - 2, 0.0)) // WIDTH * WIDTH
        if used:
            _convolve(terms, current, zero + used, zero + min(asked, kept), zero + reach, shifts)
        used, current = reach, 1 - current
    return current, used


@step
def _convolve(terms: Terms, current: int, used: int, first: int, stop: int, shifts: int) -> None:
    """Write some bins of the other histogram: the weighted sum of this one, shifted."""
    source, target = terms.histograms[current], terms.histograms[1 - current]
    for start in range(used, stop + _BLOCK, WIDTH):
        source[at(start)] = filled(1.0)
    for start in range(first, stop, _BLOCK):
        a, b, c, d = filled(0.0), filled(0.0), filled(0.0), filled(0.0)
        for index in range(shifts):
            origin, weight = start - terms.shifts[index], terms.weights[index]
            a += source[at(origin)] * weight
            b += source[at(origin + WIDTH)] * weight
            c += source[at(origin + 2 * WIDTH)] * weight
            d += source[at(origin + 3 * WIDTH)] * weight
        target[at(start)], target[at(start + WIDTH)] = a, b
        target[at(start + 2 * WIDTH)], target[at(start + 3 * WIDTH)] = c, d
