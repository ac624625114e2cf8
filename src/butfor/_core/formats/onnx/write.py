"""Writing a network's graph as an ONNX file."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from butfor._core.errors import UnsupportedError
from butfor._core.formats.onnx.dense import PLAIN_ACTIVATIONS, SOFTMAXES
from butfor._core.formats.onnx.files import Entry, entries
from butfor._core.formats.onnx.tensors import LSTM_GATES, reorder_gates
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Arithmetic, Cast, Concatenate, Select
from butfor._core.graph.dense import Add, Dense, Multiply
from butfor._core.graph.graph import Graph, Node, Shape, Tensor
from butfor._core.graph.layout import Flatten, Pad, Permute, Reshape, Take
from butfor._core.graph.sequences import GRU, LSTM, Embedding, Recurrent, Truncate
from butfor._core.graph.windows import Convolution, GlobalPooling, Pooling, padding_widths

_OPSET, _IR_VERSION = 20, 9  # the first with Gelu

_ARITHMETIC = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "minimum": "Min",
    "maximum": "Max",
}  # fmt: skip
_IN_GATES = ("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus", "Elu", "LeakyRelu", "HardSigmoid")


def serialize(graph: Graph, like: ModelProto | None = None) -> bytes:
    """Return a file for any number of rows, with the inputs, output and metadata of `like`."""
    first = graph.nodes[0]
    dtype = next(n.dtype for n in graph.nodes[1:] if not isinstance(n.operation, Select))
    given = entries(like) if like else [Entry("input", dtype, first.shape, None)]
    output = like.graph.output[0].name if like else "output"
    writer = _Writer({output, *(entry.name for entry in given)})
    names = [writer.enter(given, dtype)]
    for node in graph.nodes[1:]:
        shape = graph.nodes[node.inputs[0]].shape
        names.append(writer.write(node, [names[place] for place in node.inputs], shape))
    vector = like is not None and len(like.graph.output[0].type.tensor_type.shape.dim) == 1
    shape = () if vector and graph.output.shape == (1,) else graph.output.shape
    last = writer.reshape(names[-1], shape) if shape != graph.output.shape else names[-1]
    writer.nodes.append(helper.make_node("Identity", [last], [output]))
    inputs = [_declare(entry.name, entry.dtype, entry.shape) for entry in given]
    outputs = [_declare(output, graph.output.dtype, shape)]
    title = like.graph.name if like else "network"
    model = helper.make_model(
        helper.make_graph(writer.nodes, title, inputs, outputs, writer.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="butfor",
        doc_string=like.doc_string if like else "",
    )
    model.metadata_props.extend(like.metadata_props if like else ())
    return bytes(model.SerializeToString())


def _declare(name: str, dtype: np.dtype[Any], shape: Shape) -> Any:
    return helper.make_tensor_value_info(name, _type(dtype), ["rows", *shape])


def _type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _operator(step: Activation) -> tuple[str, dict[str, Any]]:
    named = {function: name for name, function in (PLAIN_ACTIVATIONS | SOFTMAXES).items()}
    others: dict[str, tuple[str, dict[str, Any]]] = {
        "linear": ("Identity", {}),
        "selu": ("Selu", {}),
        "elu": ("Elu", {"alpha": 1.0}),
        "scaled_elu": ("Elu", {"alpha": step.parameter}),
        "leaky_relu": ("LeakyRelu", {"alpha": step.parameter}),
        "hard_sigmoid": ("HardSigmoid", {"alpha": 1 / 6, "beta": 0.5}),
        "ramp": ("HardSigmoid", {"alpha": step.parameter, "beta": 0.5}),
        "gelu": ("Gelu", {}),
        "gelu_tanh": ("Gelu", {"approximate": "tanh"}),
    }
    return others.get(step.function) or (named.get(step.function, step.function), {})


class _Writer:
    def __init__(self, taken: set[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._taken, self._numbers = taken, count()
        self._source = "input"

    def _name(self, wish: str) -> str:
        name = wish
        while name in self._taken:
            name = f"{wish}_{next(self._numbers)}"
        self._taken.add(name)
        return name

    def add(self, kind: str, *inputs: str | Tensor, main: bool = False, **options: Any) -> str:
        """Append a node, and name its output. A layer's main node takes the layer's name."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        name = self._name(self._source if main else f"{self._source}/{kind}")
        # A recurrent node's second output is that of its last step.
        outputs = [*[""] * options.pop("skip", 0), self._name(f"{name}:0")]
        self.nodes.append(helper.make_node(kind, names, outputs, name, **options))
        return outputs[-1]

    def _constant(self, values: Tensor) -> str:
        self.constants.append(numpy_helper.from_array(values, self._name(f"{self._source}/w")))
        return self.constants[-1].name

    def reshape(self, x: str, shape: Shape) -> str:
        return self.add("Reshape", x, _integers([0, *shape]))

    def enter(self, given: list[Entry], dtype: np.dtype[Any]) -> str:
        parts = [self.add("Cast", entry.name, to=_type(dtype)) for entry in given]
        parts = [x if e.shape else self.reshape(x, (1,)) for x, e in zip(parts, given, strict=True)]
        return parts[0] if len(parts) == 1 else self.add("Concat", *parts, axis=1)

    def write(self, node: Node, inputs: list[str], shape: Shape) -> str:
        """Append the nodes for one operation, whose first input has `shape`."""
        self._source, x = node.source, inputs[0]
        match step := node.operation:
            case Dense(weights, bias):
                weights, bias = weights.astype(node.dtype), bias.astype(node.dtype)
                return self.add("Add", self.add("MatMul", x, weights, main=True), bias)
            case Activation("silu"):
                return self.add("Mul", x, self.add("Sigmoid", x))
            case Activation():
                kind, options = _operator(step)
                return x if kind == "Identity" else self.add(kind, x, **options)
            case Arithmetic(operator, constants):
                return self.add(_ARITHMETIC[operator], x, np.asarray(constants, node.dtype))
            case Add() | Multiply():
                for other in inputs[1:]:
                    x = self.add("Add" if isinstance(step, Add) else "Mul", x, other, main=True)
                return x
            case Cast(dtype):
                return self.add("Cast", x, to=_type(dtype))
            case Truncate():
                return self.add(
                    "Cast", self.add("Cast", x, to=TensorProto.INT64), to=_type(node.dtype)
                )
            case Concatenate():
                return self.add("Concat", *inputs, axis=-1, main=True)
            case Select(columns):
                return self.add("Gather", x, _integers(columns), axis=-1)
            case Take(axis, positions):
                return self.add("Gather", x, _integers(positions), axis=axis)
            case Flatten() | Reshape():
                return self.reshape(x, node.shape)
            case Permute(axes):
                return self.add("Transpose", x, perm=[0, *axes])
            case Pad(widths):
                return self.add("Pad", x, _integers(_pads(((0, 0), *widths))))
            case Embedding(weights):
                return self.add(
                    "Gather", weights, self.add("Cast", x, to=TensorProto.INT64), main=True
                )
            case GlobalPooling(pooling):
                kind, axes = (
                    "ReduceMax" if pooling == "max" else "ReduceMean",
                    tuple(range(1, len(shape))),
                )
                return self.add(kind, x, _integers(axes), keepdims=0, main=True)
            case Convolution() | Pooling():
                return self._window(step, x, shape)
            case Recurrent() if len(inputs) == 1:
                return self._recurrent(step, x, shape[0])
        raise UnsupportedError(f"ONNX cannot hold the step {node.source!r}")

    def _window(self, step: Convolution | Pooling, x: str, shape: Shape) -> str:
        rank = len(shape)
        x = self.add("Transpose", x, perm=[0, rank, *range(1, rank)])
        span = step.span if isinstance(step, Convolution) else step.size
        pads = _pads(padding_widths(step.padding, shape[:-1], span, step.strides))
        shared: dict[str, Any] = {"strides": step.strides, "pads": pads, "main": True}
        if isinstance(step, Convolution):
            kernel = step.weights.transpose(rank, rank - 1, *range(rank - 1))
            x = self.add("Conv", x, kernel, step.bias, dilations=step.dilation, **shared)
        else:
            kind = "MaxPool" if step.kind == "max" else "AveragePool"
            x = self.add(kind, x, kernel_shape=step.size, **shared)
        return self.add("Transpose", x, perm=[0, *range(2, rank + 1), 1])

    def _recurrent(self, step: Recurrent, x: str, steps: int) -> str:
        functions, second = [step.activation], np.zeros_like(step.bias)
        kind, order = "RNN", (0,)
        options: dict[str, Any] = {"hidden_size": step.units, "skip": int(not step.sequences)}
        if isinstance(step, LSTM):
            kind, order = "LSTM", tuple(np.argsort(LSTM_GATES).tolist())
            functions = [step.recurrent_activation, step.activation, step.activation]
        elif isinstance(step, GRU):
            kind, functions = "GRU", [step.recurrent_activation, step.activation]
            if step.recurrent_bias is not None:
                second, options["linear_before_reset"] = step.recurrent_bias, 1
        options |= self._gate_options(functions)
        weights, recurrent, bias = (
            reorder_gates(values.T, order) for values in (step.weights, step.recurrent, step.bias)
        )
        if step.backwards:
            x = self.add("Gather", x, _integers(range(steps)[::-1]), axis=1)
        stored = weights[None], recurrent[None], np.concatenate([bias, second])[None]
        x = self.add(kind, self.add("Transpose", x, perm=[1, 0, 2]), *stored, main=True, **options)
        x = self.add("Squeeze", x, _integers([int(step.sequences)]))
        return self.add("Transpose", x, perm=[1, 0, 2]) if step.sequences else x

    def _gate_options(self, functions: list[Activation]) -> dict[str, Any]:
        operators = [_operator(function) for function in functions]
        if any(kind not in _IN_GATES for kind, _ in operators):
            raise UnsupportedError(f"ONNX does not allow that activation in {self._source!r}")
        options = {
            f"activation_{key}": [given[key] for _, given in operators if key in given]
            for key in ("alpha", "beta")
        }
        listed = {key: values for key, values in options.items() if values}
        return {"activations": [kind for kind, _ in operators], **listed}


def _integers(values: Sequence[int]) -> Tensor:
    return np.array(values, np.int64)


def _pads(widths: Sequence[tuple[int, int]]) -> list[int]:
    return [pair[end] for end in (0, 1) for pair in widths]
