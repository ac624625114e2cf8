"""Lays a box out as *knots*: the few positions of each feature at which functions are stored.

A feature that varies in the box is an *axis*. A *form* is an affine function of these symbols,
stored as one row for each: t in [-1, 1] for each axis, then the number 1, then an indicator for
each knot of a *bent* axis (one that spans several lines, and so has no use for its t). Between
two knots of a piece, every form is linear. Each column of an array of forms is one form.
"""

from typing import NamedTuple

from butfor._core.certify.kernels import inline, inner
from butfor._core.certify.lanes import WIDTH, Lanes, at, filled, larger, root, smaller
from butfor._core.certify.networks.axes import Integers
from butfor._core.certify.networks.problem import (
    CODE,
    DENSITY,
    END_PIECE,
    FIRST,
    FIRST_PIECE,
    FREE,
    KNOTS,
    LAST,
    LINE,
    MOST_KNOTS,
    PROTECTED,
    ROLE,
    SPACING,
    Domain,
)
from butfor._core.space.schema import Floats

# The rows of Grid.axes. FIRST_ROW is that of the first indicator, or 0 if the axis is straight.
# AXIS_OF goes by feature, and is -1 for one that does not vary.
FEATURE, KNOT_COUNT, FIRST_ROW, AXIS_OF = range(4)
# The planes of Grid.knots. A knot *owns* the positions from its own up to the next knot's.
T, CHANCE, OWNED, OWNED_SHARE, KNOT_CODE, PIECE = range(6)
# The rows of Grid.moments.
T_MEAN, T_VARIANCE = range(2)


class Grid(NamedTuple):
    axes: Integers  # (4, axes)
    knots: Floats  # (6, knots, axes); an axis with few knots repeats its last, with no chance
    moments: Floats  # (2, axes)


class Shape(NamedTuple):
    free: int  # the axes before the protected ones
    axes: int  # also the row of the number 1
    width: int  # axes, padded to whole lanes
    knots: int
    rows: int


@inline
def piece_of(domain: Domain, feature: int, position: int) -> int:
    low, high = domain.features[feature, FIRST_PIECE], domain.features[feature, END_PIECE] - 1
    while low < high:
        middle = (low + high) // 2
        if domain.pieces[middle, LAST] < position:
            low = middle + 1
        else:
            high = middle
    return int(low)


@inline
def code_at(domain: Domain, piece: int, position: int) -> float:
    steps = position - domain.pieces[piece, FIRST]
    return float(domain.scales[piece, CODE] + steps * domain.scales[piece, SPACING])


@inline
def _overlap(domain: Domain, piece: int, low: int, high: int) -> tuple[int, int]:
    """Return the first position of a piece within a range, and how many it has there."""
    first = max(low, domain.pieces[piece, FIRST])
    return first, min(high, domain.pieces[piece, LAST]) - first + 1


@inner
def mass_of(domain: Domain, box: Integers) -> float:
    """`box` has shape (3, features): the least and greatest position, and the level."""
    mass = 1.0
    for feature in range(box.shape[1]):
        if domain.features[feature, ROLE] != PROTECTED:
            low, high, share = box[0, feature], box[1, feature], 0.0
            for piece in range(piece_of(domain, feature, low), piece_of(domain, feature, high) + 1):
                share += _overlap(domain, piece, low, high)[1] * domain.scales[piece, DENSITY]
            mass *= share
    return mass


