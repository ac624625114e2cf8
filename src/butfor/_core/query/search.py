"""Answers did, would and might: a search for a scenario, or a proof that there is none."""

import math
from collections.abc import Iterable
from typing import Any

from butfor._core.programs.exploration import ENDLESS_LOOP
from butfor._core.programs.subject import (
    FAULTS,
    Behavior,
    Cause,
    Stop,
    decides,
    stop_at,
    stops_at,
)
from butfor._core.query.encoding import Encoding
from butfor._core.query.nearest import Nearest, further
from butfor._core.query.runs import Runs
from butfor._core.results.ask import Answer, Finding
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.evaluation import Plan, Point
from butfor._core.smt.satisfy import satisfy
from butfor._core.smt.terms import FALSE, TRUE, Term, variables_in

MAX_FINDINGS = 3  # of each kind

_POLISH_SECONDS = 3.0  # for making a scenario the nearest, once the answer is known
_FIRST_RUNS, _FIRST_SECONDS = 12, 0.1  # before any formula is made
_SEARCH_RUNS = 500


def _polish_seconds(budget: Budget) -> float:
    return max(_POLISH_SECONDS, budget.remaining / 10)


def vacuity(encoding: Encoding, budget: Budget) -> Answer | None:
    """Return the answer if the assumptions cannot all hold, or are not known to."""
    solution = encoding.satisfy("the assumptions can hold", TRUE, budget.portion(0.5))
    if solution.status == "sat":
        return None
    if solution.status == "unknown":
        return Answer(
            answer="unknown",
            reason=f"whether the assumptions can hold is not known: {solution.reason}",
        )
    if doubt := encoding.between_integers(None, budget):
        return Answer(answer="unknown", reason=f"no scenario meets the assumptions; {doubt}")
    needed = [assumption for assumption in encoding.assumptions if assumption.term is not TRUE]
    for assumption in list(needed):
        rest = [other for other in needed if other is not assumption]
        if satisfy(f.all_of(other.term for other in rest), budget.portion(0.25)).status == "unsat":
            needed = rest
    conflict = [
        *(assumption.text for assumption in needed),
        *(fact for assumption in needed for fact in assumption.facts),
    ]
    if len(conflict) == 1:  # then it is the type of an input that rules it out
        names = {variable.detail for variable in variables_in(needed[0].term)}
        conflict += [f"{a.name} is of type {a.type.name}" for a in encoding.axes if a.name in names]
    conflict = list(dict.fromkeys(conflict))
    reason = (
        f"{'these cannot all' if len(conflict) > 1 else 'this cannot'} hold: {'; '.join(conflict)}"
    )
    return Answer(answer="vacuous", reason=reason, conflict=tuple(conflict))


def evidence(encoding: Encoding, point: Point, run: Behavior) -> dict[str, Any]:
    """Return the fields of an answer that show a scenario, from its replay."""
    named = encoding.query.outcome.names if encoding.query.outcome else ()
    return {
        "scenario": encoding.scenario(point),
        "changed": {axis.name: axis.type.plain(axis.fact) for axis in encoding.changed(point)},
        "outputs": {
            name: run.outputs[name].plain
            for name in sorted(run.outputs, key=lambda x: x not in named)
        },
        "replayed": encoding.subject.replayer,
    }


def finding(encoding: Encoding, point: Point, stop: Stop) -> Finding:
    kind: Any = stop.cause.value
    return Finding(
        kind=kind, reason=stop.reason, place=stop.place, scenario=encoding.scenario(point)
    )


def did(encoding: Encoding, budget: Budget) -> tuple[Answer, str | None]:
    """Answer by the logged run, and say why another run may differ, if it may."""
    run, record = encoding.replay({}, budget), encoding.query.record
    record.paths, record.executing_seconds = 1, budget.elapsed
    if run.varies:
        return Answer(answer="unknown", reason=run.doubt), run.doubt
    if not run.stops:
        encoding.holds(run, {})
        encoding.check_results()
        holds = encoding.outcome(run, {})
        record.formulas.append(("the outcome is false of the logged run", f.negate(holds)))
        shown = evidence(encoding, {}, run)
        shown["notes"] = (f"This holds of the runs that were made: {run.doubt}.",) * bool(run.doubt)
        return Answer(answer="yes" if holds is TRUE else "no", **shown), run.doubt
    stop = run.stops[0]
    findings = (finding(encoding, {}, stop),) if stop.cause in FAULTS else ()
    if stop.cause is Cause.CRASH:
        return Answer(answer="no", findings=findings, **evidence(encoding, {}, run)), run.doubt
    return Answer(answer="unknown", reason=str(stop), findings=findings), None


