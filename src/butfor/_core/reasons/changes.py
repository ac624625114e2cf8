"""The smallest change that would be approved: the fewest features, and then a small move."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.graph.dense import Dense
from butfor._core.graph.encoding import Encoding, encodings, extremes, stretches
from butfor._core.reasons.box_changes import search_boxes
from butfor._core.reasons.climbing import Climber
from butfor._core.reasons.forest import Forest
from butfor._core.reasons.margin import Margin
from butfor._core.reasons.moves import Moves, differs
from butfor._core.reasons.tree_changes import search_trees
from butfor._core.space.schema import Floats, Rows

_FEW_VALUES = 32  # a number with no more is tried at each


@dataclass(frozen=True, eq=False)
class Changes:
    margin: Margin
    forest: Forest | None
    moves: Moves
    table: Rows
    approved: Rows

    @property
    def batch(self) -> int:
        """How many people to take at a time."""
        return 250 if self.forest else self._climber.batch

    def of(self, rows: Rows) -> tuple[Rows, Floats]:
        """Return a replayed change for each row, or else the row itself, and a proved least size.

        That size is infinite where it is proved that no change is approved.
        """
        if not len(self.moves.movable):
            return rows, np.full(len(rows), np.inf)
        if self.forest:
            changed, least = search_trees(self.forest, self.moves, rows)
            unmet = ~differs(rows, changed).any(axis=1) | ~self.moves.allows(rows, changed)
            missed = np.flatnonzero(unmet & np.isfinite(least))
            for part in np.array_split(missed, 1 + len(missed) // self._climber.batch):
                if len(part):
                    changed[part] = self._climber.shrink(rows[part], self._climb(rows[part])[0])
        else:
            changed, heights = self._climb(rows)
            changed, least = self._prove(rows, self._climber.shrink(rows, changed), heights)
        changed = self._climber.round(rows, changed)
        works = np.asarray(differs(rows, changed).any(axis=1))
        works[works] = self.margin.replays(changed[works])
        return np.where(works[:, None], changed, rows), least

    def _climb(self, rows: Rows) -> tuple[Rows, Floats]:
        changed, heights = self._climber.climb(rows)
        stalled = ~differs(rows, changed).any(axis=1)
        changed[stalled] = self._climber.follow(rows[stalled])
        return changed, heights

    def _prove(self, rows: Rows, changed: Rows, heights: Floats) -> tuple[Rows, Floats]:
        if (error := self._error_if_additive) is not None:
            # Each step took the greatest gain, so no change of as many features gets higher.
            least = np.maximum(1.0, (heights < -error).sum(axis=1))
            return changed, np.where(least > len(self.moves.movable), np.inf, least)
        if self.margin.model.is_open:
            with suppress(UnsupportedError):
                found, least = search_boxes(self.margin, self.moves, rows, changed)
                new = differs(found, changed).any(axis=1)
                found[new] = self._climber.shrink(rows[new], found[new])
                return found, least
        return changed, np.ones(len(rows))

    @cached_property
    def _error_if_additive(self) -> float | None:
        """The rounding error of a sum with one term for each feature, whose best value is tried."""
        core, schema = self.margin.core, self.moves.schema
        if core is None or not isinstance(core.step, Dense) or schema.constraints:
            return None
        size = float(np.abs(core.step.bias) @ np.abs(core.weights)) + abs(core.offset)
        weights = np.abs(core.step.weights) @ np.abs(core.weights)
        try:
            for column, weight in zip(core.columns, weights, strict=True):
                size += weight * np.abs(extremes(column, schema.features[column.feature])).max()
        except UnsupportedError:
            return None
        for index in self.moves.movable:
            own = [column for column in core.columns if column.feature == index]
            listed = (schema.features[index].size or np.inf) <= _FEW_VALUES
            if len(own) > 1 and any(column.monotone for column in own) and not listed:
                return None  # such as x beside log(x), whose sum may peak anywhere
        # Climbing compares rounded margins, so each step may fall short of the best by two errors.
        error = core.rounding_error(len(weights), size) * 2 * (len(self.moves.movable) + 1)
        return error if np.isfinite(error) else None

    @cached_property
    def _climber(self) -> Climber:
        values = [self._values(index) for index in self.moves.movable.tolist()]
        return Climber(self.margin, self.moves, values, self.approved)

    def _values(self, index: int) -> Floats:
        """Return a feature's ends, usual and evenly spaced values, and the start of each bin."""
        feature, model = self.moves.schema.features[index], self.margin.model
        if feature.values or (feature.size or np.inf) <= _FEW_VALUES:
            return feature.low + np.arange(float(feature.size or 1))
        known = np.sort(np.append(self.table[:, index], feature.low))
        usual = known[np.arange(16) * np.count_nonzero(~np.isnan(known)) // 16]
        even = np.linspace(feature.low, feature.high, 9)
        values = [usual, np.round(even) if feature.discrete else even]
        prefix = encodings(model.opened().graph) if model.is_open else {}
        binned: dict[Encoding, Floats] = {
            column: np.empty(0)
            for columns in prefix.values()
            for column in columns
            if column.feature == index and not column.monotone
        }
        with suppress(UnsupportedError):
            values.append(stretches(feature, binned))
        return np.unique(np.concatenate(values))
