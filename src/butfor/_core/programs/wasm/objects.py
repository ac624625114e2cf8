"""The objects in a program's memory, and the ways to misuse one. See `c/bounds.py`."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple

from butfor._core.programs.subject import Cause

MARGIN = 32  # bytes on each side of an object that belong to no other
NULL_PAGE = 1024


class Kind(IntEnum):
    VARIABLE = 0
    CONSTANT = 1
    ALLOCATED = 2  # the byte before it says whether it has been freed


class Fault(IntEnum):
    DOUBT = 1
    OUTSIDE = 2
    GONE = 3
    READ_ONLY = 4
    BAD_FREE = 5
    FULL = 6


_REASONS = {
    Fault.OUTSIDE: "a pointer goes outside its object",
    Fault.GONE: "it uses an object that was freed, or whose function has returned",
    Fault.READ_ONLY: "it writes to a constant",
    Fault.BAD_FREE: "it frees what is not allocated",
    Fault.FULL: "it asks for an amount of memory that we cannot follow",
}


class Extent(NamedTuple):
    start: int
    size: int
    kind: int = Kind.VARIABLE

    def is_near(self, address: int) -> bool:
        return self.start - MARGIN <= address < self.start + self.size + MARGIN


class Objects:
    """All but those on the stack. `given` names, by their starts, those that the case describes."""

    def __init__(self, extents: Iterable[Extent], given: Mapping[int, tuple[str, int]]) -> None:
        self._extents, self._given = sorted(extents), given
        self._starts = [extent.start - MARGIN for extent in self._extents]
        self._allocated: dict[tuple[int, int], Extent] = {}

    def find(self, address: int) -> Extent | None:
        index = bisect_right(self._starts, address)
        return (
            self._extents[index - 1]
            if index and self._extents[index - 1].is_near(address)
            else None
        )

    def allocate(self, end: int, size: int) -> Extent:
        """Return a new object for a state whose memory ends at `end`.

        All states share this table. Those that have allocated alike get the same object, so that
        they can merge, and any other gets one that is past all the rest.
        """
        if (end, size) not in self._allocated:
            last = self._extents[-1] if self._extents else Extent(0, 0)
            start = -(-(max(end, last.start + last.size + MARGIN) + MARGIN) // 16) * 16
            self._allocated[end, size] = Extent(start, size, Kind.ALLOCATED)
            self._extents.append(self._allocated[end, size])
            self._starts.append(start - MARGIN)
        return self._allocated[end, size]

    def explain(self, fault: Fault, start: int = 0) -> tuple[Cause, str]:
        if fault is Fault.OUTSIDE and start in self._given:  # the real one may well be larger
            name, size = self._given[start]
            if not size:
                return Cause.UNDESCRIBED, f"it reads through {name}, which the case does not give"
            return Cause.UNDESCRIBED, f"it goes outside the items of {name} that the case gives"
        return Cause.LIMIT if fault is Fault.FULL else Cause.UNDEFINED, _REASONS[fault]
