"""A job's form as data. The page is drawn from it, and what the user entered is read by it."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from butfor._core.errors import InputError
from butfor._core.web.contents import Files, plain_name

Record = dict[str, Any]
# Each type has a control in static/controls.js, and a line in _TYPES below.
FieldType = Literal[
    "file", "files", "member", "column", "columns", "values", "value", "bands", "choice", "ticks",
    "text", "date", "number", "whole", "percent", "features", "question",
]  # fmt: skip

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.I)


class FieldError(InputError):
    """A value that does not fit. The page shows the message beside the field."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    type: FieldType = "text"
    hint: str = ""
    required: bool = False
    unless: str = ""  # a field that can stand in for this required one
    default: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)  # the words for each value
    of: tuple[str, ...] = ()  # the fields that its control is made from, such as a table
    when: tuple[str, str] | None = None  # it exists only while that field matches this pattern
    pattern: str = ""  # that a text must match, or that the files on offer do
    limits: tuple[float, float] = (-math.inf, math.inf)
    allows: tuple[str, ...] = ()  # of a table of features: "none protected", or "reasons"
    argument: str = ""  # of the public function, if that is not its name
    heading: str = ""  # of the section that it starts
    more: bool = False  # it is folded away while it is empty
    shared: bool = False  # a job that goes on from a run takes it from there


@dataclass(frozen=True)
class Settings:
    values: Record  # by argument; an empty or hidden field has none
    files: Files  # those that the values name
    asked: list[Record]  # the same in words, as rows with a `label` and a `text`
    labels: dict[str, str]  # by argument


def read_form(fields: Sequence[Field], form: Record, files: Files) -> Settings:
    """Parse each field by its type. A field that is not shown has no effect."""
    if unknown := form.keys() - {one.name for one in fields}:
        raise InputError(f"The form has an unknown key: {min(unknown)!r}.")
    settings, shown = Settings({}, {}, [], {}), dict[str, Any]()
    for one in fields:
        if one.when and not re.search(one.when[1], str(shown.get(one.when[0], "")), re.I):
            continue
        argument, entered = one.argument or one.name, form.get(one.name) or one.default
        settings.labels[argument] = one.label
        if not entered or not str(entered).strip():
            if one.required and not form.get(one.unless):
                raise FieldError(one.name, f"“{one.label}” is needed.")
            continue
        shape, parse = _TYPES[one.type]
        try:
            shown[one.name] = entered = TypeAdapter(shape).validate_python(entered, strict=True)
            settings.values[argument] = parse(one, entered)
            named = {"file": [entered], "member": [entered], "files": entered}.get(one.type, ())
            if absent := [name for name in named if plain_name(name) not in files]:
                raise InputError(f"{absent[0]} is not among this investigation's files.")
        except ValidationError as error:
            raise FieldError(one.name, f"“{one.label}” is not in its form.") from error
        except InputError as error:
            raise FieldError(one.name, str(error)) from error
        settings.files.update({name: files[name] for name in named})
        settings.asked.extend(_rows(one, entered, files))
    return settings


def _number(one: Field, text: str) -> float:
    text = text.strip().removesuffix("%" if one.type == "percent" else "").strip()
    if not _NUMBER.fullmatch(text) or math.isinf(float(text)):
        raise InputError(f"{text!r} is not a number. Write it as 20000 or 0.5, with no comma.")
    number, (least, most) = Decimal(text), one.limits
    if not least <= float(number) <= most:
        span = f"at least {least:g}" if math.isinf(most) else f"from {least:g} to {most:g}"
        raise InputError(f"“{one.label}” must be {span}.")
    if one.type == "whole" and number != int(number):
        raise InputError(f"“{one.label}” must be a whole number.")
    if one.type == "percent":
        return float(number / 100)
    return int(number) if one.type in ("whole", "bands") and number == int(number) else float(text)


