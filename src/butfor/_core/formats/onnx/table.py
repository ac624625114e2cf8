"""Matching a schema to an ONNX pipeline, which names its columns or knows their categories."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.formats.bare import decision_rule, reading
from butfor._core.formats.inputs import Feed, Input, Inputs, match_inputs
from butfor._core.formats.onnx.files import Entry, attributes
from butfor._core.formats.onnx.library import Session
from butfor._core.formats.onnx.predictors import class_labels
from butfor._core.formats.onnx.step import Unknown
from butfor._core.formats.onnx.wiring import Parsed
from butfor._core.formats.opened import Opened
from butfor._core.formats.tabular import describe
from butfor._core.graph.columnwise import Concatenate, Lookup, Select
from butfor._core.graph.decision import Threshold, Tolerance
from butfor._core.graph.graph import Builder, Graph, Tensor
from butfor._core.graph.model import GraphModel, Library, Model
from butfor._core.graph.opaque import OpaqueModel
from butfor._core.space.schema import Floats, Rows, Schema, Value

_GAP = "nan"  # how skl2onnx spells a missing text among an encoder's categories


def open_pipeline(name: str, parsed: Parsed) -> Opened:
    if len(parsed.shape) != 1:
        raise InputError(f"takes the shape {parsed.shape} for each row, and not a table's columns.")
    entries = _column_entries(parsed)
    named = len(entries) == len(parsed.entries) and (len(entries) > 1 or entries[0].dtype == object)
    columns = tuple(
        _input(parsed, column, entry, entry.name if named else str(column), takes_missing)
        for column, (entry, takes_missing) in enumerate(
            zip(entries, _take_missing(parsed), strict=True)
        )
    )
    inputs = Inputs(columns, named)
    return describe(name, inputs, partial(_bind, name, parsed, inputs), _classes(parsed))


def _column_entries(parsed: Parsed) -> list[Entry]:
    return [entry for entry in parsed.entries for _ in range(entry.size)]


def _take_missing(parsed: Parsed) -> list[bool]:
    """Tell for each column whether the model still gives a score where it is NaN."""
    (width,) = parsed.shape
    if isinstance(parsed.graph, Unknown):
        kinds = {node.op_type for node in parsed.model.graph.node}
        return [any(kind.startswith(("Imputer", "IsNaN", "Tree")) for kind in kinds)] * width
    found: list[bool] = []
    for start in range(0, width, 64):
        gaps = np.eye(min(64, width - start), width, start, dtype=bool)
        scores = parsed.graph.evaluate(np.where(gaps, np.nan, 0))
        found += [bool(np.isfinite(row).all()) for row in scores]
    return found


def _input(parsed: Parsed, column: int, entry: Entry, name: str, takes_missing: bool) -> Input:
    known, takes_unknown = parsed.categories.get(column, ((), False))
    present = tuple(value for value in known if str(value) != _GAP)
    if known or entry.dtype.kind != "f":
        takes_missing = len(present) < len(known)
    return Input(
        name,
        numeric=entry.dtype != object,
        takes_missing=takes_missing,
        known=present,
        takes_unknown=takes_unknown,
    )


def _classes(parsed: Parsed) -> tuple[Value, ...]:
    if parsed.label:
        return parsed.label.classes
    makers = [
        node for node in parsed.model.graph.node if node.op_type.endswith(("Classifier", "ZipMap"))
    ]
    return class_labels(attributes(makers[-1])) if makers and parsed.gives_classes else ()


def _bind(name: str, parsed: Parsed, inputs: Inputs, schema: Schema) -> Model:
    # Where no encoder was traced to a column of text, its values must still be the model's own.
    words = tuple(parsed.vocabulary)
    columns = (c if c.numeric or c.known else replace(c, known=words) for c in inputs.columns)
    with reading(name, "ONNX model"):
        feed = match_inputs(replace(inputs, columns=tuple(columns)), schema)
        for fed, entry in zip(feed.columns, _column_entries(parsed), strict=True):
            feature = schema.features[fed.feature or 0]
            numbers = fed.cells is None or entry.dtype == object or not np.any(fed.cells[:-1] % 1)
            if entry.dtype.kind in "iub" and not (feature.discrete and numbers):
                raise InputError(f"takes whole numbers, which {feature.name!r} is not.")
            if entry.dtype == object and fed.cells is None:
                raise InputError(f"takes {feature.name!r} as text, so it must be a category.")
        if isinstance(parsed.graph, Unknown):
            return _opaque(name, parsed, feed, parsed.graph.reason)
        return _opened_up(name, parsed, feed, _behind_encoder(parsed, feed, parsed.graph))


def _behind_encoder(parsed: Parsed, feed: Feed, graph: Graph) -> Graph:
    """Put before the graph the step from the schema's rows to the model's own columns."""
    builder, parts = Builder((len(feed.schema.features),)), []
    places = {word: place for place, word in enumerate(parsed.vocabulary)}
    for fed in feed.columns:
        parts.append(builder.add(Select((fed.feature or 0,)), builder.INPUT, "input"))
        if fed.cells is not None:
            cells = fed.cells.tolist()
            codes = cells if fed.input.numeric else [places.get(str(c), len(places)) for c in cells]
            parts[-1] = builder.add(Lookup(np.array(codes, float)[:, None]), parts[-1], "input")
    return builder.finish(builder.include(graph, builder.add(Concatenate(), parts, "input")))


def _opened_up(name: str, parsed: Parsed, feed: Feed, graph: Graph) -> GraphModel:
    label, width = parsed.label, graph.output.shape[-1]
    if len(graph.output.shape) > 1 or (label is None and width > 1):
        raise InputError("predicts several things at once, but a decision is one.")
    rule = label.rule if label else decision_rule(graph)
    numbered = () if isinstance(rule, Tolerance) else (0, 1)
    scored = label.tensor if label else parsed.output

    def load_library() -> Library | None:
        try:
            session = Session(name, parsed, [scored, parsed.output])
        except UnsupportedError:
            return None

        def scores(rows: Rows) -> Tensor:
            return session.run(scored, feed.table(rows))[:, -width:]

        def decide(rows: Rows) -> Floats:
            answers = pd.Index(session.run(parsed.output, feed.table(rows))[:, 0])
            return pd.Index(_classes(parsed)).get_indexer(answers).astype(np.float64)

        return Library(session.library, scores, decide if label else None)

    return GraphModel(
        name=name,
        schema=feed.schema,
        rule=rule,
        named_classes=label.classes if label else numbered,
        graph=graph,
        load_library=load_library,
    )


def _opaque(name: str, parsed: Parsed, feed: Feed, reason: str) -> OpaqueModel:
    scores = _score_tensors(parsed) if parsed.gives_classes else []
    try:
        session = Session(name, parsed, [parsed.output, *scores])
    except UnsupportedError as error:
        raise InputError(f"{reason}, and {error}.") from error
    return OpaqueModel(
        name=name,
        schema=feed.narrowed(),
        rule=Threshold() if parsed.gives_classes else Tolerance(0.0),
        named_classes=_classes(parsed),
        arrange=feed.table,
        function=partial(session.run, parsed.output),
        probabilities=partial(session.run, scores[0]) if len(scores) == 1 else None,
        gives_classes=parsed.gives_classes,
        reason=reason,
    )


def _score_tensors(parsed: Parsed) -> list[str]:
    """Name the outputs other than the class, each before any ZipMap that wraps it."""
    graph = parsed.model.graph
    unwrapped = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "ZipMap"}
    return [unwrapped.get(out.name, out.name) for out in graph.output if out.name != parsed.output]
