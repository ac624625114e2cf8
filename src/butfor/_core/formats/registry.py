"""The table of readers, and the way in for a model: a path, a URL, `file.py:name`, or an object.

To add a format, write its package and add a line to `READERS`.
"""

import os
import re
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.formats.function import import_object, open_function
from butfor._core.formats.network import Network
from butfor._core.formats.opened import Opened
from butfor._core.formats.services.service import Service
from butfor._core.runtime.files import decode, is_address


@dataclass(frozen=True)
class Reader:
    """How to know a format, and the module under `formats` that reads it.

    For files the module has `open_file(path, trust)`, and for live models `open_object(model,
    name)`. Both return an `Opened`. One of networks also has `read_network(path or model, name)`.
    It is imported only when it is needed, since its libraries are slow to.
    """

    title: str
    module: str
    suffixes: tuple[str, ...] = ()
    start: bytes | None = None  # a pattern for the start of a file, whatever its name
    classes: tuple[str, ...] = ()  # of live models, as "package.Class"; subclasses count
    networks: bool = False

    def load(self) -> Any:
        return import_module(f"{__package__}.{self.module}")


_KERAS = ("keras.Model", "tf_keras.Model")
_STATSMODELS = ("statsmodels.ResultsWrapper", "statsmodels.Results")
_BY_CHANCE = ("fairlearn.ExponentiatedGradient", "fairlearn.ThresholdOptimizer")
_CATBOOST = rb'CBM1|\s*\{\s*"(ctr_data|features_info|model_info|oblivious_trees|scale_and_bias)"'
# The first that fits is taken. On its PyTorch backend, a Keras model is a module too.
READERS = (
    Reader("Keras", "keras.read", (".h5", ".hdf5", ".keras"), classes=_KERAS, networks=True),
    Reader("ONNX", "onnx.read", (".onnx",), networks=True),
    Reader("PyTorch", "pytorch", classes=("torch.Module",), networks=True),
    Reader("CatBoost", "catboost.read", (".cbm",), _CATBOOST, ("catboost.CatBoost",)),
    Reader("statsmodels", "statsmodels.read", classes=_STATSMODELS),
    Reader("Fairlearn", "fairlearn", classes=_BY_CHANCE),
    Reader("scikit-learn", "sklearn.read", classes=("sklearn.BaseEstimator",)),
    Reader("skops", "skops", start=b"PK"),
    Reader("XGBoost's JSON", "xgboost.read", start=rb"\s*\{", classes=("xgboost.Booster",)),
    Reader("LightGBM's text", "lightgbm.read", start=rb"\s*tree\s", classes=("lightgbm.Booster",)),
    Reader("pickles", "pickles", (".pkl", ".pickle", ".joblib", ".sav", ".dill"), b"\x80"),
)

# What to do with a file that no reader takes. PyTorch's own look like skops files or pickles.
_NEVER_READ = {
    ".py": "Name the model in it, as {path}:predict.",
    **dict.fromkeys((".pt", ".pth"), "Export it to ONNX, or load it in a file.py:name."),
}
_ADVICE = _NEVER_READ | dict.fromkeys(
    (".bin", ".bst", ".model", ".xgb", ".deprecated"),
    "If it is in XGBoost's old binary form, load it in an XGBoost before 3.1 and save it as .json.",
)
_PYTHON_OBJECT = re.compile(r"(.+\.py):(\w+)")
_HEAD_BYTES = 256


def open_model(source: object, *, trust: bool = False) -> Opened:
    if isinstance(source, str) and is_address(source):
        source = Service(source)
    if isinstance(source, Service):
        from butfor._core.formats.services.read import open_service  # slow to import

        return open_service(source)
    if not isinstance(source, str | os.PathLike):
        return open_object(source, getattr(source, "__name__", type(source).__name__))
    text = os.fspath(source)
    if _PYTHON_OBJECT.fullmatch(text):
        return open_object(imported(text), text)
    opened: Opened = reader_of_file(Path(text)).load().open_file(Path(text), trust)
    return opened


def open_object(model: object, name: str) -> Opened:
    reader = reader_of_object(model)
    opened = reader.load().open_object(model, name) if reader else open_function(model, name)
    return replace(opened, live=model)


def read_network(source: object) -> Network:
    """Read a network with any shape of input, from a path or a live model."""
    if isinstance(source, str | os.PathLike):
        name, source = os.fspath(source), Path(source)
        reader = next((r for r in READERS if source.suffix.lower() in r.suffixes), None)
    else:
        name, reader = type(source).__name__, reader_of_object(source)
    if reader is None or not reader.networks:
        raise InputError(f"{name}: is not a network of Keras (.h5, .keras), ONNX or PyTorch.")
    try:
        network: Network = reader.load().read_network(source, name)
    except UnsupportedError as error:
        raise InputError(f"{name}: {error}.") from error
    return network


def imported(source: object) -> object:
    """Return the object that "file.py:name" names, and any other source as it is."""
    match = isinstance(source, str) and _PYTHON_OBJECT.fullmatch(source)
    return import_object(Path(match[1]), match[2]) if match else source


def reaches_out(text: str) -> bool:
    """Tell whether opening this model runs code or calls a service, which `trust` does not govern.

    Such a name must come from the user, and not from an upload or from someone else's report.
    """
    return is_address(text) or _PYTHON_OBJECT.fullmatch(text) is not None


def reader_of_object(model: object) -> Reader | None:
    """Go by the names of its classes, so that no library is imported."""
    classes = {f"{c.__module__.partition('.')[0]}.{c.__name__}" for c in type(model).__mro__}
    return next((reader for reader in READERS if classes.intersection(reader.classes)), None)


def reader_of_file(path: Path) -> Reader:
    head, suffix = _head(path), path.suffix.lower()
    # An editor may have saved a text as UTF-16. A pickle is none, and need not wait for chardet.
    spellings = (head,) if head.startswith(b"\x80") else (head, decode(head).encode())
    for reader in () if suffix in _NEVER_READ else READERS:
        by_content = reader.start and any(re.match(reader.start, own) for own in spellings)
        packs = reader.module == "pickles"  # as in model.joblib.gz
        compressed = packs and set(reader.suffixes) & set(map(str.lower, path.suffixes))
        if by_content or compressed or suffix in reader.suffixes:
            return reader
    titles = ", ".join(reader.title for reader in READERS if reader.suffixes or reader.start)
    advice = _ADVICE.get(suffix, f"It reads {titles}.").format(path=path)
    raise InputError(f"{path}: is not a kind of model that butfor reads. {advice}")


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error
    if not head:
        raise InputError(f"{path}: is empty.")
    return head
