"""Delimited text in any common dialect, as a grid of cells."""

import csv
import io
import re
from collections import Counter
from itertools import islice

import pandas as pd

from butfor._core.errors import InputError

MAX_COLUMNS = 10_000

_SEPARATORS = (
    ";",
    "\t",
    "|",
    ",",
    " ",
)  # a tie goes to the first: commas and spaces occur in cells
_DECLARED = re.compile(r"\A\"?sep=(.)\"?\n", re.IGNORECASE)
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 2**20
_SPARE_COLUMNS = 2  # room for separators at the end of a line


def read_delimited(text: str, origin: str) -> tuple[pd.DataFrame, str]:
    """Return every line's cells as text, title and header included, and the separator."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{origin}: line {line} has a NUL byte, so this is not a table in text.")
    if declared := _DECLARED.match(text):
        separator, text = declared[1], "\n" + text[declared.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _fit(text, candidate))
    width = max(_widths(text, separator), default=0)
    if not width:
        raise InputError(f"{origin}: is empty.")
    if width > MAX_COLUMNS:
        raise InputError(f"{origin}: has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    try:
        grid = pd.read_csv(
            io.StringIO(text),
            sep=r"\s+" if separator == " " else separator,
            names=range(width + _SPARE_COLUMNS),
            index_col=False,
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise InputError(f"{origin}: {_explain(str(error), width)}") from error
    return grid, separator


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


def _explain(message: str, width: int) -> str:
    if ragged := re.search(r"in line (\d+), saw (\d+)", message):
        return f"line {ragged[1]} has {ragged[2]} cells, where the others have at most {width}."
    if unclosed := re.search(r"EOF inside string starting at row (\d+)", message):
        return f"a quote that opens on line {int(unclosed[1]) + 1} is never closed."
    return f"cannot be read as a table: {message.strip()}"
