"""The graph of a formula, of patsy or formulaic. Each term is a table times some numbers.

A factor of columns with few values, whatever it computes, goes into the table, which statsmodels
itself fills in. Any other factor is parsed.
"""

import ast
import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.errors import UnsupportedError
from butfor._core.formats.flow import Coded, Flow, Lane
from butfor._core.formats.inputs import Input, Inputs
from butfor._core.graph.columnwise import Arithmetic, Concatenate, Lookup, Select
from butfor._core.graph.dense import Add, Dense, Multiply
from butfor._core.graph.graph import Builder
from butfor._core.graph.warps import WARPS, Warp
from butfor._core.space import sampling
from butfor._core.space.schema import Floats, Rows

_FEW_VALUES = 256
_MAX_TABLE = 2**16
_QUOTED = re.compile(r"""Q\(\s*['"](.*?)['"]\s*\)|`(.*?)`|(['"].*?['"])""")
_SCALED = re.compile(r"(?:center|standardize|scale)\((.*)\)")
_OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"}


def inputs_of(model: Any) -> Inputs:
    terms, frame = model.formula.partition("~")[2], model.data.frame

    def read(name: str) -> Input:
        cells = pd.Series(frame[name]).dropna().astype(object)
        levels = re.search(rf"\bC\(\s*(Q\(\s*)?['\"`]?{re.escape(name)}(?!\w)", terms)
        listed = levels or pd.api.types.infer_dtype(cells) == "string"
        known = tuple(sorted(set(cells))) if listed else ()
        return Input(name, takes_missing=False, known=known)  # it drops a row that has a gap

    return Inputs(tuple(map(read, _columns_in(terms, frame))), True)


def _columns_in(code: str, names: Iterable[str]) -> list[str]:
    words = {code, *(word for found in _QUOTED.findall(code) for word in found[:2])}
    words |= set(re.findall(r"(?<![\w.])[^\W\d]\w*\b(?!\s*\()", _QUOTED.sub(" ", code)))
    return [name for name in names if name in words]


def linear_predictor(flow: Flow, result: Any) -> int:
    data = result.model.data
    spec = data.model_spec if hasattr(data, "model_spec") else data.design_info
    terms = _Terms(flow, result)
    parts = [
        terms.add([getattr(own, "code", None) or own.expr for own in term.factors], columns)
        for term, columns in spec.term_slices.items()
    ]
    node = flow.builder.add(Concatenate(), parts, "terms")
    return flow.add(Dense(np.ones((len(parts), 1)), np.zeros(1)), node, "terms")


