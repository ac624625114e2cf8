"""Columns that depend on several categories at once, as CatBoost's counters of combinations do."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from butfor._core.graph.graph import Operation, Tensor
from butfor._core.space.schema import Floats, Indices


@dataclass(frozen=True, eq=False)
class Cross(Operation):
    """Keep the input, and add a column for each table.

    Table i has an axis for each of the columns `axes[i]`, which hold whole numbers from 0.
    """

    axes: tuple[tuple[int, ...], ...]
    tables: tuple[Floats, ...]

    def apply(self, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        read, columns, strides, starts, entries = self._layout
        codes, places = x.T[read].astype(np.intp), starts[:, None]
        for column, stride in zip(columns, strides, strict=True):
            places = places + codes[column] * stride[:, None]
        return np.hstack([x, entries.take(places).T])

    @cached_property
    def _layout(self) -> tuple[Indices, Indices, Indices, Indices, Floats]:
        """Lay all tables end to end. One with fewer axes than others gets strides of 0."""
        read = np.unique(np.concatenate(self.axes))
        columns, strides = np.zeros((2, max(map(len, self.axes)), len(self.axes)), np.intp)
        for at, (axes, table) in enumerate(zip(self.axes, self.tables, strict=True)):
            columns[: len(axes), at] = np.searchsorted(read, axes)
            strides[: len(axes), at] = np.cumprod([1, *table.shape[:0:-1]])[::-1]
        starts = np.cumsum([0, *(table.size for table in self.tables[:-1])])
        return read, columns, strides, starts, np.concatenate([t.ravel() for t in self.tables])
