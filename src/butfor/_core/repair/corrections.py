"""The repair of a wrong network: the best confirmed change, then the best after that, and so on."""

from dataclasses import dataclass

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.formats.network import Network
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.graph import Graph
from butfor._core.mutate.edits import Activate, Mutant
from butfor._core.mutate.matrix import execute
from butfor._core.mutate.mutators import all_mutants
from butfor._core.mutate.suite import Suite
from butfor._core.mutate.tally import MutantTally
from butfor._core.repair.changes import HELD_OUT, best_changes, hold_out, is_odd, reported
from butfor._core.results.repair import Fix
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.progress import OnProgress

MAX_CHANGES = 5
# With two faults, an odd change that half hides both can gain a little more than the fix of one.
_HANDICAP = 0.2


@dataclass(frozen=True, eq=False)
class Corrected:
    graph: Graph
    changes: tuple[Fix, ...]
    notes: tuple[str, ...]


def correct(
    network: Network,
    suite: Suite,
    budget: Budget,
    workers: Workers,
    rng: np.random.Generator,
    progress: OnProgress,
) -> Corrected:
    """Apply changes for as long as one is confirmed, and the network's format can hold it."""
    graph, changes, notes = network.graph, list[Fix](), list[str]()
    held_out = hold_out(len(suite), HELD_OUT, rng)
    while len(changes) < MAX_CHANGES and not suite.passing.all() and not budget.spent:
        mutants = [
            m for m in all_mutants(graph, network.activations) if _fit_to_keep(m, graph, suite)
        ]
        bands = execute(graph, suite, mutants, budget, workers, rng)
        tally = MutantTally(suite.passing, held_out).take(reported(bands, len(mutants), progress))
        for mutant, change in best_changes(graph, tally.counts, suite[held_out], _HANDICAP):
            if not change.confirmed:
                continue
            changed = mutant.build(graph)
            try:
                network.serialize(changed)
            except UnsupportedError as error:
                notes.append(
                    f"{mutant.layer}: {mutant.change} helps, but cannot be saved: {error}."
                )
                continue
            graph, suite = changed, suite.run_on(changed)
            changes.append(change)
            break
        else:
            break
    return Corrected(graph, tuple(changes), tuple(dict.fromkeys(notes)))


def _fit_to_keep(mutant: Mutant, graph: Graph, suite: Suite) -> bool:
    """Rule out a classifier that ends in, say, an exponential: it would only move the threshold."""
    at_the_end = isinstance(mutant.edit, Activate) and len(graph.nodes) - 1 in mutant.positions
    return isinstance(suite.reading, Tolerance) or not (at_the_end and is_odd(mutant))
