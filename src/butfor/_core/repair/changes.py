"""The single changes that help most, each chosen on some tests and confirmed on others."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import bdtrc

from butfor._core.graph.graph import Graph
from butfor._core.mutate.edits import Activate, Adjust, Mutant
from butfor._core.mutate.matrix import Band
from butfor._core.mutate.suite import Suite
from butfor._core.mutate.tally import Counts
from butfor._core.results.repair import Effect, Fix
from butfor._core.runtime.progress import OnProgress, Progress
from butfor._core.space.schema import Mask

HELD_OUT = 1 / 3
CHANGES_TRIED = 5
_MOST_BUILT, _ROWS_TO_CALL_CONSTANT = 100, 20
_LEVEL = 0.05  # the chance that any of them is confirmed by luck
_USUAL_ACTIVATIONS = ("linear", "relu", "sigmoid", "softmax", "tanh")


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
    graph: Graph, counts: Iterable[Counts], held_out: Suite, handicap: float = 0.0
) -> list[tuple[Mutant, Fix]]:
    """Build the mutants that gain most, and run each afresh on the held-out tests.

    A change that no one would have written loses a tie, and the share `handicap` of its gain.
    """

    def preference(each: Counts) -> tuple[float, bool, int, str]:
        odd = is_odd(each.mutant)
        return -each.gain * (1 - handicap * odd), odd, each.mutant.positions[0], each.mutant.change

    helpful = sorted((count for count in counts if count.gain > 0), key=preference)
    changes = []
    for candidate in helpful[:_MOST_BUILT]:
        after = held_out.run_on(candidate.mutant.build(graph)) if len(held_out) else held_out
        # To give everyone the commonest answer can pass more tests, but it repairs nothing.
        if len(after) >= _ROWS_TO_CALL_CONSTANT and (after.outcomes == after.outcomes[0, 0]).all():
            continue
        changes.append((candidate.mutant, _confirm(candidate, held_out.passing, after.passing)))
        if len(changes) == CHANGES_TRIED:
            break
    return sorted(changes, key=lambda pair: not pair[1].confirmed)


def is_odd(mutant: Mutant) -> bool:
    if isinstance(mutant.edit, Activate):
        return mutant.edit.activation.function not in _USUAL_ACTIVATIONS
    return isinstance(mutant.edit, Adjust)


def _confirm(counts: Counts, before: Mask, after: Mask) -> Fix:
    mutant, fixed, broken = (
        counts.mutant,
        int((after & ~before).sum()),
        int((before & ~after).sum()),
    )
    # A sign test: were the change of no use, a test that it swaps would go either way as often.
    chance = bdtrc(fixed - 1, fixed + broken, 0.5) if fixed else 1.0
    return Fix(
        layer=mutant.layer,
        part=mutant.part,
        change=mutant.change,
        fixed=counts.fixed,
        broken=counts.broken,
        held_out=Effect(fixed=fixed, broken=broken),
        confirmed=bool(chance <= _LEVEL / CHANGES_TRIED),
    )
