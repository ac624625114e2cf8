"""Goes through the layers, and reduces the network on a box to its unstable units."""

from butfor._core.certify.networks.backward import add_products, substitute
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
from butfor._core.certify.networks.grid import extent, moments
from butfor._core.certify.networks.job import ALL_ZERO, BY_RANGE, NetworkJob, Shape
from butfor._core.certify.networks.units import activate, is_unstable
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import (
    WIDTH,
    Lanes,
    at,
    filled,
    if_positive,
    larger,
    smaller,
)
from butfor._core.space.schema import Indices


@step
def reduce_network(job: NetworkJob, shape: Shape) -> None:
    """Fill in the units and the symbols, for `job.copy`."""
    network, symbols, inputs = job.network, job.symbols, job.inputs
    for layer in range(network.last + 1):
        # The last layer's blocks also cover the unit that is always 0.
        first, stop = network.layers.start[layer], network.layers.stop[layer]
        stop += layer == network.last
        for start in range(first, stop, WIDTH):
            for row in range(shape.rows + symbols.before[layer]):
                symbols.forms[row, at(start)] = filled(0.0)
            symbols.forms[shape.axes, at(start)] = network.bias[at(start)]
            inputs.size[at(start)] = network.bias_size[at(start)]
        for feature in range(len(job.domain.free) if network.layers.reads_input[layer] else 0):
            _add_feature(job, shape, feature, first, stop)
        for start in range(first, stop, WIDTH):
            low, high = _add_ranges(job, shape, layer, start)
            if network.layers.first_source[layer] < layer:
                least, most = _add_forms(job, shape, layer, start)
                low, high = larger(low, least), smaller(high, most)
            slack = inputs.error[at(start)] * network.own_rounding
            inputs.low[at(start)], inputs.high[at(start)] = low - slack, high + slack
        if layer < network.last:
            _tighten(job, shape, layer)
            activate(job, shape, layer)


@step
def _line(domain: Domain, copy: Indices, feature: int, piece: int) -> int:
    leader, pieces = domain.leader[feature], domain.pieces
    return int(pieces.linked_line[copy[LOW, leader], piece] if leader >= 0 else pieces.line[piece])


@step
def _add_feature(job: NetworkJob, shape: Shape, feature: int, first: int, stop: int) -> None:
    """Add the columns of one feature to the forms and the sizes of some units."""
    domain, copy, grid, axis = job.domain, job.copy, job.grid, job.grid.axis_of[feature]
    forms, sizes, effects = job.symbols.forms, job.inputs.size, domain.effects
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
    line = _line(domain, copy, feature, piece)
    low = code_at(domain.pieces, piece, copy[LOW, feature])
    high = grid.code[grid.knots[axis] - 1, axis] if axis >= 0 else low
    middle, radius, largest = (low + high) / 2, (high - low) / 2, max(-low, high)
    for start in range(first, stop, WIDTH):
        own = at(start)
        forms[shape.axes, own] += effects[line, BASE, own] + effects[line, SLOPE, own] * middle
        sizes[own] += effects[line, BASE_SIZE, own] + effects[line, SLOPE_SIZE, own] * largest
        if axis >= 0:
            forms[axis, own] = effects[line, SLOPE, own] * radius


@step
def _add_ranges(job: NetworkJob, shape: Shape, layer: int, start: int) -> tuple[Lanes, Lanes]:
    """Find the inputs of eight units by interval arithmetic, and return their ranges."""
    network, symbols, inputs, outputs = job.network, job.symbols, job.inputs, job.outputs
    layers, own = network.layers, at(start)
    middle = center = symbols.forms[shape.axes, own]
    radius = error = filled(0.0)
    if layers.reads_input[layer]:
        low, high = extent(job.grid, shape, symbols.forms, start)
        middle, radius = (low + high) * 0.5, (high - low) * 0.5
        center = moments(job.grid, shape, symbols.forms, start)[0]
    size, depends = inputs.size[own], network.reads_protected[own]
    first, stop = job.lists.live_before[layers.first_source[layer]], job.lists.live_before[layer]
    for index in range(first, stop):
        unit = job.lists.live[index]
        weight, magnitude = network.weights[unit, own], network.sizes[unit, own]
        middle = middle + weight * outputs.middle[unit]
        radius = radius + abs(weight) * outputs.radius[unit]
        center = center + weight * outputs.center[unit]
        size = size + magnitude * outputs.size[unit]
        error = error + magnitude * outputs.error[unit]
        depends = depends + magnitude * outputs.depends_on_protected[unit]
    roundings = layers.products[layer] * (stop - first) + layers.roundings[layer]
    inputs.own_error[own] = size * (roundings * network.precision)
    inputs.error[own] = error + inputs.own_error[own]
    inputs.center[own] = center
    inputs.depends_on_protected[own] = if_positive(depends, 1.0, 0.0)
    return middle - radius, middle + radius


