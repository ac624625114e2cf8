"""A *pool* is some tables, and stands for the people for whom all of them are positive.

Under a tolerance values matter and not just signs, so there a pool is one table.
"""

import math

from butfor._core.checker.job import CheckerJob
from butfor._core.checker.networks.bundles import DEVIATION, LOW, MEAN, copy, meet, z_score
from butfor._core.runtime.kernels import step
from butfor._core.space.schema import Floats

AT_HAND = 0  # the pool of one variant and one outcome
NOBODY = -1  # in place of a size


@step
def every(outcome: int) -> int:
    """Return the pool of those whose variants all have an outcome."""
    return 1 + 2 * outcome


@step
def some(outcome: int) -> int:
    """Return the pool of those who have an outcome in a variant that is somebody."""
    return 2 + 2 * outcome


@step
def merit(job: CheckerJob, pool: int) -> float:
    """Return the least z-score of a table, or under a tolerance the mean. It proves nothing."""
    tables, least = job.pools.tables[pool], math.inf
    for member in range(job.pools.sizes[pool]):
        own = z_score(tables[member]) if math.isnan(job.circuit.gap) else tables[member, MEAN]
        least = min(least, own)
    return -math.inf if job.pools.sizes[pool] == NOBODY else least


@step
def add_member(job: CheckerJob, pool: int, table: Floats) -> None:
    """Narrow a pool by a table. If it is full, the member with the nearest z-score takes it in."""
    tables, size, classes = (
        job.pools.tables[pool],
        job.pools.sizes[pool],
        math.isnan(job.circuit.gap),
    )
    if size == NOBODY or (classes and table[LOW] > 0):
        return
    if size < (len(tables) if classes else 1):
        copy(job.bundles, tables[size], table)
        job.pools.sizes[pool] += 1
        return
    nearest, own, factor = tables[0], z_score(table), 1.0
    for member in range(size if classes else 0):
        if abs(z_score(tables[member]) - own) <= abs(z_score(nearest) - own):
            nearest = tables[member]
            # A positive factor keeps the signs, and tables of like variance lose less.
            factor = min(max(nearest[DEVIATION] / table[DEVIATION], 1e-6), 1e6)
    meet(job.bundles, nearest, nearest, 1.0, table, factor)
    if math.isnan(nearest[LOW]):
        job.pools.sizes[pool] = NOBODY


@step
def take_variant(job: CheckerJob, outcome: int, is_somebody: bool) -> None:
    """Add the pool at hand to an outcome's, and let it stand for some variant if it is the best."""
    sizes = job.pools.sizes
    is_best = is_somebody and merit(job, AT_HAND) > merit(job, some(outcome))
    if is_best:
        sizes[some(outcome)] = 0
    if sizes[AT_HAND] == NOBODY:
        sizes[every(outcome)] = NOBODY
    for member in range(sizes[AT_HAND]):
        add_member(job, every(outcome), job.pools.tables[AT_HAND, member])
        if is_best:
            add_member(job, some(outcome), job.pools.tables[AT_HAND, member])
