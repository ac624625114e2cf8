"""Finds the table in a grid of cells: below its title, with or without a header."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.errors import InputError
from butfor._core.space.schema import Indices
from butfor._core.space.tables.numbers import is_number, to_numbers
from butfor._core.space.tables.spelling import NO_NUMBER, fold, is_gap, name_key
from butfor._core.space.tables.table import Cells, Table

_ROWS_TO_JUDGE = 300
_RULE = re.compile(r"[-=:+ ]{3,}|```\w*")  # lines drawn across a table
_TOTAL = re.compile(r"(grand )?(totals?|sum):?")

Row = list[Any]


def find_table(
    grid: pd.DataFrame, origin: str, expected: Sequence[str], separator: str | None = None
) -> Table:
    """Return the table in `grid`, whose empty cells are "". `expected` are names to look for."""
    columns, lines = _content(grid)
    if not len(lines):
        raise InputError(f"{origin}: is empty.")
    head = [_row(columns, line) for line in lines[:_ROWS_TO_JUDGE]]
    start, header = _find_start(head, expected, origin)
    body, notes = lines[start + (header is not None) :], []
    if header and len(body) > 2 and _is_units(head[start + 1], head[start + 2 :]):
        body = body[1:]
        notes.append(f"{origin}: the row below the header holds no numbers, and was not read.")
    if not len(body):
        raise InputError(f"{origin}: has a header, but no rows.")

    kept = [cells.only(body) for cells in columns]
    used = [i for i, c in enumerate(kept) if (header and header[i] != "") or any(c.distinct != "")]
    if header:
        _check_no_overflow(kept, max(i for i, name in enumerate(header) if name != ""), origin, 0)
    names = [str(header[i]) or f"unnamed {i}" if header else str(n) for n, i in enumerate(used)]
    names, repeated = told_apart(names)
    found = dict(zip(names, (kept[i] for i in used), strict=True))
    table = Table(origin, found, header is not None, separator=separator, notes=tuple(notes))
    return replace(table, places=tuple(used), repeated=repeated)


def continue_table(grid: pd.DataFrame, first: Table, rows_before: int) -> Table:
    """Return further rows of a table, if any, laid out as its first ones were."""
    columns, lines = _content(grid)
    kept = [cells.only(lines) for cells in columns]
    _check_no_overflow(kept, first.places[-1], first.origin, rows_before)
    found = dict(zip(first.columns, (kept[place] for place in first.places), strict=True))
    return replace(first, columns=found, notes=(), known_mark=first.decimal_mark)


def without_total(table: Table, parts: Callable[[], Iterable[Table]] | None = None) -> Table:
    """Drop a last row that is called a total, and whose numbers do total: Sum is a surname too.

    If `table` is only the end of a table, `parts` reads the whole.
    """
    last = dict(zip(table.columns, _row(list(table.columns.values()), -1), strict=True))
    titles = [
        cell
        for name, cell in last.items()
        if _TOTAL.fullmatch(fold(str(cell))) and table[name].counts[table[name].positions[-1]] == 1
    ]
    if not titles or (len(table) == 1 and parts is None):
        return table

    def numbers(cells: Cells) -> Any:
        return to_numbers(cells.distinct, table.decimal_mark or ",")[cells.positions]

    stated = {name: numbers(table[name])[-1] for name, cell in last.items() if is_number(cell)}
    sums = dict.fromkeys(stated, 0.0)
    for part in parts() if parts else [table]:
        sums = {name: total + np.nansum(numbers(part[name])) for name, total in sums.items()}
    # A sum of 0 or 1 is also what a rare flag gives. Some columns may show an average instead.
    totals = any(abs(n) > 1 and np.isclose(sums[name] - n, n, 1e-3) for name, n in stated.items())
    if not totals and _width(list(last.values())) > 1:
        return table
    columns = {name: cells.only(np.arange(len(table) - 1)) for name, cells in table.columns.items()}
    note = f"{table.origin}: the last row, {titles[0]!r}, was not read."
    return replace(table, columns=columns, notes=(*table.notes, note))


def _content(grid: pd.DataFrame) -> tuple[list[Cells], Indices]:
    """Return the grid's columns, and the lines that hold anything."""
    columns = [Cells.of(grid[position]).stripped() for position in grid.columns]
    filled = np.zeros(len(grid), dtype=bool)
    for cells in columns:
        if not filled.all():
            filled |= np.array(list(map(_has_content, cells.distinct)), bool)[cells.positions]
    return columns, np.flatnonzero(filled)


