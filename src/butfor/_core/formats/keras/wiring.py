"""Following a Keras model's connections, to build its graph."""

import math
from typing import Any

import numpy as np

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.formats.bare import check_input_size
from butfor._core.formats.keras.files import Saved, read_weights
from butfor._core.formats.keras.layer import MODELS, Call, Layer, Port, parse_ports
from butfor._core.formats.keras.rules import RULES, Site, precision
from butfor._core.graph.columnwise import Select
from butfor._core.graph.graph import Builder, Graph, Shape


def build_graph(saved: Saved) -> Graph:
    """Return the model's graph, or raise UnsupportedError naming the first layer with no rule.

    Several flat inputs become one, side by side. A node's source is its layer's name, after those
    of any models around it, as in "encoder/dense".
    """
    for layer in saved.model.walk():
        if layer.kind not in RULES and layer.kind not in MODELS:
            raise UnsupportedError(
                f"layer {layer.name!r} is a {layer.kind}, which is not supported"
            )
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
    return builder.finish(outputs[0])


def input_shapes(model: Layer) -> list[Shape]:
    """Return the shape of each input, for one row."""
    if model.kind not in MODELS:
        raise InputError(
            f"is a {model.kind}, whose code is not in the file. Load it in a Python file of your "
            "own, and name it as file.py:model."
        )
    if model.kind != "Sequential":
        by_name = {layer.name: layer for layer in model.layers}
        ports = parse_ports(model.config["input_layers"])
        return [_declared_shape(by_name[port.layer], model) for port in ports]
    first = model.layers[0]
    return input_shapes(first) if first.kind in MODELS else [_declared_shape(first, model)]


def joined_shape(shapes: list[Shape]) -> Shape:
    if len(shapes) > 1 and any(len(shape) != 1 for shape in shapes):
        raise InputError(f"has several inputs, of shapes {shapes}, and they are not all flat.")
    return check_input_size(shapes[0] if len(shapes) == 1 else (sum(map(math.prod, shapes)),))


def _declared_shape(layer: Layer, model: Layer) -> Shape:
    declared: Any = (
        layer.config.get("batch_shape")
        or layer.config.get("batch_input_shape")
        or model.config.get("build_input_shape")
        or (model.entry.get("build_config") or {}).get("input_shape")
    )
    if isinstance(declared, dict):
        declared = declared["items"]
    if not declared:
        raise InputError("does not record the shape of its input. Build it before saving it.")
    return tuple(declared[1:])


class _Wiring:
    def __init__(self, builder: Builder, version: int) -> None:
        self.builder, self.version = builder, version

    def run(self, model: Layer, inputs: list[int], prefix: str) -> list[int]:
        if model.kind != "Sequential":
            return self._run_functional(model, inputs, prefix)
        for layer in model.layers:
            inputs = self._apply(layer, Call((), {}), inputs, prefix)
        return inputs

    def _run_functional(self, model: Layer, inputs: list[int], prefix: str) -> list[int]:
        given = zip(parse_ports(model.config["input_layers"]), inputs, strict=True)
        done = {(port.layer, port.call): [position] for port, position in given}
        pending = numbered_calls(model)
        while pending:  # a shared layer is listed once, so the list is not in order of evaluation
            waiting = []
            for layer, number, call in pending:
                ports = [port for port in call.arguments if isinstance(port, Port)]
                if all(port[:2] in done for port in ports):
                    sources = [done[port[:2]][port.output] for port in ports]
                    done[layer.name, number] = self._apply(layer, call, sources, prefix)
                else:
                    waiting.append((layer, number, call))
            if len(waiting) == len(pending):
                raise InputError(f"layer {waiting[0][0].name!r} is not connected to the input.")
            pending = waiting
        return [done[port[:2]][port.output] for port in parse_ports(model.config["output_layers"])]

    def _apply(self, layer: Layer, call: Call, inputs: list[int], prefix: str) -> list[int]:
        if layer.kind in MODELS:
            _check_options(layer, call)
            return self.run(layer, inputs, f"{prefix}{layer.name}/")
        if layer.kind == "InputLayer":
            return inputs
        _check_options(layer, call)
        site = Site(self.builder, layer, prefix + layer.name, self.version, precision(layer), call)
        return [RULES[layer.kind](site, *site.cast(inputs))]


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


def _check_options(layer: Layer, call: Call) -> None:
    for key, value in call.options.items():
        if key != "name" and any(item is not None and item is not False for item in value):
            raise UnsupportedError(f"layer {layer.name!r} is called with `{key}`")
