"""Rows as a service gets them, and the choice among what it sends back."""

from collections.abc import Sequence

import pandas as pd

from butfor._core.errors import InputError, abridge, suggest
from butfor._core.formats.inputs import Feed
from butfor._core.space.schema import Value
from butfor._core.space.tables.table import plain

Columns = dict[str, list[Value | None]]

_DECISION_NAMES = ("predict", "prediction", "predictions", "label", "output_label", "decision")


def cells_by_column(feed: Feed, table: pd.DataFrame) -> Columns:
    """Return plain values, with None for missing.

    An integer stays one even beside a gap, since MLflow refuses floats where it wants integers.
    """
    columns: Columns = {}
    for fed, (name, column) in zip(feed.columns, table.items(), strict=True):
        feature = feed.schema.features[fed.feature or 0]
        whole = feature.discrete and float not in map(type, feature.values)
        columns[str(name)] = [
            None if cell != cell else int(cell) if whole and isinstance(cell, float) else cell
            for cell in map(plain, column.tolist())
        ]
    return columns


def choose_output(names: Sequence[str], wanted: str | None) -> str:
    """Pick the decision. A guess could pick a constant, in which no change would ever show."""
    if wanted is not None:
        if wanted not in names:
            raise InputError(f"has no output {wanted!r}. {suggest(wanted, names)}")
        return wanted
    likely = names if len(names) == 1 else [name for name in names if name in _DECISION_NAMES]
    if len(likely) != 1:
        raise InputError(
            f"has the outputs {abridge(names)}. Name the decision in BUTFOR_SERVICE_OUTPUT."
        )
    return likely[0]
