"""Small graphs with random weights, and a network with a planted fault."""

import numpy as np

from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Arithmetic, Cast, Concatenate
from butfor._core.graph.dense import Add, Dense
from butfor._core.graph.graph import Builder


class Stack:
    def __init__(self, shape, seed=0):
        self.builder, self.random = Builder(shape), np.random.default_rng(seed)
        self.input = self.builder.add(Cast(np.dtype("float64")), 0, "input")

    def weights(self, x, units):
        width = self.builder.nodes[x].shape[-1]
        return Dense(self.random.normal(size=(width, units)), self.random.normal(size=units))

    def dense(self, x, units, activation, name, operation=None):
        x = self.builder.add(operation or self.weights(x, units), x, name)
        return self.builder.add(Activation(activation), x, name)


def chain(s):
    x = s.dense(s.dense(s.input, 5, "relu", "a"), 5, "tanh", "b")
    return s.dense(x, 3, "softmax", "out")


def normalized(s):
    x = s.dense(s.input, 5, "linear", "a")
    for kind in ("multiply", "add"):
        x = s.builder.add(Arithmetic(kind, s.random.normal(size=5)), x, "norm")
    return s.dense(s.builder.add(Activation("relu"), x, "bend"), 3, "linear", "out")


def residual(s):
    x = s.dense(s.input, 5, "relu", "a")
    x = s.builder.add(Add(), [x, s.dense(x, 5, "relu", "b")], "sum")
    return s.dense(s.builder.add(Concatenate(), [x, s.input], "wide"), 3, "sigmoid", "out")


def mixing(s):
    x = s.dense(s.dense(s.input, 5, "softmax", "a"), 4, "exponential", "b")
    return s.dense(x, 3, "linear", "out")


def shared(s):
    twice = s.weights(s.input, 4)
    x = s.dense(s.dense(s.input, 4, "tanh", "a", twice), 4, "tanh", "a", twice)
    return s.dense(x, 3, "linear", "out")


def graph_of(layout, shape=(4,)):
    stack = Stack(shape)
    return stack.builder.finish(layout(stack))
