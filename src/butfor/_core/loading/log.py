"""The facts of a case, from one row of a log or from all."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from butfor._core.errors import InputError, abridge, suggest
from butfor._core.programs.scalar import Plain
from butfor._core.programs.subject import Subject
from butfor._core.results.case import MISSING, flattened
from butfor._core.runtime.files import read_text
from butfor._core.space.tables.numbers import (
    AmbiguousNumberError,
    DecimalMark,
    is_number,
    to_numbers,
)
from butfor._core.space.tables.spelling import name_key, value_key

MAX_ROWS = 100_000  # that one case asks about

Row = int | Mapping[str, Plain] | None


class Log:
    """Rows of a table, of a JSON list of objects, or of a file with one object on each line."""

    def __init__(self, source: Any, row: Row, origin: str) -> None:
        self._mark: DecimalMark = "."
        self._origin, self._is_text = origin, False
        if not isinstance(source, Path):
            if len(source) > MAX_ROWS:
                raise _too_many(origin, len(source))
            listed = source.to_dict("records") if hasattr(source, "columns") else source
            self._choose([_flat(record, origin) for record in listed], row)
        elif source.suffix.lower() in (".json", ".jsonl", ".ndjson"):
            self._choose(_records(source), row)
        else:
            from butfor._core.space.tables import read_table

            table = read_table(source, list(row) if isinstance(row, Mapping) else ())
            columns, self._mark, self._is_text = table.columns, table.decimal_mark, True
            self._indexes = _find(
                origin, row, len(table), columns,
                lambda name: columns[name].distinct[columns[name].positions].tolist(),
            )  # fmt: skip
            self.rows = [
                flattened({k: c.distinct[c.positions[index]] for k, c in columns.items()})
                for index in self._indexes
            ]

    def _choose(self, records: list[dict[str, Any]], row: Row) -> None:
        names = dict.fromkeys(name for record in records for name in record)
        self._indexes = _find(
            self._origin, row, len(records), names, lambda n: [r.get(n) for r in records]
        )
        self.rows = [records[index] for index in self._indexes]

    def examples(self) -> list[dict[str, Any]]:
        """Return the rows as Python would hold them, for code that states no types."""
        if not self._is_text:
            return self.rows
        return [{name: self._typed(cell) for name, cell in row.items()} for row in self.rows]

    def _typed(self, cell: Any) -> Any:
        if not isinstance(cell, str) or re.match(r"\s*0\d", cell):
            return cell
        if (word := cell.strip().lower()) in ("", "true", "false"):
            return word == "true" if word else MISSING
        if re.fullmatch(r"-?\d+", word):
            return int(word)
        return 0.0 if is_number(cell) else cell

    def facts(self, subject: Subject, given: Mapping[str, object]) -> list[dict[str, Any]]:
        """Return the codes of the cells that are inputs. A log holds times, ids and results too."""
        by_key, coded = {name_key(name): name for name in subject.inputs}, []
        for index, cells in zip(self._indexes, self.rows, strict=True):
            origin, found = f"{self._origin}, row {index + 1}", dict[str, Plain]()
            for column, cell in cells.items():
                name = column if column in subject.inputs else by_key.get(name_key(column))
                if name is None and isinstance(cell, str) and f"{column}[0]" in subject.inputs:
                    found[column] = cell
                elif name is not None and (name == column or name not in cells):
                    is_numeric = subject.inputs[name].type.kind in ("int", "float")
                    found[name] = self._number(cell, name, subject, origin) if is_numeric else cell
            coded.append(subject.coded({k: v for k, v in found.items() if k not in given}, origin))
        return coded

    def _number(self, cell: Any, name: str, subject: Subject, origin: str) -> Any:
        if not isinstance(cell, str) or re.fullmatch(r"\s*-?\d+\s*", cell):
            return cell  # as text, a 64-bit integer keeps its last digits
        whole = subject.inputs[name].type.kind == "int"
        try:
            value = float(to_numbers(np.array([cell], object), self._mark, whole=whole)[0])
        except AmbiguousNumberError:
            raise InputError(
                f"{origin}: {name} is {cell!r}, and the log does not show whether that has a "
                "decimal mark. Give it under [facts]."
            ) from None
        return cell if math.isnan(value) else value


def _too_many(origin: str, count: int) -> InputError:
    return InputError(
        f"{origin}: has {count:,} rows, and at most {MAX_ROWS:,} are asked about at once. Take a "
        'sample, or choose one: row = 1, or row = { id = "A7" }.'
    )


def _flat(record: object, origin: str) -> dict[str, Any]:
    try:
        return flattened(record)
    except ValueError as error:
        raise InputError(f"{origin}: each row {error}.") from None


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


def _find(
    path: str, row: Row, count: int, names: Mapping[str, object], column: Any
) -> Sequence[int]:
    if not count:
        raise InputError(f"{path}: is empty.")
    if row is None:
        if count > MAX_ROWS:
            raise _too_many(path, count)
        return range(count)
    if not isinstance(row, Mapping):
        if not 1 <= row <= count:
            raise InputError(f"{path}: has no row {row}: its rows are 1 to {count:,}.")
        return [row - 1]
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
    return matching
