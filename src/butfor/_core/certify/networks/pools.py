"""Pools of tables, in which the leaves of all branches, heads and copies wait to be counted.

An empty pool is positive everywhere. Under a tolerance, values matter and not just signs, so a pool
is always one table.
"""

import math

from butfor._core.certify.networks.job import AT_HAND, MEMBERS, SPARE, NetworkJob
from butfor._core.certify.networks.tables import (
    bundle_moments,
    copy_table,
    meet,
    meet_signs,
    summarize,
    z_score,
)
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import WIDTH, at, filled, if_positive, padded, smaller

OF_COPY = 0  # the pool of the copy and the outcome at hand


@step
def every_pool(outcome: int) -> int:
    """The pool that is positive only where every variant has this outcome."""
    return 1 + 2 * outcome


@step
def some_pool(outcome: int) -> int:
    """The pool that is positive only where some variant has this outcome."""
    return 2 + 2 * outcome


@step
def member(job: NetworkJob, pool: int, place: int) -> int:
    return MEMBERS + pool * len(job.pools.scales) + place


@step
def least_z_score(job: NetworkJob, pool: int) -> float:
    least = math.inf
    for place in range(job.pools.size[pool]):
        least = min(least, z_score(job.tables, member(job, pool, place)))
    return least


@step
def add_member(job: NetworkJob, pool: int, slot: int) -> None:
    """Add a table to a pool. If that is full, the member with the nearest z-score takes it in."""
    bundles, tables, size = job.bundles, job.tables, job.pools.size[pool]
    first, by_sign = member(job, pool, 0), job.heads.tolerance < 0
    if by_sign and tables.floor[slot] > 0:
        return
    if size < (len(job.pools.scales) if by_sign else 1):
        copy_table(bundles, tables, first + size, slot)
        job.pools.size[pool] += 1
    elif by_sign:
        own, nearest = z_score(tables, slot), first
        for other in range(first, first + size):
            if abs(z_score(tables, other) - own) < abs(z_score(tables, nearest) - own):
                nearest = other
        meet_signs(bundles, tables, nearest, slot)
    else:
        meet(bundles, tables, first, first, 1.0, slot, 1.0)


@step
def add_worst_variant(job: NetworkJob, pool: int, first_copy: bool) -> None:
    """Add the copy's tables to a pool, each at its least over the protected digits."""
    bundles, tables = job.bundles, job.tables
    job.pools.size[pool] *= not first_copy
    for place in range(job.pools.size[OF_COPY]):
        slot = member(job, OF_COPY, place)
        for bundle in range(bundles.total[0]):
            first, stop = bundles.starts[bundle], bundles.starts[bundle + 1]
            values, stride = tables.values[slot], padded(bundles.size[bundle])
            for start in range(first, first + stride * (bundles.slices[bundle] > 1), WIDTH):
                worst = filled(math.inf)
                for own in range(start, stop, stride):
                    worst = smaller(worst, values[at(own)])
                for own in range(start, stop, stride):
                    values[at(own)] = worst
        summarize(bundles, tables, slot)
        add_member(job, pool, slot)


@step
def offer_best_variant(job: NetworkJob, pool: int, first_copy: bool) -> None:
    """Make a pool that of the copy's best variant, unless it has a better copy's already.

    Each point of a bundle chooses the protected digit whose weakest table is strongest. That
    choice, which SPARE holds, is the same in all the tables.
    """
    bundles, tables, count = job.bundles, job.tables, job.pools.size[OF_COPY]
    values, slot = tables.values, member(job, OF_COPY, 0)
    merit = _merit(job, OF_COPY)
    if not first_copy and merit <= job.pools.merit[pool]:
        return
    job.pools.size[pool], job.pools.merit[pool] = 0, merit
    for bundle in range(bundles.total[0]):
        first, stop = bundles.starts[bundle], bundles.starts[bundle + 1]
        stride = padded(bundles.size[bundle])
        for start in range(first, stop if bundles.slices[bundle] > 1 else first, WIDTH):
            values[SPARE, at(start)] = filled(math.inf)
        for own in range(slot, slot + count * (bundles.slices[bundle] > 1)):
            scale = 1 / tables.deviation[own]
            others = tables.mean[own] - bundle_moments(bundles, values[own], bundle)[0]
            for start in range(first, stop, WIDTH):
                lead = (values[own, at(start)] + others) * scale
                values[SPARE, at(start)] = smaller(values[SPARE, at(start)], lead)
    for own in range(slot, slot + count):
        copy_table(bundles, tables, AT_HAND, own)
        for bundle in range(bundles.total[0]):
            first, stop = bundles.starts[bundle], bundles.starts[bundle + 1]
            stride = padded(bundles.size[bundle])
            for start in range(first, first + stride * (bundles.slices[bundle] > 1), WIDTH):
                best, chosen = values[SPARE, at(start)], values[own, at(start)]
                for other in range(start + stride, stop, stride):
                    gain = values[SPARE, at(other)] - best
                    chosen = if_positive(gain, values[own, at(other)], chosen)
                    best = if_positive(gain, values[SPARE, at(other)], best)
                for other in range(start, stop, stride):
                    values[AT_HAND, at(other)] = chosen
        summarize(bundles, tables, AT_HAND)
        add_member(job, pool, AT_HAND)


@step
def _merit(job: NetworkJob, pool: int) -> float:
    if job.heads.tolerance < 0:
        return least_z_score(job, pool)
    return float(job.tables.mean[member(job, pool, 0)])
