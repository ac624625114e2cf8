"""A model as the engines see it: rows in, outcomes out, and a graph where it can be opened up."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from butfor._core.graph.decision import Rule, Tolerance, where_decided
from butfor._core.graph.graph import Graph, Tensor
from butfor._core.space.schema import Floats, Rows, Schema, Value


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


@dataclass(eq=False, kw_only=True)
class Model(ABC):
    """A model matched to a schema."""

    name: str
    schema: Schema
    rule: Rule
    classes: tuple[Value, ...]  # by outcome; empty for a regression
    own_rule: bool = True  # false once the user's threshold or tolerance replaces the model's
    remote: bool = False  # each call is slow or paid for
    # Why its answers may not be those of the release that saved it, to follow "because".
    unconfirmed: str | None = None
    calls: int = field(default=0, init=False)  # rows sent, for whatever purpose

    @abstractmethod
    def predict(self, rows: Rows) -> Prediction:
        """Return outcomes, with scores if the model gives them."""

    def decide(self, rows: Rows) -> Floats:
        return self.predict(rows).outcomes

    def replay(self, rows: Rows) -> Floats:
        """Decide again, by the most authoritative means at hand."""
        return self.decide(rows)

    def decision(self, outcome: float) -> Value:
        """Name an outcome in the user's words."""
        return float(outcome) if isinstance(self.rule, Tolerance) else self.classes[int(outcome)]


@dataclass(eq=False, kw_only=True)
class GraphModel(Model):
    """A model that is opened up. Its graph reads the schema's rows, and gives (rows, scores)."""

    graph: Graph
    # Called at most once, since a library can take seconds to import. None if it is not at hand.
    load_library: Callable[[], Library | None] = lambda: None
    # In its place, a library that is so slow to import that only a proof is worth the wait.
    load_slow_library: Callable[[], Library | None] = lambda: None

    @cached_property
    def library(self) -> Library | None:
        return self.load_library()

    def __getstate__(self) -> dict[str, object]:
        """Send a worker on another machine the graph alone, and not the library's model."""
        loaders = ("load_library", "load_slow_library")
        return {**vars(self), "library": None, **dict.fromkeys(loaders, type(None))}

    def predict(self, rows: Rows) -> Prediction:
        self.calls += len(rows)
        graph, rule = where_decided(self.graph, self.rule)
        scores = graph.evaluate(rows)
        outcomes = rule.decide(scores)
        if self.rule.on_logits:
            with np.errstate(all="ignore"):
                scores = self.graph.output.operation.apply(scores)
        return Prediction(outcomes, scores)

    def replay(self, rows: Rows) -> Floats:
        if self.library is None or not len(rows):
            return self.decide(rows)
        self.calls += len(rows)
        if self.own_rule and self.library.decide:
            return self.library.decide(rows)
        return self.rule.decide(self.library.scores(rows))
