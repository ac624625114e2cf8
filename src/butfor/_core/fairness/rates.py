"""Puts what is certified, what is statistical and what is estimated in one record."""

from butfor._core.fairness.provers import Outcome
from butfor._core.results.evidence import OpenBoxes, Rate, Statistical
from butfor._core.search.confidence import RISK, confidence_sequence
from butfor._core.search.estimate import Estimate

HALF_A_POINT = 0.005


def rate_of(
    certified: Outcome,
    estimate: Estimate,
    risk: float | None = None,
    *,
    complete: bool = True,
    open_boxes: OpenBoxes | None = None,
) -> Rate:
    """What samples show is moved inside the certified bounds, where the truth lies.

    With a `risk` there is a statistical bound too. Unless the relatives that were tried are
    `complete`, the samples miss witnesses, and so give only its lower end.
    """

    def inside(share: float) -> float:
        return min(max(share, certified.lower), certified.upper)

    statistical = None
    if risk is not None:
        lower, upper = sampled_bounds(estimate, risk)
        if open_boxes:
            least, most = confidence_sequence(open_boxes.found, open_boxes.samples, risk / 2)
            least = open_boxes.settled[0] + open_boxes.share * least
            most = open_boxes.settled[1] + open_boxes.share * most
            lower, upper = (min(max(end, least), most) for end in (lower, upper))
        statistical = Statistical(
            lower=inside(lower),
            upper=inside(upper if complete else 1.0),
            risk=risk,
            open_boxes=open_boxes,
        )
    share, interval = estimate.share, estimate.interval
    if interval and not complete:
        interval = interval[0], 1.0
    if statistical and share is not None:
        share = min(max(share, statistical.lower), statistical.upper)
    return Rate(
        lower=certified.lower,
        upper=certified.upper,
        statistical=statistical,
        estimate=0.0 if certified.proof else None if share is None else inside(share),
        interval=None if interval is None else (inside(interval[0]), inside(interval[1])),
        samples=estimate.samples,
        found=estimate.found if estimate.samples else None,
        enumerated=estimate.enumerated,
    )


def sampled_bounds(estimate: Estimate, risk: float) -> tuple[float, float]:
    """Spend half of the risk. The other half is kept for a sample of the open boxes."""
    if estimate.enumerated:
        return estimate.found / estimate.samples, estimate.found / estimate.samples
    return confidence_sequence(estimate.found, estimate.samples, risk / 2)


def is_tight(estimate: Estimate, risk: float) -> bool:
    lower, upper = sampled_bounds(estimate, risk)
    return upper - lower <= HALF_A_POINT


def contradicts(estimate: Estimate, lower: float, upper: float, complete: bool) -> bool:
    """Tell whether a sample rules out certified bounds, which only a fault can bring about."""
    least, most = sampled_bounds(estimate, RISK)
    return least > upper * (1 + RISK) or (complete and most < lower * (1 - RISK))
