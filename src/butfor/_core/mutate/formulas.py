"""How suspect a layer or a neuron is. A zero denominator gives zero, as does a nonviable mutant."""

import math
from collections.abc import Callable, Iterable, Mapping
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

# These need more than one part's evidence. `python -m benchmarks.faults` chose the first as the
# default for wrong answers. The second is the default for witnesses.
COMBINED, CARRIED = "combined", "carried"


def combined(evidence: Mapping[Place, Evidence], lost: Mapping[str, float]) -> dict[Place, float]:
    """Score a layer by the share of the failures that it accounts for.

    That is the share that its best mutant mends, net. What no mutant of any layer mends is put
    down to where the probes find it `lost`. Probes say nothing of a neuron, which gets Ochiai.
    """
    mended = {
        layer: max(0.0, *(_ratio(c.fixed - c.broken, seen.failing) for c in seen.counts))
        for (layer, part), seen in evidence.items()
        if part is None
    }
    unmended = 1 - max(mended.values(), default=0)
    return {
        (layer, part): FORMULAS["ochiai-1-max"](seen)
        if part
        else mended[layer] + unmended * lost.get(layer, 0)
        for (layer, part), seen in evidence.items()
    }


def carried(seen: Evidence) -> float:
    """The share of the witnesses that one neuron's blinding ends; for a layer, the greatest."""
    return max(_ratio(counts.fixed, seen.failing) for counts in seen.counts)
