"""Delimited text in any common dialect, as grids of cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO

import pandas as pd

from butfor._core.errors import InputError
from butfor._core.runtime.files import encoding_of
from butfor._core.space.tables.spelling import name_key

MAX_COLUMNS = 10_000

_SEPARATORS = [",", ";", "\t", "|", " "]
_DECLARED = re.compile(r"\"?sep=([;,|:\t ~^])\"?\n", re.IGNORECASE)
_SAMPLE_LINES, _SAMPLE_CHARACTERS, _CHARACTERS_TO_SNIFF = 200, 2**20, 2**14
_BLOCK_BYTES = 2**22
# A grid may have this many cells, or this many for each character, before it is refused.
_SPARSE_CELLS, _SPARSENESS = 10_000_000, 8
_SPARE_COLUMNS = 2  # room for separators at the end of a line


class Delimited:
    """A file of delimited text, whose start shows its dialect."""

    def __init__(self, file: IO[bytes], origin: str, expected: Sequence[str] = ()) -> None:
        self._file, self._origin = file, origin
        blocks = iter(lambda: file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES), b"")
        first = next(blocks, b"")
        # Plain ASCII fits every encoding, so the first block that has more must tell.
        telling = (block for block in blocks if not block.isascii())
        self.encoding = encoding_of(next(telling, first) if first.isascii() else first)
        head = first[:_SAMPLE_CHARACTERS].decode(self.encoding, "ignore").lstrip("\ufeff")
        lines = io.StringIO(head, newline=None).readlines()
        declared = _DECLARED.match(lines[0]) if lines else None
        self._skipped = int(declared is not None)
        lines = [line.strip(" \n") + "\n" for line in lines[self._skipped :] if line.strip()]
        sample = "".join(lines := lines[:_SAMPLE_LINES])
        if not sample:
            raise InputError(f"{origin}: is empty.")
        self.separator: str = declared[1] if declared else _separator(lines)
        if [name_key(lines[0])] == [*map(name_key, expected)]:
            self.separator = "\x1f"  # the one column may hold sentences, with spaces and commas
        # Spaces are a part of a cell, except before a quote, which they would keep from opening.
        self._padded = self.separator == " " or f'{self.separator} "' in sample
        try:
            rows = csv.reader(lines, delimiter=self.separator, skipinitialspace=self._padded)
            self._width = max(map(len, rows))
        except csv.Error as error:
            raise InputError(f"{origin}: cannot be read as a table: {error}.") from error
        if self._width > MAX_COLUMNS:
            raise InputError(
                f"{origin}: has {self._width:,} columns, and the limit is {MAX_COLUMNS:,}."
            )
        self._line_length = len(sample) / len(lines)

    def grids(self, characters: float) -> Iterator[pd.DataFrame]:
        """Yield every line's cells as text, title and header included, in parts of this size."""
        self._file.seek(0)
        width = self._width + _SPARE_COLUMNS
        text = _Text(self._file, self.encoding, self._origin, width)
        try:
            yield from pd.read_csv(
                text,
                sep=r"\s+" if self.separator == " " else self.separator,
                names=range(width),
                index_col=False,
                skiprows=self._skipped,
                dtype="category",  # which hashes cells without making an object of each
                na_filter=False,
                skipinitialspace=self._padded,
                low_memory=False,
                chunksize=max(_SAMPLE_LINES, int(characters / self._line_length)),
            )
        except pd.errors.ParserError as error:
            raise InputError(f"{self._origin}: {_explain(str(error), self._width)}") from error
        except UnicodeError as error:
            raise InputError(
                f"{self._origin}: is not all in one encoding: {error}. Save it as UTF-8."
            ) from error


def _separator(lines: list[str]) -> str:
    """Sniffing takes a third of a second, which a file with one even separator can do without."""
    sample = "".join(lines)
    marks = [mark for mark in _SEPARATORS[:-1] if mark in sample]
    if len(marks) == 1 and '"' not in sample:
        counts = {line.count(marks[0]) for line in lines}
        spaces = {len(line.replace(f"{marks[0]} ", "").split()) - 1 for line in lines}
        if len(counts) == 1 and min(counts) > max(1, min(spaces) + 1):
            return marks[0]
    # A header's one mark, if it parts every row alike. Cells of prose mislead the sniffer.
    marks = [mark for mark in marks if mark in lines[0]]
    if len(marks) == 1 and not re.search(r"\d", lines[0]):
        with suppress(csv.Error):
            widths = [len(row) for row in csv.reader(lines, delimiter=marks[0])]
            if len(set(widths[:-1])) == 1 < widths[0] >= widths[-1]:  # the last may be cut short
                return marks[0]
    import clevercsv

    sample = sample[:_CHARACTERS_TO_SNIFF].replace("\0", "")
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=_SEPARATORS)
    return (dialect and dialect.delimiter) or ","


class _Text(io.TextIOWrapper):
    """Refuses, as pandas reads, what pandas would cut short or take far too much memory for."""

    def __init__(self, file: IO[bytes], encoding: str, origin: str, width: int) -> None:
        super().__init__(file, encoding)
        self._origin, self._width, self._lines, self._characters = origin, width, 1, 0

    def read(self, size: int | None = -1) -> str:
        text = super().read(size)
        if "\0" in text:
            line = self._lines + text.count("\n", 0, text.index("\0"))
            raise InputError(
                f"{self._origin}: line {line} has a NUL byte, so this is not a table in text."
            )
        self._lines += text.count("\n")
        self._characters += len(text)
        if self._lines * self._width > max(_SPARSE_CELLS, _SPARSENESS * self._characters):
            raise InputError(f"{self._origin}: most lines have far fewer cells than its widest.")
        return text.rstrip("\x1a")  # with which DOS ends a file


def _explain(message: str, width: int) -> str:
    if ragged := re.search(r"in line (\d+), saw (\d+)", message):
        return f"line {ragged[1]} has {ragged[2]} cells, where the others have at most {width}."
    if unclosed := re.search(r"EOF inside string starting at row (\d+)", message):
        return f"a quote that opens on line {int(unclosed[1]) + 1} is never closed."
    return f"cannot be read as a table: {message.strip()}"
