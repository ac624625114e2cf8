"""Matching a schema to the columns of a model that was trained on a table.

Such a model accepts columns in the wrong order, or a category in another spelling, without a word,
and then looks fair. So names and values are matched to its own here, or refused.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from butfor._core.errors import InputError, abridge, suggest
from butfor._core.formats.forms import Form, Forms
from butfor._core.graph.graph import Tensor
from butfor._core.space.schema import Column, Feature, Floats, Rows, Schema, Value
from butfor._core.space.tables.spelling import NONE, Matcher, name_key
from butfor._core.space.tables.table import plain


@dataclass(frozen=True)
class Input:
    """What a model says about one of its columns."""

    name: str  # its position, as text, in a model that has no names
    read: bool = True  # false if the model drops it unseen
    numeric: bool = False  # a text cannot reach the model, and is sent as its index in the schema
    text: bool = False  # it takes even digits as the name of a category
    takes_missing: bool = True
    knows_missing: bool = True  # false if it takes a missing value as it does any unknown one
    gap: float | None = math.nan  # how it knows a missing value, where the table does not show
    met_nan: bool = False  # NaN is known to have been among its training rows
    known: tuple[Value, ...] = ()  # the categories that it was trained on, in its own spelling
    filler: Value | None = None  # the one of those that an imputer made up
    takes_unknown: bool = False
    dtype: Literal["object", "category"] | None = None  # in a DataFrame, where that matters
    # For a category whose names the model has lost: whether these may be they, in this order.
    could_be: Callable[[Sequence[Value]], bool] | None = None


class Shown(NamedTuple):
    """What the user's table or schema has in one of a model's columns."""

    values: Sequence[Value]  # of a range of numbers, its ends
    is_category: bool = False  # a schema calls it one


Show = Callable[[int], Shown | None]  # by the column's place; None if it is made from others


@dataclass(frozen=True)
class Inputs:
    columns: tuple[Input, ...]  # if empty, it gets all that the schema has
    named: bool
    # Where the model does not say which columns its lists of categories belong to, `columns` is a
    # guess, and this gives the true ones from the user's values.
    settle: Callable[[Show], tuple[Input, ...]] | None = None

    @classmethod
    def plain(cls, names: Sequence[object] | None, width: int, **traits: Any) -> "Inputs":
        return cls(tuple(Input(str(n), **traits) for n in names or range(width)), bool(names))


@dataclass(frozen=True, eq=False)
class Fed:
    """One column of a model, and where it comes from."""

    input: Input
    feature: int | None  # None if it is not read
    cells: Tensor | None  # what the model gets for each code, then for missing; None for a number
    source: str | None = None  # the schema's column, if the model gets that and no dummy of it
    form: Form | None = None
    typed: "pd.Series[Any] | None" = None  # `cells` in that form
    precision: np.dtype[Any] | None = None  # of that form, if it is one of NumPy's for numbers


@dataclass(frozen=True, eq=False)
class Feed:
    """A model's columns, in its own order."""

    schema: Schema
    columns: tuple[Fed, ...]
    named: bool

    @cached_property
    def by_source(self) -> dict[str | None, Fed]:
        return {fed.source: fed for fed in reversed(self.columns)}

    def table(self, rows: Rows) -> pd.DataFrame:
        """Return rows as the model's own library takes them."""
        names = [fed.input.name for fed in self.columns] if self.named else range(len(self.columns))
        series = {name: self.column(f, rows) for name, f in zip(names, self.columns, strict=True)}
        return pd.DataFrame(series, index=pd.RangeIndex(len(rows)), copy=False)

    def narrowed(self) -> Schema:
        """Return the schema, with each feature that the model never gets marked as such."""
        if not self.named:
            return self.schema  # each of its columns holds a place
        read = {fed.feature for fed in self.columns}
        features = tuple(
            feature if index in read else feature.model_copy(update={"input": False})
            for index, feature in enumerate(self.schema.features)
        )
        return self.schema.model_copy(update={"features": features})

    def column(self, fed: Fed, rows: Rows) -> Any:
        if fed.feature is None:
            return np.full(len(rows), np.nan)
        codes, feature = rows[:, fed.feature], self.schema.features[fed.feature]
        if fed.input.dtype == "category":
            # One fixed list, since the codes of a list made for each batch would shift.
            listed = pd.Index(fed.input.known or range(int(feature.high) + 1))
            if fed.cells is None:
                return pd.Categorical.from_codes(listed.get_indexer(pd.Index(codes)), listed)
            places = listed.get_indexer(pd.Index(fed.cells))
            return pd.Categorical.from_codes(places[_places(codes)], listed)
        if fed.typed is not None:
            return fed.typed.take(_places(codes)).reset_index(drop=True)
        if fed.cells is not None:
            cells = fed.cells[_places(codes)]
        elif fed.precision is not None:
            cells = codes.astype(fed.precision)
        elif fed.form and fed.form.native is None:
            return fed.form.numbers(feature, codes)
        else:
            cells = codes.astype(np.int64 if feature.discrete and not feature.missing else float)
        return pd.Series(cells, dtype=object if fed.input.dtype else cells.dtype, copy=False)


