"""The entry of the kernels: splits a batch of boxes, and bounds the parts."""

from typing import NamedTuple

import numpy as np

from butfor._core.certify.kernels import entry, inner
from butfor._core.certify.lanes import aligned, padded
from butfor._core.certify.networks.axes import Integers, integers
from butfor._core.certify.networks.backward import empty_symbols
from butfor._core.certify.networks.box import OPEN, STUCK, Room, bound_box
from butfor._core.certify.networks.domain import (
    HIGH,
    LEVEL,
    LOW,
    Domain,
    end_of_first_half,
    mass_of,
)
from butfor._core.certify.networks.grid import empty_grid
from butfor._core.certify.networks.heads import COLUMNS, empty_tree
from butfor._core.certify.networks.network import Network
from butfor._core.certify.networks.question import Question
from butfor._core.certify.networks.shares import empty_steps, every_slot
from butfor._core.certify.networks.slopes import empty_passes
from butfor._core.certify.networks.tables import empty_tables
from butfor._core.certify.networks.units import empty_units
from butfor._core.certify.references import by_reference
from butfor._core.errors import UnsupportedError
from butfor._core.space.schema import Floats

MAX_ROOM_NUMBERS = 2**26


class Batch(NamedTuple):
    boxes: Integers  # (boxes, 3, features)
    region: Integers  # (boxes,)
    split: Integers  # the feature to split next; -1 to bound the box whole
    parent: Integers
    status: Integers
    lower: Floats  # bounds on the mass that has a witness
    upper: Floats


class Job(NamedTuple):
    network: Network
    domain: Domain
    question: Question
    room: Room
    parents: Batch
    children: Batch  # with room for two of each parent


def empty_batch(count: int, features: int) -> Batch:
    boxes = integers(count, 3, features)
    return Batch(boxes, *integers(4, count), *np.zeros((2, count)))


def empty_room(network: Network, domain: Domain, question: Question) -> Room:
    features, units, layers = len(domain.free), len(network.bias), network.last + 1
    lines = domain.pieces.line
    bent = lines[domain.first_piece[:-1]] != lines[domain.first_piece[1:] - 1]
    axes, knots = padded(features), int(domain.most_knots.max())
    inputs = padded(features + 1 + int(domain.most_knots[bent].sum()))
    rows, slots = inputs + units, every_slot(question.outcomes) + units
    if max(slots * knots * axes, rows * units) > MAX_ROOM_NUMBERS:
        raise UnsupportedError("the features have too many values for a network of this size")
    return Room(
        integers(3, features),
        integers(3, features),
        empty_grid(axes, knots),
        empty_units(layers, units, inputs),
        empty_symbols(layers, units, rows, COLUMNS),
        empty_passes(units, rows, COLUMNS),
        empty_tables(slots, knots, axes),
        empty_tree(units, inputs, axes),
        empty_steps(knots, axes),
        aligned(units),
        aligned(2, units),
    )


@entry
def refine_batch(job: Job) -> int:
    """Fill in the children of the parents, and return how many there are."""
    return _refine(by_reference(job))


@inner
def _refine(job: Job) -> int:
    domain, parents, children, box, count = job.domain, job.parents, job.children, job.room.box, 0
    for parent in range(len(parents.boxes)):
        feature, region = parents.split[parent], parents.region[parent]
        halved = feature >= 0 and not domain.is_protected[feature]
        for half in range(1 + halved):
            for row in range(3):
                for column in range(len(domain.free)):
                    box[row, column] = parents.boxes[parent, row, column]
            if halved:
                end = end_of_first_half(domain, feature, box[LOW, feature], box[HIGH, feature])
                box[LOW if half else HIGH, feature] = end + half
            elif feature >= 0:
                box[LEVEL, feature] += 1
            status, fair, unfair, split = bound_box(
                job.network, domain, job.question, job.room, region
            )
            for row in range(3):
                for column in range(len(domain.free)):
                    children.boxes[count, row, column] = box[row, column]
            mass = mass_of(domain, box)
            children.lower[count], children.upper[count] = mass * unfair, mass * (1 - fair)
            children.status[count] = STUCK if status == OPEN and mass == 0 else status
            children.region[count], children.split[count] = region, split
            children.parent[count] = parent
            count += 1
    return count
