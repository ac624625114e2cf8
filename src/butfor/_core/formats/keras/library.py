"""Running a model on Keras itself."""

import copy
import io
import json
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.formats.bare import Runner
from butfor._core.formats.keras.files import Saved, hdf5_slots, zip_file
from butfor._core.formats.keras.layer import MODELS
from butfor._core.formats.keras.modern import modernize
from butfor._core.formats.keras.rules import RULES
from butfor._core.graph.graph import Shape, Tensor
from butfor._core.runtime.extras import optional

# Keras compiles once for each size of batch, so batches are padded to one of these.
_BATCHES = (64, 4_096)

# Keras builds any object that a configuration names, and some of its own read files or URLs. So a
# file reaches it only if it names nothing but these, which do arithmetic alone.
_HARMLESS = frozenset({
    *(kind.removeprefix("ops.") for kind in RULES), *MODELS,
    "AdditiveAttention", "Attention", "CategoryEncoding", "Conv1DTranspose",
    "Conv2DTranspose", "Cropping1D", "Cropping2D", "DepthwiseConv1D", "DepthwiseConv2D",
    "Discretization", "Dot", "EinsumDense", "GroupNormalization", "LayerNormalization",
    "Maximum", "Minimum", "MultiHeadAttention", "RMSNormalization", "SeparableConv1D",
    "SeparableConv2D", "UnitNormalization", "UpSampling1D", "UpSampling2D", "GetItem",
    "DTypePolicy", "FloatDTypePolicy", "Policy", "__keras_tensor__", "__tuple__", "__numpy__",
    "__tensor__", "__slice__", "__ellipsis__",
})  # fmt: skip
_FOR_TRAINING = ("_initializer", "_regularizer", "_constraint", "compile_config")


def runner(model: Any, shapes: list[Shape]) -> Runner:
    """Wrap a live model. With several inputs, it takes them side by side."""
    package = next(p for c in type(model).__mro__ if "keras" in (p := c.__module__.split(".")[0]))

    def arrange(x: Tensor) -> Any:
        if len(shapes) < 2:
            parts = [x.reshape(len(x), *shapes[0]) if shapes else x]
        else:
            parts = np.split(x, np.cumsum(shapes)[:-1], axis=1)
        if isinstance(given := getattr(model, "input", None), dict):
            return dict(zip(sorted(given), parts, strict=True))
        return parts if len(parts) > 1 else parts[0]

    def run(x: Tensor) -> Tensor:
        outputs = []
        for start in range(0, len(x), _BATCHES[-1]):
            batch = x[start : start + _BATCHES[-1]]
            size = next(size for size in _BATCHES if size >= len(batch))
            with _quiet():
                output = model.predict_on_batch(arrange(batch[np.arange(size) % len(batch)]))
            while isinstance(output, dict | list | tuple):
                (output,) = output.values() if isinstance(output, dict) else output
            outputs.append(np.asarray(output)[: len(batch)])
        return np.concatenate(outputs)

    return Runner(f"Keras {getattr(sys.modules[package], '__version__', 2)}", run)


def load_model(saved: Saved) -> Any:
    """Load a file in Keras, or raise UnsupportedError that says what prevents it."""
    model = copy.deepcopy(saved.model)
    _harmless(model.to_entry())  # before seconds are spent on the import
    if (keras := _import_keras()) is None:
        raise UnsupportedError("Keras, which could run it, cannot be imported")
    if fault := saved.origin.outdates(keras.__version__):
        raise UnsupportedError(fault)
    version = int(keras.__version__.partition(".")[0])
    if version != saved.version and "hard_sigmoid" in json.dumps(model.to_entry()):
        raise UnsupportedError(f"Keras {version} has another hard sigmoid than this file")
    orders = ((hdf5_slots(top, 2), hdf5_slots(top, 3)) for top in model.layers)
    if version != saved.version and not saved.zipped and any(old != new for old, new in orders):
        raise UnsupportedError(f"Keras {version} would take its frozen weights in another order")
    if version > 2:
        modernize(model, saved.version, saved.zipped)
    with tempfile.TemporaryDirectory() as folder, _quiet():
        path = Path(folder, f"model{saved.suffix}")
        path.write_bytes(_with_config(saved, _harmless(model.to_entry())))
        try:
            return keras.models.load_model(path, compile=False)
        except Exception as error:
            cause = str(error).strip().splitlines()[-1][:200] if str(error) else ""
            raise UnsupportedError(f"Keras cannot load it either ({cause})") from error


def _import_keras() -> Any:
    """Import Keras as it is set up or, if that names a backend that is not there, on one that is.

    It starts on TensorFlow, and those who use another often say so only inside their own scripts.
    """
    if (keras := optional("keras")) or os.environ.get("KERAS_BACKEND"):
        return keras
    if (backend := next(filter(find_spec, ("jax", "torch")), None)) is None:
        return None
    for module in [name for name in sys.modules if name.startswith("keras.")]:
        del sys.modules[module]  # what the first try left, which holds the old choice
    os.environ["KERAS_BACKEND"] = backend
    try:
        return optional("keras")
    finally:
        del os.environ["KERAS_BACKEND"]


def save_model(model: Any) -> bytes:
    """Return a live model as a .keras file, or raise UnsupportedError."""
    with tempfile.TemporaryDirectory() as folder, _quiet():
        path = Path(folder, "model.keras")
        try:
            model.save(str(path))
        except Exception as error:
            raise UnsupportedError(f"Keras cannot save it ({type(error).__name__})") from error
        return path.read_bytes()


def _harmless(value: Any) -> Any:
    """Return a configuration without what only training needs, if all that is left is harmless."""
    if isinstance(value, list | tuple):
        return [_harmless(item) for item in value]
    if not isinstance(value, dict):
        return value
    kind, module = value.get("class_name"), str(value.get("module") or "keras")
    activations = [name for key, name in value.items() if key.endswith("activation")]
    if (
        ("class_name" in value and str(kind) not in _HARMLESS)
        or module.partition(".")[0] != "keras"
        or value.get("registered_name") not in (None, kind)
        or any(isinstance(name, str) and not name.isidentifier() for name in activations)
    ):
        raise UnsupportedError("butfor runs no code that a model file holds or names")
    return {key: _harmless(item) for key, item in value.items() if not key.endswith(_FOR_TRAINING)}


def _with_config(saved: Saved, config: Any) -> bytes:
    if saved.zipped:
        return zip_file(config, {"keras_version": saved.release}, saved.hdf5)
    content = io.BytesIO(saved.hdf5)
    with h5py.File(content, "r+") as file:
        file.attrs["model_config"] = json.dumps(config)
    return content.getvalue()


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep Keras's advice about training out of the report."""
    logger = logging.getLogger("absl")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
