"""The wording of how groups fare."""

from collections.abc import Iterator, Sequence

from butfor._core.fairness.auditing.gap import Gap, Proxy
from butfor._core.fairness.groups import SMALL_GROUP, Group, Grouping
from butfor._core.report import words

_LISTED = 5


def who_loses(groupings: Sequence[Grouping]) -> Iterator[str]:
    """Say which group is refused where it would otherwise be approved, and which is helped."""
    groups = groupings[-1].groups if groupings else ()
    for fate, counts in (
        ("refused, but would be approved", [(group.lose or 0, group) for group in groups]),
        ("approved, but could be refused", [(group.gain or 0, group) for group in groups]),
    ):
        if total := sum(count for count, _ in counts):
            most, group = max(counts, key=lambda pair: pair[0])
            how_many = "" if total == 1 else "all " if most == total else f"{most:,} of them "
            yield f"{total:,} {fate}: {how_many}{words.value(group.name)}"


def outcome(group: Group) -> str:
    """Write a group's approval rate, its mean score, or else all its decisions."""
    if group.approval is not None:
        return words.percent(group.approval)
    if group.mean_score is not None:
        return f"{group.mean_score:.4g}"
    return " / ".join(
        f"{words.percent(count / group.rows)} {words.value(name)}"
        for name, count in group.decisions.items()
    )


def outcomes(grouping: Grouping) -> str:
    """List the groups, or of many only the ends."""
    named = [f"{words.value(group.name)}: {outcome(group)}" for group in grouping.groups]
    if len(named) > _LISTED:
        return f"{named[0]}; {len(named) - 2:,} more groups; {named[-1]}"
    return "; ".join(named)


def ratio(grouping: Grouping) -> str:
    assert grouping.interval is not None
    low, high = grouping.interval
    return f"{grouping.ratio:.2f} (95% interval {low:.2f} to {high:.2f})"


def significance(grouping: Grouping) -> str | None:
    if (p := grouping.p_value) is None:
        return None
    figure = "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
    return f"the gap {'is unlikely to be' if p < 0.05 else 'could be'} chance ({figure})"


def small_groups(grouping: Grouping) -> str | None:
    small = [group for group in grouping.groups if group.small]
    if not small:
        return None
    named = "; ".join(f"{words.value(group.name)} ({group.rows})" for group in small[:_LISTED])
    more = f"; and {len(small) - _LISTED:,} more" if len(small) > _LISTED else ""
    return f"Figures for groups of under {SMALL_GROUP} rows say little: {named}{more}."


def errors(grouping: Grouping) -> Iterator[tuple[str, str]]:
    """Compare the error rates of the least and the most approved group."""
    ends = grouping.groups[0], grouping.groups[-1]
    for kind, rates in (
        ("Wrongly refused", [group.wrongly_refused for group in ends]),
        ("Wrongly approved", [group.wrongly_approved for group in ends]),
    ):
        known = [(g.name, rate) for g, rate in zip(ends, rates, strict=True) if rate is not None]
        yield kind, "; ".join(f"{words.value(name)}: {words.percent(r)}" for name, r in known)


def clear_proxies(gap: Gap) -> list[Proxy]:
    """Return the features whose part in the gap is more than its own sampling error."""
    return [proxy for proxy in gap.proxies if abs(proxy.part) > 2 * proxy.error]


def amount(size: float, scored: bool) -> str:
    return f"{size:.3g}" if scored else f"{100 * size:.1f} points"


def proxies(gap: Gap, scored: bool) -> str | None:
    leading = [proxy for proxy in clear_proxies(gap) if proxy.part > 0][:4]
    if not leading or gap.size <= 0:
        return None
    parts = ", ".join(f"{words.value(p.feature)} {amount(p.part, scored)}" for p in leading)
    between = f"{words.value(gap.low)} and {words.value(gap.high)}"
    return f"of the {amount(gap.size, scored)} between {between}: {parts}"


def curves(gap: Gap) -> list[tuple[str, list[tuple[float, float]]]]:
    """Return the lines of the threshold plot."""
    rated = [point for point in gap.curve if max(point.low, point.high) > 0]
    return [
        (gap.low, [(point.threshold, point.low) for point in gap.curve]),
        (gap.high, [(point.threshold, point.high) for point in gap.curve]),
        ("ratio", [(p.threshold, min(p.low, p.high) / max(p.low, p.high)) for p in rated]),
    ]
