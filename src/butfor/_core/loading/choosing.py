"""Asks a model in which of the likely ways it expects a column of the table to be read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.errors import abridge
from butfor._core.formats.forms import Form
from butfor._core.formats.inputs import Feed
from butfor._core.graph.graph import Tensor
from butfor._core.loading.cells import OwnCells, differences, moved, sent, with_columns
from butfor._core.loading.readings import Reading, Source
from butfor._core.space.dataset import Dataset, match
from butfor._core.space.schema import Feature, Rows
from butfor._core.space.tables import Table

_MADE_UP = "zq9x"  # a text that no model knows
# Of readings that the model knows equally well, the one nearest to the file's own text is taken.
_PREFERRED: list[Reading] = [
    "written", "text", "untouched", "stripped", "schema", "verbatim", "nones", "numbers", "truths",
]  # fmt: skip
# Batches go on until the readings have differed, and enough people show which is known.
_ENOUGH_PAID_PEOPLE, _ENOUGH_PEOPLE = 64, 1_024


def choose_readings(own_cells: OwnCells, table: Table, data: Dataset) -> Dataset:
    """Choose each column's reading. An inferred schema takes on the spelling that is sent."""
    sources = Source.all_of(own_cells.feed(), table, data) if len(data) else {}
    options = {name: _options(own_cells, source) for name, source in sources.items()}
    for name, forms in options.items():
        own_cells.readings[name], own_cells.forms[name] = next(iter(forms.items()))
    doubtful = {name: forms for name, forms in options.items() if len({*forms.values()}) > 1}
    # One column's effect may show only once another is read rightly, so all change at first.
    if len(doubtful) > 1 and not _choose(own_cells, sources, doubtful):
        doubtful = {}
    assumed = []
    for name, forms in doubtful.items():
        # A slow model keeps the reading that it knew best for all columns at once.
        if (
            len(doubtful) > 1
            and own_cells.is_slow
            and sources[name].index not in own_cells.protected
        ):
            assumed.append(name)
        elif _choose(own_cells, sources, {name: forms}):
            shown = abridge(sent(own_cells.feed(), sources[name]).tolist(), 5)
            own_cells.note(f"Of the ways to read {name!r}, the model knows best {shown}.")
        else:
            continue
        if own_cells.inferred and not table.typed:
            data = _respell(own_cells, sources[name])
            sources = Source.all_of(own_cells.feed(), table, data)
    if assumed:
        own_cells.note(
            f"The model is slow, so the way to read {abridge(assumed)} was tried for all of them "
            "at once. If it expects them in different ways, give a schema with its own values."
        )
    return data


def _respell(own_cells: OwnCells, source: Source) -> Dataset:
    """List the texts that are sent in the schema, so that a witness replays as it is shown."""
    form, features = own_cells.forms[source.name], list(own_cells.schema.features)
    cells = [*(form.cells[code] for code in sorted(form.cells)), *form.gaps] if form else []
    texts = tuple(cell for cell in cells if isinstance(cell, str))
    gaps = sum(map(pd.isna, cells))
    coded = source.feature.values or all(text.strip().isdigit() for text in texts if text)
    if not (texts and coded and len(set(texts)) + gaps == len(cells)):
        return source.data
    features[source.index] = feature = Feature(
        name=source.feature.name, type="category", values=texts, missing=bool(gaps)
    )
    schema = own_cells.schema.model_copy(update={"features": tuple(features)})
    if len(data := match(source.table, schema, may_be_empty=True)) != len(source.data):
        return source.data
    own_cells.schema, source = schema, replace(source, feature=feature, data=data)
    own_cells.forms[source.name] = source.form(own_cells.readings[source.name])
    return data


def _options(own_cells: OwnCells, source: Source) -> dict[Reading, Form | None]:
    """Return each reading's form. Those that would send the same cells share one form."""
    forms = {way: source.form(way) for way in source.readings(own_cells.framed.remote)}
    # 1 is not 1.0 to a function that makes a text of it, unless a schema says which it is.
    typed = own_cells.inferred and not own_cells.framed.remote
    kept: dict[Reading, Any] = {}
    aliases: dict[Reading, Form | None] = {}
    for way, form in forms.items() if len(forms) > 1 else ():
        column = sent(own_cells.feed({source.name: form}), source)
        for earlier, other in kept.items():
            retyped = typed and column.dtype.kind != other.dtype.kind
            if not (retyped or differences(column, other).any()):
                aliases[way] = forms[earlier]
        if way not in aliases:
            kept[way] = column
    # The spelling of a schema that the user gave stands, unless the model shows otherwise.
    stated = not (own_cells.inferred or source.table.typed)
    order = sorted(kept or forms, key=lambda way: stated and way != "schema")
    return {way: forms[way] for way in order} | aliases


