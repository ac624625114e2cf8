"""A few rows of a large table that show the whole range of each column."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from butfor._core.space.schema import Indices
from butfor._core.space.tables.numbers import to_numbers
from butfor._core.space.tables.table import Cells, Table

_ORDINARY_ROWS = 20_000  # from the first part, which set apart what is usual from slips
_FEW_NUMBERS = 100
_MOST_TEXTS = 100_001  # just past what a category may have


def digest(parts: Iterable[Table]) -> Table:
    """Return a table from which the same schema is inferred as from all the parts."""
    seen: dict[str, set[object]] = {}
    frames, first = [], None
    for part in parts:
        chosen = [np.arange(0 if first else min(len(part), _ORDINARY_ROWS))]
        first = first or part
        for name, cells in part.columns.items():
            telling = _telling(cells, seen.setdefault(name, set()), part)
            first_rows = (
                np.unique(cells.positions, return_index=True)[1] if len(telling) else telling
            )
            chosen.append(first_rows[telling])
        rows = np.unique(np.concatenate(chosen))
        columns = {name: c.distinct[c.positions[rows]] for name, c in part.columns.items()}
        frames.append(
            {name: pd.Series(cells, dtype=cells.dtype) for name, cells in columns.items()}
        )
    assert first is not None
    joined = {name: Cells.of(pd.concat([f[name] for f in frames])) for name in first.columns}
    return replace(first, columns=joined)


def _telling(cells: Cells, seen: set[object], part: Table) -> Indices:
    """Choose among a column's distinct values: each new text, and the extremes of its numbers."""
    numbers = to_numbers(cells.distinct, part.decimal_mark or ".")
    finite = np.flatnonzero(np.isfinite(numbers))
    listed = (
        np.arange(len(numbers))
        if len(finite) <= _FEW_NUMBERS
        else np.flatnonzero(~np.isfinite(numbers))
    )
    if part.typed and cells.distinct.dtype == object:
        listed = np.arange(len(numbers))  # texts that look like numbers are texts here
    keys = map(str, cells.distinct[listed].tolist())
    new = {key: place for key, place in zip(keys, listed, strict=True) if key not in seen}
    kept = list(new.items())[: max(0, _MOST_TEXTS - len(seen))]
    seen.update(key for key, _ in kept)
    places = [place for _, place in kept]
    if len(finite) > _FEW_NUMBERS:
        known = numbers[finite]
        places += [finite[known.argmin()], finite[known.argmax()], finite[(known % 1).argmax()]]
    return np.array(places, dtype=np.intp)
