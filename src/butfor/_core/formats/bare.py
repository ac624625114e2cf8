"""Matching a schema to a network that takes numbers by position."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np

from butfor._core.errors import InputError, abridge
from butfor._core.formats.opened import Opened
from butfor._core.formats.steps import add_reshape
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Cast, Concatenate, Lookup, Select
from butfor._core.graph.decision import Argmax, Rule, Threshold, Tolerance
from butfor._core.graph.graph import Builder, Graph, Shape, Tensor
from butfor._core.graph.layout import Flatten, Reshape
from butfor._core.graph.model import GraphModel, Library
from butfor._core.graph.opaque import OpaqueModel
from butfor._core.space.schema import Rows, Schema
from butfor._core.space.tables.spelling import name_key

MAX_FILE_BYTES = 2**30


class Runner(NamedTuple):
    """A network on its own library."""

    name: str  # such as "Keras 3.9.0"
    run: Callable[[Tensor], Tensor]  # from the network's inputs to its outputs


LoadLibrary = Callable[[], Runner | None]


@contextmanager
def reading(name: object, what: str) -> Iterator[None]:
    """Put the model's name on each refusal, and refuse a structure that makes no sense."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise InputError(
            f"{name}: is not a valid {what} ({type(error).__name__}: {error})."
        ) from error
    except (RecursionError, MemoryError) as error:
        raise InputError(f"{name}: is too large, or nested too deeply.") from error


def open_network(
    name: str,
    network: Graph,
    load_library: LoadLibrary = lambda: None,
    input_names: Sequence[str] = (),
    *,
    slow: bool = False,
) -> Opened:
    """Wrap a graph whose input is float64, and whose input and output are vectors for each row.

    A single output is a probability if it comes from a sigmoid. Otherwise nothing says where the
    classes part, and it is a score until the user gives a threshold or a tolerance. A `slow`
    library is loaded only to confirm a proof.
    """
    shape = network.nodes[0].shape
    width, outputs = _length(name, shape), _length(name, network.output.shape)

    def bind(schema: Schema) -> GraphModel:
        encoder = _encoder(name, schema, width, input_names)
        builder = Builder((len(schema.features),))
        given = add_reshape(builder, builder.include(encoder, builder.INPUT), "input", shape)
        scores = builder.include(network, given)
        graph = builder.finish(add_reshape(builder, scores, network.output.source, (-1,)))

        def load() -> Library | None:
            if (library := load_library()) is None:
                return None

            def run(rows: Rows) -> Tensor:
                inputs = encoder.evaluate(rows).reshape(len(rows), *shape)
                return library.run(inputs).reshape(len(rows), outputs)

            return Library(library.name, run)

        classes = schema.decision.classes or tuple(range(max(outputs, 2)))
        if len(classes) != max(outputs, 2):
            raise InputError(
                f"{name}: has {outputs} output(s), but the classes are {abridge(classes)}."
            )
        return GraphModel(
            name=name,
            schema=schema,
            rule=decision_rule(graph),
            named_classes=classes,
            graph=graph,
            load_library=(lambda: None) if slow else load,
            load_slow_library=cache(load) if slow else lambda: None,
        )

    return Opened(name, bind, width=width, bare=True)


def open_opaque_network(
    name: str, library: Runner, reason: str, shape: Shape | None, input_names: Sequence[str] = ()
) -> Opened:
    """Wrap a network that only its own library can run. Its input's shape may be unknown."""
    width = None if shape is None else _length(name, shape)

    def bind(schema: Schema) -> OpaqueModel:
        encoder = _encoder(name, schema, width or len(schema.columns), input_names)
        return OpaqueModel(
            name=name,
            schema=schema,
            rule=Threshold(),
            named_classes=schema.decision.classes,
            arrange=lambda rows: encoder.evaluate(rows).reshape(len(rows), *(shape or (-1,))),
            function=lambda inputs: library.run(inputs).reshape(len(inputs), -1),
            reason=reason,
        )

    return Opened(name, bind, width=width, bare=True)


def inputs_by_position(schema: Schema) -> Graph:
    """Return the graph from rows to a bare network's inputs: a category gives its index."""
    builder = Builder((len(schema.features),))
    if not any(feature.columns for feature in schema.features):
        used = tuple(column.feature for column in schema.columns)
        whole = len(used) == len(schema.features)
        return builder.finish(0 if whole else builder.add(Select(used), 0, "schema"))
    parts = []
    for column in schema.columns:
        part = builder.add(Select((column.feature,)), builder.INPUT, column.name)
        if schema.features[column.feature].columns:
            table = np.array([*(column.values or ()), np.nan], dtype=float)[:, None]
            part = builder.add(Lookup(table), part, column.name)
        parts.append(part)
    return builder.finish(builder.add(Concatenate(), parts, "schema"))


def decision_rule(graph: Graph) -> Rule:
    if graph.output.shape[0] > 1:
        return Argmax()
    last = graph.output
    while isinstance(last.operation, Flatten | Reshape | Cast):
        last = graph.nodes[last.inputs[0]]
    is_probability = isinstance(last.operation, Activation) and last.operation.function == "sigmoid"
    return Threshold() if is_probability else Tolerance(0.0)


def _length(name: str, shape: Shape) -> int:
    if math.prod(shape) != max(shape, default=1):
        raise InputError(
            f"{name}: takes or gives the shape {shape} for each row, but a decision about a row "
            "of a table needs flat inputs and outputs."
        )
    return math.prod(shape)


def _encoder(name: str, schema: Schema, width: int, input_names: Sequence[str]) -> Graph:
    encoder, order = inputs_by_position(schema), _order(name, schema, width, input_names)
    if order == sorted(order):
        return encoder
    builder = Builder((len(schema.features),))
    inputs = builder.include(encoder, builder.INPUT)
    return builder.finish(builder.add(Select(tuple(order)), inputs, "schema"))


def _order(name: str, schema: Schema, width: int, input_names: Sequence[str]) -> list[int]:
    """Return the schema's column for each input: by name where each is named, else by position."""
    known = [column.name for column in schema.columns]
    if width != len(known):
        raise InputError(
            f"{name}: takes {width} inputs, but the schema has {len(known)}: {abridge(known)}."
        )
    if gaps := [feature.name for feature in schema.features if feature.missing and feature.input]:
        raise InputError(f"{name}: cannot take a missing value, which {abridge(gaps)} may be.")
    keys, wanted = [name_key(column) for column in known], [name_key(own) for own in input_names]
    if len(set(wanted)) == width and set(wanted) == set(keys):
        return [keys.index(key) for key in wanted]
    # Going by position here would feed a feature to another's input, and could hide its effect.
    pairs = zip(wanted, keys, strict=False)
    if len(wanted) == width and any(own in keys and own != key for own, key in pairs):
        raise InputError(
            f"{name}: has the inputs {abridge(input_names)}, which match the schema's "
            f"{abridge(known)} neither by name nor by position."
        )
    return list(range(width))
