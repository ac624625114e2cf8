"""Limits on how far groups may differ.

A gate passes or fails only if it would whatever the rows that could not be used hold. Its figures
are exact fractions until the end, so that exactly 0.8 is never below 0.8.
"""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from butfor._core.errors import InputError, abridge, option
from butfor._core.results.gates import Gate, NamedGroup
from butfor._core.results.groups import Count, Group, Grouping

GROUP_GATES = ("min-ratio", "max-error-gap")
_ERROR_RATES = ("wrongly_refused", "wrongly_approved")


@dataclass(frozen=True)
class Unused:
    """What is missing from the figures, of people who may be in any group."""

    rows: Count = 0
    unbounded: bool = False  # nothing is known: the table goes on, or may have been misread
    reasons: Sequence[str] = ()
    min_group: float = 0.0  # which those people could push a group under


class _Range(NamedTuple):
    """A group's rate, and the least and the most that it could be."""

    group: Group
    rate: Fraction
    least: Fraction
    most: Fraction


def check_shares(limits: Mapping[str, float]) -> None:
    for name, limit in limits.items():
        if not 0 <= limit <= 1:
            raise InputError(f"{option(name)} must be from 0 to 1 (5% is 0.05), not {limit:g}.")


def group_gates(
    limits: Mapping[str, float], groupings: Sequence[Grouping], unused: Unused
) -> list[Gate]:
    judges = zip(GROUP_GATES, (_min_ratio, _max_error_gap), strict=True)
    return [judge(limits[name], groupings, unused) for name, judge in judges if name in limits]


def at_most(
    name: str,
    limit: float,
    lower: float,
    upper: float,
    reasons: Sequence[str],
    groups: Iterable[NamedGroup] = (),
    *,
    sure: bool = True,
) -> Gate:
    passed, failed = sure and upper <= limit, sure and lower > limit
    return _gate(name, limit, lower, upper, reasons, groups, passed, failed)


def _gate(
    name: str,
    limit: float,
    lower: float,
    upper: float,
    reasons: Sequence[str],
    groups: Iterable[NamedGroup],
    passed: bool,
    failed: bool,
) -> Gate:
    return Gate(
        name=name,
        limit=limit,
        lower=lower,
        upper=upper,
        outcome="passed" if passed else "failed" if failed else "undecided",
        groups=tuple(groups),
        reasons=() if passed or failed else tuple(dict.fromkeys(reasons)),
    )


def named(
    group: Group, figure: float, against: NamedGroup | None = None, measure: str | None = None
) -> NamedGroup:
    fields = {"name": group.name, "rows": group.rows, "against": against, "measure": measure}
    return NamedGroup.model_validate({"figure": figure, **fields})


def _range(group: Group, some: Count, of: Count, missing: Count) -> _Range:
    some_, of_, more = Fraction(some), Fraction(of), Fraction(missing)
    return _Range(group, some_ / (of_ or 1), some_ / (of_ + more), (some_ + more) / (of_ + more))


def _plain(figure: Fraction, group: Group) -> float:
    """Sums of fractional weights have been rounded, so their last digits mean nothing."""
    return float(figure) if isinstance(group.rows, int) else round(float(figure), 12)


def _members(grouping: Grouping) -> list[Group]:
    return [group for group in grouping.groups if group.left_out in (None, "undecided")]


def _stays(group: Group, grouping: Grouping, unused: Unused) -> bool:
    """Tell whether a group is in the gate whichever groups the unused rows belong to."""
    if not (unused.rows and unused.min_group):
        return True
    total = unused.rows + sum(member.rows + member.undecided for member in grouping.groups)
    return (group.rows + group.undecided) / total >= unused.min_group


def _extremes(ranges: Sequence[_Range]) -> Iterator[tuple[_Range, _Range]]:
    """Yield the pairs of different groups among which is the pair that can be farthest apart."""
    for low in heapq.nsmallest(2, ranges, key=lambda rates: rates.least):
        for high in heapq.nlargest(2, ranges, key=lambda rates: rates.most):
            if low is not high:
                yield low, high


def _empty(groupings: Sequence[Grouping]) -> list[str]:
    count = max((sum(g.undecided for g in _members(grouping)) for grouping in groupings), default=0)
    return [f"The decision is empty for {count:,.0f} of the people compared."] if count else []


