"""Reads a large table a part at a time, so that memory does not grow with its rows."""

import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from butfor._core.errors import InputError
from butfor._core.runtime.files import open_text
from butfor._core.space.tables.delimited import read_delimited, read_lines
from butfor._core.space.tables.layout import continue_table, find_table
from butfor._core.space.tables.read import DAMAGE, FRAME, PARQUET, TableSource, from_frame, is_text
from butfor._core.space.tables.table import Table

PART_CELLS = 2_000_000
PART_CHARACTERS = 8_000_000
_PARTS_READ_WHOLE = 2  # a table no larger than this is not streamed
_LINES_IN_ONE_CELL = 1_000  # past this, an open quote is taken for a stray one
_MOST_CHARACTERS_IN_A_LINE = 2**24


def is_large(source: TableSource) -> bool:
    """Tell whether a table is worth streaming, and is of a kind that can be."""
    if isinstance(source, pd.DataFrame):
        return source.size > _PARTS_READ_WHOLE * PART_CELLS
    if not isinstance(source, str | os.PathLike) or not os.access(source, os.R_OK):
        return False
    if not Path(source).is_file():
        return False  # a pipe can be read only once
    if (head := _head(source)).startswith(PARQUET):
        import pyarrow.parquet

        try:
            described = pyarrow.parquet.read_metadata(source)
        except (pyarrow.ArrowException, *DAMAGE):
            return False  # reading it whole names the fault
        return bool(described.num_rows * described.num_columns > _PARTS_READ_WHOLE * PART_CELLS)
    return is_text(head) and Path(source).stat().st_size > _PARTS_READ_WHOLE * PART_CHARACTERS


def read_parts(source: TableSource, expected: Sequence[str] = ()) -> Iterator[Table]:
    """Yield the rows of a table that `is_large`, in order."""
    if isinstance(source, pd.DataFrame):
        size = max(1, PART_CELLS // source.shape[1])
        slices = (source.iloc[start : start + size] for start in range(0, len(source), size))
        parts: Iterator[Table] = (from_frame(frame, FRAME) for frame in slices)
    elif _head(source).startswith(PARQUET):
        parts = _parquet_parts(os.fspath(source))
    else:
        parts = _text_parts(os.fspath(source), expected)
    before = 0
    for part in parts:
        yield replace(part, rows_before=before)
        before += len(part)


def _head(path: str | os.PathLike[str]) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(8)


def _parquet_parts(path: str) -> Iterator[Table]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            size = max(1, PART_CELLS // file.metadata.num_columns)
            for batch in file.iter_batches(size, use_threads=False):
                yield from_frame(batch.to_pandas(use_threads=False), path)
    except InputError:
        raise
    except (pyarrow.ArrowException, *DAMAGE) as error:
        raise InputError(f"{path}: is not a whole Parquet file: {error}") from error


def _text_parts(path: str, expected: Sequence[str]) -> Iterator[Table]:
    with open_text(path) as file:
        text, upcoming = _block(file, path), _block(file, path)
        grid, separator = read_delimited(text, path)
        yield (first := find_table(grid, path, expected, separator, is_end=not upcoming))
        lines, rows = text.count("\n"), len(first)
        while text := upcoming:
            upcoming = _block(file, path)
            grid = read_lines(text, separator, len(grid.columns), path, lines)
            if part := continue_table(grid, first, rows, is_end=not upcoming):
                yield part
                rows += len(part)
            lines += text.count("\n")


def _block(file: io.TextIOBase, path: str) -> str:
    """Read whole rows: a block ends at a line's end, and outside quotes."""
    pieces = [file.read(PART_CHARACTERS)]
    quotes = pieces[0].count('"')
    while len(pieces) == 1 or (quotes % 2 and pieces[-1] and len(pieces) < _LINES_IN_ONE_CELL):
        pieces.append(file.readline(_MOST_CHARACTERS_IN_A_LINE))
        quotes += pieces[-1].count('"')
        if sum(map(len, pieces[1:])) >= _MOST_CHARACTERS_IN_A_LINE:
            raise InputError(
                f"{path}: has a row of over {_MOST_CHARACTERS_IN_A_LINE:,} characters."
            )
    return "".join(pieces)
