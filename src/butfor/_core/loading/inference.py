"""Decides which columns of a table a model reads, and infers their schema."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from butfor._core.errors import InputError, abridge, option
from butfor._core.formats.inputs import level_of, match_level
from butfor._core.formats.opened import Opened
from butfor._core.groups.options import GroupOptions
from butfor._core.loading.favorable import names_an_outcome
from butfor._core.runtime.files import validate
from butfor._core.space.dataset import numbers_in
from butfor._core.space.infer import Hints, distinct_values, infer_features, is_blank
from butfor._core.space.schema import Decision, Feature, Schema, Value
from butfor._core.space.tables import Table
from butfor._core.space.tables.read import FRAME
from butfor._core.space.tables.spelling import Matcher, fold, name_key

_LABEL_NAMES = ("label", "target", "y", "outcome")
_ROW_NUMBER = re.compile(r"(.*[ _])?id|index|unnamed:? 0")


def infer_schema(
    table: Table,
    opened: Opened,
    protected: Sequence[str],
    label: str | None,
    groups: GroupOptions | None = None,
    tested: Sequence[str] = (),
) -> tuple[Table, Schema, list[str]]:
    """Return the table, with names if it had none, its schema, and what was assumed."""
    notes = ["No schema was given, so the domain is inferred from the table's own values."]
    named = opened.columns or ()
    if not table.headed and not all(name.strip() in table.columns for name in named):
        if len(table.columns) - len(named) not in (0, 1):
            raise InputError(
                f"{table.origin}: has no header, and its {len(table.columns)} columns cannot be "
                f"matched by position to the model's {len(named)}. Add a header line."
            )
        table = table.named(named)
    if opened.settle:
        opened = opened.settle(
            lambda own: distinct_values(table, own) if table.find(own) is not None else None
        )
    asked = [table.find(name) or name for name in protected]
    whole, groups = table, groups or GroupOptions()
    # Weights and earlier decisions are no inputs unless the model names them, and are no label.
    aside = {table.locate(name) for name in (groups.weight, groups.previous) if name}
    aside -= {table.find(name) for name in (*named, *asked, label) if name}
    if aside:
        table = replace(table, columns={n: c for n, c in table.columns.items() if n not in aside})
    used = [name for name in named if name not in opened.ignored]
    if parents := _find_parents(table, used, asked):
        opened = _through_parents(opened, parents)
        notes.append(f"The model reads {abridge(p.name for p in parents)} as dummy columns.")
    if label is not None:
        label = table.locate(label)
    elif label := _guess_label(table, opened, [*asked, *filter(None, [groups.within])]):
        notes.append(
            f"Column {label!r} was taken as the true outcome; {option('label')} names another."
        )

    if opened.columns:
        read = {_spelled(table, own): own for own in opened.columns if own not in opened.ignored}
    else:
        names = [name for name in table.columns if name != label]
        if opened.width is not None and len(names) != opened.width:
            spare = [*dict.fromkeys([*asked, *(n for n in tested if _is_worded(table, n))])]
            names = _without_protected(table, opened, names, spare)
            notes.append(f"The model has no input left for {abridge(spare)}, taken as table-only.")
        read = {name: str(place) for place, name in enumerate(names)}
    # Protected names as the model spells them, which is how the features are named.
    asked = [next((own for own in read if table.find(own) == name), name) for name in asked]
    features = infer_features(table, list(read), _hints(table, opened, read, asked))
    numeric = {name for name, own in read.items() if opened.bare or own in opened.numeric}
    _refuse_text(table, opened, [feature for feature in features if feature.name in numeric])
    features += _table_only(table, features, [name for name in asked if name != label])
    classes = () if label is None or opened.classes else distinct_values(table, label)
    # Numbers sort as a network's outputs do. Which output a word belongs to is not known.
    numbered = opened.bare and classes == (0, 1)
    decision = Decision(label=label, classes=classes if numbered else ())
    schema = validate(Schema, {"features": features, "decision": decision}, table.origin)
    return whole, with_tested(whole, schema, tested), notes


def with_tested(table: Table, schema: Schema, names: Sequence[str]) -> Schema:
    """Add the columns that only a condition reads. The model gets none of them."""
    known = {name_key(name) for own in schema.features for name in (own.name, *own.columns)}
    new = [name for name in names if name_key(name) not in known and table.find(name) is not None]
    more = [infer_features(table, [name], Hints())[0] for name in new]
    features = (*schema.features, *(own.model_copy(update={"input": False}) for own in more))
    return schema.model_copy(update={"features": features})


@dataclass(frozen=True)
class _Parent:
    """A column that a model reads as dummies, as it reads sex as sex_Male."""

    name: str
    values: tuple[Value, ...]  # the table's, then those that only the model has a column for
    dummies: tuple[str, ...]


def _find_parents(table: Table, read: Sequence[str], protected: Collection[str]) -> list[_Parent]:
    """Explain the columns that the table lacks, and those that stand in for a protected one.

    Without the second, a model that reads sex_Male would be proved not to use sex.
    """
    present = {name for name in read if table.find(name) is not None}
    taken = {table.find(name) for name in present}
    waiting, parents = list(read), []
    for column in sorted(set(table.columns) - taken, key=lambda name: (-len(name), name)):
        open_to = [name for name in waiting if name not in present or column in protected]
        levels = {name: level for name in open_to if (level := level_of(name, column))}
        if parent := levels and _parent(table, column, levels, present):
            parents.append(parent)
            waiting = [name for name in waiting if name not in parent.dummies]
    return parents


def _parent(
    table: Table, column: str, levels: dict[str, str], present: Collection[str]
) -> _Parent | None:
    values = distinct_values(table, column)
    codes = {name: match_level(level, values) for name, level in levels.items()}
    matcher, cells = Matcher(values), table[column]
    own = np.array([matcher.index(cell) for cell in cells.distinct.tolist()], float)[
        cells.positions
    ]
    for name in set(present).intersection(levels):
        flags = numbers_in(table, name)[table[name].positions]
        if not np.array_equal(flags, own == codes[name]):
            del codes[name]
    met = set(codes.values()) - {None}
    # Of a number, age_40 is more likely "40 or over", unless nearly every value has its column.
    worded = any(isinstance(value, str) for value in values)
    if not met or not (worded or len(met) >= len(values) - 1):
        return None
    unmet = [levels[name] for name, code in codes.items() if code is None]
    if "nan" in unmet:
        return None  # a column for missing values, which is not derived
    return _Parent(column, (*values, *unmet), tuple(codes))


def _through_parents(opened: Opened, parents: Sequence[_Parent]) -> Opened:
    """Describe a model as if it read the columns that its dummies are made from."""
    source = {dummy: parent.name for parent in parents for dummy in parent.dummies}
    gaps = opened.takes_missing
    return replace(
        opened,
        columns=tuple(dict.fromkeys(source.get(name, name) for name in opened.columns or ())),
        categories={**opened.categories, **{parent.name: parent.values for parent in parents}},
        takes_missing=gaps is True or frozenset([*(gaps or ()), *source.values()]),
    )


def _spelled(table: Table, name: str) -> str:
    """Undo LightGBM's rewriting of `loan amount` as `loan_amount`."""
    found = table.find(name)
    return found if found and found.replace(" ", "_") == name else name


