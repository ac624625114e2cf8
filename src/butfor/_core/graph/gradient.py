"""Reverse-mode differentiation, with one rule for each operation."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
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
from butfor._core.graph.graph import Graph, Operation, Shape, Tensor
from butfor._core.graph.layout import Flatten, Permute, Reshape, Take
from butfor._core.graph.recurrence import through_time
from butfor._core.graph.sequences import (
    GRU,
    LSTM,
    Embedding,
    Recurrent,
    SimpleRNN,
    Truncate,
    Unmasked,
)
from butfor._core.graph.windows import Convolution, GlobalPooling, Pooling, padding_widths


@dataclass(frozen=True, eq=False)
class Gradients:
    """The derivatives of sum(seed * score)."""

    nodes: Sequence[Tensor]  # by each node's value, with its shape; nodes[0] is by the input
    weights: dict[int, dict[str, Tensor]]  # by position, then by field: summed over the rows


def backward(
    graph: Graph,
    values: Sequence[Tensor],
    seed: Tensor,
    weights_of: Collection[int] = (),
    *,
    to_input: bool = True,
) -> Gradients:
    """Differentiate at `values`, which is `graph.trace(rows)`, or raise UnsupportedError.

    `seed` is the derivative of the loss by the score, and `weights_of` lists the positions of the
    nodes whose weights are wanted too. Without `to_input`, only those are returned. A step
    function, such as an encoding, has slope 0.
    """
    pulled: dict[int, Tensor] = {
        len(values) - 1: np.broadcast_to(np.asarray(seed, values[-1].dtype), values[-1].shape)
    }
    weights, last = {}, None if to_input else min(weights_of)
    with np.errstate(all="ignore"):
        for position in range(len(values) - 1, 0, -1):
            node = graph.nodes[position]
            slope = pulled.setdefault(position, np.broadcast_to(0.0, values[position].shape))
            step = _Step([values[given] for given in node.inputs], values[position], slope)
            if type(node.operation) not in _RULES:
                raise node.unsupported("the gradient")
            if position in weights_of and not isinstance(node.operation, Recurrent):
                weights[position] = _by_weights(node.operation, step)
                if position == last:
                    break
            parts = _RULES[type(node.operation)](node.operation, step)
            if position in weights_of and step.arrays:
                weights[position] = step.arrays
            for given, part in zip(node.inputs, parts, strict=True):
                pulled[given] = pulled[given] + part if given in pulled else part
    return Gradients([pulled[p] for p in range(len(values))] if to_input else [], weights)


def is_differentiable(graph: Graph) -> bool:
    return all(type(node.operation) in _RULES for node in graph.nodes[1:])


@dataclass(frozen=True, eq=False)
class _Step:
    inputs: list[Tensor]
    output: Tensor
    slope: Tensor  # of the loss, by the output
    # A recurrent rule finds the derivatives by its weights on the way, and leaves them here.
    arrays: dict[str, Tensor] = field(default_factory=dict)

    @property
    def x(self) -> Tensor:
        return self.inputs[0]


def _sum_to(slope: Tensor, like: Tensor) -> Tensor:
    """Undo the broadcasting of `like`."""
    stretched = tuple(axis for axis, size in enumerate(like.shape) if size != slope.shape[axis])
    return slope.sum(axis=stretched, keepdims=True) if stretched else slope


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


def _recurrent(operation: Recurrent, step: _Step) -> list[Tensor]:
    by_sequence, arrays = through_time(operation, step.inputs, step.slope)
    step.arrays.update(arrays)
    return [by_sequence, *map(np.zeros_like, step.inputs[1:])]


def _by_weights(operation: Any, step: _Step) -> dict[str, Tensor]:
    if isinstance(operation, Embedding):
        total = np.zeros_like(operation.weights)
        np.add.at(total, step.x.astype(np.intp), step.slope)
        return {"weights": total}
    read = step.x if isinstance(operation, Dense) else operation.patches(step.x)
    slope = step.slope.reshape(-1, len(operation.bias))
    weights = read.reshape(len(slope), -1).T @ slope
    return {"weights": weights.reshape(operation.weights.shape), "bias": slope.sum(axis=0)}


def _padded(
    operation: Convolution | Pooling, span: Shape, x: Tensor, fill: float
) -> tuple[Tensor, tuple[slice, ...]]:
    """Return x with its padding, and where x is in that."""
    widths = padding_widths(operation.padding, x.shape[1:-1], span, operation.strides)
    inside = (slice(a, a + size) for (a, _), size in zip(widths, x.shape[1:-1], strict=True))
    return np.pad(x, ((0, 0), *widths, (0, 0)), constant_values=fill), (slice(None), *inside)


def _places(
    window: Shape, gaps: Shape, strides: Shape, output: Tensor
) -> Iterator[tuple[Shape, tuple[slice, ...]]]:
    """Yield each place in a window, and what the outputs read there of the padded input."""
    for place in np.ndindex(window):
        axes = zip(place, gaps, strides, output.shape[1:-1], strict=True)
        read = (slice(at * gap, at * gap + by * count, by) for at, gap, by, count in axes)
        yield place, (slice(None), *read)


def _convolution(operation: Convolution, step: _Step) -> list[Tensor]:
    total, inside = _padded(operation, operation.span, np.zeros_like(step.x), 0)
    weights, slope = operation.weights, step.slope.reshape(-1, len(operation.bias))
    for place, read in _places(
        weights.shape[:-2], operation.dilation, operation.strides, step.output
    ):
        total[read] += (slope @ weights[place].T).reshape(*step.output.shape[:-1], -1)
    return [total[inside]]


def _pooling(operation: Pooling, step: _Step) -> list[Tensor]:
    """Share each slope among the places that count: all within x, or those that tie as greatest."""
    x, inside = _padded(operation, operation.size, step.x, np.nan)
    size, total = operation.size, np.zeros_like(x)
    reads = [read for _, read in _places(size, (1,) * len(size), operation.strides, step.output)]
    counted = [x[r] == step.output if operation.kind == "max" else ~np.isnan(x[r]) for r in reads]
    share = step.slope / np.sum(counted, axis=0, dtype=x.dtype)
    for read, counts in zip(reads, counted, strict=True):
        total[read] += share * counts
    return [total[inside]]


def _global_pooling(operation: GlobalPooling, step: _Step) -> list[Tensor]:
    axes = tuple(range(1, step.x.ndim - 1))
    counted = (step.x == np.expand_dims(step.output, axes)) | (operation.kind == "average")
    share = step.slope / counted.sum(axis=axes, dtype=step.x.dtype)
    return [np.expand_dims(share, axes) * counted]


_RULES: dict[type[Operation], Callable[[Any, _Step], list[Tensor]]] = {
    Dense: lambda operation, step: [step.slope @ operation.weights.T],
    Activation: lambda operation, step: [operation.pull_back(step.x, step.output, step.slope)],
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
    Convolution: _convolution,
    Pooling: _pooling,
    GlobalPooling: _global_pooling,
    Lookup: _flat,
    Bin: _flat,
    Truncate: _flat,
    Embedding: _flat,
    Unmasked: _flat,
    **dict.fromkeys((SimpleRNN, LSTM, GRU), _recurrent),
}
