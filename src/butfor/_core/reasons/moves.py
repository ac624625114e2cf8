"""What a refused person may change, and what each change costs."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from butfor._core.space.condition import Condition
from butfor._core.space.schema import Floats, Indices, Mask, Rows, Schema


@dataclass(frozen=True, eq=False)
class Moves:
    """A change gives movable features other values of the domain. It never blanks one."""

    schema: Schema
    movable: Indices
    spread: Floats  # (features,): the step that costs 1; NaN for a category

    @classmethod
    def of(cls, schema: Schema, rows: Rows, free: Collection[int]) -> "Moves":
        spread = np.full(len(schema.features), np.nan)
        for index, (feature, codes) in enumerate(zip(schema.features, rows.T, strict=True)):
            if not feature.values:
                known = codes[~np.isnan(codes)]
                deviation = known.std() if len(known) else 0.0
                spread[index] = deviation or (feature.high - feature.low) or 1.0
        movable = [index for index in sorted(free) if schema.features[index].moves != "never"]
        return cls(schema, np.array(movable, np.intp), spread)

    @cached_property
    def discrete(self) -> Mask:
        return np.array([feature.discrete for feature in self.schema.features])

    @cached_property
    def _constraints(self) -> list[Condition]:
        return [Condition.of(self.schema, text, "constraints") for text in self.schema.constraints]

    def ranges(self, rows: Rows) -> tuple[Rows, Rows]:
        """Return the least and the greatest code that each person can give each feature."""
        low, high = rows.copy(), rows.copy()
        for index in self.movable:
            feature, own = self.schema.features[index], rows[:, index]
            low[:, index] = np.fmax(own, feature.low) if feature.moves == "up" else feature.low
            high[:, index] = np.fmin(own, feature.high) if feature.moves == "down" else feature.high
        return low, high

    def allows(self, rows: Rows, changed: Rows) -> Mask:
        low, high = self.ranges(rows)
        within = ((low <= changed) & (changed <= high)) | ~differs(rows, changed)
        allowed: Mask = np.all(within, axis=1)
        for constraint in self._constraints:
            allowed &= constraint.holds(changed)
        return allowed

    def costs(self, rows: Rows, changed: Rows) -> Floats:
        """Return each feature's cost: its move in standard deviations, or 1 if it has no size."""
        distance = np.abs(changed - rows) / self.spread
        return np.where(np.isnan(distance), differs(rows, changed), distance)


def differs(rows: Rows, changed: Rows) -> Mask:
    return np.asarray((rows != changed) & ~(np.isnan(rows) & np.isnan(changed)))
