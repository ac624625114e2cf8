"""Along one input, the first value at which a formula holds."""

import math
from typing import NamedTuple

from butfor._core.programs.trials import Axis
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.evaluation import Plan
from butfor._core.smt.satisfy import satisfy
from butfor._core.smt.semantics import rounded
from butfor._core.smt.terms import Term


class First(NamedTuple):
    position: int | None
    sure: bool  # whether the formula is proved false before it


class Scan:
    """Goes by positions in the input's order. The formula has no other variable.

    Where a float only has bounds, as through a model or a sine, rounding leaves a stretch beside
    each edge that no proof covers. `slack` is its size, as a share of the value there.
    """

    def __init__(self, formula: Term, axis: Axis, slack: float = 0.0) -> None:
        self._formula, self._axis, self._plan = formula, axis, Plan(formula)
        self._slack = slack if axis.type.kind == "float" and self._plan.calls else 0.0

    def holds(self, position: int) -> bool:
        return bool(self._plan.at({self._axis.variable: self._axis.type.at(position)}))

    def first(self, start: int, end: int, budget: Budget, found: int | None = None) -> First:
        """Search from `start` to `end`, either way. `found` is a position that is known to hold."""
        step = 1 if end >= start else -1
        if self.holds(start):
            return First(start, True)
        if found is None:
            found, sure = self._any(start, end, budget)
            if found is None:
                return First(None, sure)
        halving = False
        while not budget.spent:
            found = self._edge(start, found)
            last = self.beyond(found, -step)
            if (last - start) * step <= 0:
                return First(found, True)
            # A solver may creep closer by ones, so every other search covers only half the way.
            stop = start + (last - start) // 2 if halving else last
            closer, sure = self._any(start, stop, budget)
            if closer is None and not (sure and halving):
                return First(found, sure)
            start, found = (stop, found) if closer is None else (start, closer)
            halving = not halving
        return First(found, False)

    def beyond(self, position: int, step: int) -> int:
        """Return the next position in a direction that is clear of the slack."""
        scalar = self._axis.type
        value = scalar.at(position)
        if not self._slack or not math.isfinite(value):
            return position + step
        logged = self._axis.fact if self._axis.fact and math.isfinite(self._axis.fact) else 1.0
        moved = rounded(
            value + step * self._slack * max(abs(value), abs(logged)), scalar.sort.width
        )
        return step * max(step * scalar.position(moved), step * position + 1)

    def _edge(self, false: int, true: int) -> int:
        while abs(true - false) > 1:
            middle = (false + true) // 2
            false, true = (false, middle) if self.holds(middle) else (middle, true)
        return true

    def _any(self, one: int, other: int, budget: Budget) -> First:
        scalar, variable = self._axis.type, self._axis.variable
        inside = scalar.between(variable, min(one, other), max(one, other))
        solution = satisfy(f.both(inside, self._formula), budget)
        if solution.status != "sat":
            return First(None, solution.status == "unsat")
        return First(scalar.position(solution.values.get(variable, scalar.at(one))), False)
