"""Goes through the layers, and reduces the network on a box to its unstable units.

All forms and bounds are those of the network in exact arithmetic. Beside them runs each unit's
*drift*: a bound on how far a float evaluation, in any order, can be from the exact value.
"""

import math
from typing import NamedTuple

from butfor._core.certify.kernels import inline, inner
from butfor._core.certify.lanes import WIDTH, at, filled, if_positive, larger, smaller
from butfor._core.certify.networks.axes import Integers
from butfor._core.certify.networks.backward import *
from butfor._core.certify.networks.grid import *
from butfor._core.certify.networks.problem import *
from butfor._core.space.schema import Floats

# The rows of Units.facts. First of each unit's input: its range, its value at the center of the
# box, its drift, and the part of that which its own sum adds.
LOW, HIGH, CENTER, INPUT_DRIFT, OWN_DRIFT, INPUT_HEARS = range(6)
# Then of its output. HEARS is 1 if a changed feature may reach it. The output is PASSES * input,
# plus SHIFT and a symbol if the unit is unstable. Its slope lies between the two GATEs.
MIDDLE, RADIUS, VALUE, SIZE, DRIFT, HEARS, PASSES, SHIFT, GATE_LOW, GATE_HIGH, WOBBLE = range(6, 17)
FACTS = 17
# The rows of Units.lists and Units.before: units that may be other than 0, and those that pass.
LIVE, PASSING, UNSURE = range(3)


class Units(NamedTuple):
    facts: Floats  # (FACTS, units)
    lists: Integers  # (3, units)
    before: Integers  # (2, layers + 1): the length of each list before each layer
    envelopes: Floats  # (units, 2, rows): forms below an unstable unit's input, and below minus it


@inner
def reduce_network(
    network: Network, domain: Domain, copy: Integers, grid: Grid, shape: Shape, units: Units, symbols: Symbols
) -> None:
    """Fill in `units` and `symbols` for a box whose protected features span `copy`'s ranges."""
    for layer in range(len(network.layers)):
        _read_input(network, domain, copy, grid, shape, units.facts, symbols.forms, layer)
        _read_units(network, grid, shape, units, symbols, layer)
        if layer + 1 < len(network.layers):
            _tighten(network, grid, shape, units, symbols, layer)
            _activate(network, shape, units, symbols, layer)


@inline
def _line(domain: Domain, copy: Integers, feature: int, piece: int) -> int:
    leader = domain.features[feature, LEADER]
    return int(domain.relinked[copy[0, leader], piece] if leader >= 0 else domain.pieces[piece, LINE])


@inner
def _read_input(
    network: Network, domain: Domain, copy: Integers, grid: Grid, shape: Shape, facts: Floats, forms: Floats, layer: int
) -> None:
    """Start each form with the bias and the columns, and SIZE with their size."""
    first, stop = network.layers[layer, START], network.layers[layer, STOP]
    one, effects = shape.axes, domain.effects
    for start in range(first, stop, WIDTH):
        for row in range(shape.rows):
            forms[row, at(start)] = filled(0.0)
        forms[one, at(start)] = network.units[BIAS, at(start)]
        facts[SIZE, at(start)] = network.units[BIAS_SIZE, at(start)]
    if not network.layers[layer, READS_INPUT]:
        return
    for feature in range(copy.shape[1]):
        axis = grid.axes[AXIS_OF, feature]
        if axis >= 0 and grid.axes[FIRST_ROW, axis]:
            for start in range(first, stop, WIDTH):
                size = filled(0.0)
                for knot in range(grid.axes[KNOT_COUNT, axis]):
                    line = _line(domain, copy, feature, int(grid.knots[PIECE, knot, axis]))
                    code, row = grid.knots[KNOT_CODE, knot, axis], grid.axes[FIRST_ROW, axis] + knot
                    forms[row, at(start)] = effects[line, BASE, at(start)] + effects[line, SLOPE, at(start)] * code
                    size = larger(size, effects[line, BASE_SIZE, at(start)] + effects[line, SLOPE_SIZE, at(start)] * abs(code))
                facts[SIZE, at(start)] += size
            continue
        piece = piece_of(domain, feature, copy[0, feature])
        line, low = _line(domain, copy, feature, piece), code_at(domain, piece, copy[0, feature])
        high = grid.knots[KNOT_CODE, shape.knots - 1, axis] if axis >= 0 else low
        middle, radius, largest = (low + high) / 2, (high - low) / 2, max(-low, high)
        for start in range(first, stop, WIDTH):
            slope = effects[line, SLOPE, at(start)]
            forms[one, at(start)] += effects[line, BASE, at(start)] + slope * middle
            facts[SIZE, at(start)] += effects[line, BASE_SIZE, at(start)] + effects[line, SLOPE_SIZE, at(start)] * largest
            if axis >= 0:
                forms[axis, at(start)] = slope * radius


