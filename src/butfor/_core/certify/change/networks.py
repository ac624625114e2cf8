"""The largest change in a box, for a dense network or a linear model."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from butfor._core.certify.bounder import States
from butfor._core.certify.change.differential import run_copies
from butfor._core.certify.curves import Curve
from butfor._core.certify.networks.lowering import Lowered, lower
from butfor._core.certify.regions import Regions
from butfor._core.errors import UnsupportedError
from butfor._core.graph.dense import Dense
from butfor._core.graph.encoding import Encoding, stretches
from butfor._core.graph.graph import Builder, Graph
from butfor._core.space.boxes import Boxes, after
from butfor._core.space.schema import Floats, Indices, Mask
from butfor._core.space.variants import Variants

MAX_PAIRS = 100_000  # of variants, times the values of the linked features
_BLOCK_NUMBERS = 2**17  # boxes are bounded in blocks whose slopes stay in cache
_FINEST_CUT = 1e-9  # of a real feature's range
_LOW, _HIGH, _MISSING = range(3)


@dataclass(frozen=True, eq=False)
class NetworkChangeBounder:
    """A state is the low, high and missing of each feature, two variants, and the feature to cut.

    A linked feature has one value in each box, so that both variants' values are known.
    """

    lowered: Lowered
    curve: Curve
    variants: Variants
    stretches: dict[int, Floats]  # for a column that is not monotone, where it is constant
    roots: States

    def examine(self, states: States, least: float) -> tuple[States, Floats, Mask]:
        low, high = self._columns(states)
        size = max(1, _BLOCK_NUMBERS // (low.shape[2] * len(self.lowered.reach)))
        blocks = [slice(start, start + size) for start in range(0, len(states), size)]
        with np.errstate(all="ignore"):
            parts = [self._bound(low[:, block], high[:, block]) for block in blocks]
        upper, by_column = map(np.concatenate, zip(*parts, strict=True))
        ranges, domain = self._ranges(states), Boxes.domain(self.variants.schema)
        branching = np.zeros(ranges[:, _LOW].shape)
        np.add.at(branching.T, [column.feature for column in self.lowered.columns], by_column.T)
        whole = np.array([feature.discrete for feature in self.variants.schema.features])
        width = ranges[:, _HIGH] - ranges[:, _LOW]
        wide = width > np.where(whole, 0, _FINEST_CUT * (domain.high - domain.low))
        branching = np.where(wide | ((width >= 0) & (ranges[:, _MISSING] > 0)), branching, 0)
        states = np.column_stack([states[:, :-1], branching.argmax(axis=1)])
        return states, upper, branching.max(axis=1) > 0

    def halves(self, states: States) -> States:
        parts = states.repeat(2, axis=0)
        ranges = self._ranges(parts)
        for index in np.unique(states[:, -1]).astype(np.intp):
            first = 2 * np.flatnonzero(states[:, -1] == index)
            feature = self.variants.schema.features[index]
            last = self.boxes(parts[first]).middle(index)
            ranges[first, _HIGH, index], ranges[first, _MISSING, index] = last, 0
            ranges[first + 1, _LOW, index] = after(feature, last)
        return parts

    def likeliest(self, states: States, upper: Floats, least: float, count: int) -> Boxes:
        return self.boxes(states[np.argsort(-upper)[:count]])

    def boxes(self, states: States) -> Boxes:
        schema, (low, high, missing) = self.variants.schema, self._ranges(states).swapaxes(0, 1)
        codes = {j: np.arange(len(f.values)) for j, f in enumerate(schema.features) if f.values}
        members = {j: (low[:, [j]] <= own) & (own <= high[:, [j]]) for j, own in codes.items()}
        return Boxes(schema, low, high, missing > 0, members)

    def _ranges(self, states: States) -> Floats:
        """Return a view with shape (boxes, 3, features)."""
        return states[:, :-3].reshape(len(states), 3, -1)

    def _bound(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        scores, by_column = run_copies(self.lowered, low, high)
        change = np.maximum(scores.most, -scores.least)[:, -1]
        ends = scores.low[..., -1].min(axis=0), scores.high[..., -1].max(axis=0)
        rise = self.curve.largest_rise(*ends, change, self.lowered.library_error)
        return np.where(np.isnan(change), np.inf, rise), by_column

    def _columns(self, states: States) -> tuple[Floats, Floats]:
        """Return each column's least and greatest value, with shape (2, boxes, columns)."""
        variants, (low, high, missing) = self.variants, self._ranges(states).swapaxes(0, 1)
        pairs = states[:, -3:-1].T.astype(np.intp)
        least, most = np.empty((2, 2, len(states), len(self.lowered.columns)))
        for place, column in enumerate(self.lowered.columns):
            j = column.feature
            if j in variants.changed:
                codes = _changed_codes(
                    variants, j, pairs, np.where(missing[:, j], np.nan, low[:, j])
                )
                least[..., place] = most[..., place] = column(codes.ravel()).reshape(2, -1)
            else:
                own = low[:, j], high[:, j], missing[:, j] > 0
                least[..., place], most[..., place] = _column_range(
                    column, self.stretches.get(place), *own
                )
        return least, most


