"""Every mutator and formula, against mutants that real Keras builds and runs."""

import numpy as np
import pytest

import butfor

keras = pytest.importorskip("keras")

from benchmarks import plain  # noqa: E402

L = keras.layers
MODELS = {
    "dense": ((3,), lambda: [L.Dense(3, "relu"), L.Activation("tanh"), L.Dense(1, "sigmoid")]),
    "conv2d": (
        (5, 5, 1),
        lambda: [L.Conv2D(2, 2, activation="tanh"), L.MaxPooling2D(2), L.GlobalAveragePooling2D()],
    ),
    "conv1d": (
        (7, 2),
        lambda: [L.Conv1D(2, 3, padding="same"), L.AveragePooling1D(2), L.Flatten()],
    ),
    "rnn": ((2, 2), lambda: [L.SimpleRNN(2, unroll=True)]),
    "lstm": ((2, 2), lambda: [L.LSTM(2, unroll=True)]),
    "gru": ((2, 2), lambda: [L.GRU(2, unroll=True)]),
}


@pytest.mark.parametrize(("name", "delta"), [*((name, None) for name in MODELS), ("dense", 0.05)])
def test_scores_equal_those_of_mutants_built_in_keras(name, delta):
    shape, layers = MODELS[name]
    rng = np.random.default_rng(3)
    model = keras.Sequential([keras.Input(shape), *layers()])
    model.set_weights([rng.normal(size=array.shape) * 0.7 for array in model.get_weights()])
    inputs = rng.normal(size=(48, *shape)).astype(np.float32)
    targets = np.asarray(model(inputs + rng.normal(size=inputs.shape).astype(np.float32)))
    if delta is None and targets.shape[1] == 1:
        targets = rng.integers(2, size=48)
    expected = plain.scores(model, inputs, targets, delta, lambda mutant, rows: mutant(rows))

    task = "class" if delta is None else "regression"
    result = butfor.locate(
        model, inputs=inputs, targets=targets, task=task, delta=delta, formula="muse"
    )
    assert result.tests.failing and result.tests.passing
    assert len(result.layers) + len(result.neurons) == len(expected)
    for layer in result.layers:
        del layer.scores["combined"]  # butfor's own, which the plain way lacks
        assert layer.scores | {"mutants": layer.mutants} == pytest.approx(
            expected[layer.name, None]
        )
    for neuron in result.neurons:
        assert neuron.score == pytest.approx(expected[neuron.layer, neuron.name]["muse"])
