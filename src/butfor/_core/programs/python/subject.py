"""A Python function, or a method, as a subject."""

import ast
import inspect
import linecache
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import nullcontext
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any

from butfor._core.errors import InputError, suggest
from butfor._core.programs.exploration import LONG_LOOP, Exploration
from butfor._core.programs.python.flow import Flow
from butfor._core.programs.python.interpreter import Interpreter
from butfor._core.programs.python.results import outputs
from butfor._core.programs.python.running import OutOfTime, Snapshot, watched
from butfor._core.programs.python.signature import NOT_GIVEN, Leaf, Shape, Shapes, Step, leaves
from butfor._core.programs.python.values import Value
from butfor._core.programs.python.worlds import OTHER_TEXT, Native, Symbolic
from butfor._core.programs.scalar import Typed
from butfor._core.programs.subject import RESULT, Behavior, Cause, Input, Stop, Subject
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.script import Script
from butfor._core.smt.terms import TRUE, Term


class PythonSubject(Subject):
    replayer = "the Python function"

    @classmethod
    def from_file(cls, path: Path, entry: str, named: Mapping[str, object]) -> "PythonSubject":
        script, (name, _, method) = Script(path), entry.partition(".")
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
            return cls(found, named, owner, script)

    def __init__(
        self, function: Any, named: Mapping[str, object], owner: type | None = None,
        script: Script | None = None, real: Collection[str] = (),
    ) -> None:  # fmt: skip
        """`named` has every name in the case, each with its fact or None."""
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
        self._with_real = partial(PythonSubject, function, named, owner, script)
        self._active = script.active if script else nullcontext
        self._snapshot = Snapshot(function, owner, self._module)
        self.files = script.files if script else ()
        shapes = Shapes(named, self._texts, real)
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

    def _texts(self) -> list[str]:
        try:
            tree = ast.parse("".join(linecache.getlines(self._file)))
        except SyntaxError:
            return ["", OTHER_TEXT]
        prose = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        constants = (
            n for n in ast.walk(tree) if isinstance(n, ast.Constant) and id(n) not in prose
        )
        return [
            *dict.fromkeys(n.value for n in constants if isinstance(n.value, str)),
            "",
            OTHER_TEXT,
        ]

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
        flow = Flow(Exploration(assumed, budget))
        interpreter = Interpreter(flow)
        with self._active():
            world = Symbolic(interpreter, self._module)
            done = flow.under(TRUE, lambda: self._call(world, inputs, reads))
        return Behavior(done[0][1] if done else {}, tuple(flow.stops), interpreter.paths)

    def run(self, inputs: Mapping[str, Term], reads: Collection[str], budget: Budget) -> Behavior:
        found, stops, outside = dict[str, Typed](), tuple[Stop, ...](), list[str]()
        try:
            with self._active(), watched(budget) as outside:
                found = self._call(Native(self._module), inputs, reads)
        except OutOfTime as error:
            stops = (Stop(Cause.LIMIT, LONG_LOOP, self._place(error)),)
        except (Exception, SystemExit) as error:
            cause = Cause.LIMIT if isinstance(error, RecursionError | MemoryError) else Cause.CRASH
            stops = (Stop(cause, f"it raises {type(error).__name__}", self._place(error)),)
        finally:
            self._snapshot.restore()
        doubt = f"it uses {outside[0]}, so another run may differ" if outside else None
        return Behavior(found, stops, doubt=doubt)

    def _place(self, error: BaseException) -> str | None:
        frames = traceback.extract_tb(error.__traceback__)
        folder = str(Path(self._file).parent)
        own = [
            frame
            for frame in frames
            if frame.filename.startswith(folder) and frame.filename != __file__
        ]
        return f"{Path(own[-1].filename).name}:{own[-1].lineno}" if own else None

    def _call(
        self, world: Native, inputs: Mapping[str, Term], reads: Collection[str]
    ) -> dict[str, Typed]:
        def build(shape: Shape) -> Value:
            if isinstance(shape, Leaf):
                return (
                    world.value(shape, inputs[shape.name])
                    if shape.name in inputs
                    else shape.default
                )
            parts = {step: build(part) for step, part in shape.parts.items()}
            if not shape.assigned:
                return world.make(shape.maker, parts)
            made = world.make(shape.maker, {})
            for step, part in parts.items():
                world.write(made, step, part)
            return made

        def owner_of(path: tuple[Step, ...]) -> Value:
            value = roots[path[0]]
            for step in path[1:-1]:
                value = world.read(value, step)
            return value

        given = {name: build(shape) for name, shape in self._parameters.items()}
        roots: dict[Step, Value] = {
            "argument": world.make(dict, dict(given)),
            "self": self._self and build(self._self),
            "global": self._module,
        }
        for name, term in inputs.items():
            leaf, path = self._paths[name]
            if path[0] == "global":
                world.write(owner_of(path), path[-1], world.value(leaf, term))
        kinds = inspect.signature(self._function).parameters
        first = [roots["self"]] if self._self else []
        first += [
            given.pop(name)
            for name in list(given)
            if kinds[name].kind is kinds[name].POSITIONAL_ONLY
        ]
        found = world.result(world.call(self._function, *first, **given))
        for name in reads:
            path = self._paths[name][1]
            found |= outputs(name, world.read(owner_of(path), path[-1]))
        return found


def _code(leaf: Leaf) -> Any:
    if leaf.default is NOT_GIVEN or (
        leaf.default is None and not (leaf.type.missing or None in leaf.meanings.values())
    ):
        return None
    codes = (code for code, meaning in leaf.meanings.items() if meaning == leaf.default)
    return leaf.type.at(next(codes)) if leaf.meanings else leaf.type.code(leaf.default)
