"""A schema inferred from a table, for the user to edit."""

from collections.abc import Callable
from typing import cast

from butfor._core.api.frames import Column, Data, takes_frames
from butfor._core.errors import InputError
from butfor._core.loading.favorable import favorable_by_name
from butfor._core.loading.reading import read_to_infer
from butfor._core.runtime.files import StrPath, check_output, validate, write_atomically
from butfor._core.settings import documented
from butfor._core.space.dataset import match
from butfor._core.space.infer import Hints, distinct_values, infer_features
from butfor._core.space.schema import Decision, Schema
from butfor._core.space.tables import TableSource
from butfor._core.space.tables.numbers import has_percents
from butfor._core.space.tables.stream import is_large

_MOST_CLASSES = 50  # a label with more values is a quantity


@documented
@takes_frames
def schema(
    data: Data,
    *,
    label: Column | None = None,
    out: StrPath | None = None,
    note: Callable[[str], object] = lambda _: None,
) -> Schema:
    """Describe each column of a table, and write that to `out` if it is given.

    `label` is the column with the true outcome, which is no feature. `note` is told of anything
    that was assumed, and of the rows that the schema does not cover.
    """
    data = cast(TableSource, data)
    if out is not None:
        check_output(out, [data])
    streamed = is_large(data)
    table = read_to_infer(data, (), streamed)
    label = None if label is None else table.locate(str(label))
    if not (columns := [name for name in table.columns if name != label]):
        raise InputError(f"{table.origin}: has no column but the label.")
    classes = () if label is None else distinct_values(table, label)
    classes = classes if 2 <= len(classes) <= _MOST_CLASSES else ()
    wanted = favorable_by_name(classes, label)
    decision = Decision(
        label=label, classes=classes, favorable=None if wanted is None else classes[wanted]
    )
    features = infer_features(table, columns, Hints())
    described = validate(Schema, {"features": features, "decision": decision}, table.origin)
    for remark in table.notes:
        note(remark)
    for name in (own.name for own in features if not own.values):
        if has_percents(table[name].distinct):
            note(f"In {name!r}, 45% is 0.45. For a model that takes 45, multiply its range by 100.")
    if not table.headed:
        note(f"{table.origin} has no header, so its columns are named by position, from 0.")
    if classes or any(feature.values for feature in features):
        note("Values and classes are sorted. For a bare network, list them as it numbers them.")
    for skipped in () if streamed else match(table, described).skipped:
        note(f"Rows that the schema does not cover: {skipped}.")
    if out is not None:
        write_atomically(out, described.to_toml())
    return described
