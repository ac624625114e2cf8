"""The rounding margin: how far a float evaluation of a score can be from the exact one."""

from butfor._core.certify.kernels import inner
from butfor._core.certify.lanes import WIDTH, at, filled, total
from butfor._core.certify.networks.network import SQUASH_ROUNDINGS, Network
from butfor._core.certify.networks.units import Units
from butfor._core.space.schema import Floats

_MIDDLE, _RADIUS = range(2)
_NEGLIGIBLE = 1e-4  # of the score's range in the box


@inner
def margin_of(network: Network, units: Units, score: int, slopes: Floats) -> float:
    """Bound the model's error and our own in the unit `score`. `slopes` is room: (2, units).

    The unit's drift is such a bound, but it grows by the sum of the weights' magnitudes at each
    layer. Where that matters, each unit's own error is weighed by an interval that holds the
    score's slope in that unit, in which weights of opposite sign cancel. That is the mean value
    theorem on the path along which all errors grow from 0, and the gates hold all along it.
    """
    inputs, outputs, layers = units.inputs, units.outputs, network.layers
    drift, slack = inputs.drift[score], inputs.drift[score] * network.own_rounding
    if drift <= _NEGLIGIBLE * (inputs.high[score] - inputs.low[score]):
        return float(drift + slack)
    for start in range(0, layers.stop[network.last], WIDTH):
        slopes[_MIDDLE, at(start)] = slopes[_RADIUS, at(start)] = filled(0.0)
    slopes[_MIDDLE, score], margin = 1.0, inputs.own_drift[score]
    for layer in range(network.last, -1, -1):
        first, stop = layers.start[layer], layers.stop[layer]
        for start in range(first, stop if layer < network.last else first, WIDTH):
            middle, radius = slopes[_MIDDLE, at(start)], slopes[_RADIUS, at(start)]
            if layers.smooth[layer]:
                margin += total(abs(middle) + radius) * SQUASH_ROUNDINGS * network.precision
            least, most = outputs.least_gate[at(start)], outputs.most_gate[at(start)]
            radius = abs(middle) * (most - least) * 0.5 + radius * most
            middle = middle * (least + most) * 0.5
            slopes[_MIDDLE, at(start)], slopes[_RADIUS, at(start)] = middle, radius
            margin += total((abs(middle) + radius) * inputs.own_drift[at(start)])
        for index in range(units.live_before[layers.first_source[layer]], units.live_before[layer]):
            unit, middle, radius = units.live[index], filled(0.0), filled(0.0)
            for start in range(first, stop, WIDTH):
                middle += network.weights[unit, at(start)] * slopes[_MIDDLE, at(start)]
                radius += abs(network.weights[unit, at(start)]) * slopes[_RADIUS, at(start)]
            slopes[_MIDDLE, unit] += total(middle)
            slopes[_RADIUS, unit] += total(radius)
    return float(min(margin, drift) + slack)
