"""The way in to the readers of Keras, ONNX and PyTorch, which are imported only when needed."""

from pathlib import Path

from butfor._core.formats.opened import Opened


def is_network_file(path: Path) -> bool:
    return path.suffix.lower() in (".h5", ".hdf5", ".keras")


def is_live_network(subject: object) -> bool:
    return False


def open_network_file(path: Path) -> Opened:
    from butfor._core.formats.keras.read import open_keras_file

    return open_keras_file(path)


def open_live_network(subject: object, name: str) -> Opened:
    raise NotImplementedError
