"""Grows a certificate's partition, cutting first the boxes with the most undecided mass."""

from dataclasses import fields
from typing import Any

import numpy as np
import numpy.typing as npt

from butfor._core.certify.networks.halving import first_half
from butfor._core.checker.certificate import Cells, Certificate, most_boxes
from butfor._core.checker.claims import Checker, Claims, implied_rate
from butfor._core.checker.grid import Boxes, grid_of, may_have_holes
from butfor._core.fairness.certificates.cells import choose_starts, constraint_edges
from butfor._core.graph.model import GraphModel
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.pacing import in_order
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.space.schema import Floats, Indices
from butfor._core.space.variants import Variants

_ROUND_SHARE = 8  # a round cuts one box in so many, so that it stays nearly best first
_ROUND_BOXES = 8192
_ROUND_SECONDS = 0.5
_MAX_DEPTH = 2**16 - 1
_OF_ADMISSION = 0.1  # how much it matters who is admitted, beside who has a witness


class Growth:
    """A partition in depth-first order, with what the checker shows about each box."""

    def __init__(
        self, model: GraphModel, variants: Variants, budget: Budget, progress: OnProgress = silent
    ) -> None:
        """Raise UnsupportedError for a model that the checker cannot bound."""
        edges = constraint_edges(variants)
        self._starts = choose_starts(model.graph, variants, edges)
        grid = grid_of(variants, self._starts)
        self._checker, self._progress = Checker.of(model, variants, grid), progress
        # The cells before which a constraint's answer may change. Missing is one of them.
        self._landmarks = [
            np.append(axis.cell_of(own), len(axis) - axis.feature.missing).astype(np.intp)
            for axis, own in zip(grid, edges, strict=True)
        ]
        self._checker.compile(budget, progress)
        first, stop = np.zeros((1, len(grid)), np.uint16), np.array([[*map(len, grid)]], np.uint16)
        # A tree tests sets of categories. A constraint is settled by ranges alone.
        read = {index for constraint in variants.constraints for index in constraint.features}
        holed = may_have_holes(grid, variants) if len(self._checker.forest.outputs) else []
        whole = Boxes.of(first, stop, [index for index in holed if index not in read])
        self._holed = whole.holed
        self._boxes = self._described(whole, np.zeros(1, np.uint16), [self._checker.show(whole)])

    def run(self, budget: Budget, workers: Workers, max_boxes: int | None = None) -> None:
        """Cut until a budget ends, or no cut can help. Without a clock, only counts matter."""
        most = most_boxes(len(self._starts), len(self._holed))
        most = most if max_boxes is None else min(most, (max_boxes + 1) // 2)
        affordable = _ROUND_BOXES
        while not budget.spent and affordable:
            begun, worth = budget.elapsed, self._boxes["worth"]
            undecided = int(np.count_nonzero(worth))
            count = min(1 + undecided // _ROUND_SHARE, undecided, affordable, most - len(worth))
            if count <= 0:
                return
            bar = np.partition(worth, -count)[-count]
            above, level = np.flatnonzero(worth > bar), np.flatnonzero(worth == bar)
            self._cut(np.sort(np.append(above, level)[:count]), workers)
            if budget.timed:
                pace = count / max(budget.elapsed - begun, 1e-6)
                affordable = min(
                    _ROUND_BOXES, 1 + int(pace * min(_ROUND_SECONDS, budget.remaining))
                )
            self._progress(Progress("Making the certificate", len(self._boxes["worth"])))

    @property
    def rate(self) -> tuple[float, float]:
        names = ("mass", "least", "most", "lower", "upper")
        return implied_rate(*(self._boxes[name] for name in names))

    @property
    def certificate(self) -> Certificate:
        counts = np.array([len(own) for own in self._starts], np.uint16)
        names = "first", "stop", "depth", "lower", "upper", "holes"
        by_box: dict[str, Any] = {name: self._boxes[name] for name in names}
        return Certificate(counts, np.concatenate(self._starts), holed=self._holed, **by_box)

    def _cut(self, chosen: Indices, workers: Workers) -> None:
        """Put the two sides of each chosen box in its place."""
        boxes, twice = self._boxes, chosen.repeat(2)
        halves = Boxes(boxes["first"], boxes["stop"], self._holed, boxes["holes"])[twice]
        feature, cut = boxes["cuts"][chosen].T
        cuts, place = np.nonzero(feature[:, None] == self._holed)
        halves.holes[2 * cuts, place] |= ~cut[cuts]
        halves.holes[2 * cuts + 1, place] |= cut[cuts]
        cuts = np.setdiff1d(np.arange(len(chosen)), cuts, assume_unique=True)
        halves.stop[2 * cuts, feature[cuts]] = halves.first[2 * cuts + 1, feature[cuts]] = cut[cuts]
        parts = np.array_split(np.arange(len(twice)), min(1 + len(chosen) // 4, workers.count))
        shown = [*in_order(Checker.show, ((self._checker, halves[p]) for p in parts), workers)]
        children = self._described(halves, boxes["depth"][twice] + 1, shown)
        origins = np.insert(np.arange(len(boxes["worth"])), chosen, chosen)
        places = twice + (np.arange(len(twice)) + 1) // 2
        for name, own in children.items():
            boxes[name] = boxes[name].take(origins, axis=0)
            boxes[name][places] = own

    def _described(
        self, boxes: Boxes, depth: Cells, parts: list[Claims]
    ) -> dict[str, npt.NDArray[Any]]:
        shown = Claims(
            *(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Claims))
        )
        mass, cuts = (
            boxes.masses(self._checker.grid),
            self._choose_cuts(boxes.first, boxes.stop, shown),
        )
        undecided = shown.upper * shown.most - shown.lower * shown.least
        undecided += _OF_ADMISSION * (shown.most - shown.least)
        can_help = (undecided > 0) & (cuts[:, 0] >= 0) & (depth < _MAX_DEPTH)
        # Even a box without any mass can stand in the way of "fair".
        worth: Floats = np.maximum(mass * undecided, 1e-300) * can_help
        kept = {name: getattr(shown, name) for name in ("lower", "upper", "least", "most")}
        kept |= {name: getattr(boxes, name) for name in ("first", "stop", "holes")}
        return dict(kept, depth=depth, mass=mass, cuts=cuts, worth=worth)

    def _choose_cuts(self, first: Cells, stop: Cells, shown: Claims) -> Indices:
        """Settle the constraints first, at the middle landmark. Then take the checker's advice."""
        cuts, best = shown.cuts.copy(), np.zeros(len(first))
        for box in np.flatnonzero((cuts[:, 0] >= 0) & (cuts[:, 1] == 0)).tolist():
            start, end = int(first[box, cuts[box, 0]]), int(stop[box, cuts[box, 0]])
            cuts[box, 1] = start + first_half(end - start)
        for index in np.flatnonzero(shown.unsure.any(axis=0)):
            marks, low, high = self._landmarks[index], first[:, index], stop[:, index]
            a, b = np.searchsorted(marks, low, side="right"), np.searchsorted(marks, high)
            middle = marks.take((a + b) // 2, mode="clip")
            cell = np.where(a < b, middle, low + (high - low) // 2)
            merit = (b - a + (high - low - 1) / 2**16) * shown.unsure[:, index]
            better = (merit > best) & (index not in self._checker.variants.protected)
            cuts[better, 0], cuts[better, 1], best[better] = index, cell[better], merit[better]
        return cuts
