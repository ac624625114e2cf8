"""The last step of a model with one score: a rising curve, such as the sigmoid."""

import math
from enum import IntEnum

import numpy as np

from butfor._core.space.schema import Floats


class Curve(IntEnum):
    NONE = 0
    SIGMOID = 1
    EXPONENTIAL = 2

    def least_distance(self, rise: float) -> float:
        """Return how far apart two points must be for the curve to rise so much between them."""
        if self == Curve.SIGMOID:
            return 4 * math.atanh(min(rise, 1 - 1e-15))
        return rise if self == Curve.NONE else 0.0

    def largest_rise(self, low: Floats, high: Floats, change: Floats, error: float) -> Floats:
        """Bound the rise between two points from `low` to `high`, at most `change` apart.

        The curve is computed to within `error` times the greater of 1 and its value. It rises
        most around its steepest point.
        """
        if self == Curve.NONE:
            return change * (1 + 1e-12)
        width = np.minimum(change, high - low)
        with np.errstate(over="ignore", invalid="ignore"):
            if self == Curve.EXPONENTIAL:
                first, second = np.exp(high - width), np.exp(high)
            else:
                start = np.clip(-width / 2, low, high - width)
                first, second = 1 / (1 + np.exp(-start)), 1 / (1 + np.exp(-start - width))
            rise = np.fmin(second - first + (2 * error + 1e-12) * np.maximum(second, 1), np.inf)
        return np.where(change > 0, np.minimum(rise, 1.0) if self == Curve.SIGMOID else rise, 0.0)
