"""A proof or its refutation in the terminal, and the sentences that its page shares with that."""

from collections.abc import Iterator

from rich.console import RenderableType

from butfor._core.api.prove import ProveResult
from butfor._core.report import evidence, explain, layout, words


def terminal(result: ProveResult) -> RenderableType:
    return layout.page(
        answer(result),
        layout.facts(_facts(result)),
        evidence.witnesses(result.witnesses, result.domain.decision.label),
        layout.facts(_person(result)),
        *explain.blocks(result.explanation),
        layout.notes([*warnings(result), *notes(result)]),
        style=evidence.STYLES[result.verdict],
    )


def _facts(result: ProveResult) -> Iterator[tuple[str, str]]:
    if result.proof:
        yield "Proof", proof(result)
    if result.data:
        yield "In your data", evidence.flipped(result.data)
    if not result.proof:
        yield "In the domain", evidence.rate(result.rate)
    if result.certificate:
        yield "Certificate", words.value(result.certificate.path)
    if result.exported:
        yield "Exported", words.series(result.exported)


def _person(result: ProveResult) -> Iterator[tuple[str, str]]:
    """Describe the first witness, if it is in no table that the reader could look it up in."""
    for witness in result.witnesses[:1]:
        same = [name for name in witness.a if witness.a[name] == witness.b[name]]
        if same and witness.row is None:
            values = (f"{words.value(name)} {words.value(witness.a[name])}" for name in same)
            yield "The first has" if result.witnesses[1:] else "With", ", ".join(values)


def answer(result: ProveResult) -> str:
    if result.one_way:
        change = f"joining the group {words.value(result.one_way)}"
        wanted = words.value(result.favorable)
        effect = (
            "lowers the score" if result.tolerance is not None else f"loses the decision {wanted}"
        )
    else:
        only = "" if result.epsilon else "only "
        change = f"changing {only}{words.series(result.protected, 'or')}"
        effect = "changes the " + ("decision" if result.tolerance is None else "score")
    if result.epsilon:
        moves = (f"{name} by up to {words.value(reach)}" for name, reach in result.epsilon.items())
        change += f", while moving {words.series(moves)},"
    if result.tolerance:
        effect += f" by more than {result.tolerance:g}"
    if result.where:
        effect += f", where {words.value(result.where)}"
    return {
        "unfair": f"Unfair: {change} {effect}.",
        "fair": f"Fair: {change} never {effect}.",
        "unknown": f"Unknown: no one was found for whom {change} {effect}, but that is not proved.",
    }[result.verdict]


def proof(result: ProveResult) -> str:
    if result.proof == "structure":
        names = words.series([*result.protected, *result.epsilon], "or")
        return f"By structure: the model's score cannot depend on {names}."
    if result.proof == "solver":
        return "By a solver: two copies of the code always decide, and cannot disagree."
    if result.proof == "bounds":
        return "By branch and bound: bounds on the score close every box of the domain."
    solved = f" ({words.count(result.programs, 'program')} solved)" if result.programs else ""
    return f"By integer programming: two copies of the model cannot disagree{solved}."


def warnings(result: ProveResult) -> list[str]:
    """What the reader must know before trusting the figures."""
    found = []
    if result.interrupted:
        found.append("The work was stopped early. What it had found by then still holds.")
    if result.noisy:
        found.append(evidence.NOISY)
    if result.obstacle:
        lacking = (
            "There is no proof" if result.verdict == "unknown" else "The rate is not certified"
        )
        found.append(f"{lacking}, because {words.value(result.obstacle)}.")
    elif result.verdict == "unknown" and not result.interrupted:
        found.append("The budget ran out. Give more --seconds, or ask about fewer people: --where.")
    if result.proof:
        found.append("Groups can still fare differently through other features; audit shows that.")
    return found + (evidence.left_out(result.data) if result.data else [])


def notes(result: ProveResult) -> list[str]:
    explained = result.explanation.notes if result.explanation else ()
    return [words.value(note) for note in (*result.notes, *explained)]
