"""Reads a schema from a TOML file."""

import os
from collections.abc import Mapping
from typing import Any

from butfor._core.errors import InputError
from butfor._core.runtime.files import StrPath, read_toml, validate
from butfor._core.space.condition import Condition
from butfor._core.space.schema import Schema
from butfor._core.space.tables.spelling import Matcher

SchemaSource = StrPath | Schema | Mapping[str, Any]

FORMAT = 1


def read_schema(source: SchemaSource) -> Schema:
    """Read a schema from a file, or from a dict of the same shape."""
    if isinstance(source, Schema):
        return source
    if isinstance(source, Mapping):
        origin, content = "the schema", source
    elif isinstance(source, str | os.PathLike):
        origin, content = os.fspath(source), read_toml(source)
    else:
        raise InputError(f"schema must be a path, a dict or a Schema, not {type(source).__name__}.")
    content = _with_plain_keys(content)
    if isinstance(stated := content.get("format"), int) and stated > FORMAT:
        raise InputError(f"{origin}: is in format {stated}, which needs a newer butfor.")
    schema = validate(Schema, content, origin)
    for text in schema.constraints:
        Condition.of(schema, text, f"{origin}: constraints")
    return schema


def _with_plain_keys(content: Any, depth: int = 0) -> Any:
    """Fold the case of keys and of `type`. A link's roles, three levels down, are users' values."""
    if isinstance(content, Mapping) and depth < 2:
        folded = {
            str(k).strip().lower(): _with_plain_keys(v, depth + 1) for k, v in content.items()
        }
        if isinstance(folded.get("type"), str):
            folded["type"] = folded["type"].strip().lower()
        if str(folded.get("format")).strip().isdecimal():
            folded["format"] = int(folded["format"])
        classes, favorable = folded.get("classes"), folded.get("favorable")
        if isinstance(classes, list) and all(isinstance(c, str) for c in (*classes, favorable)):
            index = Matcher(classes).index(favorable)
            folded["favorable"] = favorable if index is None else classes[index]
        for key in ("min", "max"):
            if isinstance(folded.get(key), str):
                folded[key] = folded[key].replace("−", "-")
        return folded
    if isinstance(content, list | tuple) and depth < 2:
        return [_with_plain_keys(item, depth) for item in content]
    return content