def _choose(
    own_cells: OwnCells,
    sources: Mapping[str, Source],
    options: Mapping[str, Mapping[Reading, Form | None]],
) -> bool:
    """Take the reading that the model knows best, and tell whether it matters to the model.

    A model knows a cell if it answers otherwise for it than for a made-up text.
    """
    now = {name: own_cells.readings[name] for name in options}
    wholes = (
        {name: way if way in options[name] else next(iter(options[name])) for name in now}
        for way in _PREFERRED
    )
    by_forms: dict[tuple[Form | None, ...], dict[str, Reading]] = {}
    for whole in (now, *wholes):
        by_forms.setdefault(tuple(options[name][way] for name, way in whole.items()), whole)
    ways = list(by_forms.values())
    feeds = [own_cells.feed(dict(zip(now, forms, strict=True))) for forms in by_forms]
    chosen = [sources[name] for name in now]
    differing = []
    for source in chosen:
        column, *rivals = (sent(feed, source) for feed in feeds)
        differs = np.any([differences(column, rival) for rival in rivals], axis=0)
        differing.append(differs if differs.any() else ~differs)  # if only the type differs
    people = own_cells.people(chosen, differing, tries=len(feeds))
    tried = _try(own_cells, feeds, chosen[0].data.rows[people])
    # If all fail, the model's error is reported when it is asked in earnest.
    rows, answers = tried or (np.empty(0), {0: np.empty((0, 1))})
    matters = _disagree(answers)
    best = _best_known(own_cells, feeds, chosen, rows, answers, ways) if matters else min(answers)
    for name, way in ways[best].items():
        own_cells.readings[name], own_cells.forms[name] = way, options[name][way]
    return matters or (tried is not None and len(answers) < len(feeds))


def _try(
    own_cells: OwnCells, feeds: Sequence[Feed], people: Rows
) -> tuple[Rows, dict[int, Tensor]] | None:
    """Return the rows sent, and the answers for each feed that the model takes, if there is one."""
    enough = _ENOUGH_PAID_PEOPLE if own_cells.framed.remote else _ENOUGH_PEOPLE
    found: tuple[Rows, dict[int, Tensor]] | None = None
    for batch in own_cells.batches(len(people)):
        rows = own_cells.with_variants(people[batch])
        working = found[1] if found else range(len(feeds))
        tried = {at: own_cells.answer(feeds[at], feeds[at].table(rows)) for at in working}
        answers = {at: answer for at, answer in tried.items() if answer is not None}
        if not answers:
            break
        if found:
            rows = np.concatenate([found[0], rows])
            answers = {at: np.concatenate([found[1][at], new]) for at, new in answers.items()}
        found = rows, answers
        if len(answers) == 1 or (batch.stop >= enough and _disagree(answers)):
            break
    return found


def _disagree(answers: Mapping[int, Tensor]) -> bool:
    first, *others = answers.values()
    return any(moved(first, other).any() for other in others)


def _best_known(
    own_cells: OwnCells,
    feeds: Sequence[Feed],
    sources: Sequence[Source],
    rows: Rows,
    answers: Mapping[int, Tensor],
    ways: Sequence[Mapping[str, Reading]],
) -> int:
    made_up = {source.name: pd.Series([_MADE_UP] * len(rows)) for source in sources}
    feed = feeds[min(answers)]
    unknown = own_cells.answer(feed, with_columns(feed, rows, made_up))

    def rank(at: int) -> tuple[int, int]:
        known = rows[moved(answers[at], unknown)] if unknown is not None else rows
        values = 0
        for source in sources:
            codes = np.unique(known[:, source.index])
            # Every imputer knows NaN, which does not show that "?" was ever read as one.
            guessed = own_cells.inferred and ways[at][source.name] == "schema"
            values += len(codes) - int(guessed and np.isnan(codes).any())
        return -values, sum(map(_PREFERRED.index, ways[at].values()))

    return min(answers, key=rank)
