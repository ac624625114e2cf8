"""Steps that the readers of Keras, ONNX and PyTorch all build from several operations."""

import math
from collections.abc import Sequence

import numpy as np

from butfor._core.errors import InputError
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Arithmetic, Concatenate
from butfor._core.graph.dense import Add
from butfor._core.graph.graph import Builder, Shape, Tensor
from butfor._core.graph.layout import Flatten, Permute, Reshape

MAX_ROW_NUMBERS = 2**24


def check_size(shape: Shape) -> Shape:
    """Refuse a shape that a file states, before anything of that size is made."""
    if not all(isinstance(size, int) and size > 0 for size in shape):
        raise InputError(
            f"takes or makes the shape {shape} for a row, but each size must be fixed."
        )
    if math.prod(shape) > MAX_ROW_NUMBERS:
        raise InputError(f"needs more than the limit of {MAX_ROW_NUMBERS:,} numbers for a row.")
    return shape


def add_batch_norm(
    builder: Builder,
    x: int,
    source: str,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None,
    offset: Tensor | None,
) -> int:
    """Normalize as all three libraries do, by one product and one sum. `variance` has epsilon."""
    if not (variance > 0).all():
        raise InputError(f"{source!r} has a variance that is not positive.")
    factor = 1 / np.sqrt(variance) * (1 if scale is None else scale)
    shift = (0 if offset is None else offset) - mean * factor
    scaled = builder.add(Arithmetic("multiply", factor), x, source)
    return builder.add(Arithmetic("add", shift), scaled, source)


def add_parametric_relu(builder: Builder, x: int, source: str, slopes: Tensor) -> int:
    """A leaky ReLU with a slope for each unit, as relu(x) - slopes * relu(-x)."""
    negated = builder.add(Arithmetic("multiply", np.asarray(-1, slopes.dtype)), x, source)
    above, below = (builder.add(Activation("relu"), side, source) for side in (x, negated))
    sloped = builder.add(Arithmetic("multiply", -slopes), below, source)
    return builder.add(Add(), [above, sloped], source)


def add_concatenation(builder: Builder, inputs: Sequence[int], source: str, axis: int) -> int:
    """Join along any axis of a row. The rows are axis 0."""
    rank = len(builder.nodes[inputs[0]].shape)
    if not (axis := axis % (rank + 1)):
        raise InputError(f"{source!r} joins rows, so a row's score would depend on the others.")
    if axis == rank:
        return builder.add(Concatenate(), inputs, source)
    swap = Permute(tuple({axis: rank, rank: axis}.get(own, own) for own in range(1, rank + 1)))
    joined = builder.add(Concatenate(), [builder.add(swap, x, source) for x in inputs], source)
    return builder.add(swap, joined, source)


def add_reshape(builder: Builder, x: int, source: str, shape: Shape) -> int:
    """Reshape each row. A flat row gets no node, so that a dense network can be certified."""
    given = builder.nodes[x].shape
    if shape in ((-1,), (math.prod(given),)):
        return x if len(given) == 1 else builder.add(Flatten(), x, source)
    return builder.add(Reshape(shape), x, source)
