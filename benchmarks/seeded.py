"""Small Keras networks, each trained with one fault that a script put in a known layer.

The labels are model-labelled: a model wrote the rules below that say which layer is at fault.
Training takes a few minutes, so the networks are kept in the user's cache folder.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

os.environ.setdefault("KERAS_BACKEND", "jax")

MODELS_OF_A_KIND = 20
LEAST_HARM = 0.05  # a fault counts only if this share of the tests, more than without it, fail
DELTA = 0.3
_STEPS, _BATCH, _LEARNING_RATE = 500, 48, 0.01

Layer = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class Program:
    """What a person would write to train a network."""

    data: str
    layers: tuple[Layer, ...]
    loss: str
    rates: dict[int, float] = field(default_factory=dict)  # a factor for a layer's learning rate

    def changed(self, index: int, **settings: object) -> "Program":
        kind, own = self.layers[index]
        return self.spliced(index, index + 1, (kind, own | settings))

    def spliced(self, start: int, stop: int, layer: Layer) -> "Program":
        return replace(self, layers=(*self.layers[:start], layer, *self.layers[stop:]))

    def having(self, setting: str) -> list[int]:
        return [index for index, (_, own) in enumerate(self.layers) if setting in own]


@dataclass(frozen=True)
class Seeded:
    file: str
    data: str
    kind: str
    fault: str
    layer: str  # the one at fault
    last: str


def _dense(units: int, activation: str = "relu") -> Layer:
    return "Dense", {"units": units, "activation": activation}


def _convolution(filters: int) -> Layer:
    settings = {"filters": filters, "kernel_size": 3, "strides": 1, "padding": "same"}
    return "Conv2D", settings | {"activation": "relu"}


_POOL: Layer = ("MaxPooling2D", {"pool_size": 2, "padding": "same"})
_TEN = _dense(10, "softmax")
PROGRAMS = (
    Program("digits", (_dense(32), _dense(24), _dense(16), _TEN), "categorical_crossentropy"),
    Program(
        "rings", (_dense(16), _dense(16), _dense(8), _dense(1, "sigmoid")), "binary_crossentropy"
    ),
    Program("curve", (_dense(24), _dense(16), _dense(12), _dense(1, "linear")), "mse"),
    Program(
        "images",
        (_convolution(8), _POOL, _convolution(8), ("Flatten", {}), _dense(16), _TEN),
        "categorical_crossentropy",
    ),
    Program(
        "strokes",
        (("LSTM", {"units": 16, "activation": "tanh"}), _dense(16), _TEN),
        "categorical_crossentropy",
    ),
)


@cache
def split(data: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return inputs and targets to train on, then 600 to test on."""
    random = np.random.default_rng(0)
    if data in ("rings", "curve"):
        x = random.uniform(-1, 1, (1800, 4))
        curve = 2 * np.sin(2 * x[:, 0]) + 2 * x[:, 1] * x[:, 2] + x[:, 3]
        y = (curve if data == "curve" else np.linalg.norm(x[:, :3], axis=1) < 1)[:, None]
    else:
        digits = load_digits()
        order = random.permutation(len(digits.target))
        shape = {"digits": (64,), "images": (8, 8, 1), "strokes": (8, 8)}[data]
        x, y = digits.data[order].reshape(-1, *shape) / 16, np.eye(10)[digits.target[order]]
    x, y = x.astype(np.float32), y.astype(np.float32)
    return x[600:], y[600:], x[:600], y[:600]


Fault = tuple[Program, int, str]  # the faulty program, the layer at fault, and the fault in words


def _pick(random: np.random.Generator, options: Any) -> Any:
    return options[random.integers(len(options))]


def _wrong_activation(program: Program, random: np.random.Generator) -> Fault:
    index = _pick(random, program.having("activation"))
    right = program.layers[index][1]["activation"]
    usual = ("relu", "linear", "sigmoid", "softmax", "tanh", "exponential")
    wrong = _pick(random, [name for name in usual if name != right])
    return program.changed(index, activation=wrong), index, f"{wrong} for {right}"


def _wrong_layers(program: Program, random: np.random.Generator) -> Fault:
    index = _pick(random, program.having("activation"))
    kind, settings = program.layers[index]
    if kind == "LSTM":
        return (
            program.spliced(index, index + 1, ("SimpleRNN", settings)),
            index,
            "SimpleRNN for LSTM",
        )
    if kind == "Conv2D":
        extra = ("AveragePooling2D", {"pool_size": 3, "padding": "same"})
        return program.spliced(index, index, extra), index, "an extra pooling"
    # The usual slip: the output layer of another network, pasted in the middle or at the end.
    at_the_end = index == len(program.layers) - 1 and bool(random.integers(2))
    units = settings["units"] if at_the_end else _pick(random, (1, 2))
    activation = _pick(random, ("relu", "softmax" if units > 1 else "sigmoid"))
    index += at_the_end
    return (
        program.spliced(index, index, _dense(units, activation)),
        index,
        f"an extra {units}-unit {activation} layer",
    )


