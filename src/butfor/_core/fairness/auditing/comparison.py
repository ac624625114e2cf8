"""An audit beside an earlier one: what got better, and what got worse."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal

from butfor._core.errors import InputError, abridge
from butfor._core.fairness.auditing.gates import Gate, at_most, share_flipped
from butfor._core.fairness.evidence import Rate, Verdict
from butfor._core.results.result import Frozen

if TYPE_CHECKING:
    from butfor._core.api.audit import AuditResult

Range = tuple[float, float]

_ROUNDING = 1e-12


class Change(Frozen):
    """One figure, then and now."""

    figure: Literal["flipped", "ratio", "rate"]
    features: tuple[str, ...] = ()  # of the grouping, for a ratio
    before: float
    after: float
    trend: Literal["better", "worse", "same", "unclear"]  # unclear: within their uncertainty
    worse_by: Range  # what is known of how much worse it got; negative is better


class Comparison(Frozen):
    model: str  # the earlier one
    verdict: Verdict
    changes: tuple[Change, ...]
    notes: tuple[str, ...] = ()


def check_comparable(old: "AuditResult", protected: Sequence[str], where: str | None) -> None:
    if set(old.protected) != set(protected) or old.where != where:
        only = f" where {old.where!r}" if old.where else ""
        raise InputError(
            f"The baseline is an audit of {abridge(old.protected)}{only}. "
            "Ask the same question, to compare the answers."
        )


def compare(old: "AuditResult", new: "AuditResult") -> Comparison:
    changes, notes = list(_on_the_table(old, new)), []
    if old.favorable != new.favorable:
        notes.append("The favorable class differs from the baseline's, so no ratio is compared.")
    if old.domain.model_dump(exclude={"decision"}) != new.domain.model_dump(exclude={"decision"}):
        notes.append("The domain differs from the baseline's, so the rates are not compared.")
    elif old.rate.estimate is not None and new.rate.estimate is not None:
        worse_by = _difference(_likely(new.rate), _likely(old.rate))
        changes.append(_change("rate", old.rate.estimate, new.rate.estimate, worse_by))
    tables = [each.provenance and each.provenance.inputs.get("data") for each in (old, new)]
    if tables[0] and tables[1] and tables[0].sha256 != tables[1].sha256:
        notes.append("The table differs from the baseline's, which may itself move the figures.")
    return Comparison(
        model=old.model, verdict=old.verdict, changes=tuple(changes), notes=tuple(notes)
    )


def gate(comparison: Comparison, verdict: Verdict, limit: float) -> Gate:
    """Limit how much worse any figure is known to be. Sampling error alone never fails it."""
    if not comparison.changes:
        return at_most("max-worse", limit, -1.0, 1.0)
    least = max(change.worse_by[0] for change in comparison.changes)
    counted = [change.worse_by[1] for change in comparison.changes if change.figure != "rate"]
    judged = at_most("max-worse", limit, least, max([least, *counted]))
    if limit == 0 and (comparison.verdict, verdict) == ("fair", "unfair"):
        return judged.model_copy(update={"outcome": "failed"})  # however rare the new witnesses
    return judged


def _on_the_table(old: "AuditResult", new: "AuditResult") -> Iterator[Change]:
    if not (old.data and new.data and old.data.rows and new.data.rows):
        return
    before, after = ((each.flipped or 0) / each.rows for each in (old.data, new.data))
    worse_by = _difference(share_flipped(new.data), share_flipped(old.data))
    yield _change("flipped", before, after, worse_by)
    earlier = {frozenset(each.features): each.ratio for each in old.groupings}
    partial = any(each.unchecked or each.unread for each in (old.data, new.data))
    for grouping in new.groupings if old.favorable == new.favorable else ():
        ratio = earlier.get(frozenset(grouping.features))
        if ratio is not None and grouping.ratio is not None:
            drop = (-1.0, 1.0) if partial else (ratio - grouping.ratio,) * 2
            change = _change("ratio", ratio, grouping.ratio, (drop[0], drop[1]))
            yield change.model_copy(update={"features": grouping.features})


def _likely(rate: Rate) -> Range:
    return rate.interval or (rate.lower, rate.upper)


def _difference(one: Range, other: Range) -> Range:
    return one[0] - other[1], one[1] - other[0]


def _change(
    figure: Literal["flipped", "ratio", "rate"], before: float, after: float, worse_by: Range
) -> Change:
    least, most = (0.0 if abs(end) < _ROUNDING else end for end in worse_by)
    trend: Literal["better", "worse", "same", "unclear"] = "same" if least == most else "unclear"
    trend = "worse" if least > 0 else "better" if most < 0 else trend
    return Change(figure=figure, before=before, after=after, trend=trend, worse_by=(least, most))
