"""Checks that a model decides the user's untouched rows as it does those that butfor makes of them.

What it will be sent is compared with the DataFrame itself, or with the file as pandas reads it, for
every distinct cell and for each column's type. Where the two are the same, so are its answers, and
no call is spent. Where they differ, the model is called on both.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.errors import InputError, abridge
from butfor._core.formats.inputs import Feed
from butfor._core.loading.cells import OwnCells, differences, moved, sent, with_columns
from butfor._core.loading.readings import Source
from butfor._core.space.dataset import Dataset
from butfor._core.space.infer import is_blank
from butfor._core.space.schema import Indices, Mask
from butfor._core.space.tables import Table
from butfor._core.space.tables.table import plain


def check_untouched(own_cells: OwnCells, table: Table, data: Dataset) -> None:
    """Refuse a table whose untouched rows the model decides otherwise than butfor's."""
    if not len(data):
        return
    feed, suspects = own_cells.feed(), list[tuple[Source, Any, Mask]]()
    for source in Source.all_of(feed, table, data).values():
        if not _is_news(own_cells, source) or (theirs := _untouched(own_cells, source)) is None:
            continue
        ours = sent(feed, source)
        differing = differences(ours, theirs, as_numbers=source.own.numeric)
        if table.typed and not own_cells.framed.remote and not _same_type(ours.dtype, theirs.dtype):
            differing[:] = True
        if differing.any():
            suspects.append((source, theirs, differing))
    for group in [*([suspect] for suspect in suspects), *[suspects] * (len(suspects) > 1)]:
        if len(group) == len(suspects) or not own_cells.is_slow:
            sources, _, differ = zip(*group, strict=True)
            people = own_cells.people(sources, differ, tries=2)
            for batch in own_cells.batches(len(people)):
                _compare(own_cells, feed, group, people[batch])


def _is_news(own_cells: OwnCells, source: Source) -> bool:
    """Pass over a column in which a streamed table's later part has no new spelling."""
    cells = source.cells.written.distinct.tolist() if source.feature.values else [""]
    spellings = {(source.name, repr(cell)) for cell in cells}
    is_news = not spellings <= own_cells.checked
    own_cells.checked |= spellings
    return is_news


def _untouched(own_cells: OwnCells, source: Source) -> "pd.Series[Any] | None":
    """Return a column's distinct cells as the user has them; None if those must be changed."""
    own, table, firsts = source.own, source.table, source.kinds[0]
    way = own_cells.readings.get(source.name, "untouched")
    cells = source.read(way, firsts)
    if not own.known:
        # Texts that a schema numbers, and numbers that pandas cannot read, are of no use to it.
        worded = str in map(type, source.feature.values)
        local = not table.typed and (table.decimal_mark != "." or cells.dtype.kind == "O")
        return None if own.numeric and (worded or local) else cells
    known, listed = set(map(plain, own.known)), cells.tolist()
    if not table.typed:
        # A file does not say what its texts stand for, but the model does.
        values, texts = (
            known.intersection(source.feature.values),
            source.read("verbatim", firsts).tolist(),
        )
        listed = [
            text if text in values else own.gap if is_blank(table, text) else cell
            for cell, text in zip(listed, texts, strict=True)
        ]
        cells = pd.Series(listed, dtype=object)
        if own.gap is None and None in listed:
            own_cells.note(f"The model knows a gap in {source.name!r} as None, and was sent that.")
        if "?" in {text.strip() for text in texts} - {str(value).strip() for value in known}:
            own_cells.note(f"The model does not know '?' in {source.name!r}, so it is a gap.")
    present = source.kinds[2] * ~pd.isna(cells).to_numpy()
    if 2 * present[[plain(cell) in known for cell in listed]].sum() >= present.sum():
        return cells
    own_cells.note(f"{source.name!r} was sent as the model spells it: {abridge(own.known, 4)}.")
    return None


def _compare(
    own_cells: OwnCells, feed: Feed, suspects: Sequence[tuple[Source, Any, Mask]], people: Indices
) -> None:
    sources = [source for source, _, _ in suspects]
    rows = own_cells.with_variants(sources[0].data.rows[people], but=[s.index for s in sources])
    people = np.resize(people, len(rows))
    columns = {}
    for source, cells, _ in suspects:
        column = cells.take(source.kinds[1][people]).reset_index(drop=True)
        if source.own.dtype == "category" and column.dtype != "category":
            listed = feed.column(source.fed(feed), rows[:1]).categories
            column = column.astype("category").cat.set_categories(listed)
        columns[source.name] = column
    theirs = own_cells.answer(feed, with_columns(feed, rows, columns))
    ours = None if theirs is None else own_cells.answer(feed, feed.table(rows))
    # Where the model fails on the untouched cells, it has no answers of its own to differ from.
    if ours is None or theirs is None or not (wrong := moved(ours, theirs)).any():
        return
    if (again := own_cells.answer(feed, feed.table(rows))) is not None and moved(ours, again).any():
        return  # it contradicts itself, and is reported as noisy
    at, source = int(wrong.argmax()), sources[0]
    column = pd.Series(feed.column(source.fed(feed), rows))
    cell, taken = columns[source.name].tolist()[at], column.tolist()[at]
    if repr(cell) == repr(taken):
        cell, taken = columns[source.name].dtype, column.dtype
    values = f" Its values are {abridge(source.own.known, 10)}." * bool(source.own.known)
    raise InputError(
        f"{source.table.origin}: row {source.data.numbers[people[at]]:,} has {cell!r} in "
        f"column {source.name!r}, which butfor takes for {taken!r}, but {own_cells.name} answers "
        f"otherwise for the two.{values} Correct such cells, or give a schema that lists the "
        "table's own values."
    )


def _same_type(ours: Any, theirs: Any) -> bool:
    """Allow only what a wider schema needs: more categories, and wider numbers than integers."""
    if isinstance(ours, pd.CategoricalDtype) and isinstance(theirs, pd.CategoricalDtype):
        return ours.categories[: len(theirs.categories)].equals(theirs.categories)
    return bool(ours == theirs or (theirs.kind in "iu" and ours in (np.int64, np.float64)))
