"""Drawing individuals from the domain."""

import numpy as np

from butfor._core.space.schema import Rows, Schema


def uniform(schema: Schema, count: int, rng: np.random.Generator) -> Rows:
    """Draw rows under the uniform measure, constraints aside."""
    columns = np.empty((len(schema.features), count))
    for column, feature in zip(columns, schema.features, strict=True):
        if feature.discrete:
            column[:] = rng.integers(int(feature.low), int(feature.high), count, endpoint=True)
        else:
            column[:] = rng.uniform(feature.low, feature.high, count)
        if feature.missing:
            column[rng.random(count) < feature.missing_share] = np.nan
    return np.ascontiguousarray(columns.T)


def corners(schema: Schema, count: int, rng: np.random.Generator) -> Rows:
    """Draw rows whose every feature is at one end of its range, where rare witnesses gather."""
    low, high = np.array([(feature.low, feature.high) for feature in schema.features]).T
    return np.asarray(np.where(rng.random((count, len(low))) < 0.5, low, high))
