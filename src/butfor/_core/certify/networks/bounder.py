"""Bounds boxes for a dense network or a linear model."""

import math
from dataclasses import dataclass

import numpy as np

from butfor._core.certify.bounder import Bounded, Bounder, States, Status
from butfor._core.certify.counting import ROOM_ROWS, room_needed
from butfor._core.certify.kernels import is_cached
from butfor._core.certify.lanes import WIDTH, aligned, padded
from butfor._core.certify.networks.axes import Axis, Integers
from butfor._core.certify.networks.backward import *
from butfor._core.certify.networks.box import *
from butfor._core.certify.networks.refining import *
from butfor._core.certify.networks.lowering import lower
from butfor._core.certify.regions import Regions
from butfor._core.errors import UnsupportedError
from butfor._core.graph.model import GraphModel
from butfor._core.space.boxes import Boxes, after
from butfor._core.space.measure import Measure
from butfor._core.space.schema import Schema, Mask
from butfor._core.space.variants import Variants

MAX_ROOM_NUMBERS = 2**26


def network_bounder(
    model: GraphModel, variants: Variants, regions: Regions, measure: Measure
) -> Bounder:
    schema = variants.schema
    lowered = lower(without_squash(model.graph, model.rule)[0], schema)
    network, weights, sizes = pack_network(lowered, variants)
    whole = Boxes.domain(schema)
    carved = (regions.boxes.low != whole.low) | (regions.boxes.high != whole.high)
    axes, effects = [], []
    for index, feature in enumerate(schema.features):
        own = [place for place, column in enumerate(lowered.columns) if column.feature == index]
        cuts = np.empty(0)
        if index in variants.links:
            cuts = np.arange(float(len(feature.values)))
        elif not feature.discrete:
            cuts = np.append(regions.boxes.low[:, index], after(feature, regions.boxes.high[:, index]))
            cuts = cuts[cuts <= feature.high]
        columns = [lowered.columns[place] for place in own]
        axis = Axis.of(measure.marginals[index], columns, cuts, lowered.precision)
        effects.append(line_effects(axis, weights[own], sizes[own]))
        one_line_each = feature.values and len(effects[-1]) == axis.count.sum()
        if one_line_each and index not in variants.changed and not carved[:, index].any():
            axis = axis.arranged(effects[-1][:, BASE])
        axes.append(axis)
    domain = pack_domain(axes, effects, variants, regions.variants)
    question = pack_question(model.graph, model.rule, network)
    roots = _roots(axes, domain, variants, regions, carved)
    return NetworkBounder(variants.schema, network, domain, question, tuple(axes), roots, measure.mass(regions.boxes))


def _roots(axes: list[Axis], domain: Domain, variants: Variants, regions: Regions, carved: Mask) -> Integers:
    """Return each region as positions. Protected features span just the admitted variants."""
    boxes, roots = regions.boxes, np.zeros((len(regions), 3, len(axes)), np.int64)
    for index, axis in enumerate(axes):
        last = axis.count.sum() - 1
        low, high, missing = boxes.low[:, index], boxes.high[:, index], boxes.missing[:, index]
        roots[:, 1, index] = last - (axis.feature.missing & ~missing)
        if carved[:, index].any():
            roots[:, 0, index] = np.where(low <= high, axis.position(low), last)
            roots[:, 1, index] = np.where(missing, last, axis.position(high))
    spanned = np.ones(len(regions))
    for index, codes in zip(variants.protected, variants.combinations.T, strict=True):
        positions = np.unique(codes, return_inverse=True)[1]
        roots[:, 1, index] = np.where(regions.variants, positions, 0).max(axis=1)
        roots[:, 0, index] = np.where(regions.variants, positions, roots[:, 1, [index]]).min(axis=1)
        spanned *= roots[:, 1, index] - roots[:, 0, index] + 1
    holed = spanned > regions.variants.sum(axis=1)
    for index in variants.protected:
        full = math.ceil(math.log2(axes[index].count.sum()))
        roots[:, 2, index] = full * (holed | (index in domain.features[:, LEADER]))
    return roots


