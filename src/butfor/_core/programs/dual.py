"""Fairness of a rule: two copies of its formulas, which share every input but those that change."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from butfor._core.graph.decision import Threshold, Tolerance
from butfor._core.graph.witness import Pair
from butfor._core.programs import numbers
from butfor._core.programs.conditions import condition
from butfor._core.programs.features import is_code, meets, row_code, type_of
from butfor._core.programs.rule import RuleModel
from butfor._core.programs.scalar import Scalar, Typed
from butfor._core.programs.subject import (
    RESULT,
    Behavior,
    decides,
    stop_at,
    swayed_by_garbage,
)
from butfor._core.programs.trials import Axis, cross_check, some_points
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.evaluation import Plan, Point
from butfor._core.smt.satisfy import satisfy
from butfor._core.smt.terms import FALSE, Term, constant, variable, variables_in
from butfor._core.space.expression import parse
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Floats

Person = dict[str, Term]  # a term for each feature


@dataclass(frozen=True)
class Settled:
    """A pair that is not yet replayed, or the reason for not knowing; with neither, a proof."""

    pair: Pair | None = None
    obstacle: str | None = None


def settle(model: RuleModel, relation: Relation, budget: Budget) -> Settled:
    """Decide whether any two related people are decided differently by a rule."""
    a, b, related, axes = _pair(relation)
    first, second = (
        model.subject.encode(model.inputs(side), related, (), budget.portion(0.3))
        for side in (a, b)
    )
    # Were the copies to share uninitialized memory, a rule that reads it could seem fair.
    for behavior in (first, second):
        if obstacle := swayed_by_garbage(behavior, related, budget.portion(0.3)):
            return Settled(obstacle=obstacle)
    both_decide = f.both(decides(first), decides(second))
    decisive = both_decide is not FALSE and RESULT in first.outputs.keys() & second.outputs.keys()
    differ = _differ(model, relation, first, second) if decisive else FALSE
    solution = satisfy(f.both(related, both_decide, differ), budget.portion(0.8))
    if solution.status == "sat":
        return Settled(Pair(*(_row(relation, person, solution.values) for person in (a, b))))
    if solution.status == "unknown":
        return Settled(obstacle=solution.reason)
    solution = satisfy(f.both(related, f.negate(both_decide)), budget.portion(0.8))
    copies = ((first, a), (second, b))
    if solution.status == "unsat" and decisive:
        found = (_disagreement(model, relation, *copy, related, axes, budget) for copy in copies)
        return Settled(obstacle=next(filter(None, found), None))
    for behavior, person in copies if solution.status == "sat" else ():
        if stop := stop_at(behavior, solution.values):
            who = model.schema.individual(_row(relation, person, solution.values))
            return Settled(obstacle=f"it gives no decision for {who}: {stop}")
    reason = solution.reason or "its result is not one value"
    return Settled(obstacle=f"it is not known whether it always gives a decision: {reason}")


def _disagreement(
    model: RuleModel, relation: Relation, behavior: Behavior, person: Person, related: Term,
    axes: list[Axis], budget: Budget,
) -> str | None:  # fmt: skip
    """Compare the formulas for one of the two people with real runs of the rule."""
    start = satisfy(related, budget.limited(max(1.0, budget.remaining / 4))).values
    zeros = {axis.variable: constant(0, axis.type.sort).detail for axis in axes}
    points = some_points(axes, related, {**zeros, **start}, behavior)

    def run(point: Point, budget: Budget) -> Behavior:
        return model.subject.run(model.inputs_of(_row(relation, person, point)), (), budget)

    found = cross_check(model.subject, behavior, points, run, budget)
    if found and found[1] is not None:
        return f"{found[0]}, for {model.schema.individual(_row(relation, person, found[1]))}"
    return found[0] if found else None


def _pair(relation: Relation) -> tuple[Person, Person, Term, list[Axis]]:
    """Return two people, the formula that says that they must be decided alike, and its inputs."""
    schema, variants = relation.schema, relation.variants

    def person(side: str, own: tuple[int, ...]) -> Person:
        return {
            feature.name: variable(
                f"{side if index in own else 'both'}.{feature.name}", type_of(feature).sort
            )
            for index, feature in enumerate(schema.features)
        }

    a, b = (person(side, (*variants.protected, *relation.epsilon)) for side in "ab")
    free = {term: type_of(schema[name]) for one in (a, b) for name, term in one.items()}
    parts = [scalar.admits(term) for term, scalar in free.items()]
    parts.append(f.any_of(f.negate(f.equal(a[name], b[name])) for name in variants.names))
    for index, reach in relation.epsilon.items():
        feature = schema.features[index]
        x, y = (numbers.number_of(Typed(side[feature.name], type_of(feature))) for side in (a, b))
        near = numbers.compare(
            "<=", numbers.unary("abs", numbers.binary("-", x, y)), numbers.number(reach)
        )
        parts.append(f.either(near, f.equal(a[feature.name], b[feature.name])))
    a, b = ({**side, **dict(_linked(relation, side))} for side in (a, b))
    for copy in (a, b):
        parts += meets(
            schema, copy, (constraint.text for constraint in variants.constraints)
        ).values()
    if relation.one_way:
        inside_a, inside_b = (
            f.all_of(meets(schema, side, [relation.one_way.condition.text]).values())
            for side in (a, b)
        )
        parts += [f.negate(inside_a), inside_b]
    return a, b, f.all_of(parts), [Axis(term.detail, scalar, term) for term, scalar in free.items()]


def _linked(relation: Relation, person: Person) -> Iterator[tuple[str, Term]]:
    """Yield each linked feature, as it follows this person's protected values."""
    schema, variants = relation.schema, relation.variants
    for link in schema.links:
        if (table := variants.links.get(schema.index(link.feature))) is None:
            continue
        leaders = variants.combinations[:, variants.names.index(link.follows)]
        own = result = person[link.feature]
        for leader, row in dict(zip(leaders.tolist(), table.tolist(), strict=True)).items():
            for before, after in enumerate(row):
                if after != before:
                    applies = f.both(
                        is_code(person[link.follows], int(leader)), is_code(own, before)
                    )
                    result = f.ite(applies, constant(int(after), own.sort), result)
        yield link.feature, result


