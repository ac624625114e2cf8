"""A fairness question, ready for the engines: a model, a table and a relation."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from butfor._core.errors import InputError, abridge
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.dependence import used_features
from butfor._core.graph.model import GraphModel
from butfor._core.loading.subject import Subject
from butfor._core.loading.vetting import Vetted
from butfor._core.runtime.budget import Budget
from butfor._core.search.data_check import check_rows
from butfor._core.search.estimate import estimate_rate
from butfor._core.space.relation import Epsilon, Relation

_PEOPLE_TO_MEET_CLASSES = 100


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem(Vetted):
    relation: Relation

    @classmethod
    def of(
        cls, subject: Subject, epsilon: Epsilon | None = None, one_way: str | None = None
    ) -> "Problem":
        known: dict[str, Any] = {"obstacle": None, "library": None, **vars(subject)}
        return cls(**known, relation=_relation(subject, epsilon, one_way))

    @cached_property
    def read(self) -> frozenset[int]:
        """The features on which the score may depend. No other can, anywhere in the domain."""
        model = self.model
        if isinstance(model, GraphModel):
            return used_features(model.graph, model.schema)
        features = enumerate(model.schema.features)
        return frozenset(index for index, feature in features if feature.input or model.unconfirmed)

    @property
    def depends_on_protected(self) -> bool:
        """False if structure alone shows that all of anyone's relatives get the very same score."""
        return not self.read.isdisjoint(self.relation.changed)


def _relation(subject: Subject, epsilon: Epsilon | None, one_way: str | None) -> Relation:
    """Read the options that say which pairs must be decided alike."""
    model, variants = subject.model, subject.variants
    if one_way is None or isinstance(model.rule, Tolerance):
        return Relation.of(variants, epsilon=epsilon, one_way=one_way)
    if not isinstance(model, GraphModel) and subject.favorable is None:
        # A black box names its classes only as it gives them.
        plain, count = Relation(variants), _PEOPLE_TO_MEET_CLASSES
        if subject.data is not None:
            check_rows(model, plain, subject.data.rows[:count], Budget())
        estimate_rate(model, plain, Budget(), seed=0, most=count)
    if subject.favorable is None:
        raise InputError(
            f"A one-way rule needs the decision that people want. Name one of "
            f"{abridge(model.classes)} with --favorable."
        )
    return Relation.of(variants, epsilon=epsilon, one_way=one_way, favorable=subject.favorable)
