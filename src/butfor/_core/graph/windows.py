"""Convolution and pooling, on tensors of shape (rows, *positions, channels)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from butfor._core.graph.graph import Operation, Shape, Tensor

Widths = tuple[tuple[int, int], ...]  # before and after, for each axis of positions
Padding = Literal["valid", "same", "causal"] | Widths

MAX_PADDED_POSITIONS = 2**24

# A convolution copies its patches for about this many numbers at a time, which stay in cache.
_PATCH_NUMBERS = 2**18


def padding_widths(padding: Padding, positions: Shape, span: Shape, strides: Shape) -> Widths:
    """Return how much is added to each axis. "same" puts an odd one at the end."""
    axes = list(zip(positions, span, strides, strict=True))
    if min(*span, *strides) < 1:
        raise ValueError("a window and its stride must be at least 1")
    widths: Widths
    if padding == "same":
        totals = [max(0, (-(-size // step) - 1) * step + over - size) for size, over, step in axes]
        widths = tuple((total // 2, total - total // 2) for total in totals)
    elif isinstance(padding, str):
        widths = tuple((over - 1 if padding == "causal" else 0, 0) for over in span)
    else:
        widths = padding
    padded = (size + sum(pair) for size, pair in zip(positions, widths, strict=True))
    if math.prod(padded) > MAX_PADDED_POSITIONS:
        raise ValueError("the padding is too large")
    return widths


def _windows(x: Tensor, span: Shape, strides: Shape, padding: Padding, fill: float) -> Tensor:
    """Return a view of shape (rows, *new positions, channels, *span)."""
    widths = padding_widths(padding, x.shape[1:-1], span, strides)
    if any(map(any, widths)):
        x = np.pad(x, ((0, 0), *widths, (0, 0)), constant_values=fill)
    every: Tensor = sliding_window_view(x, span, tuple(range(1, x.ndim - 1)))
    return every[:, *(slice(None, None, step) for step in strides)]


@dataclass(frozen=True, eq=False)
class Convolution(Operation):
    """A cross-correlation in any number of dimensions. Its activation is a node of its own."""

    weights: Tensor  # (*window, channels, filters)
    bias: Tensor  # (filters,)
    strides: Shape
    padding: Padding
    dilation: Shape

    @property
    def span(self) -> Shape:
        """How many positions one window covers on each axis, gaps included."""
        sizes = zip(self.weights.shape[:-2], self.dilation, strict=True)
        return tuple((size - 1) * gap + 1 for size, gap in sizes)

    def patches(self, x: Tensor) -> Tensor:
        """Return a view (rows, *new positions, *window, channels) of what each output reads."""
        windows = _windows(x, self.span, self.strides, self.padding, 0)
        spaced: tuple[Any, ...] = (..., *(slice(None, None, gap) for gap in self.dilation))
        patches: Tensor = np.moveaxis(windows[spaced], x.ndim - 1, -1)
        return patches

    def apply(self, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        if x.shape[-1] != self.weights.shape[-2] or not self.weights.size:
            raise ValueError("the kernel does not fit the channels")
        patches, matrix = self.patches(x), self.weights.reshape(-1, self.weights.shape[-1])
        shape = (*patches.shape[: x.ndim - 1], matrix.shape[1])
        result = np.empty(shape, np.result_type(x, matrix))
        block = max(1, _PATCH_NUMBERS // math.prod(patches.shape[1:]))
        for start in range(0, len(x), block):
            part = result[start : start + block].reshape(-1, matrix.shape[1])
            copied = np.ascontiguousarray(patches[start : start + block])
            np.matmul(copied.reshape(-1, len(matrix)), matrix, out=part)
            part += self.bias
        return result


@dataclass(frozen=True, eq=False)
class Pooling(Operation):
    """The greatest or the mean of each window. Padding takes no part in either."""

    kind: Literal["max", "average"]
    size: Shape
    strides: Shape
    padding: Padding

    def apply(self, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        if self.kind == "max":
            return self._reduce(np.maximum, x, -np.inf)
        total = self._reduce(np.add, x, 0)
        total /= self._reduce(np.add, np.ones((1, *x.shape[1:-1], 1), x.dtype), 0)
        return total

    def _reduce(self, combine: np.ufunc, x: Tensor, fill: float) -> Tensor:
        # One pass for each place in the window is faster than NumPy's reduction of short axes.
        places = self._places(x, fill)
        result = next(places).copy()
        for place in places:
            combine(result, place, out=result)
        return result

    def _places(self, x: Tensor, fill: float) -> Iterator[Tensor]:
        windows = _windows(x, self.size, self.strides, self.padding, fill)
        places: Iterator[tuple[Any, ...]] = product([...], *map(range, self.size))
        return (windows[place] for place in places)


@dataclass(frozen=True, eq=False)
class GlobalPooling(Operation):
    """The greatest or the mean of each channel, over all positions: (rows, channels)."""

    kind: Literal["max", "average"]

    def apply(self, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        positions = tuple(range(1, x.ndim - 1))
        result: Tensor = x.max(axis=positions) if self.kind == "max" else x.mean(axis=positions)
        return result
