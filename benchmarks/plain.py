"""Fault localization the plain way: build each mutant in Keras, and call `predict`.

It shares no code with butfor, so it is both the baseline for speed and the oracle for scores.
It takes Sequential models only.
"""

import copy
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

os.environ.setdefault("KERAS_BACKEND", "jax")

import keras

ACTIVATIONS = "relu selu elu exponential hard_sigmoid linear sigmoid softmax softsign softplus tanh"
ARITHMETIC = (lambda v: v + 1, lambda v: v - 1, lambda v: v * 2, lambda v: v / 2)
GATES = {"LSTM": ("input", "forget", "cell", "output"), "GRU": ("update", "reset", "candidate")}


@dataclass
class Spec:
    """A layer, as enough to build it."""

    kind: str
    config: dict[str, Any]
    weights: list[np.ndarray]

    def but(self, weights: list[np.ndarray] | None = None, **settings: object) -> "Spec":
        return Spec(self.kind, self.config | settings, weights or self.weights)


def replacements(layer: Spec) -> Iterator[tuple[str | None, list[Spec]]]:
    """Yield the part that each mutant changes, and the layers that then stand in for this one."""
    for part, columns in _parts(layer):
        for index in range(len(layer.weights)):
            for arithmetic in ARITHMETIC:
                weights = copy.deepcopy(layer.weights)
                # A GRU may have a second bias, for its recurrent product, which is left alone.
                own = (
                    weights[index][0]
                    if layer.kind == "GRU" and index == 2 and weights[2].ndim == 2
                    else weights[index]
                )
                own[..., columns] = arithmetic(own[..., columns])
                yield part, [layer.but(weights)]
    for setting in {"activation", "recurrent_activation"} & set(layer.config):
        for name in set(ACTIVATIONS.split()) - {layer.config[setting]}:
            yield None, [layer.but(**{setting: name})]
    if layer.kind == "Dense":
        yield None, []
        yield None, [layer, layer.but(name="duplicate")]
    if "strides" in layer.config:
        yield from ((None, [other]) for other in _other_windows(layer))


def _parts(layer: Spec) -> list[tuple[str | None, slice]]:
    units = layer.config.get("units", 0)
    if layer.kind in GATES:
        gates = enumerate(GATES[layer.kind])
        return [(f"{gate} gate", slice(i * units, (i + 1) * units)) for i, gate in gates]
    if layer.kind in ("Dense", "SimpleRNN"):
        return [(f"neuron {i}", slice(i, i + 1)) for i in range(units)]
    return [(None, slice(None))] if layer.kind.startswith("Conv") else []


def _other_windows(layer: Spec) -> Iterator[Spec]:
    yield layer.but(padding="same" if layer.config["padding"] == "valid" else "valid")
    for by in (1, -1):
        for setting in {"strides", "pool_size"} & set(layer.config):
            yield layer.but(**{setting: tuple(size + by for size in layer.config[setting])})
        if layer.kind.startswith("Conv"):
            kernel, bias = layer.weights
            size, filters = tuple(n + by for n in kernel.shape[:-2]), len(bias) + by
            yield layer.but([_fitted(kernel, size + kernel.shape[-2:]), bias], kernel_size=size)
            weights = [_fitted(kernel, (*kernel.shape[:-1], filters)), _fitted(bias, (filters,))]
            yield layer.but(weights, filters=filters)


def _fitted(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.pad(array, (0, 1))[tuple(slice(size) for size in shape)]


def _build(layers: list[Spec], shape: tuple[int, ...]) -> Any:
    built = [getattr(keras.layers, layer.kind).from_config(layer.config) for layer in layers]
    model = keras.Sequential([keras.Input(shape), *built])
    model.set_weights([array for layer in layers for array in layer.weights])
    return model


def _predict(model: Any, inputs: np.ndarray) -> np.ndarray:
    return model.predict(inputs, batch_size=len(inputs), verbose=0)  # one batch is its fastest


def _outcomes(scores: np.ndarray, delta: float | None) -> np.ndarray:
    scores = np.asarray(scores, np.float64)
    if delta is not None:
        return scores
    if scores.shape[1] == 1:
        return np.rint(scores)
    return np.where(np.isnan(scores).any(axis=1), np.nan, scores.argmax(axis=1))[:, None]


def _agree(a: np.ndarray, b: np.ndarray, delta: float | None) -> np.ndarray:
    return np.isclose(a, b, rtol=0, atol=delta or 0, equal_nan=True).all(axis=1)


def scores(
    model: Any,
    inputs: np.ndarray,
    targets: np.ndarray,
    delta: float | None = None,
    predict: Callable[[Any, np.ndarray], np.ndarray] = _predict,
) -> dict[tuple[str, str | None], dict[str, float]]:
    """Score each layer, and each part of one, by every formula. `delta` makes it a regression."""
    layers = [
        Spec(type(each).__name__, each.get_config(), each.get_weights()) for each in model.layers
    ]
    expected = _outcomes(targets.reshape(len(targets), -1), delta)
    before = _outcomes(predict(model, inputs), delta)
    passing = _agree(before, expected, delta)
    lines: dict[tuple[str, str | None], list[np.ndarray]] = {}
    for index, layer in enumerate(layers):
        for part, others in replacements(layer):
            impacts = np.zeros((2, len(inputs)), bool)
            try:
                mutant = _build(
                    [*layers[:index], *others, *layers[index + 1 :]], model.input_shape[1:]
                )
                fits = mutant.output_shape == model.output_shape
            except (ValueError, TypeError):  # Keras wraps a refusal of its settings in the second
                fits = False
            if fits:
                after = _outcomes(predict(mutant, inputs), delta)
                impacts[:] = (
                    _agree(after, expected, delta) != passing,
                    ~_agree(after, before, delta),
                )
            for place in {(layer.config["name"], None), (layer.config["name"], part)}:
                lines.setdefault(place, []).append(impacts)
    return {place: _formulas(np.array(own), passing) for place, own in lines.items()}


def _over(above: float, below: float) -> float:
    return above / below if below else 0.0


def _formulas(matrix: np.ndarray, passing: np.ndarray) -> dict[str, float]:
    """Apply each formula to a matrix of shape (mutants, type of impact, tests)."""
    all_f, all_p = (~passing).sum(), passing.sum()
    found = {"mutants": float(len(matrix))}
    for impact in (1, 2):
        counts = [(line[~passing].sum(), line[passing].sum()) for line in matrix[:, impact - 1]]
        sbi = [_over(f, f + p) for f, p in counts]
        ochiai = [_over(f, math.sqrt((f + p) * all_f)) for f, p in counts]
        for name, values in (("sbi", sbi), ("ochiai", ochiai)):
            found[f"{name}-{impact}-max"] = max(values)
            found[f"{name}-{impact}-mean"] = np.mean(values)
    swapped = matrix[:, 0]
    to_passing, to_failing = (swapped.any(axis=0)[side].sum() for side in (~passing, passing))
    shares = [
        (_over(line[~passing].sum(), all_f), _over(line[passing].sum(), all_p)) for line in swapped
    ]
    alpha = _over(to_passing, all_f) * _over(all_p, to_failing)
    found["muse"] = np.mean([f - alpha * p for f, p in shares])
    alpha = _over(to_passing, all_f) * _over(to_failing, all_p)
    found["muse-released"] = np.mean([abs(f - alpha * p) for f, p in shares])
    return found
