"""The inputs that SG starts from."""

import warnings
from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from butfor._core.search.sg_settings import SG
from butfor._core.search.tester import Tester
from butfor._core.space import sampling
from butfor._core.space.schema import Floats, Rows

_RANDOM_SEEDS = 1_000  # without a table, whose length they otherwise match
_ROWS_TO_FIT = 20_000


def seeds(tester: Tester, settings: SG) -> Iterator[Floats]:
    rows = tester.rows
    if settings.seeds == "random" or not len(rows):
        drawn = sampling.uniform(tester.schema, max(len(rows), _RANDOM_SEEDS), tester.rng)
        return iter(drawn[tester.variants.admits(drawn)][: len(rows) or None])
    if settings.seeds == "ordered":
        return iter(rows)
    clusters = _clusters(rows, settings.clusters, tester.rng)
    turns = np.empty(len(rows))
    for cluster in np.unique(clusters):
        turns[clusters == cluster] = np.arange((clusters == cluster).sum())
    return iter(rows[np.lexsort((clusters, turns))])


def _clusters(rows: Rows, count: int, rng: np.random.Generator) -> Floats:
    from sklearn.cluster import KMeans  # slow to import
    from sklearn.exceptions import ConvergenceWarning

    points = np.nan_to_num(rows)
    sample = rng.permutation(points)[:_ROWS_TO_FIT]
    means = KMeans(min(count, len(sample)), n_init=1, random_state=int(rng.integers(2**31)))
    # Threads would add in an order of their own. Fewer distinct rows than clusters is no fault.
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        return np.asarray(means.fit(sample).predict(points))
