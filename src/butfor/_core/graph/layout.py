"""Operations that move numbers without changing them."""

import math
from dataclasses import dataclass

import numpy as np

from butfor._core.graph.graph import Operation, Shape, Tensor


@dataclass(frozen=True, eq=False)
class Flatten(Operation):
    """Make each row one vector, with the last axis varying fastest."""

    def apply(self, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        return x.reshape(len(x), math.prod(x.shape[1:]))


@dataclass(frozen=True, eq=False)
class Reshape(Operation):
    shape: Shape  # for one row; one size may be -1

    def apply(self, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        return x.reshape(len(x), *np.broadcast_to(0, x.shape[1:]).reshape(self.shape).shape)


@dataclass(frozen=True, eq=False)
class Permute(Operation):
    """Reorder the axes. The rows are axis 0, and stay first."""

    axes: tuple[int, ...]  # for each axis after the rows, where it comes from

    def apply(self, *inputs: Tensor) -> Tensor:
        return inputs[0].transpose(0, *self.axes)


@dataclass(frozen=True, eq=False)
class Take(Operation):
    """Take positions along one axis: a slice, a repetition, or a sequence in reverse."""

    axis: int  # the rows are axis 0
    positions: tuple[int, ...]

    def apply(self, *inputs: Tensor) -> Tensor:
        return inputs[0].take(self.positions, axis=self.axis)


@dataclass(frozen=True, eq=False)
class Pad(Operation):
    """Put zeros around each row."""

    widths: tuple[tuple[int, int], ...]  # before and after, for each axis after the rows

    def apply(self, *inputs: Tensor) -> Tensor:
        return np.pad(inputs[0], ((0, 0), *self.widths))
