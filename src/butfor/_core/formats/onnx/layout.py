"""The rules for ONNX operators that move or convert numbers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto

from butfor._core.formats.onnx.step import Step, Stream
from butfor._core.formats.steps import add_concatenation, check_size
from butfor._core.graph.columnwise import Cast, Select
from butfor._core.graph.graph import Shape
from butfor._core.graph.layout import Pad, Take
from butfor._core.graph.sequences import Embedding, Truncate

_FLOATS: dict[int, type] = {TensorProto.FLOAT: np.float32, TensorProto.DOUBLE: np.float64}


def cast(step: Step, x: Stream, dtype: Any) -> Stream:
    same = step.node(x).dtype == dtype
    return replace(x if same else step.then(Cast(np.dtype(dtype)), x), kind="real")


def _cast(step: Step) -> Stream:
    x, target = step.stream(), step.options["to"]
    if x.kind == "word" and target == TensorProto.STRING:
        return x
    if x.kind != "word" and target in _FLOATS:
        return cast(step, x, _FLOATS[target])
    if x.kind != "word" and target in (TensorProto.INT32, TensorProto.INT64):
        return x if x.kind == "whole" else replace(step.then(Truncate(), x), kind="whole")
    raise step.refuse("to a type that is not supported")


def _reshape(step: Step) -> Stream:
    x = step.stream()
    old, asked = step.sizes(x), step.integers(1, "shape") or []
    new = [old[place] if size == 0 else size for place, size in enumerate(asked)]
    if -1 in new:
        new[new.index(-1)] = math.prod(old) // -math.prod(new)
    return _with_shape(step, x, tuple(new))


def _flatten(step: Step) -> Stream:
    old, cut = step.sizes(x := step.stream()), step.options.get("axis", 1)
    return _with_shape(step, x, (math.prod(old[:cut]), math.prod(old[cut:])))


def _with_shape(step: Step, x: Stream, new: Shape) -> Stream:
    # The rows stay apart exactly if they have an axis with as much before it as they had.
    before = math.prod(step.sizes(x)[: x.rows_axis])
    places = [
        p for p, n in enumerate(new) if n == step.reading.rows and math.prod(new[:p]) == before
    ]
    if not places:
        raise step.refuse("which mixes rows")
    others = [place for place in range(len(new)) if place != places[0]]
    shape = tuple(new[place] for place in others)
    if math.prod(shape) == max(shape, default=1):  # a vector keeps a flat node
        others = sorted(others, key=new.__getitem__)[-1:]
        shape = (math.prod(shape),)
    axes = {place: axis for axis, place in enumerate([places[0], *others])}
    node = step.reshaped(step.plain(x).node, shape)
    return Stream(node, tuple(axes.get(place) for place in range(len(new))), x.kind)


def _transpose(step: Step) -> Stream:
    x = step.stream()
    order = step.options.get("perm", reversed(range(len(x.axes))))
    return replace(x, axes=tuple(x.axes[place] for place in order))


def _squeeze(step: Step) -> Stream:
    x = step.stream()
    ones = [place for place, size in enumerate(step.sizes(x)) if size == 1 and x.axes[place] != 0]
    asked = step.integers(1, "axes")
    dropped = ones if asked is None else [step.axis(x, axis) for axis in asked]
    if not set(dropped) <= set(ones):
        raise ValueError(f"{step.source!r} squeezes an axis that is not of size 1")
    return _without_axes(x, dropped)


def _without_axes(x: Stream, dropped: Sequence[int]) -> Stream:
    return replace(x, axes=tuple(a for place, a in enumerate(x.axes) if place not in dropped))


def _unsqueeze(step: Step) -> Stream:
    x, added = step.stream(), step.integers(1, "axes") or []
    axes = list(x.axes)
    for place in sorted(axis % (len(axes) + len(added)) for axis in added):
        axes.insert(place, None)
    return replace(x, axes=tuple(axes))


def take(step: Step, x: Stream, axis: int, positions: Sequence[int]) -> Stream:
    axis = step.axis(x, axis)
    everything = range(step.sizes(x)[axis])
    chosen = tuple(everything[position] for position in positions)
    if chosen == tuple(everything):
        return x
    x = x if x.axes[axis] else step.plain(x)
    own = x.axes[axis] or 0
    return step.then(Select(chosen) if own == len(step.node(x).shape) else Take(own, chosen), x)


def _gather(step: Step) -> Stream:
    axis = step.options.get("axis", 0)
    if isinstance(step.given(1), Stream):
        table, tokens = step.weights(0), step.plain(step.stream(1, ("whole",)))
        if axis or table.ndim != 2 or table.dtype not in _FLOATS.values():
            raise step.refuse("that is not an embedding")
        return Stream(step.add(Embedding(table), tokens.node), (*tokens.axes, len(tokens.axes)))
    positions = step.constant(1)
    if positions.ndim > 1:
        raise step.refuse("of a table of positions")
    x = take(step, step.stream(), axis, positions.ravel().tolist())
    return x if positions.ndim else _without_axes(x, [step.axis(x, axis)])


def _slice(step: Step) -> Stream:
    x, starts, ends = (
        step.stream(),
        step.integers(1, "starts") or [],
        step.integers(2, "ends") or [],
    )
    axes = step.integers(3, "axes") or range(len(starts))
    strides = step.integers(4, "steps") or [1] * len(starts)
    for axis, start, end, stride in zip(axes, starts, ends, strides, strict=True):
        everything = range(step.sizes(x)[axis])
        whole = start == 0 and stride == 1 and end >= 2**31 - 1
        x = x if whole else take(step, x, axis, everything[start:end:stride])
    return x


def _split(step: Step) -> list[Stream]:
    x, axis, count = step.stream(), step.options.get("axis", 0), len(step.proto.output)
    everything = range(step.sizes(x)[axis])
    sizes = step.integers(1, "split") or [-(-len(everything) // count)] * count
    ends = np.cumsum(sizes).tolist()
    return [take(step, x, axis, everything[e - n : e]) for n, e in zip(sizes, ends, strict=True)]


def aligned(step: Step, parts: list[Stream], axis: int | None = None) -> list[Stream]:
    """Return tensors on nodes of one layout, in which `axis` of ONNX is an axis of the node."""
    layouts = {(x.axes, len(step.node(x).shape)) for x in parts}
    if len(layouts) > 1 or (axis is not None and parts[0].axes[axis] is None):
        parts = [step.plain(x) for x in parts]
    if len({(x.axes, x.kind) for x in parts}) > 1:
        raise step.refuse("of tensors that differ in rank or type")
    return parts


def _concat(step: Step) -> Stream:
    parts = [step.stream(index) for index in range(len(step.proto.input))]
    if len(parts) == 1:
        return parts[0]
    axis = step.axis(parts[0], step.options["axis"])
    first, *_ = parts = aligned(step, parts, axis)
    nodes, own = [x.node for x in parts], first.axes[axis] or 0
    check_size((sum(math.prod(step.node(x).shape) for x in parts),))
    return replace(first, node=add_concatenation(step.reading.builder, nodes, step.source, own))


def _pad(step: Step) -> Stream:
    x, pads = step.stream(), step.integers(1, "pads") or []
    fill = step.constant(2, step.options.get("value", 0))
    if (
        step.options.get("mode", "constant") != "constant"
        or fill.any()
        or step.given(3) is not None
    ):
        raise step.refuse("with something other than zeros")
    x = step.plain(x) if None in x.axes else x
    widths = [(0, 0)] * (len(step.node(x).shape) + 1)
    for axis, before, after in zip(x.axes, pads[: len(x.axes)], pads[len(x.axes) :], strict=True):
        widths[axis or 0] = before, after
    if any(widths[0]) or min(pads) < 0:
        raise step.refuse("which crops, or adds rows")
    check_size(tuple(n + sum(pair) for n, pair in zip(step.node(x).shape, widths[1:], strict=True)))
    return step.then(Pad(tuple(widths[1:])), x)


def _dropout(step: Step) -> Stream:
    if step.constant(2, False).any():
        raise step.refuse("which is in training mode")
    return step.stream()


LAYOUT_RULES: dict[str, Callable[[Step], Any]] = {
    "Identity": Step.stream,
    "Dropout": _dropout,
    "Cast": _cast,
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Transpose": _transpose,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Gather": _gather,
    "Slice": _slice,
    "Split": _split,
    "Concat": _concat,
    "Pad": _pad,
}