def _bands(one: Field, texts: dict[str, str]) -> dict[str, list[float]]:
    parts = {column: text.replace(";", " ").split() for column, text in texts.items()}
    return {column: [_number(one, cut) for cut in cuts] for column, cuts in parts.items() if cuts}


def _text(one: Field, text: str) -> str:
    if one.pattern and not re.fullmatch(one.pattern, text.strip()):
        raise InputError(f"{text!r} cannot be “{one.label}”. {one.hint}")
    return text.strip()


def _chosen(one: Field, chosen: str | list[str]) -> str | list[str]:
    if {*([chosen] if isinstance(chosen, str) else chosen)} - one.options.keys():
        raise InputError(f"Choose from: {', '.join(one.options.values())}.")
    return chosen


def _features(one: Field, entered: Record) -> Record:
    """Return the protected features, and the schema with any that the model does not read."""
    protected = TypeAdapter(list[str]).validate_python(entered.get("protected", []))
    domain = TypeAdapter(Record).validate_python(entered.get("domain"))
    own, spare = (
        TypeAdapter(list[Record]).validate_python(listed)
        for listed in (domain.get("features"), entered.get("spare", []))
    )
    if not protected and "none protected" not in one.allows:
        raise InputError("Tick at least one protected feature.")
    if entered.get("unsure") and not entered.get("confirmed"):
        raise InputError("Check the order of the features and their values, and tick the box.")
    features = own + [feature for feature in spare if feature.get("name") in protected]
    return {"schema": domain | {"features": features}, "protected": protected}


def _as_given(one: Field, entered: object) -> object:
    return entered


_TYPES: dict[FieldType, tuple[Any, Callable[[Field, Any], object]]] = {
    "file": (str, _as_given),
    "files": (list[str], _as_given),
    "member": (str, _as_given),  # one of the files of another field
    "column": (str, _as_given),
    "columns": (list[str], _as_given),
    "values": (dict[str, list[str]], _as_given),  # of each column that another field names
    "value": (dict[str, str], _as_given),
    "bands": (dict[str, str], _bands),
    "choice": (str, _chosen),
    "ticks": (list[str], _chosen),
    "text": (str, _text),
    "date": (str, _text),
    "number": (str, _number),
    "whole": (str, _number),
    "percent": (str, _number),
    "features": (Record, _features),
    "question": (Record, _as_given),  # which only the opened subject can parse
}


def _rows(one: Field, entered: Any, files: Files) -> Iterator[Record]:
    def words(value: Any) -> str:
        if isinstance(value, dict):
            return "; ".join(f"{column}: {words(own)}" for column, own in value.items())
        if isinstance(value, list):
            return ", ".join(map(words, value))
        if one.type in ("file", "files"):  # two versions of a file differ in their digests
            return f"{value} ({files[value][:8]})"
        return one.options.get(value, value)

    if one.type == "features":
        yield from _schema_rows(**_features(one, entered))
    elif one.type != "question":
        yield {"label": one.label, "text": words(entered)}


def _schema_rows(schema: Record, protected: list[str]) -> Iterator[Record]:
    yield {"label": "Protected", "text": ", ".join(protected) or "none"}
    parts = {f"Feature {feature.get('name')}": feature for feature in schema["features"]}
    parts["Schema"] = {key: schema.get(key) for key in ("constraints", "links", "decision")}
    for label, part in parts.items():
        yield {"label": label, "text": _spelled(part), "minor": True}


def _spelled(part: object) -> str:
    """Write what is stated in a part of a schema, as in "type integer; min 18; max 80"."""
    if isinstance(part, dict):
        stated = {k: v for k, v in part.items() if k != "name" and v is not None and v != []}
        usual = (("input", True), ("missing", False))
        return "; ".join(f"{k} {_spelled(v)}" for k, v in stated.items() if (k, v) not in usual)
    return ", ".join(map(_spelled, part)) if isinstance(part, list) else str(part)
