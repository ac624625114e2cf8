"""Rewrites a model as a list of units, each a function of a weighted sum of earlier ones.

The first units are the *sources*: the encoded columns, then the sums of a tree ensemble's leaves.
Nothing is folded, so a unit is one step of the model, and has that step's rounding error.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from butfor._core.checker.grid import MAX_NUMBERS, Grid
from butfor._core.errors import UnsupportedError
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Arithmetic, Cast, Concatenate, Select
from butfor._core.graph.decision import Argmax, Rule, Threshold, Tolerance
from butfor._core.graph.dense import Add, Dense
from butfor._core.graph.encoding import Encoding, encodings
from butfor._core.graph.graph import Graph, Node
from butfor._core.graph.layout import Flatten, Reshape, Take
from butfor._core.graph.rounding import LIBRARY_ULPS
from butfor._core.graph.trees import TreeEnsemble
from butfor._core.space.schema import Floats, Indices

MAX_UNITS = 8192
TANH = -1.0  # in place of a leak

# Added to the model's precision. A sum of MAX_UNITS terms in float64 is off by 2**-40 at most, so
# the allowance for the model's rounding covers the checker's own as well.
_OWN_PRECISION = 2.0**-36


class Circuit(NamedTuple):
    """Unit i is f(bias[i] + weights[offsets[i]:] . units[first[i]:stop[i]] + rounding error).

    f(z) is max(z, leak * z), so a leak of 0 is ReLU and 1 is linear; or tanh for a leak of TANH.
    """

    features: Indices  # (columns,): the feature that each column encodes
    places: Indices  # (columns,): where its cells start in `extremes`
    extremes: Floats  # (2, cells of all columns): its least and greatest value on each cell
    reach: Floats  # (sums,): no partial sum of the trees' leaves is larger in magnitude
    first: Indices  # (units,)
    stop: Indices
    offsets: Indices
    weights: Floats
    bias: Floats
    leak: Floats
    rounding: Floats  # the error's bound, as a share of the sum of the terms' magnitudes
    leads: Indices  # (outcomes, conditions): an outcome is sure where all its units are positive
    gap: float  # under a tolerance, the leads are gap / 2 + score and gap / 2 - score; else NaN
    tiny: float  # added to each magnitude, for underflow
    huge: float  # a sum of magnitudes below this cannot overflow
    library_error: float


@dataclass(eq=False)
class _Unit:
    inputs: Sequence[int]
    weights: npt.ArrayLike
    bias: float = 0.0
    leak: float = 1.0
    roundings: int = 0  # beyond one for each term


@dataclass(eq=False)
class _Units:
    listed: list[_Unit] = field(default_factory=list)

    def add(self, unit: _Unit) -> int:
        if len(self.listed) == MAX_UNITS:
            raise UnsupportedError(f"the model has more than {MAX_UNITS:,} units")
        self.listed.append(unit)
        return len(self.listed) - 1

    def copies(self, units: Sequence[int]) -> list[int]:
        return [self.add(_Unit([unit], [1.0])) for unit in units]

    def sigmoid(self, inputs: Sequence[int], weights: Sequence[float]) -> int:
        # This allows it about two thirds of `library_error`. More could fail stored certificates.
        curve = self.add(_Unit(inputs, np.multiply(weights, 0.5), leak=TANH))
        return self.add(_Unit([curve], [0.5], 0.5))


def build_circuit(graph: Graph, rule: Rule, grid: Grid) -> Circuit:
    """Raise UnsupportedError for a step that has no rule here."""
    prefix, (last, columns, squash) = encodings(graph), _before_squash(graph, rule)
    later = {p: graph.nodes[p] for p in range(last + 1) if p not in prefix}
    trees = {p: n.operation for p, n in later.items() if isinstance(n.operation, TreeEnsemble)}
    read = [last, *(given for p, node in later.items() if p not in trees for given in node.inputs)]
    if not prefix or len(trees) > 1 or any(later[p].inputs[0] not in prefix for p in trees):
        raise UnsupportedError("the checker takes rows of columns, and one tree ensemble on them")

    units = _Units()
    encoded = {p: prefix[p] for p in read if p in prefix}
    tensors = {p: [units.add(_Unit([], [])) for _ in own] for p, own in encoded.items()}
    reach = np.empty(0)
    for position, ensemble in trees.items():
        reach, share = _reach(ensemble), 1 / ensemble.divisor
        sums = [units.add(_Unit([], [])) for _ in reach]
        tensors[position] = [
            units.add(_Unit([total], [share], base * share, roundings=len(ensemble.depths)))
            for total, base in zip(sums, ensemble.base.tolist(), strict=True)
        ]
    for position, node in later.items():
        if position not in trees:
            given = graph.nodes[node.inputs[0]]
            private = isinstance(given.operation, Dense) and read.count(node.inputs[0]) == 1
            tensors[position] = _step(units, node, [tensors[p] for p in node.inputs], private)

    formats = [np.finfo(node.dtype) for node in graph.nodes if node.dtype.kind == "f"]
    coarsest = max(formats, key=lambda limits: float(limits.eps))
    precision = float(coarsest.eps) / 2 + _OWN_PRECISION
    library_error = LIBRARY_ULPS * 2 * precision
    leads = _leads([tensors[last][column] for column in columns], rule, squash, library_error)
    return Circuit(
        *_columns([column for own in encoded.values() for column in own], grid),
        reach=reach,
        leads=np.array([[units.add(lead) for lead in own] for own in leads]),
        **_packed(units.listed, precision),  # type: ignore[arg-type]
        gap=float(rule.gap) if isinstance(rule, Tolerance) else math.nan,
        tiny=max(float(coarsest.tiny) / precision, 1e-100),
        huge=min(float(coarsest.max) / 4, 1e100),
        library_error=library_error,
    )


def _before_squash(graph: Graph, rule: Rule) -> tuple[int, Sequence[int], str | None]:
    """Return the node and columns that decide: those before a last sigmoid or softmax, if any."""
    node, width = graph.output, graph.output.shape[0]
    columns = [*range(width)] if isinstance(rule, Argmax) else [width - 1]
    plain = len(graph.nodes) - 1, columns, None
    while len(node.shape) == 1 and node.dtype.kind == "f" and not isinstance(rule, Tolerance):
        match node.operation:
            case Select(chosen):
                columns = [
                    chosen[column] % graph.nodes[node.inputs[0]].shape[0] for column in columns
                ]
            case Activation("sigmoid") if isinstance(rule, Threshold):
                return node.inputs[0], columns, "sigmoid"
            case Activation("softmax") if isinstance(rule, Threshold) and node.shape == (2,):
                return node.inputs[0], [1 - columns[0], columns[0]], "sigmoid"
            case Activation("softmax") if sorted(columns) == [*range(node.shape[0])]:
                return (node.inputs[0], columns, "softmax") if isinstance(rule, Argmax) else plain
            case Cast() | Activation("linear"):
                pass
            case _:
                break
        node = graph.nodes[node.inputs[0]]
    return plain


def _leads(scores: list[int], rule: Rule, squash: str | None, error: float) -> list[list[_Unit]]:
    if isinstance(rule, Tolerance):
        return [[_Unit(scores, [sign], rule.gap / 2)] for sign in (1.0, -1.0)]
    if isinstance(rule, Argmax):
        # Ahead by this much, the greatest logit keeps the greatest probability when rounded.
        margin, places = 4 * error if squash else 0.0, range(len(scores))
        if len(scores) < 2:
            raise UnsupportedError("the model has one class")
        return [
            [
                _Unit([scores[own], scores[other]], [1, -1], -margin)
                for other in places
                if other != own
            ]
            for own in places
        ]
    if not squash:
        return [[_Unit(scores, [sign], -sign * rule.cut)] for sign in (-1.0, 1.0)]
    logit = np.array([-1.0, 1.0])[-len(scores) :]
    return [
        [_passes(scores, -logit, 1 - rule.cut + error)],
        [_passes(scores, logit, rule.cut + error)],
    ]


def _passes(scores: list[int], weights: Floats, level: float) -> _Unit:
    """Return a unit that is positive only where the sigmoid of a weighted sum is above `level`."""
    if level >= 1:
        return _Unit(scores, 0 * weights, -1.0)
    return _Unit(scores, weights, math.log((1 - level) / max(level, 1e-300)))


def _step(units: _Units, node: Node, given: list[list[int]], private: bool) -> list[int]:
    """Add the units of a node. `private` says that nothing else reads its input, a dense layer."""
    x, operation = given[0], node.operation
    fits = all((len(tensor),) == node.shape for tensor in given)
    match operation if len(node.shape) == 1 and node.dtype.kind == "f" else None:
        case Flatten() | Reshape() | Activation("linear"):
            return x
        case Select(columns) | Take(1, columns):
            return [x[column] for column in columns]
        case Concatenate():
            return [unit for tensor in given for unit in tensor]
        case Cast():
            return units.copies(x)
        case Add() if fits:
            return [
                units.add(_Unit(terms, [1.0] * len(given))) for terms in zip(*given, strict=True)
            ]
        case Arithmetic("add" | "subtract" | "multiply" | "divide" as kind, constants) if fits:
            c = np.broadcast_to(np.asarray(constants, np.float64), node.shape)
            with np.errstate(all="ignore"):
                factors = {"multiply": c, "divide": 1 / c}.get(kind, np.ones(len(x)))
            shifts = {"add": c, "subtract": -c}.get(kind, np.zeros(len(x)))
            return [units.add(_Unit([x[i]], [factors[i]], shifts[i])) for i in range(len(x))]
        case Dense(weights, bias):
            if len(set(x)) < len(x):  # two weights on one unit would cancel, and their errors not
                x = units.copies(x)
            biases = np.broadcast_to(bias, node.shape).tolist()
            return [units.add(_Unit(x, own, b)) for own, b in zip(weights.T, biases, strict=True)]
        case Activation("relu" | "leaky_relu" | "tanh" as name, slope):
            leak = {"relu": 0.0, "tanh": TANH}.get(name, slope)
            if name == "tanh" or 0 <= leak <= 1:
                own = x if private else units.copies(x)
                for unit in own:
                    units.listed[unit].leak = leak
                return own
        case Activation("sigmoid"):
            return [units.sigmoid([unit], [1.0]) for unit in x]
        case Activation("softmax") if node.shape == (2,):
            return [units.sigmoid(x, [1.0, -1.0]), units.sigmoid(x, [-1.0, 1.0])]
    raise node.unsupported("the checker")


def _reach(trees: TreeEnsemble) -> Floats:
    largest = np.maximum.reduceat(np.abs(trees.value.astype(np.float64)), trees.roots[:-1])
    reach = np.zeros(len(trees.base))
    for output, own in zip(trees.outputs, largest, strict=True):
        reach[output : output + len(own)] += own
    if not (reach + np.abs(trees.base) < np.finfo(trees.value.dtype).max / 4).all():
        raise UnsupportedError("the trees may overflow")
    return reach


def _columns(columns: list[Encoding], grid: Grid) -> tuple[Indices, Indices, Floats]:
    sizes = [len(grid[column.feature]) for column in columns]
    if sum(sizes) > MAX_NUMBERS // 4:
        raise UnsupportedError("the features have too many values for the checker")
    places, extremes = np.cumsum([0, *sizes]), np.empty((2, sum(sizes)))
    for column, place in zip(columns, places, strict=False):
        if not np.isfinite(own := grid[column.feature].ends(column)).all():
            name = grid[column.feature].feature.name
            raise UnsupportedError(f"{name!r} can reach the model as missing or infinite")
        extremes[:, place : place + own.shape[1]] = own.min(axis=0), own.max(axis=0)
    return np.array([column.feature for column in columns], np.intp), places, extremes


def _packed(units: list[_Unit], precision: float) -> dict[str, npt.NDArray[np.generic]]:
    first = [min(unit.inputs, default=0) for unit in units]
    rows = [
        np.bincount(np.array(unit.inputs, np.intp) - start, np.asarray(unit.weights, np.float64))
        for unit, start in zip(units, first, strict=True)
    ]
    sizes = [len(row) for row in rows]
    # A term is rounded once for each term that is added, in any order. Four more cover the bias,
    # a constant that is itself rounded, and a leak and its product.
    roundings = np.array([len(unit.inputs) + unit.roundings + 4 for unit in units])
    if roundings.max() * precision > 0.25:
        raise UnsupportedError("the model rounds too coarsely")
    return {
        "first": np.array(first, np.intp),
        "stop": np.add(first, sizes),
        "offsets": np.cumsum([0, *sizes]),
        "weights": np.concatenate(rows, dtype=np.float64),
        "bias": np.array([unit.bias for unit in units], np.float64),
        "leak": np.array([unit.leak for unit in units], np.float64),
        "rounding": roundings * precision / (1 - roundings * precision),
    }
