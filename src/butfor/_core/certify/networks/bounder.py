"""Bounds boxes for a dense network or a linear model."""

from dataclasses import dataclass

import numpy as np

from butfor._core.certify.bounder import Bounded, Bounder, States
from butfor._core.certify.networks.axes import Positions
from butfor._core.certify.networks.box import bound_boxes
from butfor._core.certify.networks.domain import (
    BASE,
    HIGH,
    LEVEL,
    LOW,
    Domain,
    pack_domain,
    variant_positions,
)
from butfor._core.certify.networks.job import SPLITS, make_job
from butfor._core.certify.networks.lowering import lower
from butfor._core.certify.networks.network import (
    Heads,
    PackedNetwork,
    pack_heads,
    pack_network,
    without_squash,
)
from butfor._core.certify.regions import Regions
from butfor._core.graph.model import GraphModel
from butfor._core.runtime.kernels.views import packed
from butfor._core.space.boxes import Boxes, after
from butfor._core.space.measure import Measure
from butfor._core.space.schema import Floats, Indices, Schema
from butfor._core.space.variants import Variants


def network_bounder(
    model: GraphModel, variants: Variants, regions: Regions, measure: Measure
) -> Bounder:
    graph, squash = without_squash(model.graph, model.rule)
    lowered = lower(graph, variants.schema)
    network, weights, sizes = pack_network(lowered, variants.changed)
    axes, effects = [], []
    for index, marginal in enumerate(measure.marginals):
        own = [place for place, column in enumerate(lowered.columns) if column.feature == index]
        columns = [lowered.columns[place] for place in own]
        axis = Positions.of(marginal, columns, _cuts(variants, regions, index))
        effects.append(axis.effects(columns, weights[own], sizes[own], lowered.precision))
        unordered = axis.feature.values and len(effects[-1]) == axis.size
        if unordered and index not in variants.changed and not _is_carved(regions, index):
            axis = axis.arranged(effects[-1][:, BASE])
        axes.append(axis)
    domain = pack_domain(axes, effects, variants, regions.variants)
    heads = pack_heads(model.rule, squash, network)
    roots, masses = _roots(axes, domain, variants, regions), measure.mass(regions.boxes)
    make_job(network, domain, heads, roots, roots[:, 0, 0])  # to refuse before compiling
    return NetworkBounder(variants.schema, network, domain, heads, tuple(axes), roots, masses)


def _is_carved(regions: Regions, index: int) -> bool:
    boxes, feature = regions.boxes, regions.boxes.schema.features[index]
    return bool(
        ((boxes.low[:, index] != feature.low) | (boxes.high[:, index] != feature.high)).any()
    )


def _cuts(variants: Variants, regions: Regions, index: int) -> Floats:
    """Return where a piece must start: at each linked value, and at the ends of real regions."""
    feature, boxes = variants.schema.features[index], regions.boxes
    if index in variants.links:
        return np.arange(float(len(feature.values)))
    ends = np.append(boxes.low[:, index], after(feature, boxes.high[:, index]))
    return ends[(ends <= feature.high) & (not feature.discrete)]


def _roots(axes: list[Positions], domain: Domain, variants: Variants, regions: Regions) -> Indices:
    """Return each region as a box. Its protected features span just the admitted variants."""
    boxes, roots = regions.boxes, np.zeros((len(regions), 3, len(axes)), np.int64)
    for index, axis in enumerate(axes):
        low, high, missing = boxes.low[:, index], boxes.high[:, index], boxes.missing[:, index]
        last = axis.size - 1
        roots[:, HIGH, index] = last - (axis.feature.missing & ~missing)
        if _is_carved(regions, index):
            roots[:, LOW, index] = np.where(low <= high, axis.position(low), last)
            roots[:, HIGH, index] = np.where(missing, last, axis.position(high))
    spanned = np.ones(len(regions))
    for index, positions in zip(variants.protected, variant_positions(variants), strict=True):
        high = np.where(regions.variants, positions, 0).max(axis=1)
        low = np.where(regions.variants, positions, high[:, None]).min(axis=1)
        roots[:, LOW, index], roots[:, HIGH, index] = low, high
        spanned *= high - low + 1
    # A copy must have one value of a leader, and be admitted or left out as a whole.
    has_holes = spanned > regions.variants.sum(axis=1)
    for index in variants.protected:
        full_level = (axes[index].size - 1).bit_length()
        roots[:, LEVEL, index] = full_level * (has_holes | (index in domain.leader))
    return roots


