"""Every mutant of a network: one rule for each kind of operation."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, fields
from itertools import product, zip_longest
from typing import Any, Literal, TypeVar

import numpy as np

from butfor._core.graph.activations import STANDARD, Activation
from butfor._core.graph.dense import Dense
from butfor._core.graph.graph import Graph, Operation, Shape
from butfor._core.graph.sequences import Recurrent, SimpleRNN
from butfor._core.graph.windows import Convolution, Pooling
from butfor._core.mutate.edits import (
    ADJUSTMENTS,
    Activate,
    Adjust,
    Blind,
    Delete,
    Duplicate,
    Edit,
    Mutant,
    Resize,
    Set,
)

Item = TypeVar("Item")
Activations = Mapping[str, Activation]
_Change = tuple[str | None, str, Edit]  # the part, the change in words, and the edit
_Field = Literal["weights", "recurrent", "bias"]

_USUAL_ACTIVATIONS = ("linear", "relu", "sigmoid", "softmax", "tanh")
_WORDS = {"weights": "weights", "recurrent": "recurrent weights", "bias": "bias"}


def all_mutants(graph: Graph, activations: Activations | None = None) -> list[Mutant]:
    """List the mutants, in the order of the layers. `activations` are those to try, by name."""
    activations = activations or {name: Activation(name) for name in STANDARD}
    mutants = []
    for positions in _uses(graph):
        node = graph.nodes[positions[0]]
        for part, change, edit in _changes(node.operation, activations):
            if isinstance(node.operation, Recurrent) and node.operation.backwards:
                # The two directions of a bidirectional layer share its name.
                part, change = (
                    (f"backward {part}", change) if part else (None, f"backward {change}")
                )
            mutants.append(Mutant(node.source, part, change, positions, edit))
    return mutants


def is_typed(mutant: Mutant) -> bool:
    """Tell whether someone would make this change in the source."""
    new = getattr(mutant.edit, "activation", None) or getattr(mutant.edit, "value", None)
    if isinstance(new, Activation):
        return new.function in _USUAL_ACTIVATIONS
    return not isinstance(mutant.edit, Adjust | Blind)


def blinding_mutants(graph: Graph) -> list[Mutant]:
    """List a `Blind` mutant for each hidden dense neuron, or for each output if there is none.

    An output is left out, since all that the network knows must pass through it.
    """
    dense = [uses for uses in _uses(graph) if isinstance(graph.nodes[uses[0]].operation, Dense)]
    return [
        Mutant(graph.nodes[uses[0]].source, f"neuron {neuron}", "blinded", uses, Blind(neuron))
        for uses in dense[:-1] or dense
        for neuron in range(graph.nodes[uses[0]].shape[-1])
    ]


def select(mutants: Sequence[Mutant], share: float, rng: np.random.Generator) -> list[Mutant]:
    """Keep a share of the mutants, drawn at random from the layers in turn."""
    by_layer = defaultdict(list)
    for index in rng.permutation(len(mutants)):
        by_layer[mutants[index].layer].append(index)
    drawn = in_turn(by_layer.values())[: math.ceil(share * len(mutants))]
    return [mutants[index] for index in sorted(drawn)]


def in_turn(lists: Iterable[Sequence[Item]]) -> list[Item]:
    """Take the first of each list, then the second of each, and so on."""
    return [item for turn in zip_longest(*lists) for item in turn if item is not None]


def _uses(graph: Graph) -> list[tuple[int, ...]]:
    """Group the positions of nodes that are one layer, used more than once."""
    by_source: dict[str, list[list[int]]] = defaultdict(list)
    for position, node in enumerate(graph.nodes):
        if isinstance(node.operation, Dense | Convolution | Pooling | Recurrent | Activation):
            for uses in by_source[node.source]:
                if _same(graph.nodes[uses[0]].operation, node.operation):
                    uses.append(position)
                    break
            else:
                by_source[node.source].append([position])
    return sorted(tuple(uses) for groups in by_source.values() for uses in groups)


def _same(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    pairs = ((getattr(a, field.name), getattr(b, field.name)) for field in fields(a))
    return all(
        astuple(x) == astuple(y) if isinstance(x, Activation) else np.array_equal(x, y)
        for x, y in pairs
    )


def _changes(operation: Operation, activations: Activations) -> Iterator[_Change]:
    match operation:
        case Dense():
            for neuron in range(len(operation.bias)):
                yield from _arithmetic(f"neuron {neuron}", ("weights", "bias"), neuron, neuron + 1)
            yield None, "delete the layer", Delete()
            yield None, "duplicate the layer", Duplicate()
        case Activation():
            for text, other in _others(operation, activations):
                yield None, text, Activate(other)
        case Recurrent():
            yield from _recurrent(operation, activations)
        case Convolution():
            yield from _arithmetic(None, ("weights", "bias"), None, None)
            *window, _, filters = operation.weights.shape
            for by in (1, -1):
                yield None, f"kernel size {_moved(tuple(window), by)}", Resize("kernel", by)
                yield None, f"filters {filters} → {filters + by}", Resize("filters", by)
            yield from _placement(operation)
        case Pooling():
            yield from _sizes("pool size", "size", operation.size)
            yield from _placement(operation)


def _arithmetic(
    part: str | None, arrays: Sequence[_Field], start: int | None, stop: int | None
) -> Iterator[_Change]:
    for array, step in product(arrays, ADJUSTMENTS):
        yield part, f"{_WORDS[array]} {step.text}", Adjust(array, step, start, stop)


def _recurrent(layer: Recurrent, activations: Activations) -> Iterator[_Change]:
    if isinstance(layer, SimpleRNN):
        parts = {f"neuron {neuron}": slice(neuron, neuron + 1) for neuron in range(layer.units)}
    else:
        parts = {f"{gate} gate": layer.gate(gate) for gate in layer.GATES}
    for part, columns in parts.items():
        yield from _arithmetic(part, ("weights", "recurrent", "bias"), columns.start, columns.stop)
    for field, words in (("activation", ""), ("recurrent_activation", "recurrent activation ")):
        if current := getattr(layer, field, None):
            for text, other in _others(current, activations):
                yield None, words + text, Set(field, other)


def _others(current: Activation, activations: Activations) -> list[tuple[str, Activation]]:
    own = next((name for name, a in activations.items() if _same(a, current)), current.function)
    return [(f"{own} → {name}", other) for name, other in activations.items() if name != own]


def _placement(layer: Convolution | Pooling) -> Iterator[_Change]:
    yield from _sizes("strides", "strides", layer.strides)
    if isinstance(layer.padding, str):
        now: str = layer.padding
    else:
        now = "explicit" if np.any(layer.padding) else "valid"
    other = "same" if now == "valid" else "valid"
    yield None, f"padding {now} → {other}", Set("padding", other)


def _sizes(words: str, field: str, sizes: Shape) -> Iterator[_Change]:
    for by in (1, -1):
        yield None, f"{words} {_moved(sizes, by)}", Set(field, tuple(size + by for size in sizes))


def _moved(sizes: Shape, by: int) -> str:
    return " → ".join("×".join(str(size + more) for size in sizes) for more in (0, by))
