"""Examines a certificate: its partition, each box's claim, and the bounds that follow."""

from dataclasses import dataclass

import numpy as np

from butfor._core.checker.certificate import Certificate
from butfor._core.checker.claims import Checker, Shown, implied_rate
from butfor._core.checker.cover import cover_fault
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
class Findings:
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
) -> Findings:
    """Trust nothing in the certificate. It stops at the first fault."""
    try:
        grid = grid_of(variants, np.split(certificate.starts, certificate.counts.cumsum())[:-1])
    except UnsupportedError as error:
        return Findings(cover=str(error))
    if fault := cover_fault(certificate, grid, variants.protected):
        return Findings(cover=fault)
    try:
        checker = Checker.of(model, variants, grid)
    except UnsupportedError as error:  # no true certificate of such a model exists
        return Findings(claim=str(error))
    checker.compile(budget, progress)
    least, most = np.empty((2, len(certificate)))
    size = 1 + _JOB_VARIANTS // len(variants)
    parts = [slice(start, start + size) for start in range(0, len(certificate), size)]
    jobs = ((checker, certificate.first[part], certificate.stop[part]) for part in parts)
    for part, shown in zip(parts, in_order(Checker.show, jobs, workers), strict=True):
        if budget.spent:
            return Findings()
        if fault := _claim_fault(certificate, grid, part, shown):
            return Findings(claim=fault)
        least[part], most[part] = shown.least, shown.most
        progress(Progress("Checking the certificate", part.start, len(certificate)))
    mass = masses(grid, certificate.first, certificate.stop)
    return Findings(rate=implied_rate(mass, least, most, certificate.lower, certificate.upper))


def _claim_fault(certificate: Certificate, grid: Grid, part: slice, shown: Shown) -> str | None:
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
