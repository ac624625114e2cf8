"""The graph: a model as operations on tensors, from the raw columns to the score."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt

from butfor._core.errors import InputError, UnsupportedError

Tensor = npt.NDArray[Any]
Shape = tuple[int, ...]

# Rows are evaluated in blocks of about this many numbers in the widest tensor, which stay in cache.
_BLOCK_NUMBERS = 2**18


class Operation(ABC):
    """One step of a model. A subclass is a frozen dataclass of the step's parameters."""

    @abstractmethod
    def apply(self, *inputs: Tensor) -> Tensor:
        """Evaluate in the model's own precision. The first axis of each tensor is the rows."""

    def probe(self, *inputs: Tensor) -> Tensor:
        """Return any tensor of the result's shape and dtype, or raise as `apply` would."""
        return self.apply(*inputs)

    @property
    def name(self) -> str:
        return type(self).__name__


@dataclass(frozen=True, eq=False)
class Input(Operation):
    """The rows themselves."""

    def apply(self, *inputs: Tensor) -> Tensor:
        return inputs[0]


@dataclass(frozen=True, eq=False)
class Node:
    operation: Operation
    inputs: tuple[int, ...]  # positions of earlier nodes
    source: str  # the layer or step that it came from; one layer may give several nodes
    shape: Shape  # for one row
    dtype: np.dtype[Any]

    def unsupported(self, interpreter: str) -> UnsupportedError:
        """Return the error for an interpreter that has no rule for this node."""
        what = f"{self.operation.name} in {self.source!r}"
        return UnsupportedError(f"{interpreter} has no rule for {what}")


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in the order of evaluation. The first is the input, and the last is the score."""

    nodes: tuple[Node, ...]

    @property
    def output(self) -> Node:
        return self.nodes[-1]

    @property
    def before_output(self) -> "Graph":
        """The graph of what the last node reads, such as the logits."""
        return Graph(self.nodes[: self.output.inputs[0] + 1])

    def evaluate(self, rows: Tensor) -> Tensor:
        """Return the score of each row, in memory that does not grow with the rows."""
        scores = np.empty((len(rows), *self.output.shape), self.output.dtype)
        for start in range(0, len(rows), self._block):
            scores[start : start + self._block] = self.trace(rows[start : start + self._block])[-1]
        return scores

    def trace(self, rows: Tensor) -> list[Tensor]:
        """Return the value of every node."""
        values = [np.asarray(rows, self.nodes[0].dtype)]
        with np.errstate(all="ignore"):  # overflow is part of what the model computes
            for node in self.nodes[1:]:
                values.append(node.operation.apply(*(values[i] for i in node.inputs)))
        return values

    @cached_property
    def _block(self) -> int:
        return max(64, _BLOCK_NUMBERS // max(1, *(int(np.prod(n.shape)) for n in self.nodes)))


class Builder:
    """Makes a graph node by node, and checks that each operation fits its inputs."""

    INPUT = 0

    def __init__(self, shape: Shape, dtype: npt.DTypeLike = np.float64) -> None:
        self.nodes = [Node(Input(), (), "input", shape, np.dtype(dtype))]

    def add(self, operation: Operation, inputs: int | Sequence[int], source: str) -> int:
        """Append a node, and return its position. A row of zeros finds its shape and dtype."""
        positions = (inputs,) if isinstance(inputs, int) else tuple(inputs)
        given = [self.nodes[position] for position in positions]
        try:
            with np.errstate(all="ignore"):
                probe = operation.probe(*(np.zeros((1, *n.shape), n.dtype) for n in given))
        except (ValueError, IndexError) as error:
            shapes = " and ".join(str(node.shape) for node in given)
            raise InputError(f"{source!r} does not fit its input of shape {shapes}.") from error
        self.nodes.append(Node(operation, positions, source, probe.shape[1:], probe.dtype))
        return len(self.nodes) - 1

    def include(self, graph: Graph, position: int) -> int:
        """Append a whole graph that reads the node at `position`, and return its output."""
        placed = [position]
        for node in graph.nodes[1:]:
            placed.append(self.add(node.operation, [placed[i] for i in node.inputs], node.source))
        return placed[-1]

    def finish(self, output: int) -> Graph:
        """Return the graph that ends at `output`, without the nodes that do not lead there."""
        needed = {self.INPUT, output}
        for position in range(output, 0, -1):
            if position in needed:
                needed.update(self.nodes[position].inputs)
        moved = {old: new for new, old in enumerate(sorted(needed))}
        return Graph(
            tuple(
                Node(n.operation, tuple(moved[i] for i in n.inputs), n.source, n.shape, n.dtype)
                for n in (self.nodes[old] for old in moved)
            )
        )
