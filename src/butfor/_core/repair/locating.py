"""Which part of a network is at fault? Check it, and then see what each mutant does."""

from collections.abc import Mapping
from itertools import chain

import numpy as np

from butfor._core.errors import InputError, option, suggest
from butfor._core.mutate import mutators
from butfor._core.mutate.edits import Blind, Mutant
from butfor._core.mutate.formulas import CARRIED, COMBINED, FORMULAS, carried, combined
from butfor._core.mutate.matrix import execute
from butfor._core.mutate.tally import MutantTally
from butfor._core.repair.changes import HELD_OUT, best_changes, hold_out, reported
from butfor._core.repair.findings.diagnosis import diagnose
from butfor._core.repair.matrix_file import recorded
from butfor._core.repair.options import Options
from butfor._core.repair.suspects import rank_layers, rank_neurons
from butfor._core.repair.trial import Trial, open_trial
from butfor._core.results.repair import LocateResult, Tests
from butfor._core.results.result import Provenance
from butfor._core.runtime.context import Context
from butfor._core.runtime.files import StrPath, check_output
from butfor._core.runtime.progress import Progress

_SHARE_FOR_REFITS = 0.7


def locate_faults(options: Options, provenance: Provenance) -> LocateResult:
    select, matrix = options.select, options.matrix
    formula = _formula(options.formula, options.protected is not None)
    if not 0 < select <= 1:
        raise InputError(
            f"{option('select')} must be a share, above 0 and at most 1, not {select}."
        )
    if matrix is not None:
        check_output(matrix, options.files)
        if options.resume:
            raise InputError(
                f"{option('matrix')} does not go with {option('resume')}: a checkpoint holds only "
                f"counts."
            )
    options.progress(Progress("Reading the model and the tests"))
    rng = np.random.default_rng(options.seed)
    trial = open_trial(options, rng)

    graph, suite = trial.graph, trial.suite
    held_out = hold_out(len(suite), HELD_OUT, rng)
    every = mutators.all_mutants(graph, trial.network.activations if trial.network else None)
    if not every:
        raise InputError(f"{trial.name}: has no layer that can be mutated.")
    chosen = mutators.select(every, select, rng)
    blinding = mutators.blinding_mutants(graph) if formula == CARRIED else []
    plain, blinded = MutantTally(suite.passing, held_out), MutantTally(suite.passing, held_out)
    with options.open(provenance) as context:
        diagnosis, notes = None, trial.notes
        if not trial.protected:
            context.progress(Progress("Checking the network"))
            within = context.budget.portion(_SHARE_FOR_REFITS)
            diagnosis = diagnose(trial, held_out, within, rng)
            if within.spent:
                notes += ("Time ran out for refits, so a finding may be missing or unconfirmed.",)
        stages = {"blinding": (blinded, blinding), "mutants": (plain, chosen)}
        _run(trial, stages, context, matrix)

    evidence, counts = plain.evidence(), [*blinded.counts, *plain.counts]
    scores = {
        name: {place: score(seen) for place, seen in evidence.items()}
        for name, score in FORMULAS.items()
    }
    changes = [change for _, change in best_changes(graph, plain.counts, suite[held_out])]
    findings = diagnosis.findings if diagnosis else ()
    if not trial.protected:
        scores[COMBINED] = combined(
            evidence,
            [finding.layer for finding in findings],
            {change.layer for change in changes if change.confirmed},
            float(suite.losses.sum()) if trial.kind == "regression" else None,
        )
    elif formula == CARRIED:
        scores[CARRIED] = {place: carried(seen) for place, seen in blinded.evidence().items()}
    return LocateResult(
        findings=findings,
        longer_training=diagnosis.longer_training if diagnosis else None,
        layers=tuple(rank_layers(trial, every, evidence, scores, formula)),
        mutants=len(counts),
        nonviable=sum(not count.viable for count in counts),
        unselected=len(every) - len(chosen),
        unfinished=len(blinding) + len(chosen) - len(counts),
        formula=formula,
        changes=tuple(changes),
        tests=_describe_tests(trial, int(held_out.sum())),
        neurons=tuple(rank_neurons(every, scores[formula])),
        protected=trial.protected,
        model=trial.name,
        notes=(*notes, *context.checkpoint.notes),
        provenance=provenance,
        seconds=round(context.budget.elapsed, 3),
    )


def _run(
    trial: Trial,
    stages: Mapping[str, tuple[MutantTally, list[Mutant]]],
    context: Context,
    matrix: StrPath | None,
) -> None:
    """Run each stage's mutants into its tally, except those that a checkpoint already holds."""
    checkpoint, seed, left = context.checkpoint, context.seed, []
    # The seed chooses the mutants and the held-out tests. Inputs with no hash are never resumed.
    fingerprint = checkpoint.question and f"{checkpoint.question} {seed}"
    for stage, (tally, mutants) in stages.items():
        if fingerprint and (state := checkpoint.load(stage, fingerprint)):
            tally.restore(state, mutants)
        done = {counts.mutant for counts in tally.counts}
        left.append([mutant for mutant in mutants if mutant not in done])

    def save() -> None:
        for stage, (tally, mutants) in stages.items():
            if fingerprint and tally.counts:
                checkpoint.save(stage, fingerprint, tally.state(mutants))

    rng = np.random.default_rng(seed)
    runs = (
        execute(trial.graph, trial.suite, some, context.budget, context.workers, rng)
        for some in left
    )
    bands = reported(chain.from_iterable(runs), sum(map(len, left)), context.progress)
    for band in bands if matrix is None else recorded(bands, trial, matrix):
        tally, _ = stages["blinding" if isinstance(band.mutants[0].edit, Blind) else "mutants"]
        tally.add(band)
        if checkpoint.due:
            save()
    if checkpoint.wants_last(context.budget):
        save()


def _describe_tests(trial: Trial, held_out: int) -> Tests:
    suite, passing = trial.suite, int(trial.suite.passing.sum())
    tests = Tests(
        kind=trial.kind,
        origin=trial.origin,
        passing=passing,
        failing=len(suite) - passing,
        held_out=held_out,
        loss=None if trial.protected else suite.losses.mean(),
        loss_of_guessing=None if trial.protected else suite.loss_of_guessing,
    )
    if trial.kind != "regression":
        return tests
    errors = np.abs(suite.outcomes[:, 0] - suite.expected).max(axis=1)
    median = float(np.median(np.where(np.isnan(errors), np.inf, errors)))
    return tests.model_copy(update={"delta": suite.reading.gap, "median_error": median})


def _formula(name: str | None, fairness: bool) -> str:
    known = [CARRIED if fairness else COMBINED, *FORMULAS]
    if name is not None and name not in known:
        raise InputError(f"There is no formula {name!r}. {suggest(name, known)}")
    return name or known[0]
