"""Reverse-mode differentiation, with one rule for each operation."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.graph.activations import FUNCTIONS, SELU_ALPHA, SELU_SCALE, Activation
from butfor._core.graph.columnwise import (
    Arithmetic,
    Bin,
    Cast,
    Concatenate,
    Impute,
    Lookup,
    Select,
)
from butfor._core.graph.dense import Add, Dense, Multiply
from butfor._core.graph.graph import Graph, Node, Operation, Tensor
from butfor._core.graph.layout import Flatten, Permute, Reshape, Take
from butfor._core.graph.sequences import Embedding, Truncate


@dataclass(frozen=True, eq=False)
class Gradients:
    """The derivatives of sum(seed * score)."""

    nodes: Sequence[Tensor]  # by each node's value, with its shape; nodes[0] is by the input
    weights: dict[int, dict[str, Tensor]]  # by position, then by field: summed over the rows


def backward(
    graph: Graph, values: Sequence[Tensor], seed: Tensor, weights_of: Collection[int] = ()
) -> Gradients:
    """Differentiate at `values`, which is `graph.trace(rows)`, or raise UnsupportedError.

    `seed` is the derivative of the loss by the score, and `weights_of` lists the positions of the
    nodes whose weights are wanted too. A step function, such as an encoding, has derivative zero.
    """
    pulled: dict[int, Tensor] = {
        len(values) - 1: np.broadcast_to(np.asarray(seed, values[-1].dtype), values[-1].shape)
    }
    weights = {}
    with np.errstate(all="ignore"):
        for position in range(len(values) - 1, 0, -1):
            node = graph.nodes[position]
            slope = pulled.setdefault(position, np.broadcast_to(0.0, values[position].shape))
            step = _Step([values[given] for given in node.inputs], values[position], slope)
            if position in weights_of:
                weights[position] = _rule(_WEIGHT_RULES, node)(node.operation, step)
            parts = _rule(_INPUT_RULES, node)(node.operation, step)
            for given, part in zip(node.inputs, parts, strict=True):
                pulled[given] = pulled[given] + part if given in pulled else part
    return Gradients([pulled[position] for position in range(len(values))], weights)


def input_gradient(graph: Graph, rows: Tensor, seed: Tensor) -> Tensor:
    """Return the derivative of sum(seed * score) by each number of each row."""
    return backward(graph, graph.trace(rows), seed).nodes[0]


def is_differentiable(graph: Graph) -> bool:
    return all(type(node.operation) in _INPUT_RULES for node in graph.nodes[1:])


@dataclass(frozen=True, eq=False)
class _Step:
    inputs: list[Tensor]
    output: Tensor
    slope: Tensor  # of the loss, by the output

    @property
    def x(self) -> Tensor:
        return self.inputs[0]


def _rule(rules: dict[type[Operation], Any], node: Node) -> Any:
    if (kind := type(node.operation)) not in rules:
        raise UnsupportedError(f"{node.source!r} is a {kind.__name__}, which has no gradient")
    return rules[kind]


def _sum_to(slope: Tensor, like: Tensor) -> Tensor:
    """Undo the broadcasting of `like`."""
    stretched = tuple(axis for axis, size in enumerate(like.shape) if size != slope.shape[axis])
    return slope.sum(axis=stretched, keepdims=True) if stretched else slope


def _gelu_tanh_slope(x: Tensor) -> Tensor:
    scale = math.sqrt(2 / math.pi)
    bend = np.tanh(scale * (x + 0.044715 * x**3))
    slope: Tensor = (1 + bend + x * (1 - bend**2) * scale * (1 + 3 * 0.044715 * x**2)) / 2
    return slope


def _gelu_slope(x: Tensor) -> Tensor:
    from scipy.special import ndtr

    slope: Tensor = ndtr(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi)
    return slope


# The derivative, from the input x, the output y and the parameter.
_SLOPES: dict[str, Callable[[Tensor, Tensor, float], Any]] = {
    "linear": lambda x, y, _: 1,
    "relu": lambda x, y, _: x > 0,
    "leaky_relu": lambda x, y, slope: np.where(x > 0, 1, slope),
    "tanh": lambda x, y, _: 1 - y * y,
    "sigmoid": lambda x, y, _: y * (1 - y),
    "elu": lambda x, y, _: np.where(x > 0, 1, y + 1),
    "scaled_elu": lambda x, y, alpha: np.where(x > 0, 1, y + alpha),
    "selu": lambda x, y, _: np.where(x > 0, SELU_SCALE, y + SELU_SCALE * SELU_ALPHA),
    "exponential": lambda x, y, _: y,
    "hard_sigmoid": lambda x, y, _: ((y > 0) & (y < 1)) / 6,
    "ramp": lambda x, y, slope: ((y > 0) & (y < 1)) * slope,
    "softsign": lambda x, y, _: (1 + np.abs(x)) ** -2,
    "softplus": lambda x, y, _: FUNCTIONS["sigmoid"](x, 0),
    "silu": lambda x, y, _: y + FUNCTIONS["sigmoid"](x, 0) * (1 - y),
    "gelu": lambda x, y, _: _gelu_slope(x),
    "gelu_tanh": lambda x, y, _: _gelu_tanh_slope(x),
}


def _activation(operation: Activation, step: _Step) -> list[Tensor]:
    y, slope = step.output, step.slope
    if operation.function == "softmax":
        return [y * (slope - (slope * y).sum(axis=-1, keepdims=True))]
    if operation.function == "log_softmax":
        return [slope - np.exp(y) * slope.sum(axis=-1, keepdims=True)]
    local = _SLOPES[operation.function](step.x, y, operation.parameter)
    return [np.multiply(slope, local, dtype=slope.dtype)]


def _arithmetic(operation: Arithmetic, step: _Step) -> list[Tensor]:
    slope = step.slope
    if operation.kind in ("multiply", "divide"):
        slope = operation.apply(slope)
    elif operation.kind in ("minimum", "maximum"):
        slope = slope * (step.output == step.x)
    return [_sum_to(slope, step.x)]


def _multiply(operation: Multiply, step: _Step) -> list[Tensor]:
    return [
        _sum_to(operation.apply(step.slope, *step.inputs[:place], *step.inputs[place + 1 :]), x)
        for place, x in enumerate(step.inputs)
    ]


def _scatter(step: _Step, axis: int, positions: Sequence[int]) -> list[Tensor]:
    total = np.zeros(step.x.shape, step.slope.dtype)
    np.add.at(np.moveaxis(total, axis, 0), list(positions), np.moveaxis(step.slope, axis, 0))
    return [total]


def _concatenate(_: Concatenate, step: _Step) -> list[Tensor]:
    return np.split(step.slope, np.cumsum([x.shape[-1] for x in step.inputs[:-1]]), axis=-1)


def _flat(_: Operation, step: _Step) -> list[Tensor]:
    return [np.zeros(step.x.shape, np.result_type(step.x, np.float32))]


def _cast(operation: Cast, step: _Step) -> list[Tensor]:
    if operation.dtype.kind != "f" or step.x.dtype.kind != "f":
        return _flat(operation, step)
    return [step.slope.astype(step.x.dtype, copy=False)]


def _dense_weights(operation: Dense, step: _Step) -> dict[str, Tensor]:
    inputs, units = operation.weights.shape
    slope = step.slope.reshape(-1, units)
    return {"weights": step.x.reshape(-1, inputs).T @ slope, "bias": slope.sum(axis=0)}


def _embedding_weights(operation: Embedding, step: _Step) -> dict[str, Tensor]:
    total = np.zeros_like(operation.weights)
    np.add.at(total, step.x.astype(np.intp), step.slope)
    return {"weights": total}


_INPUT_RULES: dict[type[Operation], Callable[[Any, _Step], list[Tensor]]] = {
    Dense: lambda operation, step: [step.slope @ operation.weights.T],
    Activation: _activation,
    Add: lambda _, step: [_sum_to(step.slope, x) for x in step.inputs],
    Multiply: _multiply,
    Arithmetic: _arithmetic,
    Cast: _cast,
    Select: lambda operation, step: _scatter(step, -1, operation.columns),
    Take: lambda operation, step: _scatter(step, operation.axis, operation.positions),
    Concatenate: _concatenate,
    Impute: lambda _, step: [np.where(np.isnan(step.x), 0, step.slope)],
    Flatten: lambda _, step: [step.slope.reshape(step.x.shape)],
    Reshape: lambda _, step: [step.slope.reshape(step.x.shape)],
    Permute: lambda operation, step: [step.slope.transpose(np.argsort((0, *operation.axes)))],
    Lookup: _flat,
    Bin: _flat,
    Truncate: _flat,
    Embedding: _flat,
}

_WEIGHT_RULES: dict[type[Operation], Callable[[Any, _Step], dict[str, Tensor]]] = {
    Dense: _dense_weights,
    Embedding: _embedding_weights,
}
