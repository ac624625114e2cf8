"""How suspect a layer or a neuron is. A zero denominator gives zero, as does a nonviable mutant."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from statistics import fmean

from butfor._core.mutate.tally import Evidence, Place

Formula = Callable[[Evidence], float]


def _ratio(above: float, below: float) -> float:
    return above / below if below else 0.0


def _sbi(f: int, p: int, failing: int) -> float:
    return _ratio(f, f + p)


def _ochiai(f: int, p: int, failing: int) -> float:
    return _ratio(f, math.sqrt((f + p) * failing))


def _metallaxis(
    score: Callable[[int, int, int], float],
    impact: int,
    combine: Callable[[Iterable[float]], float],
    seen: Evidence,
) -> float:
    impacted = (
        (c.fixed, c.broken) if impact == 1 else (c.changed_failing, c.changed_passing)
        for c in seen.counts
    )
    return combine(score(f, p, seen.failing) for f, p in impacted)


def _muse_terms(seen: Evidence, alpha: float) -> list[float]:
    return [
        _ratio(c.fixed, seen.failing) - alpha * _ratio(c.broken, seen.passing) for c in seen.counts
    ]


def _muse(seen: Evidence) -> float:
    alpha = _ratio(seen.ever_fixed, seen.failing) * _ratio(seen.passing, seen.ever_broken)
    return fmean(_muse_terms(seen, alpha))


def _muse_released(seen: Evidence) -> float:
    """MUSE as the code of deepmufl computes it, which is not as its paper defines it."""
    alpha = _ratio(seen.ever_fixed, seen.failing) * _ratio(seen.ever_broken, seen.passing)
    return fmean(map(abs, _muse_terms(seen, alpha)))


FORMULAS: dict[str, Formula] = {
    "muse": _muse,
    "muse-released": _muse_released,
    **{
        f"{name}-{impact}-{over}": partial(_metallaxis, score, impact, combine)
        for name, score in (("sbi", _sbi), ("ochiai", _ochiai))
        for impact in (1, 2)
        for over, combine in (("max", max), ("mean", fmean))
    },
}

# These need more than one part's evidence: the defaults for wrong answers, and for witnesses.
COMBINED, CARRIED = "combined", "carried"


def combined(
    evidence: Mapping[Place, Evidence],
    found: Sequence[str],
    confirmed: Collection[str],
    squared_errors: float | None,
) -> dict[Place, float]:
    """Score the layers that are `found` at fault first, and the others by what a mutant mends.

    Among many mutants some always mend a little, so that counts only in a `confirmed` layer.
    """
    scores = {place: FORMULAS["ochiai-1-max"](seen) for place, seen in evidence.items()}
    for (layer, part), seen in evidence.items():
        if part is None:
            shares = (
                _ratio(c.fixed - c.broken, seen.failing)
                if squared_errors is None
                else _ratio(c.saved, squared_errors)
                for c in seen.counts
            )
            best = max((share for share in shares if share > 0), default=0.0)
            counts = seen.failing and (best > 0.5 or layer in confirmed)
            scores[layer, None] = min(best, 1.0) if counts else 0.0
    first = list(dict.fromkeys(found))
    return scores | {(layer, None): 1.0 + len(first) - at for at, layer in enumerate(first)}


def carried(seen: Evidence) -> float:
    """The share of the witnesses that one neuron's blinding ends; for a layer, the greatest."""
    return max(_ratio(counts.fixed, seen.failing) for counts in seen.counts)
