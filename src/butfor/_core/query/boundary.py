"""Answers a boundary question: the stretches of one input over which the decision is the same."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, pairwise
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
from butfor._core.query.runs import Runs
from butfor._core.query.scan import Scan
from butfor._core.query.search import evidence, finding
from butfor._core.results.ask import Answer, Finding, Region
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.evaluation import Plan, Point
from butfor._core.smt.solver import OUT_OF_TIME
from butfor._core.smt.terms import FALSE, Term, constant

MAX_REGIONS = 50

_SEARCH_RUNS = 200  # from which changes are bisected
_TOO_MANY = f"it changes over {MAX_REGIONS} times; narrow the range, or give an outcome"
_SLACKS = (1e-5, 1e-3, 1e-2)  # tried in turn, where a float goes through a model or math.h


class _Stretch(NamedTuple):
    first: int
    last: int
    decision: Any
    stop: Stop | None


class Boundary:
    """By formulas if they serve, else by running every value, and else by a search."""

    def __init__(self, encoding: Encoding, budget: Budget) -> None:
        self._encoding, self._budget, (self._axis,) = encoding, budget, encoding.axes
        self._runs, self._notes = Runs(encoding), list[str]()
        self._for_formulas = self._runs.for_formulas(budget)
        behavior = encoding.encode(self._for_formulas.portion(0.6))
        self._sway = swayed_by_garbage(behavior, encoding.assumed, budget.portion(0.3))
        self._behavior = without_garbage(behavior)
        self._decision = self._decision_of(self._behavior, None)

    def answer(self) -> Answer:
        encoding, axis = self._encoding, self._axis
        if self._sway:
            return Answer(answer="unknown", input=axis.name, reason=self._sway)
        stretches, slack, doubt = self._solved()
        fields, failure = self._replay(stretches, slack)
        gaps = [one.stop for one in stretches if one.stop and one.stop.cause not in FAULTS]
        doubt = failure or (str(gaps[0]) if gaps else doubt)
        can_run = doubt and doubt != _TOO_MANY and all(x.cause is Cause.LIMIT for x in gaps)
        if not doubt and (found := encoding.disagreement(self._behavior, self._budget)):
            doubt = found[0]
        if doubt and can_run and (tried := self._tried()) is not None:
            stretches, slack = tried[:MAX_REGIONS], 0.0
            fields, doubt = self._replay(stretches, slack)
            doubt = _TOO_MANY if len(tried) > MAX_REGIONS else doubt
        elif doubt and self._runs.doubt and self._runs.doubt not in doubt:
            doubt = f"{doubt}; {self._runs.doubt}"
        if doubt := doubt or self._doubt(stretches):
            stretches, fields = self._searched(stretches), {"findings": fields.get("findings", ())}
        elif not can_run:
            encoding.query.record.runs = 0
        encoding.check_results()
        plain = [axis.type.plain(axis.type.at(stretch.first)) for stretch in stretches]
        note = f"Within {slack:.3%} of a boundary, rounding may change the decision again."
        return Answer(
            answer="unknown" if doubt else "yes" if len(stretches) > 1 else "no",
            reason=doubt,
            input=axis.name,
            regions=tuple(map(self._region, stretches)),
            boundaries=tuple(value for value in plain[1:] if value == value and value is not None),
            notes=(note,) if slack and len(stretches) > 1 and not doubt else tuple(self._notes),
            **fields,
        )

    def _solved(self) -> tuple[list[_Stretch], float, str | None]:
        terms, budget = (self._decision.term, decides(self._behavior)), self._for_formulas
        inexact = self._axis.type.kind == "float" and any(Plan(term).calls for term in terms)
        for slack in _SLACKS if inexact else (0.0,):
            is_last = slack in (0.0, _SLACKS[-1])
            own = budget.portion(0.9) if is_last else budget.portion(0.25, at_most=2)
            stretches, doubt = self._sweep(slack, own)
            if doubt != OUT_OF_TIME:
                break
        return stretches, slack, doubt

    def _point(self, position: int) -> Point:
        return {self._axis.variable: self._axis.type.at(position)}

    def _seen(self, position: int, run: Behavior) -> _Stretch:
        if run.stops:
            return _Stretch(position, position, None, run.stops[0])
        if self._encoding.query.outcome:
            return _Stretch(
                position, position, self._encoding.holds(run, self._point(position)), None
            )
        return _Stretch(position, position, self._decision_of(run, None).plain, None)

    def _tried(self) -> list[_Stretch] | None:
        """Run every value, if there are few enough and each run is one that can be repeated."""
        place = self._axis.type.position
        runs = self._runs.every(self._budget.portion(0.9), nearest_first=False)
        seen = [self._seen(place(point[self._axis.variable]), run) for point, run in runs]
        return self._joined(seen) if self._runs.is_whole else None

    def _joined(self, seen: Iterable[_Stretch]) -> list[_Stretch]:
        groups = [
            list(group) for _, group in groupby(sorted(seen, key=lambda x: x.first), _outcome)
        ]
        stretches = [group[0]._replace(last=group[-1].last) for group in groups]
        # NaN or "missing" continues no stretch of numbers, unless there is only one.
        if len(groups) > 1 and len(groups[-1]) > 1 and self._is_apart(groups[-1][-1].first):
            stretches[-1:] = [stretches[-1]._replace(last=groups[-1][-2].last), groups[-1][-1]]
        return stretches

    def _is_apart(self, position: int) -> bool:
        value = self._axis.type.plain(self._axis.type.at(position))
        return self._axis.type.kind != "label" and (value is None or value != value)

    def _searched(self, known: list[_Stretch]) -> list[_Stretch]:
        """Bisect between runs that differ. Each change is real, but others may lie between runs."""
        encoding, axis, runs = self._encoding, self._axis, self._runs
        budget, seen = self._budget.portion(0.9), list[_Stretch]()
        settled = set[int]()  # the positions that are known to follow the one before

        def look(position: int, run: Callable[[Point, Budget], Behavior]) -> _Stretch:
            """Only formulas show some undefined behavior, after which a run decides nothing."""
            stop = stop_at(self._behavior, self._point(position))
            if stop and stop.cause is Cause.UNDEFINED:
                return _Stretch(position, position, None, stop)
            return self._seen(position, run(self._point(position), budget))

        def visit(position: int) -> None:
            at = bisect_left(seen, position, key=lambda one: one.first)
            if not (seen[at:] and seen[at].first == position):
                found = look(position, runs.at)
                if not (found.stop and found.stop.cause is Cause.LIMIT):
                    seen.insert(at, found)

        def changes() -> list[tuple[_Stretch, _Stretch]]:
            return [(a, b) for a, b in pairwise(seen) if _outcome(a) != _outcome(b)]

        points = encoding.some_points(self._behavior, budget, _SEARCH_RUNS)
        drawn = [axis.type.position(point[axis.variable]) for point in points]
        ends = (end for stretch in known for end in stretch[:2])
        for position in chain(drawn[:1], [min(drawn), max(drawn)] if drawn else (), ends, drawn):
            if not runs.can_go_on(budget):
                break
            visit(position)
            while runs.can_go_on(budget):
                pair = next((x for x in changes()[:MAX_REGIONS] if x[1].first not in settled), None)
                if pair is None:
                    break
                a, b = (one.first for one in pair)
                middle = runs.between(self._point(a), 0, a, b, budget)
                settled.add(b) if middle is None else visit(middle)
        cut: float = math.inf
        if rough := next((pair for pair in changes() if pair[1].first not in settled), None):
            cut, (low, high) = rough[1].first, (self._region(one).low for one in rough)
            self._notes.append(f"It changes again between {low} and {high}.")
        stretches = self._joined(one for one in seen if one.first < cut)[:MAX_REGIONS]
        budget = budget.limited(max(1.0, self._budget.remaining))
        for stretch in stretches:  # chance would not give the same again
            again = (look(end, encoding.run) for end in stretch[:2])
            if any(_outcome(one) != _outcome(stretch) for one in again):
                self._notes.clear()
                return []
        return stretches

    def _doubt(self, stretches: list[_Stretch]) -> str | None:
        """Return why stretches that hold of every value of the input's type are still no proof."""
        stops = [stretch.stop for stretch in stretches]
        if stops and all(stop and stop.cause is Cause.UNDEFINED for stop in stops):
            return f"{stops[0]}, after which the program could do anything"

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
            return stretches, _TOO_MANY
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
        logged = None
        if axis.fact is not None and len(stretches) > 1:
            place = axis.type.position(axis.fact)
            around = [one for one in stretches if one.first <= place <= one.last]
            home = around or [
                self._seen(place, encoding.run(self._point(place), self._budget.portion(0.1)))
            ]
            logged = home[0].decision
        for stretch in stretches:
            if stretch.stop and stretch.stop.cause not in FAULTS:
                continue
            for end, inward in ((stretch.first, 1), (stretch.last, -1)):
                for position in self._inside(stretch, end, inward, slack):
                    point = {axis.variable: axis.type.at(position)}
                    run = encoding.replay(point, self._budget.portion(0.5))
                    if _agrees(stretch, run, self._seen(position, run).decision):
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


def _outcome(stretch: _Stretch) -> object:
    decision = stretch.decision
    return "NaN" if decision != decision else (decision,), stretch.stop and str(stretch.stop)


def _is(value: Typed, plain: Any) -> Term:
    try:
        return f.equal(value.term, constant(value.type.code(plain), value.term.sort))
    except InputError:  # its type has no such value
        return FALSE


def _agrees(stretch: _Stretch, run: Behavior, decision: Any) -> bool:
    if stretch.stop or run.stops:
        return bool(stretch.stop and run.stops)
    is_none = all(one is None or one != one for one in (decision, stretch.decision))
    return bool(is_none or decision == stretch.decision)
