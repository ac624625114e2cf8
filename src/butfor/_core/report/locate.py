"""The result of locate in the terminal, and the sentences that its page shares with that."""

from collections.abc import Callable, Iterator, Sequence

from rich.console import RenderableType

from butfor._core.api.locate import LocateResult
from butfor._core.mutate.formulas import CARRIED
from butfor._core.repair.changes import Change, Effect
from butfor._core.repair.suspects import Layer, Neuron, Suspect
from butfor._core.report import layout, words

_LAYERS_SHOWN, _NEURONS_SHOWN, _CHANGES_SHOWN = 10, 5, 3


def terminal(result: LocateResult) -> RenderableType:
    layers = [
        (place(layer), words.value(layer.name), figure(result, layer)) for layer in result.layers
    ]
    neurons = [(place(n), neuron_name(n), figure(result, n)) for n in suspect_neurons(result)]
    if not result.tests.failing:
        layers = [("", words.value(each.name), influence(each)) for each in by_influence(result)]
    return layout.page(
        answer(result),
        layout.facts([("Tests", tests(result)), ("Mutants", mutants(result))]),
        layout.facts(_titled("Layers", layers[:_LAYERS_SHOWN])),
        layout.facts(_titled("Neurons", neurons[:_NEURONS_SHOWN])),
        layout.facts(
            _titled("Changes", [(change(each),) for each in result.changes[:_CHANGES_SHOWN]])
        ),
        layout.notes([*conclusions(result), *map(words.value, result.notes)]),
    )


def _titled(title: str, lines: Sequence[tuple[str, ...]]) -> Iterator[tuple[str, ...]]:
    return ((f"{'' if index else title:7}", *line) for index, line in enumerate(lines))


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


def suspect_neurons(result: LocateResult) -> list[Neuron]:
    return [neuron for neuron in result.neurons if neuron.score > 0]


def by_influence(result: LocateResult) -> list[Layer]:
    return sorted(result.layers, key=lambda layer: -layer.influence)


def influence(layer: Layer) -> str:
    return f"a mutant changes {words.percent(layer.influence)} of the outcomes, on average"


def what(made: Change) -> str:
    return ", ".join(filter(None, (words.value(made.layer), made.part))) + f": {made.change}"


def effect(seen: Effect) -> str:
    return f"{seen.fixed:,} fixed, {seen.broken:,} broken"


def change(made: Change) -> str:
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
            "If a sound model would miss that too, give a wider --delta."
        )
    if (
        counted.failing
        and result.mutants
        and not result.protected
        and not any(each.confirmed for each in result.changes)
    ):
        yield (
            "No single change is confirmed to help. The tests may be too few, or the fault may "
            "lie in the training or the data, so take the ranking as a hint."
        )


def heat_rows(result: LocateResult) -> list[tuple[Layer, list[Neuron]]]:
    """Return the layers from input to output, each with its neurons in their own order."""
    neurons = sorted(result.neurons, key=lambda neuron: neuron.index)
    return [
        (layer, [neuron for neuron in neurons if neuron.layer == layer.name])
        for layer in sorted(result.layers, key=lambda layer: layer.depth)
    ]


def shades(suspects: Sequence[Suspect]) -> Callable[[Suspect], str]:
    """Return the color of a score: white for the lowest or zero, dark red for the highest."""
    scores = [0.0, *(suspect.score for suspect in suspects)]
    low, span = min(scores), max(scores) - min(scores)
    return lambda suspect: f"hsl(8 70% {100 - 62 * (suspect.score - low) / (span or 1):.0f}%)"
