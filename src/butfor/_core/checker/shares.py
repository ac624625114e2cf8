"""Bounds the share of a box that has a witness, from a table for each variant and outcome."""

import math

import numpy as np

from butfor._core.checker.advice import choose_cut, choose_test_cut, score_forks, score_table
from butfor._core.checker.branches import bound_lead
from butfor._core.checker.certificate import Cells
from butfor._core.checker.charges import list_branches
from butfor._core.checker.circuit import Circuit
from butfor._core.checker.counting import MOST_BINS, ROOM, count_finely, meet_evenly
from butfor._core.checker.forest import walk_trees
from butfor._core.checker.job import MOST_KINKS, CellTable, CheckerJob
from butfor._core.checker.kinks import find_kinks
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
from butfor._core.runtime.kernels.views import allocate, fill
from butfor._core.space.schema import Floats, Mask

# These are part of the format: other values would confirm other claims.
_SLICES, _FINE_SLICES = 32, 128  # of a number; a category has one for each value
_COARSE_BINS, _FINE_BINS = 128, 1024
_WORTH_FINE_BINS = 0.25  # the undecided share below which a box is counted again
_BINS_FOR_CHARGES, _WORTH_MOST_BINS = 512, 0.1


def most_slices(cells: int, format: int, *, by_cell: bool) -> int:
    return cells if by_cell else min(cells, _FINE_SLICES if format > 1 else _SLICES)


def make_job(blank: CheckerJob) -> CheckerJob:
    """Give a job its workspace."""
    circuit, forest, slices = blank.circuit, blank.forest, blank.domain.slices
    return allocate(
        blank,
        boxes=len(blank.first), features=len(slices), starts=len(slices) + 1, slices=slices.sum(),
        widest=slices[circuit.features].max(initial=0), columns=len(circuit.features),
        units=len(circuit.bias), outcomes=len(circuit.leads), bins=_FINE_BINS + 1,
        roots=len(forest.roots), nodes=len(forest.left), tests=len(forest.features),
        branches=len(blank.sets.spans), slots=blank.sets.origins[-1], room=ROOM,
        places=len(circuit.features) + MOST_KINKS,
    )  # fmt: skip


@kernel
def bound_boxes(job: CheckerJob) -> None:
    """Fill in the results. An upper bound is 0 only if nobody in the box has a witness.

    No box depends on another, and every processor gets the same bits. A claim that held where it
    was written therefore holds where it is checked.
    """
    for box in range(len(job.first)):
        _slice_box(job.domain, job.first[box], job.stop[box], job.slices)
        fill(job.branching.features, 1e-200)
        fill(job.branching.tests, 0.0)
        if not _tabulate(job, job.surely[box], job.maybe[box]):
            job.shares[box, 0], job.shares[box, 1] = 0.0, 1.0
        elif _lead_may_differ(job.circuit, job.may_differ):
            job.shares[box, 0], job.shares[box, 1] = _count(job)
        feature, cell = choose_test_cut(job) if len(job.sets.spans) else (-1, 0)
        if feature < 0:
            feature, cell = choose_cut(job.forest, job.slices, job.branching)
        job.cuts[box, 0], job.cuts[box, 1] = feature, cell


@step
def _slice_box(domain: CellTable, first: Cells, stop: Cells, slices: Slices) -> None:
    for feature in range(len(first)):
        low, start = np.intp(first[feature]), slices.starts[feature]
        cells, total = np.intp(stop[feature]) - low, 0.0
        count = min(cells, domain.slices[feature])
        for part in range(count):
            a, b, weight = low + cells * part // count, low + cells * (part + 1) // count, 0.0
            for cell in range(a, b):
                weight += domain.weights[domain.places[feature] + cell]
            slices.own[0, start + part], slices.own[1, start + part] = a, b
            slices.shares[start + part], total = weight, total + weight
        for part in range(start, start + count):
            slices.shares[part] /= total
        slices.starts[feature + 1] = start + count


