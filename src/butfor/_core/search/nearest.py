"""How far an individual is from the nearest real one."""

import numpy as np

from butfor._core.search.tester import variant_of
from butfor._core.space.schema import Floats, Indices, Rows
from butfor._core.space.variants import Variants

_NUMBERS_AT_ONCE = 2**18


class RealRows:
    """Measures distance in features changed, the protected ones aside.

    Another category counts 1, as does a missing value against a known one. A number counts the
    share of its range by which it moved.
    """

    def __init__(self, variants: Variants, rows: Rows) -> None:
        self.rows, self._variants = rows, variants
        features = variants.schema.features
        self._low = np.array([feature.low for feature in features])
        # Codes of a category are 1 apart or more, and a feature's term is capped at 1.
        self._span = np.array([1 if f.values else f.high - f.low or 1 for f in features])
        self._free = [index for index in range(len(features)) if index not in variants.protected]
        self._columns = np.ascontiguousarray(self._scaled(rows).T, dtype=np.float32)

    def terms(self, rows: Rows, others: Rows) -> Floats:
        """Return what each feature adds to the distance between paired rows."""
        return np.asarray(np.minimum(np.abs(self._scaled(rows) - self._scaled(others)), 1))

    def nearest(self, rows: Rows) -> tuple[Indices, Floats]:
        """Return the place of each row's nearest real row, and the distance to it."""
        places = np.zeros(len(rows), dtype=np.intp)
        scaled = self._scaled(rows).astype(np.float32)
        size = max(1, _NUMBERS_AT_ONCE // len(self.rows))
        for start in range(0, len(rows), size):
            part = scaled[start : start + size]
            total = np.zeros((len(part), len(self.rows)), dtype=np.float32)
            term = np.empty_like(total)
            for feature in self._free:
                np.subtract(part[:, feature, None], self._columns[feature], out=term)
                total += np.minimum(np.abs(term, out=term), 1, out=term)
            places[start : start + size] = total.argmin(axis=1)
        return places, self.terms(rows, self.rows[places]).sum(axis=1)

    def _scaled(self, rows: Rows) -> Rows:
        scaled = (variant_of(self._variants, rows, 0) - self._low) / self._span
        return np.nan_to_num(scaled, nan=-2.0)
