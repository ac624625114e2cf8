"""Evaluates Python's expressions."""

import ast
import builtins
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from types import FunctionType, GeneratorType
from typing import Any

from butfor._core.errors import UnsupportedError
from butfor._core.programs import numbers
from butfor._core.programs.exploration import OUT_OF_TIME
from butfor._core.programs.python import operators as op
from butfor._core.programs.python.flow import Flow
from butfor._core.programs.python.objects import Objects
from butfor._core.programs.python.source import Definition
from butfor._core.programs.python.values import (
    UNSET,
    Fields,
    Formatted,
    Guarded,
    Items,
    Lazy,
    Value,
    concrete,
    flag,
    is_concrete,
    merge,
    settled,
)
from butfor._core.programs.subject import Cause
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import TRUE, Term

BINARY = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Pow: "**", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.LShift: "<<",
    ast.RShift: ">>",
}  # fmt: skip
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
    own: frozenset[str] = frozenset()
    shared: frozenset[str] = frozenset()  # declared global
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
        return self.flow.copies.of(module.get(name, vars(builtins).get(name, UNSET)))

    def write_global(self, module: dict[str, Any], name: str, value: Value) -> None:
        before = self.read_global(module, name)
        self.flow.changes += 1
        self._globals[id(module), name] = merge(self.flow.guard, value, before)

    def test(self, node: ast.expr) -> Term:
        return op.truth(self.flow, self.evaluate(node))

    def evaluate(self, node: ast.expr) -> Value:
        flow = self.flow
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return op.required(flow, self._read(name), NameError)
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
                return Items([(TRUE, part) for part in self._spread(parts)], flow.guard)
            case ast.Set(parts):
                return set(concrete(tuple(self._spread(parts))))
            case ast.Dict(keys, values) if all(keys):
                pairs = (
                    (self.evaluate(k), self.evaluate(v))
                    for k, v in zip(keys, values, strict=True)
                    if k
                )
                return Fields(dict, {concrete(key): value for key, value in pairs}, flow.guard)
            case ast.Slice(low, high, step):
                return slice(
                    *(part and concrete(self.evaluate(part)) for part in (low, high, step))
                )
            case ast.GeneratorExp(element, loops):
                return self._generator(element, loops)
            case ast.ListComp(element, loops):
                return Items(list(self._generator(element, loops).pull()), flow.guard)
            case ast.DictComp(key, value, loops):
                entries = self._generator(ast.Tuple([key, value]), loops).pull()
                table = Fields(dict, {}, flow.guard)
                for there, (name, entry) in entries:
                    flow.under(there, partial(op.set_item, flow, table, name, entry))
                return table
            case ast.JoinedStr(parts):
                texts = [self.evaluate(part) for part in parts]
                return "".join(texts) if all(map(is_concrete, texts)) else Formatted()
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
            case ast.Name(name) if name in self.frame.shared:
                self.write_global(self.frame.module, name, value)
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

    def _read(self, name: str) -> Value:
        frame: Frame | None = self.frame
        while frame and name not in frame.shared:
            if name in frame.variables or name in frame.own:
                variables = frame.left_with if frame.done else frame.variables
                if variables is None:
                    raise UnsupportedError("a closure that depends on a branch cannot be followed")
                return variables.get(name, UNSET)
            frame = frame.parent
        return self.read_global(self.frame.module, name)

    def _unary(self, operator: ast.unaryop, value: Value) -> Value:
        if isinstance(value, numbers.Number):
            if isinstance(operator, ast.UAdd):
                return value if value.is_float else op.binary(self.flow, "+", value, 0)
            return settled(numbers.unary("neg" if isinstance(operator, ast.USub) else "~", value))
        natives: dict[type, Callable[[Any], Any]] = {ast.USub: lambda x: -x, ast.UAdd: lambda x: +x}
        return self.flow.natively(natives.get(type(operator), lambda x: ~x), concrete(value))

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
        holds = op.compare(self.flow, _COMPARISONS[type(operators[0])], left, right)
        if len(rest) == 1:
            return flag(holds)
        cases = [
            (holds, lambda: self._compare(right, operators[1:], rest[1:])),
            (f.negate(holds), bool),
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
            raise UnsupportedError("super() cannot be followed")
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if not (keyword.arg or isinstance(value, Fields)):
                raise UnsupportedError("these keyword arguments cannot be followed")
            named |= {keyword.arg: value} if keyword.arg else value.entries
        return self.objects.call(target, *given, **named)

    def _generator(self, element: ast.expr, loops: Sequence[ast.comprehension]) -> Lazy:
        """Only the first iterable is evaluated now. All else waits until an item is asked for."""
        flow, place, reads = self.flow, self.flow.place, count()
        first = flow.over(partial(op.iterator, flow), self.evaluate(loops[0].iter))
        frame = Frame(self.frame.file, self.frame.module, {}, self.frame)

        def inside(there: Term, action: Callable[..., Value], *given: Value) -> list[Value]:
            def run() -> Value:
                self.frame, flow.place = frame, place
                self.check_time()
                return action(*given)

            outer = self.frame
            try:
                return [result for _, result in flow.under(there, run)]
            finally:
                self.frame = outer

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
            if next(reads) and len(loops) > 1:  # it would have to resume within an inner loop
                raise UnsupportedError("a generator of several loops cannot be read twice")
            steps: list[Any] = [step for loop in loops for step in (loop, *loop.ifs)]
            return fill(steps, TRUE)

        return Lazy(GeneratorType, rest)

    def check_time(self) -> None:
        if self.flow.exploration.budget.spent:
            self.flow.give_up(Cause.LIMIT, OUT_OF_TIME)
