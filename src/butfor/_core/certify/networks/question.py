"""A decision rule as signs of the network's scores."""

import math
from typing import NamedTuple

import numpy as np

from butfor._core.certify.networks.axes import Integers
from butfor._core.certify.networks.network import SQUASH_ROUNDINGS, Network
from butfor._core.graph.activations import Activation
from butfor._core.graph.decision import Argmax, Rule, Threshold, Tolerance
from butfor._core.graph.graph import Graph
from butfor._core.space.schema import Floats

_BEYOND = 1e101  # more than any score of a lowered network


class Question(NamedTuple):
    """An outcome is certain where all its *heads* are above 0.

    A head is the input of unit `plus`, less that of unit `minus`, plus `offset`. Each outcome has
    equally many, and they stand together.
    """

    plus: Integers
    minus: Integers
    offset: Floats
    outcomes: int
    tolerance: float  # negative unless scores are compared; the heads are then -score and score


def without_squash(graph: Graph, rule: Rule) -> tuple[Graph, str | None]:
    """Drop, and name, a last sigmoid or softmax, where the logits tell the decision."""
    last, width = graph.output.operation, graph.output.shape[-1]
    function = last.function if isinstance(last, Activation) else None
    by_order = function == "softmax" and isinstance(rule, Argmax)
    by_odds = function == "sigmoid" or (function == "softmax" and width == 2)
    if by_order or (by_odds and isinstance(rule, Threshold)):
        return Graph(graph.nodes[: graph.output.inputs[0] + 1]), function
    return graph, None


def pack_question(rule: Rule, squash: str | None, network: Network) -> Question:
    first, zero = network.layers.start[-1], network.layers.stop[-1]
    blur, scores = SQUASH_ROUNDINGS * network.precision, range(first, zero)
    if isinstance(rule, Argmax):
        pairs = [(a, b) for a in scores for b in scores if a != b] or [(zero, zero)]
        # Logits that are this far apart keep their order through a softmax. A lone class wins.
        offset = 1.0 if len(scores) == 1 else -2 * blur if squash else 0.0
        plus, minus = np.array(pairs, np.int64).T.copy()
        return Question(plus, minus, np.full(len(pairs), offset), len(scores), -1.0)
    against = first if squash == "softmax" else zero
    plus, minus = np.array([against, zero - 1]), np.array([zero - 1, against])
    if isinstance(rule, Tolerance):
        return Question(plus, minus, np.zeros(2), 2, min(float(rule.gap), _BEYOND))
    if squash:
        offsets = [_logit(rule.cut - blur), -_logit(rule.cut + blur)]
    else:
        blur = 2 * network.precision * abs(rule.cut)  # a library may round the cut itself
        offsets = [rule.cut - blur, -rule.cut - blur]
    return Question(plus, minus, np.clip(offsets, -_BEYOND, _BEYOND), 2, -1.0)


def _logit(probability: float) -> float:
    if not 0 < probability < 1:
        return math.copysign(math.inf, probability - 0.5)
    return math.log(probability) - math.log1p(-probability)
