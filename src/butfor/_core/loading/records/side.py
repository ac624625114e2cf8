"""The columns of an audit's table that only the groups' figures read, and not the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from butfor._core.groups.options import GroupOptions
from butfor._core.groups.tally import NONE, Codes
from butfor._core.loading.records import columns
from butfor._core.space.groups import Partition
from butfor._core.space.schema import Floats, Schema
from butfor._core.space.tables import Table, TableSource
from butfor._core.space.tables.spelling import name_key
from butfor._core.space.tables.stream import read_parts


@dataclass(frozen=True, eq=False)
class SideColumns:
    """Each array has an item for every row of the table, whether or not that fits the schema."""

    weights: Floats | None = None
    strata: Codes | None = None
    before: Codes | None = None  # places in `earlier`
    earlier: Sequence[str] = ()  # the decisions of an earlier version
    sampled: bool = False  # the weights have fractions
    names: Mapping[str, str] = field(default_factory=dict)  # of the columns, by their argument


def read_side(
    source: TableSource,
    table: Table,
    streamed: bool,
    expected: Sequence[str],
    schema: Schema,
    options: GroupOptions,
) -> SideColumns:
    """Read them from the table or, if that is only a digest of the source, in one more pass."""
    asked = options.model_dump(include={"weight", "within", "previous"}, exclude_none=True)
    if not asked:
        return SideColumns()
    strata, earlier = columns.strata(), columns.outcomes("It must hold decisions.")
    bands = {name_key(f.name): Partition.of(f, np.empty(0)) for f in schema.features if f.bands}
    parts: dict[str, list[Codes]] = {role: [] for role in asked}
    for read in read_parts(source, expected) if streamed else [table]:
        named = dict(
            zip(table.columns, read.columns.values(), strict=True)
        )  # it may have no header
        part = replace(read, columns=named)
        for role, name in asked.items():
            if role == "weight":
                found: Codes = columns.weights(part, name)
            elif role == "within" and (cuts := bands.get(name_key(name))):
                values = columns.numbers(part, name)
                found = np.where(np.isnan(values), NONE, cuts.group(values)).astype(np.int32)
            else:
                found = (strata if role == "within" else earlier).codes(part, name)
            parts[role].append(found)
    whole = {role: np.concatenate(parts.pop(role)) for role in asked}
    return SideColumns(
        weights=whole.get("weight"),
        strata=whole.get("within"),
        before=whole.get("previous"),
        earlier=earlier.names,
        sampled="weight" in whole and bool((whole["weight"] % 1).any()),
        names=asked,
    )
