"""Finds the reader for a model: a path, a URL, `file.py:name`, or a live object."""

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

_PYTHON_OBJECT = re.compile(r"(.+\.py):(\w+)")


def open_model(source: object, *, trust: bool = False) -> Opened:
    """Read a model. Readers are imported as they are needed, since their libraries are slow to."""
    if not isinstance(source, str | os.PathLike):
        return _open_object(source, getattr(source, "__name__", type(source).__name__))
    text = os.fspath(source)
    if match := _PYTHON_OBJECT.fullmatch(text):
        return _open_object(import_object(Path(match[1]), match[2]), text)
    if is_network_file(Path(text)):
        return open_network_file(Path(text))
    raise InputError(f"{text}: is not a kind of model that butfor reads.")


def _open_object(subject: object, name: str) -> Opened:
    if is_live_network(subject):
        return open_live_network(subject, name)
    return open_function(subject, name)
