"""PyFair over the whole domain: concolic exploration of the dual network, with all inputs free."""

from butfor._core.search.paths import explorer_for, hand_in
from butfor._core.search.tester import Tester
from butfor._core.space import sampling
from butfor._core.space.boxes import Boxes


def run(tester: Tester) -> bool:
    """Return True if every path was explored, and the copies agree on each."""
    explorer = explorer_for(tester, "dual")
    pairs = explorer.dual.pairs
    rows = tester.rows if len(tester.rows) else sampling.uniform(tester.schema, 1, tester.rng)
    variants = tester.variants.expand(rows[[tester.rng.integers(len(rows))]])[0]
    start = pairs.join(variants[0], variants[-1])
    for pair in explorer.explore(Boxes.domain(pairs.schema), start):
        hand_in(tester, pair, "dual")
    if not explorer.exhausted:
        tester.oracle.check_time()
    return explorer.exhausted
