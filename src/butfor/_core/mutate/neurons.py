"""Many mutants of one dense layer's neurons at once, with no product for that layer or the next.

A mutant of neuron j changes only column j of the layer's output, by an amount that follows from
values that are at hand. The next dense layer's output then moves by that amount times its own
row j of weights. Where the amount is zero, as for a ReLU that stays off, nothing is run.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Arithmetic
from butfor._core.graph.dense import Dense
from butfor._core.graph.graph import Graph, Operation, Tensor
from butfor._core.mutate.edits import Adjust, Blind, Edit, Mutant
from butfor._core.mutate.resume import resume
from butfor._core.mutate.suite import every
from butfor._core.space.schema import Indices

# Work goes in blocks of about this many numbers in the widest tensor, which stay in cache.
_BLOCK_NUMBERS = 2**17


@dataclass(frozen=True, eq=False)
class Block:
    """Scores for some pairs of a mutant and a test: (pairs * copies, *shape)."""

    mutants: Indices
    tests: Indices
    scores: Tensor


def is_one_neuron(graph: Graph, mutant: Mutant) -> bool:
    dense = isinstance(graph.nodes[mutant.positions[0]].operation, Dense)
    return dense and len(mutant.positions) == 1 and isinstance(mutant.edit, Adjust | Blind)


def run_neurons(
    graph: Graph, trace: Sequence[Tensor], copies: int, mutants: Sequence[Mutant]
) -> Iterator[Block]:
    """Yield the scores of mutants of one layer, on every test where the neuron's value changes."""
    position = mutants[0].positions[0]
    path, reader = _column_path(graph, position)
    start = path[-1] if reader is None else reader
    base = trace[start].reshape(-1, copies, *trace[start].shape[1:])
    widest = copies * max(math.prod(node.shape) for node in graph.nodes[start:])
    block = max(16, _BLOCK_NUMBERS // widest)
    at_once = max(8, _BLOCK_NUMBERS // trace[position][..., 0].size)
    sums = np.einsum("...k->...", trace[graph.nodes[position].inputs[0]])
    # Neurons go first, so that NumPy's inner loops run over rows, however narrow the layer is.
    summed, activated = (np.moveaxis(trace[p], -1, 0).copy() for p in (position, path[-1]))
    for first in range(0, len(mutants), at_once):
        edits = [mutant.edit for mutant in mutants[first : first + at_once]]
        neurons, columns = _mutated_columns(_dense(graph, position).bias, summed, sums, edits)
        for step in path[1:]:
            columns = _on_columns(graph.nodes[step].operation, neurons, columns)
        moves = columns - activated[neurons]
        # One line for each pair of a mutant and a test: (pairs, copies, *steps).
        amounts = (columns if reader is None else moves).reshape(-1, *base.shape[1:-1])
        live = np.flatnonzero(~every(moves.reshape(len(amounts), -1) == 0))
        for begin in range(0, len(live), block):
            pairs = live[begin : begin + block]
            which = pairs // len(base)
            tests = pairs - which * len(base)
            state, amount = base.take(tests, axis=0), amounts.take(pairs, axis=0)
            if reader is None:
                state[np.arange(len(tests)), ..., neurons[which]] = amount
            else:
                outgoing = _dense(graph, reader).weights.take(neurons[which], axis=0)
                state += np.einsum("n...,nk->n...k", amount, outgoing)
            rows = tests if copies == 1 else (tests[:, None] * copies + np.arange(copies)).ravel()
            changed = {start: state.reshape(-1, *state.shape[2:])}
            yield Block(first + which, tests, resume(graph, trace, changed=changed, rows=rows))


def _mutated_columns(
    bias: Tensor, summed: Tensor, sums: Tensor, edits: Sequence[Edit]
) -> tuple[Indices, Tensor]:
    """Return each edit's neuron, and its new value before the activation: (edits, rows, *steps).

    `summed` holds z = x·w + b for each neuron, and `sums` holds Σx. Weights s·w + t then give
    s·(z − b) + t·Σx + b.
    """
    neurons = np.zeros(len(edits), np.intp)
    own, of_sum, constant, of_mean = np.zeros((4, len(edits), *(1,) * sums.ndim), summed.dtype)
    for index, edit in enumerate(edits):
        match edit:
            case Blind(neuron):
                neurons[index], of_mean[index] = neuron, 1
            case Adjust("weights", step, int(neuron)):
                neurons[index], own[index], of_sum[index] = neuron, step.scale, step.shift
                constant[index] = (1 - step.scale) * bias[neuron]
            case Adjust("bias", step, int(neuron)):
                neurons[index], own[index] = neuron, 1
                constant[index] = (step.scale - 1) * bias[neuron] + step.shift
    before = summed[neurons]
    columns = before * own + sums * of_sum + constant
    if of_mean.any():
        means = before.reshape(len(edits), -1, 2, *before.shape[2:]).mean(axis=2)
        columns += np.repeat(means, 2, axis=1) * of_mean
    return neurons, columns


def _column_path(graph: Graph, position: int) -> tuple[list[int], int | None]:
    """Follow a dense node through operations on single columns, to the dense node that reads them.

    Return the positions on the way, and that reader if it is the only one.
    """
    path = [position]
    while True:
        readers = [place for place, node in enumerate(graph.nodes) if path[-1] in node.inputs]
        if len(readers) != 1:
            return path, None
        match graph.nodes[readers[0]].operation:
            case Dense():
                return path, readers[0]
            # A softmax mixes columns. An exponential's old value can be so large that subtracting
            # it from the next layer's output would leave nothing of the rest.
            case Activation(name, record=record) if record.derivative and name != "exponential":
                path.append(readers[0])
            case Arithmetic(_, constants) if (
                np.shape(constants) == graph.nodes[position].shape[-1:]
            ):
                path.append(readers[0])
            case _:
                return path, None


def _on_columns(operation: Operation, neurons: Indices, columns: Tensor) -> Tensor:
    if isinstance(operation, Arithmetic):
        own = operation.constants[neurons].reshape(-1, *(1,) * (columns.ndim - 1))
        operation = replace(operation, constants=own)
    return operation.apply(columns)


def _dense(graph: Graph, position: int) -> Dense:
    operation = graph.nodes[position].operation
    assert isinstance(operation, Dense)
    return operation
