"""Gradient descent on chosen weights of a dense classifier."""

from collections.abc import Mapping

import numpy as np
from scipy.special import softmax

from butfor._core.graph.decision import Rule
from butfor._core.graph.dense import Dense
from butfor._core.graph.gradient import backward
from butfor._core.graph.graph import Graph, Tensor
from butfor._core.graph.logits import Logits
from butfor._core.mutate.problem import LabeledRows, dense_layers, with_layers
from butfor._core.space.schema import Floats, Indices, Mask, Rows

# For each dense node's position, an array of its weights with the bias as a last row.
Arrays = dict[int, Tensor]


class Tuner:
    """Adam, with steps measured in each neuron's own spread, since inputs come in any scale.

    A weight moves together with its neuron's bias, so that the neuron's mean stays where it is.
    Without that, raw inputs such as an age make every step a shift of the threshold.
    """

    def __init__(self, graph: Graph, rule: Rule) -> None:
        self._original, self._rule = graph, rule
        self.arrays: Arrays = {
            position: np.vstack([layer.weights, layer.bias])
            for position, layer in dense_layers(graph).items()
        }
        self._logits = Logits.of(self._graph_over(self.arrays), rule)  # follows `arrays`
        self._means: Arrays = {}
        self._strides: Arrays = {}
        self.restart(self.arrays)

    def restart(self, arrays: Arrays) -> None:
        """Go on from other weights, with no momentum."""
        for position, array in arrays.items():
            self.arrays[position][:] = array
        self._first = {p: np.zeros_like(array) for p, array in arrays.items()}
        self._second = {p: np.zeros_like(array) for p, array in arrays.items()}
        self._steps = 0

    def graph(self, arrays: Arrays) -> Graph:
        """Return the network with a copy of these weights."""
        return self._graph_over({position: array.copy() for position, array in arrays.items()})

    def _graph_over(self, arrays: Arrays) -> Graph:
        return with_layers(self._original, {p: Dense(a[:-1], a[-1]) for p, a in arrays.items()})

    def calibrate(self, rows: Rows, free: Mapping[int, Mask]) -> None:
        """Measure each layer on typical rows. Only `free` weights, and their biases, will move."""
        trace = self._logits.graph.trace(rows)
        for position, array in self.arrays.items():
            inputs = self._inputs(trace, position)
            self._means[position] = inputs.mean(axis=0)
            spread_in = np.append(_floored(inputs.std(axis=0), 0.2), 1)
            spread_out = _floored(trace[position].reshape(-1, array.shape[1]).std(axis=0), 0.5)
            moving = np.vstack([free[position], free[position].any(axis=0)])
            together = np.sqrt(np.maximum(1, moving.sum(axis=0)))
            stride = moving * spread_out / together / spread_in[:, None]
            self._strides[position] = stride.astype(array.dtype)

    def gradient(
        self, examples: LabeledRows, pairs: Rows | None = None, pull: Floats | None = None
    ) -> Arrays:
        """Differentiate the mean cross-entropy, plus the mean of `pull` times each pair's gap.

        `pairs` has shape (pairs, 2, features). A gap is the total variation between the two
        variants' probabilities, so its mean over individuals is a smooth version of the rate.
        """
        logits, count = self._logits, len(examples)
        rows = examples.rows
        if pairs is not None:
            rows = np.concatenate([rows, pairs.reshape(-1, rows.shape[1])])
        trace = logits.graph.trace(rows)
        slope = self._label_slope(trace[-1][:count], examples.labels) / count
        if pairs is not None and pull is not None:
            shares = softmax(logits.merits(trace[-1][count:]), axis=1).reshape(len(pairs), 2, -1)
            sign = np.sign(shares - shares[:, ::-1]) * (pull / (2 * len(pairs)))[:, None, None]
            of_gap = shares * (sign - (sign * shares).sum(axis=-1, keepdims=True))
            slope = np.concatenate([slope, of_gap.reshape(-1, slope.shape[1])])
        found = backward(logits.graph, trace, slope @ logits.weights.T, self.arrays).weights
        return {
            p: np.vstack([by["weights"] - np.outer(self._means[p], by["bias"]), by["bias"]])
            for p, by in found.items()
        }

    def stiffness(self, examples: LabeledRows) -> Arrays:
        """Return the empirical Fisher information of each weight: what moving it costs in fit."""
        logits = self._logits
        trace = logits.graph.trace(examples.rows)
        slope = self._label_slope(trace[-1], examples.labels) @ logits.weights.T
        slopes = backward(logits.graph, trace, slope).nodes
        return {
            p: np.square(self._inputs(trace, p) - self._means[p]).T
            @ np.square(slopes[p].reshape(-1, array.shape[1]))
            / len(examples)
            for p, array in self.arrays.items()
        }

    def step(self, gradient: Arrays, size: float) -> None:
        self._steps += 1
        size *= min(1, self._steps / 30)  # until Adam's averages mean something
        for position, slope in gradient.items():
            first, second = self._first[position], self._second[position]
            first += 0.1 * (slope - first)
            second += 0.01 * (slope * slope - second)
            move = first / (np.sqrt(second / (1 - 0.99**self._steps)) + 1e-9)
            move *= size * self._strides[position]
            move[-1] -= self._means[position] @ move[:-1]
            self.arrays[position] -= move

    def _label_slope(self, raw: Tensor, labels: Indices) -> Floats:
        """Return the derivative of the cross-entropy by the merits.

        A probability is fitted to the labels as it stands, or tuning would undo a threshold.
        """
        logits = self._logits
        merits = raw @ logits.weights if logits.squash else logits.merits(raw)
        slope: Floats = softmax(merits, axis=1)
        slope[np.arange(len(labels)), labels] -= 1
        return slope

    def _inputs(self, trace: list[Tensor], position: int) -> Tensor:
        inputs = trace[self._original.nodes[position].inputs[0]]
        return inputs.reshape(-1, inputs.shape[-1])


def _floored(spreads: Tensor, share: float) -> Tensor:
    """Keep a column that hardly varies, such as a ReLU that is off, from a step of any size."""
    return np.asarray(np.maximum(spreads, share * spreads.mean() or 1.0))
