"""What `verify` returns."""

from typing import ClassVar, Literal

from butfor._core.results.result import Frozen, Result


class Check(Frozen):
    """The outcome of checking one claim."""

    claim: str
    """An input's role, or a field of the report."""
    outcome: Literal["confirmed", "failed", "unchecked"]
    """Whether the claim holds."""
    detail: str
    """What was found, or why nothing was."""
    due: bool = False
    """Whether an unchecked claim could be checked with a missing file or more time."""
    fields: tuple[str, ...] = ()
    """The report's fields that this accounts for, each with all that lies under it."""


class VerifyResult(Result):
    """What `verify` found."""

    task: ClassVar[str] = "verify"

    passed: bool
    """Whether every check that was due was made, and none failed."""
    report: str
    """The report's name."""
    checks: tuple[Check, ...]
    """Each check, and each field that is not checked."""

    @property
    def status(self) -> int:
        return 0 if self.passed else 1 if any(c.outcome == "failed" for c in self.checks) else 3
