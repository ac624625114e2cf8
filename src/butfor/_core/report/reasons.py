"""The report of reasons for refusals, and its table for spreadsheets."""

from collections import Counter
from collections.abc import Iterator, Sequence

from butfor._core.errors import option
from butfor._core.report import plots, words
from butfor._core.report.sections import (
    Cell,
    Fold,
    Line,
    Prose,
    Report,
    Table,
    Tone,
    facts,
    limits,
    notes,
    section,
)
from butfor._core.report.spreadsheet import as_csv
from butfor._core.results.reasons import GroupCost, ReasonsResult, Refusal

_PEOPLE_IN_VIEW, _PEOPLE_ON_THE_PAGE = 5, 200
_METHODS = {
    "additive": "The model is additive, so a feature's points are its own term.",
    "trees": "Points are exact Shapley values of the trees' margin.",
    "sampled": "Points are sampled Shapley values of the margin, so close reasons may swap places.",
}


def report(result: ReasonsResult) -> Report:
    sections = [
        section("", notes(_alarms(result)), facts(_counts(result))),
        section("Reasons given", _reasons(result)),
        section("Cost of change", _groups(result)),
        section("People", _people(result)),
        limits(_always(result), map(words.value, result.notes)),
    ]
    tone: Tone = "bad" if result.alarms else "unknown" if result.status else ""
    subject = words.subject(result.model, result.origin)
    return Report(f"Reasons of {result.model}", answer(result), tone, subject, sections)


def answer(result: ReasonsResult) -> str:
    rows = words.count(result.rows, "row")
    if not result.refused:
        return f"Nobody is refused among {rows}."
    if result.alarms:
        names = words.series(alarm.feature for alarm in result.alarms)
        people = sum(any(reason.protected for reason in p.reasons) for p in result.people)
        verb = "is" if len(result.alarms) == 1 else "are"
        return (
            f"Alarm: {names} {verb} among the reasons for {people:,} of "
            f"{words.count(len(result.people), 'refusal')}."
        )
    if len(result.people) < result.refused:
        return f"Unfinished: {len(result.people):,} of {result.refused:,} refusals have reasons."
    return f"Reasons for {words.count(result.refused, 'refusal')} among {rows}."


def to_csv(result: ReasonsResult) -> str:
    return as_csv(lines(result))


def lines(result: ReasonsResult) -> list[Sequence[object]]:
    most = max((len(person.reasons) for person in result.people), default=0)
    parts = ("reason", "feature", "points")
    changed = list(dict.fromkeys(name for person in result.people for name in person.change or ()))
    header = ["row", *(f"{part}_{place + 1}" for place in range(most) for part in parts)]
    header += ["alarm", "change", "fewest", "cost", *(f"new_{name}" for name in changed)]
    rows = [
        [
            person.row,
            *(cell for r in person.reasons for cell in (r.wording, r.feature, round(r.points, 6))),
            *[None] * (len(parts) * (most - len(person.reasons))),
            ", ".join(reason.feature for reason in person.reasons if reason.protected),
            _change(person, at < result.searched),
            person.fewest,
            None if person.cost is None else round(person.cost, 4),
            *map((person.change or {}).get, changed),
        ]
        for at, person in enumerate(result.people)
    ]
    return [header, *rows]


def _alarms(result: ReasonsResult) -> Iterator[str]:
    for alarm in result.alarms:
        kind = (
            "is protected" if alarm.feature in result.protected else "follows a protected feature"
        )
        yield (
            f"{words.value(alarm.feature)} {kind}, and is a reason for "
            f"{words.count(alarm.people, 'person', 'people')}; for {alarm.first:,} it is the first."
        )
    if result.alarms:
        yield "Review the model before any notice goes out: butfor audit shows whom this decides."
    if result.searched < result.refused:
        yield (
            f"Time ran out. Of {result.refused:,} refusals, {len(result.people):,} have reasons, "
            f"and a change was sought for {result.searched:,}."
        )
    yield from (f"Rows left out, which get no reasons: {words.value(c)}." for c in result.left_out)


def _counts(result: ReasonsResult) -> Iterator[tuple[str, str | None]]:
    if result.ranking is None:
        return
    wanted = words.series(result.favorable, "or")
    yield "Refused", f"{result.refused:,} of {result.rows:,} did not get the decision {wanted}"
    near = (
        "approved nearest the cutoff" if result.ranking.against == "cutoff" else "rows of the table"
    )
    yield "Compared with", f"the {result.ranking.people:,} {near}"
    sizes = Counter(len(person.change) for person in result.people if person.change)
    by_size = (f"{n:,} in {words.count(size, 'feature')}" for size, n in sorted(sizes.items()))
    fewest = sum(person.fewest for person in result.people)
    if sizes:
        yield "Changes", f"{', '.join(by_size)}; {fewest:,} proved fewest"
    if unmet := result.searched - sizes.total():
        impossible = sum(person.impossible for person in result.people)
        yield "No change", f"{unmet:,} found none; for {impossible:,} it is proved that none exists"
    yield "Kept fixed", words.listing([words.value(name) for name in result.fixed], 12)


