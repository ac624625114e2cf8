"""Linear forms over the variables of a program."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from butfor._core.space.schema import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class Forms:
    """Some linear forms. Variable 0 is the constant 1; variables past the last column weigh 0."""

    matrix: Floats  # (forms, variables)

    __array_ufunc__ = None  # so that `array * forms` comes here, not to NumPy's broadcasting

    @classmethod
    def constant(cls, values: npt.ArrayLike) -> "Forms":
        return cls(np.array(values, np.float64).reshape(-1, 1))

    @classmethod
    def of(cls, variables: Indices) -> "Forms":
        """Return one form for each variable, which is that variable alone."""
        matrix = np.zeros((len(variables), variables.max(initial=0) + 1))
        matrix[np.arange(len(variables)), variables] = 1
        return cls(matrix)

    @classmethod
    def joined(cls, parts: Sequence["Forms"]) -> "Forms":
        width = max(part.width for part in parts)
        return cls(np.concatenate([part.padded(width) for part in parts]))

    def __len__(self) -> int:
        return len(self.matrix)

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])

    @property
    def zero(self) -> Mask:
        return np.asarray(~self.matrix.any(axis=1))

    def padded(self, width: int) -> Floats:
        """Return a copy of the matrix with this many columns."""
        matrix = np.zeros((len(self), width))
        matrix[:, : self.width] = self.matrix
        return matrix

    def __getitem__(self, chosen: Mask | Indices | slice | list[int]) -> "Forms":
        return Forms(self.matrix[chosen])

    def replaced(self, chosen: Mask | Indices, others: "Forms") -> "Forms":
        """Return these forms with the chosen ones replaced by `others`, in order."""
        width = max(self.width, others.width)
        matrix = self.padded(width)
        matrix[chosen] = others.padded(width)
        return Forms(matrix)

    def __add__(self, other: "Forms | Floats | float") -> "Forms":
        added = other if isinstance(other, Forms) else Forms.constant(other)
        matrix = self.padded(max(self.width, added.width))
        matrix[:, : added.width] += added.matrix
        return Forms(matrix)

    def __neg__(self) -> "Forms":
        return Forms(-self.matrix)

    def __sub__(self, other: "Forms | Floats | float") -> "Forms":
        return self + -other

    def __mul__(self, factors: Floats | Mask | float) -> "Forms":
        """Scale each form by its own factor."""
        return Forms(self.matrix * np.reshape(factors, (-1, 1)))

    def __matmul__(self, weights: Floats | Mask) -> "Forms":
        """Combine the forms by a matrix of shape (forms, results)."""
        return Forms(weights.T @ self.matrix)

    def total(self) -> "Forms":
        return Forms(self.matrix.sum(axis=0, keepdims=True))


@dataclass(frozen=True, eq=False)
class Inequalities:
    """Forms that must be zero or more, held sparsely: one entry for each weight."""

    count: int
    form: Indices
    variable: Indices
    weight: Floats

    @classmethod
    def of(cls, forms: Forms) -> "Inequalities":
        form, variable = np.nonzero(forms.matrix)
        return cls(len(forms), form, variable, forms.matrix[form, variable])

    @classmethod
    def summing(cls, *terms: tuple[npt.ArrayLike, npt.ArrayLike]) -> "Inequalities":
        """Take each term as (weights, variables), with one entry, or the same, for each form."""
        spread = np.array(np.broadcast_arrays(*(part for term in terms for part in term)))
        weight, variable = spread[0::2], spread[1::2]
        count = weight.shape[1]
        form = np.tile(np.arange(count), len(terms))
        return cls(count, form, variable.ravel().astype(np.intp), weight.ravel().astype(np.float64))

    @classmethod
    def joined(cls, parts: Sequence["Inequalities"]) -> "Inequalities":
        starts = np.cumsum([0, *(part.count for part in parts)])
        return cls(
            int(starts[-1]),
            np.concatenate([part.form + start for part, start in zip(parts, starts, strict=False)]),
            np.concatenate([part.variable for part in parts]),
            np.concatenate([part.weight for part in parts]),
        )
