"""What every proof assumes of the arithmetic in a model's own library.

Sums and products round as IEEE 754 says, in any order. No standard says how exact `exp` or `tanh`
is, so all provers, and the checker, take the one figure below.
"""

from typing import Any

import numpy as np

# An activation is off by at most this many units in the last place of its value, or of 1 if that
# is larger: fast sigmoids are exact only beside 1. A softmax takes such exponentials of the logits
# less their greatest, so logits that are twice this far apart keep their order.
# Stored certificates hold under this figure, and a greater one might fail them.
LIBRARY_ULPS = 8


def library_error(dtype: np.dtype[Any]) -> float:
    """Return how far a library's activation may be off, where its value is at most 1 in size."""
    return LIBRARY_ULPS * float(np.finfo(dtype).eps)
