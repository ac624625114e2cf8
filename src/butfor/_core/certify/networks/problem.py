"""A network, its domain and its decision rule, packed into the arrays that the kernels read."""

import math
from typing import NamedTuple

import numpy as np

from butfor._core.certify.lanes import WIDTH, aligned, padded
from butfor._core.certify.networks.axes import Axis, Integers
from butfor._core.certify.networks.lowering import Lowered
from butfor._core.graph.activations import Activation
from butfor._core.graph.decision import Argmax, Rule, Threshold, Tolerance
from butfor._core.graph.graph import Graph
from butfor._core.space.schema import Floats, Mask
from butfor._core.space.variants import Variants

# The columns of Network.layers. Units are numbered through all layers, each padded to whole lanes.
START, STOP, FIRST_SOURCE, FIRST_KEPT, READS_INPUT, SMOOTH, PRODUCTS, ROUNDINGS = range(8)
# The rows of Network.units, and of Domain.effects.
BIAS, BIAS_SIZE, LEAK, HEARS_INPUT = range(4)
BASE, SLOPE, BASE_SIZE, SLOPE_SIZE = range(4)
# The columns of Domain.features, of Domain.pieces and of Domain.scales.
FIRST_PIECE, END_PIECE, ROLE, LEADER, MOST_KNOTS = range(5)
UNUSED, FREE, PROTECTED = range(3)
FIRST, LAST, LINE = range(3)
CODE, SPACING, DENSITY = range(3)
# The columns of Question.heads.
PLUS, MINUS, OUTCOME = range(3)

KNOTS = 8  # for a feature that lies in one piece
# A library's sigmoid, tanh or softmax is off by at most this many roundings of the number 1.
SQUASH_ROUNDINGS = 16
_NEVER = -1e101  # an offset that no score can make up for


class Network(NamedTuple):
    layers: Integers  # (layers, 8); the last holds the scores, then a unit that is always 0
    weights: Floats  # (source units, target units)
    sizes: Floats
    units: Floats  # (4, units)
    precision: float
    own_rounding: float  # the certifier's error, as a multiple of a unit's drift
    knobs: Floats


class Domain(NamedTuple):
    features: Integers  # (features, 5)
    pieces: Integers  # (pieces, 3)
    scales: Floats  # (pieces, 3)
    effects: Floats  # (lines, 4, units): what each line adds to each unit
    relinked: Integers  # (positions of a leader, pieces): the line that a linked value moves to
    protected: Integers  # features
    admitted: Mask  # (regions, variants)


class Question(NamedTuple):
    """An outcome is certain where all its *heads*, unit PLUS - unit MINUS + offset, are above 0."""

    heads: Integers  # (heads, 3), grouped by outcome
    offsets: Floats  # (heads,)
    outcomes: int
    scores: int
    tolerance: float  # negative unless scores are compared, and then the heads are +-score


def without_squash(graph: Graph, rule: Rule) -> tuple[Graph, bool]:
    """Drop a last sigmoid or softmax where the decision can be read from the logits."""
    last, width = graph.output.operation, graph.output.shape[-1]
    function = last.function if isinstance(last, Activation) else None
    by_order = function == "softmax" and isinstance(rule, Argmax)
    by_odds = function == "sigmoid" or (function == "softmax" and width == 2)
    if by_order or (by_odds and isinstance(rule, Threshold)):
        return Graph(graph.nodes[: graph.output.inputs[0] + 1]), True
    return graph, False


def pack_question(graph: Graph, rule: Rule, network: Network) -> Question:
    width, (_, squashed) = graph.output.shape[-1], without_squash(graph, rule)
    first = int(network.layers[-1, START])
    score, other = first + width - 1, first + width
    blur = SQUASH_ROUNDINGS * network.precision
    if isinstance(rule, Argmax):
        pairs = [(first + a, first + b, a) for a in range(width) for b in range(width) if a != b]
        pairs = pairs or [(other, other, 0)]
        # Logits this far apart keep their order through a softmax.
        offset = 1.0 if width == 1 else -2 * blur if squashed else 0.0
        return Question(np.array(pairs), np.full(len(pairs), offset), width, width, -1.0)
    if squashed and graph.output.operation.function == "softmax":  # type: ignore[attr-defined]
        other = first
    heads = np.array([(other, score, 0), (score, other, 1)])
    if isinstance(rule, Tolerance):
        return Question(heads, np.zeros(2), 2, width, min(float(rule.gap), -_NEVER))
    # A library may compare with the cut rounded to its own precision.
    blur = blur if squashed else 2 * network.precision * abs(rule.cut)
    low, high = rule.cut - blur, rule.cut + blur
    offsets = np.array([_logit(low), -_logit(high)] if squashed else [low, -high])
    return Question(heads, offsets.clip(_NEVER, -_NEVER), 2, width, -1.0)


def _logit(probability: float) -> float:
    if not 0 < probability < 1:
        return math.copysign(math.inf, probability - 0.5)
    return math.log(probability) - math.log1p(-probability)


