"""What a program knows of one tensor in both copies of a model, and the rule for linear steps.

All of it speaks of the values that the model really computes, rounding included. The order of a
sum is not known, but it is taken to be the same for `a` and for `b`. Rounding is monotone, so a
sum none of whose terms falls from `a` to `b` does not fall either.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from butfor._core.certify.milp.forms import Forms
from butfor._core.certify.milp.program import OWN_ROUNDING, Milp
from butfor._core.errors import UnsupportedError
from butfor._core.space.schema import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class Values:
    """Each column of one copy is within `error` of its form, and between `low` and `high`."""

    forms: Forms
    error: Floats
    low: Floats
    high: Floats
    grain: Floats  # a power of two that it is a multiple of; 0 if none is known, infinite for 0

    @classmethod
    def of(
        cls, program: Milp, forms: Forms, error: Floats, low: Floats, high: Floats, grain: Floats
    ) -> "Values":
        """Sharpen the bounds by the form and by the grain."""
        error = error + OWN_ROUNDING * program.size(forms)
        least, most = program.bounds(forms)
        low, high = np.maximum(low, least - error), np.minimum(high, most + error)
        return cls(forms, error, to_grain(low, grain), -to_grain(-high, grain), grain)

    @property
    def size(self) -> Floats:
        return np.maximum(np.abs(self.low), np.abs(self.high))

    def __getitem__(self, chosen: Mask | Indices) -> "Values":
        return Values(*(part[chosen] for part in _parts(self)))

    def replaced(self, chosen: Mask, others: "Values") -> "Values":
        """Return these columns with the chosen ones replaced by `others`, in order."""
        order = np.arange(len(chosen))
        order[chosen] = len(chosen) + np.arange(len(others.error))
        return Values.joined([self, others])[order]

    @classmethod
    def joined(cls, parts: Sequence["Values"]) -> "Values":
        forms, *arrays = zip(*map(_parts, parts), strict=True)
        return cls(Forms.joined(forms), *map(np.concatenate, arrays))


@dataclass(frozen=True, eq=False)
class PairValues:
    """Both copies, and how each column can change from `a` to `b`."""

    a: Values
    b: Values
    least: Floats  # bounds on b - a
    most: Floats
    rises: Forms  # never negative, and at least 1 where b > a
    falls: Forms  # likewise where b < a

    @classmethod
    def of(
        cls, a: Values, b: Values, least: Floats, most: Floats, rises: Forms, falls: Forms
    ) -> "PairValues":
        """Let each of the facts sharpen the others."""
        down, up = b.low - a.high, b.high - a.low  # rounding never changes their sign
        least = np.maximum(least, down - OWN_ROUNDING * np.abs(down))
        most = np.minimum(most, up + OWN_ROUNDING * np.abs(up))
        rises, falls = _capped(rises * (most > 0)), _capped(falls * (least < 0))
        least = np.where(falls.zero, np.maximum(least, 0), least)
        most = np.where(rises.zero, np.minimum(most, 0), most)
        same = rises.zero & falls.zero
        return cls(a, b.replaced(same, a[same]) if same.any() else b, least, most, rises, falls)

    @classmethod
    def apart(cls, a: Values, b: Values, differs: Forms) -> "PairValues":
        """Return a pair of which it is only known where they may differ."""
        far = np.full(len(differs), np.inf)
        return cls.of(a, b, -far, far, differs, differs)

    @classmethod
    def joined(cls, parts: Sequence["PairValues"]) -> "PairValues":
        a, b, least, most, rises, falls = zip(*map(_parts, parts), strict=True)
        copies = Values.joined(a), Values.joined(b)
        return cls(*copies, np.hstack(least), np.hstack(most), *map(Forms.joined, (rises, falls)))

    def __len__(self) -> int:
        return len(self.least)

    def __getitem__(self, chosen: Mask | Indices) -> "PairValues":
        return PairValues(*(part[chosen] for part in _parts(self)))

    @property
    def same(self) -> Mask:
        return self.rises.zero & self.falls.zero

    @property
    def swapped(self) -> "PairValues":
        return PairValues(self.b, self.a, -self.most, -self.least, self.falls, self.rises)


def linear(
    program: Milp,
    x: PairValues,
    weights: Floats,
    bias: Floats,
    dtype: np.dtype[Any],
    *,
    rounded_weights: bool = False,
) -> PairValues:
    """Return x @ weights + bias, as computed in `dtype`.

    With `rounded_weights` they only come near the model's own step, so no sum is taken as exact.
    """
    a, noise_a = _linear(program, x.a, weights, bias, dtype, rounded_weights)
    if x.same.all():
        return PairValues.apart(a, a, Forms.constant(np.zeros(len(bias))))
    b, noise_b = _linear(program, x.b, weights, bias, dtype, rounded_weights)
    up, down = np.maximum(weights, 0), np.minimum(weights, 0)
    noise = noise_a + noise_b + OWN_ROUNDING * (x.a.size + x.b.size) @ np.abs(weights)
    least, most = program.bounds(b.forms - a.forms)
    return PairValues.of(
        a,
        b,
        np.maximum(x.least @ up + x.most @ down - noise, least - a.error - b.error),
        np.minimum(x.most @ up + x.least @ down + noise, most + a.error + b.error),
        x.rises @ (weights > 0) + x.falls @ (weights < 0),
        x.falls @ (weights > 0) + x.rises @ (weights < 0),
    )


def _linear(
    program: Milp, x: Values, weights: Floats, bias: Floats, dtype: np.dtype[Any], rounded: bool
) -> tuple[Values, Floats]:
    """Return one copy of a linear step, and how much its own rounding adds."""
    magnitudes, live = np.abs(weights), (x.size > 0)[:, None] & (weights != 0)
    size = x.size @ magnitudes + np.abs(bias)
    grain = np.zeros(len(bias))
    if not rounded and x.grain[x.size > 0].all():
        tiny = np.finfo(dtype).tiny  # below which a processor may read a number as zero
        factors = [np.where(bit >= tiny, bit, 0) for bit in (x.grain, lowest_bit(weights))]
        products = np.where(live, np.where(live, factors[0][:, None], 0) * factors[1], np.inf)
        grain = np.minimum(products.min(axis=0, initial=np.inf), lowest_bit(bias))
    underflow = magnitudes.sum(axis=0) + x.size @ live
    noise, grain = rounding(dtype, size, live.sum(axis=0), grain, underflow)
    own = OWN_ROUNDING * (program.size(x.forms) @ magnitudes + size)
    up, down = np.maximum(weights, 0), np.minimum(weights, 0)
    values = Values.of(
        program,
        x.forms @ weights + bias,
        x.error @ magnitudes + noise + own,
        x.low @ up + x.high @ down + bias - noise - own,
        x.high @ up + x.low @ down + bias + noise + own,
        grain,
    )
    return values, noise


def rounding(
    dtype: np.dtype[Any], size: Floats, terms: Floats, grain: Floats, factors: Floats | float = 0.0
) -> tuple[Floats, Floats]:
    """Bound the error of sums in any order, and return the grain that is left.

    `size` bounds the sum of the terms' magnitudes, each of which is a multiple of `grain`.
    `factors` is the sum of what multiplies any number that may have been flushed to zero.
    """
    limits = np.finfo(dtype)
    share = (terms + 2) * float(limits.eps) / 2
    if not (2 * size < float(limits.max)).all() or (share > 0.25).any():
        raise UnsupportedError(f"its sums may overflow {limits.dtype}")
    # Multiples of the grain that fit the mantissa are all held exactly, so nothing rounds.
    exact = (grain >= float(limits.tiny)) & (size * float(limits.eps) < grain * 1.99)
    noise = share / (1 - share) * size + float(limits.tiny) * (2 * terms + 2 + factors)
    return np.where(exact, 0, noise), np.where(exact, grain, 0)


def lowest_bit(numbers: Floats) -> Floats:
    """Return the greatest power of two that each number is a multiple of; infinity for zero."""
    mantissa, exponent = np.frexp(numbers)
    bits = (np.abs(mantissa) * 2.0**53).astype(np.int64)
    return np.where(numbers == 0, np.inf, np.ldexp((bits & -bits).astype(float), exponent - 53))


def to_grain(bounds: Floats, grain: Floats) -> Floats:
    """Raise lower bounds to the next multiple of the grain."""
    known = (grain > 0) & np.isfinite(bounds)
    if not known.any():
        return bounds
    step = np.where(known & (grain < np.inf), grain, 1)  # zero is a multiple of 1 too
    raised = np.ceil(bounds / step) * step
    return np.where(known & np.isfinite(raised), raised, bounds)


def _capped(flags: Forms) -> Forms:
    """Drop what a flag says past 1. Its variables are each 0 or 1, so it stays a flag."""
    matrix = np.minimum(flags.matrix, 1)
    matrix[matrix[:, 0] >= 1, 1:] = 0
    return Forms(matrix[:, : np.flatnonzero(matrix.any(axis=0)).max(initial=0) + 1])


def _parts(whole: Values | PairValues) -> list[Any]:
    return [getattr(whole, field.name) for field in fields(whole)]
