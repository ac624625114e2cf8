"""A network on trial: its graph, and the tests that it passes or fails."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from butfor._core.errors import InputError, abridge, option
from butfor._core.formats.network import Network
from butfor._core.formats.registry import read_network
from butfor._core.formats.training import LayerSettings, Training, allowing_divergence
from butfor._core.graph.decision import Argmax, Threshold, Tolerance
from butfor._core.graph.dense import Dense
from butfor._core.graph.graph import Graph, Tensor
from butfor._core.graph.model import GraphModel, Model
from butfor._core.graph.sequences import Recurrent
from butfor._core.graph.windows import Convolution
from butfor._core.loading.load import load_model
from butfor._core.loading.problem import Loaded, Problem
from butfor._core.mutate.pairs import Pairs, drawn_pairs, farthest_pairs
from butfor._core.mutate.suite import NearestWhole, Reading, Sign, Suite
from butfor._core.repair.arrays import (
    Targets,
    Task,
    default_delta,
    fit_inputs,
    fit_targets,
    guess_task,
    read_array,
)
from butfor._core.repair.options import Options
from butfor._core.repair.source import Script
from butfor._core.results.repair import FaultKind
from butfor._core.space.dataset import Dataset
from butfor._core.space.schema import Floats
from butfor._core.space.tables.numbers import AmbiguousNumberError, to_numbers

# A table with fewer witnesses than this is joined by some from the domain.
_FEWEST_WITNESSES, _WITNESSES_ADDED = 10, 100
_INDIVIDUALS_DRAWN, _VARIANTS_SEARCHED = 10_000, 2_000_000
_LARGE_TARGETS = 50  # their root mean square


@dataclass(frozen=True, eq=False, kw_only=True)
class Trial:
    name: str
    graph: Graph
    suite: Suite
    kind: FaultKind
    origin: str | None  # of the tests
    numbers: Sequence[int]  # each test's row there, counted from 1; 0 for one that is made up
    network: Network | None  # if the model is one, as opposed to a pipeline that holds one
    protected: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    columns: int = 1  # how many numbers each test's target came as
    training: Training = field(default_factory=Training)
    lines: Mapping[str, int] = field(default_factory=dict)  # of the source, by layer

    @cached_property
    def targets(self) -> Targets:
        suite, output = self.suite, self.graph.output.shape or (1,)
        return Targets.of(suite.expected, suite.reading, output, self.columns, self.training.loss)

    @cached_property
    def encoded(self) -> Floats:
        return self.targets.encode(self.suite.expected)

    @property
    def targets_are_large(self) -> bool:
        size = np.sqrt(np.square(self.suite.expected).mean())
        return self.targets.kind == "numbers" and size > _LARGE_TARGETS

    def line(self, source: str) -> int | None:
        """The two directions of a bidirectional layer have its line."""
        return self.lines.get(source) or self.lines.get(source.rpartition("/")[0])


def open_trial(options: Options, rng: np.random.Generator) -> Trial:
    script = None if options.source is None else Script.read(options.source)
    if options.protected is not None:
        trial = _of_witnesses(options, rng)
    else:
        with allowing_divergence():
            trial = (_of_arrays if options.data is None else _of_table)(options, script)
        trial = _reading_logits(trial)
    return _with_lines(trial, script, options.source) if script else trial


def _training(network: Network | None, script: Script | None) -> Training:
    """The model's own record of its loss comes before the script's."""
    training = network.training if network else Training()
    return replace(training, loss=training.loss or script.loss) if script else training


def _with_lines(trial: Trial, script: Script, path: object) -> Trial:
    layers = (trial.network and trial.network.training.layers) or {
        node.source: LayerSettings("Dense", node.shape[-1])
        for node in trial.graph.nodes
        if isinstance(node.operation, Dense)
    }
    lines, notes = script.lines(layers), trial.notes
    if missing := [name for name in layers if name not in lines and layers[name].units]:
        notes = (*notes, f"{path}: no line can be told for {abridge(missing, 5)}.")
    return replace(trial, lines=lines, notes=notes)


def _reading_logits(trial: Trial) -> Trial:
    """Read outputs for 0 or 1 by their sign, if they are meant as logits."""
    suite, training = trial.suite, trial.training
    if not isinstance(suite.reading, NearestWhole) or trial.targets.kind != "flags":
        return trial
    if trial.graph.output.operation.name in ("sigmoid", "softmax"):
        return trial
    signed = replace(trial, suite=replace(suite, reading=Sign()).run_on(trial.graph))
    if loss := training.loss:
        return signed if loss.logits or loss.family == "hinge" else trial
    if training.pytorch and signed.suite.losses.mean() <= suite.losses.mean():
        note = "The output has no sigmoid, so it was read as a logit."
        return replace(signed, notes=(*trial.notes, note))
    if not ((suite.outcomes < 0) | (suite.outcomes > 1)).any():
        return trial
    # With no loss, nothing tells a logit that is meant from a sigmoid that was forgotten.
    note = (
        "The model names no loss. Its output was read as a probability, but goes outside 0 to 1. "
        f"If it is meant as a logit, give {option('source')}, or {option('threshold')} 0."
    )
    return replace(trial, notes=(*trial.notes, note))


def graph_of(model: Model) -> Graph:
    """Return a model's graph, or refuse a model that has no layers to mutate."""
    layered = isinstance(model, GraphModel) and any(
        isinstance(node.operation, Dense | Convolution | Recurrent) for node in model.graph.nodes
    )
    if not isinstance(model, GraphModel) or not layered:
        reason = model.reason or "it has no dense, convolutional or recurrent layer"
        raise InputError(f"{model.name}: is not a network that can be mutated, because {reason}.")
    return model.graph