@dataclass(frozen=True, eq=False)
class NetworkBounder:
    """A state is the least and the greatest positions, the levels, the region and the splits."""

    schema: Schema
    network: PackedNetwork
    domain: Domain
    heads: Heads
    axes: tuple[Positions, ...]
    roots: Indices
    masses: Floats  # of the roots

    def compile(self) -> None:
        self.refine(self.start().states[:0])

    def start(self) -> Bounded:
        """Leave the bounding to `refine`, which runs on the workers and within the budget."""
        regions, none = np.arange(len(self.roots)), np.zeros(len(self.roots))
        states = self._states(self.roots, regions, np.zeros((len(regions), SPLITS), np.int64))
        return Bounded.of(states, regions, self.masses, none, none, none == 0)

    def refine(self, states: States) -> Bounded:
        """Make each box's splits, and bound its parts. A root has none, and is bounded whole."""
        count, parents = len(self.axes), np.arange(len(states))
        boxes = np.zeros((len(states), 3, count), np.int64)
        boxes[:, :LEVEL] = states[:, : 2 * count].reshape(-1, 2, count)
        boxes[:, LEVEL, self.domain.protected] = states[:, 2 * count : -SPLITS - 1]
        for splits in states[:, -SPLITS:].T.astype(np.intp) - 1:
            boxes, origins = self._split(boxes, splits[parents])
            parents = parents[origins]
        regions = states[parents, -SPLITS - 1].astype(np.int64)
        job = make_job(self.network, self.domain, self.heads, boxes, regions)
        bound_boxes(packed(job))
        worth = (job.splits[:, 0] > 0) & (job.mass > 0)
        states = self._states(boxes, regions, job.splits)
        return Bounded.of(states, parents, job.mass, job.fair, job.unfair, worth)

    def _split(self, boxes: Indices, features: Indices) -> tuple[Indices, Indices]:
        """Halve each box on its feature, if any, or give a protected one twice the copies."""
        numbers = np.arange(len(boxes))
        copied = (features >= 0) & self.domain.is_protected[features]
        boxes[copied, LEVEL, features[copied]] += 1
        halved = (features >= 0) & ~copied
        origins = numbers.repeat(1 + halved)
        boxes, firsts = boxes[origins], np.searchsorted(origins, numbers)
        for feature in np.unique(features[halved]).tolist():
            own = firsts[features == feature]
            end = self.axes[feature].end_of_first_half(*boxes[own, :LEVEL, feature].T)
            boxes[own, HIGH, feature], boxes[own + 1, LOW, feature] = end, end + 1
        return boxes, origins

    def boxes(self, states: States) -> Boxes:
        boxes = Boxes.domain(self.schema)[np.zeros(len(states), np.intp)]
        for index in np.flatnonzero(~self.domain.is_protected).tolist():
            axis = self.axes[index]
            low, high = states[:, [index, len(self.axes) + index]].astype(np.int64).T
            least, most, boxes.missing[:, index] = axis.codes(low, high)
            if index in boxes.members:
                boxes.members[index][:] = members = axis.members(low, high)
                codes = np.arange(members.shape[1])
                least = np.where(members, codes, len(codes)).min(axis=1)
                most = np.where(members, codes, -1).max(axis=1)
            boxes.low[:, index], boxes.high[:, index] = least, most
        return boxes

    def _states(self, boxes: Indices, regions: Indices, splits: Indices) -> States:
        dtype = np.min_scalar_type(max(self.domain.pieces.last.max(), *self.roots.shape))
        levels = boxes[:, LEVEL, self.domain.protected]
        parts = boxes[:, LOW], boxes[:, HIGH], levels, regions[:, None], splits
        return np.concatenate(parts, axis=1, dtype=dtype, casting="unsafe")
