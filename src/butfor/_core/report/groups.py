"""How groups fare: the section that an audit and a log's report share."""

from collections.abc import Iterator, Sequence

from butfor._core.errors import abridge, option
from butfor._core.report import group_tables, plots, words
from butfor._core.report.sections import (
    Block,
    Fact,
    Line,
    Plot,
    Section,
    Table,
    notes,
    section,
)
from butfor._core.results.disparity import GroupResult
from butfor._core.results.groups import FOUR_FIFTHS, SMALL_GROUP, Group, Grouping, Terms

_GROUPS_IN_A_PLOT, _GROUPS_NAMED = 40, 5
_UNKNOWN_WORDS = (
    "unknown", "missing", "na", "undisclosed", "unspecified", "declined", "not ", "prefer not",
    "information not", "decline to", "did not", "i do not",
)  # fmt: skip


def summary(result: GroupResult) -> Iterator[Fact]:
    """Compare the ends of each protected feature's groups. No small group sets these figures."""
    heading, terms = _heading(result), result.terms
    favorable = words.series(terms.favorable, "or")
    if favorable and favorable.casefold() != heading.casefold():
        heading += f" ({favorable})"
    for grouping in result.groupings[: len(result.protected)]:
        if not (groups := grouping.sizable):
            continue
        low, high = groups[0], groups[-1]
        if grouping.named_reference and (top := grouping.standard) and top is not low:
            high = top
        named = (f"{g.name}: {outcome(g)}" for g in ([low] if low is high else [low, high]))
        yield Fact(heading, "; ".join(named))
        if low is high or low.approval is None or not high.approval:
            continue
        if low.small or high.small:
            yield Fact(
                "", f"no two groups have {SMALL_GROUP} {terms.plural}, so a ratio says little"
            )
        elif low.linear:
            yield Fact("", f"ratio {words.ratio(low.over(high))}, by the weighted estimate")
        elif (low, high) == (grouping.compared[0], grouping.compared[-1]):
            yield Fact("", f"ratio {_ratio(grouping)}")
        elif high.reference and low.ratio_interval:
            ends = " to ".join(f"{end:.2f}" for end in low.ratio_interval)
            aside = ", leaving small groups aside" * (low is not grouping.compared[0])
            yield Fact("", f"ratio {words.ratio(low.over(high))} (95% interval {ends}){aside}")
        else:
            yield Fact("", f"ratio {words.ratio(low.over(high))}, leaving small groups aside")
    yield from (Fact("Like with like", line) for line in reversals(result))
    if changed := result.everyone and result.everyone.previous:
        count, of = words.number(changed.changed.count), words.number(changed.changed.of)
        text = f"{count} of {of} decisions changed ({words.percent(changed.changed.share)})"
        if changed.accuracy_before and changed.accuracy_after:
            both = (changed.accuracy_before.share, changed.accuracy_after.share)
            text += f"; accuracy {' → '.join(map(words.percent, both))}"
        yield Fact(f"Since {terms.previous}", text)


def reversals(result: GroupResult) -> list[str]:
    """Say where a gap has the other sign among like people. Small groups say too little."""
    sentences = []
    for grouping in result.groupings[: len(result.protected)]:
        turned = [g for g in grouping.groups if g.within and g.within.reverses and not g.small]
        for group in sorted(turned, key=lambda group: -group.rows)[:_GROUPS_NAMED]:
            assert group.within is not None and grouping.reference is not None
            more, less = ("more", "less")[:: 1 if (group.difference or 0) > 0 else -1]
            chance = ", though that could be chance" * ((group.within.p_value or 0) >= 0.05)
            sentences.append(
                f"The gap reverses: overall, {group.name} is {result.terms.word} {more} often than "
                f"{grouping.reference.name}, but {less} often within the same "
                f"{result.terms.within}{chance}."
            )
    return sentences


def warnings(result: GroupResult) -> Iterator[str]:
    """Name what may be a mistake in how the groups were asked for."""
    terms = result.terms
    if terms.better_in_doubt:
        yield (
            f"A high {terms.score} was taken as the good one. If it is not, every ratio is upside "
            f"down: give {option('favorable')} low, or else high."
        )
    if terms.unmatched:
        yield f"No row has {abridge(terms.unmatched)}, which was given as {option('unknown')}."
    singles = result.groupings[: len(result.protected)]
    values = (value for by in singles for group in by.compared for value in group.values.values())
    if suspects := [value for value in dict.fromkeys(values) if _sounds_unknown(value)]:
        yield (
            f"The ratios take {abridge(suspects, _GROUPS_NAMED)} as a group. If that stands for "
            f"people whose group is not known, give it as {option('unknown')}."
        )


def _sounds_unknown(value: str) -> bool:
    text = value.casefold()
    phrases = tuple(word for word in _UNKNOWN_WORDS if " " in word)
    return text in _UNKNOWN_WORDS or (text.startswith(phrases) and "hispanic" not in text)


def who_loses(groupings: Sequence[Grouping]) -> Iterator[str]:
    """Say which group is refused where it would otherwise be approved, and which is helped."""
    groups = groupings[-1].groups if groupings else ()
    for fate, counts in (
        ("refused, but would be approved", [(group.lose or 0, group) for group in groups]),
        ("approved, but could be refused", [(group.gain or 0, group) for group in groups]),
    ):
        if total := sum(count for count, _ in counts):
            most, group = max(counts, key=lambda pair: pair[0])
            how_many = (
                "" if total == 1 else "all " if most == total else f"{words.number(most)} of them "
            )
            yield f"{words.number(total)} {fate}: {how_many}{group.name}"