class Search:
    """Looks for a scenario in which the outcome is `wanted`.

    A crash gives no decision, so the outcome is false of it. After undefined behavior another
    build could decide anything, so no proof covers such a run.
    """

    def __init__(
        self, encoding: Encoding, wanted: bool, budget: Budget, *, polish: bool = True
    ) -> None:
        self.encoding, self.wanted, self.budget, self.polish = encoding, wanted, budget, polish
        self._runs, self._findings = Runs(encoding), dict[tuple[str | None, str], Finding]()
        self._example: dict[str, Any] | None = None
        self._doubt: str | None = None
        self._warnings: tuple[str, ...] = ()
        self._gap: Stop | None = None  # one that a run may reach

    def answer(self) -> Answer:
        encoding, behavior = self.encoding, Behavior()
        first = self.budget.portion(0.1, at_most=_FIRST_SECONDS)
        points = encoding.some_points(behavior, self.budget, _FIRST_RUNS)
        lead = self._first_among(self._runs.glance(points, first))
        if not (lead is not None and not self.polish and self._judge(lead, self._replay(lead))):
            behavior = self._by_formulas(lead)
        if not self._example and (self._doubt or lead is not None):
            self._by_runs(behavior, lead)
        else:
            encoding.query.record.runs = 0
        encoding.check_results()
        faults = tuple(self._findings.values())
        shared: dict[str, Any] = {
            "findings": faults[: 2 * MAX_FINDINGS],
            "notes": (*self._notes(behavior), *self._warnings),
        }
        if self._example:
            return Answer(answer="yes" if self.wanted else "no", **self._example, **shared)
        for fault in faults:
            if fault.kind != "crash":
                self._doubt = (
                    f"{fault.place}: {fault.reason}, after which the program could do anything"
                )
        if doubt := self._doubt or self.encoding.between_integers(self._sought, self.budget):
            return Answer(answer="unknown", reason=doubt, **shared)
        return Answer(answer="no" if self.wanted else "yes", **shared)

    def _by_formulas(self, lead: Point | None) -> Behavior:
        """With a lead the answer is as good as known, and formulas only find a nearer scenario."""
        whole = self.budget
        self.budget = self._runs.for_formulas(whole)
        if lead is not None:
            self.budget = self.budget.portion(at_most=2 * _polish_seconds(whole))
        behavior = self.encoding.encode(self.budget.portion(0.6))
        self._find_gap(behavior)
        self._find(f.both(decides(behavior), self._sought(self.encoding, behavior)), lead)
        for cause in FAULTS if self.polish or not self._example else ():
            self._find_faults(behavior, cause)
        self.budget = whole
        if not (self._example or self._doubt) and (
            found := self.encoding.disagreement(behavior, whole)
        ):
            self._doubt, point = found
            self._gap = Stop(Cause.UNMODELED, self._doubt)
            if point is not None:
                self._judge(point, self._replay(point))
        return behavior

    def _by_runs(self, behavior: Behavior, lead: Point | None) -> None:
        """Search the real program. To have run every scenario is a proof too."""
        encoding, runs = self.encoding, self._runs
        if lead is None:
            points = encoding.some_points(behavior, self.budget, _SEARCH_RUNS)
            endless = Plan(stops_at(behavior, lambda stop: stop.reason == ENDLESS_LOOP))
            if set(endless.variables) <= encoding.unconstrained.keys():
                points = [point for point in points if not endless.at(point)]
            lead = self._first_among(runs.some(points, self.budget.portion(0.4)))
            encoding.check_results()
        if lead is not None:
            budget = self.budget.portion(0.5, at_most=3 * _polish_seconds(self.budget))
            nearer = runs.nearer(lead, self._works, budget) if self.polish else lead
            if self._show([nearer, lead], nearest=False):
                return
            self._doubt = self._doubt or f"a scenario did not repeat on {encoding.subject.replayer}"
        if self._gap and self._gap.cause is not Cause.LIMIT:
            return
        if any(
            self._judge(point, run)
            for point, run in runs.every(self.budget.portion(0.9), nearest_first=self.polish)
        ):
            return
        if runs.is_whole:
            self._doubt = None
        elif runs.stop:
            self._doubt = str(runs.stop)
        elif runs.doubt and runs.doubt not in (self._doubt or ""):
            self._doubt = f"{self._doubt}; {runs.doubt}"

    def _first_among(self, runs: Iterable[tuple[Point, Behavior]]) -> Point | None:
        return next((point for point, run in runs if self._shows(point, run)), None)

    def _shows(self, point: Point, run: Behavior) -> bool:
        is_judged = all(stop.cause is Cause.CRASH for stop in run.stops)
        return is_judged and self.encoding.holds(run, point) == self.wanted

    def _works(self, point: Point) -> bool:
        return self._shows(point, self._runs.at(point, self.budget))

    def _show(self, candidates: Iterable[Point], *, nearest: bool) -> bool:
        """Take the first scenario that repeats, in round numbers if it then still does."""
        for point in candidates:
            if self._judge(point, run := self._replay(point)):
                budget = self.budget.limited(_POLISH_SECONDS if self.polish else 0)
                if (rounder := self._runs.rounded(point, self._works, budget)) is not point:
                    self._judge(rounder, self._replay(rounder))
                assert self._example
                self._example["nearest"] = nearest
                return True
            nearest = nearest and self.encoding.subject.tolerance > 0
            if run.stops:
                self._doubt = self._doubt or str(run.stops[0])
        return False

    def _sought(self, encoding: Encoding, behavior: Behavior) -> Term:
        outcome = encoding.outcome(behavior)
        return outcome if self.wanted else f.negate(outcome)

    def _find(self, goal: Term, lead: Point | None) -> None:
        meaning = f"a run decides, and the outcome is {str(self.wanted).lower()}"
        solution = self.encoding.satisfy(meaning, goal, self.budget.portion(0.7), lead)
        if solution.status == "unknown":
            self._doubt = self._doubt or solution.reason
        if solution.status != "sat":
            return
        point, sure = self._nearest(goal, solution.values, self.budget)
        # At the very edge of a decision, a model's own library may round the other way.
        nudged = [further(self.encoding.axes, point, share) for share in (1e-6, 1e-4, 1e-2)]
        near = (point, *filter(Plan(self.encoding.assumed).at, nudged))
        if not (
            self._show(near, nearest=sure and not self._gap)
            or self._show([solution.values], nearest=False)
        ):
            replayer = self.encoding.subject.replayer
            self._doubt = self._doubt or f"a scenario did not repeat on {replayer}"

    def _nearest(self, goal: Term, point: Point, budget: Budget) -> tuple[Point, bool]:
        if not self.polish:
            return point, False
        budget = budget.portion(0.8, at_most=_polish_seconds(budget))
        search = Nearest(f.both(self.encoding.assumed, goal), self.encoding.axes, budget)
        return search.find(point), search.sure

    def _replay(self, point: Point) -> Behavior:
        return self.encoding.replay(point, self.budget.portion(0.5))

    def _judge(self, point: Point, run: Behavior) -> bool:
        """Take note of what a real run shows, and tell whether it is the scenario looked for."""
        stop = run.stops[0] if run.stops else None
        if stop and stop.cause in FAULTS:
            self._findings.setdefault(
                (stop.place, stop.reason), finding(self.encoding, point, stop)
            )
        if found := self._shows(point, run):
            self._example = {**evidence(self.encoding, point, run), "nearest": False}
            self._warnings = (f"This was one run: {run.doubt}.",) * run.varies
        return found

    def _find_faults(self, behavior: Behavior, cause: Cause) -> None:
        # Where they cannot change the answer, findings are an extra, and get little time.
        decisive = not (self._example or self._doubt or (cause is Cause.CRASH and self.wanted))
        budget = self.budget.portion(0.6, at_most=math.inf if decisive else _POLISH_SECONDS)
        seen: set[str] = set()
        while len(seen) < MAX_FINDINGS:
            goal = stops_at(behavior, lambda each: each.cause is cause and str(each) not in seen)
            if goal is FALSE:
                return
            solution = self.encoding.satisfy(f"a run ends in {cause.value}", goal, budget)
            if solution.status != "sat":
                if solution.status == "unknown" and decisive and not seen:
                    self._doubt = f"{cause.value} was not ruled out: {solution.reason}"
                return
            budget = budget.portion(at_most=_POLISH_SECONDS)
            point, _ = self._nearest(goal, solution.values, budget)
            stop, run = stop_at(behavior, point), self._replay(point)
            seen.add(str(stop))
            known = self._example
            self._judge(point, run)
            self._example = known or self._example
            if decisive and not self._example:
                self._doubt = self._doubt or str(stop)

    def _find_gap(self, behavior: Behavior) -> None:
        gaps = [stop for stop in behavior.stops if stop.cause not in FAULTS]
        if gaps:
            goal = stops_at(behavior, lambda stop: stop.cause not in FAULTS)
            solution = self.encoding.satisfy(
                "a run cannot be followed", goal, self.budget.portion(0.3)
            )
            if solution.status != "unsat":
                stop = stop_at(behavior, solution.values) if solution.status == "sat" else None
                self._gap = stop or Stop(Cause.LIMIT, solution.reason)
                self._doubt = str(stop or gaps[-1])

    def _notes(self, behavior: Behavior) -> tuple[str, ...]:
        """Say which texts a result can be, as a misspelled one is no error: it is never met."""
        open_ended = [
            (name, [repr(label) for label in value.type.labels.values()])
            for name, value in behavior.outputs.items()
            if value.type.kind == "label" and not value.type.closed
        ]
        if not self.wanted or self._example:
            return behavior.notes
        return (
            *behavior.notes,
            *(
                f"Here {name} can be at most {', '.join(labels[:12])}."
                for name, labels in open_ended
                if len(labels) <= 12
            ),
        )
