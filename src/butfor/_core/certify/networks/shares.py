"""Counts the shares of a box that its tables prove fair and unfair."""

import math

from butfor._core.certify.counting import share_positive
from butfor._core.certify.networks.job import (
    MOST_BINS,
    OUTCOMES,
    Grid,
    NetworkJob,
    Shape,
    Tables,
)
from butfor._core.certify.networks.tables import add_tables, z_score
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import WIDTH, at

_FEWEST_BINS, _FINENESS = 48, 600
_LEAST_Z_SCORE, _LEAST_OVERLAP = -2.7, -0.02  # below these, a count is not worth its time


@step
def every_slot(outcome: int) -> int:
    """The table that is positive only where every variant has this outcome."""
    return OUTCOMES + 2 * outcome


@step
def some_slot(outcome: int) -> int:
    """The table that is positive only where some variant has this outcome."""
    return every_slot(outcome) + 1


@step
def count_shares(job: NetworkJob, shape: Shape) -> tuple[float, float]:
    """Return the shares proved fair and unfair. Either is 1 only if it holds of every point."""
    grid, tables, tolerance = job.grid, job.tables, job.heads.tolerance
    outcomes, first, second = job.heads.outcomes, some_slot(0), -1
    if tolerance >= 0:
        # The heads are minus the score and the score, so their sum compares two variants.
        for slot, sign in ((every_slot(0), 1.0), (some_slot(0), -1.0)):
            tables.others[0], tables.scales[0] = slot + every_slot(1) - every_slot(0), 1.0
            tables.constant[slot] += sign * tolerance
            add_tables(job.bundles, tables, slot, 1)
        outcomes = 1
    for outcome in range(1, outcomes):
        slot = some_slot(outcome)
        if z_score(tables, slot) > z_score(tables, first):
            first, second = slot, first
        elif second < 0 or z_score(tables, slot) > z_score(tables, second):
            second = slot
    # Where the sets of the two likeliest outcomes must overlap, two variants differ.
    overlap = _guess(tables, first) + (_guess(tables, second) - 1 if second >= 0 else 0.0)
    undecided, steepness = 1 - max(overlap, 0.0), 0.0
    for outcome in range(outcomes):
        share = _guess(tables, every_slot(outcome))
        undecided, steepness = undecided - share, steepness + share * (1 - share)
    # Bins are as fine as makes their loss small beside what the tables leave undecided anyway.
    wanted = _FINENESS * steepness / max(undecided, 1e-9)
    bins = int(max(min(wanted, _rough_points(grid, shape)), _FEWEST_BINS))
    fair, unfair = 0.0, 0.0
    for outcome in range(outcomes):
        if z_score(tables, every_slot(outcome)) > _LEAST_Z_SCORE:
            fair += _share(job, every_slot(outcome), bins)
    if fair < 1 and overlap > _LEAST_OVERLAP and (second >= 0 or tolerance >= 0):
        unfair = _share(job, first, bins)
        if second >= 0:
            unfair += _share(job, second, bins) - 1
    return fair, max(unfair, 0.0)


@step
def _guess(tables: Tables, slot: int) -> float:
    """Return about the share of the box where a table is positive, as if it were normal."""
    return 1 / (1 + math.exp(-1.7 * min(max(z_score(tables, slot), -20.0), 20.0)))


@step
def _rough_points(grid: Grid, shape: Shape) -> float:
    """Return about four times the points of the box, past which more bins gain nothing."""
    points = 4.0
    for axis in range(shape.free):
        points = min(points * grid.knots[axis] * grid.owned[0, axis], MOST_BINS)
    return points


@step
def _share(job: NetworkJob, slot: int, bins: int) -> float:
    """Return a lower bound on the share of the box where a table is positive.

    A bundle of several digits lists all its points. In any other, the positions between two knots
    are taken in runs that rise by about one bin, each run at its least value. The protected axes
    must be pinned.
    """
    bundles, tables, terms, values = job.bundles, job.tables, job.terms, job.term_values
    if tables.floor[slot] > 0:
        return 1.0
    count, per_bin, own = 0, bins / (8 * tables.deviation[slot]), tables.values[slot]
    spare = len(values) - len(own)
    for bundle in range(bundles.total[0]):
        terms.starts[bundle], start = count, bundles.starts[bundle]
        digit = bundles.first_digit[bundle]
        if bundles.first_digit[bundle + 1] > digit + 1 or bundles.slices[bundle] > 1:
            for place in range(0, bundles.size[bundle], WIDTH):
                values[at(count + place)] = own[at(start + place)]
                terms.chances[at(count + place)] = bundles.shares[at(start + place)]
            count += bundles.size[bundle]
            continue
        for place in range(bundles.size[bundle]):
            knot = bundles.first_knot[digit] + place
            value, share, owned = own[start + place], bundles.share[knot], bundles.owned[knot]
            if owned == 1:
                values[count], terms.chances[count] = value, share
                count += 1
                continue
            rise = (own[start + place + 1] - value) / owned
            value, rise = min(value, value + rise * (owned - 1)), abs(rise)
            runs = min(owned, 1 + int(min(rise * owned * per_bin, spare)))
            length, chance, done, spare = owned / runs, share / owned, 0, spare - (runs - 1)
            for run in range(1, runs + 1):
                upto = int(run * length) if run < runs else owned
                values[count], terms.chances[count] = value + rise * done, chance * (upto - done)
                count, done = count + 1, upto
    terms.starts[bundles.total[0]] = count
    return share_positive(tables.constant[slot], values, terms, bundles.total[0], bins)
