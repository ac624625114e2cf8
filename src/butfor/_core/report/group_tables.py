"""The tables of one grouping: its rates, and whatever else its groups have."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from butfor._core.report import words
from butfor._core.report.sections import Cell, Section, Table, section
from butfor._core.results.groups import (
    FOUR_FIFTHS,
    Band,
    Group,
    Grouping,
    Interval,
    Paired,
    Rated,
    Share,
    Terms,
)

Cells = Sequence[str | Cell]

_GROUPS_ON_A_PAGE, _GROUPS_IN_BRIEF = 200, 16
_LEFT_OUT = {"unknown": "unknown", "small": "left out", "undecided": "no decision"}
DASH = "–"


def shown(grouping: Grouping) -> list[Group]:
    """The groups that are compared come first. Of too many, the reference and the lowest stay."""
    groups = sorted(grouping.groups, key=lambda group: group.left_out is not None)
    if len(groups) > _GROUPS_ON_A_PAGE:
        ranked = sorted(groups, key=lambda g: (not g.reference, g.left_out is not None, g.small))
        kept = set(map(id, ranked[:_GROUPS_ON_A_PAGE]))
        groups = [group for group in groups if id(group) in kept]
    return groups


def error_names(word: str) -> tuple[str, str]:
    if " " in word:
        return "False negatives", "False positives"
    return "Wrongly refused" if word == "approved" else f"Wrongly not {word}", f"Wrongly {word}"


def _span(interval: Interval | None, write: Callable[[float], str] = "{:.2f}".format) -> str:
    return DASH if interval is None else "–".join(map(write, interval)).replace("–-", " to -")


def _ratio(rated: Group | Rated | None) -> Cell:
    if rated is None or rated.ratio is None:
        return Cell(DASH)
    return Cell(words.ratio(rated.ratio, 3), "bad" if rated.ratio < FOUR_FIFTHS else "")


def _share(share: Share | None) -> Cell:
    if share is None:
        return Cell(DASH)
    interval = _span(share.interval, lambda end: f"{100 * end:.0f}")
    text = f"{words.percent(share.share)} of {words.number(share.of)}"
    return Cell(text, detail=f"{interval}%")


def _table(
    grouping: Grouping, header: Sequence[str], cells: Callable[[Group], Cells | None]
) -> Table:
    found = ((group, cells(group)) for group in shown(grouping))
    rows = [[group.name + " (few)" * group.small, *own] for group, own in found if own]
    return Table(["Group", *header], rows, brief=_GROUPS_IN_BRIEF)


def rates(grouping: Grouping, terms: Terms) -> Table:
    many = len(grouping.compared) > 2

    def cells(group: Group) -> Cells:
        counts = [words.number(group.rows), words.number(group.approved)]
        if group.approval is None:
            return [*counts, *[DASH] * 5, _LEFT_OUT["undecided"]]
        interval = _span(group.interval, lambda end: f"{100 * end:.0f}") + "%"
        rate = Cell(words.percent(group.approval), detail=interval)
        if group.left_out or group.reference or group.difference is None:
            remark = _LEFT_OUT.get(group.left_out or "", "reference" * group.reference)
            return [*counts, rate, _ratio(group), DASH, DASH, DASH, remark]
        ratio = _ratio(group)
        return [
            *counts,
            rate,
            Cell(ratio.text, ratio.tone, detail=_span(group.ratio_interval), brief=True),
            f"{100 * group.difference:+.1f}",
            Cell(words.p_value(group.p_value), detail=f"Holm {words.p_value(group.p_holm)}" * many),
            words.number(round(group.shortfall or 0)) if (group.shortfall or 0) > 0 else DASH,
            Cell("below 0.80" * bool(ratio.tone), "bad"),
        ]

    header = [
        *map(words.heading, (terms.plural, terms.word)),
        "Rate",
        "Ratio",
        "Points",
        "p",
        "Shortfall",
        "",
    ]
    return replace(_table(grouping, header, cells), minor=[5])


def details(grouping: Grouping, terms: Terms, *, brief: bool) -> Iterator[Section]:
    """Yield a section for each further kind of figure. One that no group has is empty."""
    if len(grouping.features) > 1:  # where the unknown make many rows, which say nothing
        known = tuple(group for group in grouping.groups if group.left_out != "unknown")
        grouping = grouping.model_copy(update={"groups": known})
    for title, table, in_brief in (
        ("Two estimates from probabilities", _estimates(grouping), brief),
        ("Paired differences", _paired(grouping, terms), brief),
        (f"Like with like, within {terms.within}", _within(grouping), brief),
        (f"Mean {terms.score or 'score'}", _scores(grouping, terms), brief),
        ("Each class", classes(grouping), False),
        (f"Against the label {terms.label or ''}".strip(), _errors(grouping, terms), brief),
        ("The label, by band of the score", _calibration(grouping), False),
        (f"Since {terms.previous}", _previous(grouping), False),
    ):
        if table.rows:
            yield section(title, table, brief=in_brief)


def _estimates(grouping: Grouping) -> Table:
    def cells(group: Group) -> Cells | None:
        found: list[str | Cell] = []
        for rated in (group.weighted, group.linear) if group.weighted else ():
            ratio, interval = _ratio(rated), rated and not group.reference and rated.ratio_interval
            found += [
                f"{100 * rated.approval:.1f}%" if rated else DASH,
                Cell(
                    ratio.text, ratio.tone, detail=_span(interval) if interval else "", brief=True
                ),
                words.p_value(rated.p_value if rated and not group.reference else None),
            ]
        return [*found, Cell("below 0.80" * group.flagged, "bad")] if found else None

    header = ["Weighted", "Ratio", "p", "Linear", "Ratio", "p", ""]
    return _table(grouping, header, cells)


def _paired(grouping: Grouping, terms: Terms) -> Table:
    scored = any(group.mean_score is not None for group in grouping.groups)

    def both(paired: Paired | None, write: Callable[[float], str]) -> Cells:
        if paired is None:
            return [DASH, DASH]
        interval = " to ".join(map(write, paired.interval))
        return [
            Cell(write(paired.difference), detail=interval, brief=True),
            words.p_value(paired.p_value),
        ]

    def cells(group: Group) -> Cells | None:
        if terms.counted != "text" or not (group.paired or scored):
            return None
        found = [*both(group.paired, lambda share: f"{100 * share:+.1f}")]
        if scored:
            mean = DASH if group.mean_score is None else f"{group.mean_score:.4g}"
            found += [mean, *both(group.paired_score, "{:+.3g}".format)]
        return found

    return _table(grouping, ["Points", "p", *["Mean score", "Difference", "p"] * scored], cells)


def _within(grouping: Grouping) -> Table:
    def cells(group: Group) -> Cells | None:
        if (alike := group.within) is None:
            return None
        odds, ratio = (DASH if r is None else f"{r:.3f}" for r in (alike.odds_ratio, alike.ratio))
        compared = words.number(alike.rows), f"{alike.strata:,}"
        remark = "reverses" if alike.reverses else "" if alike.strata else "no shared stratum"
        return [*compared, ratio, odds, _span(alike.interval), words.p_value(alike.p_value), remark]

    header = ["People", "Strata", "Rate ratio", "Odds ratio", "95% interval", "p", ""]
    return _table(grouping, header, cells)


def _scores(grouping: Grouping, terms: Terms) -> Table:
    by_median = (
        terms.better == "high" and terms.score and not terms.decision and terms.cutoff is None
    )
    median = not by_median and any(group.above_median for group in grouping.groups)

    def cells(group: Group) -> Cells | None:
        if group.mean_score is None or terms.counted == "text":
            return None
        found: list[str | Cell] = [
            f"{group.mean_score:.5g}",
            *[_share(group.above_median)] * median,
        ]
        if (own := group.standardized) is None or group.reference:
            return [*found, DASH, DASH, DASH]
        interval = " to ".join(f"{end:.1f}" for end in own.interval) if own.interval else DASH
        return [*found, f"{own.smd:+.1f}", interval, words.p_value(own.p_value)]

    header = [
        "Mean",
        *["Above the median"] * median,
        "Standardized",
        "95% interval",
        "p",
    ]
    return _table(grouping, header, cells)


def classes(grouping: Grouping) -> Table:
    names = sorted({name for group in grouping.groups for name in group.classes})

    def cell(rated: Rated) -> Cell:
        detail = "" if rated.ratio is None else f"ratio {words.ratio(rated.ratio)}"
        return Cell(words.percent(rated.approval), detail=detail)

    return _table(grouping, names, lambda g: [cell(g.classes[n]) for n in names if g.classes])


def _errors(grouping: Grouping, terms: Terms) -> Table:
    ranked = any(group.auc for group in grouping.groups)

    def cells(group: Group) -> Cells | None:
        if (errors := group.errors) is None:
            shares = group.wrongly_refused, group.wrongly_approved  # all that an early report has
            known = [DASH if share is None else words.percent(share) for share in shares]
            return None if shares == (None, None) else [DASH, *known, DASH, *[DASH] * ranked]
        found = errors.base_rate, errors.wrongly_refused, errors.wrongly_approved, errors.precision
        auc = (
            Cell(f"{group.auc.value:.3f}", detail=_span(group.auc.interval)) if group.auc else DASH
        )
        return [*map(_share, found), *[auc] * ranked]

    header = ["Base rate", *error_names(terms.word), "Precision", *["AUC"] * ranked]
    return _table(grouping, header, cells)


def _calibration(grouping: Grouping) -> Table:
    tops = sorted({band.up_to for group in grouping.groups for band in group.calibration})

    def cells(group: Group) -> Cells | None:
        bands = {band.up_to: cell(band) for band in group.calibration}
        return [bands.get(top, DASH) for top in tops] if bands else None

    def cell(band: Band) -> Cell:
        share = _share(band.favorable)
        return replace(share, detail=f"{share.detail} at {band.mean_score:.3g}")

    return _table(grouping, [f"Up to {top:.4g}" for top in tops], cells)


def _previous(grouping: Grouping) -> Table:
    labeled = any(group.previous and group.previous.accuracy_after for group in grouping.groups)

    def cells(group: Group) -> Cells | None:
        if (since := group.previous) is None:
            return None
        both = since.accuracy_before, since.accuracy_after
        accuracy = " → ".join(words.percent(share.share) for share in both if share) or DASH
        moved = words.number(since.gained), words.number(since.lost)
        before = words.percent(since.approval_before)
        return [_share(since.changed), *moved, before, *[accuracy] * labeled]

    header = ["Changed", "Gained", "Lost", "Rate before", *["Accuracy"] * labeled]
    return _table(grouping, header, cells)