def _places(codes: Floats) -> Tensor:
    return np.where(np.isnan(codes), -1, codes).astype(np.intp)


def match_inputs(inputs: Inputs, schema: Schema, forms: Forms | None = None) -> Feed:
    """Find each of a model's columns in the schema, or raise InputError."""
    sources = {column.name: column for column in schema.columns}
    if not inputs.columns:
        inputs = Inputs.plain(list(sources), 0)
    offered: Sequence[Column | None] = list(sources.values())
    if inputs.named:
        find = _Finder(sources)
        offered = [find(own.name) if own.read else None for own in inputs.columns]
    elif len(offered) != len(inputs.columns):
        raise InputError(
            f"takes {len(inputs.columns)} inputs, but the schema has {len(offered)}: "
            f"{abridge(column.name for column in schema.columns)}."
        )

    def fed(own: Input, column: Column | None) -> Fed:
        if column is None or not own.read:
            return Fed(own, None, None)
        source = column.name if sources[column.name] == column else None
        form = (forms or {}).get(source or "")
        return replace(_feed(own, column, schema.features[column.feature], form), source=source)

    columns = tuple(map(fed, _settled(inputs, offered, schema), offered))
    return Feed(schema, columns, inputs.named)


def level_of(name: str, parent: str) -> str | None:
    """Return the value that a dummy column stands for, as "Male" for sex_Male and sex."""
    prefix, level = name[: len(parent)], name[len(parent) + 1 :]
    joined = name[len(parent) : len(parent) + 1] in ("_", "=")
    return level if level and joined and name_key(prefix) == name_key(parent) else None


def match_level(level: str, values: Sequence[Value]) -> int | None:
    """Find a dummy column's value, in which LightGBM has put an underscore for each space."""
    if (index := Matcher(values).index(level)) is not None:
        return index
    return Matcher([str(v).replace("_", " ") for v in values]).index(level.replace("_", " "))


@dataclass(frozen=True)
class _Finder:
    """Finds a model's column by its name, in another spelling, or as a dummy of a category."""

    columns: Mapping[str, Column]

    @cached_property
    def _by_key(self) -> dict[str, list[Column]]:
        by_key: dict[str, list[Column]] = {}
        for name, column in self.columns.items():
            by_key.setdefault(name_key(name), []).append(column)
        return by_key

    def __call__(self, name: str) -> Column:
        if name in self.columns:
            return self.columns[name]
        prefixes = {name_key(name[:at]): None for at, mark in enumerate(name) if mark in "_="}
        parents = (column for key in prefixes for column in self._by_key.get(key, ()))
        found = self._by_key.get(name_key(name))
        found = found or [dummy for column in parents if (dummy := _dummy(name, column))]
        if len(found) > 1:
            first, second = found[0].name, found[1].name
            raise InputError(f"reads {name!r}, which could be {first!r} or {second!r}.")
        if not found:
            advice = suggest(name, self.columns)
            raise InputError(f"reads {name!r}, which is not among the features. {advice}")
        return found[0]


def _dummy(name: str, column: Column) -> Column | None:
    """Derive a column that pandas.get_dummies made of a category."""
    level = level_of(name, column.name)
    if level is None or not column.values or (hot := match_level(level, column.values)) is None:
        return None
    return replace(column, values=tuple(int(code == hot) for code in range(len(column.values))))


def _settled(inputs: Inputs, offered: Sequence[Column | None], schema: Schema) -> Sequence[Input]:
    def show(place: int) -> Shown | None:
        if (column := offered[place]) is None:
            return None
        feature = schema.features[column.feature]
        if column.values is None:
            return Shown((feature.low, feature.high))
        return Shown(column.values, True) if column.values == feature.values else None

    return inputs.settle(show) if inputs.settle else inputs.columns


