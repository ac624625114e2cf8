"""How the surrogate reads a row: each feature as a line, and as ramps between knots."""

import numpy as np
import numpy.typing as npt

from butfor._core.space.schema import Feature, Floats, Rows, Schema

Singles = npt.NDArray[np.float32]

_MOST_COLUMNS = 400
_RAMPS_OF_NUMBER, _RAMPS_OF_CATEGORY = 12, 48
# Inputs that are small learn slowly, so a number starts as a line and bends as evidence comes.
_LINE, _RAMP = 3.0, 0.5


class Knots:
    """A piecewise linear code for rows, in which each column belongs to one feature.

    Ramps between neighboring codes can give each value of a category its own effect. A missing
    value is read as the least one, with a column of its own set.
    """

    def __init__(self, schema: Schema, real: Rows) -> None:
        features = schema.features
        most = max(2, _MOST_COLUMNS // len(features))
        self.low, high = np.array([(feature.low, feature.high) for feature in features]).T
        self.span = np.where(high > self.low, high - self.low, 1.0)
        knots = [_knots(feature, real[:, index], most) for index, feature in enumerate(features)]
        self.feature = np.repeat(np.arange(len(features)), [len(knot) for knot in knots])
        self.value = np.concatenate(knots)
        self.place = ((self.value - self.low[self.feature]) / self.span[self.feature]).astype("f4")

        inner = np.flatnonzero(self.feature[:-1] == self.feature[1:])
        lines = np.arange(len(features))
        self._gapped = np.flatnonzero([feature.missing for feature in features])
        self._reads = np.concatenate([lines, self.feature[inner]])
        self._start = np.concatenate([np.zeros(len(lines)), self.place[inner]]).astype("f4")
        width = np.concatenate([np.ones(len(lines)), np.diff(self.place)[inner]])
        self._slope = (1 / np.maximum(width, 1e-6)).astype("f4")
        self._height = np.repeat([_LINE, _RAMP], [len(lines), len(inner)]).astype("f4")
        self.owner = np.concatenate([self._reads, self._gapped])  # the feature of each column

    def places(self, rows: Rows) -> Singles:
        """Scale each feature to 0..1."""
        return np.asarray(np.fmax((rows - self.low) / self.span, 0), dtype=np.float32)

    def encode(self, rows: Rows) -> Singles:
        """Return (rows, columns)."""
        columns = self.places(rows)[:, self._reads]
        columns -= self._start
        columns *= self._slope
        np.clip(columns, 0, 1, out=columns)
        columns -= 0.5
        columns *= self._height
        if len(self._gapped):
            return np.hstack([columns, np.isnan(rows[:, self._gapped])])
        return columns

    def at_knots(self) -> Singles:
        """Return (knots, columns): the code of each knot, with zeros for the other features."""
        rows = np.tile(self.low, (len(self.value), 1))
        rows[np.arange(len(rows)), self.feature] = self.value
        return np.asarray(self.encode(rows) * (self.feature[:, None] == self.owner))


def _knots(feature: Feature, real: Floats, most: int) -> Floats:
    """Spread knots over the range, and over where the real rows are."""
    ramps = min(4 * most, _RAMPS_OF_CATEGORY) if feature.values else min(most, _RAMPS_OF_NUMBER)
    if feature.size and feature.size <= ramps + 1:
        return feature.low + np.arange(feature.size, dtype=np.float64)
    real = real[~np.isnan(real)]
    knots = np.linspace(feature.low, feature.high, ramps // 2 + 1 if len(real) else ramps + 1)
    if len(real):
        knots = np.append(knots, np.quantile(real, np.linspace(0, 1, ramps // 2 + 2)[1:-1]))
    return np.unique(np.round(knots) if feature.discrete else knots)
