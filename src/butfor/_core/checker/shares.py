"""Bounds the share of a box that has a witness, from a table for each variant and outcome."""

import math
from typing import NamedTuple

import numpy as np

from butfor._core.checker.advice import Blame, blame_table, choose_cut
from butfor._core.checker.certificate import Cells
from butfor._core.checker.circuit import Circuit
from butfor._core.checker.compiled import cached, step
from butfor._core.checker.forest import Forest, Walk, walk_trees
from butfor._core.checker.lines import BELOW, FLAT, Units, bound_sources, bound_units, table_below
from butfor._core.checker.tables import (
    Slices,
    combine,
    lowest,
    meet,
    meet_signs,
    moments,
    share_positive,
    shift,
)
from butfor._core.space.schema import Floats, Indices, Mask

# These are part of the format: other values would confirm other claims.
_SLICES = 32  # of a number; a category has one for each value
_COARSE_BINS, _FINE_BINS = 128, 1024
_WORTH_FINE_BINS = 0.25  # the undecided share below which a box is counted again


class Domain(NamedTuple):
    places: Indices  # (features + 1,): where each feature's cells start in `weights`
    weights: Floats
    slices: Indices  # (features,): the most that a box has; 1 for a protected feature
    changed: Mask  # (features,): those in which variants differ
    offsets: Indices  # (features,): where a changed feature's slices start in `moves`
    moves: Cells  # (variants, ...): the cell that a variant has in place of a slice's first


class Room(NamedTuple):
    """All the memory that `bound_boxes` writes to."""

    slices: Slices
    walk: Walk
    units: Units
    blame: Blame
    scratch: Floats  # (4, slices)
    every: Floats  # (outcomes, slices): positive only where every variant has the outcome
    some: Floats  # (outcomes, slices): positive only where a variant that is somebody has it
    merits: Floats  # (outcomes,)
    heard: Mask  # (units,)


def make_room(domain: Domain, circuit: Circuit, forest: Forest) -> Room:
    features, slices, units = len(domain.slices), domain.slices.sum(), len(circuit.bias)
    nodes, outcomes, zeros = len(forest.left), len(circuit.leads), np.zeros
    widest = domain.slices[circuit.features].max(initial=0)
    return Room(
        Slices(
            starts=zeros(features + 1, np.intp),
            shares=zeros(slices),
            own=zeros((2, slices), np.intp),
            seen=zeros((2, slices), np.intp),
            low=zeros(features),
            high=zeros(features),
            bins=zeros((2, _FINE_BINS + 1)),
        ),
        Walk(zeros(nodes, np.intp), 0 * forest.roots, zeros(nodes, np.intp), zeros(nodes)),
        Units(
            low=zeros(units),
            high=zeros(units),
            error=zeros(units),
            slopes=zeros((units, 3)),
            shifts=zeros((units, 3)),
            columns=zeros((len(circuit.features), 2, widest)),
            multipliers=zeros(units),
            center=zeros(units),
            spread=zeros((units, features)),
        ),
        Blame(zeros(features), zeros(len(forest.features)), zeros(nodes)),
        scratch=zeros((4, slices)),
        every=zeros((outcomes, slices)),
        some=zeros((outcomes, slices)),
        merits=zeros(outcomes),
        heard=zeros(units, bool),
    )


def most_slices(cells: int, *, category: bool) -> int:
    return cells if category else min(cells, _SLICES)


@cached
def bound_boxes(
    domain: Domain, circuit: Circuit, forest: Forest, room: Room,
    first: Cells, stop: Cells, surely: Mask, maybe: Mask, shares: Floats, cuts: Indices,
) -> None:  # fmt: skip
    """Write bounds on each box's share that has a witness, and advice on a cut: (boxes, 2) each.

    `first` and `stop` are (boxes, features), and `surely` and `maybe` (boxes, variants). An upper
    bound is 0 only if nobody in the box has a witness. No box depends on another.
    """
    for box in range(len(first)):
        _slice_box(domain, first[box], stop[box], room.slices)
        room.blame.features[:] = 1e-200
        room.blame.tests[:] = 0.0
        if not _tabulate(domain, circuit, forest, room, surely[box], maybe[box]):
            shares[box, 0], shares[box, 1] = 0.0, 1.0
        elif not _is_heard(circuit, room.heard):
            shares[box, 0], shares[box, 1] = 0.0, 0.0
        else:
            shares[box, 0], shares[box, 1] = _count(circuit, room)
        cuts[box, 0], cuts[box, 1] = choose_cut(forest, room.slices, room.blame)


@step
def _slice_box(domain: Domain, first: Cells, stop: Cells, slices: Slices) -> None:
    for feature in range(len(first)):
        low, start = np.intp(first[feature]), slices.starts[feature]
        cells, total = np.intp(stop[feature]) - low, 0.0
        count = min(cells, domain.slices[feature])
        for each in range(count):
            a, b, weight = low + cells * each // count, low + cells * (each + 1) // count, 0.0
            for cell in range(a, b):
                weight += domain.weights[domain.places[feature] + cell]
            slices.own[0, start + each], slices.own[1, start + each] = a, b
            slices.shares[start + each], total = weight, total + weight
        for each in range(start, start + count):
            slices.shares[each] /= total
        slices.starts[feature + 1] = start + count


