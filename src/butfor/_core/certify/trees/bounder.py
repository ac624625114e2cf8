"""Bounds boxes for a tree ensemble, with the encodings before it and the steps after it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from butfor._core.certify.bounder import Bounded, States, Status
from butfor._core.certify.kernels import is_cached, kernel
from butfor._core.certify.regions import Regions
from butfor._core.certify.trees.branches import BRANCH, list_cells, unfold
from butfor._core.certify.trees.cells import WORDS, Axes, Cells, Sets, lay_out, pack, to_boxes
from butfor._core.certify.trees.forest import Forest, Lowering, Records, greatest_below
from butfor._core.certify.trees.head import Head, read_head
from butfor._core.certify.trees.inner import allocating, inner
from butfor._core.certify.trees.shares import (
    class_shares,
    least,
    score_ranges,
    spreads_for_gap,
    tolerance_shares,
)
from butfor._core.certify.trees.splitting import NO_TEST, choose_test, cut
from butfor._core.certify.trees.tables import add_steps, collect, plan, set_origins
from butfor._core.errors import UnsupportedError
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.encoding import encodings
from butfor._core.graph.model import GraphModel
from butfor._core.graph.trees import LEAF, TreeEnsemble
from butfor._core.space.boxes import Boxes
from butfor._core.space.measure import Measure
from butfor._core.space.schema import Floats, Mask, Schema
from butfor._core.space.variants import Variants

MAX_TABLE_NUMBERS = 2**25  # scores times variants times cells

# What is found out about each box. The last three are set under a tolerance only.
FINDING = np.dtype([(name, float) for name in ("mass", "fair", "unfair", "low", "high", "spread")])


class Scores(NamedTuple):
    """The head's scores, counted in whole `unit`s."""

    floors: Floats  # (scores, nodes, 2): the least leaf under a node, and minus the greatest
    used: Mask  # (trees, scores): whether the tree adds to the score
    offsets: Floats  # (scores,)
    error: float
    unit: float
    gap: float  # the tolerance; negative for classes
    curve: int
    curve_error: float


@dataclass(frozen=True, eq=False)
class TreeBounder:
    """A state is a set for each axis, flattened, and then the test to cut that box by."""

    schema: Schema
    cells: list[Cells]
    axes: Axes
    forest: Forest
    scores: Scores
    regions: Sets  # (regions, axes, places)

    @property
    def compiled(self) -> bool:
        return is_cached(_examine)

    def compile(self) -> None:
        self.examine(self.regions[:0])
        self.halves(np.empty((0, self.regions[0].size + 1), np.int64))

    def start(self) -> Bounded:
        return _bounded(*self.examine(self.regions), np.arange(len(self.regions)))

    def refine(self, states: States) -> Bounded:
        return _bounded(*self.examine(self.halves(states)), np.arange(len(states)).repeat(2))

    def boxes(self, states: States) -> Boxes:
        return to_boxes(self.schema, self.cells, self._sets(states))

    def halves(self, states: States) -> Sets:
        """Return the two parts of each box, one after the other."""
        parts = self._sets(states).repeat(2, axis=0)
        tests = states[:, -1].copy()
        axes = np.searchsorted(self.forest.first_tests, tests, side="right") - 1
        _cut_all(parts, axes, self.forest.tests[tests], self.axes.unbroken)
        return parts

    def examine(self, boxes: Sets) -> tuple[States, Records]:
        """Return the state of each box, and a FINDING."""
        findings, tests = np.zeros(len(boxes), FINDING), np.empty(len(boxes), np.int64)
        branches = np.empty(self.regions.shape[1] + self.forest.capacity, BRANCH)
        _examine(boxes, self.forest, self.axes, self.scores, branches, findings, tests)
        return np.column_stack([boxes.reshape(len(boxes), self.regions[0].size), tests]), findings

    def _sets(self, states: States) -> Sets:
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
        mixing = next(each for place, each in enumerate(graph.nodes) if place not in prefix)
        raise UnsupportedError(f"{mixing.source!r} mixes columns before the trees")
    head = read_head(graph, position, model.rule)
    lowering = Lowering(trees, prefix[node.inputs[0]], variants, regions.boxes)
    forest, kinds = lowering.forest(), int(lowering.kinds.max()) + 1
    axes = lay_out(lowering.cells, measure.marginals, kinds)
    gap = model.rule.gap if isinstance(model.rule, Tolerance) else -1.0
    scores = _in_units(trees, head, forest, gap)
    if len(scores.offsets) * kinds * len(axes.weights) > MAX_TABLE_NUMBERS:
        raise UnsupportedError(f"the trees tell apart too many values for {kinds:,} variants")
    compared = np.zeros((kinds, len(regions)), bool)
    np.logical_or.at(compared, lowering.kinds, regions.variants.T)
    sets = [own.sets_of(regions.boxes, j, lowering.words) for j, own in enumerate(lowering.cells)]
    sets.append(np.pad(pack(compared.T, lowering.words), ((0, 0), (WORDS, 0))))
    return TreeBounder(model.schema, lowering.cells, axes, forest, scores, np.stack(sets, axis=1))


