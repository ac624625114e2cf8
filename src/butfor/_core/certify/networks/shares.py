"""Counts the shares of a box that its tables prove fair and unfair."""

import math

from butfor._core.certify.counting import share_positive
from butfor._core.certify.networks.job import (
    MOST_BINS,
    Grid,
    NetworkJob,
    Shape,
)
from butfor._core.certify.networks.pairs import fail_by_row
from butfor._core.certify.networks.pools import every_pool, least_z_score, member, some_pool
from butfor._core.certify.networks.tables import add_tables, meet_signs
from butfor._core.certify.networks.terms import list_terms
from butfor._core.runtime.kernels import step

_FEWEST_BINS, _FINENESS = 48, 300
_LEAST_Z_SCORE, _LEAST_OVERLAP = -2.7, -0.02  # below these, a count is not worth its time


@step
def count_shares(job: NetworkJob, shape: Shape) -> tuple[float, float]:
    """Return the shares proved fair and unfair. Either is 1 only if it holds of every point."""
    tables, tolerance = job.tables, job.heads.tolerance
    outcomes, first, second = job.heads.outcomes, some_pool(0), -1
    if tolerance >= 0:
        # The heads are minus the score and the score, so their sum compares two variants.
        for pool, sign in ((every_pool(0), 1.0), (some_pool(0), -1.0)):
            slot = member(job, pool, 0)
            tables.others[0] = member(job, pool + every_pool(1) - every_pool(0), 0)
            tables.scales[0] = 1.0
            tables.constant[slot] += sign * tolerance
            add_tables(job.bundles, tables, slot, 1)
        outcomes = 1
    for outcome in range(1, outcomes):
        pool = some_pool(outcome)
        if least_z_score(job, pool) > least_z_score(job, first):
            first, second = pool, first
        elif second < 0 or least_z_score(job, pool) > least_z_score(job, second):
            second = pool
    # Where the sets of the two likeliest outcomes must overlap, two variants differ.
    overlap = _guess(job, first) + (_guess(job, second) - 1 if second >= 0 else 0.0)
    undecided, steepness = 1 - max(overlap, 0.0), 0.0
    for outcome in range(outcomes):
        share = _guess(job, every_pool(outcome))
        undecided, steepness = undecided - share, steepness + share * (1 - share)
    # Bins are as fine as makes their loss small beside what the tables leave undecided anyway.
    wanted = _FINENESS * steepness / max(undecided, 1e-9)
    bins = int(max(min(wanted, _rough_points(job.grid, shape)), _FEWEST_BINS))
    fair, unfair = 0.0, 0.0
    for outcome in range(outcomes):
        if least_z_score(job, every_pool(outcome)) > _LEAST_Z_SCORE:
            fair += _share(job, every_pool(outcome), bins)
    if fair == 1 or overlap < _LEAST_OVERLAP or (second < 0 and tolerance < 0):
        return fair, 0.0
    if second >= 0 and (_is_paired(job, first) or _is_paired(job, second)):
        failing = job.pools.failing
        fail_by_row(job, first, failing[0])
        fail_by_row(job, second, failing[1])
        for row in range(job.bundles.size[0]):
            unfair += job.bundles.shares[row] * max(1 - failing[0, row] - failing[1, row], 0.0)
        return fair, unfair
    unfair = _share(job, first, bins) + (_share(job, second, bins) - 1 if second >= 0 else 0.0)
    return fair, max(unfair, 0.0)


@step
def _guess(job: NetworkJob, pool: int) -> float:
    """Return about the share of the box where a pool is positive, as if it were normal."""
    return 1 / (1 + math.exp(-1.7 * min(max(least_z_score(job, pool), -20.0), 20.0)))


@step
def _is_paired(job: NetworkJob, pool: int) -> bool:
    return bool(job.pools.size[pool] > 1 and job.bundles.listed[0] > 1)


@step
def _rough_points(grid: Grid, shape: Shape) -> float:
    """Return about four times the points of the box, past which more bins gain nothing."""
    points = 4.0
    for axis in range(shape.free):
        points = min(points * grid.knots[axis] * grid.owned[0, axis], MOST_BINS)
    return points


@step
def _share(job: NetworkJob, pool: int, bins: int) -> float:
    """Return a lower bound on the share of the box where a pool is positive."""
    bundles, tables, slot = job.bundles, job.tables, member(job, pool, 0)
    if least_z_score(job, pool) == math.inf:
        return 1.0
    if _is_paired(job, pool):
        failing, share = job.pools.failing[0], 0.0
        fail_by_row(job, pool, failing)
        for row in range(bundles.size[0]):
            share += bundles.shares[row] * max(1 - failing[row], 0.0)
        return share
    for place in range(1, job.pools.size[pool]):
        meet_signs(bundles, tables, slot, slot + place)
    count = list_terms(job, slot, 0, bins / (8 * tables.deviation[slot]))
    return share_positive(tables.constant[slot], job.term_values, job.terms, count, bins)
