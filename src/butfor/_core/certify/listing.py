"""Bounds trees on crossed columns by listing *cells*, within which no tree tells people apart.

A large model of that kind is a sum of many small, unrelated terms. Their worst cases add up to
far more than the score, so bounds on a box decide less in the same time than listing does.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import reduce

import numpy as np

from butfor._core.certify.bounder import Bounded, States
from butfor._core.certify.regions import Regions
from butfor._core.certify.trees.head import TreeHead, read_head
from butfor._core.errors import UnsupportedError
from butfor._core.graph.columnwise import Lookup
from butfor._core.graph.crossing import Cross
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.encoding import encodings, stretches
from butfor._core.graph.graph import Graph
from butfor._core.graph.model import GraphModel
from butfor._core.graph.trees import LEAF, TreeEnsemble
from butfor._core.space.boxes import Boxes, after, last_codes
from butfor._core.space.measure import Measure
from butfor._core.space.schema import Floats, Mask, Rows
from butfor._core.space.variants import Variants

_ROWS_AT_ONCE = 2048  # cells times variants


@dataclass(frozen=True, eq=False)
class CellBounder:
    """A state is each feature's first cell, the cell after each one's last, and the region."""

    graph: Graph
    variants: Variants
    regions: Regions
    measure: Measure
    starts: tuple[Floats, ...]  # the first code of each cell, and last NaN, for a missing value
    weights: tuple[Floats, ...]  # of each cell

    def compile(self) -> None:
        self.graph.evaluate(np.array([[own[0] for own in self.starts]]))

    def start(self) -> Bounded:
        boxes, firsts, stops = self.regions.boxes, [], []
        for index, starts in enumerate(self.starts):
            low, high = boxes.low[:, index], boxes.high[:, index]
            firsts.append(np.searchsorted(starts, np.where(low <= high, low, np.nan)))
            stops.append(
                np.searchsorted(starts, np.where(boxes.missing[:, index], np.nan, high), "right")
            )
        regions, none = np.arange(len(boxes)), np.zeros(len(boxes))
        states = np.column_stack([*firsts, *stops, regions]).astype(np.int32)
        return Bounded.of(states, regions, self.measure.mass(boxes), none, none, none == 0)

    def boxes(self, states: States) -> Boxes:
        count, schema = len(self.starts), self.variants.schema
        boxes = Boxes.domain(schema)[np.zeros(len(states), np.intp)]
        for index, (feature, starts) in enumerate(zip(schema.features, self.starts, strict=True)):
            first, stop = states[:, index], states[:, count + index]
            lasts = last_codes(feature, starts[:-1])
            some = first < len(lasts)
            boxes.low[:, index] = np.where(some, starts[first], 1.0)
            boxes.high[:, index] = np.where(some, lasts.take(stop - 1, mode="clip"), 0.0)
            boxes.missing[:, index] = stop > len(lasts)
            if index in boxes.members:
                codes = np.arange(len(feature.values))
                low, high = boxes.low[:, [index]], boxes.high[:, [index]]
                boxes.members[index][:] = (low <= codes) & (codes <= high)
        return boxes


@dataclass(frozen=True, eq=False)
class ListingBounder(CellBounder):
    position: int  # of the trees
    head: TreeHead
    gap: float | None  # the tolerance, if there is one

    def refine(self, states: States) -> Bounded:
        """List a heavy part of each box. The rest of it waits, in halves, quarters and so on."""
        parts = [self._descend(state) for state in states]
        found = np.array([part for own in parts for part in own], np.int32)
        parents = np.arange(len(parts)).repeat([len(own) for own in parts])
        waiting, shares = np.diff(parents, prepend=-1) == 0, np.zeros((len(found), 2))
        shares[~waiting] = [self._shares(own[0]) for own in parts]
        mass = self.measure.mass(self.boxes(found))
        return Bounded.of(found, parents, mass, shares[:, 0], shares[:, 1], waiting)

    def _descend(self, state: States) -> list[States]:
        """Return a part that is small enough to list, and then the halves left on the way to it."""
        count, rest = len(self.starts), list[States]()
        while True:
            cells = state[count:-1] - state[:count]
            cells[list(self.variants.protected)] = 1
            if math.prod(cells.tolist()) <= max(1, _ROWS_AT_ONCE // len(self.variants)):
                return [state, *rest]
            index = int(cells.argmax())
            first, stop = state[[index, count + index]]
            middle, lower, upper = (first + stop) // 2, state.copy(), state.copy()
            lower[count + index] = upper[index] = middle
            heavier = (
                self.weights[index][first:middle].sum() >= self.weights[index][middle:stop].sum()
            )
            state, other = (lower, upper) if heavier else (upper, lower)
            rest.append(other)

    def _shares(self, state: States) -> tuple[float, float]:
        """Return the shares of a box that are surely fair, and surely unfair."""
        count, codes, weights = len(self.starts), [], []
        for index, (first, stop) in enumerate(zip(state[:count], state[count:-1], strict=True)):
            protected = index in self.variants.protected
            codes.append(self.starts[index][first : first + 1 if protected else stop])
            weights.append(np.ones(1) if protected else self.weights[index][first:stop])
        rows = np.zeros((1, 0))
        for own in codes:
            rows = np.column_stack([rows.repeat(len(own), axis=0), np.tile(own, len(rows))])
        chances = reduce(lambda a, b: np.outer(a, b).ravel(), weights)
        verdicts = self._judge(self.variants.expand(rows)[:, self.regions.variants[state[-1]]])
        fair, unfair = (
            1.0 if sure.all() else (chances @ sure) / (chances.sum() or 1) * (1 - 1e-12)
            for sure in verdicts
        )
        return float(fair), float(unfair)

    def _judge(self, variants: Rows) -> tuple[Mask, Mask]:
        """Tell who is surely fair, and surely unfair, of (people, variants, features)."""
        rows, head = variants.reshape(-1, variants.shape[2]), self.head
        if variants.shape[1] < 2:
            return np.ones(len(variants), bool), np.zeros(len(variants), bool)
        # Both this sum and the library's may be off by the head's error.
        if self.gap is not None:
            outcomes = self.graph.evaluate(rows)[:, -1].reshape(len(variants), -1)
            size = np.abs(outcomes).max(axis=1).clip(1)
            error = 4 * (math.expm1(head.error) + head.curve_error) * size
            excess = np.ptp(outcomes, axis=1) - self.gap
            return excess < -error, excess > error
        trees = self.graph.nodes[self.position].operation
        assert isinstance(trees, TreeEnsemble)
        sums = (
            Graph(self.graph.nodes[: self.position + 1]).evaluate(rows) * trees.divisor - trees.base
        )
        scores = (sums @ head.weights + head.offsets).reshape(*variants.shape[:2], -1)
        sure = np.diff(np.sort(scores)[..., -2:])[..., 0] > 2 * head.error
        winners = scores.argmax(axis=2)
        differ = np.where(sure, winners, -1).max(axis=1) > np.where(sure, winners, np.inf).min(
            axis=1
        )
        return sure.all(axis=1) & ~differ, differ


def listing_bounder(
    model: GraphModel, variants: Variants, regions: Regions, measure: Measure
) -> ListingBounder:
    """Prepare a model for bounding, or raise UnsupportedError."""
    graph = model.graph
    position = 1 + next(p for p, n in enumerate(graph.nodes) if isinstance(n.operation, Cross))
    cuts, head = _cuts(model, position), read_head(graph, position, model.rule)
    gap = model.rule.gap if isinstance(model.rule, Tolerance) else None
    cells = lay_out_cells(cuts, variants, regions, measure)
    return ListingBounder(graph, variants, regions, measure, *cells, position, head, gap)


def lay_out_cells(
    cuts: dict[int, list[Floats]], variants: Variants, regions: Regions, measure: Measure
) -> tuple[tuple[Floats, ...], tuple[Floats, ...]]:
    """Return the starts and the weights of each feature's cells."""
    starts, weights = [], []
    for index, marginal in enumerate(measure.marginals):
        feature, boxes = marginal.feature, regions.boxes
        some = boxes.low[:, index] <= boxes.high[:, index]
        ends = [boxes.low[some, index], after(feature, boxes.high[some, index])]
        linked = [stretches(feature, {})] * (index in variants.links)
        own = np.unique(np.concatenate([[feature.low], *cuts[index], *ends, *linked]))
        own = own[own <= feature.high]
        lasts = last_codes(feature, own)
        starts.append(np.append(own, np.nan))
        weights.append(np.append(marginal.weight(own, lasts), marginal.missing))
    return tuple(starts), tuple(weights)


def _cuts(model: GraphModel, position: int) -> dict[int, list[Floats]]:
    """Return, for each feature, the codes at which a tree's way or a table's entry may change."""
    crossing, node = (*model.graph.nodes, model.graph.output)[position - 1 : position + 1]
    cross, trees, prefix = crossing.operation, node.operation, encodings(model.graph)
    if not (isinstance(trees, TreeEnsemble) and node.inputs == (position - 1,)):
        raise crossing.unsupported("the certifier")
    if crossing.inputs[0] not in prefix:
        raise UnsupportedError(f"columns are mixed before {crossing.source!r}")
    assert isinstance(cross, Cross)
    cuts, splits = defaultdict(list), np.flatnonzero(trees.left != LEAF)
    axes = set[int]().union(*cross.axes)
    for place, column in enumerate(prefix[crossing.inputs[0]]):
        feature, own = model.schema.features[column.feature], splits[trees.feature[splits] == place]
        if place in axes:
            whole = column.then(
                Lookup(np.zeros((1, 1)))
            )  # which `stretches` follows by whole numbers
            cuts[column.feature].append(stretches(feature, {whole: np.empty(0)}))
        if len(own):
            cuts[column.feature].append(stretches(feature, {column: trees.edges(own)}))
    return cuts
