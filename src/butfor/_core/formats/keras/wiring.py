"""Following a Keras model's connections, to build its graph."""

import math
from typing import Any

import numpy as np

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.formats.keras.files import Saved, read_weights
from butfor._core.formats.keras.layer import (
    HOLD_CODE,
    MODELS,
    RECURRENT,
    Call,
    Layer,
    Port,
    parse_ports,
    plain,
)
from butfor._core.formats.keras.rules import ARITHMETIC, KEEP_MASK, RULES
from butfor._core.formats.keras.site import Site, precision
from butfor._core.formats.steps import check_size
from butfor._core.graph.columnwise import Cast, Select
from butfor._core.graph.graph import Builder, Graph, Shape
from butfor._core.graph.sequences import Truncate

# Stands for a mask that some releases of Keras 3 hand on from a recurrent layer, and others drop.
_DISPUTED = -1
_READ_SEQUENCES = (*RECURRENT, "Bidirectional")


def build_graph(saved: Saved) -> Graph:
    """Return the model's graph, or raise UnsupportedError naming the first layer with no rule.

    Several flat inputs become one, side by side. A node's source is its layer's name, after those
    of any models around it, as in "encoder/dense".
    """
    for layer in saved.model.walk():
        if layer.kind not in RULES and layer.kind not in MODELS:
            fault = "holds code" if layer.kind in HOLD_CODE else "is not supported"
            raise UnsupportedError(f"layer {layer.name!r} is a {layer.kind}, which {fault}")
        precision(layer, np.dtype(np.float32))  # a quantized layer has other weights
    read_weights(saved)
    shapes = input_shapes(saved.model)
    builder = Builder(joined_shape(shapes))
    inputs = [builder.INPUT]
    if len(shapes) > 1:
        parts = np.split(np.arange(builder.nodes[0].shape[0]), np.cumsum(shapes)[:-1])
        inputs = [builder.add(Select(tuple(part.tolist())), inputs[0], "input") for part in parts]
    outputs = _Wiring(builder, saved.version).run(saved.model, inputs, "")
    if len(outputs) != 1:
        raise InputError(
            f"has {len(outputs)} outputs. Save a model of just the one that holds the decision."
        )
    if builder.nodes[outputs[0]].dtype.kind != "f":
        raise UnsupportedError("its output is not a score")
    return builder.finish(outputs[0])


def input_layers(model: Layer) -> list[Layer]:
    """Return the layer that declares each input."""
    if model.kind != "Sequential":
        by_name = {layer.name: layer for layer in model.layers}
        return [by_name[port.layer] for port in parse_ports(model.config["input_layers"])]
    first = model.layers[0]
    return input_layers(first) if first.kind in MODELS else [first]


def input_shapes(model: Layer) -> list[Shape]:
    """Return the shape of each input, for one row."""
    if model.kind not in MODELS:
        raise InputError(
            f"is a {model.kind}, whose code is not in the file. Load it in a Python file of your "
            "own, and name it as file.py:model."
        )
    return [_declared_shape(layer, model) for layer in input_layers(model)]


def joined_shape(shapes: list[Shape]) -> Shape:
    if len(shapes) > 1 and any(len(shape) != 1 for shape in shapes):
        raise InputError(f"has several inputs, of shapes {shapes}, and they are not all flat.")
    return check_size(shapes[0] if len(shapes) == 1 else (sum(map(math.prod, shapes)),))


def _declared_shape(layer: Layer, model: Layer) -> Shape:
    declared: Any = (
        layer.config.get("batch_shape")
        or layer.config.get("batch_input_shape")
        or model.config.get("build_input_shape")
        or (model.entry.get("build_config") or {}).get("input_shape")
    )
    if not declared:
        raise InputError("does not record the shape of its input. Build it before saving it.")
    return tuple(plain(declared)[1:])


