"""The axes of all features and what they add to each unit, packed for the kernels."""

from typing import NamedTuple

import numpy as np

from butfor._core.certify.networks.axes import Positions
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.views import aligned
from butfor._core.space.schema import Floats, Indices, Mask
from butfor._core.space.variants import Variants

KNOTS = 8  # for a feature that lies in one piece
# What a line adds to a unit is BASE + SLOPE * code, and its size is in the same form.
BASE, SLOPE, BASE_SIZE, SLOPE_SIZE = range(4)
# A box has shape (3, features): the least and the greatest position, and a protected one's level.
LOW, HIGH, LEVEL = range(3)


class Pieces(NamedTuple):
    """The pieces of all features, one feature after another."""

    first: Indices  # positions
    last: Indices
    code: Floats  # at the first position
    spacing: Floats  # between the codes of neighboring positions
    density: Floats  # the mass of each position
    line: Indices
    linked_line: Indices  # (positions of the leader, pieces): where a linked value moves


class Domain(NamedTuple):
    pieces: Pieces
    first_piece: Indices  # (features + 1,)
    most_knots: Indices  # (features,)
    free: Mask  # (features,): read by the model, and not protected
    is_protected: Mask
    leader: Indices  # (features,): the protected feature that a linked one follows, or -1
    effects: Floats  # (lines, 4, units)
    protected: Indices  # features, in the order of Variants
    admitted: Mask  # (regions, variants)


def pack_domain(
    axes: list[Positions], effects: list[Floats], variants: Variants, admitted: Mask
) -> Domain:
    first_piece = np.cumsum([0, *(len(axis.count) for axis in axes)])
    first_line = np.cumsum([0, *map(len, effects)])
    own_line = np.concatenate([axis.line + first_line[j] for j, axis in enumerate(axes)])
    is_protected = np.isin(np.arange(len(axes)), variants.protected)
    free = np.array([own[:, BASE_SIZE:].any() for own in effects]) & ~is_protected
    leader = np.full(len(axes), -1)
    for link in variants.schema.links:
        linked = variants.schema.index(link.feature)
        if linked in variants.links and free[linked]:
            leader[linked] = variants.schema.index(link.follows)
    line = np.tile(own_line, (max([1, *(axes[j].size for j in leader if j >= 0)]), 1))
    for linked in np.flatnonzero(leader >= 0).tolist():
        leading = variant_positions(variants)[variants.protected.index(leader[linked])]
        moved = first_piece[linked] + variants.links[linked].astype(np.intp)
        line[leading[:, None], first_piece[linked] + np.arange(moved.shape[1])] = own_line[moved]
    pieces = Pieces(
        np.concatenate([axis.first for axis in axes]),
        np.concatenate([axis.first + axis.count - 1 for axis in axes]),
        np.concatenate([np.nan_to_num(axis.code) for axis in axes]),
        np.concatenate([axis.spacing for axis in axes]),
        np.concatenate([axis.mass / axis.count for axis in axes]),
        own_line,
        line,
    )
    return Domain(
        pieces,
        first_piece,
        np.array([np.minimum(axis.count, KNOTS).sum() for axis in axes]),
        free,
        is_protected,
        leader,
        np.concatenate(effects, out=aligned(first_line[-1], *effects[0].shape[1:])),
        np.array(variants.protected),
        admitted,
    )


def variant_positions(variants: Variants) -> list[Indices]:
    """Return, for each protected feature, its position in each variant."""
    return [np.unique(codes, return_inverse=True)[1] for codes in variants.combinations.T]


@step
def piece_of(domain: Domain, feature: int, position: int) -> int:
    low, high = domain.first_piece[feature], domain.first_piece[feature + 1] - 1
    while low < high:
        middle = (low + high) >> 1
        if domain.pieces.last[middle] < position:
            low = middle + 1
        else:
            high = middle
    return int(low)


@step
def code_at(pieces: Pieces, piece: int, position: int) -> float:
    return float(pieces.code[piece] + (position - pieces.first[piece]) * pieces.spacing[piece])


@step
def overlap(pieces: Pieces, piece: int, low: int, high: int) -> int:
    """Count the positions of a piece within a range."""
    return int(min(high, pieces.last[piece]) - max(low, pieces.first[piece]) + 1)


@step
def mass_of(domain: Domain, box: Indices) -> float:
    mass = 1.0
    for feature in range(len(domain.free)):
        if not domain.is_protected[feature]:
            low, high, share = box[LOW, feature], box[HIGH, feature], 0.0
            for piece in range(piece_of(domain, feature, low), piece_of(domain, feature, high) + 1):
                share += overlap(domain.pieces, piece, low, high) * domain.pieces.density[piece]
            mass *= share
    return mass