@inner
def choose_axes(domain: Domain, box: Integers, grid: Grid) -> Shape:
    """Give a protected feature room for any of its parts, so that all copies have one shape."""
    count, free, most = 0, 0, 1
    for place in range(box.shape[1] + len(domain.protected)):
        protected = place >= box.shape[1]
        feature = domain.protected[place - box.shape[1]] if protected else place
        low, high = box[0, feature], box[1, feature]
        first, last = piece_of(domain, feature, low), piece_of(domain, feature, high)
        if protected:
            knots = min(((high - low) >> box[2, feature]) + 1, domain.features[feature, MOST_KNOTS])
        else:
            knots, each = 0, max(2, KNOTS // (last - first + 1))
            for piece in range(first, last + 1):
                knots += min(each, _overlap(domain, piece, low, high)[1])
        grid.axes[AXIS_OF, feature] = -1
        if knots > 1 and (protected or domain.features[feature, ROLE] == FREE):
            grid.axes[FEATURE, count], grid.axes[KNOT_COUNT, count] = feature, knots
            grid.axes[FIRST_ROW, count] = domain.pieces[first, LINE] != domain.pieces[last, LINE]
            grid.axes[AXIS_OF, feature] = count
            count, free, most = count + 1, free + (not protected), max(most, knots)
    rows, width = count + 1, (count + WIDTH - 1) // WIDTH * WIDTH
    for axis in range(count):
        if grid.axes[FIRST_ROW, axis]:
            grid.axes[FIRST_ROW, axis] = rows
            rows += grid.axes[KNOT_COUNT, axis]
    for knot in range(most):
        for start in range(0, width, WIDTH):
            grid.knots[T, knot, at(start)] = grid.knots[CHANCE, knot, at(start)] = filled(0.0)
    return Shape(free, count, width, most, rows)


@inner
def place_knots(domain: Domain, grid: Grid, shape: Shape, axis: int, low: int, high: int) -> None:
    """Fill in one axis. Both ends of each piece are knots, so no form bends between knots."""
    feature, knots = grid.axes[FEATURE, axis], grid.knots
    first, last = piece_of(domain, feature, low), piece_of(domain, feature, high)
    each, count, whole = max(2, KNOTS // (last - first + 1)), 0, 0.0
    for piece in range(first, last + 1):
        start, positions = _overlap(domain, piece, low, high)
        own, place = min(each, positions), 0
        stride = (positions - 1) / max(own - 1, 1)
        # A box of no mass still needs shares that add up to 1.
        density = max(domain.scales[piece, DENSITY], 1e-290)
        for knot in range(own):
            following = positions + knot + 1 - own if knot + 2 >= own else int((knot + 1) * stride)
            knots[KNOT_CODE, count, axis] = code_at(domain, piece, start + place)
            knots[PIECE, count, axis], knots[OWNED, count, axis] = piece, following - place
            knots[OWNED_SHARE, count, axis] = (following - place) * density
            place, count = following, count + 1
        whole += positions * density
    least, most = knots[KNOT_CODE, 0, axis], knots[KNOT_CODE, count - 1, axis]
    straight = grid.axes[FIRST_ROW, axis] == 0 and most > least
    scale, carried, mean, square = 2 / (most - least) if straight else 0.0, 0.0, 0.0, 0.0
    for knot in range(count):
        t = (knots[KNOT_CODE, knot, axis] - least) * scale - straight
        share = knots[OWNED_SHARE, knot, axis] / whole
        onward = share * (0.5 - 0.5 / knots[OWNED, knot, axis])
        chance, carried = carried + share - onward, onward
        knots[T, knot, axis], knots[CHANCE, knot, axis] = t, chance
        knots[OWNED_SHARE, knot, axis] = share
        mean, square = mean + chance * t, square + chance * t * t
    for knot in range(count, shape.knots):
        knots[T, knot, axis], knots[CHANCE, knot, axis] = knots[T, count - 1, axis], 0.0
        knots[KNOT_CODE, knot, axis], knots[PIECE, knot, axis] = most, last
    grid.moments[T_MEAN, axis] = mean
    grid.moments[T_VARIANCE, axis] = square - mean * mean


@inline
def extent(grid: Grid, shape: Shape, forms: Floats, start: int) -> tuple[Lanes, Lanes]:
    """Return the least and the greatest value in the box of eight forms."""
    radius = filled(0.0)
    for axis in range(shape.axes):
        radius += abs(forms[axis, at(start)])
    low, high = forms[shape.axes, at(start)] - radius, forms[shape.axes, at(start)] + radius
    for axis in range(shape.axes if shape.rows > shape.axes + 1 else 0):
        first = grid.axes[FIRST_ROW, axis]
        if first:
            least = most = forms[first, at(start)]
            for row in range(first + 1, first + grid.axes[KNOT_COUNT, axis]):
                least = smaller(least, forms[row, at(start)])
                most = larger(most, forms[row, at(start)])
            low, high = low + least, high + most
    return low, high


@inline
def spread(grid: Grid, shape: Shape, forms: Floats, start: int) -> tuple[Lanes, Lanes]:
    """Return about the mean and standard deviation of eight forms. They only guide choices."""
    mean, variance = forms[shape.axes, at(start)] + 0.0, filled(1e-200)
    for axis in range(shape.axes):
        slope = forms[axis, at(start)]
        mean += slope * grid.moments[T_MEAN, axis]
        variance += slope * slope * grid.moments[T_VARIANCE, axis]
        first = grid.axes[FIRST_ROW, axis]
        if first:
            own, square = filled(0.0), filled(0.0)
            for knot in range(grid.axes[KNOT_COUNT, axis]):
                value = forms[first + knot, at(start)]
                own += value * grid.knots[CHANCE, knot, axis]
                square += value * value * grid.knots[CHANCE, knot, axis]
            mean, variance = mean + own, variance + abs(square - own * own)
    return mean, root(variance)
