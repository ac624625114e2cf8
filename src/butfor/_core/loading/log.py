"""The facts of a case, from one row of a log."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from butfor._core.errors import InputError, abridge, suggest
from butfor._core.programs.scalar import Plain
from butfor._core.programs.subject import Subject
from butfor._core.results.case import flattened
from butfor._core.runtime.files import read_text
from butfor._core.space.tables.numbers import AmbiguousNumberError, DecimalMark, to_numbers
from butfor._core.space.tables.spelling import name_key, value_key

Row = int | Mapping[str, Plain] | None


class Logged:
    """One row of a log: a table, a JSON object or list of them, or one object on each line."""

    def __init__(self, path: Path, row: Row) -> None:
        self._mark: DecimalMark = "."
        if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
            records = _records(path)
            names = dict.fromkeys(name for record in records for name in record)
            index = _find(path, row, len(records), names, lambda n: [r.get(n) for r in records])
            self.cells = records[index]
        else:
            from butfor._core.space.tables import read_table

            table = read_table(path, list(row) if isinstance(row, Mapping) else ())
            columns, self._mark = table.columns, table.decimal_mark
            index = _find(
                path, row, len(table), columns,
                lambda name: columns[name].distinct[columns[name].positions].tolist(),
            )  # fmt: skip
            self.cells = flattened({k: c.distinct[c.positions[index]] for k, c in columns.items()})
        self.origin = f"{path}, row {index + 1}"

    def facts(self, subject: Subject) -> dict[str, Plain]:
        """Return the cells that are inputs. A log holds other things too: times, ids, results."""
        by_key = {name_key(name): name for name in subject.inputs}
        found: dict[str, Plain] = {}
        for column, cell in self.cells.items():
            name = column if column in subject.inputs else by_key.get(name_key(column))
            if name is None and isinstance(cell, str) and f"{column}[0]" in subject.inputs:
                found[column] = cell
            elif name is not None and (name == column or name not in self.cells):
                is_number = subject.inputs[name].type.kind in ("int", "float")
                found[name] = self._number(cell, name, subject) if is_number else cell
        return found

    def _number(self, cell: Any, name: str, subject: Subject) -> Any:
        if not isinstance(cell, str) or re.fullmatch(r"\s*-?\d+\s*", cell):
            return cell  # as text, a 64-bit integer keeps its last digits
        whole = subject.inputs[name].type.kind == "int"
        try:
            value = float(to_numbers(np.array([cell], object), self._mark, whole=whole)[0])
        except AmbiguousNumberError:
            raise InputError(
                f"{self.origin}: {name} is {cell!r}, and the log does not show whether that has a "
                "decimal mark. Give it under [facts]."
            ) from None
        return cell if math.isnan(value) else value


def _records(path: Path) -> list[dict[str, Any]]:
    text, decoder, at = read_text(path).rstrip("\x1a"), json.JSONDecoder(), 0
    found: list[Any] = []
    try:
        while start := re.compile(r"\S").search(text, at):
            value, at = decoder.raw_decode(text, start.start())
            found += value if isinstance(value, list) else [value]
        return [flattened(record) for record in found]
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: is not valid JSON: {error.msg}.") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path}: each record must be an object of names and values.") from None


def _find(path: Path, row: Row, count: int, names: Mapping[str, object], column: Any) -> int:
    if not count:
        raise InputError(f"{path}: is empty.")
    if row is None and count != 1:
        raise InputError(
            f'{path}: has {count:,} rows. Choose one: row = 1, or row = {{ id = "A7" }}.'
        )
    if not isinstance(row, Mapping):
        if not 1 <= (1 if row is None else row) <= count:
            raise InputError(f"{path}: has no row {row}: its rows are 1 to {count:,}.")
        return (row or 1) - 1
    matching = list(range(count))
    for key, wanted in row.items():
        name = (
            key if key in names else next((n for n in names if name_key(n) == name_key(key)), None)
        )
        if name is None:
            raise InputError(f"{path}: has no column {key!r}. {suggest(key, names)}")
        cells = column(name)
        exact = [index for index in matching if str(cells[index]).strip() == str(wanted)]
        matching = exact or [i for i in matching if value_key(cells[i]) == value_key(wanted)]
    if len(matching) != 1:
        listed = f" ({abridge([index + 1 for index in matching], 5)})" if matching else ""
        raise InputError(f"{path}: {len(matching):,} rows{listed} match {dict(row)}; one must.")
    return matching[0]
