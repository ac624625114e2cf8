"""The rules of the two kinds of unit, leaky ReLU and tanh, and the rounding margin of a score."""

import math

from butfor._core.certify.networks.job import ALL_ZERO, BY_RANGE, BY_RULES, NetworkJob, Shape
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import WIDTH, at, filled, if_positive, larger, total

_MIDDLE, _RADIUS = range(2)
_NEGLIGIBLE = 1e-4  # of the score's range in the box


@step
def is_unstable(job: NetworkJob, layer: int, unit: int) -> bool:
    straddles = (job.inputs.low[unit] < 0) & (job.inputs.high[unit] > 0)
    return bool(straddles | job.network.layers.smooth[layer])


@step
def activate(job: NetworkJob, shape: Shape, layer: int) -> None:
    """Find a layer's outputs from its inputs, and make a symbol of each unstable unit."""
    layers, lists, symbols = job.network.layers, job.lists, job.symbols
    for start in range(layers.start[layer], layers.stop[layer], WIDTH):
        _relu(job, start)
    live, sloped = lists.live_before[layer], lists.sloped_before[layer]
    count = symbols.before[layer]
    for unit in range(layers.start[layer], layers.stop[layer]):
        if layers.smooth[layer]:
            _tanh(job, unit)
        # Always written, and kept by counting: the processor would mispredict a branch here.
        lists.live[live], lists.sloped[sloped], symbols.unit[count] = unit, unit, unit
        live += job.outputs.size[unit] > 0
        sloped += job.outputs.slope[unit] > 0
        count += is_unstable(job, layer, unit)
    lists.live_before[layer + 1], lists.sloped_before[layer + 1] = live, sloped
    symbols.before[layer + 1] = count
    for symbol in range(symbols.before[layer], count):
        for start in range(layers.first_kept[layer], layers.stop[layer], WIDTH):
            symbols.forms[shape.rows + symbol, at(start)] = filled(0.0)
        _draw_lines(job, layer, symbol)


@step
def _relu(job: NetworkJob, start: int) -> None:
    """A leaky ReLU is leak * z + (1 - leak) * relu(z), and only the ReLU needs a symbol."""
    inputs, outputs, own = job.inputs, job.outputs, at(start)
    low, high, error = inputs.low[own], inputs.high[own], inputs.error[own]
    leak = job.network.leak[own]
    least, most = larger(low, low * leak), larger(high, high * leak)
    outputs.middle[own], outputs.radius[own] = (least + most) * 0.5, (most - least) * 0.5
    outputs.center[own] = larger(inputs.center[own], inputs.center[own] * leak)
    outputs.slope[own] = if_positive(-low, leak, 1.0)
    # A ReLU that is off even in floats gives exactly 0, with no error and whatever it reads.
    steepest = outputs.most_derivative[own] = if_positive(high + error, 1.0, leak)
    outputs.least_derivative[own] = if_positive(error - low, leak, 1.0)
    outputs.size[own] = larger(high + error, (error - low) * leak)
    outputs.error[own] = error * steepest
    outputs.depends_on_protected[own] = if_positive(steepest, inputs.depends_on_protected[own], 0.0)


@step
def _tanh(job: NetworkJob, unit: int) -> None:
    """Write tanh as a line parallel to its secant, plus a symbol for how far it is above that."""
    inputs, outputs = job.inputs, job.outputs
    low, high, error = inputs.low[unit], inputs.high[unit], inputs.error[unit]
    least, most = math.tanh(low), math.tanh(high)
    steepest = 1 + 1e-15 - math.tanh(max(0.0, low - error, -high - error)) ** 2
    slope = min(max((most - least) / max(high - low, 1e-300), 0.0), steepest, 1.0)
    # tanh(z) - slope * z has its extremes at the ends, or where tanh has that slope.
    turn = math.acosh(1 / math.sqrt(slope)) if slope > 0 else math.inf
    dip, crest = min(max(-turn, low), high), min(max(turn, low), high)
    left, right = least - slope * low, most - slope * high
    floor = min(left, right, math.tanh(dip) - slope * dip)
    outputs.relaxation[unit] = max(left, right, math.tanh(crest) - slope * crest) - floor
    outputs.slope[unit], outputs.shift[unit] = slope, floor
    outputs.middle[unit], outputs.radius[unit] = (least + most) / 2, (most - least) / 2
    outputs.center[unit] = math.tanh(inputs.center[unit])
    outputs.depends_on_protected[unit] = inputs.depends_on_protected[unit]
    outputs.least_derivative[unit], outputs.most_derivative[unit] = 0.0, steepest
    outputs.error[unit] = error * steepest + job.network.tanh_error
    outputs.size[unit] = max(-least, most) + outputs.error[unit]


