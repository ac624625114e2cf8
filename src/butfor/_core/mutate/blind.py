"""The network that cannot see the protected features, tuned to win back its accuracy."""

import numpy as np

from butfor._core.graph.decision import Rule
from butfor._core.graph.dense import Dense
from butfor._core.graph.graph import Graph
from butfor._core.mutate.tuning import Examples, Tuner, dense_layers, with_layers
from butfor._core.runtime.budget import Budget
from butfor._core.space import sampling
from butfor._core.space.schema import Mask
from butfor._core.space.variants import Variants

_ROUNDS, _STEPS, _BATCH, _STEP_SIZE = 10, 100, 256, 0.01


def open_weights(graph: Graph, variants: Variants) -> dict[int, Mask]:
    """Mark the weights of each dense node that do not read a protected or linked feature directly.

    With every dense layer silenced, only a column that comes straight from one differs between
    variants. A column that this sample misses only makes the proof from structure fail.
    """
    layers = dense_layers(graph)
    silenced = {p: Dense(np.zeros_like(d.weights), np.ones_like(d.bias)) for p, d in layers.items()}
    count = max(2, 4096 // len(variants))
    expanded = variants.expand(sampling.uniform(variants.schema, count, np.random.default_rng(0)))
    trace = with_layers(graph, silenced).trace(expanded.reshape(-1, expanded.shape[-1]))
    marks = {}
    for position, layer in layers.items():
        inputs = trace[graph.nodes[position].inputs[0]]
        inputs = inputs.reshape(count, len(variants), -1, len(layer.weights))
        steady = (inputs == inputs[:, :1]).all(axis=(0, 1, 2))
        marks[position] = np.repeat(steady[:, None], len(layer.bias), axis=1)
    return marks


def blind_network(
    graph: Graph,
    rule: Rule,
    variants: Variants,
    tuning: Examples,
    checking: Examples,
    budget: Budget,
    random: np.random.Generator,
) -> Graph:
    """Zero the weights that read the protected features, as if everyone had the mean value.

    Then tune the others, and return the network of the round that does best on `checking`.
    """
    free = open_weights(graph, variants)
    typical = tuning.draw(4096, random).rows
    for position, layer in dense_layers(graph).items():
        inputs = graph.trace(typical)[graph.nodes[position].inputs[0]]
        mean = inputs.reshape(-1, len(layer.weights)).mean(axis=0)
        kept = np.where(free[position], layer.weights, 0)
        cut = Dense(kept, layer.bias + mean @ (layer.weights - kept))
        graph = with_layers(graph, {position: cut})
    best, best_accuracy = graph, checking.accuracy(graph, rule)
    tuner = Tuner(graph, rule)
    tuner.calibrate(typical, free)
    for done in range(_ROUNDS):
        if budget.spent:
            break
        for _ in range(_STEPS):
            gradient = tuner.gradient(tuning.draw(_BATCH, random))
            tuner.step(gradient, _STEP_SIZE * (1 - done / _ROUNDS))
        tuned = tuner.graph(tuner.arrays)
        if (accuracy := checking.accuracy(tuned, rule)) > best_accuracy:
            best, best_accuracy = tuned, accuracy
    return best
