"""Replay for a model that may answer the same row in different ways."""

from collections.abc import Sequence

import numpy as np

from butfor._core.fairness.evidence import Witness, replay
from butfor._core.graph.model import GraphModel, Model
from butfor._core.graph.witness import Pair
from butfor._core.loading.checks import is_noisy
from butfor._core.loading.subject import Subject
from butfor._core.runtime.budget import Budget
from butfor._core.space import sampling
from butfor._core.space.schema import Mask

_ROWS_TO_PROBE = 200
_REPEATS = 24  # noise alone keeps a pair apart, the same way each time, at most once in 2^23


def confirm(
    subject: Subject,
    found: Sequence[tuple[Pair, int | None]],
    expected: bool,
    budget: Budget,
    seed: int,
) -> tuple[list[Witness], bool]:
    """Replay pairs, which come with their row numbers, and tell whether the model is noisy.

    `expected` says that flips were counted, so that having no pair to show is itself a sign of
    noise. Of a noisy model's pairs, only those that differ every time are witnesses.
    """
    model = subject.model
    pairs, rows = [pair for pair, _ in found], [row for _, row in found]
    witnesses = replay(model, pairs, rows)
    if isinstance(model, GraphModel):
        return witnesses, False
    lost = len(witnesses) < len(pairs) or (expected and not pairs)
    if not lost and not _probe(subject, pairs, budget, seed):
        return witnesses, False
    steady = np.flatnonzero(_always_differ(model, pairs, seed))
    return replay(model, [pairs[i] for i in steady], [rows[i] for i in steady]), True


def _probe(subject: Subject, pairs: Sequence[Pair], budget: Budget, seed: int) -> bool:
    """Ask twice about the pairs, which sit where noise shows most, and about ordinary rows."""
    random = np.random.default_rng(seed)
    if subject.data is None:
        ordinary = sampling.uniform(subject.model.schema, _ROWS_TO_PROBE, random)
        ordinary = ordinary[subject.variants.admits(ordinary)]
    else:
        ordinary = subject.data.rows[random.integers(len(subject.data), size=_ROWS_TO_PROBE)]
    # A slow model gets a probe that is small beside the calls that it has answered so far.
    affordable = 0 if budget.cancelled else subject.model.calls // 20
    rows = [*(row for pair in pairs for row in (pair.a, pair.b)), *ordinary[:affordable]]
    return bool(rows) and is_noisy(subject.model, np.array(rows), seed)


def _always_differ(model: Model, pairs: Sequence[Pair], seed: int) -> Mask:
    if not pairs:
        return np.zeros(0, bool)
    rows = np.tile([row for pair in pairs for row in (pair.a, pair.b)], (_REPEATS, 1))
    order, outcomes = np.random.default_rng(seed).permutation(len(rows)), np.empty(len(rows))
    outcomes[order] = model.decide(rows[order])
    change = np.diff(outcomes.reshape(_REPEATS, -1, 2))[..., 0]
    return np.asarray((change > model.rule.gap).all(0) | (change < -model.rule.gap).all(0))