def _hints(
    table: Table, opened: Opened, read: Mapping[str, str], protected: Sequence[str]
) -> Hints:
    """`read` gives, for each column of the table, the model's own name for it."""
    known = {name: opened.categories[own] for name, own in read.items() if own in opened.categories}
    for name in known:
        if read[name] in opened.met_nan and not table.typed:  # as pandas reads an empty cell
            known[name] = tuple(value for value in known[name] if value != "")
        if read[name] in opened.takes_unknown and name not in protected:
            known[name] += _newcomers(table, name, known[name])
    gaps = opened.takes_missing
    # To a model that never met one, a gap is one more unknown spelling, and so it is no group.
    takes_missing = {
        name
        for name, own in read.items()
        if (gaps if isinstance(gaps, bool) else own in gaps)
        and not (name in protected and own in opened.unknown_gaps)
    }
    verbatim = {name for name, own in read.items() if opened.framed and own not in opened.numeric}
    coded = {name for name, own in read.items() if own in opened.coded}
    by_name = bool(opened.columns)
    return Hints(protected, known, takes_missing, opened.bare, by_name, verbatim, coded)


def _newcomers(table: Table, name: str, known: tuple[Value, ...]) -> tuple[Value, ...]:
    """Return the values that training did not meet, which the model gets as they are.

    If most rows hold one, they are more likely known values in another spelling. Those rows are
    then left out, and the report says so.
    """
    matcher, cells, exact = Matcher(known), table[name].written, set(known)
    counts = dict(zip(cells.distinct.tolist(), cells.counts.tolist(), strict=True))
    present = {cell: count for cell, count in counts.items() if not is_blank(table, cell)}

    def are_most(chosen: Iterable[Value]) -> bool:
        return 2 * sum(present[cell] for cell in chosen) > sum(present.values())

    new = [cell for cell in present if matcher.index(cell) is None]
    if are_most(new):
        return ()
    if table.typed and are_most(exact.intersection(present)):
        new = [cell for cell in present if cell not in exact]
    guessed = not table.encoding.lower().startswith("utf")
    if guessed and (odd := [cell for cell in new if not str(cell).isascii()]):
        raise InputError(
            f"{table.origin}: read as {table.encoding}, column {name!r} holds {abridge(odd, 3)}, "
            "which the model does not know. Save the table as UTF-8."
        )
    if not table.typed:  # each as a number if all are, and without its spaces
        unmet = Matcher(new)
        tidy = [value for value in distinct_values(table, name) if unmet.index(value) is not None]
        new = tidy if len(tidy) == len(new) else new
    return tuple(sorted(new, key=lambda value: (isinstance(value, str), value)))