@step
def _see_variant(domain: Domain, variant: int, slices: Slices) -> None:
    for feature in range(len(domain.slices)):
        for each in range(slices.starts[feature], slices.starts[feature + 1]):
            first, stop = slices.own[0, each], slices.own[1, each]
            if domain.changed[feature]:
                first = np.intp(domain.moves[variant, domain.offsets[feature] + first])
                stop = first + 1
            slices.seen[0, each], slices.seen[1, each] = first, stop


@step
def _tabulate(
    domain: Domain, circuit: Circuit, forest: Forest, room: Room, surely: Mask, maybe: Mask
) -> bool:
    """Fill in `every` and `some`, and mark in `heard` the units that can pass a difference on."""
    slices, units, classes = room.slices, room.units, math.isnan(circuit.gap)
    own, table, other, spare = room.scratch[0], room.scratch[1], room.scratch[2], room.scratch[3]
    columns, done = len(circuit.features), 0
    room.heard[:] = False
    room.merits[:] = -math.inf
    for variant in range(len(maybe)):
        if not maybe[variant]:
            continue
        _see_variant(domain, variant, slices)
        bound_sources(circuit, slices, units)
        trees_hear = walk_trees(forest, domain.changed, slices, room.walk)
        if not bound_units(circuit, forest, slices, room.walk, units, table):
            return False
        for unit in range(len(circuit.bias)):
            if unit < columns:
                room.heard[unit] = domain.changed[circuit.features[unit]]
            elif unit < columns + len(circuit.reach):
                room.heard[unit] |= trees_hear
            else:
                room.heard[unit] |= units.low[unit] != 0 or units.high[unit] != 0
        for outcome in range(len(circuit.leads)):
            for place in range(circuit.leads.shape[1]):
                lead = circuit.leads[outcome, place]
                if not _best_table(circuit, forest, room, lead, table if place else own, other):
                    return False
                if place:
                    meet_signs(own, table, spare, slices)
            merit = _merit(own, slices, classes)
            if surely[variant] and merit > room.merits[outcome]:
                room.merits[outcome] = merit
                combine(room.some[outcome], 0.0, own, 1.0, slices)
            if not done:
                combine(room.every[outcome], 0.0, own, 1.0, slices)
            elif classes:
                meet_signs(room.every[outcome], own, spare, slices)
            else:
                meet(room.every[outcome], own, spare, slices)
        done += 1
    if done < 2:  # there is nobody to differ from
        room.heard[:] = False
    return True


@step
def _best_table(
    circuit: Circuit, forest: Forest, room: Room, lead: int, table: Floats, other: Floats
) -> bool:
    """Write the more promising of two tables below a lead. Return False if it is not finite."""
    slices, walk, units, classes = room.slices, room.walk, room.units, math.isnan(circuit.gap)
    table_below(circuit, forest, slices, walk, units, lead, 1.0, BELOW, table)
    blame_table(circuit, forest, slices, walk, units, lead, table, room.blame)
    if not len(forest.outputs):
        table_below(circuit, forest, slices, walk, units, lead, 1.0, FLAT, other)
        if _merit(other, slices, classes) > _merit(table, slices, classes):
            combine(table, 0.0, other, 1.0, slices)
    return not math.isnan(lowest(table, slices))


@step
def _merit(table: Floats, slices: Slices, classes: bool) -> float:
    mean, deviation = moments(table, slices)
    if not classes:
        return mean
    return math.inf if lowest(table, slices) > 0 else mean / deviation


@step
def _is_heard(circuit: Circuit, heard: Mask) -> bool:
    """Tell whether a lead can differ between variants. A unit with the same inputs is the same."""
    for unit in range(len(circuit.features) + len(circuit.reach), len(circuit.bias)):
        first, offset, differs = circuit.first[unit], circuit.offsets[unit], False
        for at in range(circuit.stop[unit] - first):
            if heard[first + at] and circuit.weights[offset + at] != 0:
                differs = True
                break
        heard[unit] &= differs
    # Every score that can change the decision is in a lead.
    found = False
    for outcome in range(len(circuit.leads)):
        for place in range(circuit.leads.shape[1]):
            found |= heard[circuit.leads[outcome, place]]
    return found


@step
def _count(circuit: Circuit, room: Room) -> tuple[float, float]:
    slices, every, some, classes = room.slices, room.every, room.some, math.isnan(circuit.gap)
    if not classes:
        combine(every[0], 1.0, every[1], 1.0, slices)  # below gap + least score - greatest
        combine(some[0], 1.0, some[1], 1.0, slices)  # below gap + one score - another
        shift(some[0], slices, -2 * circuit.gap)
    lower, upper = 0.0, 1.0
    for bins in (_COARSE_BINS, _FINE_BINS):
        # Outcomes exclude each other, so the shares with one outcome for all variants add up.
        alike = best = second = 0.0
        for outcome in range(len(every) if classes else 1):
            share = share_positive(every[outcome], slices, bins)
            if share == 1:
                return 0.0, 0.0
            alike += share
            if room.merits[outcome] > -math.inf:
                share = share_positive(some[outcome], slices, bins)
                best, second = max(best, share), max(second, min(best, share))
        # Whoever is in both sets has two outcomes, and that is at least the excess over 1.
        lower, upper = max(lower, best + second - 1 if classes else best), min(upper, 1 - alike)
        if upper - lower > _WORTH_FINE_BINS:
            break
    return lower, upper
