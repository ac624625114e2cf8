"""The check that a network's new file holds exactly the graph that was to be written."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.graph.graph import Graph


def check_reread(wanted: Graph, reread: Callable[[], Graph]) -> None:
    """Raise UnsupportedError unless the file, read again, has the same operations."""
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
        return np.array_equal(np.asarray(ours, theirs.dtype), theirs)
    return bool(ours == theirs)
