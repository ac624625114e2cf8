"""Finds the reader for a model: a path, a URL, `file.py:name`, or a live object.

Readers are imported as they are needed, since their libraries are slow to.
"""

import os
import re
from pathlib import Path

from butfor._core.errors import InputError
from butfor._core.formats.function import import_object, open_function
from butfor._core.formats.networks import (
    is_live_network,
    is_network_file,
    open_live_network,
    open_network_file,
)
from butfor._core.formats.opened import Opened
from butfor._core.formats.pickles import load_pickle
from butfor._core.formats.services.read import open_service
from butfor._core.formats.services.service import Service, is_address
from butfor._core.formats.skops import load_skops
from butfor._core.runtime.files import decode

_PYTHON_OBJECT = re.compile(r"(.+\.py):(\w+)")
_PICKLE_SUFFIXES = {".pkl", ".pickle", ".joblib", ".sav", ".dill"}
_HEAD_BYTES = 256


def open_model(source: object, *, trust: bool = False) -> Opened:
    if isinstance(source, Service):
        return open_service(source)
    if not isinstance(source, str | os.PathLike):
        return _open_object(source, getattr(source, "__name__", type(source).__name__))
    text = os.fspath(source)
    if isinstance(source, str) and is_address(text):
        return open_service(Service(text))
    if match := _PYTHON_OBJECT.fullmatch(text):
        return _open_object(import_object(Path(match[1]), match[2]), text)
    if is_network_file(Path(text)):
        return open_network_file(Path(text))
    return _open_file(Path(text), trust)


def imported(source: object) -> object:
    """Return the object that "file.py:name" names, and any other source as it is."""
    match = isinstance(source, str) and _PYTHON_OBJECT.fullmatch(source)
    return import_object(Path(match[1]), match[2]) if match else source


def reaches_out(text: str) -> bool:
    """Tell whether opening this model runs code or calls a service, which `trust` does not govern.

    Such a name must come from the user, and not from an upload or from someone else's report.
    """
    return is_address(text) or _PYTHON_OBJECT.fullmatch(text) is not None


def _open_file(path: Path, trust: bool) -> Opened:
    """Go by the content, since these formats are saved under any name."""
    head = _head(path)
    text = decode(head).lstrip()
    if head.startswith(b"PK") and path.suffix.lower() not in (".pt", ".pth"):
        return _open_object(load_skops(path, trust), str(path))
    if head.startswith(b"{") or text.startswith("{"):
        from butfor._core.formats.xgboost.read import open_xgboost_file

        return open_xgboost_file(path)
    if re.match(r"tree\s+version=", text):
        from butfor._core.formats.lightgbm.read import open_lightgbm_file

        return open_lightgbm_file(path)
    if head.startswith(b"\x80") or _PICKLE_SUFFIXES.intersection(map(str.lower, path.suffixes)):
        return _open_object(load_pickle(path, trust), str(path))
    advice = {
        ".py": f"Name the model in it, as {path}:predict.",
        **dict.fromkeys((".pt", ".pth"), "Export it to ONNX, or load it in a file.py:name."),
    }.get(path.suffix.lower())
    raise InputError(
        f"{path}: is not a kind of model that butfor reads. "
        + (advice or "It reads Keras, ONNX, skops, pickles, XGBoost's JSON and LightGBM's text.")
    )


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error
    if not head:
        raise InputError(f"{path}: is empty.")
    return head


def _open_object(subject: object, name: str) -> Opened:
    if is_live_network(subject):
        return open_live_network(subject, name)
    classes = {f"{c.__module__.partition('.')[0]}.{c.__name__}" for c in type(subject).__mro__}
    if "sklearn.BaseEstimator" in classes:
        from butfor._core.formats.sklearn.read import open_estimator

        return open_estimator(subject, name)
    if "xgboost.Booster" in classes:
        from butfor._core.formats.xgboost.read import open_xgboost_booster

        return open_xgboost_booster(subject, name)
    if "lightgbm.Booster" in classes:
        from butfor._core.formats.lightgbm.read import open_lightgbm_booster

        return open_lightgbm_booster(subject, name)
    return open_function(subject, name)
