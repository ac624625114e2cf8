"""Runs both copies of a model side by side on a program's variables, by one rule for each step."""

from collections.abc import Iterable

import numpy as np

from butfor._core.certify.milp import trees, units
from butfor._core.certify.milp.forms import Forms
from butfor._core.certify.milp.inputs import InputVariables
from butfor._core.certify.milp.program import OWN_ROUNDING
from butfor._core.certify.milp.values import PairValues, Values, linear, lowest_bit
from butfor._core.errors import UnsupportedError
from butfor._core.graph.activations import Activation
from butfor._core.graph.chain import steps_of
from butfor._core.graph.columnwise import Arithmetic, Bin, Cast, Concatenate, Impute, Lookup, Select
from butfor._core.graph.dense import Add, Dense
from butfor._core.graph.encoding import Encoding, encodings
from butfor._core.graph.graph import Graph, Node, Tensor
from butfor._core.graph.trees import TreeEnsemble
from butfor._core.space.pairs import PairSpace
from butfor._core.space.schema import Floats

MAX_WIDTH = 2048  # columns of one tensor
MAX_UNITS = 1024  # of all activations


class MilpInterpreter:
    """What is the same for every box: the graph, and which of its nodes need a value."""

    def __init__(self, graph: Graph, pairs: PairSpace) -> None:
        self.graph, self.pairs, self.prefix = graph, pairs, encodings(graph)
        needed = {len(graph.nodes) - 1}
        for position, node in reversed(list(enumerate(graph.nodes))):
            if position in needed and not self.reads_features(position):
                needed.update(node.inputs)
        self.needed = sorted(needed)
        nodes = [graph.nodes[position] for position in self.needed]
        for position, node in zip(self.needed, nodes, strict=True):
            if len(node.shape) != 1 or node.shape[0] > MAX_WIDTH:
                raise UnsupportedError(f"{node.source!r} has the shape {node.shape}")
            if position not in self.prefix and not self.reads_features(position):
                self._refuse_gaps(node.inputs, node.source)
        self._refuse_gaps([len(graph.nodes) - 1], "the score")
        if sum(n.shape[0] for n in nodes if isinstance(n.operation, Activation)) > MAX_UNITS:
            raise UnsupportedError(f"it has more than {MAX_UNITS:,} units")

    def reads_features(self, position: int) -> bool:
        """Tell whether a node's rule works from the features' own codes, not from its input."""
        node = self.graph.nodes[position]
        return (
            isinstance(node.operation, Lookup | Bin | TreeEnsemble)
            and node.inputs[0] in self.prefix
        )

    def _refuse_gaps(self, positions: Iterable[int], reader: str) -> None:
        for column in (own for position in positions for own in self.prefix.get(position, ())):
            feature = self.pairs.relation.schema.features[column.feature]
            if feature.missing and not np.isfinite(_if_missing(column)):
                raise UnsupportedError(f"a missing {feature.name!r} reaches {reader!r}")

    def run(self, inputs: InputVariables, branching: units.Branching) -> PairValues:
        """Add the model to the program of `inputs`, and return its output."""
        run, values = _Run(self, inputs, branching), {}
        with np.errstate(all="ignore"):
            values[0] = run.features()
            for position in filter(None, self.needed):
                node = self.graph.nodes[position]
                if self.reads_features(position):
                    values[position] = run.of_features(position)
                else:
                    values[position] = run.step(node, [values[given] for given in node.inputs])
        return values[self.needed[-1]]