def _row(columns: list[Cells], line: int) -> Row:
    return [cells.distinct[cells.positions[line]] for cells in columns]


def told_apart(names: Sequence[str]) -> tuple[list[str], tuple[str, ...]]:
    """Add its place to each name that repeats, and return those names too."""
    repeated = {name: None for name, times in Counter(names).items() if times > 1}
    apart = [f"{n} (column {at})" if n in repeated else n for at, n in enumerate(names, 1)]
    return apart, tuple(repeated)


def _has_content(cell: object) -> bool:
    return cell != "" and not (isinstance(cell, str) and _RULE.fullmatch(cell))


def _width(row: Row) -> int:
    return sum(cell != "" for cell in row)


def _find_start(head: list[Row], expected: Sequence[str], origin: str) -> tuple[int, Row | None]:
    """Return where the table starts, and its header if that row is one."""
    wanted = {name_key(name) for name in expected if not is_number(name)}
    matches = [len(wanted & {name_key(str(cell)) for cell in row}) for row in head[:50]]
    usual = int(np.median([_width(row) for row in head]))
    best = int(np.argmax(matches))
    if matches[best] > len(wanted) / 2 and _width(head[best]) >= usual * 0.75:
        return best, head[best]
    # A title, or a line such as "Exported: today", is much narrower than the table.
    start = next(i for i, row in enumerate(head) if _width(row) > usual / 2 or usual < 2)
    for candidate in range(start, min(start + 4, len(head))):
        if _width(head[candidate]) >= usual and _is_header(head[candidate], head[candidate + 1 :]):
            return candidate, head[candidate]
    if _is_header(head[start], head[start + 1 :]):
        return start, head[start]
    if len(head) == start + 1 and not any(map(is_number, head[start])):
        raise InputError(f"{origin}: has a header, but no rows.")
    return start, None


def _holds_numbers(column: Sequence[Any]) -> bool:
    cells = [cell for cell in column[:50] if not is_gap(cell, NO_NUMBER)]
    return sum(map(is_number, cells)) > 0.6 * len(cells)


def _is_header(row: Row, below: list[Row]) -> bool:
    """Weigh each cell against its column. In doubt a row is data, which loses nobody."""
    cells = [str(cell) for cell in row if cell != ""]
    if len(cells) > 3 and cells == [str(position) for position in range(len(cells))]:
        return True  # as pandas writes a frame that has no names
    as_header = as_data = unseen = 0
    for cell, column in zip(row, zip(*below, strict=True), strict=False):
        if is_gap(cell, NO_NUMBER):
            continue
        if is_number(cell) or cell in column:
            as_data += 1
        elif _holds_numbers(column):
            as_header += 1
        else:
            unseen += len(set(column)) < len(column)
    return as_header > as_data or (as_data == 0 and unseen > 0)


def _is_units(row: Row, below: list[Row]) -> bool:
    if set(row) <= {"", "-"}:
        return True  # no column has a unit
    pairs = list(zip(row, zip(*below, strict=True), strict=True))
    over_numbers = [cell for cell, column in pairs if _holds_numbers(column)]
    return (
        any(not is_gap(cell, NO_NUMBER) for cell in over_numbers)
        and not any(map(is_number, over_numbers))
        and not any(cell != "" and cell in column for cell, column in pairs)
    )


def _check_no_overflow(columns: list[Cells], last: int, origin: str, rows_before: int) -> None:
    """Refuse cells past the table's last column: a stray separator has then shifted that row."""
    for cells in columns[last + 1 :]:
        if len(rows := np.flatnonzero((cells.distinct != "")[cells.positions])):
            raise InputError(
                f"{origin}: row {rows_before + rows[0] + 1} has more cells than the header has "
                "names. Put quotes around any cell that holds the separator."
            )
