"""What a question is about, ready for the engines: a model, its table, and a relation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from butfor._core.graph.dependence import used_features
from butfor._core.graph.model import Model
from butfor._core.groups.options import GroupOptions, Values
from butfor._core.loading.favorable import find_favorable
from butfor._core.loading.reading import Stream
from butfor._core.loading.records.side import SideColumns
from butfor._core.space.dataset import Dataset
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Rows, Value
from butfor._core.space.variants import Variants


@dataclass(frozen=True, eq=False, kw_only=True)
class Loaded:
    """A model with its table, for a question of any kind."""

    model: Model
    data: Dataset | None = None  # of a streamed table, only some rows
    stream: Stream | None = None
    inferred: bool = False  # whether the schema came from the data
    stated_favorable: Values | None = None
    groups: GroupOptions = field(default_factory=GroupOptions)
    side: SideColumns = field(default_factory=SideColumns)
    notes: tuple[str, ...] = ()  # what was assumed or left out, for the reader
    # For each protected feature whose spelling the model does not state: the model, given others.
    respelled: Mapping[int, Callable[[Sequence[Value]], Model]] = field(default_factory=dict)

    @property
    def favorables(self) -> tuple[int, ...]:
        """The outcomes that people want; none where that is unclear."""
        return find_favorable(self.model, self.stated_favorable)

    @property
    def favorable(self) -> int | None:
        """The outcome that people want, if there is just one."""
        return found[0] if len(found := self.favorables) == 1 else None

    @property
    def favorable_names(self) -> Value | tuple[Value, ...] | None:
        names = tuple(self.model.classes[index] for index in self.favorables)
        return names if len(names) > 1 else next(iter(names), None)

    @cached_property
    def read(self) -> frozenset[int]:
        """The features on which the score may depend. No other can, anywhere in the domain."""
        model = self.model
        if model.is_open:
            return used_features(model.opened().graph, model.schema)
        features = enumerate(model.schema.features)
        return frozenset(index for index, feature in features if feature.input or model.unconfirmed)

    def alike(self, rows: Rows) -> Rows:
        """Return (rows, versions, features): each row in every version that the question has."""
        return rows[:, None, :]


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem(Loaded):
    """A fairness question: must the model decide each pair of the relation alike?"""

    relation: Relation
    where: str | None = None

    @property
    def variants(self) -> Variants:
        return self.relation.variants

    def alike(self, rows: Rows) -> Rows:
        return self.variants.expand(rows)

    @property
    def depends_on_protected(self) -> bool:
        """False if structure alone shows that all of anyone's relatives get the very same score."""
        return not self.read.isdisjoint(self.relation.changed)
