"""Deciding a formula by halving the ranges of its variables.

It needs only ranges of each operator, so it sees through calls that a solver cannot, and it is far
quicker than one on float arithmetic in a few variables.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from butfor._core.runtime.budget import Budget
from butfor._core.smt.evaluation import Plan
from butfor._core.smt.order import Positions, position, range_of, value_at, whole_span
from butfor._core.smt.ranges import NO
from butfor._core.smt.semantics import rounded
from butfor._core.smt.solver import Solution
from butfor._core.smt.terms import Interval, Sort, Term

MAX_OPEN_BOXES = 200_000

_SMALL_TERMS = 200  # a larger conjunct is not a plain limit on its variable
_BATCH_STEPS = 20_000  # terms times boxes
# Halving by value suits ranges that people state. Halving by position always ends in 64 steps.
_HALVINGS_BY_VALUE, _WIDEST_BY_VALUE = 40, 1e15

_LIMITS: WeakKeyDictionary[Term, Positions] = WeakKeyDictionary()


def conjuncts(formula: Term) -> Iterator[Term]:
    seen, stack = set(), [formula]
    while stack:
        if (term := stack.pop()) not in seen:
            seen.add(term)
            if term.operator == "and":
                stack += reversed(term.operands)
            else:
                yield term


def spans(formula: Term) -> dict[Term, Positions]:
    """Return, for the variables that a formula plainly limits, where they must lie if it holds."""
    found: dict[Term, Positions] = {}
    for conjunct in conjuncts(formula):
        plan = Plan(conjunct)
        if len(plan.variables) == 1 and len(plan.terms) <= _SMALL_TERMS and not plan.calls:
            (each,) = plan.variables
            if conjunct not in _LIMITS:
                _LIMITS[conjunct] = _trim(plan, each.sort)
            (low, high), before = _LIMITS[conjunct], found.get(each, _LIMITS[conjunct])
            found[each] = max(low, before[0]), min(high, before[1])
    return found


def stated_ranges(formula: Term) -> dict[Term, Interval]:
    limited = spans(formula).items()
    return {term: range_of(span, term.sort) for term, span in limited if span[0] <= span[1]}


def _trim(plan: Plan, sort: Sort) -> Positions:
    """Cut from each end of a sort a stretch on which a formula of one variable is false."""

    def first_kept(end: int, other: int, step: int) -> int:
        cut, kept = end - step, other + step
        while abs(kept - cut) > 1:
            trial = end if cut == end - step else (cut + kept) // 2
            if plan.bound([[range_of((min(end, trial), max(end, trial)), sort)]])[0] == NO:
                cut = trial
            else:
                kept = trial
        return kept

    low, high = whole_span(sort)
    return first_kept(low, high, 1), first_kept(high, low, -1)


class _Box(NamedTuple):
    spans: tuple[Positions, ...]
    halvings: tuple[int, ...]


class Bisection:
    """A search that can be stopped and taken up again. The formula is false outside its boxes."""

    def __init__(self, formula: Term, plan: Plan) -> None:
        self._plan = plan
        self._sorts = [variable.sort for variable in plan.variables]
        self._cuts = _cuts(plan)
        limits = spans(formula)
        start = tuple(
            limits.get(variable, whole_span(variable.sort)) for variable in plan.variables
        )
        possible = all(low <= high for low, high in start)
        self._open = deque([_Box(start, (0,) * len(start))] if possible else [])

    def run(self, budget: Budget, boxes: float) -> Solution:
        """Look at up to so many boxes, the widest first."""
        size = max(1, min(512, _BATCH_STEPS // len(self._plan.terms)))
        while self._open:
            if budget.spent or boxes <= 0 or len(self._open) > MAX_OPEN_BOXES:
                return Solution("unknown")
            batch = [self._open.popleft() for _ in range(min(size, len(self._open)))]
            boxes -= len(batch)
            rows = [list(map(range_of, box.spans, self._sorts)) for box in batch]
            bounds = self._plan.bound(rows)
            batch = [box for box, bound in zip(batch, bounds, strict=True) if bound != NO]
            middles = [
                list(map(_middle, box.spans, self._sorts, box.halvings, self._cuts))
                for box in batch
            ]
            points = [list(map(value_at, middle, self._sorts)) for middle in middles]
            for point, holds in zip(points, self._plan.evaluate(points), strict=True):
                if holds:
                    return Solution("sat", dict(zip(self._plan.variables, point, strict=True)))
            for box, middle in zip(batch, middles, strict=True):
                self._open.extend(_halves(box, middle))
        return Solution("unsat")


def _cuts(plan: Plan) -> list[list[int]]:
    """Return, for each variable, the positions after which a comparison with a constant changes.

    Ranges mix the two sides of a branch, so a box across one may stay open however small it is.
    """
    found: dict[Term, set[int]] = {variable: set() for variable in plan.variables}
    for term in (x for x in plan.terms if x.operator in ("fp.lt", "fp.leq", "bvslt")):
        for is_left, (one, limit) in ((True, term.operands), (False, term.operands[::-1])):
            if one in found and limit.is_constant:
                is_before = is_left != (term.operator == "fp.leq")
                found[one].add(position(limit.detail, limit.sort) - is_before)
    return [sorted(places) for places in found.values()]


def _middle(span: Positions, sort: Sort, halvings: int, cuts: Sequence[int]) -> int:
    """Return the last position of the first half."""
    low, high = span
    if (start := bisect_left(cuts, low)) < (end := bisect_left(cuts, high)):
        return cuts[(start + end) // 2]
    if sort.kind == "float" and low < high and halvings < _HALVINGS_BY_VALUE:
        first, last = value_at(low, sort), value_at(high, sort)
        if last != last:
            return high - 1  # NaN goes apart from the numbers
        if last - first < _WIDEST_BY_VALUE:
            place = position(rounded(float(first / 2 + last / 2), sort.width), sort)
            return min(max(place, low), high - 1)
    return (low + high) // 2


def _halves(box: _Box, middle: list[int]) -> Iterator[_Box]:
    """Split the variable that was split least. A single point was evaluated, and is done."""
    wide = [axis for axis, (low, high) in enumerate(box.spans) if low < high]
    if wide:
        axis = min(wide, key=box.halvings.__getitem__)
        low, high = box.spans[axis]
        halvings = tuple(count + (i == axis) for i, count in enumerate(box.halvings))
        for half in ((low, middle[axis]), (middle[axis] + 1, high)):
            yield _Box((*box.spans[:axis], half, *box.spans[axis + 1 :]), halvings)
