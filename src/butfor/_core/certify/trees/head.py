"""The steps after a tree ensemble, as linear scores of its sums, with their rounding error."""

import math
from dataclasses import dataclass, replace

import numpy as np

from butfor._core.certify.curves import CURVE_EPSILONS, Curve
from butfor._core.errors import UnsupportedError
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Arithmetic, Cast, Concatenate, Select
from butfor._core.graph.decision import Argmax, Rule, Threshold
from butfor._core.graph.dense import Add, Dense
from butfor._core.graph.graph import Graph, Node
from butfor._core.graph.trees import TreeEnsemble
from butfor._core.space.schema import Floats


@dataclass(frozen=True, eq=False)
class Head:
    """Scores, (the sum of the leaves) @ weights + offsets, in exact arithmetic.

    For classes there is one for each, and a class surely beats another if its score is ahead by
    more than `error`. Under a tolerance there is one, the model's own is within `error` of it, and
    the outcome is `curve` of that, to a relative `curve_error`.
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
    epsilon: float = 0.0  # of the coarsest precision from the squash on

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


def read_head(graph: Graph, position: int, rule: Rule) -> Head:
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
    curves = {None: Curve.NONE, "exponential": Curve.EXPONENTIAL}
    head = Head(
        score.weights,
        score.offsets,
        float(score.error[0] + (last.squash == "softmax") * last.epsilon * score.size[0]),
        curves.get(last.squash, Curve.SIGMOID),
        CURVE_EPSILONS * last.epsilon,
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
    first, epsilon = given[0], float(np.finfo(node.dtype).eps)
    identity = np.eye(len(first.offsets))
    if any(each.squash for each in given):
        match node.operation:
            case Cast() | Activation("linear") if first.squash != "exponential":
                return replace(first, epsilon=max(first.epsilon, epsilon))
            case Select(columns) if first.squash != "softmax":
                chosen = first.times(identity[:, list(columns)])
                return replace(chosen, squash=first.squash, epsilon=first.epsilon)
            case Select((1,)) if len(identity) == 2:
                odds = first.times(np.array([[-1.0], [1.0]])).rounded(node, 1)
                return replace(odds, squash="sigmoid", epsilon=first.epsilon)
        return None
    match node.operation:
        case Cast() | Activation("linear"):
            return first.rounded(node, 1)
        case Activation("sigmoid" | "softmax" as function):
            return replace(first, squash=function, epsilon=epsilon)
        case Activation("exponential") if first.size.max() < math.log(np.finfo(node.dtype).max) - 8:
            return replace(first, squash="exponential", epsilon=epsilon)
        case Select(columns):
            return first.times(identity[:, list(columns)])
        case Concatenate():
            return _side_by_side(given)
        case Add() if len({len(each.offsets) for each in given}) == 1:
            total = _side_by_side(given).times(np.tile(identity, (len(given), 1)))
            return total.rounded(node, len(given))
        case Dense(weights, bias):
            return first.times(weights.astype(np.float64), bias).rounded(node, len(weights) + 2)
        case Arithmetic(kind, constants) if kind not in ("minimum", "maximum"):
            other = np.broadcast_to(np.asarray(constants, np.float64), node.shape)
            spread = np.broadcast_to(identity, (len(identity), len(other)))
            if kind in ("add", "subtract"):
                return first.times(spread, other if kind == "add" else -other).rounded(node, 3)
            if kind == "multiply" or other.all():
                factors = other if kind == "multiply" else 1 / other
                return first.times(spread * factors).rounded(node, 3)
    return None


def _side_by_side(parts: list[_Affine]) -> _Affine:
    return _Affine(
        np.hstack([part.weights for part in parts]),
        np.hstack([part.offsets for part in parts]),
        np.hstack([part.error for part in parts]),
        np.hstack([part.size for part in parts]),
    )


def _for_argmax(last: _Affine) -> Head:
    if len(last.offsets) < 2:
        raise UnsupportedError("the trees know only one class")
    # The curve keeps two scores apart if their ratio exceeds its rounding. The logarithm of a
    # softmax or an exponential has slope 1, and that of a sigmoid at least sigmoid(-size).
    size = float(last.size.max())
    blur = 2 * CURVE_EPSILONS * last.epsilon
    blur *= 1 + math.exp(min(size, 700)) if last.squash == "sigmoid" else 1
    error = float(np.sort(last.error)[-2:].sum()) + blur
    # Only differences matter, and with two classes this leaves one score to bound.
    shift = 1.0 if len(last.offsets) == 2 else 0.0
    return Head(
        last.weights - shift * last.weights[:, :1], last.offsets - shift * last.offsets[0], error
    )


def _for_threshold(head: Head, cut: float) -> Head:
    """Set the score against a constant one, at the level where its outcome meets the cut."""
    low = high = cut
    if head.curve != Curve.NONE:
        blur = abs(cut) * head.curve_error + 1e-30  # which also covers an underflow to zero
        if cut - blur <= 0 or (head.curve == Curve.SIGMOID and cut + blur >= 1):
            raise UnsupportedError(f"the threshold {cut:g} is at the end of the score's range")
        low, high = (
            math.log(end / (1 - end) if head.curve == Curve.SIGMOID else end)
            for end in (cut - blur, cut + blur)
        )
    level = (low + high) / 2
    return Head(
        np.column_stack([np.zeros(len(head.weights)), head.weights]),
        np.array([0.0, head.offsets[0] - level]),
        head.error + (high - low) / 2 + 1e-14 * abs(level),
    )
