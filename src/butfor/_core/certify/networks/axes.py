"""Numbers the values of each feature, so that a box is one range of *positions* for each.

A position is a code, a narrow cell of a real feature, or missing, which comes last. Positions
fall into *pieces*, within which they have equal mass and evenly spaced codes. Each piece lies on
a *line*: a stretch on which every column of the feature is an affine function of the code.
"""

from dataclasses import dataclass, replace

import numpy as np

from butfor._core.certify.networks.halving import first_half
from butfor._core.errors import UnsupportedError
from butfor._core.graph.columnwise import Arithmetic, Bin, Cast, Impute
from butfor._core.graph.encoding import Encoding, stretches
from butfor._core.graph.warps import Warp
from butfor._core.space.boxes import after
from butfor._core.space.measure import Marginal
from butfor._core.space.schema import Feature, Floats, Indices, Mask

_REAL_CELLS = 2**30
_CHORDS = 256  # a warp is cut evenly in what it takes, and again in what it gives
_POINTS = 1024  # at which it is compared with each chord
_COLUMNS_AT_ONCE = 256  # a one-hot feature has as many lines as columns


@dataclass(frozen=True, eq=False)
class Positions:
    """The positions of one feature."""

    feature: Feature
    cell: float  # the least width of a position
    ends: Floats  # (2, lines): the first code of each, and the last
    # For each piece:
    code: Floats  # where it starts; NaN for missing
    end: Floats  # the code after its last
    count: Indices
    mass: Floats
    line: Indices

    @classmethod
    def of(cls, marginal: Marginal, columns: list[Encoding], cuts: Floats) -> "Positions":
        """Lay out a feature. A piece starts at each of `cuts`, and for a category a line too."""
        feature = marginal.feature
        beyond = after(feature, np.array([feature.high]))
        starts = _line_starts(feature, columns)
        starts = np.union1d(starts, cuts) if feature.values else starts
        code = np.unique(np.concatenate([starts, cuts, marginal.starts]))
        end = np.append(code[1:], beyond)
        cell = 1.0
        if not feature.discrete:
            cell = max((beyond[0] - feature.low) / _REAL_CELLS, 4 * np.spacing(np.abs(beyond[0])))
            cell = max(cell, 4 * np.spacing(abs(feature.low)))
        count = np.maximum((end - code) // cell, 1).astype(np.int64)
        mass = marginal.weight(code, _before(feature, end))
        line = np.searchsorted(starts, code, side="right") - 1
        ends = np.array([starts, _before(feature, np.append(starts[1:], beyond))])
        if feature.missing:
            ends = np.hstack([ends, np.full((2, 1), np.nan)])
            code, end = np.append(code, np.nan), np.append(end, np.nan)
            count, mass = np.append(count, 1), np.append(mass, marginal.missing)
            line = np.append(line, len(starts))
        return cls(feature, cell, ends, code, end, count, mass, line)

    def effects(
        self, columns: list[Encoding], weights: Floats, sizes: Floats, precision: float
    ) -> Floats:
        """Return the feature's part of Domain.effects, given its columns and their rows."""
        effects = np.zeros((self.ends.shape[1], 4, weights.shape[1]))
        for first in range(0, len(columns), _COLUMNS_AT_ONCE):
            part = slice(first, first + _COLUMNS_AT_ONCE)
            forms = [_affine(self.feature, own, self.ends, precision) for own in columns[part]]
            base, slope, base_size, slope_size = np.transpose(forms, (1, 2, 0))
            if not self.feature.discrete:
                # A cell, at most twice `cell` wide, is bounded as its first code. The rest of it
                # is covered as if it were rounding.
                base_size = base_size + np.abs(slope) * 2 * self.cell / precision
            values = base @ weights[part], slope @ weights[part]
            effects += np.stack([*values, base_size @ sizes[part], slope_size @ sizes[part]], 1)
        return effects

    @property
    def size(self) -> int:
        return int(self.count.sum())

    @property
    def first(self) -> Indices:
        """The first position of each piece."""
        return np.cumsum(self.count) - self.count

    @property
    def spacing(self) -> Floats:
        return np.nan_to_num((self.end - self.code) / self.count)

    def arranged(self, effects: Floats) -> "Positions":
        """Reorder a category so that each half, and so on, holds values of like `effects`."""
        order = _similar_first(effects[self.line], np.arange(len(self.line) - self.feature.missing))
        order = np.append(order, np.arange(len(order), len(self.line)))
        by_piece = "code", "end", "count", "mass", "line"
        return replace(self, **{name: getattr(self, name)[order] for name in by_piece})

    def position(self, codes: Floats) -> Indices:
        """Return the position of each code, on an axis that is in its natural order."""
        piece = np.searchsorted(self.code, codes, side="right") - 1
        with np.errstate(invalid="ignore", divide="ignore"):
            within = np.nan_to_num((codes - self.code[piece]) / self.spacing[piece])
        within = np.where(after(self.feature, codes) == self.end[piece], np.inf, within)
        return self.first[piece] + np.minimum(within, self.count[piece] - 1).astype(np.int64)

    def codes(self, low: Indices, high: Indices) -> tuple[Floats, Floats, Mask]:
        """Return the least and greatest code of each range of a number, and if it has missing."""
        known = self.size - self.feature.missing
        least = self._start(np.minimum(low, known - 1), 0)
        most = _before(self.feature, self._start(np.minimum(high, known - 1), 1))
        return np.where(low < known, least, after(self.feature, most)), most, high >= known

    def members(self, low: Indices, high: Indices) -> Mask:
        """Return which values of a category each range holds."""
        values = np.arange(len(self.feature.values))
        places = np.argsort(self._start(values, 0))
        return (low[:, None] <= places) & (places <= high[:, None])

    def end_of_first_half(self, low: Indices, high: Indices) -> Indices:
        """Halve each range. If it spans several lines, cut at the end nearest the middle."""
        counts, which = np.unique(high - low + 1, return_inverse=True)
        middle: Indices = low - 1 + np.array([*map(first_half, counts.tolist())], np.int64)[which]
        ends = self.first[1:][np.diff(self.line) != 0] - 1
        if not len(ends):
            return middle
        around = ends.take(np.searchsorted(ends, middle)[:, None] + [-1, 0], mode="clip")
        inside = (low[:, None] <= around) & (around < high[:, None])
        nearest = np.where(inside, np.abs(around - middle[:, None]), np.inf).argmin(axis=1)
        return np.where(inside.any(axis=1), around[np.arange(len(low)), nearest], middle)

    def _start(self, positions: Indices, later: int) -> Floats:
        piece = np.searchsorted(self.first, positions, side="right") - 1
        within = positions - self.first[piece] + later
        inside = self.code[piece] + within * self.spacing[piece]
        return np.where(within == self.count[piece], self.end[piece], inside)


def _before(feature: Feature, codes: Floats) -> Floats:
    return -after(feature, -codes)


def _line_starts(feature: Feature, columns: list[Encoding]) -> Floats:
    edges: dict[Encoding, Floats] = {}
    for column in columns:
        edges[column] = np.empty(0)
        for place, step in enumerate(column.monotone_part.steps):
            before = Encoding(column.feature, column.steps[:place])
            if isinstance(step, Bin):
                edges[before] = np.nextafter(step.edges.astype(np.float64), -np.inf)
            elif isinstance(step, Arithmetic) and step.kind in ("minimum", "maximum"):
                edges[before] = step.constants.astype(np.float64).ravel()
            elif isinstance(step, Warp):
                for own in (before, before.then(step)):
                    ends = own(np.array([feature.low, feature.high])).astype(np.float64)
                    edges[own] = np.linspace(ends.min(), ends.max(), _CHORDS)
    if feature.values and all(column.monotone for column in columns):
        # A category whose code is read as a number, as by a bare network, is like an integer.
        feature = Feature(name=feature.name, type="integer", min=0, max=int(feature.high))
    return stretches(feature, edges)


def _affine(feature: Feature, column: Encoding, ends: Floats, precision: float) -> Floats:
    """Follow a column's steps on each line. Return (4, lines).

    The column is base + slope * code. The last two rows give, in the same form, the size that
    bounds its rounding.
    """
    at_low, at_high = column.trace(ends[0]), column.trace(ends[1])
    form = np.repeat([[0.0], [1.0], [0.0], [1.0]], ends.shape[1], axis=1)
    constant = np.zeros(ends.shape[1], bool)
    steps = zip((None, *column.steps), at_low, at_high, strict=True)
    for place, (step, low, high) in enumerate(steps):
        # Each step is monotone along a line, so what is equal at both ends is constant.
        constant |= (low == high) | np.isnan(ends[0])
        fractional = low.dtype.kind == "f"
        match step:
            case None | Impute() | Arithmetic("minimum" | "maximum") if fractional:
                pass
            case Cast() if fractional:
                form[2] += np.finfo(low.dtype).tiny / np.finfo(low.dtype).eps * 2
            case Arithmetic("add" | "subtract" as kind, constants) if fractional:
                form[0] += float(constants[0]) * (1 if kind == "add" else -1)
                form[2] += abs(float(constants[0]))
            case Arithmetic("multiply" | "divide" as kind, constants) if fractional:
                factor = np.float64(constants[0]) ** (1 if kind == "multiply" else -1)
                form *= np.array([factor, factor, abs(factor), abs(factor)])[:, None]
                form[2] += np.finfo(low.dtype).tiny / np.finfo(low.dtype).eps * 2
            case Warp():
                warped = replace(column, steps=column.steps[:place])
                form[:, ~constant] = _chords(feature, warped, ends[:, ~constant], precision)
            case _ if not constant.all():
                raise UnsupportedError(f"the certifier cannot follow how {feature.name!r} is coded")
    value = at_low[-1].astype(np.float64)
    return np.where(constant, [value, 0 * value, np.abs(value), 0 * value], form)


def _chords(feature: Feature, column: Encoding, ends: Floats, precision: float) -> Floats:
    """Stand a chord for a monotone column on each line. Its error is covered as if by rounding."""
    codes = np.linspace(ends[0], ends[1], _POINTS)
    codes = np.rint(codes) if feature.discrete else codes
    values = column(codes.ravel()).astype(np.float64).reshape(codes.shape)
    slope = (values[-1] - values[0]) / (ends[1] - ends[0])
    base = values[0] - slope * ends[0]
    # Between two points the column lies between its values at them, and so does the chord.
    gaps = np.diff(codes, axis=0)
    unseen = np.where(feature.discrete & (gaps <= 1), 0, gaps).max(axis=0) * np.abs(slope)
    error = np.abs(values - base - slope * codes).max(axis=0) + unseen
    size = np.abs(base) + np.abs(values).max(axis=0) + error / precision
    return np.array([base, slope, size, np.abs(slope)])


def _similar_first(effects: Floats, chosen: Indices) -> Indices:
    if len(chosen) <= 2:
        return chosen
    centered = effects[chosen] - effects[chosen].mean(axis=0)
    along = np.linalg.svd(centered, full_matrices=False)[0][:, 0]
    halves = np.array_split(chosen[np.argsort(along, kind="stable")], 2)
    return np.concatenate([_similar_first(effects, half) for half in halves])
