"""Gates, and an audit beside its baseline."""

from butfor._core.report import words
from butfor._core.report.sections import Cell, Fact, Section, Table, Tone, notes, section
from butfor._core.results.fairness import AuditResult
from butfor._core.results.gates import Change, Gate, GroupChange, NamedGroup

_GROUPS_NAMED = 4
_TONES: dict[str, Tone] = {"passed": "good", "failed": "bad", "undecided": "unknown"}
_TRENDS = {
    "better": Cell("better", "good"),
    "worse": Cell("worse", "bad"),
    "same": Cell("the same"),
    "unclear": Cell("no clear change"),
}


def fact(gate: Gate) -> Fact:
    low, high = f"{gate.lower:.4g}", f"{gate.upper:.4g}"
    text = f"{gate.name} {gate.limit:g} {gate.outcome}: the figure is "
    text += low if low == high else f"between {low} and {high}"
    if gate.groups:
        named = [f"{_sized(group)}: {group.figure:.3g}" for group in gate.groups[:_GROUPS_NAMED]]
        named += [f"and {len(rest)} more" for rest in [gate.groups[_GROUPS_NAMED:]] if rest]
        against = f", against {_sized(gate.reference)}" if gate.reference else ""
        text += f". By group, {'; '.join(named)}{against}"
    return Fact("Gate", " ".join([f"{text}.", *gate.reasons]), _TONES[gate.outcome])


def _sized(group: NamedGroup) -> str:
    return f"{group.name} ({words.count(group.rows, 'person', 'people')})"


def baseline(result: AuditResult) -> Section:
    if (old := result.baseline) is None:
        return section("")
    rows: list[list[str | Cell]] = [[f"Since {old.model}", f"{old.verdict} → {result.verdict}", ""]]
    if old.approval:
        rows.append(["Approved, of everyone", " → ".join(map(words.percent, old.approval)), ""])
    moved = [group for group in old.groups if group.before != group.after]
    moved.sort(key=lambda group: group.after - group.before)
    rows += map(_row, (*old.changes, *moved))
    table = Table((), rows, brief=len(old.changes) + 8)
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
