"""Gradients agree with finite differences."""

from dataclasses import replace

import numpy as np
import pytest

from butfor._core.errors import UnsupportedError
from butfor._core.graph.activations import FUNCTIONS, Activation
from butfor._core.graph.columnwise import Arithmetic, Cast, Concatenate, Impute, Select
from butfor._core.graph.dense import Add, Dense, Multiply
from butfor._core.graph.gradient import backward, is_differentiable
from butfor._core.graph.graph import Builder, Graph
from butfor._core.graph.layout import Flatten, Pad, Permute, Reshape, Take
from butfor._core.graph.sequences import GRU, LSTM, Embedding, SimpleRNN, Unmasked
from butfor._core.graph.windows import Convolution, GlobalPooling, Pooling


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def input_gradient(graph, rows, seed):
    return backward(graph, graph.trace(rows), seed).nodes[0]


def differences(loss, at, step=1e-6):
    nudges = step * np.eye(at.size).reshape(-1, *at.shape)
    return np.reshape([(loss(at + d) - loss(at - d)) / (2 * step) for d in nudges], at.shape)


def chain(shape, *operations):
    builder = Builder(shape)
    for operation in operations:
        builder.add(operation, len(builder.nodes) - 1, "step")
    return builder.finish(len(operations))


def branching():
    builder = Builder((4,))

    def add(operation, *inputs):
        return builder.add(operation, inputs, "step")

    x = add(Arithmetic("divide", normal(4)), add(Impute(normal(4)), add(Cast(np.dtype(float)), 0)))
    hidden = add(Activation("tanh"), add(Dense(normal(4, 4), normal(4)), x))
    gated = add(Multiply(), add(Add(), x, hidden, add(Select((1,)), x)), hidden, hidden)
    clipped = add(Arithmetic("minimum", np.array(0.3)), add(Select((2, 2, 0, 1, 3)), x))
    cube = add(Reshape((1, 3, 3)), add(Concatenate(), gated, clipped))
    cube = add(
        Dense(normal(3, 2), normal(2)), add(Permute((2, 3, 1)), add(Take(1, (0, 0, 0)), cube))
    )
    return builder.finish(add(Flatten(), cube))


def windows(kind):
    return chain(
        (4,),
        Dense(normal(4, 84), normal(84)),
        Reshape((7, 6, 2)),
        Convolution(normal(2, 3, 2, 3), normal(3), (1, 1), "same", (2, 1)),
        Pooling(kind, (2, 3), (1, 2), "same"),
        Convolution(normal(2, 2, 3, 2), normal(2), (2, 1), "valid", (1, 1)),
        GlobalPooling(kind),
    )


def recurrent(kind, masked=False, **settings):
    builder, columns = Builder((4,)), 3 * len(kind.GATES)
    arrays = {"weights": normal(2, columns), "recurrent": normal(3, columns)}
    gated = {} if kind is SimpleRNN else {"recurrent_activation": Activation("sigmoid")}
    layer = kind(**arrays, bias=normal(columns), activation=Activation("tanh"), **gated, **settings)
    x = builder.add(Dense(normal(4, 8), normal(8)), 0, "step")
    x = builder.add(Reshape((4, 2)), x, "step")
    mask = builder.add(Reshape((4, 1)), builder.add(Activation("relu"), 0, "mask"), "mask")
    mask = builder.add(Unmasked(0.0), mask, "mask")
    return builder.finish(builder.add(layer, [x, mask] if masked else x, "step"))


SEQUENCES = {
    "simple": recurrent(SimpleRNN, sequences=True, backwards=True),
    "lstm": recurrent(LSTM),
    "masked lstm": recurrent(LSTM, masked=True, sequences=True),
    "gru": recurrent(GRU, masked=True, backwards=True),
    "gru with a bias": recurrent(GRU, recurrent_bias=normal(9)[::-1]),
}
TOKENS = chain((4,), Activation("sigmoid"), Arithmetic("multiply", 3), Embedding(normal(3, 2)))


@pytest.mark.parametrize(
    "graph",
    [
        branching(),
        windows("max"),
        windows("average"),
        *SEQUENCES.values(),
        *(chain((4,), Activation(name, 0.25)) for name in FUNCTIONS),
    ],
    ids=["branching", "max", "average", *SEQUENCES, *FUNCTIONS],
)
def test_the_gradient_to_the_inputs(graph):
    rows, seed = 2 * normal(6, 4), normal(6, *graph.output.shape)[::-1]
    expected = differences(lambda at: (seed * graph.evaluate(at)).sum(), rows)
    np.testing.assert_allclose(input_gradient(graph, rows, seed), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("graph", [branching(), windows("average"), TOKENS, *SEQUENCES.values()])
def test_the_gradient_to_the_weights(graph):
    rows = normal(6, 4)
    seed = normal(len(rows), *graph.output.shape)
    layers = [p for p, n in enumerate(graph.nodes) if hasattr(n.operation, "weights")]
    found = backward(graph, graph.trace(rows), seed, layers).weights
    assert set(found) == set(layers)
    for position, field in [(layer, field) for layer in layers for field in found[layer]]:
        node = graph.nodes[position]

        def loss(at, node=node, field=field):
            nudged = replace(node, operation=replace(node.operation, **{field: at}))
            changed = Graph(tuple(nudged if each is node else each for each in graph.nodes))
            return (seed * changed.evaluate(rows)).sum()

        expected = differences(loss, getattr(node.operation, field))
        np.testing.assert_allclose(found[position][field], expected, rtol=1e-5, atol=1e-6)


def test_an_operation_with_no_rule_is_named():
    graph = chain((3, 2), Pad(((0, 1), (0, 0))))
    assert not is_differentiable(graph)
    with pytest.raises(UnsupportedError, match="Pad in 'step'"):
        input_gradient(graph, normal(1, 3, 2), np.ones(2))
