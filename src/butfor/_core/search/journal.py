"""A file of the answers paid for so far, from which an interrupted search resumes.

A search depends only on its seed and on the model's answers. So it resumes by starting again,
with the answers coming from here until it reaches rows that were never sent.

The file is JSON lines: a header, then one line for each batch. It is only appended to, and a last
line that was cut short is dropped. It holds fingerprints of rows, not the rows.
"""

import base64
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import numpy.typing as npt
from pydantic import BaseModel

from butfor._core.errors import InputError
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.model import Model
from butfor._core.runtime.files import read_bytes, write_atomically
from butfor._core.space.schema import Mask, Rows, Value

FORMAT = 1
MAX_JOURNAL_BYTES = 2**30
_SECONDS_BETWEEN_SYNCS = 1.0

Fingerprints = npt.NDArray[np.uint64]
Entries = npt.NDArray[np.void]
ENTRY = np.dtype([("fingerprint", "<u8"), ("outcome", "<f8"), ("margin", "<f8")])


def fingerprints(rows: Rows) -> Fingerprints:
    """Hash each row to 64 bits: among a million rows, two collide with a chance of 3 in 10^8."""
    bits = np.where(np.isnan(rows), np.nan, rows + 0.0).view(np.uint64)  # one NaN, one zero
    places = _scramble(np.arange(1, rows.shape[1] + 1, dtype=np.uint64))
    return np.asarray(_scramble(_scramble(bits) + places).sum(axis=1, dtype=np.uint64))


def _scramble(bits: Fingerprints) -> Fingerprints:
    """The finalizer of SplitMix64, a bijection in which each bit depends on every other."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


class _Header(BaseModel):
    journal: Literal["butfor search"]
    format: int


class _Batch(BaseModel):
    classes: tuple[Value, ...]  # an opaque model's are numbered in the order first seen
    entries: str


class Journal:
    """The answers of one model. Those already there are always kept, and used if `resume`."""

    def __init__(self, path: Path, model: Model, resume: bool) -> None:
        self._path, self._model, self._synced = path, model, time.monotonic()
        with self._writing():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path.exists():
                header = _Header(journal="butfor search", format=FORMAT)
                write_atomically(path, header.model_dump_json() + "\n")
            self._entries = self._read()[: None if resume else 0]
            self._file = path.open("ab")
        self._keys = np.ascontiguousarray(self._entries["fingerprint"])

    def recall(self, keys: Fingerprints) -> tuple[Mask, Entries]:
        """Tell which rows were answered in an earlier run, and return their latest entries."""
        if not len(self._keys):
            return np.zeros(len(keys), dtype=bool), self._entries
        places = np.searchsorted(self._keys, keys, side="right") - 1
        known = self._keys[places] == keys
        return known, self._entries[places[known]]

    def append(self, entries: Entries) -> None:
        encoded = base64.b64encode(entries.tobytes()).decode()
        line = _Batch(classes=self._model.classes, entries=encoded).model_dump_json() + "\n"
        with self._writing():
            self._file.write(line.encode())
            self._file.flush()
            if time.monotonic() > self._synced + _SECONDS_BETWEEN_SYNCS:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()

    def clear(self) -> None:
        """Forget every answer."""
        with self._writing():
            self._file.truncate(self._path.read_bytes().index(b"\n") + 1)

    def close(self) -> None:
        with self._writing():
            self._file.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"{self._path}: cannot be written: {error.strerror}.") from error

    def _read(self) -> Entries:
        content = read_bytes(self._path, MAX_JOURNAL_BYTES)
        *lines, torn = content.split(b"\n")
        self._check_header(lines[0] if lines else b"")
        batches: list[Any] = [np.empty(0, ENTRY)]
        for number, line in enumerate(lines[1:], start=2):
            try:
                batches.append(self._decode(_Batch.model_validate_json(line)))
            except ValueError as error:
                raise InputError(
                    f"{self._path}: line {number} is damaged. Delete it and the lines after it."
                ) from error
        if torn:
            write_atomically(self._path, content[: -len(torn)])
        entries: Entries = np.concatenate(batches)
        return entries[np.argsort(entries["fingerprint"], kind="stable")]

    def _check_header(self, line: bytes) -> None:
        try:
            header = _Header.model_validate_json(line.removeprefix(b"\xef\xbb\xbf"))
        except ValueError as error:
            raise InputError(f"{self._path}: is not a journal of butfor search.") from error
        if header.format != FORMAT:
            raise InputError(f"{self._path}: is in format {header.format}, not {FORMAT}.")

    def _decode(self, batch: _Batch) -> Entries:
        model = self._model
        entries = np.frombuffer(base64.b64decode(batch.entries, validate=True), ENTRY)
        if batch.classes[: len(model.classes)] == model.classes:
            model.log.classes = batch.classes
        named = np.isin(entries["outcome"], range(len(batch.classes))).all()
        if model.classes[: len(batch.classes)] != batch.classes or not (
            named or isinstance(model.rule, Tolerance)
        ):
            raise ValueError("its outcomes are not the model's classes")
        return entries
