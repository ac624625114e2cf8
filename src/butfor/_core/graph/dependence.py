"""Which features a graph's score can depend on: the proof of fairness from structure alone."""

from dataclasses import dataclass

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Arithmetic, Cast, Concatenate, Select
from butfor._core.graph.crossing import Cross
from butfor._core.graph.dense import Add, Dense
from butfor._core.graph.encoding import Encoding, encodings, extremes
from butfor._core.graph.graph import Graph, Node
from butfor._core.graph.trees import TreeEnsemble
from butfor._core.space.schema import Floats, Mask, Schema


@dataclass(frozen=True, eq=False)
class _Reach:
    """What is known of each column of a node, over the whole domain."""

    features: Mask  # (columns, features): those that may change it
    size: Floats  # (columns,): no value is larger in magnitude; infinite if it may be inf or NaN


def used_features(graph: Graph, schema: Schema) -> frozenset[int]:
    """Return the features that may change the score. No other can, anywhere in the domain.

    An operation that has no rule here is taken to mix all that it reads.
    """
    return frozenset(np.flatnonzero(features_by_column(graph, schema).any(axis=0)).tolist())


def features_by_column(graph: Graph, schema: Schema, *, constant_too: bool = False) -> Mask:
    """Tell, as (columns, features), which features may change each column of the output.

    With `constant_too`, a column counts as made from a feature even if no value here changes it.
    """
    prefix = encodings(graph)
    if not prefix:
        return np.ones((int(np.prod(graph.output.shape)), len(schema.features)), bool)
    read_later = {given for p, n in enumerate(graph.nodes) if p not in prefix for given in n.inputs}
    reach: dict[int, _Reach] = {}
    with np.errstate(all="ignore"):
        for position, node in enumerate(graph.nodes):
            if position not in prefix:
                reach[position] = _step(graph, node, [reach[given] for given in node.inputs])
            elif position in read_later or node is graph.output:
                reach[position] = _encoded(prefix[position], schema, constant_too)
    return reach[len(graph.nodes) - 1].features


def _encoded(columns: tuple[Encoding, ...], schema: Schema, constant_too: bool) -> _Reach:
    features = np.zeros((len(columns), len(schema.features)), bool)
    size = np.full(len(columns), np.inf)
    for place, column in enumerate(columns):
        try:
            values = extremes(column, schema.features[column.feature]).astype(np.float64)
        except UnsupportedError:
            features[place, column.feature] = True
        else:
            features[place, column.feature] = constant_too or (values != values[0]).any()
            size[place] = np.abs(values).max() if np.isfinite(values).all() else np.inf
    return _Reach(features, size)


def _step(graph: Graph, node: Node, given: list[_Reach]) -> _Reach:
    width = int(np.prod(node.shape))
    flat = all(len(n.shape) == 1 for n in (node, *(graph.nodes[place] for place in node.inputs)))
    reach = _rule(node, given) if flat and node.dtype.kind == "f" else None
    if reach is None:
        mixed = np.vstack([part.features for part in given]).any(axis=0)
        return _Reach(np.tile(mixed, (width, 1)), np.full(width, np.inf))
    # Twice the exact bound covers rounding; a NaN, as from 0 * inf, fails the comparison.
    size = np.where(2 * reach.size < np.finfo(node.dtype).max, 2 * reach.size, np.inf)
    return _Reach(np.broadcast_to(reach.features, (width, reach.features.shape[1])), size)


def _rule(node: Node, given: list[_Reach]) -> _Reach | None:
    features, size = given[0].features, given[0].size
    match node.operation:
        case Select(columns):
            return _Reach(features[list(columns)], size[list(columns)])
        case Concatenate():
            return _Reach(
                np.vstack([part.features for part in given]),
                np.hstack([part.size for part in given]),
            )
        case Cast():
            return given[0]
        case Arithmetic(kind, constants):
            other = np.abs(np.asarray(constants, np.float64))
            grown = {"multiply": size * other, "divide": size / other}
            return _Reach(features, grown.get(kind, size + other))
        case Activation(steepest=steepest) if steepest < np.inf:
            return _Reach(features, 1 + abs(node.operation.apply(np.zeros(1))) + steepest * size)
        case Add() if len({len(part.size) for part in given}) == 1:
            return _Reach(
                np.any([part.features for part in given], axis=0),
                np.sum([part.size for part in given], axis=0),
            )
        case Dense(weights, bias):
            # A zero weight silences a finite input only: 0 * inf and 0 * NaN are NaN.
            read = (weights != 0) | np.isinf(size)[:, None]
            return _Reach(
                read.T.astype(np.float32) @ features.astype(np.float32) > 0,
                size @ np.abs(weights).astype(np.float64) + np.abs(bias),
            )
        case Cross(axes, tables):
            crossed = [features[list(own)].any(axis=0) for own in axes]
            largest = [np.abs(table).max() for table in tables]
            return _Reach(np.vstack([features, *crossed]), np.append(size, largest))
        case TreeEnsemble() as trees:
            most = len(trees.depths) * np.abs(trees.value).max().astype(np.float64)
            return _Reach(
                np.atleast_2d(features[trees.columns].any(axis=0)), np.abs(trees.base) + most
            )
    return None