class _Run:
    def __init__(
        self, interpreter: MilpInterpreter, inputs: InputVariables, branching: units.Branching
    ):
        self._interpreter, self._inputs, self._branching = interpreter, inputs, branching
        self._program, self._pairs = inputs.program, interpreter.pairs

    def features(self) -> PairValues:
        inputs, pairs = self._inputs, self._pairs
        grain = np.where(inputs.low == inputs.high, lowest_bit(inputs.low), 1.0 * inputs.discrete)
        codes = Values(inputs.codes, np.zeros(len(grain)), inputs.low, inputs.high, grain)
        a, b = np.array(pairs.a), np.array(pairs.b)
        reach = np.full(len(a), np.inf)
        for feature, epsilon in pairs.relation.epsilon.items():
            # Two missing values stand at their own `low`, which may be farther apart.
            if not inputs.may_be_missing[a[feature]]:
                reach[feature] = epsilon * (1 + OWN_ROUNDING)
        differs = Forms.constant(a != b)
        pair = PairValues.of(codes[a], codes[b], -reach, reach, differs, differs)
        return self._rounded(pair, self._interpreter.graph.nodes[0])

    def of_features(self, position: int) -> PairValues:
        node, prefix = self._interpreter.graph.nodes[position], self._interpreter.prefix
        if isinstance(node.operation, TreeEnsemble):
            return trees.ensemble(self._inputs, self._pairs, node.operation, prefix[node.inputs[0]])
        columns, pairs = prefix[position], self._pairs
        a, b = (
            Values.joined([self._stepped(column, copy[column.feature]) for column in columns])
            for copy in (pairs.a, pairs.b)
        )
        return PairValues.apart(a, b, self._may_differ(columns))

    def _stepped(self, column: Encoding, feature: int) -> Values:
        """Return a column that went through a table or into bins, and so has few values."""
        inputs = self._inputs
        starts = inputs.inside(feature, steps_of(column, inputs.features[feature]))
        values = column(starts).astype(np.float64)
        missing = _if_missing(column) if inputs.may_be_missing[feature] else values[0]
        every = np.append(values, values[0] if np.isnan(missing) else missing)
        if not np.isfinite(every).all():
            raise UnsupportedError("an encoding gives a value that is not finite")
        forms = inputs.step_function(feature, starts, values[:, None], every[-1:])
        every = every[:, None]
        grain = lowest_bit(every).min(axis=0)
        return Values.of(
            self._program, forms, np.zeros(1), every.min(axis=0), every.max(axis=0), grain
        )

    def _may_differ(self, columns: Iterable[Encoding]) -> Forms:
        changed = self._pairs.relation.changed
        return Forms.constant([column.feature in changed for column in columns])

    def step(self, node: Node, given: list[PairValues]) -> PairValues:
        x, width = given[0], node.shape[0]
        match node.operation:
            case Select(columns):
                return x[np.array(columns, np.intp)]
            case Concatenate():
                return self._rounded(PairValues.joined(given), node)
            case Cast():
                return self._rounded(x, node)
            case Dense(weights, bias):
                return self._linear(x, weights, bias, node)
            case Add() if all(len(part) == width for part in given):
                return self._linear(
                    PairValues.joined(given), np.vstack([np.eye(width)] * len(given)), 0, node
                )
            case Arithmetic(kind, constants) if len(x) == width:
                typed = np.asarray(constants, np.result_type(node.dtype, constants))
                return self._arithmetic(x, kind, np.broadcast_to(typed, width).astype(float), node)
            case Impute(values):
                return self._imputed(x, np.broadcast_to(values.astype(node.dtype), width), node)
            case Activation(leak=1):
                return x
            case Activation(leak=0):
                return units.relu(self._program, x, self._branching)
            case Activation(leak=float(leak)):
                both = PairValues.joined([x, units.relu(self._program, x, self._branching)])
                return self._linear(both, np.kron([[leak], [1 - leak]], np.eye(width)), 0, node)
            case Activation(rises=True) as activation if activation.steepest < np.inf:
                return units.smooth(self._program, x, activation, node.dtype)
        raise node.unsupported("the integer program")

    def _linear(
        self,
        x: PairValues,
        weights: Tensor,
        bias: Floats | float,
        node: Node,
        *,
        rounded: bool = False,
    ) -> PairValues:
        weights, bias = np.asarray(weights, float), np.broadcast_to(bias, node.shape).astype(float)
        if node.dtype.kind != "f" or not (np.isfinite(weights).all() and np.isfinite(bias).all()):
            raise UnsupportedError(f"{node.source!r} does not compute with finite floats")
        return linear(self._program, x, weights, bias, node.dtype, rounded_weights=rounded)

    def _rounded(self, x: PairValues, node: Node) -> PairValues:
        return x if node.dtype == np.float64 else self._linear(x, np.eye(len(x)), 0, node)

    def _arithmetic(self, x: PairValues, kind: str, constants: Floats, node: Node) -> PairValues:
        keep = np.eye(len(x))
        if kind in ("add", "subtract"):
            return self._linear(x, keep, constants if kind == "add" else -constants, node)
        if kind in ("multiply", "divide"):
            factors = constants if kind == "multiply" else 1 / constants
            return self._linear(x, np.diag(factors), 0, node, rounded=kind == "divide")
        # max(x, c) = c + relu(x - c). A constant beyond all values is brought to their edge.
        sign = 1 if kind == "maximum" else -1
        nearest = np.minimum(x.a.low, x.b.low) if sign > 0 else np.maximum(x.a.high, x.b.high)
        constants = sign * np.maximum(sign * constants, sign * nearest)
        excess = self._linear(x, sign * keep, -sign * constants, node)
        excess = units.relu(self._program, excess, self._branching)
        return self._linear(excess, sign * keep, constants, node)

    def _imputed(self, x: PairValues, fillers: Floats, node: Node) -> PairValues:
        """Where a feature is missing its columns hold what `low` gives, so swap that out."""
        columns = self._interpreter.prefix.get(node.inputs[0], ())
        inputs, pairs = self._inputs, self._pairs
        gaps = np.zeros(len(x), bool)  # none can come past the prefix
        for place, column in enumerate(columns):
            gaps[place] = inputs.features[column.feature].missing and np.isnan(_if_missing(column))
        if not gaps.any():
            return x
        filled, fillers = [columns[place] for place in np.flatnonzero(gaps)], fillers[gaps]
        if not np.isfinite(fillers).all():
            raise UnsupportedError(f"{node.source!r} fills in a value that is not finite")

        def fill(values: Values, copy: tuple[int, ...]) -> Values:
            features = [copy[column.feature] for column in filled]
            held = [own(inputs.low[[at]])[0] for own, at in zip(filled, features, strict=True)]
            forms = values.forms + inputs.missing[features] * (fillers - np.array(held, float))
            low, high = np.minimum(values.low, fillers), np.maximum(values.high, fillers)
            grain = np.minimum(values.grain, lowest_bit(fillers.astype(float)))
            error = values.error + OWN_ROUNDING * (values.size + np.abs(fillers))
            return Values.of(self._program, forms, error, low, high, grain)

        changed = PairValues.apart(
            fill(x.a[gaps], pairs.a), fill(x.b[gaps], pairs.b), self._may_differ(filled)
        )
        order = np.arange(len(x))
        order[gaps] = len(x) + np.arange(len(filled))
        return PairValues.joined([x, changed])[order]


def _if_missing(column: Encoding) -> float:
    return float(column(np.array([np.nan]))[0])
