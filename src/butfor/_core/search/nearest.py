"""How far an individual is from the nearest real one."""

import numpy as np
import numpy.typing as npt

from butfor._core.runtime.budget import Budget
from butfor._core.runtime.kernels import kernel
from butfor._core.search.tester import identities
from butfor._core.space.schema import Floats, Indices, Rows
from butfor._core.space.variants import Variants

MAX_ROWS_COMPARED = 100_000  # spread evenly over a longer table
_BLOCK = 256
_NUMBERS_AT_ONCE = 2**28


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
        self._compared = np.arange(0, len(rows), -(-len(rows) // MAX_ROWS_COMPARED))
        whole_blocks = np.resize(self._compared, -(-len(self._compared) // _BLOCK) * _BLOCK)
        blocks = self._scaled(rows[whole_blocks]).reshape(-1, _BLOCK, len(features))
        self._blocks = np.ascontiguousarray(blocks.transpose(0, 2, 1), dtype=np.float32)
        firsts = reversed(self._compared.tolist())
        who = identities(variants, rows[self._compared[::-1]])
        self._place_of = dict(zip(who, firsts, strict=True))

    def terms(self, rows: Rows, others: Rows) -> Floats:
        """Return what each feature adds to the distance between paired rows."""
        return np.asarray(np.minimum(np.abs(self._scaled(rows) - self._scaled(others)), 1))

    def nearest(self, rows: Rows, budget: Budget | None = None) -> tuple[Indices, Floats]:
        """Return each row's nearest real row and its distance; -1 and infinity past the budget."""
        same = [self._place_of.get(who, -1) for who in identities(self._variants, rows)]
        places, scaled = np.array(same, dtype=np.intp), self._scaled(rows).astype(np.float32)
        others, size = np.flatnonzero(places < 0), max(1, _NUMBERS_AT_ONCE // self._blocks.size)
        for start in range(0, len(others), size):
            if budget and start and budget.spent:
                break
            part = others[start : start + size]
            places[part] = self._compared[_nearest(scaled[part], self._blocks)]
        distances = self.terms(rows, self.rows[places]).sum(axis=1)
        return places, np.where(places < 0, np.inf, distances)

    def compile(self) -> None:
        """Load the kernel, which the first run after an installation must compile."""
        _nearest(np.empty((0, self.rows.shape[1]), dtype=np.float32), self._blocks)

    def _scaled(self, rows: Rows) -> Rows:
        scaled = (self._variants.one(rows, 0) - self._low) / self._span
        return np.asarray(np.nan_to_num(scaled, nan=-2.0))


@kernel
def _nearest(points: npt.NDArray[np.float32], blocks: npt.NDArray[np.float32]) -> Indices:
    """Return, for each of (points, features), the first nearest in (blocks, features, _BLOCK).

    `least` is always a point's distance to `places`, over the blocks seen so far. A block stays in
    the cache while all points pass it, and its layout lets the inner loops run as vectors.
    """
    places = np.zeros(len(points), np.intp)
    least = np.full(len(points), np.inf, np.float32)
    totals = np.empty(_BLOCK, np.float32)
    for block in range(len(blocks)):
        for point in range(len(points)):
            totals[:] = 0
            for feature in range(points.shape[1]):
                own, column = points[point, feature], blocks[block, feature]
                for row in range(_BLOCK):
                    totals[row] += min(abs(column[row] - own), np.float32(1))
            nearer = 0
            for row in range(_BLOCK):
                nearer += totals[row] < least[point]
            for row in range(_BLOCK if nearer else 0):
                if totals[row] < least[point]:
                    least[point], places[point] = totals[row], block * _BLOCK + row
    return places
