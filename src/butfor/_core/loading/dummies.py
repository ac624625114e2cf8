"""Finds the columns of a table that a model reads as dummies, such as sex for sex_Male."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from butfor._core.formats.inputs import level_of, match_level
from butfor._core.space.dataset import numbers_in
from butfor._core.space.infer import distinct_values
from butfor._core.space.schema import Value
from butfor._core.space.tables import Table
from butfor._core.space.tables.spelling import Matcher


@dataclass(frozen=True)
class Parent:
    name: str
    values: tuple[Value, ...]  # the table's, then those that only the model has a column for
    dummies: tuple[str, ...]


def find_parents(table: Table, read: Sequence[str], protected: Collection[str]) -> list[Parent]:
    """Explain the columns that the table lacks, and those that stand in for a protected one.

    Without the second, a model that reads sex_Male would be proved not to use sex.
    """
    present = {name for name in read if table.find(name) is not None}
    taken = {table.find(name) for name in present}
    waiting, parents = list(read), []
    for column in sorted(set(table.columns) - taken, key=lambda name: (-len(name), name)):
        open_to = [name for name in waiting if name not in present or column in protected]
        levels = {name: level for name in open_to if (level := level_of(name, column))}
        if parent := levels and _parent(table, column, levels, present):
            parents.append(parent)
            waiting = [name for name in waiting if name not in parent.dummies]
    return parents


def _parent(
    table: Table, column: str, levels: dict[str, str], present: Collection[str]
) -> Parent | None:
    values = distinct_values(table, column)
    codes = {name: match_level(level, values) for name, level in levels.items()}
    matcher, cells = Matcher(values), table[column]
    own = np.array([matcher.index(cell) for cell in cells.distinct.tolist()], float)[
        cells.positions
    ]
    for name in set(present).intersection(levels):
        flags = numbers_in(table, name)[table[name].positions]
        if not np.array_equal(flags, own == codes[name]):
            del codes[name]
    met = set(codes.values()) - {None}
    # Of a number, age_40 is more likely "40 or over", unless nearly every value has its column.
    worded = any(isinstance(value, str) for value in values)
    if not met or not (worded or len(met) >= len(values) - 1):
        return None
    unmet = [levels[name] for name, code in codes.items() if code is None]
    if "nan" in unmet:
        return None  # a column for missing values, which is not derived
    return Parent(column, (*values, *unmet), tuple(codes))
