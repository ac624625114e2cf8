"""The grid: each feature's codes in consecutive cells. Boxes are sets of cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from butfor._core.checker.certificate import MOST_HOLED_CELLS, Cells, Holes
from butfor._core.errors import UnsupportedError
from butfor._core.graph.encoding import Encoding
from butfor._core.space.schema import MAX_INTEGER, Feature, Floats, Indices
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

    def weigh_with_holes(self, first: Cells, stop: Cells, holes: Holes) -> Floats:
        total = np.zeros(len(first))
        for cell, weight in enumerate(self.weights):
            total += weight * ((first <= cell) & (cell < stop) & (holes >> cell & 1 == 0))
        return total

    def describe(self, first: int, stop: int, holes: int = 0) -> str:
        if holes:
            kept = self.low[[cell for cell in range(first, stop) if not holes >> cell & 1]]
            names = ("missing" if np.isnan(own) else repr(self.feature.value(own)) for own in kept)
            return f"{self.feature.name} {' or '.join(names)}"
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


def may_have_holes(grid: Grid, variants: Variants) -> list[int]:
    return [
        index
        for index, axis in enumerate(grid)
        if axis.feature.values and len(axis) <= MOST_HOLED_CELLS and index not in variants.protected
    ]


@dataclass(frozen=True, eq=False)
class Boxes:
    """Ranges of cells, less some cells of some categories. `Certificate` describes the fields."""

    first: Cells
    stop: Cells
    holed: Cells
    holes: Holes

    @classmethod
    def of(cls, first: Cells, stop: Cells, holed: Sequence[int] = ()) -> "Boxes":
        """Make boxes that have no holes yet."""
        holes = np.zeros((len(first), len(holed)), np.int64)
        return cls(first, stop, np.array(holed, np.uint16), holes)

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, which: slice | Indices) -> "Boxes":
        return Boxes(self.first[which], self.stop[which], self.holed, self.holes[which])

    @property
    def holes_by_feature(self) -> Holes:
        holes = np.zeros(self.first.shape, np.int64)
        holes[:, self.holed] = self.holes
        return holes

    def masses(self, grid: Grid) -> Floats:
        """Return the share of the whole domain that each box holds."""
        mass, holes = np.ones(len(self)), dict(zip(self.holed.tolist(), self.holes.T, strict=True))
        for index, axis in enumerate(grid):
            ends = self.first[:, index], self.stop[:, index]
            mass *= (
                axis.weigh_with_holes(*ends, holes[index]) if index in holes else axis.weigh(*ends)
            )
        return mass

    def describe(self, grid: Grid, box: int) -> str:
        one = self[box : box + 1]
        parts = (own[0].tolist() for own in (one.first, one.stop, one.holes_by_feature))
        cut = [
            axis.describe(first, stop, holes)
            for axis, first, stop, holes in zip(grid, *parts, strict=True)
            if holes or stop - first < len(axis)
        ]
        return ", ".join(cut) or "the whole domain"
