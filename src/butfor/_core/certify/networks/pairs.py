"""Counts where all the tables of a pool are positive, by trying every pair of points.

To merge the tables into one would lose most of what branching won. So the first bundle's points
are *rows*, the second's are *columns*, and each pair of a row and a column takes the least of the
tables. Only the other bundles, the *rest*, are merged, and they hold little of the variance.
"""

import math

from butfor._core.certify.counting import SLACK, cumulate, measure_terms
from butfor._core.certify.networks.job import AT_HAND, NetworkJob
from butfor._core.certify.networks.pools import least_z_score, member
from butfor._core.certify.networks.tables import bundle_moments, z_score
from butfor._core.certify.networks.terms import list_terms
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import BREADTH, WIDTH, across, at, larger, smaller
from butfor._core.runtime.kernels.views import fill
from butfor._core.space.schema import Floats

_MEAN, _DEVIATION = range(2)
_BINS = 1024  # of the rest
_RESCALE = 0.2  # a table is scaled by exp(_RESCALE * its lead over the weakest)
_FARTHEST = 8191.0  # in bins; twice this, twice, still fits a short


@step
def fail_by_row(job: NetworkJob, pool: int, failing: Floats) -> None:
    """Write for each row an upper bound on the chance that a table of the pool is not positive."""
    bundles, pools, terms, count = job.bundles, job.pools, job.terms, job.pools.size[pool]
    if count == 0:
        fill(failing, 0.0)
        return
    _merge_rest(job, pool)
    listed = list_terms(job, AT_HAND, 2, _BINS / 6)
    floor, span, _ = measure_terms(0.0, job.term_values, terms, listed)
    per_bin = _BINS / max(span, 1.0)
    current, used = cumulate(job.term_values, terms, listed, per_bin, _BINS + 2, -math.inf)
    # A pair that lacks i bins fails only if the rest rises by at most i - 1.
    chances, zero = terms.histograms[current], terms.histograms.shape[1] // 2
    chances[zero + used] = 1.0
    rows, columns, second = bundles.size[0], bundles.size[1], bundles.starts[1]
    for place in range(count):
        own, scale = job.tables.values[member(job, pool, place)], pools.scales[place] * per_bin
        middle = bundle_moments(bundles, own, 1)[_MEAN] * scale
        offset = (pools.constants[place] + floor) * per_bin + middle - 1e-3 - abs(middle) * SLACK
        for row in range(rows):
            pools.rows[row, place] = _lack(own[row] * scale + offset)
        for column in range(columns):
            pools.columns[place, column] = _lack(own[second + column] * scale - middle)
    lacks, shares = pools.lacks, bundles.shares
    for row in range(rows):
        for start in range(0, columns, 4 * BREADTH):
            p, q = across(start), across(start + BREADTH)
            r, s = across(start + 2 * BREADTH), across(start + 3 * BREADTH)
            a = b = c = d = smaller(larger(lacks[p], 0), 0)
            for place in range(count):
                lack, others = pools.rows[row, place], pools.columns[place]
                a, b = larger(a, others[p] + lack), larger(b, others[q] + lack)
                c, d = larger(c, others[r] + lack), larger(d, others[s] + lack)
            lacks[p], lacks[q] = smaller(a, used + 1), smaller(b, used + 1)
            lacks[r], lacks[s] = smaller(c, used + 1), smaller(d, used + 1)
        e = f = g = h = 0.0
        for column in range(0, columns, 4):  # the padding has no share
            e += chances[zero - 1 + lacks[column]] * shares[second + column]
            f += chances[zero - 1 + lacks[column + 1]] * shares[second + column + 1]
            g += chances[zero - 1 + lacks[column + 2]] * shares[second + column + 2]
            h += chances[zero - 1 + lacks[column + 3]] * shares[second + column + 3]
        failing[row] = e + f + g + h + SLACK


@step
def _lack(bins: float) -> int:
    """Round up what a value lacks of zero. Past the upper limit, nothing can make up for it."""
    return int(2 * _FARTHEST) - int(max(min(bins, _FARTHEST), -2 * _FARTHEST) + 2 * _FARTHEST)


@step
def _merge_rest(job: NetworkJob, pool: int) -> None:
    """Scale each table, move a constant from its pair to its rest, and merge rests in AT_HAND."""
    bundles, tables, pools = job.bundles, job.tables, job.pools
    merged, weakest, level = tables.values[AT_HAND], least_z_score(job, pool), math.inf
    for place in range(pools.size[pool]):
        slot, variance = member(job, pool, place), 0.0
        for bundle in range(2, bundles.total[0]):
            own = pools.moments[place, bundle]
            own[_MEAN], own[_DEVIATION] = bundle_moments(bundles, tables.values[slot], bundle)
            variance += own[_DEVIATION] ** 2
        whole = tables.deviation[slot]
        pools.moments[place, 0, _DEVIATION] = math.sqrt(abs(whole * whole - variance))
        lead = min(z_score(tables, slot) - weakest, 3.0)
        # Rests merge best at equal deviations, and pairs at equal wholes. This lies between.
        unit = 0.5 * whole + 1.25 * math.sqrt(variance + 0.003 * whole * whole)
        pools.scales[place] = math.exp(_RESCALE * lead) / unit
        level = min(level, pools.scales[place] * tables.mean[slot])
    for place in range(pools.size[pool]):
        slot, scale, deviations = member(job, pool, place), pools.scales[place], 1e-300
        for bundle in range(2, bundles.total[0]):
            deviations += pools.moments[place, bundle, _DEVIATION]
        lead = scale * tables.mean[slot] - level
        lead /= deviations + pools.moments[place, 0, _DEVIATION]
        constant = tables.constant[slot] * scale
        size = abs(constant)
        for bundle in range(2, bundles.total[0]):
            own = pools.moments[place, bundle]
            shift = lead * own[_DEVIATION] - scale * own[_MEAN]
            constant, size = constant - shift, size + abs(shift)
            for start in range(bundles.starts[bundle], bundles.starts[bundle + 1], WIDTH):
                value = tables.values[slot, at(start)] * scale + shift
                merged[at(start)] = smaller(merged[at(start)], value) if place else value
        pools.constants[place] = constant - size * SLACK
