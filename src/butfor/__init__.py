"""Counterfactual audits of automated decisions, with evidence that anyone can replay."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from butfor._core.errors import ButforError, InputError

if TYPE_CHECKING:
    from butfor._core.formats.services.service import Service
    from butfor._core.tasks.ask import AskResult, Question, Subject, ask
    from butfor._core.tasks.audit import AuditResult, audit
    from butfor._core.tasks.demo import demo
    from butfor._core.tasks.locate import LocateResult, locate
    from butfor._core.tasks.prove import ProveResult, prove
    from butfor._core.tasks.repair import RepairResult, repair
    from butfor._core.tasks.schema import schema
    from butfor._core.tasks.search import SG, SearchResult, search
    from butfor._core.tasks.searching.recheck import recheck
    from butfor._core.tasks.verify import VerifyResult, verify
    from butfor._core.web.server import serve

__version__ = "0.1.0"

__all__ = [
    "SG",
    "AskResult",
    "AuditResult",
    "ButforError",
    "InputError",
    "LocateResult",
    "ProveResult",
    "Question",
    "RepairResult",
    "SearchResult",
    "Service",
    "Subject",
    "VerifyResult",
    "ask",
    "audit",
    "demo",
    "locate",
    "prove",
    "recheck",
    "repair",
    "schema",
    "search",
    "serve",
    "verify",
]

# Tasks load on first use, so that `butfor --help` does not wait for pandas and Numba.
_HOMES = {
    "formats.services.service": ("Service",),
    "tasks.audit": ("audit", "AuditResult"),
    "tasks.schema": ("schema",),
    "tasks.demo": ("demo",),
    "tasks.prove": ("prove", "ProveResult"),
    "tasks.search": ("search", "SearchResult", "SG"),
    "tasks.searching.recheck": ("recheck",),
    "tasks.ask": ("ask", "AskResult", "Question", "Subject"),
    "tasks.locate": ("locate", "LocateResult"),
    "tasks.repair": ("repair", "RepairResult"),
    "tasks.verify": ("verify", "VerifyResult"),
    "web.server": ("serve",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"butfor._core.{home}"), name)
    raise AttributeError(f"module 'butfor' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
