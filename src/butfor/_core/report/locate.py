"""The report of locate."""

from collections.abc import Iterator, Sequence

from butfor._core.errors import option
from butfor._core.report import plots, words
from butfor._core.report.sections import (
    Cell,
    Fact,
    Facts,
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
from butfor._core.results.repair import (
    Effect,
    FaultKind,
    Fix,
    Layer,
    LayerFinding,
    LocateResult,
    Neuron,
    Retraining,
    Suspect,
)

_NEURONS_SHOWN = 15
CARRIED = "carried"  # the formula that ranks neurons by how much of a protected feature they carry
_MEASURES = {"class": "error rate", "regression": "mean squared error"}
_LIMITS = (
    "A score is a hint, not a proof. A mutant is not retrained, and a network that was trained "
    "around a fault can hide it.",
    "Wrong labels, too little data and the optimizer's settings are not checked.",
)
_FORMULAS = {
    "combined": "Layers with a finding come first. Another layer's score is the share of the loss "
    "that its best mutant takes away, if that is large or confirmed. A neuron's is Ochiai's.",
    CARRIED: "A neuron's score is the share of the witnesses that end when it alone is kept from "
    "telling a person's variants apart. Outputs are left out, since all passes through them.",
}


def report(result: LocateResult) -> Report:
    counts = facts([("Tests", tests(result)), ("Loss", loss(result)), ("Mutants", mutants(result))])
    sections = [
        _findings(result),
        section("The run" if result.findings else "", counts, notes(conclusions(result))),
        _changes(result),
        _layers(result),
        _neurons(result),
        limits(_LIMITS, result.notes),
    ]
    subject = words.subject(result.model, result.tests.origin)
    return Report(f"Faults in {result.model}", answer(result), "", subject, sections)


def _findings(result: LocateResult) -> Section:
    if not result.findings:
        return section("")
    blocks = []
    for finding in result.findings:
        lines = [
            Fact("Cause", finding.cause, "bad"),
            Fact("Evidence", finding.evidence),
            Fact("Edit", finding.edit),
            Fact("Refit", refit(finding, result.tests.kind), "good" if finding.confirmed else ""),
        ]
        blocks.append(section(f"Layer {where(finding)}", Facts(lines)))
    meaning = Prose(
        "Each edit is made on top of those before it. The network is then trained briefly on some "
        "of the tests, and judged on the others. Training it in full should do better still."
    )
    return section("Findings", blocks, meaning)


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
        "Changes that help with no refit",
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
        rows.append(
            [_named(layer.name, layer.line), place(layer), figure(result, layer), *counts, heat]
        )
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
    if result.findings:
        found = result.findings[0]
        return f"Layer {where(found)}: {found.cause}. To fix it, {found.edit}."
    mended = any(layer.score > 0.9 for layer in result.layers) or any(
        fix.confirmed for fix in result.changes
    )
    if result.longer_training and not mended:
        return (
            "No layer seems to be at fault: the network needs more training, or another optimizer."
        )
    if not result.tests.failing:
        reason = "No witness was found" if result.protected else "No test fails"
        return f"{reason}, so there is no fault to locate."
    if not result.layers:
        return "No mutant was run in time, so nothing is known."
    if all(layer.score == 0 for layer in result.layers):
        if result.formula == "combined" and result.tests.loss is not None:
            return "No fault was found, and no layer stands out."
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


def loss(result: LocateResult) -> str | None:
    counted = result.tests
    if counted.loss is None or counted.loss_of_guessing is None:
        return None
    own, guess = (_amount(n, counted.kind) for n in (counted.loss, counted.loss_of_guessing))
    return f"{_MEASURES[counted.kind]} {own}, against {guess} for a constant answer"


def _amount(loss: float, kind: FaultKind) -> str:
    return f"{loss:.3g}" if kind == "regression" else words.percent(loss)


def _fall(refit: Retraining, kind: FaultKind) -> str:
    return (
        f"the {_MEASURES[kind]} goes from {_amount(refit.before, kind)} to "
        f"{_amount(refit.after, kind)} on {words.count(refit.held_out, 'held-out test')}"
    )


def refit(finding: LayerFinding, kind: FaultKind) -> str:
    if finding.refit is None:
        return "none could be made, so the edit is not confirmed"
    return f"{'confirmed' if finding.confirmed else 'not confirmed'}: {_fall(finding.refit, kind)}"


def where(finding: LayerFinding) -> str:
    return _named(finding.layer, finding.line)


def _named(layer: str, line: int | None) -> str:
    return words.value(layer) + (f" (line {line})" if line else "")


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
            f"Time ran out before {words.count(result.unfinished, 'mutant')}. The likeliest were "
            "run first."
        )
    if result.longer_training:
        yield f"After a short refit with no edit, {_fall(result.longer_training, counted.kind)}."
    if result.findings:
        return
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
        and not (result.protected or result.longer_training)
        and not any(change.confirmed for change in result.changes)
    ):
        yield (
            "No single change is confirmed to help. The network may be as good as its data allow, "
            "or the tests may be too few."
        )
