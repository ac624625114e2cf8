"""Operations in which each output column depends on one input column: encoding and scaling."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from butfor._core.graph.graph import Operation, Tensor

_ARITHMETIC = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "minimum": np.minimum,
    "maximum": np.maximum,
}


@dataclass(frozen=True, eq=False)
class Select(Operation):
    """Take columns, in any order."""

    columns: tuple[int, ...]

    def apply(self, *inputs: Tensor) -> Tensor:
        return inputs[0][..., list(self.columns)]


@dataclass(frozen=True, eq=False)
class Concatenate(Operation):
    """Put tensors side by side."""

    def apply(self, *inputs: Tensor) -> Tensor:
        return np.concatenate(inputs, axis=-1)


@dataclass(frozen=True, eq=False)
class Cast(Operation):
    """Round to another precision."""

    dtype: np.dtype[Any]

    def apply(self, *inputs: Tensor) -> Tensor:
        return inputs[0].astype(self.dtype, copy=False)


@dataclass(frozen=True, eq=False)
class Lookup(Operation):
    """Replace one column of codes by a row of a table: any encoding of a category.

    `table` has shape (codes + 1, outputs), and its last row is for a missing value.
    """

    table: Tensor

    def apply(self, *inputs: Tensor) -> Tensor:
        codes = inputs[0][:, 0]
        return self.table.take(np.where(np.isnan(codes), -1, codes).astype(np.intp), axis=0)


@dataclass(frozen=True, eq=False)
class Bin(Operation):
    """Replace each number by the count of `edges` that are at or below it. Missing stays so."""

    edges: Tensor

    def apply(self, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        return np.where(np.isnan(x), np.nan, np.searchsorted(self.edges, x, side="right"))


@dataclass(frozen=True, eq=False)
class Impute(Operation):
    """Replace a missing value by its column's entry in `values`."""

    values: Tensor

    def apply(self, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        return np.where(np.isnan(x), self.values.astype(x.dtype), x)


@dataclass(frozen=True, eq=False)
class Arithmetic(Operation):
    """Combine each column with its constant, rounding once. That is monotone, also in floats."""

    kind: Literal["add", "subtract", "multiply", "divide", "minimum", "maximum"]
    constants: Tensor

    def apply(self, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        result: Tensor = _ARITHMETIC[self.kind](x, self.constants)
        return result.astype(x.dtype, copy=False)
