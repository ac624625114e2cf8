"""A lowered network, packed into the arrays that the kernels read."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from butfor._core.certify.lanes import WIDTH, aligned, padded
from butfor._core.certify.networks.axes import Integers
from butfor._core.certify.networks.lowering import Lowered
from butfor._core.space.schema import Floats, Mask

# A library's sigmoid, tanh or softmax is off by at most this many roundings of the number 1.
SQUASH_ROUNDINGS = 16


class Layers(NamedTuple):
    """Units are numbered through all layers, and each layer starts on a multiple of eight."""

    start: Integers
    stop: Integers
    first_source: Integers  # the earliest layer that it reads
    first_kept: Integers  # the earliest unit that is read two or more layers later
    reads_input: Mask
    smooth: Mask
    products: Integers  # a term is rounded at most products * live sources + roundings times
    roundings: Integers


class Network(NamedTuple):
    last: int  # the layer of the scores, which are followed by a unit that is always 0
    layers: Layers
    weights: Floats  # (source units, target units)
    sizes: Floats  # (source units, target units): see lowering.py
    bias: Floats  # (units,)
    bias_size: Floats
    leak: Floats
    hears_input: Floats  # 1 if it reads a column of a changed feature
    precision: float
    own_rounding: float  # bounds the certifier's own error, as a multiple of a unit's drift


def pack_network(lowered: Lowered, changed: Collection[int]) -> tuple[Network, Floats, Floats]:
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
    heard = sizes[1:inputs][[column.feature in changed for column in lowered.columns]]
    # Each number that the certifier computes for a unit comes from a chain of fewer float64
    # operations than this, on terms whose magnitudes add up to at most drift / precision.
    chain = 16 * len(widths) * (count + inputs + layers.roundings.max())
    network = Network(
        last=len(widths) - 1,
        layers=layers,
        weights=weights[inputs:],
        sizes=sizes[inputs:],
        bias=weights[0],
        bias_size=sizes[0],
        leak=leak,
        hears_input=heard.any(axis=0).astype(np.float64),
        precision=1.01 * lowered.precision,  # covers the errors of second order
        own_rounding=float(chain * 2.0**-53 / lowered.precision),
    )
    return network, weights[1:inputs], sizes[1:inputs]
