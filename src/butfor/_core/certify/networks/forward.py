"""Goes through the layers, and reduces the network on a box to its unstable units."""

from butfor._core.certify.kernels import inline, inner
from butfor._core.certify.lanes import WIDTH, Lanes, at, filled, if_positive, larger, smaller
from butfor._core.certify.networks.axes import Integers
from butfor._core.certify.networks.backward import (
    ALL_ZERO,
    BY_RANGE,
    Symbols,
    add_products,
    substitute,
)
from butfor._core.certify.networks.domain import (
    BASE,
    BASE_SIZE,
    LOW,
    SLOPE,
    SLOPE_SIZE,
    Domain,
    code_at,
    piece_of,
)
from butfor._core.certify.networks.grid import Grid, Shape, extent, moments
from butfor._core.certify.networks.network import Network
from butfor._core.certify.networks.units import Units, activate, is_unstable
from butfor._core.space.schema import Floats


@inner
def reduce_network(
    network: Network,
    domain: Domain,
    copy: Integers,
    grid: Grid,
    shape: Shape,
    units: Units,
    symbols: Symbols,
) -> None:
    """Fill in `units` and `symbols` for `copy`, a box with its protected features narrowed."""
    forms, sizes = symbols.forms, units.inputs.size
    for layer in range(network.last + 1):
        # The last layer's blocks also cover the unit that is always 0.
        first, stop = network.layers.start[layer], network.layers.stop[layer]
        stop += layer == network.last
        for start in range(first, stop, WIDTH):
            for row in range(shape.rows + symbols.before[layer]):
                forms[row, at(start)] = filled(0.0)
            forms[shape.axes, at(start)] = network.bias[at(start)]
            sizes[at(start)] = network.bias_size[at(start)]
        for feature in range(len(domain.free) if network.layers.reads_input[layer] else 0):
            _add_feature(domain, copy, grid, shape, feature, forms, sizes, first, stop)
        for start in range(first, stop, WIDTH):
            low, high = _add_ranges(network, grid, shape, units, symbols, layer, start)
            if network.layers.first_source[layer] < layer:
                least, most = _add_forms(network, grid, shape, units, symbols, layer, start)
                low, high = larger(low, least), smaller(high, most)
            slack = units.inputs.drift[at(start)] * network.own_rounding
            units.inputs.low[at(start)], units.inputs.high[at(start)] = low - slack, high + slack
        if layer < network.last:
            _tighten(network, grid, shape, units, symbols, layer)
            activate(network, shape, units, symbols, layer)


@inline
def _line(domain: Domain, copy: Integers, feature: int, piece: int) -> int:
    leader, pieces = domain.leader[feature], domain.pieces
    return int(pieces.linked_line[copy[LOW, leader], piece] if leader >= 0 else pieces.line[piece])


@inline
def _add_feature(
    domain: Domain,
    copy: Integers,
    grid: Grid,
    shape: Shape,
    feature: int,
    forms: Floats,
    sizes: Floats,
    first: int,
    stop: int,
) -> None:
    """Add the columns of one feature to the forms and the sizes of some units."""
    axis, effects = grid.axis_of[feature], domain.effects
    if axis >= 0 and grid.first_row[axis]:
        for start in range(first, stop, WIDTH):
            own, size = at(start), filled(0.0)
            for knot in range(grid.knots[axis]):
                line = _line(domain, copy, feature, grid.piece[knot, axis])
                code, row = grid.code[knot, axis], grid.first_row[axis] + knot
                forms[row, own] = effects[line, BASE, own] + effects[line, SLOPE, own] * code
                varying = effects[line, SLOPE_SIZE, own] * abs(code)
                size = larger(size, effects[line, BASE_SIZE, own] + varying)
            sizes[own] += size
        return
    piece = piece_of(domain, feature, copy[LOW, feature])
    line, low = (
        _line(domain, copy, feature, piece),
        code_at(domain.pieces, piece, copy[LOW, feature]),
    )
    high = grid.code[shape.knots - 1, axis] if axis >= 0 else low
    middle, radius, largest = (low + high) / 2, (high - low) / 2, max(-low, high)
    for start in range(first, stop, WIDTH):
        own = at(start)
        forms[shape.axes, own] += effects[line, BASE, own] + effects[line, SLOPE, own] * middle
        sizes[own] += effects[line, BASE_SIZE, own] + effects[line, SLOPE_SIZE, own] * largest
        if axis >= 0:
            forms[axis, own] = effects[line, SLOPE, own] * radius


