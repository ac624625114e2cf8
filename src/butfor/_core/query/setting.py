"""The setting of one question: what is free, what is assumed, and what the subject does there."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from butfor._core.errors import InputError, abridge
from butfor._core.programs.conditions import condition
from butfor._core.programs.scalar import Plain, Scalar, Typed
from butfor._core.programs.subject import Behavior, Subject, is_result
from butfor._core.query.wording import Vocabulary, spelled
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.evaluation import Plan, Point
from butfor._core.smt.satisfy import satisfy
from butfor._core.smt.solver import Solution
from butfor._core.smt.terms import FALSE, Term, constant, variable
from butfor._core.space import expression as syntax
from butfor._core.space.expression import Apply, Expression

BEFORE = "before."

_MOST_SUGGESTED = 200


@dataclass(frozen=True)
class Axis:
    """A varied input, and its logged code if it has one."""

    name: str
    type: Scalar
    variable: Term
    fact: Any

    @property
    def as_logged(self) -> Term:
        return f.equal(self.variable, constant(self.fact, self.type.sort))


@dataclass(frozen=True)
class Assumption:
    text: str
    term: Term
    facts: tuple[str, ...] = ()  # the logged values that it reads, as text


@dataclass
class Record:
    """What answering one question took, and each formula that its answer rests on."""

    executing_seconds: float = 0.0
    paths: int = 0
    formulas: list[tuple[str, Term]] = field(default_factory=list)


@dataclass(frozen=True)
class Inquiry:
    """A question, checked against its subject. `facts` has codes."""

    subject: Subject
    vocabulary: Vocabulary
    origin: str
    facts: Mapping[str, Any]
    assume: Sequence[Expression]
    outcome: Expression | None
    exclude_logged: bool
    record: Record = field(default_factory=Record)


class Setting:
    def __init__(self, inquiry: Inquiry, varied: Sequence[str]) -> None:
        self.inquiry, self.subject = inquiry, inquiry.subject
        inputs, facts = self.subject.inputs, inquiry.facts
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
        if absent := [n for n, each in inputs.items() if each.initial is None and n not in given]:
            raise InputError(f"{inquiry.origin}: {abridge(absent)} must be in facts or in vary.")
        named = inquiry.outcome.names if inquiry.outcome else ()
        self.reads = [name for name in named if name in inputs and inputs[name].lasting]
        self.assumptions = list(self._assumptions())
        self.assumed = f.all_of(each.term for each in self.assumptions)

    def encode(self, budget: Budget) -> Behavior:
        start = budget.elapsed
        behavior = self.subject.encode(self.terms, self.assumed, self.reads, budget)
        self.inquiry.record.executing_seconds += budget.elapsed - start
        self.inquiry.record.paths = max(self.inquiry.record.paths, behavior.paths)
        return behavior

    def satisfy(self, meaning: str, formula: Term, budget: Budget) -> Solution:
        """Decide a formula under the assumptions. With "sat", every varied input has a value."""
        formula = f.both(self.assumed, formula)
        self.inquiry.record.formulas.append((meaning, formula))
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

    def outcome(self, behavior: Behavior, point: Point | None = None) -> Term:
        """Return the outcome's formula or, for a run at a point, its truth."""
        assert self.inquiry.outcome
        if not behavior.outputs and behavior.stops:
            return FALSE
        before = self._scope(self.terms if point is None else self.at(point), self.inquiry.outcome)
        after = {name: self._labeled(name, each) for name, each in behavior.outputs.items()}
        earlier = {BEFORE + name: each for name, each in before.maps[0].items()}
        return condition(self.inquiry.outcome, ChainMap(after, earlier, *before.maps))

    def check_names(self) -> None:
        """Refuse an outcome that is malformed before any work is done, as far as that can be."""
        if self.inquiry.outcome and (results := self.subject.outputs) is not None:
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
        for text, label in self.inquiry.vocabulary.labels.get(name, {}).items():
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
        for expression in self.inquiry.assume:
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
        if self.inquiry.exclude_logged:
            if unlogged := [axis.name for axis in self.axes if axis.fact is None]:
                raise InputError(
                    f"{self.inquiry.origin}: exclude_logged needs a fact for {abridge(unlogged)}."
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