@step
def _add_forms(job: NetworkJob, shape: Shape, layer: int, start: int) -> tuple[Lanes, Lanes]:
    """Add the earlier units to eight forms, and return their ranges, with symbols as intervals."""
    network, symbols, outputs = job.network, job.symbols, job.outputs
    forms, own = symbols.forms, at(start)
    source = network.layers.first_source[layer]
    first, stop = job.lists.sloped_before[source], job.lists.sloped_before[layer]
    for index in range(first, stop):
        unit = job.lists.sloped[index]
        symbols.factors[index, at(0)] = network.weights[unit, own] * outputs.slope[unit]
    rows = shape.rows + symbols.before[layer - 1]
    add_products(forms, start, rows, symbols, job.lists.sloped, first, stop)
    shift = filled(0.0)
    for symbol in range(symbols.before[source], symbols.before[layer]):
        unit = symbols.unit[symbol]
        forms[shape.rows + symbol, own] += network.weights[unit, own] * (1 - network.leak[unit])
        shift += network.weights[unit, own] * outputs.shift[unit]
    forms[shape.axes, own] += shift
    low, high = extent(job.grid, shape, forms, start)
    for symbol in range(symbols.before[layer]):
        top = forms[shape.rows + symbol, own] * symbols.top[symbol]
        low, high = low + smaller(top, 0.0), high + larger(top, 0.0)
    return low, high


@step
def _tighten(job: NetworkJob, shape: Shape, layer: int) -> None:
    """Narrow the range of each unit that may be unstable, and find its envelopes.

    A pass takes four units, each with both signs. Before the first symbol, forms are exact.
    """
    network, symbols, inputs = job.network, job.symbols, job.inputs
    targets, rows = symbols.targets, shape.rows + symbols.before[layer]
    for start in (BY_RANGE, ALL_ZERO):
        count = 0
        for unit in range(network.layers.start[layer], network.layers.stop[layer]):
            job.lists.unstable[count] = unit
            count += is_unstable(job, layer, unit)
        if rows == shape.rows:
            for index in range(count):
                unit = job.lists.unstable[index]
                for row in range(rows):
                    symbols.envelopes[unit, 0, row] = symbols.forms[row, unit]
                    symbols.envelopes[unit, 1, row] = -symbols.forms[row, unit]
            return
        for first in range(0, count, WIDTH // 2):
            for lane in range(0, WIDTH, 2):
                unit = job.lists.unstable[min(first + lane // 2, count - 1)]
                for row in range(rows):
                    targets[row, start + lane] = symbols.forms[row, unit]
                    targets[row, start + lane + 1] = -symbols.forms[row, unit]
            loss = substitute(symbols, shape, layer, start)
            targets[shape.axes, at(start)] += loss
            symbols.factors[0, at(0)] = extent(job.grid, shape, targets, start)[0]
            for lane in range(0, min(WIDTH, 2 * (count - first)), 2):
                unit = job.lists.unstable[first + lane // 2]
                slack = inputs.error[unit] * network.own_rounding
                inputs.low[unit] = max(inputs.low[unit], symbols.factors[0, lane] - slack)
                inputs.high[unit] = min(inputs.high[unit], slack - symbols.factors[0, lane + 1])
                for row in range(shape.rows if start == BY_RANGE else 0):
                    symbols.envelopes[unit, 0, row] = targets[row, start + lane]
                    symbols.envelopes[unit, 1, row] = targets[row, start + lane + 1]
