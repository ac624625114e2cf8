"""Checks, in whole numbers, that a certificate's boxes hold everybody exactly once."""

from collections.abc import Sequence

import numpy as np

from butfor._core.checker.certificate import Cells, Certificate
from butfor._core.checker.grid import Grid


def cover_fault(certificate: Certificate, grid: Grid, protected: Sequence[int]) -> str | None:
    """Say why the boxes are no partition of the domain, if they are none.

    The cuts are undone, the deepest first. Two boxes are joined only if they are the two sides of
    a cut, so each joined box is the disjoint union of its parts. The last must be the domain.
    """
    first, stop, depth = certificate.first, certificate.stop.copy(), certificate.depth
    sizes = np.array([len(axis) for axis in grid])
    if not len(depth):
        return "there is no box"
    for box in np.flatnonzero(((first >= stop) | (stop > sizes)).any(axis=1))[:1]:
        return f"box {box + 1:,} is empty, or leaves the domain"
    for box in np.flatnonzero((stop - first < sizes)[:, list(protected)].any(axis=1))[:1]:
        return f"box {box + 1:,} leaves out values of a protected feature"

    order = np.argsort(depth, kind="stable")
    levels = np.split(order, np.searchsorted(depth[order], np.arange(1, int(depth.max()) + 1)))
    joined = order[:0]  # a joined box goes by the number of its first part
    for level in reversed(levels[1:]):
        boxes = np.union1d(level, joined)
        joined, others = boxes[0:-1:2], boxes[1::2]
        differ = (first[joined] != first[others]) | (stop[joined] != stop[others])
        meet = (differ.sum(axis=1) == 1) & (differ & (stop[joined] == first[others])).any(axis=1)
        for a, b in zip(joined[~meet][:1], others[~meet][:1], strict=True):
            return f"boxes {a + 1:,} and {b + 1:,} {_misfit(first[[a, b]], stop[[a, b]])}"
        if len(boxes) % 2:
            return f"there is a gap beside box {boxes[-1] + 1:,}"
        stop[joined] = stop[others]
    root, *more = np.union1d(levels[0], joined)
    if more:
        return f"box {more[0] + 1:,} is one too many"
    for index in np.flatnonzero(stop[root] - first[root] < sizes)[:1]:
        return f"there is a gap at the end of {grid[index].feature.name!r}"
    return None


def _misfit(first: Cells, stop: Cells) -> str:
    if (first.max(axis=0) < stop.min(axis=0)).all():
        return "overlap"
    return "leave a gap, or are not the two sides of a cut"
