"""Random models on domains small enough to list, and the brute-force answer for them."""

from itertools import pairwise, product

import numpy as np

from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Cast
from butfor._core.graph.decision import Threshold, Tolerance
from butfor._core.graph.dense import Dense
from butfor._core.graph.graph import Builder
from butfor._core.graph.model import GraphModel
from butfor._core.space.schema import Feature, Schema


def integers(**ranges):
    return Schema(
        features=tuple(
            Feature(name=name, type="integer", min=low, max=high)
            for name, (low, high) in ranges.items()
        )
    )


def model_of(schema, builder, output, rule=None):
    graph, rule = builder.finish(output), rule or Threshold()
    classes = () if isinstance(rule, Tolerance) else tuple(range(max(2, graph.output.shape[0])))
    return GraphModel(name="small", schema=schema, rule=rule, named_classes=classes, graph=graph)


def network(schema, layers, *, hidden="relu", last="sigmoid", rule=None, dtype=np.float32):
    """Stack (weights, bias) layers on the schema's codes."""
    builder = Builder((len(schema.features),))
    x = builder.add(Cast(np.dtype(dtype)), builder.INPUT, "input")
    return model_of(schema, builder, stack(builder, x, layers, hidden, last, dtype), rule)


def stack(builder, x, layers, hidden="relu", last="sigmoid", dtype=np.float32):
    for number, (weights, bias) in enumerate(layers, 1):
        x = builder.add(Dense(np.array(weights, dtype), np.array(bias, dtype)), x, f"d{number}")
        activation = Activation(last if number == len(layers) else hidden, 0.1)
        x = builder.add(activation, x, f"d{number}")
    return x


def everybody(schema):
    codes = [
        [*np.arange(feature.low, feature.high + 1), *[np.nan] * feature.missing]
        for feature in schema.features
    ]
    return np.array(list(product(*codes)), float)


def witnesses(model, relation):
    """List every witness as (a, b), straight from the definition."""
    variants, rows = relation.variants, everybody(model.schema)
    rows = rows[variants.admits(rows)]
    outcomes = model.decide(rows)
    outcome = {row.tobytes(): each for row, each in zip(rows, outcomes, strict=True)}
    moves = np.zeros((1, rows.shape[1]))
    for feature, reach in relation.epsilon.items():
        steps = np.arange(-reach, reach + 1)[:, None] * np.eye(rows.shape[1])[feature]
        moves = (moves[:, None] + steps).reshape(-1, rows.shape[1])
    one_way, found = relation.one_way, []
    individuals = {own.tobytes(): own for own in variants.expand(everybody(model.schema))}
    for own in individuals.values():
        for (i, a), (j, unmoved), move in product(enumerate(own), enumerate(own), moves):
            b = unmoved + move
            if i == j or a.tobytes() not in outcome or b.tobytes() not in outcome:
                continue
            first, second = outcome[a.tobytes()], outcome[b.tobytes()]
            if one_way is None:
                broken = abs(first - second) > model.rule.gap
            elif one_way.favorable is None:
                broken = first - second > model.rule.gap
            else:
                broken = first == one_way.favorable != second
            if broken and (one_way is None or one_way.group[j] > one_way.group[i]):
                found.append((a, b))
    return found


def is_among(pair, found):
    return any(
        np.array_equal(pair.a, a, equal_nan=True) and np.array_equal(pair.b, b, equal_nan=True)
        for a, b in found
    )


def random_layers(rng, widths, *, style="plain", heard=1.0):
    """Return layers whose first input, the protected one, has its weights scaled by `heard`.

    Style "ties" has small whole weights, so that many logits are exactly zero. "huge" and "tiny"
    scale the hidden units far up or down, and "mixed" gives each its own scale.
    """
    layers = []
    for inputs, units in pairwise(widths):
        weights, bias = rng.normal(size=(inputs, units)), rng.normal(size=units)
        layers.append([np.rint(weights), np.rint(bias)] if style == "ties" else [weights, bias])
    layers[0][0][0] *= heard
    powers = {"huge": 15, "tiny": -20, "mixed": rng.integers(-12, 12, widths[1])}
    if style in powers:
        scale = 10.0 ** np.broadcast_to(powers[style], widths[1])
        layers[0] = [part * scale for part in layers[0]]
        if style != "huge":
            layers[1][0] = layers[1][0] / scale[:, None]
    return layers


def centered(schema, layers, **options):
    """Return the network with its last bias moved, so that it gives more than one decision."""
    logits = network(schema, layers, **{**options, "last": "linear"}).graph.evaluate(
        everybody(schema)
    )
    weights, bias = layers[-1]
    middle = np.median(logits, axis=0)
    shift = middle if (middle == np.rint(middle)).all() else logits.mean(axis=0)
    return network(schema, [*layers[:-1], (weights, bias - shift)], **options)


def on_a_lattice(sizes, seed, style):
    """A network of 1 + seed layers on integers with so many values. Seed 1 puts them near 2**20."""
    rng, first = np.random.default_rng(seed), 2**20 * (seed == 1)
    spans = {f"x{n}": (first, first + size - 1) for n, size in enumerate(sizes)}
    layers = random_layers(rng, [1 + len(sizes), *[12, 9, 6][: 1 + seed], 1], style=style)
    weights = layers[0][0] * np.array([1, *(8 / size for size in sizes)])[:, None]
    layers[0] = weights, layers[0][1] - (first + np.divide(sizes, 2)) @ weights[1:]
    return centered(integers(sex=(0, 1 + seed % 2), **spans), layers)


def needle(spot, values=100, *, base=True):
    """Return layers for (sex, *features) that treat the sexes alike, except at `spot`.

    With `base`, the first feature alone decides everywhere else, both ways.
    """
    count = len(spot)
    first = np.zeros((count + 1, 2 * count + 2))
    first[1:, : 2 * count] = np.hstack([np.eye(count), -np.eye(count)])
    first[0, -2] = first[1, -1] = 1
    second = np.zeros((2 * count + 2, 2))
    second[: 2 * count, 0], second[-2, 0], second[-1, 1] = -1, 1, 1
    last = [[-2.0 * values if base else 2.0], [1.0 * base]]
    return [
        (first, [*-np.array(spot), *spot, 0, 0]),
        (second, [0, 0]),
        (last, [0.5 - spot[0] if base else -1]),
    ]
