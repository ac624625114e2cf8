"""The operations of a dense network, activations aside."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from butfor._core.graph.graph import Operation, Tensor


@dataclass(frozen=True, eq=False)
class Dense(Operation):
    """x @ weights + bias, along the last axis. A layer's activation is a node of its own."""

    weights: Tensor  # (inputs, units)
    bias: Tensor  # (units,)

    def apply(self, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        # One product of matrices is much faster than a stack of them.
        result: Tensor = (x if x.ndim == 2 else x.reshape(-1, x.shape[-1])) @ self.weights
        result += self.bias
        return result.reshape(*x.shape[:-1], result.shape[1])


@dataclass(frozen=True, eq=False)
class Add(Operation):
    """The sum of tensors, as in a residual connection."""

    def apply(self, *inputs: Tensor) -> Tensor:
        return reduce(np.add, inputs)


@dataclass(frozen=True, eq=False)
class Multiply(Operation):
    """The product of tensors, number by number, as in a gate."""

    def apply(self, *inputs: Tensor) -> Tensor:
        return reduce(np.multiply, inputs)
