"""Bounds the share of a box that has a witness, from a table for each variant and outcome.

That is the method for trees, and in format 1 for all models.
"""

import math

from butfor._core.checker.advice import choose_cut, choose_test_cut, score_forks, score_table
from butfor._core.checker.boxes import lead_may_differ, mark_differences, see_variant, slice_box
from butfor._core.checker.charges import list_branches
from butfor._core.checker.counting import MOST_BINS, count_finely, meet_evenly
from butfor._core.checker.forest import walk_trees
from butfor._core.checker.job import CheckerJob
from butfor._core.checker.lines import BELOW, FLAT, bound_sources, bound_units, table_below
from butfor._core.checker.tables import (
    Slices,
    combine,
    lowest,
    meet,
    meet_signs,
    moments,
    share_positive,
    shift,
    z_score,
)
from butfor._core.runtime.kernels import kernel, step
from butfor._core.runtime.kernels.views import fill
from butfor._core.space.schema import Floats, Mask

# These are part of the format: other values would confirm other claims.
_COARSE_BINS, FINE_BINS = 128, 1024
_WORTH_FINE_BINS = 0.25  # the undecided share below which a box is counted again
_BINS_FOR_CHARGES, _WORTH_MOST_BINS = 512, 0.1


@kernel
def bound_boxes(job: CheckerJob) -> None:
    """Fill in the results. An upper bound is 0 only if nobody in the box has a witness.

    No box depends on another, and every processor gets the same bits. A claim that held where it
    was written therefore holds where it is checked.
    """
    for box in range(len(job.first)):
        slice_box(job, box)
        fill(job.branching.features, 1e-200)
        fill(job.branching.tests, 0.0)
        if not _tabulate(job, job.surely[box], job.maybe[box]):
            job.shares[box, 0], job.shares[box, 1] = 0.0, 1.0
        elif lead_may_differ(job.circuit, job.may_differ):
            job.shares[box, 0], job.shares[box, 1] = _count(job)
        feature, cell = choose_test_cut(job) if len(job.sets.spans) else (-1, 0)
        if feature < 0:
            feature, cell = choose_cut(job)
        job.cuts[box, 0], job.cuts[box, 1] = feature, cell


@step
def _tabulate(job: CheckerJob, surely: Mask, maybe: Mask) -> bool:
    """Fill in `every` and `some`, and mark the units that can pass a difference on."""
    domain, circuit, forest = job.domain, job.circuit, job.forest
    slices, units, classes = job.slices, job.units, math.isnan(circuit.gap)
    own, table, other, spare = job.scratch[0], job.scratch[1], job.scratch[2], job.scratch[3]
    done, by_charges = 0, len(job.sets.spans) > 0
    fill(job.may_differ, False)
    fill(job.merits, -math.inf)
    for variant in range(len(maybe)):
        if not maybe[variant]:
            continue
        see_variant(domain, variant, slices)
        bound_sources(circuit, slices, units)
        if by_charges:
            trees_differ = list_branches(forest, job.sets, domain.changed, slices, job.branches)
        else:
            trees_differ = walk_trees(forest, domain.changed, slices, job.walk)
        if not bound_units(job, table):
            return False
        mark_differences(job, trees_differ)
        for outcome in range(len(circuit.leads)):
            for place in range(circuit.leads.shape[1]):
                lead, written = circuit.leads[outcome, place], table if place else own
                _best_table(job, lead, written, other)
                if math.isnan(lowest(written, slices)):
                    return False
                if place:
                    meet_signs(own, table, spare, slices)
            merit = _merit(own, slices, classes)
            if surely[variant] and merit > job.merits[outcome]:
                job.merits[outcome] = merit
                combine(job.some[outcome], 0.0, own, 1.0, slices)
            if not done:
                combine(job.every[outcome], 0.0, own, 1.0, slices)
            elif by_charges:
                meet_evenly(job.every[outcome], own, spare, slices)
            elif classes:
                meet_signs(job.every[outcome], own, spare, slices)
            else:
                meet(job.every[outcome], own, spare, slices)
        if by_charges:
            score_forks(job)
        done += 1
    if done < 2:  # there is nobody to differ from
        fill(job.may_differ, False)
    return True


@step
def _best_table(job: CheckerJob, lead: int, table: Floats, other: Floats) -> None:
    """Write the more promising of two tables below a lead."""
    slices, classes = job.slices, math.isnan(job.circuit.gap)
    table_below(job, lead, 1.0, BELOW, table)
    score_table(job, lead, table)
    if not len(job.forest.outputs):
        table_below(job, lead, 1.0, FLAT, other)
        if _merit(other, slices, classes) > _merit(table, slices, classes):
            combine(table, 0.0, other, 1.0, slices)


@step
def _merit(table: Floats, slices: Slices, classes: bool) -> float:
    return z_score(table, slices) if classes else moments(table, slices)[0]


@step
def _count(job: CheckerJob) -> tuple[float, float]:
    slices, every, some, classes = job.slices, job.every, job.some, math.isnan(job.circuit.gap)
    if not classes:
        combine(every[0], 1.0, every[1], 1.0, slices)  # below gap + least score - greatest
        combine(some[0], 1.0, some[1], 1.0, slices)  # below gap + one score - another
        shift(some[0], slices, -2 * job.circuit.gap)
    lower, upper = 0.0, 1.0
    by_charges = len(job.sets.spans) > 0
    # With two classes, the sets that are likelier than not must overlap for a lower bound.
    hopeless = by_charges and classes and len(some) == 2 and job.merits[0] + job.merits[1] < 0
    for bins in (_BINS_FOR_CHARGES, MOST_BINS) if by_charges else (_COARSE_BINS, FINE_BINS):
        # Outcomes exclude each other, so the shares with one outcome for all variants add up.
        alike = best = second = 0.0
        for outcome in range(len(every) if classes else 1):
            share = _share(job, every[outcome], bins)
            if share == 1:
                return 0.0, 0.0
            alike += share
            if job.merits[outcome] > -math.inf and not hopeless:
                share = _share(job, some[outcome], bins)
                best, second = max(best, share), max(second, min(best, share))
        # Whoever is in both sets has two outcomes, and that is at least the excess over 1.
        lower, upper = max(lower, best + second - 1 if classes else best), min(upper, 1 - alike)
        if upper - lower > (_WORTH_MOST_BINS if by_charges else _WORTH_FINE_BINS):
            break
    return lower, upper


@step
def _share(job: CheckerJob, table: Floats, bins: int) -> float:
    if len(job.sets.spans):
        return count_finely(table, job.slices, bins)
    return share_positive(table, job.slices, bins)
