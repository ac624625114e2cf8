"""A short run of Adam on an edited network, to see what the edit is worth once it is trained.

All layers with weights are trained, except the first ones of a network that is too large for the
work allowed.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from butfor._core.graph.activations import Activation
from butfor._core.graph.dense import Dense
from butfor._core.graph.gradient import backward, is_differentiable
from butfor._core.graph.graph import Graph, Input, Node, Tensor
from butfor._core.graph.sequences import Embedding, Recurrent
from butfor._core.graph.windows import Convolution, Pooling
from butfor._core.mutate.rebuild import Weighted, arrays_of, weighted_positions
from butfor._core.runtime.budget import Budget

_BATCH, _STEPS_BETWEEN_CHECKS = 64, 25
_FEWEST_STEPS, _MOST_STEPS = 75, 600
_WORK = 6e9  # multiplications, or their like in time
_COST_OF_A_NUMBER = 40  # in multiplications: for an activation, or a weight's update
_COST_OF_A_NODE = 4e5  # for the calls to NumPy, whatever their size

Link = Literal["linear", "sigmoid", "softmax"]


@dataclass(frozen=True, eq=False)
class Examples:
    rows: Tensor
    targets: Tensor  # (rows, steps or 1, outputs)
    checking: int  # how many of the first rows only tell when to stop
    # The loss is the squared error of the output or, with another link, the cross-entropy of that
    # function of it. Either way its slope is the link's value less the target.
    link: Link


def row_cost(node: Node, given: Node) -> float:
    """Estimate the multiplications that a node takes for one row."""
    operation, cost = node.operation, float(_COST_OF_A_NUMBER * math.prod(node.shape))
    if isinstance(operation, Convolution):  # which copies what each output reads
        cost += _COST_OF_A_NUMBER * math.prod((*node.shape[:-1], *operation.weights.shape[:-1]))
    if isinstance(operation, Dense | Convolution):
        return cost + operation.weights.size * math.prod(node.shape[:-1])
    if isinstance(operation, Pooling):
        return 3 * cost * math.prod(operation.size)
    if isinstance(operation, Recurrent):
        gates = _COST_OF_A_NUMBER * operation.bias.size
        return given.shape[0] * (gates + operation.weights.size + operation.recurrent.size)
    return cost


def graph_cost(graph: Graph) -> float:
    return sum(row_cost(node, graph.nodes[node.inputs[0]]) for node in graph.nodes[1:])


def refit(
    graph: Graph,
    examples: Examples,
    *,
    frozen: Collection[str],
    scale_inputs: bool,
    scale_targets: bool,
    effort: float,
    budget: Budget,
    rng: np.random.Generator,
) -> Graph:
    """Return the trained graph. Any scaling is folded into its first and last weights."""
    nodes, weighted = list(graph.nodes), weighted_positions(graph)
    first, last, targets = weighted[0], weighted[-1], examples.targets
    ending = nodes[-1].operation
    squashed = isinstance(ending, Activation) and examples.link != "linear"
    end = len(nodes) - bool(squashed and ending.name.endswith(examples.link))
    start = _start(graph, effort)
    scaling = _input_scaling(graph, first, examples.rows) if scale_inputs else None
    readers = [p for p in weighted if nodes[p].inputs[0] == nodes[first].inputs[0]]
    others = (p for p, node in enumerate(nodes) if start in node.inputs and p not in readers)
    if scaling and (start != nodes[first].inputs[0] or any(others)):
        for position in readers:
            nodes[position] = _reading_raw(nodes[position], *scaling)
        scaling = None
    rows = Graph(tuple(nodes[: start + 1])).evaluate(examples.rows)
    if scaling:
        rows = (rows - scaling[0]) / scaling[1]
    scale_targets &= start < last and all(
        node.operation.name == "linear" for node in nodes[last + 1 :]
    )
    if scale_targets:
        mean, spread = targets.mean(axis=(0, 1)), targets.std(axis=(0, 1))
        targets = (targets - mean) / np.where(spread > 0, spread, 1)
    part = _between(nodes, start, end)
    steps = int(np.clip(effort * _WORK / _step_cost(part), _FEWEST_STEPS, effort * _MOST_STEPS))
    trained = _train(
        part, replace(examples, rows=rows, targets=targets), frozen, steps, budget, rng
    )
    for place, operation in trained.items():
        nodes[start + place] = replace(nodes[start + place], operation=operation)
    if scaling:
        for position in readers:
            nodes[position] = _reading_raw(nodes[position], *scaling)
    if scale_targets and isinstance(head := nodes[last].operation, Dense | Convolution):
        nodes[last] = _with_arrays(nodes[last], head.weights * spread, head.bias * spread + mean)
    return Graph(tuple(nodes))


def _start(graph: Graph, effort: float) -> int:
    """Choose the node after which to train: the earliest that the work and the gradient allow."""
    nodes, start = graph.nodes, len(graph.nodes) - 1
    for position in reversed(weighted_positions(graph)):
        before = nodes[position].inputs[0]
        # A branch that goes around this node moves the start to where it forks.
        while (fork := min(i for node in nodes[before + 1 :] for i in node.inputs)) < before:
            before = fork
        part = _between(nodes, before, len(nodes))
        too_dear = start < len(nodes) - 1 and _FEWEST_STEPS * _step_cost(part) > effort * _WORK
        if too_dear or not is_differentiable(part):
            break
        start = before
    return start


def _between(nodes: Any, start: int, end: int) -> Graph:
    entry = replace(nodes[start], operation=Input(), inputs=())
    rest = (replace(n, inputs=tuple(i - start for i in n.inputs)) for n in nodes[start + 1 : end])
    return Graph((entry, *rest))


def _step_cost(graph: Graph) -> float:
    weights = sum(
        n.operation.weights.size for n in graph.nodes if isinstance(n.operation, Weighted)
    )
    recurrent = (node for node in graph.nodes if isinstance(node.operation, Recurrent))
    calls = len(graph.nodes) + 8 * sum(graph.nodes[node.inputs[0]].shape[0] for node in recurrent)
    return (
        3 * _BATCH * graph_cost(graph) + 4 * _COST_OF_A_NUMBER * weights + _COST_OF_A_NODE * calls
    )


def _input_scaling(graph: Graph, first: int, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return what to subtract from each input of the first layer, and what to divide it by."""
    node = graph.nodes[first]
    read = Graph(graph.nodes[: node.inputs[0] + 1]).evaluate(rows)
    read = read.reshape(-1, read.shape[-1])
    mean = read.mean(axis=0, dtype=np.float64)
    if getattr(node.operation, "padding", "valid") != "valid":
        mean *= 0  # or the zeros of the padding would have to move too
    spread = np.sqrt(np.square(read - mean).mean(axis=0))
    # A column that hardly ever leaves zero, such as a pixel at the edge, must not be blown up.
    spread = np.maximum(spread, np.ptp(read, axis=0) / 6)
    spread = np.where(spread > 0, spread, np.abs(read).max() or 1)
    return mean.astype(read.dtype), spread.astype(read.dtype)


