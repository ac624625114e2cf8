"""Certified bounds on the rate, by best-first branch and bound. They are sound at any time."""

import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np

from butfor._core.certify.bounder import Bounded, Bounder, States
from butfor._core.certify.partition import Partition, Sink, fingerprint
from butfor._core.certify.queue import Records
from butfor._core.certify.regions import Regions
from butfor._core.errors import UnsupportedError, abridge
from butfor._core.graph.model import GraphModel
from butfor._core.graph.trees import TreeEnsemble
from butfor._core.graph.witness import Pair, batch_size, decide_variants, flipped, simplest_pair
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.checkpoint import Checkpoint
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.kernels import compiling
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.space.measure import Measure
from butfor._core.space.variants import Variants

_STAGE = "rate"
_SHORTEST_JOB, _LONGEST_JOB = 0.03, 0.3  # seconds
_PROGRESS_SECONDS = 0.2
# Under a budget in boxes, jobs have these sizes whatever the workers are, so the result is too.
_COUNTED_JOB_BOXES = 128
_COUNTED_JOBS_AWAY = 256
_DRAWS_PER_JOB = 64


@dataclass(frozen=True, eq=False)
class Bounds:
    lower: float
    upper: float
    fair: bool  # every box was proved fair
    finished: bool  # more time would tell no more
    boxes: int
    witnesses: tuple[Pair, ...]  # at most one, met on the way and not yet replayed
    admitted: tuple[float, float]  # bounds on the mass that meets the constraints


def choose_bounder(
    model: GraphModel, variants: Variants, regions: Regions, measure: Measure
) -> Bounder:
    if any(isinstance(node.operation, TreeEnsemble) for node in model.graph.nodes):
        from butfor._core.certify.trees.bounder import tree_bounder

        return tree_bounder(model, variants, regions, measure)
    from butfor._core.certify.networks.bounder import network_bounder

    return network_bounder(model, variants, regions, measure)


class Refinement:
    """One branch and bound, which can be run a stretch at a time.

    It bounds the rate under `measure`, uniform by default. `sink` gets each box as it is closed.
    """

    def __init__(
        self,
        model: GraphModel,
        variants: Variants,
        budget: Budget,
        *,
        progress: OnProgress = silent,
        measure: Measure | None = None,
        sink: Sink | None = None,
    ) -> None:
        if not variants.complete:
            raise UnsupportedError(f"{abridge(variants.names)} has too many values to try each")
        measure = measure or Measure.uniform(variants.schema)
        regions = Regions.of(variants, measure)
        bounder = choose_bounder(model, variants, regions, measure)
        with compiling("the certifier", budget, progress):
            bounder.compile()
        self.partition = Partition(bounder, regions, measure, sink)
        self._model, self._variants, self.progress = model, variants, progress
        self._rng = np.random.default_rng(0)
        self._witnesses: tuple[Pair, ...] = ()
        self._question, self._checkpoint = (bounder, regions, measure), Checkpoint()
        self._fingerprint = ""
        self._look_for_witness(self.partition.add(bounder.start(), np.arange(len(regions))))

    def keep_in(self, checkpoint: Checkpoint) -> None:
        """Go on from the checkpoint if it is of this very question, and save to it from now on."""
        self._checkpoint, self._fingerprint = checkpoint, fingerprint(*self._question)
        if saved := checkpoint.load(_STAGE, self._fingerprint):
            self.partition.restore(saved)
            self._witnesses = tuple(Pair(a, b) for a, b in saved["witnesses"])

    def _save(self, *away: Records) -> None:
        witnesses = np.array([(pair.a, pair.b) for pair in self._witnesses])
        arrays = {**self.partition.saved(*away), "witnesses": witnesses}
        self._checkpoint.save(_STAGE, self._fingerprint, arrays)

    def run(
        self,
        budget: Budget,
        workers: Workers,
        *,
        max_boxes: int | None = None,
        until_witness: bool = False,
    ) -> Bounds:
        """Split boxes until a budget ends or none is open. Results come in the order sent.

        With `max_boxes`, the result does not depend on the workers, unless time runs out first.
        """
        partition, queue = self.partition, self.partition.queue
        away: deque[tuple[Records, Future[tuple[Bounded, float]]]] = deque()
        size, jobs = (1, 2 * workers.count + 1)
        if max_boxes is not None:
            size, jobs = _COUNTED_JOB_BOXES, _COUNTED_JOBS_AWAY
        shown, begun = -np.inf, budget.elapsed
        try:
            while not budget.spent and not (until_witness and self._witnesses):
                while queue and len(away) < jobs:
                    out = sum(len(records) for records, _ in away)
                    # Sending much of the queue at once would no longer be best first.
                    if away and 4 * out > len(queue):
                        break
                    if max_boxes is not None and partition.bounded + 2 * out >= max_boxes:
                        break
                    records = queue.pop(min(size, 1 + len(queue) // 16))
                    job = workers.executor.submit(_refine, partition.bounder, records["state"])
                    away.append((records, job))
                if not away:
                    break
                bounded, seconds = away[0][1].result()
                parents, _ = away.popleft()
                self._look_for_witness(partition.add(bounded, parents["region"]))
                if max_boxes is None:
                    wanted = _job_seconds(budget.elapsed - begun, budget.remaining)
                    size = 1 + int(len(parents) * min(wanted / max(seconds, 1e-6), 4))
                if self._checkpoint.due:
                    self._save(*(records for records, _ in away))
                if budget.elapsed > shown + _PROGRESS_SECONDS:
                    shown = budget.elapsed
                    lower, upper = partition.rate(*(records for records, _ in away))
                    self.progress(Progress("Certifying", partition.bounded, None, lower, upper))
        finally:
            for records, job in away:
                job.cancel()
                queue.push(records)
        if self._checkpoint.wants_last(budget):
            self._save()
        return self.bounds

    @property
    def bounds(self) -> Bounds:
        partition = self.partition
        return Bounds(
            *partition.rate(),
            fair=partition.fair,
            finished=not partition.queue,
            boxes=partition.bounded,
            witnesses=self._witnesses,
            admitted=partition.admitted,
        )

    def _look_for_witness(self, records: Records) -> None:
        """Try a point in some new boxes: first those most surely unfair, then the smallest."""
        if self._witnesses or not len(records):
            return
        variants, rule = self._variants, self._model.rule
        sureness = records["lower"] / np.maximum(records["upper"], np.finfo(np.float64).tiny)
        count = min(_DRAWS_PER_JOB, batch_size(variants))
        chosen = records[np.lexsort((records["upper"], -sureness))[:count]]
        rows = self.partition.bounder.boxes(chosen["state"]).draw(self._rng)
        outcomes = decide_variants(self._model.decide, variants, rows)
        for found in np.flatnonzero(flipped(outcomes, rule.gap))[:1]:
            self._witnesses = (simplest_pair(variants, rows[found], outcomes[found], rule.gap),)


def _job_seconds(elapsed: float, remaining: float) -> float:
    """Long jobs cost less to send, and short ones end on time."""
    return max(_SHORTEST_JOB, min(elapsed / 30, remaining / 10, _LONGEST_JOB))


def _refine(bounder: Bounder, states: States) -> tuple[Bounded, float]:
    start = time.perf_counter()
    return bounder.refine(np.ascontiguousarray(states)), time.perf_counter() - start
