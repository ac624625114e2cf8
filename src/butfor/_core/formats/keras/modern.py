"""Restating a configuration of Keras 2 so that Keras 3 loads it and computes the same."""

from butfor._core.errors import UnsupportedError
from butfor._core.formats.keras.layer import MODELS, Json, Layer, plain, port_entries
from butfor._core.formats.keras.wiring import input_shapes, numbered_calls

_RETIRED = ("time_major", "input_length", "batch_input_shape", "ragged", "renorm")


def modernize(model: Layer, version: int, zipped: bool) -> None:
    """Change the model's configuration in place."""
    if model.kind == "Sequential":
        _declare_input(model, zipped)
    for layer in model.walk():
        if layer.entry["class_name"] in ("TFOpLambda", "SlicingOpLambda"):
            raise UnsupportedError(f"layer {layer.name!r} is an operator that only Keras 2 loads")
        if version == 2:
            _modernize_layer(layer, zipped)


def _declare_input(model: Layer, zipped: bool) -> None:
    """Start a Sequential with an InputLayer, without which Keras 3 adds an axis to its input."""
    first = model.layers[0]
    if first.kind == "InputLayer" or first.kind in MODELS:
        return
    (shape,) = input_shapes(model)
    config = {
        "name": f"{first.name}_input",
        "dtype": "float64" if first.config.get("dtype") == "float64" else "float32",
        "batch_shape" if zipped else "batch_input_shape": [None, *shape],
    }
    entry: Json = {"class_name": "InputLayer", "config": config}
    model.layers.insert(
        0, Layer("InputLayer", entry | ({"module": "keras.layers"} if zipped else {}))
    )


def _renumber_calls(model: Layer) -> None:
    """Count the calls of each nested model from 0, except a functional one's among the outputs."""
    nested = {layer.name: layer.kind for layer in model.layers if layer.kind in MODELS}
    first = {layer.name: number for layer, number, _ in reversed(numbered_calls(model))}
    for port in port_entries([layer.entry.get("inbound_nodes") for layer in model.layers]):
        if port[0] in nested:
            port[1] -= first[port[0]]
    for port in port_entries(model.config["output_layers"]):
        if port[0] in nested:
            port[1] += (nested[port[0]] != "Sequential") - first[port[0]]


def _modernize_layer(layer: Layer, zipped: bool) -> None:
    config = layer.config
    if layer.kind == "Model":
        layer.entry["class_name"] = "Functional"
    if layer.kind in ("Model", "Functional"):
        _renumber_calls(layer)
        if zipped:
            layer.entry["module"] = "keras.src.models.functional"
    if layer.kind == "InputLayer":
        if zipped and "batch_input_shape" in config:
            config["batch_shape"] = config.pop("batch_input_shape")
        return
    for key in _RETIRED:
        if key in ("time_major", "renorm") and config.get(key):
            raise UnsupportedError(f"layer {layer.name!r} has `{key}`, which most of Keras 3 lacks")
        config.pop(key, None)
    if layer.kind == "BatchNormalization" and isinstance(axes := plain(config["axis"]), list):
        if len(axes) > 1:
            raise UnsupportedError(f"layer {layer.name!r} has more axes than Keras 3 allows")
        config["axis"] = axes[0]
    for key, value in config.items():
        if key.endswith("_initializer") and isinstance(value, dict):
            value["config"].pop("dtype", None)
