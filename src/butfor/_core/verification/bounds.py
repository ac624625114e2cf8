"""Checks a report's certified bounds, or its "fair", against its certificate."""

import os
from collections.abc import Iterator

from butfor._core.checker.certificate import read_certificate
from butfor._core.errors import InputError, UnsupportedError
from butfor._core.loading.problem import Problem
from butfor._core.results.evidence import Rate
from butfor._core.results.verify import Check
from butfor._core.verification.check import judged, pending
from butfor._core.verification.request import Request

BOUNDS, _FIELDS = "rate bounds", "rate.lower rate.upper certificate"


def check_bounds(request: Request, problem: Problem, rate: Rate) -> Iterator[Check]:
    """The last check is always that of BOUNDS. `--seconds` does not limit them."""
    from butfor._core.checker.examination import examine  # Numba is slow to import

    path, model = request.inputs.found["certificate"], problem.model
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A certificate must be a path, not {type(path).__name__}.")
    try:
        certificate = read_certificate(path)
    except UnsupportedError as error:
        yield pending(BOUNDS, str(error), _FIELDS)
        return
    except InputError as error:
        yield judged(BOUNDS, [str(error).rstrip(".")], "", _FIELDS)
        return
    if not model.is_open:
        yield judged(BOUNDS, [f"cannot be certified, because {model.reason}"], "", _FIELDS)
        return
    with request.budget.paused():
        untimed = request.budget.limited()
        found = examine(
            certificate,
            model.opened(),
            problem.variants,
            untimed,
            request.context.workers,
            request.progress,
        )
    count = f"{len(certificate):,}"
    covered = f"hold everybody once; there are {count}"
    yield judged("certificate.boxes", [found.cover] if found.cover else [], covered)
    if found.claim or found.rate:
        faults = [found.claim] if found.claim else []
        yield judged("certificate.claims", faults, "each box's claim was proved again")
    if found.rate is None:
        why = "has a fault" if found.cover or found.claim else "was not checked to its end"
        yield pending(BOUNDS, f"were only tested on a sample, since the certificate {why}", _FIELDS)
        return
    lower, upper = found.rate
    wrong = {
        f"lower is {rate.lower!r}, but the certificate gives {lower!r}": rate.lower <= lower,
        f"upper is {rate.upper!r}, but the certificate gives {upper!r}": rate.upper >= upper,
    }
    faults = [fault for fault, follows in wrong.items() if not follows]
    yield judged(BOUNDS, faults, "follow from the claims of the certificate", _FIELDS)
