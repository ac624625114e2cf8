"""Opening a Keras file or a live Keras model."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from butfor._core.errors import InputError, UnsupportedError, abridge
from butfor._core.formats.bare import (
    MAX_FILE_BYTES,
    Runner,
    open_network,
    open_opaque_network,
    reading,
)
from butfor._core.formats.keras.files import Saved, parse_file
from butfor._core.formats.keras.library import load_model, runner, save_model
from butfor._core.formats.keras.site import named_activations
from butfor._core.formats.keras.training import read_training
from butfor._core.formats.keras.wiring import build_graph, input_layers, input_shapes, joined_shape
from butfor._core.formats.keras.write import serialize
from butfor._core.formats.network import Network
from butfor._core.formats.opened import Opened
from butfor._core.graph.activations import STANDARD
from butfor._core.runtime.files import read_bytes

_WHAT = "Keras model"
_ADVICE = "Load the model in a Python file of your own, and name it as file.py:model."


def open_file(path: Path, trust: bool) -> Opened:
    content = read_bytes(path, MAX_FILE_BYTES)
    with reading(path, _WHAT):
        saved = parse_file(content)
        origin = saved.origin
    with origin.reading(), reading(path, _WHAT):
        try:
            graph = build_graph(saved)
        except UnsupportedError as reason:
            return _open_in_keras(str(path), saved, str(reason))
    # To import Keras takes longer than an audit, so it waits for a proof unless it is needed now.
    slow = origin.familiar and os.environ.get("BUTFOR_USE_KERAS") != "1"
    library = partial(_library, saved)
    return origin.vouch(open_network(str(path), graph, library, _input_names(saved), slow=slow))


def open_object(model: Any, name: str) -> Opened:
    shapes = [tuple(given.shape[1:]) for given in getattr(model, "inputs", None) or ()]
    try:
        with reading(name, _WHAT):
            saved = parse_file(save_model(model))
            graph = build_graph(saved)
    except UnsupportedError as reason:
        with reading(name, _WHAT):
            shape = joined_shape(shapes) if shapes else None
        names = tuple(given.name for given in model.inputs) if shapes else ()
        return open_opaque_network(name, runner(model, shapes), str(reason), shape, names)
    return open_network(name, graph, lambda: runner(model, shapes), _input_names(saved))


def read_network(source: Any, name: str) -> Network:
    """Read a path or a live model, or raise UnsupportedError."""
    content = read_bytes(source, MAX_FILE_BYTES) if isinstance(source, Path) else save_model(source)
    with reading(name, _WHAT):
        saved = parse_file(content)
        graph = build_graph(saved)
    if unknown := saved.origin.unknown:
        raise UnsupportedError(f"holds {abridge(unknown, 5)}, which butfor does not know")
    named = named_activations(saved.version)
    activations = {function: named[function] for function in STANDARD}
    return Network(
        name, graph, saved.suffix, partial(serialize, saved), read_training(saved), activations
    )


def _input_names(saved: Saved) -> tuple[str, ...]:
    return tuple(layer.name for layer in input_layers(saved.model))


def _library(saved: Saved) -> Runner | None:
    try:
        return runner(load_model(saved), input_shapes(saved.model))
    except UnsupportedError:
        return None


def _open_in_keras(name: str, saved: Saved, reason: str) -> Opened:
    try:
        model = load_model(saved)
    except UnsupportedError as error:
        raise InputError(f"{reason}, and {error}. {_ADVICE}") from error
    shapes = input_shapes(saved.model)
    return open_opaque_network(
        name, runner(model, shapes), reason, joined_shape(shapes), _input_names(saved)
    )
