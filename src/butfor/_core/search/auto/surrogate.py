"""A small network that imitates the model, refitted a little after each batch of answers.

It is written out here because the search needs gradients with respect to the input, and training
steps that cost well under a millisecond.
"""

from itertools import pairwise

import numpy as np
from scipy.special import expit

from butfor._core.search.auto.knots import Knots, Singles
from butfor._core.space.schema import Floats, Rows

_HIDDEN = (48, 24)
_LEAK = np.float32(0.1)
_BATCH = 192
_WEIGHT_OF_A_LEVEL = 0.1  # against being on the right side
_RATE = 0.01
_MOMENTUM, _MEMORY = 0.9, 0.99


class Surrogate:
    """Gives each row a *level*: above zero on one side of the boundary, below it on the other."""

    def __init__(self, knots: Knots, rng: np.random.Generator) -> None:
        self.knots, self._rng = knots, rng
        shapes = list(pairwise((len(knots.owner), *_HIDDEN, 1)))
        # All parameters are views of one array, so that a step of Adam is a few operations.
        self._flat = np.zeros(sum((ins + 1) * outs for ins, outs in shapes), dtype=np.float32)
        self._slopes, self._mean, self._square = (np.zeros_like(self._flat) for _ in range(3))
        self._layers, self._layer_slopes = _views(self._flat, shapes), _views(self._slopes, shapes)
        for weights, _ in self._layers:
            weights[:] = rng.normal(0, len(weights) ** -0.5, weights.shape)
        self._steps = 0

    def level(self, columns: Singles) -> Singles:
        return self._forward(columns)[-1][:, 0]

    def level_and_gradient(self, columns: Singles) -> tuple[Singles, Singles]:
        """Return the level, (rows,), and its gradient with respect to the columns."""
        values = self._forward(columns)
        gradient = self._layers[-1][0].T
        for (weights, _), value in zip(self._layers[-2::-1], values[-2:0:-1], strict=True):
            gradient = (gradient * _leaky_slope(value)) @ weights.T
        return values[-1][:, 0], gradient

    def fit(self, rows: Rows, targets: Floats, steps: int, *, sided: bool) -> None:
        """Take steps of Adam toward levels. An infinite target gives only a side.

        Unless `sided`, there is no boundary, and a target's sign means nothing special.
        """
        columns = self.knots.encode(rows)
        exact = np.isfinite(targets)
        wanted = np.where(exact, targets, 0).astype(np.float32)
        weights = (exact * _WEIGHT_OF_A_LEVEL).astype(np.float32)
        sides = (targets > 0).astype(np.float32)
        for step, batch in enumerate(self._rng.integers(len(rows), size=(steps, _BATCH))):
            values = self._forward(columns[batch])
            level = values[-1][:, 0]
            error = weights[batch] * np.clip(level - wanted[batch], -1, 1)  # of Huber's loss
            if sided:
                error += expit(level) - sides[batch]  # of the logistic loss
            self._backward(values, error[:, None] / np.float32(_BATCH))
            self._step(_RATE * (1 - step / steps))  # ending slowly leaves little noise in it

    def _forward(self, columns: Singles) -> list[Singles]:
        values = [columns]
        for weights, bias in self._layers:
            value = values[-1] @ weights
            value += bias
            values.append(np.maximum(value, value * _LEAK) if len(bias) > 1 else value)
        return values

    def _backward(self, values: list[Singles], error: Singles) -> None:
        for index in reversed(range(len(self._layers))):
            weight_slopes, bias_slopes = self._layer_slopes[index]
            np.matmul(values[index].T, error, out=weight_slopes)
            error.sum(axis=0, out=bias_slopes)
            if index:
                error = (error @ self._layers[index][0].T) * _leaky_slope(values[index])

    def _step(self, rate: float) -> None:
        self._steps += 1
        self._slopes += 1e-12  # keeps the averages clear of subnormal numbers, which are slow
        self._mean += (1 - _MOMENTUM) * (self._slopes - self._mean)
        self._square += (1 - _MEMORY) * (self._slopes**2 - self._square)
        unbias = (1 - _MEMORY**self._steps) ** 0.5 / (1 - _MOMENTUM**self._steps)
        self._flat -= rate * unbias * self._mean / (np.sqrt(self._square) + 1e-7)


def _leaky_slope(value: Singles) -> Singles:
    return np.asarray((value > 0) * (1 - _LEAK) + _LEAK)


def _views(flat: Singles, shapes: list[tuple[int, int]]) -> list[tuple[Singles, Singles]]:
    """Cut one array into the weights and the bias of each layer."""
    ends = np.cumsum([(ins + 1) * outs for ins, outs in shapes])
    parts = zip(np.split(flat, ends[:-1]), shapes, strict=True)
    return [(part[:-outs].reshape(ins, outs), part[-outs:]) for part, (ins, outs) in parts]
