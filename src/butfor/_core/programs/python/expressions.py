"""Evaluates Python's expressions."""

import ast
import builtins
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from operator import invert, neg, pos
from types import FunctionType, GeneratorType
from typing import Any

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.programs import numbers
from butfor._core.programs.python import operators as op
from butfor._core.programs.python.flow import Flow
from butfor._core.programs.python.objects import Objects, Super
from butfor._core.programs.python.source import Definition, Names
from butfor._core.programs.python.values import (
    UNSET,
    Coroutine,
    Fields,
    Formatted,
    Guarded,
    Items,
    Lazy,
    NumPyNumber,
    Value,
    concrete,
    flag,
    in_numpy,
    is_concrete,
    is_table,
    kind_of,
    merge,
    options,
    settled,
)
from butfor._core.programs.subject import Cause
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import BOOL, FALSE, TRUE, Term

BINARY = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Pow: "**", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.LShift: "<<",
    ast.RShift: ">>",
}  # fmt: skip
_UNARY = {ast.USub: neg, ast.UAdd: pos, ast.Invert: invert}
_COMPARISONS = {
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
    ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in",
}  # fmt: skip


@dataclass(eq=False)
class Frame:
    file: str
    module: dict[str, Any]
    variables: dict[str, Value]
    parent: "Frame | None" = None  # of the function that this one is written in
    names: Names = Names(frozenset(), frozenset(), frozenset(), False)  # noqa: RUF009 - immutable
    first: Value = UNSET  # its first argument, which `super` takes
    hand: Callable[[Value], None] | None = None  # of a generator, takes each item
    is_comprehension: bool = False
    returns: list[Guarded] = field(default_factory=list)
    left_with: dict[str, Value] | None = None  # its variables at its return, if it has only one
    done: bool = False


