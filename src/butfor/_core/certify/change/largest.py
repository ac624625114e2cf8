"""Best-first branch and bound on the largest change in score. Its bound is sound at any time."""

import heapq
import math
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from butfor._core.certify.bounder import States
from butfor._core.certify.change.networks import network_change_bounder
from butfor._core.certify.curves import Curve
from butfor._core.certify.regions import Regions
from butfor._core.certify.trees.bounder import TreeBounder, tree_bounder
from butfor._core.certify.trees.job import NO_TEST
from butfor._core.errors import UnsupportedError, abridge
from butfor._core.graph.change import Change, largest_among
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.model import GraphModel, Model
from butfor._core.graph.trees import TreeEnsemble
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.kernels import compiling
from butfor._core.runtime.pacing import in_order
from butfor._core.runtime.progress import OnProgress, silent
from butfor._core.space.boxes import Boxes
from butfor._core.space.measure import Measure
from butfor._core.space.schema import Floats, Mask
from butfor._core.space.variants import Variants

_CLOSE_ENOUGH = 1e-3  # the bound's excess over the largest change found, as a share of that
_ROUND_SECONDS = 0.03
_COUNTED_ROUND_BOXES = 128
_MOST_QUEUE_BYTES = 300 * 2**20
_DRAWN_VARIANTS = 128  # in each round


class ChangeBounder(Protocol):
    """Bounds the change within boxes, each a row of numbers. It is picklable, and never changes."""

    @property
    def roots(self) -> States:
        """Boxes that cover everybody."""

    def examine(self, states: States) -> tuple[States, Floats, Mask]:
        """Return the boxes, ready to be cut, with a bound for each, and whether it can be cut."""

    def halves(self, states: States) -> States:
        """Return the two parts of each examined box, one after the other."""

    def boxes(self, states: States) -> Boxes: ...


@dataclass(frozen=True, eq=False)
class TreeChangeBounder:
    """Under a tolerance, the bounder already finds each box's range and its largest change."""

    bounder: TreeBounder

    @property
    def roots(self) -> States:
        return self.bounder.states(self.bounder.regions)

    def examine(self, states: States) -> tuple[States, Floats, Mask]:
        states, job = self.bounder.examine(self.bounder.sets(states))
        curve, error = Curve(self.bounder.scores.curve), self.bounder.scores.curve_error
        upper = curve.largest_rise(job.low, job.high, job.change, error)
        return states, upper, job.test != NO_TEST

    def halves(self, states: States) -> States:
        return self.bounder.states(self.bounder.halves(states))

    def boxes(self, states: States) -> Boxes:
        return self.bounder.boxes(states)


def bound_change(
    bounder: ChangeBounder,
    model: Model,
    variants: Variants,
    budget: Budget,
    workers: Workers,
    *,
    found: Change | None = None,
    max_boxes: int | None = None,
) -> tuple[Change, float]:
    """Return the largest change in the last score that was found, and a bound on any.

    The bound is infinite if time ran out before every root was examined. With `max_boxes`, the
    result does not depend on the clock, unless time runs out first.
    """
    found = found or Change()
    roots, rng = bounder.roots, np.random.default_rng(0)
    queue = [(-math.inf, state.tobytes()) for state in roots]
    heapq.heapify(queue)
    settled, size = 0.0, 1  # no box that has left the queue has a bound above `settled`
    left = math.inf if max_boxes is None else max_boxes
    while queue and not budget.spent and left > 0:
        enough = max(found.size * (1 + _CLOSE_ENOUGH), settled)
        if -queue[0][0] <= enough or len(queue) * (len(queue[0][1]) + 150) > _MOST_QUEUE_BYTES:
            break
        begun, fresh = budget.elapsed, queue[0][0] == -math.inf
        taken: list[tuple[float, bytes]] = []
        while queue and len(taken) < size and (queue[0][0] == -math.inf) == fresh:
            taken.append(heapq.heappop(queue))
        states = np.array([np.frombuffer(state, roots.dtype) for _, state in taken])
        inherited = np.array([-upper for upper, _ in taken]).repeat(1 if fresh else 2)
        parts = np.array_split(states if fresh else bounder.halves(states), workers.count)
        done = in_order(bounder.examine, ((part,) for part in parts if len(part)), workers)
        states, own, divisible = map(np.concatenate, zip(*done, strict=True))
        own = np.fmin(np.fmin(own, inherited), np.finfo(np.float64).max)
        highest = np.argsort(-own)[: max(1, _DRAWN_VARIANTS // len(variants))]
        drawn = bounder.boxes(states[highest]).draw(rng)
        found = max(found, largest_among(model, variants, drawn), key=lambda change: change.size)
        kept = divisible & (own > found.size)
        settled = max(settled, own[~kept].max(initial=0.0))
        for upper, state in zip(own[kept].tolist(), states[kept], strict=True):
            heapq.heappush(queue, (-upper, state.tobytes()))
        speed = len(taken) / max(budget.elapsed - begun, 1e-6)
        affordable = speed * _ROUND_SECONDS if max_boxes is None else _COUNTED_ROUND_BOXES
        size, left = 1 + int(min(4 * size, affordable, 16 + len(queue) // 4)), left - len(states)
    return found, max(settled, found.size, -queue[0][0] if queue else 0.0)


def change_bounder(
    model: GraphModel, variants: Variants, budget: Budget, progress: OnProgress = silent
) -> ChangeBounder:
    if not variants.complete:
        raise UnsupportedError(f"{abridge(variants.names)} has too many values to try each")
    measure = Measure.uniform(variants.schema)
    regions = Regions.of(variants, measure)
    if not any(isinstance(node.operation, TreeEnsemble) for node in model.graph.nodes):
        return network_change_bounder(model.graph, variants, regions)
    bounder = tree_bounder(replace(model, rule=Tolerance(0.0)), variants, regions, measure)
    with compiling("the certifier", budget, progress):
        bounder.compile()
    return TreeChangeBounder(bounder)
