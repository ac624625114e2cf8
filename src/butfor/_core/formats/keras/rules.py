"""One rule for each kind of Keras layer, which adds its operations to the graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.formats.keras.layer import Call, Layer
from butfor._core.graph.activations import FUNCTIONS, Activation
from butfor._core.graph.columnwise import Cast
from butfor._core.graph.dense import Dense
from butfor._core.graph.graph import Builder, Operation, Tensor


@dataclass(frozen=True, eq=False)
class Site:
    """One call of one layer, and the graph that it is added to."""

    builder: Builder
    layer: Layer
    source: str
    version: int
    dtype: np.dtype[Any]
    call: Call

    def add(self, operation: Operation, inputs: int | Sequence[int]) -> int:
        return self.builder.add(operation, inputs, self.source)

    def cast(self, inputs: list[int]) -> list[int]:
        nodes = self.builder.nodes
        return [
            x if nodes[x].dtype == self.dtype else self.builder.add(Cast(self.dtype), x, "input")
            for x in inputs
        ]

    def weight(self, role: str) -> Tensor:
        return self.layer.weights[role].astype(self.dtype)


def precision(layer: Layer) -> np.dtype[Any]:
    return np.dtype("float32")


def _dense(site: Site, x: int) -> int:
    kernel = site.weight("kernel")
    bias = site.weight("bias") if "bias" in site.layer.weights else np.zeros_like(kernel[0])
    return _activation(site, site.add(Dense(kernel, bias), x))


def _activation(site: Site, x: int) -> int:
    name = site.layer.config["activation"]
    if name not in ("linear", "relu", "tanh", "sigmoid", "softmax"):
        raise UnsupportedError(f"layer {site.source!r} has the activation {name!r}")
    return site.add(Activation(name), x)


RULES: dict[str, Callable[..., int]] = {
    "InputLayer": lambda _, x: x,
    "Dropout": lambda _, x: x,
    "Dense": _dense,
    "Activation": _activation,
}
