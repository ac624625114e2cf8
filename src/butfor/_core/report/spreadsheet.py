"""Tables for spreadsheets, in which no cell can be taken for a formula."""

import csv
import io
import unicodedata
from collections.abc import Iterable, Iterator, Mapping

from butfor._core.results.disparity import GroupResult

# The columns that come first. The others follow in the order of the JSON.
_FIRST = (
    "grouping group rows selected approval ratio ratio_interval.low ratio_interval.high flagged "
    "reference left_out small undecided difference p_value shortfall"
)


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run, even after trimming it."""
    if not isinstance(cell, str):
        return cell
    visible = (char for char in cell if not char.isspace() and char.isprintable())
    first = unicodedata.normalize("NFKC", next(visible, ""))
    return f"'{cell}" if first in ("=", "+", "-", "@") or cell[:1] in ("\t", "\r", "\n") else cell


def of_groups(result: GroupResult) -> str:
    return as_csv(group_lines(result))


def group_lines(result: GroupResult) -> list[list[object]]:
    """Return a header and a line for each group, with a column for each field that any has."""
    lines = [
        {"grouping": ", ".join(grouping.features), "group": ", ".join(group.values.values())}
        | dict(_flat(group.model_dump(exclude_none=True)))
        for grouping in result.groupings
        for group in grouping.groups
    ]
    header = list(dict.fromkeys([*_FIRST.split(), *(name for line in lines for name in line)]))
    return [[*header], *([*map(line.get, header)] for line in lines)]


def _flat(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    if isinstance(value, tuple):
        names = ("low", "high") if path.endswith("interval") else range(1, len(value) + 1)
        value = dict(zip(names, value, strict=True))
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flat(item, f"{path}.{key}" if path else key)
    else:
        yield path, value
