"""Reads a table from a file of any supported kind, or from a DataFrame."""

import io
import os
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from butfor._core.errors import InputError
from butfor._core.runtime.extras import require
from butfor._core.runtime.files import StrPath, read_bytes
from butfor._core.space.tables.delimited import MAX_COLUMNS, Delimited
from butfor._core.space.tables.documents import is_json, read_json
from butfor._core.space.tables.layout import find_table, told_apart, without_total
from butfor._core.space.tables.spelling import name_key
from butfor._core.space.tables.table import Cells, Table

TableSource = StrPath | pd.DataFrame

# These hold for a table that is read whole.
MAX_TABLE_BYTES = 2 * 2**30  # of the file, and of what a workbook unpacks to
MAX_CELLS = 100_000_000

FRAME = "the DataFrame"  # the origin of a table that is no file
UNHEADED = "butfor.unheaded"  # marks an array's frame, to which a named column was added
PARQUET, _WORKBOOK = b"PAR1", b"PK\x03\x04"
# What pyarrow lets through from a damaged file's metadata.
DAMAGE = (OSError, ValueError, LookupError, TypeError, AssertionError)
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "is an old or encrypted Excel file. Save it as .xlsx or CSV",
    b"\x1f\x8b": "is compressed. Unpack it first",
    b"\x89HDF": "is an HDF5 file, not a table",
}


def read_table(source: TableSource, expected: Sequence[str] = ()) -> Table:
    """Read a table. `expected` names columns that help to find its header, or its sheet."""
    if isinstance(source, pd.DataFrame):
        return from_frame(source, FRAME, expected)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"data must be a path, a frame or an array, not {type(source).__name__}.")
    if Path(source).is_dir():
        with parquet_folder(os.fspath(source)) as folder:
            if folder.count_rows() * len(folder.schema) > MAX_CELLS:
                raise InputError(f"{source}: is past the limit of {MAX_CELLS:,} cells.")
            return from_frame(folder.to_table().to_pandas(), os.fspath(source), expected)
    origin, content = os.fspath(source), read_bytes(source, MAX_TABLE_BYTES)
    for signature, cause in _UNREADABLE.items():
        if content.startswith(signature):
            raise InputError(f"{origin}: {cause}.")
    if content.startswith(PARQUET):
        return _from_parquet(content, origin, expected)
    if content.startswith(_WORKBOOK):
        return _from_workbook(content, origin, expected)
    if is_json(origin):
        return from_frame(read_json(content, origin), origin, expected)
    text = Delimited(io.BytesIO(content), origin, expected)
    (grid,) = text.grids(characters=MAX_TABLE_BYTES**2)
    return without_total(from_text(grid, text, origin, expected))


def from_text(grid: pd.DataFrame, text: Delimited, origin: str, expected: Sequence[str]) -> Table:
    table = replace(find_table(grid, origin, expected, text.separator), encoding=text.encoding)
    if text.encoding.lower().startswith("utf-8"):
        return table
    note = f"{origin} is not in UTF-8, and was read as {text.encoding}."
    return replace(table, notes=(note, *table.notes))


def is_text(head: bytes) -> bool:
    return not head.startswith((PARQUET, _WORKBOOK, *_UNREADABLE))


def is_headed(frame: pd.DataFrame) -> bool:
    return not (frame.attrs.get(UNHEADED) or frame.columns.equals(pd.RangeIndex(frame.shape[1])))


def with_index(frame: pd.DataFrame, wanted: Iterable[str]) -> pd.DataFrame:
    """Make a column of each level of the index that is wanted. Any other is no model's input."""
    keys = set(map(name_key, wanted)) - {name_key(str(name)) for name in frame.columns}
    levels = [name for name in frame.index.names if name and name_key(str(name)) in keys]
    return (
        frame.assign(**{str(name): frame.index.get_level_values(str(name)) for name in levels})
        if levels
        else frame
    )


