"""Examines a certificate: its partition, each box's claim, and the bounds that follow."""

from dataclasses import dataclass

import numpy as np

from butfor._core.checker.certificate import Cells, Certificate
from butfor._core.checker.claims import Checker, Claims, implied_rate
from butfor._core.checker.grid import Boxes, Grid, grid_of, may_have_holes
from butfor._core.errors import UnsupportedError
from butfor._core.graph.model import GraphModel
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.pacing import in_order
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.space.variants import Variants

_JOB_VARIANTS = 1024  # boxes times variants


@dataclass(frozen=True)
class Examination:
    """There are bounds only if the boxes are a partition and every claim was confirmed."""

    cover: str | None = None  # why the boxes are no partition of the domain
    claim: str | None = None  # the first claim that does not hold
    rate: tuple[float, float] | None = None  # None with no fault if the budget ended first


def examine(
    certificate: Certificate,
    model: GraphModel,
    variants: Variants,
    budget: Budget,
    workers: Workers,
    progress: OnProgress = silent,
) -> Examination:
    """Trust nothing in the certificate. It stops at the first fault."""
    try:
        grid = grid_of(variants, np.split(certificate.starts, certificate.counts.cumsum())[:-1])
    except UnsupportedError as error:
        return Examination(cover=str(error))
    boxes = Boxes(certificate.first, certificate.stop, certificate.holed, certificate.holes)
    if fault := _box_fault(boxes, grid, variants) or _cover_fault(boxes, certificate.depth, grid):
        return Examination(cover=fault)
    try:
        checker = Checker.of(model, variants, grid, certificate.format)
    except UnsupportedError as error:  # no true certificate of such a model exists
        return Examination(claim=str(error))
    checker.compile(budget, progress)
    least, most = np.empty((2, len(certificate)))
    size = 1 + _JOB_VARIANTS // len(variants)
    parts = [slice(start, start + size) for start in range(0, len(certificate), size)]
    jobs = ((checker, boxes[part]) for part in parts)
    for part, shown in zip(parts, in_order(Checker.show, jobs, workers), strict=True):
        if budget.spent:
            return Examination()
        if fault := _claim_fault(certificate, boxes, grid, part, shown):
            return Examination(claim=fault)
        least[part], most[part] = shown.least, shown.most
        progress(Progress("Checking the certificate", part.start, len(certificate)))
    mass = boxes.masses(grid)
    return Examination(rate=implied_rate(mass, least, most, certificate.lower, certificate.upper))


def _claim_fault(
    certificate: Certificate, boxes: Boxes, grid: Grid, part: slice, shown: Claims
) -> str | None:
    lower, upper = certificate.lower[part], certificate.upper[part]
    holds = (lower >= 0) & (lower <= shown.lower) & (upper >= shown.upper) & (upper <= 1)
    for at in np.flatnonzero(~holds)[:1]:
        box = part.start + at
        people = boxes.describe(grid, box)
        return (
            f"box {box + 1:,} ({people}) claims that a share of {lower[at]:.9g} to {upper[at]:.9g} "
            f"has a witness, but only {shown.lower[at]:.9g} to {shown.upper[at]:.9g} can be shown"
        )
    return None


def _box_fault(boxes: Boxes, grid: Grid, variants: Variants) -> str | None:
    """Say why some box is no part of the grid that spans the protected features, if one is not."""
    first, stop, sizes = boxes.first, boxes.stop, np.array([len(axis) for axis in grid])
    if not len(boxes):
        return "there is no box"
    if len(set(may_have_holes(grid, variants)) & set(boxes.holed.tolist())) < len(boxes.holed):
        return "it leaves holes in a feature that cannot have any"
    empty = ((first >= stop) | (stop > sizes)).any(axis=1)
    for index, holes in zip(boxes.holed.tolist(), boxes.holes.T, strict=True):
        empty |= grid[index].weigh_with_holes(first[:, index], stop[:, index], holes) == 0
    for box in np.flatnonzero(empty)[:1]:
        return f"box {box + 1:,} is empty, or leaves the domain"
    for box in np.flatnonzero((stop - first < sizes)[:, list(variants.protected)].any(axis=1))[:1]:
        return f"box {box + 1:,} leaves out values of a protected feature"
    return None


def _cover_fault(boxes: Boxes, depth: Cells, grid: Grid) -> str | None:
    """Say why the boxes do not hold everybody exactly once, if they do not.

    The cuts are undone, the deepest first. Two boxes are joined only if they are the two sides of
    a cut, so each joined box is the disjoint union of its parts. The last must be the domain.
    """
    first, stop, sizes = boxes.first, boxes.stop.copy(), np.array([len(axis) for axis in grid])
    every_cell = (1 << sizes[boxes.holed]) - 1
    kept = ~boxes.holes & every_cell
    order = np.argsort(depth, kind="stable")
    levels = np.split(order, np.searchsorted(depth[order], np.arange(1, int(depth.max()) + 1)))
    joined = order[:0]  # a joined box goes by the number of its first part
    for level in reversed(levels[1:]):
        present = np.union1d(level, joined)
        joined, others = present[0:-1:2], present[1::2]
        differ = (first[joined] != first[others]) | (stop[joined] != stop[others])
        differ = np.hstack([differ, kept[joined] != kept[others]])
        apart = np.hstack([stop[joined] == first[others], kept[joined] & kept[others] == 0])
        meet = (differ.sum(axis=1) == 1) & (differ & apart).any(axis=1)
        for a, b in zip(joined[~meet][:1], others[~meet][:1], strict=True):
            shared = np.maximum(first[a], first[b]) < np.minimum(stop[a], stop[b])
            overlap = shared.all() and (kept[a] & kept[b]).all()
            fault = "overlap" if overlap else "leave a gap, or are not the two sides of a cut"
            return f"boxes {a + 1:,} and {b + 1:,} {fault}"
        if len(present) % 2:
            return f"there is a gap beside box {present[-1] + 1:,}"
        stop[joined], kept[joined] = stop[others], kept[joined] | kept[others]
    root, *more = np.union1d(levels[0], joined)
    if more:
        return f"box {more[0] + 1:,} is one too many"
    for index in np.flatnonzero(stop[root] - first[root] < sizes)[:1]:
        return f"there is a gap at the end of {grid[index].feature.name!r}"
    for index in boxes.holed[kept[root] != every_cell][:1]:
        return f"there is a gap in {grid[index].feature.name!r}"
    return None