def _min_ratio(limit: float, groupings: Sequence[Grouping], unused: Unused) -> Gate:
    lacking = [
        f"There is no ratio by {abridge(grouping.features)}: it has one group, or nobody approved."
        for grouping in groupings
        if grouping.ratio is None
    ]
    lower, upper, ratios = 1.0, 1.0, list[NamedGroup]()
    reasons = [*unused.reasons, *lacking, *_empty(groupings)]
    for grouping in (grouping for grouping in groupings if grouping.ratio is not None):
        members = _members(grouping)
        rates = [_range(g, g.approved, g.rows, g.undecided + unused.rows) for g in members]
        estimates: dict[str | None, list[_Range]] = {None: rates}
        if any(group.weighted for group in members):
            # Neither estimate is a bound, so the gate is decided only where they agree.
            estimates = {"weighted": rates, "linear": _linear(members)}
            reasons.append("The weighted and the linear estimate do not settle it together.")
        uppers = []
        for measure, ranges in estimates.items():
            least, most, found = _ratios(ranges, grouping, unused, measure)
            lower = min(lower, least)
            ratios += found
            uppers.append(most)
        upper = min(upper, max(uppers))
    if unused.reasons or lacking or not groupings:
        lower = 0.0  # unused rows can be a group of their own
    if unused.unbounded:
        upper = 1.0
    ratios.sort(key=lambda group: group.figure)
    below = sorted((g for g in ratios[1:] if g.figure < limit), key=lambda group: -group.rows)
    groups, passed = [*ratios[:1], *below], lower >= limit
    return _gate("min-ratio", limit, lower, upper, reasons, groups, passed, upper < limit)


def _linear(members: Sequence[Group]) -> list[_Range]:
    ranges = []
    for group in members:
        if group.linear is None:
            return []
        rate, leeway = group.linear.approval, group.linear.leeway
        ends = (Fraction(min(max(end, 0.0), 1.0)) for end in (rate, rate - leeway, rate + leeway))
        ranges.append(_Range(group, *ends))
    return sorted(ranges, key=lambda rates: rates.rate)


def _ratios(
    ranges: Sequence[_Range], grouping: Grouping, unused: Unused, measure: str | None
) -> tuple[float, float, list[NamedGroup]]:
    """Bound the lowest rate over the highest, and give each group's. The ranges rise."""
    if not ranges or not (top := ranges[-1]).least:
        return 0.0, 1.0, []
    least = min(low.least / high.most if high.most else 0 for low, high in _extremes(ranges))
    sure = [rates for rates in ranges[:-1] if _stays(rates.group, grouping, unused)]
    best = [rates.most / top.least for rates in sure if _stays(top.group, grouping, unused)]
    against = named(top.group, 1.0)
    found = [
        named(rates.group, _plain(rates.rate / top.rate, rates.group), against, measure)
        for rates in ranges[:-1]
        if rates.group.rows
    ]
    return _plain(Fraction(least), top.group), _plain(min([Fraction(1), *best]), top.group), found


def _max_error_gap(limit: float, groupings: Sequence[Grouping], unused: Unused) -> Gate:
    """Limit how far any group's false negative or false positive rate is above the lowest."""
    lower, upper, gaps, lacking = 0.0, 0.0, [], []
    for grouping in groupings:
        for measure in _ERROR_RATES:
            ranges = list(_error_ranges(grouping, measure, unused))
            known = [rates for rates in ranges if getattr(rates.group, measure) is not None]
            if len(known) < 2:
                rate = measure.replace("_", " ")
                lacking.append(
                    f"No two groups by {abridge(grouping.features)} have a share {rate}."
                )
                continue
            best = min(known, key=lambda rates: (rates.rate, -rates.group.rows))
            widest = max(high.most - low.least for low, high in _extremes(ranges))
            upper = max(upper, _plain(widest, best.group))
            if sure := [rates for rates in known if _stays(rates.group, grouping, unused)]:
                narrowest = max(r.least for r in sure) - min(r.most for r in sure)
                lower = max(lower, _plain(narrowest, best.group))
            against = named(best.group, 0.0)
            gaps += [
                named(rates.group, _plain(rates.rate - best.rate, best.group), against, measure)
                for rates in known
                if rates is not best
            ]
    reasons = [*unused.reasons, *lacking]
    if any(group.weighted for grouping in groupings for group in grouping.groups):
        reasons.append("Error rates that are weighted by probabilities understate gaps.")
    if reasons or not groupings:
        upper = 1.0
    gaps.sort(key=lambda group: -group.figure)
    above = sorted((g for g in gaps[1:] if g.figure > limit), key=lambda group: -group.rows)
    reasons = reasons or ["Rows with an empty decision or label could tip it."]
    lower *= not unused.unbounded
    return at_most("max-error-gap", limit, lower, upper, reasons, [*gaps[:1], *above])


def _error_ranges(grouping: Grouping, measure: str, unused: Unused) -> Iterator[_Range]:
    for group in _members(grouping):
        share = group.errors and getattr(group.errors, measure)
        unlabeled = group.errors.unlabeled if group.errors else group.rows
        if (missing := unlabeled + group.undecided + unused.rows) or share:
            yield _range(group, share.count if share else 0, share.of if share else 0, missing)
