"""Bounds the joined scores of several models by interval arithmetic, one variant at a time.

It is much looser than the bounders of trees and of networks, and serves where neither applies.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from butfor._core.certify.bounder import Bounded, States
from butfor._core.certify.listing import CellBounder, lay_out_cells
from butfor._core.certify.regions import Regions
from butfor._core.graph.columnwise import Lookup
from butfor._core.graph.decision import Argmax, Rule, where_decided
from butfor._core.graph.encoding import encodings, stretches
from butfor._core.graph.graph import Graph, Tensor
from butfor._core.graph.model import GraphModel
from butfor._core.graph.ranges import Intervals, bound_scores
from butfor._core.graph.trees import LEAF, TreeEnsemble
from butfor._core.space.boxes import Boxes
from butfor._core.space.measure import Measure
from butfor._core.space.schema import Floats, Indices, Mask
from butfor._core.space.variants import Variants

_SMOOTH_CELLS = 4096  # of a feature that more than trees read
_PEOPLE = 8  # in a box, on whom each feature's effect is tried
_BOXES_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class EnclosingBounder(CellBounder):
    rule: Rule

    def refine(self, states: States) -> Bounded:
        halves = np.array([half for state in states for half in self._halves(state)], np.int32)
        boxes, verdicts = self.boxes(halves), np.zeros((2, len(halves)))
        for start in range(0, len(halves), _BOXES_AT_ONCE):
            part = slice(start, start + _BOXES_AT_ONCE)
            verdicts[:, part] = self._judge(boxes[part], self.regions.variants[halves[part, -1]])
        # A box that could not be cut came back twice.
        kept = np.ones(len(halves), bool)
        kept[1::2] = (halves[::2] != halves[1::2]).any(axis=1)
        parents, mass = np.arange(len(states)).repeat(2), self.measure.mass(boxes)
        fair, unfair = verdicts
        cut = self._sizes(halves).max(axis=1) > 1
        return Bounded.of(
            halves[kept], parents[kept], mass[kept], fair[kept], unfair[kept], cut[kept]
        )

    def _sizes(self, states: States) -> Indices:
        count = len(self.starts)
        sizes: Indices = states[..., count:-1] - states[..., :count]
        sizes[..., list(self.variants.protected)] = 1
        return sizes

    def _halves(self, state: States) -> tuple[States, States]:
        """Halve the feature whose values move the scores of a few people in the box the most."""
        count, sizes = len(self.starts), self._sizes(state)
        if not len(free := np.flatnonzero(sizes > 1)):
            return state, state
        shares = np.random.default_rng(0).random((_PEOPLE, count))
        cells = np.tile(state[:count] + (shares * sizes).astype(np.intp), (len(free), 2, 1, 1))
        for place, index in enumerate(free):
            cells[place, 0, :2, index] = state[index]
            cells[place, 1, :, index] = state[count + index] - 1
        flat = cells.reshape(-1, count).T
        rows = np.column_stack([own[at] for own, at in zip(self.starts, flat, strict=True)])
        scores = self.graph.evaluate(rows)[:, -1].reshape(len(free), 2, _PEOPLE)
        effects = np.nan_to_num(np.abs(scores[:, 0] - scores[:, 1])).mean(axis=1)
        index = free[np.lexsort([sizes[free], effects])[-1]]
        lower, upper = state.copy(), state.copy()
        lower[count + index] = upper[index] = state[index] + sizes[index] // 2
        return lower, upper

    def _judge(self, boxes: Boxes, compared: Mask) -> tuple[Mask, Mask]:
        """Tell which boxes are surely fair, and surely unfair."""
        scores = bound_scores(self.graph, self._variants_of(boxes))
        low, high = (
            np.where(scores.gap, np.nan, end).astype(np.float64).reshape(*compared.shape, -1)
            for end in (scores.low, scores.high)
        )
        low, high = self._outcomes(low, high)

        def span(tops: Floats, bottoms: Floats) -> Tensor:
            top = np.where(compared, tops, -np.inf).max(axis=1)
            return np.asarray(top - np.where(compared, bottoms, np.inf).min(axis=1))

        with np.errstate(invalid="ignore"):
            fair = (span(high, low) <= self.rule.gap) | (compared.sum(axis=1) < 2)
            return fair, ~fair & (span(low, high) > self.rule.gap)

    def _outcomes(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Return the least and the greatest outcome, from scores (boxes, variants, width)."""
        unknown = np.isnan(low + high).any(axis=2)
        if isinstance(self.rule, Argmax):
            # A class loses to a score that is surely greater, and to an earlier one in a tie.
            mine, theirs = high[..., :, None], low[..., None, :]
            earlier = np.tri(low.shape[2], k=-1, dtype=bool)
            may = ~((theirs > mine) | (earlier & (theirs >= mine))).any(axis=3)
            ends = may.argmax(axis=2), low.shape[2] - 1 - may[..., ::-1].argmax(axis=2)
        else:
            flat = (end.reshape(-1, low.shape[2]) for end in (low, high))
            least, most = (self.rule.decide(end).reshape(unknown.shape) for end in flat)
            ends = least, most
        return np.where(unknown, -np.inf, ends[0]), np.where(unknown, np.inf, ends[1])

    def _variants_of(self, boxes: Boxes) -> Intervals:
        variants, present = self.variants, boxes.low <= boxes.high
        low, high, gap = (
            own[:, None].repeat(len(variants), axis=1)
            for own in (*np.where(present, [boxes.low, boxes.high], np.nan), boxes.missing)
        )
        low[..., variants.protected] = high[..., variants.protected] = variants.combinations
        gap[..., variants.protected] = np.isnan(variants.combinations)
        for index, table in variants.links.items():
            moved = np.where(boxes.members[index][:, None], table, np.nan)
            low[..., index], high[..., index] = np.fmin.reduce(moved, 2), np.fmax.reduce(moved, 2)
        shape = -1, len(self.starts)
        return Intervals(low.reshape(shape), high.reshape(shape), gap.reshape(shape))


def enclosing_bounder(
    model: GraphModel, variants: Variants, regions: Regions, measure: Measure
) -> EnclosingBounder:
    """Prepare a model for bounding, or raise UnsupportedError."""
    graph, rule = where_decided(model.graph, model.rule)
    starts, weights = lay_out_cells(_cuts(model, graph), variants, regions, measure)
    bounder = EnclosingBounder(graph, variants, regions, measure, starts, weights, rule)
    bounder.refine(bounder.start().states[:1])  # which names a step that has no rule
    return bounder


def _cuts(model: GraphModel, graph: Graph) -> dict[int, list[Floats]]:
    """Return where each feature is worth cutting. Any choice is sound."""
    prefix, cuts = encodings(graph), defaultdict(list)
    for position, node in enumerate(graph.nodes):
        read = [] if position in prefix else [prefix.get(given, ()) for given in node.inputs]
        for place, column in (pair for columns in read for pair in enumerate(columns)):
            feature, trees = model.schema.features[column.feature], node.operation
            if isinstance(trees, TreeEnsemble):
                own = np.flatnonzero((trees.left != LEAF) & (trees.feature == place))
                if len(own):
                    cuts[column.feature].append(stretches(feature, {column: trees.edges(own)}))
            elif feature.values or Lookup in map(type, column.steps):
                cuts[column.feature].append(stretches(feature, {column: np.empty(0)}))
            else:
                even = np.linspace(feature.low, feature.high, _SMOOTH_CELLS)
                cuts[column.feature].append(np.floor(even) if feature.discrete else even)
    return cuts
