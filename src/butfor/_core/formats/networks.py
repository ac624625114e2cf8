"""The way in to the readers of Keras, ONNX and PyTorch, which are imported only when needed."""

import os
from pathlib import Path

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.formats.network import Network
from butfor._core.formats.opened import Opened
from butfor._core.graph.graph import Graph

__all__ = [
    "Network",
    "is_live_network",
    "is_network_file",
    "open_live_network",
    "open_network_file",
    "read_network",
]

_SUFFIXES = {".h5": "keras", ".hdf5": "keras", ".keras": "keras", ".onnx": "onnx"}
_BASE_CLASSES = {"keras.Model": "keras", "tf_keras.Model": "keras", "torch.Module": "torch"}


def is_network_file(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def is_live_network(subject: object) -> bool:
    return _library_of(subject) is not None


def open_network_file(path: Path) -> Opened:
    if _SUFFIXES[path.suffix.lower()] == "onnx":
        from butfor._core.formats.onnx.read import open_onnx_file

        return open_onnx_file(path)
    from butfor._core.formats.keras.read import open_keras_file

    return open_keras_file(path)


def open_live_network(subject: object, name: str) -> Opened:
    if _library_of(subject) == "torch":
        from butfor._core.formats.pytorch import open_module

        return open_module(subject, name)
    from butfor._core.formats.keras.read import open_keras_model

    return open_keras_model(subject, name)


def read_network(source: object) -> Network:
    """Read a network with any shape of input, from a path or a live model."""
    if isinstance(source, str | os.PathLike):
        name, source = os.fspath(source), Path(source)
    else:
        name = type(source).__name__
    try:
        return _read_network(source, name)
    except UnsupportedError as error:
        raise InputError(f"{name}: {error}.") from error


def _read_network(source: object, name: str) -> Network:
    is_path = isinstance(source, Path)
    library = _SUFFIXES.get(Path(name).suffix.lower()) if is_path else _library_of(source)
    if library == "keras":
        from butfor._core.formats.keras.read import read_keras_network

        return read_keras_network(source, name)
    if library == "onnx":
        from butfor._core.formats.onnx.read import read_onnx_network

        return read_onnx_network(Path(name))
    if library == "torch":
        from butfor._core.formats.pytorch import build_graph

        return Network(name, build_graph(source, name), ".onnx", _as_onnx)
    raise UnsupportedError("is not a network of Keras (.h5, .keras), ONNX or PyTorch")


def _as_onnx(graph: Graph) -> bytes:
    from butfor._core.formats.onnx.write import serialize

    return serialize(graph)


def _library_of(subject: object) -> str | None:
    """Name a live model's library from its classes, without importing any."""
    classes = {f"{c.__module__.partition('.')[0]}.{c.__name__}" for c in type(subject).__mro__}
    # Keras comes first, since on its PyTorch backend a model is a module too.
    return next((library for base, library in _BASE_CLASSES.items() if base in classes), None)