@dataclass(frozen=True, eq=False)
class NetworkBounder:
    """A state is each feature's least and greatest position, the levels, REGION and SPLIT."""

    schema: Schema
    network: Network
    domain: Domain
    question: Question
    axes: tuple[Axis, ...]
    roots: Integers
    root_masses: Floats

    @property
    def compiled(self) -> bool:
        return is_cached(refine_boxes)

    def compile(self) -> None:
        self._bound(self.roots[:0], np.zeros((0, 4), np.int64))

    def start(self) -> Bounded:
        labels = np.full((len(self.roots), 4), -1)
        labels[:, REGION] = np.arange(len(self.roots))
        return self._bound(self.roots, labels)

    def refine(self, states: States) -> Bounded:
        count = len(self.axes)
        boxes, labels = np.zeros((len(states), 3, count), np.int64), np.zeros((len(states), 4), np.int64)
        boxes[:, :2] = states[:, : 2 * count].reshape(-1, 2, count)
        boxes[:, 2, self.domain.protected] = states[:, 2 * count : -2]
        labels[:, [REGION, SPLIT]] = states[:, -2:]
        return self._bound(boxes, labels)

    def boxes(self, states: States) -> Boxes:
        count = len(self.axes)
        boxes = Boxes.domain(self.schema)[np.zeros(len(states), np.intp)]
        for index, axis in enumerate(self.axes):
            if index in self.domain.protected:
                continue
            low, high = states[:, index].astype(np.int64), states[:, count + index].astype(np.int64)
            boxes.low[:, index], boxes.high[:, index], boxes.missing[:, index] = axis.codes(low, high)
            if index in boxes.members:
                members = boxes.members[index]
                members[:] = axis.members(low, high)
                boxes.low[:, index] = np.where(members.any(axis=1), members.argmax(axis=1), members.shape[1])
                boxes.high[:, index] = members.shape[1] - 1 - members[:, ::-1].argmax(axis=1)
        return boxes

    def _bound(self, parents: Integers, parent_labels: Integers) -> Bounded:
        room, count = 2 * len(parents), len(self.axes)
        boxes, labels = np.empty((room, 3, count), np.int64), np.empty((room, 4), np.int64)
        masses = np.empty((room, 2))
        made = refine_boxes(
            self.network, self.domain, self.question, self._room(), parents, parent_labels, boxes, labels, masses
        )
        largest = max(self.domain.pieces[:, LAST].max(), len(self.roots), count)
        dtype = np.min_scalar_type(largest)
        boxes, labels = boxes[:made], labels[:made]
        parts = boxes[:, 0], boxes[:, 1], boxes[:, 2, self.domain.protected], labels[:, [REGION, SPLIT]]
        states = np.concatenate(parts, axis=1, dtype=dtype, casting="unsafe")
        return Bounded(states, labels[:, ORIGIN], masses[:made, 0], masses[:made, 1], labels[:, STATUS].astype(np.int8))

    def _room(self) -> Room:
        count, layers = self.network.units.shape[1], len(self.network.layers)
        features, knots = len(self.axes), int(self.domain.features[:, MOST_KNOTS].max())
        bent = [len(axis.lines.base) > 1 for axis in self.axes]
        axes, inputs = padded(features), padded(features + 1 + int(self.domain.features[bent, MOST_KNOTS].sum()))
        rows, slots = inputs + count, FIRST_OUTCOME_SLOT + 2 * self.question.outcomes + count
        if max(slots * knots * axes, rows * count) > MAX_ROOM_NUMBERS:
            raise UnsupportedError("the features have too many values for a network of this size")
        values = axes * knots + 2 * MOST_BINS

        def integers(*shape: int) -> Integers:
            return np.zeros(shape, np.int64)

        results = aligned(4, WIDTH)
        results[3, WIDTH // 2 :] = 1
        return Room(
            Grid(integers(4, axes), aligned(6, knots, axes), aligned(2, axes)),
            Units(aligned(FACTS, count), integers(3, count), integers(2, layers + 1), aligned(count, 2, inputs)),
            Symbols(
                aligned(rows, count), integers(count), integers(layers + 1),
                aligned(count + MOST_BRANCHINGS, 7, WIDTH), aligned(rows, WIDTH), aligned(count, WIDTH),
            ),
            Tables(aligned(slots, knots, axes), aligned(slots, 4), aligned(2, axes)),
            Tree(
                aligned(rows), aligned(NODES, rows), integers(NODES, 3), aligned(NODES, 2), results,
                aligned(count, axes), aligned(axes),
            ),
            Steps(aligned(values), aligned(values), integers(axes + 1), aligned(ROOM_ROWS, room_needed.py_func(values, MOST_BINS))),
            integers(2, features),
            aligned(count),
            aligned(2, count),
        )
