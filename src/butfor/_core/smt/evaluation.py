"""Formulas laid out to be evaluated many times, at points or over ranges."""

from collections.abc import Mapping, Sequence
from typing import Any

from butfor._core.smt.ranges import exactly, range_rule
from butfor._core.smt.semantics import rule
from butfor._core.smt.terms import Interval, Term, Value, walk

Point = Mapping[Term, Value]


class Plan:
    """The steps that compute one term. A batch goes through together, for the sake of models."""

    def __init__(self, root: Term, *others: Term) -> None:
        self._root, self.terms = root, list(walk([root, *others]))
        self.variables = [term for term in self.terms if term.operator == "variable"]
        self.calls = [term for term in self.terms if term.operator == "call"]

    def at(self, point: Point) -> Any:
        return self.evaluate([[point[variable] for variable in self.variables]])[0]

    def evaluate(self, rows: Sequence[Sequence[Value]]) -> Sequence[Any]:
        """Return the term's value for each row of values of `variables`."""
        return self.every(rows)[self._root]

    def every(self, rows: Sequence[Sequence[Value]]) -> dict[Term, Sequence[Any]]:
        """Do as `evaluate` for each of `terms`."""
        columns: dict[Term, Sequence[Any]] = self._columns(rows)
        for term in self.terms:
            operands = [columns[operand] for operand in term.operands]
            if term.operator == "call":
                columns[term] = term.detail.evaluate(list(zip(*operands, strict=True)))
            elif operands:
                function = rule(term.operator, term.sort, term.operands[-1].sort, term.detail)
                columns[term] = list(map(function, *operands))
            elif term.is_constant:
                columns[term] = [term.detail] * len(rows)
        return columns

    def bound(self, rows: Sequence[Sequence[Interval]]) -> Sequence[Interval]:
        """Return what holds the term's values, for each row of ranges of `variables`."""
        columns: dict[Term, Sequence[Interval]] = self._columns(rows)
        for term in self.terms:
            operands = [columns[operand] for operand in term.operands]
            if term.operator == "call":
                columns[term] = term.detail.bound(list(zip(*operands, strict=True)))
            elif operands:
                columns[term] = list(map(range_rule(term), *operands))
            elif term.is_constant:
                columns[term] = [exactly(term.detail, term.sort)] * len(rows)
        return columns[self._root]

    def _columns(self, rows: Sequence[Sequence[Any]]) -> dict[Term, Sequence[Any]]:
        return {variable: [row[i] for row in rows] for i, variable in enumerate(self.variables)}
