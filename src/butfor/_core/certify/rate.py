"""Certified bounds on the rate, by best-first branch and bound. They are sound at any time."""

import math
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from butfor._core.certify.bounder import Bounder
from butfor._core.certify.jobs import CountedJobs, TimedJobs
from butfor._core.certify.partition import Partition, fingerprint
from butfor._core.certify.queue import Records
from butfor._core.certify.regions import Regions
from butfor._core.certify.subtrees import Subtrees, deepen
from butfor._core.errors import UnsupportedError, abridge
from butfor._core.graph.crossing import Cross
from butfor._core.graph.dense import Add, Multiply
from butfor._core.graph.model import GraphModel
from butfor._core.graph.trees import TreeEnsemble
from butfor._core.graph.warps import Warp, unwarped
from butfor._core.graph.witness import Pair, batch_size, decide_variants, flipped, simplest_pair
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.checkpoint import Checkpoint
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.kernels import compiling
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.space.measure import Measure
from butfor._core.space.variants import Variants

_STAGE = "rate"
_PROGRESS_SECONDS = 0.2
_GRACE_SECONDS = 0.5  # for jobs to come back, which stop by themselves when the time is up
_QUEUE_SHARE = 16  # a job takes at most one box in so many


@dataclass(frozen=True, eq=False)
class Bounds:
    lower: float
    upper: float
    fair: bool  # every box was proved fair
    finished: bool  # more time would tell no more
    boxes: int
    witnesses: tuple[Pair, ...]  # at most one, met on the way and not yet replayed
    admitted: tuple[float, float]  # bounds on the mass that meets the constraints


class _Job(NamedTuple):
    records: Records  # kept here until its result has come
    boxes: float
    budget: Budget
    future: Future[Subtrees]


def choose_bounder(
    model: GraphModel,
    variants: Variants,
    regions: Regions,
    measure: Measure,
    budget: Budget,
    progress: OnProgress,
) -> Bounder:
    graph, rule = unwarped(model.graph, model.rule)
    model = replace(model, graph=graph, rule=rule)
    try:
        return _own_bounder(model, variants, regions, measure, budget, progress)
    except UnsupportedError:
        if not any(isinstance(node.operation, Add | Multiply | Warp) for node in graph.nodes):
            raise
        from butfor._core.certify.enclosing import enclosing_bounder

        with suppress(UnsupportedError):
            return enclosing_bounder(model, variants, regions, measure)
        raise


def _own_bounder(
    model: GraphModel,
    variants: Variants,
    regions: Regions,
    measure: Measure,
    budget: Budget,
    progress: OnProgress,
) -> Bounder:
    if any(isinstance(node.operation, Cross) for node in model.graph.nodes):
        from butfor._core.certify.listing import listing_bounder

        return listing_bounder(model, variants, regions, measure)
    if any(isinstance(node.operation, TreeEnsemble) for node in model.graph.nodes):
        from butfor._core.certify.trees.bounder import tree_bounder
        from butfor._core.certify.trees.forest import empty_forest

        with compiling("the certifier", budget, progress):
            empty_forest()
        return tree_bounder(model, variants, regions, measure)
    from butfor._core.certify.networks.bounder import network_bounder

    return network_bounder(model, variants, regions, measure)


class Refinement:
    """One branch and bound, which can be run a stretch at a time.

    It bounds the rate under `measure`, uniform by default.
    """

    def __init__(
        self,
        model: GraphModel,
        variants: Variants,
        budget: Budget,
        *,
        progress: OnProgress = silent,
        measure: Measure | None = None,
    ) -> None:
        if not variants.complete:
            raise UnsupportedError(f"{abridge(variants.names)} has too many values to try each")
        measure = measure or Measure.uniform(variants.schema)
        regions = Regions.of(variants, measure)
        bounder = choose_bounder(model, variants, regions, measure, budget, progress)
        with compiling("the certifier", budget, progress):
            bounder.compile()
        self.partition = Partition(bounder, regions, measure)
        self._model, self._variants, self.progress = model, variants, progress
        self._rng = np.random.default_rng(0)
        self._witnesses: tuple[Pair, ...] = ()
        self._question, self._checkpoint = (bounder, regions, measure), Checkpoint()
        self._fingerprint = ""
        roots = Subtrees()
        roots.add(bounder.start(), np.arange(len(regions)), regions, suspect=True)
        self._take(roots)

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
        partition, shown = self.partition, -math.inf
        sizes = TimedJobs(budget, workers) if max_boxes is None else CountedJobs(max_boxes)
        away: deque[_Job] = deque()
        try:
            while not budget.spent and not (until_witness and self._witnesses):
                while job := self._send(sizes, away, budget, workers):
                    away.append(job)
                if not away:
                    break
                with suppress(TimeoutError):
                    sizes.record(self._receive(away, min(budget.remaining, _PROGRESS_SECONDS)))
                if self._checkpoint.due:
                    self._save(*(job.records for job in away))
                if budget.elapsed > shown + _PROGRESS_SECONDS:
                    shown = budget.elapsed
                    lower, upper = partition.rate(*(job.records for job in away))
                    self.progress(Progress("Certifying", partition.bounded, None, lower, upper))
            for job in away:
                job.budget.end()
            grace = Budget(_GRACE_SECONDS)
            with suppress(TimeoutError):
                while away and budget.spent:
                    self._receive(away, grace.remaining)
        finally:
            for job in away:
                job.budget.end()
                job.future.cancel()
                partition.queue.push(job.records)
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

    def _send(
        self, sizes: TimedJobs | CountedJobs, away: deque[_Job], budget: Budget, workers: Workers
    ) -> _Job | None:
        """Start a job on the boxes at the front, unless enough are under way."""
        queue, (bounder, regions, _) = self.partition.queue, self._question
        size = sizes.next_size(self.partition.bounded, [job.boxes for job in away])
        # Sending most of the queue at once would no longer be best first.
        if size is None or sum(len(job.records) for job in away) >= len(queue):
            return None
        records = queue.pop(min(size.parents, 1 + len(queue) // _QUEUE_SHARE))
        own = budget.limited(budget.remaining)
        job = bounder, regions, records, own, size, not self._witnesses
        return _Job(records, size.boxes, own, workers.executor.submit(deepen, *job))

    def _receive(self, away: deque[_Job], seconds: float) -> Subtrees:
        """Take the result of the oldest job, or raise TimeoutError."""
        subtrees = away[0].future.result(seconds)
        away.popleft()
        self._take(subtrees)
        return subtrees

    def _take(self, subtrees: Subtrees) -> None:
        """Add a job's leaves, and try a point in each of its suspects."""
        self.partition.add(subtrees)
        if self._witnesses or subtrees.suspects is None or not len(subtrees.suspects):
            return
        variants, rule = self._variants, self._model.rule
        chosen = subtrees.suspects[: batch_size(variants)]
        rows = self.partition.bounder.boxes(chosen["state"]).draw(self._rng)
        outcomes = decide_variants(self._model.decide, variants, rows)
        for found in np.flatnonzero(flipped(outcomes, rule.gap))[:1]:
            self._witnesses = (simplest_pair(variants, rows[found], outcomes[found], rule.gap),)
