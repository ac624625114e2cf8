"""The view of a search."""

from rich.console import RenderableType

from butfor._core.fairness.searching.result import FoundWitness, Kind, SearchResult
from butfor._core.report import evidence, layout, words

KINDS_SHOWN = 12
_KINDS_IN_A_TERMINAL = 6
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


def terminal(result: SearchResult) -> RenderableType:
    lines = [("Found", found(result)), ("Spent", spent(result))]
    if rate := sampled(result):
        lines.append(("In the domain", rate))
    if counts := result.search.counts:
        lines.append(("Counts", "; ".join(f"{name}: {n:,}" for name, n in counts.items())))
    kinds = []
    for number, kind in enumerate(result.kinds[:_KINDS_IN_A_TERMINAL]):
        kinds.append((f"{kind.count:,}", f"{effect(kind)}{_where(kind)}"))
        kinds += [
            ("", f"  {line}") for w in examples(result, number)[:1] for line in _example(result, w)
        ]
    if rest := result.kinds[_KINDS_IN_A_TERMINAL:]:
        kinds.append((f"{sum(kind.count for kind in rest):,}", f"of {others(len(rest))}"))
    return layout.page(
        answer(result),
        layout.facts(lines),
        layout.facts(kinds),
        layout.notes(notes(result)),
        style=evidence.STYLES[result.verdict],
    )


def answer(result: SearchResult) -> str:
    what = "the decision"
    if result.tolerance is not None:
        what = f"the score by more than {words.value(result.tolerance)}"
    return evidence.answer(result.verdict, result.protected, what)


def found(result: SearchResult) -> str:
    if not result.witnesses:
        return "no witness"
    text = words.count(len(result.witnesses), "witness", "witnesses")
    text += f", of {words.count(len(result.kinds), 'kind')}"
    return text + (f"; {real(result):,} from the table as recorded" if result.table else "")


def real(result: SearchResult) -> int:
    return sum(witness.row is not None for witness in result.witnesses)


def spent(result: SearchResult) -> str:
    effort = result.search
    reused = f" and {effort.reused:,} answers of an earlier run" if effort.reused else ""
    return (
        f"{words.count(effort.calls, 'call')}{reused} on {words.count(effort.tests, 'test')}, by "
        f"{effort.strategy}, until {_ENDINGS[effort.ending]}"
    )


def sampled(result: SearchResult) -> str | None:
    if (estimated := evidence.estimated(result.rate)) is None:
        return None
    return f"{estimated}, from {words.count(result.rate.samples, 'uniform draw')}"


def notes(result: SearchResult) -> list[str]:
    effort, sentences = result.search, []
    if result.witnesses and effort.strategy != "themis":
        sentences.append(
            "A search aims at witnesses, so its counts do not say how common they are. "
            "butfor audit measures that."
            if result.text is None
            else "A search aims at witnesses, so its counts do not say how common they are."
        )
    if effort.strategy == "sg" and effort.ending == "calls":
        sentences.append("SG pays for a local tree with each test: --sg-samples makes it smaller.")
    return [*sentences, *map(words.value, result.notes)]


def effect(kind: Kind) -> str:
    changes = ", ".join(
        f"{words.value(name)}: {words.value(a)} → {words.value(b)}"
        for name, (a, b) in kind.changes.items()
    )
    return f"{changes} turns {words.value(kind.decisions[0])} into {words.value(kind.decisions[1])}"


def others(count: int) -> str:
    return words.count(count, "other kind")


def examples(result: SearchResult, kind: int) -> list[FoundWitness]:
    return [witness for witness in result.witnesses if witness.example and witness.kind == kind]


def title(witness: FoundWitness) -> str:
    if witness.nearest is None:
        return "Made up"
    return f"Row {witness.row:,}" if witness.row else f"Like row {witness.nearest.row:,}"


def _where(kind: Kind) -> str:
    return f"; {words.series(kind.conditions)}" if kind.conditions else ""


def _example(result: SearchResult, witness: FoundWitness) -> list[str]:
    if result.text:
        sides = (witness.a, witness.decision_a), (witness.b, witness.decision_b)
        return [f"{words.value(said)}: {words.value(side[result.text])}" for side, said in sides]
    if witness.nearest is None:
        same = [name for name in witness.a if witness.a[name] == witness.b[name]]
        return [
            f"Made up: {_listed([f'{words.value(n)} {words.value(witness.a[n])}' for n in same])}"
        ]
    differences = [
        f"{words.value(name)} {words.value(witness.a[name])} (not {words.value(was)})"
        for name, was in witness.nearest.differences.items()
    ]
    return [title(witness) + (f", with {_listed(differences)}" if differences else ", as recorded")]


def _listed(items: list[str]) -> str:
    rest = len(items) - _DIFFERENCES_IN_A_LINE
    return ", ".join(items[:_DIFFERENCES_IN_A_LINE]) + (f" and {rest} more" if rest > 0 else "")
