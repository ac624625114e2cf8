"""What is known of each unit on a box, and the rule of each activation."""

import math
from typing import NamedTuple

from butfor._core.certify.kernels import inline, inner
from butfor._core.certify.lanes import WIDTH, aligned, at, filled, if_positive, larger
from butfor._core.certify.networks.axes import Integers, integers
from butfor._core.certify.networks.backward import ALL_ZERO, BY_RANGE, BY_RULES, Symbols
from butfor._core.certify.networks.grid import Shape
from butfor._core.certify.networks.network import SQUASH_ROUNDINGS, Network
from butfor._core.space.schema import Floats


class Inputs(NamedTuple):
    """Of each unit's input. Ranges are those of the network in exact arithmetic."""

    low: Floats
    high: Floats
    center: Floats  # its value at the mean of the box, which only guides choices
    size: Floats  # of the bias and the columns
    drift: Floats  # how far a float evaluation, in any order, can be from the exact value
    own_drift: Floats  # the part of that which the unit's own sum adds
    hears: Floats  # 1 if a changed feature may reach it through live units


class Outputs(NamedTuple):
    """Of each unit's output: passes * input, and if it is unstable, shift and its symbol too."""

    passes: Floats
    shift: Floats
    wobble: Floats  # the range of a smooth unit's symbol
    middle: Floats  # with `radius`, its range
    radius: Floats
    center: Floats
    size: Floats  # its greatest magnitude in floats; 0 unless it is *live*
    drift: Floats
    hears: Floats
    least_gate: Floats  # bounds on the activation's slope, within the drift of the input's range
    most_gate: Floats


class Units(NamedTuple):
    inputs: Inputs
    outputs: Outputs
    live: Integers  # lists of units
    passing: Integers
    unsure: Integers
    live_before: Integers  # (layers + 1,): the length of each list before each layer
    passing_before: Integers
    envelopes: Floats  # (2 * units, rows): forms below an unstable unit's input, and minus it


def empty_units(layers: int, units: int, rows: int) -> Units:
    return Units(
        inputs=Inputs(*aligned(len(Inputs._fields), units)),
        outputs=Outputs(*aligned(len(Outputs._fields), units)),
        live=integers(units),
        passing=integers(units),
        unsure=integers(units),
        live_before=integers(layers + 1),
        passing_before=integers(layers + 1),
        envelopes=aligned(2 * units, rows),
    )


@inline
def is_unstable(network: Network, inputs: Inputs, layer: int, unit: int) -> bool:
    return bool((inputs.low[unit] < 0) & (inputs.high[unit] > 0) | network.layers.smooth[layer])


@inner
def activate(network: Network, shape: Shape, units: Units, symbols: Symbols, layer: int) -> None:
    """Find a layer's outputs from its inputs, and make a symbol of each unstable unit."""
    inputs, outputs, layers = units.inputs, units.outputs, network.layers
    for start in range(layers.start[layer], layers.stop[layer], WIDTH):
        _rectify(network, inputs, outputs, start)
    live, passing = units.live_before[layer], units.passing_before[layer]
    count = symbols.before[layer]
    for unit in range(layers.start[layer], layers.stop[layer]):
        if layers.smooth[layer]:
            _squash(network, inputs, outputs, unit)
        # Written always and kept by counting, since a branch here would be a coin toss.
        units.live[live], units.passing[passing], symbols.unit[count] = unit, unit, unit
        live += outputs.size[unit] > 0
        passing += outputs.passes[unit] > 0
        count += is_unstable(network, inputs, layer, unit)
    units.live_before[layer + 1], units.passing_before[layer + 1] = live, passing
    symbols.before[layer + 1] = count
    for symbol in range(symbols.before[layer], count):
        for start in range(layers.first_kept[layer], layers.stop[layer], WIDTH):
            symbols.forms[shape.rows + symbol, at(start)] = filled(0.0)
        _draw_lines(network, units, symbols, layer, symbol)


