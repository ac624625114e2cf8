"""A mixed-integer program under construction: bounded variables, and inequalities on them."""

import numpy as np
import numpy.typing as npt

from butfor._core.certify.milp.forms import Forms, Inequalities
from butfor._core.errors import UnsupportedError
from butfor._core.space.schema import Floats, Indices

MAX_VARIABLES = 2**15
# What our own float64 sums can lose, as a share of their terms: 2**-53 for each of at most
# MAX_VARIABLES terms, with room to spare.
OWN_ROUNDING = 2.0**-36


class Milp:
    """Every real run of the model must give the variables values that meet every inequality.

    Then a program with no solution is a proof. The reverse need not hold: a solution is only a
    candidate, until the model is run on it.
    """

    def __init__(self) -> None:
        self.low, self.high, self.whole = np.ones(1), np.ones(1), np.ones(1, bool)
        self.guess = np.ones(1)  # each variable's value on the input that guides a concolic run
        self.inequalities: list[Inequalities] = []
        self._enclosures: list[tuple[slice, Floats, Floats]] = []

    def __len__(self) -> int:
        return len(self.low)

    def variables(
        self, low: Floats, high: Floats, *, whole: npt.ArrayLike = False, guess: npt.ArrayLike = 0
    ) -> Indices:
        first, count = len(self), len(low)
        if first + count > MAX_VARIABLES:
            raise UnsupportedError(f"its integer program has over {MAX_VARIABLES:,} variables")
        self.low, self.high = np.append(self.low, low), np.append(self.high, high)
        self.whole = np.append(self.whole, np.full(count, whole, bool))
        self.guess = np.append(self.guess, np.full(count, guess, np.float64))
        return first + np.arange(count)

    def switches(self, count: int, *, whole: bool = True, guess: npt.ArrayLike = 0) -> Indices:
        """Add variables that are 0 or 1. Those that others force to be so need not be `whole`."""
        return self.variables(np.zeros(count), np.ones(count), whole=whole, guess=guess)

    def require(self, *forms: Forms) -> None:
        """Demand that each form is zero or more."""
        self.inequalities += map(Inequalities.of, forms)

    def enclose(self, variables: Indices, lower: Forms, upper: Forms) -> None:
        """Note that new variables lie between forms of older ones, which sharpens `least`."""
        first = int(variables[0])
        place = slice(first, first + len(variables))
        self._enclosures.append((place, lower.padded(first), upper.padded(first)))

    def size(self, forms: Forms) -> Floats:
        """Bound the sum of the magnitudes of each form's terms."""
        largest = np.maximum(np.abs(self.low), np.abs(self.high))
        return np.abs(forms.matrix) @ largest[: forms.width]

    def guessed(self, forms: Forms) -> Floats:
        return forms.matrix @ self.guess[: forms.width]

    def bounds(self, forms: Forms) -> tuple[Floats, Floats]:
        least = self.least(Forms(np.concatenate([forms.matrix, -forms.matrix])))
        return least[: len(forms)], -least[len(forms) :]

    def least(self, forms: Forms) -> Floats:
        """Bound each form from below, by replacing enclosed variables, the last one first."""
        least, size = self._least_in_box(forms.matrix), self.size(forms)
        if self._enclosures:
            matrix = forms.padded(len(self))
            for place, lower, upper in reversed(self._enclosures):
                if (weights := matrix[:, place]).any():
                    size += np.abs(weights) @ (self.size(Forms(lower)) + self.size(Forms(upper)))
                    replacement = np.maximum(weights, 0) @ lower + np.minimum(weights, 0) @ upper
                    matrix[:, : place.start] += replacement
                    matrix[:, place] = 0
            least = np.maximum(least, self._least_in_box(matrix))
        return least - OWN_ROUNDING * size

    def _least_in_box(self, matrix: Floats) -> Floats:
        width = matrix.shape[1]
        return np.maximum(matrix, 0) @ self.low[:width] + np.minimum(matrix, 0) @ self.high[:width]
