"""The outcome of checking one claim."""

from collections.abc import Sequence
from typing import Literal

from butfor._core.results.result import Frozen

_FAULTS_NAMED = 5


class Check(Frozen):
    claim: str  # an input's role, or a field of the report
    outcome: Literal["confirmed", "failed", "unchecked"]
    detail: str


def judged(claim: str, faults: Sequence[str], otherwise: str) -> Check:
    """Fail a claim with its first faults or, if it has none, confirm it."""
    if not faults:
        return Check(claim=claim, outcome="confirmed", detail=otherwise)
    more = f"; and {len(faults) - _FAULTS_NAMED:,} more" if len(faults) > _FAULTS_NAMED else ""
    return Check(claim=claim, outcome="failed", detail="; ".join(faults[:_FAULTS_NAMED]) + more)


def unchecked(claim: str, why: str) -> Check:
    return Check(claim=claim, outcome="unchecked", detail=why)
