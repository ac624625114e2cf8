"""Cuts the axes of a box into digits, and ties the digits into bundles.

A table that follows a kink loses about the sum of its terms' deviations, less the deviation of
their sum. So a few large terms lose much less than one for each feature. A *bundle* is such a term:
it lists every combination of some digits. An axis of 12 evenly spaced positions has three *digits*,
of 2, 2 and 3 values, which are independent, and every form is a sum over them. The first has three
quarters of the axis's variance, so the first bundle can hold most of the variance of many axes.

What fits no bundle is a bundle alone, given at a few knots. Tables are concave between those.
"""

import math

from butfor._core.certify.networks.domain import HIGH, KNOTS, LOW
from butfor._core.certify.networks.halving import LARGEST_FACTOR
from butfor._core.certify.networks.job import BUNDLE_POINTS, Bundles, NetworkJob, Shape
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import padded


@step
def tie_bundles(job: NetworkJob, shape: Shape) -> None:
    """Fill each bundle in turn with the digits of the most merit that fit.

    The layout depends only on the box and `job.importance`, so it is the same for every copy.
    """
    grid, bundles, count, digits = job.grid, job.bundles, 0, 0
    for axis in range(shape.free):
        bundles.left[axis] = _positions(job, axis)
        _offer_digit(job, axis)
    alone = shape.free  # the first protected axis that is in no bundle yet
    for capacity in BUNDLE_POINTS:
        size, slices = 1, 1
        while True:
            best, most = -1, -1.0
            for axis in range(shape.free):
                if size * bundles.radix[axis] <= capacity and bundles.merit[axis] > most:
                    best, most = axis, bundles.merit[axis]
            if best < 0:
                break
            _add_digit(job, best, bundles.radix[best], bundles.radix[best], digits)
            size, digits = size * bundles.radix[best], digits + 1
            _offer_digit(job, best)
        if size == 1:
            break
        # In the first bundle, each point gets the worse of two variants, and not all the same one.
        if count == 0 and alone < shape.axes and grid.knots[alone] == 2:
            _add_digit(job, alone, 2, 2, digits)
            slices, digits, alone = 2, digits + 1, alone + 1
        _close(bundles, count, digits, size, slices)
        count += 1
    bundles.listed[0] = count
    for axis in range(shape.axes):
        free, left = axis < shape.free, bundles.left[axis]
        if axis >= alone or (free and left > 1):
            _add_digit(job, axis, left, min(left, KNOTS), digits)
            knots = bundles.first_knot[digits + 1] - bundles.first_knot[digits]
            _close(bundles, count, digits + 1, knots if free else 1, 1 if free else knots)
            count, digits = count + 1, digits + 1
    bundles.total[0] = count


@step
def _positions(job: NetworkJob, axis: int) -> int:
    feature = job.grid.feature[axis]
    return int(job.copy[HIGH, feature] - job.copy[LOW, feature] + 1)


@step
def _offer_digit(job: NetworkJob, axis: int) -> None:
    """Find an axis's next digit. Its merit is its share of the variance, over the room it takes."""
    grid, bundles, whole = job.grid, job.bundles, _positions(job, axis)
    left, radix = bundles.left[axis], 2
    while radix <= LARGEST_FACTOR and left % radix:
        radix += 1
    if not grid.even[axis] or radix > LARGEST_FACTOR:
        radix = left
    # Every point of a bundle must be listed, so an uneven axis needs a knot at each position.
    usable = left > 1 and (grid.even[axis] or grid.knots[axis] == whole)
    stride = left / radix
    share = stride * stride * (1.0 * radix * radix - 1) / (1.0 * whole * whole - 1)
    bundles.radix[axis] = radix
    bundles.merit[axis] = job.importance[axis] * share / math.log(radix) if usable else -1.0


@step
def _add_digit(job: NetworkJob, axis: int, radix: int, knots: int, digit: int) -> None:
    """Give so many knots to a digit of `radix` values. An uneven axis is one digit, as it is."""
    grid, bundles, first = job.grid, job.bundles, job.bundles.first_knot[digit]
    if grid.even[axis]:
        whole = _positions(job, axis)
        start = -1.0 * (bundles.left[axis] == whole)  # the digits of an axis add up to its t
        bundles.left[axis] //= radix
        stride, place, carried = bundles.left[axis] * 2 / (whole - 1), 0, 0.0
        for knot in range(first, first + knots):
            following = min((knot - first + 1) * (radix - 1) // (knots - 1), radix)
            owned = following - place
            share = owned / radix
            onward = share * (0.5 - 0.5 / owned)
            bundles.row[knot], bundles.t[knot] = axis, start + place * stride
            bundles.owned[knot], bundles.share[knot] = owned, share
            bundles.chance[knot], carried, place = carried + share - onward, onward, following
    else:
        bundles.left[axis], knots, bent = 1, grid.knots[axis], grid.first_row[axis]
        for own in range(knots):
            knot = first + own
            bundles.row[knot] = bent + own if bent else axis
            bundles.t[knot] = 1.0 if bent else grid.t[own, axis]
            bundles.owned[knot], bundles.share[knot] = grid.owned[own, axis], grid.share[own, axis]
            bundles.chance[knot] = grid.chance[own, axis]
    bundles.first_knot[digit + 1] = first + knots


@step
def _close(bundles: Bundles, bundle: int, stop: int, size: int, slices: int) -> None:
    """End a bundle before the digit `stop`, and find the chance of each of its points."""
    start, chances, made = bundles.starts[bundle], bundles.chances, 1
    bundles.first_digit[bundle + 1], bundles.size[bundle] = stop, size
    bundles.slices[bundle], bundles.starts[bundle + 1] = slices, start + padded(size) * slices
    chances[start], free_digits = 1.0, stop - (slices > 1)
    for digit in range(bundles.first_digit[bundle], free_digits):
        made = _multiply(bundles, digit, start, made)
    for place in range(padded(size)):
        chances[start + place] = chances[start + place] if place < size else 0.0
        bundles.shares[start + place] = chances[start + place]
    if slices > 1:
        _multiply(bundles, free_digits, start, padded(size))


@step
def _multiply(bundles: Bundles, digit: int, start: int, made: int) -> int:
    """Repeat the chances made so far for each knot of a digit, and return how many there are."""
    first, knots = bundles.first_knot[digit], bundles.first_knot[digit + 1]
    for knot in range(knots - first - 1, -1, -1):
        chance = bundles.chance[first + knot]
        for place in range(start, start + made):
            bundles.chances[place + knot * made] = bundles.chances[place] * chance
    return int(made * (knots - first))
