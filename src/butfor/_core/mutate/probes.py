"""Where a network loses what it needs to know: how well each layer's output tells the answer.

Mutants are not retrained, so they miss a layer that the rest was trained around, such as one that
is dead or too narrow. A probe asks how well the best possible rest could do, and takes the nearest
neighbors in the layer's output as that rest.
"""

import math
from collections.abc import Collection

import numpy as np

from butfor._core.graph.decision import Tolerance
from butfor._core.graph.graph import Graph, Tensor
from butfor._core.mutate.suite import Suite
from butfor._core.space.schema import Floats, Indices

_MOST_TESTS, _MOST_COLUMNS, _NEIGHBORS = 1000, 1024, 5
_FEWEST_TESTS = 30
_BLOCK_NUMBERS = 2**21


def lost_shares(
    graph: Graph, suite: Suite, layers: Collection[str], rng: np.random.Generator
) -> dict[str, float]:
    """Return the share of the network's error that first shows in each layer's output.

    It is how much the probe's error rises across the layer. After the last layer, the error is
    the network's own: the share of failing tests, or a regression's mean absolute error.
    """
    if len(suite) < _FEWEST_TESTS or suite.passing.all():
        return {}
    suite = suite[rng.permutation(len(suite))[:_MOST_TESTS]]
    ends = {node.source: p for p, node in enumerate(graph.nodes) if node.source in layers}
    last = max(ends.values())
    values = _values(graph, suite.rows, [0, *(p for p in ends.values() if p != last)], rng)
    inputs = values[0].astype(np.float64)
    guessing = _error(suite, _consensus(suite, suite.expected[None]))
    errors = {position: min(_probe(suite, own), guessing) for position, own in values.items()}
    # Inputs come in any units, and the first layer may have been meant to even them out.
    errors[0] = min(errors[0], _probe(suite, inputs / np.maximum(inputs.std(axis=0), 1e-30)))
    errors[last] = _error(suite, suite.outcomes[:, 0])
    if not 0 < errors[last] < math.inf:
        return {}
    given = [errors[0]]  # for each node, the least error of the probes that last came before it
    for node in graph.nodes[1:]:
        given.append(min(errors.get(i, given[i]) for i in node.inputs))
    rises = {layer: (errors[p] - given[p]) / errors[last] for layer, p in ends.items()}
    return {layer: min(max(rise, 0.0), 1.0) for layer, rise in rises.items()}


def _values(
    graph: Graph, rows: Tensor, positions: list[int], rng: np.random.Generator
) -> dict[int, Tensor]:
    """Return some nodes' values as (rows, columns), with a sample of a wide node's columns."""
    sizes = [math.prod(node.shape) for node in graph.nodes]
    columns = {p: np.sort(rng.permutation(sizes[p])[:_MOST_COLUMNS]) for p in positions}
    parts: dict[int, list[Tensor]] = {position: [] for position in positions}
    block = max(1, _BLOCK_NUMBERS // sum(sizes))
    for start in range(0, len(rows), block):
        trace = graph.trace(rows[start : start + block])
        for position, own in parts.items():
            own.append(trace[position].reshape(-1, sizes[position])[:, columns[position]])
    return {position: np.concatenate(own) for position, own in parts.items()}


def _probe(suite: Suite, values: Tensor) -> float:
    """Return the error of answering each test as its nearest other tests should be answered."""
    return _error(suite, _consensus(suite, suite.expected[_nearest(values)]))


def _nearest(values: Tensor) -> Indices:
    points = np.nan_to_num(values.astype(np.float64)).clip(-1e30, 1e30)
    points -= np.median(points, axis=0)
    # A squared distance, less the part that is the same along its row.
    distances = points @ (-2 * points.T)
    distances += np.square(points).sum(axis=1)
    np.fill_diagonal(distances, np.inf)
    return np.argpartition(distances, _NEIGHBORS, axis=1)[:, :_NEIGHBORS]


def _consensus(suite: Suite, answers: Floats) -> Floats:
    """Reduce (tests, voters, answers) to each test's mean answer, or its commonest class."""
    if isinstance(suite.reading, Tolerance):
        return np.asarray(answers.mean(axis=1))
    votes = [(answers == answers[:, [voter]]).sum(axis=1) for voter in range(answers.shape[1])]
    return np.take_along_axis(answers, np.argmax(votes, axis=0)[:, None], axis=1)[:, 0]


def _error(suite: Suite, answers: Floats) -> float:
    if isinstance(suite.reading, Tolerance):
        return float(np.abs(answers - suite.expected).mean())
    return float((answers != suite.expected).mean())
