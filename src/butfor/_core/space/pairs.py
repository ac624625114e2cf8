"""The domain of related pairs, written as a schema of its own with constraints.

A *pair row* holds all of `a`'s features, then `b`'s own copy of each feature that can differ. So
whatever works on rows, boxes and conditions works on pairs too.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from butfor._core.space.boxes import Boxes
from butfor._core.space.condition import Condition
from butfor._core.space.expression import Apply, Constant, Name, Term
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Floats, Mask, Rows, Schema


@dataclass(frozen=True, eq=False)
class PairSpace:
    """Every pair of a relation: also those off the grid of a protected number."""

    relation: Relation

    @cached_property
    def a(self) -> tuple[int, ...]:
        """The column of a pair row that holds each of `a`'s features."""
        return tuple(range(len(self.relation.schema.features)))

    @cached_property
    def b(self) -> tuple[int, ...]:
        own = {feature: len(self.a) + n for n, feature in enumerate(self.relation.changed)}
        return tuple(own.get(feature, feature) for feature in self.a)

    @cached_property
    def origins(self) -> tuple[int, ...]:
        """The feature that each column of a pair row is a copy of."""
        return (*self.a, *self.relation.changed)

    @cached_property
    def schema(self) -> Schema:
        """The features of a pair row. They are named by position, so that no two names clash."""
        features = self.relation.schema.features
        return Schema(
            features=tuple(
                features[origin].model_copy(update={"name": _name(column).path, "columns": ()})
                for column, origin in enumerate(self.origins)
            )
        )

    @cached_property
    def constraints(self) -> tuple[Condition, ...]:
        """What makes a pair row a pair of the relation, but for `distinct` where that is implied.

        Without epsilon, equal protected values make `a` and `b` one row, which is no witness.
        """
        relation, variants = self.relation, self.relation.variants
        found = [self._about(self.a, constraint) for constraint in variants.constraints]
        found += [
            self._about(self.b, constraint)
            for constraint in variants.constraints
            if not constraint.features.isdisjoint(relation.changed)
        ]
        found += [self._linked(feature, table) for feature, table in variants.links.items()]
        found += [self._near(feature, reach) for feature, reach in relation.epsilon.items()]
        if relation.one_way:
            member = self._about(self.a, relation.one_way.condition)
            found.append(Condition(self.schema, f"not ({member.text})", _not(member.term)))
            found.append(self._about(self.b, relation.one_way.condition))
        elif relation.epsilon:
            found.append(self.distinct)
        return tuple(found)

    @cached_property
    def distinct(self) -> Condition:
        """That `a` and `b` have different protected values."""
        unequal = [_not(self._equal(feature)) for feature in self.relation.variants.protected]
        return Condition(self.schema, "the protected values differ", Apply("or", tuple(unequal)))

    def admits(self, pair_rows: Rows) -> Mask:
        admitted = np.ones(len(pair_rows), bool)
        for constraint in self.constraints:
            admitted &= constraint.holds(pair_rows)
        return admitted

    def join(self, a: Rows, b: Rows) -> Rows:
        return np.concatenate([a, b[..., self.relation.changed]], axis=-1)

    def relates(self, a: Floats, b: Floats) -> bool:
        """Tell whether two rows are a pair of the relation, whatever their decisions."""
        joined = self.join(a, b)[None]
        return bool(
            np.array_equal(joined[0, self.b], b, equal_nan=True)
            and Boxes.domain(self.schema).contains(joined).all()
            and (self.admits(joined) & self.distinct.holds(joined)).all()
        )

    def around(self, row: Floats) -> Boxes:
        """Return the box of one individual's pairs: `a` is that row, and `b` is any relative."""
        domain, own = Boxes.domain(self.schema), np.array(self.a)
        low, high, missing = domain.low.copy(), domain.high.copy(), domain.missing.copy()
        missing[0, own] = np.isnan(row)
        low[0, own], high[0, own] = np.nan_to_num(row, nan=1), np.nan_to_num(row, nan=0)
        members = {
            column: known & (low[0, column] <= codes) & (codes <= high[0, column])
            for column, known in domain.members.items()
            for codes in [np.arange(known.shape[1])]
        }
        return Boxes(self.schema, low, high, missing, members)

    def snap(self, pair_row: Floats) -> Floats:
        """Bring a solver's nearly right answer to whole numbers, and within epsilon."""
        discrete = np.array([feature.discrete for feature in self.schema.features])
        row = np.where(discrete, np.rint(pair_row), pair_row) + 0.0  # which drops the sign of -0
        for feature, reach in self.relation.epsilon.items():
            a, b = row[self.a[feature]], self.b[feature]
            row[b] = np.clip(row[b], a - reach, a + reach)
            if abs(row[b] - a) > reach:  # the sum rounded outward
                row[b] = np.nextafter(row[b], a)
        return row

    def _about(self, columns: tuple[int, ...], condition: Condition) -> Condition:
        names = dict(zip(self.relation.schema.names, map(_name, columns), strict=True))
        return Condition(self.schema, condition.text, _renamed(condition.term, names))

    def _equal(self, feature: int) -> Term:
        equal = Apply("==", (_name(self.a[feature]), _name(self.b[feature])))
        return self._or_both_missing(equal, feature)

    def _near(self, feature: int, reach: float) -> Condition:
        a, b = _name(self.a[feature]), _name(self.b[feature])
        sides = (Apply("<=", (Apply("-", ends), Constant(reach))) for ends in ((a, b), (b, a)))
        term = self._or_both_missing(Apply("and", tuple(sides)), feature)
        return Condition(self.schema, f"epsilon of {self.relation.schema.names[feature]}", term)

    def _or_both_missing(self, term: Term, feature: int) -> Term:
        if not self.schema.features[feature].missing:
            return term
        both = tuple(_is(columns[feature], math.nan) for columns in (self.a, self.b))
        return Apply("or", (term, Apply("and", both)))

    def _linked(self, feature: int, table: Floats) -> Condition:
        """Say that one value of a linked feature gives both copies theirs, by the link's table."""
        variants, schema = self.relation.variants, self.relation.schema
        follows = next(
            link.follows for link in schema.links if link.feature == schema.names[feature]
        )
        leader = schema.index(follows)
        leads = variants.combinations[:, variants.protected.index(leader)]
        codes, first = np.unique(leads, return_index=True)

        def takes(columns: tuple[int, ...], results: Floats) -> Term:
            if (results == results[0]).all():
                return _is(columns[feature], results[0])
            cases = (
                Apply("and", (_is(columns[leader], code), _is(columns[feature], result)))
                for code, result in zip(codes, results, strict=True)
            )
            return Apply("or", tuple(cases))

        roles = (
            Apply("and", (takes(self.a, results), takes(self.b, results)))
            for results in np.unique(table[first].T, axis=0)
        )
        term = self._or_both_missing(Apply("or", tuple(roles)), feature)
        return Condition(self.schema, f"the link of {schema.names[feature]}", term)


def _name(column: int) -> Name:
    return Name(f"X_{column}")


def _is(column: int, code: float) -> Term:
    if math.isnan(code):
        return Apply("missing", (_name(column),))
    return Apply("==", (_name(column), Constant(float(code))))


def _not(term: Term) -> Term:
    return Apply("not", (term,))


def _renamed(term: Term, names: Mapping[str, Name]) -> Term:
    if isinstance(term, Apply):
        return Apply(term.operator, tuple(_renamed(operand, names) for operand in term.operands))
    return names[term.path] if isinstance(term, Name) else term