@inner
def _read_units(network: Network, grid: Grid, shape: Shape, units: Units, symbols: Symbols, layer: int) -> None:
    """Add the earlier units to each form, and find what plain interval arithmetic can."""
    facts, forms, source = units.facts, symbols.forms, network.layers[layer, FIRST_SOURCE]
    live = units.lists[LIVE, units.before[LIVE, source] : units.before[LIVE, layer]]
    passing = units.lists[PASSING, units.before[PASSING, source] : units.before[PASSING, layer]]
    roundings = network.layers[layer, PRODUCTS] * len(live) + network.layers[layer, ROUNDINGS]
    count, inherited = symbols.before[layer], shape.rows + symbols.before[max(layer - 1, 0)]
    for start in range(network.layers[layer, START], network.layers[layer, STOP], WIDTH):
        middle = center = forms[shape.axes, at(start)]
        radius = drift = filled(0.0)
        if network.layers[layer, READS_INPUT]:
            low, high = extent(grid, shape, forms, start)
            middle, radius = (low + high) * 0.5, (high - low) * 0.5
            center = spread(grid, shape, forms, start)[0]
        size, hears = facts[SIZE, at(start)], network.units[HEARS_INPUT, at(start)]
        for unit in live:
            weight, magnitude = network.weights[unit, at(start)], network.sizes[unit, at(start)]
            middle = middle + weight * facts[MIDDLE, unit]
            center = center + weight * facts[VALUE, unit]
            radius = radius + abs(weight) * facts[RADIUS, unit]
            size = size + magnitude * facts[SIZE, unit]
            drift = drift + magnitude * facts[DRIFT, unit]
            hears = hears + magnitude * facts[HEARS, unit]
        own = size * (roundings * network.precision)
        low, high = middle - radius, middle + radius
        facts[CENTER, at(start)], facts[INPUT_HEARS, at(start)] = center, if_positive(hears, 1.0, 0.0)
        facts[OWN_DRIFT, at(start)], facts[INPUT_DRIFT, at(start)] = own, drift + own
        if len(live):
            for row in range(shape.rows, shape.rows + count):
                forms[row, at(start)] = filled(0.0)
            for unit in passing:
                symbols.factors[unit, at(0)] = network.weights[unit, at(start)] * facts[PASSES, unit]
            add_products(forms, start, forms, inherited, passing, symbols.factors)
            shift = filled(0.0)
            for symbol in range(symbols.before[source], count):
                unit = symbols.units[symbol]
                weight = network.weights[unit, at(start)]
                forms[shape.rows + symbol, at(start)] += weight * (1 - network.units[LEAK, unit])
                shift += weight * facts[SHIFT, unit]
            forms[shape.axes, at(start)] += shift
            least, most = extent(grid, shape, forms, start)
            for symbol in range(count):
                top = forms[shape.rows + symbol, at(start)] * symbols.lines[symbol, TOP, 0]
                least, most = least + smaller(top, 0.0), most + larger(top, 0.0)
            low, high = larger(low, least), smaller(high, most)
        else:
            for row in range(shape.rows, shape.rows + count):
                forms[row, at(start)] = filled(0.0)
        # The certifier's own rounding cannot have moved a bound by more than this.
        slack = (drift + own) * network.own_rounding
        facts[LOW, at(start)], facts[HIGH, at(start)] = low - slack, high + slack


