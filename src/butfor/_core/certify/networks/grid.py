"""Places the knots of a box, and measures forms on it. In an array of forms, each is a column."""

from butfor._core.certify.networks.domain import (
    HIGH,
    KNOTS,
    LEVEL,
    LOW,
    Domain,
    code_at,
    overlap,
    piece_of,
)
from butfor._core.certify.networks.job import Grid, Shape
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import Lanes, at, filled, larger, smaller
from butfor._core.space.schema import Floats, Indices


@step
def choose_axes(domain: Domain, box: Indices, grid: Grid) -> Shape:
    """Find the axes. A protected one gets enough knots for any copy, so all have one shape."""
    features, axes, free = len(domain.free), 0, 0
    for place in range(features + len(domain.protected)):
        protected = place >= features
        feature = domain.protected[place - features] if protected else place
        low, high = box[LOW, feature], box[HIGH, feature]
        first, last = piece_of(domain, feature, low), piece_of(domain, feature, high)
        knots = min(((high - low) >> box[LEVEL, feature]) + 1, domain.most_knots[feature])
        if first < last and not protected:
            knots = 0
            for piece in range(first, last + 1):
                knots += min(
                    _knots_per_piece(first, last), overlap(domain.pieces, piece, low, high)
                )
        elif first == last:
            knots = min(knots, KNOTS)
        grid.axis_of[feature] = -1
        if knots > 1 and (protected or domain.free[feature]):
            grid.axis_of[feature], grid.feature[axes], grid.knots[axes] = axes, feature, knots
            grid.first_row[axes] = domain.pieces.line[first] != domain.pieces.line[last]
            grid.even[axes] = first == last and not protected
            axes, free = axes + 1, free + (not protected)
    rows = axes + 1
    for axis in range(axes):
        if grid.first_row[axis]:
            grid.first_row[axis] = rows
            rows += grid.knots[axis]
    return Shape(free, axes, rows)


@step
def _knots_per_piece(first_piece: int, last_piece: int) -> int:
    return KNOTS if first_piece == last_piece else max(2, KNOTS // (last_piece - first_piece + 1))


@step
def place_knots(domain: Domain, box: Indices, grid: Grid, shape: Shape, axis: int) -> None:
    """Fill in one axis. Both ends of each piece are knots, so no form bends between knots."""
    feature, pieces, count, mass = grid.feature[axis], domain.pieces, 0, 0.0
    low, high = box[LOW, feature], box[HIGH, feature]
    first, last = piece_of(domain, feature, low), piece_of(domain, feature, high)
    for piece in range(first, last + 1):
        positions = overlap(pieces, piece, low, high)
        own = min(_knots_per_piece(first, last), positions)
        start, place = max(low, pieces.first[piece]), 0
        stride = (positions - 1) / max(own - 1, 1)
        density = max(pieces.density[piece], 1e-290)  # even with no mass, shares must add up to 1
        for knot in range(1, own + 1):
            following = int(knot * stride) if knot < own - 1 else positions - own + knot
            grid.code[count, axis] = code_at(pieces, piece, start + place)
            grid.piece[count, axis], grid.owned[count, axis] = piece, following - place
            grid.share[count, axis] = (following - place) * density
            place, count = following, count + 1
        mass += positions * density
    least, most = grid.code[0, axis], grid.code[count - 1, axis]
    radius = (most - least) / 2 if grid.first_row[axis] == 0 else 0.0
    carried, mean, square = 0.0, 0.0, 0.0
    for knot in range(count):
        t = (grid.code[knot, axis] - least) / radius - 1 if radius > 0 else 0.0
        share = grid.share[knot, axis] / mass
        # The positions after a knot are interpolated, so part of their weight goes to the next.
        onward = share * (0.5 - 0.5 / grid.owned[knot, axis])
        chance, carried = carried + share - onward, onward
        grid.t[knot, axis], grid.chance[knot, axis], grid.share[knot, axis] = t, chance, share
        mean, square = mean + chance * t, square + chance * t * t
    for knot in range(count, grid.knots[axis]):
        grid.t[knot, axis], grid.chance[knot, axis] = grid.t[count - 1, axis], 0.0
        grid.code[knot, axis], grid.piece[knot, axis] = most, last
    grid.mean[axis], grid.variance[axis] = mean, abs(square - mean * mean)


@step
def bent_axes(shape: Shape) -> int:
    """Return how many axes to search for bent ones: none, in the usual box."""
    return shape.axes if shape.rows > shape.axes + 1 else 0


@step
def extent(grid: Grid, shape: Shape, forms: Floats, start: int) -> tuple[Lanes, Lanes]:
    """Return the least and the greatest value in the box of eight forms."""
    radius = filled(0.0)
    for axis in range(shape.axes):
        radius += abs(forms[axis, at(start)])
    low, high = forms[shape.axes, at(start)] - radius, forms[shape.axes, at(start)] + radius
    for axis in range(bent_axes(shape)):
        first = grid.first_row[axis]
        if first:
            least = most = forms[first, at(start)]
            for row in range(first + 1, first + grid.knots[axis]):
                least = smaller(least, forms[row, at(start)])
                most = larger(most, forms[row, at(start)])
            low, high = low + least, high + most
    return low, high


@step
def moments(grid: Grid, shape: Shape, forms: Floats, start: int) -> tuple[Lanes, Lanes]:
    """Return about the mean and the variance of eight forms. They only guide choices."""
    mean, variance = forms[shape.axes, at(start)] + 0.0, filled(1e-200)
    for axis in range(shape.axes):
        slope = forms[axis, at(start)]
        mean += slope * grid.mean[axis]
        variance += slope * slope * grid.variance[axis]
    for axis in range(bent_axes(shape)):
        own, square = filled(0.0), filled(0.0)
        for knot in range(grid.knots[axis] if grid.first_row[axis] else 0):
            value = forms[grid.first_row[axis] + knot, at(start)]
            own += value * grid.chance[knot, axis]
            square += value * value * grid.chance[knot, axis]
        mean, variance = mean + own, variance + abs(square - own * own)
    return mean, variance


@step
def tilt(grid: Grid, shape: Shape, forms: Floats, start: int, pull: Lanes, points: Floats) -> None:
    """Write about the likeliest point at which each form is `pull` variances below its mean.

    As for normal variables, each axis moves from its mean by -pull * its slope * its variance.
    """
    for axis in range(shape.axes):
        t = grid.mean[axis] - pull * forms[axis, at(start)] * grid.variance[axis]
        points[axis, at(0)] = larger(smaller(t, 1.0), -1.0)
    points[shape.axes, at(0)] = filled(1.0)
    for axis in range(bent_axes(shape)):
        first, mean = grid.first_row[axis], filled(0.0)
        for knot in range(grid.knots[axis] if first else 0):
            mean += forms[first + knot, at(start)] * grid.chance[knot, axis]
        for knot in range(grid.knots[axis] if first else 0):
            excess = forms[first + knot, at(start)] - mean
            points[first + knot, at(0)] = (1.0 - pull * excess) * grid.chance[knot, axis]