def _in_units(trees: TreeEnsemble, head: Head, forest: Forest, gap: float) -> Scores:
    values = np.zeros((len(head.offsets), len(forest.nodes)))
    outputs = trees.outputs.repeat(np.diff(trees.roots))
    for column, leaves in enumerate(trees.value.T):
        values[:, : len(leaves)] += head.weights[outputs + column].T * leaves
    largest = np.maximum.reduceat(np.abs(values), forest.roots, axis=1)
    # No step is over 4 times its tree's largest leaf. It is added once for each test on its way,
    # and at most 8 sums of steps are ever joined. So all stays under 2**53 units.
    additions = forest.capacity * (int(trees.depths.max()) + 2) * 3
    reach = 32 * (additions * largest.max(axis=0).sum() + np.abs(head.offsets).max() + head.error)
    if not reach < 1e300:
        raise UnsupportedError("the trees' leaves are too large")
    unit = 2.0 ** math.ceil(math.log2(max(reach, 1e-250)) - 53)
    # Each leaf and offset moves by at most half a unit, in each of the two scores compared.
    error = math.ceil(head.error / unit) + len(forest.roots) + 2.0
    values, offsets, used = np.rint(values / unit), np.rint(head.offsets / unit), largest.T > 0
    if gap >= 0:
        # The score twice: for the differences between variants, and for its place on the curve.
        values, offsets = values.repeat(2, axis=0), np.array([0.0, offsets[0]])
        used = used & [True, bool(head.curve)]
    leaves = forest.nodes["test"][:, None] == LEAF
    floors = np.zeros((*values.shape, 2))
    for score in np.flatnonzero(used.any(axis=0)):
        negated = np.where(leaves, values[score, :, None] * [-1, 1], -np.inf)
        floors[score] = -greatest_below(forest.nodes, forest.roots, negated)
    used = np.ascontiguousarray(used)
    return Scores(floors, used, offsets, error, unit, float(gap), int(head.curve), head.curve_error)


def _bounded(states: States, findings: Records, parents: Sets) -> Bounded:
    mass, fair, unfair = findings["mass"], findings["fair"], findings["unfair"]
    status = np.select(
        [fair == 1, unfair == 1, states[:, -1] == NO_TEST],
        [Status.FAIR, Status.UNFAIR, Status.STUCK],
        Status.OPEN,
    )
    return Bounded(states, parents, mass * unfair, mass * (1 - fair), status.astype(np.int8))


@kernel
def _cut_all(parts: Sets, axes: Sets, tests: Sets, unbroken: Mask) -> None:
    for box, axis in enumerate(axes):
        cut(parts[2 * box, axis], parts[2 * box + 1, axis], tests[box], unbroken[axis])


