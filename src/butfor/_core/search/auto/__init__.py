"""butfor's own strategy: learn the boundary from every answer, and test where it parts variants."""

from threadpoolctl import threadpool_limits

from butfor._core.graph.model import Model
from butfor._core.graph.witness import Pair
from butfor._core.runtime.budget import Budget
from butfor._core.search import themis
from butfor._core.search.auto.rounds import Rounds
from butfor._core.search.oracle import Oracle
from butfor._core.search.strategies import run_to_end
from butfor._core.search.tester import Tester
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Rows
from butfor._core.space.variants import Variants

_ROUNDS_IN_VAIN = 3


def run(tester: Tester) -> bool:
    rounds, in_vain = Rounds(tester), 0
    # The surrogate is too small to gain from threads, and its sums must not depend on their number.
    with threadpool_limits(1, user_api="blas"):
        while in_vain < _ROUNDS_IN_VAIN:
            before = tester.tests
            tester.oracle.check_time()
            rounds.play()
            in_vain = 0 if tester.tests > before else in_vain + 1
    return themis.run(tester)  # so few are left that guessing where they are is no use


def find_witnesses(
    model: Model,
    relation: Relation | Variants,
    budget: Budget,
    *,
    seed: int = 0,
    rows: Rows | None = None,
    calls: int | None = 20_000,
    count: int = 1,
) -> list[Pair]:
    """Return up to `count` witnesses of different individuals, not yet replayed.

    `rows` are real individuals to start from. At most `calls` rows are sent to the model.
    """
    tester = Tester(Oracle(model, budget, calls), relation, rows=rows, seed=seed, witnesses=count)
    run_to_end(run, tester)
    return [find.pair(tester.relation, model.rule.gap) for find in tester.finds[:count]]
