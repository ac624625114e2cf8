"""Infers features from a table, where the user gave no schema."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from butfor._core.errors import InputError, abridge
from butfor._core.space.dataset import numbers_in
from butfor._core.space.schema import MAX_INTEGER, Feature, Floats, Value
from butfor._core.space.tables import Table
from butfor._core.space.tables.spelling import (
    NO_NUMBER,
    NO_TEXT,
    Matcher,
    is_gap,
    name_key,
    value_key,
)

MAX_VALUES = 100_000  # of one category
_FEW_CODES = 12
_FILLERS = NO_NUMBER | {"missing_value"}  # what an imputer writes for a gap
_LEVEL_SEPARATOR = re.compile(r"[_=:. ]")
_NOT_A_FEATURE = ("is", "has")  # is_male and is_pregnant are not levels of one category


@dataclass(frozen=True)
class Hints:
    """What the model and the question say about the columns."""

    protected: Sequence[str] = ()
    categories: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)
    takes_missing: Collection[str] | bool = True
    bare: bool = False  # a category would reach the model as its index, so numbers stay numbers
    by_name: bool = False  # the order of the columns does not matter to the model


def infer_features(table: Table, columns: Sequence[str], hints: Hints) -> list[Feature]:
    """Describe these columns, in order. One-hot columns become one category."""
    features = [_feature(table, name, hints) for name in columns]
    return list(_join_one_hot(table, features, hints))


def distinct_values(table: Table, name: str) -> tuple[Value, ...]:
    """Return a column's values, sorted, as numbers if all of them are."""
    cells = table[name].distinct.tolist()
    tokens = frozenset([""]) if table.typed else NO_TEXT
    kept = [cell for cell in cells if not is_gap(cell, tokens)]
    if not table.typed:
        numbers = numbers_in(table, name)
        if _are_truths(kept):
            return tuple(sorted({bool(number) for number in numbers[np.isfinite(numbers)]}))
        if np.isfinite(numbers).sum() == len(kept):
            kept = [int(n) if n % 1 == 0 else n for n in numbers[np.isfinite(numbers)].tolist()]
        else:
            kept = _usual_spellings(kept, dict(zip(cells, table[name].counts, strict=True)))
    return tuple(sorted(set(kept), key=lambda value: (isinstance(value, str), value)))


def _usual_spellings(cells: Sequence[Any], counts: Mapping[Any, int]) -> list[Any]:
    """Take "Male", "male" and "Male." for one word. In a code, such as "a" or "x7", case counts."""
    spellings: dict[object, Any] = {}
    for cell in sorted(cells, key=lambda cell: (-counts[cell], str(cell))):
        is_word = isinstance(cell, str) and len(cell) > 1 and not any(map(str.isdigit, cell))
        spellings.setdefault(value_key(cell) if is_word else (cell,), cell)
    return list(spellings.values())


def _are_truths(cells: Sequence[Any]) -> bool:
    return all(str(cell).casefold() in ("true", "false") for cell in cells)


def _feature(table: Table, name: str, hints: Hints) -> Feature:
    if table.locate(name) in table.nested:
        raise InputError(f"{table.origin}: column {name!r} holds a list or the like. Remove it.")
    cells, known = table[name], hints.categories.get(name)
    takes_missing = hints.takes_missing is True or name in (hints.takes_missing or ())
    numbers = None if known else _numbers(table, name)
    if numbers is not None:
        found = np.unique(numbers[np.isfinite(numbers)])
        unread = cells.distinct[np.isnan(numbers)].tolist()
        missing = takes_missing and any(is_gap(cell, NO_NUMBER) for cell in unread)
        whole = bool((found % 1 == 0).all() and np.abs(found).max() <= MAX_INTEGER)
        # Codes such as 1, 2 and 9 are groups, and the numbers between them are nobody.
        sparse = len(found) <= _FEW_CODES and not (whole and np.ptp(found) < len(found))
        if hints.bare or not (sparse and name in hints.protected and _are_codes(table, name)):
            low, high = (int(end) if whole else float(end) for end in (found[0], found[-1]))
            kind = "integer" if whole else "real"
            return Feature(name=name, type=kind, min=low, max=high, missing=missing)

    values = distinct_values(table, name)
    # A text such as NA that the model does not know was read as a gap when it was trained.
    tokens = NO_NUMBER if known and not table.typed else NO_TEXT
    if known:
        # A protected value that the model never met must not drop out of the question in silence.
        given = [value for value in values if not is_gap(value, tokens)]
        values = (*known, *_unmet(table, name, given, known)) if name in hints.protected else known
    if not values:
        raise InputError(
            f"{table.origin}: column {name!r} has no values. Remove it or, if the model reads it, "
            "give a schema in which it has `missing = true`."
        )
    if len(values) > MAX_VALUES:
        raise InputError(
            f"{table.origin}: column {name!r} has {len(values):,} different texts, and the limit "
            f"is {MAX_VALUES:,}. Give a schema that leaves it out."
        )
    matcher = Matcher(values)
    gaps = any(is_gap(c, tokens) and matcher.index(c) is None for c in cells.distinct.tolist())
    return Feature(name=name, type="category", values=values, missing=takes_missing and gaps)


