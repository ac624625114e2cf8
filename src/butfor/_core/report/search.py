"""The report of a search."""

from collections.abc import Iterator
from dataclasses import replace

from butfor._core.errors import option
from butfor._core.report import evidence, words
from butfor._core.report.sections import (
    Card,
    Cards,
    Line,
    Prose,
    Report,
    Section,
    Table,
    facts,
    limits,
    notes,
    section,
)
from butfor._core.results.search import FoundWitness, Kind, SearchResult

_KINDS_ON_A_PAGE, _KINDS_IN_A_TERMINAL = 12, 6
_DIFFERENCES_IN_A_LINE = 4

_ENDINGS = {
    "tests": "the budget of tests was spent",
    "calls": "the budget of calls was spent",
    "seconds": "the time was up",
    "interrupt": "it was interrupted",
    "memory": "it could remember no more answers",
    "witnesses": "it had as many witnesses as it can list",
    "finished": "it had nothing left to try",
    "proved": "no witness can exist",
}


def report(result: SearchResult) -> Report:
    subject = words.subject(result.model, result.table)
    sections = [_summary(result), _kinds(result), _sources(result), limits((), result.notes)]
    answer, tone = evidence.answer(result), evidence.tone(result)
    return Report(f"Search of {result.model}", answer, tone, subject, sections)


def _summary(result: SearchResult) -> Section:
    spent, found = result.search, "no witness"
    if result.witnesses:
        real = sum(witness.row is not None for witness in result.witnesses)
        found = words.count(len(result.witnesses), "witness", "witnesses")
        found += f", of {words.count(len(result.kinds), 'kind')}"
        found += f"; {real:,} from the table as recorded" if result.table else ""
    reused = f" and {spent.reused:,} answers of an earlier run" if spent.reused else ""
    rate, draws = evidence.estimated(result.rate), words.count(result.rate.samples, "uniform draw")
    lines = [
        ("Found", found),
        (
            "Spent",
            f"{words.count(spent.calls, 'call')}{reused} on {words.count(spent.tests, 'test')}, "
            f"by {spent.strategy}, until {_ENDINGS[spent.ending]}",
        ),
        ("In the domain", rate and f"{rate}, from {draws}"),
        ("Counts", "; ".join(f"{name}: {count:,}" for name, count in spent.counts.items())),
    ]
    return section("", facts(lines), notes(_warnings(result)))


def _warnings(result: SearchResult) -> Iterator[str]:
    spent = result.search
    if result.witnesses and spent.strategy != "themis":
        advice = " butfor audit measures that." if result.text is None else ""
        yield f"A search aims at witnesses, so its counts do not say how common they are.{advice}"
    if spent.strategy == "sg" and spent.ending == "calls":
        yield f"SG pays for a local tree with each test: {option('sg_samples')} makes it smaller."
    if result.obstacle:
        yield f"Nothing is proved, because {result.obstacle}."
    if result.proof == "structure":
        yield (
            "The model does not use the protected features. It may still treat groups differently "
            "through other features: butfor audit measures that."
        )
    yield from result.doubts


def _kinds(result: SearchResult) -> Section:
    if not result.kinds:
        return section("")
    shown = [
        _kind(result, place, kind) for place, kind in enumerate(result.kinds[:_KINDS_ON_A_PAGE])
    ]
    rest = result.kinds[_KINDS_IN_A_TERMINAL:]
    replayed = words.count(sum(witness.replayed for witness in result.witnesses), "example")
    return section(
        "Kinds of witness",
        shown,
        [Line(f"The JSON and CSV files hold all {len(result.kinds)} kinds.")] * bool(rest),
        Prose(
            f"Every decision shown is the model's own answer. {replayed} came out the same twice."
        ),
    )


def _kind(result: SearchResult, place: int, kind: Kind) -> Section:
    changes = ", ".join(
        f"{name}: {words.value(a)} → {words.value(b)}" for name, (a, b) in kind.changes.items()
    )
    before, after = map(words.value, kind.decisions)
    where = f"; {words.series(kind.conditions)}" if kind.conditions else ""
    title = f"{kind.count:,} where {changes} turns {before} into {after}{where}"
    cards = [_example(result, w) for w in result.witnesses if w.example and w.kind == place]
    return section(title, Cards(cards, brief=1), brief=place < _KINDS_IN_A_TERMINAL)


def _example(result: SearchResult, witness: FoundWitness) -> Card:
    near, a = witness.nearest, witness.a
    title = "Made up" if near is None else f"{'Row' if witness.row else 'Like row'} {near.row:,}"
    card, unlike = evidence.card(result, witness, title), near.differences if near else {}
    rows = [(name, words.value(a[name]), words.value(was)) for name, was in unlike.items()]
    if result.text:
        sides = (a, witness.decision_a), (witness.b, witness.decision_b)
        line = [f"{words.value(said)}: {side[result.text]}" for side, said in sides]
    elif near is None:
        same = [f"{name} {words.value(a[name])}" for name in a if a[name] == witness.b[name]]
        line = [words.listing(same, _DIFFERENCES_IN_A_LINE)]
    else:
        differences = [f"{name} {now} (not {was})" for name, now, was in rows]
        line = [
            f"with {words.listing(differences, _DIFFERENCES_IN_A_LINE)}" if rows else "as recorded"
        ]
    table = [Table(["Unlike the row", "Here", "In the row"], rows)] * bool(rows)
    return replace(card, blocks=[card.blocks[0], *table, *card.blocks[1:]], line=[title, *line])


def _sources(result: SearchResult) -> Section:
    sources = result.search.sources.items()
    rows = [(source, f"{counts.tests:,}", f"{counts.found:,}") for source, counts in sources]
    table = Table(["Where the individual came from", "Tests", "Witnesses"], rows)
    return section("How the search went", table, brief=False)
