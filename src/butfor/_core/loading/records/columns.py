"""Reads one column of a record, a part of the table at a time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from butfor._core.errors import InputError, abridge, option
from butfor._core.groups.tally import NONE, Codes
from butfor._core.space.dataset import numbers_in
from butfor._core.space.schema import Floats, Mask
from butfor._core.space.tables import Table, TableSource, read_table
from butfor._core.space.tables.spelling import (
    NO_NUMBER,
    NO_VALUE,
    fold,
    is_gap,
    name_key,
    value_key,
)
from butfor._core.space.tables.stream import is_large, read_parts
from butfor._core.space.tables.table import Cells

# "None" can be an answer, and NA stands for Native American too. Left in, each is a group in sight.
NO_GROUP = NO_VALUE - {"none", "na"}
NO_OUTCOME = NO_NUMBER - {"none", "unknown"}
_WORDS = {"yes": 1.0, "no": 0.0}
_LETTERS = {"y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}
_PART_SCALE = 0.25  # counting is quick, so small parts cost no time, and leave room for scores
_LARGEST_WEIGHT = 1e12
_LARGEST_SCORE = 1e100  # whose square can still be summed
_ROUNDING_OF_A_PROBABILITY = 0.005  # as if written with two decimals


def group_key(value: object) -> str | float:
    """Return what all spellings of a group share: Male and MALE; Yes, TRUE and 1."""
    key = value_key(value)
    return _WORDS.get(key, key) if isinstance(key, str) else key


def outcome_key(value: object) -> str | float:
    key = group_key(value)
    return _LETTERS.get(key, key) if isinstance(key, str) else key


def parts_of(source: TableSource, read: Sequence[str]) -> Callable[[], Iterator[Table]]:
    """Return a function that reads a table anew each time. One that is not large is read once."""
    if isinstance(source, pd.DataFrame):
        wanted = np.isin([name_key(str(name)) for name in source.columns], [*map(name_key, read)])
        if wanted.sum() >= len({*map(name_key, read)}):  # else the message must list them all
            source = source.loc[:, wanted]
    if is_large(source):
        return lambda: read_parts(source, read, _PART_SCALE)
    table = read_table(source, read)
    return lambda: iter([table])


@dataclass(eq=False)
class Codebook:
    """The values that a column has shown so far, each under the spelling that most rows have."""

    key: Callable[[object], str | float]
    gaps: frozenset[str]
    most: int
    too_many: str  # the advice, past that many values
    places: dict[str | float, int] = field(default_factory=dict)
    _spellings: list[Counter[str]] = field(default_factory=list)
    _met: dict[tuple[type, object], tuple[int, str]] = field(default_factory=dict)

    def codes(self, table: Table, column: str, votes: bool = True) -> Codes:
        """Return each row's place among the values, or NONE for an empty cell.

        Without `votes`, the column has no say in the spelling of a value that another has.
        """
        cells, found = table[column], []
        for cell, count in zip(cells.distinct.tolist(), cells.counts.tolist(), strict=True):
            if (known := (type(cell), cell)) not in self._met:
                self._met[known] = self._enter(cell)
            place, spelling = self._met[known]
            if len(self.places) > self.most:
                raise InputError(
                    f"{table.origin}: column {column!r} has over {self.most:,} different values. "
                    f"{self.too_many}"
                )
            if place != NONE:
                self._spellings[place][spelling] += count * votes
            found.append(place)
        return np.array(found, np.int32)[cells.positions]

    def _enter(self, cell: object) -> tuple[int, str]:
        if is_gap(cell, self.gaps):
            return NONE, ""
        if (place := self.places.setdefault(self.key(cell), len(self.places))) == len(
            self._spellings
        ):
            self._spellings.append(Counter())
        whole = isinstance(cell, float) and cell.is_integer()  # as pandas reads 1 beside a gap
        return place, f"{cell:.0f}" if whole else " ".join(str(cell).split())

    @property
    def names(self) -> list[str]:
        return [min(seen, key=lambda name: (-seen[name], name)) for seen in self._spellings]

    def find(self, value: object) -> int | None:
        return self.places.get(self.key(value))


def strata() -> Codebook:
    advice = f"Cut it into bands with {option('bands')}, or choose another."
    return Codebook(group_key, NO_GROUP, 200_000, advice)


def outcomes(advice: str) -> Codebook:
    return Codebook(outcome_key, NO_OUTCOME, 100, advice)


def refuse(table: Table, column: str, at_fault: Mask, cause: str) -> None:
    """Name the first row at fault, if there is one."""
    if at_fault.any():
        row, cells = int(at_fault.argmax()), table[column]
        cell = cells.distinct[cells.positions[row]]
        shown = "empty" if is_gap(cell, frozenset([""])) else repr(str(cell))
        raise InputError(
            f"{table.origin}: row {table.rows_before + row + 1:,}: {column} is {shown}, {cause}."
        )


def numbers(table: Table, column: str) -> Floats:
    """Return each row's number, or NaN for an empty cell. Anything else is refused."""
    cells = table[column]
    if cells.distinct.dtype == object and any(str(c).endswith("%") for c in cells.distinct[:20]):
        cells = _without_percent(table, column)
        table = replace(table, columns={column: cells})
    values = numbers_in(table, column, units=True)
    wrong = ~(np.abs(values) < _LARGEST_SCORE)
    wrong[wrong] = [not is_gap(cell, NO_NUMBER) for cell in cells.distinct[wrong].tolist()]
    refuse(table, column, wrong[cells.positions], "which is not a finite number")
    return values[cells.positions]


def _without_percent(table: Table, column: str) -> Cells:
    cells = table[column]
    bare = np.array([not (is_gap(c, NO_NUMBER) or str(c).endswith("%")) for c in cells.distinct])
    refuse(table, column, bare[cells.positions], "without the % that other rows have")
    texts = [fold(cell).rstrip("% ") if isinstance(cell, str) else cell for cell in cells.distinct]
    return Cells(np.array(texts, object), cells.positions)


def weights(table: Table, column: str) -> Floats:
    found = numbers(table, column)
    refuse(table, column, np.isnan(found), "but every row needs a weight")
    refuse(table, column, found < 0, "but a weight cannot be negative")
    refuse(table, column, found > _LARGEST_WEIGHT, f"past a weight's limit, {_LARGEST_WEIGHT:g}")
    return found


def probabilities(table: Table, columns: Sequence[str]) -> Floats:
    """Return a column for each group. A row whose cells are all empty is NaN: an unknown group."""
    found = np.column_stack([numbers(table, column) for column in columns])
    empty = np.isnan(found)
    for column, own, gap in zip(columns, found.T, empty.T, strict=True):
        refuse(table, column, gap & ~empty.all(axis=1), "but the row's other probabilities are not")
        refuse(table, column, own < 0, "but a probability cannot be negative")
    sums = found.sum(axis=1)
    if (off := np.abs(sums - 1) > _ROUNDING_OF_A_PROBABILITY * len(columns) + 1e-9).any():
        row = int(off.argmax())
        advice = "Name a column for every group"
        advice = "Divide percentages by 100" if abs(sums[row] - 100) < 2 else advice
        advice = "Leave them empty where the group is unknown" if not sums[row] else advice
        raise InputError(
            f"{table.origin}: row {table.rows_before + row + 1:,}: the probabilities "
            f"{abridge(columns)} sum to {sums[row]:.4g}, and must sum to 1. {advice}."
        )
    return found
