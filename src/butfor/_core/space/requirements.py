"""A condition within one box, as `and` and `or` of intervals and linear inequalities.

That is the form which integer programs and VNN-LIB take. Every row of the box that meets the
condition meets its requirements. A part with no such form becomes `Opaque`, which all rows meet.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from butfor._core.space.boxes import Boxes, after
from butfor._core.space.condition import Condition
from butfor._core.space.expression import COMPARISONS, Apply, Constant, Name, Term
from butfor._core.space.schema import MAX_INTEGER, Floats

_MOST_TRIED = 4096  # a feature with no more values than this is tried at each
_ROUNDING = 2.0**-36  # of a condition's own float64 arithmetic, as a share of its terms
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


@dataclass(frozen=True, eq=False)
class Within:
    """One feature is in one of some intervals, or is missing if `missing`."""

    feature: int
    intervals: Floats  # (intervals, 2): rising, apart, and with both ends included
    missing: bool


@dataclass(frozen=True, eq=False)
class AtLeast:
    """weights @ row >= bound. What a missing value does is said beside it, by a `Within`."""

    weights: Floats
    bound: float


@dataclass(frozen=True, eq=False)
class Opaque:
    text: str


@dataclass(frozen=True, eq=False)
class All:
    parts: tuple["Requirement", ...] = ()


@dataclass(frozen=True, eq=False)
class Some:
    parts: tuple["Requirement", ...] = ()


Requirement = Within | AtLeast | Opaque | All | Some
ALWAYS, NEVER = All(), Some()


def requirements(conditions: Iterable[Condition], box: Boxes) -> tuple[Requirement, ...]:
    """Return what holds wherever in the box the conditions do. None of it is an `All`."""
    whole = _joined(
        All, [_Reader(condition, box).read(condition.term, True) for condition in conditions]
    )
    return whole.parts if isinstance(whole, All) else (whole,)


def narrowed(box: Boxes, conditions: Iterable[Condition]) -> Boxes | None:
    """Shrink a box toward the rows that meet the conditions; None if plainly there is none."""
    low, high, missing = box.low.copy(), box.high.copy(), box.missing.copy()
    for required in requirements(conditions, box):
        if required is NEVER:
            return None
        if isinstance(required, Within):
            at, ends = (0, required.feature), required.intervals.ravel()
            missing[at] &= required.missing
            if len(ends):
                low[at], high[at] = max(low[at], ends[0]), min(high[at], ends[-1])
            else:
                low[at], high[at] = 1, 0
    if ((low > high) & ~missing).any():
        return None
    return replace(box, low=low, high=high, missing=missing)


def _joined(kind: type[All] | type[Some], parts: Iterable[Requirement]) -> Requirement:
    neutral, absorbing = (ALWAYS, NEVER) if kind is All else (NEVER, ALWAYS)
    flat: list[Requirement] = []
    for part in parts:
        flat += part.parts if isinstance(part, All | Some) and type(part) is kind else [part]
    if absorbing in flat:
        return absorbing
    return neutral if not flat else flat[0] if len(flat) == 1 else kind(tuple(flat))


@dataclass(frozen=True, eq=False)
class _Sum:
    """A term that is weights @ row + constant."""

    weights: Floats
    constant: float
    size: float  # no step of the term's evaluation gives more, once scaled as it is in the result
    whole: bool  # whether every step gives a whole number


class _Reader:
    def __init__(self, condition: Condition, box: Boxes) -> None:
        self._condition, self._features = condition, box.schema.features
        self._low, self._high, self._missing = box.low[0], box.high[0], box.missing[0]
        self._present = self._low <= self._high
        self._free = (self._low < self._high) | (self._present & self._missing)

    def read(self, term: Term, wanted: bool) -> Requirement:
        """Return what holds wherever the truth of `term` is `wanted`."""
        part = replace(self._condition, term=term)
        free = [feature for feature in sorted(part.features) if self._free[feature]]
        if not free:
            return ALWAYS if part.holds(self._rows(1))[0] == wanted else NEVER
        if len(free) == 1 and (starts := self._stretches(term, free[0])) is not None:
            return self._tried(part, wanted, free[0], starts)
        match term:
            case Apply("not", (operand,)):
                return self.read(operand, not wanted)
            case Apply("and" | "or" as operator, operands):
                kind = All if (operator == "and") == wanted else Some
                return _joined(kind, [self.read(operand, wanted) for operand in operands])
            case Apply(operator, operands) if operator in COMPARISONS:
                return self._comparison(operator, Apply("-", operands), wanted)
        return Opaque(part.text)

    def _rows(self, count: int) -> Floats:
        return np.tile(np.where(self._present, self._low, np.nan), (count, 1))

    def _stretches(self, term: Term, feature: int) -> Floats | None:
        """Return the first code of each stretch on which a term of one feature has one truth."""
        low, high = self._low[feature], self._high[feature]
        if low == high or (self._features[feature].discrete and high - low < _MOST_TRIED):
            return np.asarray(low + np.arange(high - low + 1))
        match term:
            case Apply("missing" | "isnan", (Name(),)):
                return np.array([low])
            case Apply(
                operator, (Name(), Constant(float(value))) | (Constant(float(value)), Name())
            ) if operator in COMPARISONS:
                edge = np.floor([value]) if self._features[feature].discrete else np.array([value])
                starts = np.concatenate([[low], edge, after(self._features[feature], edge)])
                return np.unique(starts[(low <= starts) & (starts <= high)])
        return None

    def _tried(self, part: Condition, wanted: bool, feature: int, starts: Floats) -> Requirement:
        rows = self._rows(len(starts) + 1)
        rows[:, feature] = [*starts, math.nan]
        meets = part.holds(rows) == wanted
        missing, meets = bool(meets[-1] and self._missing[feature]), meets[:-1]
        if meets.all() and missing == self._missing[feature]:
            return ALWAYS
        if not meets.any() and not missing:
            return NEVER
        ends = np.append(-after(self._features[feature], -starts[1:]), self._high[feature])
        first, last = np.flatnonzero(np.diff(meets, prepend=False, append=False)).reshape(-1, 2).T
        return Within(feature, np.column_stack([starts[first], ends[last - 1]]), missing)

    def _comparison(self, operator: str, difference: Term, wanted: bool) -> Requirement:
        with np.errstate(all="ignore"):
            found = self._sum(difference)
        if found is None or not found.size < 1e300:
            return Opaque(self._condition.text)
        exact = found.whole and found.size < MAX_INTEGER
        slack = 0.0 if exact else _ROUNDING * found.size + 1e-300
        asked = operator if wanted else _NEGATED[operator]
        least = 1.0 if exact and asked in ("<", ">", "!=") else -slack
        signs = [1.0] if ">" in asked else [-1.0] if "<" in asked else [1.0, -1.0]
        sides = [AtLeast(sign * found.weights, least - sign * found.constant) for sign in signs]
        compared = _joined(Some if asked == "!=" else All, sides)
        # One missing operand makes every comparison false but `!=`.
        named = sorted(replace(self._condition, term=difference).features)
        gaps = [Apply("missing", (Name(self._features[feature].name),)) for feature in named]
        if (operator == "!=") == wanted:
            return _joined(Some, [compared, *(self.read(gap, True) for gap in gaps)])
        return _joined(All, [compared, *(self.read(gap, False) for gap in gaps)])

    def _sum(self, term: Term) -> _Sum | None:
        weights = np.zeros(len(self._features))
        if isinstance(term, Constant):
            value = float(term.value)
            return _Sum(weights, value, abs(value), value.is_integer())
        if isinstance(term, Name):
            feature = self._condition.schema.index(term.path)
            weights[feature] = 1
            size = max(abs(self._low[feature]), abs(self._high[feature]))
            return _Sum(weights, 0.0, size, self._features[feature].discrete)
        parts = [part for part in map(self._sum, term.operands) if part is not None]
        if len(parts) < len(term.operands):
            return None
        match term.operator, parts:
            case "+", _:
                return _combined(parts, [1.0] * len(parts))
            case "-", _:
                return _combined(parts, [1.0, -1.0])
            case "neg", _:
                return _combined(parts, [-1.0])
            case "*", [first, second] if isinstance(term.operands[0], Constant):
                return _combined([second], [first.constant])
            case "*", [first, second] if isinstance(term.operands[1], Constant):
                return _combined([first], [second.constant])
            case "/", [first, second] if isinstance(term.operands[1], Constant) and second.constant:
                return replace(_combined([first], [1 / second.constant]), whole=False)
        return None


def _combined(parts: list[_Sum], factors: list[float]) -> _Sum:
    scaled = list(zip(parts, factors, strict=True))
    return _Sum(
        np.sum([factor * part.weights for part, factor in scaled], axis=0),
        sum(factor * part.constant for part, factor in scaled),
        sum(abs(factor) * part.size for part, factor in scaled),
        all(part.whole and factor.is_integer() for part, factor in scaled),
    )
