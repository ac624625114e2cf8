"""The rounding margin: how far a float evaluation of a score can be from the exact one."""

from butfor._core.certify.kernels import inner
from butfor._core.certify.lanes import WIDTH, at, filled, total
from butfor._core.certify.networks.forward import *
from butfor._core.certify.networks.problem import *
from butfor._core.space.schema import Floats

_MIDDLE, _RADIUS = range(2)


@inner
def margin_of(network: Network, units: Units, score: int, gradient: Floats) -> float:
    """Bound the error of the unit `score` of the last layer. `gradient` is room: (2, units).

    The unit's drift is such a bound, but it grows by the sum of the weights' magnitudes at each
    layer. Where that matters, this weighs each unit's own error by an interval that holds the
    score's slope in that unit, in which weights of opposite sign cancel. It is the mean value
    theorem along the path on which all errors grow from 0, and the gates hold all along it.
    """
    facts, layers, last = units.facts, network.layers, len(network.layers) - 1
    drift = facts[INPUT_DRIFT, score]
    slack = drift * network.own_rounding
    if drift <= network.knobs[2] * (facts[HIGH, score] - facts[LOW, score]):
        return float(drift + slack)
    for start in range(0, layers[last, STOP], WIDTH):
        gradient[_MIDDLE, at(start)] = gradient[_RADIUS, at(start)] = filled(0.0)
    gradient[_MIDDLE, score], margin = 1.0, facts[OWN_DRIFT, score]
    for layer in range(last, -1, -1):
        first, stop = layers[layer, START], layers[layer, STOP]
        for start in range(first, stop if layer < last else first, WIDTH):
            middle, radius = gradient[_MIDDLE, at(start)], gradient[_RADIUS, at(start)]
            if layers[layer, SMOOTH]:
                margin += total(abs(middle) + radius) * SQUASH_ROUNDINGS * network.precision
            low, high = facts[GATE_LOW, at(start)], facts[GATE_HIGH, at(start)]
            middle, radius = middle * (low + high) * 0.5, abs(middle) * (high - low) * 0.5 + radius * high
            gradient[_MIDDLE, at(start)], gradient[_RADIUS, at(start)] = middle, radius
            margin += total((abs(middle) + radius) * facts[OWN_DRIFT, at(start)])
        source = layers[layer, FIRST_SOURCE]
        for unit in units.lists[LIVE, units.before[LIVE, source] : units.before[LIVE, layer]]:
            middle, radius = filled(0.0), filled(0.0)
            for start in range(first, stop, WIDTH):
                weight = network.weights[unit, at(start)]
                middle += weight * gradient[_MIDDLE, at(start)]
                radius += abs(weight) * gradient[_RADIUS, at(start)]
            gradient[_MIDDLE, unit] += total(middle)
            gradient[_RADIUS, unit] += total(radius)
    return float(min(margin, drift) + slack)