def _differ(model: RuleModel, relation: Relation, first: Behavior, second: Behavior) -> Term:
    a, b = (_decision(model, side.outputs[RESULT]) for side in (first, second))
    rule, one_way = model.rule, relation.one_way
    if isinstance(rule, Tolerance):
        text = f"{'a - b' if one_way else 'abs(a - b)'} > {rule.gap!r}"
    elif one_way and one_way.favorable is not None:
        return f.both(
            _is_class(model, a, one_way.favorable), f.negate(_is_class(model, b, one_way.favorable))
        )
    else:
        text = "a != b"
    return (
        FALSE
        if a.term is b.term and a.type.labels == b.type.labels
        else condition(parse(text, model.name), {"a": a, "b": b})
    )


def _decision(model: RuleModel, result: Typed) -> Typed:
    """A float is a score, as from any function."""
    if result.type.kind != "float" or not isinstance(rule := model.rule, Threshold):
        return result
    above = numbers.compare(
        ">=" if rule.inclusive else ">", numbers.number_of(result), numbers.number(rule.cut)
    )
    return Typed(above, Scalar.boolean())


def _is_class(model: RuleModel, decision: Typed, index: int) -> Term:
    """Say that a decision is a class: by its name, by its value, or else by its position."""
    wanted, scalar = model.classes[index], decision.type
    code = scalar.labeled(wanted)
    if scalar.kind == "label":
        return FALSE if code is None else is_code(decision.term, code)
    value = (
        code
        if code is not None
        else index
        if isinstance(wanted, str) and not wanted.lstrip("-").isdigit()
        else int(wanted)
    )
    return numbers.compare("==", numbers.number_of(decision), numbers.number(value))


def _row(relation: Relation, person: Person, point: Point) -> Floats:
    codes = [row_code(feature, person[feature.name]) for feature in relation.schema.features]
    values = {variable: point.get(variable, 0) for variable in variables_in(*codes)}
    return np.array([Plan(code).at(values) for code in codes])
