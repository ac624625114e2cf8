"""The report of a log, and the summary that New York's Local Law 144 asks for."""

from collections.abc import Iterable, Iterator, Sequence

from butfor._core.errors import option
from butfor._core.report import filing, gates, group_tables, groups, words
from butfor._core.report.group_tables import DASH
from butfor._core.report.sections import (
    Fact,
    Facts,
    Line,
    Report,
    Section,
    Table,
    Tone,
    limits,
    notes,
    section,
)
from butfor._core.results.disparity import DisparityResult, GroupResult
from butfor._core.results.groups import FOUR_FIFTHS, SMALL_GROUP, Group, Grouping, Terms

_LIMITS = (
    "It is no legal verdict. A low ratio is a reason to look closer, and a high one does not show "
    "that nobody was treated unequally.",
    "It compares outcomes. It does not say why they differ, or whether anyone would have been "
    "decided otherwise in another group: that takes the model, and butfor audit.",
    "The figures hold for others only as far as the table is typical, and error rates only as far "
    "as its labels are right.",
)
_ASKED_BY_THE_LAW = {
    "source": "the source of the data",
    "in_use_since": "when the tool came into use",
}


def report(result: DisparityResult) -> Report:
    closing = limits(_LIMITS, result.notes)
    if result.filing and result.filing.template:
        return local_law_144(result, [closing], _warnings(result))
    finding, tone = _finding(result)
    return Report(
        f"Groups in {result.table}",
        f"{gates.lead(result.gates) or ''} {finding}".strip(),
        _tone(result, tone),
        _subject(result),
        [
            section(
                "",
                Facts([*_gates(result), *_counts(result), *groups.summary(result)]),
                notes(_warnings(result)),
            ),
            filing.about(result),
            groups.fares(result),
            filing.method(result),
            closing,
        ],
    )


def _subject(result: GroupResult) -> str:
    organization = result.filing and result.filing.organization
    return f"{organization or result.table}, by {words.series(result.protected)}"


def _lowest(grouping: Grouping) -> Iterator[tuple[float, float | None, Group, Group]]:
    """Yield each sizable group's ratio against a sizable one, and the linear estimate's if any."""
    if (top := grouping.standard) and top.approval:
        for group in grouping.compared:
            if group is not top and not group.small:
                linear = None
                if group.linear and top.linear and top.linear.approval > 0:
                    linear = group.linear.approval / top.linear.approval
                yield group.over(top), linear, group, top


def _finding(result: GroupResult) -> tuple[str, Tone]:
    """State the lowest ratio. No small group sets it, on either side."""
    found = [ratio for grouping in result.groupings for ratio in _lowest(grouping)]
    small = any(g.small for grouping in result.groupings for g in grouping.compared)
    if not found:
        if not (result.everyone and result.everyone.approval):
            return f"Nobody is {result.terms.word}, so there is no ratio.", "unknown"
        if not any(len(grouping.compared) > 1 for grouping in result.groupings):
            return "There are no two groups to compare.", "unknown"
        return f"No ratio between groups of {SMALL_GROUP} or more can be given.", "unknown"
    ratio, linear, group, top = min(found, key=lambda r: r[0] if r[1] is None else min(r[0], r[1]))
    times = f"{words.ratio(ratio)} times the rate of {top.name}"
    if group.weighted:
        times += " by the weighted estimate"
        times += "" if linear is None else f", and {words.ratio(linear)} by the linear one"
    sentence = f"{group.name} is {result.terms.word} at {times}."
    if min(ratio, 1 if linear is None else linear) < FOUR_FIFTHS:
        return f"Below 0.80: {sentence}", "bad"
    flagged = any(g.flagged for grouping in result.groupings for g in grouping.groups)
    which = f"No ratio between groups of {SMALL_GROUP} or more" if small else "No ratio"
    more = " With smaller groups, some are." * flagged
    return f"{which} is below 0.80.{more} The lowest: {sentence}", "unknown" if flagged else ""


def _tone(result: GroupResult, own: Tone) -> Tone:
    """Green takes a gate that passed, and nothing below that speaks against it."""
    if result.status == 1 or own == "bad":
        return "bad"
    unread = result.data and result.data.unread
    if result.status or own or unread or result.terms.better_in_doubt:
        return "unknown"
    return "good" if result.gates else ""


