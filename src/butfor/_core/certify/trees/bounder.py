"""Bounds boxes for a tree ensemble, with the encodings before it and the steps after it."""

import math
from dataclasses import dataclass

import numpy as np

from butfor._core.certify.bounder import Bounded, States
from butfor._core.certify.regions import Regions
from butfor._core.certify.trees.cells import START, STOP, Sets, to_boxes
from butfor._core.certify.trees.examining import examine_boxes
from butfor._core.certify.trees.job import CUTS, NO_CUT, SIXTEENTHS, make_job
from butfor._core.certify.trees.lowering import LoweredTrees, lower_trees
from butfor._core.certify.trees.splitting import cut_sets
from butfor._core.errors import UnsupportedError
from butfor._core.graph.model import GraphModel
from butfor._core.runtime.kernels.views import packed
from butfor._core.space.boxes import Boxes
from butfor._core.space.measure import Measure
from butfor._core.space.schema import Floats, Indices
from butfor._core.space.variants import Variants

MAX_TABLE_NUMBERS = 2**23  # scores times variants times cells; each takes 128 bytes
_EXAMINED_AT_ONCE = 4
_UNEXAMINED = NO_CUT - 1
_LARGEST_PART = 0.3  # of a box; a larger one takes the next cut too


@dataclass(frozen=True, eq=False)
class TreeBounder:
    """A state has a set for each axis, and the cuts to make in that box, less the idle bytes."""

    lowered: LoweredTrees
    masses: Floats  # (regions,)
    kept: Indices  # the bytes of those numbers that can be other than zero

    def compile(self) -> None:
        self.refine(self._states(self.lowered.regions[:0], NO_CUT))

    def start(self) -> Bounded:
        regions = self.lowered.regions
        if len(regions) <= _EXAMINED_AT_ONCE:
            return self._bounded(regions, np.arange(len(regions)))
        # For a large forest this could take a minute, so it waits for the driver and its budget.
        states, none = self._states(regions, _UNEXAMINED), np.zeros(len(regions))
        return Bounded.of(states, np.arange(len(regions)), self.masses, none, none, none == 0)

    def refine(self, states: States) -> Bounded:
        """Make several cuts at once. That skips the boxes between, and the parts are alike."""
        (parts, cuts), forest = self._read(states), self.lowered.forest
        parents, shares = np.arange(len(states)), np.ones(len(states))
        for own in cuts.T:
            chosen = (own[parents] >= 0) & (shares > _LARGEST_PART)
            firsts = np.flatnonzero(chosen) + np.arange(np.count_nonzero(chosen))
            kept = np.arange(len(parts)).repeat(1 + chosen)
            parts, parents, shares = parts[kept], parents[kept], shares[kept]
            tests, passing = np.divmod(own[parents[firsts]], SIXTEENTHS)
            axes = np.searchsorted(forest.first_tests, tests, side="right") - 1
            halves = parts[firsts, axes], parts[firsts, axes]
            cut_sets(*halves, forest.tests[tests], self.lowered.axes.unbroken[axes])
            parts[firsts, axes], parts[firsts + 1, axes] = halves
            shares[firsts] *= (passing + 0.5) / SIXTEENTHS
            shares[firsts + 1] -= shares[firsts]
        return self._bounded(parts, parents)

    def boxes(self, states: States) -> Boxes:
        return to_boxes(self.lowered.schema, self.lowered.cells, self._read(states)[0])

    def _bounded(self, boxes: Sets, parents: Indices) -> Bounded:
        lowered, order = self.lowered, np.lexsort(boxes[:, -1].T)  # by their variants
        boxes, parents = boxes[order], parents[order]
        job = make_job(lowered.forest, lowered.axes, lowered.scores, boxes)
        examine_boxes(packed(job))
        states, divisible = self._states(boxes, job.cuts), job.cuts[:, 0] != NO_CUT
        return Bounded.of(states, parents, job.mass, job.fair, job.unfair, divisible)

    def _states(self, boxes: Sets, cuts: Sets | int) -> States:
        numbers = np.empty((len(boxes), self.lowered.regions[0].size + CUTS), np.int64)
        numbers[:, :-CUTS] = boxes.reshape(numbers[:, :-CUTS].shape)
        numbers[:, -CUTS:] = cuts - _UNEXAMINED
        return numbers.view(np.uint8).take(self.kept, axis=1)

    def _read(self, states: States) -> tuple[Sets, Sets]:
        shape = self.lowered.regions.shape[1:]
        numbers = np.zeros((len(states), math.prod(shape) + CUTS), np.int64)
        numbers.view(np.uint8)[:, self.kept] = states
        return numbers[:, :-CUTS].reshape(len(states), *shape), numbers[:, -CUTS:] + _UNEXAMINED


def tree_bounder(
    model: GraphModel, variants: Variants, regions: Regions, measure: Measure
) -> TreeBounder:
    """Prepare a model for bounding, or raise UnsupportedError."""
    lowered = lower_trees(model, variants, regions, measure)
    forest, axes, scores = lowered.forest, lowered.axes, lowered.scores
    kinds = len(axes.weights) - 1 - axes.loose[-1]
    if scores.matter.sum() * kinds * len(axes.weights) > MAX_TABLE_NUMBERS:
        raise UnsupportedError(f"the trees tell apart too many values for {kinds:,} variants")
    bits = np.bitwise_or.reduce(lowered.regions)
    bits[:, START] = bits[:, STOP] = 2 ** np.frexp(axes.loose - axes.offsets[:-1])[1] - 1
    bits = np.append(
        bits, [2 ** (len(forest.tests) * SIXTEENTHS - _UNEXAMINED).bit_length() - 1] * CUTS
    )
    kept = np.flatnonzero(bits.view(np.uint8))
    return TreeBounder(lowered, measure.mass(regions.boxes), kept)
