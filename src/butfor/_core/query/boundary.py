"""Answers a boundary question: the stretches of one input over which the decision is the same."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from butfor._core.errors import InputError
from butfor._core.programs.scalar import Scalar, Typed
from butfor._core.programs.subject import (
    FAULTS,
    RESULT,
    Behavior,
    Cause,
    Stop,
    decides,
    stop_at,
    stops_at,
    swayed_by_garbage,
    without_garbage,
)
from butfor._core.query.encoding import Encoding
from butfor._core.query.nearest import distance
from butfor._core.query.scan import Scan
from butfor._core.query.search import evidence, finding
from butfor._core.results.ask import Answer, Finding, Region
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.evaluation import Plan
from butfor._core.smt.solver import OUT_OF_TIME
from butfor._core.smt.terms import FALSE, Term, constant

MAX_REGIONS = 50

_SLACKS = (1e-5, 1e-3, 1e-2)  # tried in turn, where a float goes through a model or math.h


class _Stretch(NamedTuple):
    first: int
    last: int
    decision: Any
    stop: Stop | None


class Boundary:
    def __init__(self, encoding: Encoding, budget: Budget) -> None:
        self._encoding, self._budget, (self._axis,) = encoding, budget, encoding.axes
        behavior = encoding.encode(budget.portion(0.6))
        self._is_swayed = swayed_by_garbage(behavior, encoding.assumed, budget.portion(0.3))
        self._behavior = without_garbage(behavior)
        self._decision = self._decision_of(self._behavior, None)

    def answer(self) -> Answer:
        axis, name = self._axis, self._axis.name
        terms = (self._decision.term, decides(self._behavior))
        if self._is_swayed:
            return Answer(answer="unknown", input=name, reason=self._is_swayed)
        inexact = axis.type.kind == "float" and any(Plan(term).calls for term in terms)
        for slack in _SLACKS if inexact else (0.0,):
            last_try = slack in (0.0, _SLACKS[-1])
            budget = (
                self._budget.portion(0.8) if last_try else self._budget.portion(0.25, at_most=2)
            )
            stretches, doubt = self._sweep(slack, budget)
            if doubt != OUT_OF_TIME:
                break
        fields, failure = self._replay(stretches, slack)
        notes = [
            f"Within {slack:.3%} of a boundary, rounding may change the decision again."
        ] * inexact
        doubt = (
            failure
            or doubt
            or next((str(s.stop) for s in stretches if s.stop and s.stop.cause not in FAULTS), None)
        )
        doubt = doubt or self._doubt(stretches)
        if doubt:  # what was replayed of it is no evidence of an answer
            fields = {"findings": fields.get("findings", ())}
        plain = [axis.type.plain(axis.type.at(stretch.first)) for stretch in stretches]
        return Answer(
            answer="unknown" if doubt else "yes" if len(stretches) > 1 else "no",
            reason=doubt,
            input=name,
            regions=tuple(map(self._region, stretches)),
            boundaries=tuple(value for value in plain[1:] if value == value and value is not None),
            notes=tuple(notes) if len(stretches) > 1 else (),
            **fields,
        )

    def _doubt(self, stretches: list[_Stretch]) -> str | None:
        """Return why stretches that the formulas give, and whose ends repeat, are no proof."""
        stops = [stretch.stop for stretch in stretches]
        if stops and all(stop and stop.cause is Cause.UNDEFINED for stop in stops):
            return f"{stops[0]}, after which the program could do anything"
        if found := self._encoding.disagreement(self._behavior, self._budget):
            return found[0]

        def strays(wider: Encoding, behavior: Behavior) -> Term:
            """Say that a fraction within a stretch is decided otherwise than the stretch."""
            (axis,), decision = wider.axes, self._decision_of(behavior, None, wider)
            ends = [[axis.type.position(float(end)) for end in one[:2]] for one in stretches]
            inside = [axis.type.between(axis.variable, *pair) for pair in ends]
            differ = [f.negate(_is(decision, one.decision)) for one in stretches]
            return f.any_of(map(f.both, inside, differ))

        return self._encoding.between_integers(strays, self._budget)

    def _decision_of(self, behavior: Behavior, point: Any, of: Encoding | None = None) -> Typed:
        query = self._encoding.query
        if query.outcome:
            return Typed((of or self._encoding).outcome(behavior, point), Scalar.boolean())
        if (behavior.outputs and RESULT not in behavior.outputs) or not (
            behavior.outputs or behavior.stops
        ):
            raise InputError(f"{query.origin}: there is no single result, so give an outcome.")
        return behavior.outputs.get(RESULT, Typed(f.all_of([]), Scalar.boolean()))

    def _sweep(self, slack: float, budget: Budget) -> tuple[list[_Stretch], str | None]:
        """Go up the input's values. Return the stretches so far, and why there are no more."""
        encoding, axis = self._encoding, self._axis
        low, high = axis.type.span
        # NaN or "missing" comes last in the order, but continues no stretch of numbers.
        apart = axis.type.missing or (axis.type.kind == "float" and axis.type.low is None)
        allowed, stretches = Scan(encoding.assumed, axis), list[_Stretch]()
        start, sure = allowed.first(low, high - apart, budget)
        while start is not None and sure and len(stretches) < MAX_REGIONS:
            decision, stop, differs = self._at(start)
            formula = f.both(encoding.assumed, differs)
            encoding.query.record.formulas.append(
                (
                    f"the decision differs from that at {axis.type.plain(axis.type.at(start))}",
                    formula,
                )
            )
            scan = Scan(formula, axis, slack)
            clear = min(scan.beyond(start, 1) if stretches else start, high - apart)
            following, sure = scan.first(clear, high - apart, budget)
            if sure:
                last = allowed.first(
                    high - apart if following is None else following - 1, start, budget, start
                )
                stretches.append(_Stretch(start, last.position or 0, decision, stop))
                sure = last.sure
            start = following
        if not sure:
            return stretches, OUT_OF_TIME
        if start is not None:
            return (
                stretches,
                f"it changes over {MAX_REGIONS} times; narrow the range, or give an outcome",
            )
        if apart and allowed.holds(high):
            decision, stop, _ = self._at(high)
            if not (len(stretches) == 1 and stretches[0][2:] == (decision, stop)):
                stretches.append(_Stretch(high, high, decision, stop))
        return stretches, None

    def _at(self, position: int) -> tuple[Any, Stop | None, Term]:
        """Return the decision or the stop at a position, and the formula for any other."""
        point, behavior = {self._axis.variable: self._axis.type.at(position)}, self._behavior
        if stop := stop_at(behavior, point):
            return None, stop, f.negate(stops_at(behavior, lambda each: str(each) == str(stop)))
        term, scalar = self._decision
        code = Plan(term).at(point)
        same = f.both(decides(behavior), f.equal(term, constant(code, term.sort)))
        return scalar.plain(code), None, f.negate(same)

    def _region(self, stretch: _Stretch) -> Region:
        low, high = (self._axis.type.plain(self._axis.type.at(end)) for end in stretch[:2])
        return Region(
            low=low, high=high, decision=stretch.decision, stops=stretch.stop and str(stretch.stop)
        )

    def _replay(self, stretches: list[_Stretch], slack: float) -> tuple[dict[str, Any], str | None]:
        """Run both ends of each stretch. The scenario is the nearest with another decision."""
        encoding, axis = self._encoding, self._axis
        findings: dict[str, Finding] = {}
        shown: list[tuple[bool, float, int, dict[str, Any]]] = []
        logged = None if axis.fact is None else self._at(axis.type.position(axis.fact))[0]
        for stretch in stretches:
            if stretch.stop and stretch.stop.cause not in FAULTS:
                continue
            for end, inward in ((stretch.first, 1), (stretch.last, -1)):
                for position in self._inside(stretch, end, inward, slack):
                    point = {axis.variable: axis.type.at(position)}
                    run = encoding.replay(point, self._budget.portion(0.5))
                    if _agrees(
                        stretch, run, None if run.stops else self._decision_of(run, point).plain
                    ):
                        break
                else:
                    return {}, f"a boundary did not repeat on {encoding.subject.replayer}"
                if run.stops:
                    findings.setdefault(str(run.stops[0]), finding(encoding, point, run.stops[0]))
                elif stretch.decision != logged:
                    value = axis.type.plain(point[axis.variable])
                    odd = value is None or (isinstance(value, float) and not math.isfinite(value))
                    shown.append(
                        (odd, distance(axis, point), len(shown), evidence(encoding, point, run))
                    )
        fields = (
            min(shown)[-1]
            if shown and len(stretches) > 1
            else {"replayed": encoding.subject.replayer}
        )
        return {**fields, "findings": tuple(findings.values())}, None

    def _inside(self, stretch: _Stretch, end: int, inward: int, slack: float) -> Iterator[int]:
        """Yield an end and then, as a model's own library may round otherwise, a place past it."""
        yield end
        if slack:
            moved = Scan(self._decision.term, self._axis, slack).beyond(end, inward)
            yield min(max(moved, stretch.first), stretch.last)


def _is(value: Typed, plain: Any) -> Term:
    try:
        return f.equal(value.term, constant(value.type.code(plain), value.term.sort))
    except InputError:  # its type has no such value
        return FALSE


def _agrees(stretch: _Stretch, run: Behavior, decision: Any) -> bool:
    if stretch.stop or run.stops:
        return bool(stretch.stop and run.stops)
    return bool(
        decision == stretch.decision
        or (decision != decision and stretch.decision != stretch.decision)
    )