@inline
def _add_ranges(
    network: Network,
    grid: Grid,
    shape: Shape,
    units: Units,
    symbols: Symbols,
    layer: int,
    start: int,
) -> tuple[Lanes, Lanes]:
    """Find the inputs of eight units by interval arithmetic, and return their ranges."""
    layers, inputs, outputs, own = network.layers, units.inputs, units.outputs, at(start)
    middle = center = symbols.forms[shape.axes, own]
    radius = drift = filled(0.0)
    if layers.reads_input[layer]:
        low, high = extent(grid, shape, symbols.forms, start)
        middle, radius = (low + high) * 0.5, (high - low) * 0.5
        center = moments(grid, shape, symbols.forms, start)[0]
    size, hears = inputs.size[own], network.hears_input[own]
    first, stop = units.live_before[layers.first_source[layer]], units.live_before[layer]
    for index in range(first, stop):
        unit = units.live[index]
        weight, magnitude = network.weights[unit, own], network.sizes[unit, own]
        middle = middle + weight * outputs.middle[unit]
        radius = radius + abs(weight) * outputs.radius[unit]
        center = center + weight * outputs.center[unit]
        size = size + magnitude * outputs.size[unit]
        drift = drift + magnitude * outputs.drift[unit]
        hears = hears + magnitude * outputs.hears[unit]
    roundings = layers.products[layer] * (stop - first) + layers.roundings[layer]
    inputs.own_drift[own] = size * (roundings * network.precision)
    inputs.drift[own] = drift + inputs.own_drift[own]
    inputs.center[own], inputs.hears[own] = center, if_positive(hears, 1.0, 0.0)
    return middle - radius, middle + radius


@inline
def _add_forms(
    network: Network,
    grid: Grid,
    shape: Shape,
    units: Units,
    symbols: Symbols,
    layer: int,
    start: int,
) -> tuple[Lanes, Lanes]:
    """Add the earlier units to eight forms, and return their ranges, with symbols as intervals."""
    forms, outputs, own = symbols.forms, units.outputs, at(start)
    source = network.layers.first_source[layer]
    first, stop = units.passing_before[source], units.passing_before[layer]
    for index in range(first, stop):
        unit = units.passing[index]
        symbols.factors[index, at(0)] = network.weights[unit, own] * outputs.passes[unit]
    rows = shape.rows + symbols.before[layer - 1]
    add_products(forms, start, rows, symbols, units.passing, first, stop)
    shift = filled(0.0)
    for symbol in range(symbols.before[source], symbols.before[layer]):
        unit = symbols.unit[symbol]
        forms[shape.rows + symbol, own] += network.weights[unit, own] * (1 - network.leak[unit])
        shift += network.weights[unit, own] * outputs.shift[unit]
    forms[shape.axes, own] += shift
    low, high = extent(grid, shape, forms, start)
    for symbol in range(symbols.before[layer]):
        top = forms[shape.rows + symbol, own] * symbols.top[symbol]
        low, high = low + smaller(top, 0.0), high + larger(top, 0.0)
    return low, high


@inner
def _tighten(
    network: Network, grid: Grid, shape: Shape, units: Units, symbols: Symbols, layer: int
) -> None:
    """Narrow the range of each unit that may be unstable, and find its envelopes.

    A pass takes four units, each with both signs. Before the first symbol, forms are exact.
    """
    inputs, targets, rows = units.inputs, symbols.targets, shape.rows + symbols.before[layer]
    for start in (BY_RANGE, ALL_ZERO):
        count = 0
        for unit in range(network.layers.start[layer], network.layers.stop[layer]):
            units.unsure[count] = unit
            count += is_unstable(network, inputs, layer, unit)
        if rows == shape.rows:
            for index in range(count):
                unit = units.unsure[index]
                for row in range(rows):
                    units.envelopes[2 * unit, row] = symbols.forms[row, unit]
                    units.envelopes[2 * unit + 1, row] = -symbols.forms[row, unit]
            return
        for first in range(0, count, WIDTH // 2):
            for lane in range(0, WIDTH, 2):
                unit = units.unsure[min(first + lane // 2, count - 1)]
                for row in range(rows):
                    targets[row, start + lane] = symbols.forms[row, unit]
                    targets[row, start + lane + 1] = -symbols.forms[row, unit]
            loss = substitute(symbols, shape, layer, start)
            targets[shape.axes, at(start)] += loss
            symbols.factors[0, at(0)] = extent(grid, shape, targets, start)[0]
            for lane in range(0, min(WIDTH, 2 * (count - first)), 2):
                unit = units.unsure[first + lane // 2]
                slack = inputs.drift[unit] * network.own_rounding
                inputs.low[unit] = max(inputs.low[unit], symbols.factors[0, lane] - slack)
                inputs.high[unit] = min(inputs.high[unit], slack - symbols.factors[0, lane + 1])
                for row in range(shape.rows if start == BY_RANGE else 0):
                    units.envelopes[2 * unit, row] = targets[row, start + lane]
                    units.envelopes[2 * unit + 1, row] = targets[row, start + lane + 1]