def _reasons(result: ReasonsResult) -> Table:
    given = Counter((r.feature, r.wording) for person in result.people for r in person.reasons)
    first = Counter(reason.feature for person in result.people for reason in person.reasons[:1])
    changed = Counter(name for person in result.people for name in person.change or ())
    alarming = {alarm.feature for alarm in result.alarms}
    rows = [
        (
            Cell(words.value(wording), detail=words.value(name) * (name != wording)),
            f"{count:,}",
            Cell("", plot=plots.bar(count / len(result.people))),
            f"{first[name]:,}",
            f"{changed[name]:,}",
        )
        for (name, wording), count in given.most_common()
    ]
    marked = [at for at, ((name, _), _) in enumerate(given.most_common()) if name in alarming]
    return Table(
        ("Reason", "Given to", "", "As the first", "In a change"), rows, marked, minor=(2,)
    )


def _groups(result: ReasonsResult) -> list[Prose | Table]:
    if not result.groups or not result.searched:
        return []
    top = max((group.cost_interval or (0, group.cost or 0))[1] for group in result.groups)

    def line(group: GroupCost) -> tuple[str | Cell, ...]:
        interval = group.cost_interval
        detail = f"{interval[0]:.2f} to {interval[1]:.2f}" if interval else ""
        return (
            words.value(f"{group.feature}: {group.group}"),
            f"{group.refused:,} of {group.rows:,}",
            f"{group.changed:,}",
            "–" if group.features is None else f"{group.features:.2f}",
            "–" if group.cost is None else Cell(f"{group.cost:.2f}", detail=detail, brief=True),
            Cell("", plot=plots.bar(group.cost or 0, interval, high=top)),
        )

    header = ("Group", "Refused", "With a change", "Features", "Mean cost", "")
    meaning = Prose(
        "A change costs 1 for each standard deviation that a number moves, and 1 for each "
        "category. Under each mean is its 95% interval. It leaves out those with no change."
    )
    return [meaning, Table(header, [*map(line, result.groups)], brief=16, minor=(5,))]


def _people(result: ReasonsResult) -> list[Table | Fold | Line]:
    shown = result.people[:_PEOPLE_ON_THE_PAGE]
    rows = [
        (
            f"Row {person.row:,}",
            "; ".join(
                f"{words.value(r.wording)} ({r.points:.3g}{', automatic' * r.automatic})"
                for r in person.reasons
            ),
            _change(person, at < result.searched)
            + " (not proved fewest)" * bool(person.change and not person.fewest),
        )
        for at, person in enumerate(shown)
    ]
    marked = [at for at, person in enumerate(shown) if any(r.protected for r in person.reasons)]
    header = ("", "Principal reasons (points lost)", "Approved with")
    blocks: list[Table | Fold | Line] = [Table(header, rows[:_PEOPLE_IN_VIEW], marked)]
    if rest := rows[_PEOPLE_IN_VIEW:]:
        table = Table(header, rest, [at - _PEOPLE_IN_VIEW for at in marked])
        blocks.append(Fold(f"The next {len(rest):,}", [table]))
        blocks.append(Line(f"For all {len(result.people):,} as a table, give {option('csv')}."))
    return blocks


def _change(person: Refusal, searched: bool) -> str:
    if person.change is None or person.before is None:
        return "none exists" if person.impossible else "none found" if searched else "not sought"

    def exact(item: object) -> str:  # a change is replayed as it is printed
        return repr(item).removesuffix(".0") if isinstance(item, float) else words.value(item)

    return ", ".join(
        f"{words.value(name)}: {words.value(person.before[name])} → {exact(new)}"
        for name, new in person.change.items()
    )


def _always(result: ReasonsResult) -> Iterator[str]:
    if result.ranking:
        yield _METHODS[result.ranking.method]
    yield (
        "The reasons say where a person falls short of the others. The change is a separate thing: "
        "one way to be approved, within the schema's ranges, and no promise that it can be made."
    )
    yield "This is no legal verdict, and no notice. Rules outside the model are not seen."
    if not result.protected:
        yield f"No feature was named as {option('protected')}, so none can raise an alarm."
