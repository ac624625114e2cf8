"""Any model as a subject. To formulas it is one call, which its graph can bound."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.graph.decision import Threshold, Tolerance
from butfor._core.graph.dependence import used_features
from butfor._core.graph.model import GraphModel, Model
from butfor._core.graph.ranges import Intervals, bound_scores
from butfor._core.programs.features import meets, row_code, term_of, type_of
from butfor._core.programs.scalar import Plain, Scalar, Typed
from butfor._core.programs.subject import RESULT, Behavior, Cause, Input, Stop, Subject
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.evaluation import Plan
from butfor._core.smt.ranges import ANY_FLOAT, exactly
from butfor._core.smt.terms import FLOAT64, Interval, Term, bits, constant

SCORE = "score"

_NOISY = "the model gives one row different answers"
_MOST_REQUESTS = 4096
_ANY_CLASS = Interval(0, 2**31 - 1)

Scope = Callable[[], AbstractContextManager[None]]


class ModelSubject(Subject):
    """Its outputs are `result`, the class or a regression's value, and a graph's `score`."""

    tolerance = 1e-3  # a library may compute a regression's value in single precision

    def __init__(
        self,
        model: Model,
        *,
        library: str | None,
        obstacle: str | None,
        notes: tuple[str, ...],
        noisy: bool,
        confirm: Callable[[], str | None],
        scope: Scope,
    ) -> None:
        """`library` replays it, and `obstacle` says why it has no graph that can be trusted.

        `confirm` gives `unconfirmed`, and each call of the model is made within `scope`.
        """
        self._model, self._noisy, self._scope, described = model, noisy, scope, model.schema
        self._confirm, self.name = cache(confirm), model.name
        has_graph = isinstance(model, GraphModel)
        self.replayer = library or ("the model's graph" if has_graph else "the model")
        used = used_features(model.graph, described) if isinstance(model, GraphModel) else None
        self.unread = frozenset(
            feature.name
            for index, feature in enumerate(described.features)
            if not feature.input or (used is not None and index not in used)
        )
        self.inputs = {
            feature.name: Input(
                feature.name,
                type_of(feature),
                None if feature.input else term_of(feature, feature.low).detail,
            )
            for feature in described.features
        }
        self.notes = notes
        if obstacle := obstacle or _without_bounds(model):
            self.notes += (f"A proof must try each scenario by itself, because {obstacle}.",)
        if model.remote:
            self.most_runs = _MOST_REQUESTS
        self._closed = has_graph or bool(described.decision.classes)
        self._calls = {name: _Call(name, model, not obstacle, scope) for name in self._types()}

    @property
    def outputs(self) -> Mapping[str, Scalar]:
        return self._types()

    def _types(self) -> dict[str, Scalar]:
        model, number = self._model, Scalar.floating(64, "real")
        if isinstance(model.rule, Tolerance):
            return {RESULT: number}
        classes: list[Plain] = list(model.classes)
        result = Scalar.one_of(classes, "class", closed=self._closed)
        if all(
            isinstance(label, str) for label in classes
        ):  # so that a class's position names it too
            result = replace(result, aliases={index: index for index in range(len(classes))})
        has_score = isinstance(model, GraphModel) and SCORE not in self.inputs
        return {RESULT: result, **({SCORE: number} if has_score else {})}

    def unconfirmed(self) -> str | None:
        return self._confirm()

    def requires(self, inputs: Mapping[str, Term]) -> Mapping[str, Term]:
        schema = self._model.schema
        return meets(schema, self._all(inputs), schema.constraints)

    def _all(self, inputs: Mapping[str, Term]) -> dict[str, Term]:
        return {
            name: inputs.get(name) or constant(one.initial, one.type.sort)
            for name, one in self.inputs.items()
        }

    def _row(self, inputs: Mapping[str, Term]) -> list[Term]:
        return list(map(row_code, self._model.schema.features, self._all(inputs).values()))

    def encode(
        self, inputs: Mapping[str, Term], assumed: Term, reads: Collection[str], budget: Budget
    ) -> Behavior:
        if self._noisy:
            return Behavior({}, (Stop(Cause.UNMODELED, _NOISY),))
        if self._model.remote:  # a search through formulas makes many calls
            return Behavior(
                {}, (Stop(Cause.LIMIT, "a service is asked about a few scenarios only"),)
            )
        # Any value will do for a feature that it never reads, and a constant needs no search.
        features = (
            feature for feature in self._model.schema.features if feature.name in self.unread
        )
        fixed = {feature.name: term_of(feature, feature.low) for feature in features}
        row, types = self._row({**inputs, **fixed}), self._types()
        outputs = {
            name: Typed(f.call(self._calls[name], kind.sort, *row), kind)
            for name, kind in types.items()
        }
        term, kind = outputs[RESULT]
        if self._closed or kind.kind != "label":
            return Behavior(outputs)
        reason = "the model gives a class that was not met before; list its classes in the schema"
        return Behavior(outputs, (Stop(Cause.LIMIT, reason, None, f.negate(kind.admits(term))),))

    def run(self, inputs: Mapping[str, Term], reads: Collection[str], budget: Budget) -> Behavior:
        row = [Plan(term).at({}) for term in self._row(inputs)]
        with self._scope():
            values = {RESULT: self._model.replay(np.array([row]))[0]}
        if SCORE in self._calls:
            (values[SCORE],) = self._calls[SCORE].evaluate([row])
        return Behavior(
            {
                name: Typed(constant(values[name], kind.sort), kind)
                for name, kind in self._types().items()
            },
            doubt=_NOISY if self._noisy else None,
            varies=self._noisy,
        )


def _without_bounds(model: Model) -> str | None:
    assert isinstance(model, GraphModel)
    row = np.array([[feature.low for feature in model.schema.features]])
    try:
        bound_scores(model.graph, Intervals(row, row, np.zeros(row.shape, bool)))
    except UnsupportedError as error:
        return f"{error}, which has no bounds"
    return None


@dataclass(frozen=True, eq=False)
class _Call:
    """One output of a model, as a function of a row's codes."""

    name: str
    model: Model
    has_bounds: bool
    scope: Scope

    @property
    def _is_class(self) -> bool:
        return self.name == RESULT and not isinstance(self.model.rule, Tolerance)

    def evaluate(self, rows: Sequence[Sequence[Any]]) -> list[Any]:
        if not rows:
            return []
        if self.name == RESULT:
            with self.scope():
                found = self.model.decide(np.array(rows, float))
        else:
            assert isinstance(self.model, GraphModel)
            found = self.model.graph.evaluate(np.array(rows, float))[:, -1]
        values: list[Any] = found.astype(int if self._is_class else float).tolist()
        return values

    def bound(self, rows: Sequence[Sequence[Interval]]) -> list[Interval]:
        table = np.array(rows, float).reshape(len(rows), -1, 3)
        absent = table[..., 0] > table[..., 1]
        low, high, gap = (
            *(np.where(absent, np.nan, table[..., i]) for i in (0, 1)),
            table[..., 2] > 0,
        )
        found = [_ANY_CLASS if self._is_class else ANY_FLOAT] * len(rows)
        if self.has_bounds and rows:
            assert isinstance(self.model, GraphModel)
            found = self._from_scores(bound_scores(self.model.graph, Intervals(low, high, gap)))
        single = np.flatnonzero((absent | ((low == high) & ~gap)).all(axis=1))
        for index, value in zip(single, self.evaluate(low[single].tolist()), strict=True):
            found[index] = exactly(value, bits(32) if self._is_class else FLOAT64)
        return found

    def _from_scores(self, scores: Intervals) -> list[Interval]:
        wild, rule = (scores.gap | np.isnan(scores.low)).any(axis=1), self.model.rule
        if not self._is_class:
            ends = scores.low[:, -1].astype(float), scores.high[:, -1].astype(float)
        elif isinstance(rule, Threshold):
            ends = rule.decide(scores.low).astype(int), rule.decide(scores.high).astype(int)
        else:  # a class can win unless another is surely above it, or is earlier and not below
            earlier = np.tri(scores.low.shape[1], k=-1, dtype=bool)
            mine, theirs = scores.high[:, :, None], scores.low[:, None, :]
            can_win: Any = ~np.where(earlier, theirs >= mine, theirs > mine).any(axis=2)
            ends = can_win.argmax(axis=1), can_win.shape[1] - 1 - can_win[:, ::-1].argmax(axis=1)
        anything = _ANY_CLASS if self._is_class else ANY_FLOAT
        return [
            anything if bad else Interval(a, b)
            for a, b, bad in zip(*(one.tolist() for one in (*ends, wild)), strict=True)
        ]
