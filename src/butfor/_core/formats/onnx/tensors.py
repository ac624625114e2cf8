"""The rules for the ONNX operators of images and sequences."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np

from butfor._core.formats.onnx.dense import activation, end_layer
from butfor._core.formats.onnx.step import Sizes, Step, Stream
from butfor._core.formats.steps import check_size
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Concatenate
from butfor._core.graph.graph import Shape, Tensor
from butfor._core.graph.layout import Pad, Take
from butfor._core.graph.sequences import GRU, LSTM, Recurrent, SimpleRNN
from butfor._core.graph.windows import Convolution, GlobalPooling, Padding, Pooling, padding_widths

# ONNX orders an LSTM's gates input, output, forget, cell. This lists their places in our order.
LSTM_GATES = (0, 2, 3, 1)

_DEFAULT_ACTIVATIONS = {
    "RNN": ["Tanh"],
    "GRU": ["Sigmoid", "Tanh"],
    "LSTM": ["Sigmoid", "Tanh", "Tanh"],
}


def _channels_last(step: Step) -> tuple[int, tuple[int, ...]]:
    """Return the input's node with its channels last, and the axes of ONNX on such a node."""
    last = len((x := step.numbers()).axes) - 1
    return step.arranged(x, (0, *range(2, last + 1), 1)), (0, last, *range(1, last))


def _ones(step: Step, option: str, rank: int) -> Shape:
    return tuple(step.options.get(option, [1] * rank))


def _padding(step: Step, positions: Shape, span: Shape) -> Padding:
    """Name the padding where it has a name, so that it follows a change to the window."""
    mode, rank = step.options.get("auto_pad", "NOTSET"), len(span)
    if mode == "SAME_LOWER":
        raise step.refuse("padded at the start")
    pads = step.options.get("pads", [0] * 2 * rank)
    if mode == "SAME_UPPER" or not any(pads):
        return "same" if mode == "SAME_UPPER" else "valid"
    widths = tuple(zip(pads[:rank], pads[rank:], strict=True))
    same = padding_widths("same", positions, span, _ones(step, "strides", rank))
    return "same" if widths == same else widths


def _convolution(step: Step) -> Stream:
    if step.options.get("group", 1) != 1:
        raise step.refuse("in groups")
    (node, axes), kernel = _channels_last(step), step.weights(1)
    rank, bias = kernel.ndim - 2, step.weights(2, np.zeros(len(kernel), kernel.dtype))
    weights = np.ascontiguousarray(kernel.transpose(*range(2, kernel.ndim), 1, 0))
    strides, dilation = _ones(step, "strides", rank), _ones(step, "dilations", rank)
    span = Convolution(weights, bias, strides, "valid", dilation).span
    padding = _padding(step, step.node(node).shape[:-1], span)
    node = step.add(Convolution(weights, bias, strides, padding, dilation), node)
    return end_layer(step, step, Stream(node, axes))


def _pooling(kind: Literal["max", "average"], step: Step) -> Stream:
    (node, axes), size = _channels_last(step), tuple(step.options["kernel_shape"])
    if step.options.get("ceil_mode") or max(_ones(step, "dilations", len(size))) > 1:
        raise step.refuse("with `ceil_mode` or gaps")
    positions, strides = step.node(node).shape[:-1], _ones(step, "strides", len(size))
    padding = _padding(step, positions, size)
    if step.options.get("count_include_pad") and padding != "valid":
        widths = padding_widths(padding, positions, size, strides)
        node, padding = step.add(Pad((*widths, (0, 0))), node), "valid"
    return Stream(step.add(Pooling(kind, size, strides, padding), node), axes)


def _global_pooling(kind: Literal["max", "average"], step: Step) -> Stream:
    node, axes = _channels_last(step)
    return Stream(step.add(GlobalPooling(kind), node), (0, 1, *[None] * (len(axes) - 2)))


def _reduce(kind: Literal["max", "average"], step: Step) -> Stream:
    x = step.numbers()
    reduced = sorted(step.axis(x, axis) for axis in step.integers(1, "axes") or [x.rows_axis])
    kept = [place for place, axis in enumerate(x.axes) if axis != 0 and place not in reduced]
    if len(kept) != 1:
        raise step.refuse("that is not a pooling of all positions")
    node = step.add(GlobalPooling(kind), step.arranged(x, (x.rows_axis, *reduced, *kept)))
    axes = [{x.rows_axis: 0, kept[0]: 1}.get(place) for place in range(len(x.axes))]
    keep = step.options.get("keepdims", 1)
    return Stream(node, tuple(axis for axis in axes if keep or axis is not None))