def labeled(loaded: Loaded, task: Task | None) -> tuple[Dataset, Floats, Task]:
    """Return the table's rows that have a true outcome, those outcomes, and what kind they are."""
    data, classes = loaded.data, loaded.model.classes
    assert data is not None
    if data.labels is None:
        named = loaded.model.schema.decision.label
        raise InputError(
            f"{data.origin}: has no column {named!r}, the true outcome."
            if named
            else f"{data.origin}: which column is the true outcome? Name it with {option('label')}."
        )
    outcomes, numbers = data.outcomes(classes), _numbers(data)
    if task is None:
        # A model that looks like a classifier may be a regression with the wrong last layer.
        scored, other = (
            isinstance(loaded.model.rule, Tolerance),
            np.isnan(outcomes) > np.isnan(numbers),
        )
        varied = other.mean() > 0.5 and len(np.unique(numbers[other])) > 2
        task = "regression" if other.any() and (scored or varied) else "class"
    expected, wanted = (
        (outcomes, f"one of {abridge(classes, 6)}") if task == "class" else (numbers, "a number")
    )
    known = np.isfinite(expected)
    if not known.any():
        raise InputError(
            f"{data.origin}: no true outcome is {wanted}; the first is {str(data.labels[0])!r}."
        )
    return data.only(known, f"the true outcome is not {wanted}"), expected[known], task


def left_out(data: Dataset | None) -> list[str]:
    return [f"Rows left out: {skipped}." for skipped in (data.skipped if data else ())]


def _numbers(data: Dataset) -> Floats:
    assert data.labels is not None
    readings = [np.full(len(data), np.nan)]
    for mark in (".", ","):
        with suppress(AmbiguousNumberError):
            readings.append(to_numbers(data.labels, mark))
    return min(readings, key=lambda numbers: int(np.isnan(numbers).sum()))


def _of_arrays(options: Options, script: Script | None) -> Trial:
    assert options.inputs is not None and options.targets is not None
    network = read_network(options.imported_model)
    graph, training = network.graph, _training(network, script)
    inputs_name, inputs = read_array(options.inputs, "inputs")
    targets_name, targets = read_array(options.targets, "targets")
    if len(inputs) != len(targets):
        raise InputError(
            f"{inputs_name} has {len(inputs):,} rows, but {targets_name} has {len(targets):,}."
        )
    inputs = fit_inputs(inputs_name, inputs, graph.nodes[0].shape)
    output = graph.output.shape or (1,)
    task = options.stated_task or guess_task(targets, output, training.loss)
    expected, reading = fit_targets(
        targets_name, targets, output, task, options.delta, options.threshold
    )
    return Trial(
        name=network.name,
        graph=graph,
        suite=Suite.of(graph, inputs[:, None], expected, reading),
        kind=task,
        origin=inputs_name,
        numbers=range(1, len(inputs) + 1),
        network=network,
        columns=targets[0].size,
        training=training,
    )


