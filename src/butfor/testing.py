"""Checks of a model for a test suite."""

from typing import TYPE_CHECKING, Any

import butfor

if TYPE_CHECKING:
    from butfor import AuditResult

__all__ = ["assert_audit"]


def assert_audit(model: object, **arguments: Any) -> "AuditResult":
    """Run `butfor.audit`, and fail with its report unless every gate passes.

    An undecided gate fails too. With no gate, the verdict must be "fair".
    """
    __tracebackhide__ = True  # pytest then points at the caller
    result = butfor.audit(model, **arguments)
    passed = all(gate.outcome == "passed" for gate in result.gates)
    if not passed or not (result.gates or result.verdict == "fair"):
        raise AssertionError(f"The audit did not pass.\n\n{result}")
    return result
