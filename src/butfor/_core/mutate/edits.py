"""The kinds of change that make a mutant. Each says which operations take the place of a node."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from butfor._core.graph.activations import Activation
from butfor._core.graph.graph import Builder, Graph, Operation, Tensor

# For some positions in a graph, the operations that run there in turn, in place of the node's own.
Splices = dict[int, tuple[Operation, ...]]


@dataclass(frozen=True)
class Adjustment:
    """One of the four kinds of arithmetic."""

    text: str
    scale: float
    shift: float


ADJUSTMENTS = (
    Adjustment("+ 1", 1, 1),
    Adjustment("− 1", 1, -1),
    Adjustment("× 2", 2, 0),
    Adjustment("÷ 2", 0.5, 0),
)


class Edit(ABC):
    @abstractmethod
    def splice(self, graph: Graph, position: int) -> Splices:
        """Return the change to the layer whose node is at `position`."""


@dataclass(frozen=True)
class Adjust(Edit):
    """Arithmetic on one array of an operation: on some of its columns, or on all."""

    field: Literal["weights", "recurrent", "bias"]
    by: Adjustment
    start: int | None = None
    stop: int | None = None

    def splice(self, graph: Graph, position: int) -> Splices:
        operation: Any = graph.nodes[position].operation
        numbers = getattr(operation, self.field).copy()
        columns = numbers[..., self.start : self.stop]
        columns *= self.by.scale
        columns += self.by.shift
        return {position: (replace(operation, **{self.field: numbers}),)}


@dataclass(frozen=True)
class Set(Edit):
    """Another value for one setting of an operation, such as its strides."""

    field: str
    value: object

    def splice(self, graph: Graph, position: int) -> Splices:
        operation: Any = graph.nodes[position].operation
        return {position: (replace(operation, **{self.field: self.value}),)}


@dataclass(frozen=True)
class Activate(Edit):
    """Another function for an activation node."""

    activation: Activation

    def splice(self, graph: Graph, position: int) -> Splices:
        return {position: (self.activation,)}


@dataclass(frozen=True)
class Resize(Edit):
    """A convolution with one more or one fewer place in its kernel, or filter.

    The last one is dropped, or a new one of zeros comes last.
    """

    what: Literal["kernel", "filters"]
    by: int

    def splice(self, graph: Graph, position: int) -> Splices:
        operation: Any = graph.nodes[position].operation
        weights, bias = operation.weights, operation.bias
        if self.what == "filters":
            weights, bias = self._resized(weights, [-1]), self._resized(bias, [-1])
        else:
            weights = self._resized(weights, list(range(weights.ndim - 2)))
        return {position: (replace(operation, weights=weights, bias=bias),)}

    def _resized(self, numbers: Tensor, axes: list[int]) -> Tensor:
        shape = np.array(numbers.shape)
        shape[axes] += self.by
        resized = np.zeros(shape, numbers.dtype)
        kept = tuple(slice(size) for size in np.minimum(shape, numbers.shape))
        resized[kept] = numbers[kept]
        return resized


@dataclass(frozen=True)
class Delete(Edit):
    """No dense layer, nor its activation."""

    def splice(self, graph: Graph, position: int) -> Splices:
        return dict.fromkeys(_dense_layer(graph, position), ())


@dataclass(frozen=True)
class Duplicate(Edit):
    """A dense layer and its activation, twice in a row."""

    def splice(self, graph: Graph, position: int) -> Splices:
        positions = _dense_layer(graph, position)
        operations = [graph.nodes[own].operation for own in positions]
        return {positions[-1]: (operations[-1], *operations)}


@dataclass(frozen=True)
class Blind(Edit):
    """A dense neuron that cannot tell an individual's variants apart: each gets their mean.

    It measures what the neuron carries. No file could hold it, so it is never a repair.
    """

    neuron: int

    def splice(self, graph: Graph, position: int) -> Splices:
        return {position: (graph.nodes[position].operation, _MeanOfPair(self.neuron))}


@dataclass(frozen=True, eq=False)
class _MeanOfPair(Operation):
    """Give one column the same value in rows 0 and 1, in rows 2 and 3, and so on."""

    column: int

    def apply(self, *inputs: Tensor) -> Tensor:
        pairs = inputs[0].reshape(-1, 2, *inputs[0].shape[1:]).copy()
        pairs[..., self.column] = pairs[..., self.column].mean(axis=1, keepdims=True)
        return pairs.reshape(inputs[0].shape)


def _dense_layer(graph: Graph, position: int) -> list[int]:
    """Return the position of a dense node, and that of its own activation if it has one."""
    for after in graph.nodes[position + 1 : position + 2]:
        own = after.source == graph.nodes[position].source and after.inputs == (position,)
        if own and isinstance(after.operation, Activation):
            return [position, position + 1]
    return [position]


@dataclass(frozen=True)
class Mutant:
    """One change to one layer."""

    layer: str
    part: str | None  # such as "neuron 3" or "forget gate"; None for the layer as a whole
    change: str  # in words
    positions: tuple[int, ...]  # its node; a layer that is used twice has two
    edit: Edit

    def splices(self, graph: Graph) -> Splices:
        parts = (self.edit.splice(graph, position) for position in self.positions)
        return {position: chain for splices in parts for position, chain in splices.items()}

    def build(self, graph: Graph) -> Graph:
        """Return the mutant as a graph of its own, to confirm it or to save it."""
        splices = self.splices(graph)
        builder = Builder(graph.nodes[0].shape, graph.nodes[0].dtype)
        placed = [builder.INPUT]
        for position, node in enumerate(graph.nodes[1:], 1):
            inputs = [placed[given] for given in node.inputs]
            for place, operation in enumerate(splices.get(position, (node.operation,))):
                source = f"{node.source}_copy" if place else node.source
                inputs = [builder.add(operation, inputs, source)]
            placed.append(inputs[0])
        return builder.finish(placed[-1])
