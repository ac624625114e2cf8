"""The way in to the readers of Keras, ONNX and PyTorch, which are imported only when needed."""

import os
from pathlib import Path

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.formats.network import Network
from butfor._core.formats.opened import Opened

__all__ = [
    "Network",
    "is_live_network",
    "is_network_file",
    "open_live_network",
    "open_network_file",
    "read_network",
]

_KERAS_SUFFIXES = (".h5", ".hdf5", ".keras")


def is_network_file(path: Path) -> bool:
    return path.suffix.lower() in _KERAS_SUFFIXES


def is_live_network(subject: object) -> bool:
    return _library_of(subject) is not None


def open_network_file(path: Path) -> Opened:
    from butfor._core.formats.keras.read import open_keras_file

    return open_keras_file(path)


def open_live_network(subject: object, name: str) -> Opened:
    from butfor._core.formats.keras.read import open_keras_model

    return open_keras_model(subject, name)


def read_network(source: object) -> Network:
    """Read a network with any shape of input, from a path or a live model."""
    if isinstance(source, str | os.PathLike):
        name, source = os.fspath(source), Path(source)
    else:
        name = type(source).__name__
    try:
        from butfor._core.formats.keras.read import read_keras_network

        return read_keras_network(source, name)
    except UnsupportedError as error:
        raise InputError(f"{name}: {error}.") from error


def _library_of(subject: object) -> str | None:
    """Name a live model's library from its classes, without importing any."""
    for kind in type(subject).__mro__:
        if kind.__name__ == "Model" and kind.__module__.startswith(("keras.", "tf_keras.")):
            return "keras"
    return None