def _feed(own: Input, column: Column, feature: Feature, form: Form | None) -> Fed:
    if column.values not in (None, feature.values) or feature.columns:
        own = replace(own, gap=0, takes_missing=True)  # no dummy is set for a missing value
    if feature.missing and not own.takes_missing:
        raise InputError(f"cannot take a missing value, which {feature.name!r} may be.")
    if form and (own.dtype == "category" or (own.numeric and form.native is None)):
        form = None  # the model's own type comes first
    if column.values is None:
        _check_number(own, feature)
        precision = form.native if form and form.holds(feature) else None
        return Fed(own, column.feature, None, form=form, precision=precision)
    values: Sequence[Any] = column.values
    if own.known:
        values = _respelled(own, feature, values)
    elif own.dtype == "category":
        if own.could_be and not own.could_be(values):
            raise InputError(_ask_for_codes(feature))
        own = replace(own, known=tuple(values))
    elif own.numeric and any(isinstance(value, str) for value in values):
        values = _as_numbers(values)
    elif form:
        values = [form.cell(code, value) for code, value in enumerate(values)]
    values = [None if isinstance(value, str) and value == NONE else value for value in values]
    gap = own.gap
    if form and form.gaps and (not own.known or pd.isna(form.gaps[0])):
        gap = form.gaps[0]
    # Where nothing is missing, the last cell is never read, and any valid value will do.
    listed = [*values, gap if feature.missing else values[0]]
    typed = form.series(listed) if form else None
    if own.numeric and not own.known:
        precision = (
            form.native if form and typed is not None and typed.dtype == form.dtype else None
        )
        cells = np.array([*values, own.gap], dtype=float)
        return Fed(own, column.feature, cells, typed=typed, precision=precision)
    listed = [math.nan if cell is pd.NA else cell for cell in listed]
    kinds = {type(cell) for cell in listed}
    cells = np.array(listed, dtype=None if kinds <= {int, float} or kinds == {bool} else object)
    return Fed(own, column.feature, cells, typed=typed)


def _as_numbers(values: Sequence[Value]) -> tuple[Value, ...]:
    """Return numbers that are written as text as themselves, and any other texts as indices."""
    try:
        return tuple(float(value) for value in values)
    except ValueError:
        return tuple(range(len(values)))


def _respelled(own: Input, feature: Feature, values: Sequence[Value]) -> tuple[Value, ...]:
    matcher = Matcher(own.known)
    places = [matcher.index(value) for value in values]
    if own.takes_unknown:  # listed beside the model's own "clerk", "Clerk" is another value
        exact = set(values).intersection(map(plain, own.known))
        places = [
            None if at is not None and v not in exact and plain(own.known[at]) in exact else at
            for v, at in zip(values, places, strict=True)
        ]
    if unknown := [v for v, at in zip(values, places, strict=True) if at is None and v != NONE]:
        met = set(places)
        unmet = [value for place, value in enumerate(own.known) if place not in met]
        _check_unknown(own, feature, abridge(unknown, 6), unmet)
    return tuple(v if at is None else own.known[at] for v, at in zip(values, places, strict=True))


def _check_number(own: Input, feature: Feature) -> None:
    if own.known:
        met = {v for v in own.known if not isinstance(v, str) and feature.low <= v <= feature.high}
        if len({value for value in met if value % 1 == 0}) < (feature.size or math.inf):
            unmet = [value for value in own.known if value not in met]
            _check_unknown(own, feature, f"every number from {feature.min} to {feature.max}", unmet)
    elif own.dtype == "category" and (own.could_be or feature.min != 0 or not feature.discrete):
        raise InputError(_ask_for_codes(feature))


def _check_unknown(own: Input, feature: Feature, unknown: str, unmet: Sequence[Value]) -> None:
    """Allow new values only beside all the model's own: else they may be those, misspelled."""
    unmet = [value for value in unmet if value != own.filler]
    if own.takes_unknown and not unmet:
        return
    advice = f" or, if they are new, list {abridge(unmet, 6)} too" if own.takes_unknown else ""
    raise InputError(
        f"does not know {unknown} in {feature.name!r}: it was trained on {abridge(own.known, 10)}. "
        f"Use the model's own values{advice}."
    )


def _ask_for_codes(feature: Feature) -> str:
    return (
        f"takes {feature.name!r} as a category, and does not say which code stands for each value. "
        "Give a schema that lists all its values in the order of their codes."
    )
