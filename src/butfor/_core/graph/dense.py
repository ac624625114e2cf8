"""The linear operations of a dense network."""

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
        result: Tensor = inputs[0] @ self.weights
        result += self.bias
        return result


@dataclass(frozen=True, eq=False)
class Add(Operation):
    """The sum of tensors, as in a residual connection."""

    def apply(self, *inputs: Tensor) -> Tensor:
        return reduce(np.add, inputs)
