"""Gives a model that can only be called its columns in the types of the user's own DataFrame."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.graph.model import Model
from butfor._core.graph.opaque import OpaqueModel
from butfor._core.space.schema import Rows
from butfor._core.space.tables.table import plain


def with_dtypes_of(frame: pd.DataFrame, model: Model) -> Model:
    """Restore categoricals, dates and flags, which a schema holds as texts and numbers.

    A function that works on `frame` may rely on them: `~flag` of an integer is never false.
    """
    if not isinstance(model, OpaqueModel) or model.remote:
        return model
    dtypes = {str(name): dtype for name, dtype in frame.dtypes.items()}
    arrange = model.arrange or model.schema.to_frame

    def restored(rows: Rows) -> Any:
        table = arrange(rows)
        if isinstance(table, pd.DataFrame):
            for name in dtypes.keys() & set(table.columns):
                if (column := _as_type(table[name], dtypes[name])) is not None:
                    table[name] = column
        return table

    return replace(model, arrange=restored)


def _as_type(column: "pd.Series[Any]", dtype: Any) -> Any:
    """Return the column in another type, or None where that is not needed or would lose a value."""
    if column.dtype == dtype or isinstance(column.dtype, pd.CategoricalDtype):
        return None
    if isinstance(dtype, pd.CategoricalDtype):
        codes = pd.Index([*map(plain, dtype.categories)], dtype=object).get_indexer(
            pd.Index(column)
        )
        lost = (codes < 0) & column.notna().to_numpy()
        return None if lost.any() else pd.Categorical.from_codes(codes, dtype=dtype)
    if dtype == np.dtype(bool):
        return column.astype(bool) if column.isin([0, 1]).all() else None
    if dtype.kind == "M":
        zone = getattr(dtype, "tz", None)
        return pd.to_datetime(column, format="ISO8601", utc=zone is not None).astype(dtype)
    return pd.to_timedelta(column).astype(dtype) if dtype.kind == "m" else None
