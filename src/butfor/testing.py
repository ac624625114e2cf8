"""Checks of a model for a test suite."""

from typing import TYPE_CHECKING, Any

import butfor

if TYPE_CHECKING:
    from butfor import AuditResult

__all__ = ["assert_audit"]


def assert_audit(model: object, **arguments: Any) -> "AuditResult":
    """Run `butfor.audit` with these arguments, and fail with its report unless every gate passes.

    An undecided gate fails too. With no gate, the verdict must be "fair", with no row of the table
    outside the domain, and no input through which a protected feature may act unseen.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    result = butfor.audit(model, **arguments)
    fair = result.verdict == "fair" and not (
        result.unvaried or (result.data and result.data.missed)
    )
    if result.status or not (result.gates or fair):
        raise AssertionError(f"The audit did not pass.\n\n{result}")
    return result