def _unmet(table: Table, name: str, given: list[Value], known: tuple[Value, ...]) -> list[Value]:
    """Return the values that a model never met, unless they may be its own in another spelling."""
    places = [*map(Matcher(known).index, given)]
    unmet = [value for value, place in zip(given, places, strict=True) if place is None]
    real = {at for at, value in enumerate(known) if not is_gap(value, _FILLERS)}
    if unmet and real.difference(places):
        raise InputError(
            f"{table.origin}: column {name!r} holds {abridge(unmet, 6)}, but the model was trained "
            f"on {abridge(known, 10)}. Use the model's own values, or list them all in a schema."
        )
    return unmet


def _are_codes(table: Table, name: str) -> bool:
    """Tell a few codes that recur from the few ages of a short table."""
    return len(table) >= 5 * len(table[name].distinct)


def _numbers(table: Table, name: str) -> Floats | None:
    """Return a column's distinct values as numbers, if it is one of numbers, slips aside."""
    cells = table[name]
    listed = cells.distinct.tolist()
    if cells.distinct.dtype == object:
        present = [cell for cell in listed if not is_gap(cell)]
        if _are_truths(present) or (table.typed and any(isinstance(c, str) for c in present)):
            return None
    numbers = numbers_in(table, name)
    unread = np.flatnonzero(np.isnan(numbers))
    slips = sum(cells.counts[[i for i in unread if not is_gap(listed[i], NO_NUMBER)]])
    good = cells.counts[np.isfinite(numbers)].sum()
    return numbers if good and slips <= min(max(2, good / 200), good / 4) else None


def _join_one_hot(table: Table, features: list[Feature], hints: Hints) -> Iterator[Feature]:
    waiting = dict(enumerate(features))
    for place, feature in enumerate(features):
        if place in waiting:
            joined, places = _one_hot_at(table, waiting, place, hints) or (feature, [place])
            yield joined
            for taken in places:
                del waiting[taken]


def _one_hot_at(
    table: Table, features: Mapping[int, Feature], start: int, hints: Hints
) -> tuple[Feature, list[int]] | None:
    """Find flags, such as sex_F and sex_M, that share a prefix and exclude each other."""
    first = features[start].name
    asked = {name_key(name) for name in hints.protected}
    for cut in _LEVEL_SEPARATOR.finditer(first) if _is_flag(features[start]) else ():
        name, prefix = first[: cut.start()], first[: cut.end()]
        if not name or name.casefold() in _NOT_A_FEATURE or table.find(name) is not None:
            continue
        kin = [at for at, f in features.items() if f.name.startswith(prefix) and _is_flag(f)]
        adjacent = [at for step, at in enumerate(kin) if at == start + step]
        for places in (kin, adjacent):
            columns = [features[at].name for at in places]
            hot = np.zeros(len(table), dtype=int)
            for column in columns:
                hot += numbers_in(table, column)[table[column].positions] == 1
            if hot.max() != 1 or (len(columns) == 1 and name_key(name) not in asked):
                continue
            if places == adjacent or hints.by_name:
                return _category(name, prefix, columns, dropped=hot.min() == 0), places
            # Changed one by one, they would give a person two values at once, or none.
            if asked.intersection(map(name_key, (name, *columns))):
                raise InputError(
                    f"{table.origin}: the one-hot columns {abridge(columns, 6)} must change "
                    "together, so they must stand side by side for a model that does not name its "
                    "columns. Give a function that takes them so, and reorders them for the model."
                )
    return None


def _category(name: str, prefix: str, columns: list[str], dropped: bool) -> Feature:
    values = [column.removeprefix(prefix) for column in columns]
    if dropped:
        rest = f"not {values[0]}" if len(values) == 1 else "(none of these)"
        values, columns = [rest, *values], ["", *columns]
    return Feature(name=name, type="category", values=tuple(values), columns=tuple(columns))


def _is_flag(feature: Feature) -> bool:
    values = feature.values or (feature.min, feature.max)
    return not feature.missing and feature.type != "real" and set(values) <= {0, 1}
