"""Loads what a question is about: a model, its schema and its table, matched to each other."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from butfor._core.errors import InputError, abridge, option, suggest
from butfor._core.formats.opened import Opened
from butfor._core.formats.registry import open_model
from butfor._core.graph.decision import Threshold, Tolerance
from butfor._core.graph.model import Model
from butfor._core.groups.options import GroupOptions, Values
from butfor._core.loading.cells import OwnCells
from butfor._core.loading.choosing import choose_readings
from butfor._core.loading.declared import as_if_named, declared_inputs, narrowed
from butfor._core.loading.favorable import find_favorable
from butfor._core.loading.inference import infer_schema, with_tested
from butfor._core.loading.percents import settle_percents
from butfor._core.loading.problem import Loaded, Problem
from butfor._core.loading.reading import (
    Stream,
    column_names,
    meeting,
    read_for,
    read_to_infer,
)
from butfor._core.loading.records.side import SideColumns, read_side
from butfor._core.loading.untouched import check_untouched
from butfor._core.programs.naming import may_be_code
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.files import validate
from butfor._core.search.data_check import check_rows
from butfor._core.search.estimate import estimate_rate
from butfor._core.space.dataset import Dataset, match
from butfor._core.space.expression import parse
from butfor._core.space.relation import Epsilon, Relation
from butfor._core.space.schema import Feature, Schema, Value
from butfor._core.space.schema_file import SchemaSource, read_schema
from butfor._core.space.tables import Table, TableSource
from butfor._core.space.tables.spelling import Matcher, name_key, one_word_twice, resembles
from butfor._core.space.tables.stream import is_large
from butfor._core.space.variants import Variants, protected_names

_PEOPLE_TO_MEET_CLASSES = 100


def load(
    model: object,
    *,
    protected: str | Sequence[str],
    data: TableSource | None = None,
    schema: SchemaSource | None = None,
    label: str | None = None,
    favorable: Values | None = None,
    threshold: float | None = None,
    tolerance: float | None = None,
    bands: Mapping[str, Sequence[float]] | None = None,
    where: str | None = None,
    epsilon: Epsilon | None = None,
    one_way: str | None = None,
    trust: bool = False,
    stream: bool = False,
    need_rows: bool = True,
    inputs: str | Sequence[str] | None = None,
    calls: int | None = None,
    groups: GroupOptions | None = None,
) -> Problem:
    """Load a question about protected features.

    `inputs` names the columns of a model that does not, in its order. The model is called only
    where the table's cells leave a doubt, on at most `calls` rows, which `model.calls` then counts.
    With `stream`, a large table is not held in memory, and the caller must read `Problem.stream`.
    Without `need_rows`, a table of which `where` leaves nobody is set aside, not refused.
    """
    loaded = load_model(
        model,
        protected=protected,
        data=data,
        schema=schema,
        label=label,
        favorable=favorable,
        threshold=threshold,
        tolerance=tolerance,
        bands=bands,
        where=where,
        trust=trust,
        stream=stream,
        inputs=inputs,
        calls=calls,
        groups=groups,
    )
    bound = loaded.model
    if bound.own_rule and isinstance(bound.rule, Tolerance):
        raise InputError(
            f"{bound.name}: gives a score, not a class. Say where the decision falls "
            f"({option('threshold')}), or how far the score may move ({option('tolerance')})."
        )
    names = protected_names(protected, bound.schema.names)
    variants = Variants.of(bound.schema, [feature_name(bound.schema, n) for n in names], where)
    if len(variants) < 2:
        raise InputError(
            f"{abridge(variants.names)} has only one value, so there is nothing to change. "
            "List its other values in a schema."
        )
    rows, notes = loaded.data, loaded.notes
    if rows is not None:
        rows = meeting(rows, variants.constraints)
        if not len(rows) and where and not need_rows and not loaded.stream:
            notes, rows = (*notes, f"No row of {rows.origin} is left: {rows.skipped[-1]}."), None
        elif not len(rows) and not loaded.stream:
            raise InputError(f"{rows.origin}: no row is left to check: {rows.skipped[-1]}.")
    parts = loaded.stream and replace(loaded.stream, constraints=variants.constraints)
    loaded = replace(loaded, data=rows, stream=parts, notes=notes)
    problem = Problem(**vars(loaded), relation=Relation(variants), where=where)
    return related(problem, epsilon, one_way)


def related(problem: Problem, epsilon: Epsilon | None, one_way: str | None) -> Problem:
    """Read the options that say which pairs must be decided alike."""
    model, favorable = problem.model, None
    if one_way is not None and not isinstance(model.rule, Tolerance):
        if not model.is_open and problem.favorable is None:
            # A black box names its classes only as it gives them.
            count = _PEOPLE_TO_MEET_CLASSES
            if problem.data is not None:
                check_rows(model, problem.relation, problem.data.rows[:count], Budget())
            estimate_rate(model, problem.relation, Budget(), seed=0, most=count)
        if (favorable := problem.favorable) is None:
            raise InputError(
                f"A one-way rule needs the one decision that people want. Name one of "
                f"{abridge(model.classes)} with {option('favorable')}."
            )
    relation = Relation.of(problem.variants, epsilon=epsilon, one_way=one_way, favorable=favorable)
    return replace(problem, relation=relation)


def load_model(
    model: object,
    *,
    protected: str | Sequence[str] | None = None,
    data: TableSource | None = None,
    schema: SchemaSource | None = None,
    label: str | None = None,
    favorable: Values | None = None,
    threshold: float | None = None,
    tolerance: float | None = None,
    bands: Mapping[str, Sequence[float]] | None = None,
    where: str | None = None,
    trust: bool = False,
    stream: bool = False,
    inputs: str | Sequence[str] | None = None,
    calls: int | None = None,
    groups: GroupOptions | None = None,
) -> Loaded:
    """Load a model with its schema and table, as `load` does, for a question of any kind."""
    opened = _open(model, trust)
    if opened.for_groups:
        opened = opened.for_groups([] if protected is None else protected_names(protected, []))
    if np.ndim(label):  # type: ignore[arg-type]
        raise InputError("label is the name of the table's column for the true outcome.")
    label = None if label is None else str(label)  # a DataFrame's columns may be numbers
    if data is None and schema is None:
        raise InputError(
            f"Give a table ({option('data')}), a schema ({option('schema')}), or both."
        )
    declared = declared_inputs(opened, inputs, schema is not None)
    named = as_if_named(opened, declared) if declared else opened
    groups = groups or GroupOptions()
    table, notes, expected = None, list[str](), list(named.columns or ())
    tested = [] if where is None else list(parse(where, "where").names)
    # These may be levels of an index, and so no columns yet.
    wanted = [*([] if protected is None else protected_names(protected)), *tested]
    streamed = stream and data is not None and is_large(data)
    if schema is not None:
        described = _with_label(read_schema(schema), label)
        if data is not None:
            expected = [*dict.fromkeys([*column_names(described), *tested])]
            table = read_for(data, described, expected, streamed)
            if set(tested) - set(described.names):
                whole = read_to_infer(data, expected, streamed) if streamed else table
                described = with_tested(whole, described, tested)
            if label is not None:
                table.locate(label)
    else:
        assert data is not None
        expected = [*dict.fromkeys([*expected, *wanted])]
        table = read_to_infer(data, expected, streamed)
        asked = [] if protected is None else protected_names(protected, list(table.columns))
        table, described, notes = infer_schema(table, named, asked, label, groups, tested)
    described = _with_bands(narrowed(described, declared) if declared else described, bands or {})
    if schema is None and table is not None:
        described, scales = settle_percents(table, opened, described)
        notes += scales
    asked = [] if protected is None else protected_names(protected, described.names)
    changed = [described.index(feature_name(described, name)) for name in asked]
    unstated = _check_protected(named, described, changed)

    rows, cells = None, None
    if opened.framed:
        cells = OwnCells(opened.name, opened.framed, described, schema is None, changed, calls)
        bound, rows = _with_own_cells(cells, table, streamed)
        notes += cells.notes
    else:
        bound = opened.bind(described)
        rows = None if table is None else match(table, described, may_be_empty=streamed)
    bound = _with_class_names(_with_rule(bound, threshold, tolerance))
    bound.log.rows += cells.calls if cells else 0
    stated = described.decision.favorable if favorable is None else favorable
    if bound.classes:
        find_favorable(bound, stated)  # a misspelling is refused before any work is done

    def respelled(index: int, values: Sequence[Value]) -> Model:
        features = list(bound.schema.features)
        name = features[index].name
        features[index] = Feature(name=name, type="category", values=tuple(values))
        other = bound.schema.model_copy(update={"features": tuple(features)})
        if cells is None:
            return _with_rule(opened.bind(other), threshold, tolerance)
        feed = replace(cells, schema=other).feed({name: None})
        return _with_rule(cells.framed.attach(feed), threshold, tolerance)

    parts = None
    if streamed and table is not None and data is not None:
        check = partial(check_untouched, cells) if cells else None
        parts = Stream(data, expected, list(table.columns), bound.schema, check=check)
    side = SideColumns()
    if table is not None and data is not None:
        side = read_side(data, table, streamed, expected, bound.schema, groups)
    return Loaded(
        model=bound,
        data=rows,
        stream=parts,
        inferred=schema is None,
        stated_favorable=stated,
        groups=groups,
        side=side,
        notes=(*(table.notes if table else ()), *notes),
        respelled={index: partial(respelled, index) for index in unstated},
    )


def _open(model: object, trust: bool) -> Opened:
    if may_be_code(model):
        from butfor._core.programs.rule import open_rule  # slow to import

        if rule := open_rule(model):
            return rule
    return open_model(model, trust=trust)


def _with_own_cells(
    cells: OwnCells, table: Table | None, streamed: bool
) -> tuple[Model, Dataset | None]:
    cells.feed()  # refuses a schema that does not fit the model, before any row is blamed
    rows = None
    if table is not None:
        rows = match(table, cells.schema, may_be_empty=streamed)
        rows = choose_readings(cells, table, rows)
        check_untouched(cells, table, rows)
    cells.notes += cells.framed.notes(feed := cells.feed())
    return cells.framed.attach(feed), rows


def _check_protected(opened: Opened, schema: Schema, protected: Sequence[int]) -> list[int]:
    """Refuse a group that is another, misspelled. Return those whose spelling is not stated."""
    own_names = {name_key(name): name for name in opened.columns or ()}
    unstated = []
    for place, column in enumerate(schema.columns):
        own = own_names.get(name_key(column.name)) if opened.columns else str(place)
        feature = schema.features[column.feature]
        if column.feature not in protected or own is None or feature.columns:
            continue
        known = opened.categories.get(own, ())
        if not (known or opened.bare or own in opened.numeric) and (
            opened.framed or feature.values
        ):
            unstated.append(column.feature)
        if not known and (alike := one_word_twice(feature.values)):
            raise InputError(
                f"{feature.name!r} has the values {abridge(alike)}, which look like one group in "
                "two spellings. Keep one of them, in the schema and in the table."
            )
        matcher, taken = Matcher(known), set(feature.values).intersection(known)
        for value in (value for value in feature.values if value not in known):
            at = matcher.index(value)
            if known[at] in taken if at is not None else any(resembles(value, k) for k in known):
                raise InputError(
                    f"{opened.name}: was trained on {abridge(known, 10)} in {feature.name!r}, and "
                    f"{value!r} looks like one of those in another spelling. Use the model's own."
                )
    return unstated


def _with_label(schema: Schema, label: str | None) -> Schema:
    if label is None:
        return schema
    if label in schema.names and schema[label].input:
        raise InputError(f"{label!r} cannot be the label: the schema lists it as a feature.")
    decision = schema.decision.model_copy(update={"label": label})
    return schema.model_copy(update={"decision": decision})


def _with_bands(schema: Schema, bands: Mapping[str, Sequence[float]]) -> Schema:
    if not isinstance(bands, Mapping) or any(np.ndim(cuts) != 1 for cuts in bands.values()):
        raise InputError('bands must list where each group starts, as in {"age": [40, 62]}.')
    features = list(schema.features)
    for name, cuts in bands.items():
        index = schema.index(feature_name(schema, str(name)))
        banded = {**features[index].model_dump(), "bands": sorted(cuts)}
        features[index] = validate(Feature, banded, "bands")
    return schema.model_copy(update={"features": tuple(features)}) if bands else schema


def feature_name(schema: Schema, name: str, purpose: str = "to protect") -> str:
    """Return the feature that a user means: in another letter case, or by one of its columns."""
    if name in schema.names:
        return name
    for feature in schema.features:
        if name_key(name) in map(name_key, (feature.name, *filter(None, feature.columns))):
            return feature.name
    raise InputError(f"There is no feature {name!r} {purpose}. {suggest(name, schema.names)}")


def _with_rule(model: Model, threshold: float | None, tolerance: float | None) -> Model:
    if threshold is None and tolerance is None:
        return model
    if threshold is not None and tolerance is not None:
        raise InputError("Give a threshold or a tolerance, not both.")
    if len(model.classes) > 2:
        raise InputError(
            f"{model.name}: has {len(model.classes)} classes, but a threshold or a tolerance "
            "applies to two classes, or to one score."
        )
    if tolerance is not None:
        if not 0 <= tolerance < math.inf:
            raise InputError(f"The tolerance must be zero or more, not {tolerance}.")
        return replace(model, rule=Tolerance(tolerance), own_rule=False)
    assert threshold is not None
    is_probability = model.is_open and model.rule in (
        Threshold(),
        Threshold(on_logits=True),
    )
    if not math.isfinite(threshold) or (is_probability and not 0 <= threshold <= 1):
        raise InputError(f"The threshold must be a probability, from 0 to 1, not {threshold}.")
    classes = model.classes or model.schema.decision.classes or (0, 1)
    return replace(model, rule=Threshold(threshold), named_classes=classes, own_rule=False)


def _with_class_names(model: Model) -> Model:
    """Use the schema's names for classes that an opened-up model only numbers from 0."""
    names = model.schema.decision.classes
    numbered = model.classes == tuple(range(len(names))) and not set(names) & set(model.classes)
    if model.is_open and names and numbered:
        return replace(model, named_classes=names)
    return model
