"""A worker's job: to take some boxes, and go on splitting them and their parts, best first.

Only the leaves come back, sorted by priority and added up, so whoever gathers them need not look at
any box. A worker keeps nothing between jobs, and so nothing is lost with it.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from butfor._core.certify.bounder import Bounded, Bounder, Status
from butfor._core.certify.queue import Queue, Records, masses
from butfor._core.certify.regions import Regions
from butfor._core.runtime.budget import Budget
from butfor._core.space.schema import Floats, Indices

_SUSPECTS = 64
_USUAL_PARTS = 8  # of a box that is split, at most
_STEP_SHARE = 4  # a step splits one box in so many, so that it stays nearly best first


class Size(NamedTuple):
    """How much a job does."""

    parents: int  # the most boxes that it starts from
    step: int  # the most that it splits between two looks at the clock
    boxes: float = math.inf  # it ends once it has bounded so many
    seconds: float = math.inf


@dataclass(eq=False)
class Subtrees:
    """The leaves below some boxes: those that are open, and the totals of the others."""

    queue: Queue = field(default_factory=Queue)
    split: int = 0
    bounded: int = 0
    not_fair: int = 0  # closed boxes that are not proved fair
    closed: Floats = field(default_factory=lambda: np.zeros(2))  # their lower and upper mass
    suspects: Records | None = None  # where a witness is likeliest, if that was asked
    seconds: float = 0.0

    def add(self, bounded: Bounded, among: Indices, regions: Regions, suspect: bool) -> None:
        """Take in new boxes, whose parents lay in the regions `among`."""
        states, status, region = bounded.states, bounded.status, among[bounded.parents]
        layout = [("state", states.dtype, states.shape[1:]), ("region", np.int16)]
        records = np.empty(len(states), [*layout, ("lower", float), ("upper", float)])
        records["state"], records["region"] = states, region
        # Where a variant may be nobody, a difference between variants shows no witness.
        records["lower"] = bounded.lower * regions.least[region] * regions.sure[region]
        records["upper"] = bounded.upper * regions.most[region]
        closed = records.compress((status != Status.OPEN) & (status != Status.FAIR))
        self.queue.push(records.compress(status == Status.OPEN))
        self.bounded += len(records)
        self.not_fair += len(closed)
        self.closed += masses(closed)
        if suspect:
            self._suspect(records.compress(status != Status.FAIR))

    def _suspect(self, records: Records) -> None:
        """Keep the boxes that are most surely unfair, and then the smallest."""
        if self.suspects is not None:
            records = np.concatenate([self.suspects, records])
        sureness = records["lower"] / np.maximum(records["upper"], np.finfo(np.float64).tiny)
        self.suspects = records[np.lexsort((records["upper"], -sureness))[:_SUSPECTS]]


def deepen(
    bounder: Bounder, regions: Regions, records: Records, budget: Budget, size: Size, suspect: bool
) -> Subtrees:
    """Split `records`, and then their parts, until the job has its size or the time is up."""
    _, step, boxes, seconds = size
    subtrees, begun = Subtrees(), budget.elapsed
    queue = subtrees.queue
    queue.push(records)
    while queue and subtrees.bounded < boxes and subtrees.seconds < seconds and not budget.spent:
        allowed = 1 + (boxes - subtrees.bounded) / _USUAL_PARTS
        parents = queue.pop(int(min(step, allowed, max(len(records), len(queue) / _STEP_SHARE))))
        bounded = bounder.refine(np.ascontiguousarray(parents["state"]))
        subtrees.add(bounded, parents["region"], regions, suspect)
        subtrees.split += len(parents)
        subtrees.seconds = budget.elapsed - begun
    queue.compact()
    return subtrees
