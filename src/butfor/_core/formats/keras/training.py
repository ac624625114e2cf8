"""The loss that a Keras model was compiled with, and the settings that act only in training."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from butfor._core.formats.keras.files import Saved
from butfor._core.formats.keras.layer import MODELS, Layer
from butfor._core.formats.training import LayerSettings, Loss, Training, named_loss


def read_training(saved: Saved) -> Training:
    """The file's weights must have been read."""
    loss = saved.compiled.get("loss") if isinstance(saved.compiled, dict) else None
    return Training(_loss(loss), dict(_layers(saved.model, "", saved.model.trainable)))


def _loss(given: Any) -> Loss | None:
    """Read a name, a function or an object, by itself or in a list or a dict of one."""
    if isinstance(given, str):
        return named_loss(given)
    if isinstance(given, dict) and "class_name" in given:
        config = given.get("config")
        if not isinstance(config, dict):
            return _loss(config)
        return named_loss(str(given["class_name"]), config.get("from_logits") is True)
    held = list(given.values()) if isinstance(given, dict) else given
    return _loss(held[0]) if isinstance(held, list) and len(held) == 1 else None


def _looks_drawn(layer: Layer) -> bool:
    """Training moves a bias off zero at once. No usual initializer draws larger than He's."""
    if "bias" not in layer.weights or layer.weights["bias"].any():
        return False
    kernel = layer.weights["kernel"].astype(np.float64)
    return bool(np.square(kernel).mean() <= max(3 * kernel.shape[-1] / kernel.size, 0.004))


def _layers(model: Layer, prefix: str, trainable: bool) -> Iterator[tuple[str, LayerSettings]]:
    for layer in model.layers:
        trains = trainable and layer.trainable
        if layer.kind in MODELS:
            yield from _layers(layer, f"{prefix}{layer.name}/", trains)
        elif layer.kind != "InputLayer":
            inner = layer.layers[0] if layer.layers else layer
            config = inner.config
            rate = config.get("rate") if "Dropout" in inner.kind else None
            settings = LayerSettings(
                inner.kind,
                units=config.get("units", config.get("filters")),
                dropout=rate if isinstance(rate, int | float) else 0.0,
                frozen=not trains,
                untouched=_looks_drawn(inner),
            )
            yield prefix + layer.name, settings
