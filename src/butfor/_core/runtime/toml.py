"""Writes TOML that is easy to edit: one line for each item of a list."""

import json
import math
from collections.abc import Mapping
from typing import Any


def to_toml(document: Mapping[str, Any]) -> str:
    """Write plain values, then lists, then a section for each mapping that is not empty."""
    lines, sections = [], []
    for key, item in document.items():
        if isinstance(item, Mapping):
            entries = [f"{key_literal(name)} = {literal(value)}" for name, value in item.items()]
            sections += [f"[{key_literal(key)}]", *entries, ""] if entries else []
        elif isinstance(item, list | tuple):
            lines += [f"{key_literal(key)} = [", *(f"  {literal(each)}," for each in item), "]", ""]
        else:
            lines += [f"{key_literal(key)} = {literal(item)}", ""]
    return "\n".join(lines + sections)


def literal(item: Any) -> str:
    if isinstance(item, dict):
        pairs = (f"{key_literal(key)} = {literal(value)}" for key, value in item.items())
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(item, list | tuple):
        return "[" + ", ".join(map(literal, item)) + "]"
    if isinstance(item, float) and not math.isfinite(item):
        return str(item)
    # JSON's scalars are TOML's, except that TOML wants DEL escaped too.
    return json.dumps(item, ensure_ascii=False).replace("\x7f", "\\u007f")


def key_literal(key: str) -> str:
    return key if key.isascii() and key.isidentifier() else literal(key)
