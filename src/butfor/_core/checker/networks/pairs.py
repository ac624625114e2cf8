"""Counts a pool, by trying every pair of a *row* and a *column*: points of the first two bundles.

The other bundles are the *rest*. Give each table a positive scale, and move any constants between
its pair and its rest. All the tables are then positive for whoever has a positive sum of the least
pair and the least rest. The rests are merged term by term, and convolved.
"""

import math

from butfor._core.checker.counting import add_term
from butfor._core.checker.job import CheckerJob
from butfor._core.checker.networks.bundles import (
    CONSTANT,
    DEVIATION,
    HIGH,
    LOW,
    MEAN,
    summarize,
    z_score,
)
from butfor._core.checker.networks.digits import SAME_WEIGHT
from butfor._core.checker.networks.pools import NOBODY
from butfor._core.checker.tables import ROUNDING, SHARE_ERROR
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import BREADTH, WIDTH, across, at, filled, larger, smaller
from butfor._core.runtime.kernels.views import fill
from butfor._core.space.schema import Floats

_BINS = 1024  # of the rest
_MOST_SPARE = 8191  # in bins: what a row or a column can make up for
_MOST_LACK = 2 * _MOST_SPARE  # nothing makes up for this, and two of it fit a short


@step
def fail_by_row(job: CheckerJob, pool: int, failing: Floats) -> None:
    """Write for each row at least the share of its people who are not in a pool."""
    pools, bundles, count = job.pools, job.bundles, job.pools.sizes[pool]
    fill(failing, 1.0 * (count == NOBODY))
    if count <= 0:
        return None
    rest, zero, used = bundles.spare[0], job.slices.histograms.shape[1] // 2, 0
    _merge_rests(job, pool, rest)
    if math.isnan(rest[LOW]):
        return fill(failing, 1.0)
    per_bin, turn = _BINS / max(rest[HIGH] - rest[LOW], 1.0), 0
    for bundle in range(bundles.total[0] - 1, 1, -1):  # the narrow ones first
        term, parts = bundles.terms[bundle], (bundles.starts[bundle], bundles.starts[bundle + 1])
        most = int((term[HIGH] - term[LOW]) * per_bin)
        if most:
            bins = used, 0, min(used + most, _BINS + 1)
            add_term(job.slices, turn, rest, bundles.shares, parts, term[LOW], per_bin, _BINS, bins)
            used, turn = bins[2], 1 - turn
    # Whoever lacks i bins fails only if their rest adds at most i - 1.
    chances = job.slices.histograms[turn]
    chances[zero + used] = 1.0
    for member in range(count):
        _round_pair(job, pool, member, rest[LOW], per_bin)
    lacks, shares, second = pools.lacks, bundles.shares, bundles.starts[1]
    error = SHARE_ERROR + 2 * SAME_WEIGHT * len(job.digits.left)
    for row in range(bundles.sizes[0]):
        for start in range(0, bundles.sizes[1], 2 * BREADTH):
            p, q = across(start), across(start + BREADTH)
            a = b = larger(smaller(lacks[p], 0), 0)
            for member in range(count):
                own, others = pools.rows[row, member], pools.columns[member]
                a, b = larger(a, others[p] + own), larger(b, others[q] + own)
            lacks[p], lacks[q] = smaller(a, used + 1), smaller(b, used + 1)
        e = f = g = h = 0.0
        for column in range(0, bundles.sizes[1], 4):  # the padding has no share
            e += chances[zero - 1 + lacks[column]] * shares[second + column]
            f += chances[zero - 1 + lacks[column + 1]] * shares[second + column + 1]
            g += chances[zero - 1 + lacks[column + 2]] * shares[second + column + 2]
            h += chances[zero - 1 + lacks[column + 3]] * shares[second + column + 3]
        failing[row] = e + f + g + h + error
    return None


@step
def _round_pair(job: CheckerJob, pool: int, member: int, least_rest: float, per_bin: float) -> None:
    """Write what each row and each column of a table lacks, in bins. The columns center on 0."""
    pools, bundles, table = job.pools, job.bundles, job.pools.tables[pool, member]
    scale, second = pools.scales[member] * per_bin, bundles.starts[1]
    middle, base = (
        pools.terms[member, 1, 0] * scale,
        (pools.constants[member] + least_rest) * per_bin,
    )
    base += middle - 1e-3 - ROUNDING * (abs(middle) + abs(base))
    for row in range(bundles.sizes[0]):
        pools.rows[row, member] = _lack(table[WIDTH + row] * scale + base)
    for column in range(bundles.sizes[1]):
        pools.columns[member, column] = _lack(table[second + column] * scale - middle)


@step
def _lack(bins: float) -> int:
    """Round up what a number lacks of 0."""
    return (
        _MOST_LACK - int(min(bins, _MOST_SPARE) + _MOST_LACK) if bins > -_MOST_LACK else _MOST_LACK
    )


@step
def _merge_rests(job: CheckerJob, pool: int, rest: Floats) -> None:
    """Choose the scales and the constants, and write a table below every rest.

    A safer table is scaled up. What it is then ahead by is shared out among its terms, by their
    deviations, so that it lowers the merged rest least.
    """
    pools, bundles, tables = job.pools, job.bundles, job.pools.tables[pool]
    weakest = level = math.inf
    for member in range(pools.sizes[pool]):
        weakest = min(weakest, z_score(tables[member]))
    for member in range(pools.sizes[pool]):
        table, terms, variance = tables[member], pools.terms[member], 0.0
        summarize(bundles, table)
        for bundle in range(1, bundles.total[0]):
            terms[bundle, 0] = bundles.terms[bundle, MEAN]
            terms[bundle, 1] = bundles.terms[bundle, DEVIATION]
            variance += terms[bundle, 1] * terms[bundle, 1] * (bundle > 1)
        whole, ahead = table[DEVIATION], 1 + 0.1 * min(z_score(table) - weakest, 3.0)
        terms[1, 1] = math.sqrt(abs(whole * whole - variance))  # that of the pair
        unit = 0.5 * whole + 1.25 * math.sqrt(variance + 0.003 * whole * whole)
        pools.scales[member] = ahead * ahead / unit
        level = min(level, pools.scales[member] * table[MEAN])
    for place in range(0, bundles.starts[bundles.total[0]], WIDTH):
        rest[at(place)] = filled(math.inf if place >= bundles.starts[2] else 0.0)
    for member in range(pools.sizes[pool]):
        table, terms, scale, spread = (
            tables[member],
            pools.terms[member],
            pools.scales[member],
            1e-300,
        )
        for bundle in range(1, bundles.total[0]):
            spread += terms[bundle, 1]
        constant, lead = table[CONSTANT] * scale, (scale * table[MEAN] - level) / spread
        size = abs(constant)
        for bundle in range(2, bundles.total[0]):
            moved = lead * terms[bundle, 1] - scale * terms[bundle, 0]
            constant, size = constant - moved, size + abs(moved)
            for place in range(bundles.starts[bundle], bundles.starts[bundle + 1], WIDTH):
                rest[at(place)] = smaller(rest[at(place)], table[at(place)] * scale + moved)
        pools.constants[member] = constant - ROUNDING * size
    summarize(bundles, rest)