@inline
def _rectify(network: Network, inputs: Inputs, outputs: Outputs, start: int) -> None:
    """A leaky ReLU is leak * z + (1 - leak) * relu(z), and only the ReLU needs a symbol."""
    own = at(start)
    low, high, drift, leak = inputs.low[own], inputs.high[own], inputs.drift[own], network.leak[own]
    least, most = larger(low, low * leak), larger(high, high * leak)
    outputs.middle[own], outputs.radius[own] = (least + most) * 0.5, (most - least) * 0.5
    outputs.center[own] = larger(inputs.center[own], inputs.center[own] * leak)
    outputs.passes[own] = if_positive(-low, leak, 1.0)
    # A ReLU that is off even in floats gives exactly 0: it has no drift, and hears nothing.
    gate = if_positive(high + drift, 1.0, leak)
    outputs.least_gate[own], outputs.most_gate[own] = if_positive(drift - low, leak, 1.0), gate
    outputs.size[own] = larger(high + drift, (drift - low) * leak)
    outputs.drift[own], outputs.hears[own] = drift * gate, if_positive(gate, inputs.hears[own], 0.0)


@inner
def _squash(network: Network, inputs: Inputs, outputs: Outputs, unit: int) -> None:
    """Write tanh as its secant, plus a symbol for how it strays from that."""
    low, high, drift = inputs.low[unit], inputs.high[unit], inputs.drift[unit]
    least, most = math.tanh(low), math.tanh(high)
    steepest = 1 + 1e-15 - math.tanh(max(0.0, low - drift, -high - drift)) ** 2
    slope = min(max((most - least) / max(high - low, 1e-300), 0.0), steepest, 1.0)
    # tanh(z) - slope * z has its extremes at the ends, or where tanh has that slope.
    turn = math.acosh(1 / math.sqrt(slope)) if slope > 0 else math.inf
    dip, crest = min(max(-turn, low), high), min(max(turn, low), high)
    left, right = least - slope * low, most - slope * high
    floor = min(left, right, math.tanh(dip) - slope * dip)
    outputs.wobble[unit] = max(left, right, math.tanh(crest) - slope * crest) - floor
    outputs.passes[unit], outputs.shift[unit] = slope, floor
    outputs.middle[unit], outputs.radius[unit] = (least + most) / 2, (most - least) / 2
    outputs.center[unit], outputs.hears[unit] = math.tanh(inputs.center[unit]), inputs.hears[unit]
    outputs.least_gate[unit], outputs.most_gate[unit] = 0.0, steepest
    outputs.drift[unit] = drift * steepest + SQUASH_ROUNDINGS * network.precision
    outputs.size[unit] = max(-least, most) + outputs.drift[unit]


@inline
def _draw_lines(network: Network, units: Units, symbols: Symbols, layer: int, symbol: int) -> None:
    """Give a ReLU its chord, and the lower slopes to try. A smooth unit's lines are level."""
    unit = symbols.unit[symbol]
    low, high, center = units.inputs.low[unit], units.inputs.high[unit], units.inputs.center[unit]
    step = 0.0 if network.layers.smooth[layer] else 1 / (high - low)
    chord = high * step
    symbols.top[symbol] = high if step else units.outputs.wobble[unit]
    symbols.gap[symbol] = -chord * low if step else units.outputs.wobble[unit]
    symbols.step[symbol] = step
    for start in range(0, BY_RULES + WIDTH, WIDTH):
        symbols.upper[symbol, at(start)] = filled(chord)
        symbols.relaxed[symbol, at(start)] = filled(1.0)
    symbols.lower[symbol, at(BY_RANGE)] = filled(1.0 * (chord > 0.5))
    symbols.lower[symbol, at(ALL_ZERO)] = filled(0.0)
    # The rules follow the unit at the center, sharply and then softly. Beside a plateau a slope
    # of 0 is better: in the last layer, in all but the first, or in all.
    sharp = 1.0 * (center * step > 0)
    soft = min(max(0.5 + 4 * center * step, 0.0), 1.0) if step else 0.0
    for first, slope in ((BY_RULES, sharp), (BY_RULES + WIDTH // 2, soft)):
        symbols.lower[symbol, first] = slope
        symbols.lower[symbol, first + 1] = slope * (layer + 1 < network.last)
        symbols.lower[symbol, first + 2] = slope * (layer == 0)
        symbols.lower[symbol, first + 3] = 0.0
