"""The execution matrix: which tests each mutant impacts. It is made a band of mutants at a time."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice

import numpy as np
import numpy.typing as npt

from butfor._core.graph.decision import Tolerance
from butfor._core.graph.graph import Graph, Tensor
from butfor._core.mutate.edits import Mutant
from butfor._core.mutate.mutators import in_turn, is_typed
from butfor._core.mutate.neurons import is_one_neuron, run_neurons
from butfor._core.mutate.resume import resume, viable
from butfor._core.mutate.suite import Suite
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.pacing import in_order
from butfor._core.space.schema import Floats, Indices

Bits = npt.NDArray[np.uint8]  # one bit for each test, as np.packbits packs them

# A job keeps about this many numbers of the original's values, and takes at most this many tests.
_JOB_NUMBERS, _JOB_TESTS = 2**21, 4096
# Bands start small, so that a short budget finishes some. Their size is in mutants of one neuron.
_FIRST_BAND, _LARGEST_BAND = 64, 1024
_COST_OF_A_WHOLE_LAYER = 16


@dataclass(frozen=True, eq=False)
class Band:
    """Some lines of the matrix. All the mutants of one neuron or gate are in the same band."""

    mutants: Sequence[Mutant]
    viable: Sequence[bool]  # a nonviable mutant has no bit set
    swapped: Bits  # (mutants, bytes): impact of type 1, in which pass and fail swap
    changed: Bits  # (mutants, bytes): impact of type 2, in which the outcome changes
    saved: Floats  # (mutants,): how much a regression's squared errors fall, in all


def execute(
    graph: Graph,
    suite: Suite,
    mutants: Sequence[Mutant],
    budget: Budget,
    workers: Workers | None,
    rng: np.random.Generator,
) -> Iterator[Band]:
    """Run each mutant on every test, the likeliest first, until the budget is spent.

    The jobs do not depend on the number of workers, so neither does the rounding.
    """
    numbers = suite.copies * sum(math.prod(node.shape) for node in graph.nodes)
    size = 8 * max(1, min(_JOB_NUMBERS // numbers, _JOB_TESTS) // 8)  # whole bytes of bits
    starts = range(0, len(suite), size)
    bands = [(band, viable(graph, band)) for band in _bands(graph, mutants, rng)]

    def jobs() -> Iterator[tuple[Graph, Suite, list[Mutant], float]]:
        for band, fits in bands:
            runnable = list(compress(band, fits))
            for start in starts:
                if budget.spent:
                    return
                yield graph, suite[start : start + size], runnable, budget.remaining

    results = in_order(run_job, jobs(), workers)
    for band, fits in bands:
        parts = [part for part in islice(results, len(starts)) if part is not None]
        if len(parts) < len(starts):
            return
        bits = np.zeros((2, len(band), math.ceil(len(suite) / 8)), np.uint8)
        bits[:, np.array(fits)] = np.concatenate([impacts for impacts, _ in parts], axis=-1)
        saved = np.zeros(len(band))
        saved[np.array(fits)] = np.sum([own for _, own in parts], axis=0)
        yield Band(band, fits, bits[0], bits[1], saved)


def run_job(
    graph: Graph, suite: Suite, mutants: Sequence[Mutant], seconds: float
) -> tuple[Bits, Floats] | None:
    """Return both kinds of impact as (2, mutants, bytes), and the loss saved; None if time ends."""
    budget = Budget(seconds)
    trace, passing = graph.trace(suite.rows), suite.passing
    impacts = np.zeros((2, len(mutants), len(suite)), bool)
    by_layer, saved, losses = defaultdict(list), np.zeros(len(mutants)), suite.losses

    def add_savings(lines: Indices, scores: Tensor, tests: Indices) -> None:
        if isinstance(suite.reading, Tolerance) and suite.copies == 1 and len(tests):
            after = suite.losses_of(scores.reshape(len(tests), -1), suite.expected[tests])
            saved[:] += np.bincount(lines, losses[tests] - after, len(mutants))

    with np.errstate(all="ignore"):  # overflow is part of what a mutant computes
        for index, mutant in enumerate(mutants):
            if is_one_neuron(graph, mutant):
                by_layer[mutant.positions].append(index)
                continue
            scores = resume(graph, trace, splices=mutant.splices(graph))
            passes, changed = suite.judge(scores, np.arange(len(suite)))
            impacts[:, index] = passes != passing, changed
            add_savings(np.full(len(suite), index), scores, np.arange(len(suite)))
            if budget.spent:
                return None
        for indices in by_layer.values():
            lines = np.array(indices)
            for block in run_neurons(graph, trace, suite.copies, [mutants[i] for i in indices]):
                passes, changed = suite.judge(block.scores, block.tests)
                cells = lines[block.mutants] * len(suite) + block.tests
                impacts[0].ravel()[cells] = passes != passing[block.tests]
                impacts[1].ravel()[cells] = changed
                add_savings(lines[block.mutants], block.scores, block.tests)
                if budget.spent:
                    return None
    return np.packbits(impacts, axis=-1), saved


def _bands(
    graph: Graph, mutants: Sequence[Mutant], rng: np.random.Generator
) -> Iterator[list[Mutant]]:
    """Cut the mutants into bands, so that work that stops early has run the likeliest.

    Those are the changes that one can type, from the last layer back, where they also cost least.
    The rest follow as a fair sample of each layer.
    """
    typed = sorted(filter(is_typed, mutants), key=lambda mutant: -mutant.positions[0])
    groups: dict[str, dict[object, list[Mutant]]] = defaultdict(lambda: defaultdict(list))
    for index, mutant in enumerate(mutants):
        if not is_typed(mutant):
            groups[mutant.layer][mutant.part or index].append(mutant)
    layers = (list(layer.values()) for layer in groups.values())
    shuffled = ([layer[i] for i in rng.permutation(len(layer))] for layer in layers)
    band: list[Mutant] = []
    cost, limit = 0, _FIRST_BAND
    for group in [*([mutant] for mutant in typed), *in_turn(shuffled)]:
        band += group
        cost += len(group) * (1 if is_one_neuron(graph, group[0]) else _COST_OF_A_WHOLE_LAYER)
        if cost >= limit:
            yield band
            band, cost, limit = [], 0, min(2 * limit, _LARGEST_BAND)
    if band:
        yield band
