"""A table that is read, and not yet matched to a schema."""

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from butfor._core.errors import InputError, suggest
from butfor._core.space.schema import Indices, Value
from butfor._core.space.tables.numbers import DecimalMark, decimal_mark
from butfor._core.space.tables.spelling import NONE, name_key


@dataclass(frozen=True, eq=False)
class Cells:
    """A column as its distinct values, so that each is interpreted once."""

    distinct: npt.NDArray[Any]  # numbers, or objects; an empty cell is "" or NaN
    positions: Indices  # for each row, its place in `distinct`
    # What only a model may need to know:
    raw: "Cells | None" = None  # the cells with their spaces, or with None apart from NaN
    series: "pd.Series[Any] | None" = None  # the column of a DataFrame, untouched

    @classmethod
    def of(cls, column: "pd.Series[Any]") -> "Cells":
        positions, found = pd.factorize(column, use_na_sentinel=False)
        distinct = np.asarray(found)
        if distinct.dtype.kind not in "fiu":
            cells = (found if distinct.dtype.kind in "mM" else distinct).tolist()
            distinct = np.array([c if type(c) is str else plain(c) for c in cells], dtype=object)
        return cls(distinct, positions)

    @classmethod
    def typed(cls, column: "pd.Series[Any]") -> "Cells":
        cells, raw = cls.of(column), None
        if column.dtype == object and (nones := np.equal(column.to_numpy(), None)).any():  # type: ignore[call-overload]
            raw = cls.of(column.mask(nones, NONE))
        return replace(cells, raw=raw, series=column)

    @property
    def written(self) -> "Cells":
        return self.raw or self

    def stripped(self) -> "Cells":
        """Drop the spaces around each text, and keep the cells as they were in `raw`."""
        listed = self.distinct.tolist()
        texts = [cell.strip() if isinstance(cell, str) else cell for cell in listed]
        if texts == listed:
            return self
        same, distinct = pd.factorize(np.array(texts, object), use_na_sentinel=False)
        return Cells(np.asarray(distinct, object), same[self.positions], raw=self)

    def only(self, rows: Indices) -> "Cells":
        """Keep these rows of a file's column, and only the values that occur in them."""
        positions, used = pd.factorize(self.written.positions[rows])
        kept = Cells(self.written.distinct[used].astype(object), positions)
        return kept.stripped() if self.raw else kept

    def untouched(self, rows: Indices) -> "pd.Series[Any]":
        """Return rows as the user's own code has them: the DataFrame's, or what pandas reads."""
        if self.series is not None:
            return self.series.take(rows).reset_index(drop=True)
        return self._parsed.take(self.written.positions[rows]).reset_index(drop=True)

    @property
    def dtype(self) -> Any:
        """The type of the untouched column."""
        return (self._parsed if self.series is None else self.series).dtype

    @cached_property
    def _parsed(self) -> "pd.Series[Any]":
        # The type that pandas gives a column depends on its distinct cells alone.
        csv.writer(text := io.StringIO()).writerows(zip(self.written.distinct.tolist()))
        text.seek(0)
        read = pd.read_csv(
            text,
            header=None,
            names=[0],
            skip_blank_lines=False,
            low_memory=False,
        )
        return read[0]

    @property
    def counts(self) -> Indices:
        return np.bincount(self.positions, minlength=len(self.distinct))


@dataclass(frozen=True, eq=False)
class Table:
    origin: str
    columns: dict[str, Cells]
    headed: bool = True  # if not, the names are positions: "0", "1", ...
    typed: bool = False  # values are exact, as in a DataFrame, and not text that someone typed
    separator: str | None = None
    encoding: str = "utf-8"
    notes: tuple[str, ...] = ()
    nested: tuple[str, ...] = ()  # columns of lists or the like, which no model can be given
    repeated: tuple[str, ...] = ()  # names of several columns, which nothing may ask for
    # For a table that is read in parts:
    rows_before: int = 0
    places: tuple[int, ...] = ()  # where each column stands in the file
    known_mark: DecimalMark = None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())).positions)

    @cached_property
    def decimal_mark(self) -> DecimalMark:
        columns = (cells.distinct for cells in self.columns.values())
        usual = self.typed or self.separator == ","  # where nobody writes a decimal comma
        return self.known_mark or decimal_mark(columns) or ("." if usual else None)

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        by_key: dict[str, list[str]] = {}
        for column in self.columns:
            by_key.setdefault(name_key(column), []).append(column)
        return by_key

    def find(self, name: str) -> str | None:
        """Return the column of this name, whatever its letter case, spaces and punctuation."""
        if name in self.columns:
            return name
        if name_key(name) in map(name_key, self.repeated):
            raise InputError(f"{self.origin}: more than one column is named {name!r}.")
        alike = self._by_key.get(name_key(name), [])
        if len(alike) > 1:
            raise InputError(f"{self.origin}: {name!r} could be {alike[0]!r} or {alike[1]!r}.")
        return alike[0] if alike else None

    def locate(self, name: str) -> str:
        """Return what `find` does, or say that there is no such column."""
        if (found := self.find(name)) is not None:
            return found
        cause = "has no" if self.headed else "has no header, and so no"
        raise InputError(f"{self.origin}: {cause} column {name!r}. {suggest(name, self.columns)}")

    def __getitem__(self, name: str) -> Cells:
        return self.columns[self.locate(name)]

    def named(self, names: Iterable[str]) -> "Table":
        """Give the first columns of a table with no header these names, and say so."""
        names = list(names)
        renamed = dict(
            zip([*names, *list(self.columns)[len(names) :]], self.columns.values(), strict=True)
        )
        note = f"{self.origin} has no header, so its columns were matched by position."
        return replace(self, columns=renamed, headed=True, notes=(*self.notes, note))


def plain(cell: object) -> Value:
    """Return a cell as a schema can list it: a date, an interval and the like become text."""
    if isinstance(cell, np.generic):
        cell = cell.item()
    if isinstance(cell, Decimal):
        return float(cell)
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return np.nan
    return cell if isinstance(cell, bool | int | float | str) else str(cell)
