"""The largest change in a box, for a tree ensemble."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from butfor._core.certify.bounder import States
from butfor._core.certify.change.diagram import (
    DIFFERENCE,
    FIRST,
    FIRST_NODE,
    SECOND,
    SUM,
    Diagram,
    merge_copies,
)
from butfor._core.certify.change.relaxation import Relaxation, Tests, make_relaxation, tighten
from butfor._core.certify.curves import Curve
from butfor._core.certify.regions import Regions
from butfor._core.certify.trees.cells import WORD_BITS, WORDS, Sets, to_boxes, unpack
from butfor._core.certify.trees.forest import empty_forest
from butfor._core.certify.trees.lowering import LoweredTrees, lower_trees
from butfor._core.certify.trees.splitting import cut_sets
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.model import GraphModel
from butfor._core.runtime.kernels.views import packed
from butfor._core.space.boxes import Boxes
from butfor._core.space.measure import Measure
from butfor._core.space.schema import Floats, Indices, Mask
from butfor._core.space.variants import Variants

_FIRST_STEPS, _STEPS = 50, 20  # from no prices, and from those of the box's parent
_MOST_WORK = 10**7  # steps times nodes, so that a box of a large forest does not outlast a budget
_MOST_KEPT = 2**16  # nodes of a box's own diagram; with more, its parts start from the shared one
_OF_EXCESS = 0.3


@dataclass(frozen=True, eq=False)
class _Box:
    sets: Sets  # (axes, places), with an axis for each of the two variants
    diagrams: tuple[Diagram, ...] = ()  # its own or its parent's, as far as they were needed
    test: int = SUM
    person: Indices | None = None  # the cells of the largest difference found in it
    rise: float = 0.0  # the most that this difference can change the score

    @property
    def nbytes(self) -> int:
        kept = (own.nodes for own in self.diagrams if len(own.nodes) <= _MOST_KEPT)
        return 1000 + self.sets.nbytes + sum(nodes.nbytes for nodes in kept)


class _Tightened(NamedTuple):
    diagram: Diagram
    upper: float  # on the score as the model computes it
    reached: float
    test: int


@dataclass(frozen=True, eq=False)
class TreeChangeBounder:
    """A state is an object, since each box keeps its own diagrams with their prices."""

    lowered: LoweredTrees
    tests: Tests
    diagrams: list[Diagram]
    roots: States

    def examine(self, states: States, least: float) -> tuple[States, Floats, Mask]:
        job = make_relaxation(self.tests, len(self.diagrams[0].nodes))
        handle = packed(job)
        boxes, upper = zip(*(self._examine(job, handle, box, least) for box in states), strict=True)
        return np.array(boxes), np.array(upper), np.array([box.test != SUM for box in boxes])

    def halves(self, states: States) -> States:
        tests, rows = np.array([box.test for box in states]), np.arange(len(states))
        axes = np.searchsorted(self.tests.firsts, tests, side="right") - 1
        parts = np.array([(box.sets, box.sets) for box in states])
        halves = parts[rows, 0, axes], parts[rows, 1, axes]
        unbroken = np.append(self.lowered.axes.unbroken, False)
        cut_sets(*halves, self.tests.sets[tests], unbroken[axes])
        parts[rows, 0, axes], parts[rows, 1, axes] = halves
        pairs = zip(states, parts, strict=True)
        return np.array([_Box(sets, box.diagrams) for box, own in pairs for sets in own])

    def likeliest(self, states: States, upper: Floats, least: float, count: int) -> Boxes | None:
        boxes = sorted((box for box in states if box.rise > least), key=lambda box: -box.rise)
        if not (boxes := boxes[: 1 + count // 2]):
            return None
        cells = np.array([box.person for box in boxes])
        loose, ordered = cells - self.tests.ordered, cells < self.tests.ordered
        sets = np.zeros((len(boxes), *boxes[0].sets.shape), np.int64)
        sets[..., :WORDS] = (cells[..., None] + [0, 1]) * ordered[..., None]
        here = (loose // WORD_BITS)[..., None] == np.arange(sets.shape[2] - WORDS)
        sets[..., WORDS:] = here * (1 << loose % WORD_BITS)[..., None]
        # That person may be far out on the curve, or nobody. So others are tried too.
        sets = np.concatenate([sets, [box.sets for box in boxes]])
        return to_boxes(self.lowered.schema, self.lowered.cells, sets)

    def _examine(
        self, job: Relaxation, handle: Relaxation, box: _Box, least: float
    ) -> tuple[_Box, float]:
        """Bound the difference. Once that leaves little to gain, bound the scores too."""
        scores = self.lowered.scores
        curve, error = Curve(scores.curve), scores.error * scores.unit

        def tightened(part: int, enough: float) -> _Tightened:
            given = box.diagrams[part] if part < len(box.diagrams) else self.diagrams[part]
            steps = _STEPS if box.diagrams else _FIRST_STEPS
            steps = max(min(steps, _MOST_WORK // len(given.nodes)), 3)
            end, root, gain, upper, reached, test = tighten(
                handle, *given, enough / scores.unit, steps
            )
            own = Diagram(job.nodes[:end].copy(), root, gain) if end <= _MOST_KEPT else given
            return _Tightened(own, upper * scores.unit, reached * scores.unit, test)

        def rise(low: float, high: float, change: float) -> float:
            # Whichever score is ahead, the curve's own rounding may put the first above.
            change = max(change, math.ulp(0.0))
            if not curve:
                return change * (1 + 1e-12)
            ends = np.array(low), np.array(high)
            return float(curve.largest_rise(*ends, np.array(change), scores.curve_error))

        job.box[:] = box.sets
        enough = curve.least_distance(least) + error / 16
        difference = tightened(DIFFERENCE, enough)
        person, change = job.person.copy(), difference.upper + 2 * error
        diagrams, test, low, high = [difference.diagram], difference.test, -math.inf, math.inf
        upper, reached = rise(low, high, change), rise(low, high, difference.reached)
        closed = difference.upper <= enough
        loose = test != SUM and upper - reached > _OF_EXCESS * (upper - least)
        if upper == math.inf or (curve and not closed and (len(box.diagrams) > 1 or not loose)):
            first, second = tightened(FIRST, -math.inf), tightened(SECOND, -math.inf)
            diagrams += first.diagram, second.diagram
            offset = scores.offsets[1] * scores.unit
            low, high = offset - second.upper - error, offset + first.upper + error
            upper, reached = rise(low, high, change), rise(low, high, difference.reached)
            # The end that is nearer the curve's steepest part is the one that can leave it.
            nearer = curve == Curve.EXPONENTIAL or low + high < 0
            tests = [first.test, second.test] if nearer else [second.test, first.test]
            tests.insert(0 if upper - reached > _OF_EXCESS * (upper - least) else 2, test)
            test = next((own for own in tests if own != SUM), SUM)
        return _Box(box.sets, tuple(diagrams), SUM if closed else test, person, reached), max(
            upper, 0.0
        )


def compile_kernels() -> None:
    """Load or build the kernels, so that later calls are quick."""
    none = np.zeros(0, np.int64)
    (diagram,) = merge_copies(empty_forest(), np.zeros(1), scores=False)
    tests = Tests(np.zeros((1, WORDS), np.int64), np.ones(1, np.int64), none, none)
    tighten(packed(make_relaxation(tests, FIRST_NODE)), *diagram, 0.0, 1)
    cut_sets(tests.sets[:0], tests.sets[:0], tests.sets[:0], np.zeros(0, bool))


def tree_change_bounder(
    model: GraphModel, variants: Variants, regions: Regions, measure: Measure
) -> TreeChangeBounder:
    """Prepare a model for bounding, or raise UnsupportedError."""
    lowered = lower_trees(replace(model, rule=Tolerance(0.0)), variants, regions, measure)
    forest, axes, scores = lowered.forest, lowered.axes, lowered.scores
    twins = forest.tests[forest.first_tests[-2] :]
    sets = np.concatenate([np.zeros((1, twins.shape[1]), np.int64), forest.tests, twins])
    twice = [*range(len(axes.loose)), -1]
    tests = Tests(
        sets,
        np.append(forest.first_tests + 1, len(sets)),
        (axes.loose - axes.offsets[:-1])[twice],
        np.diff(axes.offsets)[twice] - 1,
    )
    diagrams = merge_copies(forest, scores.floors[0, :, 0], scores=bool(scores.curve))
    # Nothing changes, not even by rounding, where the trees tell no two variants apart.
    kinds = unpack(lowered.regions[:, -1, WORDS:], tests.cells[-1]).sum(axis=1)
    regions = lowered.regions[(kinds > 1) & forest.nodes["asks"].any()]
    roots = [_Box(own) for own in regions[:, twice]]
    return TreeChangeBounder(lowered, tests, diagrams, np.array(roots, object))
