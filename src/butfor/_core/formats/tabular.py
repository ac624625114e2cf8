"""A model of a table as a graph or, where a step has no graph, through its own library."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.errors import ButforError, InputError, UnsupportedError
from butfor._core.formats.bare import reading
from butfor._core.formats.flow import Flow, Head
from butfor._core.formats.inputs import Feed, Inputs, Shown, match_inputs
from butfor._core.formats.opened import Framed, Opened
from butfor._core.graph.decision import Threshold, Tolerance
from butfor._core.graph.graph import Tensor
from butfor._core.graph.model import GraphModel, Library, Model
from butfor._core.graph.opaque import OpaqueModel, answers_of
from butfor._core.space.schema import Floats, Rows, Schema, Value
from butfor._core.space.tables.table import plain


@dataclass(frozen=True)
class Native:
    """The model in its own library."""

    library: str  # with its version
    predictor: Any  # has scikit-learn's methods
    arrange: Callable[[pd.DataFrame], Any] = lambda table: table


@dataclass(frozen=True, eq=False)
class Tabular:
    """What a reader knows of a model before there is a schema."""

    name: str
    inputs: Inputs
    classes: tuple[Value, ...]  # empty for a regression
    translate: Callable[[Flow], Head]  # raises UnsupportedError, which names the step
    # Its argument is why the library is needed; without one it gives None for a missing library.
    load: Callable[[str | None], Native | None]
    check: Callable[[Feed], None] = lambda feed: None  # before a model is run with no graph
    # Scores a table where the library is missing, to show in which spelling it knows the cells.
    stand_in: Callable[[pd.DataFrame], Tensor] | None = None

    def open(self) -> Opened:
        return open_framed(self.name, Framed(self.inputs, self._attach, self._answer), self.classes)

    def _answer(self, feed: Feed, table: pd.DataFrame) -> Tensor | None:
        if (native := self.load(None)) is None:
            scores = self.stand_in
            return scores and answers_of(self.name, lambda: scores(table), len(table))
        method = getattr(native.predictor, "predict_proba", native.predictor.predict)
        return answers_of(self.name, lambda: method(native.arrange(table)), len(table))

    def _attach(self, feed: Feed) -> Model:
        with reading(self.name, "model"):
            try:
                flow = Flow(feed)
                return self._opened_up(flow, self.translate(flow))
            except UnsupportedError as error:
                self.check(feed)
                return self._opaque(feed, str(error))

    def _opened_up(self, flow: Flow, head: Head) -> GraphModel:
        graph = flow.builder.finish(head.node)
        (width,) = graph.output.shape
        if width not in ((1, 2) if len(self.classes) == 2 else (len(self.classes) or 1,)):
            raise InputError(f"predicts {width} things at once, but a decision is one.")

        def load_library() -> Library | None:
            if (native := self.load(None)) is None:
                return None

            def scores(rows: Rows) -> Tensor:
                return self._run(native, head.method, flow.feed, rows)[:, -width:]

            def decide(rows: Rows) -> Floats:
                answers = self._run(native, "predict", flow.feed, rows)[:, -1]
                return pd.Index(self.classes).get_indexer(pd.Index(answers)).astype(np.float64)

            return Library(native.library, scores, decide if self.classes else None)

        return GraphModel(
            name=self.name,
            schema=flow.feed.schema,
            rule=head.rule,
            named_classes=self.classes,
            graph=graph,
            load_library=load_library,
        )

    def _run(self, native: Native, method: Any, feed: Feed, rows: Rows) -> Tensor:
        try:
            model = native.predictor
            call = getattr(model, method) if isinstance(method, str) else partial(method, model)
            answers = call(native.arrange(feed.table(rows)))
        except ButforError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{self.name}: {native.library} raised {type(error).__name__}: {error}"
            ) from error
        return np.asarray(answers).reshape(len(rows), -1)

    def _opaque(self, feed: Feed, reason: str) -> OpaqueModel:
        native = self.load(reason)
        assert native is not None
        return OpaqueModel(
            name=self.name,
            schema=feed.narrowed(),
            rule=Threshold() if self.classes else Tolerance(0.0),
            named_classes=self.classes,
            arrange=lambda rows: native.arrange(feed.table(rows)),
            function=native.predictor.predict,
            probabilities=getattr(native.predictor, "predict_proba", None)
            if self.classes
            else None,
            gives_classes=bool(self.classes),
            reason=reason,
        )


def open_framed(name: str, framed: Framed, classes: tuple[Value, ...] = ()) -> Opened:
    def bind(schema: Schema) -> Model:
        with reading(name, "model"):
            feed = match_inputs(framed.inputs, schema)
        return framed.attach(feed)

    return describe(name, framed.inputs, bind, classes, framed)


def describe(
    name: str,
    inputs: Inputs,
    bind: Callable[[Schema], Model],
    classes: tuple[Value, ...] = (),
    framed: Framed | None = None,
) -> Opened:
    """Pass on what a model says about its columns, to guide a schema that must be inferred."""
    columns = inputs.columns

    def settle(values_in: Callable[[str], Sequence[Value] | None]) -> Opened:
        def show(place: int) -> Shown | None:
            return None if (values := values_in(columns[place].name)) is None else Shown(values)

        assert inputs.settle
        with reading(name, "model"):
            return describe(name, Inputs(inputs.settle(show), inputs.named), bind, classes, framed)

    return Opened(
        name,
        bind,
        columns=tuple(own.name for own in columns) if inputs.named else None,
        width=None if inputs.named else len(columns) or None,
        categories={own.name: tuple(map(plain, own.known)) for own in columns if own.known},
        classes=classes,
        takes_missing=frozenset(own.name for own in columns if own.takes_missing)
        if columns
        else True,
        numeric=frozenset(own.name for own in columns if own.numeric and not own.known),
        takes_unknown=frozenset(own.name for own in columns if own.known and own.takes_unknown),
        coded=frozenset(own.name for own in columns if own.text),
        ignored=frozenset(own.name for own in columns if not own.read),
        unknown_gaps=frozenset(own.name for own in columns if not own.knows_missing),
        met_nan=frozenset(own.name for own in columns if own.met_nan),
        framed=framed,
        settle=settle if inputs.settle else None,
    )
