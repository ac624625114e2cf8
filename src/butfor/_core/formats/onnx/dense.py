"""The rules for the ONNX operators of a dense network."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from butfor._core.formats.onnx.layout import aligned
from butfor._core.formats.onnx.step import Step, Stream
from butfor._core.formats.steps import add_batch_norm, add_parametric_relu
from butfor._core.graph.activations import SELU_ALPHA, SELU_SCALE, Activation
from butfor._core.graph.columnwise import Arithmetic
from butfor._core.graph.dense import Add, Dense, Multiply
from butfor._core.graph.graph import Tensor

# The operators that are an activation whatever their attributes.
PLAIN_ACTIVATIONS = {
    "Relu": "relu",
    "Tanh": "tanh",
    "Sigmoid": "sigmoid",
    "Exp": "exponential",
    "Softsign": "softsign",
    "Softplus": "softplus",
}
SOFTMAXES = {"Softmax": "softmax", "LogSoftmax": "log_softmax"}
_WITH_ATTRIBUTES = ("LeakyRelu", "Elu", "Selu", "HardSigmoid", "Gelu")


def activation(kind: str, options: dict[str, Any]) -> Activation | None:
    """Read an activation of each number on its own, or return None."""
    if kind in PLAIN_ACTIVATIONS:
        return Activation(PLAIN_ACTIVATIONS[kind])
    if kind == "LeakyRelu":
        return Activation("leaky_relu", options.get("alpha", 0.01))
    if kind == "Elu":
        alpha = options.get("alpha", 1.0)
        return Activation("elu") if alpha == 1 else Activation("scaled_elu", alpha)
    if kind == "Selu":
        given = options.get("alpha", SELU_ALPHA), options.get("gamma", SELU_SCALE)
        return Activation("selu") if np.allclose(given, (SELU_ALPHA, SELU_SCALE), 1e-7) else None
    if kind == "HardSigmoid" and options.get("beta", 0.5) == 0.5:
        slope = options.get("alpha", 0.2)
        modern = math.isclose(slope, 1 / 6, rel_tol=1e-7)
        return Activation("hard_sigmoid") if modern else Activation("ramp", slope)
    if kind == "Gelu":
        return Activation("gelu_tanh" if options.get("approximate") == "tanh" else "gelu")
    return None


def _softmax_axis(step: Step, x: Stream) -> int:
    old = step.reading.opset < 13  # it ran over all axes from this one on
    axis = step.axis(x, step.options.get("axis", 1 if old else -1))
    if old and axis != len(x.axes) - 1:
        raise step.refuse("over several axes")
    return axis


def _softmax(step: Step) -> Stream:
    x = step.numbers()
    x = _ending_in(step, x, _softmax_axis(step, x))
    return step.then(Activation(SOFTMAXES[step.proto.op_type]), x)


def _activation(step: Step) -> Stream:
    if (function := activation(step.proto.op_type, step.options)) is None:
        raise step.refuse("with parameters that are not supported")
    return step.then(function, step.numbers())


def _ending_in(step: Step, x: Stream, axis: int) -> Stream:
    """Return the same tensor on a node whose last axis is this one of ONNX."""
    if x.axes[axis] == len(step.node(x).shape):
        return x
    order = [x.rows_axis, *(p for p in range(len(x.axes)) if p not in (x.rows_axis, axis)), axis]
    return Stream(step.arranged(x, order), tuple(np.argsort(order).tolist()), x.kind)


def end_layer(step: Step, last: Step, x: Stream) -> Stream:
    """Give a layer its activation, as in Keras: the node after `last` if it is one, else linear."""
    function, after = None, last.follower()
    if after and after.proto.op_type in SOFTMAXES:
        if x.axes[_softmax_axis(after, x)] == len(step.node(x).shape):
            function = Activation(SOFTMAXES[after.proto.op_type])
    elif after:
        function = activation(after.proto.op_type, after.options)
    result = step.then(function or Activation("linear"), x)
    # A node whose output has a value is passed over, and no other node reads these on the way.
    for absorbed in (last, after) if after and function else (last,):
        step.reading.values[absorbed.proto.output[0]] = result
    return result


def _matmul(step: Step) -> Stream:
    x, weights = step.numbers(), step.weights(1)
    if weights.ndim != 2:
        raise step.refuse("with weights that are not a matrix")
    bias, last = np.zeros_like(weights[0]), step
    if (after := step.follower()) and after.proto.op_type == "Add":
        other = 1 - list(after.proto.input).index(step.proto.output[0])
        added = step.reading.values.get(after.proto.input[other])
        if isinstance(added, np.ndarray) and added.shape in (bias.shape, (1, *bias.shape)):
            bias, last = after.weights(other).ravel(), after
    x = step.then(Dense(weights, bias), _ending_in(step, x, step.axis(x, -1)))
    return end_layer(step, last, x)


def _gemm(step: Step) -> Stream:
    weights, bias, options = step.weights(1), step.weights(2, 0), step.options
    if options.get("transA") or (bias.ndim == 2 and len(bias) > 1):
        raise step.refuse("which mixes rows")
    weights = np.ascontiguousarray(weights.T if options.get("transB") else weights)
    bias = np.broadcast_to(bias.ravel(), weights.shape[1:]).astype(weights.dtype)
    dense = Dense(weights * options.get("alpha", 1), bias * options.get("beta", 1))
    x = Stream(step.add(dense, step.arranged(step.numbers(), (0, 1))), (0, 1))
    return end_layer(step, step, x)


def laid_out(step: Step, x: Stream, constant: Tensor) -> tuple[Stream, Tensor]:
    """Return a tensor and a constant that broadcast on the node as they do in ONNX."""
    x = replace(x, axes=(None,) * (constant.ndim - len(x.axes)) + x.axes)
    sizes = (1,) * (len(x.axes) - constant.ndim) + constant.shape
    if sizes[x.rows_axis] != 1:
        raise step.refuse("whose constant differs from row to row")
    if any(size > 1 and axis is None for size, axis in zip(sizes, x.axes, strict=True)):
        x = step.plain(x)
    own = {axis: size for size, axis in zip(sizes, x.axes, strict=True) if axis}
    shape = [own.get(axis + 1, 1) for axis in range(len(step.node(x).shape))]
    order = np.argsort([axis or 0 for axis in x.axes], kind="stable")
    return x, constant.reshape(sizes).transpose(order).reshape(shape).astype(step.node(x).dtype)


Operator = Literal["add", "subtract", "multiply", "divide", "minimum", "maximum"]


def with_constant(step: Step, kind: Operator, x: Stream, constant: Any) -> Stream:
    x, laid = laid_out(step, x, np.asarray(constant))
    if kind == "maximum" and laid.size == 1 and laid.item() == 0:
        return step.then(Activation("relu"), x)
    return step.then(Arithmetic(kind, laid), x)


def _combine(kind: Operator, step: Step) -> Stream:
    if "axis" in step.options:
        raise step.refuse("that broadcasts along an axis, as before operator set 7")
    count = len(step.proto.input)
    places = [place for place in range(count) if isinstance(step.given(place), Stream)]
    parts = [step.numbers(place) for place in places]
    if count == 2 and len(parts) == 1 and (places == [0] or kind not in ("subtract", "divide")):
        return with_constant(step, kind, parts[0], step.constant(1 - places[0]))
    if places == [1] and kind == "subtract":
        negated = with_constant(step, "multiply", parts[0], -1)
        result = with_constant(step, "add", negated, step.constant(0))
        if (step.constant(0) == 1).all():
            step.reading.complements[result.node] = parts[0].node
        return result
    if len(parts) < count or kind not in ("add", "subtract", "multiply"):
        raise step.refuse("of inputs that are not supported")
    if kind == "subtract":
        parts[1] = with_constant(step, "multiply", parts[1], -1)
    parts = aligned(step, parts)
    merge = Multiply() if kind == "multiply" else Add()
    return replace(parts[0], node=step.add(merge, [x.node for x in parts]))


def _clip(step: Step) -> Stream:
    x = step.numbers()
    low = step.constant(1, step.options.get("min", -np.inf))
    high = step.constant(2, step.options.get("max", np.inf))
    x = with_constant(step, "maximum", x, low) if np.isfinite(low) else x
    return with_constant(step, "minimum", x, high) if np.isfinite(high) else x


def _parametric_relu(step: Step) -> Stream:
    x, slopes = laid_out(step, step.numbers(), step.weights(1))
    return replace(x, node=add_parametric_relu(step.reading.builder, x.node, step.source, slopes))


def _batch_normalization(step: Step) -> Stream:
    if step.options.get("training_mode") or len(step.proto.output) > 1:
        raise step.refuse("which is in training mode")
    x = step.numbers()
    by_channel = [
        step.weights(place).reshape(-1, *[1] * (len(x.axes) - 2)) for place in range(1, 5)
    ]
    x, _ = laid_out(step, x, by_channel[0])
    scale, offset, mean, variance = (laid_out(step, x, values)[1] for values in by_channel)
    statistics = mean, variance + step.options.get("epsilon", 1e-5), scale, offset
    return replace(x, node=add_batch_norm(step.reading.builder, x.node, step.source, *statistics))


DENSE_RULES: dict[str, Callable[[Step], Any]] = {
    **dict.fromkeys((*PLAIN_ACTIVATIONS, *_WITH_ATTRIBUTES), _activation),
    **dict.fromkeys(SOFTMAXES, _softmax),
    "MatMul": _matmul,
    "Gemm": _gemm,
    "Add": partial(_combine, "add"),
    "Sum": partial(_combine, "add"),
    "Sub": partial(_combine, "subtract"),
    "Mul": partial(_combine, "multiply"),
    "Div": partial(_combine, "divide"),
    "Min": partial(_combine, "minimum"),
    "Max": partial(_combine, "maximum"),
    "Neg": lambda step: with_constant(step, "multiply", step.numbers(), -1),
    "Clip": _clip,
    "PRelu": _parametric_relu,
    "BatchNormalization": _batch_normalization,
}
