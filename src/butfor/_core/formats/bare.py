"""Matching a schema to a network that takes numbers by position."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from butfor._core.errors import InputError, abridge
from butfor._core.formats.opened import Opened
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Concatenate, Lookup, Select
from butfor._core.graph.decision import Argmax, Rule, Threshold, Tolerance
from butfor._core.graph.graph import Builder, Graph, Shape, Tensor
from butfor._core.graph.model import GraphModel, Library
from butfor._core.space.schema import Rows, Schema

MAX_INPUT_NUMBERS = 2**24

# Returns the library's name, and a function from the network's inputs to its outputs.
LoadLibrary = Callable[[], tuple[str, Callable[[Tensor], Tensor]] | None]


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


def check_input_size(shape: Shape) -> Shape:
    if not all(isinstance(size, int) and size > 0 for size in shape):
        raise InputError(f"takes inputs of shape {shape}, but each size must be fixed.")
    if math.prod(shape) > MAX_INPUT_NUMBERS:
        raise InputError(f"takes more than the limit of {MAX_INPUT_NUMBERS:,} numbers for a row.")
    return shape


def open_network(name: str, network: Graph, load_library: LoadLibrary = lambda: None) -> Opened:
    """Wrap a graph of (rows, inputs) to (rows, scores), whose input is float64.

    A single output is a probability if it comes from a sigmoid. Otherwise nothing says where the
    classes part, and it is a score until the user gives a threshold or a tolerance.
    """
    if len(network.nodes[0].shape) != 1 or len(network.output.shape) != 1:
        raise InputError(
            f"{name}: maps shape {network.nodes[0].shape} to {network.output.shape}, but a "
            "decision about a row of a table needs flat inputs and outputs."
        )
    return Opened(
        name,
        lambda schema: _bind(name, network, load_library, schema),
        width=network.nodes[0].shape[0],
        bare=True,
    )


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


def _bind(name: str, network: Graph, load_library: LoadLibrary, schema: Schema) -> GraphModel:
    (width,), (outputs,) = network.nodes[0].shape, network.output.shape
    if width != len(schema.columns):
        raise InputError(
            f"{name}: takes {width} inputs, but the schema has {len(schema.columns)}: "
            f"{abridge(column.name for column in schema.columns)}."
        )
    if gaps := [feature.name for feature in schema.features if feature.missing and feature.input]:
        raise InputError(f"{name}: cannot take a missing value, which {abridge(gaps)} may be.")
    classes = schema.decision.classes or tuple(range(max(outputs, 2)))
    if len(classes) != max(outputs, 2):
        raise InputError(
            f"{name}: has {outputs} output(s), but the classes are {abridge(classes)}."
        )
    encoder = inputs_by_position(schema)
    builder = Builder((len(schema.features),))
    graph = builder.finish(builder.include(network, builder.include(encoder, builder.INPUT)))

    def load() -> Library | None:
        if (loaded := load_library()) is None:
            return None
        library_name, run = loaded

        def scores(rows: Rows) -> Tensor:
            return run(encoder.evaluate(rows))

        return Library(library_name, scores)

    return GraphModel(
        name=name, schema=schema, rule=_rule(graph), classes=classes, graph=graph, load_library=load
    )


def _rule(graph: Graph) -> Rule:
    if graph.output.shape[0] > 1:
        return Argmax()
    last = graph.output.operation
    is_probability = isinstance(last, Activation) and last.function == "sigmoid"
    return Threshold() if is_probability else Tolerance(0.0)
