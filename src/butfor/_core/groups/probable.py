"""Groups that are known only as probabilities, as race is from BISG: two estimates of each rate.

With b the probabilities and Y the decision, the weighted estimate is Σ b·Y / Σ b, and the linear
one is the regression of Y on b. One person counts in several groups, so the estimates of different
groups are not independent. Their covariance is the sandwich, which needs the moments of (1, b) up
to the fourth.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from butfor._core.errors import InputError
from butfor._core.groups.shares import Z, two_sided
from butfor._core.groups.tally import NONE, Codes, Split, Tally, as_codes, distinct
from butfor._core.results.groups import Estimated, Interval
from butfor._core.space.schema import Floats

_PRODUCTS_AT_ONCE = 2**20
_MOST_NUMBERS = 20_000_000
_WORST_CONDITION = 1e10


@dataclass(frozen=True, eq=False)
class Fit:
    """The estimates for the groups that share their values of all other features."""

    rates: Floats
    covariance: Floats
    leeway: Floats


Place = tuple[Fit, int]


@dataclass(eq=False)
class Probable:
    """People counted toward each group of one feature by their probability of belonging to it."""

    feature: str
    tally: Tally | None = None
    # By the groups (with 0 for this feature) and the decision: the second and the fourth moments.
    _moments: dict[tuple[int, ...], tuple[Floats, Floats]] = field(default_factory=dict)

    def add(
        self,
        groups: Mapping[str, Codes],
        own: Codes,
        chances: Floats,
        weights: Floats,
        squares: Floats,
        scores: Floats | None,
        **keys: Codes | None,
    ) -> None:
        """`chances` has a column for each group. A row of NaN is of no known group."""
        unknown = np.isnan(chances[:, 0])
        for place, chance in enumerate([unknown * 1.0, *np.nan_to_num(chances).T], start=NONE):
            placed = {**groups, self.feature: np.full(len(own), place)}
            part = Tally.of(placed, own, weights * chance, squares * chance**2, scores, **keys)
            self.tally = part if self.tally is None else self.tally + part
        columns = [*map(as_codes, groups.values()), as_codes(own)]
        places, examples = distinct(columns, len(own))
        width = chances.shape[1] + 1
        if (len(self._moments) + len(examples)) * width**4 > _MOST_NUMBERS:
            raise InputError(
                f"{self.feature} has too many probabilities to cross with this many other groups "
                "and decisions. Protect fewer features at once."
            )
        for place, example in enumerate(examples):
            key = tuple(int(codes[example]) for codes in columns)
            blank = np.zeros((width, width)), np.zeros((width**2, width**2))
            second, fourth = self._moments.setdefault(key, blank)
            members = np.flatnonzero((places == place) & ~unknown)
            for rows in np.array_split(members, 1 + len(members) * width**2 // _PRODUCTS_AT_ONCE):
                terms = np.column_stack([np.ones(len(rows)), chances[rows]])
                products = (terms[:, :, None] * terms[:, None]).reshape(len(rows), width**2)
                second += (terms.T * weights[rows]) @ terms
                fourth += (products.T * squares[rows]) @ products

    def estimates(
        self, split: Split, position: int, favorable: Collection[int]
    ) -> list[tuple[Place, Place | None] | None]:
        """Return each group's weighted and linear estimate. `position` is this feature's."""
        columns = [int(column[1:]) for column in split.columns]
        at = columns.index(position)
        blocks: dict[tuple[int, ...], list[tuple[int, Floats, Floats]]] = defaultdict(list)
        for (*key, own), moments in self._moments.items():
            side = 2 if own == NONE else int(own in favorable)
            blocks[tuple(key[column] for column in columns)].append((side, *moments))
        fits = {key: _fits(parts) for key, parts in blocks.items()}
        found: list[tuple[Place, Place | None] | None] = []
        for codes in split.keys:
            weighted, linear = fits[*codes[:at], 0, *codes[at + 1 :]]
            known = (place := codes[at]) != NONE
            found.append(
                ((weighted, place), (linear, place) if linear else None) if known else None
            )
        return found


def _fits(parts: list[tuple[int, Floats, Floats]]) -> tuple[Fit, Fit | None]:
    width = len(parts[0][1])
    second, fourth = np.zeros((3, width, width)), np.zeros((3, *[width] * 4))
    for side, squares, fourths in parts:  # 0 is refused, 1 approved, and 2 has no decision
        second[side] += squares
        fourth[side] += fourths.reshape([width] * 4)
    decided, approved, empty = second[0] + second[1], second[1, 0, 1:], second[2, 0, 1:]
    present = decided[0, 1:] > 0
    sizes = np.where(present, decided[0, 1:], 1.0)
    rates = approved / sizes
    meat = sum(fourth[y, 0, 0, 1:, 1:] * np.outer(y - rates, y - rates) for y in (0, 1))
    leeway = np.maximum(rates, 1 - rates) * empty / (sizes + empty)
    weighted = Fit(rates, meat / np.outer(sizes, sizes), leeway)

    gram = decided[1:, 1:] + np.diag(~present)
    if np.linalg.cond(gram / np.sqrt(np.outer(np.diag(gram), np.diag(gram)))) > _WORST_CONDITION:
        return weighted, None  # the probabilities vary too little to tell the groups apart
    bread = np.linalg.inv(gram)
    rates = bread @ approved
    residuals = [np.append(y, -rates) for y in (0, 1)]
    meat = sum(fourth[y, 1:, 1:] @ residuals[y] @ residuals[y] for y in (0, 1))
    # Further rows move the fit by (Σ bb')⁻¹ Σ b·e, and no residual e is larger than this.
    largest = np.maximum(np.abs(rates), np.abs(1 - rates)).max()
    leeway = largest * np.abs(np.linalg.inv(gram + second[2, 1:, 1:])) @ empty
    return weighted, Fit(rates, bread @ meat @ bread, leeway)


def estimated(own: Place, reference: Place | None, sure: bool) -> Estimated:
    """Compare two estimates. Unless `sure`, there are too few people for the sandwich to hold."""
    fit, place = own
    rate, variance = float(fit.rates[place]), max(0.0, float(fit.covariance[place, place]))
    figures: dict[str, object] = {"approval": rate, "leeway": float(fit.leeway[place])}
    if sure and variance:
        figures["interval"] = rate - Z * math.sqrt(variance), rate + Z * math.sqrt(variance)
    if reference is not None:
        other_fit, at = reference
        other, spread = float(other_fit.rates[at]), float(other_fit.covariance[at, at])
        shared = float(fit.covariance[place, at]) if fit is other_fit else 0.0
        figures |= {"difference": rate - other, "ratio": rate / other if other > 0 else None}
        if own == reference:
            figures |= {"ratio_interval": (1.0, 1.0) if other > 0 else None, "p_value": 1.0}
        elif sure and variance and (apart := variance + spread - 2 * shared) > 0:
            figures["p_value"] = two_sided((rate - other) / math.sqrt(apart))
            figures["ratio_interval"] = _fieller(rate, other, variance, spread, shared)
    return Estimated.model_validate(figures)


def _fieller(a: float, b: float, of_a: float, of_b: float, shared: float) -> Interval | None:
    """Return the ratios r for which a - r·b is within Z standard errors of zero, if bounded."""
    square, half, constant = b**2 - Z**2 * of_b, a * b - Z**2 * shared, a**2 - Z**2 * of_a
    if square <= 0 or b <= 0:
        return None
    root = math.sqrt(max(0.0, half**2 - square * constant))
    return (half - root) / square, (half + root) / square
