"""The inputs that the user declares for a model that does not name its own."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from butfor._core.errors import InputError, abridge, option, suggest
from butfor._core.formats.opened import Opened
from butfor._core.space.schema import Schema, Value
from butfor._core.space.tables.spelling import name_key


def declared_inputs(
    opened: Opened, inputs: str | Sequence[str] | None, has_schema: bool
) -> tuple[str, ...]:
    """Return the names to give the model's columns: none if it has its own, or needs none."""
    if inputs is None:
        if has_schema or opened.ask_for_inputs is None:
            return ()
        if stated := opened.ask_for_inputs():
            return tuple(stated)
        raise InputError(
            f"{opened.name}: does not say which columns it reads, and is sent no others. Name "
            f"them with {option('inputs')}, or list them in a schema."
        )
    listed = inputs.split(",") if isinstance(inputs, str) else inputs
    names = tuple(str(name).strip() for name in listed)
    keys = set(map(name_key, names))
    if len(keys - {""}) < max(1, len(names)):
        raise InputError(f"inputs must name each column once, not {abridge(names) or 'none'}.")
    if opened.columns is not None:
        if not {name_key(name) for name in opened.columns if name not in opened.ignored} <= keys:
            raise InputError(
                f"{opened.name}: names its own inputs, {abridge(opened.columns)}. "
                f"Leave out {option('inputs')}."
            )
        return ()
    if opened.width not in (None, len(names)):
        raise InputError(f"{opened.name}: takes {opened.width} inputs, but {len(names)} are named.")
    return names


def as_if_named(opened: Opened, names: Sequence[str]) -> Opened:
    """Describe a model that goes by position as one that calls its columns by these names."""

    def renamed(places: Collection[str]) -> frozenset[str]:
        return frozenset(names[int(place)] for place in places)

    def settle(values_in: Callable[[str], Sequence[Value] | None]) -> Opened:
        assert opened.settle
        return as_if_named(opened.settle(lambda place: values_in(names[int(place)])), names)

    gaps = opened.takes_missing
    return replace(
        opened,
        columns=tuple(names),
        width=None,
        categories={names[int(place)]: known for place, known in opened.categories.items()},
        takes_missing=gaps if isinstance(gaps, bool) else renamed(gaps),
        numeric=renamed(opened.numeric),
        coded=renamed(opened.coded),
        takes_unknown=renamed(opened.takes_unknown),
        unknown_gaps=renamed(opened.unknown_gaps),
        met_nan=renamed(opened.met_nan),
        settle=settle if opened.settle else None,
    )


def narrowed(schema: Schema, names: Sequence[str]) -> Schema:
    """Return a schema whose inputs are these columns, in this order."""
    owners = {name_key(column.name): column.feature for column in schema.columns}
    for name in names:
        if name_key(name) not in owners:
            known = (column.name for column in schema.columns)
            raise InputError(f"The input {name!r} is not a feature. {suggest(name, known)}")
    read = dict.fromkeys(owners[name_key(name)] for name in names)
    rest = [f for index, f in enumerate(schema.features) if index not in read]
    features = (
        *(schema.features[index] for index in read),
        *(feature.model_copy(update={"input": False}) for feature in rest),
    )
    result = schema.model_copy(update={"features": features})
    columns = [column.name for column in result.columns]
    if [*map(name_key, columns)] != [*map(name_key, names)]:
        raise InputError(
            f"The one-hot columns of a feature change together, so inputs must name all of them, "
            f"side by side: {abridge(columns)}."
        )
    return result