@kernel
def _examine(
    boxes: Sets, forest: Forest, axes: Axes, scores: Scores, branches: Records, findings: Records,
    tests: Sets,
) -> None:  # fmt: skip
    """Fill in a finding, and the test to cut by, for boxes of shape (boxes, axes, places)."""
    root, size, count = boxes.shape[1], len(axes.weights), len(scores.offsets)
    offsets, loose = axes.offsets, axes.loose
    slots, starts = np.empty(size, np.int64), np.empty(root + 1, np.int64)
    shares, chances = np.empty(size), np.empty(size)
    sets = np.empty((len(branches), boxes.shape[2]), np.int64)
    tables = np.zeros((count, 2, offsets[root] - offsets[root - 1], size))
    blame, passing = np.zeros(len(forest.tests)), np.empty(len(forest.tests))
    blamed = np.empty(len(forest.tests), np.int64)
    for number in range(len(boxes)):
        box, finding = boxes[number], findings[number]
        finding.mass = list_cells(box, axes, slots, starts, shares, chances)
        exposed, loss = _tabulate(box, forest, axes, scores, chances, sets, branches, tables, blame)
        floors = np.empty((count, 2, starts[root] - starts[root - 1], starts[root - 1] + 1))
        for score in range(count):
            for side in range(2):
                own = tables[score, side]
                own[0, offsets[root - 1]] += (1 - 2 * side) * scores.offsets[score]
                collect(own, box, slots, starts, offsets, loose, floors[score, side])
        tests[number] = choose_test(box, forest, axes, chances, blame, blamed, passing)
        # Whoever comes to no test of the variant reaches the same leaves as every variant.
        finding.fair = 1.0
        if exposed > 0 and floors.shape[2] > 1:
            _judge(floors, shares, starts[:root], scores, loss, finding)
            finding.fair = max(finding.fair, 1 - exposed - 1e-12)


@inner
def _tabulate(
    box: Sets, forest: Forest, axes: Axes, scores: Scores, chances: Floats, sets: Sets,
    branches: Records, tables: Floats, blame: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Add every tree to `tables`. Return the share exposed to the variant, and the mean loss."""
    root, nodes, offsets, loose = len(box), forest.nodes, axes.offsets, axes.loose
    for axis in range(root):
        branches[axis].chance = 1.0
        for place in range(box.shape[1]):
            sets[axis, place] = box[axis, place]
    exposed = loss = 0.0
    for tree, node in enumerate(forest.roots):
        end, share = unfold(node, nodes, forest.tests, offsets, loose, chances, sets, branches)
        exposed += share
        for score in range(len(scores.offsets)):
            relative = scores.gap >= 0 and score == 0
            if not scores.used[tree, score] or (relative and share == 0):
                continue
            if relative:
                set_origins(scores.floors[score], branches, root, end)
            for side in range(2):
                loss += plan(scores.floors[score], side, relative, nodes, branches, root, end)
                add_steps(tables[score, side], blame, nodes, offsets, loose, sets, branches, end)
    return exposed, loss


@allocating
def _judge(
    floors: Floats, shares: Floats, starts: Sets, scores: Scores, loss: float, finding: Records
) -> None:
    error, unit = scores.error, scores.unit
    if scores.gap < 0:
        finding.fair, finding.unfair = class_shares(floors, shares, starts, error, loss)
        return
    closeness, low, high = score_ranges(floors, shares, starts, error)
    finding.low, finding.high = low * unit, high * unit
    finding.spread = -least(closeness, starts) * unit
    safe, sure = spreads_for_gap(
        scores.curve, scores.curve_error, finding.low, finding.high, scores.gap
    )
    finding.fair, finding.unfair = tolerance_shares(
        floors, closeness, shares, starts, error, loss, safe / unit, sure / unit
    )
