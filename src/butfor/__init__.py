"""Counterfactual audits of automated decisions, with evidence that anyone can replay."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from butfor._core.errors import ButforError, InputError

if TYPE_CHECKING:
    from butfor._core.api.ask import AskResult, Question, Subject, ask
    from butfor._core.api.demo import demo
    from butfor._core.api.disparity import disparity
    from butfor._core.api.fairness import audit, prove, search
    from butfor._core.api.reasons import reasons
    from butfor._core.api.repair import locate, repair
    from butfor._core.api.schema import schema
    from butfor._core.api.verify import verify
    from butfor._core.fairness.searching.recheck import recheck
    from butfor._core.formats.services.service import Service
    from butfor._core.results.disparity import DisparityResult
    from butfor._core.results.fairness import AuditResult, ProveResult
    from butfor._core.results.reasons import ReasonsResult
    from butfor._core.results.repair import LocateResult, RepairResult
    from butfor._core.results.search import SearchResult
    from butfor._core.results.verify import VerifyResult
    from butfor._core.search.sg_settings import SG
    from butfor._core.web.server import serve

__version__ = "0.1.0"

__all__ = [
    "SG",
    "AskResult",
    "AuditResult",
    "ButforError",
    "DisparityResult",
    "InputError",
    "LocateResult",
    "ProveResult",
    "Question",
    "ReasonsResult",
    "RepairResult",
    "SearchResult",
    "Service",
    "Subject",
    "VerifyResult",
    "ask",
    "audit",
    "demo",
    "disparity",
    "locate",
    "prove",
    "reasons",
    "recheck",
    "repair",
    "schema",
    "search",
    "serve",
    "verify",
]

# Tasks load on first use, so that `butfor --help` does not wait for pandas and Numba.
_HOMES = {
    "api.ask": ("ask", "AskResult", "Question", "Subject"),
    "api.demo": ("demo",),
    "api.disparity": ("disparity",),
    "api.fairness": ("audit", "prove", "search"),
    "api.reasons": ("reasons",),
    "api.repair": ("locate", "repair"),
    "api.schema": ("schema",),
    "api.verify": ("verify",),
    "fairness.searching.recheck": ("recheck",),
    "formats.services.service": ("Service",),
    "results.disparity": ("DisparityResult",),
    "results.fairness": ("AuditResult", "ProveResult"),
    "results.reasons": ("ReasonsResult",),
    "results.repair": ("LocateResult", "RepairResult"),
    "results.search": ("SearchResult",),
    "results.verify": ("VerifyResult",),
    "search.sg_settings": ("SG",),
    "web.server": ("serve",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"butfor._core.{home}"), name)
    raise AttributeError(f"module 'butfor' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
