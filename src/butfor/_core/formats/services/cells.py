"""Rows as a service gets them, and the choice among what it sends back."""

from collections.abc import Sequence

import numpy as np

from butfor._core.errors import InputError, abridge, suggest
from butfor._core.graph.graph import Tensor
from butfor._core.space.schema import Rows, Schema, Value

_DECISION_NAMES = ("predict", "prediction", "predictions", "label", "output_label", "decision")


def cells_by_column(schema: Schema, rows: Rows) -> dict[str, list[Value | None]]:
    """Return plain values, with None for missing.

    An integer stays one even beside a gap, since MLflow refuses floats where it wants integers.
    """
    columns = {}
    for column in schema.columns:
        codes, whole = rows[:, column.feature], schema.features[column.feature].discrete
        gaps = np.isnan(codes)
        cells: Tensor = np.where(gaps, 0, codes).astype(np.int64 if whole else np.float64)
        cells = np.array(column.values, object)[cells] if column.values else cells.astype(object)
        cells[gaps] = None
        columns[column.name] = cells.tolist()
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
