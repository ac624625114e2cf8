"""Bounds on a share from a sample, which hold however the sampling was stopped."""

import math

RISK = 1e-9
_STEPS = 64
_SLACK = 1e-4  # in a logarithm; far above its rounding, for up to 1e10 samples


def confidence_sequence(found: int, samples: int, risk: float) -> tuple[float, float]:
    """Bound the chance p of which `found` of `samples` independent draws were successes.

    The likelihood of the draws under Jeffreys' prior, over their likelihood under the true p, is a
    martingale that starts at 1. By Ville's inequality, the chance that it ever reaches 1 / risk is
    at most `risk`. So each p at which it has is ruled out (Robbins, 1970). Those that are left form
    an interval, since the logarithm of the ratio is convex in p.
    """
    others = samples - found
    mixture = math.lgamma(found + 0.5) + math.lgamma(others + 0.5) - math.lgamma(samples + 1)
    floor = mixture - math.log(math.pi) + math.log(risk) - _SLACK

    def end(outside: float) -> float:
        inside = found / samples
        for _ in range(_STEPS):
            if (p := (inside + outside) / 2) in (inside, outside):
                break
            if found * math.log(p) + others * math.log1p(-p) > floor:
                inside = p
            else:
                outside = p
        return outside

    return end(0.0) if found else 0.0, end(1.0) if others else 1.0
