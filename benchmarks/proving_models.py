"""Networks whose fairness is known by construction, most of them made from the benchmark ones."""

from collections.abc import Sequence

import numpy as np

from butfor._core.formats.keras.create import dense_network_file
from butfor._core.graph.dense import Dense
from butfor._core.graph.model import GraphModel
from butfor._core.space import sampling
from butfor._core.space.schema import Floats

Layers = list[tuple[Floats, Floats]]


def layers_of(model: GraphModel) -> Layers:
    steps = (node.operation for node in model.graph.nodes)
    return [(s.weights.copy(), s.bias.copy()) for s in steps if isinstance(s, Dense)]


def as_file(layers: Layers) -> bytes:
    """Return a Keras file with ReLU between the layers, and a sigmoid at the end."""
    activations = ["relu"] * (len(layers) - 1) + ["sigmoid"]
    return dense_network_file([(*layer, f) for layer, f in zip(layers, activations, strict=True)])


def logits(layers: Layers, rows: Floats) -> Floats:
    for weights, bias in layers[:-1]:
        rows = np.maximum(rows @ weights + bias, 0)
    return (rows @ layers[-1][0] + layers[-1][1])[:, 0]


def zeroed(layers: Layers, feature: int) -> Layers:
    """Set the weights out of one feature to zero."""
    weights = layers[0][0].copy()
    weights[feature] = 0
    return [(weights, layers[0][1]), *layers[1:]]


def beside(first: Layers, second: Layers) -> Layers:
    """Return the network whose logit is the sum of those of two networks of one depth."""
    joined = []
    for number, ((left, left_bias), (right, right_bias)) in enumerate(
        zip(first, second, strict=True), 1
    ):
        if number > 1:
            left, right = (
                np.vstack([left, np.zeros((len(right), left.shape[1]))]),
                np.vstack([np.zeros((len(left), right.shape[1])), right]),
            )
        last = number == len(first)
        joined.append(
            (left + right, left_bias + right_bias)
            if last
            else (np.hstack([left, right]), np.append(left_bias, right_bias))
        )
    return joined


def deepened(layers: Layers, depth: int) -> Layers:
    """Repeat the last hidden layer's values until there are `depth` layers."""
    width = len(layers[-1][0])
    return [*layers[:-1], *[(np.eye(width), np.zeros(width))] * (depth - len(layers)), layers[-1]]


def with_needle(layers: Layers, protected: int, spot: Floats, features: Sequence[int]) -> Layers:
    """Reverse the decision for protected value 1 exactly where `features` are as in `spot`."""
    each = np.eye(len(spot))
    distance = np.hstack([each[:, features], -each[:, features], each[:, [protected]]])
    offsets = np.concatenate([-spot[features], spot[features], [0]])
    bump = np.append(-np.ones(2 * len(features)), 1)[:, None]
    at_spot = logits(layers, spot[None])[0]
    needle = [(distance, offsets), (bump, np.zeros(1)), (np.array([[-2 * at_spot]]), np.zeros(1))]
    depth = max(len(layers), len(needle))
    return beside(deepened(layers, depth), deepened(needle, depth))


def with_bonus(layers: Layers, protected: int, start: float) -> Layers:
    """Add up to 1 to the logit for protected value 1, but only where it is already above `start`.

    With `start` above zero, that never changes a decision, which only the values can show.
    """
    depth = len(layers)
    own = np.eye(len(layers[0][0]))[:, [protected]]
    *hidden, (weights, bias) = deepened([(own, np.zeros(1)), (np.ones((1, 1)), np.zeros(1))], depth)
    *both, (last, last_bias) = beside(layers, [*hidden, (0 * weights, bias)])
    carried = np.eye(len(last))[:, [-1]]
    parts = np.hstack([last, -last, last + carried])
    offsets = np.concatenate([last_bias, -last_bias, last_bias - start - 1])
    return [*both, (parts, offsets), (np.array([[1.0], [-1.0], [1.0]]), np.zeros(1))]


def scorecard(model: GraphModel, protected: int, points: float) -> Layers:
    """Give whole points for each feature, `points` for the protected one, and a mark at a half.

    Less than half a point never changes a decision, because no total falls between whole numbers.
    """
    random = np.random.default_rng(0)
    weights = random.integers(-9, 10, len(model.schema.features)).astype(float)
    weights[protected] = 0
    mark = np.rint(np.median(sampling.uniform(model.schema, 999, random) @ weights)) + 0.5
    weights[protected] = points
    both_ways = (np.column_stack([weights, -weights]), np.array([-mark, mark]))
    return [both_ways, (np.array([[1.0], [-1.0]]), np.zeros(1))]
