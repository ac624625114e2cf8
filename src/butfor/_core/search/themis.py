"""THEMIS (Galhotra, Brun and Meliou, 2017): individuals drawn uniformly, none tested twice."""

import math

import numpy as np

from butfor._core.search.tester import Tester
from butfor._core.space.schema import Rows
from butfor._core.space.variants import Variants

MAX_LISTED_NUMBERS = 2**22
_FIRST_BATCH, _LARGEST_BATCH = 16, 4_096
_DRAWS_IN_VAIN = 200_000  # in a row, after which nobody new is taken to be left


def run(tester: Tester) -> bool:
    size, in_vain = _FIRST_BATCH, 0
    while in_vain < _DRAWS_IN_VAIN:
        before = tester.tests
        tester.oracle.check_time()
        tester.sample(size)
        if tester.tests > before:
            in_vain = 0
        elif (listed := everybody(tester.variants)) is not None:
            tester.check(tester.rng.permutation(listed), "the rest")
            break
        else:
            in_vain += size
        size = min(2 * size, _LARGEST_BATCH)
    return False


def everybody(variants: Variants) -> Rows | None:
    """List a row for each individual, constraints aside, or None if there are too many."""
    features = variants.schema.features
    sizes = [
        1 if index in variants.protected else (feature.size or math.inf) + feature.missing
        for index, feature in enumerate(features)
    ]
    if math.prod(map(float, sizes)) * len(features) > MAX_LISTED_NUMBERS:
        return None
    rows = np.empty((int(math.prod(sizes)), len(features)))
    places = np.arange(len(rows))
    for index, (feature, size) in enumerate(zip(features, sizes, strict=True)):
        places, steps = np.divmod(places, int(size))
        rows[:, index] = np.where(steps < (feature.size or 1), feature.low + steps, np.nan)
    return rows
