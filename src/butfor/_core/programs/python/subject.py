"""A Python function, or a method, as a subject."""

import contextvars
import decimal
import inspect
import io
import traceback
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import replace
from enum import Enum
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from butfor._core.errors import InputError, UnsupportedError, suggest
from butfor._core.programs.exploration import LONG_LOOP, Exploration
from butfor._core.programs.python.flow import Flow
from butfor._core.programs.python.interpreter import Interpreter
from butfor._core.programs.python.results import outputs
from butfor._core.programs.python.signature import NOT_GIVEN, Leaf, Shape, Shapes, Step, leaves
from butfor._core.programs.python.snapshot import Snapshot
from butfor._core.programs.python.values import Value
from butfor._core.programs.python.watch import Observer, OutOfTime, Watch, limited
from butfor._core.programs.python.worlds import Native, Symbolic
from butfor._core.programs.scalar import OTHER_TEXT, Moment, Typed
from butfor._core.programs.subject import RESULT, Behavior, Cause, Input, Mention, Stop, Subject
from butfor._core.programs.trials import are_same
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.script import Script, is_users_file
from butfor._core.smt.terms import TRUE, Term

_OURS = str(Path(__file__).parents[3])


class PythonSubject(Subject):
    replayer = "the Python function"

    @classmethod
    def from_file(
        cls, path: Path, entry: str, named: Mapping[str, Mention], folder: Path = Path(),
        include: Sequence[Path] = (),
    ) -> "PythonSubject":  # fmt: skip
        watch, (name, _, method) = Watch(), entry.partition(".")
        script = Observer(watch, "import").over(Budget(), partial(Script, path, folder, include))
        found, owner = script[name], None
        if method and not hasattr(found, method):
            raise InputError(f"{path}: {name} has no {method!r}. {suggest(method, vars(found))}")
        if method:
            is_method = inspect.isfunction(inspect.getattr_static(found, method))
            found, owner = (
                getattr(found, method),
                found if isinstance(found, type) and is_method else None,
            )
        with script.active():
            return cls(found, named, owner, script, watch)

    def __init__(
        self, function: Any, named: Mapping[str, Mention], owner: type | None = None,
        script: Script | None = None, watch: Watch | None = None, real: Collection[str] = (),
    ) -> None:  # fmt: skip
        plain = inspect.unwrap(getattr(function, "__func__", function))
        if not inspect.isfunction(plain):
            raise InputError(
                f"{getattr(function, '__name__', function)!r} is not a Python function."
            )
        self._function, self._module, self._file = (
            function,
            plain.__globals__,
            plain.__code__.co_filename,
        )
        self.name = f"{plain.__qualname__.rpartition('>.')[2]} in {Path(self._file).name}"
        self._watch, self._script = watch or Watch(), script
        self._with_real = partial(PythonSubject, function, named, owner, script, self._watch)
        self._active = script.active if script else nullcontext
        self._snapshot = Snapshot(function, owner, self._module)
        files = [self._file, *(self._snapshot.files if script else ())]
        shapes = Shapes(named, list(dict.fromkeys(files)), self._snapshot.enums, real)
        self._kinds = inspect.signature(function).parameters
        unset = (
            x for x in self._kinds.values() if x.default is not x.empty and x.name not in named
        )
        self._stale = self._watch.tainted.get(plain.__name__) if any(unset) else None  # a default
        try:
            self._self = owner and shapes.instance(owner, "")
            self._parameters = dict(shapes.parameters(function, skip=owner is not None))
            self._paths = self._find_inputs(shapes)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        finally:
            self._snapshot.restore()  # an object may have been made, to see its fields
        self.inputs = {
            name: Input(
                name, leaf.type, _code(leaf), lasting=len(path) > 2 or path[0] != "argument"
            )
            for name, (leaf, path) in self._paths.items()
        }
        self.constants = dict(self._constants())
        self.taken_as_whole = frozenset(x.name for x in shapes.guessed if x.type.kind == "int")
        self.notes = tuple(
            f"For {leaf.name}, {OTHER_TEXT} stands for those that the code does not name."
            for leaf in shapes.guessed
            if leaf.type.kind == "label"
        )[:5]

    @property
    def files(self) -> tuple[Path, ...]:  # type: ignore[override]
        return (*self._script.files, *sorted(self._watch.files)) if self._script else ()

    def unconfirmed(self) -> str | None:
        return self._stale and str(self._stale)

    def with_fractions(self, names: Collection[str]) -> Subject:
        with self._active():
            return self._with_real(names)

    def _find_inputs(self, shapes: Shapes) -> dict[str, tuple[Leaf, tuple[Step, ...]]]:
        found = [
            leave
            for key, shape in self._parameters.items()
            for leave in leaves(shape, ("argument", key))
        ]
        found += leaves(self._self, ("self",)) if self._self else ()
        taken = {RESULT, *self._parameters, *(leaf.name for leaf, _ in found)}
        for name, value in list(self._module.items()):
            if not name.startswith("__") and name not in taken:
                hint = self._module.get("__annotations__", {}).get(name, NOT_GIVEN)
                found += shapes.state(name, value, ("global", name), hint)
        return {leaf.name: (leaf, path) for leaf, path in found}

    def _constants(self) -> Iterator[tuple[str, Typed]]:
        for name, value in self._module.items():
            if isinstance(value, type) and issubclass(value, Enum):
                for member in value:
                    yield from outputs(f"{name}.{member.name}", member).items()
            elif type(value) is str and name.isupper():
                yield from outputs(name, value).items()

    def encode(
        self, inputs: Mapping[str, Term], assumed: Term, reads: Collection[str], budget: Budget
    ) -> Behavior:
        flow = Flow(Exploration(assumed, budget), self._watch)
        interpreter = Interpreter(flow)
        with self._active(), _quietly():
            world = Symbolic(interpreter, self._module)
            done = flow.under(TRUE, lambda: self._outputs(world, self._call(world, inputs), reads))
        return Behavior(done[0][1] if done else {}, tuple(flow.stops), interpreter.paths)

    def run(self, inputs: Mapping[str, Term], reads: Collection[str], budget: Budget) -> Behavior:
        with self._active(), _quietly():
            return self._run(inputs, reads, partial(limited, budget))

    def replay(
        self, inputs: Mapping[str, Term], reads: Collection[str], budget: Budget
    ) -> Behavior:
        (run,) = self._replays([inputs], reads, budget)
        if run.doubt and not run.varies:  # what we cannot vouch for must at least repeat
            again = self.run(inputs, reads, budget)
            is_same = bool(again.stops) == bool(run.stops) and are_same(
                run.outputs, again.outputs, 0.0
            )
            return replace(run, varies=not is_same)
        return run

    def replay_all(
        self, scenarios: Iterable[Mapping[str, Term]], reads: Collection[str], budget: Budget
    ) -> list[Behavior]:
        return self._replays(takewhile(lambda _: not budget.spent, scenarios), reads, budget)

    def _replays(
        self, scenarios: Iterable[Mapping[str, Term]], reads: Collection[str], budget: Budget
    ) -> list[Behavior]:
        """Make watched runs, up to the first that is in doubt."""
        runs, drawn, observer = list[Behavior](), self._snapshot.drawn(), None
        with self._active(), _quietly():
            for inputs in scenarios:
                observer = observer or Observer(self._watch, "run", inputs)
                runs.append(self._run(inputs, reads, partial(observer.over, budget)))
                if observer.doubts:
                    break
            doubts = observer.doubts if observer else []
            doubts += filter(None, [self._stale, self._snapshot.doubt(drawn)])
        if not doubts:
            return runs
        worst = max(doubts, key=lambda doubt: doubt.varies)
        return [replace(run, doubt=str(worst), varies=worst.varies) for run in runs]

    def _run(
        self, inputs: Mapping[str, Term], reads: Collection[str], scope: Callable[..., Any]
    ) -> Behavior:
        def call() -> dict[str, Typed]:
            decimal.setcontext(decimal.getcontext().copy())
            world = Native(self._module, scope)
            return self._outputs(world, self._call(world, inputs), reads)

        try:
            return Behavior(contextvars.copy_context().run(call))
        except OutOfTime as error:
            return Behavior({}, (Stop(Cause.LIMIT, LONG_LOOP, self._place(error)),))
        except UnsupportedError as error:
            return Behavior({}, (Stop(Cause.UNMODELED, str(error)),))
        except (Exception, SystemExit) as error:
            cause = Cause.LIMIT if isinstance(error, RecursionError | MemoryError) else Cause.CRASH
            return Behavior(
                {}, (Stop(cause, f"it raises {type(error).__name__}", self._place(error)),)
            )
        finally:
            self._snapshot.restore()

    def _place(self, error: BaseException) -> str | None:
        frames = [
            (x.f_code.co_filename, line) for x, line in traceback.walk_tb(error.__traceback__)
        ]
        own = [
            (file, line)
            for file, line in frames
            if is_users_file(file) and not file.startswith((_OURS, "<"))
        ]
        return f"{Path(own[-1][0]).name}:{own[-1][1]}" if own else None

    def _call(self, world: Native, inputs: Mapping[str, Term]) -> tuple[Value, dict[Step, Value]]:
        """Return the result, and the objects that lead to all the state."""

        def build(shape: Shape) -> Value:
            if isinstance(shape, Leaf):
                return (
                    world.value(shape, inputs[shape.name])
                    if shape.name in inputs
                    else shape.default
                )
            parts = {step: build(part) for step, part in shape.parts.items()}
            if not shape.assigned:
                return world.make(shape, parts)
            made = world.make(shape, {})
            for step, part in parts.items():
                world.write(made, step, part)
            return made

        given = {name: build(shape) for name, shape in self._parameters.items()}
        roots: dict[Step, Value] = {
            "argument": dict(given),
            "self": self._self and build(self._self),
            "global": self._module,
        }
        for name, term in inputs.items():
            leaf, path = self._paths[name]
            if path[0] == "global":
                world.write(_owner(world, roots, path), path[-1], world.value(leaf, term))
        kinds = self._kinds
        first = [roots["self"]] if self._self else []
        first += [
            given.pop(name)
            for name in list(given)
            if kinds[name].kind is kinds[name].POSITIONAL_ONLY
        ]
        return world.finish(world.call(self._function, *first, **given)), roots

    def _outputs(
        self, world: Native, called: tuple[Value, dict[Step, Value]], reads: Collection[str]
    ) -> dict[str, Typed]:
        found = world.result(called[0])
        for name in reads:
            path = self._paths[name][1]
            found |= outputs(name, world.read(_owner(world, called[1], path), path[-1]))
        return found


def _owner(world: Native, roots: Mapping[Step, Value], path: tuple[Step, ...]) -> Value:
    value, steps = roots[path[0]], path[1:-1]
    if path[0] == "argument":
        value, steps = value[steps[0]], steps[1:]
    for step in steps:
        value = world.read(value, step)
    return value


@contextmanager
def _quietly() -> Iterator[None]:
    """Thousands of runs would bury the answers under what the subject prints."""
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        yield


def _code(leaf: Leaf) -> Any:
    if leaf.default is NOT_GIVEN or (
        leaf.default is None and not (leaf.type.missing or None in leaf.meanings.values())
    ):
        return None
    if leaf.convert and leaf.default is not None:
        return leaf.type.code(
            leaf.default if isinstance(leaf.type, Moment) else float(leaf.default)
        )
    codes = (code for code, meaning in leaf.meanings.items() if meaning == leaf.default)
    return leaf.type.at(next(codes)) if leaf.meanings else leaf.type.code(leaf.default)
