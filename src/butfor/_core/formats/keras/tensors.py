"""The rules for Keras's layers of images and sequences."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from butfor._core.formats.keras.layer import RECURRENT, plain
from butfor._core.formats.keras.site import Site
from butfor._core.formats.steps import add_reshape, check_size
from butfor._core.graph.columnwise import Arithmetic, Concatenate
from butfor._core.graph.dense import Add, Multiply
from butfor._core.graph.layout import Pad, Reshape, Take
from butfor._core.graph.sequences import GRU, LSTM, Embedding, Recurrent, SimpleRNN, Unmasked
from butfor._core.graph.windows import Convolution, GlobalPooling, Padding, Pooling

DIRECTIONS = ("forward", "backward")  # what follows a Bidirectional layer's name in its sources


def _padding(site: Site) -> Padding:
    padding: Padding = site.config["padding"]
    if padding not in ("valid", "same", "causal"):
        raise site.refuse(f"has the padding {padding!r}")
    return padding


def _convolution(site: Site, x: int) -> int:
    if site.config.get("groups", 1) != 1:
        raise site.refuse("is a convolution in groups")
    geometry = site.sizes("strides"), _padding(site), site.sizes("dilation_rate")
    x = site.add(Convolution(site.weight("kernel"), site.bias(), *geometry), site.channels_last(x))
    if site.activation().function.endswith("softmax"):  # along the layer's own last axis
        return site.add(site.activation(), site.channels_back(x))
    return site.channels_back(site.add(site.activation(), x))


def _pooling(kind: Literal["max", "average"], site: Site, x: int) -> int:
    size = site.sizes("pool_size")
    strides = site.sizes("strides") if site.config.get("strides") else size
    pooling = Pooling(kind, size, strides, _padding(site))
    return site.channels_back(site.add(pooling, site.channels_last(x)))


def _global_pooling(kind: Literal["max", "average"], site: Site, x: int) -> int:
    if kind == "average" and site.mask is not None:
        raise site.refuse("averages under a mask")
    pooled = site.add(GlobalPooling(kind), site.channels_last(x))
    if not site.config.get("keepdims"):
        return pooled
    kept = (*[1] * (len(site.shape(x)) - 1), -1)
    return site.channels_back(add_reshape(site.builder, pooled, site.source, kept))


def _zero_padding(site: Site, x: int) -> int:
    x = site.channels_last(x)
    pairs = np.reshape(plain(site.config["padding"]), (-1, 2)).tolist()
    widths = (*((before, after) for before, after in pairs), (0, 0))
    check_size(tuple(n + sum(pair) for n, pair in zip(site.shape(x), widths, strict=True)))
    return site.channels_back(site.add(Pad(widths), x))


def _repeat_vector(site: Site, x: int) -> int:
    count, _ = check_size((site.config["n"], *site.shape(x)))
    return site.add(Take(1, (0,) * count), add_reshape(site.builder, x, site.source, (1, -1)))


def _masking(site: Site, x: int) -> int:
    """Zero the steps that hold only the mask's value. The first node added is the mask."""
    mask = site.add(Unmasked(float(site.numbers(site.config["mask_value"]))), x)
    return site.add(Multiply(), [x, site.add(Reshape((*site.shape(mask), 1)), mask)])


def _recurrent(site: Site, x: int) -> int:
    config = site.config
    for key in ("stateful", "return_state", "time_major"):
        if config.get(key):
            raise site.refuse(f"has `{key}` set")
    if site.mask is not None and config["return_sequences"] and config.get("zero_output_for_mask"):
        raise site.refuse("gives zeros at the steps that a mask skips")
    shared: dict[str, Any] = {
        "weights": site.weight("kernel"),
        "recurrent": site.weight("recurrent_kernel"),
        "bias": site.bias(),
        "activation": site.activation(),
        "sequences": bool(config["return_sequences"]),
        "backwards": bool(config.get("go_backwards")),
    }
    operation: Recurrent
    if site.layer.kind == "SimpleRNN":
        operation = SimpleRNN(**shared)
    elif site.layer.kind == "LSTM":
        operation = LSTM(**shared, recurrent_activation=site.activation("recurrent_activation"))
    else:
        if config.get("reset_after"):
            both = np.broadcast_to(shared["bias"], (2, shared["weights"].shape[1]))
            shared["bias"], shared["recurrent_bias"] = both.copy()
        operation = GRU(**shared, recurrent_activation=site.activation("recurrent_activation"))
    return site.add(operation, [x] if site.mask is None else [x, site.mask])


def _bidirectional(site: Site, x: int) -> int:
    mode, layers = site.config["merge_mode"], site.layer.layers
    if mode not in ("concat", "sum", "mul", "ave") or any(i.kind not in RECURRENT for i in layers):
        raise site.refuse("wraps or merges in a way that is not supported")
    if site.mask is not None and layers[0].config["return_sequences"]:
        raise site.refuse("gives zeros at the steps that a mask skips")
    forward, backward = (
        _recurrent(replace(site, layer=layer, source=f"{site.source}/{direction}"), x)
        for layer, direction in zip(layers, DIRECTIONS, strict=True)
    )
    if layers[0].config["return_sequences"]:
        backward = site.add(Take(1, tuple(reversed(range(site.shape(x)[0])))), backward)
    merge = {"concat": Concatenate(), "mul": Multiply()}.get(mode, Add())
    merged = site.add(merge, [forward, backward])
    return site.add(Arithmetic("divide", site.numbers(2)), merged) if mode == "ave" else merged


TENSOR_RULES: dict[str, Callable[..., int]] = {
    **dict.fromkeys(RECURRENT, _recurrent),
    "Bidirectional": _bidirectional,
    "Embedding": lambda site, x: site.add(Embedding(site.weight("embeddings")), x),
    "Masking": _masking,
    "RepeatVector": _repeat_vector,
    **{
        f"{name}{rank}D": rule
        for rank in (1, 2, 3)
        for name, rule in (
            ("Conv", _convolution),
            ("MaxPooling", partial(_pooling, "max")),
            ("AveragePooling", partial(_pooling, "average")),
            ("GlobalMaxPooling", partial(_global_pooling, "max")),
            ("GlobalAveragePooling", partial(_global_pooling, "average")),
            ("ZeroPadding", _zero_padding),
        )
    },
}
