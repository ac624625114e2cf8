"""Answers did, would and might: a search for a scenario, or a proof that there is none."""

import math
from dataclasses import dataclass, field
from typing import Any

from butfor._core.programs.exploration import ENDLESS_LOOP
from butfor._core.programs.subject import (
    GARBAGE,
    Behavior,
    Cause,
    Stop,
    decides,
    reads_garbage,
    stop_at,
    stops_at,
)
from butfor._core.query.answer import Answer, Finding
from butfor._core.query.nearest import Nearest, further
from butfor._core.query.setting import Setting
from butfor._core.query.trials import trial_points
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.evaluation import Plan, Point
from butfor._core.smt.satisfy import satisfy
from butfor._core.smt.terms import FALSE, TRUE, Term, variables_in

MAX_FINDINGS = 3  # of each kind

FAULTS = (Cause.CRASH, Cause.UNDEFINED)

_POLISH_SECONDS = 3.0  # for making a scenario the nearest, once the answer is known
_TRIAL_SECONDS = 0.5
_LOGGED_RUN_SECONDS = 1.0


def vacuity(setting: Setting, budget: Budget) -> Answer | None:
    """Return the answer if the assumptions cannot all hold, or are not known to."""
    solution = setting.satisfy("the assumptions can hold", TRUE, budget.portion(0.5))
    if solution.status == "sat":
        return None
    if solution.status == "unknown":
        return Answer(
            answer="unknown",
            reason=f"whether the assumptions can hold is not known: {solution.reason}",
        )
    needed = [each for each in setting.assumptions if each.term is not TRUE]
    for each in list(needed):
        rest = [other for other in needed if other is not each]
        if satisfy(f.all_of(other.term for other in rest), budget.portion(0.25)).status == "unsat":
            needed = rest
    conflict = [*(each.text for each in needed), *(fact for each in needed for fact in each.facts)]
    if len(conflict) == 1:  # then it is the type of an input that rules it out
        names = {each.detail for each in variables_in(needed[0].term)}
        conflict += [f"{a.name} is of type {a.type.name}" for a in setting.axes if a.name in names]
    conflict = list(dict.fromkeys(conflict))
    reason = (
        f"{'these cannot all' if len(conflict) > 1 else 'this cannot'} hold: {'; '.join(conflict)}"
    )
    return Answer(answer="vacuous", reason=reason, conflict=tuple(conflict))


def evidence(setting: Setting, point: Point, run: Behavior) -> dict[str, Any]:
    """Return the fields of an answer that show a scenario, from its replay."""
    return {
        "scenario": setting.scenario(point),
        "changed": {axis.name: axis.type.plain(axis.fact) for axis in setting.changed(point)},
        "outputs": {name: value.plain for name, value in run.outputs.items()},
        "replayed": setting.subject.replayer,
    }


def finding(setting: Setting, point: Point, stop: Stop) -> Finding:
    kind: Any = stop.cause.value
    return Finding(
        kind=kind, reason=stop.reason, place=stop.place, scenario=setting.scenario(point)
    )


def logged_run(setting: Setting, point: Point, budget: Budget) -> Behavior:
    """Run one scenario. Only its formulas can show that it reads what the case does not give."""
    terms = setting.at(point)
    brief = budget.portion(0.25, at_most=_LOGGED_RUN_SECONDS)
    encoded = setting.subject.encode(terms, TRUE, setting.reads, brief)
    stop = next((each for each in encoded.stops if each.condition is TRUE), None)
    if stop and (stop.cause is Cause.UNDESCRIBED or stop.reason == ENDLESS_LOOP):
        return Behavior({}, (stop,))
    if reads_garbage(*(each.term for each in encoded.outputs.values())):
        return Behavior({}, (Stop(Cause.UNDESCRIBED, GARBAGE),))
    return setting.run(point, budget)


def did(setting: Setting, budget: Budget) -> Answer:
    run, record = logged_run(setting, {}, budget), setting.inquiry.record
    record.paths, record.executing_seconds = 1, budget.elapsed
    if not run.stops:
        holds = setting.outcome(run, {})
        record.formulas.append(("the outcome is false of the logged run", f.negate(holds)))
        return Answer(answer="yes" if holds is TRUE else "no", **evidence(setting, {}, run))
    stop = run.stops[0]
    findings = (finding(setting, {}, stop),) if stop.cause in FAULTS else ()
    if stop.cause is Cause.CRASH:
        return Answer(answer="no", findings=findings, **evidence(setting, {}, run))
    return Answer(answer="unknown", reason=str(stop), findings=findings)


