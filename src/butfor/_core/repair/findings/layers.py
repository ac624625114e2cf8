"""Checks of the inputs and the hidden layers, from their weights and their values on the tests."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from butfor._core.graph.activations import Activation
from butfor._core.graph.dense import Dense, Multiply
from butfor._core.graph.graph import Graph, Tensor
from butfor._core.graph.sequences import Embedding, Recurrent
from butfor._core.graph.windows import Convolution
from butfor._core.mutate.rebuild import Rewrite, diverged_arrays, weighted_positions
from butfor._core.repair.findings.symptom import Symptom, figure
from butfor._core.repair.trial import Trial

_MOST_ROWS, _MOST_NUMBERS = 500, 2**23
_LARGE, _HUGE, _TINY = 8, 50, 0.005  # of an input's root mean square
_MANY, _NEARLY_ALL = 0.5, 0.9  # of a layer's units
_HEAVY_DROPOUT = 0.6
_NARROW, _WIDE = 16, 32  # units
_AS_IT_IS = Rewrite()


def layer_symptoms(trial: Trial, rows: Tensor) -> list[Symptom]:
    """List the symptoms with causes before their effects: large inputs saturate a layer, say."""
    graph = trial.graph
    numbers = sum(math.prod(node.shape) for node in graph.nodes)
    trace = graph.trace(rows[: min(_MOST_ROWS, max(16, _MOST_NUMBERS // numbers))])
    hidden = list(_hidden_layers(graph))
    with np.errstate(all="ignore"):
        scaling = list(_scaling(trial, trace))
        if diverged := _divergence(graph, scaling):
            return [diverged]
        return [
            *_hidden_softmax(graph, hidden),
            *scaling,
            *_settings(trial),
            *(symptom for layer in hidden for symptom in _silence(layer, graph, trace)),
            *_capacity(graph, hidden),
            *_idleness(trial, trace),
        ]


@dataclass(frozen=True)
class _Hidden:
    name: str
    position: int
    operation: Dense | Convolution
    activation: int  # the position of its last that is not linear, or else of its first
    function: str

    @property
    def units(self) -> int:
        return len(self.operation.bias)

    @property
    def noun(self) -> str:
        return "unit" if isinstance(self.operation, Dense) else "filter"

    def using(self, function: str) -> Rewrite:
        return Rewrite(self.position, {self.activation: function})


def _hidden_layers(graph: Graph) -> Iterator[_Hidden]:
    nodes, weighted = graph.nodes, weighted_positions(graph)
    feeding = set[int]()  # the nodes that a later layer with weights depends on
    for position in reversed(range(len(nodes))):
        if position in feeding or position in weighted:
            feeding.update(nodes[position].inputs)
    for position, following in pairwise(weighted):
        layer, between = nodes[position].operation, range(position, following)
        own = [p for p in between if isinstance(nodes[p].operation, Activation)]
        if own and position in feeding and isinstance(layer, Dense | Convolution):
            at = ([p for p in own if nodes[p].operation.name != "linear"] or own[:1])[-1]
            yield _Hidden(nodes[position].source, position, layer, at, nodes[at].operation.name)


def _scaling(trial: Trial, trace: Sequence[Tensor]) -> Iterator[Symptom]:
    weighted = weighted_positions(trial.graph)
    first, last = (trial.graph.nodes[position] for position in (weighted[0], weighted[-1]))
    read = trace[first.inputs[0]].astype(np.float64)
    size = np.sqrt(np.square(read.reshape(-1, read.shape[-1])).mean(axis=0)).max()
    if not isinstance(first.operation, Embedding) and (size > _LARGE or 0 < size < _TINY):
        yield Symptom(
            kind="input-scale",
            layer=first.source,
            cause="the inputs are not scaled",
            evidence=f"it reads values from {figure(read.min())} to {figure(read.max())}",
            edit="standardize the inputs",
            rewrite=Rewrite(0, scaled=True),
            weight="weak" if _LARGE < size < _HUGE else "strong",
        )
    ending = trace[weighted[-1]].reshape(trace[-1].shape[0], -1), trace[-1]
    if trial.targets_are_large and np.array_equal(ending[0].ravel(), ending[1].ravel(), True):
        expected = trial.suite.expected
        yield Symptom(
            kind="target-scale",
            layer=last.source,
            cause="the targets are too large for its weights to grow to",
            evidence=f"they run from {figure(expected.min())} to {figure(expected.max())}",
            edit="standardize the targets",
            rewrite=Rewrite(0),
            weight="strong",
        )


def _divergence(graph: Graph, scaling: Sequence[Symptom]) -> Symptom | None:
    """NaN spreads to every layer within a step, so the blame goes to what likely set it off."""
    names = [node.source for node in graph.nodes if diverged_arrays(node.operation)]
    if not names:
        return None
    symptom = Symptom(
        kind="not-finite",
        layer=names[0],
        cause="training diverged, and left weights that are not finite",
        evidence=f"{len(names)} of {len(weighted_positions(graph))} layers hold NaN or an infinity",
        edit="lower the learning rate, and check the training data for NaN",
        rewrite=Rewrite(0),
        weight="certain",
    )
    if not scaling:
        return symptom
    likely = scaling[0]
    evidence = f"{likely.cause}: {likely.evidence}"
    return replace(
        symptom, layer=likely.layer, evidence=evidence, edit=likely.edit, rewrite=likely.rewrite
    )


def _hidden_softmax(graph: Graph, hidden: Sequence[_Hidden]) -> Iterator[Symptom]:
    for layer in hidden:
        if layer.function != "softmax":
            continue
        name = graph.nodes[layer.activation].source
        if graph.nodes[layer.activation].shape[-1] == 1:
            yield Symptom(
                kind="single-softmax",
                layer=name,
                cause="softmax over one unit is always 1",
                evidence="the layers after it get the same value for every test",
                edit=f"give it {_WIDE} units and use relu",
                rewrite=layer.using("relu") | Rewrite(widths={layer.position: _WIDE}),
                weight="certain",
            )
        elif not any(isinstance(node.operation, Multiply) for node in graph.nodes):  # attention
            yield Symptom(
                kind="activation",
                layer=name,
                cause="softmax in a hidden layer lets little through",
                evidence=f"its {layer.units:,} {layer.noun}s must share a sum of 1",
                edit="use relu",
                rewrite=layer.using("relu"),
                weight="strong",
            )


def _settings(trial: Trial) -> Iterator[Symptom]:
    positions = {trial.graph.nodes[p].source: p for p in weighted_positions(trial.graph)}
    for name, settings in trial.training.layers.items():
        if settings.dropout > _HEAVY_DROPOUT:
            yield Symptom(
                kind="dropout",
                layer=name,
                cause="dropout leaves too little to learn from",
                evidence=f"it drops {settings.dropout:.0%} of the values",
                edit="remove it, or lower its rate to 0.2",
                rewrite=Rewrite(0),
                weight="strong" if settings.dropout >= _NEARLY_ALL else "weak",
            )
        if settings.frozen and settings.untouched and name in positions:
            yield Symptom(
                kind="untrained",
                layer=name,
                cause="it is frozen, but was never trained",
                evidence="its weights look as they were drawn",
                edit="let it train",
                rewrite=Rewrite(positions[name], thawed=frozenset({name})),
                weight="strong",
                control=Rewrite(positions[name]),
            )


def _silence(layer: _Hidden, graph: Graph, trace: Sequence[Tensor]) -> Iterator[Symptom]:
    """Find units that pass nothing on, or nothing of their own."""
    node = graph.nodes[layer.activation]
    assert isinstance(node.operation, Activation)
    before, after = trace[node.inputs[0]], trace[layer.activation]
    found = partial(Symptom, layer=layer.name, control=_AS_IT_IS)
    anew = "start from the default initializer, with a lower learning rate"
    if layer.function == "relu":
        dead = ~(after.reshape(-1, after.shape[-1]) > 0).any(axis=0)
        if dead.mean() >= _MANY and layer.units > 2:
            yield found(
                kind="dead",
                cause=f"its {layer.noun}s are dead",
                evidence=f"{dead.sum():,} of {dead.size:,} give 0 for every test",
                edit=f"use leaky_relu, and {anew}",
                rewrite=layer.using("leaky_relu"),
                weight="strong" if dead.mean() >= _NEARLY_ALL else "weak",
            )
    elif (slope := node.operation.record.derivative) and node.operation.steepest < math.inf:
        slopes = slope(before, after, node.operation.parameter)
        if (flat := np.mean(np.abs(slopes) < 0.01 * node.operation.steepest)) >= _MANY:
            yield found(
                kind="saturated",
                cause=f"its {layer.function} is saturated, so it cannot learn",
                evidence=f"{flat:.0%} of its values are where the curve is flat",
                edit=f"use relu, and {anew}",
                rewrite=layer.using("relu"),
                weight="strong" if flat >= _NEARLY_ALL else "weak",
            )
    weights = layer.operation.weights.reshape(-1, layer.units)
    if min(weights.shape) > 1 and (size := np.linalg.norm(weights)):
        # If all columns are multiples of the longest, they hold all their length along it.
        longest = weights[:, np.linalg.norm(weights, axis=0).argmax()]
        if np.linalg.norm(longest @ weights) / np.linalg.norm(longest) > 0.9999 * size:
            yield Symptom(
                kind="collapsed",
                layer=layer.name,
                cause=f"all its {layer.noun}s read the same thing",
                evidence=f"their {layer.units:,} sets of weights are multiples of one another",
                edit="start from random weights, as the default initializer does",
                rewrite=Rewrite(layer.position),
                weight="strong",
            )


def _capacity(graph: Graph, hidden: Sequence[_Hidden]) -> Iterator[Symptom]:
    """Find where the network is too simple. The control starts anew at the same layer."""
    last = weighted_positions(graph)[-1]
    curved = any(
        isinstance(operation := node.operation, Recurrent | Multiply)
        or (isinstance(operation, Activation) and operation.function != "linear")
        for node in graph.nodes[:last]
    )
    if plain := [layer for layer in hidden if layer.function == "linear"]:
        others = ", here and in the other hidden layers without one" if plain[1:] else ""
        yield Symptom(
            kind="linear",
            layer=plain[0].name,
            cause="it has no activation",
            evidence="it and the next layer can do no more than one"
            if curved
            else "no hidden layer has one, so the whole stack is one linear layer",
            edit=f"use relu{others}",
            rewrite=Rewrite(plain[0].position, {layer.activation: "relu" for layer in plain}),
            weight="weak" if curved else "strong",
            control=Rewrite(plain[0].position),
        )
    if hidden and (layer := min(hidden, key=lambda layer: layer.units)).units < _NARROW:
        yield Symptom(
            kind="narrow",
            layer=layer.name,
            cause="it is too narrow",
            evidence=f"all must pass through {layer.units} {layer.noun}{'s' * (layer.units > 1)}",
            edit=f"give it {_WIDE} {layer.noun}s",
            rewrite=Rewrite(layer.position, widths={layer.position: _WIDE}),
            weight="strong" if layer.units == 1 else "weak",
            control=Rewrite(layer.position),
        )
    if not hidden and not curved and isinstance(graph.nodes[last].operation, Dense):
        yield Symptom(
            kind="linear",
            layer=graph.nodes[last].source,
            cause="the network has no hidden layer",
            evidence="one layer can only draw a straight line",
            edit=f"add a dense layer of {_WIDE} units with relu before it",
            rewrite=Rewrite(last, added={last: (_WIDE, "relu")}),
            weight="weak",
            control=Rewrite(last),
        )


def _idleness(trial: Trial, trace: Sequence[Tensor]) -> Iterator[Symptom]:
    """Find a network that learned nothing, for no reason that the other checks know."""
    nodes, weighted = trial.graph.nodes, weighted_positions(trial.graph)
    varies = [bool(np.ptp(values, axis=0).max() > 1e-6 * np.abs(values).max()) for values in trace]
    settings = [trial.training.layers.get(nodes[position].source) for position in weighted]
    if varies[0] and not varies[-1]:
        stop = len(varies) - varies[::-1].index(True)
        yield Symptom(
            kind="constant",
            layer=nodes[stop].source,
            cause="the output is the same for every test",
            evidence="this is the first layer whose values do not change with the input",
            edit="start from the default initializer, with a lower learning rate",
            rewrite=Rewrite(0),
            weight="strong",
        )
    elif all(layer and layer.untouched for layer in settings):
        yield Symptom(
            kind="untrained",
            layer=nodes[weighted[-1]].source,
            cause="the network was never trained",
            evidence="every layer's weights look as they were drawn",
            edit="train it before it is saved, with a learning rate above zero",
            rewrite=Rewrite(0),
            weight="strong",
        )
