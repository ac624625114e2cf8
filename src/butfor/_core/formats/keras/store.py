"""Writing operations into the Keras layer that they came from: the reverse of the rules."""

from dataclasses import replace
from typing import Any

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.formats.keras.layer import Call, Layer
from butfor._core.formats.keras.site import ACTIVATION_LAYERS, Site, named_activations
from butfor._core.graph.activations import Activation
from butfor._core.graph.dense import Dense
from butfor._core.graph.graph import Builder, Graph, Operation, Tensor
from butfor._core.graph.sequences import GRU, LSTM, Embedding, Recurrent
from butfor._core.graph.windows import Convolution, Pooling

_HARD_SIGMOID = Activation("hard_sigmoid")


def store(layer: Layer, operations: list[Operation]) -> None:
    """Change a layer to compute these operations. What has no place here, rereading finds."""
    config = layer.config
    for step in operations:
        match step:
            case Dense(weights, bias):
                config["units"] = weights.shape[-1]
                _store_kernel(layer, weights, bias)
            case Convolution(weights, bias, strides, padding, dilation):
                config.update(filters=weights.shape[-1], kernel_size=list(weights.shape[:-2]))
                config.update(strides=list(strides), padding=padding, dilation_rate=list(dilation))
                if max(strides) > 1 and max(dilation) > 1:
                    raise UnsupportedError("Keras has no convolution with both strides and gaps")
                _store_kernel(layer, weights, bias)
            case Pooling(_, size, strides, padding):
                config.update(pool_size=list(size), strides=list(strides), padding=padding)
            case Embedding(weights):
                config["input_dim"], config["output_dim"] = weights.shape
                layer.weights["embeddings"] = weights
            case Recurrent():
                _store_recurrent(layer, step)
            case Activation() if layer.kind in ACTIVATION_LAYERS[1:]:
                _store_activation_layer(layer, step)
            case Activation() if "activation" in config:
                _store_activation(layer, "activation", step)


def _store_kernel(layer: Layer, kernel: Tensor, bias: Tensor) -> None:
    layer.config["use_bias"] = bool(layer.config.get("use_bias", True) or bias.any())
    layer.weights.update(kernel=kernel, bias=bias)


def _store_recurrent(layer: Layer, step: Recurrent) -> None:
    bias = step.bias
    if isinstance(step, GRU) and step.recurrent_bias is not None:
        bias = np.stack([bias, step.recurrent_bias])
    _store_kernel(layer, step.weights, bias)
    layer.weights["recurrent_kernel"] = step.recurrent
    layer.config["units"] = step.units
    _store_activation(layer, "activation", step.activation)
    if isinstance(step, LSTM | GRU):
        _store_activation(layer, "recurrent_activation", step.recurrent_activation)


def _site(layer: Layer) -> Site:
    return Site(Builder(()), layer, layer.name, 3, np.dtype(np.float32), Call((), {}), None)


def _store_activation(layer: Layer, key: str, wanted: Activation) -> None:
    if vars(_site(layer).activation(key)) != vars(wanted):
        layer.config[key] = _name(wanted)


def _store_activation_layer(layer: Layer, wanted: Activation) -> None:
    rank = int(np.max(layer.config.get("axis", 1)))
    if vars(_site(layer).layer_activation(layer.kind, layer.config, rank)) != vars(wanted):
        kept = {key: layer.config[key] for key in ("name", "dtype") if key in layer.config}
        layer.kind = layer.entry["class_name"] = "Activation"
        layer.entry["config"] = {**kept, "activation": _name(wanted)}


def _name(wanted: Activation) -> str:
    for name, known in named_activations(3).items():
        if vars(known) == vars(wanted):
            return name
    raise UnsupportedError(f"Keras 3 has no name for the activation {wanted}")


def with_modern_hard_sigmoid(graph: Graph) -> Graph:
    """Restate Keras 2's steeper hard sigmoid as Keras 3's, by scaling the weights before it."""
    nodes = list(graph.nodes)
    for position, node in enumerate(graph.nodes):
        step = node.operation
        if isinstance(step, Activation) and step.function == "ramp":
            before = nodes[node.inputs[0]]
            if before.source == node.source and isinstance(before.operation, Dense | Convolution):
                scaled = _scaled(before.operation, 6 * step.parameter)
                nodes[node.inputs[0]] = replace(before, operation=scaled)
                nodes[position] = replace(node, operation=_HARD_SIGMOID)
        elif isinstance(step, LSTM | GRU) and step.recurrent_activation.function == "ramp":
            factors = np.full(len(step.bias), 6 * step.recurrent_activation.parameter)
            factors[step.gate("cell" if isinstance(step, LSTM) else "candidate")] = 1
            scaled = replace(_scaled(step, factors), recurrent_activation=_HARD_SIGMOID)
            nodes[position] = replace(node, operation=scaled)
    return Graph(tuple(nodes))


def _scaled(step: Any, factors: float | Tensor) -> Any:
    arrays = {key: value for key, value in vars(step).items() if isinstance(value, np.ndarray)}
    return replace(step, **{key: (a * factors).astype(a.dtype) for key, a in arrays.items()})