def _reading_raw(node: Node, mean: Tensor, spread: Tensor) -> Node:
    """Turn a layer that reads (x − mean) / spread into one that gives the same for x."""
    layer: Any = node.operation
    weights = layer.weights / spread[:, None]
    shift = (mean @ weights).reshape(-1, len(layer.bias)).sum(axis=0)
    return _with_arrays(node, weights, layer.bias - shift)


def _with_arrays(node: Node, weights: Tensor, bias: Tensor) -> Node:
    layer: Any = node.operation
    changed = replace(layer, weights=weights.astype(node.dtype), bias=bias.astype(node.dtype))
    return replace(node, operation=changed)


def _rate(layer: Weighted) -> float:
    """Adam moves each weight by about this much, so a unit with many inputs takes smaller steps."""
    inputs = 1 if isinstance(layer, Embedding) else layer.weights.size / len(layer.bias)
    return min(0.02, 0.15 / math.sqrt(inputs))


def _train(
    graph: Graph,
    examples: Examples,
    frozen: Collection[str],
    steps: int,
    budget: Budget,
    rng: np.random.Generator,
) -> dict[int, Any]:
    """Return the layers, by position, as they were when they did best on the checking rows."""
    layers: dict[int, Any] = {
        position: node.operation
        for position, node in enumerate(graph.nodes)
        if isinstance(node.operation, Weighted) and node.source not in frozen
    }
    if not layers:
        return {}
    # The layers become views of one vector, so that a step of Adam is a few operations in all.
    arrays = {(p, name): a for p, own in layers.items() for name, a in arrays_of(own).items()}
    vector, sizes = np.concatenate([*arrays.values()], axis=None), [a.size for a in arrays.values()]
    for (position, name), part in zip(arrays, np.split(vector, np.cumsum(sizes)[:-1]), strict=True):
        view = part.reshape(arrays[position, name].shape)
        layers[position] = replace(layers[position], **{name: view})
    graph = Graph(
        tuple(replace(n, operation=layers.get(p, n.operation)) for p, n in enumerate(graph.nodes))
    )
    rates = np.repeat([_rate(layers[position]) for position, _ in arrays], sizes).astype(
        vector.dtype
    )
    rows, targets, link = examples.rows, examples.targets, Activation(examples.link)
    checked = slice(examples.checking or None)

    def slope(scores: Tensor, chosen: Any) -> Tensor:
        by_step = link.apply(scores.reshape(len(scores), -1, targets.shape[-1]))
        return np.asarray(by_step - targets[chosen]).reshape(scores.shape)

    first, second = np.zeros_like(vector), np.zeros_like(vector)
    best, least, since = vector.copy(), math.inf, 0
    with np.errstate(all="ignore"):  # a run that blows up leaves its best weights
        for step in range(1, steps + 1):
            if budget.spent:
                break
            chosen = rng.integers(examples.checking, len(rows), _BATCH)
            trace = graph.trace(rows[chosen])
            seed = slope(trace[-1], chosen) / _BATCH
            found = backward(graph, trace, seed, layers, to_input=False).weights
            gradient = np.concatenate([found[p][name] for p, name in arrays], axis=None)
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient * gradient - second)
            fading = min(1, step / 10, 2 * (1 - step / steps) + 0.05)
            vector -= fading * rates * first / (np.sqrt(second / (1 - 0.99**step)) + 1e-8)
            if step % _STEPS_BETWEEN_CHECKS == 0 or step == steps:
                loss = float(np.square(slope(graph.evaluate(rows[checked]), checked)).mean())
                if loss < least:
                    best, least, since = vector.copy(), loss, step
                elif step - since > steps / 2:
                    break
    vector[:] = best
    return layers
