"""The report of an audit or a proof: its sections, in order."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from butfor._core.errors import option
from butfor._core.report import (
    disparity,
    domain,
    evidence,
    filing,
    gap,
    gates,
    groups,
    words,
)
from butfor._core.report.sections import (
    Fact,
    Facts,
    Line,
    Prose,
    Report,
    Section,
    facts,
    limits,
    notes,
    section,
)
from butfor._core.results.fairness import AuditResult, FairnessResult, ProveResult
from butfor._core.space.schema import Link

_PROOFS = {
    "structure": "By structure: the model's score cannot depend on {}.",
    "solver": "By a solver: two copies of the code always decide, and cannot disagree.",
    "bounds": "By branch and bound: bounds on the score close every box of the domain.",
    "integer program": "By integer programming: two copies of the model cannot disagree.",
    "paths": "By exploring every path through two copies of the model.",
}


def report(result: AuditResult | ProveResult) -> Report:
    is_audit = isinstance(result, AuditResult)
    if isinstance(result, AuditResult) and result.study:
        from butfor._core.report import study  # an audit of a table need not wait for it

        return study.report(result)
    if isinstance(result, AuditResult) and result.filing and result.filing.template:
        verdict = section("Changing only the protected features", Line(evidence.answer(result)))
        return disparity.local_law_144(result, [verdict, not_covered(result)], _warnings(result))
    return Report(
        f"{'Audit of' if is_audit else 'Proof for'} {result.model}",
        evidence.answer(result),
        evidence.tone(result),
        words.subject(result.model, result.table),
        [part(result) for part in SECTIONS if is_audit or part not in _OF_AN_AUDIT],
    )


def report_so_far(result: AuditResult | ProveResult) -> Report:
    """Show what a run has found that is still going on. A proof must wait for its last check."""
    shown = result.model_copy(update={"verdict": "unknown", "proof": None})
    answer = evidence.answer(result) if result.witnesses else "No witness so far."
    known = [*_summary(shown)]
    if result.proof or not result.rate.samples:
        known = known[: [fact.label for fact in known].index("In the domain")]
    whole = report(result)
    sections = [section("", Facts(known)), *whole.sections[1:-1]]
    return replace(whole, answer=answer, tone="bad" if result.witnesses else "", sections=sections)


def summary(result: FairnessResult) -> Section:
    return section("", Facts([*_summary(result)]), notes(_warnings(result)))


def _summary(result: FairnessResult) -> Iterator[Fact]:
    groupings = result.groupings if isinstance(result, AuditResult) else ()
    if isinstance(result, AuditResult):
        yield from (line for gate in result.gates for line in gates.lines(gate, result.terms))
    if result.proof:
        names = words.series([*result.protected, *result.epsilon], "or")
        yield Fact("Proof", _PROOFS[result.proof].format(names))
    if result.data and result.proof != "structure":
        least = "at least " * (result.on_a_grid and not (result.proof or result.noisy))
        yield Fact("In your data", least + evidence.flipped(result.data, result.one_way))
        yield from (Fact("", line) for line in groups.who_loses(groupings))
    if isinstance(result, AuditResult):
        if linked := result.linked:
            text = f"if {_links(linked.links)} too: {evidence.flipped(linked.data)}"
            yield Fact("With links", text)
        yield from groups.summary(result)
    if not result.proof:
        first, *rest = evidence.rate_lines(result.rate)
        yield from (Fact("In the domain", first), *(Fact("", line) for line in rest))
    if result.certificate:
        yield Fact("Certificate", str(result.certificate.path))
    if isinstance(result, ProveResult) and result.exported:
        yield Fact("Exported", words.series(result.exported))


def _warnings(result: FairnessResult) -> Iterator[str]:
    """What the reader must know before trusting the figures."""
    yield from result.doubts
    yield from groups.warnings(result) if isinstance(result, AuditResult) else ()
    if result.interrupted:
        yield "The work was stopped early. What it had found by then still holds."
    if result.noisy:
        yield evidence.NOISY
    if result.obstacle:
        lacking = (
            "There is no proof" if result.verdict == "unknown" else "The rate is not certified"
        )
        yield f"{lacking}, because {result.obstacle}."
    elif result.verdict == "unknown" and not result.interrupted:
        yield (
            f"The budget ran out. Give more {option('seconds')}, or ask about fewer people: "
            f"{option('where')}."
        )
    if result.proof:
        shown = "" if isinstance(result, AuditResult) else "; audit shows that"
        yield f"Groups can still fare differently, through other features{shown}."
    yield from evidence.left_out(result.data) if result.data else ()


def people(result: FairnessResult) -> Section:
    if not result.witnesses:
        return section("")
    data, library = result.data, f" on {result.library}" if result.library else ""
    groupings = result.groupings if isinstance(result, AuditResult) else ()
    intro = None
    if data and data.flipped:
        intro = Prose(
            "Each person in the table was put to the model again, with their "
            f"{words.series(result.protected, 'or')} changed. The decision changed for "
            f"{evidence.flipped(data, result.one_way)}."
        )
    elif data and data.flipped == 0 and not result.on_a_grid:
        intro = Prose("No one in the table is, but these possible people would be.")
    counted = " Rows are counted from 1, below the header." if result.witnesses[0].row else ""
    return section(
        "Who would be decided otherwise",
        intro,
        map(groups.flips, groupings[-1:]),
        evidence.witnesses(result, result.witnesses),
        facts(_made_up(result)),
        Prose(f"Each pair was run again{library}, and was decided as shown.{counted}"),
    )


def _made_up(result: FairnessResult) -> Iterator[tuple[str, str]]:
    """Describe the first witness, if it is in no table that the reader could look it up in."""
    if (witness := result.witnesses[0]).row is None:
        same = [name for name in witness.a if witness.a[name] == witness.b[name]]
        values = ", ".join(f"{name} {words.value(witness.a[name])}" for name in same)
        yield "The first has" if result.witnesses[1:] else "With", values


def linked(result: AuditResult) -> Section:
    if (found := result.linked) is None:
        return section("")
    rate = evidence.estimated(found.rate)
    return section(
        "If linked features change too",
        Prose(
            "In the table, some values go with one group only, so a change of "
            f"{words.series(result.protected, 'or')} alone makes people who hardly exist. If "
            f"{_links(found.links)} too, the decision changes for {evidence.flipped(found.data)}"
            + (f", and for {rate} of all possible people" if rate else "")
            + ". All other figures on this page leave these links out."
        ),
        facts(("Who", line) for line in groups.who_loses(found.groupings)),
        map(groups.flips, found.groupings[-1:]),
        evidence.witnesses(result, found.witnesses[:2], brief=0),
    )


def _links(found: tuple[Link, ...]) -> str:
    """Write links as a clause: relationship (Wife ↔ Husband) changes."""
    named = [
        f"{link.feature} ("
        + ", ".join(" ↔ ".join(str(v).strip() for v in role.values()) for role in link.values)
        + ")"
        for link in found
    ]
    return f"{words.series(named)} {'changes' if len(named) == 1 else 'change'}"


def not_covered(result: FairnessResult) -> Section:
    protected = words.series(result.protected, "or")
    always = [
        f"It is no legal verdict. A model for which {protected} alone never matters can still harm "
        "a group through other features.",
        f"Only {protected} was changed, and not what it may have shaped in someone's life, such as "
        "their income.",
        "It says nothing of people outside the domain, of other protected features, or of what "
        "happens before and after the model.",
        "Figures from the table hold for others only as far as the table is typical, and error "
        "rates only as far as its labels are right."
        if result.data
        else "No table was checked, so nothing is known of real people or of how groups fare.",
    ]
    explained = result.explanation.notes if result.explanation and not result.obstacle else ()
    return limits(always, (*result.notes, *explained))


SECTIONS: tuple[Callable[..., Section], ...] = (
    summary,
    filing.about,
    gates.baseline,
    people,
    linked,
    groups.fares,
    gap.features,
    gap.thresholds,
    domain.everybody,
    domain.concentration,
    domain.population,
    domain.largest_change,
    filing.method,
    not_covered,
)
_OF_AN_AUDIT = (
    *(filing.about, gates.baseline, linked, groups.fares, gap.features, gap.thresholds),
    filing.method,
)