def network_change_bounder(
    graph: Graph, variants: Variants, regions: Regions
) -> NetworkChangeBounder:
    """Prepare a graph for bounding, or raise UnsupportedError."""
    graph, curve = _before_curve(graph)
    schema = variants.schema
    lowered = lower(graph, schema)
    pieces = {
        place: stretches(schema.features[column.feature], {column: np.empty(0)})
        for place, column in enumerate(lowered.columns)
        if not column.monotone
    }
    # Without the constraints the domain is only larger, and it may be far fewer boxes.
    whole = replace(
        regions, boxes=Boxes.domain(schema), variants=np.atleast_2d(regions.variants.any(axis=0))
    )
    for cover in (regions, whole):
        if (roots := _roots(variants, cover)) is not None:
            return NetworkChangeBounder(lowered, curve, variants, pieces, roots)
    raise UnsupportedError(f"the variants make more than {MAX_PAIRS:,} pairs")


def _before_curve(graph: Graph) -> tuple[Graph, Curve]:
    last, function = graph.output, graph.output.operation.name
    if function in ("sigmoid", "exponential"):
        curve = Curve.SIGMOID if function == "sigmoid" else Curve.EXPONENTIAL
        return graph.before_output, curve
    if function == "softmax" and last.shape == (2,):
        builder = Builder(graph.nodes[0].shape, graph.nodes[0].dtype)
        logits = builder.include(graph.before_output, Builder.INPUT)
        odds = Dense(np.array([[-1], [1]], last.dtype), np.zeros(1, last.dtype))
        return builder.finish(builder.add(odds, logits, last.source)), Curve.SIGMOID
    return graph, Curve.NONE


def _roots(variants: Variants, regions: Regions) -> States | None:
    """Return a state for each region, linked value and pair of variants, unless too many."""
    boxes, compared = regions.boxes, regions.variants
    ranges = np.stack([boxes.low, boxes.high, boxes.missing], axis=1)
    for index in variants.links:
        low, high, missing = ranges[:, :, index].T
        codes = np.arange(len(variants.schema.features[index].values))
        held = np.column_stack([(low[:, None] <= codes) & (codes <= high[:, None]), missing > 0])
        if held.sum() > MAX_PAIRS:
            return None
        box, code = np.nonzero(held)
        ranges, compared, gap = ranges[box], compared[box], code == len(codes)
        ranges[:, :, index] = np.column_stack([code, code - gap, gap])
    counts = compared.sum(axis=1)
    sizes = counts * (counts - 1) // 2
    if sizes.sum() > MAX_PAIRS:
        return None
    pairs = [pair for own in compared for pair in combinations(np.flatnonzero(own).tolist(), 2)]
    flat = ranges.reshape(len(ranges), -1).repeat(sizes, axis=0)
    return np.column_stack([flat, np.reshape(pairs, (-1, 2)), np.zeros(len(flat))])


def _changed_codes(variants: Variants, feature: int, pairs: Indices, own: Floats) -> Floats:
    if feature in variants.protected:
        return variants.combinations[:, variants.protected.index(feature)].take(pairs)
    moved = variants.links[feature][pairs, np.nan_to_num(own).astype(np.intp)]
    return np.where(np.isnan(own), np.nan, moved)


def _column_range(
    column: Encoding, starts: Floats | None, low: Floats, high: Floats, missing: Mask
) -> tuple[Floats, Floats]:
    """Return the least and greatest value of a column on ranges of its feature, exactly."""
    known = low <= high
    low = np.minimum(low, high)
    if starts is None:
        ends = column(np.append(low, high)).reshape(2, -1)
        least, most = ends.min(axis=0), ends.max(axis=0)
    else:
        values = column(np.append(starts, starts[-1]))
        first = np.maximum(np.searchsorted(starts, low, side="right") - 1, 0)
        limits = np.column_stack([first, np.searchsorted(starts, high, side="right")]).ravel()
        least, most = (ufunc.reduceat(values, limits)[::2] for ufunc in (np.minimum, np.maximum))
    least, most = np.where(known, least, np.inf), np.where(known, most, -np.inf)
    if missing.any():
        filled = np.where(missing, column(np.array([np.nan])), np.nan)
        least, most = np.fmin(least, filled), np.fmax(most, filled)
    return least, most
