"""The steps after a tree ensemble, as linear scores of its sums, with their rounding error.

The kernel gets those scores at each leaf as whole numbers, so that its own sums are exact.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from butfor._core.certify.curves import Curve
from butfor._core.certify.trees.forest import Forest, greatest_below
from butfor._core.errors import UnsupportedError
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Arithmetic, Cast, Concatenate, Select
from butfor._core.graph.decision import Argmax, Rule, Threshold
from butfor._core.graph.dense import Add, Dense
from butfor._core.graph.graph import Graph, Node
from butfor._core.graph.rounding import library_error
from butfor._core.graph.trees import LEAF, TreeEnsemble
from butfor._core.space.schema import Floats, Mask

_DOUBLE = np.dtype(np.float64)


@dataclass(frozen=True, eq=False)
class TreeHead:
    """Scores, (the sum of the leaves) @ weights + offsets, in exact arithmetic.

    For classes there is one for each, and a class surely beats another if its score is ahead by
    more than `error`. Under a tolerance there is one, the model's own is within `error` of it, and
    the outcome is `curve` of that, to within `curve_error` times the greater of 1 and its value.
    """

    weights: Floats  # (the ensemble's outputs, scores)
    offsets: Floats
    error: float
    curve: Curve = Curve.NONE
    curve_error: float = 0.0


@dataclass(frozen=True, eq=False)
class _Affine:
    """A node's columns, or what they are before the activation `squash`."""

    weights: Floats
    offsets: Floats
    error: Floats  # how far the computed column may be from the exact one
    size: Floats  # neither is larger in magnitude
    squash: str | None = None
    dtype: np.dtype[Any] = _DOUBLE  # the coarsest from the squash on

    def times(self, matrix: Floats, bias: Floats | float = 0.0) -> "_Affine":
        return _Affine(
            self.weights @ matrix,
            self.offsets @ matrix + bias,
            self.error @ np.abs(matrix),
            self.size @ np.abs(matrix) + np.abs(bias),
        )

    def rounded(self, node: Node, times: int) -> "_Affine":
        """Allow for a sum of so many terms in any order, and for this module's own rounding."""
        precision = np.finfo(node.dtype)
        growth = math.expm1(times * (float(precision.eps) / 2 + 2.0**-52))
        more = growth * self.size + times * float(precision.tiny)
        if not (self.size + more < float(precision.max) / 4).all():
            raise UnsupportedError(f"{node.source!r} may overflow")
        return replace(self, error=self.error + more, size=self.size + more)


def read_head(graph: Graph, position: int, rule: Rule) -> TreeHead:
    """Read what follows the ensemble at `position`, or raise UnsupportedError."""
    known = {position: _sums(graph.nodes[position])}
    for place, node in enumerate(graph.nodes[position + 1 :], position + 1):
        if any(given in known for given in node.inputs):
            plain = all(given in known for given in node.inputs) and node.dtype.kind == "f"
            step = _step(node, [known[given] for given in node.inputs]) if plain else None
            if step is None:
                raise UnsupportedError(f"{node.source!r} cannot be bounded after trees")
            known[place] = step
    last = known[len(graph.nodes) - 1]
    if isinstance(rule, Argmax):
        return _for_argmax(last)
    width = len(last.offsets)
    if last.squash == "softmax" and width != 2:
        raise UnsupportedError("one probability of a softmax over many classes cannot be bounded")
    chosen = np.array([-1.0, 1.0]) if last.squash == "softmax" else np.eye(width)[-1]
    score = last.times(chosen[:, None])
    # A softmax rounds the difference of its logits.
    subtraction = (last.squash == "softmax") * float(np.finfo(last.dtype).eps) * score.size[0]
    curves = {None: Curve.NONE, "exponential": Curve.EXPONENTIAL}
    head = TreeHead(
        score.weights,
        score.offsets,
        float(score.error[0] + subtraction),
        curves.get(last.squash, Curve.SIGMOID),
        library_error(last.dtype),
    )
    return _for_threshold(head, rule.cut) if isinstance(rule, Threshold) else head


def _sums(node: Node) -> _Affine:
    trees = node.operation
    assert isinstance(trees, TreeEnsemble)
    base = trees.base.astype(np.float64)
    size, width = np.abs(base), trees.value.shape[1]
    largest = np.maximum.reduceat(np.abs(trees.value).astype(np.float64), trees.roots[:-1])
    np.add.at(size, trees.outputs[:, None] + np.arange(width), largest)
    identity = np.eye(len(base))
    total = _Affine(identity, base, np.zeros(len(base)), size).rounded(node, len(trees.depths) + 2)
    return total.times(identity / trees.divisor).rounded(node, 2)


