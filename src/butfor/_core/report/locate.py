"""The report of locate."""

from collections.abc import Iterator, Sequence

from butfor._core.errors import option
from butfor._core.report import plots, words
from butfor._core.report.sections import (
    Cell,
    Fold,
    Prose,
    Report,
    Section,
    Table,
    facts,
    limits,
    notes,
    section,
)
from butfor._core.results.repair import Effect, Fix, Layer, LocateResult, Neuron, Suspect

_NEURONS_SHOWN = 15
CARRIED = "carried"  # the formula that ranks neurons by how much of a protected feature they carry
_LIMITS = (
    "A score is a hint, not a proof. Nothing is retrained, and a network that was trained around a "
    "fault can hide it.",
    "A fault in the data, the loss or the optimizer has no layer of its own, yet some layer is "
    "always first.",
)
_FORMULAS = {
    "combined": "A layer's score is the share of the failures that it accounts for: those that its "
    "best mutant mends, and those for which its output no longer tells the right answer. A "
    "neuron's is Ochiai's.",
    CARRIED: "A neuron's score is the share of the witnesses that end when it alone is kept from "
    "telling a person's variants apart. Outputs are left out, since all passes through them.",
}


def report(result: LocateResult) -> Report:
    counts = facts([("Tests", tests(result)), ("Mutants", mutants(result))])
    sections = [
        section("", counts, notes(conclusions(result))),
        _changes(result),
        _layers(result),
        _neurons(result),
        limits(_LIMITS, result.notes),
    ]
    subject = words.subject(result.model, result.tests.origin)
    return Report(f"Faults in {result.model}", answer(result), "", subject, sections)


def _changes(result: LocateResult) -> Section:
    if not result.changes:
        return section("")
    rows: list[list[str | Cell]] = [
        [
            what(fix),
            f"{fix.fixed:,}",
            f"{fix.broken:,}",
            effect(fix.held_out),
            Cell("confirmed", "good") if fix.confirmed else "not confirmed",
        ]
        for fix in result.changes
    ]
    return section(
        "The changes that help most",
        Prose(
            "Each is one change by itself. They were chosen without "
            f"{words.count(result.tests.held_out, 'held-out test')}, and are confirmed if they "
            "help too much on those for it to be chance."
        ),
        Table(["Change", "Makes pass", "Breaks", "Held out", "Outcome"], rows, brief=3),
    )


def _layers(result: LocateResult) -> Section:
    if not (layers := result.layers):
        return section("")
    if not result.tests.failing:
        layers = tuple(sorted(layers, key=lambda layer: -layer.influence))
    scores = [0.0, *(neuron.score for neuron in result.neurons)]
    rows: list[list[str | Cell]] = []
    for layer in layers:
        own = sorted((n for n in result.neurons if n.layer == layer.name), key=lambda n: n.index)
        cells = [(f"{n.name}: {n.score:.3g}", n.score, n.rank == 1 and n.score > 0) for n in own]
        counts = [f"{layer.mutants:,}", f"{layer.nonviable:,}", words.percent(layer.influence)]
        heat = Cell("", plot=plots.squares(cells, min(scores), max(scores)))
        rows.append([layer.name, place(layer), figure(result, layer), *counts, heat])
    formulas = list(layers[0].scores)
    by_formula = Table(
        ["Formula", *(layer.name for layer in layers)],
        [[name, *(f"{layer.scores[name]:.3g}" for layer in layers)] for name in formulas],
        marked=[row for row, name in enumerate(formulas) if name == result.formula],
    )
    header = ["Layer", "Rank", "Score", "Mutants", "Nonviable", "Influence", "Neurons"]
    return section(
        "Layers",
        Prose(
            f"{_FORMULAS.get(result.formula, '')} Influence is the share of the outcomes that one "
            "of the layer's mutants changes, on average. Each square is a neuron or a gate, and "
            "darker is more suspect."
        ),
        Table(header, rows, brief=10),
        Fold("Scores by every formula", [by_formula]),
    )


def _neurons(result: LocateResult) -> Section:
    suspects: Sequence[Neuron] = [neuron for neuron in result.neurons if neuron.score > 0]
    rows = [(neuron_name(n), place(n), figure(result, n)) for n in suspects[:_NEURONS_SHOWN]]
    table = Table(["Neuron, counted from 0", "Rank", "Score"], rows, brief=5)
    return section("The most suspect neurons", table)


