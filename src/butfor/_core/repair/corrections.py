"""The repair of a wrong network: its findings' edits, and then the best confirmed changes."""

from dataclasses import dataclass, replace

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.formats.network import Network
from butfor._core.graph.graph import Graph
from butfor._core.mutate.matrix import execute
from butfor._core.mutate.mutators import all_mutants, is_typed
from butfor._core.mutate.suite import Reading
from butfor._core.mutate.tally import MutantTally
from butfor._core.repair.changes import HELD_OUT, best_changes, hold_out, reported
from butfor._core.repair.findings.diagnosis import diagnose
from butfor._core.repair.trial import Trial
from butfor._core.results.repair import Fix, LayerFinding
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.progress import OnProgress, Progress

MAX_CHANGES = 5
_EFFORT = 4  # of a refit whose weights are kept, against one that only confirms an edit
_SHARE_FOR_REFITS = 0.7


@dataclass(frozen=True, eq=False)
class Corrected:
    graph: Graph
    reading: Reading  # of its output
    findings: tuple[LayerFinding, ...]
    changes: tuple[Fix, ...]
    notes: tuple[str, ...]


def correct(
    network: Network,
    trial: Trial,
    budget: Budget,
    workers: Workers,
    rng: np.random.Generator,
    progress: OnProgress,
) -> Corrected:
    """Make the findings' edits, and then changes while one is confirmed and can be saved."""
    graph, suite, changes, notes = network.graph, trial.suite, list[Fix](), list[str]()

    def can_save(changed: Graph, what: str) -> bool:
        try:
            network.serialize(changed)
        except UnsupportedError as error:
            notes.append(f"{what} helps, but cannot be saved: {error}.")
            return False
        return True

    held_out = hold_out(len(suite), HELD_OUT, rng)
    progress(Progress("Checking the network"))
    found = diagnose(trial, held_out, budget.portion(_SHARE_FOR_REFITS), rng, _EFFORT)
    made = found.applied
    if made and can_save(found.graph, "; ".join(f"{one.layer}: {one.edit}" for one in made)):
        graph, suite = found.graph, replace(suite, reading=found.reading).run_on(found.graph)
    else:
        made = ()
    notes += [
        f"Not applied: in {one.layer}, {one.cause}. The edit is to {one.edit}."
        for one in found.findings
        if one not in made
    ]
    while len(changes) < MAX_CHANGES and not suite.passing.all() and not budget.spent:
        mutants = list(filter(is_typed, all_mutants(graph, network.activations)))
        bands = execute(graph, suite, mutants, budget, workers, rng)
        tally = MutantTally(suite.passing, held_out).take(reported(bands, len(mutants), progress))
        for mutant, change in best_changes(graph, tally.counts, suite[held_out]):
            what = f"{mutant.layer}: {mutant.change}"
            if change.confirmed and can_save(changed := mutant.build(graph), what):
                graph, suite = changed, suite.run_on(changed)
                changes.append(change)
                break
        else:
            break
    return Corrected(graph, suite.reading, made, tuple(changes), tuple(dict.fromkeys(notes)))