def _gates(result: GroupResult) -> Iterator[Fact]:
    for gate in result.gates:
        yield from gates.lines(gate, result.terms)


def _counts(result: GroupResult) -> Iterator[Fact]:
    if (whole := result.everyone) is None:
        return
    text = words.number(whole.rows)
    if whole.approval is not None:
        share = words.percent(whole.approval)
        text += f", of whom {words.number(whole.approved)} are {result.terms.word} ({share})"
    yield Fact("People", text)
    if len(whole.decisions) > 2:  # a slip, or "pending", would otherwise be a refusal unseen
        yield Fact("", filing.cutoff(result) or "")
    singles = result.groupings[: len(result.protected)]
    if unknown := [
        f"{words.number(by.unknown)} of unknown {by.features[0]}" for by in singles if by.unknown
    ]:
        yield Fact("", f"{words.series(unknown)}, who are left out of those ratios")
    if whole.undecided:
        column = result.terms.decision or result.terms.score
        yield Fact(
            "", f"{words.number(whole.undecided)} more with an empty {column}, who are in no rate"
        )


def _warnings(result: DisparityResult) -> Iterator[str]:
    if result.data and result.data.unread:
        rows = words.count(result.data.rows + result.data.missed, "row")
        yield f"The work was stopped early. These figures are of the table's first {rows} alone."
    yield from result.doubts
    yield from groups.warnings(result)


def local_law_144(
    result: GroupResult, closing: Sequence[Section], warnings: Iterable[str]
) -> Report:
    """The rule has no pass mark, so nothing here is flagged, unless the user set a gate."""
    assert result.filing is not None
    lacking = [
        f"The summary must state {what}. Give it with {option(name)}."
        for name, what in _ASKED_BY_THE_LAW.items()
        if getattr(result.filing, name) is None
    ]
    if len(result.protected) < 2:
        lacking.append(
            "The summary must have three tables: sex, race or ethnicity, and their crossing."
        )
    if any(grouping.named_reference for grouping in result.groupings):
        lacking.append(f"The rule compares with the highest rate. Leave out {option('reference')}.")
    if (result.terms.min_group or 0) > 0.02:
        lacking.append("The rule lets only a category under 2% of the data be left out.")
    tables = (_categories(grouping, result.terms) for grouping in result.groupings)
    title = "Summary of results of a bias audit under New York City's Local Law 144"
    return Report(
        title,
        f"{gates.lead(result.gates) or ''} {title}.".strip(),
        {1: "bad", 3: "unknown"}.get(result.status, ""),  # type: ignore[arg-type]
        _subject(result),
        [
            section("", Facts([*_gates(result), *_counts(result)]), notes([*lacking, *warnings])),
            filing.about(result, "not stated"),
            section("Results", tables),
            filing.method(result),
            *closing,
        ],
    )


def _categories(grouping: Grouping, terms: Terms) -> Section:
    by_median = terms.score and not terms.decision and terms.cutoff is None
    rate = "Scoring rate" if by_median else "Selection rate"
    reasons = {"small": f"under {words.percent(terms.min_group or 0)}", "undecided": "no decision"}
    rows = [
        [
            ", ".join(group.values.values()),
            words.number(group.rows),
            words.number(group.approved),
            DASH if group.approval is None else f"{group.approval:.1%}",
            DASH if group.ratio is None else words.ratio(group.ratio, 3),
            f"left out: {reasons[group.left_out]}" if group.left_out else "",
        ]
        for group in sorted(group_tables.shown(grouping), key=lambda g: [*g.values.values()])
        if group.left_out != "unknown"
    ]
    header = ["Category", "Applicants", words.heading(terms.word), rate, "Impact ratio", ""]
    people = words.count(grouping.unknown, "individual")
    return section(
        f"By {words.series(grouping.features)}",
        Table(header, rows, brief=len(rows)),
        Line(f"Not included, because their category is unknown: {people}."),
        notes(groups.footnotes(grouping.model_copy(update={"unknown": 0}), terms)),
        groups.plot(grouping, None),
        section("Each class", group_tables.classes(grouping)),
    )
