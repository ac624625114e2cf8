"""Small random tree models with every kind of column, and their rate by brute force."""

from itertools import product

import numpy as np

from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Arithmetic, Bin, Cast, Concatenate, Impute, Lookup, Select
from butfor._core.graph.decision import Argmax, Threshold, Tolerance
from butfor._core.graph.graph import Builder
from butfor._core.graph.model import GraphModel
from butfor._core.graph.trees import TreeEnsemble
from butfor._core.graph.witness import has_witness
from butfor._core.space.schema import Feature, Link, Schema
from tests.graph.forests import random_tree

FEATURES = (
    Feature(name="age", type="integer", min=-2, max=6, missing=True),
    Feature(name="hours", type="integer", min=0, max=7),
    Feature(name="job", type="category", values=("a", "b", "c", "d"), missing=True),
    Feature(name="role", type="category", values=("wife", "child", "husband")),
    Feature(name="sex", type="category", values=("f", "m")),
    Feature(name="race", type="category", values=("x", "y", "z")),
)
LINK = Link(feature="role", follows="sex", values=({"f": "wife", "m": "husband"},))

# The ensemble's outputs, the width of a leaf, the last activation and the rule.
HEADS = {
    "margin": (1, 1, None, Threshold(0.25, inclusive=True)),
    "sigmoid": (1, 1, "sigmoid", Threshold(0.6)),
    "two probabilities": (2, 1, "softmax", Threshold(0.4)),
    "votes": (2, 2, None, Argmax()),
    "three classes": (3, 1, "softmax", Argmax()),
    "three votes": (3, 3, None, Argmax()),
    "one against all": (3, 1, "sigmoid", Argmax()),
    "regression": (1, 1, None, Tolerance(0.75)),
    "probability": (1, 1, "sigmoid", Tolerance(0.125)),
    "count": (1, 1, "exponential", Tolerance(0.5)),
}


def random_model(seed, head, *, features=FEATURES, step=None, dtype=np.float64, **schema):
    rng = np.random.default_rng(seed)
    builder = Builder((len(features),))

    def column(index, *steps):
        node = builder.add(Select((index,)), 0, "columns")
        for each in steps:
            node = builder.add(each, node, "columns")
        return node

    falling = Arithmetic("multiply", np.array([-0.7]))
    parts = [
        column(0, *([Impute(np.array([1.0]))] if seed % 3 == 0 else []), falling),
        column(1) if seed % 4 else column(1, Bin(np.array([2.0, 5.0])), Lookup(np.eye(4)[:, 1:2])),
        column(2, Lookup(np.eye(5)[:, :4])) if seed % 2 else column(2),
        *(column(index) for index in range(3, len(features))),
    ]
    inputs = builder.add(Cast(np.dtype(dtype)), builder.add(Concatenate(), parts, "all"), "all")
    ends = np.array([np.linspace(f.low, f.high, 9).round() for f in features]).T
    seen = builder.finish(inputs).evaluate(ends)
    thresholds = [np.append(np.unique(own)[:-1], own.mean()) for own in seen.T]
    outputs, width, activation, rule = HEADS[head]
    options = {"width": width, "step": step, "special": seed % 5 < 2}
    trees = [
        random_tree(rng, thresholds, 4, output=n % (outputs // width), **options) for n in range(9)
    ]
    ensemble = TreeEnsemble.of(trees, np.zeros(outputs), dtype=dtype, divisor=1 + seed % 2)
    node = builder.add(ensemble, inputs, "trees")
    if seed % 3 == 1:
        node = builder.add(Arithmetic("multiply", np.array([-0.5])), node, "scale")
        node = builder.add(Arithmetic("subtract", np.array([0.25])), node, "shift")
    if activation:
        node = builder.add(Activation(activation), node, activation)
    return GraphModel(
        name="trees",
        schema=Schema(features=features, **schema),
        rule=rule,
        named_classes=() if isinstance(rule, Tolerance) else tuple(range(max(2, outputs))),
        graph=builder.finish(node),
    )


def everybody(schema):
    codes = [[*np.arange(f.low, f.high + 1), *[np.nan] * f.missing] for f in schema.features]
    return np.array(list(product(*codes)))


def weights_of(rows, measure):
    return np.prod(
        [
            np.where(np.isnan(codes), marginal.missing, marginal.weight(codes, codes))
            for marginal, codes in zip(measure.marginals, rows.T, strict=True)
        ],
        axis=0,
    )


def true_rate(model, variants, measure=None):
    rows = everybody(model.schema)
    rows = rows[variants.admits(rows)]
    weights = None if measure is None else weights_of(rows, measure)
    return np.average(has_witness(model, variants, rows), weights=weights)
