"""Bounds a circuit on one variant of a box, by putting each unit between two lines."""

import math

from butfor._core.checker.charges import add_charges
from butfor._core.checker.circuit import TANH, Circuit
from butfor._core.checker.forest import add_trees
from butfor._core.checker.job import CheckerJob, UnitBounds
from butfor._core.checker.tables import Slices, add_scaled, lowest, shift, slice_count
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import WIDTH, filled, lane_numbers, larger, smaller
from butfor._core.runtime.kernels.lanes import at as block
from butfor._core.runtime.kernels.lanes import greatest as greatest_of
from butfor._core.runtime.kernels.lanes import least as least_of
from butfor._core.runtime.kernels.views import fill
from butfor._core.space.schema import Floats

BELOW, ABOVE, FLAT = range(3)  # FLAT is another line below, with the least slope that will do


@step
def span_about_line(values: Floats, first: int, stop: int, slope: float) -> tuple[float, float]:
    """Return the least and the greatest of values[first + i] - slope * i, before `stop`."""
    low = high = values[first]
    whole = (stop - first) & -WIDTH
    if whole:
        lows, highs = filled(low), filled(low)
        for place in range(0, whole, WIDTH):
            own = values[block(first + place)] - lane_numbers(place) * slope
            lows, highs = smaller(lows, own), larger(highs, own)
        low, high = least_of(lows), greatest_of(highs)
    for place in range(whole, stop - first):
        value = values[first + place] - place * slope
        low, high = min(low, value), max(high, value)
    return low, high


@step
def _shape(cells: int) -> float:
    return (cells + 1) / (12 * max(cells - 1, 1))


@step
def bound_sources(circuit: Circuit, slices: Slices, units: UnitBounds) -> None:
    for column in range(len(circuit.features)):
        feature, place = circuit.features[column], circuit.places[column]
        low, high, center, first = math.inf, -math.inf, 0.0, slices.starts[feature]
        square = 0.0
        for at in range(first, slices.starts[feature + 1]):
            a, b = place + slices.seen[0, at], place + slices.seen[1, at]
            least = span_about_line(circuit.extremes[0], a, b, 0.0)[0]
            most = span_about_line(circuit.extremes[1], a, b, 0.0)[1]
            units.columns[column, 0, at - first] = least
            units.columns[column, 1, at - first] = most
            low, high = min(low, least), max(high, most)
            center += slices.shares[at] * (least + most) / 2
            within = (most - least) * (most - least) * _shape(b - a)
            square += slices.shares[at] * ((least + most) * (least + most) / 4 + within)
        units.variance[column] = abs(square - center * center)
        units.low[column], units.high[column], units.center[column] = low, high, center
    for feature in range(len(slices.low)):
        last = slices.starts[feature + 1] - 1
        units.shapes[feature] = _shape(slices.own[1, last] - slices.own[0, slices.starts[feature]])
    for output in range(len(circuit.reach)):
        unit = len(circuit.features) + output
        units.low[unit], units.high[unit] = -circuit.reach[output], circuit.reach[output]


@step
def bound_units(job: CheckerJob, table: Floats) -> bool:
    """Fill in `units`, each from those before it. Return False if the model may overflow."""
    circuit, slices, units, tiny = job.circuit, job.slices, job.units, job.circuit.tiny
    for unit in range(len(circuit.features) + len(circuit.reach), len(circuit.bias)):
        low = high = center = circuit.bias[unit]
        size = abs(low) + tiny
        for given in range(circuit.first[unit], circuit.stop[unit]):
            weight = circuit.weights[circuit.offsets[unit] + given - circuit.first[unit]]
            a, b = weight * units.low[given], weight * units.high[given]
            low, high = low + min(a, b), high + max(a, b)
            center += weight * units.center[given]
            size += (abs(weight) + tiny) * (max(-units.low[given], units.high[given]) + tiny)
        if not size < circuit.huge:
            return False
        error = units.error[unit] = circuit.rounding[unit] * size
        low, high, leak = low - error, high + error, circuit.leak[unit]
        if leak == TANH or (leak < 1 and low < 0 < high):
            for sign in (1.0, -1.0):
                table_below(job, unit, sign, BELOW, table)
                bound = sign * lowest(table, slices)  # a NaN passes neither comparison
                low = bound if sign > 0 and bound > low else low
                high = bound if sign < 0 and bound < high else high
                _measure_slices(job)
                for feature in range(len(slices.low)):
                    moved = slices.high[feature] - slices.low[feature] + units.moved[feature]
                    earlier = units.causes[unit, feature] if sign < 0 else 0.0
                    units.causes[unit, feature] = earlier + moved * moved * units.shapes[feature]
        units.is_kink[unit] = leak != TANH and leak < 1 and low < 0 < high
        units.sums[unit, 0], units.sums[unit, 1], units.sums[unit, 2] = low, high, center
        if leak == TANH:
            _enclose_tanh(units, unit, low, high, center, circuit.library_error)
        else:
            _enclose_relu(units, unit, low, high, center, leak)
    return True