def _recurrent(step: Step) -> list[Stream]:
    """Return the outputs of all steps, and of the last. The one that is not read is dropped."""
    options = step.options
    extras = [step.given(place) for place in range(5, 8)]
    starts = [extra.values if isinstance(extra, Sizes) else extra for extra in extras]
    from_zero = all(s is None or (isinstance(s, np.ndarray) and not s.any()) for s in starts)
    unusual = step.given(4) is not None or "clip" in options or options.get("input_forget")
    if unusual or not from_zero:
        raise step.refuse("with lengths, a first state, peepholes or clipping")
    rows_first = options.get("layout")
    node = step.arranged(step.numbers(), (0, 1, 2) if rows_first else (1, 0, 2))
    way = options.get("direction", "forward")
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[way]
    functions, steps = _gate_activations(step, len(backwards)), step.node(node).shape[0]
    sequences, finals = [], []
    for index, backward in enumerate(backwards):
        source = step.source
        if len(backwards) > 1:
            source += "/backward" if backward else "/forward"
        make = partial(_direction, step, index, functions[index], backward)
        finals.append(step.reading.builder.add(make(False), node, source))
        sequences.append(step.reading.builder.add(make(True), node, source))
        if backward:
            sequences[-1] = step.add(Take(1, tuple(reversed(range(steps)))), sequences[-1])
    if len(backwards) == 1:
        every, last = Stream(sequences[0], (0, 1, None, 2)), Stream(finals[0], (0, None, 1))
    else:
        (units,) = step.node(finals[0]).shape
        both = check_size((steps, 2, units))
        every = Stream(step.reshaped(step.add(Concatenate(), sequences), both), (0, 1, 2, 3))
        last = Stream(step.reshaped(step.add(Concatenate(), finals), both[1:]), (0, 1, 2))
    if rows_first:
        return [every, last]
    return [
        Stream(every.node, tuple(every.axes[place] for place in (1, 2, 0, 3))),
        Stream(last.node, tuple(last.axes[place] for place in (1, 0, 2))),
    ]


def _gate_activations(step: Step, directions: int) -> list[list[Activation]]:
    defaults = _DEFAULT_ACTIVATIONS[step.proto.op_type]
    alphas, betas = (iter(step.options.get(f"activation_{key}", ())) for key in ("alpha", "beta"))
    found = []
    for name in step.options.get("activations", defaults * directions):
        options = {}
        if name in ("LeakyRelu", "Elu", "HardSigmoid"):
            options["alpha"] = next(alphas, None)
        if name == "HardSigmoid":
            options["beta"] = next(betas, None)
        function = activation(name, {key: v for key, v in options.items() if v is not None})
        if function is None:
            raise step.refuse(f"with the activation {name}")
        found.append(function)
    return [found[start : start + len(defaults)] for start in range(0, len(found), len(defaults))]


def _direction(
    step: Step, index: int, functions: list[Activation], backwards: bool, sequences: bool
) -> Recurrent:
    kind, weights, recurrent = step.proto.op_type, step.weights(1)[index], step.weights(2)[index]
    zeros = np.zeros((index + 1, 2 * len(weights)), weights.dtype)
    bias, recurrent_bias = np.split(step.weights(3, zeros)[index], 2)

    def ours(values: Tensor) -> Tensor:
        gates = reorder_gates(values, LSTM_GATES) if kind == "LSTM" else values
        return np.ascontiguousarray(gates.T)

    shared: dict[str, Any] = {
        "weights": ours(weights),
        "recurrent": ours(recurrent),
        "bias": ours(bias + recurrent_bias),
        "activation": functions[-1],
        "sequences": sequences,
        "backwards": backwards,
    }
    if kind == "RNN":
        return SimpleRNN(**shared)
    if kind == "GRU":
        if step.options.get("linear_before_reset"):
            shared |= {"bias": bias, "recurrent_bias": recurrent_bias}
        return GRU(**shared, recurrent_activation=functions[0])
    if vars(functions[1]) != vars(functions[2]):
        raise step.refuse("with one activation for its cell, and another for its output")
    return LSTM(**shared, recurrent_activation=functions[0])


def reorder_gates(values: Tensor, order: Shape) -> Tensor:
    """Reorder the blocks of the first axis."""
    blocks = np.split(values, len(order))
    return np.concatenate([blocks[place] for place in order])


TENSOR_RULES: dict[str, Callable[[Step], Any]] = {
    **dict.fromkeys(_DEFAULT_ACTIVATIONS, _recurrent),
    "Conv": _convolution,
    "MaxPool": partial(_pooling, "max"),
    "AveragePool": partial(_pooling, "average"),
    "GlobalMaxPool": partial(_global_pooling, "max"),
    "GlobalAveragePool": partial(_global_pooling, "average"),
    "ReduceMax": partial(_reduce, "max"),
    "ReduceMean": partial(_reduce, "average"),
}
