"""Opening a Keras file or a live Keras model."""

from pathlib import Path

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.formats.bare import open_network, reading
from butfor._core.formats.keras.files import MAX_FILE_BYTES, parse_file
from butfor._core.formats.keras.wiring import build_graph
from butfor._core.formats.opened import Opened
from butfor._core.runtime.files import read_bytes


def open_keras_file(path: Path) -> Opened:
    content = read_bytes(path, MAX_FILE_BYTES)
    try:
        with reading(path, "Keras model"):
            graph = build_graph(parse_file(content))
    except UnsupportedError as error:
        raise InputError(f"{path}: {error}.") from error
    return open_network(str(path), graph)
