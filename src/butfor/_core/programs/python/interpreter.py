"""Runs Python's statements on values that vary. Both sides of an `if` run, and are then merged."""

import ast
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from types import FunctionType
from typing import NamedTuple

from butfor._core.errors import UnsupportedError
from butfor._core.programs.exploration import (
    DEEP_CALLS,
    MAX_DEPTH,
    MAX_TURNS,
    UNBOUNDED_LOOP,
    is_time_to_check,
)
from butfor._core.programs.numbers import Number
from butfor._core.programs.python import operators as op
from butfor._core.programs.python.expressions import BINARY, Evaluator, Frame
from butfor._core.programs.python.flow import DeadEndError, Flow
from butfor._core.programs.python.generators import generated
from butfor._core.programs.python.objects import OpenFile
from butfor._core.programs.python.source import Definition, definition_of, names_of
from butfor._core.programs.python.values import (
    UNSET,
    Coroutine,
    Fields,
    Items,
    Known,
    Value,
    concrete,
    kind_of,
    merge,
    merge_all,
)
from butfor._core.programs.python.watch import Observer
from butfor._core.programs.subject import Cause
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import FALSE, TRUE, Term

_FRAMES_FOR_A_CALL = 60  # of the real Python


class _Point(NamedTuple):
    """Runs that are at one place in a function, with its variables there."""

    guard: Term
    variables: dict[str, Value]
    paths: int


class _Raised(NamedTuple):
    exception: Value
    place: str | None
    point: _Point


@dataclass
class _Loop:
    broken: list[_Point] = field(default_factory=list)
    continued: list[_Point] = field(default_factory=list)


