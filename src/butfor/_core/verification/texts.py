"""Checks the report of a search among texts."""

from collections.abc import Iterator, Sequence

from butfor._core.fairness.evidence import Witness
from butfor._core.fairness.searching.recheck import recheck
from butfor._core.results.result import Frozen
from butfor._core.verification.check import Check, judged, unchecked
from butfor._core.verification.request import Request


class _Rule(Frozen):
    threshold: float | None = None
    tolerance: float | None = None


def check_texts(request: Request, witnesses: Sequence[Witness], text: str) -> Iterator[Check]:
    rule = request.options(_Rule)
    pairs = [(witness.a, witness.b) for witness in witnesses]
    model = request.inputs.need("model")
    again = recheck(model, pairs, text=text, trust=request.trust, **rule.model_dump())
    faults = [
        f"witness {number:,} is not decided as the report says"
        for number, (then, now) in enumerate(zip(witnesses, again, strict=True), start=1)
        if now is None
        or (
            rule.tolerance is None
            and (then.decision_a, then.decision_b) != (now.decision_a, now.decision_b)
        )
    ]
    yield judged("witnesses", faults, f"all {len(witnesses):,} are decided as the report says")
    yield unchecked(
        "swaps", "that each pair differs only in protected words is for a reader to see"
    )