@inner
def _tighten(network: Network, grid: Grid, shape: Shape, units: Units, symbols: Symbols, layer: int) -> None:
    """Narrow the range of each unit that may be unstable by backward passes, four at a time."""
    facts, targets, unsure = units.facts, symbols.targets, units.lists[UNSURE]
    rows = shape.rows + symbols.before[layer]
    for lower in range(LOWER_BY_CENTER, LOWER_BY_CENTER + int(network.knobs[0])):
        count = 0
        for unit in range(network.layers[layer, START], network.layers[layer, STOP]):
            unsure[count] = unit
            count += ((facts[LOW, unit] < 0) & (facts[HIGH, unit] > 0)) | network.layers[layer, SMOOTH]
        if rows == shape.rows:
            for unit in unsure[:count]:
                for row in range(rows):
                    units.envelopes[unit, 0, row] = symbols.forms[row, unit]
                    units.envelopes[unit, 1, row] = -symbols.forms[row, unit]
            return
        for first in range(0, count, WIDTH // 2):
            for lane in range(0, WIDTH, 2):
                unit = unsure[min(first + lane // 2, count - 1)]
                for row in range(rows):
                    targets[row, lane] = symbols.forms[row, unit]
                    targets[row, lane + 1] = -symbols.forms[row, unit]
            loss, _ = substitute(symbols, shape, layer, lower)
            targets[shape.axes, at(0)] += loss
            targets[shape.rows, at(0)] = extent(grid, shape, targets, 0)[0]
            for lane in range(0, min(WIDTH, 2 * (count - first)), 2):
                unit = unsure[first + lane // 2]
                slack = facts[INPUT_DRIFT, unit] * network.own_rounding
                facts[LOW, unit] = max(facts[LOW, unit], targets[shape.rows, lane] - slack)
                facts[HIGH, unit] = min(facts[HIGH, unit], slack - targets[shape.rows, lane + 1])
                if lower == LOWER_BY_CENTER:
                    for row in range(shape.rows):
                        units.envelopes[unit, 0, row] = targets[row, lane]
                        units.envelopes[unit, 1, row] = targets[row, lane + 1]


@inner
def _activate(network: Network, shape: Shape, units: Units, symbols: Symbols, layer: int) -> None:
    """Find the facts of each unit's output, and make a symbol of each unstable unit."""
    facts, lists = units.facts, units.lists
    first, stop = network.layers[layer, START], network.layers[layer, STOP]
    smooth = network.layers[layer, SMOOTH]
    for start in range(first, stop, WIDTH):
        _rectify(network, facts, start)
    live, passing = units.before[LIVE, layer], units.before[PASSING, layer]
    count = symbols.before[layer]
    for unit in range(first, stop):
        if smooth:
            _squash(network, facts, unit)
        lists[LIVE, live], lists[PASSING, passing], symbols.units[count] = unit, unit, unit
        live += facts[SIZE, unit] > 0
        passing += facts[PASSES, unit] > 0
        count += ((facts[LOW, unit] < 0) & (facts[HIGH, unit] > 0)) | smooth
    units.before[LIVE, layer + 1], units.before[PASSING, layer + 1] = live, passing
    symbols.before[layer + 1] = count
    kept = network.layers[layer, FIRST_KEPT]
    for symbol in range(symbols.before[layer], count):
        for start in range(kept, stop, WIDTH):
            symbols.forms[shape.rows + symbol, at(start)] = filled(0.0)
        unit, lines = symbols.units[symbol], symbols.lines[symbol]
        low, high = facts[LOW, unit], facts[HIGH, unit]
        slope = 0.0 if smooth else high / (high - low)
        gap = facts[WOBBLE, unit] if smooth else -slope * low
        active = 0.0 if smooth else 1.0 * (facts[CENTER, unit] > 0)
        lines[UPPER, at(0)], lines[TOP, at(0)] = filled(slope), filled(gap if smooth else high)
        lines[GAP, at(0)] = lines[TYPICAL_GAP, at(0)] = filled(gap)
        lines[LOWER_BY_CENTER, at(0)] = lines[LOWER_BY_RULES, at(0)] = filled(active)
        for lane in range(0, WIDTH, WIDTH // 2):
            lines[LOWER_BY_RULES, lane + 1] = active * (layer + 2 < len(network.layers))
            lines[LOWER_BY_RULES, lane + 2] = active * (layer == 0)
            lines[LOWER_BY_RULES, lane + 3] = 0.0 if network.knobs[1] == 0 else (1.0 * (slope > 0.5) if network.knobs[1] == 1 else slope)


@inline
def _rectify(network: Network, facts: Floats, start: int) -> None:
    low, high, leak = facts[LOW, at(start)], facts[HIGH, at(start)], network.units[LEAK, at(start)]
    drift, center = facts[INPUT_DRIFT, at(start)], facts[CENTER, at(start)]
    least, most = larger(low, low * leak), larger(high, high * leak)
    facts[MIDDLE, at(start)], facts[RADIUS, at(start)] = (least + most) * 0.5, (most - least) * 0.5
    facts[VALUE, at(start)] = larger(center, center * leak)
    facts[PASSES, at(start)] = if_positive(-low, leak, 1.0)
    # A unit that is off even in floats gives exactly 0: no drift, and nothing heard.
    gate = if_positive(high + drift, 1.0, leak)
    facts[GATE_LOW, at(start)], facts[GATE_HIGH, at(start)] = if_positive(drift - low, leak, 1.0), gate
    facts[SIZE, at(start)] = larger(high + drift, (drift - low) * leak)
    facts[DRIFT, at(start)] = drift * gate
    facts[HEARS, at(start)] = if_positive(facts[INPUT_HEARS, at(start)] * gate, 1.0, 0.0)


@inner
def _squash(network: Network, facts: Floats, unit: int) -> None:
    """Write tanh as its secant, plus a symbol from 0 to WOBBLE for how it strays from that."""
    low, high, drift = facts[LOW, unit], facts[HIGH, unit], facts[INPUT_DRIFT, unit]
    least, most = math.tanh(low), math.tanh(high)
    steepest = 1 - math.tanh(max(0.0, low - drift, -high - drift)) ** 2 + 1e-15
    slope = min(max((most - least) / max(high - low, 1e-300), 0.0), steepest, 1.0)
    # tanh(z) - slope * z has its extremes at the ends, and where tanh has that slope.
    turn = math.acosh(1 / math.sqrt(slope)) if slope > 0 else math.inf
    dip, crest = min(max(-turn, low), high), min(max(turn, low), high)
    ends = least - slope * low, most - slope * high
    floor = min(min(ends), math.tanh(dip) - slope * dip)
    facts[WOBBLE, unit] = max(max(ends), math.tanh(crest) - slope * crest) - floor
    facts[PASSES, unit], facts[SHIFT, unit] = slope, floor
    facts[MIDDLE, unit], facts[RADIUS, unit] = (least + most) / 2, (most - least) / 2
    facts[VALUE, unit], facts[HEARS, unit] = math.tanh(facts[CENTER, unit]), facts[INPUT_HEARS, unit]
    facts[GATE_LOW, unit], facts[GATE_HIGH, unit] = 0.0, steepest
    facts[DRIFT, unit] = drift * steepest + SQUASH_ROUNDINGS * network.precision
    facts[SIZE, unit] = max(-least, most) + facts[DRIFT, unit]
