"""A model as the engines see it: rows in, outcomes out, and a graph where it can be opened up."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.graph.decision import Rule, Tolerance, where_decided
from butfor._core.graph.folding import folded
from butfor._core.graph.graph import Graph, Tensor
from butfor._core.graph.trees import TreeEnsemble
from butfor._core.runtime.pacing import Cost
from butfor._core.space.schema import Floats, Rows, Schema, Value
from butfor._core.space.variants import Variants

if TYPE_CHECKING:
    from butfor._core.graph.masks import LeafMasks


@dataclass(frozen=True, eq=False)
class Prediction:
    outcomes: Floats  # (rows,)
    scores: Tensor | None  # (rows, scores); None from a model that gives only decisions


@dataclass(frozen=True, eq=False)
class Library:
    """The model as its own library runs it."""

    name: str  # such as "scikit-learn 1.9.1"
    scores: Callable[[Rows], Tensor]  # the same quantity as the graph's output
    decide: Callable[[Rows], Floats] | None = None  # the library's own decisions, as outcomes


@dataclass(eq=False)
class CallLog:
    """What calling a model has cost and shown. It is all that ever changes about a model."""

    rows: int = 0  # sent, for whatever purpose
    classes: tuple[Value, ...] = ()  # of a model that names none, in the order first given
    cost: Cost = field(default_factory=Cost)  # of a black box


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(ABC):
    """A model matched to a schema. It declares what it can do, and callers ask that."""

    # It has a graph that provers may rely on. It is then also repeatable, and safe in threads.
    is_open: ClassVar[bool] = False
    is_code: ClassVar[bool] = False  # a rule in C or Python, which a solver can read

    name: str
    schema: Schema
    rule: Rule
    named_classes: tuple[Value, ...]  # by outcome; empty for a regression, or if it names none
    own_rule: bool = True  # false once the user's threshold or tolerance replaces the model's
    remote: bool = False  # each call is slow or paid for
    # These two follow "because": why it is not open, and why its answers may not be those of the
    # release that saved it.
    reason: str | None = None
    unconfirmed: str | None = None
    log: CallLog = field(default_factory=CallLog)

    @property
    def classes(self) -> tuple[Value, ...]:
        return self.named_classes or self.log.classes

    @property
    def calls(self) -> int:
        return self.log.rows

    @property
    def library(self) -> Library | None:
        """Its own library, where that is at hand and is not the model itself."""
        return None

    @property
    def scores_cost_a_call(self) -> bool:
        """Whether `predict` sends each row twice, once for its class and once for its score."""
        return False

    def opened(self) -> "GraphModel":
        """Return the model as a graph, or raise UnsupportedError."""
        raise UnsupportedError(self.reason)

    @abstractmethod
    def predict(self, rows: Rows) -> Prediction:
        """Return outcomes, with scores if the model gives them."""

    def decide(self, rows: Rows) -> Floats:
        return self.predict(rows).outcomes

    def decide_together(self, variants: Variants, rows: Rows) -> Floats | None:
        """Return outcomes (rows, variants), if it has a quicker way than one variant at a time."""
        return None

    def replay(self, rows: Rows) -> Floats:
        """Decide again, by the most authoritative means at hand."""
        return self.decide(rows)

    def decision(self, outcome: float) -> Value:
        """Name an outcome in the user's words."""
        return float(outcome) if isinstance(self.rule, Tolerance) else self.classes[int(outcome)]


@dataclass(frozen=True, eq=False, kw_only=True)
class GraphModel(Model):
    """A model that is opened up. Its graph reads the schema's rows, and gives (rows, scores)."""

    is_open: ClassVar[bool] = True

    graph: Graph
    # Called at most once, since a library can take seconds to import. None if it is not at hand.
    load_library: Callable[[], Library | None] = lambda: None
    # In its place, a library that is so slow to import that only a proof is worth the wait.
    load_slow_library: Callable[[], Library | None] = lambda: None

    @cached_property
    def library(self) -> Library | None:
        return self.load_library()

    def opened(self) -> "GraphModel":
        return self

    def __getstate__(self) -> dict[str, object]:
        """Send a worker on another machine the graph alone, and not the library's model."""
        loaders = ("load_library", "load_slow_library")
        state = {name: part for name, part in vars(self).items() if not name.startswith("_")}
        return {**state, "library": None, **dict.fromkeys(loaders, type(None))}

    @cached_property
    def _masks(self) -> "LeafMasks | None":
        if not any(isinstance(node.operation, TreeEnsemble) for node in self.graph.nodes):
            return None
        from butfor._core.graph.masks import LeafMasks  # which imports LLVM

        return LeafMasks.of(self.graph, self.schema)

    @cached_property
    def _folded(self) -> Graph:
        return folded(self.graph, self.schema)

    def predict(self, rows: Rows) -> Prediction:
        return self._by_masks(rows, None) or self._predict(self._folded, rows)

    def decide_together(self, variants: Variants, rows: Rows) -> Floats | None:
        found = self._by_masks(rows, variants)
        return None if found is None else found.outcomes.reshape(len(rows), -1)

    def _by_masks(self, rows: Rows, variants: Variants | None) -> Prediction | None:
        if (
            not (len(rows) and self._masks)
            or (totals := self._masks.totals(rows, variants)) is None
        ):
            return None
        return self._predict(self._masks.after, totals.reshape(-1, totals.shape[2]))

    def _predict(self, whole: Graph, rows: Tensor) -> Prediction:
        self.log.rows += len(rows)
        graph, rule = where_decided(whole, self.rule)
        scores = graph.evaluate(rows)
        outcomes = rule.decide(scores)
        if self.rule.on_logits:
            with np.errstate(all="ignore"):
                scores = self.graph.output.operation.apply(scores)
        return Prediction(outcomes, scores)

    def replay(self, rows: Rows) -> Floats:
        if self.library is None or not len(rows):
            return self.decide(rows)
        self.log.rows += len(rows)
        if self.own_rule and self.library.decide:
            return self.library.decide(rows)
        return self.rule.decide(self.library.scores(rows))
