"""The checks of a report."""

from butfor._core.report import words
from butfor._core.report.sections import Fact, Facts, Report, Tone, section
from butfor._core.results.verify import Check, VerifyResult

_MARKS: dict[str, tuple[str, Tone]] = {
    "failed": ("FAILED", "bad"),
    "due": ("NOT MADE", "unknown"),
    "confirmed": ("ok", ""),
    "unchecked": ("not checked", ""),
}


def report(result: VerifyResult) -> Report:
    checks = sorted(result.checks, key=lambda check: list(_MARKS).index(_outcome(check)))
    lines = [
        Fact(mark, f"{check.claim}: {check.detail}", tone)
        for check in checks
        for mark, tone in [_MARKS[_outcome(check)]]
    ]
    answer = "Verified, but for the fields that are listed as not checked."
    worst = [check.claim for check in checks if _outcome(check) == _outcome(checks[0])]
    if result.status:
        how = "failed" if result.status == 1 else "could not be made"
        answer = f"Not verified: the check of {words.series(worst)} {how}."
    title, sections = f"Verification of {result.report}", [section("", Facts(lines))]
    return Report(title, answer, lines[0].tone or "good", f"Report {result.report}", sections)


def _outcome(check: Check) -> str:
    return "due" if check.due else check.outcome
