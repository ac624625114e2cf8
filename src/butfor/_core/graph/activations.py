"""Activation functions."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from butfor._core.graph.graph import Operation, Tensor

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772

# The activations that take no parameter, under their names in every version of Keras.
STANDARD = (
    "relu", "selu", "elu", "exponential", "hard_sigmoid", "linear", "sigmoid", "softmax",
    "softsign", "softplus", "tanh",
)  # fmt: skip


def _sigmoid(x: Tensor, _: float) -> Tensor:
    result: Tensor = np.exp(-x)
    result += 1
    return np.reciprocal(result, out=result)


def _softmax(x: Tensor, _: float) -> Tensor:
    powers: Tensor = np.exp(x - x.max(axis=-1, keepdims=True))
    powers /= powers.sum(axis=-1, keepdims=True)
    return powers


def _log_softmax(x: Tensor, _: float) -> Tensor:
    shifted: Tensor = x - x.max(axis=-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return shifted


def _elu(x: Tensor, alpha: float) -> Tensor:
    result: Tensor = np.expm1(np.minimum(x, 0))
    result *= alpha
    result += np.maximum(x, 0)
    return result


def _softplus(x: Tensor, _: float) -> Tensor:
    result: Tensor = np.log1p(np.exp(-np.abs(x)))  # many times as fast as np.logaddexp
    result += np.maximum(x, 0)
    return result


def _ramp(x: Tensor, slope: float) -> Tensor:
    result: Tensor = x * slope
    result += 0.5
    return result.clip(0, 1, out=result)


def _gelu(x: Tensor, _: float) -> Tensor:
    from scipy.special import ndtr

    result: Tensor = x * ndtr(x)
    return result


def _gelu_tanh(x: Tensor, _: float) -> Tensor:
    result: Tensor = 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return result


FUNCTIONS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "linear": lambda x, _: x,
    "relu": lambda x, _: x.clip(0, np.inf),  # twice as fast as np.maximum with a scalar
    "leaky_relu": lambda x, slope: np.where(x > 0, x, x * slope),
    "tanh": lambda x, _: np.tanh(x),
    "sigmoid": _sigmoid,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "elu": lambda x, _: _elu(x, 1.0),
    "scaled_elu": _elu,
    "selu": lambda x, _: SELU_SCALE * _elu(x, SELU_ALPHA),
    "exponential": lambda x, _: np.exp(x),
    "hard_sigmoid": lambda x, _: _ramp(x, 1 / 6),  # of Keras 3 and PyTorch
    "ramp": _ramp,  # a hard sigmoid of any slope; that of Keras 2 has 0.2
    "softsign": lambda x, _: x / (1 + np.abs(x)),
    "softplus": _softplus,
    "silu": lambda x, _: x * _sigmoid(x, 0),
    "gelu": _gelu,
    "gelu_tanh": _gelu_tanh,
}


@dataclass(frozen=True, eq=False)
class Activation(Operation):
    """One of FUNCTIONS, on each number; softmax and log_softmax work along the last axis."""

    function: str
    parameter: float = 0.0  # for those that have one, such as leaky ReLU's slope

    def apply(self, *inputs: Tensor) -> Tensor:
        return FUNCTIONS[self.function](inputs[0], self.parameter)