def answer(result: LocateResult) -> str:
    if not result.tests.failing:
        found = "No witness was found" if result.protected else "No test fails"
        return f"{found}, so there is no fault to locate."
    if not result.layers:
        return "No mutant was run in time, so nothing is known."
    if all(layer.score == 0 for layer in result.layers):
        return "No layer stands out: all score zero."
    if result.formula == CARRIED:
        top = [neuron_name(neuron) for neuron in result.neurons if neuron.rank == 1]
        carrying = f"{words.series(result.protected)} most"
        if len(top) > 3:
            return f"{len(top)} neurons are tied for carrying {carrying}."
        if len(top) > 1:
            return f"These neurons are tied for carrying {carrying}: {'; '.join(top)}."
        return f"The neuron that carries {carrying} is {top[0]}."
    first = [layer.name for layer in result.layers if layer.rank == 1]
    if len(first) > 1:
        return f"The most suspect layers are tied: {words.series(first)}."
    return f"The most suspect layer is {words.value(first[0])}."


def tests(result: LocateResult) -> str:
    counted = result.tests
    if result.protected:
        witnesses = f"witnesses for {words.series(result.protected)}"
        return f"{counted.failing:,} fail ({witnesses}), {counted.passing:,} pass"
    right = "the right class" if counted.delta is None else f"within {counted.delta:g}"
    return f"{counted.failing:,} fail, {counted.passing:,} pass ({right})"


def mutants(result: LocateResult) -> str:
    parts = [f"{result.mutants:,} in {result.seconds:.1f} s", f"{result.nonviable:,} nonviable"]
    if result.unselected:
        parts.append(f"{result.unselected:,} more not selected")
    return ", ".join(parts) + ("" if result.formula == CARRIED else f"; scored by {result.formula}")


def place(suspect: Suspect) -> str:
    return f"{suspect.rank}{' (tied)' if suspect.tied else ''}"


def figure(result: LocateResult, suspect: Suspect) -> str:
    if result.formula != CARRIED:
        return f"{suspect.score:.3g}"
    if isinstance(suspect, Layer):
        return f"{words.percent(suspect.score)} by its top neuron" if suspect.score else "–"
    return f"blinding it ends {words.percent(suspect.score)} of the witnesses"


def neuron_name(neuron: Neuron) -> str:
    return f"{words.value(neuron.layer)}, {neuron.name}"


def what(made: Fix) -> str:
    return ", ".join(filter(None, (words.value(made.layer), made.part))) + f": {made.change}"


def effect(seen: Effect) -> str:
    return f"{seen.fixed:,} fixed, {seen.broken:,} broken"


def change(made: Fix) -> str:
    verdict = "confirmed" if made.confirmed else "not confirmed"
    return (
        f"{what(made)} makes {words.count(made.fixed, 'failing test')} pass and breaks "
        f"{made.broken:,}; {verdict} on held-out rows ({effect(made.held_out)})"
    )


def conclusions(result: LocateResult) -> Iterator[str]:
    """Say what the scores can and cannot mean, given the tests."""
    counted = result.tests
    if result.unfinished:
        yield (
            f"Time ran out before {words.count(result.unfinished, 'mutant')}. The scores come from "
            "a sample of each layer's mutants."
        )
    if not counted.failing:
        yield (
            "Suspicion needs a failing test. What can be said is how much the outcomes depend on "
            "each layer."
            + (" That is no proof of fairness: use butfor prove." if result.protected else "")
        )
    elif not counted.passing:
        yield (
            "No test passes, so no mutant can be seen to do harm. The scores rest on the failing "
            "tests alone, and a confirmed change is still evidence."
        )
    if (
        counted.delta is not None
        and counted.median_error is not None
        and counted.failing > 9 * counted.passing
    ):
        yield (
            f"The median error is {counted.median_error:.3g}, and delta is {counted.delta:g}. "
            f"If a sound model would miss that too, give a wider {option('delta')}."
        )
    if (
        counted.failing
        and result.mutants
        and not result.protected
        and not any(change.confirmed for change in result.changes)
    ):
        yield (
            "No single change is confirmed to help. The tests may be too few, or the fault may "
            "lie in the training or the data, so take the ranking as a hint."
        )
