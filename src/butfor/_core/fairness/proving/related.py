"""The table's count and the sampled rate, under any relation: plain, one-way or with epsilon."""

from dataclasses import asdict

import numpy as np

from butfor._core.errors import InputError, abridge
from butfor._core.fairness.evidence import DataCheck, SkippedRows
from butfor._core.fairness.people import WITNESSES_SHOWN
from butfor._core.fairness.rates import sample_rate
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.dependence import used_features
from butfor._core.graph.model import GraphModel
from butfor._core.graph.witness import Pair
from butfor._core.loading.vetting import Vetted
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.progress import OnProgress, Progress
from butfor._core.search.estimate import Estimate
from butfor._core.search.relatives import calls_for_one, check_relatives, estimate_relatives
from butfor._core.space.dataset import Dataset
from butfor._core.space.relation import Epsilon, Relation

_CALLS, _CALLS_TO_A_SERVICE = 2_000_000, 4_000
_PEOPLE_TO_MEET_CLASSES = 100

Found = list[tuple[Pair, int | None]]  # each with its row of the table


def relation_of(subject: Vetted, epsilon: Epsilon | None, one_way: str | None) -> Relation:
    """Read the options that say which pairs must be decided alike."""
    model, variants = subject.model, subject.variants
    if one_way is None or isinstance(model.rule, Tolerance):
        return Relation.of(variants, epsilon=epsilon, one_way=one_way)
    if not isinstance(model, GraphModel) and subject.favorable is None:
        _meet_classes(subject)
    if subject.favorable is None:
        raise InputError(
            f"A one-way rule needs the decision that people want. Name one of "
            f"{abridge(model.classes)} with --favorable."
        )
    return Relation.of(variants, epsilon=epsilon, one_way=one_way, favorable=subject.favorable)


def _meet_classes(subject: Vetted) -> None:
    """Call a black box on a few people, since it names its classes only as it gives them."""
    plain, count = Relation(subject.variants), _PEOPLE_TO_MEET_CLASSES
    if subject.data is not None:
        check_relatives(subject.model, plain, subject.data.rows[:count], Budget())
    estimate_relatives(subject.model, plain, Budget(), seed=0, most=count)


def ignores(subject: Vetted, relation: Relation) -> bool:
    """Tell whether structure alone shows that related rows get the very same score."""
    model = subject.model
    if isinstance(model, GraphModel):
        return used_features(model.graph, model.schema).isdisjoint(relation.changed)
    return not any(model.schema.features[index].input for index in relation.changed)


def check_related(
    subject: Vetted, data: Dataset, relation: Relation, budget: Budget, progress: OnProgress
) -> tuple[DataCheck, Found]:
    """Count the rows that have a witness, and return the first few."""
    progress(Progress("Checking the table's rows"))
    checked = check_relatives(subject.model, relation, data.rows, budget)
    summary = DataCheck(
        rows=checked.rows,
        flipped=checked.found,
        unchecked=len(data) - checked.rows,
        skipped=tuple(SkippedRows(**asdict(each)) for each in data.skipped),
    )
    found: Found = [
        (pair, int(data.numbers[index]))
        for pair, index in checked.pairs
        if np.array_equal(pair.a, data.rows[index], equal_nan=True)  # a row shows as recorded
    ]
    return summary, (found or [(pair, None) for pair, _ in checked.pairs])[:WITNESSES_SHOWN]


def sample_related(
    subject: Vetted,
    relation: Relation,
    budget: Budget,
    workers: Workers,
    seed: int,
    progress: OnProgress,
) -> Estimate:
    if relation.plain:
        return sample_rate(subject, budget, workers, seed, progress)
    if ignores(subject, relation):
        return Estimate()
    progress(Progress("Sampling the domain"))
    calls = _CALLS_TO_A_SERVICE if subject.model.remote else _CALLS
    most = max(1, calls // calls_for_one(relation))
    return estimate_relatives(subject.model, relation, budget, seed=seed, most=most)
