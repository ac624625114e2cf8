import numpy as np

from butfor._core.search.nearest import RealRows
from butfor._core.space import sampling
from butfor._core.space.schema import Schema
from butfor._core.space.variants import Variants
from tests.search.lenders import FEATURES


def test_the_nearest_row_is_that_of_plain_numpy():
    schema = Schema(features=[FEATURES[0] | {"missing": True, "max": 9}, *FEATURES[1:]])
    random = np.random.default_rng(0)
    table = sampling.uniform(schema, 700, random)
    rows = np.vstack([sampling.uniform(schema, 100, random), table[690:]])
    rows[:, 5] = 0  # the protected feature does not count

    places, distances = RealRows(Variants.of(schema, "sex"), table).nearest(rows)

    a, b = rows[:, None], table[None]
    numbers = np.abs(a - b)[..., :3] / [9, 50, 52]
    numbers = np.where(np.isnan(numbers), (np.isnan(a) != np.isnan(b))[..., :3], numbers)
    expected = numbers.sum(axis=2) + (a != b)[..., 3:5].sum(axis=2)
    np.testing.assert_allclose(distances, expected.min(axis=1), atol=1e-6)
    np.testing.assert_allclose(expected[np.arange(len(rows)), places], distances, atol=1e-6)
    assert places[-10:].tolist() == list(range(690, 700))
