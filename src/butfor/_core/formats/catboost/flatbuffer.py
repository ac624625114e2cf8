"""Reads FlatBuffers, in which a table's fields are known only by their places in its schema."""

import struct
from typing import Any

import numpy as np

from butfor._core.errors import InputError
from butfor._core.graph.graph import Tensor

_MOST_REREADS = 16  # fields may share their contents, so a small file could unpack to any size


class Buffer:
    def __init__(self, content: bytes) -> None:
        self.content = content
        self.unknown: set[str] = set()  # fields that follow the last known one of a table
        self._allowance = _MOST_REREADS * len(content)

    def number(self, kind: str, at: int) -> Any:
        self.spend(1)
        if not 0 <= at <= len(self.content) - struct.calcsize(kind):
            raise InputError("is damaged, or cut short.")
        return struct.unpack_from(f"<{kind}", self.content, at)[0]

    def follow(self, at: int) -> int:
        return at + int(self.number("I", at))

    def vector(self, at: int, dtype: Any) -> Tensor:
        found = np.frombuffer(self.content, dtype, self.number("I", at), at + 4)
        self.spend(found.nbytes)
        return found

    def spend(self, count: int) -> None:
        self._allowance -= count
        if self._allowance < 0:
            raise InputError("is damaged: it unpacks to many times its size.")


class Table:
    """`fields` names those of its schema, in order. One that is absent has its default."""

    def __init__(self, buffer: Buffer, at: int, fields: str) -> None:
        self._buffer, names = buffer, fields.split()
        layout = at - buffer.number("i", at)
        offsets = [buffer.number("H", layout + n) for n in range(4, buffer.number("H", layout), 2)]
        self._places = {n: at + own for n, own in zip(names, offsets, strict=False) if own}
        if any(offsets[len(names) :]):
            buffer.unknown.add(f"a field after {names[-1]}")

    def number(self, name: str, kind: str = "i", default: float = 0) -> Any:
        return self._buffer.number(kind, self._places[name]) if name in self._places else default

    def vector(self, name: str, dtype: Any) -> Tensor:
        if name not in self._places:
            return np.empty(0, dtype)
        return self._buffer.vector(self._buffer.follow(self._places[name]), dtype)

    def text(self, name: str) -> str:
        return self.vector(name, np.uint8).tobytes().decode(errors="replace")

    def table(self, name: str, fields: str) -> "Table":
        return Table(self._buffer, self._buffer.follow(self._places[name]), fields)

    def tables(self, name: str, fields: str) -> list["Table"]:
        return [Table(self._buffer, at, fields) for at in self._items(name)]

    def texts(self, name: str) -> list[str]:
        return [self._buffer.vector(at, np.uint8).tobytes().decode() for at in self._items(name)]

    def _items(self, name: str) -> list[int]:
        count = len(self.vector(name, "<u4"))
        first = self._buffer.follow(self._places[name]) + 4 if count else 0
        return [self._buffer.follow(first + 4 * item) for item in range(count)]