@step
def _draw_lines(job: NetworkJob, layer: int, symbol: int) -> None:
    """Give a ReLU its chord, and the lower slopes to try. A tanh's symbol gets flat lines."""
    symbols, unit = job.symbols, job.symbols.unit[symbol]
    low, high, center = job.inputs.low[unit], job.inputs.high[unit], job.inputs.center[unit]
    per_range = 0.0 if job.network.layers.smooth[layer] else 1 / (high - low)
    chord, symbols.per_range[symbol] = high * per_range, per_range
    symbols.top[symbol] = high if per_range else job.outputs.relaxation[unit]
    symbols.gap[symbol] = -chord * low if per_range else job.outputs.relaxation[unit]
    for start in range(0, BY_RULES + WIDTH, WIDTH):
        symbols.upper[symbol, at(start)] = filled(chord)
        symbols.relaxed[symbol, at(start)] = filled(1.0)
    symbols.lower[symbol, at(BY_RANGE)] = filled(1.0 * (chord > 0.5))
    symbols.lower[symbol, at(ALL_ZERO)] = filled(0.0)
    # Two rules go by z at the box's center: a step from 0 to 1, and a ramp. Where the score has a
    # plateau, a slope of 0 is better. So each rule is also tried with 0 in the last hidden layer,
    # in all but the first, and in all.
    stepped = 1.0 * (center * per_range > 0)
    ramped = min(max(0.5 + 4 * center * per_range, 0.0), 1.0) if per_range else 0.0
    for first, slope in ((BY_RULES, stepped), (BY_RULES + WIDTH // 2, ramped)):
        symbols.lower[symbol, first] = slope
        symbols.lower[symbol, first + 1] = slope * (layer + 1 < job.network.last)
        symbols.lower[symbol, first + 2] = slope * (layer == 0)
        symbols.lower[symbol, first + 3] = 0.0


@step
def margin_of(job: NetworkJob, score: int) -> float:
    """Bound the model's rounding error, and our own, in the unit `score`.

    `inputs.error` is such a bound, but it grows by the sum of the weights' magnitudes at each
    layer. Where that matters, each unit's own error is multiplied by an interval that holds the
    score's derivative by that unit, in which weights of opposite sign cancel. That is the mean
    value theorem on the path along which all errors grow from 0. The bounds on each activation's
    derivative hold all along that path.
    """
    network, inputs, derivatives = job.network, job.inputs, job.derivatives
    layers, live_before = network.layers, job.lists.live_before
    error, slack = inputs.error[score], inputs.error[score] * network.own_rounding
    if error <= _NEGLIGIBLE * (inputs.high[score] - inputs.low[score]):
        return float(error + slack)
    for start in range(0, layers.stop[network.last], WIDTH):
        derivatives[_MIDDLE, at(start)] = derivatives[_RADIUS, at(start)] = filled(0.0)
    derivatives[_MIDDLE, score], margin = 1.0, inputs.own_error[score]
    for layer in range(network.last, -1, -1):
        first, stop = layers.start[layer], layers.stop[layer]
        for start in range(first, stop if layer < network.last else first, WIDTH):
            own = at(start)
            middle, radius = derivatives[_MIDDLE, own], derivatives[_RADIUS, own]
            if layers.smooth[layer]:
                margin += total(abs(middle) + radius) * network.tanh_error
            least, most = job.outputs.least_derivative[own], job.outputs.most_derivative[own]
            radius = abs(middle) * (most - least) * 0.5 + radius * most
            middle = middle * (least + most) * 0.5
            derivatives[_MIDDLE, own], derivatives[_RADIUS, own] = middle, radius
            margin += total((abs(middle) + radius) * inputs.own_error[own])
        for index in range(live_before[layers.first_source[layer]], live_before[layer]):
            unit, middle, radius = job.lists.live[index], filled(0.0), filled(0.0)
            for start in range(first, stop, WIDTH):
                middle += network.weights[unit, at(start)] * derivatives[_MIDDLE, at(start)]
                radius += abs(network.weights[unit, at(start)]) * derivatives[_RADIUS, at(start)]
            derivatives[_MIDDLE, unit] += total(middle)
            derivatives[_RADIUS, unit] += total(radius)
    return float(min(margin, error) + slack)
