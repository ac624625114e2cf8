"""Gates, and an audit beside its baseline."""

from collections.abc import Iterator, Sequence

from butfor._core.report import words
from butfor._core.report.group_tables import error_names
from butfor._core.report.sections import Cell, Fact, Section, Table, Tone, notes, section
from butfor._core.results.fairness import AuditResult
from butfor._core.results.gates import Change, Gate, GroupChange, NamedGroup
from butfor._core.results.groups import Terms

_GROUPS_NAMED = 40
_TONES: dict[str, Tone] = {"passed": "good", "failed": "bad", "undecided": "unknown"}
_TRENDS = {
    "better": Cell("better", "good"),
    "worse": Cell("worse", "bad"),
    "same": Cell("the same"),
    "unclear": Cell("no clear change"),
}


def lead(gates: Sequence[Gate]) -> str | None:
    """Return the sentence that must come before any better news."""
    for outcome in ("failed", "undecided"):
        if names := [gate.name for gate in gates if gate.outcome == outcome]:
            return (
                f"{outcome.title()}: the {words.series(names)} {'gates' if names[1:] else 'gate'}."
            )
    return None


def lines(gate: Gate, terms: Terms) -> Iterator[Fact]:
    def sized(group: NamedGroup) -> str:
        return f"{group.name} ({words.count(group.rows, terms.counted, terms.plural)})"

    low, high = (words.beside(end, gate.limit, 4, "g") for end in (gate.lower, gate.upper))
    figure = low if low == high else f"between {low} and {high}"
    text = f"{gate.name} {gate.limit:g} {gate.outcome}: the figure is {figure}"
    yield Fact("Gate", text, _TONES[gate.outcome])
    yield from (Fact("", reason) for reason in gate.reasons)
    measures = dict(
        zip(("wrongly_refused", "wrongly_approved"), error_names(terms.word), strict=True)
    )
    for group in gate.groups[:_GROUPS_NAMED]:
        against = f", against {sized(group.against)}" if group.against else ""
        measure = f": {measures.get(group.measure, group.measure).lower()}" if group.measure else ""
        figure = words.beside(group.figure, gate.limit, 3, "g")
        yield Fact("", f"{figure} for {sized(group)}{against}{measure}")
    if rest := gate.groups[_GROUPS_NAMED:]:
        yield Fact("", f"and {words.count(len(rest), 'more group')} past the limit, in the JSON")


def baseline(result: AuditResult) -> Section:
    if (old := result.baseline) is None:
        return section("")
    rows: list[list[str | Cell]] = [[f"Since {old.model}", f"{old.verdict} → {result.verdict}", ""]]
    if old.approval:
        rows.append(["Approved, of everyone", " → ".join(map(words.percent, old.approval)), ""])
    if old.accuracy:
        rows.append(["Accuracy", " → ".join(map(words.percent, old.accuracy)), ""])
    if old.changed_at_least:
        rows.append(
            ["Decisions that changed", f"at least {words.number(old.changed_at_least)}", ""]
        )
    moved = [group for group in old.groups if group.before != group.after]
    moved.sort(key=lambda group: group.after - group.before)
    rows += map(_row, (*old.changes, *moved))
    table = Table((), rows, brief=len(old.changes) + 10)
    return section("Against the earlier audit", table, notes((*old.obstacles, *old.notes)))


def _row(change: Change) -> list[str | Cell]:
    name = {
        "flipped": "Rows with a witness",
        "ratio": f"Approval ratio, by {words.series(change.features)}",
        "rate": "Estimated rate in the domain",
    }[change.figure]
    if isinstance(change, GroupChange):
        name = f"Ratio of {change.name} ({words.count(change.rows, 'person', 'people')})"
    write = "{:.3f}".format if change.figure == "ratio" else words.percent
    return [name, f"{write(change.before)} → {write(change.after)}", _TRENDS[change.trend]]
