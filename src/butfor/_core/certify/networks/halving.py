"""Where to halve a range of positions, so that both parts have many small digits for `bundles`."""

import functools
import math

LARGEST_FACTOR = 31  # that is looked for; what has no smaller one stays a single digit
_OF_IMBALANCE = 3.0


@functools.cache
def first_half(count: int) -> int:
    """Return how many of two or more positions come before the cut: 64 of 91, say, or 20 of 41."""
    grain = 1 << max(count.bit_length() - 7, 0)

    def cost(first: int) -> float:
        waste = _waste(first) + _waste(count - first)
        return waste / count + _OF_IMBALANCE * (2 * first / count - 1) ** 2

    return min(range(grain, count, grain), key=cost)


def _waste(count: int) -> float:
    """Add up the bits that each digit takes beyond one, times the positions that it ranges over."""
    waste = 0.0
    while count > 1:
        radix = next((own for own in range(2, LARGEST_FACTOR + 1) if count % own == 0), count)
        waste, count = waste + count * math.log2(min(radix, LARGEST_FACTOR) / 2), count // radix
    return waste
