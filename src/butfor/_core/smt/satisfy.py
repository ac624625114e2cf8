"""Whether a formula over bits, floats and calls can hold: by bisection, a climb and a solver."""

import math
from itertools import count

from butfor._core.runtime.budget import Budget
from butfor._core.smt.bisection import Bisection
from butfor._core.smt.climb import climb
from butfor._core.smt.evaluation import Plan
from butfor._core.smt.refinement import Refinement
from butfor._core.smt.solver import OUT_OF_TIME, Solution, solve
from butfor._core.smt.terms import Term

_FIRST_LOOK_STEPS = 20_000  # terms times boxes: about a twentieth of a second
_GLANCE_STEPS = 1_000  # less than it takes to ask a solver
_FIRST_TURN_SECONDS = 0.5
_HARD_FOR_SOLVERS = frozenset(("call", "fp.add", "fp.sub", "fp.mul", "fp.div", "fp.sqrt"))


def satisfy(formula: Term, budget: Budget) -> Solution:
    """Decide a formula. With "sat" comes a value for each of its variables."""
    plan = Plan(formula)
    is_hard = any(term.operator in _HARD_FOR_SOLVERS for term in plan.terms)
    bisection = Bisection(formula, plan)
    steps = _FIRST_LOOK_STEPS if is_hard else _GLANCE_STEPS
    solution = bisection.run(budget, max(not plan.variables or is_hard, steps // len(plan.terms)))
    if solution.status != "unknown":
        return solution
    if not is_hard:
        return solve(formula, budget)
    refinement, reason = Refinement(formula, plan), OUT_OF_TIME
    # A solver starts afresh at each turn, so its turns grow fast. Of calls it knows little.
    bisection_share = 2.0 if plan.calls else 0.25
    for turn in count():
        seconds = _FIRST_TURN_SECONDS * 4**turn
        solution = Solution("unknown")
        if len(plan.variables) > 1:
            solution = climb(formula, plan, turn, budget.portion(at_most=2 * seconds))
        if solution.status == "unknown":
            solution = bisection.run(budget.portion(at_most=seconds * bisection_share), math.inf)
        if solution.status == "unknown" and not budget.spent:
            solution = refinement.run(budget.portion(at_most=seconds))
        if solution.status != "unknown":
            return solution
        if solution.reason not in ("", OUT_OF_TIME):
            reason = solution.reason
        if budget.spent or (reason != OUT_OF_TIME and turn):
            break
    return Solution("unknown", reason=reason)
