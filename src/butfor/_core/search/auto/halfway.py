"""The step of a bisection between two individuals."""

import numpy as np

from butfor._core.space.schema import Rows, Schema


def halfway(schema: Schema, here: Rows, there: Rows, rng: np.random.Generator) -> Rows:
    """Return rows between two others, feature by feature.

    A number with room between its two values goes to the middle. Of the other features that
    differ, half come from each side. So only for neighbors is the result one of the two ends.
    """
    discrete = np.array([feature.discrete for feature in schema.features])
    ordered = np.array([not feature.values for feature in schema.features])
    middle = here / 2 + there / 2
    middle = np.where(discrete, np.floor(middle), middle)
    roomy = ordered & (middle != here) & (middle != there) & ~np.isnan(middle)
    coarse = ~roomy & (here != there) & ~(np.isnan(here) & np.isnan(there))
    ranks = np.where(coarse, rng.random(here.shape), 2).argsort(axis=1).argsort(axis=1)
    taken = (coarse.sum(axis=1) + rng.integers(2, size=len(here))) // 2
    return np.where(roomy, middle, np.where(ranks < taken[:, None], there, here))
