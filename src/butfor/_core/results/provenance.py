"""What a result was made from, so that someone else can make it again."""

import hashlib
import json
import os
import platform
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from butfor import __version__
from butfor._core.errors import InputError
from butfor._core.results.result import Provenance, Source
from butfor._core.runtime.files import is_address
from butfor._core.space.tables.read import parquet_folder
from butfor._core.space.tables.stream import is_large

_MOST_HASHED_BYTES = 2**30
_LIBRARIES = ("numpy", "numba", "pandas", "scikit-learn")
_INPUTS = ("model", "data", "schema", "case", "inputs", "targets")
# Arguments that say where and how work runs, or where it goes, and not what is asked.
_UNRECORDED = (
    "progress", "scheduler", "trust", "resume", "checkpoint", "baseline", "seed", "certificate",
)  # fmt: skip
_EFFORT = (
    "seconds", "boxes", "risk", "workers", "max_flipped", "max_rate", "min_ratio",
    "max_error_gap", "max_worse",
)  # fmt: skip


def record(arguments: Mapping[str, Any]) -> Provenance:
    """Describe a public function's arguments, which it passes as `locals()` on its first line."""
    given = {name: value for name, value in arguments.items() if value is not None}
    if not isinstance(seed := given.get("seed", 0), int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number, zero or more, not {seed!r}.")
    # Without targets, `inputs` names a table's columns, and is no array of tests.
    roles = [role for role in _INPUTS if role in given and (role != "inputs" or "targets" in given)]
    options = {name: v for name, v in given.items() if name not in (*roles, *_UNRECORDED)}
    return Provenance(
        versions={"butfor": __version__, "python": platform.python_version()}
        | {name: metadata.version(name) for name in _LIBRARIES},
        inputs={role: describe(given[role], role) for role in roles},
        seed=given.get("seed"),
        options=to_jsonable_python(options, fallback=_plain),
    )


def question(provenance: Provenance) -> str:
    """Return a fingerprint of what was asked, however hard it was tried; empty if there is none."""
    hashes = {role: source.sha256 for role, source in provenance.inputs.items()}
    if None in hashes.values():
        return ""
    names = [source.path for source in provenance.inputs.values()]  # file.py:name has the name
    asked = {name: value for name, value in provenance.options.items() if name not in _EFFORT}
    text = json.dumps([provenance.versions, hashes, names, asked], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def describe(source: object, role: str = "") -> Source:
    """Name and hash an input. A service's address is left out, since it may hold a password."""
    if isinstance(source, str | os.PathLike):
        path = os.fspath(source)
        if is_address(path):
            return Source()
        return Source(
            path=path, absolute=str(Path(path).absolute()), sha256=_hash_file(path, role == "data")
        )
    if isinstance(source, pd.DataFrame):
        return Source(sha256=_hash_frame(source))
    if isinstance(source, np.ndarray) and source.dtype != object:
        layout = f"{source.dtype}{source.shape}".encode()
        return Source(sha256=hashlib.sha256(layout + source.tobytes()).hexdigest())
    if isinstance(source, Mapping | BaseModel):
        text = json.dumps(to_jsonable_python(source, fallback=_plain), sort_keys=True)
        return Source(sha256=hashlib.sha256(text.encode()).hexdigest())
    return Source()


def file_of(path: str) -> Path:
    """Return the file that a path names, which for file.py:name is file.py."""
    before, _, name = path.rpartition(":")
    return Path(before if name.isidentifier() and not Path(path).exists() and before else path)


def _hash_file(path: str, is_table: bool) -> str | None:
    try:
        if is_table and Path(path).is_dir():
            with parquet_folder(path) as folder:
                files = [Path(file).relative_to(Path(path).absolute()) for file in folder.files]
            listed = [(own.as_posix(), _hash_file(str(path / own), True)) for own in files]
            return hashlib.sha256(json.dumps(listed).encode()).hexdigest()
        if not file_of(path).is_file():
            return None  # reading a pipe would use it up
        # A file that its reader will refuse for its size must not be hashed first.
        if file_of(path).stat().st_size > _MOST_HASHED_BYTES and not (is_table and is_large(path)):
            return None
        with file_of(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):
        return None  # its reader names the fault


def _hash_frame(frame: pd.DataFrame) -> str | None:
    digest = hashlib.sha256(json.dumps(list(map(str, frame.columns))).encode())
    try:
        for position in range(frame.shape[1]):
            cells = pd.util.hash_pandas_object(frame.iloc[:, position], index=False)
            digest.update(cells.to_numpy().tobytes())
    except TypeError:
        return None
    return digest.hexdigest()


def _plain(value: Any) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else type(value).__name__
