"""What a notebook has at hand, as one pandas DataFrame and the names of its columns."""

import os
from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, Protocol, TypeVar, cast

import numpy as np
import numpy.typing as npt
import pandas as pd

from butfor._core.errors import InputError
from butfor._core.runtime.extras import require
from butfor._core.space.expression import names_in, parse
from butfor._core.space.tables import TableSource
from butfor._core.space.tables.read import UNHEADED, is_headed, with_index
from butfor._core.space.variants import protected_names


class ArrowTable(Protocol):
    """A frame of Polars, a table of Arrow or DuckDB, or the like."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Data = TableSource | ArrowTable | npt.NDArray[Any]
Column = str | npt.ArrayLike
Function = TypeVar("Function", bound=Callable[..., Any])

_COLUMNS = ("label", "decision", "score", "weight", "previous", "within", "protected")


def takes_frames(function: Function) -> Function:
    """Let a public function take any frame or array, and a column's values for its name."""
    parameters = signature(function)

    @wraps(function)
    def call(*positional: Any, **named: Any) -> Any:
        bound = parameters.bind(*positional, **named)
        bound.arguments |= _joined(bound.arguments)
        return function(*bound.args, **bound.kwargs)

    return cast(Function, call)


def _joined(arguments: dict[str, Any]) -> dict[str, Any]:
    data, names = _as_frame(arguments.get("data")), {}
    for role in _COLUMNS:
        if _holds_cells(role, given := arguments.get(role)):
            if not isinstance(data, pd.DataFrame):
                raise InputError(
                    f"{role} holds a column's values, so data must be a frame or an array. For a "
                    "file, give the column's name."
                )
            data, names[role] = _with_column(data, role, given)
    if isinstance(data, pd.DataFrame) and any(data.index.names):
        data = with_index(data, _mentioned(arguments | names))
    return names if data is None else names | {"data": data}


def _as_frame(data: Any) -> Any:
    if data is None or isinstance(data, str | os.PathLike | pd.DataFrame):
        return data
    if type(data).__name__ == "LazyFrame":
        data = data.collect()
    if isinstance(data, np.ndarray):
        if data.ndim != 2 - bool(data.dtype.names):
            raise InputError(f"data must have rows and columns, but has the shape {data.shape}.")
        return pd.DataFrame(data).infer_objects()
    if hasattr(data, "__arrow_c_stream__") and not _holds_cells("protected", data):
        pyarrow = require("pyarrow", extra="parquet", purpose=f"A {type(data).__name__}")
        return data.to_pandas() if hasattr(data, "to_pandas") else pyarrow.table(data).to_pandas()
    return data


def _holds_cells(role: str, given: Any) -> bool:
    if role == "protected":  # any other sequence lists names
        return type(given).__name__ == "Series"
    return hasattr(given, "__len__") and not isinstance(given, str | bytes)


def _with_column(frame: pd.DataFrame, role: str, given: Any) -> tuple[pd.DataFrame, str]:
    if np.shape(given)[1:] == (1,):
        given = given.iloc[:, 0] if isinstance(given, pd.DataFrame) else np.asarray(given)[:, 0]
    if np.shape(given) != (len(frame),):
        raise InputError(
            f"{role} must be a column's name, or one value for each of the {len(frame):,} rows, "
            f"but has the shape {np.shape(given)}."
        )
    cells = pd.Series(given.to_pandas() if hasattr(given, "to_pandas") else given)
    if isinstance(given, pd.Series) and _is_reordered(given.index, frame.index):
        raise InputError(
            f"{role} has the index of data in another order, so it is unclear which rows belong "
            f"together. Give {role}.loc[data.index], or {role}.to_numpy() to go by position."
        )
    cells, name = (
        cells.set_axis(frame.index),
        cells.name or ("outcome" if role == "label" else role),
    )
    if name in list(frame.columns) and frame[name].equals(cells):
        return frame, str(name)
    while name in list(frame.columns):
        name = f"{name} given"
    joined = pd.concat([frame, cells.to_frame(name)], axis=1)
    joined.attrs = {UNHEADED: not is_headed(frame)}
    return joined, str(name)


def _is_reordered(own: "pd.Index[Any]", other: "pd.Index[Any]") -> bool:
    return not own.equals(other) and bool(own.isin(other).all())


def _mentioned(arguments: dict[str, Any]) -> list[str]:
    names = [
        str(arguments[role]) for role in (*_COLUMNS, "text") if arguments.get(role) is not None
    ]
    if arguments.get("protected") is not None:
        names += protected_names(arguments["protected"])
    if isinstance(where := arguments.get("where"), str):
        names += names_in(parse(where, "where").term)
    return names
