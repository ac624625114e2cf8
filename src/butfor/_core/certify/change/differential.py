"""Two copies of a network run on boxes side by side, with differential bounds.

Each value of a copy is an affine function of the columns that both share, give or take a radius.
The difference also has an interval of its own, which an activation can only scale by its slope.
Both enclose what a float evaluation gives, in any order of summation.
"""

from dataclasses import dataclass

import numpy as np

from butfor._core.certify.networks.lowering import Lowered, UnitLayer
from butfor._core.space.schema import Floats

_OWN_ROUNDING = 2.0**-46  # far above that of the few float64 steps through an activation


@dataclass(frozen=True, eq=False)
class DifferentialBounds:
    """middle + slopes · t ± radius, where each shared column is some t from -1 to 1."""

    middle: Floats  # (2, boxes, values)
    radius: Floats  # (2, boxes, values)
    slopes: Floats  # (2, boxes, columns, values)
    extent: Floats  # (2, boxes, values): how far all that can be from the middle
    low: Floats  # (2, boxes, values): an interval, which may be narrower
    high: Floats
    least: Floats  # (boxes, values): bounds on the first copy less the second
    most: Floats


def run_copies(lowered: Lowered, low: Floats, high: Floats) -> tuple[DifferentialBounds, Floats]:
    """Return the scores, and a branching score for each column, with shape (boxes, columns).

    `low` and `high` have shape (2, boxes, columns). A column that is a range is the same in both.
    """
    middle, half = low / 2 + high / 2, high[0] / 2 - low[0] / 2
    inputs = 1 + middle.shape[2]
    given = np.concatenate([np.ones((*middle.shape[:2], 1)), middle], axis=2)
    sizes = np.abs(given) + np.pad(half, ((0, 0), (1, 0)))  # of each source so far
    units: list[DifferentialBounds] = []
    branching = np.zeros_like(half)
    for layer, influence in zip(lowered.layers, _influences(lowered), strict=True):
        affine = layer.affine.over(sizes.shape[2])
        # Twice the model's own rounding covers the float64 rounding here too.
        roundings = (1 + affine.products) * sizes.shape[2] + affine.roundings + 8
        error = 2 * roundings * lowered.precision * (sizes @ affine.sizes)
        sums = _summed(given, half, units, affine.weights[:inputs], affine.weights[inputs:], error)
        if layer is lowered.layers[-1]:
            break
        outputs, relaxation = _activated(layer, sums, lowered.tanh_error)
        weight = relaxation * influence / (sums.extent + 1e-300)
        branching += (np.abs(sums.slopes) @ weight[..., None]).sum(axis=(0, 3))
        units.append(outputs)
        sizes = np.concatenate([sizes, np.abs(outputs.middle) + outputs.extent], axis=2)
    slopes = sums.slopes[..., -1]
    return sums, branching + np.abs(slopes[0] - slopes[1]) + 0.02 * np.abs(slopes).sum(axis=0)


def _influences(lowered: Lowered) -> list[Floats]:
    """Guess how much each unit moves the last score, as if its paths added up at random."""
    squares, found = np.zeros(len(lowered.reach)), []
    stop = len(squares)
    for layer in reversed(lowered.layers):
        weights = layer.affine.weights
        if layer is lowered.layers[-1]:
            own = np.eye(weights.shape[1])[-1]
        else:
            own, stop = squares[stop - weights.shape[1] : stop], stop - weights.shape[1]
        found.append(np.sqrt(own))
        squares[: len(weights)] += weights**2 @ own
    return found[::-1]


def _summed(
    given: Floats,
    half: Floats,
    units: list[DifferentialBounds],
    direct: Floats,
    later: Floats,
    error: Floats,
) -> DifferentialBounds:
    middle, radius = given @ direct, error.copy()
    slopes = np.repeat((half[:, :, None] * direct[1:])[None], 2, axis=0)
    plain, reach = middle.copy(), error + half @ np.abs(direct[1:])  # by intervals alone
    center, leeway = (given[0] - given[1]) @ direct, error.sum(axis=0)
    for earlier in units:
        weights, later = np.split(later, [earlier.middle.shape[2]])
        if weights.any():
            middle += earlier.middle @ weights
            radius += earlier.radius @ np.abs(weights)
            slopes += (earlier.slopes.reshape(-1, len(weights)) @ weights).reshape(slopes.shape)
            plain += (earlier.low + earlier.high) / 2 @ weights
            reach += (earlier.high - earlier.low) / 2 @ np.abs(weights)
            center += (earlier.least + earlier.most) / 2 @ weights
            leeway += (earlier.most - earlier.least) / 2 @ np.abs(weights)
    apart = np.abs(slopes[0] - slopes[1]).sum(axis=1) + radius.sum(axis=0)
    least = np.maximum(center - leeway, middle[0] - middle[1] - apart)
    most = np.minimum(center + leeway, middle[0] - middle[1] + apart)
    extent = np.abs(slopes).sum(axis=2) + radius
    low = np.maximum(middle - extent, plain - reach)
    high = np.minimum(middle + extent, plain + reach)
    return DifferentialBounds(middle, radius, slopes, extent, low, high, least, most)


def _activated(
    layer: UnitLayer, sums: DifferentialBounds, tanh_error: float
) -> tuple[DifferentialBounds, Floats]:
    """Return a layer's outputs, and the relaxation error of each copy's activation."""
    low, high = sums.low, sums.high
    error = _OWN_ROUNDING * (np.abs(sums.middle) + sums.extent)
    if layer.smooth:
        error += tanh_error + _OWN_ROUNDING
        bottom, top = np.tanh(low), np.tanh(high)
        slope = 1 - np.maximum(bottom**2, top**2)
        below, above = bottom - slope * low, top - slope * high  # the rest rises, as slope is least
        nearest = np.clip(0, bottom.min(axis=0), top.max(axis=0))
        flattest, steepest = slope.min(axis=0), 1 - nearest**2
    else:
        bottom, top = np.maximum(low, layer.leak * low), np.maximum(high, layer.leak * high)
        on = np.maximum(high, 0) / (np.maximum(high, 0) - np.minimum(low, 0) + 1e-300)
        slope = layer.leak + (1 - layer.leak) * on
        # The function is convex: its excess over a line is greatest at an end, least at the kink.
        kink = np.clip(0, low, high)
        below = np.maximum(kink, layer.leak * kink) - slope * kink
        above = np.maximum(bottom - slope * low, top - slope * high)
        flattest = np.where(low.min(axis=0) >= 0, 1.0, layer.leak)
        steepest = np.where(high.max(axis=0) <= 0, layer.leak, 1.0)
    least = np.maximum(np.minimum(flattest * sums.least, steepest * sums.least), bottom[0] - top[1])
    most = np.minimum(np.maximum(flattest * sums.most, steepest * sums.most), top[0] - bottom[1])
    relaxation = np.abs(above - below) / 2
    outputs = DifferentialBounds(
        slope * sums.middle + (below + above) / 2,
        slope * sums.radius + relaxation + error,
        slope[:, :, None] * sums.slopes,
        slope * sums.extent + relaxation + error,
        bottom - error,
        top + error,
        least - error.sum(axis=0),
        most + error.sum(axis=0),
    )
    return outputs, np.minimum(relaxation, most - least)