def _step(node: Node, given: list[_Affine]) -> _Affine | None:
    first, identity = given[0], np.eye(len(given[0].offsets))
    if any(part.squash for part in given):
        match node.operation:
            case Cast() | Activation("linear") if first.squash != "exponential":
                return replace(first, dtype=max(first.dtype, node.dtype, key=library_error))
            case Select(columns) if first.squash != "softmax":
                chosen = first.times(identity[:, list(columns)])
                return replace(chosen, squash=first.squash, dtype=first.dtype)
            case Select((1,)) if len(identity) == 2:
                odds = first.times(np.array([[-1.0], [1.0]])).rounded(node, 1)
                return replace(odds, squash="sigmoid", dtype=first.dtype)
        return None
    match node.operation:
        case Cast() | Activation("linear"):
            return first.rounded(node, 1)
        case Activation("sigmoid" | "softmax" as function):
            return replace(first, squash=function, dtype=node.dtype)
        case Activation("exponential") if first.size.max() < math.log(np.finfo(node.dtype).max) - 8:
            return replace(first, squash="exponential", dtype=node.dtype)
        case Select(columns):
            return first.times(identity[:, list(columns)])
        case Concatenate():
            return _side_by_side(given)
        case Add() if len({len(part.offsets) for part in given}) == 1:
            total = _side_by_side(given).times(np.tile(identity, (len(given), 1)))
            return total.rounded(node, len(given))
        case Dense(weights, bias):
            return first.times(weights.astype(np.float64), bias).rounded(node, len(weights) + 2)
        case Arithmetic(kind, constants) if kind not in ("minimum", "maximum"):
            other = np.broadcast_to(np.asarray(constants, np.float64), node.shape)
            copies = np.broadcast_to(identity, (len(identity), len(other)))
            if kind in ("add", "subtract"):
                return first.times(copies, other if kind == "add" else -other).rounded(node, 3)
            if kind == "multiply" or other.all():
                factors = other if kind == "multiply" else 1 / other
                return first.times(copies * factors).rounded(node, 3)
    return None


def _side_by_side(parts: list[_Affine]) -> _Affine:
    return _Affine(
        np.hstack([part.weights for part in parts]),
        np.hstack([part.offsets for part in parts]),
        np.hstack([part.error for part in parts]),
        np.hstack([part.size for part in parts]),
    )


def _for_argmax(last: _Affine) -> TreeHead:
    if len(last.offsets) < 2:
        raise UnsupportedError("the trees know only one class")
    # A curve keeps the order of two scores if it rises between them by twice its error. Measured
    # in that error, a sigmoid or an exponential has a slope of at least 1 / (3 + exp(size)).
    size = float(last.size.max())
    margin = 2 * library_error(last.dtype) if last.squash else 0.0
    margin *= 1 if last.squash == "softmax" else 3 + math.exp(min(size, 700))
    error = float(np.sort(last.error)[-2:].sum()) + margin
    # Only differences matter, and with two classes this leaves one score to bound.
    shift = 1.0 if len(last.offsets) == 2 else 0.0
    return TreeHead(
        last.weights - shift * last.weights[:, :1], last.offsets - shift * last.offsets[0], error
    )


def _for_threshold(head: TreeHead, cut: float) -> TreeHead:
    """Set the score against a constant one, at the level where its outcome meets the cut."""
    low = high = cut
    if head.curve != Curve.NONE:
        margin = max(abs(cut), 1.0) * head.curve_error
        if cut - margin <= 0 or (head.curve == Curve.SIGMOID and cut + margin >= 1):
            raise UnsupportedError(f"the threshold {cut:g} is at the end of the score's range")
        low, high = (
            math.log(end / (1 - end) if head.curve == Curve.SIGMOID else end)
            for end in (cut - margin, cut + margin)
        )
    level = (low + high) / 2
    return TreeHead(
        np.column_stack([np.zeros(len(head.weights)), head.weights]),
        np.array([0.0, head.offsets[0] - level]),
        head.error + (high - low) / 2 + 1e-14 * abs(level),
    )


class Scores(NamedTuple):
    """The head's scores, counted in whole `unit`s."""

    floors: Floats  # (scores, nodes, 2): the least leaf under a node, and minus the greatest
    used: Mask  # (trees, scores): whether the tree adds to the score
    matter: Mask  # (scores,): whether any tree does
    offsets: Floats  # (scores,)
    error: float
    unit: float
    gap: float  # the tolerance; negative for classes
    curve: int
    curve_error: float


def in_units(trees: TreeEnsemble, head: TreeHead, forest: Forest, gap: float) -> Scores:
    values = np.zeros((len(head.offsets), len(trees.left)))
    outputs = trees.outputs.repeat(np.diff(trees.roots))
    for column, leaves in enumerate(trees.value.T):
        values += head.weights[outputs + column].T * leaves
    largest = np.maximum.reduceat(np.abs(values), trees.roots[:-1], axis=1)
    # No jump is over 4 times its tree's largest leaf. It is added at most 4 times for each test on
    # its way, and at most 32 sums of jumps are ever joined. So all stays under 2**53 units.
    additions = 4.0 * int(np.diff(forest.starts).max()) * (forest.depth + 1)
    reach = 128 * (additions * largest.max(axis=0).sum() + np.abs(head.offsets).max() + head.error)
    if not reach < 1e300:
        raise UnsupportedError("the trees' leaves are too large")
    unit = 2.0 ** math.ceil(math.log2(max(reach, 1e-250)) - 53)
    # Each leaf and offset moves by at most half a unit, in each of the two scores compared.
    error = math.ceil(head.error / unit) + len(trees.depths) + 2.0
    values, offsets, used = np.rint(values / unit), np.rint(head.offsets / unit), largest.T > 0
    if gap >= 0:
        # The score twice: for the differences between variants, and for its place on the curve.
        values, offsets = values.repeat(2, axis=0), np.array([0.0, offsets[0]])
        used = used & [True, bool(head.curve)]
    leaves = forest.nodes["left"] == LEAF
    floors = np.zeros((len(offsets), len(leaves), 2))
    for score in np.flatnonzero(used.any(axis=0)):
        negated = np.full((len(leaves), 2), -np.inf)
        negated[leaves] = values[score, forest.nodes["source"][leaves], None] * [-1, 1]
        floors[score] = -greatest_below(forest, negated)
    used = np.ascontiguousarray(used)
    curve = int(head.curve), head.curve_error
    return Scores(
        floors, used, np.logical_or.reduce(used), offsets, error, unit, float(gap), *curve
    )
