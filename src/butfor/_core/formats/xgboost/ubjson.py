"""Universal Binary JSON, as far as XGBoost writes it.

The libraries for it return XGBoost's typed arrays number by number, which takes seconds.
"""

from typing import Any

import numpy as np

_NUMBERS = {
    marker.encode(): np.dtype(dtype)
    for marker, dtype in zip(
        "iUIlLdD", ("i1", "u1", ">i2", ">i4", ">i8", ">f4", ">f8"), strict=True
    )
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def loads(content: bytes) -> Any:
    """Return the document, with each typed array as a NumPy array, or raise ValueError."""
    return _Reader(content).value()


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content, self._at = content, 0

    def value(self) -> Any:
        marker = self._take(1)
        if marker in _NUMBERS:
            return self._numbers(marker, 1).item()
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker == b"S":
            return self._text()
        if marker == b"[":
            return self._array()
        if marker == b"{":
            fields = {}
            while not self._skip(b"}"):
                key = self._text()
                fields[key] = self.value()
            return fields
        raise ValueError(f"unexpected {marker!r} at byte {self._at:,}")

    def _array(self) -> Any:
        marker = self._take(1) if self._skip(b"$") else None
        if self._skip(b"#"):
            count = self._count()
            return self._numbers(marker, count) if marker else [self.value() for _ in range(count)]
        items = []
        while not self._skip(b"]"):
            items.append(self.value())
        return items

    def _text(self) -> str:
        return self._take(self._count()).decode()

    def _count(self) -> int:
        if (kind := _NUMBERS.get(marker := self._take(1))) is None or kind.kind == "f":
            raise ValueError(f"unexpected {marker!r} at byte {self._at:,}")
        return int.from_bytes(self._take(kind.itemsize), signed=kind.kind == "i")

    def _numbers(self, marker: bytes, count: int) -> Any:
        if marker not in _NUMBERS:
            raise ValueError(f"unexpected {marker!r} at byte {self._at:,}")
        return np.frombuffer(self._take(count * _NUMBERS[marker].itemsize), _NUMBERS[marker])

    def _skip(self, marker: bytes) -> bool:
        found = self._content.startswith(marker, self._at)
        self._at += found
        return found

    def _take(self, count: int) -> bytes:
        if not 0 <= count <= len(self._content) - self._at:
            raise ValueError("it is cut short")
        self._at += count
        return self._content[self._at - count : self._at]
