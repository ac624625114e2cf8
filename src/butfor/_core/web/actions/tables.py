"""The actions that need only a table: list its columns, and audit it as a log."""

import re
from collections.abc import Sequence
from pathlib import Path

import butfor
from butfor._core.loading.reading import read_to_infer
from butfor._core.runtime.files import decode
from butfor._core.space.infer import distinct_values
from butfor._core.space.tables.stream import is_large
from butfor._core.web.actions.context import ActionContext, Arguments
from butfor._core.web.forms import Record

_MOST_VALUES = 100


class Table(Arguments):
    data: str


def text_columns(context: ActionContext, given: Table) -> list[Record]:
    """A header cannot be told from a short text, so plain names in the first line count as one."""
    with Path(context.file(given.data)).open("rb") as file:
        names = [name.strip(' "\r\n') for name in re.split("[,;\t]", decode(file.readline(4096)))]
    is_header = all(re.fullmatch(r"[\w -]{1,40}", name) for name in names)
    return columns(context, given, names if is_header else ())


def columns(context: ActionContext, given: Table, expected: Sequence[str] = ()) -> list[Record]:
    """Describe each column. Its values are listed as texts, if they are few."""
    table = read_to_infer(context.file(given.data), expected, streamed := is_large(given.data))
    described = []
    for name in table.columns:
        values = () if name in table.nested else distinct_values(table, name)
        numeric = bool(values) and all(type(value) in (int, float) for value in values)
        # A large table's digest has every word, but only the telling numbers.
        listed = len(values) <= _MOST_VALUES and not (streamed and numeric and len(values) > 2)
        described.append(
            {"name": name, "numeric": numeric, "values": list(map(str, values)) if listed else []}
        )
    return described


def disparity(context: ActionContext, given: Record) -> Record:
    del given["measure"]
    if estimated := given.pop("estimated", None):
        given["protected"] = [*given.get("protected", ()), f"race={'+'.join(estimated)}"]
    if unknown := given.get("unknown"):
        given["unknown"] = [f"{name}={value}" for name, own in unknown.items() for value in own]
    for name in ("favorable", "favorable_label"):
        if isinstance(ticked := given.get(name), dict):
            given[name] = [value for own in ticked.values() for value in own]
    result = butfor.disparity(**given, progress=context.progress)
    table = context.write("groups.csv", result.to_csv().encode("utf-8-sig"))
    return context.publish(result, {table: "Figures as a spreadsheet"})
