"""Bounds the share of a box that has a witness, from a pool for each variant and outcome."""

import math

from butfor._core.checker.boxes import lead_may_differ, mark_differences, see_variant, slice_box
from butfor._core.checker.job import CheckerJob
from butfor._core.checker.lines import BELOW, FLAT, bound_sources, bound_units, table_below
from butfor._core.checker.networks.advice import choose_feature, weigh_features
from butfor._core.checker.networks.branches import bound_lead
from butfor._core.checker.networks.bundles import CONSTANT, LOW, mix, z_score
from butfor._core.checker.networks.digits import find_even, lay_out
from butfor._core.checker.networks.kinks import find_kinks
from butfor._core.checker.networks.pairs import fail_by_row
from butfor._core.checker.networks.pools import AT_HAND, NOBODY, every, merit, some, take_variant
from butfor._core.checker.tables import lowest
from butfor._core.runtime.kernels import kernel, step
from butfor._core.runtime.kernels.lanes import WIDTH
from butfor._core.runtime.kernels.views import fill
from butfor._core.space.schema import Mask

_LEAST_Z_SCORE, _LEAST_OVERLAP = -2.7, -0.1  # below these, a count is not worth its time


@kernel
def bound_network_boxes(job: CheckerJob) -> None:
    """Fill in the results, with the promises of `checker.shares.bound_boxes`."""
    for box in range(len(job.first)):
        find_even(job, box)
        slice_box(job, box)
        fill(job.branching.features, 0.0)
        fill(job.digits.importance, 0.0)
        if not _fill_pools(job, job.surely[box], job.maybe[box]):
            job.shares[box, 0], job.shares[box, 1] = 0.0, 1.0
        elif lead_may_differ(job.circuit, job.may_differ):
            if math.isnan(job.circuit.gap):
                job.shares[box, 0], job.shares[box, 1] = _count_classes(job)
            else:
                job.shares[box, 0], job.shares[box, 1] = _count_gaps(job)
        job.cuts[box, 0] = choose_feature(job)


@step
def _fill_pools(job: CheckerJob, surely: Mask, maybe: Mask) -> bool:
    """Also mark the units that can pass a difference on. Return False if a number overflows."""
    leads, sizes, done, laid_out = job.circuit.leads, job.pools.sizes, 0, False
    fill(job.may_differ, False)
    for outcome in range(len(leads)):
        sizes[every(outcome)], sizes[some(outcome)] = 0, NOBODY
    for variant in range(len(maybe)):
        if not maybe[variant]:
            continue
        see_variant(job.domain, variant, job.slices)
        bound_sources(job.circuit, job.slices, job.units)
        if not bound_units(job, job.scratch[0]):
            return False
        mark_differences(job, False)
        settled, done = _settled_outcome(job), done + 1
        if settled < 0:
            if not laid_out:
                weigh_features(job)
                lay_out(job)
            laid_out = True
            find_kinks(job)
        for outcome in range(len(leads)):
            sizes[AT_HAND] = NOBODY if 0 <= settled != outcome else 0
            for place in range(leads.shape[1] if settled < 0 else 0):
                if not bound_lead(job, leads[outcome, place]):
                    return False
            take_variant(job, outcome, surely[variant])
    if done < 2:  # there is nobody to differ from
        fill(job.may_differ, False)
    return True


@step
def _settled_outcome(job: CheckerJob) -> int:
    """Return the class that lines alone give the variant throughout the box, or else -1."""
    leads, table = job.circuit.leads, job.scratch[0]
    for outcome in range(len(leads) if math.isnan(job.circuit.gap) else 0):
        for line in (BELOW, FLAT):
            holds = True
            for place in range(leads.shape[1]):
                holds = holds and job.units.center[leads[outcome, place]] > 0
                if holds:
                    table_below(job, leads[outcome, place], 1.0, line, table)
                    holds = lowest(table, job.slices) > 0
            if holds:
                return outcome
    return -1


@step
def _count_classes(job: CheckerJob) -> tuple[float, float]:
    """Outcomes exclude each other, so the shares with one outcome for all variants add up."""
    sizes, alike, first, second = job.pools.sizes, 0.0, some(0), some(1)
    for outcome in range(len(job.circuit.leads)):
        if sizes[every(outcome)] == 0:
            return 0.0, 0.0
        if merit(job, every(outcome)) > _LEAST_Z_SCORE:
            alike += _share(job, every(outcome), every(outcome))
        if outcome > 1 and merit(job, some(outcome)) > merit(job, second):
            second = some(outcome)
        if merit(job, second) > merit(job, first):
            first, second = second, first
    if sizes[first] == sizes[second] == 0:
        return 1.0, 1.0
    overlap = min(merit(job, first), 3.0) + merit(job, second)
    return _share(job, first, second) if overlap > _LEAST_OVERLAP else 0.0, 1 - alike


@step
def _count_gaps(job: CheckerJob) -> tuple[float, float]:
    """Add the tables of the two leads, which are gap / 2 plus and minus the score."""
    pools, lower, upper = job.pools, 0.0, 1.0
    for pool, other in ((every(0), every(1)), (some(0), some(1))):
        if pools.sizes[pool] == pools.sizes[other] == 1:
            table = pools.tables[pool, 0]
            table[CONSTANT] -= 2 * job.circuit.gap * (pool == some(0))
            mix(job.bundles, table, table, 1.0, pools.tables[other, 0], 1.0)
            share = 1.0 * (table[LOW] > 0)
            if table[LOW] <= 0 and z_score(table) > _LEAST_Z_SCORE:
                share = _share(job, pool, pool)
            lower, upper = (share, upper) if pool == some(0) else (lower, 1 - share)
    return lower, upper


@step
def _share(job: CheckerJob, pool: int, other: int) -> float:
    """Return at most the share of the box that is in two pools, which may be the same."""
    failing, share = job.pools.failing, 0.0
    fail_by_row(job, pool, failing[0])
    if other == pool:
        fill(failing[1], 0.0)
    else:
        fail_by_row(job, other, failing[1])
    for row in range(job.bundles.sizes[0]):
        share += job.bundles.shares[WIDTH + row] * max(1 - failing[0, row] - failing[1, row], 0.0)
    return share
