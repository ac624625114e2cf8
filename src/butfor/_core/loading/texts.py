"""Texts, and the scikit-learn pipelines, functions and services that read them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from butfor._core.errors import InputError, option
from butfor._core.graph.opaque import OpaqueModel
from butfor._core.loading.load import load_model
from butfor._core.runtime.files import read_text
from butfor._core.space.schema import Feature, Schema
from butfor._core.space.tables import TableSource, read_table
from butfor._core.space.wording import check_count

MAX_CHARACTERS = 100_000  # of one text
_SUFFIXES = (".txt", ".md")


def read_texts(data: TableSource | Sequence[str], column: str) -> tuple[str, list[str]]:
    """Return where texts come from, and those of a table's column, a folder's files or a list."""
    if isinstance(data, list | tuple) and all(isinstance(text, str) for text in data):
        origin, texts = "the texts", list(data)
    elif isinstance(data, str | os.PathLike) and (files := _text_files(Path(data))):
        check_count(len(files))
        origin, texts = os.fspath(data), [read_text(file, 4 * MAX_CHARACTERS) for file in files]
    else:
        table = read_table(data, [column])  # type: ignore[arg-type]
        if table.find(column) is None and len(table.columns) == 1:
            raise InputError(
                f"{table.origin}: has no column {column!r}. Give it that header, or name its own "
                f"with {option('text')}."
            )
        cells = table[column]
        known = [cell if isinstance(cell, str) else "" for cell in cells.distinct.tolist()]
        origin, texts = table.origin, [known[place] for place in cells.positions]
    for row, text in enumerate(texts, 1):
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"{origin}: text {row:,} is over {MAX_CHARACTERS:,} characters.")
    return origin, texts


def _text_files(folder: Path) -> list[Path]:
    files = folder.iterdir() if os.path.isdir(folder) else ()  # noqa: PTH112
    return sorted(f for f in files if f.suffix.lower() in _SUFFIXES and not f.name.startswith("."))


def load_reader(
    model: object,
    texts: Sequence[str],
    column: str,
    *,
    trust: bool,
    threshold: float | None = None,
    tolerance: float | None = None,
) -> OpaqueModel:
    """Load a model of text as one of a single category, whose values are these distinct texts."""
    schema = Schema(features=(Feature(name=column, type="category", values=tuple(texts)),))
    loaded = load_model(model, schema=schema, threshold=threshold, tolerance=tolerance, trust=trust)
    reader = loaded.model
    if not isinstance(reader, OpaqueModel) or not reader.schema.features[0].input:
        raise InputError(
            f"{reader.name}: does not read text. Wrap it in a function that does, and name that "
            "as file.py:name."
        )
    estimator = getattr(reader.function, "__self__", None)
    if estimator is None or hasattr(estimator, "feature_names_in_"):
        return reader
    # A vectorizer takes a list. Given a DataFrame, it would read the names of the columns.
    return replace(reader, arrange=lambda rows: [texts[int(code)] for code in rows[:, 0]])
