"""One call of one Keras layer, with what every rule needs to read it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.formats.keras.layer import MODELS, Call, Json, Layer, plain
from butfor._core.graph.activations import STANDARD, Activation
from butfor._core.graph.columnwise import Cast
from butfor._core.graph.graph import Builder, Operation, Shape, Tensor
from butfor._core.graph.layout import Permute

ACTIVATION_LAYERS = ("Activation", "ReLU", "LeakyReLU", "ELU", "Softmax")


def named_activations(version: int) -> dict[str, Activation]:
    """Return what each name means in a version of Keras."""
    named = {name: Activation(name) for name in (*STANDARD, "silu", "gelu", "log_softmax")}
    named |= {"swish": Activation("silu"), "leaky_relu": Activation("leaky_relu", 0.2)}
    return named | ({"hard_sigmoid": Activation("ramp", 0.2)} if version == 2 else {})


def precision(layer: Layer, given: np.dtype[Any]) -> np.dtype[Any]:
    """Return the type that a layer computes in. An operator takes that of what it is given."""
    policy = layer.config.get("dtype")
    name = policy.get("config", {}).get("name", "quantized") if isinstance(policy, dict) else policy
    if name is None or layer.kind in ("InputLayer", *MODELS) or layer.kind.startswith("ops."):
        return given if given.kind == "f" else np.dtype(np.float32)
    if name not in ("float32", "float64"):
        raise UnsupportedError(f"layer {layer.name!r} computes in {name}")
    return np.dtype(str(name))


@dataclass(frozen=True, eq=False)
class Site:
    """One call of one layer, and the graph that it is added to."""

    builder: Builder
    layer: Layer
    source: str
    version: int
    dtype: np.dtype[Any]
    call: Call
    mask: int | None  # the node that is zero at the steps to skip

    @property
    def config(self) -> Json:
        return self.layer.config

    def refuse(self, fault: str) -> UnsupportedError:
        return UnsupportedError(f"layer {self.source!r} {fault}")

    def add(self, operation: Operation, inputs: int | Sequence[int]) -> int:
        return self.builder.add(operation, inputs, self.source)

    def shape(self, x: int) -> Shape:
        return self.builder.nodes[x].shape

    def cast(self, inputs: list[int]) -> list[int]:
        nodes = self.builder.nodes
        return [
            x if nodes[x].dtype == self.dtype else self.builder.add(Cast(self.dtype), x, "input")
            for x in inputs
        ]

    def weight(self, role: str) -> Tensor:
        return self.layer.weights[role].astype(self.dtype)

    def bias(self) -> Tensor:
        if "bias" in self.layer.weights:
            return self.weight("bias")
        return np.zeros(self.layer.weights["kernel"].shape[-1], self.dtype)

    def numbers(self, value: Any) -> Tensor:
        return np.asarray(plain(value), self.dtype)

    def sizes(self, key: str) -> Shape:
        return tuple(int(size) for size in np.ravel(plain(self.config[key])))

    def channels_last(self, x: int) -> int:
        """Move the channels to where the graph has them, if the layer takes them first."""
        return self._permute(x, (*range(2, len(self.shape(x)) + 1), 1))

    def channels_back(self, x: int) -> int:
        rank = len(self.shape(x))
        return self._permute(x, (rank, *range(1, rank)))

    def _permute(self, x: int, axes: Shape) -> int:
        first = self.config.get("data_format") == "channels_first"
        return self.add(Permute(axes), x) if first else x

    def activation(self, key: str = "activation") -> Activation:
        given = self.config.get(key) or "linear"
        if isinstance(given, dict):  # a layer, or a function of the user's
            own = str(given.get("module") or "keras").startswith("keras")
            kind, config = given.get("class_name"), given.get("config")
            if (
                own
                and kind in ("ReLU", "LeakyReLU", "ELU")
                and config
                and config.get("max_value") is None
            ):
                return self.layer_activation(kind, config, rank=1)
            raise self.refuse(
                f"has an activation of its own, {config if kind == 'function' else kind!r}"
            )
        if given not in (named := named_activations(self.version)):
            raise self.refuse(f"has the activation {given!r}, which is not supported")
        return named[given]

    def layer_activation(self, kind: str, config: Json, rank: int) -> Activation:
        """Read one of ACTIVATION_LAYERS, any ceiling aside."""
        if kind == "Activation":
            return self.activation()
        if kind == "Softmax":
            if plain(config["axis"]) not in (-1, rank, [-1], [rank]) or self.mask is not None:
                raise self.refuse("is a softmax with a mask, or not along the last axis")
            return Activation("softmax")
        if config.get("threshold"):
            raise self.refuse("is a ReLU with a threshold")
        parameter = float(plain(config.get("negative_slope", config.get("alpha", 0))))
        if kind == "ELU":
            return Activation("elu") if parameter == 1 else Activation("scaled_elu", parameter)
        return Activation("leaky_relu", parameter) if parameter else Activation("relu")
