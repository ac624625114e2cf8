"""Where witnesses have been found so far, so that the next are sought somewhere else."""

from itertools import combinations

import numpy as np
import pandas as pd

from butfor._core.search.auto.knots import Knots
from butfor._core.search.journal import fingerprints
from butfor._core.space.schema import Floats, Indices, Mask, Rows
from butfor._core.space.variants import Variants

_PARTS = 10
_LEADING = 5
_WEIGHT_OF_A_MISS = 0.2


class Coverage:
    """Cuts each feature in ten, and counts visits to the cells of the most influential ones."""

    def __init__(self, variants: Variants, knots: Knots) -> None:
        self._knots = knots
        features = variants.schema.features
        self._free = np.array([i for i in range(len(features)) if i not in variants.protected], int)
        self._parts = [np.empty((0, len(features)), dtype=np.intp)]
        self._weights = [np.empty(0)]
        self._looks: set[int] = set()
        self.leading = self._free[:_LEADING]
        self._cell_of = np.zeros((len(features), 1))
        self._visits = np.zeros(1)

    def add(self, rows: Rows, found: Mask) -> None:
        self._parts.append(self._cut(rows))
        self._weights.append(np.where(found, 1, _WEIGHT_OF_A_MISS))
        self._looks.update(self._look(rows[found]))
        self._count(self._parts[-1], self._weights[-1])

    def focus(self, influence: Floats) -> None:
        """Count by the cells of every three of the features that now seem to matter most."""
        leading = self._free[np.argsort(-influence[self._free], kind="stable")[:_LEADING]]
        if len(self._visits) > 1 and set(leading) == set(self.leading):
            return
        self.leading = leading
        trios = list(combinations(leading, min(3, len(leading))))
        self._cell_of = np.zeros((len(influence), len(trios)))
        for column, trio in zip(self._cell_of.T, trios, strict=True):
            column[list(trio)] = _PARTS ** np.arange(len(trio))
        self._visits = np.zeros(len(trios) * _PARTS**3)
        self._count(np.concatenate(self._parts), np.concatenate(self._weights))

    def novelty(self, rows: Rows) -> Floats:
        """Return from 1, for a row all of whose cells are empty, down to 0."""
        return np.asarray((1 / (1 + self._visits[self._cells(self._cut(rows))]) ** 2).mean(axis=1))

    def is_copy(self, rows: Rows) -> Mask:
        """Tell which rows share the tenth of every feature with a witness, or an earlier row."""
        looks = self._look(rows)
        known = np.array([look in self._looks for look in looks], dtype=bool)
        return np.asarray(known | pd.Index(looks).duplicated())

    def _cut(self, rows: Rows) -> Indices:
        return np.minimum(self._knots.places(rows) * _PARTS, _PARTS - 1).astype(np.intp)

    def _look(self, rows: Rows) -> list[int]:
        return list(fingerprints(self._cut(rows)[:, self._free].astype(np.float64)).tolist())

    def _cells(self, parts: Indices) -> Indices:
        offsets = np.arange(self._cell_of.shape[1]) * _PARTS**3
        return np.asarray((parts @ self._cell_of).astype(np.intp) + offsets)

    def _count(self, parts: Indices, weights: Floats) -> None:
        cells = self._cells(parts)
        each = np.repeat(weights, cells.shape[1])
        self._visits += np.bincount(cells.ravel(), each, len(self._visits))
