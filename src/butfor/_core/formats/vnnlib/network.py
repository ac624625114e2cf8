"""The dual network as an ONNX file of Gemm and activation nodes alone."""

import numpy as np
from scipy.linalg import block_diag

from butfor._core.graph.chain import Layer, as_chain
from butfor._core.graph.decision import Argmax
from butfor._core.graph.dual import Dual
from butfor._core.runtime.extras import require

_OPERATORS = {"relu": "Relu", "tanh": "Tanh", "sigmoid": "Sigmoid"}
_OPSET, _IR_VERSION = 13, 7  # old enough for every verifier


def dual_layers(dual: Dual) -> list[Layer]:
    """Return both copies side by side, from a pair row to the outputs of `a`, then those of `b`.

    A copy has one output, which rises toward the second class, or one logit for each class.
    """
    pairs, logits = dual.pairs, dual.logits
    *hidden, last = as_chain(logits.graph, pairs.relation.schema)
    if not isinstance(logits.rule, Argmax):
        last = Layer(last.matrix @ logits.weights[:, 1:], last.activation)
    layers: list[Layer] = []
    for layer in (*hidden, last):
        bias, weights = layer.matrix[0], block_diag(layer.matrix[1:], layer.matrix[1:])
        if not layers:
            weights = np.eye(len(pairs.origins))[:, [*pairs.a, *pairs.b]] @ weights
        layers.append(Layer(np.vstack([np.tile(bias, 2), weights]), layer.activation))
    return layers


def onnx_file(dual: Dual) -> bytes:
    onnx = require("onnx", extra="onnx", purpose="Exporting the dual network")
    helper, layers = onnx.helper, dual_layers(dual)
    nodes, constants, current = [], [], "X"
    for number, layer in enumerate(layers, 1):
        parts = {f"weights_{number}": layer.matrix[1:].T, f"bias_{number}": layer.matrix[0]}
        constants += [
            onnx.numpy_helper.from_array(part.astype(np.float32), name)
            for name, part in parts.items()
        ]
        total = "Y" if number == len(layers) else f"sum_{number}"
        nodes.append(helper.make_node("Gemm", [current, *parts], [total], total, transB=1))
        current = f"layer_{number}"
        if layer.activation in _OPERATORS:
            nodes.append(
                helper.make_node(_OPERATORS[layer.activation], [total], [current], current)
            )
    ends = {"X": len(dual.pairs.origins), "Y": layers[-1].matrix.shape[1]}
    first, last = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, width])
        for name, width in ends.items()
    )
    model = helper.make_model(
        helper.make_graph(nodes, "dual", [first], [last], constants),
        producer_name="butfor",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    return bytes(model.SerializeToString())
