"""Finds the worked examples, which live outside the core."""

import pkgutil
from functools import cache
from importlib import import_module
from types import ModuleType

_PACKAGE = "butfor._examples"


@cache
def examples() -> dict[str, ModuleType]:
    found = pkgutil.iter_modules(import_module(_PACKAGE).__path__)
    return {module.name: import_module(f"{_PACKAGE}.{module.name}") for module in found}