@step
def _measure_slices(job: CheckerJob) -> None:
    """Find how far each feature moves the last `table_below` within its first slice."""
    units = job.units
    fill(units.moved, 0.0)
    for column in range(len(job.circuit.features)):
        span = units.columns[column, 1, 0] - units.columns[column, 0, 0]
        units.moved[job.circuit.features[column]] += abs(units.multipliers[column]) * span


@step
def _enclose_relu(
    units: UnitBounds, unit: int, low: float, high: float, center: float, leak: float
) -> None:
    """max(z, leak * z) is above both its arms, and below its chord."""
    units.low[unit], units.high[unit] = max(low, leak * low), max(high, leak * high)
    units.center[unit] = max(center, leak * center)
    for line in range(3):
        units.slopes[unit, line], units.shifts[unit, line] = 1.0 if low >= 0 else leak, 0.0
    if low < 0 < high and leak < 1:
        slope = units.slopes[unit, ABOVE] = (high - leak * low) / (high - low)
        units.shifts[unit, ABOVE] = (leak - slope) * low
        units.slopes[unit, BELOW] = 1.0 if center > 0 else leak


@step
def _enclose_tanh(
    units: UnitBounds, unit: int, low: float, high: float, center: float, error: float
) -> None:
    """tanh(z) - slope * z is extreme at an end, or where the slope of tanh is `slope`."""
    units.low[unit], units.high[unit] = math.tanh(low) - error, math.tanh(high) + error
    units.center[unit] = math.tanh(center)
    slope = min(max((math.tanh(high) - math.tanh(low)) / (high - low + 1e-300), 1e-200), 1.0)
    turn, least, most = math.acosh(1 / math.sqrt(slope)), math.inf, -math.inf
    for z in (low, high, min(max(turn, low), high), min(max(-turn, low), high)):
        least, most = min(least, math.tanh(z) - slope * z), max(most, math.tanh(z) - slope * z)
    for line in range(3):
        units.slopes[unit, line] = slope
        units.shifts[unit, line] = most + error if line == ABOVE else least - error


@step
def table_below(job: CheckerJob, target: int, sign: float, below: int, table: Floats) -> None:
    """Write a table that is nowhere above `sign` times the weighted sum of the unit `target`.

    Going backward, `constant` + multipliers . (the units not yet replaced) stays below it: a unit
    is replaced by a line below it if its multiplier is positive, and else by the line above.
    """
    circuit, slices, units = job.circuit, job.slices, job.units
    multipliers, columns, constant = units.multipliers, len(circuit.features), 0.0
    for unit in range(target):
        multipliers[unit] = 0.0
    for unit in range(target, columns + len(circuit.reach) - 1, -1):
        factor = sign
        if unit < target:
            line = below if multipliers[unit] > 0 else ABOVE
            constant += multipliers[unit] * units.shifts[unit, line]
            factor = multipliers[unit] * units.slopes[unit, line]
        if factor != 0:
            constant += factor * circuit.bias[unit] - abs(factor) * units.error[unit]
            first, offset = circuit.first[unit], circuit.offsets[unit]
            count = circuit.stop[unit] - first
            add_scaled(multipliers, first, circuit.weights, offset, count, factor)
    write_columns(job, multipliers, table)
    if len(job.sets.spans):
        constant += add_charges(
            job.forest, job.sets, multipliers, columns, slices, job.branches, table
        )
    else:
        constant += add_trees(job.forest, multipliers, columns, slices, job.walk, table)
    shift(table, slices, constant)


@step
def write_columns(job: CheckerJob, multipliers: Floats, table: Floats) -> None:
    """Write a table that is nowhere above a weighted sum of the columns."""
    circuit, slices, units = job.circuit, job.slices, job.units
    for at in range(slice_count(slices)):
        table[at] = 0.0
    for column in range(len(circuit.features)):
        factor, feature = multipliers[column], circuit.features[column]
        first, end = slices.starts[feature], int(factor < 0)
        count = slices.starts[feature + 1] - first
        add_scaled(table, first, units.columns[column, end], 0, count, factor)
