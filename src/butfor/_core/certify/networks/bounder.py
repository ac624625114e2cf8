"""Bounds boxes for a dense network or a linear model."""

from dataclasses import dataclass

import numpy as np

from butfor._core.certify.bounder import Bounded, Bounder, States
from butfor._core.certify.kernels import is_cached
from butfor._core.certify.networks.axes import Axis, Integers
from butfor._core.certify.networks.batch import Batch, Job, empty_batch, empty_room, refine_batch
from butfor._core.certify.networks.domain import (
    BASE,
    HIGH,
    LEVEL,
    LOW,
    Domain,
    line_effects,
    pack_domain,
    variant_positions,
)
from butfor._core.certify.networks.lowering import lower
from butfor._core.certify.networks.network import Network, pack_network
from butfor._core.certify.networks.question import Question, pack_question, without_squash
from butfor._core.certify.regions import Regions
from butfor._core.graph.model import GraphModel
from butfor._core.space.boxes import Boxes, after
from butfor._core.space.measure import Measure
from butfor._core.space.schema import Floats, Schema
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
        axis = Axis.of(marginal, columns, _cuts(variants, regions, index), lowered.precision)
        effects.append(line_effects(axis, weights[own], sizes[own]))
        unordered = axis.feature.values and len(effects[-1]) == axis.positions
        if unordered and index not in variants.changed and not _is_carved(regions, index):
            axis = axis.arranged(effects[-1][:, BASE])
        axes.append(axis)
    domain = pack_domain(axes, effects, variants, regions.variants)
    question = pack_question(model.rule, squash, network)
    empty_room(network, domain, question)  # refuses what is too large before anything is compiled
    roots, masses = _roots(axes, domain, variants, regions), measure.mass(regions.boxes)
    return NetworkBounder(variants.schema, network, domain, question, tuple(axes), roots, masses)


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


def _roots(axes: list[Axis], domain: Domain, variants: Variants, regions: Regions) -> Integers:
    """Return each region as a box. Its protected features span just the admitted variants."""
    boxes, roots = regions.boxes, np.zeros((len(regions), 3, len(axes)), np.int64)
    for index, axis in enumerate(axes):
        low, high, missing = boxes.low[:, index], boxes.high[:, index], boxes.missing[:, index]
        last = axis.positions - 1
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
        full_level = (axes[index].positions - 1).bit_length()
        roots[:, LEVEL, index] = full_level * (has_holes | (index in domain.leader))
    return roots


@dataclass(frozen=True, eq=False)
class NetworkBounder:
    """A state is the least and the greatest positions, the levels, the region and split + 1."""

    schema: Schema
    network: Network
    domain: Domain
    question: Question
    axes: tuple[Axis, ...]
    roots: Integers
    masses: Floats  # of the roots

    @property
    def compiled(self) -> bool:
        return is_cached(refine_batch)

    def compile(self) -> None:
        self._bound(empty_batch(0, len(self.axes)))

    def start(self) -> Bounded:
        """Leave the bounding to `refine`, which runs on the workers and within the budget."""
        batch = empty_batch(len(self.roots), len(self.axes))
        batch.boxes[:], batch.upper[:], batch.split[:] = self.roots, self.masses, -1
        batch.region[:] = batch.parent[:] = np.arange(len(self.roots))
        return self._bounded(batch)

    def refine(self, states: States) -> Bounded:
        count = len(self.axes)
        batch = empty_batch(len(states), count)
        batch.boxes[:, :LEVEL] = states[:, : 2 * count].reshape(-1, 2, count)
        batch.boxes[:, LEVEL, self.domain.protected] = states[:, 2 * count : -2]
        batch.region[:], batch.split[:] = states[:, -2:].T
        batch.split[:] -= 1
        return self._bound(batch)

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

    def _bound(self, parents: Batch) -> Bounded:
        room = empty_room(self.network, self.domain, self.question)
        children = empty_batch(2 * len(parents.boxes), len(self.axes))
        made = refine_batch(Job(self.network, self.domain, self.question, room, parents, children))
        return self._bounded(Batch._make(part[:made] for part in children))

    def _bounded(self, batch: Batch) -> Bounded:
        boxes, region, split, parent, status, lower, upper = batch
        levels, labels = (
            boxes[:, LEVEL, self.domain.protected],
            np.column_stack([region, split + 1]),
        )
        dtype = np.min_scalar_type(max(self.domain.pieces.last.max(), *self.roots.shape))
        parts = boxes[:, LOW], boxes[:, HIGH], levels, labels
        states = np.concatenate(parts, axis=1, dtype=dtype, casting="unsafe")
        return Bounded(states, parent, lower, upper, status.astype(np.int8))
