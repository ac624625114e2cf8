"""The two repairs of an unfair network, and how each stands on rows that neither was tuned on."""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from butfor._core.errors import InputError, abridge
from butfor._core.fairness.evidence import DataCheck, Rate
from butfor._core.fairness.groups import Grouping
from butfor._core.fairness.people import check_people
from butfor._core.fairness.rates import Proof, certify_rate, combine, sample_rate
from butfor._core.formats.network import Network
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.gradient import is_differentiable
from butfor._core.graph.graph import Graph
from butfor._core.graph.model import GraphModel
from butfor._core.loading.vetting import Vetted
from butfor._core.mutate.problem import Examples, Problem, dense_layers, with_layers
from butfor._core.repair.trial import graph_of, labeled
from butfor._core.results.result import Frozen
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.progress import OnProgress
from butfor._core.space.dataset import Dataset

MIN_ROWS = 50


class Standing(Frozen):
    """How one version of the network does. Its figures from the table are on the held-out rows."""

    file: str | None  # None if it was not written
    accuracy: float  # the share of tests passed
    tuned: dict[str, int] = Field(default_factory=dict)  # how many weights moved, by layer
    data: DataCheck | None = None
    rate: Rate | None = None
    proof: Proof | None = None
    obstacle: str | None = None  # why nothing is certified
    groupings: tuple[Grouping, ...] = ()


@dataclass(frozen=True, eq=False)
class Retuning:
    subject: Vetted  # with only the held-out rows
    problem: Problem
    held_out: Examples
    usable: Dataset

    @classmethod
    def of(cls, subject: Vetted, max_loss: float, random: np.random.Generator) -> "Retuning":
        """Split the table: three fifths to tune on, one to choose by, and one to report on."""
        model = subject.model
        if subject.obstacle:
            raise InputError(f"{model.name}: cannot be repaired, because {subject.obstacle}.")
        graph = _tunable(subject)
        data, labels, _ = labeled(subject, "class")
        if len(data) < MIN_ROWS:
            raise InputError(
                f"{data.origin}: has {len(data)} usable rows, but tuning needs at least {MIN_ROWS}."
            )
        fifth = random.permutation(len(data)) % 5
        examples, last = Examples(data.rows, labels.astype(np.intp)), fifth == 4
        problem = Problem(
            graph, model.rule, subject.variants, examples[fifth < 3], examples[fifth == 3], max_loss
        )
        held_out = replace(data.only(last, "it was tuned on"), skipped=())
        return cls(replace(subject, data=held_out), problem, examples[last], data)

    def standing(
        self,
        graph: Graph,
        file: str | None,
        budget: Budget,
        workers: Workers,
        seed: int,
        progress: OnProgress,
    ) -> Standing:
        model = self.subject.model
        assert isinstance(model, GraphModel)
        subject = replace(
            self.subject, model=replace(model, graph=graph, load_library=lambda: None)
        )
        # The rows are checked however little time is left: a repair must not go out unmeasured.
        people = check_people(subject, Budget(), workers, progress)
        estimate = sample_rate(subject, budget.portion(0.4), workers, seed, progress)
        certified = certify_rate(subject, budget, workers, progress)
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
            rate=combine(certified, estimate),
            proof=None if people.flipped or estimate.found else certified.proof,
            obstacle=certified.obstacle,
            groupings=people.groupings(),
        )


def as_in_file(network: Network, tuned: Graph) -> Graph:
    """Return the network's own graph, which has no encoding of the table, with tuned weights."""
    pairs = zip(dense_layers(network.graph), dense_layers(tuned).values(), strict=True)
    return with_layers(network.graph, dict(pairs))


def _tunable(subject: Vetted) -> Graph:
    model, graph = subject.model, graph_of(subject.model)
    if isinstance(model.rule, Tolerance):
        raise InputError(f"{model.name}: only a classifier can be repaired for fairness.")
    if not is_differentiable(graph):
        raise InputError(f"{model.name}: only a dense network can be repaired for fairness.")
    names = [graph.nodes[position].source for position in dense_layers(graph)]
    if shared := {name for name in names if names.count(name) > 1}:
        raise InputError(f"{model.name}: cannot be tuned, as it uses {abridge(shared)} twice.")
    return graph