class Evaluator(ABC):
    def __init__(self, flow: Flow) -> None:
        self.flow, self.objects = flow, Objects(flow, self.interpret, self.read_global)
        self.frame = Frame("", {}, {})
        self._globals: dict[tuple[int, str], Value] = {}

    @abstractmethod
    def interpret(
        self, function: FunctionType, given: Sequence[Value], named: Mapping[str, Value]
    ) -> Value:
        """Run a live function."""

    @abstractmethod
    def closure(self, definition: Definition) -> Value:
        """Return a function that is defined in the one that is running."""

    def read_global(self, module: dict[str, Any], name: str) -> Value:
        if (id(module), name) in self._globals:
            return self._globals[id(module), name]
        if name in module and (doubt := self.flow.watch.tainted.get(name)):
            self.flow.give_up(Cause.UNMODELED, str(doubt))
        return self.flow.copies.of(module.get(name, vars(builtins).get(name, UNSET)))

    def write_global(self, module: dict[str, Any], name: str, value: Value) -> None:
        before = UNSET if self.flow.here is TRUE else self.read_global(module, name)
        self.flow.changes += 1
        self._globals[id(module), name] = merge(self.flow.here, value, before)

    def test(self, node: ast.expr) -> Term:
        return op.truth(self.flow, self.evaluate(node))

    def evaluate(self, node: ast.expr) -> Value:
        flow = self.flow
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                error = UnboundLocalError if name in self.frame.names.own else NameError
                return op.required(flow, self.read(name), error)
            case ast.NamedExpr(ast.Name(name), value):
                frame, result = self.frame, self.evaluate(value)
                while frame.is_comprehension and frame.parent:
                    frame = frame.parent
                self._assign_here(frame, name, result)
                return result
            case ast.BinOp(left, ast.MatMult(), right):
                return self.objects.call(np.dot, self._array(left), self._array(right))
            case ast.Attribute(owner, name):
                return self.objects.attribute(self.evaluate(owner), name)
            case ast.Subscript(owner, key):
                return op.item(flow, self.evaluate(owner), self.evaluate(key))
            case ast.BinOp(left, operator, right) if type(operator) in BINARY:
                return op.binary(
                    flow, BINARY[type(operator)], self.evaluate(left), self.evaluate(right)
                )
            case ast.UnaryOp(ast.Not(), operand):
                return flag(f.negate(self.test(operand)))
            case ast.UnaryOp(operator, operand):
                return flow.over(partial(self._unary, operator), self.evaluate(operand))
            case ast.BoolOp(operator, operands):
                return self._connect(isinstance(operator, ast.And), operands)
            case ast.Compare(first, operators, rest):
                return self._compare(self.evaluate(first), operators, rest)
            case ast.IfExp(test, then, otherwise):
                holds = self.test(test)
                return flow.among([(holds, then), (f.negate(holds), otherwise)], self.evaluate)
            case ast.Call():
                return self._call(node)
            case ast.Await(call) if isinstance(awaited := self.evaluate(call), Coroutine):
                return awaited.finish()
            case ast.Lambda():
                return self.closure(node)
        return self._display(node)

    def _display(self, node: ast.expr) -> Value:
        """Evaluate what builds a container or a text."""
        flow = self.flow
        match node:
            case ast.Tuple(parts):
                return tuple(self._spread(parts))
            case ast.List(parts):
                return Items([(TRUE, part) for part in self._spread(parts)], flow.here)
            case ast.Set(parts):
                return flow.natively(set, tuple(self._spread(parts)))
            case ast.SetComp(element, loops):
                return self.objects.call(set, self._generator(element, loops))
            case ast.Dict(keys, values):
                table = Fields(dict, {}, flow.here)
                for name, entry in zip(keys, values, strict=True):
                    if name:
                        op.set_item(flow, table, self.evaluate(name), self.evaluate(entry))
                    else:
                        flow.call(self.objects.attribute(table, "update"), self.evaluate(entry))
                return table
            case ast.Slice(low, high, step):
                return slice(
                    *(part and concrete(self.evaluate(part)) for part in (low, high, step))
                )
            case ast.GeneratorExp(element, loops):
                return self._generator(element, loops)
            case ast.ListComp(element, loops):
                return Items(list(self._generator(element, loops).pull()), flow.here)
            case ast.DictComp(key, value, loops):
                entries = self._generator(ast.Tuple([key, value]), loops).pull()
                table = Fields(dict, {}, flow.here)
                for there, (name, entry) in entries:
                    flow.under(there, partial(op.set_item, flow, table, name, entry))
                return table
            case ast.JoinedStr(parts):
                texts = [self.evaluate(part) for part in parts]
                if len(texts) == 1:
                    return texts[0]
                if all(map(is_concrete, texts)):
                    return "".join(texts)
                varied = [x for x in texts if not is_concrete(x)]
                if len(varied) > 1 or any(isinstance(x, Formatted) for _, x in options(varied[0])):
                    return Formatted()
                return flow.over(lambda *chosen: "".join(chosen), *texts)
            case ast.FormattedValue(value, conversion, form):
                shown, how = self.evaluate(value), self.evaluate(form) if form else ""
                convert = {-1: None, 114: repr, 115: str}.get(conversion, ascii)
                return self.objects.call(
                    format, self.objects.call(convert, shown) if convert else shown, how
                )
        raise UnsupportedError(
            f"this kind of expression ({type(node).__name__}) cannot be followed"
        )

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name) if name in self.frame.names.shared | self.frame.names.outer:
                self._assign_here(self.frame, name, value)
            case ast.Name(name):
                self.frame.variables[name] = value
            case ast.Attribute(owner, name):
                self.objects.set_attribute(self.evaluate(owner), name, value)
            case ast.Subscript(owner, key):
                op.set_item(self.flow, self.evaluate(owner), self.evaluate(key), value)
            case ast.Tuple(targets) | ast.List(targets):
                parts = self.objects.call(tuple, value)
                self.flow.throw(
                    ValueError,
                    op.compare(self.flow, "!=", self.objects.call(len, parts), len(targets)),
                )
                for index, part in enumerate(targets):
                    self.assign(part, op.item(self.flow, parts, index))
            case _:
                raise UnsupportedError("this assignment cannot be followed")

    def read(self, name: str, frame: Frame | None = None) -> Value:
        variables = _holder(frame := frame or self.frame, name)
        return (
            self.read_global(frame.module, name)
            if variables is None
            else variables.get(name, UNSET)
        )

    def _assign_here(self, frame: Frame, name: str, value: Value) -> None:
        """Assign where no copy of the variables keeps the other runs apart."""
        if (variables := _holder(frame, name)) is None:
            return self.write_global(frame.module, name, value)
        self.flow.changes += name in frame.names.outer
        variables[name] = merge(self.flow.here, value, variables.get(name, UNSET))
        return None

    def _array(self, node: ast.expr) -> Value:
        if kind_of(value := self.evaluate(node)) is not np.ndarray:
            raise UnsupportedError("@ can be followed only between arrays")
        return value

    def _unary(self, operator: ast.unaryop, value: Value) -> Value:
        is_numpys = isinstance(value, NumPyNumber)
        if not isinstance(value, numbers.Number):
            return self.flow.natively(_UNARY[type(operator)], value)
        if is_numpys and value.term.sort == BOOL:
            self.flow.throw(TypeError, FALSE if isinstance(operator, ast.Invert) else TRUE)
            return in_numpy(numbers.Number(f.negate(value.term)))
        if isinstance(operator, ast.UAdd):
            return value if value.is_float else op.binary(self.flow, "+", value, 0)
        if isinstance(operator, ast.Invert) and value.is_float:
            self.flow.throw(TypeError)
        result = numbers.unary("neg" if isinstance(operator, ast.USub) else "~", value)
        return in_numpy(result) if is_numpys else settled(result)

    def _connect(self, is_and: bool, operands: Sequence[ast.expr]) -> Value:
        first = self.evaluate(operands[0])
        if len(operands) == 1:
            return first
        holds = op.truth(self.flow, first)
        goes_on = holds if is_and else f.negate(holds)
        cases = [
            (goes_on, lambda: self._connect(is_and, operands[1:])),
            (f.negate(goes_on), lambda: first),
        ]
        return self.flow.among(cases, lambda action: action())

    def _compare(
        self, left: Value, operators: Sequence[ast.cmpop], rest: Sequence[ast.expr]
    ) -> Value:
        right = self.evaluate(rest[0])
        first = op.comparison(self.flow, _COMPARISONS[type(operators[0])], left, right)
        if len(rest) == 1:
            return first
        holds = op.truth(self.flow, first)
        cases = [
            (holds, lambda: self._compare(right, operators[1:], rest[1:])),
            (f.negate(holds), lambda: first),
        ]
        return self.flow.among(cases, lambda action: action())

    def _spread(self, nodes: Sequence[ast.expr]) -> list[Value]:
        values: list[Value] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                parts = self.objects.call(tuple, self.evaluate(node.value))
                if not isinstance(parts, tuple):
                    raise UnsupportedError("a sequence whose length varies cannot be unpacked")
                values += parts
            else:
                values.append(self.evaluate(node))
        return values

    def _call(self, node: ast.Call) -> Value:
        target, given = self.evaluate(node.func), self._spread(node.args)
        named: dict[str, Value] = {}
        if target is super:
            return Super(*given or (self.read("__class__"), self.frame.first))
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if not (
                keyword.arg
                or (is_table(value) and all(op.is_set(x) is TRUE for x in value.entries.values()))
            ):
                raise UnsupportedError("these keyword arguments cannot be followed")
            named |= {keyword.arg: value} if keyword.arg else value.entries
        if target is map or target is filter:
            return self._mapped(target, *given)
        return self.objects.call(target, *given, **named)

    def _mapped(self, target: type, function: Value, *sources: Value) -> Lazy:
        """Follow `map` or `filter` as the generator that does the same."""
        text = "(f(*x) for x in xs)" if target is map else "(x[0] for x in xs if f(*x))"
        loop: Any = ast.parse(text, mode="eval").body
        given = {
            "f": bool if function is None else function,
            "xs": self.objects.call(zip, *sources),
        }
        outer, self.frame = self.frame, Frame(self.frame.file, self.frame.module, given)
        try:
            return self._generator(loop.elt, loop.generators)
        finally:
            self.frame = outer

    def _generator(self, element: ast.expr, loops: Sequence[ast.comprehension]) -> Lazy:
        """Only the first iterable is evaluated now. All else waits until an item is asked for."""
        flow, place, reads = self.flow, self.flow.place, count()
        first, has_raised = op.iterator(flow, self.evaluate(loops[0].iter)), False
        frame = Frame(self.frame.file, self.frame.module, {}, self.frame, is_comprehension=True)

        def inside(there: Term, action: Callable[..., Value], *given: Value) -> list[Value]:
            def run() -> Value:
                self.frame, flow.place = frame, place
                flow.check_time()
                return action(*given)

            def passed_on(exception: Value, runs: Term) -> None:
                nonlocal has_raised
                if kind_of(exception) is StopIteration:  # which a generator turns into another
                    flow.stop(Cause.LIMIT, "StopIteration is raised in a generator", runs)
                has_raised = True
                assert catcher
                catcher(exception, runs)

            outer, catcher = self.frame, flow.catcher
            flow.catcher = catcher and passed_on
            try:
                return [result for _, result in flow.under(there, run)]
            finally:
                self.frame, flow.catcher = outer, catcher

        def fill(steps: Sequence[ast.comprehension | ast.expr], there: Term) -> Iterator[Guarded]:
            if not steps:
                yield from ((there, value) for value in inside(there, self.evaluate, element))
            elif isinstance(step := steps[0], ast.comprehension):
                sources = [first] if step is loops[0] else inside(there, self.evaluate, step.iter)
                for source in sources:
                    for test, value in op.pull(flow, source, lambda: there):
                        if inside(f.both(there, test), self.assign, step.target, value):
                            yield from fill(steps[1:], f.both(there, test))
            else:
                for test in inside(there, self.test, step):
                    yield from fill(steps[1:], f.both(there, test))

        def rest() -> Iterator[Guarded]:
            # It would have to resume within an inner loop, or not at all on some runs.
            if next(reads) and (len(loops) > 1 or has_raised):
                raise UnsupportedError("this generator cannot be followed as it is read again")
            steps: list[Any] = [step for loop in loops for step in (loop, *loop.ifs)]
            return fill(steps, TRUE)

        return Lazy(GeneratorType, rest)


def _holder(frame: Frame | None, name: str) -> dict[str, Value] | None:
    """Return the variables among which a name is, unless it is a global."""
    while frame and name not in frame.names.shared:
        if name in frame.variables or name in frame.names.own:
            variables = frame.left_with if frame.done else frame.variables
            if variables is None:
                raise UnsupportedError("a closure that depends on a branch cannot be followed")
            return variables
        frame = frame.parent
    return None
