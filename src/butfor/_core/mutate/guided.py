"""The guided repair: find witnesses, tune the weights that they make suspect, and repeat.

The weights that read the protected features never move. Left free, they shrink to nothing, which
is the blind repair without its proof.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from butfor._core.graph.graph import Graph
from butfor._core.mutate.pairs import Pairs, drawn_pairs, farthest_pairs
from butfor._core.mutate.problem import LabeledRows, Tuning
from butfor._core.mutate.tuning import Arrays, Tuner
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.space.schema import Floats, Mask, Rows

# A narrow, deep network can get stuck. Another attempt is made unless the rate fell this far.
_ATTEMPTS, _FAR_ENOUGH = 3, 0.05
_ROUNDS = 40
_STEPS, _STEP_SIZE = 100, 0.03
_BATCH, _PAIRS_IN_BATCH = 256, 128
# Suspects are added over the first rounds, up to a share of all weights. A tiny network needs more.
_GROWING_ROUNDS, _SUSPECT_SHARE, _FEWEST_SUSPECTS = 12, 0.15, 90
# Variants that one round looks at, and pairs that it keeps for itself and the next two.
_FROM_DOMAIN, _FROM_TABLE = (60_000, 2048), (12_000, 512)


@dataclass(frozen=True, eq=False)
class _Checkpoint:
    arrays: Arrays
    left: Floats  # the shares that remain of the rates in the domain and in the table


def guided_network(
    problem: Tuning,
    budget: Budget,
    rng: np.random.Generator,
    progress: OnProgress = silent,
    rank: Callable[[Floats], Floats] = lambda suspicion: suspicion,
) -> Graph:
    """Return the fairest network met that kept its accuracy, which may be the original.

    `rank` turns the weights' suspicion into their priority, so that a benchmark can ignore it.
    """
    tuner = Tuner(problem.graph, problem.rule)
    original = _Checkpoint({p: array.copy() for p, array in tuner.arrays.items()}, np.ones(2))
    best = original
    for _ in range(_ATTEMPTS):
        if budget.spent or best.left[0] <= _FAR_ENOUGH:
            break
        with np.errstate(all="ignore"):  # weights that blow up are caught after their round
            found = _attempt(problem, tuner, original, budget, rng, progress, rank)
        best = min(best, found, key=lambda checkpoint: checkpoint.left.sum())
    return tuner.graph(best.arrays)


def _attempt(
    problem: Tuning,
    tuner: Tuner,
    best: _Checkpoint,
    budget: Budget,
    rng: np.random.Generator,
    progress: OnProgress,
    rank: Callable[[Floats], Floats],
) -> _Checkpoint:
    tuner.restart(best.arrays)
    suspects = _Suspects(problem.open_weights())
    seen, accuracies = _look(problem, problem.graph, rng), problem.accuracies(problem.graph)
    at_first = np.maximum([_smoothed_rate(pairs) for pairs in seen], 1e-9)
    pool: deque[tuple[Rows, Floats]] = deque(maxlen=3 * len(seen))
    pull, size = 1.0, _STEP_SIZE
    for done in range(_ROUNDS):
        progress(Progress("Tuning the suspect weights on witnesses", done, _ROUNDS))
        for pairs, (_, kept) in zip(seen, (_FROM_DOMAIN, _FROM_TABLE), strict=True):
            pool.append(_near_the_boundary(pairs, kept, rng))
        rows, weights = map(np.concatenate, zip(*pool, strict=True))
        typical = problem.tuning.draw(4096, rng)
        tuner.calibrate(typical.rows, suspects.chosen)
        if done < _GROWING_ROUNDS:
            suspicion = _suspicion(tuner, typical, rows, pull * weights)
            suspects.grow(rank(suspicion), (done + 1) / _GROWING_ROUNDS)
            tuner.calibrate(typical.rows, suspects.chosen)
        fading = min(1, 2 * (1 - done / _ROUNDS))
        arrays = _tune(tuner, problem.tuning, rows, pull * weights, size * fading, budget, rng)
        if arrays is None:
            break
        graph = tuner.graph(arrays)
        loss = float((accuracies - problem.accuracies(graph)).max())
        if loss > problem.max_loss + 0.02 or not all(np.isfinite(a).all() for a in arrays.values()):
            # Such a fall means that a narrow layer's last neuron went dead, and none comes back.
            tuner.restart(best.arrays)
            pull, size = pull / 2, size * 0.7
            continue
        seen = _look(problem, graph, rng)
        left = np.array([_smoothed_rate(pairs) for pairs in seen]) / at_first
        # Only part of the allowance is used, since other rows will lose more or less by chance.
        if loss <= 0.6 * problem.max_loss and left.sum() < best.left.sum():
            best = _Checkpoint(arrays, left)
        if loss <= 0.35 * problem.max_loss:
            pull *= 1.4
        elif loss > 0.55 * problem.max_loss:
            pull /= 1.5
    return best


def _look(problem: Tuning, graph: Graph, rng: np.random.Generator) -> tuple[Pairs, Pairs]:
    """Return the pairs of fresh individuals from the domain, and of some from the table."""
    rule, variants = problem.rule, problem.variants
    drawn, real = (max(64, count // len(variants)) for count, _ in (_FROM_DOMAIN, _FROM_TABLE))
    return (
        drawn_pairs(graph, rule, variants, drawn, rng),
        farthest_pairs(graph, rule, variants, problem.tuning.draw(real, rng).rows),
    )


class _Suspects:
    """The weights that are tuned. `chosen` holds views of one flat mask."""

    def __init__(self, allowed: dict[int, Mask]) -> None:
        self._allowed = np.concatenate([mask.ravel() for mask in allowed.values()])
        self._flat = np.zeros_like(self._allowed)
        parts = np.split(self._flat, np.cumsum([mask.size for mask in allowed.values()])[:-1])
        self.chosen = {
            p: part.reshape(allowed[p].shape) for p, part in zip(allowed, parts, strict=True)
        }
        wanted = max(_FEWEST_SUSPECTS, _SUSPECT_SHARE * len(self._flat))
        self._most = min(wanted, 2 / 3 * int(self._allowed.sum()))

    def grow(self, priority: Floats, progress: float) -> None:
        left = np.flatnonzero(self._allowed & ~self._flat)
        more = math.ceil(progress * self._most) - int(self._flat.sum())
        self._flat[left[np.argsort(-priority[left], kind="stable")[:more]]] = True


def _suspicion(tuner: Tuner, examples: LabeledRows, pairs: Rows, pull: Floats) -> Floats:
    """Rate each weight by how far it alone could lower the loss: slope squared over curvature."""
    gradient, stiffness = tuner.gradient(examples, pairs, pull), tuner.stiffness(examples)
    return np.concatenate(
        [
            (gradient[p][:-1] ** 2 / (stiff + 0.05 * stiff.mean() + 1e-12)).ravel()
            for p, stiff in stiffness.items()
        ]
    )


def _near_the_boundary(pairs: Pairs, count: int, rng: np.random.Generator) -> tuple[Rows, Floats]:
    """Draw witnesses and those who almost are, with weights that undo the bias of that draw.

    No one else has a gradient. Witnesses alone would become too few as the rate falls.
    """
    if not len(pairs):
        return pairs.rows, np.empty(0)
    chance = pairs.doubt + 0.02 * pairs.doubt.mean() + 1e-9
    chosen = rng.choice(len(pairs), count, p=chance / chance.sum())
    return pairs.rows[chosen], 1 / np.maximum(chance[chosen], 0.02)


def _tune(
    tuner: Tuner,
    examples: LabeledRows,
    pairs: Rows,
    pull: Floats,
    size: float,
    budget: Budget,
    rng: np.random.Generator,
) -> Arrays | None:
    """Take one round of steps, and return their second half's mean, which has less noise."""
    start = {position: array.copy() for position, array in tuner.arrays.items()}
    moved = {position: np.zeros_like(array) for position, array in start.items()}
    for step in range(_STEPS):
        if budget.spent:
            return None
        chosen = rng.integers(len(pairs), size=_PAIRS_IN_BATCH)
        tuner.step(tuner.gradient(examples.draw(_BATCH, rng), pairs[chosen], pull[chosen]), size)
        if step >= _STEPS // 2:
            for position, array in tuner.arrays.items():
                moved[position] += array - start[position]  # exactly 0 for a fixed weight
    return {p: start[p] + moved[p] / (_STEPS - _STEPS // 2) for p in start}


def _smoothed_rate(pairs: Pairs) -> float:
    """The share with a witness, steadied by the mean gap, which near misses count in too."""
    return float(pairs.witness.mean() + pairs.apart.mean()) / 2 if len(pairs) else 0.0
