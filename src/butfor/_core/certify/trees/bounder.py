"""Bounds boxes for a tree ensemble, with the encodings before it and the steps after it."""

from dataclasses import dataclass

import numpy as np

from butfor._core.certify.bounder import Bounded, States
from butfor._core.certify.regions import Regions
from butfor._core.certify.trees.cells import WORDS, Axes, Sets, TreeCells, lay_out, pack, to_boxes
from butfor._core.certify.trees.examining import examine_boxes
from butfor._core.certify.trees.forest import Forest, Lowering
from butfor._core.certify.trees.head import Scores, in_units, read_head
from butfor._core.certify.trees.job import NO_TEST, TreeJob, make_job
from butfor._core.certify.trees.splitting import cut_sets
from butfor._core.errors import UnsupportedError
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.encoding import encodings
from butfor._core.graph.model import GraphModel
from butfor._core.graph.trees import TreeEnsemble
from butfor._core.runtime.kernels.views import packed
from butfor._core.space.boxes import Boxes
from butfor._core.space.measure import Measure
from butfor._core.space.schema import Floats, Indices, Schema
from butfor._core.space.variants import Variants

MAX_TABLE_NUMBERS = 2**25  # scores times variants times cells
_EXAMINED_AT_ONCE = 4
_UNEXAMINED = NO_TEST - 1


@dataclass(frozen=True, eq=False)
class TreeBounder:
    """A state is a set for each axis, flattened, and then the test to cut that box by."""

    schema: Schema
    cells: list[TreeCells]
    axes: Axes
    forest: Forest
    scores: Scores
    regions: Sets  # (regions, axes, places)
    masses: Floats  # (regions,)

    def compile(self) -> None:
        self.examine(self.regions[:0])
        self.halves(self.states(self.regions[:0]))

    def start(self) -> Bounded:
        count = len(self.regions)
        if count <= _EXAMINED_AT_ONCE:
            return self._bounded(self.regions, np.arange(count))
        # For a large forest this could take a minute, so it waits for the driver and its budget.
        states, none = self.states(self.regions, _UNEXAMINED), np.zeros(count)
        return Bounded.of(states, np.arange(count), self.masses, none, none, none == 0)

    def refine(self, states: States) -> Bounded:
        whole = states[:, -1] == _UNEXAMINED
        boxes = np.concatenate([self.sets(states[whole]), self.halves(states[~whole])])
        parents = np.append(np.flatnonzero(whole), np.flatnonzero(~whole).repeat(2))
        return self._bounded(boxes, parents)

    def boxes(self, states: States) -> Boxes:
        return to_boxes(self.schema, self.cells, self.sets(states))

    def halves(self, states: States) -> Sets:
        """Return the two parts of each box, one after the other."""
        boxes, tests = self.sets(states), states[:, -1]
        axes = np.searchsorted(self.forest.first_tests, tests, side="right") - 1
        parts, firsts = boxes.repeat(2, axis=0), 2 * np.arange(len(boxes))
        halves = parts[firsts, axes], parts[firsts, axes]
        cut_sets(*halves, self.forest.tests[tests], self.axes.unbroken[axes])
        parts[firsts, axes], parts[firsts + 1, axes] = halves
        return parts

    def examine(self, boxes: Sets) -> tuple[States, TreeJob]:
        """Return the state of each box, and the job with its results."""
        job = make_job(self.forest, self.axes, self.scores, boxes)
        examine_boxes(packed(job))
        return self.states(boxes, job.test), job

    def _bounded(self, boxes: Sets, parents: Indices) -> Bounded:
        states, job = self.examine(boxes)
        return Bounded.of(states, parents, job.mass, job.fair, job.unfair, job.test != NO_TEST)

    def states(self, boxes: Sets, tests: Sets | int = NO_TEST) -> States:
        flat = boxes.reshape(len(boxes), self.regions[0].size)
        return np.column_stack([flat, np.broadcast_to(tests, len(boxes))])

    def sets(self, states: States) -> Sets:
        return states[:, :-1].reshape(len(states), *self.regions.shape[1:])


def tree_bounder(
    model: GraphModel, variants: Variants, regions: Regions, measure: Measure
) -> TreeBounder:
    """Prepare a model for bounding, or raise UnsupportedError."""
    graph, prefix = model.graph, encodings(model.graph)
    position, node = next(
        (place, node)
        for place, node in enumerate(graph.nodes)
        if isinstance(node.operation, TreeEnsemble)
    )
    trees = node.operation
    assert isinstance(trees, TreeEnsemble)
    if node.inputs[0] not in prefix:
        mixing = next(other for place, other in enumerate(graph.nodes) if place not in prefix)
        raise UnsupportedError(f"{mixing.source!r} mixes columns before the trees")
    head = read_head(graph, position, model.rule)
    lowering = Lowering(trees, prefix[node.inputs[0]], variants, regions.boxes)
    forest, kinds = lowering.forest(), int(lowering.kinds.max()) + 1
    axes = lay_out(lowering.cells, measure.marginals, kinds)
    gap = model.rule.gap if isinstance(model.rule, Tolerance) else -1.0
    scores = in_units(trees, head, forest, gap)
    if len(scores.offsets) * kinds * len(axes.weights) > MAX_TABLE_NUMBERS:
        raise UnsupportedError(f"the trees tell apart too many values for {kinds:,} variants")
    compared = np.zeros((kinds, len(regions)), bool)
    np.logical_or.at(compared, lowering.kinds, regions.variants.T)
    sets = [own.sets_of(regions.boxes, j, lowering.words) for j, own in enumerate(lowering.cells)]
    sets.append(np.pad(pack(compared.T, lowering.words), ((0, 0), (WORDS, 0))))
    roots, masses = np.stack(sets, axis=1), measure.mass(regions.boxes)
    return TreeBounder(model.schema, lowering.cells, axes, forest, scores, roots, masses)
