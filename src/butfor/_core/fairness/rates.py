"""The rate over the domain: certified where that is possible, and estimated beside it."""

from dataclasses import dataclass
from typing import Any, Literal

from butfor._core.errors import UnsupportedError
from butfor._core.fairness.evidence import Rate
from butfor._core.graph.model import GraphModel
from butfor._core.graph.witness import Pair
from butfor._core.loading.vetting import Vetted
from butfor._core.results.result import Frozen
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.search.estimate import Estimate, estimate_rate
from butfor._core.space.variants import Variants

Proof = Literal["structure", "bounds", "integer program", "solver"]

_CALLS = 8_000_000
_CALLS_TO_A_SERVICE = 4_000  # for the estimate, since each may be paid for


class Moment(Frozen):
    """The certified bounds after some seconds of branch and bound."""

    seconds: float
    lower: float
    upper: float


@dataclass(frozen=True, eq=False)
class Certified:
    lower: float = 0.0
    upper: float = 1.0
    proof: Proof | None = None  # what shows that there is no witness at all
    obstacle: str | None = None  # why nothing is certified
    pairs: tuple[Pair, ...] = ()  # witnesses met on the way
    history: tuple[Moment, ...] = ()


def sample_rate(
    subject: Vetted,
    budget: Budget,
    workers: Workers,
    seed: int,
    progress: OnProgress = silent,
    variants: Variants | None = None,
) -> Estimate:
    """Estimate the uniform rate, for the subject's own variants unless others are given."""
    variants = variants or subject.variants
    if subject.ignores(variants):
        return Estimate()
    progress(Progress("Sampling the domain"))
    calls = _CALLS_TO_A_SERVICE if subject.model.remote else _CALLS if budget.timed else _CALLS // 4
    most = max(1, calls // len(variants))
    return estimate_rate(subject.model, variants, budget, seed=seed, most=most, workers=workers)


def certify_rate(
    subject: Vetted,
    budget: Budget,
    workers: Workers,
    progress: OnProgress = silent,
    **options: Any,
) -> Certified:
    """Bound the uniform rate, or say what stands in the way. `options` go to `bound_rate`."""
    if subject.ignores(subject.variants):
        return Certified(upper=0.0, proof="structure")
    if not isinstance(subject.model, GraphModel):
        return Certified(obstacle=subject.obstacle)
    from butfor._core.certify.rate import bound_rate  # Numba is slow to import

    history: list[Moment] = []
    start = budget.elapsed

    def record(update: Progress) -> None:
        now = round(budget.elapsed - start, 4)
        due = not history or now > 1.2 * history[-1].seconds  # so that a long run keeps few
        if due and update.lower is not None and update.upper is not None:
            history.append(Moment(seconds=now, lower=update.lower, upper=update.upper))
        progress(update)

    try:
        bounds = bound_rate(
            subject.model, subject.variants, budget, workers, progress=record, **options
        )
    except UnsupportedError as error:
        return Certified(obstacle=str(error).rstrip("."))
    proof: Proof | None = "bounds" if bounds.fair else None
    last = Moment(seconds=round(budget.elapsed - start, 4), lower=bounds.lower, upper=bounds.upper)
    pairs = tuple(bounds.witnesses)
    return Certified(bounds.lower, bounds.upper, proof, pairs=pairs, history=(*history, last))


def combine(certified: Certified, estimate: Estimate) -> Rate:
    """Put both in one record. The estimate is moved inside the bounds, where the truth lies."""

    def inside(share: float) -> float:
        return min(max(share, certified.lower), certified.upper)

    share, interval = estimate.share, estimate.interval
    return Rate(
        lower=certified.lower,
        upper=certified.upper,
        estimate=0.0 if certified.proof else None if share is None else inside(share),
        interval=None if interval is None else (inside(interval[0]), inside(interval[1])),
        samples=estimate.samples,
    )