def from_frame(frame: pd.DataFrame, origin: str, expected: Sequence[str] = ()) -> Table:
    frame = with_index(frame, expected)
    if frame.empty:
        raise InputError(f"{origin}: is empty.")
    names, repeated = told_apart([str(name) for name in frame.columns])
    columns, nested = {}, []
    for position, name in enumerate(names):
        try:
            columns[name] = Cells.typed(frame.iloc[:, position])
        except (TypeError, NotImplementedError):  # the second is pyarrow's
            columns[name] = Cells.typed(pd.Series("a list or the like", index=frame.index))
            nested.append(name)
    return Table(
        origin, columns, is_headed(frame), typed=True, nested=tuple(nested), repeated=repeated
    )


def import_pyarrow(origin: object) -> Any:
    require("pyarrow.parquet", extra="parquet", purpose=f"{origin}: reading Parquet")
    return import_module("pyarrow")


@contextmanager
def parquet_folder(path: str) -> Iterator[Any]:
    """Open the files of a folder as one table. A part such as year=2024 gives a column."""
    require("pyarrow.dataset", extra="parquet", purpose=f"{path}: reading a folder of Parquet")
    pyarrow = import_module("pyarrow")
    try:
        yield pyarrow.dataset.dataset(Path(path).absolute(), format="parquet", partitioning="hive")
    except InputError:
        raise
    except (pyarrow.ArrowException, *DAMAGE) as error:
        raise InputError(f"{path}: is a folder, but not of Parquet files: {error}") from error


def _from_parquet(content: bytes, origin: str, expected: Sequence[str]) -> Table:
    pyarrow = import_pyarrow(origin)
    try:
        described = pyarrow.parquet.read_metadata(io.BytesIO(content))
        if described.num_rows * described.num_columns > MAX_CELLS:
            raise InputError(f"{origin}: is past the limit of {MAX_CELLS:,} cells.")
        return from_frame(pd.read_parquet(io.BytesIO(content)), origin, expected)
    except InputError:
        raise
    except (pyarrow.ArrowException, *DAMAGE) as error:
        raise InputError(f"{origin}: is not a whole Parquet file: {error}") from error


def _from_workbook(content: bytes, origin: str, expected: Sequence[str]) -> Table:
    """Return the sheet with the most expected columns, and among those the one with most cells."""
    tables, faults = [], []
    for title, grid in _sheets(content, origin).items():
        try:
            tables.append(without_total(find_table(grid, f"{origin}, sheet {title!r}", expected)))
        except InputError as fault:
            faults.append(fault)
    if not tables:
        raise faults[0] if faults else InputError(f"{origin}: has no sheet.")
    best = max(
        tables,
        key=lambda t: (sum(t.find(n) is not None for n in expected), len(t) * len(t.columns)),
    )
    note = f"{best.origin} was read, of {len(tables)} sheets that hold a table."
    return replace(best, notes=(*best.notes, note)) if len(tables) > 1 else best


def _sheets(content: bytes, origin: str) -> dict[str, pd.DataFrame]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
                raise InputError(f"{origin}: unpacks to over {MAX_TABLE_BYTES / 2**20:,.0f} MB.")
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            return {sheet.title: _grid(sheet, origin) for sheet in book.worksheets}
    except InputError:
        raise
    except Exception as error:  # openpyxl lets its parsers' errors through, of many kinds
        raise InputError(f"{origin}: is not a whole Excel workbook: {error}") from error


def _grid(sheet: Any, origin: str) -> pd.DataFrame:
    sheet.reset_dimensions()  # the stated size is often wrong
    rows, width = [], 0
    for row in sheet.iter_rows(values_only=True):
        rows.append(row)
        width = max(width, len(row))
        if width > MAX_COLUMNS or len(rows) * max(width, 10) > MAX_CELLS:
            raise InputError(
                f"{origin}, sheet {sheet.title!r}: is past the limit of {MAX_COLUMNS:,} columns "
                f"or {MAX_CELLS:,} cells."
            )
    grid = pd.DataFrame(rows, dtype=object)
    return grid.where(grid.notna(), "")
