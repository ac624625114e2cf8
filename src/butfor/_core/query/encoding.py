"""One question as formulas: what is free, what is assumed, and what the subject does there."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from butfor._core.errors import InputError, abridge, suggest
from butfor._core.programs.conditions import condition
from butfor._core.programs.scalar import ABSENT, Plain, Scalar, Typed
from butfor._core.programs.subject import (
    FAULTS,
    Behavior,
    Cause,
    Stop,
    decides,
    is_result,
    is_within,
    stops_at,
)
from butfor._core.programs.trials import Axis, cross_check, some_points
from butfor._core.query.query import Query
from butfor._core.query.wording import spelled
from butfor._core.results.case import BEFORE
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.evaluation import Plan, Point
from butfor._core.smt.satisfy import satisfy
from butfor._core.smt.solver import Solution
from butfor._core.smt.terms import FALSE, TRUE, Term, constant, variable
from butfor._core.space import expression as syntax
from butfor._core.space.expression import Apply, Expression

_MOST_SUGGESTED = 200
_HAS_PARTS = Typed(ABSENT.term, Scalar.one_of(["(a structure)"], "text", closed=False))


@dataclass(frozen=True)
class Assumption:
    text: str
    term: Term
    facts: tuple[str, ...] = ()  # the logged values that it reads, as text


class Encoding:
    def __init__(self, query: Query, varied: Sequence[str] | None = None) -> None:
        """By default what the question varies is free. For why, that is nothing."""
        self.query, self.subject = query, query.subject
        if varied is None:
            varied = () if query.question.kind == "why" else query.varied
        inputs, facts = self.subject.inputs, query.facts
        self.axes = [
            Axis(
                name,
                inputs[name].type,
                variable(name, inputs[name].type.sort),
                facts.get(name, inputs[name].initial),
            )
            for name in varied
        ]
        given = {name: constant(code, inputs[name].type.sort) for name, code in facts.items()}
        given |= {axis.name: axis.variable for axis in self.axes}
        self.terms = {name: given[name] for name in inputs if name in given}
        named = query.outcome.names if query.outcome else ()
        used = {x.removeprefix(BEFORE) for one in query.assume for x in one.names}
        used |= {x.removeprefix(BEFORE) for x in named if x.startswith(BEFORE)}
        unset = (n for n, one in inputs.items() if one.initial is None and n not in given)
        if absent := [
            n
            for n in unset
            if n in used or not inputs[n].spare or (n in named and not inputs[n].lasting)
        ]:
            raise InputError(f"{query.origin}: {abridge(absent)} must be in facts or in vary.")
        self._results = list(filter(is_result, named)) if self.subject.outputs is None else []
        self._met: dict[str, Typed] = {}  # the parts of the result that some run has had
        self._truths: dict[str, bool] = {}
        self.reads = [name for name in named if name in inputs and inputs[name].lasting]
        self.assumptions = list(self._assumptions())
        self.assumed = f.all_of(assumption.term for assumption in self.assumptions)

    def encode(self, budget: Budget) -> Behavior:
        start = budget.elapsed
        behavior = self.subject.encode(self.terms, self.assumed, self.reads, budget)
        self.query.record.executing_seconds += budget.elapsed - start
        self.query.record.paths = max(self.query.record.paths, behavior.paths)
        self._met |= behavior.outputs
        if behavior.outputs and (lost := [x for x in self._results if x not in behavior.outputs]):
            gap = Stop(Cause.LIMIT, f"{lost[0]} cannot be followed")
            return replace(behavior, outputs={}, stops=(*behavior.stops, gap))
        return behavior

    def satisfy(
        self, meaning: str, formula: Term, budget: Budget, guess: Point | None = None
    ) -> Solution:
        """Decide a formula under the assumptions. With "sat", every varied input has a value."""
        formula = f.both(self.assumed, formula)
        self.query.record.formulas.append((meaning, formula))
        if guess is not None:
            plan = Plan(formula)
            if plan.at(point := {**dict.fromkeys(plan.variables, 0), **guess}):
                return Solution("sat", point)
        solution = satisfy(formula, budget)
        return replace(solution, values={**self.unconstrained, **solution.values})

    @property
    def unconstrained(self) -> Point:
        """Values for inputs that a formula does not mention: as logged, or else zero."""
        zero = {axis.variable: constant(0, axis.type.sort).detail for axis in self.axes}
        return zero | {axis.variable: axis.fact for axis in self.axes if axis.fact is not None}

    def at(self, point: Point) -> dict[str, Term]:
        return {
            name: term if term.is_constant else constant(point[term], term.sort)
            for name, term in self.terms.items()
        }

    def run(self, point: Point, budget: Budget) -> Behavior:
        return self.subject.run(self.at(point), self.reads, budget)

    def replay(self, point: Point, budget: Budget) -> Behavior:
        return self.subject.replay(self.at(point), self.reads, budget)

    def replay_all(self, points: Sequence[Point], budget: Budget) -> list[Behavior]:
        return self.subject.replay_all(map(self.at, points), self.reads, budget)

    def some_points(self, behavior: Behavior, budget: Budget, *count: int) -> list[Point]:
        start = satisfy(self.assumed, budget.limited(max(1.0, budget.remaining / 4))).values
        return some_points(
            self.axes, self.assumed, {**self.unconstrained, **start}, behavior, *count
        )

    def disagreement(self, behavior: Behavior, budget: Budget) -> tuple[str, Point | None] | None:
        """Compare the formulas with real runs, as `cross_check` does. Every proof needs this."""
        points = self.some_points(behavior, budget)
        if found := cross_check(self.subject, behavior, points, self.run, budget):
            return found
        logged = self.unconstrained
        if any(axis.fact is None for axis in self.axes) or Plan(self.assumed).at(logged):
            return None
        # The formulas need not hold of a logged run that is not assumed, so it gets its own.
        own = self.subject.encode(self.at(logged), TRUE, self.reads, budget.limited(1.0))
        found = cross_check(self.subject, own, [logged], self.run, budget)
        return (found[0], None) if found and found[1] is not None else None

    def between_integers(
        self, refutes: Callable[["Encoding", Behavior], Term] | None, budget: Budget
    ) -> str | None:
        """Return why a proof fails, or may, if numbers of no stated type need not be whole.

        `refutes` gives the runs that would go against the proof; with None, any scenario does.
        """
        names = [axis.name for axis in self.axes if axis.name in self.subject.taken_as_whole]
        stated = {assumption.text for assumption in self.assumptions}
        names = [name for name in names if f"{name} % 1 == 0" not in stated]
        groups = [names] if names else []
        for group in groups:
            subject = self.subject.with_fractions(group)
            facts = subject.coded(self.subject.plain(self.query.facts), self.query.origin)
            query = replace(self.query, subject=subject, facts=facts)
            try:
                wider = Encoding(query, [axis.name for axis in self.axes])
                behavior = wider.encode(budget.portion(0.4)) if refutes else Behavior()
                goal = f.both(decides(behavior), refutes(wider, behavior)) if refutes else TRUE
            except InputError:  # an expression such as `x & 1` is about whole numbers only
                behavior, goal = Behavior({}, (Stop(Cause.CRASH, "TypeError"),)), FALSE
            goal = f.either(goal, stops_at(behavior, lambda stop: stop.cause not in FAULTS))
            # One that must be whole, such as an index, crashes the runs that the rest need.
            if group is names and any("TypeError" in stop.reason for stop in behavior.stops):
                groups += [[name] for name in names if len(names) > 1]
                groups += [[x for x in names if x != name] for name in names if len(names) > 2]
            if goal is FALSE:
                continue
            if wider.satisfy("a fraction refutes it", goal, budget.portion(0.7)).status != "unsat":
                return (
                    f"this is proved for whole numbers only, and the code states no type for "
                    f'{abridge(group, 6)}: assume "{group[0]} % 1 == 0", or log it as a float'
                )
        return None

    def outcome(self, behavior: Behavior, point: Point | None = None) -> Term:
        """Return the outcome's formula or, for a run at a point, its truth."""
        assert self.query.outcome
        if not behavior.outputs and behavior.stops:
            return FALSE
        before = self._scope(self.terms if point is None else self.at(point), self.query.outcome)
        after = {name: self._labeled(name, output) for name, output in behavior.outputs.items()}
        for name in self._results if point is not None else ():  # a run may lack a part
            has_parts = name not in after and any(is_within(part, name) for part in after)
            after.setdefault(name, _HAS_PARTS if has_parts else ABSENT)
        earlier = {BEFORE + name: one for name, one in before.maps[0].items()}
        return condition(self.query.outcome, ChainMap(after, earlier, *before.maps))

    def holds(self, run: Behavior, point: Point) -> bool:
        """Tell whether the outcome is true of a real run."""
        self._met |= run.outputs
        key = repr([
            bool(run.stops), [x.plain for x in run.outputs.values()], list(run.outputs),
            [point[variable] for variable in self._in_outcome],
        ])  # fmt: skip
        if key not in self._truths:
            self._truths[key] = self.outcome(run, point) is TRUE
        return self._truths[key]

    @cached_property
    def _in_outcome(self) -> list[Term]:
        names = (
            {x.removeprefix(BEFORE) for x in self.query.outcome.names} if self.query.outcome else ()
        )
        return [axis.variable for axis in self.axes if axis.name in names]

    def check_results(self) -> None:
        """Refuse an outcome that names a part of the result which no run so far has had."""
        if self._met and any(name not in self._met for name in self._results):
            assert self.query.outcome
            name = next(name for name in self._results if name not in self._met)
            raise self.query.outcome.error(f"no name {name!r}. {suggest(name, self._met)}")

    def check_names(self) -> None:
        """Refuse an outcome that is malformed before any work is done, as far as that can be."""
        if self.query.outcome and (results := self.subject.outputs) is not None:
            self.outcome(Behavior({n: Typed(variable(n, t.sort), t) for n, t in results.items()}))

    def scenario(self, point: Point) -> dict[str, Plain]:
        inputs = self.subject.inputs
        return {name: inputs[name].type.plain(term.detail) for name, term in self.at(point).items()}

    def changed(self, point: Point) -> list[Axis]:
        logged = (axis for axis in self.axes if axis.fact is not None)
        return [axis for axis in logged if not Plan(axis.as_logged).at(point)]

    def _labeled(self, name: str, value: Typed) -> Typed:
        """Let an expression use the labels that the case gives to a value."""
        aliases = dict(value.type.aliases)
        for text, label in self.query.vocabulary.labels.get(name, {}).items():
            try:
                aliases[label] = value.type.position(value.type.code(text))
            except InputError:
                continue  # a label for a value that this type lacks names nothing
        usable = aliases and value.type.kind != "float"
        return Typed(value.term, replace(value.type, aliases=aliases)) if usable else value

    def _scope(self, terms: Mapping[str, Term], expression: Expression) -> ChainMap[str, Typed]:
        inputs = self.subject.inputs
        wanted = {name.removeprefix(BEFORE) for name in expression.names} & inputs.keys()
        # All the names are there only for the sake of a misspelled one's message.
        strange = (x for x in expression.names if not is_result(x) and x not in inputs)
        if any(x not in self.subject.constants for x in strange) and len(inputs) <= _MOST_SUGGESTED:
            wanted = set(inputs)
        values = {
            name: self._labeled(
                name,
                Typed(
                    terms.get(name) or constant(inputs[name].initial, inputs[name].type.sort),
                    inputs[name].type,
                ),
            )
            for name in wanted
            if name in terms or inputs[name].initial is not None
        }
        return ChainMap(values, dict(self.subject.constants))

    def _assumptions(self) -> Iterator[Assumption]:
        for axis in self.axes:
            yield Assumption(
                f"{axis.name} is {_domain(axis.type)}", axis.type.admits(axis.variable)
            )
        for text, term in self.subject.requires(self.terms).items():
            yield Assumption(text, term)
        for expression in self.query.assume:
            if results := [name for name in expression.names if is_result(name)]:
                raise expression.error(
                    f"{results[0]} belongs in the outcome; assume is about inputs."
                )
            scope = self._scope(self.terms, expression)
            for part in _parts(expression.term):
                read = [
                    name
                    for name in dict.fromkeys(syntax.names_in(part))
                    if name in self.subject.inputs
                ]
                fixed = (
                    f"{n} = {scope[n].plain}, as logged" for n in read if scope[n].term.is_constant
                )
                yield Assumption(spelled(part), condition(expression, scope, part), tuple(fixed))
        if self.query.question.exclude_logged:
            if unlogged := [axis.name for axis in self.axes if axis.fact is None]:
                raise InputError(
                    f"{self.query.origin}: exclude_logged needs a fact for {abridge(unlogged)}."
                )
            same = f.all_of(f.either(a.as_logged, _equal_as_numbers(a)) for a in self.axes)
            yield Assumption("the logged scenario is left out", f.negate(same))


def _equal_as_numbers(axis: Axis) -> Term:
    if axis.type.kind != "float":
        return FALSE
    return f.apply("fp.eq", axis.variable, constant(axis.fact, axis.type.sort))


def _domain(scalar: Scalar) -> str:
    if scalar.closed:
        return f"one of {abridge(scalar.labels.values(), 8)}"
    return f"of type {scalar.name}" if scalar.low is None else f"from {scalar.low} to {scalar.high}"


def _parts(term: syntax.Term) -> Iterator[syntax.Term]:
    if isinstance(term, Apply) and term.operator == "and":
        for operand in term.operands:
            yield from _parts(operand)
    else:
        yield term
