"""Checks the report of a log by reading the log again, and what a filed page says of itself."""

import math
from collections.abc import Iterator

from butfor._core.fairness.disparity import study
from butfor._core.groups.options import GroupOptions
from butfor._core.loading.records.log import LogOptions
from butfor._core.results.disparity import DisparityResult, GroupResult
from butfor._core.results.verify import Check
from butfor._core.verification.check import pending, unchecked
from butfor._core.verification.request import Request

_CLAIMS = {
    "data": ("data", "has the rows counted, and those left out"),
    "question": ("protected terms", "is the one that was asked"),
    "groupings": ("groupings everyone doubts", "have every count, ratio, interval and test shown"),
    "gates": ("gates", "have the outcomes that follow from the figures"),
}


def check_disparity(request: Request, report: DisparityResult) -> Iterator[Check]:
    options, data = request.options(LogOptions), report.data
    yield from check_filing(request, report, options, always=True)
    yield unchecked("table, notes", "tell of the file, and not of the decisions")
    fields = " ".join(names for names, _ in _CLAIMS.values())
    if "data" not in request.inputs.found:
        yield pending("groupings", "need the table", fields)
        return
    most = data.rows + data.missed if data and data.unread else math.inf
    table = request.inputs.found["data"]
    again = study(table, options, request.budget, request.progress, most)  # type: ignore[arg-type]
    if request.budget.cancelled:
        yield pending("groupings", "the table was not finished", fields)
        return
    # To leave out a list is to claim that it is empty.
    request.document.update({key: request.document.get(key, []) for key in ("groupings", "gates")})
    for claim, (names, confirmed) in _CLAIMS.items():
        yield request.same(claim, {name: getattr(again, name) for name in names.split()}, confirmed)


def check_filing(
    request: Request, report: GroupResult, options: GroupOptions, *, always: bool
) -> Iterator[Check]:
    filing = (
        options.filing(report.filing.date if report.filing else None)
        if always or options.filed
        else None
    )
    yield request.same(
        "filing", {"filing": filing}, "is as it was given, which is the author's word"
    )
    if filing and options.date is None:
        yield unchecked("filing.date", "is that of the author's clock")
