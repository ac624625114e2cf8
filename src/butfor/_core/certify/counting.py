"""Counting the points of a box at which a sum over features is positive, by convolution."""

import math

import numpy as np
import numpy.typing as npt

from butfor._core.certify.kernels import inline, inner, kernel
from butfor._core.certify.lanes import WIDTH, at, filled
from butfor._core.space.schema import Floats

Starts = npt.NDArray[np.int64]

# Covers the float64 rounding of a count, and of where a value falls among the bins.
_SLACK = 1e-11
_BLOCK = 4 * WIDTH
# The rows of the room: two histograms, each after as many zeros as it is long, then lists.
_LEAST, _SPAN, _SHIFT, _WEIGHT = range(2, 6)
ROOM_ROWS = 6


@inline
def room_needed(values: int, bins: int) -> int:
    """Return the length of each row of the room, for so many values in all."""
    return max(values, 2 * (bins + 3 * _BLOCK)) // WIDTH * WIDTH + WIDTH


@kernel
def share_positive(
    constant: float, values: Floats, weights: Floats, starts: Starts, bins: int
) -> float:
    """Return a lower bound on the share of points where constant + the sum of terms is above 0.

    Term j takes values[starts[j]:starts[j + 1]], each with the chance in `weights` at the same
    place. A term's chances add up to 1, and the terms are independent. Every value is rounded
    down to a bin, except those of the widest term, so the loss is about terms / (2 * bins) of
    the other terms' range. The result is 1 only if every point is positive.
    """
    room = np.zeros((ROOM_ROWS, room_needed(starts[-1], bins)))
    return count_positive(constant, values, weights, starts, bins, room)


@inner
def count_positive(
    constant: float, values: Floats, weights: Floats, starts: Starts, bins: int, room: Floats
) -> float:
    """Do `share_positive` in a room that began as zeros, and that only this function writes."""
    terms, size, floor, whole, last = len(starts) - 1, abs(constant), constant, 0.0, 0
    for term in range(terms):
        least, most = math.inf, -math.inf
        for place in range(starts[term], starts[term + 1]):
            least, most = min(least, values[place]), max(most, values[place])
        room[_LEAST, term], room[_SPAN, term] = least, most - least
        size, floor, whole = size + abs(least) + abs(most), floor + least, whole + (most - least)
        last = term if most - least > room[_SPAN, last] else last
    # A point fails if its terms rise above their least by no more than `need`.
    need = size * _SLACK - floor
    if need < 0:
        return 1.0
    if not need < whole:
        return 0.0
    widest, room[_SPAN, last] = room[_SPAN, last], math.inf
    per_bin = bins / max(min(whole - widest, 2 * need), 1e-9 * widest, 1e-300)
    kept = int(min(need * per_bin, bins + 1.0)) + 1  # whoever passes these bins is positive
    zero = room.shape[1] // (2 * WIDTH) * WIDTH
    for start in range(zero, zero + 2 * _BLOCK, WIDTH):
        room[0, at(start)] = filled(0.0)
    room[0, zero], used, current = 1.0, 1, 0
    for _ in range(terms - 1):
        term = 0  # the narrowest first, which keeps the histogram short for longest
        for other in range(terms):
            term = other if room[_SPAN, other] < room[_SPAN, term] else term
        span, room[_SPAN, term] = room[_SPAN, term], math.inf
        if span * per_bin < 1:
            continue
        shifts, previous = 0, -1.0
        for place in range(starts[term], starts[term + 1]):
            shift = np.floor((values[place] - room[_LEAST, term]) * per_bin)
            if shift == previous:
                room[_WEIGHT, shifts - 1] += weights[place]
            elif shift < kept:
                room[_SHIFT, shifts], room[_WEIGHT, shifts] = shift, weights[place]
                shifts, previous = shifts + 1, shift
        reach = min(kept, used + int(min(span * per_bin, kept)))
        _convolve(room, current, zero, used, reach, shifts)
        used, current = reach, 1 - current
    at_most = 0.0
    for index in range(zero, zero + used):
        at_most += room[current, index]
        room[current, index] = at_most
    failing = 0.0
    for place in range(starts[last], starts[last + 1]):
        left = need - (values[place] - room[_LEAST, last])
        if left >= 0:
            failing += weights[place] * room[current, zero + int(min(left * per_bin, used - 1.0))]
    return max(0.0, 1 - failing - _SLACK)


@inline
def _convolve(room: Floats, source: int, zero: int, used: int, reach: int, shifts: int) -> None:
    """Write `reach` bins of the other histogram: the weighted sum of this one, shifted."""
    for start in range(zero + used, zero + reach + _BLOCK, WIDTH):
        room[source, at(start)] = filled(0.0)
    for start in range(zero, zero + reach, _BLOCK):
        a, b, c, d = filled(0.0), filled(0.0), filled(0.0), filled(0.0)
        for index in range(shifts):
            first, weight = start - int(room[_SHIFT, index]), room[_WEIGHT, index]
            a += room[source, at(first)] * weight
            b += room[source, at(first + WIDTH)] * weight
            c += room[source, at(first + 2 * WIDTH)] * weight
            d += room[source, at(first + 3 * WIDTH)] * weight
        room[1 - source, at(start)], room[1 - source, at(start + WIDTH)] = a, b
        room[1 - source, at(start + 2 * WIDTH)], room[1 - source, at(start + 3 * WIDTH)] = c, d
