"""Best-first branch and bound on the largest change in score. Its bound is sound at any time."""

import heapq
import math
from copy import copy
from itertools import count
from typing import Protocol

import numpy as np

from butfor._core.certify.bounder import States
from butfor._core.certify.change.networks import network_change_bounder
from butfor._core.certify.change.trees import compile_kernels, tree_change_bounder
from butfor._core.certify.regions import Regions
from butfor._core.errors import UnsupportedError, abridge
from butfor._core.graph.change import Change, largest_among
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

_ROUND_SECONDS = 0.03
_COUNTED_ROUND_BOXES = 128
_MOST_QUEUE_BYTES, _ENTRY_BYTES = 300 * 2**20, 250
_LARGEST = float(np.finfo(np.float64).max)
_DRAWN_VARIANTS = 128  # in each round


class ChangeBounder(Protocol):
    """Bounds the change within boxes. It is picklable, and never changes."""

    @property
    def roots(self) -> States:
        """Boxes that cover everybody."""

    def examine(self, states: States, least: float) -> tuple[States, Floats, Mask]:
        """Return the boxes, ready to be cut, with a bound for each, and whether a cut can help.

        A change of `least` is known already, so no bound needs to be lower.
        """

    def halves(self, states: States) -> States:
        """Return the two parts of each examined box, one after the other."""

    def likeliest(self, states: States, upper: Floats, least: float, count: int) -> Boxes | None:
        """Return about `count` places in examined boxes to look for a change over `least`."""


def bound_change(
    bounder: ChangeBounder,
    model: Model,
    variants: Variants,
    budget: Budget,
    workers: Workers,
    *,
    found: Change | None = None,
    max_boxes: int | None = None,
    close_enough: float = 1e-3,
) -> tuple[Change, float]:
    """Return the largest change in the last score that was found, and a bound on any.

    It stops once the bound's excess is a share of `close_enough`. The bound is infinite if time
    ran out before every root was examined. With `max_boxes`, the result does not depend on the
    clock, unless time runs out first.
    """
    found = found or Change()
    serial, rng = count(), np.random.default_rng(0)
    queue = [(-math.inf, next(serial), state) for state in bounder.roots]
    held = sum(state.nbytes + _ENTRY_BYTES for state in bounder.roots)
    settled, size = 0.0, 1  # no box that has left the queue has a bound above `settled`
    left = math.inf if max_boxes is None else max_boxes
    while queue and not budget.spent and left > 0:
        enough = max(found.size * (1 + close_enough), settled)
        if -queue[0][0] <= enough or held > _MOST_QUEUE_BYTES:
            break
        begun, fresh = budget.elapsed, queue[0][0] == -math.inf
        floor = _LARGEST if fresh else enough
        taken: list[tuple[float, int, States]] = []
        while queue and len(taken) < size and -queue[0][0] > floor:
            taken.append(heapq.heappop(queue))
            held -= taken[-1][2].nbytes + _ENTRY_BYTES
        states = np.array([state for _, _, state in taken])
        inherited = np.array([-upper for upper, _, _ in taken]).repeat(1 if fresh else 2)
        parts = np.array_split(states if fresh else bounder.halves(states), workers.count)
        done = in_order(
            bounder.examine, ((part, found.size) for part in parts if len(part)), workers
        )
        states, own, divisible = map(np.concatenate, zip(*done, strict=True))
        own = np.fmin(np.fmin(own, inherited), _LARGEST)
        places = bounder.likeliest(
            states, own, found.size, max(1, _DRAWN_VARIANTS // len(variants))
        )
        if places is not None:
            drawn = largest_among(model, variants, places.draw(rng))
            found = max(found, drawn, key=lambda change: change.size)
        kept = divisible & (own > found.size)
        settled = max(settled, own[~kept].max(initial=0.0))
        for upper, state in zip(own[kept].tolist(), states[kept], strict=True):
            heapq.heappush(queue, (-upper, next(serial), copy(state)))  # a row would hold its array
            held += state.nbytes + _ENTRY_BYTES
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
    with compiling("the certifier", budget, progress):
        compile_kernels()
    return tree_change_bounder(model, variants, regions, measure)
