"""Reads the table that a question is about: whole or, if it is large, a part at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from butfor._core.errors import InputError
from butfor._core.space.condition import Condition
from butfor._core.space.dataset import Dataset, match
from butfor._core.space.schema import Schema
from butfor._core.space.tables import Table, TableSource, read_table
from butfor._core.space.tables.stream import digest, read_parts


@dataclass(frozen=True, eq=False)
class Stream:
    """A large table's rows, matched to a schema as they are read."""

    source: TableSource
    expected: Sequence[str]
    names: Sequence[str]  # of all its columns, which it may not have itself
    schema: Schema
    constraints: Sequence[Condition] = ()
    check: Callable[[Table, Dataset], None] | None = None  # that the model gets each part's cells

    def __iter__(self) -> Iterator[Dataset]:
        for part in read_parts(self.source, self.expected):
            named = replace(part, columns=dict(zip(self.names, part.columns.values(), strict=True)))
            data = meeting(match(named, self.schema, may_be_empty=True), self.constraints)
            if self.check:
                self.check(named, data)
            yield data


def meeting(data: Dataset, constraints: Sequence[Condition]) -> Dataset:
    for constraint in constraints:
        data = data.only(constraint.holds(data.rows), f"{constraint.text} is not true")
    return data


def read_to_infer(source: TableSource, expected: Sequence[str], streamed: bool) -> Table:
    """Return the table or, if it is streamed, enough of it to infer its schema."""
    return digest(read_parts(source, expected)) if streamed else read_table(source, expected)


def column_names(schema: Schema) -> list[str]:
    return [name for f in schema.features for name in (f.columns or (f.name,)) if name]


def read_for(source: TableSource, schema: Schema, expected: Sequence[str], streamed: bool) -> Table:
    """Return the table, or its first part, with the schema's names if it has no header."""
    names = column_names(schema)
    label = [] if schema.decision.label is None else [schema.decision.label]
    table = next(read_parts(source, expected)) if streamed else read_table(source, expected)
    if table.headed or all(name in table.columns for name in names):
        return table
    if len(table.columns) - len(names) not in (0, 1):
        raise InputError(
            f"{table.origin}: has no header, and its {len(table.columns)} columns cannot be "
            f"matched by position to the schema's {len(names)}. Add a header line."
        )
    return table.named([*names, *label][: len(table.columns)])
