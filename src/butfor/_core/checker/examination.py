"""Examines a certificate: its partition, each box's claim, and the bounds that follow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from butfor._core.checker.certificate import Cells, Certificate
from butfor._core.checker.claims import Checker, Claims, implied_rate
from butfor._core.checker.grid import Grid, describe_box, grid_of, masses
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
    if fault := cover_fault(certificate, grid, variants.protected):
        return Examination(cover=fault)
    try:
        checker = Checker.of(model, variants, grid, certificate.format)
    except UnsupportedError as error:  # no true certificate of such a model exists
        return Examination(claim=str(error))
    checker.compile(budget, progress)
    least, most = np.empty((2, len(certificate)))
    size = 1 + _JOB_VARIANTS // len(variants)
    parts = [slice(start, start + size) for start in range(0, len(certificate), size)]
    boxes = certificate.first, certificate.stop
    jobs = ((checker, *(array[part] for array in boxes)) for part in parts)
    for part, shown in zip(parts, in_order(Checker.show, jobs, workers), strict=True):
        if budget.spent:
            return Examination()
        if fault := _claim_fault(certificate, grid, part, shown):
            return Examination(claim=fault)
        least[part], most[part] = shown.least, shown.most
        progress(Progress("Checking the certificate", part.start, len(certificate)))
    mass = masses(grid, certificate.first, certificate.stop)
    return Examination(rate=implied_rate(mass, least, most, certificate.lower, certificate.upper))


def _claim_fault(certificate: Certificate, grid: Grid, part: slice, shown: Claims) -> str | None:
    lower, upper = certificate.lower[part], certificate.upper[part]
    holds = (lower >= 0) & (lower <= shown.lower) & (upper >= shown.upper) & (upper <= 1)
    for at in np.flatnonzero(~holds)[:1]:
        box = part.start + at
        people = describe_box(grid, certificate.first[box], certificate.stop[box])
        return (
            f"box {box + 1:,} ({people}) claims that a share of {lower[at]:.9g} to {upper[at]:.9g} "
            f"has a witness, but only {shown.lower[at]:.9g} to {shown.upper[at]:.9g} can be shown"
        )
    return None


def cover_fault(certificate: Certificate, grid: Grid, protected: Sequence[int]) -> str | None:
    """Say why the boxes do not hold everybody exactly once, if they do not.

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
