"""Boxes: sets of individuals that are a product of one set for each feature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from butfor._core.space.schema import Feature, Floats, Indices, Mask, Rows, Schema


@dataclass(frozen=True, eq=False)
class Boxes:
    """Many boxes at once: an interval for each number, a set for each category, and missing.

    An interval holds both its ends, and is empty if `low` is above `high`: the feature is then
    only missing. `low` and `high` of a category enclose its members, and say no more.
    """

    schema: Schema
    low: Floats  # (boxes, features)
    high: Floats  # (boxes, features)
    missing: Mask  # (boxes, features): whether a missing value belongs to the box
    members: Mapping[int, Mask]  # for each category feature: (boxes, values)

    @classmethod
    def domain(cls, schema: Schema) -> "Boxes":
        """Return the one box that holds everybody."""
        features = schema.features
        return cls(
            schema,
            np.array([[feature.low for feature in features]]),
            np.array([[feature.high for feature in features]]),
            np.array([[feature.missing for feature in features]]),
            {j: np.ones((1, len(f.values)), bool) for j, f in enumerate(features) if f.values},
        )

    @classmethod
    def joined(cls, parts: Sequence["Boxes"]) -> "Boxes":
        return cls(
            parts[0].schema,
            np.concatenate([part.low for part in parts]),
            np.concatenate([part.high for part in parts]),
            np.concatenate([part.missing for part in parts]),
            {j: np.concatenate([part.members[j] for part in parts]) for j in parts[0].members},
        )

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, chosen: Mask | Indices | slice) -> "Boxes":
        members = {feature: own[chosen] for feature, own in self.members.items()}
        return Boxes(
            self.schema, self.low[chosen], self.high[chosen], self.missing[chosen], members
        )

    def contains(self, rows: Rows) -> Mask:
        """Tell which rows lie in which boxes, with shape (boxes, rows)."""
        inside = np.ones((len(self), len(rows)), bool)
        for feature, codes in enumerate(rows.T):
            gaps = np.isnan(codes)
            if feature in self.members:
                known = self.members[feature][:, np.where(gaps, 0, codes).astype(np.intp)]
            else:
                known = (self.low[:, [feature]] <= codes) & (codes <= self.high[:, [feature]])
            inside &= np.where(gaps, self.missing[:, [feature]], known)
        return inside

    def draw(self, rng: np.random.Generator) -> Rows:
        """Return one row from each box."""
        rows = self.low + rng.random(self.low.shape) * (self.high - self.low)
        whole = np.array([feature.discrete for feature in self.schema.features])
        rows = np.clip(np.where(whole, np.rint(rows), rows), self.low, self.high)
        absent = self.low > self.high
        for feature, members in self.members.items():
            rows[:, feature] = (members * (1 + rng.random(members.shape))).argmax(axis=1)
            absent[:, feature] = ~members.any(axis=1)
        rows[self.missing & (absent | (rng.random(rows.shape) < 0.25))] = np.nan
        return rows

    def middle(self, feature: int) -> Floats:
        """Return where `cut` halves each box. A missing value is first parted from the rest."""
        low, high = self.low[:, feature], self.high[:, feature]
        middle = np.minimum(low / 2 + high / 2, np.nextafter(high, -np.inf))
        whole = self.schema.features[feature].discrete
        return np.where(self.missing[:, feature], high, np.floor(middle) if whole else middle)

    def cut(self, feature: int, last: Floats) -> tuple["Boxes", "Boxes"]:
        """Part each box after the code `last`. A missing value counts as the greatest code."""
        following = after(self.schema.features[feature], last)
        high, low, missing = self.high.copy(), self.low.copy(), self.missing.copy()
        high[:, feature] = np.minimum(high[:, feature], last)
        low[:, feature] = np.maximum(low[:, feature], following)
        missing[:, feature] = False
        first, second = dict(self.members), dict(self.members)
        if feature in self.members:
            early = np.arange(self.members[feature].shape[1]) <= last[:, None]
            first[feature], second[feature] = first[feature] & early, second[feature] & ~early
        return (
            replace(self, high=high, missing=missing, members=first),
            replace(self, low=low, members=second),
        )


def last_codes(feature: Feature, starts: Floats) -> Floats:
    """Return the last code of each stretch of a feature's range, given the first of each."""
    return np.append(-after(feature, -starts[1:]), feature.high)


def after(feature: Feature, codes: Floats) -> Floats:
    """Return the next code after each one: the next whole number, or the next float."""
    following: Floats = np.nextafter(codes, np.inf)
    return np.maximum(codes + 1, following) if feature.discrete else following