def _of_table(options: Options, script: Script | None) -> Trial:
    loaded = load_model(
        options.imported_model,
        data=options.data,
        schema=options.schema,
        label=options.label,
        threshold=options.threshold,
        trust=options.trust,
    )
    model, graph = loaded.model, graph_of(loaded.model)
    data, expected, task = labeled(loaded, options.stated_task)
    reading: Reading = model.rule
    if task == "regression":
        if graph.output.shape != (1,):
            raise InputError(
                f"{model.name}: has several outputs, so give {option('inputs')} and "
                f"{option('targets')}."
            )
        reading = Tolerance(default_delta(expected) if options.delta is None else options.delta)
    elif (
        model.own_rule and graph.output.shape == (1,) and model.rule in (Threshold(), Tolerance(0))
    ):
        reading = NearestWhole()
    elif isinstance(reading, Tolerance):
        reading = Argmax()
    inputs: Tensor = data.rows
    if (network := options.network) is not None:
        if network.graph.output.shape != graph.output.shape:
            raise InputError(
                f"{model.name}: its output is not flat. Give {option('inputs')} and "
                f"{option('targets')}."
            )
        inputs, graph = _fed_to(network, graph, data.rows), network.graph
    return Trial(
        name=model.name,
        graph=graph,
        suite=Suite.of(graph, inputs[:, None], expected[:, None], reading),
        kind=task,
        origin=data.origin,
        numbers=data.numbers.tolist(),
        network=network,
        notes=(*loaded.notes, *left_out(data)),
        training=_training(network, script),
    )


def _fed_to(network: Network, graph: Graph, rows: Tensor) -> Tensor:
    """Return what a network takes for these rows: in a model's graph, it follows the encoding."""
    return Graph(graph.nodes[: len(graph.nodes) - len(network.graph.nodes) + 1]).evaluate(rows)


def _of_witnesses(options: Options, rng: np.random.Generator) -> Trial:
    problem = options.subject()
    graph, rule, variants, data = (
        graph_of(problem.model),
        problem.model.rule,
        problem.variants,
        problem.data,
    )
    notes = [*problem.notes, *left_out(data)]
    if data is None:
        pairs, numbers = drawn_pairs(graph, rule, variants, _INDIVIDUALS_DRAWN, rng), []
        notes.append("No table was given, so the tests are people drawn from the whole domain.")
    else:
        pairs, numbers = farthest_pairs(graph, rule, variants, data.rows), data.numbers.tolist()
    if (few := int(pairs.witness.sum())) < _FEWEST_WITNESSES and len(more := _seek(problem, rng)):
        pairs += more
        notes.append(
            f"The tests held {few} witness(es), so {len(more)} from the domain were added."
        )
    if not len(pairs):
        raise InputError(
            f"No one drawn from the domain meets its constraints. Give a table ({option('data')})."
        )
    return Trial(
        name=problem.model.name,
        graph=graph,
        suite=pairs.as_suite(graph, rule),
        kind="fairness",
        origin=None if data is None else data.origin,
        numbers=numbers + [0] * (len(pairs) - len(numbers)),
        network=options.network,
        protected=variants.names,
        notes=tuple(notes),
    )


def _seek(problem: Problem, rng: np.random.Generator) -> Pairs:
    """Return some witnesses from a uniform sample."""
    graph, variants = graph_of(problem.model), problem.variants
    count = max(1, _VARIANTS_SEARCHED // (20 * len(variants)))
    found = drawn_pairs(graph, problem.model.rule, variants, 0, rng)
    for _ in range(20):
        drawn = drawn_pairs(graph, problem.model.rule, variants, count, rng)
        found += drawn[drawn.witness]
        if len(found) >= _WITNESSES_ADDED:
            break
    return found[:_WITNESSES_ADDED]
