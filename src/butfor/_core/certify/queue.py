"""The open boxes, those with the most undecided mass first."""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from butfor._core.space.schema import Floats

# One record for each box, with the fields `state`, `region`, `lower` and `upper`.
Records = npt.NDArray[Any]

_LEVELS_PER_DOUBLING = 2


class _Chunk(NamedTuple):
    """Some boxes of one level, and their masses, which are added up where the chunk is made."""

    records: Records
    lower: float
    upper: float

    @classmethod
    def of(cls, records: Records) -> "_Chunk":
        return cls(records, *masses(records).tolist())


class Queue:
    """Keeps boxes in levels of about equal priority, so that it moves whole arrays at a time."""

    def __init__(self) -> None:
        self._levels: dict[int, list[_Chunk]] = {}
        self._count = 0
        self.nbytes = 0

    def __len__(self) -> int:
        return self._count

    @property
    def sums(self) -> Floats:
        """The lower and the upper mass of all the boxes. A running total would lose tiny ones."""
        chunks = [chunk for level in self._levels.values() for chunk in level]
        return np.array([sum(c.lower for c in chunks), sum(c.upper for c in chunks)], float)

    def levels(self) -> list[Records]:
        """Return all the boxes, in a few arrays, and keep them."""
        self.compact()
        return [chunks[0].records for chunks in self._levels.values()]

    def push(self, records: Records) -> None:
        undecided = np.maximum(records["upper"] - records["lower"], np.finfo(np.float64).tiny)
        levels = np.floor(_LEVELS_PER_DOUBLING * np.log2(undecided)).astype(np.int16)
        order = np.argsort(levels, kind="stable")
        for same in np.split(order, np.flatnonzero(np.diff(levels[order])) + 1):
            if len(same):
                chunk = _Chunk.of(records.take(same))
                self._levels.setdefault(int(levels[same[0]]), []).append(chunk)
        self._count += len(records)
        self.nbytes += records.nbytes

    def extend(self, other: "Queue") -> None:
        """Take over the boxes of another queue, without looking at any of them."""
        for level, chunks in other._levels.items():
            self._levels.setdefault(level, []).extend(chunks)
        self._count += len(other)
        self.nbytes += other.nbytes

    def compact(self) -> None:
        """Join the chunks of each level. The last is popped first, and that order must stay."""
        for chunks in self._levels.values():
            if len(chunks) > 1:
                chunks[:] = [_Chunk.of(_joined([chunk.records for chunk in reversed(chunks)]))]

    def pop(self, count: int, *, last: bool = False) -> Records:
        """Remove up to `count` boxes from the front, or the back, of a queue that is not empty."""
        taken = []
        while count > 0 and self._levels:
            level = min(self._levels) if last else max(self._levels)
            records = self._levels[level].pop().records
            if len(records) > count:
                self._levels[level].append(_Chunk.of(records[count:]))
            elif not self._levels[level]:
                del self._levels[level]
            taken.append(records[:count])
            count -= len(records)
        records = _joined(taken)
        self._count -= len(records)
        self.nbytes -= records.nbytes
        return records


def _joined(chunks: list[Records]) -> Records:
    """Join as plain bytes, since NumPy would copy records field by field."""
    return np.concatenate([chunk.view(np.uint8) for chunk in chunks]).view(chunks[0].dtype)


def masses(records: Records) -> Floats:
    return np.array([records["lower"].sum(), records["upper"].sum()])
