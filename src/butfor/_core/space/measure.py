"""Measures that are a product over features. A fitted population is a mixture of them."""

from dataclasses import dataclass

import numpy as np

from butfor._core.space.boxes import Boxes, after
from butfor._core.space.schema import Feature, Floats, Rows, Schema


@dataclass(frozen=True, eq=False)
class Marginal:
    """How one feature is distributed: a histogram, even within each of its bins."""

    feature: Feature
    starts: Floats  # (bins,): the first code of each bin, rising from the feature's least
    shares: Floats  # (bins,): with `missing`, they add up to 1
    missing: float = 0.0

    @classmethod
    def uniform(cls, feature: Feature) -> "Marginal":
        missing = feature.missing_share
        return cls(feature, np.array([feature.low]), np.array([1 - missing]), missing)

    @property
    def ends(self) -> Floats:
        """The code after the last of each bin."""
        return np.append(self.starts[1:], after(self.feature, np.array([self.feature.high])))

    def weight(self, low: Floats, high: Floats) -> Floats:
        """Return the share of the codes from `low` to `high`, both included.

        Only positive terms are added, so even a tiny share has a small relative error.
        """
        beyond, total = after(self.feature, high), np.zeros(np.shape(low))
        for start, end, share in zip(self.starts, self.ends, self.shares, strict=True):
            overlap = np.maximum(np.minimum(beyond, end) - np.maximum(low, start), 0)
            total += share * (overlap / (end - start))
        return total

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        if not self.shares.any():
            return np.full(count, np.nan)
        chosen = rng.choice(len(self.shares), count, p=self.shares / self.shares.sum())
        codes = rng.uniform(self.starts[chosen], self.ends[chosen])
        codes = np.minimum(np.floor(codes) if self.feature.discrete else codes, self.feature.high)
        return np.where(rng.random(count) < self.missing, np.nan, codes)


@dataclass(frozen=True, eq=False)
class Measure:
    """Features that are independent of each other."""

    marginals: tuple[Marginal, ...]

    @classmethod
    def uniform(cls, schema: Schema) -> "Measure":
        return cls(tuple(Marginal.uniform(feature) for feature in schema.features))

    def mass(self, boxes: Boxes) -> Floats:
        """Return the share of all individuals that each box holds."""
        mass = np.ones(len(boxes))
        for feature, marginal in enumerate(self.marginals):
            if feature in boxes.members:
                codes = np.arange(float(len(marginal.feature.values)))
                known = boxes.members[feature] @ marginal.weight(codes, codes)
            else:
                known = marginal.weight(boxes.low[:, feature], boxes.high[:, feature])
            mass *= known + boxes.missing[:, feature] * marginal.missing
        return mass

    def draw(self, count: int, rng: np.random.Generator) -> Rows:
        return np.column_stack([marginal.draw(count, rng) for marginal in self.marginals])