def _wrong_property(program: Program, random: np.random.Generator) -> Fault:
    index = _pick(random, program.having("activation") + program.having("pool_size"))
    kind = program.layers[index][0]
    options: list[dict[str, Any]] = [{"pool_size": 5}]
    if kind != "MaxPooling2D":
        options = [
            {"kernel_initializer": {"class_name": "RandomNormal", "config": {"stddev": 10.0}}},
            {"kernel_initializer": "ones"},
        ]
    if kind == "Conv2D":
        options += [{"filters": 1}, {"strides": 4}]
    elif kind != "MaxPooling2D" and index < len(program.layers) - 1:
        options += [{"units": 1}, {"units": 2}]
    wrong = _pick(random, options)
    return program.changed(index, **wrong), index, json.dumps(wrong)


def _wrong_training(program: Program, random: np.random.Generator) -> Fault:
    """A loss acts on the output, so its fault is the last layer's. A rate is one layer's own."""
    if random.random() < 0.25:
        losses = ("mae", "mse", "binary_crossentropy", "poisson", "hinge", "kl_divergence")
        wrong = _pick(random, [name for name in losses if name != program.loss])
        return replace(program, loss=wrong), len(program.layers) - 1, f"the loss {wrong}"
    index, factor = _pick(random, program.having("activation")), _pick(random, (0, 30, 100))
    return replace(program, rates={index: factor}), index, f"its learning rate times {factor}"


FAULTS: dict[str, Callable[[Program, np.random.Generator], Fault]] = {
    "activation": _wrong_activation,
    "layers": _wrong_layers,
    "property": _wrong_property,
    "training": _wrong_training,
}


def train(program: Program, seed: int) -> Any:
    import keras

    class Optimizer(keras.optimizers.Adam):
        def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
            index = int(variable.path.partition("layer_")[2].partition("/")[0])
            super().update_step(gradient, variable, learning_rate * program.rates.get(index, 1))

    keras.utils.set_random_seed(seed)
    x, y, _, _ = split(program.data)
    layers = [
        getattr(keras.layers, kind)(name=f"layer_{index}", **settings)
        for index, (kind, settings) in enumerate(program.layers)
    ]
    model = keras.Sequential([keras.Input(x.shape[1:]), *layers])
    model.compile(Optimizer(_LEARNING_RATE), program.loss)
    rows = np.random.default_rng(seed).integers(len(x), size=_STEPS * _BATCH)
    model.fit(x[rows], y[rows], batch_size=_BATCH, shuffle=False, verbose=0)
    return keras.Sequential([keras.Input(x.shape[1:]), *layers])  # without the optimizer


def _share_passed(model: Any, data: str) -> float:
    _, _, x, y = split(data)
    scores = model.predict(x, batch_size=len(x), verbose=0)
    if y.shape[1] > 1:
        return float((scores.argmax(axis=1) == y.argmax(axis=1)).mean())
    return float((np.abs(scores - y) <= DELTA if data == "curve" else np.rint(scores) == y).mean())


def _make(folder: Path) -> Iterator[Seeded]:
    os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # compiling outlasts training
    sound = {}
    for program in PROGRAMS:
        model = train(program, 0)
        model.save(folder / f"{program.data}.keras")
        sound[program.data] = _share_passed(model, program.data)
    for number, (kind, seed_fault) in enumerate(FAULTS.items()):
        kept = 0
        for seed in count():
            program = PROGRAMS[seed % len(PROGRAMS)]
            faulty, index, words = seed_fault(program, np.random.default_rng([number, seed]))
            model = train(faulty, seed)
            if _share_passed(model, program.data) <= sound[program.data] - LEAST_HARM:
                model.save(file := folder / f"{kind}-{seed}.keras")
                yield Seeded(
                    str(file), program.data, kind, words, f"layer_{index}", model.layers[-1].name
                )
                if (kept := kept + 1) == MODELS_OF_A_KIND:
                    break


def cache_folder() -> Path:
    """Name the folder after the programs, so that it is not used once they change."""
    stamp = repr((PROGRAMS, _STEPS, _BATCH, _LEARNING_RATE, MODELS_OF_A_KIND, LEAST_HARM))
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return home / "butfor" / f"seeded-{hashlib.sha256(stamp.encode()).hexdigest()[:8]}"


def seeded_models() -> list[Seeded]:
    listing = cache_folder() / "faults.json"
    if not listing.exists():
        listing.parent.mkdir(parents=True, exist_ok=True)
        listing.write_text(json.dumps([asdict(each) for each in _make(listing.parent)], indent=1))
    return [Seeded(**each) for each in json.loads(listing.read_text())]
