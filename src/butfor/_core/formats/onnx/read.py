"""Opening an ONNX file."""

from functools import partial
from pathlib import Path

from butfor._core.errors import InputError, UnsupportedError, abridge
from butfor._core.formats.bare import (
    MAX_FILE_BYTES,
    Runner,
    open_network,
    open_opaque_network,
    reading,
)
from butfor._core.formats.network import Network
from butfor._core.formats.onnx.files import origin_of, read_model
from butfor._core.formats.onnx.library import Session
from butfor._core.formats.onnx.step import Unknown
from butfor._core.formats.onnx.table import open_pipeline
from butfor._core.formats.onnx.wiring import Parsed, follow
from butfor._core.formats.onnx.write import serialize
from butfor._core.formats.opened import Opened
from butfor._core.formats.training import Training
from butfor._core.graph.decision import Argmax
from butfor._core.runtime.files import read_bytes

_WHAT = "ONNX model"


def open_file(path: Path, trust: bool) -> Opened:
    parsed = _parse(path)
    return origin_of(parsed.model).vouch(_open(str(path), parsed))


def _open(name: str, parsed: Parsed) -> Opened:
    names = [entry.name for entry in parsed.entries]
    if parsed.of_table or (parsed.gives_classes and not _ends_in_argmax(parsed)):
        with reading(name, _WHAT):
            return open_pipeline(name, parsed)
    if not isinstance(parsed.graph, Unknown):
        return open_network(name, parsed.graph, partial(_library, name, parsed), names)
    try:
        runner = _runner(name, parsed)
    except UnsupportedError as error:
        raise InputError(f"{name}: {parsed.graph.reason}, and {error}.") from error
    return open_opaque_network(name, runner, parsed.graph.reason, parsed.shape, names)


def read_network(path: Path, name: str) -> Network:
    """Read a network, or raise UnsupportedError."""
    parsed = _parse(path)
    if isinstance(parsed.graph, Unknown):
        raise UnsupportedError(parsed.graph.reason)
    if unknown := origin_of(parsed.model).unknown:
        raise UnsupportedError(f"holds {abridge(unknown, 5)}, which butfor does not know")
    if parsed.of_table or parsed.gives_classes:
        raise UnsupportedError(
            "is a pipeline or gives classes, but only a network's scores will do"
        )
    training = Training(pytorch=parsed.model.producer_name == "pytorch")
    return Network(name, parsed.graph, ".onnx", partial(serialize, like=parsed.model), training)


def _ends_in_argmax(parsed: Parsed) -> bool:
    """Tell whether a model's label is just what a bare network's scores are taken to mean."""
    if (label := parsed.label) is None or label.rule != Argmax():
        return False
    return len(label.classes) > 1 and label.classes == tuple(range(len(label.classes)))


def _parse(path: Path) -> Parsed:
    content = read_bytes(path, MAX_FILE_BYTES)
    with reading(path, _WHAT):
        return follow(read_model(path, content))


def _runner(name: str, parsed: Parsed) -> Runner:
    scores = parsed.label.tensor if parsed.label else parsed.output
    session = Session(name, parsed, [scores])
    return Runner(session.library, partial(session.run, scores))


def _library(name: str, parsed: Parsed) -> Runner | None:
    try:
        return _runner(name, parsed)
    except UnsupportedError:
        return None
