"""The actions on a model: describe it, audit it, try a person, give reasons, locate and repair."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import Field

import butfor
from butfor._core.errors import InputError
from butfor._core.fairness import person
from butfor._core.formats.registry import open_model, read_network
from butfor._core.loading.load import load, load_model
from butfor._core.programs.naming import is_compiled
from butfor._core.space.schema import Schema, Value
from butfor._core.space.schema_file import read_schema
from butfor._core.web.actions.context import ActionContext, Arguments
from butfor._core.web.forms import Record, read_form
from butfor._core.web.kinds.jobs import AUDIT


class Inputs(Arguments):
    model: str
    function: str | None = Field(None, pattern=r"^\w+$")  # in a Python file
    data: str | None = None
    schema_file: str | None = None
    label: str | None = None


class Person(Arguments):
    form: Record  # of an audit
    row: int | None = None
    values: dict[str, Value | None] | None = None


def _model(context: ActionContext, name: str, function: str | None) -> str:
    if is_compiled(path := Path(context.file(name))):
        raise InputError(f"{name}: is a program. Start “Question a decision” for it.")
    if path.suffix.lower() != ".py":
        return name
    if not context.trust:
        raise InputError(f"{name}: is code, which runs only under butfor serve --trust.")
    return f"{name}:{function or 'predict'}"


def _arguments(context: ActionContext, given: Record) -> Record:
    """Turn a form's values into arguments. The schema is saved, so that a report can name it."""
    own = ("function", "helpers", "schema_file", "features", "label", "tests")
    arguments = {name: value for name, value in given.items() if name not in own}
    arguments["model"] = _model(context, given["model"], given.get("function"))
    if features := given.get("features"):
        schema = read_schema(features["schema"])
        arguments["schema"] = context.write("schema.toml", schema.to_toml())
        arguments["protected"] = features["protected"] or None
    return arguments | {"trust": context.trust, "progress": context.progress}


def describe(context: ActionContext, given: Inputs) -> Record:
    """Return the schema to correct: the user's, else the model's reading, else the table's own."""
    model, data = _model(context, given.model, given.function), context.optional(given.data)
    schema, label, notes = context.optional(given.schema_file), given.label, []
    if schema is not None or data is None:
        loaded = load_model(
            model, data=data, schema=schema, label=label, trust=context.trust, stream=True
        )
        return _described(loaded.model.schema, loaded.model.classes, loaded.favorable, loaded.notes)
    open_model(model, trust=context.trust)  # no schema mends a model that cannot be opened
    table = butfor.schema(data, label=label)
    try:
        loaded = load_model(model, data=data, label=label, trust=context.trust, stream=True)
    except InputError as error:
        # A bare network cannot say what its codes are; the user can, by correcting this.
        cause = str(error).partition(". ")[0].rstrip(".")
        notes = [f"{cause}. Below is what the table shows: correct it to fit the model."]
        return _described(table, table.decision.classes, None, notes) | {"unsure": True}
    bound = loaded.model.schema
    unread = [f for f in table.features if f.name not in (*bound.names, bound.decision.label)]
    read = {column for feature in bound.features for column in feature.columns}
    spare = [
        f.model_dump() | {"input": False} for f in unread if read.isdisjoint([f.name, *f.columns])
    ]
    return _described(bound, loaded.model.classes, loaded.favorable, loaded.notes) | {
        "spare": spare
    }


def _described(schema: Schema, classes: Any, favorable: int | None, notes: Any) -> Record:
    domain = schema.model_dump()
    if favorable is not None and not schema.decision.classes:
        domain["decision"]["favorable"] = classes[favorable]
    return {"domain": domain, "classes": classes, "notes": notes, "spare": [], "unsure": False}


def audit(context: ActionContext, given: Record) -> Record:
    return context.publish(butfor.audit(**_arguments(context, given)))


def audit_texts(context: ActionContext, given: Record) -> Record:
    lists = [name.strip() for name in given.pop("lists", "").split(",") if name.strip()]
    given["protected"] = [*given.get("protected", ()), *lists]
    return audit(context, given)


def try_person(context: ActionContext, given: Person) -> Record:
    """Decide one person, given by their values or their row, as a member of each group."""
    asked = read_form(AUDIT.fields, given.form, context.files).values
    problem = load(
        _model(context, asked["model"], asked.get("function")),
        data=None if given.row is None else asked.get("data"),
        **asked["features"],
        threshold=asked.get("threshold"),
        tolerance=asked.get("tolerance"),
        trust=context.trust,
        stream=True,
    )
    values = given.values or {} if given.row is None else person.at_row(problem, given.row)
    return {"values": values, "variants": person.decide_each(problem, values)}


def reasons(context: ActionContext, given: Record) -> Record:
    result = butfor.reasons(**_arguments(context, given))
    table = context.write("reasons.csv", result.to_csv().encode("utf-8-sig"))
    return context.publish(result, {table: "Every refusal as a spreadsheet"})


def locate(context: ActionContext, given: Record) -> Record:
    return context.publish(butfor.locate(**_arguments(context, given)))


def repair(context: ActionContext, given: Record) -> Record:
    arguments, original = _arguments(context, given), Path(given["model"])
    suffix = ".joblib" if original.suffix.lower() == ".py" else original.suffix
    out = context.output(f"{original.stem}-repaired{suffix}")
    downloads = {out: "Repaired model"}
    with suppress(InputError):  # any other model's repair is blind already
        read_network(given["model"])
        arguments["blind_out"] = context.output(f"{original.stem}-blind{suffix}")
        downloads[arguments["blind_out"]] = "Blind model"
    return context.publish(butfor.repair(**arguments, out=out), downloads)
