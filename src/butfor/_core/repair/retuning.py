"""The two repairs of an unfair network, and how each stands on rows that neither was tuned on."""

from dataclasses import dataclass, replace

import numpy as np

from butfor._core.errors import InputError, abridge
from butfor._core.fairness.people import check_people
from butfor._core.fairness.pipeline import run
from butfor._core.fairness.plans import MEASURE
from butfor._core.formats.network import Network
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.gradient import is_differentiable
from butfor._core.graph.graph import Graph
from butfor._core.graph.sequences import Recurrent
from butfor._core.graph.windows import Convolution
from butfor._core.loading.problem import Problem
from butfor._core.mutate.problem import LabeledRows, Tuning, dense_layers, with_layers
from butfor._core.repair.trial import graph_of, labeled
from butfor._core.results.repair import Standing
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.context import Context
from butfor._core.space.dataset import Dataset

MIN_ROWS = 50


@dataclass(frozen=True, eq=False)
class Retuning:
    problem: Problem  # with only the held-out rows
    tuning: Tuning
    held_out: LabeledRows
    usable: Dataset

    @classmethod
    def of(cls, problem: Problem, max_loss: float, rng: np.random.Generator) -> "Retuning":
        """Split the table: three fifths to tune on, one to choose by, and one to report on."""
        model = problem.model
        if not model.is_open:
            raise InputError(f"{model.name}: cannot be repaired, because {model.reason}.")
        graph = _tunable(problem)
        data, labels, _ = labeled(problem, "class")
        if len(data) < MIN_ROWS:
            raise InputError(
                f"{data.origin}: has {len(data)} usable rows, but tuning needs at least {MIN_ROWS}."
            )
        fifth = rng.permutation(len(data)) % 5
        examples, last = LabeledRows(data.rows, labels.astype(np.intp)), fifth == 4
        tuning = Tuning(
            graph, model.rule, problem.variants, examples[fifth < 3], examples[fifth == 3], max_loss
        )
        held_out = replace(data.only(last, "it was tuned on"), skipped=())
        return cls(replace(problem, data=held_out), tuning, examples[last], data)

    def standing(self, graph: Graph, file: str | None, context: Context) -> Standing:
        model = self.problem.model.opened()
        problem = replace(
            self.problem, model=replace(model, graph=graph, load_library=lambda: None)
        )
        # The rows are checked however little time is left: a repair must not go out unmeasured.
        people = check_people(problem, context.within(Budget()))
        findings = run(problem, MEASURE, context)
        findings.people = people
        before = dense_layers(model.graph)
        moved = {
            graph.nodes[position].source: int((layer.weights != before[position].weights).sum())
            for position, layer in dense_layers(graph).items()
        }
        return Standing(
            file=file,
            accuracy=self.held_out.accuracy(graph, model.rule),
            tuned={name: count for name, count in moved.items() if count},
            data=people.summary(),
            rate=findings.rate,
            proof=findings.certified.proof,
            obstacle=findings.certified.reason,
            groupings=people.groupings(),
        )


def as_in_file(network: Network, tuned: Graph) -> Graph:
    """Return the network's own graph, which has no encoding of the table, with tuned weights."""
    pairs = zip(dense_layers(network.graph), dense_layers(tuned).values(), strict=True)
    return with_layers(network.graph, dict(pairs))


def _tunable(problem: Problem) -> Graph:
    model, graph = problem.model, graph_of(problem.model)
    if isinstance(model.rule, Tolerance):
        raise InputError(f"{model.name}: only a classifier can be repaired for fairness.")
    others = (isinstance(node.operation, Convolution | Recurrent) for node in graph.nodes)
    if any(others) or not is_differentiable(graph):
        raise InputError(f"{model.name}: only a dense network can be repaired for fairness.")
    names = [graph.nodes[position].source for position in dense_layers(graph)]
    if shared := {name for name in names if names.count(name) > 1}:
        raise InputError(f"{model.name}: cannot be tuned, as it uses {abridge(shared)} twice.")
    return graph
