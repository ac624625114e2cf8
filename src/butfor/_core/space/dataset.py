"""A table matched to a schema: the rows that can be used, and an account of those that cannot."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from butfor._core.errors import InputError, abridge
from butfor._core.space.schema import Feature, Floats, Indices, Mask, Rows, Schema, Value
from butfor._core.space.tables import Table
from butfor._core.space.tables.numbers import AmbiguousNumberError, has_percents, to_numbers
from butfor._core.space.tables.spelling import NO_NUMBER, NO_VALUE, Matcher, is_gap


@dataclass(frozen=True)
class Skipped:
    """Rows that were left out for one cause. A row is counted under its first cause only."""

    cause: str
    rows: int
    first_row: int
    example: str | None = None

    def __str__(self) -> str:
        example = "" if self.example is None else f", with {self.example!r}"
        return f"{self.rows:,} where {self.cause} (the first is row {self.first_row:,}{example})"


@dataclass(frozen=True, eq=False)
class Dataset:
    origin: str
    rows: Rows
    numbers: Indices  # each row's place among the table's rows, counted from 1
    labels: npt.NDArray[Any] | None  # the label column's own values
    skipped: tuple[Skipped, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def only(self, kept: Mask, cause: str) -> "Dataset":
        """Leave out more rows, and account for them."""
        if kept.all():
            return self
        skipped = Skipped(cause, int((~kept).sum()), int(self.numbers[~kept][0]))
        labels = None if self.labels is None else self.labels[kept]
        return Dataset(
            self.origin, self.rows[kept], self.numbers[kept], labels, (*self.skipped, skipped)
        )

    def take(self, chosen: Indices) -> "Dataset":
        labels = None if self.labels is None else self.labels[chosen]
        return Dataset(self.origin, self.rows[chosen], self.numbers[chosen], labels)

    def outcomes(self, classes: tuple[Value, ...]) -> Floats:
        """Return each row's label as an index into `classes`; NaN where it is not one of them."""
        if self.labels is None:
            return np.full(len(self), np.nan)
        positions, distinct = pd.factorize(self.labels, use_na_sentinel=False)
        matcher = Matcher(classes)
        indices: Floats = np.array([matcher.index(label) for label in distinct], dtype=float)
        return indices[positions]


class Reservoir:
    """Keeps an unbiased sample of the rows that pass through it."""

    def __init__(self, size: int, seed: int) -> None:
        self._size, self._rng = size, np.random.default_rng(seed)
        self._lots = np.empty(0)
        self.sample: Dataset | None = None

    def add(self, data: Dataset) -> None:
        lots = self._rng.random(len(data))
        hopeful = np.flatnonzero(lots < (self._lots.max() if len(self._lots) == self._size else 1))
        data, lots = data.take(hopeful), np.append(self._lots, lots[hopeful])
        if (old := self.sample) is not None:
            data = Dataset(
                data.origin,
                np.concatenate([old.rows, data.rows]),
                np.concatenate([old.numbers, data.numbers]),
                None if old.labels is None else np.concatenate([old.labels, data.labels]),
            )
        kept = np.sort(np.argsort(lots)[: self._size])
        self.sample, self._lots = data.take(kept), lots[kept]


def match(table: Table, schema: Schema, *, may_be_empty: bool = False) -> Dataset:
    """Encode a table's rows. Columns go by name, and those that the schema lacks are ignored."""
    codes = np.empty((len(schema.features), len(table)))
    usable = np.ones(len(table), dtype=bool)
    skipped = []
    for index, feature in enumerate(schema.features):
        spread = feature.columns and table.find(feature.name) is None
        codes[index], faults = (_one_hot if spread else _single)(table, feature)
        for cause, at_fault in faults.items():
            if len(rows := np.flatnonzero(at_fault & usable)):
                cells = None if spread or cause == _MISSING else table[feature.name]
                example = None if cells is None else str(cells.distinct[cells.positions[rows[0]]])
                first = table.rows_before + int(rows[0]) + 1
                skipped.append(Skipped(f"{feature.name} is {cause}", len(rows), first, example))
                usable[rows] = False
    if not usable.any() and not may_be_empty:
        worst = max(skipped, key=lambda cause: cause.rows)
        raise InputError(f"{table.origin}: no row fits the schema: {worst}.")
    labels = None
    if schema.decision.label is not None and table.find(schema.decision.label) is not None:
        cells = table[schema.decision.label]
        labels = cells.distinct[cells.positions[usable]]
    kept = np.ascontiguousarray(codes.T if usable.all() else codes.T[usable])
    numbers = table.rows_before + np.flatnonzero(usable) + 1
    return Dataset(table.origin, kept, numbers, labels, tuple(skipped))


def numbers_in(table: Table, name: str, **how: bool) -> Floats:
    """Read a column's distinct values as numbers, with NaN for any that is not one."""
    try:
        return to_numbers(table[name].distinct, table.decimal_mark, **how)
    except AmbiguousNumberError as error:
        raise InputError(
            f"{table.origin}: column {name!r}: the mark in {error.args[0]!r} could be a decimal "
            "mark or a thousands separator. Save the table without thousands separators, and "
            "with commas between cells."
        ) from error


_MISSING = "missing"


def _single(table: Table, feature: Feature) -> tuple[Floats, dict[str, Mask]]:
    cells = table[feature.name].written if feature.values else table[feature.name]
    if feature.values:
        matcher = Matcher(feature.values)
        codes = np.array([matcher.index(cell) for cell in cells.distinct.tolist()], dtype=float)
    else:
        codes = numbers_in(table, feature.name, whole=feature.discrete, units=True)
        if has_percents(cells.distinct) and _is_in_points(feature, codes):
            codes = numbers_in(table, feature.name, points=True)
    unread = np.isnan(codes)
    gaps = unread.copy()
    tokens = NO_VALUE if feature.values else NO_NUMBER
    gaps[unread] = [is_gap(cell, tokens) for cell in cells.distinct[unread].tolist()]
    wrong = f"not one of {abridge(feature.values, 6)}" if feature.values else "not a number"
    faults = {
        _MISSING: gaps & (not feature.missing),
        wrong: unread & ~gaps,
        f"outside {feature.min} to {feature.max}": (codes < feature.low) | (codes > feature.high),
        "not a whole number": feature.discrete & ~unread & (codes != np.floor(codes)),
    }
    by_row = {cause: mask[cells.positions] for cause, mask in faults.items() if mask.any()}
    return codes[cells.positions], by_row


def _is_in_points(feature: Feature, fractions: Floats) -> bool:
    """Tell by a feature's range whether 45% is 45: that is so if most such numbers fit in it."""
    points = 100 * fractions[np.isfinite(fractions) & (fractions != 0)]
    fit = (feature.low <= points) & (points <= feature.high)
    return bool(2 * fit.sum() > len(points))


def _one_hot(table: Table, feature: Feature) -> tuple[Floats, dict[str, Mask]]:
    """Read a category from its one-hot columns. All zeros is the dropped level, if there is one."""
    dropped = feature.columns.index("") if "" in feature.columns else np.nan
    codes, hot = np.full(len(table), dropped, dtype=float), np.zeros(len(table))
    for code, name in enumerate(feature.columns):
        if name:
            flags = numbers_in(table, name)[table[name].positions]
            codes[flags == 1] = code
            hot += np.where((flags == 0) | (flags == 1), flags, np.inf)
    return codes, {
        "not one level of its one-hot columns": hot > 1,
        _MISSING: np.isnan(codes) & (not feature.missing),
    }
