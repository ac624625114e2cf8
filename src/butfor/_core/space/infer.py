"""Infers features from a table, where the user gave no schema."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.errors import InputError, abridge
from butfor._core.space.dataset import numbers_in
from butfor._core.space.schema import MAX_INTEGER, Feature, Floats, Value
from butfor._core.space.tables import Table
from butfor._core.space.tables.numbers import has_percents
from butfor._core.space.tables.spelling import (
    NO_NUMBER,
    NO_TEXT,
    NONE,
    Matcher,
    is_gap,
    name_key,
    resembles,
    value_key,
)

_CELLS_TO_TELL_TRUTHS = 100  # distinct ones, which is more than true and false have spellings
MAX_VALUES = 100_000  # of one category
_FEW_CODES = 12
_MOST_GROUPS = 300  # that are compared with each other
# The question mark, and what pandas reads as missing.
_BLANKS_OF_A_FILE = frozenset(
    ["", "?", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "NaN", "nan", "None"]
)
_SLIP_SHARE = 0.05  # of the rows that hold a word, at most this share hold it mistyped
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
    verbatim: Collection[str] = ()  # the columns in which the model can tell any two cells apart
    coded: Collection[str] = ()  # those in which it takes even a number as a category's name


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
        if np.isfinite(numbers).sum() == len(kept) and not has_percents(table[name].distinct):
            kept = [int(n) if n % 1 == 0 else n for n in numbers[np.isfinite(numbers)].tolist()]
        else:
            kept = _usual_spellings(kept, dict(zip(cells, table[name].counts, strict=True)))
    return _sorted(kept)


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
    protected, verbatim = name in hints.protected, name in hints.verbatim
    named = known or name in hints.coded or (verbatim and _are_names(table, name))
    numbers = None if named else _numbers(table, name)
    if numbers is not None:
        found = np.unique(numbers[np.isfinite(numbers)])
        unread = cells.distinct[np.isnan(numbers)].tolist()
        missing = takes_missing and any(is_gap(cell, NO_NUMBER) for cell in unread)
        whole = bool((found % 1 == 0).all() and np.abs(found).max() <= MAX_INTEGER)
        # Codes such as 1, 2 and 9 are groups, and the numbers between them are nobody.
        sparse = len(found) <= _FEW_CODES and not (whole and np.ptp(found) < len(found))
        coded = sparse and protected and _are_codes(table, name)
        if verbatim and cells.series is not None and cells.series.dtype == "category":
            coded = not (whole and np.ptp(found) < len(found))  # its type has none between them
        if hints.bare or not coded:
            low, high = (int(end) if whole else float(end) for end in (found[0], found[-1]))
            kind = "integer" if whole else "real"
            return Feature(name=name, type=kind, min=low, max=high, missing=missing)

    values = known or _own_values(table, name, protected, verbatim)
    if protected:
        _check_groups(table, name, values, known is not None)
    written = cells.written.distinct.tolist()
    if verbatim and NONE in written and pd.isna(written).any():
        values = (*values, NONE)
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
    blanks = (cell for cell in written if is_blank(table, cell) or (not known and is_gap(cell)))
    gaps = any(matcher.index(cell) is None for cell in blanks)
    return Feature(name=name, type="category", values=values, missing=takes_missing and gaps)


def is_blank(table: Table, cell: Value) -> bool:
    """Tell whether a cell is a missing value, unless it is listed as one of a category's own."""
    if table.typed or not isinstance(cell, str):
        return cell != cell or cell == NONE
    return cell.strip() in _BLANKS_OF_A_FILE


def _own_values(table: Table, name: str, protected: bool, verbatim: bool) -> tuple[Value, ...]:
    """Return a column's values: all that the model can tell apart, but each group only once."""
    cells, values = table[name], distinct_values(table, name)
    written = cells.written.distinct.tolist()
    if table.typed:
        values += tuple(c for c in written if verbatim and isinstance(c, str) and not c.strip())
        counts = dict(zip(cells.distinct.tolist(), cells.counts, strict=True))
        return _sorted(_usual_spellings(values, counts)) if protected else values
    if protected or not verbatim or not (str in map(type, values) or _are_names(table, name)):
        return values
    # Of several kinds of gap, the empty cell is the missing value.
    gaps = sorted((cell for cell in written if is_gap(cell)), key=len)
    texts = [cell for cell in written if cell not in gaps[:1]]
    bare = [cell.strip() if isinstance(cell, str) else cell for cell in texts]
    return _sorted(bare if len({*bare, ""}) > len(texts) else texts)


def _sorted(values: Iterable[Value]) -> tuple[Value, ...]:
    return tuple(sorted(set(values), key=lambda value: (isinstance(value, str), value)))


def _check_groups(table: Table, name: str, values: Sequence[Value], stated: bool) -> None:
    """Refuse a cell of a protected column that may be a slip, which would pass for a new group.

    If the model has `stated` its values, that is any other cell. Else it is one like another.
    """
    cells, matcher = table[name].written, Matcher(values)
    counts: Counter[int | None] = Counter()
    for cell, count in zip(listed := cells.distinct.tolist(), cells.counts, strict=True):
        counts[matcher.index(cell)] += count
    for position, cell in enumerate(listed if stated or len(values) <= _MOST_GROUPS else ()):
        own, cause, most = matcher.index(cell), None, 0
        if is_blank(table, cell):
            continue
        if stated and own is None:
            cause = f"the model was trained on {abridge(values, 10)}"
        for place, other in enumerate(() if stated or own is None else values):
            initial = len(str(cell).strip(" .")) == 1 and not is_gap(other, NO_NUMBER)
            slip = initial or counts[own] <= max(1, _SLIP_SHARE * counts[place]) < counts[place]
            if place != own and slip and resembles(cell, other) and counts[place] > most:
                most = counts[place]
                cause = f"other rows have {other!r}, which may be the same group"
        if cause:
            raise InputError(
                f"{table.origin}: row {np.argmax(cells.positions == position) + 1:,} has {cell!r} "
                f"in column {name!r}, but {cause}. Correct such cells or, if they are a group of "
                "their own, list all the values in a schema."
            )


def _are_names(table: Table, name: str) -> bool:
    """Tell a few codes that are no quantity: 01 and 02, or 1 and 2 beside two kinds of gap."""
    cells = table[name]
    listed = cells.written.distinct.tolist()
    if has_percents(cells.distinct):  # a model that takes texts reads these in its own way
        return True
    if table.typed or len(listed) > _MOST_GROUPS or _numbers(table, name) is None:
        return False
    merged = len(np.unique(numbers_in(table, name))) < len(listed)
    padded = any(re.fullmatch(r"\s*0\d+\s*", str(cell)) for cell in listed)
    digits = all(is_gap(cell, NO_NUMBER) or str(cell).strip().isdecimal() for cell in listed)
    mixed = merged and len(listed) <= _FEW_CODES and cells.dtype.kind == "O"
    return digits and (padded or mixed)


def _are_codes(table: Table, name: str) -> bool:
    """Tell a few codes that recur from the few ages of a short table."""
    return len(table) >= 5 * len(table[name].distinct)


def _numbers(table: Table, name: str) -> Floats | None:
    """Return a column's distinct values as numbers, if it is one of numbers, slips aside."""
    cells = table[name]
    listed = cells.distinct.tolist()
    if cells.distinct.dtype == object:
        some = list(islice((cell for cell in listed if not is_gap(cell)), _CELLS_TO_TELL_TRUTHS))
        texts = (cell for cell in listed if isinstance(cell, str) and not is_gap(cell))
        if _are_truths(some) or (table.typed and next(texts, None) is not None):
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
