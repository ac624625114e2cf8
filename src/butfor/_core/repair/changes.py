"""The single changes that help most, each chosen on some tests and confirmed on others."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import bdtrc

from butfor._core.graph.graph import Graph
from butfor._core.mutate.edits import Mutant
from butfor._core.mutate.matrix import Band
from butfor._core.mutate.mutators import is_typed
from butfor._core.mutate.suite import Suite
from butfor._core.mutate.tally import Counts
from butfor._core.results.repair import Effect, Fix
from butfor._core.runtime.progress import OnProgress, Progress
from butfor._core.space.schema import Mask

HELD_OUT = 1 / 3
CHANGES_TRIED = 5
_MOST_BUILT, _ROWS_TO_CALL_CONSTANT = 100, 20
LEVEL = 0.05 / CHANGES_TRIED  # so that the chance of confirming any of them by luck is 5%


def hold_out(count: int, share: float, rng: np.random.Generator) -> Mask:
    return rng.permutation(count) < int(share * count)


def reported(bands: Iterable[Band], total: int, progress: OnProgress) -> Iterator[Band]:
    done = 0
    progress(Progress("Running mutants", done, total))
    for band in bands:
        done += len(band.mutants)
        progress(Progress("Running mutants", done, total))
        yield band


def best_changes(
    graph: Graph, counts: Iterable[Counts], held_out: Suite
) -> list[tuple[Mutant, Fix]]:
    """Build the mutants that gain most, of those that one can type, and run each afresh."""
    helpful = sorted(
        (count for count in counts if count.gain > 0 and is_typed(count.mutant)),
        key=lambda count: (-count.gain, count.mutant.positions[0], count.mutant.change),
    )
    changes = []
    for candidate in helpful[:_MOST_BUILT]:
        after = held_out.run_on(candidate.mutant.build(graph)) if len(held_out) else held_out
        # To give everyone the commonest answer can pass more tests, but it repairs nothing.
        if len(after) >= _ROWS_TO_CALL_CONSTANT and (after.outcomes == after.outcomes[0, 0]).all():
            continue
        changes.append((candidate.mutant, _confirm(candidate, held_out, after)))
        if len(changes) == CHANGES_TRIED:
            break
    return sorted(changes, key=lambda pair: not pair[1].confirmed)


def chance_of_luck(better: int, worse: int) -> float:
    """A sign test: were a change of no use, a test that it moves would go either way as often."""
    return float(bdtrc(better - 1, better + worse, 0.5)) if better else 1.0


def _confirm(counts: Counts, original: Suite, changed: Suite) -> Fix:
    before, after = original.passing, changed.passing
    mutant, fixed, broken = (
        counts.mutant,
        int((after & ~before).sum()),
        int((before & ~after).sum()),
    )
    return Fix(
        layer=mutant.layer,
        part=mutant.part,
        change=mutant.change,
        fixed=counts.fixed,
        broken=counts.broken,
        held_out=Effect(fixed=fixed, broken=broken),
        confirmed=chance_of_luck(fixed, broken) <= LEVEL
        and (original.copies > 1 or changed.losses.mean() < original.losses.mean()),
    )
