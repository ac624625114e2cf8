"""A repaired copy of a network, with how it did before and after on rows that were held out."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.formats.network import Network
from butfor._core.graph.graph import Graph
from butfor._core.loading.vetting import vet
from butfor._core.mutate.blind import blind_network
from butfor._core.mutate.guided import guided_network
from butfor._core.mutate.problem import dense_layers
from butfor._core.repair.arrays import ArraySource
from butfor._core.repair.changes import Change, hold_out
from butfor._core.repair.corrections import correct
from butfor._core.repair.retuning import Retuning, Standing, as_in_file
from butfor._core.repair.sources import Sources
from butfor._core.repair.trial import Kind, left_out, open_trial
from butfor._core.results.provenance import record
from butfor._core.results.result import Result
from butfor._core.runtime.budget import Budget, interruptible
from butfor._core.runtime.executor import open_workers
from butfor._core.runtime.files import StrPath, check_output
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.space.schema import Value
from butfor._core.space.schema_file import SchemaSource
from butfor._core.space.tables import TableSource

_HELD_OUT = 0.25
_SECONDS_TO_MEASURE = 3.0  # the rate of one network, where there is no budget


class RepairResult(Result):
    """What `repair` did. docs/repair.md describes each field."""

    task: ClassVar[str] = "repair"

    kind: Kind
    before: Standing
    after: Standing
    blind: Standing | None = None  # the network that ignores the protected features
    changes: tuple[Change, ...] = ()  # of a wrong network, in the order applied
    held_out: int  # rows that the figures come from, and that had no part in the repair
    protected: tuple[str, ...] = ()
    favorable: Value | None = None
    max_loss: float | None = None
    weights: int | None = None  # in all dense layers
    model: str
    origin: str | None
    notes: tuple[str, ...]
    seconds: float
    cut_short: bool  # whether time, or Ctrl-C, ended the search for a repair


@dataclass(frozen=True, eq=False)
class _Run:
    out: str
    seconds: float | None
    seed: int
    workers: int | None
    scheduler: str | None
    progress: OnProgress


def repair(
    model: object,
    *,
    out: StrPath,
    data: TableSource | None = None,
    schema: SchemaSource | None = None,
    label: str | None = None,
    inputs: ArraySource | None = None,
    targets: ArraySource | None = None,
    task: str | None = None,
    delta: float | None = None,
    threshold: float | None = None,
    protected: str | Sequence[str] | None = None,
    favorable: Value | None = None,
    max_loss: float = 0.01,
    blind_out: StrPath | None = None,
    seconds: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    trust: bool = False,
    progress: OnProgress = silent,
) -> RepairResult:
    """Write a repaired copy of a network to `out`, in the network's own format.

    Without `protected`, it applies the changes that `locate` confirms. With it, it tunes a dense
    network on its witnesses, for at most `max_loss` of accuracy (0.01 is one point), and compares
    that with the network that ignores `protected`, which goes to `blind_out` if that is given.
    """
    provenance = record(locals())
    sources = Sources(
        model=model,
        data=data,
        schema=schema,
        label=label,
        inputs=inputs,
        targets=targets,
        task=task,
        delta=delta,
        threshold=threshold,
        protected=protected,
        trust=trust,
    )
    if not 0 <= max_loss < 1:
        raise InputError(f"max_loss must be a share, such as 0.01 for one point, not {max_loss}.")
    if protected is None and blind_out is not None:
        raise InputError("--blind-out needs --protected: the features to be blind to.")
    if protected is not None and data is None:
        raise InputError("Give a table (--data) with true outcomes, to keep the accuracy.")
    check_output(out, sources.files)
    if blind_out is not None:
        check_output(blind_out, (*sources.files, os.fspath(out)))
    progress(Progress("Reading the model and the tests"))
    run = _Run(os.fspath(out), seconds, seed, workers, scheduler, progress)
    if protected is None:
        result = _repair_wrong(sources, run)
    else:
        blind_file = None if blind_out is None else os.fspath(blind_out)
        result = _repair_unfair(sources, run, favorable, max_loss, blind_file)
    return result.model_copy(update={"provenance": provenance})


def _repair_wrong(sources: Sources, run: _Run) -> RepairResult:
    random = np.random.default_rng(run.seed)
    trial = open_trial(sources, random)
    network = _writable(trial.name, trial.network, run.out)
    held_out = hold_out(len(trial.suite), _HELD_OUT, random)
    if not held_out.any():
        raise InputError(f"{trial.origin}: has too few rows to hold any out.")
    budget, unseen = Budget(run.seconds), trial.suite[held_out]
    with interruptible(budget), open_workers(run.workers, run.scheduler) as pool:
        found = correct(network, trial.suite[~held_out], budget, pool, random, run.progress)
    cut_short = budget.spent
    _write(network, found.graph, run.out)
    return RepairResult(
        kind=trial.kind,
        before=Standing(file=trial.name, accuracy=unseen.passing.mean()),
        after=Standing(file=run.out, accuracy=unseen.run_on(found.graph).passing.mean()),
        changes=found.changes,
        held_out=len(unseen),
        model=trial.name,
        origin=trial.origin,
        notes=(*trial.notes, *found.notes),
        seconds=round(budget.elapsed, 3),
        cut_short=cut_short,
    )


def _repair_unfair(
    sources: Sources, run: _Run, favorable: Value | None, max_loss: float, blind_out: str | None
) -> RepairResult:
    loaded = sources.subject(favorable)
    model, random = loaded.model, np.random.default_rng(run.seed)
    network = _writable(model.name, sources.network, run.out, blind_out)
    budget = Budget(run.seconds)
    with interruptible(budget), open_workers(run.workers, run.scheduler) as pool:
        retuning = Retuning.of(vet(loaded, budget, run.seed, run.progress), max_loss, random)
        subject, problem, tuning = retuning.subject, retuning.problem, budget.portion(0.6)
        guided = blind = problem.graph
        if not subject.ignores(subject.variants):
            guided = guided_network(problem, tuning, random, run.progress)
            run.progress(Progress("Tuning the blind network"))
            blind = blind_network(problem, budget.portion(0.3), random)
        cut_short = tuning.spent
        standings = []
        for left, graph, file in (
            (3, blind, blind_out),
            (2, guided, run.out),
            (1, problem.graph, None),
        ):
            if file is not None:
                _write(network, as_in_file(network, graph), file)
            part = budget.portion(1 / left, at_most=run.seconds or _SECONDS_TO_MEASURE)
            standings.append(retuning.standing(graph, file, part, pool, run.seed, run.progress))
    return RepairResult(
        kind="fairness",
        before=standings[2].model_copy(update={"file": model.name}),
        after=standings[1],
        blind=standings[0],
        held_out=len(retuning.held_out),
        protected=subject.variants.names,
        favorable=None if subject.favorable is None else model.classes[subject.favorable],
        max_loss=max_loss,
        weights=sum(layer.weights.size for layer in dense_layers(problem.graph).values()),
        model=model.name,
        origin=retuning.usable.origin,
        notes=(*subject.notes, *left_out(retuning.usable)),
        seconds=round(budget.elapsed, 3),
        cut_short=cut_short,
    )


def _writable(name: str, network: Network | None, *files: str | None) -> Network:
    """Refuse, before the work, a model that cannot be written to these files."""
    if network is None:
        raise InputError(f"{name}: only a Keras or ONNX network can be repaired and written back.")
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
