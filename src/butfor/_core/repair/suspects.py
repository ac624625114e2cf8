"""Layers and neurons in the order of suspicion, with ties kept as ties."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from butfor._core.formats.training import LayerSettings
from butfor._core.mutate.edits import Mutant
from butfor._core.mutate.tally import Evidence, Place
from butfor._core.repair.trial import Trial
from butfor._core.results.repair import Layer, Neuron

_DIGITS = 12  # scores that agree this far differ by the order of a sum, and are tied


Scores = Mapping[str, Mapping[Place, float]]  # by formula


def rank_layers(
    trial: Trial,
    mutants: Sequence[Mutant],
    evidence: Mapping[Place, Evidence],
    scores: Scores,
    formula: str,
) -> list[Layer]:
    """Rank the layers that have a score. Of tied ones the later leads, as most faults are late."""
    kinds = {m.layer: trial.graph.nodes[m.positions[0]].operation for m in reversed(mutants)}
    order = list(dict.fromkeys(mutant.layer for mutant in mutants))
    scored = dict.fromkeys(place for own in scores.values() for place in own if place[1] is None)
    run, layers = list(scored), []
    for (name, _), standing in zip(run, _standings(run, scores[formula]), strict=True):
        seen = evidence.get((name, None), Evidence([], 0, 0, 0, 0))
        changed = [c.changed_failing + c.changed_passing for c in seen.counts if c.viable]
        settings = trial.training.layers.get(name, LayerSettings("Layer"))
        layers.append(
            Layer(
                name=name,
                **standing,
                kind=type(kinds[name]).__name__ if name in kinds else settings.kind,
                depth=order.index(name) + 1 if name in kinds else 0,
                mutants=len(seen.counts),
                nonviable=len(seen.counts) - len(changed),
                influence=fmean(changed) / (seen.failing + seen.passing) if changed else 0.0,
                scores={score: own.get((name, None), 0.0) for score, own in scores.items()},
                line=trial.line(name),
            )
        )
    return sorted(layers, key=lambda layer: (layer.rank, -layer.depth))


def rank_neurons(mutants: Sequence[Mutant], scores: Mapping[Place, float]) -> list[Neuron]:
    indices: dict[Place, int] = {}
    sizes: Counter[str] = Counter()
    for mutant in mutants:
        if mutant.part and (mutant.layer, mutant.part) not in indices:
            indices[mutant.layer, mutant.part] = sizes[mutant.layer]
            sizes[mutant.layer] += 1
    run = [place for place in indices if place in scores]
    neurons = (
        Neuron(name=str(place[1]), **standing, layer=place[0], index=indices[place])
        for place, standing in zip(run, _standings(run, scores), strict=True)
    )
    return sorted(neurons, key=lambda neuron: neuron.rank)


def _standings(places: Sequence[Place], scores: Mapping[Place, float]) -> list[dict[str, Any]]:
    rounded = [round(scores.get(place, 0.0), _DIGITS) + 0.0 for place in places]
    times, ranks = Counter(rounded), dict[float, int]()
    for rank, score in enumerate(sorted(rounded, reverse=True), 1):
        ranks.setdefault(score, rank)
    return [{"score": score, "rank": ranks[score], "tied": times[score] > 1} for score in rounded]
