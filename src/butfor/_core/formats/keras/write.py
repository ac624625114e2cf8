"""Putting a changed graph back into the Keras file that it came from."""

import copy
import io
import json
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

import h5py
import numpy as np

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.formats.keras.files import Saved, hdf5_slots, parse_file, zip_file, zipped_groups
from butfor._core.formats.keras.layer import MODELS, RECURRENT, Layer, Port, port_entries
from butfor._core.formats.keras.modern import modernize
from butfor._core.formats.keras.store import store, with_modern_hard_sigmoid
from butfor._core.formats.keras.tensors import DIRECTIONS
from butfor._core.formats.keras.wiring import build_graph
from butfor._core.graph.dense import Dense
from butfor._core.graph.graph import Graph, Operation


def serialize(original: Saved, graph: Graph) -> bytes:
    """Return a file like `original` that holds `graph`, without the state of its training."""
    graph = with_modern_hard_sigmoid(graph)
    model = copy.deepcopy(original.model)
    modernize(model, original.version, original.zipped)
    for layer in model.walk():
        layer.config.pop("lora_rank", None)  # its factors are in its weights by now
        layer.config.pop("lora_alpha", None)
        for inner in () if layer.trainable else layer.layers:
            inner.config["trainable"] = False  # so that Keras 2 and 3 order the weights alike
    before = _by_source(build_graph(original))
    _update(model, "", before, _by_source(graph))
    # The release tells a reader which hard sigmoid is meant.
    ambiguous = original.version == 2 and "hard_sigmoid" in json.dumps(model.to_entry())
    release = "3.0.0" if ambiguous else original.release
    content = (_as_zip if original.zipped else _as_hdf5)(model, release)
    _check_reread(graph, lambda: build_graph(replace(parse_file(content), release="3")))
    return content


def _by_source(graph: Graph) -> dict[str, list[Operation]]:
    found: dict[str, list[Operation]] = {}
    for node in graph.nodes[1:]:
        found.setdefault(node.source, []).append(node.operation)
    return found


def _update(
    model: Layer, prefix: str, before: dict[str, list[Operation]], after: dict[str, list[Operation]]
) -> None:
    for layer in list(model.layers):
        source = prefix + layer.name
        operations = after.get(source, [])
        if f"{source}_copy" not in before:
            operations = [*operations, *after.get(f"{source}_copy", [])]
        if layer.kind in MODELS:
            _update(layer, f"{source}/", before, after)
            continue
        layer.entry.pop("build_config", None)  # the shape of its input may have changed
        dense = [place for place, step in enumerate(operations) if isinstance(step, Dense)]
        if layer.kind == "Bidirectional":
            for inner, direction in zip(layer.layers, DIRECTIONS, strict=True):
                inner.entry.pop("build_config", None)
                store(inner, after.get(f"{source}/{direction}", []))
        elif layer.kind == "Dense" and len(before.get(source, ())) == 2 and not operations:
            _delete(model, layer)
        elif layer.kind == "Dense" and len(before.get(source, ())) == 2 and len(dense) == 2:
            store(layer, operations[: dense[1]])
            store(_duplicate(model, layer), operations[dense[1] :])
        elif layer.kind in RECURRENT and dense:
            store(layer, operations[: dense[0]])
            added = _duplicate(model, layer)
            added.kind = added.entry["class_name"] = "Dense"
            kept = {key: added.config[key] for key in ("name", "dtype") if key in added.config}
            added.entry["config"] = {**kept, "activation": "linear"}
            store(added, operations[dense[0] :])
        else:
            store(layer.layers[0] if layer.layers else layer, operations)


def _delete(model: Layer, layer: Layer) -> None:
    if model.kind != "Sequential":
        _check_order(model)
        (given,) = port_entries(layer.entry["inbound_nodes"])
        _redirect(model, layer, Port(*given[:3]))
    model.layers.remove(layer)


def _duplicate(model: Layer, layer: Layer) -> Layer:
    twin, name = copy.deepcopy(layer), f"{layer.name}_copy"
    while any(other.name == name for other in model.layers):
        name += "_copy"
    twin.config["name"] = name
    if model.kind != "Sequential":
        _check_order(model)
        twin.entry["name"] = name
        _redirect(model, layer, Port(name, 0, 0))
        for port in port_entries(twin.entry["inbound_nodes"]):
            port[:3] = layer.name, 0, 0
    model.layers.insert(model.layers.index(layer) + 1, twin)
    return twin


def _check_order(model: Layer) -> None:
    """Refuse to add or remove a layer unless those with weights have only one possible order.

    Keras matches weights to layers by their depth, so a longer branch could swap two of them.
    """
    earlier: dict[str, set[str]] = {}
    last = None
    for layer in model.layers:
        read = [p.layer for call in layer.calls for p in call.arguments if isinstance(p, Port)]
        earlier[layer.name] = set(read).union(*(earlier.get(name, ()) for name in read))
        if any(inner.roles for inner in layer.walk()):
            if last is not None and last not in earlier[layer.name]:
                raise UnsupportedError("a layer cannot be added or removed beside another branch")
            last = layer.name


def _redirect(model: Layer, layer: Layer, target: Port) -> None:
    """Make whatever reads `layer` read `target`."""
    readers = [other.entry.get("inbound_nodes") for other in model.layers]
    for port in port_entries([model.config["output_layers"], readers]):
        if port[0] == layer.name:
            port[:3] = target


def _as_zip(model: Layer, release: str) -> bytes:
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        for layer, path in zipped_groups(model):
            for index, role in enumerate(layer.roles):
                file[f"{path}vars/{index}"] = layer.weights[role]
    entry = model.to_entry()
    entry.pop("compile_config", None)
    return zip_file(entry, {"keras_version": release}, content.getvalue())


def _as_hdf5(model: Layer, release: str) -> bytes:
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file.attrs["model_config"] = json.dumps(model.to_entry())
        weights = file.create_group("model_weights")
        for holder in (file, weights):
            holder.attrs.update(keras_version=release, backend="tensorflow")
        weights.attrs["layer_names"] = [top.name for top in model.layers]
        for top in model.layers:
            group, names = weights.create_group(top.name), []
            for index, (layer, role) in enumerate(hdf5_slots(top, 3)):
                names.append(f"{layer.name}/{role}:{index if top.layers else 0}")
                group[names[-1]] = layer.weights[role]
            group.attrs["weight_names"] = names
    return content.getvalue()


def _check_reread(wanted: Graph, reread: Callable[[], Graph]) -> None:
    """Raise UnsupportedError unless the new file, read again, has the same operations."""
    try:
        found = reread()
    except (InputError, ValueError) as error:
        raise UnsupportedError(f"the changed network cannot be stored: {error}") from error
    for ours, theirs in zip(wanted.nodes[1:], found.nodes[1:], strict=False):
        if ours.inputs != theirs.inputs or not _same(ours.operation, theirs.operation):
            raise UnsupportedError(f"the file's format cannot hold the change to {ours.source!r}")
    if len(wanted.nodes) != len(found.nodes):
        raise UnsupportedError("the file's format cannot hold a change to the last layers")


def _same(ours: Any, theirs: Any) -> bool:
    if is_dataclass(ours):
        return type(ours) is type(theirs) and all(
            _same(getattr(ours, part.name), getattr(theirs, part.name)) for part in fields(ours)
        )
    if isinstance(theirs, np.ndarray):  # the file keeps its own precision
        return np.array_equal(np.asarray(ours, theirs.dtype), theirs, equal_nan=True)
    return bool(ours == theirs)
