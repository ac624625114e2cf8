"""Runs Python's statements on values that vary. Both sides of an `if` run, and are then merged."""

import ast
import inspect
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from types import FunctionType
from typing import NamedTuple

from butfor._core.errors import UnsupportedError
from butfor._core.programs.exploration import DEEP_CALLS, MAX_DEPTH, is_time_to_check
from butfor._core.programs.numbers import Number
from butfor._core.programs.python import operators as op
from butfor._core.programs.python.expressions import BINARY, Evaluator, Frame
from butfor._core.programs.python.flow import DeadEndError, Flow
from butfor._core.programs.python.objects import Known
from butfor._core.programs.python.source import Definition, definition_of, local_names
from butfor._core.programs.python.values import UNSET, Fields, Items, Value, merge, merge_all
from butfor._core.programs.subject import Cause
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import FALSE, TRUE, Term

_FRAMES_FOR_A_CALL = 60  # of the real Python


class _Point(NamedTuple):
    """Runs that are at one place in a function, with its variables there."""

    guard: Term
    variables: dict[str, Value]
    paths: int


@dataclass
class _Loop:
    broken: list[_Point] = field(default_factory=list)
    continued: list[_Point] = field(default_factory=list)


class Interpreter(Evaluator):
    def __init__(self, flow: Flow) -> None:
        super().__init__(flow)
        self.paths = 1
        self._loops: list[_Loop] = []
        self._returned_paths: list[int] = []
        self._running: list[Definition] = []
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES_FOR_A_CALL * MAX_DEPTH))

    def interpret(
        self, function: FunctionType, given: Sequence[Value], named: Mapping[str, Value]
    ) -> Value:
        code, copy = function.__code__, self.flow.copies.of
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        around = Frame(
            Path(code.co_filename).name,
            function.__globals__,
            {n: copy(c.cell_contents) for n, c in cells},
        )
        defaults = [copy(default) for default in function.__defaults__ or ()]
        keywords = {
            name: copy(kwdefault) for name, kwdefault in (function.__kwdefaults__ or {}).items()
        }
        return self._invoke(definition_of(code), around, defaults, keywords, *given, **named)

    def closure(self, definition: Definition) -> Value:
        if getattr(definition, "decorator_list", None):
            raise UnsupportedError("a decorator on an inner function cannot be followed")
        form = definition.args
        pairs = zip(form.kwonlyargs, form.kw_defaults, strict=True)
        keywords = {pair.arg: self.evaluate(default) for pair, default in pairs if default}
        defaults = [self.evaluate(default) for default in form.defaults]
        return Known(partial(self._invoke, definition, self.frame, defaults, keywords))

    def _invoke(
        self, definition: Definition, around: Frame, defaults: list[Value],
        keywords: dict[str, Value], /, *given: Value, **named: Value,
    ) -> Value:  # fmt: skip
        flow = self.flow
        if len(self._running) >= MAX_DEPTH:
            flow.give_up(Cause.LIMIT, DEEP_CALLS)
        moving = (
            any(isinstance(argument, Number) for argument in given) and definition in self._running
        )
        doubtful = moving and self._running.count(definition) > 2 and flow.guard is not TRUE
        if doubtful and not flow.exploration.possible(flow.guard):
            raise DeadEndError
        variables = self._bind(definition.args, defaults, keywords, given, named)
        frame = Frame(around.file, around.module, variables, around, *local_names(definition))
        outer, self.frame = self.frame, frame
        self._running.append(definition)
        self._returned_paths.append(0)
        try:
            body = definition.body
            last = ast.Return(
                body if isinstance(body, ast.expr) else None, lineno=definition.lineno
            )
            self._side(
                TRUE, partial(self._block, [*(body if isinstance(body, list) else []), last])
            )
        finally:
            self.frame, self.paths = outer, self._returned_paths.pop()
            self._running.pop()
            frame.done = True
        if not frame.returns:
            raise DeadEndError
        return merge_all(frame.returns)

    def _bind(
        self, form: ast.arguments, defaults: list[Value], keywords: dict[str, Value],
        given: Sequence[Value], named: Mapping[str, Value],
    ) -> dict[str, Value]:  # fmt: skip
        kinds = inspect.Parameter
        positional = [argument.arg for argument in (*form.posonlyargs, *form.args)]
        fallback = dict(zip(positional[::-1], defaults[::-1], strict=False)) | keywords
        groups = (
            (form.posonlyargs, kinds.POSITIONAL_ONLY), (form.args, kinds.POSITIONAL_OR_KEYWORD),
            ([form.vararg], kinds.VAR_POSITIONAL), (form.kwonlyargs, kinds.KEYWORD_ONLY),
            ([form.kwarg], kinds.VAR_KEYWORD),
        )  # fmt: skip
        parameters = [
            inspect.Parameter(argument.arg, kind, default=fallback.get(argument.arg, kinds.empty))
            for group, kind in groups
            for argument in group
            if argument
        ]
        try:
            bound = inspect.Signature(parameters).bind(*given, **named)
        except TypeError:
            self.flow.throw(TypeError)
        bound.apply_defaults()
        if form.kwarg:
            bound.arguments[form.kwarg.arg] = Fields(
                dict, bound.arguments[form.kwarg.arg], self.flow.guard
            )
        return dict(bound.arguments)

    def _here(self) -> _Point:
        return _Point(self.flow.guard, self.frame.variables, self.paths)

    def _side(self, test: Term, action: Callable[[], None]) -> list[_Point]:
        """Run statements where a test holds, on a copy of the variables. Return who gets out."""
        before = self._here()

        def run() -> _Point:
            self.frame.variables = dict(before.variables)
            action()
            return self._here()

        try:
            return [point for _, point in self.flow.under(test, run)]
        finally:
            self.paths = before.paths
            self.frame.variables = before.variables

    def _join(
        self, points: Sequence[_Point], test: Term | None = None, whole: Term | None = None
    ) -> None:
        """Go on with the runs at some points. `test` tells two apart; `whole` is their union."""
        if not points:
            raise DeadEndError
        *others, (guard, variables, self.paths) = points
        for point in reversed(others):
            variables = {
                name: merge(
                    test or point.guard,
                    point.variables.get(name, UNSET),
                    variables.get(name, UNSET),
                )
                for name in {**variables, **point.variables}
            }
            guard, self.paths = f.either(point.guard, guard), self.paths + point.paths
        self.flow.guard, self.frame.variables = whole or guard, variables

    def _branch(self, test: Term, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        if test.is_constant:
            return then() if test is TRUE else otherwise()
        guard, tests = self.flow.guard, (test, f.negate(test))
        points = [*self._side(tests[0], then), *self._side(tests[1], otherwise)]
        nobody_left = [point.guard for point in points] == [f.both(guard, test) for test in tests]
        return self._join(points, test, guard if nobody_left else None)

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            self.flow.place = f"{self.frame.file}:{statement.lineno}"
            self.check_time()
            self._execute(statement)

    def _execute(self, statement: ast.stmt) -> None:
        flow = self.flow
        match statement:
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Assign(targets, value):
                result = self.evaluate(value)
                for target in targets:
                    self.assign(target, result)
            case ast.AnnAssign(target, _, given):
                if given:
                    self.assign(target, self.evaluate(given))
            case ast.AugAssign(target, operator, value) if type(operator) in BINARY:
                self._update(target, BINARY[type(operator)], value)
            case ast.If(test, then, otherwise):
                self._branch(
                    self.test(test), partial(self._block, then), partial(self._block, otherwise)
                )
            case ast.Return(given):
                result = given and self.evaluate(given)
                self.frame.left_with = None if self.frame.returns else self.frame.variables
                self.frame.returns.append((flow.guard, result))
                self._returned_paths[-1] += self.paths
                raise DeadEndError
            case ast.Break() | ast.Continue():
                loop = self._loops[-1]
                (loop.broken if isinstance(statement, ast.Break) else loop.continued).append(
                    self._here()
                )
                raise DeadEndError
            case ast.For() | ast.While():
                self._loop(statement)
            case ast.Match(subject, cases):
                self._match(self.evaluate(subject), cases)
            case _:
                self._execute_rare(statement)

    def _execute_rare(self, statement: ast.stmt) -> None:
        flow = self.flow
        match statement:
            case ast.Assert(test):
                flow.throw(AssertionError, f.negate(self.test(test)))
            case ast.Raise(ast.expr() as raised):
                flow.over(
                    lambda kind: flow.throw(kind if isinstance(kind, type) else type(kind)),
                    self.evaluate(raised),
                )
            case ast.Try(body, _, otherwise, []):
                flow.handlers += 1
                try:
                    self._block(body)
                finally:
                    flow.handlers -= 1
                self._block(otherwise)
            case ast.FunctionDef(name):
                self.frame.variables[name] = self.closure(statement)
            case ast.Import(names):
                for alias in names:
                    flow.natively(__import__, alias.name)
                    name = alias.name if alias.asname else alias.name.partition(".")[0]
                    self.frame.variables[alias.asname or name] = sys.modules[name]
            case ast.Pass() | ast.Global():
                pass
            case _:
                raise UnsupportedError(
                    f"this kind of statement ({type(statement).__name__}) cannot be followed"
                )

    def _update(self, target: ast.expr, name: str, value: ast.expr) -> None:
        if any(isinstance(node, ast.Call) for node in ast.walk(target)):
            raise UnsupportedError("a call in the target of an update cannot be followed")

        def updated(before: Value, change: Value) -> Value:
            if not isinstance(before, Items):
                if isinstance(before, set | Fields | deque | bytearray):
                    raise UnsupportedError("this update in place cannot be followed")
                return op.binary(self.flow, name, before, change)
            self.objects.call(
                self.objects.attribute(before, "extend" if name == "+" else name), change
            )
            return before

        self.assign(target, self.flow.over(updated, self.evaluate(target), self.evaluate(value)))

    def _match(self, value: Value, cases: Sequence[ast.match_case]) -> None:
        if not cases:
            return
        case, rest = cases[0], partial(self._match, value, cases[1:])
        holds = self._matches(value, case.pattern)
        if (guard := case.guard) is not None:
            extra = self.flow.under(holds, lambda: self.test(guard))
            holds = f.both(holds, extra[0][1]) if extra else FALSE
        self._branch(holds, partial(self._block, case.body), rest)

    def _matches(self, value: Value, pattern: ast.pattern) -> Term:
        match pattern:
            case ast.MatchValue(wanted):
                return op.compare(self.flow, "==", value, self.evaluate(wanted))
            case ast.MatchSingleton(singleton):
                return op.compare(self.flow, "is", value, singleton)
            case ast.MatchOr(patterns):
                return f.any_of([self._matches(value, pattern) for pattern in patterns])
            case ast.MatchAs(None, name):
                if name:
                    self.assign(ast.Name(name), value)
                return TRUE
            case ast.MatchSequence(patterns) if type(value) is tuple and len(value) == len(
                patterns
            ):
                return f.all_of(list(map(self._matches, value, patterns)))
        raise UnsupportedError("this pattern cannot be followed")

    def _loop(self, node: ast.For | ast.While) -> None:
        flow, loop, finished = self.flow, _Loop(), list[_Point]()
        start, returns, forks = flow.guard, len(self.frame.returns), 0
        items = op.iterate(flow, self.evaluate(node.iter)) if isinstance(node, ast.For) else None
        self._loops.append(loop)

        def turns() -> None:
            nonlocal forks
            for turn in count(1):
                flow.place, guard = f"{self.frame.file}:{node.lineno}", flow.guard
                if reason := flow.exploration.must_leave(turn, forks):
                    flow.give_up(Cause.LIMIT, reason)
                if not self._turn(node, items, loop, finished):
                    return
                if flow.guard is not guard and items is None:
                    forks += 1
                    if is_time_to_check(forks) and not flow.exploration.possible(flow.guard):
                        raise DeadEndError

        try:
            finished += self._side(TRUE, turns)
        finally:
            self._loops.pop()
        # Runs that have stopped may be counted in again; those that have returned may not.
        whole = start if len(self.frame.returns) == returns else None
        if node.orelse and finished:
            self._join(finished)
            finished, whole = self._side(TRUE, partial(self._block, node.orelse)), None
        self._join([*loop.broken, *finished], whole=whole)

    def _turn(
        self, node: ast.For | ast.While, items: Iterator[tuple[Term, Value]] | None, loop: _Loop,
        finished: list[_Point],
    ) -> bool:  # fmt: skip
        """Run a loop's body once, and tell whether there was a turn left."""

        def body() -> None:
            start, gone = self.flow.guard, (len(loop.broken), len(self.frame.returns))
            points = self._side(TRUE, partial(self._block, node.body))
            points, loop.continued = [*loop.continued, *points], []
            self._join(
                points, whole=start if gone == (len(loop.broken), len(self.frame.returns)) else None
            )

        if isinstance(node, ast.While):
            holds = self.test(node.test)
            if holds is not FALSE:
                finished += self._side(f.negate(holds), lambda: None)
                self.flow.guard = f.both(self.flow.guard, holds)
                body()
            return holds is not FALSE
        assert items
        there, value = next(items, (None, None))

        def with_item() -> None:
            self.assign(node.target, value)
            body()

        if there is not None:
            self._branch(there, with_item, lambda: None)
        return there is not None