def flips(grouping: Grouping) -> Table:
    sided = grouping.groups[0].lose is not None
    rows = [
        [
            group.name,
            words.number(group.rows),
            f"{words.number(group.flipped)} ({words.percent(group.flipped / group.rows)})",
            *([words.number(group.lose or 0), words.number(group.gain or 0)] if sided else []),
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
    if not group.rows:
        return "–"
    shares = (f"{words.percent(n / group.rows)} {name}" for name, n in group.decisions.items())
    return " / ".join(shares)


def fares(result: GroupResult) -> Section:
    by_grouping = (_fares(grouping, result) for grouping in result.groupings)
    return section("How each group fares", by_grouping)


def _fares(grouping: Grouping, result: GroupResult) -> Section:
    terms, ratio = result.terms, None
    if grouping.ratio is not None and (p := grouping.p_value) is not None:
        gap = "a spread as wide as that of all groups" if grouping.compared[2:] else "the gap"
        chance = f"{'is unlikely to be' if p < 0.05 else 'could be'} chance"
        ratio = Line(
            f"The lowest {'weighted ' * _probable(grouping)}rate over the highest is "
            f"{_ratio(grouping)}; {gap} {chance} "
            f"({'p < 0.001' if p < 0.001 else f'p = {p:.2g}'})."
        )
    if any(group.approval is not None for group in grouping.groups):
        main: Block | None = group_tables.rates(grouping, terms)
    elif any(group.above_median for group in grouping.groups):
        main = None  # the table of mean scores says it all
    else:
        rows = [[g.name, words.number(g.rows), outcome(g)] for g in group_tables.shown(grouping)]
        main = Table(["Group", "People", _heading(result)], rows)
    return section(
        f"By {words.series(grouping.features)}",
        main,
        ratio,
        notes(footnotes(grouping, terms)),
        plot(grouping, FOUR_FIFTHS),
        group_tables.details(grouping, terms, brief=len(grouping.features) == 1),
    )


def plot(grouping: Grouping, mark: float | None) -> Plot | None:
    groups = [g for g in grouping.compared if g.ratio is not None][:_GROUPS_IN_A_PLOT]
    if len(groups) < 2 or grouping.reference is None:
        return None
    points = [
        (g.name + suffix, rated.ratio, rated.ratio_interval)
        for g in groups
        for suffix, rated in (
            [(", weighted", g.weighted), (", linear", g.linear)] if g.weighted else [("", g)]
        )
        if rated and rated.ratio is not None
    ]
    caption = f"Each group's rate over that of {grouping.reference.name}, with its 95% interval."
    chart = plots.ratios(points, mark, f"Impact ratios by {words.series(grouping.features)}")
    return Plot(chart, caption + " The dashed line is 0.80." * bool(mark))


def footnotes(grouping: Grouping, terms: Terms) -> Iterator[str]:
    def listed(groups: Sequence[Group]) -> str:
        sized = [f"{group.name} ({words.number(group.rows)})" for group in groups]
        return words.listing(sized, _GROUPS_NAMED, "; ")

    if grouping.unknown:
        people = words.count(grouping.unknown, "person", "people")
        yield f"Counted, and left out of the ratios: {people} whose group is unknown."
    if aside := [group for group in grouping.groups if group.left_out == "small"]:
        share = words.percent(terms.min_group or 0)
        yield f"Left out of the ratios, as under {share} of everyone: {listed(aside)}."
    if small := [group for group in grouping.compared if group.small]:
        yield f"Figures for groups of under {SMALL_GROUP} rows say little: {listed(small)}."
    if (top := grouping.reference) and top.small and grouping.standard:
        yield (
            f"The reference, {top.name}, is itself small, and each comparison here rests on it. "
            f"{option('min_group')} or {option('reference')} gives another."
        )
    if terms.counted == "person" and (empty := [g for g in grouping.groups if g.undecided]):
        counts = [f"{group.name} ({words.number(group.undecided)})" for group in empty]
        who = words.listing(counts, _GROUPS_NAMED, "; ")
        yield f"In no rate, as their decision is empty: {who}."
    if _probable(grouping) and not any(group.linear for group in grouping.groups):
        yield "The probabilities vary too little for the linear estimate."
    if len(grouping.groups) > len(group_tables.shown(grouping)):
        yield "The JSON and the CSV list the other groups."


def _probable(grouping: Grouping) -> bool:
    return any(group.weighted for group in grouping.groups)


def _heading(result: GroupResult) -> str:
    groups = [group for grouping in result.groupings[:1] for group in grouping.groups]
    if any(group.approval is not None for group in groups):
        return words.heading(result.terms.word)
    return "Mean score" if any(group.mean_score is not None for group in groups) else "Decisions"


def _ratio(grouping: Grouping) -> str:
    assert grouping.ratio is not None
    if grouping.interval is None:
        return words.ratio(grouping.ratio)
    low, high = grouping.interval
    return f"{words.ratio(grouping.ratio)} (95% interval {low:.2f} to {high:.2f})"
