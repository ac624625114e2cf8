"""One rule for each kind of Keras layer, which adds its operations to the graph."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from butfor._core.formats.keras.layer import Port, plain
from butfor._core.formats.keras.site import ACTIVATION_LAYERS, Site
from butfor._core.formats.keras.tensors import TENSOR_RULES
from butfor._core.formats.steps import (
    add_batch_norm,
    add_concatenation,
    add_parametric_relu,
    add_reshape,
)
from butfor._core.graph.columnwise import Arithmetic, Cast
from butfor._core.graph.dense import Add, Dense, Multiply
from butfor._core.graph.graph import Tensor
from butfor._core.graph.layout import Flatten, Permute

_SMALLEST_DEVIATION = 1e-7  # Keras's epsilon, which Normalization never divides by less than

# These act only in training.
_IDLE = (
    "ActivityRegularization", "AlphaDropout", "Dropout", "GaussianDropout", "GaussianNoise",
    "Identity", "InputLayer", "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D",
)  # fmt: skip


def _dense(site: Site, x: int) -> int:
    kernel = site.weight("kernel")
    if kernel.shape[1:] != (site.config["units"],):
        raise ValueError(f"the kernel of {site.source!r} does not have its number of units")
    return site.add(site.activation(), site.add(Dense(kernel, site.bias()), x))


def _activation_layer(site: Site, x: int) -> int:
    x = site.add(site.layer_activation(site.layer.kind, site.config, len(site.shape(x))), x)
    ceiling = site.config.get("max_value")
    return x if ceiling is None else site.add(Arithmetic("minimum", site.numbers(ceiling)), x)


def _along_axes(site: Site, x: int, values: Tensor) -> Tensor:
    """Shape a layer's statistics to broadcast along the axes that it normalizes."""
    shape, axes = site.shape(x), plain(site.config.get("axis"))
    kept = {axis % (len(shape) + 1) for axis in np.ravel([] if axes is None else axes).tolist()}
    sizes = [size if axis in kept else 1 for axis, size in enumerate(shape, 1)]
    return (
        np.full(sizes, values.item(), values.dtype) if values.size == 1 else values.reshape(sizes)
    )


def _batch_normalization(site: Site, x: int) -> int:
    stored = {role: _along_axes(site, x, site.weight(role)) for role in site.layer.roles}
    variance = stored["moving_variance"] + site.numbers(site.config["epsilon"])
    statistics = stored["moving_mean"], variance, stored.get("gamma"), stored.get("beta")
    return add_batch_norm(site.builder, x, site.source, *statistics)


def _normalization(site: Site, x: int) -> int:
    mean, variance = (
        _along_axes(site, x, site.weight(k) if site.layer.roles else site.numbers(site.config[k]))
        for k in ("mean", "variance")
    )
    deviation = np.maximum(np.sqrt(variance), _SMALLEST_DEVIATION)
    if site.config.get("invert"):
        return site.add(Arithmetic("add", mean), site.add(Arithmetic("multiply", deviation), x))
    return site.add(Arithmetic("divide", deviation), site.add(Arithmetic("subtract", mean), x))


def _rescaling(site: Site, x: int) -> int:
    scale, offset = (site.numbers(site.config[key]) for key in ("scale", "offset"))
    if len(site.shape(x)) > 2 and (scale.ndim or offset.ndim):
        raise site.refuse("depends on Keras's global setting for the order of channels")
    return site.add(Arithmetic("add", offset), site.add(Arithmetic("multiply", scale), x))


def _combine(
    kind: Literal["add", "subtract", "multiply", "divide"], site: Site, *inputs: int
) -> int:
    """A merging layer, or an operator between tensors or with a constant."""
    negate = Arithmetic("multiply", site.numbers(-1))
    if constants := [value for value in site.call.arguments if not isinstance(value, Port)]:
        constant = site.numbers(constants[0] if len(constants) == 1 else constants)
        (x,), leads = inputs, not isinstance(site.call.arguments[0], Port)
        if constant.ndim > len(site.shape(x)) or (leads and kind == "divide"):
            raise site.refuse("has a constant in a place that is not supported")
        if leads and kind == "subtract":
            return site.add(Arithmetic("add", constant), site.add(negate, x))
        return site.add(Arithmetic(kind, constant), x)
    if kind == "divide" or len({len(site.shape(x)) for x in inputs}) > 1:
        raise site.refuse("divides tensors, or merges tensors of different ranks")
    if kind == "subtract":
        first, second = inputs
        return site.add(Add(), [first, site.add(negate, second)])
    return site.add(Add() if kind == "add" else Multiply(), inputs)


def _average(site: Site, *inputs: int) -> int:
    return site.add(Arithmetic("divide", site.numbers(len(inputs))), _combine("add", site, *inputs))


def _concatenate(site: Site, *inputs: int) -> int:
    return add_concatenation(site.builder, inputs, site.source, site.config["axis"])


def _flatten(site: Site, x: int) -> int:
    return x if len(site.shape(x)) == 1 else site.add(Flatten(), site.channels_last(x))


def _is_not_zero(site: Site, x: int) -> int:
    """The mask that Keras 3 writes out as an operation of its own."""
    if site.call.arguments[1:] != (0,):
        raise site.refuse("compares with something other than zero")
    return site.add(Cast(np.dtype(bool)), x)


def _time_distributed(site: Site, x: int) -> int:
    (inner,) = site.layer.layers
    if inner.kind not in ("Dense", "Activation", *_IDLE) or site.mask is not None:
        raise site.refuse(f"repeats a {inner.kind} in a way that is not supported")
    return RULES[inner.kind](replace(site, layer=inner), x)


_OPERATORS: dict[str, Callable[..., int]] = {
    "Add": partial(_combine, "add"),
    "Subtract": partial(_combine, "subtract"),
    "Multiply": partial(_combine, "multiply"),
    "Divide": partial(_combine, "divide"),
    "TrueDivide": partial(_combine, "divide"),
    "NotEqual": _is_not_zero,
}
ARITHMETIC = {f"ops.{name}": rule for name, rule in _OPERATORS.items()}

RULES: dict[str, Callable[..., int]] = {
    **dict.fromkeys(_IDLE, lambda _, x: x),
    **dict.fromkeys(ACTIVATION_LAYERS, _activation_layer),
    **ARITHMETIC,
    **{name: _OPERATORS[name] for name in ("Add", "Subtract", "Multiply")},
    **TENSOR_RULES,
    "Dense": _dense,
    "PReLU": lambda site, x: add_parametric_relu(
        site.builder, x, site.source, site.weight("alpha")
    ),
    "BatchNormalization": _batch_normalization,
    "Normalization": _normalization,
    "Rescaling": _rescaling,
    "Average": _average,
    **dict.fromkeys(("Concatenate", "ops.Concatenate"), _concatenate),
    "ops.Softmax": lambda site, x: site.add(
        site.layer_activation("Softmax", site.config, len(site.shape(x))), x
    ),
    "Flatten": _flatten,
    "Reshape": lambda site, x: add_reshape(
        site.builder, x, site.source, site.sizes("target_shape")
    ),
    "Permute": lambda site, x: site.add(Permute(site.sizes("dims")), x),
    "TimeDistributed": _time_distributed,
}

# The layers that hand an embedding's mask on, as they get it.
KEEP_MASK = frozenset({*_IDLE, *ACTIVATION_LAYERS, "Dense", "PReLU", "BatchNormalization"})
