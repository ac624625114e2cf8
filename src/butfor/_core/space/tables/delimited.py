"""Delimited text in any common dialect, as a grid of cells."""

import csv
import io
import re
from collections import Counter
from itertools import islice

import pandas as pd

from butfor._core.errors import InputError

MAX_COLUMNS = 10_000

# A tie goes to the first: commas and spaces occur in cells.
_SEPARATORS = (";", "\t", "|", ",", " ")
_DECLARED = re.compile(r"\A\"?sep=([;,|:\t ~^])\"?\n", re.IGNORECASE)
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 2**20
# A grid may have this many cells, or this many for each character, before it is refused.
_SPARSE_CELLS, _SPARSENESS = 10_000_000, 8
_SPARE_COLUMNS = 2  # room for separators at the end of a line


def read_delimited(text: str, origin: str) -> tuple[pd.DataFrame, str]:
    """Return every line's cells as text, title and header included, and the separator."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    _refuse_binary(text, origin, 0)
    if declared := _DECLARED.match(text):
        separator, text = declared[1], "\n" + text[declared.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _fit(text, candidate))
    width = max(_widths(text, separator), default=0)
    if not width:
        raise InputError(f"{origin}: is empty.")
    if width > MAX_COLUMNS:
        raise InputError(f"{origin}: has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    return read_lines(text, separator, width + _SPARE_COLUMNS, origin), separator


def read_lines(
    text: str, separator: str, width: int, origin: str, lines_before: int = 0
) -> pd.DataFrame:
    """Cut lines into a grid of this width."""
    _refuse_binary(text, origin, lines_before)
    if (text.count("\n") + 1) * width > max(_SPARSE_CELLS, _SPARSENESS * len(text)):
        raise InputError(f"{origin}: most lines have far fewer cells than its widest, {width:,}.")
    try:
        # A first line of full width keeps pandas from dropping the cells of a longer one.
        return pd.read_csv(
            io.BytesIO((separator.join("x" * width) + "\n" + text.rstrip("\x1a")).encode()),
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            index_col=False,
            dtype="category",  # which hashes cells without making an object of each
            na_filter=False,
            skipinitialspace=True,
            low_memory=False,
        ).iloc[1:]
    except pd.errors.ParserError as error:
        cause = _explain(str(error), width - _SPARE_COLUMNS, lines_before - 1)
        raise InputError(f"{origin}: {cause}") from error


def _refuse_binary(text: str, origin: str, lines_before: int) -> None:
    if "\0" in text:
        line = lines_before + text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{origin}: line {line} has a NUL byte, so this is not a table in text.")


def _widths(text: str, separator: str) -> list[int]:
    lines = (line.strip(" \n") + "\n" for line in io.StringIO(text[:_SAMPLE_CHARACTERS]))
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        return [len(row) for row in islice(rows, _SAMPLE_ROWS) if any(row)]
    except csv.Error:
        return []


def _fit(text: str, separator: str) -> float:
    """Score a separator by the share of lines that it cuts into the usual number of cells."""
    widths = _widths(text, separator)
    usual = Counter(width for width in widths if width > 1).most_common(1)
    if not usual:
        return 0.0
    return usual[0][1] / len(widths) * (0.3 if separator == " " else 1)


def _explain(message: str, width: int, shift: int) -> str:
    if ragged := re.search(r"in line (\d+), saw (\d+)", message):
        line = int(ragged[1]) + shift
        return f"line {line} has {ragged[2]} cells, where the others have at most {width}."
    if unclosed := re.search(r"EOF inside string starting at row (\d+)", message):
        return f"a quote that opens on line {int(unclosed[1]) + 1 + shift} is never closed."
    return f"cannot be read as a table: {message.strip()}"
