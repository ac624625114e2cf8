"""The grid: each feature's codes in consecutive cells. Boxes are ranges of cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from butfor._core.checker.certificate import Cells
from butfor._core.errors import UnsupportedError
from butfor._core.graph.encoding import Encoding
from butfor._core.space.schema import MAX_INTEGER, Feature, Floats
from butfor._core.space.variants import Variants

MAX_CELLS = 2**16 - 2  # of one feature
MAX_NUMBERS = 2**26  # in the tables that give each column, or each test of a tree, on each cell


@dataclass(frozen=True, eq=False)
class FeatureCells:
    """The cells of one feature. If it can be missing, that is one more cell, with NaN for ends."""

    feature: Feature
    low: Floats
    high: Floats
    weights: Floats  # each cell's share under the uniform measure

    @classmethod
    def of(cls, feature: Feature, starts: Floats, *, single_values: bool) -> "FeatureCells":
        """Let each cell end where the next starts, so that together they hold every code once."""
        if feature.discrete and feature.high >= MAX_INTEGER:
            raise UnsupportedError(f"{feature.name!r} has too large a maximum")
        end = feature.high + 1 if feature.discrete else np.nextafter(feature.high, np.inf)
        edges = np.append(starts, end)
        fits = edges[0] == feature.low and (edges[:-1] < edges[1:]).all()
        fits = fits and not (feature.discrete and (edges % 1).any())
        if not fits or len(starts) > MAX_CELLS or (single_values and len(starts) != feature.size):
            raise UnsupportedError(f"the grid does not fit the values of {feature.name!r}")
        high = edges[1:] - 1 if feature.discrete else np.nextafter(edges[1:], -np.inf)
        shares = np.diff(edges) / (end - feature.low) * (1 - feature.missing_share)
        gap = [np.nan] * feature.missing
        weights = np.append(shares, [feature.missing_share] * feature.missing)
        # The floor lets a box of the thinnest cells be divided by its own weight.
        return cls(feature, np.append(starts, gap), np.append(high, gap), weights.clip(1e-300))

    def __len__(self) -> int:
        return len(self.low)

    def cell_of(self, codes: Floats) -> Cells:
        return (np.searchsorted(self.low, codes, side="right") - 1).astype(np.uint16)

    def ends(self, column: Encoding) -> Floats:
        """Return a column of the model at both ends of each cell, bit for bit: (2, cells).

        Within the cell it lies between them, since each step of an encoding is monotone. A
        lookup is not, so what it looks up must be the same at both ends.
        """
        column.check_finite(self.feature)
        keys = np.trunc([column.monotone_part(self.low), column.monotone_part(self.high)])
        if not column.monotone and not np.array_equal(keys[0], keys[1], equal_nan=True):
            raise UnsupportedError(f"the grid does not fit the encoding of {self.feature.name!r}")
        return np.array([column(self.low), column(self.high)], np.float64)

    def weigh(self, first: Cells, stop: Cells) -> Floats:
        """Return the share of each range of cells, as a sum, so that it is accurate if tiny."""
        ranges, which = np.unique(first.astype(np.int64) << 16 | stop, return_inverse=True)
        sums = [self.weights[key >> 16 : key & 0xFFFF].cumsum()[-1] for key in ranges.tolist()]
        return np.array(sums)[which]

    def describe(self, first: int, stop: int) -> str:
        known = min(stop, len(self) - self.feature.missing)
        ends = (self.low[first], self.high[known - 1]) if first < known else ()
        span = " to ".join(dict.fromkeys(repr(self.feature.value(end)) for end in ends))
        parts = filter(None, (span, "missing" if stop > known else ""))
        return f"{self.feature.name} {' or '.join(parts)}"


Grid = tuple[FeatureCells, ...]


def grid_of(variants: Variants, starts: Sequence[Floats]) -> Grid:
    features = variants.schema.features
    if not variants.complete:
        raise UnsupportedError("a protected feature has too many values to try each")
    if len(starts) != len(features):
        raise UnsupportedError(f"the grid has {len(starts)} features, not {len(features)}")
    return tuple(
        FeatureCells.of(
            feature, own, single_values=bool(feature.values) or index in variants.protected
        )
        for index, (feature, own) in enumerate(zip(features, starts, strict=True))
    )


def masses(grid: Grid, first: Cells, stop: Cells) -> Floats:
    """Return the share of the whole domain that each box holds."""
    mass = np.ones(len(first))
    for index, axis in enumerate(grid):
        mass *= axis.weigh(first[:, index], stop[:, index])
    return mass


def describe_box(grid: Grid, first: Cells, stop: Cells) -> str:
    ranges = zip(grid, first.tolist(), stop.tolist(), strict=True)
    cut = [axis.describe(start, end) for axis, start, end in ranges if end - start < len(axis)]
    return ", ".join(cut) or "the whole domain"
