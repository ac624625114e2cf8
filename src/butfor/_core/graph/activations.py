"""Activation functions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from butfor._core.graph.graph import Operation, Tensor


def _softmax(x: Tensor, _: float) -> Tensor:
    powers: Tensor = np.exp(x - x.max(axis=-1, keepdims=True))
    powers /= powers.sum(axis=-1, keepdims=True)
    return powers


FUNCTIONS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "linear": lambda x, _: x,
    "relu": lambda x, _: np.maximum(x, 0),
    "leaky_relu": lambda x, slope: np.where(x > 0, x, x * slope),
    "tanh": lambda x, _: np.tanh(x),
    "sigmoid": lambda x, _: 1 / (1 + np.exp(-x)),
    "softmax": _softmax,
}


@dataclass(frozen=True, eq=False)
class Activation(Operation):
    """One of FUNCTIONS, on each number; softmax works along the last axis."""

    function: str
    parameter: float = 0.0  # for those that have one, such as leaky ReLU's slope

    def apply(self, *inputs: Tensor) -> Tensor:
        return FUNCTIONS[self.function](inputs[0], self.parameter)
