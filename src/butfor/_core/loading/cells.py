"""The cells that a model is to be given for a table, and trial calls with other ones.

A model takes a cell in another spelling or type without an error, and then looks fair.
"""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.errors import InputError, option
from butfor._core.formats.bare import reading
from butfor._core.formats.forms import Form
from butfor._core.formats.inputs import Feed, match_inputs
from butfor._core.formats.opened import Framed
from butfor._core.graph.graph import Tensor
from butfor._core.loading.readings import Reading, Source
from butfor._core.runtime.watch import HungCallError
from butfor._core.space.schema import MAX_INTEGER, Indices, Mask, Rows, Schema
from butfor._core.space.tables.table import plain

_MOST_PEOPLE, _MOST_PAID_PEOPLE = 10_000, 1_000  # in one trial
_FIRST_PEOPLE = 16
_SECONDS, _SECONDS_FOR_A_ROW = 2.0, 2e-5  # in all trials; a model that takes longer is slow
_MOST_VARIANTS = 4  # of each protected feature


@dataclass(eq=False)
class OwnCells:
    name: str
    framed: Framed
    schema: Schema
    inferred: bool  # whether the schema came from the table
    protected: Sequence[int]
    most_calls: int | None = None
    calls: int = 0
    seconds: float = 0.0  # that those took, but for the first call, which may load something
    readings: dict[str, Reading] = field(default_factory=dict)
    forms: dict[str, Form | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    checked: set[tuple[str, str]] = field(default_factory=set)  # columns and their spellings

    def feed(self, other: Mapping[str, Form | None] | None = None) -> Feed:
        forms = {name: form for name, form in {**self.forms, **(other or {})}.items() if form}
        with reading(self.name, "model"):
            return match_inputs(self.framed.inputs, self.schema, forms)

    @property
    def is_slow(self) -> bool:
        """Whether the model has taken so long that only the trials that matter most are made."""
        return self.seconds > _SECONDS + _SECONDS_FOR_A_ROW * self.calls

    def batches(self, people: int) -> Iterator[slice]:
        """Grow fourfold. A slow model gets only the first batches, with the distinct cells."""
        start, end, last, due = 0, _FIRST_PEOPLE, math.inf, 0.0
        while start < people and not (start and (self.is_slow or due > _SECONDS)):
            before = self.seconds
            yield slice(start, end)
            taken = self.seconds - before
            start, end, last, due = end, 4 * end, taken, taken + 4 * max(0, taken - last)

    def note(self, note: str) -> None:
        self.notes += [note] * (note not in self.notes)

    def people(self, sources: Sequence[Source], differing: Sequence[Mask], tries: int) -> Indices:
        """Choose rows that hold a differing cell: one for each such cell, then a second, and on."""
        turns = np.full(len(sources[0].data), np.inf)
        for source, cells in zip(sources, differing, strict=True):
            kinds = source.kinds[1]
            turn = pd.Series(kinds).groupby(kinds).cumcount().to_numpy()
            turns = np.minimum(turns, np.where(cells[kinds], turn, np.inf))
        most = _MOST_PAID_PEOPLE if self.framed.remote else _MOST_PEOPLE
        if self.most_calls is not None:  # a quarter of those left, which leaves some for the rest
            calls = (tries + 1) * len(self.with_variants(sources[0].data.rows[:1]))
            most = min(most, max(1, (self.most_calls - self.calls) // (4 * calls)))
        return np.argsort(turns, kind="stable")[: min(most, int(np.isfinite(turns).sum()))]

    def with_variants(self, rows: Rows, but: Sequence[int] = ()) -> Rows:
        """Return the rows, and then the same again for some values of each protected feature."""
        blocks = [rows]
        for index in (index for index in self.protected if index not in but):
            feature = self.schema.features[index]
            codes = np.linspace(feature.low, feature.high, _MOST_VARIANTS)
            for code in np.unique(codes.round() if feature.discrete else codes):
                blocks.append(rows.copy())
                blocks[-1][:, index] = code
        return np.concatenate(blocks)

    def answer(self, feed: Feed, table: pd.DataFrame) -> Tensor | None:
        """Call the model. None if it fails on these cells, or cannot be run here."""
        if self.most_calls is not None and self.calls + len(table) > self.most_calls:
            raise InputError(
                f"{self.name}: {self.most_calls:,} calls are too few to learn how it reads the "
                f"table's cells. Allow more with {option('calls')}."
            )
        self.calls += len(table)
        start = time.monotonic()
        try:
            answers = self.framed.answer(feed, table)
        except HungCallError:
            raise
        except InputError:
            answers = None
        self.seconds += (time.monotonic() - start) * (self.calls > len(table))
        return None if answers is None or pd.isna(answers).any() else answers


def sent(feed: Feed, source: Source) -> "pd.Series[Any]":
    """Return what the model gets for each distinct cell of a column."""
    return pd.Series(feed.column(source.fed(feed), source.data.rows[source.kinds[0]]))


def with_columns(feed: Feed, rows: Rows, columns: Mapping[str, Any]) -> pd.DataFrame:
    table = feed.table(rows)
    for label, fed in zip(table.columns, feed.columns, strict=True):
        if fed.source and fed.source in columns:
            table[label] = columns[fed.source]
    return table


def differences(a: "pd.Series[Any]", b: "pd.Series[Any]", as_numbers: bool = False) -> Mask:
    """Compare cells: "1", 1 and True all differ, and so do None, NaN and pandas' NA."""
    if all(
        isinstance(c.dtype, np.dtype) and c.dtype.kind in "fiu" + "b" * as_numbers for c in (a, b)
    ):
        if (
            max(float(a.abs().max()), float(b.abs().max())) > MAX_INTEGER
        ):  # where floats merge neighbors
            return np.array((a.astype(object) != b.astype(object)) & (a.notna() | b.notna()))
        last_digit = 1e-15 * (a.dtype.kind == b.dtype.kind == "f")  # in which parsers differ
        return np.array(
            ~np.isclose(a.astype(float), b.astype(float), last_digit, 0, equal_nan=True)
        )

    def key(cell: object) -> object:
        return repr(cell) if (value := plain(cell)) != value else (isinstance(value, bool), value)

    return np.array([key(x) != key(y) for x, y in zip(a.tolist(), b.tolist(), strict=True)])


def moved(a: Tensor, b: Tensor) -> Mask:
    if a.shape != b.shape:
        return np.ones(len(a), bool)
    if a.dtype.kind == b.dtype.kind == "f":
        return np.asarray(~np.isclose(a, b, rtol=1e-6, atol=0).all(axis=1))
    return np.asarray((a.astype(object) != b.astype(object)).any(axis=1))