def pack_network(lowered: Lowered, variants: Variants) -> tuple[Network, Floats, Floats]:
    """Return the network, then its weights from the columns and their sizes, (columns, units)."""
    widths = [layer.affine.weights.shape[1] for layer in lowered.layers]
    stops = np.cumsum([*map(padded, widths[:-1]), padded(widths[-1] + 1)])
    starts = np.append(0, stops[:-1])
    placed = np.concatenate([a + np.arange(n) for a, n in zip(starts[:-1], widths, strict=False)] or [[]])
    # Rows an odd number of cache lines apart do not crowd into a few sets of the cache.
    count, inputs = int(stops[-1]) | WIDTH, 1 + len(lowered.columns)
    rows = np.append(np.arange(inputs), inputs + placed).astype(np.intp)
    weights, sizes = aligned(2, inputs + count, count)
    units, layers = aligned(4, count), np.zeros((len(widths), 8), np.int64)
    steps = max(len(column.steps) for column in lowered.columns)
    for index, (layer, start) in enumerate(zip(lowered.layers, starts, strict=True)):
        affine, own = layer.affine.over(len(rows)), slice(start, start + widths[index])
        weights[rows, own], sizes[rows, own] = affine.weights, affine.sizes
        units[LEAK, own] = layer.leak
        read = sizes[:, own].any(axis=1)
        source = np.flatnonzero(read[inputs:]).min(initial=start)
        reads_input = read[1:inputs].any()
        layers[index] = (
            start, stops[index], np.searchsorted(starts, source, side="right") - 1, 0,
            reads_input, layer.smooth, affine.products, affine.roundings + 1 + reads_input * steps,
        )  # fmt: skip
    # A symbol's row matters in the earlier forms only if they are read past the next layer.
    later = np.minimum.accumulate(starts[layers[::-1, FIRST_SOURCE]])[::-1]
    layers[:, FIRST_KEPT] = np.append(later, [count, count])[2:]
    changed = np.array([column.feature in variants.changed for column in lowered.columns])
    units[BIAS], units[BIAS_SIZE] = weights[0], sizes[0]
    units[HEARS_INPUT] = sizes[1:inputs][changed].any(axis=0)
    # Each number that the certifier computes comes from a chain of fewer float64 operations than
    # this, on terms whose magnitudes add up to at most drift / precision.
    chain = 16 * len(widths) * (count + inputs + layers[:, ROUNDINGS].max())
    network = Network(
        layers,
        weights[inputs:],
        sizes[inputs:],
        units,
        1.01 * lowered.precision,  # covers the terms of second order
        float(chain * 2.0**-53 / lowered.precision),
        KNOBS,
    )
    return network, weights[1:inputs], sizes[1:inputs]

KNOBS = np.zeros(40)
KNOBS[:23] = 2, 1, 1e-4, 2, 1.7, 1, 0, 1, 0, 0, 0, 0, .03, 0, 6, 200, 48, 4096, 2.7, .02, .001, 1, 2

def line_effects(axis: Axis, weights: Floats, sizes: Floats) -> Floats:
    """Return what each line adds to each unit, given the rows of its feature's columns."""
    lines = axis.lines
    parts = lines.base @ weights, lines.slope @ weights, lines.base_size @ sizes, lines.slope_size @ sizes
    return np.stack(parts, axis=1)


def pack_domain(
    axes: list[Axis], effects: list[Floats], variants: Variants, admitted: Mask
) -> Domain:
    piece_ends = np.cumsum([len(axis.count) for axis in axes])
    line_starts = np.cumsum([0, *map(len, effects)])
    lines = np.concatenate([axis.line + line_starts[j] for j, axis in enumerate(axes)])
    features = np.zeros((len(axes), 5), np.int64)
    for j, axis in enumerate(axes):
        used = effects[j][:, BASE_SIZE:].any()
        role = PROTECTED if j in variants.protected else FREE if used else UNUSED
        knots = np.minimum(axis.count, KNOTS).sum()
        features[j] = piece_ends[j] - len(axis.count), piece_ends[j], role, -1, knots
    relinked = np.tile(lines, (1, 1))
    for link in variants.schema.links:
        linked, leader = map(variants.schema.index, (link.feature, link.follows))
        if linked in variants.links and features[linked, ROLE] == FREE:
            features[linked, LEADER] = leader
            leading = axes[leader].position(variants.combinations[:, variants.protected.index(leader)])
            more = max(0, leading.max() + 1 - len(relinked))
            relinked = np.vstack([relinked, np.tile(lines, (more, 1))])
            first, moved = features[linked, FIRST_PIECE], variants.links[linked].astype(np.intp)
            relinked[leading, first : first + moved.shape[1]] = lines[first + moved]
    first = np.concatenate([axis.first for axis in axes])
    count = np.concatenate([axis.count for axis in axes])
    scales = [np.column_stack([np.nan_to_num(a.code), a.spacing, a.mass / a.count]) for a in axes]
    packed = aligned(line_starts[-1], *effects[0].shape[1:])
    packed[:] = np.concatenate(effects)
    return Domain(
        features,
        np.column_stack([first, first + count - 1, lines]),
        np.concatenate(scales),
        packed,
        relinked,
        np.array(variants.protected),
        np.ascontiguousarray(admitted),
    )
