"""An audit in the terminal, and the sentences that its page shares with that."""

from collections.abc import Iterator

from rich.console import RenderableType

from butfor._core.api.audit import AuditResult
from butfor._core.fairness.auditing.gates import Gate
from butfor._core.report import comparison, evidence, explain, groups, layout, words
from butfor._core.space.schema import Link


def terminal(result: AuditResult) -> RenderableType:
    facts = ((label, text) for label, text in _facts(result) if text)
    return layout.page(
        answer(result),
        layout.facts(facts),
        evidence.witnesses(result.witnesses, result.domain.decision.label),
        *explain.blocks(result.explanation),
        layout.facts(against_baseline(result)),
        layout.facts(("Gate", gate(each)) for each in result.gates),
        layout.notes([*warnings(result), *result.notes]),
        style=evidence.STYLES[result.verdict],
    )


def _facts(result: AuditResult) -> Iterator[tuple[str, str | None]]:
    if result.proof == "structure":
        yield "Why", indirect(result)
    elif result.data:
        yield "In your data", evidence.flipped(result.data)
        yield from (("", line) for line in groups.who_loses(result.groupings))
    if linked := result.linked:
        yield "With links", f"if {links(linked.links)} too: {evidence.flipped(linked.data)}"
        yield from (("", line) for line in groups.who_loses(linked.groupings))
    heading = outcome_heading(result)
    if result.favorable is not None and str(result.favorable).casefold() != heading.casefold():
        heading += f" ({words.value(result.favorable)})"
    for grouping in result.groupings:
        yield heading, groups.outcomes(grouping)
        if grouping.ratio is not None:
            yield "", f"ratio {groups.ratio(grouping)}"
        if result.proof:
            yield "", groups.significance(grouping)
            yield from groups.errors(grouping)
    if result.proof and result.gap:
        yield "Proxies", groups.proxies(result.gap, result.tolerance is not None)
    if result.proof != "structure":
        yield "In the domain", evidence.rate(result.rate)
    if result.certificate:
        yield "Certificate", words.value(result.certificate.path)


def answer(result: AuditResult) -> str:
    what = "the decision"
    if result.tolerance is not None:
        what = "the score" + (f" by more than {result.tolerance:g}" if result.tolerance else "")
    if result.where:
        what += f", where {words.value(result.where)}"
    return evidence.answer(result.verdict, result.protected, what)


def indirect(result: AuditResult) -> str:
    return (
        f"The model does not use {words.series(result.protected, 'or')} directly. "
        "Groups can still fare differently, through other features."
    )


def outcome_heading(result: AuditResult) -> str:
    if result.tolerance is not None:
        return "Mean score"
    return "Decisions" if result.favorable is None else "Approved"


def links(found: tuple[Link, ...]) -> str:
    """Write links as a clause: relationship (Wife ↔ Husband) changes."""
    named = [
        f"{link.feature} ("
        + ", ".join(" ↔ ".join(str(v).strip() for v in role.values()) for role in link.values)
        + ")"
        for link in found
    ]
    return f"{words.series(named)} {'changes' if len(named) == 1 else 'change'}"


def against_baseline(result: AuditResult) -> list[tuple[str, ...]]:
    if (old := result.baseline) is None:
        return []
    verdicts = (f"Since {words.value(old.model)}", f"{old.verdict} → {result.verdict}", "")
    return [verdicts, *map(comparison.line, old.changes)]


def gate(gate: Gate) -> str:
    low, high = f"{gate.lower:.4g}", f"{gate.upper:.4g}"
    figure = low if low == high else f"between {low} and {high}"
    return f"--{gate.name} {gate.limit:g} {gate.outcome}: the figure is {figure}"


def warnings(result: AuditResult) -> list[str]:
    """What the reader must know before trusting the figures."""
    found = [words.value(doubt) for doubt in result.doubts]
    if result.interrupted:
        found.append("The audit was stopped early. What it had found by then still holds.")
    if result.noisy:
        found.append(evidence.NOISY)
    if result.obstacle:
        found.append(f"Nothing is certified, because {words.value(result.obstacle)}.")
    elif result.explanation:
        found += map(words.value, result.explanation.notes)
    found += result.baseline.notes if result.baseline else ()
    found += evidence.left_out(result.data) if result.data else []
    return found + list(filter(None, map(groups.small_groups, result.groupings[-1:])))