class _Wiring:
    def __init__(self, builder: Builder, version: int) -> None:
        self.builder, self.version = builder, version
        self.masks: dict[int, int] = {}  # for a sequence, the node that is zero at its padding

    def run(self, model: Layer, inputs: list[int], prefix: str) -> list[int]:
        if model.kind != "Sequential":
            return self._run_functional(model, inputs, prefix)
        for layer in model.layers:
            inputs = self._apply(layer, Call((), {}), inputs, prefix)
        return inputs

    def _run_functional(self, model: Layer, inputs: list[int], prefix: str) -> list[int]:
        given = zip(input_layers(model), inputs, strict=True)
        done = {(layer.name, 0): [self._enter(layer, position)] for layer, position in given}
        pending = numbered_calls(model)
        while pending:  # a shared layer is listed once, so the list is not in order of evaluation
            waiting = []
            for layer, number, call in pending:
                ports = [port for port in call.arguments if isinstance(port, Port)]
                masks = parse_ports(call.options.get("mask", ()))
                if all(port[:2] in done for port in (*ports, *masks)):
                    sources = [done[port[:2]][port.output] for port in ports]
                    if masks:
                        self.masks[sources[0]] = done[masks[0][:2]][masks[0].output]
                    done[layer.name, number] = self._apply(layer, call, sources, prefix)
                else:
                    waiting.append((layer, number, call))
            if len(waiting) == len(pending):
                raise InputError(f"layer {waiting[0][0].name!r} is not connected to the input.")
            pending = waiting
        # Keras 3 counts a nested model's definition as a call here, though not elsewhere.
        last = {layer.name: number for layer, number, _ in numbered_calls(model)}
        return [
            done[port.layer, min(port.call, last.get(port.layer, 0))][port.output]
            for port in parse_ports(model.config["output_layers"])
        ]

    def _apply(self, layer: Layer, call: Call, inputs: list[int], prefix: str) -> list[int]:
        _check_call(layer, call)
        if layer.kind in MODELS:
            return self.run(layer, inputs, f"{prefix}{layer.name}/")
        if layer.kind == "InputLayer":
            return [self._enter(layer, position) for position in inputs]
        given = [self.builder.nodes[position].dtype for position in inputs]
        masks = [self.masks[position] for position in inputs if position in self.masks]
        dtype = precision(layer, np.result_type(*given))
        mask = masks[0] if masks else None
        site = Site(self.builder, layer, prefix + layer.name, self.version, dtype, call, mask)
        if mask == _DISPUTED and layer.kind in _READ_SEQUENCES:
            raise site.refuse("follows a masked recurrent layer, on which releases of Keras differ")
        if (masks and len(inputs) > 1) or np.dtype(bool) in given:
            raise site.refuse("computes with a mask")
        inputs = inputs if layer.kind == "Embedding" else site.cast(inputs)
        first = len(self.builder.nodes)
        output = RULES[layer.kind](site, *inputs)
        if layer.kind == "Masking":
            self.masks[output] = first
        elif layer.kind == "Embedding" and layer.config.get("mask_zero"):
            self.masks[output] = inputs[0]
        elif mask is not None and _keeps_mask(layer):
            disputed = self.version > 2 and layer.kind in _READ_SEQUENCES
            self.masks[output] = _DISPUTED if disputed else mask
        return [output]

    def _enter(self, layer: Layer, position: int) -> int:
        """Convert an input to the type that its layer declares."""
        name = layer.config.get("dtype") or "float32"
        if name not in ("float32", "float64", "int32", "int64"):
            raise UnsupportedError(f"input {layer.name!r} has the type {name}")
        if (dtype := np.dtype(name)).kind == "i":
            return self.builder.add(Truncate(), position, "input")
        unchanged = self.builder.nodes[position].dtype == dtype
        return position if unchanged else self.builder.add(Cast(dtype), position, "input")


def _keeps_mask(layer: Layer) -> bool:
    if layer.kind in _READ_SEQUENCES:
        return any(inner.config.get("return_sequences") for inner in layer.walk())
    return layer.kind in KEEP_MASK


def numbered_calls(model: Layer) -> list[tuple[Layer, int, Call]]:
    """List every call with the number that ports know it by.

    Some versions of Keras count a nested model's own definition as its call 0, and others do not.
    """
    ports = [
        *parse_ports(model.config["output_layers"]),
        *(port for layer in model.layers for call in layer.calls for port in call.arguments),
    ]
    first: dict[str, int] = {}
    for port in ports:
        if isinstance(port, Port):
            first[port.layer] = min(port.call, first.get(port.layer, port.call))
    return [
        (layer, number, call)
        for layer in model.layers
        for number, call in enumerate(
            layer.calls, first.get(layer.name, 0) if layer.kind in MODELS else 0
        )
    ]


def _check_call(layer: Layer, call: Call) -> None:
    for key, value in call.options.items():
        if key not in ("name", "mask") and any(v is not None and v is not False for v in value):
            raise UnsupportedError(f"layer {layer.name!r} is called with `{key}`")
    constants = [value for value in call.arguments if not isinstance(value, Port)]
    has_state = layer.kind in _READ_SEQUENCES and len(call.arguments) > 1
    if has_state or (constants and layer.kind not in ARITHMETIC):
        raise UnsupportedError(f"layer {layer.name!r} is called with more than its input")
