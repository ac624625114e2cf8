"""A graph rewritten as a plain stack of dense layers, which is what other verifiers read.

The stack equals the graph in exact arithmetic, on the rows of the domain. A value that a later
step needs is carried through each ReLU layer on a unit that is always on.
"""

from dataclasses import dataclass, replace

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Arithmetic, Bin, Cast, Concatenate, Impute, Lookup, Select
from butfor._core.graph.dense import Add, Dense
from butfor._core.graph.encoding import Encoding, encodings, stretches
from butfor._core.graph.graph import Graph, Node
from butfor._core.space.schema import Feature, Floats, Schema

MAX_WIDTH = 4096


@dataclass(frozen=True, eq=False)
class ChainLayer:
    matrix: Floats  # (1 + inputs, units): the bias, then the weights
    activation: str  # "relu", "tanh", "sigmoid" or "linear"


def steps_of(column: Encoding, feature: Feature) -> Floats:
    """Return the codes at which a column that has a Bin or a Lookup may take a new value."""
    first = next(n for n, step in enumerate(column.steps) if isinstance(step, Bin | Lookup))
    counted = replace(column, steps=column.steps[: first + 1])
    if counted.monotone:  # a Bin, whose whole numbers `stretches` follows once they index a table
        counted = counted.then(Lookup(np.zeros((1, 1))))
    return stretches(feature, {counted: np.empty(0)})


def as_chain(graph: Graph, schema: Schema) -> list[ChainLayer]:
    """Return layers from the schema's codes to the graph's output, or raise UnsupportedError."""
    if gaps := [feature.name for feature in schema.features if feature.missing]:
        raise UnsupportedError(f"{gaps[0]!r} can be missing")
    chain = _Chain(schema)
    prefix, nodes = encodings(graph), graph.nodes
    tables = {
        position: columns
        for position, columns in prefix.items()
        if isinstance(nodes[position].operation, Bin | Lookup)
    }
    chain.add_tables(tables)
    last_read = {given: position for position, node in enumerate(nodes) for given in node.inputs}
    for position, node in enumerate(nodes[1:], 1):
        given = [chain.live[read] for read in node.inputs]
        for done in {read for read in node.inputs if last_read[read] == position}:
            del chain.live[done]
        if position not in tables:
            value = chain.step(node, given)  # which may replace `chain.live`
            chain.live[position] = value
    return [*chain.layers, ChainLayer(chain.live[len(nodes) - 1], "linear")]


class _Chain:
    """The layers so far, and each value still needed, as a matrix like a layer's, on the last."""

    def __init__(self, schema: Schema) -> None:
        self._features = schema.features
        self._floor = np.array([feature.low for feature in schema.features])  # of each unit
        self.layers: list[ChainLayer] = []
        self.live = {0: np.eye(1 + len(self._floor))[:, 1:]}

    def add_tables(self, tables: dict[int, tuple[Encoding, ...]]) -> None:
        """On whole numbers, relu(x - cut + 1) - relu(x - cut) is a step up at the cut."""
        columns = [column for own in tables.values() for column in own]
        starts = {column: steps_of(column, self._features[column.feature]) for column in columns}
        if reals := [c.feature for c in columns if not self._features[c.feature].discrete]:
            raise UnsupportedError(f"the real feature {self._features[reals[0]].name!r} has bins")
        knots = sorted(
            {(c.feature, cut - back) for c in columns for cut in starts[c][1:] for back in (0, 1)}
        )
        hinges = np.zeros((len(self.live[0]), len(knots)))
        for place, (feature, knot) in enumerate(knots):
            hinges[[0, 1 + feature], place] = -knot, 1
        bent = self._advance(hinges, "relu") if knots else hinges
        places = {knot: place for place, knot in enumerate(knots)}

        def stepped(column: Encoding) -> Floats:
            values, cuts = column(starts[column]).astype(np.float64), starts[column][1:]
            before, at = ([places[column.feature, cut - back] for cut in cuts] for back in (1, 0))
            return _shifted((bent[:, before] - bent[:, at]) @ np.diff(values), values[0])

        for position, own in tables.items():
            self.live[position] = np.column_stack([stepped(column) for column in own])

    def step(self, node: Node, given: list[Floats]) -> Floats:
        x = given[0]
        match node.operation if len(node.shape) == 1 else None:
            case Select(columns):
                return x[:, list(columns)]
            case Concatenate():
                return np.hstack(given)
            case Cast() | Impute() | Activation("linear") if node.dtype.kind == "f":
                return x
            case Dense(weights, bias):
                return _shifted(x @ weights, bias)
            case Add():
                return np.asarray(sum(given))
            case Arithmetic("add" | "subtract" as kind, constants):
                return _shifted(x, constants if kind == "add" else -constants)
            case Arithmetic("multiply" | "divide" as kind, constants):
                return np.asarray(x * constants if kind == "multiply" else x / constants)
            case Activation(leak=0):
                return self._advance(x, "relu")
            case Activation(leak=float(leak)):
                up, down = np.hsplit(self._advance(np.hstack([x, -x]), "relu"), 2)
                return up - leak * down
            case Activation("tanh" | "sigmoid" as function):
                return self._advance(x, function)
        raise node.unsupported("a plain dense network")

    def _advance(self, inputs: Floats, activation: str) -> Floats:
        """Add a layer, and return its outputs."""
        used = np.count_nonzero(np.hstack([inputs[:, :0], *self.live.values()])[1:], axis=1) > 0
        if used.any() and (activation != "relu" or np.isinf(self._floor[used]).any()):
            raise UnsupportedError("a connection skips a layer that is not a ReLU")
        floor, count = self._floor[used], inputs.shape[1]
        if count + len(floor) > MAX_WIDTH:
            raise UnsupportedError(f"a layer has more than {MAX_WIDTH:,} units")
        carried = np.vstack([-floor, np.eye(len(used))[:, used]])
        self.layers.append(ChainLayer(np.hstack([inputs, carried]), activation))
        self.live = {
            position: np.vstack([old[0] + floor @ kept, np.zeros((count, kept.shape[1])), kept])
            for position, old in self.live.items()
            for kept in [old[1:][used]]
        }
        self._floor = np.full(count + len(floor), 0.0 if activation == "relu" else -np.inf)
        return np.eye(1 + count + len(floor))[:, 1 : 1 + count]


def _shifted(matrix: Floats, constants: Floats) -> Floats:
    shifted = matrix.copy()
    shifted[0] += constants
    return shifted
