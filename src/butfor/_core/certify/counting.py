"""Counting the points of a box at which a sum over features is positive, by convolution."""

import numpy as np
import numpy.typing as npt

from butfor._core.certify.kernels import kernel
from butfor._core.space.schema import Floats

# Covers the float64 rounding of a count, and of where a value falls among the bins.
_SLACK = 1e-11


@kernel
def share_positive(
    constant: float, values: Floats, weights: Floats, starts: npt.NDArray[np.int64], bins: int
) -> float:
    """Return a lower bound on the share of points where constant + the sum of terms is above 0.

    Term j takes values[starts[j]:starts[j + 1]], each with the chance in `weights` at the same
    place. A term's chances add up to 1, and the terms are independent. Every value is rounded
    down to a bin, except those of the widest term, so the loss is about terms / (2 * bins) of
    the other terms' range. The result is 1 only if every point is positive.
    """
    terms = len(starts) - 1
    least, spans = np.empty(terms), np.empty(terms)
    size = abs(constant)
    for term in range(terms):
        own = values[starts[term] : starts[term + 1]]
        least[term] = own.min()
        spans[term] = own.max() - least[term]
        size += abs(least[term]) + spans[term]
    # A point fails if its terms rise above their least by no more than `need`.
    need = size * _SLACK - constant - least.sum()
    if need < 0:
        return 1.0
    if not need < spans.sum():
        return 0.0
    order = np.argsort(spans)
    last = order[-1]
    step = max(min(spans.sum() - spans[last], need), 1e-9 * spans[last]) / bins
    kept = int(min(need / step, bins + 1.0)) + 1  # whoever passes these bins is positive
    counts, following = np.zeros(kept), np.zeros(kept)
    counts[0], used = 1.0, 1
    for term in order[:-1]:
        if spans[term] < step:
            continue
        reach = min(kept, used + int(min(spans[term] / step, kept)))
        following[:reach] = 0
        for place in range(starts[term], starts[term + 1]):
            shift = int(min((values[place] - least[term]) / step, kept))
            target, weight = following[shift:], weights[place]
            for index in range(min(used, reach - shift)):
                target[index] += weight * counts[index]
        counts, following, used = following, counts, reach
    at_most = np.cumsum(counts[:used])
    failing = 0.0
    for place in range(starts[last], starts[last + 1]):
        left = need - (values[place] - least[last])
        if left >= 0:
            failing += weights[place] * at_most[int(min(left / step, used - 1.0))]
    return max(0.0, 1 - failing - _SLACK)
