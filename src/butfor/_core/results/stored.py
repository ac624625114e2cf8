"""Reads a stored report. That runs nothing which the report names."""

import json
import os
from typing import Any, TypeVar

from butfor._core.errors import InputError
from butfor._core.results.result import Result
from butfor._core.runtime.files import StrPath, read_text, validate

Kind = TypeVar("Kind", bound=Result)

FORMAT = 1
MAX_REPORT_BYTES = 256 * 2**20


def read_document(path: StrPath) -> dict[str, Any]:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A report must be a path or a result, not {type(path).__name__}.")
    text = read_text(path, MAX_REPORT_BYTES)
    try:
        document = json.loads(text)
    except RecursionError as error:
        raise InputError(f"{path}: is nested too deeply.") from error
    except ValueError as error:
        raise InputError(f"{path}: is not valid JSON: {error}.") from error
    if not isinstance(document, dict) or not isinstance(document.get("command"), str):
        raise InputError(f"{path}: is not a report that butfor wrote as JSON.")
    if isinstance(stated := document.get("format"), int) and stated > FORMAT:
        raise InputError(f"{path}: is in format {stated}, which needs a newer butfor.")
    return document


def read_report(source: StrPath | Kind, kind: type[Kind]) -> Kind:
    if isinstance(source, kind):
        return source
    if isinstance(source, Result):
        raise InputError(f"A result of {kind.task} is needed, not one of {source.task}.")
    document = read_document(source)
    if document["command"] != kind.task:
        raise InputError(f"{source}: is a report of {document['command']!r}, not of {kind.task}.")
    return validate(kind, document, source)
