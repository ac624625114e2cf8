"""The checks of a report, in the terminal."""

from rich.console import RenderableType

from butfor._core.api.verify import VerifyResult
from butfor._core.report import layout, words

MARKS = {"confirmed": "ok", "failed": "FAILED", "unchecked": "not checked"}


def terminal(result: VerifyResult) -> RenderableType:
    lines = ((MARKS[c.outcome], words.value(c.claim), words.value(c.detail)) for c in result.checks)
    style = "bold green" if result.passed else "bold red"
    return layout.page(answer(result), layout.facts(lines), style=style)


def answer(result: VerifyResult) -> str:
    if failed := [check.claim for check in result.checks if check.outcome == "failed"]:
        return f"Not verified: the check of {words.series(failed)} failed."
    if left := sum(check.outcome == "unchecked" for check in result.checks):
        return f"Verified in part: no check failed, and {left} could not be made."
    return "Verified: every check passed."
