"""The actions of an audit: describe the inputs, audit, try a person, locate and repair."""

from pathlib import Path
from typing import Any

from pydantic import Field

import butfor
from butfor._core.api import lending
from butfor._core.errors import InputError
from butfor._core.fairness import person
from butfor._core.formats.registry import open_model
from butfor._core.loading.load import load, load_model
from butfor._core.runtime.files import write_atomically
from butfor._core.space.schema import Schema, Value
from butfor._core.space.schema_file import read_schema
from butfor._core.web.actions.context import ActionContext, Arguments
from butfor._core.web.workspace import Record

_LONGEST_SECONDS = 24 * 3600


class Inputs(Arguments):
    model: str
    function: str | None = Field(None, pattern=r"^\w+$")  # in a Python file
    data: str | None = None

    def model_at(self, context: ActionContext) -> str:
        path = context.file(self.model)
        if path.suffix.lower() != ".py":
            return str(path)
        if not context.trust:
            raise InputError(f"{path}: is code, which runs only under butfor serve --trust.")
        return f"{path}:{self.function or 'predict'}"


class Described(Inputs):
    schema_file: str | None = None
    label: str | None = None


class Asked(Inputs):
    domain: dict[str, Any]
    protected: list[str] = Field(min_length=1)
    threshold: float | None = None
    tolerance: float | None = None
    where: str | None = None
    seconds: float = Field(10, gt=0, le=_LONGEST_SECONDS)

    def common(self, context: ActionContext) -> dict[str, Any]:
        """Return what every task takes. The schema is saved, so that a report can name it."""
        schema = context.output("schema.toml")
        write_atomically(schema, read_schema(self.domain).to_toml())
        return {
            "model": self.model_at(context),
            "data": context.optional(self.data),
            "schema": schema,
            "protected": self.protected,
            "threshold": self.threshold,
            "trust": context.trust,
        }


class Person(Asked):
    row: int | None = None
    values: dict[str, Value | None] | None = None


class Repair(Asked):
    max_loss: float = 0.01


def sample(context: ActionContext, given: Arguments) -> Record:
    lending.write_lender(context.folder, seed=0)
    return {"model": lending.MODEL, "data": lending.TABLE, "schema_file": lending.SCHEMA}


def describe(context: ActionContext, given: Described) -> Record:
    """Return the schema to correct: the user's, else the model's reading, else the table's own."""
    model, data = given.model_at(context), context.optional(given.data)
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
    return {"domain": domain, "classes": classes, "notes": notes, "spare": []}


def audit(context: ActionContext, given: Asked) -> Record:
    result = butfor.audit(
        **given.common(context),
        tolerance=given.tolerance,
        where=given.where,
        seconds=given.seconds,
        progress=context.progress,
    )
    return context.publish(result, "audit") | {"asked": given.model_dump()}


def try_person(context: ActionContext, given: Person) -> Record:
    """Decide one person, given by their values or their row, as a member of each group."""
    subject = load(
        given.model_at(context),
        data=None if given.row is None else context.optional(given.data),
        schema=given.domain,
        protected=given.protected,
        threshold=given.threshold,
        tolerance=given.tolerance,
        trust=context.trust,
        stream=True,
    )
    values = given.values or {} if given.row is None else person.at_row(subject, given.row)
    return {"values": values, "variants": person.decide_each(subject, values)}


def locate(context: ActionContext, given: Asked) -> Record:
    return context.publish(
        butfor.locate(**given.common(context), progress=context.progress), "locate"
    )


def repair(context: ActionContext, given: Repair) -> Record:
    original = Path(given.model)
    out = context.output(f"{original.stem}-repaired{original.suffix}")
    result = butfor.repair(
        **given.common(context), out=out, max_loss=given.max_loss, progress=context.progress
    )
    return context.publish(result, "repair") | {"file": out.name}


ACTIONS = {
    "sample": sample,
    "describe": describe,
    "audit": audit,
    "person": try_person,
    "locate": locate,
    "repair": repair,
}
