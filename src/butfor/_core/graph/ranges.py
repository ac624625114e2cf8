"""Bounds on a graph's score over boxes of rows, for questions that vary a few inputs of one row.

Steps that are monotone in floats, trees' sums among them, are run on the ends in the model's own
precision. Dense layers carry an affine form, with a margin for summing in any order.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.graph import columnwise, layout
from butfor._core.graph.activations import Activation
from butfor._core.graph.crossing import Cross
from butfor._core.graph.dense import Add, Dense, Multiply
from butfor._core.graph.graph import Graph, Node, Tensor
from butfor._core.graph.rounding import library_error
from butfor._core.graph.trees import LEAF, TreeEnsemble
from butfor._core.graph.warps import Warp
from butfor._core.space.schema import Mask

_MOST_TERMS = 32  # of an affine form


@dataclass(frozen=True, eq=False)
class Intervals:
    """Tensors (boxes, ...) from `low` to `high`, or NaN where `gap`; only NaN if `low` is NaN.

    With an affine `form`, each is also center + form @ e ± slack, for one e in [-1, 1]^terms.
    """

    low: Tensor
    high: Tensor
    gap: Mask
    form: tuple[Tensor, Tensor, Tensor] | None = None  # center, (boxes, terms, units), slack


def bound_scores(graph: Graph, rows: Intervals) -> Intervals:
    """Return what holds the scores, or raise UnsupportedError with the step that has no rule."""
    values = [rows]
    with np.errstate(all="ignore"):
        for node in graph.nodes[1:]:
            if type(node.operation) not in _RULES:
                raise node.unsupported("interval arithmetic")
            values.append(_RULES[type(node.operation)](node, *(values[i] for i in node.inputs)))
    return values[-1]


def _moved(node: Node, *given: Intervals) -> Intervals:
    """Bound a step that only moves numbers, or rounds them."""
    low, high, gap = (
        node.operation.apply(*(getattr(x, part) for x in given)) for part in ("low", "high", "gap")
    )
    return Intervals(low, high, gap.astype(bool))


def _rising(node: Node, x: Intervals) -> Intervals:
    return Intervals(node.operation.apply(x.low), node.operation.apply(x.high), x.gap)


def _unless_finite(low: Tensor, high: Tensor, gap: Mask, form: Any = None) -> Intervals:
    """Give up where an end is not finite, since inf - inf or 0 * inf may then be NaN."""
    wild = ~(np.isfinite(low) & np.isfinite(high))
    low, high = np.where(wild, -np.inf, low), np.where(wild, np.inf, high)
    return Intervals(low, high, gap | wild, None if wild.any() else form)


def _arithmetic(node: Node, x: Intervals) -> Intervals:
    ends = _rising(node, x)
    found = _unless_finite(np.minimum(ends.low, ends.high), np.maximum(ends.low, ends.high), x.gap)
    absent = np.isnan(x.low)
    low, high = (np.where(absent, x.low, end) for end in (found.low, found.high))
    return Intervals(low, high, found.gap)


def _impute(node: Node, x: Intervals) -> Intervals:
    imputed = node.operation.apply(np.full_like(x.low, np.nan))
    filler = np.where(x.gap, imputed, np.nan).astype(x.low.dtype)
    return Intervals(np.fmin(x.low, filler), np.fmax(x.high, filler), x.gap & np.isnan(filler))


def _lookup(node: Node, x: Intervals) -> Intervals:
    assert isinstance(node.operation, columnwise.Lookup)
    table = node.operation.table
    codes = np.arange(len(table))
    reached = (x.low <= codes) & (codes <= x.high)
    reached[:, -1] = x.gap[:, 0]
    kinds, positions = np.unique(reached, axis=0, return_inverse=True)
    low, high, gap = (
        np.array([reduce(table[kind]) for kind in kinds])[positions.ravel()]
        for reduce in (np.fmin.reduce, np.fmax.reduce, lambda rows: np.isnan(rows).any(axis=0))
    )
    return Intervals(low, high, gap)


def _cross(node: Node, x: Intervals) -> Intervals:
    assert isinstance(node.operation, Cross)
    ends = np.zeros((2, len(x.low), len(node.operation.tables)))
    spans = [
        [slice(first, last + 1) for first, last in zip(*box, strict=True)]
        for box in np.nan_to_num(np.stack([x.low, x.high], 1)).clip(0, 2**31).astype(int).tolist()
    ]
    for at, (axes, table) in enumerate(
        zip(node.operation.axes, node.operation.tables, strict=True)
    ):
        for box, own in enumerate(spans):
            part = table[tuple(own[axis] for axis in axes)]
            ends[:, box, at] = part.min(), part.max()
    gap = np.pad(x.gap, ((0, 0), (0, ends.shape[2])))
    return Intervals(np.hstack([x.low, ends[0]]), np.hstack([x.high, ends[1]]), gap)


def _add(node: Node, *given: Intervals) -> Intervals:
    total = _moved(node, *given)
    return _unless_finite(total.low, total.high, total.gap)


def _multiply(node: Node, *given: Intervals) -> Intervals:
    total, *others = given
    for x in others:
        corners = np.array([a * b for a in (total.low, total.high) for b in (x.low, x.high)])
        total = _unless_finite(corners.min(axis=0), corners.max(axis=0), total.gap | x.gap)
    return total


def _warp(node: Node, x: Intervals) -> Intervals:
    ends = _arithmetic(node, x)
    margin = 2 * library_error(node.dtype) * np.maximum(np.maximum(-ends.low, ends.high), 1)
    margin[(x.low == x.high) | np.isinf(margin)] = 0
    return Intervals(ends.low - margin, ends.high + margin, ends.gap)


def _dense(node: Node, x: Intervals) -> Intervals:
    assert isinstance(node.operation, Dense)
    if x.low.ndim != 2:
        raise UnsupportedError(f"{node.source!r} works on a sequence")
    weights, bias = (array.astype(float) for array in (node.operation.weights, node.operation.bias))
    low, high = (np.where(x.gap, np.nan, end).astype(float) for end in (x.low, x.high))
    center, form, slack = x.form or _as_form(low, high)
    # Summing n products in any order errs by at most n * eps / 2 of their total size. Twice that
    # also covers the float64 arithmetic here; `tiny` covers libraries that flush subnormals.
    precision, sizes = np.finfo(node.dtype), np.abs(weights)
    reach = np.maximum(np.abs(center) + np.abs(form).sum(1) + slack, np.maximum(-low, high))
    error = (len(weights) + 4) * (precision.eps * (reach @ sizes + np.abs(bias)) + precision.tiny)
    center, form, slack = center @ weights + bias, form @ weights, slack @ sizes + error
    radius = np.abs(form).sum(1) + slack
    middle, half = (low + high) / 2 @ weights + bias, (high - low) / 2 @ sizes + error
    # Rounding an end to the layer's own precision cannot pass a value that the layer can give.
    low = np.maximum(center - radius, middle - half).astype(node.dtype)
    high = np.minimum(center + radius, middle + half).astype(node.dtype)
    low[~(reach @ sizes < precision.max / 2)] = np.nan  # a partial sum may overflow
    return _unless_finite(low, high, np.zeros(low.shape, bool), (center, form, slack))


def _as_form(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    center, radius = (low + high) / 2, (high - low) / 2
    widest = np.argsort(-np.nan_to_num(radius).max(axis=0), kind="stable")[:_MOST_TERMS]
    widest = widest[(radius[:, widest] > 0).any(axis=0)]
    form = np.zeros((len(low), len(widest), low.shape[1]))
    form[:, np.arange(len(widest)), widest] = radius[:, widest]
    return center, form, radius - form.sum(1)


def _activation(node: Node, x: Intervals) -> Intervals:
    activation, precision = node.operation, np.finfo(node.dtype)
    assert isinstance(activation, Activation)
    if activation.leak in (0, 1):
        return x if activation.leak else _relu(x)
    error: Any = 2 * library_error(node.dtype)  # the ends computed here may be off too
    if activation.rises:
        low, high, gap = activation.apply(x.low), activation.apply(x.high), x.gap
    elif activation.function == "softmax":
        # A class's share is least where its own logit is least, and all the others are greatest.
        own = np.eye(x.low.shape[-1], dtype=bool)
        low, high = (
            activation.apply(np.where(own, mine[..., None, :], theirs[..., None, :]))[..., own]
            for mine, theirs in ((x.low, x.high), (x.high, x.low))
        )
        # Its sum rounds once for each class, and so does the difference of two logits.
        error += precision.eps * (len(own) + np.abs(np.log(low + precision.tiny)))
        gap = x.gap.any(-1, keepdims=True) | x.gap
    else:
        raise node.unsupported("interval arithmetic")
    margin = error * np.maximum(np.maximum(-low, high), 1.0)
    low, high = (low - margin).astype(node.dtype), (high + margin).astype(node.dtype)
    return _unless_finite(low, high, gap)


def _relu(x: Intervals) -> Intervals:
    ends = np.maximum(x.low, 0), np.maximum(x.high, 0)
    if x.form is None:
        return Intervals(*ends, x.gap)
    # Between its ends, relu(z) - slope * z lies from 0 to -slope * low, for the chord's slope.
    low, high = x.low.astype(float), x.high.astype(float)
    slope = np.where(low >= 0, 1.0, np.where(high <= 0, 0.0, high / (high - low)))
    lift = np.where(low < 0, -slope * low / 2, 0.0)
    center, form, slack = x.form
    return Intervals(
        *ends, x.gap, (slope * center + lift, slope[:, None] * form, slope * slack + lift)
    )


def _trees(node: Node, x: Intervals) -> Intervals:
    forest = node.operation
    assert isinstance(forest, TreeEnsemble)
    count, width = len(forest.depths), forest.value.shape[1]
    least = np.full((len(x.low), count, width), np.inf, forest.value.dtype)
    most = -least
    box, tree = (array.ravel() for array in np.indices((len(x.low), count)))
    at, by_category = forest.roots[tree], forest.categorical
    while len(at):
        leaf = forest.left[at] == LEAF
        np.minimum.at(least, (box[leaf], tree[leaf]), forest.value[at[leaf]])
        np.maximum.at(most, (box[leaf], tree[leaf]), forest.value[at[leaf]])
        box, tree, at = box[~leaf], tree[~leaf], at[~leaf]
        low, high, gap = (array[box, forest.feature[at]] for array in (x.low, x.high, x.gap))
        # A threshold parts a range where it parts its ends. A set, or a zero, can part it anywhere.
        turns = [forest.goes_left(at, low), forest.goes_left(at, high)]
        turns.append(np.where(gap, forest.missing_left[at], turns[0]))
        zero = forest.zero_missing[at] & (low <= forest.zero) & (high >= -forest.zero)
        anywhere = (low < high) & (by_category[at] | zero)
        left, right = anywhere | np.any(turns, axis=0), anywhere | ~np.all(turns, axis=0)
        box, tree = (np.concatenate([array[left], array[right]]) for array in (box, tree))
        at = np.concatenate([forest.left[at[left]], forest.left[at[right]] + 1])
    low, high = (np.tile(forest.base, (len(x.low), 1)) for _ in range(2))
    for index, first in enumerate(forest.outputs):
        low[:, first : first + width] += least[:, index]
        high[:, first : first + width] += most[:, index]
    divisor = low.dtype.type(forest.divisor)
    return _unless_finite(low / divisor, high / divisor, np.zeros(low.shape, bool))


_RULES: dict[type, Callable[..., Intervals]] = {
    **dict.fromkeys((columnwise.Select, columnwise.Concatenate, columnwise.Cast), _moved),
    **dict.fromkeys((layout.Flatten, layout.Reshape, layout.Permute, layout.Take), _moved),
    columnwise.Bin: _rising,
    columnwise.Arithmetic: _arithmetic,
    columnwise.Impute: _impute,
    columnwise.Lookup: _lookup,
    Cross: _cross,
    Add: _add,
    Multiply: _multiply,
    Warp: _warp,
    Dense: _dense,
    Activation: _activation,
    TreeEnsemble: _trees,
}
