"""The form in which a user's table holds a column: its type, its spellings and its kind of gap.

Rows hold only codes. A model can tell None from NaN, " male" from "male" and float32 from float64,
so the codes are turned back into the table's own cells before it is called.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.space.schema import Feature, Floats, Value
from butfor._core.space.tables.spelling import truth
from butfor._core.space.tables.table import plain


@dataclass(frozen=True, eq=False)
class Form:
    dtype: Any
    cells: Mapping[float, Any] = field(default_factory=dict)  # by code; none for plain numbers
    gaps: tuple[Any, ...] = ()  # what stands for a missing value, if the table has one

    def cell(self, code: float, value: Value) -> Any:
        """Return the table's cell for a value or, if it has none, one written like the others."""
        if code in self.cells or not self.cells:
            return self.cells.get(code, value)
        other, text = next(iter(self.cells.values())), str(value)
        if isinstance(other, str) and isinstance(value, str):
            return value if text[:1].isspace() else other[: -len(other.lstrip())] + text
        if isinstance(other, str):
            return text.zfill(min(map(len, map(str, self.cells.values()))))
        if isinstance(other, bool):
            return value if truth(value) is None else truth(value)
        if isinstance(other, Decimal) or (isinstance(other, int) and text.isdecimal()):
            return type(other)(text)
        return value

    @property
    def native(self) -> np.dtype[Any] | None:
        """The dtype, if it is one of NumPy's for numbers."""
        is_native = isinstance(self.dtype, np.dtype) and self.dtype.kind in "fiub"
        return self.dtype if is_native else None

    def holds(self, feature: Feature) -> bool:
        """Tell whether a native dtype has room for every number of a feature."""
        if self.native is None or self.native.kind == "f":
            return self.native is not None
        ends = (
            (0, 1)
            if self.native.kind == "b"
            else (np.iinfo(self.native).min, np.iinfo(self.native).max)
        )
        whole = feature.discrete and not feature.missing
        return whole and ends[0] <= feature.low and feature.high <= ends[1]

    def numbers(self, feature: Feature, codes: Floats) -> "pd.Series[Any]":
        """Return the column of a feature that is a number, where the dtype is not native."""
        distinct, places = np.unique(codes, return_inverse=True)
        gap = self.gaps[0] if self.gaps else np.nan
        cells = [
            gap if (value := feature.value(code)) is None else self.cell(code, value)
            for code in distinct.tolist()
        ]
        return self.series(cells).take(places).reset_index(drop=True)

    def series(self, cells: Sequence[Any]) -> "pd.Series[Any]":
        """Return cells in this dtype or, if that would change one, in the dtype that they have."""
        dtype = self.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            listed = dict.fromkeys([*dtype.categories, *(c for c in cells if not pd.isna(c))])
            if len(listed) > len(dtype.categories):
                dtype = pd.CategoricalDtype(list(listed), dtype.ordered)
        with suppress(TypeError, ValueError, OverflowError):
            series = pd.Series(cells, dtype=dtype)
            kept = pd.Series(map(plain, series), dtype=object)
            if pd.api.types.is_float_dtype(dtype) and str not in map(type, cells):
                return series  # which rounds them as the user's own column does
            if kept.equals(pd.Series(map(plain, cells), dtype=object)):
                return series
        return pd.Series(cells)


Forms = Mapping[str, Form]  # by the name of a schema's column