@dataclass
class Search:
    """Looks for a scenario in which the outcome is `wanted`.

    A crash gives no decision, so the outcome is false of it. After undefined behavior another
    build could decide anything, so no proof covers such a run.
    """

    setting: Setting
    wanted: bool
    budget: Budget
    polish: bool = True
    _findings: dict[tuple[str | None, str], Finding] = field(default_factory=dict)
    _example: dict[str, Any] | None = None
    _doubt: str | None = None

    def answer(self) -> Answer:
        behavior = self.setting.encode(self.budget.portion(0.6))
        outcome = self.setting.outcome(behavior)
        self._find_gap(behavior)
        self._find(
            behavior, f.both(decides(behavior), outcome if self.wanted else f.negate(outcome))
        )
        if self.polish or not self._example:
            for cause in FAULTS:
                self._find_faults(behavior, cause)
        if not self._example and self._doubt:
            self._try_runs({stop.cause for stop in behavior.stops})
        faults = tuple(self._findings.values())
        shared: dict[str, Any] = {
            "findings": faults[: 2 * MAX_FINDINGS],
            "notes": self._notes(behavior),
        }
        if self._example:
            return Answer(answer="yes" if self.wanted else "no", **self._example, **shared)
        for each in faults:
            if each.kind != "crash":
                self._doubt = (
                    f"{each.place}: {each.reason}, after which the program could do anything"
                )
        if self._doubt:
            return Answer(answer="unknown", reason=self._doubt, **shared)
        return Answer(answer="no" if self.wanted else "yes", **shared)

    def _find(self, behavior: Behavior, goal: Term) -> None:
        meaning = f"a run decides, and the outcome is {str(self.wanted).lower()}"
        solution = self.setting.satisfy(meaning, goal, self.budget.portion(0.7))
        if solution.status == "unknown":
            self._doubt = self._doubt or solution.reason
        if solution.status != "sat":
            return
        point, sure = self._nearest(goal, solution.values, self.budget)
        # At the very edge of a decision, a model's own library may round the other way.
        nudged = [further(self.setting.axes, point, share) for share in (1e-6, 1e-4, 1e-2)]
        allowed = Plan(self.setting.assumed).at
        for each in (point, *filter(allowed, nudged), solution.values):
            if self._judge(each, self.setting.run(each, self._to_replay())) and self._example:
                self._example["nearest"] = sure and (each is point or each is not solution.values)
                return
        self._doubt = (
            GARBAGE
            if reads_garbage(goal)
            else f"a scenario did not repeat on {self.setting.subject.replayer}"
        )

    def _nearest(self, goal: Term, point: Point, budget: Budget) -> tuple[Point, bool]:
        if not self.polish:
            return point, False
        budget = budget.portion(0.5, at_most=max(_POLISH_SECONDS, budget.remaining / 10))
        search = Nearest(f.both(self.setting.assumed, goal), self.setting.axes, budget)
        return search.find(point), search.sure

    def _to_replay(self) -> Budget:
        return self.budget.portion(0.5)

    def _judge(self, point: Point, run: Behavior) -> bool:
        """Take note of what a real run shows, and tell whether it is the scenario looked for."""
        stop = run.stops[0] if run.stops else None
        if stop and stop.cause in FAULTS:
            self._findings.setdefault((stop.place, stop.reason), finding(self.setting, point, stop))
        if stop and stop.cause is not Cause.CRASH:
            return False
        found = self.setting.outcome(run, point) is (TRUE if self.wanted else FALSE)
        if found and not self._example:
            self._example = {**evidence(self.setting, point, run), "nearest": False}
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
            solution = self.setting.satisfy(f"a run ends in {cause.value}", goal, budget)
            if solution.status != "sat":
                if solution.status == "unknown" and decisive and not seen:
                    self._doubt = f"{cause.value} was not ruled out: {solution.reason}"
                return
            budget = budget.portion(at_most=_POLISH_SECONDS)
            point, _ = self._nearest(goal, solution.values, budget)
            stop, run = stop_at(behavior, point), self.setting.run(point, self._to_replay())
            seen.add(str(stop))
            self._judge(point, run)
            if decisive and not self._example:
                self._doubt = self._doubt or str(stop)

    def _find_gap(self, behavior: Behavior) -> None:
        gaps = [stop for stop in behavior.stops if stop.cause not in FAULTS]
        if gaps:
            goal = stops_at(behavior, lambda stop: stop.cause not in FAULTS)
            solution = self.setting.satisfy(
                "a run cannot be followed", goal, self.budget.portion(0.3)
            )
            if solution.status != "unsat":
                stop = stop_at(behavior, solution.values) if solution.status == "sat" else None
                self._doubt = str(stop or gaps[0])

    def _try_runs(self, causes: set[Cause]) -> None:
        """Run scenarios one by one. If they are all that there are, that is a proof too."""
        if Cause.UNDESCRIBED in causes or self._doubt == GARBAGE:
            return
        points, complete = trial_points(self.setting)
        complete &= Cause.UNMODELED not in causes  # what we cannot follow may differ next time
        slow = 0
        for point in points:
            if self.budget.spent or slow > 2:
                return
            run = self.setting.run(point, self.budget.portion(at_most=_TRIAL_SECONDS))
            if self._judge(point, run):
                return
            complete &= not run.stops or run.stops[0].cause is Cause.CRASH
            slow += bool(run.stops) and run.stops[0].cause is Cause.LIMIT
        if complete:
            self._doubt = None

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
