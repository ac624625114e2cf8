"""The ways in which a user's own code may have read a column of the table.

A DataFrame has been read already. A file is text, and `01` in it may be a number or a code, `NA` a
gap or a region, and the space in " male" a part of the value.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from butfor._core.formats.forms import Form
from butfor._core.formats.inputs import Fed, Feed, Input
from butfor._core.space.dataset import Dataset
from butfor._core.space.schema import Feature, Floats, Indices
from butfor._core.space.tables import Table
from butfor._core.space.tables.spelling import NO_NUMBER, fold, is_gap, truth
from butfor._core.space.tables.table import Cells, plain

Reading = Literal[
    "untouched",  # the DataFrame's own cells, or the file as pandas reads it
    "text",  # the same, where that leaves numbers such as $1,200 as text
    "written",  # each cell's text, but NaN for an empty one
    "stripped",  # the same, without the spaces around it
    "verbatim",  # each cell's text
    "nones",  # each cell's text, but None for an empty one
    "schema",  # the schema's values, which are without spaces, currency signs and the like
    "numbers",  # codes as numbers, and any other cell as missing
    "truths",  # t and f as Booleans
]

_EMPTY: dict[Reading, Any] = {"written": np.nan, "stripped": np.nan, "verbatim": "", "nones": None}
# Texts that pandas would not write again as they stand: 01, +1, true.
_CODE = re.compile(r"\s*(0\d+|\+\d+|true|false|TRUE|FALSE)\s*")


@dataclass(frozen=True, eq=False)
class Source:
    """A column of the table that reaches the model, in the rows that fit the schema."""

    name: str
    own: Input
    index: int
    feature: Feature
    table: Table
    data: Dataset

    @classmethod
    def all_of(cls, feed: Feed, table: Table, data: Dataset) -> dict[str, "Source"]:
        return {
            fed.source: cls(fed.source, fed.input, index, feed.schema.features[index], table, data)
            for fed in feed.columns
            if fed.source and (index := fed.feature) is not None and table.find(fed.source)
        }

    @property
    def cells(self) -> Cells:
        return self.table[self.name]

    @property
    def codes(self) -> Floats:
        return self.data.rows[:, self.index]

    @cached_property
    def places(self) -> Indices:
        """Where its rows stand in the table."""
        return self.data.numbers - 1 - self.table.rows_before

    @cached_property
    def kinds(self) -> tuple[Indices, Indices, Indices]:
        """The first row with each distinct cell, which of those each row has, and their counts."""
        found = self.cells.written.positions
        if self.cells.series is not None and self.cells.series.dtype == object:
            # Cells that are equal may still differ to a model: 1 and True, NaN and pandas' NA.
            types, distinct = pd.factorize(self.cells.series.map(type))
            found = found * len(distinct) + types
        kinds = pd.factorize(found[self.places], sort=True)[0]
        firsts = np.full(len(counts := np.bincount(kinds)), len(kinds))
        np.minimum.at(firsts, kinds, np.arange(len(kinds)))
        return firsts, kinds, counts

    @property
    def is_open(self) -> bool:
        """Whether the model leaves unsaid what it expects here."""
        return not (self.own.known or self.own.numeric or self.own.dtype or self.feature.columns)

    def readings(self, remote: bool) -> list[Reading]:
        """List the likely readings. The first stands unless the model shows otherwise."""
        if not self.is_open:
            return ["untouched"]
        texts = [cell for cell in self.cells.written.distinct.tolist() if isinstance(cell, str)]
        truths = len(texts) < 4 and {fold(text) for text in texts} - {""} == {"t", "f"}
        likely: dict[Reading, bool]
        if self.table.typed:
            likely = {
                "untouched": True,
                "schema": self._is_respelled(),
                "truths": truths and remote,
            }
            return [reading for reading in likely if likely[reading]]
        is_text = self.cells.dtype.kind == "O"
        coded = self.own.text or any(map(_CODE.fullmatch, texts))
        # Spaces are padding only if they never tell two cells apart.
        padded = len(self.cells.distinct) == len(self.cells.written.distinct)
        if not self.feature.values and (is_text or self.table.decimal_mark != "."):
            likely = {"schema": True, "text": is_text and not remote, "verbatim": coded}
        else:
            likely = {
                "untouched": True,
                "written": is_text or coded,
                "stripped": is_text and padded,
                "verbatim": is_text or coded,
                "nones": (is_text or coded) and not remote,
                "schema": True,
                "numbers": is_text
                and all(t.strip().isdecimal() or is_gap(t, NO_NUMBER) for t in texts),
                "truths": truths,
            }
        return [reading for reading in likely if likely[reading]]

    def _is_respelled(self) -> bool:
        """Tell whether a schema lists some cell of a DataFrame in another way."""
        if not self.feature.values and self.cells.distinct.dtype != object:
            return False
        own, listed = self.read("untouched", self.kinds[0]), self.read("schema", self.kinds[0])
        pairs = zip(map(plain, own.tolist()), map(plain, listed.tolist()), strict=True)
        return any(a == a and a != b for a, b in pairs)

    def read(self, reading: Reading, rows: Indices) -> "pd.Series[Any]":
        """Return the cells of some rows."""
        untouched = self.cells.untouched(self.places[rows])
        if reading in ("untouched", "text"):
            return untouched
        if reading == "numbers":
            return pd.to_numeric(untouched, errors="coerce")
        column = self.cells if reading == "stripped" else self.cells.written
        written = column.distinct[column.positions[self.places[rows]]]
        if reading in _EMPTY:
            cells = [_EMPTY[reading] if cell == "" else str(cell) for cell in written.tolist()]
            return pd.Series(cells, dtype=object if reading == "nones" else None)
        values = (self.feature.value(code) for code in self.codes[rows].tolist())
        if reading == "truths":
            values = (truth(cell) for cell in written.tolist())
        gaps = untouched.tolist() if self.table.typed else [np.nan] * len(rows)
        return pd.Series([g if v is None else v for v, g in zip(values, gaps, strict=True)])

    def form(self, reading: Reading) -> Form | None:
        """Return how to turn codes into the cells of a reading, if the model does not say."""
        if not (self.table.typed or self.is_open) or (
            reading == "schema" and not self.feature.values
        ):
            return None
        dtype = self.cells.dtype
        if self.feature.columns or (
            reading == "untouched" and not self.feature.values and Form(dtype).native is not None
        ):
            return Form(dtype)
        firsts, _, counts = self.kinds
        rows = firsts[np.argsort(counts, kind="stable")]  # of a code's cells, the usual one wins
        cells = self.read(reading, rows)
        pairs = list(zip(self.codes[rows].tolist(), cells.tolist(), strict=True))
        gaps = [cell for code, cell in pairs if code != code]
        return Form(cells.dtype, {c: cell for c, cell in pairs if c == c}, tuple(gaps[-1:]))

    def fed(self, feed: Feed) -> Fed:
        return feed.by_source[self.name]