@step
def _see_variant(domain: CellTable, variant: int, slices: Slices) -> None:
    for feature in range(len(domain.slices)):
        for part in range(slices.starts[feature], slices.starts[feature + 1]):
            first, stop = slices.own[0, part], slices.own[1, part]
            if domain.changed[feature]:
                first = np.intp(domain.moves[variant, domain.offsets[feature] + first])
                stop = first + 1
            slices.seen[0, part], slices.seen[1, part] = first, stop


@step
def _tabulate(job: CheckerJob, surely: Mask, maybe: Mask) -> bool:
    """Fill in `every` and `some`, and mark the units that can pass a difference on."""
    domain, circuit, forest = job.domain, job.circuit, job.forest
    slices, units, classes = job.slices, job.units, math.isnan(circuit.gap)
    own, table, other, spare = job.scratch[0], job.scratch[1], job.scratch[2], job.scratch[3]
    columns, done, by_charges = len(circuit.features), 0, len(job.sets.spans) > 0
    fill(job.may_differ, False)
    fill(job.merits, -math.inf)
    for variant in range(len(maybe)):
        if not maybe[variant]:
            continue
        _see_variant(domain, variant, slices)
        bound_sources(circuit, slices, units)
        if by_charges:
            trees_differ = list_branches(forest, job.sets, domain.changed, slices, job.branches)
        else:
            trees_differ = walk_trees(forest, domain.changed, slices, job.walk)
        if not bound_units(job, table):
            return False
        for unit in range(len(circuit.bias)):
            if unit < columns:
                job.may_differ[unit] = domain.changed[circuit.features[unit]]
            elif unit < columns + len(circuit.reach):
                job.may_differ[unit] |= trees_differ
            else:
                job.may_differ[unit] |= units.low[unit] != 0 or units.high[unit] != 0
        may_branch = job.format > 1 and classes and not len(forest.outputs)
        settled = may_branch and _is_settled(job, table)
        branches = may_branch and not settled and find_kinks(job)
        for outcome in range(len(circuit.leads)):
            for place in range(circuit.leads.shape[1]):
                lead, written = circuit.leads[outcome, place], table if place else own
                if branches:
                    bound_lead(job, lead, written)
                else:
                    _best_table(job, lead, written, other, not settled)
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
def _is_settled(job: CheckerJob, table: Floats) -> bool:
    """Tell whether lines alone give the variant one outcome throughout the box."""
    leads = job.circuit.leads
    for outcome in range(len(leads)):
        for below in (BELOW, FLAT):
            holds = True
            for place in range(leads.shape[1]):
                table_below(job, leads[outcome, place], 1.0, below, table)
                holds &= lowest(table, job.slices) > 0
            if holds:
                return True
    return False


@step
def _best_table(job: CheckerJob, lead: int, table: Floats, other: Floats, scored: bool) -> None:
    """Write the more promising of two tables below a lead."""
    slices, classes = job.slices, math.isnan(job.circuit.gap)
    table_below(job, lead, 1.0, BELOW, table)
    if scored:
        score_table(job, lead, table)
    if not len(job.forest.outputs):
        table_below(job, lead, 1.0, FLAT, other)
        if _merit(other, slices, classes) > _merit(table, slices, classes):
            combine(table, 0.0, other, 1.0, slices)


@step
def _merit(table: Floats, slices: Slices, classes: bool) -> float:
    return z_score(table, slices) if classes else moments(table, slices)[0]


@step
def _lead_may_differ(circuit: Circuit, may_differ: Mask) -> bool:
    """Tell whether a lead can differ between variants. A unit with the same inputs is the same."""
    for unit in range(len(circuit.features) + len(circuit.reach), len(circuit.bias)):
        first, offset, differs = circuit.first[unit], circuit.offsets[unit], False
        for at in range(circuit.stop[unit] - first):
            if may_differ[first + at] and circuit.weights[offset + at] != 0:
                differs = True
                break
        may_differ[unit] &= differs
    # Every score that can change the decision is in a lead.
    found = False
    for outcome in range(len(circuit.leads)):
        for place in range(circuit.leads.shape[1]):
            found |= may_differ[circuit.leads[outcome, place]]
    return found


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
    for bins in (_BINS_FOR_CHARGES, MOST_BINS) if by_charges else (_COARSE_BINS, _FINE_BINS):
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
    return share_positive(table, job.slices, bins, job.format)
