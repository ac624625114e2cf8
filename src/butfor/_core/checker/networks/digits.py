"""Lays out the tables of a box, and writes weighted sums of the columns in them.

A feature is *even* in a box if its cells weigh the same, and its one column follows a line. The
number of a person's cell among 12 then has three *digits*, of 2, 2 and 3 values. They are
independent, and the line is a sum over them. Any other feature is one digit, with its own slices.
"""

import math

from butfor._core.checker.job import CheckerJob
from butfor._core.checker.lines import span_about_line, write_columns
from butfor._core.checker.network_arrays import BUNDLE_POINTS, SLICES, Digits
from butfor._core.checker.networks.bundles import CONSTANT
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import WIDTH, at, filled, padded
from butfor._core.space.schema import Floats

SAME_WEIGHT = 1e-10  # relative; a count allows for that much in each feature


@step
def find_even(job: CheckerJob, box: int) -> None:
    digits, circuit, domain = job.digits, job.circuit, job.domain
    first, stop = job.first[box], job.stop[box]
    for feature in range(len(first)):
        place = domain.places[feature]
        low, high = span_about_line(
            domain.weights, place + first[feature], place + stop[feature], 0.0
        )
        fits = high <= low * (1 + SAME_WEIGHT) and not domain.changed[feature]
        digits.is_even[feature], digits.left[feature] = fits and not job.holes[box, feature], 0
    for column in range(len(circuit.features)):
        feature, least, most = circuit.features[column], circuit.extremes[0], circuit.extremes[1]
        a, b = circuit.places[column] + first[feature], circuit.places[column] + stop[feature]
        digits.left[feature] += 1  # so far, its columns
        digits.is_even[feature] &= digits.left[feature] == 1
        if digits.is_even[feature]:
            slope = digits.slope[feature] = (least[b - 1] - least[a]) / max(b - 1 - a, 1)
            low, high = (
                span_about_line(least, a, b, slope)[0],
                span_about_line(most, a, b, slope)[1],
            )
            digits.ends[feature, 0], digits.ends[feature, 1] = low, high
            digits.is_even[feature] = high - low <= 1.5 * abs(slope)


@step
def cell_count(job: CheckerJob, feature: int) -> int:
    slices = job.slices
    return int(
        slices.own[1, slices.starts[feature + 1] - 1] - slices.own[0, slices.starts[feature]]
    )


@step
def lay_out(job: CheckerJob) -> None:
    """Fill each bundle with the most important digits that fit. What is left goes alone."""
    digits, bundles, starts, made = job.digits, job.bundles, job.slices.starts, 0
    for feature in range(len(digits.left)):
        own = starts[feature + 1] - starts[feature]
        has_digits = digits.is_even[feature] and digits.slope[feature] != 0
        digits.left[feature] = cell_count(job, feature) if has_digits else own
    bundles.total[0], bundles.starts[0] = 0, WIDTH
    for room in BUNDLE_POINTS:
        chosen = _best_feature(job, room)
        while chosen >= 0:
            radix = _next_radix(digits, chosen)
            _add_digit(job, made, chosen, radix)
            made, room = made + 1, room // radix
            chosen = _best_feature(job, room)
        if bundles.total[0] < 2 or made > bundles.first_digit[bundles.total[0]]:
            _end_bundle(job, made)  # `pairs` needs two, even if they are empty
    for feature in range(len(digits.left)):
        if digits.left[feature] > 1:
            _add_digit(job, made, feature, digits.left[feature])
            made += 1
            _end_bundle(job, made)


@step
def _next_radix(digits: Digits, feature: int) -> int:
    for radix in range(2, min(SLICES, digits.left[feature]) if digits.is_even[feature] else 0):
        if digits.left[feature] % radix == 0:
            return radix
    return int(digits.left[feature])


