"""Counterfactual audits of automated decisions, with evidence that anyone can replay."""

from importlib import import_module
from typing import Any

from butfor._core.errors import ButforError, InputError, ReplayError

__version__ = "0.1.0"

# Tasks load on first use, so that `butfor --help` does not wait for pandas and Numba.
_HOMES = {
    "audit": "audit",
    "AuditResult": "audit",
    "schema": "schema",
    "demo": "demo",
    "prove": "prove",
    "search": "search",
    "ask": "ask",
    "Question": "ask",
    "locate": "locate",
    "repair": "repair",
}

__all__ = ["ButforError", "InputError", "ReplayError"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'butfor' has no attribute {name!r}")
    return getattr(import_module(f"butfor._core.tasks.{_HOMES[name]}"), name)
