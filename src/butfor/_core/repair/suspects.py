"""Layers and neurons in the order of suspicion, with ties kept as ties."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from butfor._core.graph.graph import Graph
from butfor._core.mutate.edits import Mutant
from butfor._core.mutate.tally import Evidence, Place
from butfor._core.results.repair import Layer, Neuron

_DIGITS = 12  # scores that agree this far differ by the order of a sum, and are tied


Scores = Mapping[str, Mapping[Place, float]]  # by formula


def rank_layers(
    graph: Graph,
    mutants: Sequence[Mutant],
    evidence: Mapping[Place, Evidence],
    scores: Scores,
    formula: str,
) -> list[Layer]:
    """Rank the layers that had a mutant run. Among tied ones, that with the best change leads."""
    first: dict[str, Mutant] = {}
    for mutant in mutants:
        first.setdefault(mutant.layer, mutant)
    run = [(layer, None) for layer in first if any((layer, None) in s for s in scores.values())]
    layers = []
    for (name, _), standing in zip(run, _standings(run, scores[formula]), strict=True):
        seen = evidence.get((name, None), Evidence([], 0, 0, 0, 0))
        changed = [c.changed_failing + c.changed_passing for c in seen.counts if c.viable]
        layer = Layer(
            name=name,
            **standing,
            kind=type(graph.nodes[first[name].positions[0]].operation).__name__,
            depth=list(first).index(name) + 1,
            mutants=len(seen.counts),
            nonviable=len(seen.counts) - len(changed),
            influence=fmean(changed) / (seen.failing + seen.passing) if changed else 0.0,
            scores={score: by_place.get((name, None), 0.0) for score, by_place in scores.items()},
        )
        layers.append((layer, max((c.fixed - c.broken for c in seen.counts), default=0)))
    return [layer for layer, _ in sorted(layers, key=lambda pair: (pair[0].rank, -pair[1]))]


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
