"""How groups fare."""

from collections.abc import Iterator, Sequence

from butfor._core.report import plots, words
from butfor._core.report.sections import (
    Cell,
    Fact,
    Line,
    Plot,
    Prose,
    Section,
    Table,
    notes,
    section,
)
from butfor._core.results.fairness import AuditResult
from butfor._core.results.groups import SMALL_GROUP, Group, Grouping

_GROUPS_ON_A_PAGE, _SMALL_GROUPS_NAMED, _PROXIES_SHOWN = 200, 5, 15


def summary(result: AuditResult) -> Iterator[Fact]:
    """Compare the ends of each protected feature's groups. No small group sets these figures."""
    heading = _heading(result)
    if result.favorable is not None and str(result.favorable).casefold() != heading.casefold():
        heading += f" ({words.value(result.favorable)})"
    for grouping in result.groupings[: len(result.protected)]:
        ends = dict.fromkeys([0, len(grouping.sizable) - 1])
        low, high = grouping.sizable[0], grouping.sizable[-1]
        named = (f"{g.name}: {outcome(g)}" for g in map(grouping.sizable.__getitem__, ends))
        yield Fact(heading, "; ".join(named))
        if (low, high) == (grouping.groups[0], grouping.groups[-1]) and grouping.ratio is not None:
            yield Fact("", f"ratio {_ratio(grouping)}")
        elif low.approval is not None and high.approval:
            yield Fact("", f"ratio {low.approval / high.approval:.2f}, leaving small groups aside")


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
            yield f"{total:,} {fate}: {how_many}{group.name}"


def flips(grouping: Grouping) -> Table:
    sided = grouping.groups[0].lose is not None
    rows = [
        [
            group.name,
            f"{group.rows:,}",
            f"{group.flipped:,} ({words.percent(group.flipped / group.rows)})",
            *([f"{group.lose:,}", f"{group.gain:,}"] if sided else []),
        ]
        for group in sorted(grouping.groups, key=lambda group: -(group.flipped or 0))[:20]
        if group.flipped
    ]
    sides = ["Refused, but would be approved", "Approved, but could be refused"] * sided
    return Table(["Group", "People", "Decided otherwise", *sides], rows, brief=0)


def outcome(group: Group) -> str:
    """Write a group's approval rate, its mean score, or else all its decisions."""
    if group.approval is not None:
        return words.percent(group.approval)
    if group.mean_score is not None:
        return f"{group.mean_score:.4g}"
    shares = (f"{words.percent(n / group.rows)} {name}" for name, n in group.decisions.items())
    return " / ".join(shares)


def fares(result: AuditResult) -> Section:
    meaning = None
    if result.favorable is not None and result.groupings:
        meaning = Prose(
            f"“Approved” means the decision {words.value(result.favorable)}. The line across each "
            "bar is its 95% interval."
            + f" “Wrongly” is judged against the table's column {result.domain.decision.label}."
            * _labeled(result.groupings[0])
        )
    by_grouping = (_fares(grouping, _heading(result)) for grouping in result.groupings)
    return section("How each group fares", meaning, by_grouping)


def _fares(grouping: Grouping, heading: str) -> Section:
    rated, labeled = grouping.groups[0].approval is not None, _labeled(grouping)
    rows: list[list[str | Cell]] = []
    for group in grouping.groups[:_GROUPS_ON_A_PAGE]:
        rows.append([group.name + " (few)" * group.small, f"{group.rows:,}", outcome(group)])
        if group.approval is not None:
            rows[-1].append(Cell("", plot=plots.bar(group.approval, group.interval)))
        errors = (group.wrongly_refused, group.wrongly_approved) * labeled
        rows[-1] += ["–" if share is None else words.percent(share) for share in errors]
    header = ["Group", "People", heading, *[""] * rated]
    header += ["Wrongly refused", "Wrongly approved"] * labeled
    ratio = None
    if grouping.ratio is not None and (p := grouping.p_value) is not None:
        chance = f"{'is unlikely to be' if p < 0.05 else 'could be'} chance"
        ratio = Line(
            f"The lowest rate over the highest is {_ratio(grouping)}; the gap {chance} "
            f"({'p < 0.001' if p < 0.001 else f'p = {p:.2g}'})."
        )
    rest = "The JSON report lists the other groups." * (len(grouping.groups) > len(rows))
    title = f"By {words.series(grouping.features)}"
    return section(title, Table(header, rows), ratio, notes([_small_groups(grouping), rest]))


def _heading(result: AuditResult) -> str:
    if result.tolerance is not None:
        return "Mean score"
    return "Decisions" if result.favorable is None else "Approved"


def _labeled(grouping: Grouping) -> bool:
    return any(group.wrongly_refused is not None for group in grouping.groups)


def _ratio(grouping: Grouping) -> str:
    assert grouping.interval is not None
    low, high = grouping.interval
    return f"{grouping.ratio:.2f} (95% interval {low:.2f} to {high:.2f})"


def _small_groups(grouping: Grouping) -> str | None:
    if not (small := [f"{group.name} ({group.rows})" for group in grouping.groups if group.small]):
        return None
    named = words.listing(small, _SMALL_GROUPS_NAMED, "; ")
    return f"Figures for groups of under {SMALL_GROUP} rows say little: {named}."


def gap(result: AuditResult) -> Section:
    """Show the features whose part in the gap is more than its own sampling error."""
    found = result.gap
    clear = [p for p in (found.proxies if found else ()) if abs(p.part) > 2 * p.error]
    if found is None or not clear:
        return section("")

    def amount(size: float) -> str:
        return f"{100 * size:.1f} points" if result.tolerance is None else f"{size:.3g}"

    low, high = (1.15 * end(0, *(proxy.part for proxy in clear)) for end in (min, max))
    rows: list[list[str | Cell]] = [
        [
            p.feature,
            amount(p.part),
            Cell(
                "", plot=plots.bar(p.part, (p.part - 2 * p.error, p.part + 2 * p.error), low, high)
            ),
            f"{p.association:.2f}",
        ]
        for p in clear[:_PROXIES_SHOWN]
    ]
    return section(
        "What carries the gap",
        Line(f"The gap between {found.low} and {found.high} is {amount(found.size)}."),
        Prose(
            "Each feature's part is how much of it closes, on average, when people of the first "
            "group are given the second group's values of that feature. A feature that has a large "
            "part and tells the groups apart acts as a proxy."
        ),
        Table(["Feature", "Part of the gap", "", "Tells the groups apart (0 to 1)"], rows, brief=4),
        brief=bool(result.proof),  # where the model ignores the feature, it is the whole question
    )


def thresholds(result: AuditResult) -> Section:
    if (found := result.gap) is None or len(found.curve) < 2:
        return section("")
    rated = [point for point in found.curve if max(point.low, point.high) > 0]
    lines = [
        (found.low, [(point.threshold, point.low) for point in found.curve]),
        (found.high, [(point.threshold, point.high) for point in found.curve]),
        ("ratio", [(p.threshold, min(p.low, p.high) / max(p.low, p.high)) for p in rated]),
    ]
    title = "Approval rates and their ratio, by threshold"
    plot = plots.lines(lines, title, "Threshold on the score", mark=found.threshold, top=1)
    caption = "Each group's approval rate at other thresholds, and the lower over the higher."
    caption += " The dashed line is the threshold in use." * (found.threshold is not None)
    return section("If the threshold moved", Plot(plot, caption))
