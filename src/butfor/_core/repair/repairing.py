"""A repaired copy of a network, with how it did before and after on rows that were held out."""

import os
from dataclasses import replace

import numpy as np

from butfor._core.errors import InputError, UnsupportedError, option
from butfor._core.formats.network import Network
from butfor._core.formats.training import allowing_divergence
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.graph import Graph
from butfor._core.loading.vetting import vet
from butfor._core.mutate.blind import blind_network
from butfor._core.mutate.guided import guided_network
from butfor._core.mutate.problem import dense_layers
from butfor._core.mutate.suite import Suite
from butfor._core.repair.alternatives import write_alternative
from butfor._core.repair.changes import hold_out
from butfor._core.repair.corrections import correct
from butfor._core.repair.options import Options
from butfor._core.repair.retuning import Retuning, as_in_file
from butfor._core.repair.trial import left_out, open_trial
from butfor._core.results.repair import RepairResult, Standing
from butfor._core.results.result import Provenance
from butfor._core.runtime.files import check_output
from butfor._core.runtime.progress import Progress
from butfor._core.space.schema import Floats

_HELD_OUT = 0.25
_SHARE_FOR_GUIDED, _SHARE_FOR_BLIND = 0.6, 0.3
_SECONDS_TO_MEASURE = 3.0  # the rate of one network, where there is no budget


def write_repair(options: Options, provenance: Provenance) -> RepairResult:
    if not 0 <= options.max_loss < 1:
        raise InputError(
            f"{option('max_loss')} must be a share, such as 0.01 for one point, not "
            f"{options.max_loss}."
        )
    if options.protected is None and options.blind_out is not None:
        raise InputError(
            f"{option('blind_out')} needs {option('protected')}: the features to be blind to."
        )
    if options.protected is not None and options.data is None:
        raise InputError(
            f"Give a table ({option('data')}) with true outcomes, to keep the accuracy."
        )
    check_output(options.out, options.files)
    if options.blind_out is not None:
        check_output(options.blind_out, (*options.files, os.fspath(options.out)))
    options.progress(Progress("Reading the model and the tests"))
    if options.protected is not None and options.network is None:
        return write_alternative(options, provenance)
    for name in ("min_ratio", "candidates"):
        if getattr(options, name) is not None:
            raise InputError(
                f"{option(name)} needs {option('protected')}, and trees or a linear model."
            )
    if options.protected is not None:
        return _repair_unfair(options, provenance)
    with allowing_divergence():  # to write a Keras file, its original is read again
        return _repair_wrong(options, provenance)


def _repair_wrong(options: Options, provenance: Provenance) -> RepairResult:
    rng, out = np.random.default_rng(options.seed), os.fspath(options.out)
    trial = open_trial(options, rng)
    network = _writable(trial.name, trial.network, out)
    _check_outcomes_differ(trial.origin, trial.suite.expected)
    held_out = hold_out(len(trial.suite), _HELD_OUT, rng)
    if not held_out.any():
        raise InputError(f"{trial.origin}: has too few rows to hold any out.")
    seen, unseen = replace(trial, suite=trial.suite[~held_out]), trial.suite[held_out]
    with options.open(provenance) as context:
        found = correct(network, seen, context.budget, context.workers, rng, context.progress)
    cut_short = context.budget.spent
    _write(network, found.graph, out)
    return RepairResult(
        kind=trial.kind,
        before=_standing(trial.name, unseen),
        after=_standing(out, replace(unseen, reading=found.reading).run_on(found.graph)),
        findings=found.findings,
        changes=found.changes,
        held_out=len(unseen),
        model=trial.name,
        origin=trial.origin,
        notes=(*trial.notes, *found.notes),
        seconds=round(context.budget.elapsed, 3),
        cut_short=cut_short,
        provenance=provenance,
    )


def _standing(file: str, suite: Suite) -> Standing:
    loss = suite.losses.mean() if isinstance(suite.reading, Tolerance) else None
    return Standing(file=file, accuracy=suite.passing.mean(), loss=loss)


def _repair_unfair(options: Options, provenance: Provenance) -> RepairResult:
    loaded, out = options.subject(), os.fspath(options.out)
    model, rng = loaded.model, np.random.default_rng(options.seed)
    blind_out = None if options.blind_out is None else os.fspath(options.blind_out)
    network = _writable(model.name, options.network, out, blind_out)
    with options.open(provenance) as context:
        budget = context.budget
        problem = vet(loaded, budget, context.seed, context.progress)
        retuning = Retuning.of(problem, options.max_loss, rng)
        _check_outcomes_differ(retuning.usable.origin, retuning.usable.outcomes(model.classes))
        tuning, within = retuning.tuning, budget.portion(_SHARE_FOR_GUIDED)
        guided = blind = tuning.graph
        if problem.depends_on_protected:
            guided = guided_network(tuning, within, rng, context.progress)
            context.progress(Progress("Tuning the blind network"))
            blind = blind_network(tuning, budget.portion(_SHARE_FOR_BLIND), rng)
        cut_short = within.spent
        is_blind = _is_within(retuning, blind, options.max_loss)
        _write(network, as_in_file(network, blind if is_blind else guided), out)
        if blind_out is not None:
            _write(network, as_in_file(network, blind), blind_out)
        files = (blind_out or out, None) if is_blind else (blind_out, out)
        standings = []
        for left, graph, file in zip(
            (3, 2, 1), (blind, guided, tuning.graph), (*files, model.name), strict=True
        ):
            part = budget.portion(1 / left, at_most=options.seconds or _SECONDS_TO_MEASURE)
            standings.append(retuning.standing(graph, file, context.within(part)))
    return RepairResult(
        kind="fairness",
        before=standings[2],
        after=standings[0 if is_blind else 1].model_copy(update={"file": out}),
        blind=standings[0],
        guided=standings[1],
        held_out=len(retuning.held_out),
        protected=problem.variants.names,
        favorable=None if problem.favorable is None else model.classes[problem.favorable],
        max_loss=options.max_loss,
        weights=sum(layer.weights.size for layer in dense_layers(tuning.graph).values()),
        model=model.name,
        origin=retuning.usable.origin,
        notes=(*problem.notes, *left_out(retuning.usable)),
        seconds=round(budget.elapsed, 3),
        cut_short=cut_short,
        provenance=provenance,
    )


def _is_within(retuning: Retuning, graph: Graph, max_loss: float) -> bool:
    accuracy, rule = retuning.held_out.accuracy, retuning.problem.model.rule
    return accuracy(retuning.tuning.graph, rule) - accuracy(graph, rule) <= max_loss + 1e-12


def _check_outcomes_differ(origin: str | None, expected: Floats) -> None:
    known = expected[~np.isnan(expected).reshape(len(expected), -1).any(axis=1)]
    if (known == known[:1]).all():
        raise InputError(
            f"{origin or 'The targets'}: every true outcome is the same, so a model that ignores "
            "its inputs would count as repaired. Give rows with other outcomes too."
        )


def _writable(name: str, network: Network | None, *files: str | None) -> Network:
    """Refuse, before the work, a model that cannot be written to these files."""
    if network is None:
        raise InputError(
            f"{name}: only a Keras or ONNX network can be repaired without {option('protected')}."
        )
    for file in filter(None, files):
        network.check_suffix(file)
    try:
        network.serialize(network.graph)
    except UnsupportedError as error:
        raise InputError(f"{name}: cannot be written back: {error}.") from error
    return network


def _write(network: Network, graph: Graph, file: str) -> None:
    try:
        network.write(graph, file)
    except UnsupportedError as error:
        raise InputError(f"{file}: cannot hold the repair: {error}.") from error
