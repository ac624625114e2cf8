"""A real run of Python: from the same state each time, within a budget, and watched."""

import builtins
import dis
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import count
from types import CellType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from butfor._core.programs.python.values import is_users
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.script import is_users_file, is_users_module

_LINES_BETWEEN_CHECKS = 1000
# What these give depends on their arguments alone, or is never more than a message.
_REPEATABLE = frozenset(
    ["abc", "bisect", "builtins", "butfor", "cmath", "collections", "collections_abc", "contextlib",
     "copy", "dataclasses", "decimal", "enum", "fractions", "functools", "heapq", "importlib",
     "frozen_importlib", "itertools", "json", "logging", "math", "numbers", "operator", "re", "sre",
     "statistics", "string", "types", "typing", "warnings"]
)  # fmt: skip
_UNREPEATABLE = (open, input, id, hash, eval, exec, __import__, globals)


class OutOfTime(BaseException):
    """Not an Exception, so that the subject's own handlers let it through."""


class Snapshot:
    """All that a function can reach of the user's own state, to be put back after each run."""

    def __init__(self, *roots: object) -> None:
        self._steps: list[Callable[[], object]] = []
        seen, waiting = dict[int, object](), list(roots)
        while waiting:
            thing = waiting.pop()
            if not isinstance(thing, str | int | float) and id(thing) not in seen:
                seen[id(thing)] = thing
                waiting += self._note(thing)
        self.restore()  # which empties the caches

    def restore(self) -> None:
        for step in self._steps:
            step()

    def _note(self, thing: Any) -> list[object]:
        """Remember how to put one object back, and return those that it leads to."""
        kind = type(thing)
        found: list[object] = []
        if issubclass(kind, dict):
            self._steps.append(partial(_restore_dict, thing, dict(thing)))
            found += (value for key, value in thing.items() if not str(key).startswith("__"))
        elif issubclass(kind, list | deque | set | bytearray):
            refill = thing.update if issubclass(kind, set) else thing.extend
            self._steps += [thing.clear, partial(refill, list(thing))]
            found += thing
        elif issubclass(kind, tuple | frozenset):
            found += thing
        elif kind is CellType:
            with suppress(ValueError):  # it is still empty
                found.append(thing.cell_contents)
                self._steps.append(partial(setattr, thing, "cell_contents", thing.cell_contents))
        elif kind is MethodType:
            found += [thing.__self__, thing.__func__]
        elif kind is FunctionType:
            found += [*(thing.__closure__ or ()), thing.__defaults__, thing.__kwdefaults__]
            found = [*found, vars(thing), thing.__globals__] if is_users(thing) else []
            found.append(vars(thing).get("__wrapped__"))
        elif hasattr(kind, "cache_clear") and is_users(thing.__wrapped__):
            self._steps.append(thing.cache_clear)
            found.append(thing.__wrapped__)
        elif issubclass(kind, ModuleType):
            found += [vars(thing)] * is_users_module(thing)
        elif issubclass(kind, type) and is_users(thing):
            self._steps.append(partial(_restore_class, thing, dict(vars(thing))))
            found += [*thing.__bases__, *(getattr(x, "__func__", x) for x in vars(thing).values())]
        elif kind.__name__ == "SimpleNamespace":
            found.append(vars(thing))
        if not issubclass(kind, type) and is_users(kind):
            found += [kind, getattr(thing, "__dict__", None)]
            for name in getattr(kind, "__slots__", ()):
                if not name.startswith("__") and hasattr(thing, name):
                    found.append(getattr(thing, name))
                    self._steps.append(partial(object.__setattr__, thing, name, found[-1]))
        return found


def _restore_dict(table: dict[Any, Any], saved: dict[Any, Any]) -> None:
    if list(table) != list(saved):
        for key in table.keys() - saved.keys():
            del table[key]
        if list(table) != list(saved):  # one was taken out, so their order needs restoring too
            table.clear()
    for key, value in saved.items():
        if table.get(key, saved) is not value:
            table[key] = value


def _restore_class(kind: type, saved: dict[str, Any]) -> None:
    for name in vars(kind).keys() - saved.keys():
        delattr(kind, name)
    for name, value in saved.items():
        if vars(kind).get(name, saved) is not value:
            setattr(kind, name, value)


@contextmanager
def watched(budget: Budget) -> Iterator[list[str]]:
    """Raise in the running code when the budget ends. This works in any thread, unlike a signal.

    The list gets what the user's code uses that may give another result the next time: a clock, a
    file, any library that we do not know. Calls are seen as they happen, but not those that one C
    function makes of another. So the globals that each function names are looked at as well.
    """
    lines, outside, checked = count(1), list[str](), set[CodeType]()

    def trace(frame: FrameType, event: str, argument: object) -> Any:
        if next(lines) % _LINES_BETWEEN_CHECKS == 0 and budget.spent:
            raise OutOfTime
        return trace

    def profile(frame: FrameType, event: str, called: Any) -> None:
        if outside:
            return
        if event == "c_call" and _is_users_frame(frame):
            outside.extend(_unrepeatable(called))
        elif event == "call" and not _is_users_frame(frame):
            if frame.f_back and _is_users_frame(frame.f_back):
                outside.extend(_unless_repeatable(frame.f_globals.get("__name__")))
        elif event == "call" and frame.f_code not in checked:
            checked.add(frame.f_code)
            for name, is_import in _names(frame.f_code):
                thing = frame.f_globals.get(name, vars(builtins).get(name))
                outside.extend(_unrepeatable(sys.modules.get(name) if is_import else thing))

    tracing, profiling = sys.gettrace(), sys.getprofile()
    sys.settrace(trace)
    sys.setprofile(profile)
    try:
        yield outside
    finally:
        sys.setprofile(profiling if callable(profiling) else None)
        sys.settrace(tracing)


def _is_users_frame(frame: FrameType) -> bool:
    is_ours = str(frame.f_globals.get("__name__")).startswith("butfor.")
    return not is_ours and is_users_file(frame.f_code.co_filename)


@lru_cache(maxsize=4096)
def _names(code: CodeType) -> list[tuple[str, bool]]:
    wanted = (x for x in dis.get_instructions(code) if x.opname in ("LOAD_GLOBAL", "IMPORT_NAME"))
    return [(one.argval, one.opname == "IMPORT_NAME") for one in wanted]


def _unrepeatable(thing: Any) -> list[str]:
    """Return the name of something that is neither the user's own nor known to be repeatable."""
    if isinstance(thing, ModuleType):
        return [] if is_users_module(thing) else _unless_repeatable(thing.__name__)
    if any(thing is function for function in _UNREPEATABLE):
        return [thing.__name__]
    if isinstance(thing, partial):
        return _unrepeatable(thing.func)
    if isinstance(thing, Iterator):
        return ["an iterator that outlives the call"]
    if (owner := getattr(thing, "__self__", None)) is not None:
        return (
            []
            if isinstance(owner, Iterator) and not hasattr(owner, "read")
            else _unrepeatable(owner)
        )
    maker = thing if isinstance(thing, type | FunctionType) else type(thing)
    return [] if is_users(maker) else _unless_repeatable(maker.__module__)


def _unless_repeatable(module: object) -> list[str]:
    package = str(module).partition(".")[0].lstrip("_")
    return [] if package in _REPEATABLE or package.startswith("namedtuple_") else [package]
