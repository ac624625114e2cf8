"""Counting the points of a box at which a sum over features is positive, by convolution."""

import math
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from butfor._core.certify.kernels import inline, inner, kernel
from butfor._core.certify.lanes import WIDTH, at, filled
from butfor._core.certify.references import by_reference
from butfor._core.space.schema import Floats

Starts = npt.NDArray[np.int64]

# Covers the float64 rounding of a count, and of where a value falls among the bins.
_SLACK = 1e-11
_BLOCK = 4 * WIDTH
# The rows of the room: two histograms, each after as many zeros as it is long, then lists.
_LEAST, _SPAN, _SHIFT, _WEIGHT = range(2, 6)
ROOM_ROWS = 6


class Steps(NamedTuple):
    values: Floats
    weights: Floats
    starts: Starts
    room: Floats  # (ROOM_ROWS, room_needed)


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
    """Do `share_positive` in a room that began as zeros, and that only counting writes."""
    steps = by_reference(Steps(values, weights, starts, room))
    return count_steps(constant, steps, len(starts) - 1, bins)


@inner
def count_steps(constant: float, steps: Steps, terms: int, bins: int) -> float:
    """Do `count_positive` for the first terms of a reference to Steps."""
    values, weights, starts, room = steps.values, steps.weights, steps.starts, steps.room
    size, floor, whole, last = abs(constant), constant, 0.0, 0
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
    kept = int(min(need * per_bin, bins + 1.0)) + 2  # whoever passes these bins is positive
    # Bin i holds the chance that the terms so far rise by at most i bins. Past `used` that is 1.
    zero, used, current = room.shape[1] // (2 * WIDTH) * WIDTH, 0, 0
    to_come = whole
    for _ in range(terms - 1):
        term, span = 0, math.inf  # the narrowest first, which keeps the histogram short
        for other in range(terms):
            own = room[_SPAN, other]
            term, span = other if own < span else term, min(own, span)
        room[_SPAN, term], to_come = math.inf, to_come - span
        if span * per_bin < 1:
            continue
        shifts, previous, least = 0, -1.0, room[_LEAST, term]
        for place in range(starts[term], starts[term + 1]):
            shift = np.floor(max(values[place] - least, 0.0) * per_bin)
            if shift == previous:
                room[_WEIGHT, shifts - 1] += weights[place]
            elif shift < kept:
                room[_SHIFT, shifts], room[_WEIGHT, shifts] = shift, weights[place]
                shifts, previous = shifts + 1, shift
        reach = min(kept, used + int(min(span * per_bin, kept)))
        # The terms to come cannot ask about a bin before this one.
        asked = int(max((need - to_come) * per_bin - 2, 0.0)) // WIDTH * WIDTH
        _convolve(room, current, zero + used, zero + min(asked, kept), zero + reach, shifts)
        used, current = reach, 1 - current
    failing, least = 0.0, room[_LEAST, last]
    for place in range(starts[last], starts[last + 1]):
        index = (need - (values[place] - least)) * per_bin
        at_most = room[current, zero + int(index)] if 0 <= index < used else 1.0 * (index >= 0)
        failing += weights[place] * at_most
    return max(0.0, 1 - failing - _SLACK)


@inline
def _convolve(room: Floats, source: int, used: int, first: int, stop: int, shifts: int) -> None:
    """Write some bins of the other histogram: the weighted sum of this one, shifted."""
    for start in range(used, stop + _BLOCK, WIDTH):
        room[source, at(start)] = filled(1.0)
    for start in range(first, stop, _BLOCK):
        a, b, c, d = filled(0.0), filled(0.0), filled(0.0), filled(0.0)
        for index in range(shifts):
            origin, weight = start - int(room[_SHIFT, index]), room[_WEIGHT, index]
            a += room[source, at(origin)] * weight
            b += room[source, at(origin + WIDTH)] * weight
            c += room[source, at(origin + 2 * WIDTH)] * weight
            d += room[source, at(origin + 3 * WIDTH)] * weight
        room[1 - source, at(start)], room[1 - source, at(start + WIDTH)] = a, b
        room[1 - source, at(start + 2 * WIDTH)], room[1 - source, at(start + 3 * WIDTH)] = c, d
