"""The open boxes, those with the most undecided mass first."""

from typing import Any

import numpy as np
import numpy.typing as npt

from butfor._core.space.schema import Floats

# One record for each box, with the fields `state`, `region`, `lower` and `upper`.
Records = npt.NDArray[Any]

_LEVELS_PER_DOUBLING = 2


class Queue:
    """Keeps boxes in levels of about equal priority, so that it moves whole arrays at a time."""

    def __init__(self) -> None:
        self._levels: dict[int, list[Records]] = {}
        self._sums: dict[int, Floats] = {}
        self._count = 0
        self.nbytes = 0

    def __len__(self) -> int:
        return self._count

    @property
    def sums(self) -> Floats:
        """The lower and the upper mass of all the boxes.

        A level that lost boxes is added up afresh, since subtracting would lose a tiny remainder.
        """
        for level in self._levels.keys() - self._sums.keys():
            self._sums[level] = sum(map(masses, self._levels[level]), np.zeros(2))
        return sum(self._sums.values(), np.zeros(2))

    def levels(self) -> list[Records]:
        """Return all the boxes, in a few arrays, and keep them."""
        for chunks in self._levels.values():
            # The last chunk is popped first. A checkpoint must not change that order.
            chunks[:] = [_joined(chunks[::-1])] if len(chunks) > 1 else chunks
        return [chunks[0] for chunks in self._levels.values()]

    def push(self, records: Records) -> None:
        undecided = np.maximum(records["upper"] - records["lower"], np.finfo(np.float64).tiny)
        levels = np.floor(_LEVELS_PER_DOUBLING * np.log2(undecided)).astype(np.int16)
        order = np.argsort(levels, kind="stable")
        for same in np.split(order, np.flatnonzero(np.diff(levels[order])) + 1):
            if len(same):
                level, chunk = int(levels[same[0]]), records.take(same)
                self._levels.setdefault(level, []).append(chunk)
                if level in self._sums:
                    self._sums[level] += masses(chunk)
        self._count += len(records)
        self.nbytes += records.nbytes

    def pop(self, count: int, *, last: bool = False) -> Records:
        """Remove up to `count` boxes from the front, or the back, of a queue that is not empty."""
        taken = []
        while count > 0 and self._levels:
            level = min(self._levels) if last else max(self._levels)
            chunk = self._levels[level].pop()
            self._sums.pop(level, None)
            if len(chunk) > count:
                self._levels[level].append(chunk[count:])
            elif not self._levels[level]:
                del self._levels[level]
            taken.append(chunk[:count])
            count -= len(chunk)
        records = _joined(taken)
        self._count -= len(records)
        self.nbytes -= records.nbytes
        return records


def _joined(chunks: list[Records]) -> Records:
    """Join as plain bytes, since NumPy would copy records field by field."""
    return np.concatenate([chunk.view(np.uint8) for chunk in chunks]).view(chunks[0].dtype)


def masses(records: Records) -> Floats:
    return np.array([records["lower"].sum(), records["upper"].sum()])
