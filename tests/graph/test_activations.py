"""What each activation's record claims is true, and real libraries keep to the assumed error."""

import numpy as np
import pytest

from butfor._core.graph.activations import FUNCTIONS, Activation
from butfor._core.graph.rounding import library_error

X = np.linspace(-12, 12, 4801)
SINGLES = np.random.default_rng(0).normal(size=(4, 50_000)) * [[1e-3], [1], [5], [20]]
SINGLES = SINGLES.clip(-80, 80).astype(np.float32).reshape(-1, 4)
# Each function's name in ONNX, in JAX and in PyTorch.
NAMES = {
    "tanh": ("Tanh", "tanh", "tanh"),
    "sigmoid": ("Sigmoid", "sigmoid", "sigmoid"),
    "softmax": ("Softmax", "softmax", "softmax"),
    "elu": ("Elu", "elu", "elu"),
    "selu": ("Selu", "selu", "selu"),
    "softplus": ("Softplus", "softplus", "softplus"),
    "softsign": ("Softsign", "soft_sign", "softsign"),
    "hard_sigmoid": (None, "hard_sigmoid", "hardsigmoid"),
    "exponential": ("Exp", None, None),
}


@pytest.mark.parametrize("parameter", [-1.5, 0.0, 0.2, 3.0])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_record_is_true_of_its_function(name, parameter):
    activation = Activation(name, parameter)
    y = activation.apply(X)
    slopes = np.diff(y) / np.diff(X)
    assert (activation.record.derivative is None) != (activation.record.pullback is None)
    assert np.abs(slopes).max() <= activation.steepest + 1e-9
    assert not activation.rises or slopes.min() >= 0
    if activation.leak is not None:
        np.testing.assert_array_equal(y, np.where(X > 0, X, activation.leak * X))
    if activation.as_tanh:
        inner, outer, shift = activation.as_tanh
        np.testing.assert_allclose(y, outer * np.tanh(inner * X) + shift, atol=1e-15)


def in_numpy(name):
    return Activation(name).apply(SINGLES)


def in_onnxruntime(name):
    runtime, helper = pytest.importorskip("onnxruntime"), pytest.importorskip("onnx.helper")
    x, y = ([helper.make_tensor_value_info(own, 1, SINGLES.shape)] for own in "xy")
    graph = helper.make_graph([helper.make_node(NAMES[name][0], ["x"], ["y"])], "one", x, y)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return runtime.InferenceSession(model.SerializeToString()).run(None, {"x": SINGLES})[0]


def in_jax(name):
    return np.asarray(getattr(pytest.importorskip("jax.nn"), NAMES[name][1])(SINGLES))


def in_torch(name):
    torch, options = pytest.importorskip("torch"), {"dim": -1} if name == "softmax" else {}
    return getattr(torch.nn.functional, NAMES[name][2])(torch.tensor(SINGLES), **options).numpy()


@pytest.mark.parametrize(
    ("library", "place"), [(in_numpy, None), (in_onnxruntime, 0), (in_jax, 1), (in_torch, 2)]
)
def test_a_library_keeps_to_the_assumed_error(library, place):
    for name in (name for name, own in NAMES.items() if place is None or own[place]):
        exact = Activation(name).apply(SINGLES.astype(np.float64))
        error = np.abs(library(name) - exact) / np.maximum(np.abs(exact), 1)
        assert error.max() <= library_error(SINGLES.dtype), name
