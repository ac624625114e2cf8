"""Lowers a graph to layers of units, each an affine function of columns and of earlier units.

Scaling, batch normalization, selection and residual sums are folded into the weights. Folding
hides cancellation, so each weight keeps a *size* beside it: the sum of the magnitudes that went
into it. A float evaluation, in any order, is off by at most roundings * precision * size.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Arithmetic, Cast, Concatenate, Select
from butfor._core.graph.dense import Add, Dense
from butfor._core.graph.encoding import Encoding, encodings, extremes
from butfor._core.graph.graph import Graph, Node, Tensor
from butfor._core.graph.layout import Flatten, Reshape, Take
from butfor._core.graph.rounding import LIBRARY_ULPS
from butfor._core.space.schema import Floats, Schema

MAX_UNITS = 2048
MAX_COLUMNS = 4096
# Float64 models get a margin as if they were this coarse, so it dwarfs the certifier's rounding.
_FINEST_PRECISION = 2.0**-44
# Sizes stay between this and its inverse, so products of them neither vanish nor overflow.
_LEAST_SIZE = 1e-100


@dataclass(frozen=True, eq=False)
class Affine:
    """A tensor as a function of the *sources*: the number 1, the columns, then the units so far."""

    weights: Floats  # (sources, width)
    sizes: Floats  # (sources, width)
    products: int = 0  # no term is rounded more often than products * live units + roundings
    roundings: int = 0

    def over(self, sources: int) -> "Affine":
        if sources == len(self.weights):
            return self
        padding = ((0, sources - len(self.weights)), (0, 0))
        return replace(
            self, weights=np.pad(self.weights, padding), sizes=np.pad(self.sizes, padding)
        )

    def take(self, columns: tuple[int, ...]) -> "Affine":
        chosen = list(columns)
        return replace(self, weights=self.weights[:, chosen], sizes=self.sizes[:, chosen])


@dataclass(frozen=True, eq=False)
class UnitLayer:
    """Units that are tanh of `affine` if `smooth`, else its leaky ReLU."""

    affine: Affine
    leak: float = 0.0
    smooth: bool = False


@dataclass(eq=False)
class Lowered:
    columns: list[Encoding]
    precision: float  # the relative error of one rounding
    underflow: float  # a size whose rounding error covers a flush to zero
    reach: Floats  # (sources,): no source is larger in magnitude anywhere in the domain
    layers: list[UnitLayer] = field(default_factory=list)  # last, the scores, with a leak of 1

    @property
    def library_error(self) -> float:
        return LIBRARY_ULPS * 2 * self.precision

    @property
    def tanh_error(self) -> float:
        """A sigmoid is lowered to half of a tanh, which must then be allowed twice the error."""
        return 2 * self.library_error


def lower(graph: Graph, schema: Schema) -> Lowered:
    """Lower a graph, or name the first step that has no rule here."""
    prefix, last = encodings(graph), len(graph.nodes) - 1
    read = {i for p, node in enumerate(graph.nodes) if p not in prefix for i in node.inputs}
    encoded = sorted((read | {last}) & prefix.keys())
    lowered = _begin(graph, schema, [column for place in encoded for column in prefix[place]])
    known, first = {}, 1
    for place in encoded:
        known[place] = _sources(first, len(prefix[place]), len(lowered.reach))
        first += len(prefix[place])
    with np.errstate(all="ignore"):
        for place, node in enumerate(graph.nodes):
            if place not in prefix:
                given = [known[i].over(len(lowered.reach)) for i in node.inputs]
                known[place] = _step(lowered, node, given)
                _check_range(lowered, known[place], node)
    lowered.layers.append(UnitLayer(known[last], leak=1.0))
    return lowered


def _begin(graph: Graph, schema: Schema, columns: list[Encoding]) -> Lowered:
    if not 0 < len(columns) <= MAX_COLUMNS:
        raise UnsupportedError(f"the certifier takes 1 to {MAX_COLUMNS:,} encoded columns")
    reach = [1.0]
    for column in columns:
        feature = schema.features[column.feature]
        reach.append(float(np.abs(extremes(column, feature).astype(np.float64)).max()))
        if not reach[-1] < 1 / _LEAST_SIZE:
            raise UnsupportedError(f"{feature.name!r} can reach the model as missing or infinite")
    formats = [np.finfo(node.dtype) for node in graph.nodes if node.dtype.kind == "f"]
    precision = max(_FINEST_PRECISION, *(float(limits.eps) / 2 for limits in formats))
    underflow = max(_LEAST_SIZE, *(float(limits.tiny) / precision for limits in formats))
    return Lowered(columns, precision, underflow, np.array(reach))


def _sources(first: int, count: int, sources: int) -> Affine:
    chosen = np.eye(sources, count, -first)
    return Affine(chosen, chosen)


def _step(lowered: Lowered, node: Node, given: list[Affine]) -> Affine:
    operation = node.operation if len(node.shape) == 1 and node.dtype.kind == "f" else None
    match operation:
        case Flatten() | Reshape() | Activation("linear"):
            return given[0]
        case Select(columns) | Take(1, columns):
            return given[0].take(columns)
        case Concatenate():
            return _joined(given)
        case Cast():
            return _scaled(lowered, given[0], 1.0, 0.0)
        case Arithmetic("add" | "subtract" as kind, constants) if _fits(given, node):
            return _scaled(lowered, given[0], 1.0, constants if kind == "add" else -constants)
        case Arithmetic("multiply", constants) if _fits(given, node):
            return _scaled(lowered, given[0], constants, 0.0)
        case Arithmetic("divide", constants) if _fits(given, node):
            return _scaled(lowered, given[0], 1 / np.asarray(constants, np.float64), 0.0)
        case Add() if _fits(given, node):
            whole = _joined(given)
            weights = sum((part.weights for part in given[1:]), given[0].weights)
            sizes = sum((part.sizes for part in given[1:]), given[0].sizes)
            summed = Affine(weights, sizes, whole.products, whole.roundings + len(given))
            return _scaled(lowered, summed, 1.0, 0.0)
        case Dense(weights, bias):
            return _dense(lowered, given[0], weights, bias)
        case Activation(leak=float(leak)) if 0 <= leak <= 1:
            # Rounding the leak, and the product, is like two more roundings of the input.
            rounded = replace(given[0], roundings=given[0].roundings + 2 * bool(leak))
            return _units(lowered, UnitLayer(rounded, leak))
        case Activation(as_tanh=(1, 1, 0)):
            return _units(lowered, UnitLayer(given[0], smooth=True))
        case Activation(as_tanh=(inner, outer, shift)) if abs(outer) >= 0.5:
            curve = UnitLayer(_scaled(lowered, given[0], inner, 0.0), smooth=True)
            return _scaled(lowered, _units(lowered, curve), outer, shift)
        case Activation("softmax") if node.shape == (2,):
            halved = _dense(lowered, given[0], np.array([[-0.5], [0.5]]), np.zeros(1))
            both = _units(lowered, UnitLayer(halved, smooth=True)).take((0, 0))
            return _scaled(lowered, both, np.array([-0.5, 0.5]), 0.5)
    raise node.unsupported("the certifier")


def _fits(given: list[Affine], node: Node) -> bool:
    return all(part.weights.shape[1:] == node.shape for part in given)


def _joined(given: list[Affine]) -> Affine:
    return Affine(
        np.hstack([part.weights for part in given]),
        np.hstack([part.sizes for part in given]),
        max(part.products for part in given),
        max(part.roundings for part in given),
    )


def _size(lowered: Lowered, constants: Tensor | float) -> Floats:
    values = np.abs(np.asarray(constants, np.float64))
    return np.asarray(values + (values > 0) * lowered.underflow)


def _floored(sizes: Floats) -> Floats:
    return np.where(sizes > 0, np.maximum(sizes, _LEAST_SIZE), sizes)


def _scaled(
    lowered: Lowered, given: Affine, factor: Tensor | float, shift: Tensor | float
) -> Affine:
    weights, sizes = given.weights * factor, _floored(given.sizes * _size(lowered, factor))
    weights[0] += shift
    sizes[0] += _size(lowered, shift) + lowered.underflow * (1 + _size(lowered, factor))
    # Two roundings, as the constant may itself be rounded to the tensor's precision.
    return Affine(weights, sizes, given.products, given.roundings + 2)


def _dense(lowered: Lowered, given: Affine, matrix: Tensor, bias: Tensor) -> Affine:
    magnitudes = _size(lowered, matrix)
    weights, sizes = given.weights @ matrix.astype(np.float64), _floored(given.sizes @ magnitudes)
    weights[0] += bias
    sizes[0] += _size(lowered, bias) + lowered.underflow * (1 + magnitudes.sum(axis=0))
    # Adding a zero is exact, so an input that is just one unit counts only while that is live.
    terms = given.sizes != 0
    alone = terms[1 + len(lowered.columns) :, terms.sum(axis=0) == 1]
    always = len(matrix) - int(alone.any(axis=1).sum())
    return Affine(weights, sizes, given.products + 1, given.roundings + always + 1)


def _units(lowered: Lowered, layer: UnitLayer) -> Affine:
    first, count = len(lowered.reach), layer.affine.weights.shape[1]
    if first + count > 1 + len(lowered.columns) + MAX_UNITS:
        raise UnsupportedError(f"the network has more than {MAX_UNITS:,} hidden units")
    lowered.layers.append(layer)
    lowered.reach = np.append(lowered.reach, 1 + lowered.reach @ layer.affine.sizes)
    return _sources(first, count, first + count)


def _check_range(lowered: Lowered, affine: Affine, node: Node) -> None:
    """The error bound holds only if nothing overflows, and errors stay small beside sizes."""
    limit = min(float(np.finfo(node.dtype).max) / 4, 1 / _LEAST_SIZE)
    if not max(affine.sizes.max(), (lowered.reach @ affine.sizes).max()) < limit:
        raise UnsupportedError(f"{node.source!r} may overflow")
    if (affine.products * len(lowered.reach) + affine.roundings) * lowered.precision > 0.005:
        raise UnsupportedError(f"{node.source!r} rounds too coarsely")
