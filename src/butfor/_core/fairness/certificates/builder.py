"""Makes the certificate that a user asks for, and keeps the report to what it proves."""

from butfor._core.checker.certificate import write_certificate
from butfor._core.errors import UnsupportedError
from butfor._core.fairness.findings import Findings
from butfor._core.results.provenance import describe
from butfor._core.runtime.context import Context

_GROWTH = "_growth"  # where `grow` leaves its partition for `write`


def grow(findings: Findings, context: Context) -> None:
    """Refine a partition for the checker. Its bounds are the wider, so it gets most of the time."""
    model = findings.problem.model
    if not model.is_open:
        return _refuse(findings, "the model is not opened up")
    with context.budget.paused():  # importing Numba is start-up
        from butfor._core.fairness.certificates.growth import Growth
    try:
        growth = Growth(model.opened(), findings.problem.variants, context.budget, context.progress)
    except UnsupportedError as error:
        return _refuse(findings, str(error))
    growth.run(context.budget, context.workers, context.boxes)
    findings.parts[_GROWTH] = growth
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
