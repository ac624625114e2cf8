"""Tells code from other models by how it is named, with none of the imports that code needs."""

import inspect
import os
import re
from pathlib import Path

C_SUFFIXES = frozenset((".c", ".h"))
CPP_SUFFIXES = frozenset((".cpp", ".cc", ".cxx", ".c++", ".hpp", ".hh", ".hxx"))
NAMED = re.compile(r"(.+?\.[\w+]+):([\w:.<>]+)")


def is_compiled(path: Path) -> bool:
    return path.suffix.lower() in C_SUFFIXES | CPP_SUFFIXES


def may_be_code(source: object) -> bool:
    if isinstance(source, str | os.PathLike):
        return bool(NAMED.fullmatch(os.fspath(source))) or is_compiled(Path(source))
    return inspect.isfunction(source)
