"""Embeddings and recurrent layers, on tensors of shape (rows, steps, features)."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from butfor._core.errors import InputError
from butfor._core.graph.activations import Activation
from butfor._core.graph.graph import Operation, Tensor

State = tuple[Tensor, ...]  # each (rows, units); the first is the output


@dataclass(frozen=True, eq=False)
class Truncate(Operation):
    """Keep each number's whole part, as a model does that takes integers.

    This is no Cast, since interpreters take a Cast to move a number by rounding alone.
    """

    def apply(self, *inputs: Tensor) -> Tensor:
        result: Tensor = np.trunc(inputs[0])
        return result


@dataclass(frozen=True, eq=False)
class Embedding(Operation):
    """Replace each number by the row of `weights` that its whole part names."""

    weights: Tensor  # (tokens, features)

    def apply(self, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        if not (known := (x > -1) & (x < len(self.weights))).all():
            raise InputError(
                f"An embedding of the tokens 0 to {len(self.weights) - 1:,} was given "
                f"{x[~known][0]:g}."
            )
        return self.weights.take(x.astype(np.intp), axis=0)


@dataclass(frozen=True, eq=False)
class Unmasked(Operation):
    """Give each step 1 if any of its features differs from `value`, and else 0."""

    value: float

    def apply(self, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        return np.asarray((x != self.value).any(axis=-1), x.dtype)


@dataclass(frozen=True, eq=False, kw_only=True)
class Recurrent(Operation):
    """A layer that reads a sequence from a state of zeros. Its gates' columns lie side by side.

    An optional second input (rows, steps) is zero at the steps to skip, which keep the state.
    """

    weights: Tensor  # (features, gates * units)
    recurrent: Tensor  # (units, gates * units)
    bias: Tensor  # (gates * units,)
    activation: Activation
    sequences: bool = False  # give the output of each step, in the order read, not just the last
    backwards: bool = False

    GATES: ClassVar[tuple[str, ...]]
    STATES: ClassVar[int] = 1

    @property
    def units(self) -> int:
        return len(self.recurrent)

    def gate(self, name: str) -> slice:
        """Return the columns of one of GATES."""
        start = self.GATES.index(name) * self.units
        return slice(start, start + self.units)

    @abstractmethod
    def step(self, driven: Tensor, state: State) -> State:
        """Return the next state. `driven` is the step's input @ weights + bias, and is used up."""

    def apply(self, *inputs: Tensor) -> Tensor:
        x = inputs[0]
        rows, steps, _ = x.shape
        dtype = np.result_type(x, self.weights)
        state: State = (np.zeros((rows, self.units), dtype),) * self.STATES
        outputs = np.empty((rows, steps if self.sequences else 0, self.units), dtype)
        for place, step in enumerate(reversed(range(steps)) if self.backwards else range(steps)):
            driven = x[:, step] @ self.weights
            driven += self.bias
            before, state = state, self.step(driven, state)
            if len(inputs) > 1:
                read = inputs[1][:, step, None] != 0
                state = tuple(np.where(read, *pair) for pair in zip(state, before, strict=True))
            if self.sequences:
                outputs[:, place] = state[0]
        return outputs if self.sequences else state[0]


@dataclass(frozen=True, eq=False, kw_only=True)
class SimpleRNN(Recurrent):
    GATES = ("state",)

    def step(self, driven: Tensor, state: State) -> State:
        driven += state[0] @ self.recurrent
        return (self.activation.apply(driven),)


@dataclass(frozen=True, eq=False, kw_only=True)
class LSTM(Recurrent):
    recurrent_activation: Activation

    GATES = ("input", "forget", "cell", "output")
    STATES = 2

    def step(self, driven: Tensor, state: State) -> State:
        driven += state[0] @ self.recurrent
        entry, forget, candidate, output = (driven[:, self.gate(name)] for name in self.GATES)
        opening = self.recurrent_activation.apply
        cell = opening(forget) * state[1] + opening(entry) * self.activation.apply(candidate)
        return opening(output) * self.activation.apply(cell), cell


@dataclass(frozen=True, eq=False, kw_only=True)
class GRU(Recurrent):
    recurrent_activation: Activation
    # With this bias (3 * units,), the reset gate applies after the recurrent product, not before.
    recurrent_bias: Tensor | None = None

    GATES = ("update", "reset", "candidate")

    def step(self, driven: Tensor, state: State) -> State:
        (last,) = state
        gates, rest = slice(2 * self.units), self.gate("candidate")
        driven[:, gates] += last @ self.recurrent[:, gates]
        if self.recurrent_bias is not None:
            driven[:, gates] += self.recurrent_bias[gates]
        update = self.recurrent_activation.apply(driven[:, self.gate("update")])
        reset = self.recurrent_activation.apply(driven[:, self.gate("reset")])
        if self.recurrent_bias is None:
            recalled = (reset * last) @ self.recurrent[:, rest]
        else:
            recalled = reset * (last @ self.recurrent[:, rest] + self.recurrent_bias[rest])
        return (update * last + (1 - update) * self.activation.apply(driven[:, rest] + recalled),)