@step
def _best_feature(job: CheckerJob, room: int) -> int:
    """Return the one whose next digit has most of the variance that matters, for its size."""
    digits, chosen, most = job.digits, -1, -1.0
    for feature in range(len(digits.left)):
        left, radix = 1.0 * digits.left[feature], _next_radix(digits, feature)
        if left > 1 and radix <= room:
            merit = digits.importance[feature] / math.sqrt(radix - 1.0)
            if digits.is_even[feature]:
                whole, stride = 1.0 * cell_count(job, feature), left / radix
                merit *= (left * left - stride * stride) / (whole * whole - 1)
            if merit > most:
                chosen, most = feature, merit
    return chosen


@step
def _add_digit(job: CheckerJob, digit: int, feature: int, radix: int) -> None:
    digits, start, count = job.digits, job.digits.starts[digit], radix
    stride = digits.left[feature] = digits.left[feature] // radix
    if digits.is_even[feature]:
        count = min(radix, SLICES)
        for part in range(count):
            a, b = radix * part // count, radix * (part + 1) // count
            digits.cells[0, start + part], digits.cells[1, start + part] = (
                a * stride,
                (b - 1) * stride,
            )
            digits.shares[start + part] = (b - a) / radix
    else:
        for part in range(count):
            digits.shares[start + part] = job.slices.shares[job.slices.starts[feature] + part]
    digits.feature[digit], digits.starts[digit + 1] = feature, start + count


@step
def _end_bundle(job: CheckerJob, stop: int) -> None:
    """Make a bundle of the digits that are in none, up to `stop`. The first varies fastest."""
    digits, bundles, bundle, size = job.digits, job.bundles, job.bundles.total[0], 1
    start, shares = bundles.starts[bundle], bundles.shares
    shares[start] = 1.0
    for digit in range(bundles.first_digit[bundle], stop):
        first, count = digits.starts[digit], digits.starts[digit + 1] - digits.starts[digit]
        for part in range(count - 1, -1, -1):
            for place in range(start, start + size):
                shares[place + part * size] = shares[place] * digits.shares[first + part]
        size *= count
    shares[at(start + size)] = filled(0.0)
    bundles.sizes[bundle], bundles.starts[bundle + 1] = size, start + padded(size)
    bundles.total[0], bundles.first_digit[bundle + 1] = bundle + 1, stop


@step
def write_sum(job: CheckerJob, multipliers: Floats, table: Floats) -> None:
    """Write a table that is nowhere above a weighted sum of the columns. It is not summarized.

    Each term is 0 at its first point. What a block writes too far is overwritten by the next.
    """
    digits, bundles, starts, by_slice = job.digits, job.bundles, job.slices.starts, job.scratch[0]
    write_columns(job, multipliers, by_slice)
    for column in range(len(job.circuit.features)):
        feature, factor = job.circuit.features[column], multipliers[column]
        if digits.is_even[feature]:
            digits.rates[feature] = factor * digits.slope[feature]
            by_slice[starts[feature]] = factor * digits.ends[feature, int(factor < 0)]
    constant = 0.0
    for feature in range(len(digits.left)):
        constant += by_slice[starts[feature]]
    for bundle in range(bundles.total[0]):
        start, size = bundles.starts[bundle], 1
        table[at(start)] = filled(0.0)
        for digit in range(bundles.first_digit[bundle], bundles.first_digit[bundle + 1]):
            feature, first = digits.feature[digit], digits.starts[digit]
            values, origin, rate = by_slice, starts[feature], 1.0
            if digits.is_even[feature]:
                rate = digits.rates[feature]
                values, origin = digits.cells[int(rate < 0)], first
                constant += rate * values[origin]
            count = digits.starts[digit + 1] - first
            for place in range(start + padded(size) - WIDTH, start - 1, -WIDTH):
                earlier = table[at(place)] + 0.0
                for part in range(1, count):
                    rise = rate * (values[origin + part] - values[origin])
                    table[at(place + part * size)] = earlier + rise
            size *= count
        table[at(start + size)] = filled(0.0)
    table[CONSTANT] = constant