def _guess_label(table: Table, opened: Opened, protected: Sequence[str]) -> str | None:
    read = [name for name in opened.columns or () if name not in opened.ignored]
    taken = {table.find(name) for name in (*read, *protected)}
    spare = [name for name in table.columns if name not in taken]
    by_name = [name for name in spare if name_key(name) in _LABEL_NAMES]
    if opened.columns is not None:
        matcher = Matcher(opened.classes)
        fitting = [
            name
            for name in spare
            if len(table[name].distinct) <= len(opened.classes) + 1
            and all(matcher.index(value) is not None for value in distinct_values(table, name))
        ]
        candidates = by_name or fitting
        return candidates[0] if len(candidates) == 1 else None
    if opened.width is not None and len(table.columns) <= opened.width:
        return None
    last = list(table.columns)[-1]
    if opened.width == len(table.columns) - 1 and not by_name:
        if last not in spare:
            return None
        _check_last_is_the_extra(table, opened, spare)
        return last
    return by_name[0] if len(by_name) == 1 else None


def _check_last_is_the_extra(table: Table, opened: Opened, spare: Sequence[str]) -> None:
    """Refuse a table whose column too many may be its first: a label, or a row's number.

    Each input would then be read from the column beside it, and an unfair model be proved fair.
    """
    first, *_, last = table.columns

    def is_class(name: str) -> bool:
        return 2 <= len(distinct_values(table, name)) <= max(2, len(opened.classes))

    many = opened.classes and len(distinct_values(table, last)) > len(opened.classes)
    rival = first in spare and (
        _numbers_the_rows(table, first) or (is_class(first) and not names_an_outcome(last))
    )
    if many or rival:
        raise InputError(
            f"{opened.name}: takes {opened.width} inputs by position, but {table.origin} has one "
            f"column more, and it is unclear which: {first!r}, {last!r} or another. Name the true "
            f"outcome with {option('label')}, remove the column, or give a schema that lists the "
            f"inputs."
        )


def _numbers_the_rows(table: Table, name: str) -> bool:
    if len(table[name].distinct) < len(table):
        return False
    steps = np.diff(numbers_in(table, name)[table[name].positions])
    return bool(_ROW_NUMBER.fullmatch(fold(name)) or (len(steps) > 2 and (steps == 1).all()))


def _without_protected(
    table: Table, opened: Opened, columns: list[str], protected: Sequence[str]
) -> list[str]:
    """Fit a table to a model that goes by position, where only the protected columns are extra.

    A wrong guess here would prove a model fair that is not, so it is made only where those columns
    hold text, which such a model cannot have read.
    """
    extra = [name for name in protected if name in columns]
    rest = [name for name in columns if name not in extra]
    worded = all(isinstance(distinct_values(table, name)[-1], str) for name in extra)
    only_numbers = not any(isinstance(distinct_values(table, name)[-1], str) for name in rest)
    takes_numbers = opened.bare or len(opened.numeric) == opened.width
    if len(rest) != opened.width or not (takes_numbers and worded and only_numbers):
        raise InputError(
            f"{opened.name}: takes {opened.width} inputs, but {table.origin} has {len(columns)} "
            f"columns. Name the true outcome with {option('label')}, or give a schema (butfor "
            f"schema writes "
            "one to edit)."
        )
    return rest


def _is_worded(table: Table, name: str) -> bool:
    return name in table.columns and str in map(type, distinct_values(table, name))


def _refuse_text(table: Table, opened: Opened, features: Sequence[Feature]) -> None:
    worded = [f.name for f in features if not f.columns and str in map(type, f.values)]
    if worded:
        writer = f"butfor schema {table.origin} --out schema.toml"
        if table.origin == FRAME:
            writer = 'butfor.schema(frame, out="schema.toml")'
        raise InputError(
            f"{opened.name}: takes numbers, and does not say which number stands for each text in "
            f"{abridge(worded, 5)}. Give a schema that lists the values in the order of their "
            f"codes: {writer} writes one to edit."
        )


def _table_only(table: Table, read: Sequence[Feature], protected: Sequence[str]) -> list[Feature]:
    """Describe the protected columns that the model does not read."""
    known = {name_key(name) for feature in read for name in (feature.name, *feature.columns)}
    features = []
    for name in protected:
        if name_key(name) not in known:
            levels = [column for column in table.columns if column.startswith(f"{name}_")]
            columns = levels if levels and table.find(name) is None else [table.locate(name)]
            features += infer_features(table, columns, Hints(protected, by_name=True))
    return [feature.model_copy(update={"input": False}) for feature in features]
