"""Tables in JSON: a list of records, one record on each line, or as pandas writes them."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from butfor._core.errors import InputError
from butfor._core.runtime.files import StrPath, decode


def is_json(path: StrPath) -> bool:
    return Path(path).suffix.lower() in (".json", ".jsonl", ".ndjson")


def read_json(content: bytes, origin: str) -> pd.DataFrame:
    """pandas.read_json would turn some numbers into dates, and codes such as "01" into numbers."""
    text, decoder, documents, at = decode(content).rstrip(), json.JSONDecoder(), [], 0
    try:
        while at < len(text):
            at = json.decoder.WHITESPACE.match(text, at).end()  # type: ignore[attr-defined]
            document, at = decoder.raw_decode(text, at)
            documents.append(document)
        frame = _frame(documents[0] if len(documents) == 1 else documents)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(f"{origin}: is not a table in JSON: {error}.") from error
    return frame.where(frame.notna()).infer_objects()  # null is NaN, as to pandas


def _frame(document: Any) -> pd.DataFrame:
    match document:
        case {"columns": list(names), "data": list(rows)}:
            return pd.DataFrame(rows, columns=names)
        case {"schema": dict(schema), "data": list(records)}:
            frame, keys = pd.DataFrame(records), schema.get("primaryKey")
            return frame.set_index(keys) if keys else frame
        case dict() if all(isinstance(own, dict | list) for own in document.values()):
            (first, *rest) = document.values() or [[]]
            if not rest and first and all(isinstance(record, dict) for record in first):
                return pd.DataFrame(first)  # under one key, such as "applicants"
            frame = pd.DataFrame(document)
            by_row = all(map(str.isdecimal, document)) and not all(
                map(str.isdecimal, map(str, frame.index))
            )
            return frame.T if by_row else frame
        case dict():
            return pd.DataFrame([document])
        case list() if all(isinstance(row, dict | list) for row in document):
            return pd.DataFrame(document)
    raise ValueError('it must list records, as in [{"age": 30}, {"age": 41}]')
