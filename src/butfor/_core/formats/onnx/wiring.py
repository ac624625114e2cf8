"""Following an ONNX model from its inputs to its decision, to build its graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto

from butfor._core.errors import InputError, UnsupportedError, abridge
from butfor._core.formats.onnx.constants import Constants
from butfor._core.formats.onnx.dense import DENSE_RULES
from butfor._core.formats.onnx.encoders import ENCODER_RULES
from butfor._core.formats.onnx.files import ML, Entry, array, attributes, entries, opset
from butfor._core.formats.onnx.layout import LAYOUT_RULES
from butfor._core.formats.onnx.predictors import PREDICTOR_RULES, argmax, relabel
from butfor._core.formats.onnx.step import Given, Label, Reading, Step, Stream, Unknown
from butfor._core.formats.onnx.tensors import TENSOR_RULES
from butfor._core.formats.steps import check_size
from butfor._core.graph.columnwise import Cast, Select
from butfor._core.graph.graph import Builder, Graph, Shape
from butfor._core.graph.sequences import Truncate
from butfor._core.space.schema import Value

_STANDARD = {**LAYOUT_RULES, **DENSE_RULES, **TENSOR_RULES, "ArgMax": argmax}
_RULES: dict[str, dict[str, Callable[[Step], Any]]] = {
    "": _STANDARD,
    "ai.onnx": _STANDARD,
    ML: {**ENCODER_RULES, **PREDICTOR_RULES},
}
_ANY_ROWS = 10_007  # a count that no shape in a model is likely to be a multiple of


@dataclass(frozen=True, eq=False)
class Parsed:
    """A model, and its graph or why it has none. Several inputs become one, side by side."""

    model: ModelProto
    entries: list[Entry]
    shape: Shape  # of the graph's input
    output: str  # the tensor that holds the decision: a class, or scores
    gives_classes: bool
    of_table: bool  # it has text inputs or operators of ai.onnx.ml, and is no bare network
    vocabulary: list[str]  # the graph takes a text as its place here, and any other as the length
    categories: dict[int, tuple[tuple[Value, ...], bool]]
    graph: Graph | Unknown
    label: Label | None


def follow(model: ModelProto) -> Parsed:
    given = entries(model)
    if len(given) > 1 and any(len(entry.shape) > 1 for entry in given):
        raise InputError("has several inputs, and they are not all flat.")
    of_table = any(e.dtype == object for e in given) or any(
        n.domain == ML for n in model.graph.node
    )
    flat = len(given) > 1 or not given[0].shape
    shape = check_size((sum(entry.size for entry in given),)) if flat else given[0].shape
    rows = given[0].batch or _ANY_ROWS
    reading = Reading(Builder(shape), opset(model), rows, _vocabulary(model), _readers(model))
    reading.values |= {tensor.name: array(tensor) for tensor in model.graph.initializer}
    start = 0
    for entry in given:
        columns = tuple(range(start, start := start + entry.size)) if len(given) > 1 else None
        reading.values[entry.name] = _enter(reading.builder, entry, columns, of_table)
    constants = Constants()
    # Constants come first, so that a layer can see the bias that a later node adds.
    for proto in sorted(model.graph.node, key=lambda node: bool(node.input)):
        if proto.output[0] not in reading.values:
            reading.values |= zip(proto.output, _run(Step(reading, proto), constants), strict=True)
    output, gives_classes = _decision(model)
    graph, value = _finish(reading, output, gives_classes), reading.values[output]
    label = value if isinstance(value, Label) else None
    return Parsed(
        model, given, shape, output, gives_classes, of_table, reading.vocabulary,
        reading.categories, graph, label,
    )  # fmt: skip


def _vocabulary(model: ModelProto) -> list[str]:
    encoders = [node for node in model.graph.node if node.op_type.endswith("Encoder")]
    values = [np.ravel(value).tolist() for node in encoders for value in attributes(node).values()]
    return sorted({word for listed in values for word in listed if isinstance(word, str)})


def _readers(model: ModelProto) -> dict[str, list[NodeProto | None]]:
    readers: dict[str, list[NodeProto | None]] = {out.name: [None] for out in model.graph.output}
    for node in model.graph.node:
        for name in node.input:
            readers.setdefault(name, []).append(node)
    return readers


def _enter(builder: Builder, entry: Entry, columns: Shape | None, of_table: bool) -> Given:
    node = (
        builder.INPUT if columns is None else builder.add(Select(columns), builder.INPUT, "input")
    )
    axes = tuple(range(len(entry.shape) + 1))
    if entry.dtype == object:
        return Stream(node, axes, "word")
    if entry.dtype.name in ("int32", "int64"):
        # A table's column is matched to an integer input only if it holds integers.
        return Stream(node if of_table else builder.add(Truncate(), node, "input"), axes, "whole")
    if entry.dtype.name not in ("float32", "float64"):
        return Unknown(f"input {entry.name!r} has the type {entry.dtype.name}")
    single = entry.dtype == np.float32
    return Stream(builder.add(Cast(entry.dtype), node, "input") if single else node, axes)


def _run(step: Step, constants: Constants) -> list[Given]:
    """Return each output. Reading goes on past an unknown step, to find every encoder."""
    count = len(step.proto.output)
    given = [step.given(index) for index in range(len(step.proto.input))]
    if unknown := [operand for operand in given if isinstance(operand, Unknown)]:
        return [unknown[0]] * count
    try:
        if labels := [operand for operand in given if isinstance(operand, Label)]:
            result: Any = relabel(step, labels[0])
        elif step.proto.domain not in _RULES:
            raise step.refuse()
        elif (result := constants.compute(step)) is None:
            result = _RULES[step.proto.domain].get(step.proto.op_type, _refuse)(step)
    except UnsupportedError as error:
        return [Unknown(str(error))] * count
    results = result if isinstance(result, list) else [result]
    return results[:count] + [Unknown(str(step.refuse("of which a later output is used")))] * (
        count - len(results)
    )


def _refuse(step: Step) -> None:
    raise step.refuse()


def _decision(model: ModelProto) -> tuple[str, bool]:
    """Name the output that decides, and tell whether it is a class."""
    scores = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
    tensors = [out for out in model.graph.output if out.type.HasField("tensor_type")]
    labels = [out for out in tensors if out.type.tensor_type.elem_type not in scores]
    if len(labels or tensors) != 1:
        raise InputError(
            f"has the outputs {abridge(out.name for out in model.graph.output)}. Export a model "
            "of just the one that holds the decision."
        )
    return (labels or tensors)[0].name, bool(labels)


def _finish(reading: Reading, output: str, gives_classes: bool) -> Graph | Unknown:
    value = reading.values[output]
    if isinstance(value, Unknown):
        return value
    if isinstance(value, Label):
        return reading.builder.finish(value.scores)
    if gives_classes or not isinstance(value, Stream) or value.axes[0] != 0:
        return Unknown(f"its output {output!r} is not a score for each row")
    last = Step(reading, NodeProto(name=reading.builder.nodes[value.node].source))
    return reading.builder.finish(last.plain(value).node if value.axes[1:] else last.flat(value))
