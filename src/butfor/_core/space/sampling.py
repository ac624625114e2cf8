"""Drawing individuals from the domain."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from butfor._core.space.boxes import Boxes
from butfor._core.space.schema import Floats, Indices, Rows, Schema


def uniform(schema: Schema, count: int, rng: np.random.Generator) -> Rows:
    """Draw rows under the uniform measure, constraints aside."""
    return np.ascontiguousarray(uniform_by_column(schema, count, rng))


def uniform_by_column(schema: Schema, count: int, rng: np.random.Generator) -> Rows:
    """Draw the same rows, and leave each feature's codes side by side in memory."""
    columns = np.empty((len(schema.features), count))
    for column, feature in zip(columns, schema.features, strict=True):
        if feature.discrete:
            column[:] = rng.integers(int(feature.low), int(feature.high), count, endpoint=True)
        else:
            column[:] = rng.uniform(feature.low, feature.high, count)
        if feature.missing:
            column[rng.random(count) < feature.missing_share] = np.nan
    return columns.T


def listed(schema: Schema, features: Sequence[int], numbers: Indices) -> Rows:
    """Return combinations of these features' values, by number. Others are at their least."""
    rows = np.tile([feature.low for feature in schema.features], (len(numbers), 1))
    for index in features:
        feature = schema.features[index]
        numbers, place = np.divmod(numbers, (feature.size or 1) + feature.missing)
        rows[:, index] += np.where(place == feature.size, np.nan, place)
    return rows


def within_boxes(boxes: Boxes, masses: Floats) -> Callable[[int, np.random.Generator], Rows]:
    """Return a way to draw under the uniform measure from boxes that do not overlap."""
    return partial(_draw_within, boxes, masses / masses.sum())


def _draw_within(boxes: Boxes, chances: Floats, count: int, rng: np.random.Generator) -> Rows:
    chosen = np.repeat(np.arange(len(boxes)), rng.multinomial(count, chances))
    rows = np.empty((count, len(boxes.schema.features)))
    for index, feature in enumerate(boxes.schema.features):
        low, high = boxes.low[:, index], boxes.high[:, index]
        if (members := boxes.members.get(index)) is not None:
            extent, codes = members.sum(axis=1), np.append(np.nonzero(members)[1], 0)
            places = rng.integers(np.maximum(extent, 1)[chosen])
            rows[:, index] = codes[(extent.cumsum() - extent)[chosen] + places]
        elif feature.size:
            extent = np.maximum(high - low + 1, 0)
            places = rng.integers(np.maximum(extent, 1).astype(np.int64)[chosen])
            rows[:, index] = low[chosen] + places
        else:
            extent = np.maximum(high - low, 0)
            drawn = low[chosen] + extent[chosen] * rng.random(count)
            rows[:, index] = np.minimum(drawn, high[chosen])
        if feature.missing:
            gap = boxes.missing[:, index] * feature.missing_share
            known = (
                extent / (feature.size or feature.high - feature.low) * (1 - feature.missing_share)
            )
            rows[rng.random(count) * (gap + known)[chosen] < gap[chosen], index] = np.nan
    return rows


def corners(schema: Schema, count: int, rng: np.random.Generator) -> Rows:
    """Draw rows whose every feature is at one end of its range, where rare witnesses gather."""
    low, high = np.array([(feature.low, feature.high) for feature in schema.features]).T
    return np.asarray(np.where(rng.random((count, len(low))) < 0.5, low, high))
