"""Makes the certificate that a user asks for, and keeps the report to what it proves."""

from typing import TYPE_CHECKING

from butfor._core.checker.certificate import write_certificate
from butfor._core.errors import UnsupportedError
from butfor._core.fairness.findings import Findings
from butfor._core.results.provenance import describe
from butfor._core.runtime.context import Context

if TYPE_CHECKING:
    from butfor._core.fairness.certificates.growth import Growth

_GROWTH = "_growth"  # where `grow` leaves its partition for `write`


def grow(findings: Findings, context: Context) -> None:
    """Begin a partition for the checker, or go on refining it."""
    if _GROWTH not in findings.parts:
        findings.parts[_GROWTH] = _begin(findings, context)
    if growth := findings.parts[_GROWTH]:
        growth.run(context.budget, context.workers, context.boxes)


def is_behind(findings: Findings) -> bool:
    """Whether the checker's bounds are no tighter than the provers'. A report gives the wider."""
    if _GROWTH not in findings.parts:
        return True
    growth, certified = findings.parts[_GROWTH], findings.certified
    lower, upper = growth.rate if growth else (1.0, 0.0)
    return bool(upper - lower >= certified.upper - certified.lower)


def _begin(findings: Findings, context: Context) -> "Growth | None":
    model = findings.problem.model
    if not model.is_open:
        _refuse(findings, "the model is not opened up")
        return None
    with context.budget.paused():  # importing Numba is start-up
        from butfor._core.fairness.certificates.growth import Growth
    try:
        return Growth(model.opened(), findings.problem.variants, context.budget, context.progress)
    except UnsupportedError as error:
        _refuse(findings, str(error))
        return None


def write(findings: Findings, context: Context) -> None:
    """Write the file, and keep the bounds to what both the provers and the checker show.

    The report is then right if either of the two is, and the certificate implies it.
    """
    growth, path = findings.parts.pop(_GROWTH, None), findings.options.certificate
    if growth is None or path is None:
        return None
    certified = findings.certified
    if certified.reason and (certified.lower, certified.upper) == (0, 1):
        return _refuse(findings, "nothing is certified")
    if certified.proof and growth.rate[1] > 0:
        return _refuse(findings, "the checker's plainer bounds did not reach the proof")
    write_certificate(path, growth.certificate)
    findings.parts["certificate"], findings.ceiling = describe(path), growth.rate
    return None


def _refuse(findings: Findings, why: str) -> None:
    findings.notes.append(f"No certificate was written, because {why.rstrip('.')}.")
