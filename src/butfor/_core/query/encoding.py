"""One question as formulas: what is free, what is assumed, and what the subject does there."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from butfor._core.errors import InputError, abridge
from butfor._core.programs.conditions import condition
from butfor._core.programs.scalar import Plain, Scalar, Typed
from butfor._core.programs.subject import (
    FAULTS,
    Behavior,
    Cause,
    Stop,
    decides,
    is_result,
    stops_at,
)
from butfor._core.programs.trials import Axis, check_points, cross_check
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
        if absent := [n for n, one in inputs.items() if one.initial is None and n not in given]:
            raise InputError(f"{query.origin}: {abridge(absent)} must be in facts or in vary.")
        named = query.outcome.names if query.outcome else ()
        self.reads = [name for name in named if name in inputs and inputs[name].lasting]
        self.assumptions = list(self._assumptions())
        self.assumed = f.all_of(assumption.term for assumption in self.assumptions)

    def encode(self, budget: Budget) -> Behavior:
        start = budget.elapsed
        behavior = self.subject.encode(self.terms, self.assumed, self.reads, budget)
        self.query.record.executing_seconds += budget.elapsed - start
        self.query.record.paths = max(self.query.record.paths, behavior.paths)
        return behavior

    def satisfy(self, meaning: str, formula: Term, budget: Budget) -> Solution:
        """Decide a formula under the assumptions. With "sat", every varied input has a value."""
        formula = f.both(self.assumed, formula)
        self.query.record.formulas.append((meaning, formula))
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

    def disagreement(self, behavior: Behavior, budget: Budget) -> tuple[str, Point | None] | None:
        """Compare the formulas with real runs, as `cross_check` does. Every proof needs this."""
        start = satisfy(self.assumed, budget.limited(max(1.0, budget.remaining / 4))).values
        points = check_points(self.axes, self.assumed, {**self.unconstrained, **start}, behavior)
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
        earlier = {BEFORE + name: one for name, one in before.maps[0].items()}
        return condition(self.query.outcome, ChainMap(after, earlier, *before.maps))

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
        if len(wanted) < len(set(expression.names)) and len(inputs) <= _MOST_SUGGESTED:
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
