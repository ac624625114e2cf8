"""The network that cannot see the protected features, tuned to win back its accuracy."""

import numpy as np

from butfor._core.graph.dense import Dense
from butfor._core.graph.graph import Graph
from butfor._core.mutate.problem import Tuning, dense_layers, with_layers
from butfor._core.mutate.tuning import Tuner
from butfor._core.runtime.budget import Budget

_ROUNDS, _STEPS, _BATCH, _STEP_SIZE = 10, 100, 256, 0.01


def blind_network(problem: Tuning, budget: Budget, rng: np.random.Generator) -> Graph:
    """Zero the weights that read the protected features, as if everyone had the mean value.

    Then tune the others, and return the network of the round that does best on the checking rows.
    """
    graph, rule, tuning, checking = problem.graph, problem.rule, problem.tuning, problem.checking
    free = problem.open_weights()
    typical = tuning.draw(4096, rng).rows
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
            gradient = tuner.gradient(tuning.draw(_BATCH, rng))
            tuner.step(gradient, _STEP_SIZE * (1 - done / _ROUNDS))
        tuned = tuner.graph(tuner.arrays)
        if (accuracy := checking.accuracy(tuned, rule)) > best_accuracy:
            best, best_accuracy = tuned, accuracy
    return best
