"""Answers did, would and might: a search for a scenario, or a proof that there is none."""

import math
from dataclasses import dataclass, field
from typing import Any

from butfor._core.programs.subject import (
    FAULTS,
    Behavior,
    Cause,
    Stop,
    decides,
    stop_at,
    stops_at,
)
from butfor._core.programs.trials import trial_points
from butfor._core.query.encoding import Encoding
from butfor._core.query.nearest import Nearest, distance, further
from butfor._core.results.ask import Answer, Finding
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.evaluation import Plan, Point
from butfor._core.smt.satisfy import satisfy
from butfor._core.smt.terms import FALSE, TRUE, Term, variables_in

MAX_FINDINGS = 3  # of each kind

_POLISH_SECONDS = 3.0  # for making a scenario the nearest, once the answer is known
_TRIAL_SECONDS = 0.5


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
    return {
        "scenario": encoding.scenario(point),
        "changed": {axis.name: axis.type.plain(axis.fact) for axis in encoding.changed(point)},
        "outputs": {name: value.plain for name, value in run.outputs.items()},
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
    if not run.stops:
        holds = encoding.outcome(run, {})
        record.formulas.append(("the outcome is false of the logged run", f.negate(holds)))
        shown = evidence(encoding, {}, run)
        return Answer(answer="yes" if holds is TRUE else "no", **shown), run.doubt
    stop = run.stops[0]
    findings = (finding(encoding, {}, stop),) if stop.cause in FAULTS else ()
    if stop.cause is Cause.CRASH:
        return Answer(answer="no", findings=findings, **evidence(encoding, {}, run)), run.doubt
    return Answer(answer="unknown", reason=str(stop), findings=findings), None


@dataclass
class Search:
    """Looks for a scenario in which the outcome is `wanted`.

    A crash gives no decision, so the outcome is false of it. After undefined behavior another
    build could decide anything, so no proof covers such a run.
    """

    encoding: Encoding
    wanted: bool
    budget: Budget
    polish: bool = True
    _findings: dict[tuple[str | None, str], Finding] = field(default_factory=dict)
    _example: dict[str, Any] | None = None
    _doubt: str | None = None

    def answer(self) -> Answer:
        behavior = self.encoding.encode(self.budget.portion(0.6))
        sought = self._sought(self.encoding, behavior)
        self._find_gap(behavior)
        self._find(behavior, f.both(decides(behavior), sought))
        if self.polish or not self._example:
            for cause in FAULTS:
                self._find_faults(behavior, cause)
        causes = {stop.cause for stop in behavior.stops}
        if not self._example and self._doubt:
            self._try_runs(causes)
        elif not self._example and (found := self.encoding.disagreement(behavior, self.budget)):
            self._doubt, point = found
            if point is None or not self._judge(point, self._replay(point)):
                self._try_runs({*causes, Cause.UNMODELED})
        faults = tuple(self._findings.values())
        shared: dict[str, Any] = {
            "findings": faults[: 2 * MAX_FINDINGS],
            "notes": self._notes(behavior),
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

    def _sought(self, encoding: Encoding, behavior: Behavior) -> Term:
        outcome = encoding.outcome(behavior)
        return outcome if self.wanted else f.negate(outcome)

    def _find(self, behavior: Behavior, goal: Term) -> None:
        meaning = f"a run decides, and the outcome is {str(self.wanted).lower()}"
        solution = self.encoding.satisfy(meaning, goal, self.budget.portion(0.7))
        if solution.status == "unknown":
            self._doubt = self._doubt or solution.reason
        if solution.status != "sat":
            return
        point, sure = self._nearest(goal, solution.values, self.budget)
        # At the very edge of a decision, a model's own library may round the other way.
        nudged = [further(self.encoding.axes, point, share) for share in (1e-6, 1e-4, 1e-2)]
        allowed = Plan(self.encoding.assumed).at
        for candidate in (point, *filter(allowed, nudged), solution.values):
            if self._judge(candidate, run := self._replay(candidate)) and self._example:
                self._example["nearest"] = sure and (
                    candidate is point or candidate is not solution.values
                )
                return
        self._doubt = (
            str(run.stops[0])
            if run.stops
            else f"a scenario did not repeat on {self.encoding.subject.replayer}"
        )

    def _nearest(self, goal: Term, point: Point, budget: Budget) -> tuple[Point, bool]:
        if not self.polish:
            return point, False
        budget = budget.portion(0.5, at_most=max(_POLISH_SECONDS, budget.remaining / 10))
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
        if stop and stop.cause is not Cause.CRASH:
            return False
        found = self.encoding.outcome(run, point) is (TRUE if self.wanted else FALSE)
        if found and not self._example:
            self._example = {**evidence(self.encoding, point, run), "nearest": False}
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
            self._judge(point, run)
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
                self._doubt = str(stop or gaps[0])

    def _try_runs(self, causes: set[Cause]) -> None:
        """Run scenarios one by one. If they are all that there are, that is a proof too."""
        if Cause.UNDESCRIBED in causes:
            return
        encoding, slow = self.encoding, 0
        points, complete = trial_points(encoding.axes, encoding.assumed)
        complete &= Cause.UNMODELED not in causes  # what we cannot follow may differ next time

        def farness(point: Point) -> tuple[int, list[float]]:
            gaps = sorted((distance(axis, point) for axis in encoding.axes), reverse=True)
            return len(encoding.changed(point)), gaps

        for point in sorted(points, key=farness):
            if self.budget.spent or slow > 2:
                return
            run = encoding.replay(point, self.budget.portion(at_most=_TRIAL_SECONDS))
            if self._judge(point, run):
                return
            if complete and run.doubt:
                complete, self._doubt = False, f"{self._doubt}; {run.doubt}"
            complete &= not run.stops or run.stops[0].cause is Cause.CRASH
            slow += bool(run.stops) and run.stops[0].cause is Cause.LIMIT
        if complete:
            self._doubt = encoding.subject.unconfirmed()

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
