"""Runs witnesses again before they are shown, minding a model that may answer in two ways."""

from collections.abc import Sequence

import numpy as np

from butfor._core.graph.model import Model
from butfor._core.graph.witness import Pair
from butfor._core.loading.checks import is_noisy
from butfor._core.loading.problem import Problem
from butfor._core.results.evidence import Witness
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.context import Context
from butfor._core.space import sampling
from butfor._core.space.schema import Mask

Found = list[tuple[Pair, int | None]]  # each with its row of the table, if it has one

WITNESSES_SHOWN = 10
_ROWS_TO_PROBE, _SECONDS_TO_PROBE = 200, 0.1
_REPEATS = 24  # noise alone keeps a pair apart, the same way each time, at most once in 2^23


def replay(model: Model, found: Sequence[tuple[Pair, int | None]]) -> list[Witness]:
    """Run each pair again, on the model's own library if it is at hand, and describe it.

    A pair that is then decided alike sat within rounding of the threshold, or met a model that
    is random. It is no evidence, and is left out. Each pair costs two calls.
    """
    if not found:
        return []
    outcomes = model.replay(np.array([row for pair, _ in found for row in (pair.a, pair.b)]))
    return [
        Witness(
            a=model.schema.individual(pair.a),
            b=model.schema.individual(pair.b),
            decision_a=model.decision(a),
            decision_b=model.decision(b),
            row=row,
        )
        for (pair, row), (a, b) in zip(found, outcomes.reshape(-1, 2), strict=True)
        if abs(a - b) > model.rule.gap
    ]


def confirm(
    problem: Problem, found: Sequence[tuple[Pair, int | None]], noisy: bool, context: Context
) -> tuple[list[Witness], bool]:
    """Replay pairs, and tell whether the model is noisy.

    `noisy` says that flips were counted which did not come again. Of a noisy model's pairs, only
    those that differ every time are witnesses.
    """
    model, pairs = problem.model, [pair for pair, _ in found]
    witnesses = replay(model, found)
    if model.is_open:
        return witnesses, False
    lost = noisy or len(witnesses) < len(pairs)
    if not lost and not _probe(problem, pairs, context.budget, context.seed):
        return witnesses, False
    steady = np.flatnonzero(_always_differ(model, pairs, context.seed))
    return replay(model, [found[index] for index in steady.tolist()]), True


def _probe(problem: Problem, pairs: Sequence[Pair], budget: Budget, seed: int) -> bool:
    """Ask twice about the pairs, which sit where noise shows most, and about ordinary rows."""
    rng = np.random.default_rng(seed)
    if problem.data is None:
        ordinary = sampling.uniform(problem.model.schema, _ROWS_TO_PROBE, rng)
        ordinary = ordinary[problem.variants.admits(ordinary)]
    else:
        ordinary = problem.data.rows[rng.integers(len(problem.data), size=_ROWS_TO_PROBE)]
    # A slow model gets a probe that is small beside the calls that it has answered so far.
    cost, affordable = problem.model.log.cost, problem.model.calls // 20
    if budget.timed and not problem.model.remote and cost.is_known:
        affordable = max(affordable, int(_SECONDS_TO_PROBE / max(cost.row, 1e-9)))
    affordable *= not budget.cancelled
    rows = [*(row for pair in pairs for row in (pair.a, pair.b)), *ordinary[:affordable]]
    return bool(rows) and is_noisy(problem.model, np.array(rows), seed)


def _always_differ(model: Model, pairs: Sequence[Pair], seed: int) -> Mask:
    if not pairs:
        return np.zeros(0, bool)
    rows = np.tile([row for pair in pairs for row in (pair.a, pair.b)], (_REPEATS, 1))
    order, outcomes = np.random.default_rng(seed).permutation(len(rows)), np.empty(len(rows))
    outcomes[order] = model.decide(rows[order])
    change = np.diff(outcomes.reshape(_REPEATS, -1, 2))[..., 0]
    return np.asarray((change > model.rule.gap).all(0) | (change < -model.rule.gap).all(0))
