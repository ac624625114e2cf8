"""PyFair for one individual at a time: only the protected features are symbolic."""

from collections.abc import Iterator

import numpy as np

from butfor._core.search.paths import explorer_for, hand_in
from butfor._core.search.tester import Tester
from butfor._core.space import sampling
from butfor._core.space.schema import Floats

_DRAWS = 1024
_BARREN_DRAWS = 16  # in a row with nobody new, after which the domain is taken as used up


def run(tester: Tester) -> bool:
    """Explore the table's rows in a random order, then uniform draws. That proves nothing."""
    explorer = explorer_for(tester, "concolic")
    pairs = explorer.dual.pairs
    for row in _individuals(tester):
        witnesses = explorer.explore(pairs.around(row), pairs.join(row, row), one=True)
        if pair := next(witnesses, None):
            hand_in(tester, pair, "concolic")
        else:
            tester.oracle.check_time()
            own = max(0, tester.variants.position(row[None])[0])
            tester.check(row[None], "concolic", np.array([[own, own]]))  # which counts the test
    return False


def _individuals(tester: Tester) -> Iterator[Floats]:
    """Yield rows that are somebody, each as the variant with its own protected values."""
    variants, barren = tester.variants, 0
    rows = tester.rng.permutation(tester.rows)
    while barren < _BARREN_DRAWS:
        if variants.links:  # a row that is against a link is none of its own variants
            others = tester.rng.integers(len(variants), size=len(rows))
            own = variants.position(rows)
            rows = variants.one(rows, np.where(own >= 0, own, others))
        rows = rows[variants.admits(rows)]
        rows = rows[tester.is_new(rows)]
        barren = 0 if len(rows) else barren + 1
        yield from rows
        rows = sampling.uniform(tester.schema, _DRAWS, tester.rng)
