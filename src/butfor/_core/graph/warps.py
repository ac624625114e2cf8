"""Monotone functions of one number, as in a logarithm of a column or a calibration of a score.

Each is computed by the same calls as in its library. Provers take it to be monotone in floats too.
Where it is not, by a last digit, the cut between two stretches moves by that digit.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from butfor._core.graph.decision import Rule, Threshold
from butfor._core.graph.graph import Graph, Operation, Tensor
from butfor._core.graph.rounding import library_error

_TAIL = 1e-7  # a normal quantile transform clips this much from each end
_FLOATS_TO_TRY = 2**18


def _yeo_johnson(x: Tensor, power: float) -> Any:
    from scipy.stats import yeojohnson

    return yeojohnson(x, power)


def _box_cox(x: Tensor, power: float) -> Any:
    from scipy.special import boxcox

    return boxcox(x, power)


def _ranks(x: Tensor, quantiles: Tensor, levels: Tensor) -> Tensor:
    """A value that is several quantiles at once gets the middle of their levels."""
    both = np.interp(x, quantiles, levels) - np.interp(-x, -quantiles[::-1], -levels[::-1])
    return np.asarray(both / 2, x.dtype)


def _uniform(x: Tensor, quantiles: Tensor, levels: Tensor) -> Any:
    return np.select([x == quantiles[0], x == quantiles[-1]], [0, 1], _ranks(x, quantiles, levels))


def _normal(x: Tensor, quantiles: Tensor, levels: Tensor) -> Any:
    from scipy.special import ndtri

    ends, tail = [x - _TAIL < quantiles[0], x + _TAIL > quantiles[-1]], _TAIL - np.spacing(1)
    ranks = np.select(ends, [0, 1], _ranks(x, quantiles, levels))
    return ndtri(ranks.astype(np.float64)).clip(ndtri(tail), ndtri(1 - tail))


def _probit(x: Tensor) -> Any:
    from scipy.special import ndtr

    return ndtr(x)


def _platt(x: Tensor, slope: float, shift: float) -> Any:
    from scipy.special import expit

    return expit(slope * x + shift)


def _tempered(p: Tensor, slope: float) -> Any:
    return _platt(np.log(p + 1e-12) - np.log(1 - p + 1e-12), slope, 0.0)


def _isotonic(x: Tensor, knots: Tensor, values: Tensor) -> Any:
    from scipy.interpolate import interp1d

    if len(knots) == 1:
        return np.full_like(x, values[0])
    return interp1d(knots, values, bounds_error=False)(x.clip(knots[0], knots[-1]))


WARPS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("log", "log1p", "log2", "log10", "sqrt", "cbrt")},
    **{name: getattr(np, name) for name in ("exp", "expm1", "arcsinh", "arctan", "tanh")},
    "yeo-johnson": _yeo_johnson,
    "box-cox": _box_cox,
    "uniform": _uniform,
    "normal": _normal,
    "probit": _probit,
    "platt": _platt,
    "tempered": _tempered,
    "isotonic": _isotonic,
}


@dataclass(frozen=True, eq=False)
class Warp(Operation):
    """One of WARPS, on each number alone. A missing value stays so."""

    function: str
    parameters: tuple[Any, ...] = ()

    def apply(self, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        warped = WARPS[self.function](x.ravel(), *self.parameters)
        return np.asarray(warped, x.dtype).reshape(x.shape)

    @property
    def name(self) -> str:
        return self.function


def unwarped(graph: Graph, rule: Rule) -> tuple[Graph, Rule]:
    """Move a threshold to before a last warp, where that changes no decision."""
    warp, dtype = graph.output.operation, graph.output.dtype
    if not (isinstance(warp, Warp) and isinstance(rule, Threshold) and graph.output.shape == (1,)):
        return graph, rule
    whole = np.dtype(f"i{dtype.itemsize}")
    top = 1 if warp.function == "tempered" else np.sqrt(np.finfo(dtype).max)
    last = int(np.array(top, dtype).view(whole))
    first = 0 if warp.function == "tempered" else -last

    def floats(ranks: Any) -> Tensor:  # from 0 outward, floats are in the order of their bits
        size = np.abs(ranks).astype(whole).view(dtype)
        return np.asarray(np.where(np.less(ranks, 0), -size, size)).reshape(-1, 1)

    def least_to_pass(test: Threshold) -> int:
        def passes(rank: int) -> bool:
            return bool(test.decide(warp.apply(floats([rank])))[0])

        side = range(first, 0) if passes(0) else range(last)
        return side.start + bisect_left(side, True, key=passes)

    with np.errstate(all="ignore"):
        edge, margin = least_to_pass(rule), library_error(dtype)
        low, high = (least_to_pass(Threshold(rule.cut + own)) for own in (-margin, margin))
        if not first < low <= edge <= high < last:
            return graph, rule
        # Between `low` and `high` rounding decides. In single precision a level stretch wavers, so
        # each float is tried. In double it is exact, and only a knot can be overshot.
        if high - low < _FLOATS_TO_TRY:
            tried = floats(np.arange(low, high + 1))
        elif dtype == np.float64:
            knots = np.reshape(warp.parameters[:1], (-1, 1))
            tried = np.vstack([knots, np.nextafter(knots, -np.inf)])
        else:
            return graph, rule
        moved = Threshold(float(floats([edge]).item()), inclusive=True)
        same = np.array_equal(moved.decide(tried), rule.decide(warp.apply(tried)))
    return (graph.before_output, moved) if same else (graph, rule)
