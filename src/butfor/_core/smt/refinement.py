"""Deciding a formula with calls, by telling a solver more about them each time that it errs.

To the solver a call is any function of its arguments. Where its answer does not hold on the real
function, it learns the function's value there, and its range on ever wider boxes around.
"""

from collections.abc import Sequence

from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.bisection import stated_ranges
from butfor._core.smt.evaluation import Plan, Point
from butfor._core.smt.order import position, range_of, whole_span
from butfor._core.smt.ranges import Ranges, anything
from butfor._core.smt.solver import Solution, solve
from butfor._core.smt.terms import BOOL, TRUE, Interval, Sort, Term, constant


def within(term: Term, limits: Interval) -> Term:
    """Say that a term lies in a range."""
    if limits == anything(term.sort):
        return TRUE
    low, high = (constant(end, term.sort) for end in limits[:2])
    if term.sort == BOOL:
        return f.equal(term, low)
    if term.sort.kind == "bits":
        return f.both(*(f.negate(f.apply("bvslt", *pair)) for pair in ((term, low), (high, term))))
    between = f.both(f.apply("fp.leq", low, term), f.apply("fp.leq", term, high))
    return f.either(between, f.apply("fp.isNaN", term)) if limits.nan else between


class Refinement:
    """A search that can be stopped and taken up again. All that it learns is true of the calls."""

    def __init__(self, formula: Term, plan: Plan) -> None:
        self._plan = plan
        ranges = Ranges(stated_ranges(formula))
        self._known = [formula, *(within(call, ranges[call]) for call in plan.calls)]

    def run(self, budget: Budget) -> Solution:
        while (solution := solve(f.all_of(self._known), budget)).status == "sat":
            point = {
                variable: solution.values.get(variable, 0) for variable in self._plan.variables
            }
            if self._plan.at(point):
                return Solution("sat", point)
            learned = [lemma for call in self._plan.calls for lemma in _lemmas(call, point)]
            if set(learned) <= set(self._known):
                return Solution("unknown", reason="the answer depends on the bits of a NaN")
            self._known += learned
        return solution


def _lemmas(call: Term, point: Point) -> list[Term]:
    arguments = [constant(Plan(operand).at(point), operand.sort) for operand in call.operands]
    there = f.all_of(map(f.equal, call.operands, arguments))
    lemmas = [f.either(f.negate(there), f.equal(call, f.call(call.detail, call.sort, *arguments)))]
    boxes = [
        [_around(*pair, level) for pair in zip(call.operands, arguments, strict=True)]
        for level in range(len(_REACH[32]))
    ]
    for box, bound in zip(boxes, call.detail.bound(boxes), strict=True):
        inside = f.all_of(map(within, call.operands, box))
        lemmas.append(f.either(f.negate(inside), within(call, bound)))
    return lemmas


# How far each box reaches, as a power of two, in positions. The widest span several exponents.
_REACH: dict[int, Sequence[int]] = {32: (6, 12, 17, 20, 23, 27), 64: (30, 41, 46, 49, 52, 58)}
_REACH_OF_INTEGERS = (2, 5, 9, 14, 24, 50)


def _around(operand: Term, value: Term, level: int) -> Interval:
    sort: Sort = operand.sort
    place = position(value.detail, sort)
    if operand.is_constant:
        return range_of((place, place), sort)
    reach = 1 << (_REACH[sort.width] if sort.kind == "float" else _REACH_OF_INTEGERS)[level]
    low, high = whole_span(sort)
    return range_of((max(low, place - reach), min(high, place + reach)), sort)
