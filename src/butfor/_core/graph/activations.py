"""Activation functions: one record for each, from which the interpreters take their rules.

To add one, add its record to FUNCTIONS, and its name to the formats that can hold it. The checker
of certificates has rules of its own, so that it does not share a mistake with the engines.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from butfor._core.graph.graph import Operation, Tensor

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715

# The activations that take no parameter, under their names in every version of Keras.
STANDARD = (
    "relu", "selu", "elu", "exponential", "hard_sigmoid", "linear", "sigmoid", "softmax",
    "softsign", "softplus", "tanh",
)  # fmt: skip


@dataclass(frozen=True)
class ActivationRecord:
    """What is known of one function. `p` stands for its parameter, such as a leaky ReLU's slope."""

    value: Callable[[Tensor, float], Tensor]  # of x and p
    # One that works on each number alone has a derivative, of x, the value y and p. One that works
    # along the last axis has a pullback, from y and the gradient by y to the gradient by x.
    derivative: Callable[[Tensor, Tensor, float], Any] | None = None
    pullback: Callable[[Tensor, Tensor], Tensor] | None = None
    rises: bool = False  # it never falls, if p is not negative
    steepest: Callable[[float], float] = lambda p: math.inf  # no derivative is greater in size
    leak: Callable[[float], float] | None = None  # it is x above 0, and leak * x below
    as_tanh: tuple[float, float, float] | None = None  # it is b * tanh(a * x) + c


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


def _normal_cdf(x: Tensor) -> Tensor:
    from scipy.special import ndtr

    result: Tensor = ndtr(x)
    return result


def _gelu_bend(x: Tensor) -> Tensor:
    result: Tensor = np.tanh(_GELU_SCALE * (x + _GELU_CUBIC * x * x * x))
    return result


def _gelu_tanh_derivative(x: Tensor, *_: Any) -> Any:
    bend = _gelu_bend(x)
    return (1 + bend + x * (1 - bend**2) * _GELU_SCALE * (1 + 3 * _GELU_CUBIC * x**2)) / 2


def _leaky(value: Callable[[Tensor, float], Tensor], leak: Callable[[float], float]) -> Any:
    return ActivationRecord(
        value,
        lambda x, y, p: np.where(x > 0, 1, leak(p)) if leak(p) else x > 0,
        rises=True,
        steepest=lambda p: max(1, abs(leak(p))),
        leak=leak,
    )


def _rising(value: Any, derivative: Any, steepest: Any, **more: Any) -> ActivationRecord:
    bound = steepest if callable(steepest) else lambda p: steepest
    return ActivationRecord(value, derivative, rises=True, steepest=bound, **more)


FUNCTIONS: dict[str, ActivationRecord] = {
    "linear": _leaky(lambda x, p: x, lambda p: 1.0),
    "relu": _leaky(lambda x, p: x.clip(0, np.inf), lambda p: 0.0),  # twice as fast as np.maximum
    "leaky_relu": _leaky(lambda x, p: np.where(x > 0, x, x * p), lambda p: p),
    "tanh": _rising(lambda x, p: np.tanh(x), lambda x, y, p: 1 - y * y, 1.0, as_tanh=(1, 1, 0)),
    "sigmoid": _rising(_sigmoid, lambda x, y, p: y * (1 - y), 0.25, as_tanh=(0.5, 0.5, 0.5)),
    "elu": _rising(lambda x, p: _elu(x, 1.0), lambda x, y, p: np.where(x > 0, 1, y + 1), 1.0),
    "scaled_elu": _rising(_elu, lambda x, y, p: np.where(x > 0, 1, y + p), lambda p: max(1, p, -p)),
    "selu": _rising(
        lambda x, p: SELU_SCALE * _elu(x, SELU_ALPHA),
        lambda x, y, p: np.where(x > 0, SELU_SCALE, y + SELU_SCALE * SELU_ALPHA),
        SELU_SCALE * SELU_ALPHA,
    ),
    "exponential": _rising(lambda x, p: np.exp(x), lambda x, y, p: y, math.inf),
    # A ramp is a hard sigmoid of any slope. That is 1/6 in Keras 3 and PyTorch, and 0.2 in Keras 2.
    "ramp": _rising(_ramp, lambda x, y, p: ((y > 0) & (y < 1)) * p, abs),
    "hard_sigmoid": _rising(
        lambda x, p: _ramp(x, 1 / 6), lambda x, y, p: ((y > 0) & (y < 1)) / 6, 1 / 6
    ),
    "softsign": _rising(lambda x, p: x / (1 + abs(x)), lambda x, y, p: (1 + abs(x)) ** -2, 1.0),
    "softplus": _rising(_softplus, lambda x, y, p: _sigmoid(x, p), 1.0),
    "silu": ActivationRecord(
        lambda x, p: x * _sigmoid(x, p), lambda x, y, p: y + _sigmoid(x, p) * (1 - y)
    ),
    "gelu": ActivationRecord(
        lambda x, p: x * _normal_cdf(x),
        lambda x, y, p: _normal_cdf(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
    ),
    "gelu_tanh": ActivationRecord(
        lambda x, p: 0.5 * x * (1 + _gelu_bend(x)), _gelu_tanh_derivative
    ),
    "softmax": ActivationRecord(
        _softmax, pullback=lambda y, by_y: y * (by_y - (by_y * y).sum(axis=-1, keepdims=True))
    ),
    "log_softmax": ActivationRecord(
        _log_softmax, pullback=lambda y, by_y: by_y - np.exp(y) * by_y.sum(axis=-1, keepdims=True)
    ),
}


@dataclass(frozen=True, eq=False)
class Activation(Operation):
    """One of FUNCTIONS."""

    function: str
    parameter: float = 0.0

    def apply(self, *inputs: Tensor) -> Tensor:
        return self.record.value(inputs[0], self.parameter)

    def pull_back(self, x: Tensor, y: Tensor, slope: Tensor) -> Tensor:
        """Turn the slope by the value y, which it has at x, into the slope by x."""
        record = self.record
        if record.pullback:
            return record.pullback(y, slope)
        assert record.derivative
        local = record.derivative(x, y, self.parameter)
        result: Tensor = np.multiply(slope, local, dtype=slope.dtype)
        return result

    @property
    def name(self) -> str:
        return self.function

    @property
    def record(self) -> ActivationRecord:
        return FUNCTIONS[self.function]

    @property
    def rises(self) -> bool:
        return self.record.rises and self.parameter >= 0

    @property
    def steepest(self) -> float:
        return self.record.steepest(self.parameter)

    @property
    def leak(self) -> float | None:
        return float(self.record.leak(self.parameter)) if self.record.leak else None

    @property
    def as_tanh(self) -> tuple[float, float, float] | None:
        return self.record.as_tanh
