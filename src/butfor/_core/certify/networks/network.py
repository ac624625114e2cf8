"""A lowered network and its decision rule, packed into the arrays that the kernel reads."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from butfor._core.certify.networks.lowering import Lowered
from butfor._core.graph.decision import Argmax, Rule, Threshold, Tolerance, logit
from butfor._core.graph.graph import Graph
from butfor._core.runtime.kernels.lanes import (
    WIDTH,
    padded,
)
from butfor._core.runtime.kernels.views import aligned
from butfor._core.space.schema import Floats, Indices, Mask

_BEYOND = 1e101  # more than any score of a lowered network


class Layers(NamedTuple):
    """Units are numbered through all layers, and each layer starts on a multiple of eight."""

    start: Indices
    stop: Indices
    first_source: Indices  # the earliest layer that it reads
    first_kept: Indices  # the earliest unit that is read two or more layers later
    reads_input: Mask
    smooth: Mask
    products: Indices  # a term is rounded at most products * live sources + roundings times
    roundings: Indices


class PackedNetwork(NamedTuple):
    last: int  # the layer of the scores, which are followed by a unit that is always 0
    layers: Layers
    weights: Floats  # (source units, target units)
    sizes: Floats  # (source units, target units): see lowering.py
    bias: Floats  # (units,)
    bias_size: Floats
    leak: Floats
    reads_protected: Floats  # 1 if it reads a column of a changed feature
    precision: float  # the relative error of one rounding
    library_error: float  # of a last sigmoid or softmax
    tanh_error: float  # of a smooth unit
    own_rounding: float  # bounds the certifier's own error, as a multiple of a unit's error


class Heads(NamedTuple):
    """An outcome is certain where all its *heads* are above 0.

    A head is the input of unit `plus`, less that of unit `minus`, plus `offset`.
    """

    plus: Indices
    minus: Indices
    offset: Floats
    outcomes: int
    per_outcome: int  # so many heads, which stand together
    tolerance: float  # negative unless scores are compared; the heads are then -score and score


def pack_network(
    lowered: Lowered, changed: Collection[int]
) -> tuple[PackedNetwork, Floats, Floats]:
    """Return the network, then its weights from the columns and their sizes: (columns, units)."""
    widths = np.array([layer.affine.weights.shape[1] for layer in lowered.layers])
    starts = np.cumsum([0, *map(padded, widths[:-1])])
    # Rows that are an odd number of cache lines apart do not crowd into a few sets of the cache.
    count, inputs = int(padded(starts[-1] + widths[-1] + 1)) | WIDTH, 1 + len(lowered.columns)
    hidden = (inputs + starts[k] + np.arange(width) for k, width in enumerate(widths[:-1]))
    rows = np.concatenate([np.arange(inputs), *hidden])
    weights, sizes = aligned(2, inputs + count, count)
    leak, sources, reads_input = aligned(count), [], []
    for layer, start, width in zip(lowered.layers, starts, widths, strict=True):
        affine, own = layer.affine.over(len(rows)), slice(start, start + width)
        weights[rows, own], sizes[rows, own], leak[own] = affine.weights, affine.sizes, layer.leak
        read = sizes[:, own].any(axis=1)
        sources.append(np.flatnonzero(read[inputs:]).min(initial=start))
        reads_input.append(read[1:inputs].any())
    first_source = np.searchsorted(starts, sources, side="right") - 1
    read_from_here_on = np.minimum.accumulate(starts[first_source][::-1])[::-1]
    encoding = 1 + max(len(column.steps) for column in lowered.columns)
    layers = Layers(
        starts,
        starts + widths,
        first_source,
        np.append(read_from_here_on, [count, count])[2:],
        np.array(reads_input),
        np.array([layer.smooth for layer in lowered.layers]),
        np.array([layer.affine.products for layer in lowered.layers]),
        np.array([layer.affine.roundings for layer in lowered.layers])
        + 2 * encoding * np.array(reads_input),
    )
    protected = sizes[1:inputs][[column.feature in changed for column in lowered.columns]]
    # Each number that the certifier computes for a unit comes from a chain of fewer float64
    # operations than this, on terms whose magnitudes add up to at most its error / precision.
    chain = 16 * len(widths) * (count + inputs + layers.roundings.max())
    network = PackedNetwork(
        last=len(widths) - 1,
        layers=layers,
        weights=weights[inputs:],
        sizes=sizes[inputs:],
        bias=weights[0],
        bias_size=sizes[0],
        leak=leak,
        reads_protected=protected.any(axis=0).astype(np.float64),
        precision=1.01 * lowered.precision,  # covers the errors of second order
        library_error=1.01 * lowered.library_error,
        tanh_error=1.01 * lowered.tanh_error,
        own_rounding=float(chain * 2.0**-53 / lowered.precision),
    )
    return network, weights[1:inputs], sizes[1:inputs]


def without_squash(graph: Graph, rule: Rule) -> tuple[Graph, str | None]:
    """Drop, and name, a last sigmoid or softmax, where the logits tell the decision."""
    function, width = graph.output.operation.name, graph.output.shape[-1]
    by_order = function == "softmax" and isinstance(rule, Argmax)
    by_odds = function == "sigmoid" or (function == "softmax" and width == 2)
    if by_order or (by_odds and isinstance(rule, Threshold)):
        return graph.before_output, function
    return graph, None


def pack_heads(rule: Rule, squash: str | None, network: PackedNetwork) -> Heads:
    first, zero = network.layers.start[-1], network.layers.stop[-1]
    error, scores = network.library_error, range(first, zero)
    if isinstance(rule, Argmax):
        pairs = [(a, b) for a in scores for b in scores if a != b] or [(zero, zero)]
        # Logits that are this far apart keep their order through a softmax. A lone class wins.
        offset = 1.0 if len(scores) == 1 else -2 * error if squash else 0.0
        plus, minus = np.array(pairs, np.int64).T.copy()
        return Heads(
            plus, minus, np.full(len(pairs), offset), len(scores), len(pairs) // len(scores), -1.0
        )
    against = first if squash == "softmax" else zero
    plus, minus = np.array([against, zero - 1]), np.array([zero - 1, against])
    if isinstance(rule, Tolerance):
        return Heads(plus, minus, np.zeros(2), 2, 1, min(float(rule.gap), _BEYOND))
    if squash:
        offsets = [logit(rule.cut - error), -logit(rule.cut + error)]
    else:
        error = 2 * network.precision * abs(rule.cut)  # a library may round the cut itself
        offsets = [rule.cut - error, -rule.cut - error]
    return Heads(plus, minus, np.clip(offsets, -_BEYOND, _BEYOND), 2, 1, -1.0)
