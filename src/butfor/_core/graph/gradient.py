"""Reverse-mode differentiation, with one rule for each operation."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from butfor._core.graph.activations import Activation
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
from butfor._core.graph.graph import Graph, Operation, Tensor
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
    dense nodes whose weights are wanted too. A step function, such as an encoding, has slope 0.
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
            if type(node.operation) not in _RULES:
                raise node.unsupported("the gradient")
            if position in weights_of and isinstance(node.operation, Dense):
                weights[position] = _dense_weights(node.operation, step)
            parts = _RULES[type(node.operation)](node.operation, step)
            for given, part in zip(node.inputs, parts, strict=True):
                pulled[given] = pulled[given] + part if given in pulled else part
    return Gradients([pulled[position] for position in range(len(values))], weights)


def is_differentiable(graph: Graph) -> bool:
    return all(type(node.operation) in _RULES for node in graph.nodes[1:])


@dataclass(frozen=True, eq=False)
class _Step:
    inputs: list[Tensor]
    output: Tensor
    slope: Tensor  # of the loss, by the output

    @property
    def x(self) -> Tensor:
        return self.inputs[0]


def _sum_to(slope: Tensor, like: Tensor) -> Tensor:
    """Undo the broadcasting of `like`."""
    stretched = tuple(axis for axis, size in enumerate(like.shape) if size != slope.shape[axis])
    return slope.sum(axis=stretched, keepdims=True) if stretched else slope


def _activation(operation: Activation, step: _Step) -> list[Tensor]:
    record = operation.record
    if record.pullback:
        return [record.pullback(step.output, step.slope)]
    assert record.derivative
    local = record.derivative(step.x, step.output, operation.parameter)
    return [np.multiply(step.slope, local, dtype=step.slope.dtype)]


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


_RULES: dict[type[Operation], Callable[[Any, _Step], list[Tensor]]] = {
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