class _Terms:
    def __init__(self, flow: Flow, result: Any) -> None:
        self._flow, self._result, self._features = flow, result, flow.feed.schema.features
        self._fed = {fed.input.name: fed for fed in flow.feed.columns}
        self._lanes: dict[str, Lane] = dict(zip(self._fed, flow.start.lanes, strict=True))
        self._people = sampling.uniform(flow.feed.schema, 32, np.random.default_rng(0))

    def add(self, factors: list[str], columns: slice) -> int:
        """Return a node of what a term adds to the linear predictor."""
        flow, source = self._flow, ":".join(factors) or "Intercept"
        listed, parsed = set[int](), list[str]()
        for code in factors:
            names = _columns_in(code, self._fed)
            if all(self._has_few_values(name, bare=name == code) for name in names):
                listed.update(self._fed[name].feature or 0 for name in names)
            else:
                parsed.append(code)
        if not parsed:
            rows = self._every(sorted(listed), self._people[0], source)
            return self._table(sorted(listed), self._effects(rows, columns), source)
        if scaled := len(factors) == 1 and _SCALED.fullmatch(parsed[0]):
            parsed = [scaled[1]]
        node = self._product([self._factor(code) for code in parsed], source)
        evaluate = flow.builder.finish(node).evaluate
        values = evaluate(self._people)[:, 0]
        with np.errstate(all="ignore"):
            if scaled:  # a straight line, through two people
                ends = [values.argmin(), values.argmax()]
                effects = self._effects(self._people[ends], columns)
                slope = np.diff(effects) / np.diff(values[ends])
                node = self._by("multiply", slope[0], node, source)
                return self._by("add", effects[0] - slope[0] * values[ends[0]], node, source)
            rows = self._every(sorted(listed), self._people[np.abs(values).argmax()], source)
            slopes = self._effects(rows, columns) / evaluate(rows)[:, 0]
        if not listed:
            return self._by("multiply", slopes[0], node, source)
        return self._product([self._table(sorted(listed), slopes, source), node], source)

    def _has_few_values(self, name: str, bare: bool) -> bool:
        fed = self._fed[name]
        few = (self._features[fed.feature or 0].size or math.inf) <= _FEW_VALUES
        return isinstance(self._lanes[name], Coded) or (few and (not bare or bool(fed.input.known)))

    def _every(self, features: list[int], person: Floats, source: str) -> Rows:
        """Return a person with each combination of some features' values."""
        sizes = [self._features[index].size or 0 for index in features]
        if math.prod(sizes) > _MAX_TABLE:
            raise UnsupportedError(f"the term {source} has too many combinations")
        rows = np.tile(person, (math.prod(sizes), 1))
        for index, codes in zip(features, np.indices(sizes), strict=True):
            rows[:, index] = self._features[index].low + codes.ravel()
        return rows

    def _effects(self, rows: Rows, columns: slice) -> Floats:
        try:
            design, _ = self._result._transform_predict_exog(self._flow.feed.table(rows))
        except Exception as error:
            raise UnsupportedError(f"its formula fails on part of the domain: {error}") from error
        return np.asarray(design[:, columns] @ np.asarray(self._result.params)[columns])

    def _table(self, features: list[int], entries: Floats, source: str) -> int:
        flow, own = self._flow, [self._features[index] for index in features]
        _check_finite(entries, source)
        if not features:  # a constant, for which any column will do
            node = flow.add(Select((self._flow.feed.columns[0].feature or 0,)), 0, source)
            return self._by("add", entries[0], self._by("multiply", 0, node, source), source)
        node = flow.add(Select(tuple(features)), Builder.INPUT, source)
        if any(feature.low for feature in own):
            node = flow.add(Arithmetic("subtract", np.array([f.low for f in own])), node, source)
        if len(own) > 1:
            strides = np.cumprod([1.0, *(feature.size or 0 for feature in own[:0:-1])])[::-1]
            node = flow.add(Dense(strides[:, None], np.zeros(1)), node, source)
        return flow.add(Lookup(np.append(entries, entries[0])[:, None]), node, source)

    def _by(self, kind: Any, constant: float, node: int, source: str) -> int:
        _check_finite(constant, source)
        return self._flow.add(Arithmetic(kind, np.array([float(constant)])), node, source)

    def _product(self, nodes: list[int], source: str) -> int:
        return nodes[0] if len(nodes) == 1 else self._flow.builder.add(Multiply(), nodes, source)

    def _factor(self, code: str) -> int:
        quoted = f"Q({code!r})" if code in self._fed else re.sub(r"`(.*?)`", r"Q('\1')", code)
        try:
            node = self._number(ast.parse(quoted, mode="eval").body, code)
        except SyntaxError:
            raise UnsupportedError(f"butfor cannot open up the factor {code}") from None
        return self._flow.cast(node, np.float64, code)

    def _number(self, term: ast.expr, source: str) -> int:
        flow = self._flow
        match term:
            case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))]) if (
                name in self._lanes
            ):
                return flow.gather([self._lanes[name]], source)
            case ast.Call(ast.Name("I"), [inner], []):
                return self._number(inner, source)
            case ast.Call(ast.Attribute(attr=name) | ast.Name(name), [inner], []) if (
                name in WARPS and hasattr(np, name)
            ):
                return flow.add(Warp(name), self._number(inner, source), source)
            case ast.BinOp(left, ast.Pow(), ast.Constant(int(power))) if 0 < power < 9:
                return self._product([self._number(left, source)] * power, source)
            case ast.BinOp(left, operator, ast.Constant(int(by) | float(by))) if (
                type(operator) in _OPERATORS
            ):
                return self._by(_OPERATORS[type(operator)], by, self._number(left, source), source)
            case ast.BinOp(ast.Constant() as left, ast.Add() | ast.Mult() as operator, right) if (
                not isinstance(right, ast.Constant)
            ):
                return self._number(ast.BinOp(right, operator, left), source)
            case ast.BinOp(left, ast.Add() | ast.Mult() as operator, right):
                both = [self._number(left, source), self._number(right, source)]
                joined = Add() if isinstance(operator, ast.Add) else Multiply()
                return flow.builder.add(joined, both, source)
        raise UnsupportedError(f"butfor cannot open up the factor {source}")


def _check_finite(numbers: Floats | float, source: str) -> None:
    if not np.isfinite(numbers).all():
        raise UnsupportedError(f"the term {source} is not finite on part of the domain")