class Interpreter(Evaluator):
    def __init__(self, flow: Flow) -> None:
        super().__init__(flow)
        self.paths = 1
        self._loops: list[_Loop] = []
        self._returned: list[list[_Point]] = []  # for each call, as its frame's `returns`
        self._handled: list[Value] = []  # the exceptions whose handlers are running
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
        frame = Frame(around.file, around.module, variables, around, names_of(definition))
        frame.first = given[0] if given else UNSET
        if isinstance(definition, ast.AsyncFunctionDef):
            return Coroutine(partial(self._run, definition, frame))
        if not frame.names.yields:
            return self._run(definition, frame)
        arguments, items = list(variables.values()), count()
        names = {node.id for node in ast.walk(definition) if isinstance(node, ast.Name)}
        free = sorted(names - frame.names.own - variables.keys())

        def run(hand: Callable[[Value], None]) -> None:
            def counted(item: Value) -> None:
                if next(items) >= MAX_TURNS:
                    flow.give_up(Cause.LIMIT, UNBOUNDED_LOOP)
                hand(item)

            frame.hand, paths = counted, self.paths
            try:
                self._run(definition, frame)
            finally:
                self.paths = paths

        def reads() -> list[Value]:
            outer = (self.read(name, around) for name in free)
            return [*arguments, *outer, *self._globals.values()]

        return generated(flow, reads, run)

    def _run(self, definition: Definition, frame: Frame) -> Value:
        outer, self.frame = self.frame, frame
        self._running.append(definition)
        self._returned.append([])
        try:
            body = definition.body
            last = ast.Return(
                body if isinstance(body, ast.expr) else None, lineno=definition.lineno
            )
            self._side(
                TRUE, partial(self._block, [*(body if isinstance(body, list) else []), last])
            )
        finally:
            self.frame, self.paths = outer, sum(point.paths for point in self._returned.pop())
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
                dict, bound.arguments[form.kwarg.arg], self.flow.here
            )
        return dict(bound.arguments)

    def _here(self) -> _Point:
        return _Point(self.flow.guard, self.frame.variables, self.paths)

    def _leaving(self) -> _Point:
        return self._here()._replace(guard=self.flow.here)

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
            self.flow.check_time()
            self._execute(statement)

    def _execute(self, statement: ast.stmt) -> None:
        flow = self.flow
        match statement:
            case ast.Expr(ast.Yield(item)) if self.frame.hand:
                self.frame.hand(item and self.evaluate(item))
            case ast.Expr(ast.YieldFrom(value)) if self.frame.hand:
                for there, item in op.iterate(flow, self.evaluate(value)):
                    flow.under(there, partial(self.frame.hand, item))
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
                self._return(given and self.evaluate(given))
            case ast.Break() | ast.Continue():
                loop = self._loops[-1]
                self._leave(loop.broken if isinstance(statement, ast.Break) else loop.continued)
            case ast.For() | ast.While():
                self._loop(statement)
            case ast.Match(subject, cases):
                self._match(self.evaluate(subject), cases)
            case _:
                self._execute_rare(statement)

    def _return(self, result: Value) -> None:
        self.frame.left_with = None if self.frame.returns else self.frame.variables
        self.frame.returns.append((self.flow.here, result))
        self._leave(self._returned[-1])

    def _leave(self, points: list[_Point]) -> None:
        points.append(self._leaving())
        raise DeadEndError

    def _execute_rare(self, statement: ast.stmt) -> None:
        flow = self.flow
        match statement:
            case ast.Assert(test):
                flow.throw(AssertionError, f.negate(self.test(test)))
            case ast.Raise(ast.expr() as raised):
                made = flow.over(
                    lambda x: flow.call(x) if isinstance(x, type) else x, self.evaluate(raised)
                )
                flow.over(flow.throw, made)
                raise DeadEndError
            case ast.Raise() if self._handled:
                flow.throw(self._handled[-1])
            case ast.Try():
                self._try(statement)
            case ast.With(items, body):
                for item in items:
                    if not isinstance(file := self.evaluate(item.context_expr), OpenFile):
                        raise UnsupportedError("`with` can be followed only for reading a file")
                    if item.optional_vars:
                        self.assign(item.optional_vars, file)
                self._block(body)
            case ast.FunctionDef(name):
                self.frame.variables[name] = self.closure(statement)
            case ast.Import(names):
                for alias in names:
                    module = self._imported(alias.name, (), 0)
                    module = sys.modules[alias.name] if alias.asname else module
                    self.assign(ast.Name(alias.asname or alias.name.partition(".")[0]), module)
            case ast.ImportFrom(source, names, level):
                wanted = [alias.name for alias in names]
                module = self._imported(source or "", wanted, level)
                for alias in names:
                    self.assign(
                        ast.Name(alias.asname or alias.name),
                        self.objects.attribute(module, alias.name),
                    )
            case ast.Pass() | ast.Global() | ast.Nonlocal():
                pass
            case _:
                raise UnsupportedError(
                    f"this kind of statement ({type(statement).__name__}) cannot be followed"
                )

    def _imported(self, name: str, wanted: Sequence[str], level: int) -> Value:
        try:
            action = partial(__import__, name, self.frame.module, None, wanted, level)
            return Observer(self.flow.watch, "import").over(Budget(), action)
        except Exception:
            raise UnsupportedError(f"importing {name} fails") from None

    def _resume(self, points: Sequence[_Point], action: Callable[[], None]) -> list[_Point]:
        """Run statements on the runs that were at some points. Return who gets out."""

        def run() -> None:
            self._join(points)
            self.frame.variables = dict(self.frame.variables)
            action()

        return self._side(TRUE, run) if points else []

    def _attempt(self, action: Callable[[], None]) -> tuple[list[_Point], list[_Raised]]:
        """Run statements. Return the runs that get to their end, and those that raise."""
        flow, frame, raised = self.flow, self.frame, list[_Raised]()

        def catch(exception: Value, runs: Term) -> None:
            point = _Point(runs, dict(frame.variables), self.paths)
            raised.append(_Raised(exception, flow.place, point))

        with flow.catching(catch):
            points = self._side(TRUE, action)
        safe = f.negate(f.any_of(one.point.guard for one in raised))
        return [point._replace(guard=f.both(point.guard, safe)) for point in points], raised

    def _raise(self, raised: _Raised) -> None:
        self.flow.place = raised.place
        self.flow.throw(raised.exception)

    def _try(self, node: ast.Try) -> None:
        start, loop = self.flow.guard, self._loops[-1] if self._loops else _Loop()
        exits = (self._returned[-1], loop.broken, loop.continued)
        before = list(map(len, exits))
        if node.finalbody:
            points = self._finally(node, exits)
        else:
            points, raised = self._attempt(partial(self._block, node.body))
            points = self._resume(points, partial(self._block, node.orelse))
            for one in raised:
                points += self._resume([one.point], partial(self._handle, node.handlers, one))
        self._join(points, whole=start if before == list(map(len, exits)) else None)

    def _handle(self, handlers: Sequence[ast.ExceptHandler], raised: _Raised) -> None:
        for handler in handlers:
            kinds = concrete(self.evaluate(handler.type)) if handler.type else BaseException
            if issubclass(kind_of(raised.exception), kinds):
                if handler.name:
                    self.frame.variables[handler.name] = raised.exception
                self._handled.append(raised.exception)
                try:
                    self._block(handler.body)
                finally:
                    self._handled.pop()
                self.frame.variables.pop(handler.name or "", None)
                return
        self._raise(raised)

    def _finally(self, node: ast.Try, exits: Sequence[list[_Point]]) -> list[_Point]:
        """However a run leaves the rest, it is held up for the last block, and then goes on."""
        before, returns = list(map(len, exits)), self.frame.returns
        rest = ast.Try(node.body, node.handlers, node.orelse, [])
        points, raised = self._attempt(partial(self._try, rest))
        held: list[tuple[_Point, Callable[[], None]]] = [
            (x.point, partial(self._raise, x)) for x in raised
        ]
        for point, (_, result) in zip(exits[0][before[0] :], returns[before[0] :], strict=True):
            held.append((point, partial(self._return, result)))
        for gone, known in zip(exits[1:], before[1:], strict=True):
            held += [(point, partial(self._leave, gone)) for point in gone[known:]]
        del returns[before[0] :]
        for gone, known in zip(exits, before, strict=True):
            del gone[known:]
        for point, go_on in held:
            self._resume(self._resume([point], partial(self._block, node.finalbody)), go_on)
        return self._resume(points, partial(self._block, node.finalbody))

    def _update(self, target: ast.expr, name: str, value: ast.expr) -> None:
        if any(isinstance(node, ast.Call) for node in ast.walk(target)):
            raise UnsupportedError("a call in the target of an update cannot be followed")

        def updated(before: Value, change: Value) -> Value:
            if not isinstance(before, Items):
                if (
                    isinstance(before, Fields)
                    or hasattr(kind_of(before), "__iadd__")
                    or isinstance(before, set)
                ):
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
                flow.place, guard = f"{self.frame.file}:{node.lineno}", flow.here
                if reason := flow.exploration.must_leave(turn, forks):
                    flow.give_up(Cause.LIMIT, reason)
                if not self._turn(node, items, loop, finished):
                    return
                if flow.here is not guard and items is None:
                    forks += 1
                    if is_time_to_check(forks) and not flow.exploration.possible(flow.here):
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
