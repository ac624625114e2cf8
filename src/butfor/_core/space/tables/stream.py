"""Reads a large table a part at a time, so that memory does not grow with its rows."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.errors import InputError
from butfor._core.space.schema import Indices
from butfor._core.space.tables.delimited import Delimited
from butfor._core.space.tables.documents import is_json
from butfor._core.space.tables.layout import continue_table, without_total
from butfor._core.space.tables.numbers import to_numbers
from butfor._core.space.tables.read import (
    DAMAGE,
    FRAME,
    PARQUET,
    TableSource,
    from_frame,
    from_text,
    import_pyarrow,
    is_text,
    parquet_folder,
)
from butfor._core.space.tables.table import Cells, Table

PART_CELLS = 2_000_000
PART_CHARACTERS = 8_000_000
_PARTS_READ_WHOLE = 2  # a table no larger than this is not streamed
_ORDINARY_ROWS = 20_000  # from the first part, which set apart what is usual from slips
_FEW_NUMBERS = 100
_MOST_TEXTS = 100_001  # just past what a category may have


def is_large(source: TableSource) -> bool:
    """Tell whether a table is worth streaming, and is of a kind that can be."""
    if isinstance(source, pd.DataFrame):
        return source.size > _PARTS_READ_WHOLE * PART_CELLS
    if not isinstance(source, str | os.PathLike) or not os.access(source, os.R_OK):
        return False
    if Path(source).is_dir():
        with parquet_folder(os.fspath(source)) as folder:
            return bool(folder.count_rows() * len(folder.schema) > _PARTS_READ_WHOLE * PART_CELLS)
    if not Path(source).is_file() or is_json(source):
        return False  # a pipe can be read only once
    if (head := _head(source)).startswith(PARQUET):
        pyarrow = import_pyarrow(source)
        try:
            described = pyarrow.parquet.read_metadata(source)
        except (pyarrow.ArrowException, *DAMAGE):
            return False  # reading it whole names the fault
        return bool(described.num_rows * described.num_columns > _PARTS_READ_WHOLE * PART_CELLS)
    return is_text(head) and Path(source).stat().st_size > _PARTS_READ_WHOLE * PART_CHARACTERS


def read_parts(
    source: TableSource, expected: Sequence[str] = (), scale: float = 1
) -> Iterator[Table]:
    """Yield the rows of a table that `is_large`, in order. `scale` makes each part smaller."""
    cells, characters = int(scale * PART_CELLS), int(scale * PART_CHARACTERS)
    if isinstance(source, pd.DataFrame):
        size = max(1, cells // source.shape[1])
        slices = (source.iloc[start : start + size] for start in range(0, len(source), size))
        parts: Iterator[Table] = (from_frame(frame, FRAME, expected) for frame in slices)
    elif Path(source).is_dir():
        parts = _folder_parts(os.fspath(source), expected, cells)
    elif _head(source).startswith(PARQUET):
        parts = _parquet_parts(os.fspath(source), expected, cells)
    else:
        parts = _without_total(partial(_text_parts, os.fspath(source), expected, characters))
    before = 0
    for part in parts:
        yield replace(part, rows_before=before)
        before += len(part)


def _head(path: str | os.PathLike[str]) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(8)


def _folder_parts(path: str, expected: Sequence[str], cells: int) -> Iterator[Table]:
    with parquet_folder(path) as folder:
        size = max(1, cells // len(folder.schema))
        for batch in folder.to_batches(batch_size=size, batch_readahead=1, fragment_readahead=1):
            if len(batch):
                yield from_frame(batch.to_pandas(), path, expected)


def _parquet_parts(path: str, expected: Sequence[str], cells: int) -> Iterator[Table]:
    pyarrow = import_pyarrow(path)

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            size = max(1, cells // file.metadata.num_columns)
            for batch in file.iter_batches(size, use_threads=False):
                yield from_frame(batch.to_pandas(use_threads=False), path, expected)
    except InputError:
        raise
    except (pyarrow.ArrowException, *DAMAGE) as error:
        raise InputError(f"{path}: is not a whole Parquet file: {error}") from error


def _text_parts(path: str, expected: Sequence[str], characters: int) -> Iterator[Table]:
    try:
        with Path(path).open("rb") as file:
            grids = (text := Delimited(file, path, expected)).grids(characters)
            yield (first := from_text(next(grids), text, path, expected))
            rows = len(first)
            for grid in grids:
                if len(part := continue_table(grid, first, rows)):
                    yield part
                    rows += len(part)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error


def _without_total(read: Callable[[], Iterator[Table]]) -> Iterator[Table]:
    last = next(parts := read())
    for part in parts:
        yield last
        last = part
    if len(last := without_total(last, read)):
        yield last


def digest(parts: Iterable[Table]) -> Table:
    """Return a few rows from which the same schema is inferred as from all the parts."""
    seen: dict[str, set[object]] = {}
    frames, first = [], None
    for part in parts:
        chosen = [np.arange(0 if first else min(len(part), _ORDINARY_ROWS))]
        first = first or part
        for name, cells in part.columns.items():
            if len(telling := _telling(cells.written, seen.setdefault(name, set()), part)):
                chosen.append(np.unique(cells.written.positions, return_index=True)[1][telling])
        rows = np.unique(np.concatenate(chosen))
        frames.append({name: _cells_at(cells, rows) for name, cells in part.columns.items()})
    assert first is not None
    joined = {name: pd.concat([frame[name] for frame in frames]) for name in first.columns}
    read = Cells.typed if first.typed else lambda column: Cells.of(column).stripped()
    return replace(first, columns={name: read(column) for name, column in joined.items()})


def _cells_at(cells: Cells, rows: Indices) -> "pd.Series[Any]":
    if cells.series is not None:
        return cells.series.iloc[rows]
    return pd.Series(cells.written.distinct[cells.written.positions[rows]], dtype=object)


def _telling(cells: Cells, seen: set[object], part: Table) -> Indices:
    """Choose among a column's distinct values: each new text, and the extremes of its numbers."""
    numbers = to_numbers(cells.distinct, part.decimal_mark or ".")
    finite = np.flatnonzero(np.isfinite(numbers))
    listed = (
        np.arange(len(numbers))
        if len(finite) <= _FEW_NUMBERS
        else np.flatnonzero(~np.isfinite(numbers))
    )
    if part.typed and cells.distinct.dtype == object:
        listed = np.arange(len(numbers))  # texts that look like numbers are texts here
    keys = map(str, cells.distinct[listed].tolist())
    new = {key: place for key, place in zip(keys, listed, strict=True) if key not in seen}
    kept = list(new.items())[: max(0, _MOST_TEXTS - len(seen))]
    seen.update(key for key, _ in kept)
    places = [place for _, place in kept]
    if len(finite) > _FEW_NUMBERS:
        known = numbers[finite]
        places += [finite[known.argmin()], finite[known.argmax()], finite[(known % 1).argmax()]]
    return np.array(places, dtype=np.intp)
