"""One node of an ONNX graph, and the kinds of value that pass between nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from onnx import NodeProto

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.formats.onnx.files import attributes
from butfor._core.formats.steps import add_reshape
from butfor._core.formats.training import are_readable
from butfor._core.graph.decision import Rule
from butfor._core.graph.graph import Builder, Node, Operation, Shape, Tensor
from butfor._core.graph.layout import Permute, Reshape
from butfor._core.space.schema import Value

Kind = Literal["real", "whole", "word"]


@dataclass(frozen=True)
class Stream:
    """A tensor that depends on the rows: a node, and how ONNX sees that node's axes.

    Transposing and squeezing change only `axes`, so they cost nothing, and cancel. Integers are
    held as floats, and a text as its place in the model's vocabulary.
    """

    node: int
    axes: tuple[int | None, ...]  # the node's axis (0 is the rows), or None for an added size 1
    kind: Kind = "real"

    @property
    def rows_axis(self) -> int:
        return self.axes.index(0)


@dataclass(frozen=True)
class Label:
    """A class for each row, which `rule` takes from the scores at a flat node."""

    scores: int
    rule: Rule
    classes: tuple[Value, ...]
    tensor: str  # the model's own tensor whose last columns are those scores


@dataclass(frozen=True, eq=False)
class Sizes:
    """A constant that may depend on the count of rows, and so can only serve as a shape."""

    values: Tensor


@dataclass(frozen=True)
class Unknown:
    reason: str


Given = Stream | Label | Sizes | Unknown | Tensor | None


@dataclass(eq=False)
class Reading:
    """A model that is being turned into a graph."""

    builder: Builder
    opset: int
    rows: int  # stands for the count of rows in shapes
    vocabulary: list[str]
    readers: dict[str, list[NodeProto | None]]  # of each tensor; None for an output of the model
    values: dict[str, Given] = field(default_factory=dict)
    complements: dict[int, int] = field(default_factory=dict)  # the node p, for each node 1 - p
    # For an input column: the categories of its encoder, and whether that takes others too.
    categories: dict[int, tuple[tuple[Value, ...], bool]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Step:
    reading: Reading
    proto: NodeProto

    @cached_property
    def options(self) -> dict[str, Any]:
        return attributes(self.proto)

    @property
    def source(self) -> str:
        return self.proto.name or self.proto.output[0]

    def refuse(self, fault: str = "which is not supported") -> UnsupportedError:
        return UnsupportedError(f"step {self.source!r} is a {self.proto.op_type}, {fault}")

    def given(self, index: int) -> Given:
        name = self.proto.input[index] if index < len(self.proto.input) else ""
        return self.reading.values[name] if name else None

    def stream(self, index: int = 0, kinds: Sequence[Kind] = ("real", "whole", "word")) -> Stream:
        if not isinstance(given := self.given(index), Stream) or given.kind not in kinds:
            raise self.refuse("of inputs that are not supported")
        return given

    def numbers(self, index: int = 0) -> Stream:
        return self.stream(index, ("real",))

    def constant(self, index: int, default: Any = None) -> Tensor:
        given = self.given(index)
        if given is None and default is not None:
            return np.asarray(default)
        if not isinstance(given, np.ndarray):
            raise self.refuse("whose parameters are not constant")
        return given

    def weights(self, index: int, default: Any = None) -> Tensor:
        values = self.constant(index, default)
        if not are_readable(values):
            raise InputError(f"{self.source!r} has weights that are not finite.")
        return values

    def integers(self, index: int, option: str) -> list[int] | None:
        """Return a list that newer operator sets take as an input, and older as an attribute."""
        given = self.given(index)
        if given is None:
            return self.options.get(option)
        values = given.values if isinstance(given, Sizes) else self.constant(index)
        return [int(value) for value in values.ravel()]

    def node(self, x: Stream | int) -> Node:
        return self.reading.builder.nodes[x if isinstance(x, int) else x.node]

    def sizes(self, x: Stream) -> Shape:
        """Return the shape that ONNX sees."""
        own = (self.reading.rows, *self.node(x).shape)
        return tuple(1 if axis is None else own[axis] for axis in x.axes)

    def add(self, operation: Operation, inputs: int | Sequence[int]) -> int:
        return self.reading.builder.add(operation, inputs, self.source)

    def then(self, operation: Operation, x: Stream) -> Stream:
        """Apply an operation that leaves each axis in its place."""
        return replace(x, node=self.add(operation, x.node))

    def reshaped(self, node: int, shape: Shape) -> int:
        while self.node(node).shape != shape and isinstance(self.node(node).operation, Reshape):
            (node,) = self.node(node).inputs
        if self.node(node).shape == shape:
            return node
        return add_reshape(self.reading.builder, node, self.source, shape)

    def arranged(self, x: Stream, order: Sequence[int]) -> int:
        """Return a node whose axes are those of ONNX in this order, which starts with the rows."""
        if sorted(order) != list(range(len(x.axes))) or x.axes[order[0]] != 0:
            raise self.refuse("whose input does not have the rows where it takes them")
        node, present = x.node, [axis for place in order if (axis := x.axes[place])]
        if present != sorted(present):
            rest = [axis for axis in range(1, len(self.node(x).shape) + 1) if axis not in present]
            node = self.add(Permute((*present, *rest)), node)
        return self.reshaped(node, tuple(self.sizes(x)[place] for place in order[1:]))

    def plain(self, x: Stream) -> Stream:
        """Return the same tensor on a node with the axes of ONNX in their order, the rows aside."""
        order = [x.rows_axis, *(place for place, axis in enumerate(x.axes) if axis != 0)]
        return Stream(self.arranged(x, order), tuple(np.argsort(order).tolist()), x.kind)

    def flat(self, x: Stream) -> int:
        """Return a node of each row's numbers, as one vector."""
        return self.reshaped(self.plain(x).node, (int(np.prod(self.node(x).shape)),))

    def axis(self, x: Stream, axis: int) -> int:
        """Check an axis of ONNX, which must not be the rows, and count it from the front."""
        if x.axes[axis] == 0:
            raise self.refuse("which mixes rows")
        return axis % len(x.axes)

    def follower(self) -> "Step | None":
        """Return the node that reads this one's output, if nothing else does."""
        first, *others = self.reading.readers.get(self.proto.output[0]) or [None]
        standard = first is not None and first.domain in ("", "ai.onnx")
        return Step(self.reading, first) if first and standard and not others else None
